#!/usr/bin/env bash
ship() { az vm list; }
step() { "$@"; }
step true 1
step true 2
step true 3
step ship
