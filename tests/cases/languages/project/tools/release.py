import subprocess
from pathlib import Path


def gcloud(*words):
    return subprocess.run(("gcloud", *words), capture_output=True, text=True).stdout


print(gcloud("config", "list"), Path.cwd())
