"""Finds, adds, mends and removes the hook's entries in settings that are already read.

Each harness's declaration is a JSON file in this folder, in the harness's own format, with the hook's bare name.
"""

from __future__ import annotations

import copy
import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from files import Json
from offer import from_home, own_command
from places import Place

import block_cloud_instances as hook

COMMAND_KEYS = ("command", "bash")
SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\\.|[^\s'"\\])+""")
OWN_OPTIONS = re.compile(r"(?:\s+--harness\s+[\w-]+(?:\s+--project)?)?")
AFTER_THE_CALL = re.compile(r"\s*(?:$|\|\||[0-9&]?>)")


class OwnEntry(NamedTuple):
    fields: Json
    key: str  # Of its command.
    siblings: list[Any]  # The list that holds it.

    @property
    def command(self) -> str:
        return str(self.fields[self.key])


# What is ours


def own_span(command: Any) -> tuple[int, int] | None:
    """Where a command starts the hook, by itself or under Python, with its options. A mention is somebody else's."""
    if not isinstance(command, str):
        return None
    words = list(SHELL_WORD.finditer(command))
    while words and hook.is_assignment(words[0][0]):
        del words[0]
    names = [hook.program_name(word[0].strip("'\"")) for word in words]
    at = 1 if names and names[0].startswith(("python", "pypy")) else 0
    if len(names) <= at or names[at] not in hook.HOOK_NAMES:
        return None
    options = OWN_OPTIONS.match(command, words[at].end())
    return (words[0].start(), options.end()) if options and AFTER_THE_CALL.match(command, options.end()) else None


def own_entries(node: Any, holder: list[Any] | None = None) -> Iterator[OwnEntry]:
    if isinstance(node, list):
        for child in list(node):
            yield from own_entries(child, node)
    elif isinstance(node, dict):
        key = next((key for key in COMMAND_KEYS if own_span(node.get(key))), None)
        if key and holder is not None:
            yield OwnEntry(node, key, holder)
        elif "hooks" in node:
            events = node["hooks"]
            yield from own_entries(list(events.values()) if isinstance(events, dict) else events)


def own_group(entries: list[Any]) -> Json:
    """What holds the matcher of our first entry: its group, or in Copilot CLI the entry itself."""
    return next((each for each in entries if list(own_entries([each]))), {})


def edit_rule(folder: str) -> str:
    """Claude Code's rule for a folder: a gitignore pattern that starts with ~/ or, from the root, with //."""
    short = from_home(folder)
    pattern = short if short.startswith("~/") else "/" + folder
    return "Edit(" + re.sub(r"[\\*?[\]]", r"\\\g<0>", pattern) + "/**)"


def local_rules() -> list[str]:
    return [edit_rule(hook.own_folder(variable)) for variable in hook.OWN_FOLDERS]


def is_own_rule(rule: Any) -> bool:
    return rule in local_rules() or rule in [f"Edit({base}/{hook.HOOK}/**)" for base in hook.OWN_FOLDERS.values()]


# What a place should hold


def options_for(place: Place) -> str:
    """--project tells a project's entry from the user's, so that both can admit the one call of a single use."""
    return f"--harness {place.name} --project" if place.project else f"--harness {place.name}"


def point_here(settings: Any, place: Place) -> None:
    """Make each of our entries start this installation or, since a project is shared, the one on PATH."""
    call = f"{hook.HOOK if place.project else shlex.join(own_command())} {options_for(place)}"
    for own in own_entries(settings):
        start, end = own_span(own.command) or (0, 0)
        own.fields[own.key] = own.command[:start] + call + own.command[end:]


def declaration(place: Place) -> Json:
    with open(os.path.join(os.path.dirname(__file__), f"{place.name}.json"), encoding="utf-8") as file:
        declared: Json = json.load(file)
    point_here(declared, place)
    if "permissions" in declared and not place.project:
        declared["permissions"]["deny"] = local_rules()
    return declared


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


def hooks_of_event(settings: Json, place: Place) -> list[Any]:
    """All hooks, ours or not, that run before a tool call."""
    (event,) = declaration(place)["hooks"]
    return list_in(settings, "hooks", event)


def all_shell_tools(place: Place) -> list[str]:
    """The harness's own shell tools, and one MCP tool of each name that the hook takes for a shell."""
    of_mcp = [place.harness.mcp_prefix + name for name in hook.SHELL_TOOLS if name.isidentifier()]
    return [*place.harness.shell_tools, *of_mcp]


def selects(matcher: Any, tools: Iterable[str]) -> bool:
    try:
        return matcher in (None, "", "*") or all(re.fullmatch(matcher, tool) for tool in tools)
    except (re.error, TypeError):
        return False


# Changing settings


def without_own(entries: list[Any]) -> list[Any]:
    """The entries of one list but ours. A group that held somebody else's hook too keeps that one."""
    kept = []
    for entry in copy.deepcopy(entries):
        holder = [entry]
        found = list(own_entries(holder))
        for own in found:
            own.siblings.remove(own.fields)
        if holder and not is_own_rule(entry) and not (found and not entry["hooks"]):
            kept.append(entry)
    return kept


def failing_closed(fields: Json, wanted: OwnEntry) -> Json:
    """An entry that is waited for, sees each call and refuses when broken. What else the operator set on it stays."""
    entry = {name: value for name, value in wanted.fields.items() if name != "name"}
    entry.update({name: value for name, value in fields.items() if name not in ("if", "async")})
    entry.update({name: wanted.fields[name] for name in ("type", "onFailure") if name in wanted.fields})
    for name in wanted.fields.keys() & {"timeout", "timeoutSec"}:  # The hook's own deadline must come first.
        if not (isinstance(entry[name], (int, float)) and entry[name] >= wanted.fields[name]):
            entry[name] = wanted.fields[name]
    if " || " in wanted.command and " || " not in entry[wanted.key]:
        entry[wanted.key] += wanted.command[wanted.command.rindex(" || ") :]
    return entry


def secure(entries: list[Any], place: Place, tools: Iterable[str]) -> None:
    """Leave one entry of ours, which selects these tools and fails closed."""
    (declared,) = hooks_of_event(declaration(place), place)
    wanted, found, group = next(own_entries([declared])), list(own_entries(entries)), own_group(entries)
    entry = failing_closed(found[0].fields if found else {}, wanted)
    is_selecting, is_shared = selects(group.get("matcher"), tools), bool(found and without_own([group]))
    # Codex trusts a hook by its position, so the entry is mended where it stands unless that would touch another.
    if len(found) == 1 and (is_selecting or not is_shared):
        found[0].fields.clear()
        found[0].fields.update(entry)
        if not is_selecting:
            group["matcher"] = declared["matcher"]
    else:
        new = {**declared, "hooks": [entry]} if "hooks" in declared else {**entry, "matcher": declared["matcher"]}
        entries[:] = [*without_own(entries), new]


def add(settings: Json, place: Place) -> None:
    declared = declaration(place)
    for key, value in declared.items():
        settings.setdefault(key, {} if isinstance(value, dict) else value)
    for section, key, ours in declared_lists(declared):
        entries = list_in(settings, section, key)
        if section == "hooks":
            secure(entries, place, all_shell_tools(place))
            point_here(entries, place)
            if name := next(own_entries(ours)).fields.get("name"):  # Without one, Gemini CLI shows the whole command.
                next(own_entries(entries)).fields.setdefault("name", name)
        else:
            entries += [rule for rule in ours if rule not in entries]


def remove(settings: Json, place: Place) -> None:
    for section, key, _ in declared_lists(declaration(place)):
        entries = list_in(copy.deepcopy(settings), section, key)
        if (kept := without_own(entries)) != entries:
            settings[section][key] = kept
            if not kept:
                del settings[section][key]
            if not settings[section]:
                del settings[section]


def extension_hooks(settings: Json, place: Place) -> Json:
    """Our entry in Gemini CLI's settings, for its extension. Gemini CLI runs two entries that are alike only once."""
    declared = declaration(place)
    hooks_of_event(declared, place)[0]["hooks"] = [own.fields for own in own_entries(hooks_of_event(settings, place))]
    return declared
