#!/usr/bin/env python3
"""Ships the site."""

import subprocess

REGION = "europe-west1"
command = [
    "gcloud",  # The provider.
    "run",
    "deploy",
    f"--region={REGION}",
]
subprocess.run(command, check=True)
