"""The reader and shfmt find the same programs."""

import json
import shutil
import subprocess
import sysconfig
from collections import Counter

import pytest
from support import CORPUS, load_cases, load_commands

import block_cloud_instances as hook

SHFMT = shutil.which("shfmt", path=sysconfig.get_path("scripts"))
# shfmt gives these a node of their own, not a call. To the reader, (( )) is a call of the colon.
NOT_CALLS = {*hook.DECLARATIONS, "let", "nameref", "time", "[[", ":"}
# Real bash confirms the reader on these in test_cases.py.
SHFMT_MISREADS = ("a negated subshell", "single quotes protect nothing in a quoted default")
# The reader takes a coprocess's name for a program, so only the rule for calls written out sees these.
READER_MISREADS = ("a named coprocess", "a coprocess with a name")
# Here the reader follows sh, to which time is a program.
NOT_BASH = ("time with an option of the program's",)


def nodes(tree):
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from nodes(child)


def literal(parts):
    """The value of a word in shfmt's tree, or None if it is not literal."""
    values = []
    for part in parts:
        if part["Type"] == "Lit":
            values.append(part["Value"])
        elif part["Type"] == "SglQuoted":
            values.append(part.get("Value", ""))
        else:
            values.append(literal(part.get("Parts", [])) if part["Type"] == "DblQuoted" else None)
    return None if None in values else "".join(values)


def programs_by_shfmt(command):
    """None if shfmt cannot parse the command."""
    done = subprocess.run([SHFMT, "-ln", "bash", "--to-json"], input=command.encode(), capture_output=True)
    if done.returncode:
        return None
    calls = [node for node in nodes(json.loads(done.stdout)) if node.get("Type") == "CallExpr" and node.get("Args")]
    return counted(literal(call["Args"][0]["Parts"]) for call in calls)


def programs_in(segments):
    for segment in segments:
        if segment.kind == "unreadable":
            yield "(unreadable)"
        if segment.kind == "command" and segment.words and all(isinstance(part, str) for part in segment.words[0]):
            yield "".join(segment.words[0])
        assigned = [word for value, elements in segment.assignments for word in (value, *(elements or ()))]
        for word in (*segment.words, *assigned, *(target for *_, target in segment.redirections)):
            yield from programs_in_word(word)
        yield from programs_in(segment.condition + segment.body)


def programs_in_word(word):
    for part in word:
        if isinstance(part, hook.Expansion):
            yield from programs_in(part.body or ())
            yield from programs_in_word(part.operand)


def counted(names):
    """shfmt keeps backslashes in a word, so they are dropped on both sides."""
    return Counter(name.replace("\\", "") for name in names if name and name not in NOT_CALLS)


def differences(commands):
    hook.import_for_walking()
    pairs = [(command, programs_by_shfmt(command)) for command in commands]
    compared = [(command, theirs) for command, theirs in pairs if theirs is not None]
    assert len(compared) > 0.95 * len(commands)
    return [command for command, theirs in compared if counted(programs_in(hook.read_segments(command))) != theirs]


def test_cases():
    cases = [case for case in load_cases() if not case.name.endswith(SHFMT_MISREADS + READER_MISREADS + NOT_BASH)]
    assert differences([case.command for case in cases]) == []


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus of real commands is not beside the checkout")
@pytest.mark.parametrize("name", ["agent", "cloud", "one-liners"])
def test_corpus(name):
    assert differences(load_commands(CORPUS / f"{name}.jsonl")) == []
