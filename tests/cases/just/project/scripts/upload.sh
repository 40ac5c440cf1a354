#!/bin/sh
"$UPLOADER" s3 sync site s3://site
