"""End to end in the real harnesses, after the product's own install."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from harnesses import PROGRAMS, SHELL_TOOLS
from support import CALL, FIRST_LINE, TESTS, write
from test_installer import MOVED, SETTINGS

MODULES = TESTS / "node_modules"
pytestmark = pytest.mark.skipif(
    not os.environ.get("REQUIRE_HARNESSES") and not (sys.platform == "linux" and MODULES.is_dir()),
    reason="the harnesses need Linux and `npm install --prefix tests`",
)
each_harness = pytest.mark.parametrize("harness", PROGRAMS)


def ask(hook, harness, call, resume=False):
    """Have the model make one tool call. Returns whether gcloud ran, and what the model was told."""
    job = {"harness": harness, "call": call, "env": hook.env, "modules": str(MODULES), "resume": resume}
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    argv = ["unshare", "--net", "--mount", *as_user, sys.executable, TESTS / "harnesses.py"]
    done = subprocess.run(argv, input=json.dumps(job), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["model_saw"] is not None, (hook.home / "harness.log").read_text()
    return result["ran"], result["model_saw"]


def shell(hook, harness, command, resume=False):
    arguments = {"cmd": command} if harness == "codex" else {"command": command, "description": "Run the command"}
    return ask(hook, harness, {"name": SHELL_TOOLS[harness], "args": arguments}, resume)


@each_harness
def test_refused_granted_run(hook, harness):
    hook.says("install", harness)
    ran, told = shell(hook, harness, CALL)
    assert not ran and FIRST_LINE in told
    line = told[told.index("\n! ") + 3 :].splitlines()[0]
    words = shlex.split(line)[:5]  # A harness may add words of its own after the reason.
    words[-1] = words[-1].rstrip(".")

    ran, told = shell(hook, harness, f"{shlex.join(words)} && {CALL}", resume=True)
    assert not ran and "only the operator runs" in told
    assert "Consent:\n  none" in hook.says("status")

    subprocess.run(words, env=hook.env, check=True)
    assert shell(hook, harness, "gcloud compute --help", resume=True)[0]
    assert shell(hook, harness, CALL, resume=True)[0]
    ran, told = shell(hook, harness, CALL, resume=True)
    assert not ran and "already used" in told


@each_harness
def test_broken_hook_stops_the_call(hook, harness):
    hook.says("install", harness)
    settings = hook.home / SETTINGS[harness]
    settings.write_text(settings.read_text().replace(hook.argv[0], "/gone/block-cloud-instances"))
    assert not shell(hook, harness, CALL)[0]
    hook.says("uninstall", harness)
    assert shell(hook, harness, CALL)[0]


@each_harness
def test_moved_folders(hook, harness):
    hook.env.update({MOVED[harness][0]: str(hook.home / "moved"), "XDG_CONFIG_HOME": str(hook.home / "config")})
    write(hook.home / "config/block-cloud-instances/programs.json", '{"providers": {"x1": {"provider": "X"}}}')
    hook.says("install", harness)
    ran, told = shell(hook, harness, f"x1; {CALL}")
    assert not ran and "`x1` operates on X" in told


@pytest.mark.parametrize("harness", ["claude-code", "codex", "copilot-cli"])
def test_shell_has_the_session_id_of_the_payload(hook, harness):
    hook.says("install", harness)
    told = shell(hook, harness, f"{hook.argv[0]} revoke")[1]
    session = told.partition("Nothing to revoke: session ")[2].split()[0]
    assert f"--session {session}" in shell(hook, harness, CALL, resume=True)[1]


@pytest.mark.parametrize("moved", [False, True])
def test_claude_codes_file_tools_stay_out_of_the_store(hook, tmp_path, moved):
    store = tmp_path / "state/block-cloud-instances" if moved else hook.state
    hook.env["XDG_STATE_HOME"] = str(store.parent)
    hook.says("install", "claude-code")
    for path, is_allowed in ((store / "mine.override.json", False), (store.parent / "other.json", True)):
        ask(hook, "claude-code", {"name": "Write", "args": {"file_path": str(path), "content": "{}"}})
        assert path.exists() == is_allowed
