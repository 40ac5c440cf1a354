#!/bin/sh
doctl compute droplet create web-1
