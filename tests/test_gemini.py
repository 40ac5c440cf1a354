"""What only Gemini CLI has: comments in its settings, and the hook's extension."""

import json

import pytest
from consent import EXTENSION, SETTINGS, WORKS, install_first_format, status_of
from hypothesis import given, settings
from hypothesis import strategies as st
from support import write

from block_cloud_instances import operators_module

FILES = vars(operators_module("files"))
COMMENTED = """\
// My settings.
{
  /* The look,
     in "two" lines. */
  "ui": {
    "theme": "http://not/*a*/comment" // Dark.
  },

  // Mine first.
  "hooks": {
    "BeforeTool": [
      {
        "matcher": "write_file", // Only writes.
        "hooks": []
      } // The last one.
    ]
  }
} // The end.
"""
VALUES = st.recursive(
    st.one_of(st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False), st.text('a/*"\\\n,é')),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab/", max_size=2), inner, max_size=3),
    max_leaves=8,
)
OBJECTS = st.dictionaries(st.sampled_from("abc"), VALUES)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_comments_stay_where_they_were(hook, line_end):
    original = COMMENTED.replace("\n", line_end).encode()
    path = write(hook.home / SETTINGS["gemini-cli"], original)
    hook.says("install", "gemini-cli")
    assert "      }, // The last one.\n      {\n" in path.read_text()
    assert status_of(hook, "gemini-cli").count(WORKS) == 2
    hook.says("uninstall", "gemini-cli")
    assert path.read_bytes() == original


def test_comment_inside_our_entry_outlives_it(hook):
    path = install_first_format(hook, "gemini-cli")
    path.write_text(path.read_text().replace('"command",', '"command", // By hand.'))
    assert WORKS in status_of(hook, "gemini-cli")
    hook.says("install", "gemini-cli")
    assert '"command", // By hand.' in path.read_text()
    hook.says("uninstall", "gemini-cli")
    assert path.read_text() == "{} // By hand.\n"


@settings(deadline=None)
@given(old=OBJECTS, new=OBJECTS, data=st.data())
def test_any_change_keeps_every_comment(old, new, data):
    pieces = ["", *(token[0] for token in FILES["TOKEN"].finditer(json.dumps(old)))]
    forms = st.sampled_from(["", " ", '// <{}> */ "\n', "\n/* <{}>\n// */", "/*<{}>*/"])
    comments = [data.draw(forms).format(number) for number in range(len(pieces))]
    text = FILES["rewritten"]("".join(map(str.__add__, pieces, comments)), new)
    assert json.loads(FILES["without_comments"](text)) == new
    kept = [token[0] for token in FILES["TOKEN"].finditer(text) if token["comment"]]
    assert kept == [comment.strip() for comment in comments if comment.strip()]


def test_extension_has_the_very_entry_of_the_settings(hook):
    hook.says("install", "gemini-cli")
    path = hook.home / SETTINGS["gemini-cli"]
    path.write_text(path.read_text().replace(hook.argv[0], f"A=b {hook.argv[0]}"))
    assert "`install gemini-cli` upgrades it" in status_of(hook, "gemini-cli")
    hook.says("install", "gemini-cli")
    assert (hook.home / EXTENSION / "hooks/hooks.json").read_text() == path.read_text()
    hook.says("uninstall", "gemini-cli")
    assert not (hook.home / EXTENSION).exists()


@pytest.mark.parametrize("file", ["gemini-extension.json", "hooks/hooks.json"])
@pytest.mark.parametrize("content", [None, "{"])
def test_damaged_extension_is_seen_and_mended(hook, file, content):
    hook.says("install", "gemini-cli")
    path = hook.home / EXTENSION / file
    good = path.read_text()
    path.unlink()
    if content:
        path.write_text(content)
    status = status_of(hook, "gemini-cli")
    assert status.count(WORKS) == 1 and "folder that is not trusted" in status
    hook.says("install", "gemini-cli")
    assert path.read_text() == good
