"""A refusal's code, and the single use that is bound to the refused command."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from consent import OTHER_CALL, code_in, grant, is_admitted, records
from support import CALL, write

PARALLEL_CALLS = 40


def grant_once(hook, *call, **where):
    return hook.says("grant", "once", code_in(hook.refusal(*call, **where)))


@pytest.mark.parametrize("lifetime", ["30m", "session"])
def test_code_with_a_longer_lifetime_admits_every_call_of_its_session(hook, lifetime):
    said = hook.says("grant", lifetime, code_in(hook.refusal()))
    assert "session s-1 may make provider calls" in said and f"`{CALL}` in " in said
    assert [hook.refusal(), hook.refusal(OTHER_CALL)] == ["", ""]
    assert hook.refusal(session="s-2")


def test_code_decides_the_session_whatever_the_terminal_holds(hook):
    code = code_in(hook.refusal())
    hook.env.update(CLAUDE_CODE_SESSION_ID="a", CODEX_SESSION_ID="b")
    assert "another session" in hook.fails("grant", "once", code, "--session", "s-2")
    assert "session s-1" in hook.says("grant", "once", code)


def test_unknown_or_cut_code_grants_nothing(hook):
    hook.env["CODEX_SESSION_ID"] = "s-1"
    code = code_in(hook.refusal())
    for wrong in ("", code[:1], code[:-1], code[1:], code + "0", "0" * len(code), "\x1b[2J"):
        message = hook.fails("grant", "once", wrong)
        assert "nothing is granted" in message and message.removesuffix("\n").isprintable()
    assert records(hook) == []


def test_code_lapses(hook):
    code, log = code_in(hook.refusal()), hook.state / "log.jsonl"
    log.write_text(log.read_text().replace('"time": "2', '"time": "1'))
    assert "nothing is granted" in hook.fails("grant", "once", code)


def test_code_outlives_a_rotation_of_the_log(hook):
    code = code_in(hook.refusal())
    with open(hook.state / "log.jsonl", "a") as log:
        log.write("x" * 300_000 + "\n")
    hook.refusal(OTHER_CALL)
    assert f"`{CALL}`" in hook.says("grant", "once", code)


def test_code_of_a_session_that_tama_has_taken_over(hook):
    code = code_in(hook.refusal())
    hook.record(outer={"capability": None})
    assert "Tama runs session s-1" in hook.fails("grant", "once", code)


def test_without_a_log_the_line_names_the_session(hook):
    (hook.state / "log.jsonl").mkdir(parents=True)
    assert hook.refusal().endswith(" grant once --session s-1")


@pytest.mark.parametrize("other", [OTHER_CALL, f"{CALL} --project other", f"{CALL}; {OTHER_CALL}"])
def test_another_command_is_refused_and_spends_nothing(hook, other):
    grant_once(hook)
    assert f"it is for another command (`{CALL}` in " in hook.refusal(other)
    assert hook.refusal() == ""
    assert "already used" in hook.refusal()


def test_same_text_in_another_folder_or_session_is_another_command(hook):
    grant_once(hook)
    assert "another command" in hook.refusal(cwd=hook.home)
    assert "another session" in hook.refusal(session="s-2")
    assert hook.refusal() == ""


def test_script_that_now_makes_other_calls_is_another_command(hook):
    write(hook.home / "up.sh", CALL)
    grant_once(hook, "sh up.sh", cwd=hook.home)
    write(hook.home / "up.sh", OTHER_CALL)
    assert "another command" in hook.refusal("sh up.sh", cwd=hook.home)


def test_single_uses_for_two_commands_stand_side_by_side(hook):
    grant_once(hook)
    grant_once(hook, OTHER_CALL)
    assert [hook.refusal(), hook.refusal(OTHER_CALL)] == ["", ""]


def test_line_typed_twice_admits_one_call(hook):
    code = code_in(hook.refusal())
    for _ in range(2):
        hook.says("grant", "once", code)
    assert [bool(hook.refusal()), bool(hook.refusal())] == [False, True]


def test_revoking_ends_every_single_use(hook):
    grant_once(hook)
    grant_once(hook, OTHER_CALL)
    hook.says("revoke", "--session", "s-1")
    assert hook.refusal() and hook.refusal(OTHER_CALL)


def test_no_code_takes_the_sessions_last_unanswered_refusal(hook):
    hook.refusal(OTHER_CALL)
    hook.refusal()
    hook.refusal("az vm list", session="s-2")
    hook.refusal("block-cloud-instances grant session")
    assert f"may run `{CALL}`" in grant(hook, "once")
    assert "may run `aws ec2 terminate-instances`" in grant(hook, "once")
    assert "another command" in hook.refusal("az vm list")


def test_no_code_and_no_refusal_admits_any_one_call_and_says_so(hook):
    grant_once(hook)
    assert hook.refusal() == ""
    said = grant(hook, "once")
    assert "any one provider call" in said and "No refusal was waiting" in said
    assert [bool(hook.refusal(OTHER_CALL)), bool(hook.refusal(OTHER_CALL))] == [False, True]


@pytest.mark.parametrize("options", [[], ["--harness", "claude-code"]])
def test_call_that_was_admitted_is_admitted_again_by_its_id(hook, options):
    grant(hook, "once")
    assert [is_admitted(hook, *options, tool_use_id="one") for _ in range(3)] == [True] * 3
    assert not is_admitted(hook, *options, tool_use_id="two")
    assert not is_admitted(hook, *options, tool_use_id="one", command=OTHER_CALL)
    assert not is_admitted(hook, *options)


def test_revocation_ends_that_too(hook):
    grant(hook, "once")
    assert is_admitted(hook, tool_use_id="one")
    hook.says("revoke", "--all")
    assert not is_admitted(hook, tool_use_id="one")


def test_where_calls_have_no_id_each_entry_gets_one_turn(hook):
    users, projects = ["--harness", "gemini-cli"], ["--harness", "gemini-cli", "--project"]
    grant(hook, "once")
    assert is_admitted(hook, *users)
    assert not is_admitted(hook, *projects, command=OTHER_CALL)
    assert is_admitted(hook, *projects)
    assert [is_admitted(hook, *users), is_admitted(hook, *projects), is_admitted(hook)] == [False] * 3


@pytest.mark.parametrize("has_ids", [True, False])
def test_one_of_many_parallel_calls_wins(hook, has_ids):
    def attempt(number):
        return is_admitted(hook, "--harness", "codex", tool_use_id=f"call-{number}" if has_ids else None)

    grant_once(hook)
    with ThreadPoolExecutor(PARALLEL_CALLS) as pool:
        assert list(pool.map(attempt, range(PARALLEL_CALLS))).count(True) == 1


def test_entries_that_run_side_by_side_all_admit_their_call(hook):
    grant_once(hook)
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: is_admitted(hook, tool_use_id="one"), range(8)))
