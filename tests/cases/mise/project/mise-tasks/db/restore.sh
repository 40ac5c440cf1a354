#!/usr/bin/env bash
if [ "$1" = prod ]; then
  gcloud sql backups restore 1
fi
