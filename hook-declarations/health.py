"""Says where the hook is installed, and proves that it works there."""

from __future__ import annotations

import copy
import json
import os
import subprocess

import entries
from files import Json, read_settings
from places import HARNESSES, Place, extension_path, extension_place, project_folders, project_place, user_place
from switches import switches_off

import block_cloud_instances as hook

PROBE_SECONDS = 10
MANIFEST = "gemini-extension.json"


def probe(command: str) -> str:
    """Pipe a provider call into a command from the settings. Returns what is wrong, or "" if it is refused."""
    call = {"hook_event_name": hook.PROBE_EVENT, "tool_name": "Bash", "tool_input": {"command": "gcloud version"}}
    try:
        done = subprocess.run(
            ["/bin/sh", "-c", command], input=json.dumps(call).encode(), capture_output=True, timeout=PROBE_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"it gave no answer in {PROBE_SECONDS} seconds"
    if done.returncode == 2 and f"{hook.BLOCKED}`gcloud`".encode() in done.stdout:
        return ""
    said = hook.decode(done.stderr, "replace").strip().splitlines()
    return f"exit status {done.returncode} on a provider call" + (f": {said[0]}" if said else "")


def may_probe(command: str, place: Place) -> bool:
    """A project's files may be a stranger's, so no command from them is run but the one that `install` writes."""
    declared = next(entries.own_entries(entries.declaration(place))).command
    return not place.project or command in (declared, declared.replace(f" {entries.options_for(place)}", ""))


def caveats(place: Place) -> list[str]:
    """What else the hook needs in order to run, which no file shows for certain."""
    notes = []
    if place.name == "codex":
        notes.append("Codex skips it until you trust it, with /hooks in Codex")
    if place.project:
        start = f", and start in {place.project} itself" if place.name in ("claude-code", "gemini-cli") else ""
        notes.append(f"It runs only if you trust the project{start}")
    return notes


def has_manifest() -> bool:
    try:
        manifest = read_settings(extension_path(MANIFEST), allow_comments=False)
    except (OSError, ValueError):
        return False
    return manifest.get("name") == hook.HOOK and "version" in manifest


def has_current_extension(settings: Json, place: Place) -> bool:
    try:
        hooks = read_settings(extension_place().path, allow_comments=False)
    except (OSError, ValueError):
        return False
    return hooks == entries.extension_hooks(settings, place) and has_manifest()


def gaps(settings: Json, place: Place) -> list[str]:
    """What an entry that works still lacks."""
    hooks, lacking = entries.hooks_of_event(settings, place), []
    if not all(entries.options_for(place) in own.command for own in entries.own_entries(hooks)):
        lacking.append("show you the line that grants")
    if not entries.selects(entries.own_group(hooks).get("matcher"), entries.all_shell_tools(place)):
        lacking.append("see the shell tools of MCP servers")
    is_geminis = place == user_place("gemini-cli")
    if is_geminis and not has_current_extension(settings, place):
        lacking.append("run in a folder that is not trusted")
    notes = [f"It may not {' or '.join(lacking)}: {place.install_command()} upgrades it"] if lacking else []
    if is_geminis and switches_off(extension_place(), settings):
        notes.append("With its extension off, it does not run in a folder that is not trusted")
    return notes


def breakage(settings: Json, place: Place) -> str:
    hooks = entries.hooks_of_event(settings, place)
    commands = [own.command for own in entries.own_entries(hooks) if may_probe(own.command, place)]
    if fault := next(filter(None, map(probe, commands)), ""):
        return fault
    secured = copy.deepcopy(hooks)
    entries.secure(secured, place, place.harness.shell_tools)
    if secured != hooks:
        return f"its entry may miss calls, fail open or run twice. {place.install_command()} mends that"
    if place == extension_place() and not has_manifest():
        return f"the extension's {MANIFEST} is missing or damaged. {place.install_command()} mends that"
    return ""


def state_of(place: Place) -> str:
    """How the hook does in one place, or "" if it is not there."""
    try:
        settings = read_settings(place.path, place.harness.allows_comments)
        found = list(entries.own_entries(entries.hooks_of_event(settings, place)))
    except (OSError, ValueError) as error:
        return f"unknown, for {place.path} cannot be read: {hook.cause_of(error)}"
    if not found:
        return ""
    if switches := switches_off(place, settings):
        return f"installed in {place.path}, but {', and '.join(switches)}"
    if fault := breakage(settings, place):
        return f"BROKEN in {place.path}: {fault}"
    if not may_probe(found[0].command, place):
        return f"installed in {place.path}, but not tried: its command is not the one that `install` writes"
    notes = [*caveats(place), *gaps(settings, place)]
    return ". ".join([f"installed in {place.path}, and it refuses a provider call", *notes])


def places_of(name: str) -> list[Place]:
    own = [user_place(name), extension_place()] if name == "gemini-cli" else [user_place(name)]
    projects = [project_place(name, folder) for folder in project_folders()]
    return own + [place for place in projects if os.path.realpath(place.path) != os.path.realpath(own[0].path)]


def report() -> list[str]:
    lines = []
    for name in HARNESSES:
        states = [state for state in map(state_of, places_of(name)) if state]
        lines += [f"{name}: {state}" for state in states or ["not installed"]]
    return lines
