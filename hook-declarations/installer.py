"""Puts the hook into a harness's settings, the user's or a project's, and takes it out again."""

from __future__ import annotations

import contextlib
import copy
import json
import os
import shutil
from collections.abc import Callable

import entries
import health
from files import Json, read_settings, read_text, without_comments, write_settings
from places import (
    HARNESSES,
    Place,
    extension_path,
    extension_place,
    is_present,
    project_folders,
    project_place,
    user_place,
)
from switches import switches_off

import block_cloud_instances as hook

PRIVATE_MODE = 0o600
SHARED_MODE = 0o644


def present_harnesses() -> list[str]:
    names = [name for name in HARNESSES if is_present(name)]
    if not names:
        raise hook.Fault(f"no harness is on PATH or has settings here: name one ({', '.join(HARNESSES)})")
    return names


def chosen_place(name: str, in_project: bool) -> Place:
    if name not in HARNESSES:
        raise hook.Fault(f"unknown harness: {name} (known: {', '.join(HARNESSES)})")
    if not in_project:
        return user_place(name)
    if not project_folders():
        raise hook.Fault("your home folder is no project: run that in the project's folder")
    place = project_place(name, project_folders()[-1])
    if os.path.realpath(place.path) == os.path.realpath(user_place(name).path):
        raise hook.Fault(f"{place.path} holds your own settings, not a project's")
    return place


def is_left_empty(place: Place, settings: Json) -> bool:
    """Whether nothing of the user's is left in a file that is the hook's own, or that a project would commit."""
    may_go = bool(place.project) or os.path.basename(place.path).startswith(hook.HOOK)
    text = read_text(place.path)
    return may_go and set(settings) <= {"version"} and text == without_comments(text) and not os.path.islink(place.path)


def change(place: Place, edit: Callable[[Json, Place], None], verb: str) -> bool:
    """Add or remove the hook's entries. Returns whether that changed anything."""
    try:
        before = read_settings(place.path, place.harness.allows_comments)
        settings = copy.deepcopy(before)
        edit(settings, place)
        if settings == before:
            return False
        if is_left_empty(place, settings):
            os.unlink(place.path)
        else:
            write_settings(place.path, settings, SHARED_MODE if place.project else PRIVATE_MODE)
    except (OSError, ValueError) as error:
        advice = f"{verb} this by hand:\n{json.dumps(entries.declaration(place), indent=2)}"
        raise hook.Fault(f"{place.path} is left untouched: {hook.cause_of(error)}", advice) from None
    return True


def write_extension(settings: Json, place: Place) -> bool:
    """Both of its files are the hook's own, and are written anew. Returns whether that changed anything."""
    if health.has_current_extension(settings, place):
        return False
    remove_extension()
    manifest = {"name": hook.HOOK, "version": hook.__version__, "description": "Runs the hook in untrusted folders too"}
    write_settings(extension_place().path, entries.extension_hooks(settings, place), PRIVATE_MODE)
    write_settings(extension_path(health.MANIFEST), manifest, PRIVATE_MODE)
    return True


def remove_extension() -> bool:
    paths = [path for path in (extension_path(health.MANIFEST), extension_place().path) if os.path.lexists(path)]
    for path in paths:
        os.unlink(path)
    with contextlib.suppress(OSError):  # A folder with more in it stays.
        os.rmdir(extension_path("hooks"))
        os.rmdir(extension_path())
    return bool(paths)


def describe_install(place: Place, settings: Json, is_changed: bool) -> str:
    obstacles = switches_off(place, settings)
    if place.project and not shutil.which(hook.HOOK):
        obstacles.append(f"{hook.HOOK} is not on PATH, and until it is, every shell call in the project is refused")
    outlook = f"But {', and '.join(obstacles)}" if obstacles else "It holds from the harness's next session"
    done = f"{'Installed' if is_changed else 'Already'} in {place.path}"
    return ". ".join([done, outlook, *health.caveats(place)]) + "."


def install(name: str, in_project: bool) -> list[str]:
    place = chosen_place(name, in_project)
    is_changed = change(place, entries.add, "Add")
    settings = read_settings(place.path)
    lines = [describe_install(place, settings, is_changed)]
    if place == user_place("gemini-cli"):
        is_changed = write_extension(settings, place)
        lines.append(f"For folders that are not trusted: {describe_install(extension_place(), settings, is_changed)}")
    return lines


def uninstall(name: str, in_project: bool) -> list[str]:
    place = chosen_place(name, in_project)
    is_changed = change(place, entries.remove, "Remove")
    lines = [f"Removed from {place.path}." if is_changed else f"Not installed in {place.path}."]
    if place == user_place("gemini-cli") and remove_extension():
        lines.append(f"Removed the extension {extension_path()}.")
    return lines + [f"It is still in {other.path}." for other in health.places_of(name) if holds_entry(other)]


def holds_entry(place: Place) -> bool:
    try:
        return bool(list(entries.own_entries(read_settings(place.path))))
    except (OSError, ValueError):
        return False
