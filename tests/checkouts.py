"""Real projects' entry points, each in a checkout that is only ever read."""

import csv
import os
import subprocess
from pathlib import Path
from typing import NamedTuple


class EntryPoint(NamedTuple):
    repository: str
    kind: str
    command: str
    is_call: bool
    folder: Path


def check_out(clones, repository, commit, into):
    """The files of a commit, from the git directory at or below CLONES/OWNER+NAME. No hook or filter of it runs."""
    folder = into / commit
    if not folder.exists():
        heads = (clones / repository.replace("/", "+")).glob("**/HEAD")
        (folder / ".git").mkdir(parents=True)
        env = {
            "PATH": os.environ["PATH"],
            "GIT_DIR": str(next(head.parent for head in heads if (head.parent / "objects").is_dir())),
            "GIT_WORK_TREE": str(folder),
            "GIT_INDEX_FILE": str(folder / ".git/index"),
            "GIT_NO_LAZY_FETCH": "1",
        }
        subprocess.run(["git", "read-tree", commit], env=env, check=True)
        subprocess.run(["git", "checkout-index", "-a"], env=env, capture_output=True)  # A clone may lack large files.
    return folder


def load_entry_points(table, clones, into):
    with open(table, encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            folder = check_out(Path(clones).resolve(), row["repository"], row["commit"], into)
            yield EntryPoint(row["repository"], row["kind"], row["command"], row["verdict"] == "refuse", folder)
