"""End to end in the real harnesses, after the product's own install."""

import json
import shutil
import sys

import pytest
from consent import (
    EXTENSION,
    MOVED,
    OTHER_CALL,
    SETTINGS,
    code_in,
    install_first_format,
    logged,
    new_project,
    put_on_path,
    says_in,
)
from harnesses import GEMINI_SETTINGS
from sessions import Screen, Session, needs_harnesses
from support import CALL, FIRST_LINE, TESTS, write
from test_switches import SWITCHES

pytestmark = needs_harnesses
each_harness = pytest.mark.parametrize("harness", SETTINGS)
REFUSED = "BLOCKED: `gcloud` operates on Google Cloud"
# Copilot CLI documents the switch in the user's settings, but this version runs his hooks all the same.
OBEYED_SWITCHES = [(harness, file, content) for harness, file, content in SWITCHES if file != ".copilot/settings.json"]
MCP_TOOLS = {
    "claude-code": {"name": "mcp__box__bash"},
    "codex": {"name": "bash", "namespace": "mcp__box"},
    "gemini-cli": {"name": "mcp_box_bash"},
    "copilot-cli": {"name": "box-bash"},
}


def is_refused(outcome, words=REFUSED):
    return not outcome.ran and words in outcome.told


def trusted_project(hook):
    """With one prompt and no screen, there is no dialog in which to trust it."""
    hook.env["GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS"] = "true"
    project = new_project(hook)
    write(hook.home / ".codex/config.toml", f'[projects.{json.dumps(str(project))}]\ntrust_level = "trusted"\n')
    return project


def test_whole_loop_in_claude_codes_screen(hook):
    put_on_path(hook)
    hook.says("install", "claude-code")
    with Screen(hook, "claude-code") as screen:
        screen.answer("Choose the text style", "Enter")
        screen.answer("Press Enter to continue", "Enter")
        screen.answer("❯ No, exit", "Down")  # noqa: RUF001
        screen.answer("❯ Yes, I trust this folder", "Enter")  # noqa: RUF001
        screen.wait_for("for shortcuts")

        assert is_refused(screen.shell(CALL))
        screen.wait_for(f"The agent needs your consent. To allow `{CALL}` in ~/project once:")
        screen.enter(screen.wait_for(r"(?m)^ +(! block-cloud-instances grant once \w{8})$")[1])
        screen.wait_for(rf"(?s)Granted: session \S+ may run `{CALL}` in ~/project once,.*● done")

        assert is_refused(screen.shell(OTHER_CALL), "it is for another command")
        assert screen.shell(CALL).ran == [CALL]
        assert is_refused(screen.shell(CALL), "already used")


@each_harness
def test_refused_granted_run(hook, harness):
    hook.says("install", harness)
    session = Session(hook, harness)
    outcome = session.shell(CALL)
    assert is_refused(outcome) and "Tama" not in outcome.told
    granting = ["grant", "once", code_in(outcome.told)]

    assert is_refused(session.shell(f"{hook.argv[0]} {' '.join(granting)} && {CALL}"), "only the operator runs")
    assert "Consent:\n  none" in hook.says("status")

    hook.says(*granting)
    assert session.shell("gcloud compute --help").ran
    assert is_refused(session.shell(OTHER_CALL), "it is for another command")
    assert session.shell(CALL).ran == [CALL]
    assert is_refused(session.shell(CALL), "already used")


@each_harness
def test_first_entries_still_work(hook, harness):
    install_first_format(hook, harness)
    session = Session(hook, harness)
    outcome = session.shell(CALL)
    assert is_refused(outcome, FIRST_LINE)
    hook.says("grant", "once", code_in(outcome.told))
    assert session.shell(CALL).ran == [CALL]


@each_harness
def test_projects_entry_alone_and_beside_the_users(hook, harness):
    put_on_path(hook)
    says_in(trusted_project(hook), hook, "install", harness, "--project")
    session = Session(hook, harness)
    outcome = session.shell(CALL)
    assert is_refused(outcome)
    hook.says("install", harness)
    hook.says("grant", "once", code_in(outcome.told))
    assert session.shell(CALL).ran == [CALL]
    assert [entry["verdict"] for entry in logged(hook)] == ["refuse", "pass", "pass"]
    assert is_refused(session.shell(CALL), "already used")


def test_copilot_cli_obeys_the_entry_of_a_claude_code_project(hook):
    put_on_path(hook)
    says_in(trusted_project(hook), hook, "install", "claude-code", "--project")
    session = Session(hook, "copilot-cli")
    outcome = session.shell(CALL)
    assert is_refused(outcome)
    hook.says("install", "copilot-cli")
    hook.says("grant", "once", code_in(outcome.told))
    assert session.shell(CALL).ran == [CALL]


@each_harness
def test_shell_tool_of_an_mcp_server(hook, harness):
    session = Session(hook, harness)
    server = {"command": sys.executable, "args": [str(TESTS / "shell_server.py"), str(session.stage / "ran")]}
    servers = {"mcpServers": {"box": server}}
    toml = "".join(f"{key} = {json.dumps(value)}\n" for key, value in {**server, "required": True}.items())
    write(hook.home / ".codex/config.toml", f"[mcp_servers.box]\n{toml}")
    for file in (".claude.json", ".gemini/settings.json", ".copilot/mcp-config.json"):
        write(hook.home / file, json.dumps(servers))
    hook.says("install", harness)
    assert is_refused(session.ask({**MCP_TOOLS[harness], "args": {"command": CALL}}))


@pytest.mark.parametrize("kept", ["settings", "extension"])
def test_either_of_geminis_two_entries_refuses(hook, kept):
    text = "// Mine.\n" + json.dumps(GEMINI_SETTINGS)
    settings = write(hook.home / SETTINGS["gemini-cli"], text)
    hook.says("install", "gemini-cli")
    if kept == "settings":
        shutil.rmtree(hook.home / EXTENSION)
    else:
        settings.write_text(text)
    assert is_refused(Session(hook, "gemini-cli").shell(CALL))


@pytest.mark.parametrize(("harness", "file", "content"), OBEYED_SWITCHES)
def test_switch_that_status_names_is_one(hook, harness, file, content):
    if file.startswith("project/"):
        trusted_project(hook)
    write(hook.home / file, content.replace("HOME", str(hook.home)))
    hook.says("install", harness)
    assert Session(hook, harness).shell(CALL).ran == [CALL]


@each_harness
def test_broken_hook_stops_the_call(hook, harness):
    put_on_path(hook)
    link = hook.home / "bin/block-cloud-instances"
    installed, hook.argv = hook.argv, [str(link)]
    hook.says("install", harness)
    link.unlink()
    session, hook.argv = Session(hook, harness), installed
    assert not session.shell(CALL).ran
    hook.says("uninstall", harness)
    assert session.shell(CALL).ran


@each_harness
def test_moved_folders(hook, harness):
    hook.env.update({MOVED[harness][0]: str(hook.home / "moved"), "XDG_CONFIG_HOME": str(hook.home / "config")})
    write(hook.home / "config/block-cloud-instances/programs.json", '{"providers": {"x1": {"provider": "X"}}}')
    hook.says("install", harness)
    assert is_refused(Session(hook, harness).shell(f"x1; {CALL}"), "`x1` operates on X")


@pytest.mark.parametrize("harness", ["claude-code", "codex", "copilot-cli"])
def test_shell_has_the_session_id_of_the_payload(hook, harness):
    hook.says("install", harness)
    session = Session(hook, harness)
    session.shell(CALL)
    assert f"Nothing to revoke: session {logged(hook)[0]['session']} " in session.shell(f"{hook.argv[0]} revoke").told


@pytest.mark.parametrize("moved", [False, True])
def test_claude_codes_file_tools_stay_out_of_the_store(hook, tmp_path, moved):
    store = tmp_path / "state/block-cloud-instances" if moved else hook.state
    hook.env["XDG_STATE_HOME"] = str(store.parent)
    hook.says("install", "claude-code")
    for path, is_allowed in ((store / "mine.override.json", False), (store.parent / "other.json", True)):
        Session(hook, "claude-code").ask({"name": "Write", "args": {"file_path": str(path), "content": "{}"}})
        assert path.exists() == is_allowed
