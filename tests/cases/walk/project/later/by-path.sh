#!/usr/bin/env bash
step() { "$@"; }
step true 1
step true 2
step true 3
step later/launch
