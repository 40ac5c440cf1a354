"""What the tests share: the case files, the hook as a process, and Tama's record."""

import json
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import block_cloud_instances as hook

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent
PROJECT = TESTS / "cases" / "project"
CORPUS = ROOT.parent / "shared" / "corpus"
CALL = "gcloud compute instances list"
FIRST_LINE = (
    "block-cloud-instances: BLOCKED: `gcloud` operates on Google Cloud cloud instances, and no operation on a cloud "
    "instance runs without the operator's direct consent. He gives it in the conversation; record it as the Tama "
    'session capability {"tool":"cloud"} with the lifetime he names, which he confirms, then run the command.'
)
HEADER = re.compile(r"^=== (refuse|pass)( \(read\))?: (.*)\n", re.MULTILINE)


class Case(NamedTuple):
    name: str
    verdict: str
    command: str
    runnable: bool
    project: Path


def load_cases():
    """The cases of every file in cases/ and its folders. Each runs in the project/ beside its file."""
    cases = []
    for path in sorted((TESTS / "cases").rglob("*.txt")):
        if "project" in path.relative_to(TESTS).parts:
            continue
        parts = iter(HEADER.split(path.read_text(encoding="utf-8"))[1:])
        for verdict, read_only, title, command in zip(parts, parts, parts, parts):
            name, project = f"{path.stem}: {title}", path.with_name("project")
            cases.append(Case(name, verdict, command.removesuffix("\n"), not read_only, project))
    return cases


def load_commands(path):
    """The commands of a corpus: one JSON object a line, with the key "command". Never execute them."""
    with open(path, encoding="utf-8") as lines:
        return [json.loads(line)["command"] for line in lines]


def payload(command, session="s-1", cwd=PROJECT):
    return {"session_id": session, "cwd": str(cwd), "tool_name": "Bash", "tool_input": {"command": command}}


def findings(command, cwd=PROJECT):
    """What the walk finds, in this process and with no first look."""
    return hook.walk_call(hook.ShellCall(command, str(cwd)), hook.Programs())


class Hook:
    """The hook as a process with a HOME of its own."""

    def __init__(self, argv, home):
        self.argv, self.home = [str(word) for word in argv], home
        self.env = {"HOME": str(home), "PATH": str(home / "no-programs")}
        self.state = home / ".local/state/block-cloud-instances"
        self.additions = home / ".config/block-cloud-instances/programs.json"
        self.tama = home / "Library/Application Support/Tama/session-control"

    def run(self, *arguments, stdin=b"", cwd=None, **options):
        done = subprocess.run(
            [*self.argv, *arguments], input=stdin, env=self.env, cwd=cwd or self.home, capture_output=True, **options
        )
        return subprocess.CompletedProcess(done.args, done.returncode, done.stdout.decode(), done.stderr.decode())

    def says(self, *arguments):
        """The output of an operator's command that must succeed."""
        done = self.run(*arguments)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def fails(self, *arguments):
        """The message of an operator's command that must fail."""
        done = self.run(*arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert "Traceback" not in done.stderr
        return done.stderr

    def answer(self, data, **options):
        """The reason for a refusal, or "" for a pass. Any other shape of answer fails the test."""
        done = self.run(stdin=data if isinstance(data, bytes) else json.dumps(data).encode(), **options)
        if done.returncode == 0:
            assert (done.stdout, done.stderr) == ("", "")
            return ""
        assert done.returncode == 2, done.stderr
        reason = done.stderr.removesuffix("\n")
        assert "block-cloud-instances: BLOCKED: " in reason
        assert json.loads(done.stdout) == {
            "decision": "block",
            "reason": reason,
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        }
        return reason

    def refusal(self, command=CALL, session="s-1", cwd=PROJECT, **options):
        return self.answer(payload(command, session, cwd), **options)

    def add_programs(self, content):
        write(self.additions, content if isinstance(content, (str, bytes)) else json.dumps(content))

    def record(self, name="a.override.json", session="s-1", outer=None, **changes):
        """Write a record into Tama's folder that counts, unless the changes to it or its capability spoil it."""
        identity = {"sessionId": session, "controlKey": "key", "releaseId": "release", "catalogChecksum": "sum"}
        capability = {"schemaVersion": 1, "nonce": "n-1", "lifetime": "current-session", "expiresAt": None}
        capability = {**capability, **identity, "grants": [{"tool": "cloud"}], **changes}
        record = {"schema": "ai.wisent.tama.session-control.v2", "agentId": "claude", **identity}
        return write(self.tama / name, json.dumps({**record, "capability": capability, **(outer or {})}), 0o600)


def write(path, content, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    return path
