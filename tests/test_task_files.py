"""Task files as people save them read like clean ones, and a refusal names the file and the line."""

import pytest
from support import CALL, FIRST_LINE, TESTS, write

# Each file has a harmless task "test", and a task "up" whose last line is the call. A tab stands for one level.
FILES = {
    "make": ("Makefile", "test:\n\techo testing\nup: test\n\techo starting\n\tCALL\n"),
    "just": ("justfile", "test:\n\techo testing\nup: test\n\techo starting\n\tCALL\n"),
    "task": (
        "Taskfile.yml",
        "tasks:\n\ttest:\n\t\tcmds:\n\t\t\t- echo testing\n\tup:\n\t\tcmds:\n\t\t\t- echo starting\n\t\t\t- CALL\n"
        "version: '3'\n",
    ),
    "mise run": ("mise.toml", '[tasks.test]\n\trun = "echo"\n[tasks.up]\n\trun = [\n\t\t"echo",\n\t\t"CALL",\n\t]\n'),
    "npm run": ("package.json", '{\n\t"scripts": {\n\t\t"test": "echo testing",\n\t\t"up": "CALL"\n\t}\n}\n'),
}
SAVED = {
    "clean": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "a BOM": lambda text: "\ufeff" + text,
    "no last newline": lambda text: text.rstrip("\n"),
    "blanks at the ends of lines": lambda text: text.replace("\n", "  \n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "comments": lambda text: "# Café\n" + text.replace("\n", "\n# It's not: az vm start [a]\n"),
    "comments at the ends of lines": lambda text: text.replace("\n", " # az vm start\n"),
}
INDENTS = {"make": ["\t"], "task": ["  ", "    "]}
REJECTED = [("just", "comments"), ("just", "blank lines")]  # It allows neither directly after a recipe's header.
VARIANTS = [
    (runner, way, indent)
    for runner in FILES
    for way in SAVED
    for indent in INDENTS.get(runner, ["\t", "  "])
    if not (runner == "npm run" and "comments" in way)
]


def save(folder, runner, way, indent):
    """Returns the file's name and the line of its call."""
    name, template = FILES[runner]
    text = SAVED[way](template.replace("\t", indent).replace("CALL", CALL))
    write(folder / name, text)
    return name, text.count("\n", 0, text.index(CALL)) + 1


@pytest.mark.parametrize(("runner", "way", "indent"), VARIANTS)
def test_file_as_it_is_saved(hook, runner, way, indent):
    name, line = save(hook.home, runner, way, indent)
    assert hook.refusal(f"{runner} test", cwd=hook.home) == ""
    assert hook.refusal(f"{runner} up", cwd=hook.home).splitlines()[:2] == [
        FIRST_LINE,
        f"Found in {name}, line {line}.",
    ]


@pytest.mark.parametrize(("runner", "way", "indent"), [each for each in VARIANTS if each[:2] not in REJECTED])
def test_runner_reads_it_too(bash, tmp_path, runner, way, indent):
    bash.require(runner)
    save(tmp_path, runner, way, indent)
    assert bash.started(f"{runner} test", tmp_path) == []
    assert len(bash.started(f"{runner} up", tmp_path)) == 1


@pytest.mark.parametrize(
    ("topic", "command", "path", "text"),
    [
        ("make", "make deploy", "Makefile", "$(CLOUD) run deploy"),
        ("make", "make each", "Makefile", "hcloud server reboot"),
        ("make", "make backup", "mk/db.mk", "gcloud sql"),
        ("make", "make -C infra", "infra/Makefile", "doctl compute"),
        ("make", "make env-prod", "scripts/env.sh", "gcloud run"),
        ("make", "make -f eager.mk", "eager.mk", "$(shell"),
        ("just", "just deploy", "justfile", "{{cloud}} run"),
        ("just", "just branch prod", "justfile", "hcloud server reboot"),
        ("just", "just python", "justfile", "subprocess.run"),
        ("just", "just site upload", "recipes/site.just", "aws s3"),
        ("task", "task vm:stop", "Taskfile.yml", 'az vm stop -n "$name"'),
        ("task", "task guarded", "Taskfile.yml", "gcloud auth list"),
        ("task", "task db:backup", "tasks/db.yml", "gcloud sql"),
        ("mise", "mise run vm:stop", "mise.toml", 'az vm stop -n "$name"'),
        ("mise", "mise run steps", "mise.toml", "oci os"),
        ("mise", "mise run nightly", "mise-tasks/backup", "gcloud sql"),
        ("packages", "npm run all", "package.json", "aws s3 sync"),
        ("packages", "npm run deploy -w web", "apps/web/package.json", "gcloud run deploy"),
        ("packages", "invoke deploy-web", "tasks.py", 'c.run(f"gcloud'),
        ("languages", "python3 tools/deploy.py", "tools/deploy.py", '"gcloud"'),
        ("languages", "python3 -m ops", "ops/machines.py", '"az"'),
        ("languages", "node tools/main.cjs", "tools/ship.js", "aws s3"),
        ("languages", "scp scripts/up.sh host: && ssh host ./up.sh", "scripts/up.sh", "gcloud"),
    ],
)
def test_refusal_names_file_and_line(hook, copy_of, topic, command, path, text):
    project = copy_of(TESTS / "cases" / topic / "project")
    line = (project / path).read_text().partition(text)[0].count("\n") + 1
    assert hook.refusal(command, cwd=project).splitlines()[1] == f"Found in {path}, line {line}."


def test_line_is_the_calls_and_not_that_of_a_variable_in_it(hook):
    write(
        hook.home / "Makefile",
        "ZONE = a\nNAMES = $(shell gcloud compute disks list --zone $(ZONE))\nup:\n\tls $(NAMES)\n",
    )
    assert hook.refusal("make up", cwd=hook.home).splitlines()[1] == "Found in Makefile, line 2."


def test_makefile_of_thousands_of_rules(hook):
    rules = [f"OBJECTS += part{n}.o\npart{n}.o: part{n}.c\n\t$(CC) $(FLAGS) -c $< -o $@\n" for n in range(1400)]
    write(hook.home / "Makefile", "".join([*rules, f"test: $(OBJECTS)\n\t./check $(OBJECTS)\nup: test\n\t{CALL}\n"]))
    assert hook.refusal("make test", cwd=hook.home) == ""
    assert hook.refusal("make up", cwd=hook.home).startswith(FIRST_LINE)


@pytest.mark.parametrize(
    ("runner", "name", "text"),
    [
        ("make", "Makefile", "include Makefile\nA = $(B)\nB = $(A)\nup: down\n\techo $(A)\ndown: up\n\tCALL\n"),
        ("make", "Makefile", "up:\n\techo 'open (\n\t$(MAKE) up\n\tCALL\n"),
        ("just", "justfile", "import 'justfile'\na := b\nb := a\nup: down\n  echo {{a}}\ndown: up\n  CALL\n"),
        ("task", "Taskfile.yml", "includes:\n  me: .\ntasks:\n  up:\n    deps: [up]\n    cmd: CALL\n"),
        ("mise run", "mise.toml", '[tasks.up]\ndepends = ["*"]\nrun = "CALL"\n'),
    ],
)
def test_cycles_and_broken_lines_hide_nothing(hook, runner, name, text):
    write(hook.home / name, text.replace("CALL", "echo gcloud"))
    assert hook.refusal(f"{runner} up", cwd=hook.home) == ""
    write(hook.home / name, text.replace("CALL", CALL))
    assert hook.refusal(f"{runner} up", cwd=hook.home).startswith(FIRST_LINE)


def test_large_makefile_keeps_each_plain_value(hook):
    write(hook.home / "prod.sh", CALL)
    write(hook.home / "Makefile", "# A comment.\n" * 3000 + "all: do-a do-b do-prod\ndo-%:\n\tsh ./$*.sh\n")
    assert hook.refusal("make", cwd=hook.home).startswith(FIRST_LINE)


def test_every_included_file_is_read(hook):
    for number in range(40):
        write(hook.home / f"mk/{number}.mk", f"job{number}:\n\tsh up.sh\n")
    write(hook.home / "up.sh", CALL)
    write(hook.home / "Makefile", "include mk/*.mk\n")
    assert hook.refusal("make job9", cwd=hook.home).startswith(FIRST_LINE)


def test_program_in_a_long_list_of_files(hook):
    write(hook.home / "jobs/up.py", f'import os\nos.system("{CALL}")\n')
    names = " ".join(["jobs/up.py", *(f"jobs/a-harmless-job-{number}.py" for number in range(100))])
    write(hook.home / "Makefile", f"JOBS = {names}\nall:\n\tfor job in $(JOBS); do python3 $$job; done\n")
    assert hook.refusal("make", cwd=hook.home).startswith(FIRST_LINE)


@pytest.mark.parametrize("value", ['"CALL --format={x"', "`CALL | cut -d'{' -f1`"])
def test_lone_brace_in_a_value_of_just(hook, value):
    write(hook.home / "justfile", f"line := {value.replace('CALL', CALL)}\nup:\n    {{{{line}}}}\n")
    assert hook.refusal("just up", cwd=hook.home).startswith(FIRST_LINE)
