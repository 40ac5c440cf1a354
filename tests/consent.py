"""What the tests of consent and of the installer share."""

import json
import re
import subprocess

from support import CALL, PROJECT, TESTS, payload, write

OTHER_CALL = "aws ec2 terminate-instances --instance-ids i-1"
SETTINGS = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini-cli": ".gemini/settings.json",
    "copilot-cli": ".copilot/hooks/block-cloud-instances.json",
}
PROJECT_SETTINGS = {**SETTINGS, "copilot-cli": ".github/hooks/block-cloud-instances.json"}
EXTENSION = ".gemini/extensions/block-cloud-instances"
MOVED = {
    "claude-code": ("CLAUDE_CONFIG_DIR", "settings.json"),
    "codex": ("CODEX_HOME", "hooks.json"),
    "gemini-cli": ("GEMINI_CLI_HOME", ".gemini/settings.json"),
    "copilot-cli": ("COPILOT_HOME", "hooks/block-cloud-instances.json"),
}
WORKS = "it refuses a provider call"


def grant(hook, lifetime="session", session="s-1"):
    return hook.says("grant", lifetime, "--session", session)


def code_in(text):
    return re.findall(r"grant once ([0-9a-f]{8})\b", text)[-1]


def records(hook):
    return list(hook.state.glob("*.override.json"))


def logged(hook, name="log.jsonl"):
    return [json.loads(line) for line in (hook.state / name).read_text().splitlines()]


def through_entry(hook, *options, command=CALL, session="s-1", cwd=PROJECT, **more):
    """The process of a hook that an entry started with these options."""
    return hook.run(*options, stdin=json.dumps({**payload(command, session, cwd), **more}).encode())


def is_admitted(hook, *options, **call):
    done = through_entry(hook, *options, **call)
    return (done.returncode, done.stdout, done.stderr) == (0, "", "")


def put_on_path(hook):
    folder = hook.home / "bin"
    folder.mkdir()
    (folder / "block-cloud-instances").symlink_to(hook.argv[0])
    hook.env["PATH"] = str(folder)


def new_project(hook):
    project = hook.home / "project"
    subprocess.run(["git", "init", "-q", project], check=True)
    return project


def says_in(folder, hook, *arguments):
    done = hook.run(*arguments, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def status_of(hook, harness, folder=None):
    """The lines of `status` about one harness."""
    lines = says_in(folder, hook, "status").splitlines()
    return "\n".join(line for line in lines if line.startswith(f"  {harness}: "))


def install_first_format(hook, harness):
    """Write the settings that release 0.1.0 installed."""
    text = (TESTS / "stored/settings-1" / f"{harness}.json").read_text()
    return write(hook.home / SETTINGS[harness], text.replace("/opt/hook/bin/block-cloud-instances", hook.argv[0]))
