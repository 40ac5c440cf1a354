#!/usr/bin/env bash
step() { (cd "$1" && sh up.sh); }
step one
step two
step three
step scripts
