"""Random nestings against real bash, and random text against the hook's own promises."""

import re
import shlex

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from support import PROJECT, findings, load_cases

import block_cloud_instances as hook

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
LEAVES = (
    *("gcloud list", "'az' vm list", "A=1 aws ec2", "scripts/deploy", "sh scripts/up.sh", "c=doctl; $c list"),
    *("echo gcloud", "echo 'a; aws b'", "type az", "true # aws", "scripts/check.sh", "c=doctl; echo $c", "true"),
)
# TEXT is the inner command, QUOTED the same as one word, and N a number that no outer level has.
# Each of these runs every branch that it holds, so "may run" and "does run" are the same thing.
RUNNING = (
    *("{ TEXT\n}", "( TEXT\n)", "true && { TEXT\n}", "false || { TEXT\n}", "echo | { TEXT\n}", "! { TEXT\n}"),
    *("if true; then TEXT\nfi", "if TEXT\nthen true; fi", "for i in 1; do TEXT\ndone", "true; time { TEXT\n}"),
    *("case a in b) ;; a) TEXT\n;; esac", "fN() { TEXT\n}; fN", "while true; do TEXT\nbreak; done"),
    *("x=$( TEXT\n)", 'echo "a $( TEXT\n) b"', ': "${u:-$( TEXT\n)}"', "cat <( TEXT\n)", "[[ -n $( TEXT\n) ]]"),
    *("a=(1 $( TEXT\n))", "cat <<EN\n$( TEXT\n)\nEN", "bash <<'EN'\nTEXT\nEN", "bash <<< QUOTED"),
    *("bash -c QUOTED", "eval QUOTED", "timeout 20 env A=1 bash -c QUOTED", "printf '%s\\n' QUOTED | bash"),
    *('sN=QUOTED; eval "$sN"', "echo QUOTED > N.sh; bash N.sh", "echo 1 | xargs bash -c QUOTED"),
    *("find . -maxdepth 0 -exec bash -c QUOTED \\;", 'rN() { "$@"; }; rN bash -c QUOTED', ". <(echo QUOTED)"),
)
INERT = ("echo QUOTED", "cat <<'EN'\nTEXT\nEN", "vN=QUOTED", "bash -n -c QUOTED", "echo QUOTED > N.txt", ": <<< QUOTED")
FRAGMENTS = (
    *" \n;&|()<>{}[]'\"`$\\#=*!/-~\0\ud800é",
    *("$(", "${", "$((", "))", "[[ ", " ]]", " =~ ", "<<", "<<E\n", "\nE\n", "<<<", "$'", ";;", "&&", "\\\n", '"$@"'),
    *("if ", "then ", "fi", "for x in ", "do ", "done", "case ", " in ", "esac", "function ", "f() ", "time ", "x="),
    *("aws ", "gcloud", " --help", "bash ", " -c ", "sudo ", "env ", " -S", "xargs ", "eval ", ". ", "cd scripts;"),
    *("bash", "up.sh ", "scripts/deploy ", "npm run ship-web"),
    *("echo ", "printf ", "%s", "cat ", "$x", "shift ", "read x "),
)
# Work that starts no provider and leaves the shell as the next command needs it. N is a number of its own.
HARMLESS = (
    *("true", "echo gcloud >/dev/null", "vN=1", "unset vN", "set -u; set +u", "(cd /; ls)", "mkdir -p outN"),
    *("cd .", "pushd . >/dev/null; popd >/dev/null", "echo true > N.sh; sh N.sh", "trap 'echo bye' EXIT"),
    *('fN() { echo "$1"; }; fN a; fN b; fN c; fN d; fN e', "alias llN='ls -l'", "echo 'step N' >> notes.log"),
    *("cat <<'E'\nit's aws\nE", "scripts/check.sh", "make -s nothingN", "just nothingN", "npm run nothingN"),
    *("task nothingN", "mise run nothingN", "python3 -c 'print(N)'", "[ -f N ] && vN=2 || vN=3", "ls *.md(N)"),
    "for iN in " + " ".join(f"item{number}" for number in range(40)) + '; do echo "$iN"; done',
    "; ".join(f"{name}=value{number}" for name in ("c", "x", "cli", "tool") for number in range(20)),
    "true; " * 300,
)
COMMANDS = [case.command for case in load_cases()]
REFUSED = [case for case in load_cases() if case.verdict == "refuse"]
scraps = st.lists(st.sampled_from(FRAGMENTS), max_size=16).map("".join)


@st.composite
def nestings(draw):
    command = draw(st.sampled_from(LEAVES))
    for level, template in enumerate(draw(st.lists(st.sampled_from(RUNNING + INERT), min_size=1, max_size=4))):
        marker = "QUOTED" if "QUOTED" in template else "TEXT"
        before, after = (half.replace("N", str(level)) for half in template.split(marker))
        command = before + (shlex.quote(command) if marker == "QUOTED" else command) + after
    return command


@st.composite
def damaged_cases(draw):
    command = draw(st.sampled_from(COMMANDS))
    at = draw(st.integers(0, len(command)))
    return command[:at] + draw(scraps) + command[at + draw(st.integers(0, 8)) :]


@pytest.fixture(scope="module")
def bash(bash):
    bash.require(" ".join(RUNNING))
    return bash


@settings(SEEDED, max_examples=400)
@given(nestings())
def test_verdict_is_what_bash_does(bash, command):
    # Within a substitution, bash 5.2 may garble a heredoc in a condition, and then runs nothing. Other shells run it.
    assume(not re.search(r"\bif \w+ <<", command))
    found = [finding.program for finding in findings(command)]
    assert hook.UNREADABLE not in found
    assert bool(found) == bool(bash.started(command))


@settings(SEEDED, max_examples=1500)
@given(st.lists(st.sampled_from(HARMLESS), min_size=1, max_size=6), st.sampled_from(REFUSED))
def test_harmless_work_in_front_keeps_a_refusal(copy_of, work, case):
    project = copy_of(case.project)
    lines = [re.sub(r"N(?!\)$)", str(number), line) for number, line in enumerate(work)]
    assume(findings(case.command, project))  # test_cases.py answers for that.
    assert not findings("\n".join(lines), project)
    assert findings("\n".join([*lines, case.command]), project)


@settings(SEEDED, max_examples=1500)
@given(st.one_of(scraps, damaged_cases(), st.text()))
def test_any_text_gets_a_verdict(command):
    reason = hook.decide(hook.ShellCall(command, str(PROJECT), is_trial=True), "")
    assert reason is None or reason.reason.startswith("block-cloud-instances: BLOCKED: ")


@settings(SEEDED, max_examples=1500)
@given(st.one_of(scraps, damaged_cases(), nestings()))
def test_first_look_changes_no_verdict(command):
    assert hook.worth_reading(hook.clean(command), hook.Programs()) or not findings(command)
