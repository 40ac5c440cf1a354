"""install, uninstall and status with a project's own settings."""

import json
import stat

import pytest
from consent import PROJECT_SETTINGS, SETTINGS, WORKS, new_project, put_on_path, says_in, status_of
from support import ROOT, write

each_harness = pytest.mark.parametrize("harness", SETTINGS)


@pytest.fixture
def project(hook):
    put_on_path(hook)
    return new_project(hook)


@each_harness
def test_project_gets_the_declaration_with_nothing_of_this_machine(hook, project, harness):
    hook.env["XDG_STATE_HOME"] = str(hook.home / "state")
    path = project / PROJECT_SETTINGS[harness]
    assert f"Installed in {path}" in says_in(project, hook, "install", harness, "--project")
    declared = (ROOT / "hook-declarations" / f"{harness}.json").read_text()
    assert path.read_text() == declared.replace(f"--harness {harness}", f"--harness {harness} --project")
    assert stat.S_IMODE(path.stat().st_mode) == 0o644
    assert "Already" in says_in(project, hook, "install", harness, "--project")
    assert f"installed in {path}, and {WORKS}" in status_of(hook, harness, project)
    assert "only if you trust the project" in status_of(hook, harness, project)
    assert status_of(hook, harness).endswith("not installed")
    assert "Removed" in says_in(project, hook, "uninstall", harness, "--project")
    assert not path.exists()


def test_project_is_the_top_of_the_repository_or_else_the_folder(hook, project):
    for folder, top in ((project / "a/b", project), (hook.home / "plain/c", hook.home / "plain/c")):
        folder.mkdir(parents=True)
        says_in(folder, hook, "install", "codex", "--project")
        assert f"installed in {top / SETTINGS['codex']}" in status_of(hook, "codex", folder)


def test_home_is_no_project(hook):
    (hook.home / ".git").mkdir()
    assert "no project" in hook.fails("install", "claude-code", "--project")
    (hook.home / "notes").mkdir()
    says_in(hook.home / "notes", hook, "install", "claude-code", "--project")
    assert not (hook.home / ".claude").exists()


def test_users_settings_are_not_taken_for_the_projects(hook, project):
    hook.env["CODEX_HOME"] = str(project / ".codex")
    hook.says("install", "codex")
    assert "your own settings" in hook.run("install", "codex", "--project", cwd=project).stderr
    assert status_of(hook, "codex", project).count("installed in") == 1


def test_both_installs_are_reported_and_removed_apart(hook, project):
    for scope in ([], ["--project"]):
        says_in(project, hook, "install", "codex", *scope)
    assert status_of(hook, "codex", project).count(WORKS) == 2
    assert f"still in {project / SETTINGS['codex']}" in says_in(project, hook, "uninstall", "codex")
    assert "still in" not in says_in(project, hook, "uninstall", "--project")
    assert status_of(hook, "codex", project).endswith("not installed")


def test_projects_other_settings_stay(hook, project):
    path = write(project / SETTINGS["gemini-cli"], '// Ours.\n{\n  "ui": {}\n}\n')
    says_in(project, hook, "install", "gemini-cli", "--project")
    assert WORKS in status_of(hook, "gemini-cli", project)
    says_in(project, hook, "uninstall", "gemini-cli", "--project")
    assert path.read_text() == '// Ours.\n{\n  "ui": {}\n}\n'


def test_bare_name_that_is_not_on_path(hook):
    project = new_project(hook)
    assert "is not on PATH" in says_in(project, hook, "install", "claude-code", "--project")
    assert "BROKEN" in status_of(hook, "claude-code", project)


@pytest.mark.parametrize(
    "command", ["./block-cloud-instances", "A=$(>ran) block-cloud-instances", "block-cloud-instances || >ran"]
)
def test_status_runs_no_command_of_a_projects_choosing(hook, project, command):
    write(project / "block-cloud-instances", "#!/bin/sh\n>ran\n", 0o755)
    entry = {"type": "command", "command": command, "timeout": 10, "onFailure": "block"}
    write(project / SETTINGS["codex"], json.dumps({"hooks": {"PreToolUse": [{"hooks": [entry]}]}}))
    assert "not tried" in status_of(hook, "codex", project)
    assert not (project / "ran").exists()
