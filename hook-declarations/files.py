"""How the operator's commands read and write files that the hook or a harness may be reading."""

from __future__ import annotations

import difflib
import json
import os
import re
import stat
from collections.abc import Iterator
from typing import Any

from additions import parse_settings

import block_cloud_instances as hook

Json = dict[str, Any]

COMMENT = r"//[^\r\n]*|/\*[\s\S]*?\*/"
STRING = r'"(?:[^"\\]|\\.)*"'
TOKEN = re.compile(rf"(?P<comment>{COMMENT})|{STRING}|[\w.+-]+|\S")
BYTE_ORDER_MARK = "\ufeff"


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


def read_text(path: str) -> str:
    """A file that is missing is empty."""
    return hook.read_file(path)[0].decode().removeprefix(BYTE_ORDER_MARK) if os.path.exists(path) else ""


def without_comments(text: str) -> str:
    """JSON with its comments blanked out, so that an error is still reported at its own line and column."""
    return TOKEN.sub(lambda token: re.sub(r"\S", " ", token[0]) if token["comment"] else token[0], text)


def read_settings(path: str, allow_comments: bool = True) -> Json:
    text = read_text(path)
    return parse_settings(without_comments(text) if allow_comments else text)


def write_settings(path: str, settings: Json, new_mode: int) -> None:
    """Replace the file that the path leads to, keeping its comments, mode, owner, indentation and line ends."""
    target, old_text = os.path.realpath(path), read_text(path)
    text = rewritten(old_text.replace("\r\n", "\n"), settings).encode("utf-8", "backslashreplace").decode()
    old = os.stat(target) if os.path.exists(target) else None
    os.makedirs(os.path.dirname(target), exist_ok=True)
    line_end = "\r\n" if "\r\n" in old_text else "\n"
    replace_file(target, text.replace("\n", line_end), stat.S_IMODE(old.st_mode) if old else new_mode)
    if old and os.geteuid() == 0:
        os.chown(target, old.st_uid, old.st_gid)


def rewritten(old_text: str, settings: Json) -> str:
    """The settings as JSON, with each comment of the old text after the line that it followed there."""
    plain = without_comments(old_text)
    indent = re.search(r'^[ \t]+(?=")', plain, re.MULTILINE)
    old_lines, lines = (
        json.dumps(value, indent=indent[0] if indent else "  ", ensure_ascii=False, allow_nan=False).split("\n")
        for value in (parse_settings(plain), settings)
    )
    moved = new_line_numbers(old_lines, lines)
    line_of_token = [moved[number] for number, line in enumerate(old_lines) for _ in TOKEN.finditer(line)]
    heading, commented = "", set()
    for tokens_before, comments in comment_runs(old_text):
        if not tokens_before:
            heading = comments + "\n"
            continue
        number = line_of_token[tokens_before - 1]
        # On one line, a // comment would swallow the start of the next.
        lines[number] += "\n" + comments.removeprefix("\n") if number in commented else comments
        commented.add(number)
    return heading + "\n".join(lines) + "\n"


def comment_runs(text: str) -> Iterator[tuple[int, str]]:
    """The comments between two tokens, with the space before them, and how many tokens came earlier."""
    tokens = [token for token in TOKEN.finditer(text) if not token["comment"]]
    starts, ends = [0, *(token.end() for token in tokens)], [*(token.start() for token in tokens), len(text)]
    for tokens_before, (start, end) in enumerate(zip(starts, ends)):
        if comments := text[start:end].rstrip():
            yield tokens_before, comments


def new_line_numbers(old_lines: list[str], lines: list[str]) -> list[int]:
    """Where each old line is now. For one that is gone, the line before the gap."""
    old, new = ([line.removesuffix(",") for line in each] for each in (old_lines, lines))
    numbers = []
    for _, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        numbers += [max(0, min(start + offset, end - 1)) for offset in range(old_end - old_start)]
    return numbers
