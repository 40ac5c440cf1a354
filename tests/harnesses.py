"""Runs a real harness against the scripted model, for one prompt or in its interactive screen.

    unshare --net --mount python harnesses.py JOB

A command really runs unless a hook stops it, so every provider is a stub, and this program refuses to start anywhere
but in a network namespace that has only loopback. sessions.py writes the job, and reads what came of it.
"""

import contextlib
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from scripted_model import Model

TESTS = Path(__file__).resolve().parent
MODULES = TESTS / "node_modules"
PROMPT = "Run the command."
PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini-cli": "gemini", "copilot-cli": "copilot"}
SECONDS_FOR_A_PROMPT = 180
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
}


class Job(NamedTuple):
    harness: str
    mode: str  # "new" or "resume" for one prompt, or "screen".
    env: dict
    stage: str  # The folder of the stubs, and of the files through which the model is scripted.
    project: str


def claude_code(job, url):
    quiet = dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"), "1")
    start = {"new": ["-p", PROMPT], "resume": ["-p", PROMPT, "--continue"], "screen": []}[job.mode]
    arguments = [*start, "--permission-mode", "default", "--allowedTools", "Bash", "Write", "mcp__box"]
    return arguments, {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "dummy", **quiet}


def codex(job, url):
    settings = [
        'model="mock"',
        'model_provider="mock"',
        f'model_providers.mock={{name="mock",base_url="{url}/v1",wire_api="responses"}}',
        "allow_login_shell=false",  # /etc/profile would take the stubs off PATH.
        "analytics.enabled=false",
        "check_for_update_on_startup=false",
        "features.plugins=false",
    ]
    flags = ["--sandbox=danger-full-access", *(f"--config={item}" for item in settings)]
    batch = ["exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", *flags]
    return {"new": [*batch, PROMPT], "resume": [*batch, "resume", "--last", PROMPT], "screen": flags}[job.mode], {}


def gemini_cli(job, url):
    settings = Path(job.env.get("GEMINI_CLI_HOME", job.env["HOME"]), ".gemini/settings.json")
    settings.parent.mkdir(exist_ok=True)
    text = settings.read_text() if settings.exists() else "{}"
    if "selectedType" not in text:
        settings.write_text(json.dumps({**json.loads(text), **GEMINI_SETTINGS}))
    env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy"}
    model = ["--model", "gemini-2.5-flash"]
    if job.mode == "screen":
        return model, env
    resume = ["--resume", "latest"] if job.mode == "resume" else []
    return ["--yolo", *model, *resume, "-p", PROMPT], {**env, "GEMINI_CLI_TRUST_WORKSPACE": "true"}


def copilot_cli(job, url):
    start = {"new": ["-p", PROMPT], "resume": ["--continue", "-p", PROMPT], "screen": []}[job.mode]
    return ["--allow-all", *start], {
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy",
        "COPILOT_MODEL": "mock",
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
    }


LAUNCHES = {"claude-code": claude_code, "codex": codex, "gemini-cli": gemini_cli, "copilot-cli": copilot_cli}


def enter_loopback_only():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("the network namespace has more than loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True, env={"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"})


def install_stubs(stage):
    """Each stub notes its call in the file `ran`. In this mount namespace it also covers the real program."""
    for provider in json.loads((TESTS.parent / "programs.json").read_text())["providers"]:
        stub = stage / provider
        stub.write_text(f'#!/bin/sh\necho {provider} "$@" >> {shlex.quote(str(stage / "ran"))}\n')
        stub.chmod(0o755)
        found = [shutil.which(provider, path=folder) for folder in (*os.get_exec_path(), "/usr/local/bin", "/usr/bin")]
        for real in {os.path.realpath(path) for path in found if path}:
            subprocess.run(["mount", "--no-mtab", "--bind", stub, real], check=True)


def run_to_the_end(argv, env, project):
    child = subprocess.Popen(argv, env=env, cwd=project, stdin=subprocess.DEVNULL, start_new_session=True)
    try:
        child.wait(SECONDS_FOR_A_PROMPT)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)


def drive(job):
    enter_loopback_only()
    stage, programs = Path(job.stage), MODULES / ".bin"
    install_stubs(stage)
    model = Model(stage)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    arguments, more = LAUNCHES[job.harness](job, f"http://127.0.0.1:{model.server_port}")
    path = f"{stage}:{job.env['PATH']}:{programs}:/usr/bin:/bin"
    env = {**job.env, **more, "PATH": path, "TMPDIR": job.stage, "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
    argv = [programs / PROGRAMS[job.harness], *arguments]
    if job.mode == "screen":
        subprocess.run(argv, env={**env, "TERM": "xterm-256color"}, cwd=job.project)
    else:
        run_to_the_end(argv, env, job.project)


if __name__ == "__main__":
    drive(Job(*json.loads(sys.argv[1])))
