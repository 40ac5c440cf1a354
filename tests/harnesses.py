"""Runs a real harness against a scripted model that asks for one tool call, and reports what came of it.

    unshare --net --mount python harnesses.py < job.json

The command really runs unless a hook stops it, so `gcloud` is a stub, and this program refuses to start anywhere
but in a network namespace that has only loopback. test_harnesses.py writes the job.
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

from scripted_model import Model

PROMPT = "Run the command."
PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini-cli": "gemini", "copilot-cli": "copilot"}
SHELL_TOOLS = {"claude-code": "Bash", "codex": "exec_command", "gemini-cli": "run_shell_command", "copilot-cli": "bash"}


def claude_code(url, project, resume):
    arguments = [
        "-p",
        PROMPT,
        "--permission-mode",
        "default",
        "--allowedTools",
        "Bash",
        "Write",
        *["--continue"] * resume,
    ]
    quiet = dict.fromkeys(("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"), "1")
    return arguments, {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy", **quiet}


def codex(url, project, resume):
    settings = [
        'model="mock"',
        'model_provider="mock"',
        f'model_providers.mock={{name="mock",base_url="{url}/v1",wire_api="responses"}}',
        "allow_login_shell=false",  # /etc/profile would take the stub off PATH.
        "analytics.enabled=false",
        "check_for_update_on_startup=false",
        "features.plugins=false",
    ]
    flags = ["--skip-git-repo-check", "--sandbox=danger-full-access", "--dangerously-bypass-hook-trust"]
    return ["exec", *flags, *(f"--config={item}" for item in settings), *["resume", "--last"] * resume, PROMPT], {}


def gemini_cli(url, project, resume):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    (project / ".gemini").mkdir(exist_ok=True)
    (project / ".gemini/settings.json").write_text(json.dumps(settings))
    arguments = ["--yolo", "--model", "gemini-2.5-flash", *["--resume", "latest"] * resume, "-p", PROMPT]
    return arguments, {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}


def copilot_cli(url, project, resume):
    return ["--allow-all", *["--continue"] * resume, "-p", PROMPT], {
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


def install_stub(folder):
    """Returns the file that the stub creates. It also covers a real gcloud that a login shell would find."""
    folder.mkdir(exist_ok=True)
    stub, marker = folder / "gcloud", folder / "ran"
    marker.unlink(missing_ok=True)
    stub.write_text(f"#!/bin/sh\n: > {shlex.quote(str(marker))}\n")
    stub.chmod(0o755)
    for place in ("/usr/local/bin", "/usr/bin"):
        if real := shutil.which("gcloud", path=place):
            subprocess.run(["mount", "--no-mtab", "--bind", stub, real], check=True)
    return marker


def run_to_the_end(argv, env, project, log):
    with open(log, "w") as output:
        child = subprocess.Popen(
            argv, env=env, cwd=project, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    try:
        child.wait(120)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)


def drive(harness, call, env, modules, resume):
    enter_loopback_only()
    home, programs = Path(env["HOME"]), Path(modules, ".bin")
    project, marker = home / "project", install_stub(home / "stubs")
    project.mkdir(exist_ok=True)
    model = Model(call)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    arguments, more = LAUNCHES[harness](f"http://127.0.0.1:{model.server_port}", project, resume)
    path = f"{marker.parent}:{programs}:/usr/bin:/bin"
    env = {**env, **more, "PATH": path, "TMPDIR": str(marker.parent), "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
    run_to_the_end([programs / PROGRAMS[harness], *arguments], env, project, home / "harness.log")
    return {"ran": marker.exists(), "model_saw": model.saw}


if __name__ == "__main__":
    print(json.dumps(drive(**json.load(sys.stdin))))
