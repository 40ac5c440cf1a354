#!/usr/bin/env bash
while [ $# -gt 0 ]; do
  case "$1" in
    --verbose) set -x ;;
    --ship) doctl apps create ;;
  esac
  shift
done
