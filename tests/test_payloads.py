"""From a runner's payload to the answer, and the commands for people."""

import json
import os
import pty
import subprocess

import pytest
from support import CALL, FIRST_LINE, PROJECT, TESTS, payload, write

SHELL_TOOLS = (
    *("bash", "functions.bash", "exec_command", "functions.exec_command", "shell", "exec", "run_command"),
    *("run_package_script", "run_shell_command", "Monitor", "PowerShell", "BASH"),
)


@pytest.mark.parametrize("path", sorted((TESTS / "payloads").glob("*.json")), ids=lambda path: path.stem)
def test_sample_is_refused_until_its_session_has_consent(hook, path):
    assert hook.answer(path.read_bytes()).splitlines()[0] == FIRST_LINE
    hook.record(session="demo")
    assert hook.answer(path.read_bytes()) == ""


@pytest.mark.parametrize("tool", SHELL_TOOLS)
def test_shell_tools(hook, tool):
    assert hook.answer({"tool_name": tool, "tool_input": {"command": CALL}}).startswith(FIRST_LINE)


@pytest.mark.parametrize(
    "call",
    [
        {"command": CALL},
        {"tool_input": {"cmd": CALL}},
        {"tool_name": "shell", "tool_input": {"command": ["bash", "-lc", "cd . && " + CALL]}},
        {"toolName": "bash", "toolArgs": json.dumps({"command": CALL}, indent=2)},
        {"tool": "bash", "input": CALL},
        {"tool": "run_process", "input": {"command": "/opt/Cloud Tools/gcloud"}},
        {"tool": "run_process", "input": {"command": "timeout", "args": [5, "gcloud"]}},
        payload("echo \ud800; g\0cloud list"),
    ],
)
def test_shapes_that_are_refused(hook, call):
    assert hook.answer(call).startswith(FIRST_LINE)


@pytest.mark.parametrize(
    "call",
    [
        {},
        {"tool_name": "Write", "tool_input": {"command": CALL}},
        {"tool_name": "Monitor", "tool_input": {"description": CALL}},
        {"tool_name": "shell", "tool_input": {"command": ["echo", "a;", "gcloud", "$(az)", "'"]}},
        {"tool": "run_process", "input": {"command": "echo", "args": ["; gcloud"]}},
    ],
)
def test_shapes_that_pass(hook, call):
    assert hook.answer(call) == ""


@pytest.mark.parametrize(
    "data",
    [b"", b" \n", b"gcloud", b"[]", b"null", b'{"a": 1', b"{} {}", b"\xff\xfe", b'{"command": 5}', b"[" * 10**5],
    ids=lambda data: repr(data[:20]),
)
def test_input_that_is_no_payload(hook, data):
    assert hook.answer(data).startswith("TAMA_HOOK_INFRASTRUCTURE: the hook payload ")


def test_payload_as_an_editor_saves_it(hook):
    text = json.dumps(payload(CALL), indent=2).replace("\n", "\r\n")
    assert hook.answer(text.encode("utf-8-sig")).startswith(FIRST_LINE)


@pytest.mark.parametrize("key", ["dir_path", "workdir"])
def test_working_directory_is_joined(hook, key):
    call = {"cwd": str(PROJECT), "tool_name": "run_shell_command", "tool_input": {"command": "./up.sh"}}
    assert hook.answer(call) == ""
    call["tool_input"][key] = "scripts"
    assert "Found in up.sh, line 4." in hook.answer(call)


@pytest.mark.parametrize(
    ("command", "line"),
    [
        ("bash scripts/release.sh", "Found in scripts/up.sh, line 4."),
        ("npm run ship-web", "Found in package.json, line 3."),
    ],
)
def test_refusal_names_file_and_line(hook, command, line):
    assert hook.refusal(command).splitlines()[:2] == [FIRST_LINE, line]


def test_refusal_names_a_call_before_text_that_cannot_be_read(hook):
    assert hook.refusal(f"sh -c 'echo aws ('; {CALL}").startswith(FIRST_LINE)


def test_script_as_windows_saves_it(hook):
    write(hook.home / "up.sh", b"\xef\xbb\xbf#!/bin/bash\r\n# caf\xe9\r\nif true; then\r\n  gcloud\r\nfi\r\n")
    assert hook.refusal("./up.sh", cwd=hook.home).splitlines()[:2] == [FIRST_LINE, "Found in up.sh, line 4."]


def test_file_name_cannot_steer_the_terminal(hook):
    write(hook.home / "a\x1b[2J\nb.sh", CALL)
    assert "Found in a\\x1b[2J\\nb.sh, line 1." in hook.refusal("sh 'a\x1b[2J\nb.sh'", cwd=hook.home)


def test_only_regular_files_are_read(hook):
    os.mkfifo(hook.home / "pipe.sh")
    assert hook.refusal("bash pipe.sh; bash /dev/zero; ./pipe.sh aws", cwd=hook.home) == ""


def test_script_from_the_repository_root(hook):
    write(hook.home / "up.sh", CALL)
    write(hook.home / ".git/HEAD", "")
    assert hook.refusal('"$(git rev-parse --show-toplevel)/up.sh"', cwd=hook.home / ".git").startswith(FIRST_LINE)


def test_refusal_stands_when_nobody_reads_it(hook):
    read_end, write_end = os.pipe()
    os.close(read_end)
    data = json.dumps(payload(CALL)).encode()
    assert subprocess.run(hook.argv, input=data, env=hook.env, stdout=write_end, stderr=write_end).returncode == 2


def test_usage_at_a_terminal(hook):
    _, terminal = pty.openpty()
    done = subprocess.run(hook.argv, stdin=terminal, env=hook.env, capture_output=True, text=True, timeout=20)
    assert (done.returncode, done.stdout) == (0, hook.says("--help"))
    assert done.stdout.startswith("usage: ")


def test_check(hook):
    refused = hook.run("check", CALL)
    assert (refused.returncode, refused.stdout) == (2, f"refuse\n{FIRST_LINE}\n")
    assert hook.says("check", "gcloud --help").startswith("pass\n")
    assert not hook.state.exists()


def test_information(hook):
    assert "consent" in hook.says("--explain")
    assert hook.says("--version").startswith("block-cloud-instances 0.")
    assert "--help" in hook.fails("frobnicate")


@pytest.mark.parametrize("template", ["bash <&{}", "bash /dev/fd/{}", "bash /proc/self/fd/{}"])
def test_descriptors_of_the_hook_are_not_those_of_the_call(hook, template):
    with write(hook.home / "harness.log", CALL).open() as log:
        assert hook.refusal(template.format(log.fileno()), pass_fds=[log.fileno()]) == ""


def test_mcp_shell_under_the_other_key(hook):
    assert hook.answer({"toolName": "mcp__shell__run_command", "toolArgs": {"command": CALL}})
