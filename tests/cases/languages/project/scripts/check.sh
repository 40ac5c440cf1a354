#!/bin/sh
command -v gcloud
