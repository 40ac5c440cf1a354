#!/usr/bin/env bash
step() {
  case "$1" in
    ship) az vm start -n web-1 ;;
    *) echo "$1" ;;
  esac
}
step one
step two
step three
step ship
