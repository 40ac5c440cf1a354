#!/usr/bin/env python3
NOTE = """
gcloud compute instances list
"""
