#!/usr/bin/env bash
do_ship() { az vm list; }
"do_$(echo SHIP | tr A-Z a-z)"
