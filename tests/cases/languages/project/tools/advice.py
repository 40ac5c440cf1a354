"""Checks the settings. Afterwards, run:

gcloud run deploy web
"""

import argparse
import logging
import subprocess
import sys

parser = argparse.ArgumentParser()
parser.add_argument("--cloud", choices=["aws", "gcloud"], help="aws s3 sync is used for the first")
options = parser.parse_args()
subprocess.run(["true"])  # subprocess.run(["az", "vm", "list"])
if options.cloud == "aws":
    sys.exit("aws configure comes first")
if options.cloud in ("az", "gcloud"):
    raise RuntimeError("az login comes first")
logging.warning("gcloud auth login may be needed")
print({"aws": 1})
