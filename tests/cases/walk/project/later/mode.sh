#!/bin/sh
case $MODE in ship) az vm list ;; esac
