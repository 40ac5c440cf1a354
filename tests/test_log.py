"""What the log, the store and `status` say of a call, and what they never hold."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from consent import OTHER_CALL, code_in, grant, logged, records
from support import CALL, FIRST_LINE, write

from block_cloud_instances import operators_module

LOG_BYTES = operators_module("log").MAX_BYTES


def test_grant_status_and_log_name_the_folder_and_each_call(hook):
    folder, calls = hook.home / "web", f"{CALL}, aws ec2 terminate-instances"
    code = code_in(hook.refusal(f"{CALL} --zone a; {CALL} && {OTHER_CALL}", cwd=folder))
    assert f"may run `{calls}` in ~/web once" in hook.says("grant", "once", code)
    consent, rest = hook.says("status").split("Last gated calls:")
    assert f"`{calls}` in ~/web" in consent
    assert f"refuse  `{calls}` in ~/web  session s-1  code {code}" in rest
    assert [(entry["calls"], entry["folder"]) for entry in logged(hook)] == [(calls, str(folder))]


@pytest.mark.parametrize(
    ("command", "secret"),
    [
        ("aws configure set key hunter", "hunter"),
        ("az login --password hunter", "hunter"),
        ("az login -p hunter", "hunter"),
        ("doctl --access-token hunter compute droplet list", "hunter"),
        ("TOKEN=hunter hcloud server list", "hunter"),
        ("echo hunter | gcloud auth login", "hunter"),
        ("vastai set api-key f00dfeed42", "f00dfeed42"),
        ("runpodctl config Hunter", "Hunter"),
        ("aws s3 ls s3://hunter/", "hunter"),
        ("vastai set api-key " + "z" * 33, "z" * 33),
    ],
)
def test_nothing_that_could_be_a_secret_is_stored_or_shown(hook, command, secret):
    reason = hook.refusal(command)
    said = hook.says("grant", "once", code_in(reason))
    assert hook.refusal(command) == ""
    stored = [path.read_text() for path in hook.state.rglob("*") if path.is_file()]
    assert [text for text in (reason, said, hook.says("status"), *stored) if secret in text] == []


def test_log_has_a_line_for_each_gated_call(hook):
    hook.refusal(OTHER_CALL)
    hook.refusal("echo aws")
    grant(hook, "once")
    nonce = json.loads(records(hook)[0].read_text())["capability"]["nonce"]
    hook.refusal(OTHER_CALL)
    assert [[entry[key] for key in ("session", "program", "verdict", "grant")] for entry in logged(hook)] == [
        ["s-1", "aws", "refuse", ""],
        ["s-1", "aws", "pass", f"single-use {nonce}"],
    ]


def test_log_is_bounded(hook):
    for _ in range(2):
        write(hook.state / "log.jsonl", "x" * 300_000)
        hook.refusal()
    assert len(logged(hook)) == 1
    assert sum(path.stat().st_size for path in hook.state.iterdir()) < 301_000


@pytest.mark.parametrize("room", [-1, 2000])
def test_no_line_is_lost_when_parallel_calls_rotate_the_log(hook, room):
    write(hook.state / "log.jsonl", '{"session": "earlier"}'.ljust(LOG_BYTES - room - 1) + "\n")
    sessions = [f"s-{number}" for number in range(40)]
    with ThreadPoolExecutor(len(sessions)) as pool:
        assert all(pool.map(lambda session: hook.refusal(session=session), sessions))
    entries = logged(hook, "log.jsonl.1") + logged(hook)
    assert sorted(entry["session"] for entry in entries) == sorted(["earlier", *sessions])


@pytest.mark.parametrize("obstacle", [os.mkdir, os.mkfifo])
def test_log_that_cannot_be_written_changes_no_verdict(hook, obstacle):
    grant(hook, "once")
    obstacle(hook.state / "log.jsonl")
    assert hook.refusal() == ""
    assert hook.refusal().startswith(FIRST_LINE)


def test_status(hook):
    grant(hook, "once", "mine")
    grant(hook, "once", "spent")
    hook.record(session="tamas")
    hook.refusal(session="spent", cwd="/srv")
    with open(hook.state / "log.jsonl", "a") as log:
        log.write("{\n")
    consent, rest = hook.says("status").split("Last gated calls:")
    assert "session mine may make any one provider call until 2" in consent
    assert "session tamas may make provider calls until consent is revoked (Tama)" in consent
    assert "spent" not in consent
    assert f"pass  `{CALL}` in /srv  session spent  single-use " in rest
    assert "a line that cannot be read" in rest and str(hook.additions) in rest
