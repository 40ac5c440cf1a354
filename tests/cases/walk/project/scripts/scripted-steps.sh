#!/usr/bin/env bash
step() { sh "scripts/$1.sh" "$2"; }
step note one
step note two
step note three
step up
