#!/usr/bin/env ruby
name = 'web-1'
system "gcloud compute instances stop #{name}"
