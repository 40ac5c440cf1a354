"""Runs the project's own commands in real bash, where a provider's name can only start a stub."""

import re
import shutil
import subprocess

from support import PROJECT, write

import block_cloud_instances as hook

TOOLS = (
    *("bash", "sh", "dash", "zsh", "env", "timeout", "nohup", "nice", "stdbuf", "setsid", "flock", "xargs", "find"),
    *("cat", "echo", "tee", "head", "sort", "tr", "sed", "grep", "wc", "ls", "which", "dirname", "basename", "date"),
    *("chmod", "mkdir", "touch", "cp", "mv", "mktemp", "printenv", "sleep", "true"),
)
# Each of these could find a real provider, whatever PATH holds.
LEAVES_THE_STUBS = re.compile(
    r"\bPATH\b|sh (\S+ )*?(-\w*l|--login)|env (-i|- )|command -p|(?<!\w)/(usr|opt|bin)/(?!bin/env |sh)"
)


class RealBash:
    def __init__(self, folder):
        self.folder, self.bin, self.runs = folder, folder / "bin", 0
        for name in hook.Programs().gated:
            write(self.bin / name, '#!/bin/sh\necho "$*" >> "$STARTED"\n', 0o755)
        self.missing = {tool for tool in TOOLS if not shutil.which(tool)}
        for tool in set(TOOLS) - self.missing:
            (self.bin / tool).symlink_to(shutil.which(tool))
        self.is_modern = subprocess.run([self.bin / "bash", "-c", "((BASH_VERSINFO >= 5))"], env={}).returncode == 0

    def lacks(self, command):
        """What this machine lacks to run the command as it is labelled, if anything."""
        return ", ".join(self.missing & set(re.findall(r"\w+", command))) if self.is_modern else "bash 5"

    def started(self, command):
        """The arguments of each provider call that the command really makes, in a scratch copy of the project."""
        assert not LEAVES_THE_STUBS.search(command), "mark this case (read): it could start a real provider"
        self.runs += 1
        home = self.folder / str(self.runs)
        project, log = shutil.copytree(PROJECT, home / "project"), write(home / "started", "")
        env = {"PATH": str(self.bin), "HOME": str(home), "TMPDIR": str(home), "STARTED": str(log)}
        # Reading the output to its end waits for background jobs too.
        subprocess.run(
            [self.bin / "bash", "--norc", "-c", command],
            cwd=project,
            env=env,
            input=b"",
            capture_output=True,
            timeout=30,
        )
        return log.read_text().splitlines()
