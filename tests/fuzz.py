"""Fuzzes the reader and the walk with atheris. Any exception is a finding. Nothing is executed.

python tests/fuzz.py FOLDER -max_total_time=600
"""

import os
import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

with atheris.instrument_imports(include=["block_cloud_instances"]):
    import block_cloud_instances as hook

from support import PROJECT, load_cases, write


def walk(data):
    call = hook.ShellCall(data.decode("utf-8", "replace"), str(PROJECT))
    if hook.walk_call(call, PROGRAMS):
        assert hook.worth_reading(call.command, PROGRAMS), "the first look would have changed this verdict"


if __name__ == "__main__":
    os.environ["HOME"] = os.environ["XDG_CONFIG_HOME"] = os.path.abspath(sys.argv[1])
    hook.import_for_walking()
    PROGRAMS = hook.Programs()
    for number, case in enumerate(load_cases()):
        write(Path(sys.argv[1], f"case-{number}"), case.command)
    atheris.Setup(sys.argv, walk)
    atheris.Fuzz()
