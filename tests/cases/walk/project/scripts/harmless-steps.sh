#!/usr/bin/env bash
step() { echo "+ $*"; "$@"; }
ship() { aws s3 sync site s3://site; }
step echo one
step echo two
step echo three
step echo aws s3 ls
