"""Each way of installing gives a hook that does its job. All but the wheel's need the package index."""

import json
import os
import subprocess
import zipfile

from building import copy_checkout, install
from support import FIRST_LINE, ROOT, Hook, payload


def test_wheel_drops_nothing_loose(wheel):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    assert all(top.startswith("block_cloud_instances") for top in tops)


def test_install_from_a_git_url(tmp_path, outer_env):
    checkout = copy_checkout(tmp_path / "checkout")
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *arguments], check=True)
    hook = Hook([install(tmp_path / "venv", f"git+{checkout.as_uri()}", env=outer_env)], tmp_path)
    checkout.rename(tmp_path / "gone")
    assert hook.refusal().startswith(FIRST_LINE)
    assert hook.refusal("echo gcloud") == ""
    assert "Installed" in hook.says("install", "codex")


def test_editable_install_sees_edits_to_both_files(tmp_path, outer_env):
    checkout = copy_checkout(tmp_path / "checkout")
    hook = Hook([install(tmp_path / "venv", "--editable", checkout, env=outer_env)], tmp_path)
    for name, old, new in [
        ("programs.json", "Google Cloud", "Edited"),
        ("block_cloud_instances.py", "operates", "acts"),
    ]:
        (checkout / name).write_text((checkout / name).read_text().replace(old, new))
    assert "`gcloud` acts on Edited cloud" in hook.refusal()


def test_tamas_declaration_runs_once_the_command_is_on_path(hook):
    declared = json.loads((ROOT / "hook-declarations/operator-consent/block-cloud-instances.json").read_text())
    assert set(declared) == {"id", "category", "description", "why", "sideEffects", "command", "events"}
    assert declared["events"] == [{"event": "pre_tool_use:bash"}]
    os.mkdir(hook.env["PATH"])
    os.symlink(hook.argv[0], os.path.join(hook.env["PATH"], "block-cloud-instances"))
    hook.argv, hook.env["TAMA_AGENT_ID"] = [declared["command"]], "omp"
    assert hook.refusal() == FIRST_LINE


def imported_by(hook, command):
    hook.env["PYTHONPROFILEIMPORTTIME"] = "1"
    report = hook.run(stdin=json.dumps(payload(command)).encode()).stderr
    names = [line.rpartition("|")[2].strip() for line in report.splitlines() if line.startswith("import time")]
    return set(names[names.index("site") + 1 :])


def test_ordinary_command_imports_next_to_nothing(hook):
    assert imported_by(hook, "git status | head") <= {"__future__", "_json", "gc", "block_cloud_instances"}


def test_hook_loads_neither_parser_nor_installer(hook):
    names = imported_by(hook, "gcloud version")
    assert "bashlex.tokenizer" in names
    assert not names & {"bashlex.parser", "installer", "typing"}
