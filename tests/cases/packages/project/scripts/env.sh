#!/bin/sh
case "$1" in
  prod) gcloud run deploy web ;;
  local) echo serving ;;
esac
