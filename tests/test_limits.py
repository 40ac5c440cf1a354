"""Below the limits any shape gets its true verdict; past one, text is judged by what it names."""

import resource
import shlex
import subprocess
import sys

import pytest
from shapes import SHAPES, shaped
from support import CALL, FIRST_LINE, write


def cap_memory():
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (200 << 20, 200 << 20))


def nested(template, levels, inner):
    for _ in range(levels):
        inner = template.replace("TEXT", inner)
    return inner


@pytest.mark.parametrize("size", [10_000, 100_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_large_command_under_a_memory_cap(hook, shape, size):
    assert hook.refusal(shaped(shape, size) + "echo gcloud", preexec_fn=cap_memory) == ""
    assert hook.refusal(shaped(shape, size) + CALL, preexec_fn=cap_memory).startswith(FIRST_LINE)


def test_text_limit(hook):
    padding = "#" * (256 * 1024 - len("\necho aws"))
    assert hook.refusal(padding + "\necho aws") == ""
    assert "limit of 256 KiB" in hook.refusal(padding + "#\necho aws")
    assert hook.refusal(padding + "#\necho jaws ./run.sh; ./run.sh") == ""


def test_each_script_has_the_text_limit_to_itself(hook):
    for name, line in {"a": "echo aws", "b": f"echo {CALL}", "c": CALL}.items():
        write(hook.home / f"{name}.sh", f"#{name * 150_000}\n{line}\n")
    assert hook.refusal("sh a.sh; sh b.sh", cwd=hook.home) == ""
    assert hook.refusal("sh a.sh; sh b.sh; sh c.sh", cwd=hook.home).startswith(FIRST_LINE)


def test_long_script_that_only_names_a_provider(hook):
    write(hook.home / "long.sh", "true\n" * 200_000 + "ls infra/aws")
    assert hook.refusal("sh long.sh", cwd=hook.home) == ""


def test_name_far_into_a_long_script(hook):
    write(hook.home / "long.sh", "true\n" * 200_000 + CALL)
    assert "limit of 256 KiB" in hook.refusal("sh long.sh", cwd=hook.home)


def test_script_too_long_even_to_search(hook):
    write(hook.home / "long.sh", "#" * (17 << 20) + "\n" + CALL)
    assert "limit of 256 KiB" in hook.refusal("sh long.sh", cwd=hook.home)


def test_archive_after_a_script_is_no_text(hook):
    write(hook.home / "setup.sh", b"#!/bin/sh\n" + b"echo unpacking\n" * 50 + b"\0 az " * 100_000)
    assert hook.refusal("sh setup.sh", cwd=hook.home) == ""


@pytest.mark.parametrize(
    "template", ['echo "$(TEXT)"', "( TEXT )", "if true; then TEXT; fi", "nohup TEXT", "eval TEXT"]
)
def test_nesting_limit(hook, template):
    assert hook.refusal(nested(template, 100, "echo aws")) == ""
    assert hook.refusal(nested(template, 100, CALL)).startswith(FIRST_LINE)
    assert "past the limit" in hook.refusal(nested(template, 1200, "echo aws"))


@pytest.mark.parametrize("template", ['echo "$(TEXT)"', "( TEXT )"])
def test_nesting_that_names_no_provider(hook, template):
    assert hook.refusal(nested(template, 1200, "./run.sh")) == ""


def test_shells_within_shells(hook):
    command = CALL
    for shell in ("bash", "sh", "zsh", "dash", "ksh", "bash", "sh"):
        command = f"{shell} -c {shlex.quote(command)}"
    assert hook.refusal(command).startswith(FIRST_LINE)


@pytest.mark.parametrize("last", [CALL, "true"])
def test_too_many_scripts_within_scripts(hook, last):
    for number in range(400):
        write(hook.home / f"{number}.sh", f"sh {number + 1}.sh" if number < 399 else last)
    assert "limit of nesting" in hook.refusal("sh 0.sh", cwd=hook.home)
    assert bool(hook.refusal("sh 300.sh", cwd=hook.home)) == (last == CALL)


def test_value_that_doubles(hook):
    doubling = "x='aws '\n" + 'x="$x$x"\n' * 60
    assert hook.refusal(doubling, preexec_fn=cap_memory) == ""
    assert "`aws` operates" in hook.refusal(doubling + "$x", preexec_fn=cap_memory)


def test_value_that_names_a_provider_among_many(hook):
    assert hook.refusal(f"for t in {' '.join(f'tool{n}' for n in range(99))} gcloud; do $t; done").startswith(
        FIRST_LINE
    )


@pytest.mark.parametrize(
    "library",
    [
        "".join(f'f{n}() {{ case "$1" in a) f{n + 1} "$2" ;; *) echo "$1" ;; esac; }}\n' for n in range(3000)),
        'step() { echo "$1"; }\n' + "".join(f"step {n}\n" for n in range(8000)),
        "true\n" * 60_000,
    ],
    ids=["thousands of functions", "thousands of steps", "past the text limit"],
)
def test_call_after_a_huge_library(hook, library):
    write(hook.home / "library.sh", library)
    write(hook.home / "package.json", f'{{"scripts": {{"deploy": "{CALL}"}}}}')
    assert hook.refusal(". library.sh && npm install aws-sdk", cwd=hook.home) == ""
    command = '. library.sh && go() { npm run "$1"; } && go deploy'
    assert hook.refusal(command, cwd=hook.home).startswith(FIRST_LINE)


def test_linked_script_finds_the_neighbour_of_its_target(hook):
    script = write(hook.home / "tools/next.sh", '#!/bin/sh\n"$(dirname "$(readlink -f "$0")")/up.sh"\n')
    write(hook.home / "tools/up.sh", CALL)
    (hook.home / "go").symlink_to(script)
    assert hook.refusal("./go", cwd=hook.home).startswith(FIRST_LINE)


def test_find_crosses_four_folders_and_no_loop_of_links_delays_it(hook):
    project = write(hook.home / "shop/a/b/c/d/up.sh", CALL).parents[4]
    for name in ("here", "again", "once-more"):
        (project / name).symlink_to(".")
    assert hook.refusal("find . -name up.sh -exec sh {} +", cwd=project).startswith(FIRST_LINE)
    assert hook.refusal("find . -name down.sh -exec sh {} +", cwd=project) == ""


@pytest.mark.parametrize("last", ["echo a aws", "./run.sh"])
def test_deadline_refuses_whatever_the_command_names(hook, last):
    endless = "sudo --unknown " * 31  # Each of these can be read in two ways.
    assert "limit of 5 seconds" in hook.refusal(endless + last)


def test_payload_that_never_ends(hook):
    with subprocess.Popen(hook.argv, env=hook.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.wait(60) == 2
        assert b"limit of 5 seconds" in process.stdout.read()


def test_many_braces_in_one_word(hook):
    code = 'print(f"{a}");' * 150 + f"x = {list(range(1500))}"
    assert hook.refusal(f"python3 -c '{code}' aws") == ""


def test_endless_eval_hides_no_later_command(hook):
    assert hook.refusal("""again='sh -c "$again"'; eval "$again"; scripts/up.sh""")


def test_many_copies_do_not_slow_a_remote_command(hook):
    write(hook.home / "stage.sh", "".join(f'cp file{n % 20} "$target"\n' for n in range(400)))
    lookups = "; ".join(f"./a/b/c/d/tool{n}" for n in range(400))
    assert hook.refusal(f"sh stage.sh; ssh host '{lookups}'", cwd=hook.home) == ""


@pytest.mark.parametrize(("depth", "line"), [(6, "sh lib.sh"), (12, CALL)])
def test_suite_of_scripts(hook, depth, line):
    write(hook.home / "lib.sh", CALL)
    for number in range(40):
        write(hook.home / f"suite/{number}.sh", line)
    for level in range(depth):
        last = 'for each in suite/*.sh; do sh "$each"; done'
        write(hook.home / f"{level}.sh", f"sh {level + 1}.sh" if level < depth - 1 else last)
    assert hook.refusal("sh 0.sh", cwd=hook.home).startswith(FIRST_LINE)


@pytest.mark.parametrize("option", ["--env=", "-e"])
def test_long_option_under_a_memory_cap(hook, option):
    launcher = f"docker run {option}{'a' * 100_000} alpine"
    assert hook.refusal(f"{launcher} echo gcloud", preexec_fn=cap_memory) == ""
    assert hook.refusal(f"{launcher} {CALL}", preexec_fn=cap_memory).startswith(FIRST_LINE)
