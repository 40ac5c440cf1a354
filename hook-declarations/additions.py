"""Finds the mistakes in the operator's own programs.json, so that each gets a message that names it.

The hook loads this on every shell call where that file exists, so it imports nothing that costs time.
"""

from __future__ import annotations

import block_cloud_instances as hook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ROWS: dict[str, type[hook.Row]] = {"providers": hook.Provider, "launchers": hook.Launcher}
LISTS = ("lookups", "filters", "everyday", "data_only", "other_languages")
TYPE_NAMES = {str: "a string", list: "a list of names", dict: "an object", bool: "true or false"}
CHOICES: dict[str, list[Any]] = {
    "runs": [name[3:].replace("_", "-") for name in vars(hook.Launch) if name.startswith("as_")],
    "operands": [0, 1, 2, 3, "any"],
    "items": ["input", "output"],
}


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key would silently drop a setting."""
    value = dict(pairs)
    if len(value) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f'the key "{max(keys, key=keys.count)}" stands twice')
    return value


def parse_settings(text: str) -> dict[str, Any]:
    """The JSON object in a file that people edit. A blank file holds nothing."""
    return hook.json_object(text, unique_keys) if text.strip() else {}


def checked(text: str, programs: hook.Programs) -> dict[str, Any]:
    """The additions in a text. Raises ValueError unless they can be added to the shipped programs."""
    additions = parse_settings(text)
    sections: dict[str, Any] = {"providers": {}, "launchers": {}, "variables": {}, "exempt": []}
    check_fields(additions, {**sections, **dict.fromkeys(LISTS, hook.NO_NAMES)}, "the file")
    check_fields(variables := additions.get("variables", {}), dict.fromkeys(variables, ""), '"variables"')
    for section, row_type in ROWS.items():
        for name, row in additions.get(section, {}).items():
            check_fields(row, fields_of(row_type), f'"{name}"')
    gated = set(programs.gated)
    for name, row in additions.get("providers", {}).items():
        gated.update(check_provider(hook.program_name(name), row, programs))
    for name, row in additions.get("launchers", {}).items():
        name = programs.full_name(name)
        check_against(programs.data["launchers"].get(name), name, row, programs.roles(name))
    for entry in additions.get("exempt", ()):
        check_exemption(entry if isinstance(entry, list) else [entry], gated)
    return additions


def fields_of(row_type: type[hook.Row]) -> dict[str, Any]:
    """The keys that a row may have, each with its default."""
    fields = {key: value for key, value in vars(row_type).items() if not (key.startswith("_") or callable(value))}
    return {**fields, **dict.fromkeys(hook.ROLES if row_type is hook.Launcher else (), "")}


def is_names(value: Any) -> bool:
    return isinstance(value, list) and all(name and isinstance(name, str) for name in value)


def check_fields(row: Any, defaults: dict[str, Any], label: str) -> None:
    """Each field of the row must be known, and of its default's type or one of its choices."""
    if not isinstance(row, dict):
        raise ValueError(f"{label} must be an object")
    for key, value in row.items():
        if key not in defaults:
            raise ValueError(f'{label} has the unknown key "{key}" (known: {", ".join(defaults)})')
        kind = type(defaults[key])
        if key in CHOICES:
            if value not in CHOICES[key]:
                raise ValueError(f'"{key}" of {label} must be one of {CHOICES[key]}'.replace("'", '"'))
        elif type(value) is not kind or (defaults[key] is hook.NO_NAMES and not is_names(value)):
            raise ValueError(f'"{key}" of {label} must be {TYPE_NAMES[kind]}')


def check_provider(name: str, row: dict[str, Any], programs: hook.Programs) -> list[str]:
    """Returns the names that the row gates."""
    shipped = programs.data["providers"].get(name)
    check_against(shipped, name, row, {})
    names = [name, *map(hook.program_name, row.get("names", []) + row.get("shared_names", []))]
    if not (shipped or row.get("provider")) or any(" " in each or not hook.spaced(each).strip() for each in names):
        raise ValueError(f'"{name}" needs a "provider", and names of one word each')
    return names


def check_against(shipped: dict[str, Any] | None, name: str, row: dict[str, Any], roles: dict[str, str]) -> None:
    """A row with a shipped name may add names, options and command words, and change nothing."""
    if shipped is None:
        return
    for key, value in row.items():
        adds_options = key in hook.ROLES and all(roles.get(option, key) == key for option in value.split())
        if not (isinstance(value, list) or key == "commands" or adds_options or shipped.get(key) == value):
            raise ValueError(f'"{key}" of "{name}" contradicts the shipped row, which cannot be changed')


def check_exemption(words: list[str], gated: set[str]) -> None:
    if not (words and is_names(words)):
        raise ValueError('an entry of "exempt" must be a path, or a list of a path and its first words')
    if hook.program_name(words[0]) in gated:
        raise ValueError(f'"{words[0]}" cannot be exempt')
    if not words[0].startswith(("/", "~/")):
        raise ValueError(f'the exempt file "{words[0]}" needs an absolute path')
