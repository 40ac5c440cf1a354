"""Consent without Tama: grant, revoke and the store."""

import calendar
import fcntl
import json
import os
import stat
import subprocess
import time

import pytest
from consent import grant, records
from support import CALL, FIRST_LINE, load_cases, payload, write


@pytest.mark.parametrize(
    ("lifetime", "seconds"), [("90s", 90), ("30m", 1800), ("2h", 7200), ("session", 43200), ("once", 43200)]
)
def test_grant_says_until_when(hook, lifetime, seconds):
    before = time.time()
    (line,) = grant(hook, lifetime).splitlines()
    expiry = json.loads(records(hook)[0].read_text())["capability"]["expiresAt"]
    assert f"until {expiry}" in line
    assert before - 1 <= calendar.timegm(time.strptime(expiry, "%Y-%m-%dT%H:%M:%SZ")) - seconds <= time.time() + 1
    assert hook.refusal() == ""
    assert bool(hook.refusal()) == (lifetime == "once")
    assert hook.refusal(session="s-2")


@pytest.mark.parametrize(
    "arguments", [[], ["30"], ["0m"], ["-5m"], ["1.5h"], ["forever"], ["once", "--session"], ["once", "x"]]
)
def test_bad_grant(hook, arguments):
    hook.env["CODEX_SESSION_ID"] = "s-1"
    assert hook.fails("grant", *arguments).count("\n") == 1
    assert hook.refusal()


@pytest.mark.parametrize("variable", ["CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "COPILOT_AGENT_SESSION_ID"])
def test_session_from_the_harness(hook, variable):
    hook.env[variable] = "s-1"
    hook.says("grant", "30m")
    assert hook.refusal() == ""
    hook.says("revoke")
    assert hook.refusal()


def test_no_session_or_two(hook):
    assert "no session id" in hook.fails("grant", "once")
    hook.env.update(CLAUDE_CODE_SESSION_ID="a", CODEX_SESSION_ID="b")
    assert "different session ids" in hook.fails("grant", "once")
    assert "session s-1" in hook.says("grant", "--session=s-1", "once")


def test_new_grant_replaces_the_old(hook):
    grant(hook)
    grant(hook, "once")
    assert [bool(hook.refusal()), bool(hook.refusal())] == [False, True]


def test_revoke(hook):
    for session in "abc":
        grant(hook, session=session)
    assert hook.says("revoke", "--session", "typo").startswith("Nothing to revoke")
    assert hook.says("revoke", "--session", "a").startswith("Revoked")
    assert [bool(hook.refusal(session=session)) for session in "abc"] == [True, False, False]
    hook.says("revoke", "--all")
    assert all(hook.refusal(session=session) for session in "abc")


def test_store_is_private(hook):
    hook.env["XDG_STATE_HOME"] = str(hook.home / "state")
    hook.run("grant", "once", "--session", "s-1", umask=0)
    assert hook.refusal(umask=0) == ""
    paths = list((hook.home / "state").rglob("*"))
    assert len(paths) == 6  # The folder, its lock, a record, the log, the folder of marks and one mark.
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o600}


def test_dead_grant_is_cleared_and_stays_dead(hook):
    grant(hook, "once")
    (path,) = records(hook)
    backup = path.read_bytes()
    assert hook.refusal() == ""
    old_mark = write(hook.state / "spent/old", "")
    tamas_mark = write(hook.state / "spent-tama/old", "")
    for mark in (old_mark, tamas_mark):
        os.utime(mark, (0, 0))
    grant(hook, session="s-2")
    assert (path.exists(), old_mark.exists(), tamas_mark.exists()) == (False, False, True)
    write(path, backup, 0o600)
    assert "already used" in hook.refusal()


@pytest.mark.parametrize("sign", ["variable", "a.override.json", "a.session.json"])
def test_where_tama_runs_only_its_record_counts(hook, sign):
    grant(hook)
    if sign == "variable":
        hook.env["TAMA_AGENT_ID"] = "claude"
    else:
        hook.record(sign, outer={"capability": None})
    reason = hook.refusal()
    assert reason.startswith(FIRST_LINE) and "Tama is absent" not in reason
    assert "xd://tama_request_session_capability" in hook.fails("grant", "once", "--session", "s-1")
    assert "tama sessions capability revoke" in hook.fails("revoke", "--session", "s-1")


def test_broken_record_of_tama_still_takes_the_session(hook):
    grant(hook)
    write(hook.tama / "a.override.json", '{"sessionId": "s-1", "capa', 0o600)
    assert "unreadable" in hook.refusal()


def test_revoking_all_fails_under_tama(hook):
    hook.env["TAMA_AGENT_ID"] = "claude"
    assert "tama sessions capability revoke" in hook.fails("revoke", "--all")


def test_probe_spends_and_logs_nothing(hook):
    grant(hook, "once")
    assert hook.answer({**payload(CALL), "hook_event_name": "block-cloud-instances-probe"}) == FIRST_LINE
    assert not (hook.state / "log.jsonl").exists()
    assert hook.refusal() == ""


def test_grant_closes_the_folder_and_keeps_records_of_another_format(hook):
    other = write(hook.state / "x.override.json", '{"schema": "later"}', 0o600)
    hook.state.chmod(0o755)
    grant(hook)
    assert other.exists() and stat.S_IMODE(hook.state.stat().st_mode) == 0o700


def test_grant_waits_for_another_that_is_under_way(hook):
    with open(write(hook.state / "lock", "")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(subprocess.TimeoutExpired):
            hook.run("grant", "once", "--session", "s-1", timeout=1)
    assert records(hook) == []


def test_tama_running_another_session_changes_nothing(hook):
    hook.record(session="s-2")
    grant(hook)
    assert hook.refusal() == ""
    assert "Consent in Tama still holds" in hook.says("revoke", "--all")


def test_consent_never_lets_the_agent_consent(hook):
    grant(hook, "once")
    for case in load_cases():
        if case.name.startswith("self-consent"):
            assert bool(hook.refusal(case.command)) == (case.verdict == "refuse"), case.name
    assert hook.refusal("ls", cwd=hook.state)
    assert hook.refusal() == ""


def test_revoke_beside_a_single_use_with_no_nonce(hook):
    record = hook.record(lifetime="single-use", nonce=None).read_text()
    write(hook.state / "odd.override.json", record, 0o600)
    hook.says("revoke", "--all")
    assert not list(hook.state.glob("*.override.json"))
