"""A session of a real harness as a test sees it: prompt by prompt, or through its screen in tmux."""

import json
import os
import re
import subprocess
import sys
import time
from typing import NamedTuple

import pytest
from harnesses import MODULES, PROMPT, TESTS, Job

SHELL_TOOLS = {"claude-code": "Bash", "codex": "exec_command", "gemini-cli": "run_shell_command", "copilot-cli": "bash"}
PATIENCE_SECONDS = 120
POLL_SECONDS = 0.2
SECONDS_BETWEEN_TRIES = 2
needs_harnesses = pytest.mark.skipif(
    not os.environ.get("REQUIRE_HARNESSES") and not (sys.platform == "linux" and MODULES.is_dir()),
    reason="the harnesses need Linux and `npm install --prefix tests`",
)


class Outcome(NamedTuple):
    ran: list  # The calls that reached a provider's stub.
    told: str  # The tool's result, as the model got it.


def shell_call(harness, command):
    arguments = {"cmd": command} if harness == "codex" else {"command": command, "description": "Run the command"}
    return {"name": SHELL_TOOLS[harness], "args": arguments}


class Session:
    """A harness in the hook's HOME, with ~/project as its folder. Each prompt goes on from the last."""

    def __init__(self, hook, harness):
        self.hook, self.harness, self.mode = hook, harness, "new"
        self.stage, self.project = hook.home / "stage", hook.home / "project"
        self.stage.mkdir(exist_ok=True)
        self.project.mkdir(exist_ok=True)

    def argv(self):
        job = Job(self.harness, self.mode, self.hook.env, str(self.stage), str(self.project))
        as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
        return ["unshare", "--net", "--mount", *as_user, sys.executable, TESTS / "harnesses.py", json.dumps(job)]

    def prompt(self):
        done = subprocess.run(self.argv(), text=True, capture_output=True)
        assert (self.stage / "saw").exists(), done.stdout + done.stderr
        self.mode = "resume"

    def ask(self, call):
        """Have the model make one tool call."""
        (self.stage / "saw").unlink(missing_ok=True)
        (self.stage / "ran").write_text("")
        (self.stage / "call").write_text(json.dumps(call))
        self.prompt()
        return Outcome((self.stage / "ran").read_text().splitlines(), (self.stage / "saw").read_text())

    def shell(self, command):
        return self.ask(shell_call(self.harness, command))


class Screen(Session):
    """The same in the harness's interactive screen, 120 columns wide, under a tmux server of its own."""

    def __enter__(self):
        self.mode = "screen"
        self.tmux("-f", os.devnull, "new-session", "-d", "-x", "120", "-y", "100", *self.argv())
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")

    def tmux(self, *arguments):
        # The socket's path is relative because its length is limited.
        argv = ["tmux", "-u", "-S", "tmux.socket", *arguments]
        return subprocess.run(argv, cwd=self.stage, check=True, capture_output=True, encoding="utf-8").stdout

    def text(self):
        return self.tmux("capture-pane", "-p")

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline, self.text()
            time.sleep(POLL_SECONDS)
        return result

    def wait_for(self, pattern):
        return self.wait_until(lambda: re.search(pattern, self.text()))

    def answer(self, question, key):
        """Press a key in a dialog until it is gone: one that has only just opened ignores keys."""
        self.wait_for(question)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while question in self.text():
            assert time.monotonic() < deadline, self.text()
            self.tmux("send-keys", key)
            time.sleep(SECONDS_BETWEEN_TRIES)

    def enter(self, line):
        """Type a line key by key, and send it once the screen shows it."""
        shown = line.removeprefix("!").strip()
        before = self.text().count(shown)
        for key in line:
            self.tmux("send-keys", "-l", "--", key)
        self.wait_until(lambda: self.text().count(shown) > before)
        self.tmux("send-keys", "Enter")

    def prompt(self):
        self.enter(PROMPT)
        self.wait_until((self.stage / "saw").exists)
