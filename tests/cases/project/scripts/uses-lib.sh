#!/usr/bin/env bash
HERE="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
cd /
source "$HERE/lib.sh"
run "$CLI" compute instances list
