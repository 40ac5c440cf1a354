"""Consent in Tama's record."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from consent import OTHER_CALL, is_admitted
from support import CALL, FIRST_LINE, findings, write

from block_cloud_instances import Record, Request, ShellCall

ONCE = {"lifetime": "single-use", "remainingUses": 1}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"lifetime": "expires-at", "expiresAt": "2999-01-01T00:00:00.000Z"},
        {"lifetime": "expires-at", "expiresAt": "2999-01-01T00:00:00.123456789+02:00"},
        {"lifetime": "expires-at", "expiresAt": "2999-01-01T00:00:00-0200"},
        {"lifetime": "expires-at", "expiresAt": "2999-01-01T00:00Z"},
        {"grants": [{"tool": "web"}, {"tool": "cloud", "actions": []}]},
        {"outer": {"releaseId": None, "catalogChecksum": None}},
    ],
)
def test_record_that_counts(hook, changes):
    hook.record(**changes)
    assert [hook.refusal(), hook.refusal()] == ["", ""]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"outer": {"capability": None}}, "revoked"),
        ({"outer": {"schema": "ai.wisent.tama.session-control.v1"}}, "schema"),
        ({"schemaVersion": 2}, "schemaVersion"),
        ({"schemaVersion": True}, "schemaVersion"),
        ({"sessionId": "s-2"}, "another session"),
        ({"controlKey": "other"}, "controlKey"),
        ({"controlKey": None, "outer": {"controlKey": None}}, "controlKey"),
        ({"releaseId": "other"}, "releaseId"),
        ({"catalogChecksum": "other"}, "catalogChecksum"),
        ({"grants": [{"tool": "web"}]}, 'no grant for the tool "cloud"'),
        ({"grants": "cloud"}, 'no grant for the tool "cloud"'),
        ({"grants": [{"tool": "cloud", "actions": ["list"]}]}, "limited to some actions"),
        ({"lifetime": "forever"}, "lifetime"),
        ({"lifetime": "expires-at"}, "expiresAt"),
        ({"lifetime": "expires-at", "expiresAt": "2999-01-01T00:00:00"}, "with a zone"),
        ({"lifetime": "expires-at", "expiresAt": "2001-01-01T00:00:00Z"}, "expired at 2001-01-01T00:00:00Z"),
        ({"expiresAt": "2001-01-01T00:00:00Z"}, "expired at"),
        ({**ONCE, "expiresAt": "2001-01-01T00:00:00Z"}, "expired at"),
        ({**ONCE, "remainingUses": 0}, "already used"),
        ({**ONCE, "nonce": None}, "nonce"),
    ],
)
def test_record_that_does_not_count(hook, changes, reason):
    path = hook.record(**changes)
    first, second = hook.refusal().splitlines()
    assert first == FIRST_LINE
    assert str(path) in second and reason in second.replace(str(path), "")


@pytest.mark.parametrize("mode", [0o640, 0o620, 0o604, 0o602])
def test_record_that_others_can_reach(hook, mode):
    hook.record().chmod(mode)
    assert "group or others" in hook.refusal()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_record_of_another_user(hook):
    os.chown(hook.record(), 12345, 12345)
    assert "another user" in hook.refusal()


def test_record_is_bound_to_session_and_agent(hook):
    hook.record()
    assert "another session" in hook.refusal(session="s-2")
    assert "no session id" in hook.refusal(session=None)
    hook.env["TAMA_AGENT_ID"] = "codex"
    assert "another agent" in hook.refusal()
    hook.env["TAMA_AGENT_ID"] = "claude"
    assert hook.refusal() == ""


def test_folder_can_be_moved(hook):
    hook.tama = hook.home / "control"
    hook.record()
    assert hook.refusal()
    hook.env["TAMA_SESSION_CONTROL_ROOT"] = str(hook.tama)
    assert hook.refusal() == ""


def test_revocation_holds_although_the_copy_lags(hook):
    hook.record("a.session.json")
    hook.record()
    assert hook.refusal() == ""
    hook.record(outer={"capability": None})
    assert "revoked" in hook.refusal()


def test_broken_records_hide_no_other(hook):
    write(hook.tama / "0.override.json", '{"sessionId": "s-1", "capa', 0o600)
    write(hook.tama / "1.override.json", b"\xff[", 0o600)
    os.mkfifo(hook.tama / "2.override.json")
    assert "0.override.json does not count: the file is unreadable" in hook.refusal()
    assert "2.override.json does not count: the file is unreadable" in hook.refusal(session="s-2")
    hook.record("3.override.json", lifetime="forever")
    hook.record("4.override.json")
    assert hook.refusal() == ""


def test_single_use_is_one_shell_call(hook):
    hook.record(**ONCE, nonce="../../x")
    assert [hook.refusal("ls"), hook.refusal("gcloud --help"), hook.refusal("echo aws")] == ["", "", ""]
    assert hook.run("check", CALL).returncode == 2
    assert hook.refusal(f"{CALL}; aws s3 ls") == ""
    assert "already used" in hook.refusal()
    assert [path.name for path in hook.tama.iterdir()] == ["a.override.json"]
    hook.record(**ONCE, nonce="n-2")
    assert hook.refusal() == ""


def test_single_use_admits_one_of_many_parallel_calls(hook):
    hook.record(**ONCE)
    with ThreadPoolExecutor(40) as pool:
        assert list(pool.map(hook.refusal, [CALL] * 40)).count("") == 1


def test_single_use_goes_to_one_of_two_calls_that_both_saw_it_unspent(hook, monkeypatch):
    monkeypatch.setenv("HOME", str(hook.home))
    first, second = (Record(str(hook.record(**ONCE))) for _ in range(2))
    requests = [Request(ShellCall(CALL, "/", "s-1", use_id), findings(CALL)) for use_id in ("one", "two")]
    assert [first.objection(0), second.objection(0), first.spend(requests[0])] == ["", "", ""]
    assert "already used" in second.spend(requests[1])


def test_single_use_is_for_any_command_and_for_each_run_of_its_call(hook):
    assert hook.refusal()
    hook.record(**ONCE)
    assert [is_admitted(hook, command=OTHER_CALL, tool_use_id=id) for id in ("a", "a", "b")] == [True, True, False]


def test_single_use_is_kept_while_a_lasting_consent_holds(hook):
    hook.record(**ONCE)
    lasting = hook.record("b.override.json")
    assert hook.refusal() == ""
    lasting.unlink()
    assert hook.refusal() == ""


def test_single_use_that_cannot_be_marked_is_refused(hook):
    hook.record(**ONCE)
    write(hook.state, "a file in place of the folder")
    assert "cannot be marked as spent" in hook.refusal()
    hook.record()
    assert hook.refusal() == ""


def test_consent_lifts_the_refusal_of_unreadable_text(hook):
    assert "cannot be read: bad syntax" in hook.refusal("aws s3 ls '")
    hook.record()
    assert hook.refusal("aws s3 ls '") == ""
