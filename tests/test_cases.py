"""Every case gets its verdict from the built hook, and the real shells, runners and interpreters agree."""

import pytest
from support import load_cases

CASES = load_cases()
DOUBT = "cannot be read"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_verdict(hook, copy_of, case):
    reason = hook.refusal(case.command, cwd=copy_of(case.project))
    assert ("refuse" if reason else "pass") == case.verdict, reason
    assert "the hook failed" not in reason and "had no verdict" not in reason
    assert DOUBT not in reason or DOUBT in case.name


@pytest.mark.parametrize("case", [case for case in CASES if case.runnable], ids=lambda case: case.name)
def test_real_tools_agree(bash, case):
    bash.require(case.command, case.project)
    calls = bash.started(case.command, case.project)
    if case.verdict == "pass":  # A stub cannot judge help, so it is enough that each call asks for it.
        assert [call for call in calls if not {"--help", "-h", "help"} & set(call.split())] == []
    else:
        assert calls, bash.last.stderr.decode()
