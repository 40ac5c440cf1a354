"""install, uninstall, and what status says of each harness."""

import json
import re
import shlex
import stat
import sys

import pytest
from building import copy_checkout
from consent import MOVED, SETTINGS, WORKS, install_first_format, status_of
from support import ROOT, Hook, write

from block_cloud_instances import SHELL_TOOLS

THEIRS = {"type": "command", "command": "~/src/block-cloud-instances/lint.sh block-cloud-instances"}
each_harness = pytest.mark.parametrize("harness", SETTINGS)


def lived_in(harness):
    """Settings with other people's entries in the very lists that the hook adds to."""
    (event,) = json.loads((ROOT / "hook-declarations" / f"{harness}.json").read_text())["hooks"]
    entry = THEIRS if harness == "copilot-cli" else {"matcher": "Bash", "hooks": [THEIRS]}
    hooks = {event: [entry, {"matcher": "Edit", "hooks": []}], "Stop": []}
    return {"version": 1, "name": "zażółć", "hooks": hooks, "permissions": {"deny": ["Read(.env)"]}}


@each_harness
def test_install_writes_the_declaration_with_an_absolute_path(hook, harness):
    assert status_of(hook, harness).endswith("not installed")
    assert "Installed" in hook.says("install", harness)
    declared = (ROOT / "hook-declarations" / f"{harness}.json").read_text()
    expected = declared.replace("block-cloud-instances --harness", f"{hook.argv[0]} --harness")
    assert (hook.home / SETTINGS[harness]).read_text() == expected
    assert "it refuses a provider call" in status_of(hook, harness)
    assert not hook.state.exists()


@each_harness
def test_nothing_is_lost(hook, harness):
    original = json.dumps(lived_in(harness), indent="\t", ensure_ascii=False).replace("\n", "\r\n") + "\r\n"
    target, link = write(hook.home / "dotfiles/settings.json", original, 0o640), hook.home / SETTINGS[harness]
    link.parent.mkdir(parents=True)
    link.symlink_to(target)
    hook.says("install", harness)
    installed = target.read_bytes(), target.stat().st_ino
    assert hook.argv[0].encode() in installed[0]
    assert "Already" in hook.says("install", harness)
    assert (target.read_bytes(), target.stat().st_ino) == installed
    assert "Removed" in hook.says("uninstall", harness)
    assert "Not installed" in hook.says("uninstall", harness)
    assert target.read_bytes() == original.encode()
    assert link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o640


@each_harness
def test_stale_path_is_seen_and_mended(hook, harness):
    hook.says("install", harness)
    path = hook.home / SETTINGS[harness]
    good = path.read_text()
    path.write_text(good.replace(hook.argv[0], "/gone/block-cloud-instances"))
    assert "BROKEN" in status_of(hook, harness)
    hook.says("install", harness)
    assert path.read_text() == good


def test_hook_that_passes_everything_is_not_called_working(hook):
    idle = write(hook.home / "block-cloud-instances", "#!/bin/sh\n", 0o755)
    write(hook.home / SETTINGS["codex"], json.dumps({"hooks": {"PreToolUse": [{"hooks": [{"command": str(idle)}]}]}}))
    assert "BROKEN" in status_of(hook, "codex")


def test_group_shared_with_another_hook(hook):
    group = {"matcher": "Bash", "hooks": [THEIRS, {"type": "command", "command": "block-cloud-instances"}]}
    path = write(hook.home / SETTINGS["codex"], json.dumps({"hooks": {"PreToolUse": [group]}}))
    hook.says("uninstall", "codex")
    assert json.loads(path.read_text()) == {"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS]}]}}


def test_operators_edits_to_our_entry_survive(hook):
    hook.says("install", "claude-code")
    path = hook.home / SETTINGS["claude-code"]
    edited = path.read_text().replace('"timeout": 10', '"timeout": 30, "statusMessage": "Checking"')
    edited = edited.replace("PowerShell", "PowerShell|Other").replace(hook.argv[0], f"A='b c' {hook.argv[0]}")
    edited = edited.replace("--harness claude-code", "--harness claude-code 2>>log")
    path.write_text(edited.replace(hook.argv[0], "/gone/block-cloud-instances"))
    hook.says("install", "claude-code")
    assert json.loads(path.read_text()) == json.loads(edited)
    hook.says("uninstall", "claude-code")
    assert json.loads(path.read_text()) == {}


@pytest.mark.parametrize(
    ("harness", "old", "new"),
    [
        ("claude-code", "Bash|Monitor|PowerShell", "Edit"),
        ("claude-code", '"timeout": 10', '"timeout": 10, "if": "Bash(git *)"'),
        ("claude-code", '"timeout": 10', '"timeout": 10, "async": true'),
        ("codex", '"onFailure": "block"', '"onFailure": "continue"'),
        ("codex", '"hooks": [', '"hooks": [{"type": "command", "command": "HOOK"}, '),
        ("gemini-cli", " || { echo 'The cloud guard refused this call, or could not run.' >&2; exit 2; }", ""),
        ("copilot-cli", '"timeoutSec": 10', '"timeoutSec": 1'),
        ("copilot-cli", "bash|powershell", "edit"),
    ],
)
def test_weakened_entry_is_seen_and_mended(hook, harness, old, new):
    hook.says("install", harness)
    path = hook.home / SETTINGS[harness]
    good = path.read_text()
    path.write_text(good.replace(old, new.replace("HOOK", hook.argv[0])))
    assert "BROKEN" in status_of(hook, harness)
    hook.says("install", harness)
    assert path.read_text() == good


def test_upgrade_moves_no_hook(hook):
    """Codex trusts each hook by its position."""
    path = install_first_format(hook, "codex")
    settings = json.loads(path.read_text())
    settings["hooks"]["PreToolUse"].append({"hooks": [THEIRS]})
    path.write_text(json.dumps(settings))
    hook.says("install", "codex")
    ours, theirs = json.loads(path.read_text())["hooks"]["PreToolUse"]
    assert "mcp__" in ours["matcher"] and theirs == {"hooks": [THEIRS]}


def test_upgrade_leaves_another_hook_its_matcher(hook):
    group = {"matcher": "Bash", "hooks": [THEIRS, {"type": "command", "command": "block-cloud-instances"}]}
    path = write(hook.home / SETTINGS["codex"], json.dumps({"hooks": {"PreToolUse": [group]}}))
    hook.says("install", "codex")
    assert json.loads(path.read_text())["hooks"]["PreToolUse"][0] == {"matcher": "Bash", "hooks": [THEIRS]}
    assert WORKS in status_of(hook, "codex")


@pytest.mark.parametrize(
    ("harness", "prefix"),
    [("claude-code", "mcp__box__"), ("codex", "mcp__box__"), ("gemini-cli", "mcp_box_"), ("copilot-cli", "box-")],
)
def test_matcher_selects_the_shell_tools_of_mcp_servers(harness, prefix):
    (entries,) = json.loads((ROOT / "hook-declarations" / f"{harness}.json").read_text())["hooks"].values()
    shells = {name for name in SHELL_TOOLS if "." not in name} | {"Bash"}
    names = shells | {"read_file", "bash_history"}
    assert {name for name in names if re.search(entries[0]["matcher"], prefix + name)} == shells


def test_no_name_means_every_harness_that_the_user_has(hook):
    assert "no harness" in hook.fails("install")
    (hook.home / ".claude").mkdir()
    hook.env["PATH"] = str(write(hook.home / "bin/copilot", "#!/bin/sh\n", 0o755).parent)
    hook.says("install")
    assert [harness for harness in SETTINGS if WORKS in status_of(hook, harness)] == ["claude-code", "copilot-cli"]
    assert hook.says("uninstall").count("Removed") == 2
    assert hook.says("status").count("not installed") == len(SETTINGS)


def test_harness_that_fails_stops_no_other(hook):
    broken = write(hook.home / SETTINGS["claude-code"], "{")
    (hook.home / ".codex").mkdir()
    done = hook.run("install")
    assert done.returncode == 2 and f"{broken} is left untouched" in done.stderr
    assert WORKS in status_of(hook, "codex")


def test_comments_where_the_harness_allows_none(hook):
    path = write(hook.home / SETTINGS["claude-code"], "{} // Mine.")
    assert "has a comment" in hook.fails("install", "claude-code")
    assert path.read_text() == "{} // Mine."


@each_harness
def test_moved_settings_folder(hook, harness):
    variable, file = MOVED[harness]
    hook.env[variable] = str(hook.home / "moved")
    hook.says("install", harness)
    assert (hook.home / "moved" / file).exists() and list(hook.home.iterdir()) == [hook.home / "moved"]


def test_deny_rules_follow_the_folders(hook):
    hook.env["XDG_STATE_HOME"] = "/srv/st[a]te"
    hook.says("install", "claude-code")
    assert json.loads((hook.home / SETTINGS["claude-code"]).read_text())["permissions"]["deny"] == [
        "Edit(//srv/st\\[a\\]te/block-cloud-instances/**)",
        "Edit(~/.config/block-cloud-instances/**)",
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n/* mine\n"a": 1}', "not JSON"),
        (b'{"a": 1,}', "not JSON"),
        (b'{"a": 1, "a": 2}', "stands twice"),
        (b"[]", "not a JSON object"),
        (b'{"hooks": []}', '"hooks" is not an object'),
        (b'{"hooks": {"BeforeTool": {}}}', "is not a list"),
        (b'{"a": "caf\xe9"}', "not UTF-8"),
    ],
)
def test_unreadable_settings_are_left_untouched(hook, content, cause):
    path = write(hook.home / SETTINGS["gemini-cli"], content)
    message, _, entry = hook.fails("install", "gemini-cli").split("\n", 2)
    assert cause in message and str(path) in message
    assert hook.argv[0] in json.loads(entry)["hooks"]["BeforeTool"][0]["hooks"][0]["command"]
    assert path.read_bytes() == content
    assert cause in status_of(hook, "gemini-cli")


@pytest.mark.parametrize("content", [b"", b"\n", b"\xef\xbb\xbf{}"])
def test_blank_settings(hook, content):
    write(hook.home / SETTINGS["claude-code"], content)
    hook.says("install", "claude-code")
    assert "it refuses" in status_of(hook, "claude-code")


def test_codex_must_trust_it(hook):
    assert "trust" in hook.says("install", "codex")
    assert "trust" in status_of(hook, "codex")


def test_own_file_is_removed(hook):
    hook.says("install", "copilot-cli")
    hook.says("uninstall", "copilot-cli")
    assert not (hook.home / SETTINGS["copilot-cli"]).exists()


def test_unknown_harness(hook):
    assert "claude-code" in hook.fails("install", "emacs")


def test_path_stays_text(tmp_path):
    script = copy_checkout(tmp_path / 'it\'s $(my) "folder"') / "block_cloud_instances.py"
    hook = Hook([sys.executable, script], tmp_path)
    hook.says("install", "codex")
    (group,) = json.loads((tmp_path / SETTINGS["codex"]).read_text())["hooks"]["PreToolUse"]
    assert shlex.split(group["hooks"][0]["command"]) == [*hook.argv, "--harness", "codex"]
    assert "it refuses" in status_of(hook, "codex")
