#!/bin/sh
gcloud compute instances create web-1
