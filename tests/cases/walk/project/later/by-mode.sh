#!/usr/bin/env bash
make -C later mode MODE=test
make -C later mode MODE=ship
