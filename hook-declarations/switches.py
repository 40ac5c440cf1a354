"""Finds the user's, project and local settings that switch an installed hook off in the working directory.

A switch is reported even if settings of higher rank undo it, so the hook is never said to work where it does not.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from entries import hooks_of_event, own_entries
from files import STRING, Json, read_settings, read_text
from places import Place, extension_place, project_folders, user_path

import block_cloud_instances as hook

Test = Callable[[str], str]  # Takes a file's path. Says what the file does to the hook, or "" if nothing.

OFF = "switches it off"
CLAUDES_FILES = (".claude/settings.json", ".claude/settings.local.json")
COPILOTS_FILES = (".github/copilot/settings.json", ".github/copilot/settings.local.json", *CLAUDES_FILES)
TOML_PART = rf"[\w-]+|{STRING}|'[^']*'"
TOML_KEY = rf"(?:{TOML_PART})(?:[ \t]*\.[ \t]*(?:{TOML_PART}))*"
TOML_TOKEN = re.compile(
    rf"""\#.*|"{{3}}[\s\S]*?"{{3}}|'{{3}}[\s\S]*?'{{3}}
    |^[ \t]*\[+[ \t]*(?P<table>{TOML_KEY})[ \t]*\]
    |(?P<key>{TOML_KEY})[ \t]*=[ \t]*(?P<value>false|\{{)?
    |{TOML_PART}|[{{}}]""",
    re.MULTILINE | re.VERBOSE,
)


def switches_off(place: Place, settings: Json) -> list[str]:
    """A clause for each file that keeps the entry in these settings from running, or that cannot be read."""
    clauses = []
    for path, test in FINDERS[place.name](place, settings):
        try:
            effect = test(path)
        except (OSError, ValueError) as error:
            effect = f"may switch it off, and cannot be read: {hook.cause_of(error)}"
        if effect:
            clauses.append(f"{path} {effect}")
    return list(dict.fromkeys(clauses))


def in_project(*files: str) -> list[str]:
    return [os.path.join(folder, file) for folder in project_folders() for file in files]


def lookup(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def list_at(value: Any, *keys: str) -> list[Any]:
    found = lookup(value, *keys)
    return found if isinstance(found, list) else []


# Claude Code and Copilot CLI


def disables_all(path: str) -> str:
    return OFF if read_settings(path).get("disableAllHooks") is True else ""


def disables_some(path: str) -> str:
    """Copilot CLI lists a disabled hook by a hash that it does not document."""
    return 'may switch it off, with "disabledHooks"' if read_settings(path).get("disabledHooks") else ""


def of_claude_code(place: Place, _: Json) -> Iterator[tuple[str, Test]]:
    for path in (user_path(place.name, "settings.json"), *in_project(*CLAUDES_FILES)):
        yield path, disables_all


def of_copilot_cli(place: Place, _: Json) -> Iterator[tuple[str, Test]]:
    users = [user_path(place.name, file) for file in ("settings.json", "config.json")]
    for path in (place.path, *users, *in_project(*COPILOTS_FILES)):
        yield path, lambda path: disables_all(path) or disables_some(path)


# Codex


def false_keys(toml: str) -> Iterator[list[str]]:
    """The full key of each `false` in a TOML file. Before Python 3.11 there is no tomllib."""
    tables: list[list[str]] = [[]]  # The key of the last header, and of each inline table that is open.
    for token in TOML_TOKEN.finditer(toml):
        key = [part.strip("\"'") for part in re.findall(TOML_PART, token["table"] or token["key"] or "")]
        if token["table"]:
            tables = [key]
        elif token["value"] == "false":
            yield [*tables[-1], *key]
        elif token[0].endswith("{") and not token[0].startswith("#"):
            tables.append([*tables[-1], *key])
        elif token[0] == "}" and len(tables) > 1:
            tables.pop()


def of_codex(place: Place, settings: Json) -> Iterator[tuple[str, Test]]:
    switches = [["features", "hooks"], ["features", "codex_hooks"]]
    for position, group in enumerate(hooks_of_event(settings, place)):
        for own in own_entries([group]):
            for file in (place.path, os.path.realpath(place.path)):
                name = f"{file}:pre_tool_use:{position}:{own.siblings.index(own.fields)}"
                switches.append(["hooks", "state", name, "enabled"])

    def test(path: str) -> str:
        keys = (key[2:] if key[0] == "profiles" else key for key in false_keys(read_text(path)))
        return OFF if any(key in switches for key in keys) else ""

    for path in (user_path(place.name, "config.toml"), *in_project(".codex/config.toml")):
        yield path, test


# Gemini CLI


def bars_extensions(path: str) -> str:
    """An extension that `gemini extensions install` did not fetch is on no list of allowed ones."""
    settings = read_settings(path)
    is_barred = lookup(settings, "admin", "extensions", "enabled") is False
    return OFF if is_barred or list_at(settings, "security", "allowedExtensions") else ""


def disables_extension(path: str) -> str:
    """A rule is a folder, with ! before it to disable and * after it for all below. The last that fits decides."""
    effect = ""
    for rule in map(str, list_at(read_settings(path), hook.HOOK, "overrides")):
        pattern = ".*".join(map(re.escape, rule.removeprefix("!").split("*")))
        if re.fullmatch(pattern, os.path.join(os.getcwd(), "")):
            effect = OFF if rule.startswith("!") else ""
    return effect


def of_gemini_cli(place: Place, settings: Json) -> Iterator[tuple[str, Test]]:
    names = [own.fields.get("name") or own.command for own in own_entries(settings)]

    def test(path: str) -> str:
        config = read_settings(path).get("hooksConfig")
        is_listed = any(name in list_at(config, "disabled") for name in names)
        return OFF if is_listed or lookup(config, "enabled") is False else ""

    is_extension = place == extension_place()
    for path in (user_path(place.name, "settings.json"), *in_project(".gemini/settings.json")):
        yield path, test
        if is_extension:
            yield path, bars_extensions
    if is_extension:
        yield user_path(place.name, "extensions", "extension-enablement.json"), disables_extension


FINDERS = {"claude-code": of_claude_code, "codex": of_codex, "gemini-cli": of_gemini_cli, "copilot-cli": of_copilot_cli}
