"""The operator's command line. The script hands over to `run` whenever it is not called as a hook."""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Callable, Iterable
from typing import NoReturn

from offer import from_home

import block_cloud_instances as hook

CALLS_IN_STATUS = 5


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise hook.Fault(f"{message}. See {self.prog} --help")


def build_parser() -> Parser:
    parser = Parser(
        prog=hook.HOOK,
        allow_abbrev=False,
        description="With a payload on stdin and no command, judges a tool call: exit status 0 passes, 2 refuses.",
    )
    parser.add_argument("--explain", action="store_true", help="say what the hook does")
    parser.add_argument("--version", action="store_true", help="print the version")
    parser.set_defaults(action=None)
    commands = parser.add_subparsers(metavar="COMMAND")

    command = commands.add_parser("check", help="show the verdict on a command, as if there were no consent")
    command.add_argument("command", help="the whole command, in quotes")
    command.set_defaults(action=check)

    command = commands.add_parser("grant", help="give consent")
    command.add_argument("lifetime", help="once, session, or a duration such as 90s, 30m or 2h")
    command.add_argument("code", nargs="?", help="the code at the end of a refusal")
    command.add_argument("--session", metavar="ID", help="the session, where there is no code")
    command.set_defaults(action=grant)

    command = commands.add_parser("revoke", help="end consent")
    whose = command.add_mutually_exclusive_group()
    whose.add_argument("--session", metavar="ID", help="of this session")
    whose.add_argument("--all", action="store_true", help="of every session")
    command.set_defaults(action=revoke)

    command = commands.add_parser("status", help="show consents, recent gated calls and where the hook is installed")
    command.set_defaults(action=status)

    for action, summary in ((install, "add the hook to a harness"), (uninstall, "remove the hook from a harness")):
        command = commands.add_parser(action.__name__, help=summary)
        command.add_argument("harness", nargs="?", help="claude-code, codex, gemini-cli or copilot-cli (default: all)")
        command.add_argument("--project", action="store_true", help="change this project's settings, not your own")
        command.set_defaults(action=action)
    return parser


def say(*lines: str) -> int:
    hook.write(1, "\n".join(map(hook.printable, lines)))
    return 0


def complain(error: Exception) -> int:
    cause, *advice = error.args if isinstance(error, hook.Fault) else [str(error)]
    hook.write(2, "\n".join([f"{hook.HOOK}: {hook.printable(cause)}", *advice]))
    return 2


# Each command imports its own module, so that none pays for another's.


def check(options: argparse.Namespace) -> int:
    call = hook.ShellCall(options.command, "", is_trial=True)
    refusal = hook.failing_closed(lambda: explain_with_exemption(call))
    if not refusal:
        return say("pass", "It starts no provider's command line, other than for help.")
    say("refuse", *refusal.reason.split("\n"))
    return 2


def explain_with_exemption(call: hook.ShellCall) -> hook.Refusal | None:
    findings = hook.gated_calls(call)
    if not findings:
        return None
    lines = [hook.explain(findings[0], call, mentions_tama=True)]
    if all(finding.exemption and finding.program != hook.HOOK for finding in findings):
        exemptions = dict.fromkeys((from_home(each.exemption[0]), *each.exemption[1:]) for each in findings)
        entries = [words[0] if len(words) == 1 else words for words in exemptions]
        lines.append(f"If it starts no provider, exempt it in {from_home(hook.ADDITIONS)}:")
        lines.append(json.dumps({"exempt": entries}))
    return hook.Refusal("\n".join(lines))


def grant(options: argparse.Namespace) -> int:
    import grants

    return say(grants.grant(options.lifetime, options.code, options.session))


def revoke(options: argparse.Namespace) -> int:
    import grants

    return say(grants.revoke_all() if options.all else grants.revoke(options.session))


def install(options: argparse.Namespace) -> int:
    import installer

    names = installer.present_harnesses() if options.harness is None else [options.harness]
    return for_each_harness(installer.install, names, options.project)


def uninstall(options: argparse.Namespace) -> int:
    import installer
    import places

    names = places.HARNESSES if options.harness is None else [options.harness]
    return for_each_harness(installer.uninstall, names, options.project)


def for_each_harness(action: Callable[[str, bool], list[str]], names: Iterable[str], in_project: bool) -> int:
    """A harness that fails does not keep the others from their turn."""
    exit_status = 0
    for name in names:
        try:
            say(*action(name, in_project))
        except (hook.Fault, OSError) as error:
            exit_status = complain(error)
    return exit_status


def status(_: argparse.Namespace) -> int:
    import grants
    import health

    sections = {
        "Consent": grants.consents(),
        "Last gated calls": [grants.describe_entry(entry) for entry in grants.read_log()[-CALLS_IN_STATUS:]],
        "Harnesses": health.report(),
        "Your additions": [describe_additions()],
    }
    for title, lines in sections.items():
        say(f"{title}:", *(f"  {line}" for line in lines or ["none"]))
    return 0


def describe_additions() -> str:
    try:
        hook.Programs()
    except hook.Fault as error:
        return f"BROKEN, so every shell call is refused: {error}"
    return hook.ADDITIONS + ("" if os.path.lexists(hook.ADDITIONS) else " (not there)")


def with_session_joined(arguments: list[str]) -> list[str]:
    """A session id may start with a hyphen, which argparse would take for an option."""
    if "--session" not in arguments[:-1]:
        return arguments
    at = arguments.index("--session")
    return [*arguments[:at], f"--session={arguments[at + 1]}", *arguments[at + 2 :]]


def dispatch(arguments: list[str]) -> int:
    parser = build_parser()
    options = parser.parse_args(with_session_joined(arguments))
    if options.version:
        return say(f"{hook.HOOK} {hook.__version__}")
    if options.explain or not options.action:
        return say(*(str(hook.__doc__) if options.explain else parser.format_help()).splitlines())
    exit_status: int = options.action(options)
    return exit_status


def run(arguments: list[str]) -> int:
    """Carry out one command and return its exit status. A failure is one line that names the cause."""
    try:
        return dispatch(arguments)
    except (hook.Fault, OSError) as error:
        return complain(error)
