"""Installs the project as its users do."""

import shutil
import subprocess
import sys
from importlib.metadata import distribution

from support import ROOT

SOURCES = ("block_cloud_instances.py", "programs.json", "pyproject.toml", "README.md")


def install(venv, *arguments, env=None):
    """Make a virtual environment, install into it with its own pip, and return the hook's command."""
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    done = subprocess.run([venv / "bin/python", "-m", "pip", "install", *arguments], env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return venv / "bin/block-cloud-instances"


def install_wheel(wheel, venv):
    """The same with no network: bashlex is copied from the environment of the tests."""
    command = install(venv, "--no-index", "--no-deps", wheel)
    shutil.copytree(distribution("bashlex").locate_file("bashlex"), next(venv.glob("lib/*/site-packages")) / "bashlex")
    subprocess.run([venv / "bin/python", "-m", "compileall", "-q", *venv.glob("lib/*/*/bashlex")], check=True)
    return command


def copy_checkout(folder):
    shutil.copytree(ROOT / "hook-declarations", folder / "hook-declarations")
    for name in SOURCES:
        shutil.copy(ROOT / name, folder)
    return folder
