"""The end of a refusal without Tama: what the operator may allow, and the line that he types for it.

The hook loads this only for such a refusal. No verdict depends on it.
"""

from __future__ import annotations

import os
import shlex
import sys

import block_cloud_instances as hook

CODE_LENGTH = 8
TAMA_IS_ABSENT = "Tama is absent from this session, so record nothing yourself."
ASK = "Ask the operator to type the line below, and wait. Then retry the same command, and take no other route."
LONGER = "A time such as 30m, or session, in place of once allows every provider call for that long."


def from_home(path: str) -> str:
    home = os.path.expanduser("~/")
    return "~/" + path[len(home) :] if path.startswith(home) else path


def own_command() -> list[str]:
    """The words that start this very hook from any folder, whatever PATH holds."""
    path = os.path.abspath(sys.argv[0])
    # pip writes the interpreter into the launcher's #! line as it is, and a space there breaks the line.
    return [path] if os.path.basename(path) == hook.HOOK and " " not in sys.executable else [sys.executable, path]


def is_on_path() -> bool:
    """Whether the bare name starts this very hook."""
    paths = (os.path.join(folder, hook.HOOK) for folder in os.get_exec_path())
    first = next((path for path in paths if os.access(path, os.X_OK)), "")
    return os.path.isabs(first) and os.path.realpath(first) == os.path.realpath(own_command()[0])


def quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"


def typed_line(arguments: list[str], harness: str) -> str:
    """A call of this hook as one short line that is safe to show, and that a shell reads back as it was meant."""
    # Codex runs a ! line in a login shell, which may have another PATH.
    paths = [hook.HOOK] if is_on_path() and harness != "codex" else map(from_home, own_command())
    program = ["~/" + quoted(path[2:]) if path.startswith("~/") else quoted(path) for path in paths]
    line = " ".join([*program, *map(quoted, arguments)])
    return f"command {line}" if harness == "copilot-cli" and line.startswith("/") else line  # Not a slash command.


def with_offer(reason: str, request: hook.Request, is_logged: bool, harness: str) -> hook.Refusal:
    """A code is looked up in the log, so a refusal that is not there is named by its session."""
    subject = [request.digest[:CODE_LENGTH]] if is_logged else ["--session", request.session]
    calls = hook.printable(f"`{request.calls}` in {from_home(request.folder)}")
    offer = f"To allow {calls} once:\n! {typed_line(['grant', 'once', *subject], harness)}"
    if harness:  # Gemini CLI appends the hook's name to a notice, so the line to type must not be its last.
        return hook.Refusal(f"{reason}\n{ASK}\n{LONGER} {offer}", f"The agent needs your consent. {offer}\n{LONGER}")
    return hook.Refusal(f"{reason}\n{TAMA_IS_ABSENT} {ASK}\n{LONGER} {offer}")
