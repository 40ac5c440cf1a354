"""Every case gets its verdict from the built hook, and real bash agrees with the label."""

import pytest
from real_bash import RealBash
from support import load_cases

CASES = load_cases()


@pytest.fixture(scope="module")
def bash(tmp_path_factory):
    return RealBash(tmp_path_factory.mktemp("bash"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_verdict(hook, case):
    reason = hook.refusal(case.command)
    assert ("refuse" if reason else "pass") == case.verdict, reason
    assert "the hook failed" not in reason
    assert "cannot be read" not in reason or not case.runnable or "syntax error" in case.name


@pytest.mark.parametrize("case", [case for case in CASES if case.runnable], ids=lambda case: case.name)
def test_bash_agrees(bash, case):
    if missing := bash.lacks(case.command):
        pytest.skip(f"this machine lacks {missing}")
    calls = bash.started(case.command)
    if case.verdict == "pass":  # A stub cannot judge help, so it is enough that each call asks for it.
        assert [call for call in calls if not {"--help", "-h", "help"} & set(call.split())] == []
    else:
        assert calls
