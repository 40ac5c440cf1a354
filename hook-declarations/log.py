"""The operator's log, to which the hook adds a line for each gated call. No verdict depends on it."""

from __future__ import annotations

import json
import os
import time

import block_cloud_instances as hook

MAX_BYTES = 256 * 1024
FIELDS_OF_REQUEST = ("session", "program", "calls", "folder", "digest")


def format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def paths() -> list[str]:
    """The older file, and the one that is written."""
    return [os.path.join(hook.STATE_FOLDER, name) for name in ("log.jsonl.1", "log.jsonl")]


def append(request: hook.Request, record: hook.Record | None) -> bool:
    """Add a line for a gated call and the record that admits it, if any. Returns whether that worked."""
    older, path = paths()
    entry = {
        "time": format_time(time.time()),
        "verdict": "pass" if record else "refuse",
        "grant": f"{record.capability.get('lifetime')} {record.capability.get('nonce')}" if record else "",
        **{name: getattr(request, name) for name in FIELDS_OF_REQUEST},
    }
    try:
        if os.path.isfile(path) and os.path.getsize(path) > MAX_BYTES:
            os.replace(path, older)
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600), "wb") as file:
            file.write(json.dumps(entry).encode() + b"\n")
    except OSError:
        return False
    return True


def lines() -> list[str]:
    """All that is kept, oldest first."""
    texts = [hook.decode(hook.read_file(path)[0], "replace") for path in paths() if os.path.isfile(path)]
    return [line for text in texts for line in text.splitlines()]
