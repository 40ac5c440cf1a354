"""The line that grants, and the form of answer that shows it to the operator in each harness."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from building import copy_checkout
from consent import SETTINGS, code_in, is_admitted, put_on_path, through_entry
from support import CALL, FIRST_LINE, ROOT, Hook, payload, write

SHORT_FIRST_LINE = FIRST_LINE.partition(" He gives it")[0]
each_harness = pytest.mark.parametrize("harness", SETTINGS)
each_with_exit_status_0 = pytest.mark.parametrize("harness", ["claude-code", "gemini-cli"])


def last_line(hook, harness):
    answer = through_entry(hook, "--harness", harness).stdout.splitlines()[-1]
    return json.loads(answer)["reason"].splitlines()[-1]


def type_line(hook, line):
    subprocess.run([shutil.which("bash"), "-c", line.removeprefix("! ")], env=hook.env, cwd=hook.home, check=True)


@pytest.mark.parametrize("has_log", [True, False])
@pytest.mark.parametrize("session", ["s-1", "a b'c\"$(touch pwned)", "../../x", "-x", "é\n\x1b", "s" * 999])
def test_line_in_the_refusal_grants_one_call(hook, session, has_log):
    if not has_log:
        (hook.state / "log.jsonl").mkdir(parents=True)
    first, advice, _, line = hook.refusal(session=session).splitlines()
    assert first == FIRST_LINE
    assert "Tama is absent" in advice and "record nothing yourself" in advice
    type_line(hook, line)
    assert hook.refusal(session=session) == ""
    assert "already used" in hook.refusal(session=session)
    assert [path.name for path in hook.home.iterdir()] == [".local"]


def test_line_has_the_bare_name_when_path_leads_to_this_install(hook):
    put_on_path(hook)
    line = last_line(hook, "claude-code")
    assert line == f"! block-cloud-instances grant once {code_in(line)}"
    assert last_line(hook, "codex").startswith(f"! {hook.argv[0]} ")
    write(hook.home / "other/block-cloud-instances", "#!/bin/sh\n", 0o755)
    hook.env["PATH"] = f"{hook.home / 'other'}:{hook.env['PATH']}"
    assert last_line(hook, "claude-code").startswith(f"! {hook.argv[0]} ")


def test_line_has_a_path_from_home_when_it_is_not_on_path(hook):
    put_on_path(hook)
    hook.argv, hook.env["PATH"] = [str(hook.home / "bin/block-cloud-instances")], "/nowhere"
    line = last_line(hook, "copilot-cli")
    assert line == f"! ~/bin/block-cloud-instances grant once {code_in(line)}"
    type_line(hook, line)
    assert hook.refusal() == ""


def test_line_is_no_slash_command_in_copilot_cli(hook):
    line = last_line(hook, "copilot-cli")
    assert line.startswith("! command /")
    type_line(hook, line)
    assert hook.refusal() == ""


def test_path_in_the_line_stays_text(tmp_path):
    hook = Hook([sys.executable, copy_checkout(tmp_path / "it's $(my) folder") / "block_cloud_instances.py"], tmp_path)
    type_line(hook, last_line(hook, "codex"))
    assert hook.refusal() == ""


def test_folder_cannot_forge_a_line(hook):
    done = through_entry(hook, "--harness", "claude-code", cwd="/x\n! rm -r ~\x1b[2J")
    lines = json.loads(done.stdout)["systemMessage"].split("\n")
    assert all(map(str.isprintable, lines))
    assert ["grant once" in line for line in lines if line.startswith("!")] == [True]


@each_harness
def test_agent_is_told_to_ask_and_nothing_of_tama(hook, harness):
    answer = json.loads(through_entry(hook, "--harness", harness).stdout.splitlines()[-1])
    first, advice, offer, line = answer["reason"].splitlines()
    assert first == SHORT_FIRST_LINE and "Tama" not in answer["reason"]
    assert all(words in advice for words in ("Ask the operator", "wait", "retry the same command", "no other route"))
    assert f"`{CALL}` in " in offer and line.startswith("! ")
    assert (answer["decision"], answer["permissionDecision"]) == ("block", "deny")
    assert answer["permissionDecisionReason"] == answer["reason"]


@each_with_exit_status_0
def test_notice_in_a_system_message(hook, harness):
    done = through_entry(hook, "--harness", harness)
    answer = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (0, "")
    assert answer["hookSpecificOutput"] == {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": answer["reason"],
    }
    call, line, _ = answer["systemMessage"].splitlines()
    assert f"`{CALL}` in " in call and line == answer["reason"].splitlines()[-1]


def test_notice_in_a_progress_message(hook):
    done = through_entry(hook, "--harness", "copilot-cli")
    progress, answer = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, progress["type"]) == (2, "progress")
    assert answer["reason"].splitlines()[-1] in progress["message"].splitlines()


@pytest.mark.parametrize("harness", ["codex", "unheard-of"])
def test_other_harnesses_get_exit_status_2(hook, harness):
    hook.argv += ["--harness", harness]
    assert hook.refusal().startswith(SHORT_FIRST_LINE)


@each_harness
def test_pass_is_silent(hook, harness):
    assert is_admitted(hook, "--harness", harness, command="ls")


@each_harness
def test_under_tama_the_answer_is_tamas(hook, harness):
    hook.argv += ["--harness", harness]
    hook.env["TAMA_AGENT_ID"] = "claude"
    assert hook.refusal() == FIRST_LINE


@each_harness
def test_bad_payload_is_refused_with_exit_status_2(hook, harness):
    hook.argv += ["--harness", harness]
    assert hook.answer(b"{").startswith("TAMA_HOOK_INFRASTRUCTURE")


@each_with_exit_status_0
def test_fault_is_shown_too(hook, harness):
    hook.add_programs("{")
    answer = json.loads(through_entry(hook, "--harness", harness).stdout)
    assert str(hook.additions) in answer["systemMessage"] and answer["decision"] == "block"


@each_harness
@pytest.mark.parametrize("redirection", ["", ">&-", "1</dev/null"], ids=["no reader", "closed", "read-only"])
def test_answer_that_cannot_be_written_is_exit_status_2(hook, harness, redirection):
    reader, writer = os.pipe()
    os.close(reader)
    argv = ["/bin/sh", "-c", f'exec "$@" {redirection}', "sh", *hook.argv, "--harness", harness]
    with open(writer, "wb") as pipe:
        call = json.dumps(payload(CALL))
        done = subprocess.run(argv, input=call, text=True, env=hook.env, stdout=pipe, stderr=subprocess.PIPE)
    assert done.returncode == 2 and done.stderr.startswith(SHORT_FIRST_LINE)


@pytest.mark.parametrize(("tool", "is_shell"), [("bash", True), ("run_command", True), ("container_exec", False)])
def test_mcp_tool_counts_by_its_own_name(hook, tool, is_shell):
    call = {"session_id": "s-1", "cwd": str(ROOT), "tool_input": {"command": CALL}}
    names = [
        {"tool_name": f"mcp__my_box__{tool}"},
        {"tool_name": f"mcp_my_box_{tool}", "mcp_context": {"server_name": "my_box", "tool_name": tool}},
        {"toolName": f"my-box-{tool}"},
    ]
    assert [bool(hook.answer({**call, **name})) for name in names] == [is_shell] * len(names)
