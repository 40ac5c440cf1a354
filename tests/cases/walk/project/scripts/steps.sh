#!/usr/bin/env bash
step() { echo "+ $*"; "$@"; }
step echo one
step echo two
step echo three
step true
step aws s3 ls
