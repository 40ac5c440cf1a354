"""Puts the hook into a harness's settings, takes it out again, and proves that it works there.

Each harness is a JSON file in this folder, in the harness's own format, that names the hook by its bare name.
"""

from __future__ import annotations

import copy
import json
import os
import re
import shlex
import stat
import subprocess
from collections.abc import Iterator
from typing import Any, NamedTuple

from files import replace_file

import block_cloud_instances as hook

Json = dict[str, Any]


class Harness(NamedTuple):
    variable: str  # Moves the settings...
    default: str  # ...from this folder.
    file: str
    caveat: str = ""


HARNESSES = {
    "claude-code": Harness("CLAUDE_CONFIG_DIR", "~/.claude", "settings.json"),
    "codex": Harness("CODEX_HOME", "~/.codex", "hooks.json", "Codex skips it until you trust it, with /hooks in Codex"),
    "gemini-cli": Harness("GEMINI_CLI_HOME", "~", ".gemini/settings.json"),
    "copilot-cli": Harness("COPILOT_HOME", "~/.copilot", f"hooks/{hook.HOOK}.json"),
}
COMMAND_KEYS = ("command", "bash")
SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\])+""")


def settings_path(name: str) -> str:
    if name not in HARNESSES:
        raise hook.Fault(f"unknown harness: {name} (known: {', '.join(HARNESSES)})")
    harness = HARNESSES[name]
    folder = os.path.expanduser(os.environ.get(harness.variable) or harness.default)
    return os.path.abspath(os.path.join(folder, harness.file))


# What is ours in a settings file


def declaration(name: str) -> Json:
    """A harness's declaration, with the paths of this installation in it."""
    with open(os.path.join(os.path.dirname(__file__), f"{name}.json"), encoding="utf-8") as file:
        declared: Json = json.load(file)
    point_here(declared)
    if "permissions" in declared:
        declared["permissions"]["deny"] = [edit_rule(hook.own_folder(variable)) for variable in hook.OWN_FOLDERS]
    return declared


def edit_rule(folder: str) -> str:
    """Claude Code's rule for a folder: a gitignore pattern that starts with ~/ or, from the root, with //."""
    home = os.path.expanduser("~/")
    pattern = "~/" + folder[len(home) :] if folder.startswith(home) else "/" + folder
    return "Edit(" + "".join("\\" + char if char in "\\*?[]" else char for char in pattern) + "/**)"


def is_own_rule(rule: Any) -> bool:
    return rule in [edit_rule(hook.own_folder(variable)) for variable in hook.OWN_FOLDERS] or rule in [
        f"Edit({base}/{hook.HOOK}/**)" for base in hook.OWN_FOLDERS.values()
    ]


def own_span(command: Any) -> tuple[int, int] | None:
    """Where a command names the hook, by itself or under Python, if it starts it. A mention is somebody else's."""
    if not isinstance(command, str):
        return None
    words = list(SHELL_WORD.finditer(command))
    while words and hook.is_assignment(words[0][0]):
        del words[0]
    names = [hook.program_name(word[0].strip("'\"")) for word in words]
    at = 1 if names and names[0].startswith(("python", "pypy")) else 0
    has_arguments = any(word[0] != "||" and ">" not in word[0] for word in words[at + 1 : at + 2])
    is_hook = len(names) > at and names[at] in hook.HOOK_NAMES and not has_arguments
    return (words[0].start(), words[at].end()) if is_hook else None


def own_hooks(node: Any, holder: list[Any] | None = None) -> Iterator[tuple[Json, str, list[Any]]]:
    """Each entry that starts the hook, with the key of its command and the list that holds it."""
    if isinstance(node, list):
        for child in list(node):
            yield from own_hooks(child, node)
    elif isinstance(node, dict):
        key = next((key for key in COMMAND_KEYS if own_span(node.get(key))), None)
        if key and holder is not None:
            yield node, key, holder
        elif "hooks" in node:
            events = node["hooks"]
            yield from own_hooks(list(events.values()) if isinstance(events, dict) else events)


# Changing settings


def declared_lists(declared: Json) -> Iterator[tuple[str, str, list[Any]]]:
    """The lists that a declaration adds to, as (section, key, entries): ("hooks", "PreToolUse", [...])."""
    for section, value in declared.items():
        if isinstance(value, dict):
            yield from ((section, key, entries) for key, entries in value.items())


def list_in(settings: Json, section: str, key: str) -> list[Any]:
    if not isinstance(settings.setdefault(section, {}), dict):
        raise ValueError(f'"{section}" is not an object')
    entries = settings[section].setdefault(key, [])
    if not isinstance(entries, list):
        raise ValueError(f'"{key}" in "{section}" is not a list')
    return entries


def without_own(entries: list[Any]) -> list[Any]:
    """The entries of one list but ours. A group that held somebody else's hook too keeps that one."""
    kept = []
    for entry in copy.deepcopy(entries):
        holder = [entry]
        found = list(own_hooks(holder))
        for own, _, siblings in found:
            siblings.remove(own)
        if holder and not is_own_rule(entry) and not (found and not entry["hooks"]):
            kept.append(entry)
    return kept


def covers(matcher: Any, declared: str) -> bool:
    """Whether a matcher selects every tool that the declared one does."""
    try:
        return matcher in (None, "", "*") or all(re.fullmatch(matcher, tool) for tool in re.findall(r"\w+", declared))
    except (re.error, TypeError):
        return False


def secure_hook(entries: list[Any], declared: Json) -> None:
    """Leave one entry that sees every shell call and fails closed. Whatever else the operator set on it stays."""
    (wanted, key, _), found = next(own_hooks([declared])), list(own_hooks(entries))
    entry = copy.deepcopy(found[0][0] if found else wanted)
    entry = {**wanted, **{name: value for name, value in entry.items() if name not in ("if", "async")}}
    entry.update({name: wanted[name] for name in ("type", "onFailure") if name in wanted})
    for name in ("timeout", "timeoutSec"):  # The hook's own deadline must come first.
        if name in wanted and not (isinstance(entry[name], (int, float)) and entry[name] >= wanted[name]):
            entry[name] = wanted[name]
    if " || " in wanted[key] and " || " not in entry[key]:
        entry[key] += wanted[key][wanted[key].rindex(" || ") :]
    group: Json = next((each for each in entries if list(own_hooks([each]))), {})
    if len(found) == 1 and covers(group.get("matcher"), declared["matcher"]):
        found[0][0].clear()
        found[0][0].update(entry)
    else:  # A second entry would find a single use already spent.
        new = {**declared, "hooks": [entry]} if "hooks" in declared else {**entry, "matcher": declared["matcher"]}
        entries[:] = [*without_own(entries), new]


def point_here(settings: Any) -> None:
    """Make each of the hook's entries start this installation."""
    for entry, key, _ in own_hooks(settings):
        start, end = own_span(entry[key]) or (0, 0)
        entry[key] = entry[key][:start] + shlex.join(hook.own_command()) + entry[key][end:]


def add(settings: Json, declared: Json) -> None:
    for key, value in declared.items():
        settings.setdefault(key, {} if isinstance(value, dict) else value)
    for section, key, ours in declared_lists(declared):
        entries = list_in(settings, section, key)
        if section == "hooks":
            secure_hook(entries, ours[0])
            point_here(entries)
        else:
            entries += [rule for rule in ours if rule not in entries]


def remove(settings: Json, declared: Json) -> None:
    for section, key, _ in declared_lists(declared):
        entries = list_in(copy.deepcopy(settings), section, key)
        if (kept := without_own(entries)) != entries:
            settings[section][key] = kept
            if not kept:
                del settings[section][key]
            if not settings[section]:
                del settings[section]


def read_settings(path: str) -> tuple[Json, str]:
    """The settings and their text. A file that is missing or blank holds none."""
    text = hook.read_file(path)[0].decode() if os.path.exists(path) else ""
    return hook.parse_settings(text.removeprefix("\ufeff")), text


def write_settings(path: str, settings: Json, old_text: str) -> None:
    """Replace the file that the path leads to, keeping its mode, owner, indentation and line ends."""
    target = os.path.realpath(path)
    indents = [line[: len(line) - len(line.lstrip())] for line in old_text.splitlines() if line.lstrip()[:1] == '"']
    text = json.dumps(settings, indent=next(filter(None, indents), "  "), ensure_ascii=False, allow_nan=False) + "\n"
    text = text.encode("utf-8", "backslashreplace").decode().replace("\n", "\r\n" if "\r\n" in old_text else "\n")
    old = os.stat(target) if os.path.exists(target) else None
    os.makedirs(os.path.dirname(target), exist_ok=True)
    replace_file(target, text, stat.S_IMODE(old.st_mode) if old else 0o600)
    if old and os.geteuid() == 0:
        os.chown(target, old.st_uid, old.st_gid)


def change(name: str, adding: bool) -> bool:
    """Add or remove the hook's entries. Returns whether that changed anything."""
    path, declared = settings_path(name), declaration(name)
    try:
        before, text = read_settings(path)
        settings = copy.deepcopy(before)
        (add if adding else remove)(settings, declared)
        if settings == before:
            return False
        if os.path.basename(path).startswith(hook.HOOK) and set(settings) <= {"version"} and not os.path.islink(path):
            os.unlink(path)  # The file is the hook's own, and nothing else is in it.
        else:
            write_settings(path, settings, text)
    except (OSError, ValueError) as error:
        advice = f"{'Add' if adding else 'Remove'} this by hand:\n{json.dumps(declared, indent=2)}"
        raise hook.Fault(f"{path} is left untouched: {hook.cause_of(error)}", advice) from None
    return True


def install(name: str) -> str:
    path = settings_path(name)
    done = "Installed in" if change(name, adding=True) else "Already in"
    off = "Those settings switch it off" if is_switched_off(read_settings(path)[0]) else ""
    notes = [off or "It holds from the harness's next session", HARNESSES[name].caveat]
    return f"{done} {hook.printable(path)}. " + " ".join(f"{note}." for note in notes if note)


def uninstall(name: str) -> str:
    path = hook.printable(settings_path(name))
    return f"Removed from {path}." if change(name, False) else f"Not installed in {path}."


# Proving that it works


def probe(command: str) -> str:
    """Pipe a provider call into a command from the settings. Returns what is wrong, or "" if it is refused."""
    call = {"hook_event_name": hook.PROBE_EVENT, "tool_name": "Bash", "tool_input": {"command": "gcloud version"}}
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", command], input=json.dumps(call).encode(), capture_output=True, timeout=10
        )
    except subprocess.TimeoutExpired:
        return "it gave no answer in 10 seconds"
    if done.returncode == 2 and f"{hook.BLOCKED}`gcloud`".encode() in done.stdout:
        return ""
    said = hook.decode(done.stderr, "replace").strip().splitlines()
    return f"exit status {done.returncode} on a provider call" + (f": {said[0]}" if said else "")


def is_switched_off(settings: Json) -> bool:
    """Whether the settings turn all hooks off, or ours by its name or command."""
    config = settings["hooksConfig"] if isinstance(settings.get("hooksConfig"), dict) else {}
    disabled = config["disabled"] if isinstance(config.get("disabled"), list) else []
    is_listed = any(entry.get("name", entry[key]) in disabled for entry, key, _ in own_hooks(settings))
    return is_listed or settings.get("disableAllHooks") is True or config.get("enabled") is False


def state_of(name: str) -> str:
    path = settings_path(name)
    try:
        settings = read_settings(path)[0]
        section, event, declared = next(declared_lists(declaration(name)))
        entries = list_in(settings, section, event)
    except (OSError, ValueError) as error:
        return f"unknown, for {path} cannot be read: {hook.cause_of(error)}"
    commands = [entry[key] for entry, key, _ in own_hooks(entries)]
    if not commands:
        return "not installed"
    if is_switched_off(settings):
        return f"installed, but {path} switches it off"
    if fault := next(filter(None, map(probe, commands)), ""):
        return f"BROKEN in {path}: {fault}"
    secure_hook(secured := copy.deepcopy(entries), declared[0])
    if secured != entries:
        return f"BROKEN in {path}: its entry may miss calls, fail open or run twice. `install {name}` mends that"
    caveat = HARNESSES[name].caveat
    return f"installed in {path}, and it refuses a provider call" + (f". {caveat}" if caveat else "")


def report() -> list[str]:
    return [f"{name}: {state_of(name)}" for name in HARNESSES]
