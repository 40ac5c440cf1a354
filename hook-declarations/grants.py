"""Consent without Tama: writes and removes the hook's own records, and reads its log.

A refusal's code is the start of its digest in the log, so the log is the only list of refusals.
"""

from __future__ import annotations

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import log
from files import replace_file
from offer import CODE_LENGTH, from_home

import block_cloud_instances as hook

TAMA_GRANTS = "have the agent write the grant to xd://tama_request_session_capability, and confirm it"
TAMA_REVOKES = "use `tama sessions capability revoke --session ID --agent HARNESS`"
SESSION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "COPILOT_AGENT_SESSION_ID")
SECONDS_IN = {"s": 1, "m": 60, "h": 3600}
SESSION_SECONDS = 12 * 3600  # No harness says when a session ends. Grants and codes last this long.


class Entry(NamedTuple):
    """A line of the log. In format 1, it has none of the last three fields."""

    time: str = ""
    session: str = ""
    program: str = ""
    verdict: str = ""
    grant: str = ""
    calls: str = ""
    folder: str = ""
    digest: str = ""


def parse_entry(line: str) -> Entry:
    """A line that cannot be read is an empty entry."""
    try:
        fields = hook.json_object(line)
    except hook.BadJson:
        return Entry()
    return Entry(*(str(fields.get(name, "")) for name in Entry._fields))


def read_log() -> list[Entry]:
    return list(map(parse_entry, log.lines()))


def recent_calls() -> list[Entry]:
    """The gated calls that a grant can still answer, oldest first."""
    oldest = log.format_time(time.time() - SESSION_SECONDS)
    return [entry for entry in read_log() if entry.digest and entry.program != hook.HOOK and entry.time >= oldest]


def refusal_by_code(code: str) -> Entry:
    found = {entry.digest: entry for entry in recent_calls() if entry.digest[:CODE_LENGTH] == code}
    if len(found) != 1:
        raise hook.Fault(f"no refusal of the last 12 hours has the code {code}, so nothing is granted")
    return found.popitem()[1]


def last_unanswered(session: str) -> Entry | None:
    """The session's last refusal whose command has neither run since, nor a grant that waits for it."""
    answered = {record.capability.get("commandDigest") for record in grants_of(session)}
    for entry in reversed(recent_calls()):
        if entry.session == session and entry.verdict == "refuse" and entry.digest not in answered:
            return entry
        answered.add(entry.digest)
    return None


def chosen_session(given: str | None, tamas_way: str) -> str:
    """The session that grant or revoke is about, which must not be one that Tama runs."""
    if given == "":
        raise hook.Fault("--session needs an id")
    sessions = {given} if given else {os.environ[name] for name in SESSION_VARIABLES if os.environ.get(name)}
    if len(sessions) != 1:
        problem = "hold different session ids" if sessions else "hold no session id"
        raise hook.Fault(f"{', '.join(SESSION_VARIABLES)} {problem}: add the refusal's code, or --session ID")
    session = hook.clean(sessions.pop())
    if hook.Authority(session).is_tama:
        raise hook.Fault(f"Tama runs session {session}, so only its record counts: {tamas_way}")
    return session


def holds(record: hook.Record) -> bool:
    return not (record.objection(time.time()) or record.is_spent())


def has_ended(record: hook.Record) -> bool:
    """Whether a grant has expired or is spent. One that does not count for another reason stays, to be named."""
    end = hook.parse_time(record.capability.get("expiresAt"))
    has_nonce = isinstance(record.capability.get("nonce"), str)
    return (end is not None and end <= time.time()) or (has_nonce and record.is_spent())


def grants_of(session: str) -> list[hook.Record]:
    return [record for record in hook.read_records(hook.STATE_FOLDER) if record.is_of(session)]


@contextmanager
def open_store() -> Iterator[None]:
    """Lock the hook's consent folder against other grants and revocations, and clear dead grants out of it."""
    store = hook.STATE_FOLDER
    spent = os.path.join(store, "spent")
    for folder in (store, spent):
        os.makedirs(folder, 0o700, exist_ok=True)
    os.chmod(store, 0o700)
    with open(os.open(os.path.join(store, "lock"), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for record in hook.read_records(store):
            is_known = record.fields.get("schema") == hook.SCHEMA
            if is_known and has_ended(record):
                os.unlink(record.path)
        # A mark outlives its grant's expiry, so even a record that comes back from a backup stays dead.
        for mark in os.scandir(spent):
            if mark.stat().st_mtime < time.time() - 2 * SESSION_SECONDS:
                os.unlink(mark)
        yield


def parse_lifetime(lifetime: str) -> tuple[str, int]:
    """The lifetime by Tama's name, and in seconds."""
    if lifetime in ("once", "session"):
        return "single-use" if lifetime == "once" else "current-session", SESSION_SECONDS
    duration = re.fullmatch(r"0*([1-9][0-9]{0,5})([smh])", lifetime)
    if not duration:
        raise hook.Fault(f"grant takes once, session or a duration such as 90s, 30m or 2h; got {lifetime}")
    return "expires-at", int(duration[1]) * SECONDS_IN[duration[2]]


def write_grant(session: str, kind: str, seconds: int, only: Entry | None) -> hook.Record:
    """Replace the session's grants by a new one. Single uses for different commands stand side by side."""
    identity = {"sessionId": session, "controlKey": hook.digest(session)}
    capability = {
        "schemaVersion": 1,
        "issuedBy": "operator",
        "nonce": os.urandom(16).hex(),
        **identity,
        "lifetime": kind,
        "expiresAt": log.format_time(round(time.time() + seconds)),
        "remainingUses": 1 if kind == "single-use" else None,
        "grants": [{"tool": "cloud"}],
    }
    if only:
        capability.update(commandDigest=only.digest, calls=only.calls, folder=only.folder)
    name = hook.digest(only.digest if only else session)
    path = os.path.join(hook.STATE_FOLDER, name + hook.RECORD_SUFFIX)
    for old in grants_of(session):
        if old.path != path and not (only and "commandDigest" in old.capability):
            os.unlink(old.path)
    replace_file(
        path, json.dumps({"schema": hook.SCHEMA, **identity, "capability": capability}, indent=2) + "\n", 0o600
    )
    return hook.Record(path)


def grant(lifetime: str, code: str | None, given_session: str | None) -> str:
    kind, seconds = parse_lifetime(lifetime)
    refusal = None if code is None else refusal_by_code(code)
    if refusal and given_session not in (None, refusal.session):
        raise hook.Fault(f"the code {code} belongs to another session, so nothing is granted")
    session = chosen_session(refusal.session if refusal else given_session, TAMA_GRANTS)
    with open_store():
        refusal = refusal or last_unanswered(session)
        record = write_grant(session, kind, seconds, refusal if kind == "single-use" else None)
    if kind == "single-use":
        note = "" if refusal else " No refusal was waiting, so it is not bound to a command."
    else:
        note = f" The refused call was {describe_call(refusal.calls, refusal.folder)}." if refusal else ""
    return f"Granted: {describe(record)}.{note}"


def revoke(given_session: str | None) -> str:
    session = chosen_session(given_session, TAMA_REVOKES)
    with open_store():
        revoked = grants_of(session)
        for record in revoked:
            os.unlink(record.path)
    others = " Another session's grant still holds: see `status`." if hook.read_records(hook.STATE_FOLDER) else ""
    return f"{'Revoked' if revoked else 'Nothing to revoke'}: session {session} has no consent until a grant.{others}"


def revoke_all() -> str:
    if os.environ.get("TAMA_AGENT_ID"):
        raise hook.Fault(f"Tama runs this session: {TAMA_REVOKES}")
    with open_store():
        for record in hook.read_records(hook.STATE_FOLDER):
            os.unlink(record.path)
    in_tama = any(map(holds, hook.read_records(hook.TAMA_FOLDER)))
    rest = f" Consent in Tama still holds: {TAMA_REVOKES}." if in_tama else ""
    return f"Revoked: no session has a grant until the next one.{rest}"


def describe_call(calls: str, folder: str) -> str:
    return f"`{calls}` in {from_home(folder)}"


def describe(record: hook.Record) -> str:
    capability = record.capability
    if "commandDigest" in capability:
        allowed = f"run {describe_call(capability['calls'], capability['folder'])} once,"
    else:
        allowed = "make any one provider call" if record.is_single_use else "make provider calls"
    end = capability.get("expiresAt") or "consent is revoked"
    return f"session {record.fields['sessionId']} may {allowed} until {end}" + (" (Tama)" if record.is_tamas else "")


def describe_entry(entry: Entry) -> str:
    if not entry.verdict:
        return "(a line that cannot be read)"
    call = describe_call(entry.calls, entry.folder) if entry.calls else entry.program
    has_code = entry.verdict == "refuse" and entry.digest and entry.session and entry.program != hook.HOOK
    ending = f"code {entry.digest[:CODE_LENGTH]}" if has_code else entry.grant
    return f"{entry.time}  {entry.verdict}  {call}  session {entry.session}  {ending}".rstrip()


def consents() -> list[str]:
    """Each consent that holds. A grant of the hook's own holds nothing in a session that Tama runs."""
    of_tama = hook.read_records(hook.TAMA_FOLDER)
    copies = hook.read_records(hook.TAMA_FOLDER, ".session.json")
    run_by_tama = [record.fields.get("sessionId") for record in of_tama + copies]
    own = [each for each in hook.read_records(hook.STATE_FOLDER) if each.fields.get("sessionId") not in run_by_tama]
    return [describe(record) for record in of_tama + own if holds(record)]
