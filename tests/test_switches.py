"""Settings that switch the hook off: `install` and `status` name the file, and never say that the hook works."""

import json

import pytest
from consent import EXTENSION, WORKS, new_project, says_in, status_of
from support import write

ALL_OFF = '{"disableAllHooks": true}'
# The harness, a file below HOME, and its content, in which HOME stands for that folder.
SWITCHES = [
    ("claude-code", ".claude/settings.json", ALL_OFF),
    ("claude-code", "project/.claude/settings.json", ALL_OFF),
    ("claude-code", "project/.claude/settings.local.json", ALL_OFF),
    ("codex", ".codex/config.toml", "[features]\nhooks = false # Slow.\n"),
    ("codex", ".codex/config.toml", "features.codex_hooks=false\n"),
    ("codex", ".codex/config.toml", '[hooks.state."HOME/.codex/hooks.json:pre_tool_use:0:0"]\nenabled = false\n'),
    ("codex", "project/.codex/config.toml", "features = { apps = true, 'hooks' = false }\n"),
    ("gemini-cli", ".gemini/settings.json", '{"hooksConfig": {"disabled": ["block-cloud-instances"]}}'),
    ("gemini-cli", "project/.gemini/settings.json", '{"hooksConfig": {"enabled": false}} // Slow.'),
    ("copilot-cli", ".copilot/settings.json", "// Slow.\n" + ALL_OFF),
    ("copilot-cli", ".copilot/hooks/block-cloud-instances.json", ALL_OFF),
    ("copilot-cli", "project/.github/copilot/settings.json", ALL_OFF),
    ("copilot-cli", "project/.github/copilot/settings.local.json", ALL_OFF),
    ("copilot-cli", "project/.claude/settings.local.json", ALL_OFF),
]


@pytest.mark.parametrize(("harness", "file", "content"), SWITCHES)
def test_switch_is_named(hook, harness, file, content):
    project, path = new_project(hook), write(hook.home / file, content.replace("HOME", str(hook.home)))
    said = says_in(project, hook, "install", harness)
    assert f"{path} switches it off" in said and "It holds" not in said
    (project / "below").mkdir()
    for folder in (project, project / "below"):
        status = status_of(hook, harness, folder)
        assert f"{path} switches it off" in status and WORKS not in status


def test_every_switch_is_named(hook):
    project = new_project(hook)
    paths = [write(hook.home / file, content) for harness, file, content in SWITCHES if harness == "claude-code"]
    hook.says("install", "claude-code")
    status = status_of(hook, "claude-code", project)
    assert [f"{path} switches it off" in status for path in paths] == [True] * 3


@pytest.mark.parametrize(
    ("harness", "file", "content"),
    [
        ("claude-code", "project/.claude/settings.json", '{"disableAllHooks": false}'),
        ("claude-code", "elsewhere/.claude/settings.json", ALL_OFF),
        ("codex", ".codex/config.toml", "[features]\n# hooks = false\nhooks = true\n[other]\nhooks = false\n"),
        ("codex", ".codex/config.toml", 'notes = """\n[features]\nhooks = false\n"""\nx = "features.hooks = false"'),
        ("codex", ".codex/config.toml", "features = { apps = true }\nhooks = false\n"),
        ("codex", ".codex/config.toml", '[hooks.state."HOME/.codex/hooks.json:pre_tool_use:1:0"]\nenabled = false\n'),
        ("gemini-cli", "project/.gemini/settings.json", '{"hooksConfig": {"disabled": ["lint"]}}'),
    ],
)
def test_what_is_no_switch(hook, harness, file, content):
    write(hook.home / file, content.replace("HOME", str(hook.home)))
    hook.says("install", harness)
    status = status_of(hook, harness, new_project(hook))
    assert WORKS in status and "off" not in status.replace(str(hook.home), "")


@pytest.mark.parametrize("content", ["{", '{"disabledHooks": ["3f2a"]}'])
def test_file_that_may_be_a_switch(hook, content):
    path = write(hook.home / ".copilot/settings.json", content)
    hook.says("install", "copilot-cli")
    status = status_of(hook, "copilot-cli")
    assert f"{path} may switch it off" in status and WORKS not in status


@pytest.mark.parametrize(
    ("file", "settings", "is_off"),
    [
        ("settings.json", {"security": {"allowedExtensions": ["^https://example"]}}, True),
        ("settings.json", {"admin": {"extensions": {"enabled": False}}}, True),
        ("extensions/extension-enablement.json", ["!HOME/*"], True),
        ("extensions/extension-enablement.json", ["!HOME/*", "HOME/project/*"], False),
        ("extensions/extension-enablement.json", ["!HOME/other/*"], False),
    ],
)
def test_switch_for_geminis_extension_alone(hook, file, settings, is_off):
    content = settings if isinstance(settings, dict) else {"block-cloud-instances": {"overrides": settings}}
    project = new_project(hook)
    path = write(hook.home / ".gemini" / file, json.dumps(content).replace("HOME", str(hook.home)))
    assert (f"{path} switches it off" in says_in(project, hook, "install", "gemini-cli")) == is_off
    in_settings, in_extension = status_of(hook, "gemini-cli", project).splitlines()
    assert WORKS in in_settings and EXTENSION in in_extension
    assert (f"{path} switches it off" in in_extension) == is_off
    assert ("folder that is not trusted" in in_settings) == is_off
