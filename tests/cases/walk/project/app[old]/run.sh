#!/usr/bin/env bash
cd "$(dirname "$0")" && . ./lib.sh && stop
