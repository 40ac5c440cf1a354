"""stored/ holds a state folder and settings in each released format. Never change one; add the next beside it."""

import json
import shutil
import subprocess

import pytest
from consent import OTHER_CALL, SETTINGS, WORKS, grant, install_first_format, is_admitted, records, status_of
from support import CALL, FIRST_LINE, TESTS, payload

FOLDER = "/srv/project"
each_harness = pytest.mark.parametrize("harness", SETTINGS)


def restore(hook, name):
    shutil.copytree(TESTS / "stored" / name, hook.state)
    for path in records(hook):
        path.chmod(0o600)


def test_store_in_format_1(hook):
    restore(hook, "format-1")
    assert "2027-01-02T10:00:00Z  refuse  aws  session lasting" in hook.says("status")
    assert "already used" in hook.refusal(session="spent")
    assert not is_admitted(hook, "--harness", "codex", session="spent", tool_use_id="one")
    grant(hook, "once")
    assert hook.refusal(session="lasting") == ""
    hook.says("revoke", "--session", "lasting")
    assert hook.refusal(session="lasting")


def test_store_in_format_2(hook):
    restore(hook, "format-2")
    status = hook.says("status")
    assert f"session waiting may run `{CALL}` in {FOLDER} once" in status
    assert f"pass  `{CALL}` in {FOLDER}  session no-ids" in status
    assert "another command" in hook.refusal(OTHER_CALL, "waiting", FOLDER)
    assert hook.refusal(CALL, "waiting", FOLDER) == ""
    assert is_admitted(hook, session="spent", cwd=FOLDER, tool_use_id="one")
    assert not is_admitted(hook, session="spent", cwd=FOLDER, tool_use_id="two")
    assert not is_admitted(hook, "--harness", "gemini-cli", session="no-ids", cwd=FOLDER)
    assert is_admitted(hook, "--harness", "gemini-cli", "--project", session="no-ids", cwd=FOLDER)


@each_harness
def test_first_entries_keep_their_answer(hook, harness):
    (entries,) = json.loads(install_first_format(hook, harness).read_text())["hooks"].values()
    command = entries[0].get("bash") or entries[0]["hooks"][0]["command"]
    call = json.dumps(payload(CALL))
    done = subprocess.run(["/bin/sh", "-c", command], input=call, text=True, env=hook.env, capture_output=True)
    assert done.returncode == 2 and json.loads(done.stdout)["reason"].startswith(FIRST_LINE + "\n")


@each_harness
def test_first_entries_work_and_are_upgraded(hook, harness):
    path = install_first_format(hook, harness)
    assert WORKS in status_of(hook, harness) and f"`install {harness}` upgrades it" in status_of(hook, harness)
    assert "Installed" in hook.says("install", harness)
    assert WORKS in status_of(hook, harness) and "upgrades" not in status_of(hook, harness)
    upgraded = json.loads(path.read_text())
    path.unlink()
    hook.says("install", harness)
    assert upgraded == json.loads(path.read_text())


@each_harness
def test_first_entries_are_removed(hook, harness):
    path = install_first_format(hook, harness)
    assert "Removed" in hook.says("uninstall", harness)
    assert not path.exists() or json.loads(path.read_text()) == {}
