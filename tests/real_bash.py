"""Runs the project's own commands in real bash, where a provider's name can only start a stub."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support import PROJECT, write

import block_cloud_instances as hook

TOOLS = (
    *("bash", "sh", "dash", "zsh", "env", "timeout", "nohup", "nice", "stdbuf", "setsid", "flock", "xargs", "find"),
    *("cat", "echo", "tee", "head", "sort", "tr", "sed", "grep", "wc", "ls", "which", "dirname", "basename", "date"),
    *("chmod", "mkdir", "touch", "cp", "mv", "mktemp", "printenv", "sleep", "true"),
    *("ln", "readlink", "realpath", "seq", "rm", "uname", "cut", "awk", "perl", "make", "node", "npm"),
    *("just", "task", "mise"),
)
# Keeps the runners from asking a server or a person for anything.
QUIET = {
    "MISE_OFFLINE": "1",
    "MISE_DISABLE_UPDATE_WARNING": "1",
    "MISE_USE_VERSIONS_HOST": "0",
    "MISE_TASK_RUN_AUTO_INSTALL": "0",
    "MISE_YES": "1",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
}
# Each of these could find a real provider, whatever PATH holds.
LEAVES_THE_STUBS = re.compile(
    r"\bPATH\b|sh (\S+ )*?(-\w*l|--login)|env (-i|- )|command -p|(?<!\w)/(usr|opt|bin)/(?!bin/env |sh|bash)"
)


def without_network():
    """The words that start a program with no network, where this machine allows that."""
    words = [shutil.which("unshare"), "--map-root-user", "--net"]
    return words if words[0] and subprocess.run([*words, "true"], capture_output=True).returncode == 0 else []


class RealBash:
    def __init__(self, folder):
        self.folder, self.bin, self.runs = folder, folder / "bin", 0
        for name in hook.Programs().gated:
            write(self.bin / name, '#!/bin/sh\necho "$*" >> "$STARTED"\n', 0o755)
        self.missing = {tool for tool in TOOLS if not shutil.which(tool)}
        for tool in set(TOOLS) - self.missing:
            (self.bin / tool).symlink_to(shutil.which(tool))
        (self.bin / "python3").symlink_to(os.path.realpath(sys.executable))
        self.offline = without_network()
        self.is_modern = subprocess.run([self.bin / "bash", "-c", "((BASH_VERSINFO >= 5))"], env={}).returncode == 0

    def require(self, command, project=PROJECT):
        """Skip the test if the machine lacks a tool that the command names, or that the project's `needs` lists."""
        needs = project.with_name("needs")
        words = set(re.findall(r"\w+", f"{command} {needs.read_text() if needs.exists() else ''}"))
        if missing := ", ".join(sorted(self.missing & words)) if self.is_modern else "bash 5":
            (pytest.fail if os.environ.get("REQUIRE_TOOLS") else pytest.skip)(f"this machine lacks {missing}")
        if "node --run" in command and b"--run" not in subprocess.check_output([self.bin / "node", "--help"]):
            pytest.skip("this machine lacks Node.js 22")

    def started(self, command, project=PROJECT):
        """The arguments of each provider call that the command really makes, in a scratch copy of the project."""
        texts = [command, *(path.read_text(encoding="utf-8") for path in project.rglob("*") if path.is_file())]
        assert not any(map(LEAVES_THE_STUBS.search, texts)), "mark this case (read): it could start a real provider"
        self.runs += 1
        home = self.folder / str(self.runs)
        project, log = shutil.copytree(project, home / "project", symlinks=True), write(home / "started", "")
        env = {"PATH": str(self.bin), "HOME": str(home), "TMPDIR": str(home), "STARTED": str(log)}
        env.update(QUIET, MISE_TRUSTED_CONFIG_PATHS=str(home), MISE_CEILING_PATHS=str(home))
        # Reading the output to its end waits for background jobs too.
        self.last = subprocess.run(
            [*self.offline, self.bin / "bash", "--norc", "-c", command],
            cwd=project,
            env=env,
            input=b"",
            capture_output=True,
            timeout=30,
        )
        return log.read_text().splitlines()
