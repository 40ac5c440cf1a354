"""The shipped programs.json is sound. The hook trusts it, and has only the operator's additions checked."""

import json
import re

import pytest
from support import ROOT, findings, load_cases

import block_cloud_instances as hook

additions = hook.operators_module("additions")
DATA = json.loads((ROOT / "programs.json").read_text(encoding="utf-8"), object_pairs_hook=additions.unique_keys)
ROW_TYPES = {
    "providers": hook.Provider,
    "launchers": hook.Launcher,
    "task_formats": hook.TaskFormat,
    "languages": hook.Language,
}
LISTS = (*additions.LISTS, "exempt", "copiers", "folder_makers", "foreign_folders", "idle")
PATTERNS = ("runs_text", "code_tokens", "messages", "starters")
PATTERN_FIELDS = (
    *("rewrites", "statement", "meanings", "reference", "even_dry", "file_needs"),
    *("starts", "ignored", "strings", "imports"),
)
each_row = pytest.mark.parametrize(("section", "name"), [(each, name) for each in ROW_TYPES for name in DATA[each]])


def repeated(items):
    return sorted({item for item in items if items.count(item) > 1})


def test_sections():
    assert set(DATA) == {*ROW_TYPES, *LISTS, *PATTERNS, "variables"}
    assert all(additions.is_names(DATA[name]) and not repeated(DATA[name]) for name in LISTS)
    assert all(isinstance(value, str) for value in DATA["variables"].values())
    assert not any(re.search(DATA[name], "") for name in PATTERNS)


@each_row
def test_row(section, name):
    row, roles = DATA[section][name], hook.ROLES if section == "launchers" else ()
    fields = additions.fields_of(ROW_TYPES[section])
    endings = {key: [end for end in row[key] if end != ""] for key in ("include_ends", "modules") if key in row}
    additions.check_fields({**row, **endings}, fields, name)  # What follows a name in a path may be nothing.
    assert repeated([option for role in roles for option in row.get(role, "").split()]) == []
    assert row.get("format", "package.json") in DATA["task_formats"]
    assert row.get("language", "python") in DATA["languages"]
    for field in set(PATTERN_FIELDS) & set(row):
        for pattern in [row[field]] if isinstance(row[field], str) else row[field]:
            compiled = re.compile(pattern.replace("STRING", hook.STRING))
            if field == "rewrites":
                compiled.sub(row[field][pattern], "")  # Raises if the replacement names a group that is not there.


def test_each_name_has_one_row():
    rows = [*DATA["providers"].items(), *DATA["launchers"].items()]
    names = [each for name, row in rows for each in (name, *row.get("names", ()), *row.get("shared_names", ()))]
    assert repeated(names) == []
    assert [name for name in names if name != name.lower()] == []


@pytest.mark.parametrize("name", DATA["providers"])
def test_provider_has_an_owner_and_command_words(name):
    row = DATA["providers"][name]
    assert row["provider"] and row["commands"] and not repeated(row["commands"].split())


@pytest.mark.parametrize("name", DATA["task_formats"])
def test_format_says_only_what_a_statement_can_hold(name):
    row = DATA["task_formats"][name]
    groups = {group for pattern in row.get("meanings", ()) for group in re.compile(pattern).groupindex}
    assert groups <= set(additions.fields_of(hook.Statement))
    assert row.get("search", "here") in ("here", "nearest", "all")
    assert row.get("arguments", "") in ("", "parameters", "appended")


def test_every_launcher_row_is_reached_by_a_refused_case(monkeypatch, copy_of):
    reached, launches = set(), hook.launches
    monkeypatch.setattr(hook, "launches", lambda row, *rest: reached.add(row.name) or launches(row, *rest))
    for case in load_cases():
        if case.verdict == "refuse":
            findings(case.command, copy_of(case.project))
    assert sorted(set(DATA["launchers"]) - reached) == []
