#!/usr/bin/env bash
step() { make -C later "$1"; }
step one
step two
step three
step ship
