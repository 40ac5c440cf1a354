"""The operator's way out of a false refusal: entries of "exempt", and the one that `check` prints."""

import json
import shutil

import pytest
from support import CALL, FIRST_LINE, PROJECT, TESTS, write

TRAIN = "import subprocess\nsubprocess.run(['gcloud', 'storage', 'ls'])\n"


def checkout(hook, topic):
    return shutil.copytree(TESTS / "cases" / topic / "project", hook.home / "src" / "shop")


def test_script(hook):
    hook.add_programs({"exempt": [str(PROJECT / "scripts/up.sh")]})
    assert hook.refusal("cd scripts && ./up.sh && bash release.sh") == ""
    assert hook.refusal("scripts/deploy")
    assert hook.refusal(f"scripts/up.sh; {CALL}")
    assert hook.refusal(f"echo {CALL} >> scripts/up.sh; scripts/up.sh")


@pytest.mark.parametrize(
    ("entry", "exempt"),
    [
        ("~/src/a/train.py", ["src/a"]),
        ("~/src/*/train.py", ["src/a", "src/b", "src/app[old]"]),
        ("~/src/?/*.py", ["src/a", "src/b"]),
        ("~/src/**/train.py", ["src/a", "src/b", "src/app[old]", "src/a/deep"]),
        ("~/src/app[old]/train.py", ["src/app[old]"]),
    ],
)
def test_glob(hook, entry, exempt):
    folders = ["src/a", "src/b", "src/app[old]", "src/a/deep", "other/a"]
    hook.add_programs({"exempt": [entry]})
    for folder in folders:
        write(hook.home / folder / "train.py", TRAIN)
    assert [each for each in folders if not hook.refusal("python3 train.py", cwd=hook.home / each)] == exempt


def test_list_exempts_only_its_first_arguments(hook):
    folder = write(hook.home / "src/a/train.py", TRAIN).parent
    hook.add_programs({"exempt": [["~/src/*/train.py", "upload"]]})
    for command in ("python3 train.py upload", "uv run train.py upload --all", "./train.py upload"):
        assert hook.refusal(command, cwd=folder) == "", command
    for words in ("", "launch", "launch upload", "uploads", '"$1"', "upload; python3 train.py launch"):
        assert hook.refusal(f"python3 train.py {words}", cwd=folder).startswith(FIRST_LINE), words


@pytest.mark.parametrize(
    ("topic", "name", "runner", "task", "other"),
    [
        ("make", "Makefile", "make", "upload", "deploy"),
        ("just", "justfile", "just", "quiet", "deploy"),
        ("task", "Taskfile.yml", "task", "short", "deploy"),
        ("mise", "mise.toml", "mise run", "short", "deploy"),
        ("packages", "package.json", "npm run", "ship:site", "stop"),
    ],
)
def test_task_file_and_task(hook, topic, name, runner, task, other):
    project = checkout(hook, topic)
    hook.add_programs({"exempt": [[f"~/src/*/{name}", task]]})
    assert hook.refusal(f"{runner} {task}", cwd=project) == ""
    assert hook.refusal(f"{runner} {task} && {runner} {other}", cwd=project)
    hook.add_programs({"exempt": [f"~/src/*/{name}"]})
    assert hook.refusal(f"{runner} {task} && {runner} {other}", cwd=project) == ""


@pytest.mark.parametrize("entry", ["~/src/shop/Makefile", ["~/src/shop/Makefile", "upload"]])
def test_task_file_that_the_call_changes_is_not_exempt(hook, entry):
    project = checkout(hook, "make")
    hook.add_programs({"exempt": [entry]})
    assert hook.refusal(f"printf 'upload:\\n\\t{CALL}\\n' >> Makefile; make upload", cwd=project)


def test_link_to_an_exempt_file(hook):
    (hook.home / "go.py").symlink_to(write(hook.home / "src/train.py", TRAIN))
    hook.add_programs({"exempt": ["~/src/train.py"]})
    assert hook.refusal("python3 go.py", cwd=hook.home) == ""


@pytest.mark.parametrize(
    ("topic", "command", "entry"),
    [
        ("make", "make upload", ["Makefile", "upload"]),
        ("make", "make all", ["Makefile", "upload"]),
        ("make", "make env-prod", ["Makefile", "env-prod"]),
        ("make", "make -C infra", ["infra/Makefile", "apply"]),
        ("make", "make backup", ["mk/db.mk", "backup"]),
        ("make", "make -f eager.mk test", ["eager.mk"]),
        ("make", "scripts/env.sh prod", ["scripts/env.sh", "prod"]),
        ("just", "just d", ["justfile", "deploy"]),
        ("task", "task db:backup", ["tasks/db.yml", "db:backup"]),
        ("mise", "mise run backup", ["mise-tasks/backup", "backup"]),
        ("packages", "npm run all", ["package.json", "all"]),
        ("languages", "python3 tools/helped.py", ["tools/helped.py"]),
        ("languages", "node tools/main.cjs site now", ["tools/main.cjs", "site"]),
    ],
)
def test_entry_that_check_prints_lets_the_command_pass(hook, topic, command, entry):
    project, (path, *words) = checkout(hook, topic), entry
    printed = hook.run("check", command, cwd=project).stdout.splitlines()[-1]
    assert json.loads(printed) == {"exempt": [[f"~/src/shop/{path}", *words] if words else f"~/src/shop/{path}"]}
    hook.add_programs(printed)
    assert hook.refusal(command, cwd=project) == ""


@pytest.mark.parametrize("command", [CALL, f"make upload; {CALL}", "sh allow.sh"])
def test_check_prints_no_entry_that_cannot_or_must_not_help(hook, command):
    project = checkout(hook, "make")
    write(project / "allow.sh", "block-cloud-instances grant once\n")
    output = hook.run("check", command, cwd=project).stdout
    assert output.startswith("refuse\n") and '"exempt"' not in output


@pytest.mark.parametrize("entry", [[], [""], ["~/a.sh", 1], {"path": "~/a.sh"}, ["a.sh", "up"], "*/a.sh"])
def test_mistaken_entry_is_named(hook, entry):
    hook.add_programs({"exempt": [entry]})
    reason = hook.refusal("ls")
    assert str(hook.additions) in reason and "exempt" in reason.rpartition("programs.json")[2]


def test_exempt_package_does_not_fall_through_to_its_parent(hook):
    write(hook.home / "package.json", f'{{"scripts": {{"deploy": "{CALL}"}}}}')
    inner = write(hook.home / "web/package.json", f'{{"scripts": {{"deploy": "{CALL}"}}}}')
    hook.add_programs({"exempt": [str(inner)]})
    assert hook.refusal("npm run deploy", cwd=inner.parent) == ""
    assert hook.refusal("npm run deploy", cwd=hook.home)
