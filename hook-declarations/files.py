"""How the operator's commands write a file that the hook or a harness may be reading."""

from __future__ import annotations

import os


def replace_file(path: str, text: str, mode: int) -> None:
    """Write a file so that a reader sees the old one or the new one, never a part."""
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(text.encode())
        os.replace(temporary, path)
    finally:
        if os.path.exists(temporary):
            os.unlink(temporary)
