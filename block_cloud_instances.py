"""A pre-tool-use hook that refuses a cloud provider's command line until the operator's consent is on record.

Data flows one way, and the file reads in that order, one section a stage:

    payload -> shell call -> segments -> programs they reach -> gated calls -> consent -> answer

The hook is a new process for every shell call, so the top of this file imports only what costs nothing.
Every other import stands where it is needed.
"""

from __future__ import annotations

import _json
import _signal  # type: ignore[import-not-found]
import gc
import os
import stat
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import fnmatch
    import functools
    import itertools
    import math
    import re
    from collections.abc import Callable, Container, Iterable, Iterator, Mapping
    from typing import Any, NoReturn, TypeVar, Union

    Item = TypeVar("Item")
    Json = dict[str, Any]
    Word = list[Union[str, "Expansion"]]
    Output = list[Union[str, "File", "Derived"]]  # What a command may print, piece by piece.
    Bindings = dict[str, list[str]]  # Variables, each with every value that it may have.

__version__ = "0.2.0"

HOOK = "block-cloud-instances"
HOOK_NAMES = (HOOK, "block_cloud_instances", "block_cloud_instances.py")
UNKNOWN = "\uffff"  # In a word's value, stands for whatever only the running shell can know.
ANY_WORDS = UNKNOWN * 2  # An unknown argument that may also be several, or none.
BREAK = "\0"  # In a word's value, parts one field from the next.
NO_NAMES: list[str] = []

# The limits. The README says what happens past each.
MAX_BYTES = 256 * 1024  # Of one text that is parsed, which takes half a second.
MAX_FILE_BYTES = 16 << 20  # Of one file that is searched.
MAX_DEPTH = 32  # Of syntax within syntax, and of launchers behind launchers.
MAX_CALL_DEPTH = 100  # Of functions, scripts and tasks within each other.
MAX_FRAMES = 4000  # Each of those levels takes a few dozen of Python's.
MAX_SECONDS, SECONDS_FOR_CONSENT = 5, 2  # Together, less than the harnesses wait.
FREE_CHOICES = 3  # Values of a variable, or lists of arguments for some code, that count whatever they hold.
LIBRARY_BYTES = 32 * 1024  # In a larger script only one does, or each function would be walked dozens of times.
MAX_VALUES = 16  # That a variable keeps whole, and that are tried in every combination in one command.
MAX_WORD_VALUES = 64  # The same within one word, which costs less.
MAX_GLOB_SCRIPTS = 32  # That one glob matches and that are all walked.
MAX_GLOB_DEPTH = 4  # Of the folders that find and ** cross. A search of all depths can take a minute.
MAX_LIST_BYTES = 2048  # Of a list of files that is filled into a task's line whole.
LEADING_WORDS = 3  # That follow a program's name and say what it does.
SNIFFED_BYTES = 256  # Enough to hold a #! line, or to tell a program from text.
BAD_SYNTAX = "bad syntax"
TOO_LONG = f"it is past the limit of {MAX_BYTES // 1024} KiB of text"
TOO_DEEP = f"it is past the limit of {MAX_DEPTH} levels of nesting"
TOO_SLOW = f"reading it went past the limit of {MAX_SECONDS} seconds"


class Fault(Exception):
    """Something that the operator must mend. The first argument names the cause, and any more are advice."""


class BadSyntax(Exception):
    """Shell text that bash would reject."""


class PastLimit(Exception):
    """Shell text that may be sound, but is not read. The message says why."""


class Deadline(BaseException):
    """Time is up. No handler for ordinary errors may swallow this."""


# ---------------------------------------------------------------------------------------------------------------------
# Plumbing. Nothing here knows of shells or providers.


class JsonRules:
    """What the C scanner behind `json` asks of its caller."""

    strict = True
    object_hook = None
    object_pairs_hook: Any = None
    parse_int = int
    parse_float = parse_constant = float


def parse_json(text: str, object_pairs_hook: Any = None) -> Any:
    """json.loads, without the cost of importing it unless there is an error to describe."""
    rules: Any = JsonRules()
    rules.object_pairs_hook = object_pairs_hook
    try:
        value, end = _json.make_scanner(rules)(text, len(text) - len(text.lstrip()))
        if not text[end:].strip():
            return value
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except Exception:  # With `json` not loaded, the scanner raises SystemError for bad input.
        pass
    import json

    return json.loads(text, object_pairs_hook=object_pairs_hook)


def unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    """A repeated key would silently drop a setting."""
    value = dict(pairs)
    if len(value) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f'the key "{max(keys, key=keys.count)}" stands twice')
    return value


def parse_settings(text: str, pairs_hook: Any = unique_keys) -> Json:
    """The JSON object in a file that people edit. A blank file holds nothing."""
    try:
        value = parse_json(text, pairs_hook) if text.strip() else {}
    except ValueError as error:
        is_comment = text.startswith(("//", "/*", "#"), getattr(error, "pos", len(text)))
        raise ValueError(f"it is not plain JSON: {'it has a comment: ' if is_comment else ''}{error}") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def json_text(value: str | Json) -> str:
    """json.dumps for strings and objects, without the cost of importing it."""
    if isinstance(value, str):
        return _json.encode_basestring_ascii(value)
    return "{" + ", ".join(f"{json_text(key)}: {json_text(each)}" for key, each in value.items()) + "}"


def read_file(path: str, limit: int = MAX_FILE_BYTES) -> tuple[bytes, os.stat_result]:
    """The first bytes of a regular file, and its status. Never waits on a pipe or a device."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
        return os.read(descriptor, min(status.st_size, limit)), status
    finally:
        os.close(descriptor)


def decode(data: bytes, errors: str = "strict") -> str:
    return data.decode("utf-8", errors).removeprefix("\ufeff")


def cause_of(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"it is not UTF-8 text (byte {error.start})"
    return getattr(error, "strerror", None) or str(error)


def clean(text: str) -> str:
    """Text from JSON as a shell would get it, with no NUL or half of a surrogate pair, and never holding UNKNOWN."""
    return text.encode("utf-8", "replace").decode().replace("\0", "").replace(UNKNOWN, "?")


def printable(text: str) -> str:
    """Text that cannot start a line or steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shell_text(words: Iterable[str]) -> str:
    """The shell text that stands for exactly these words. Unlike shlex.join, it never yields a keyword."""
    return " ".join("'" + word.replace("'", "'\\''") + "'" for word in words)


def import_for_walking() -> None:
    """The first look does without these. The walk gets them nearly free, since bashlex imports most of them."""
    global fnmatch, functools, itertools, math, re
    import fnmatch
    import functools
    import itertools
    import math
    import re


def unique(items: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(items))


def as_glob(text: str) -> str:
    return text.replace(ANY_WORDS, UNKNOWN).replace(UNKNOWN, "*")


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def fits(text: str, glob: str) -> bool:
    return text == glob or (is_glob(glob) and fnmatch.fnmatchcase(text, glob))


def rewritten(text: str, rewrites: Mapping[str, str]) -> str:
    for pattern, replacement in rewrites.items():
        text = re.sub(pattern, replacement, text)
    return text


OWN_FOLDERS = {"XDG_STATE_HOME": "~/.local/state", "XDG_CONFIG_HOME": "~/.config"}


def own_folder(variable: str) -> str:
    """The hook's folder under an XDG base folder. As that standard says, a relative base is ignored."""
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(OWN_FOLDERS[variable]), HOOK)


def state_folder() -> str:
    return own_folder("XDG_STATE_HOME")


def from_home(path: str) -> str:
    home = os.path.expanduser("~/")
    return "~/" + path[len(home) :] if path.startswith(home) else path


def shipped(*path: str) -> str:
    """A file that comes with the script: in the wheel's data folder, or else beside the script."""
    folder = os.path.dirname(os.path.realpath(__file__))
    data = os.path.join(folder, "block_cloud_instances_data")
    return os.path.join(data if os.path.isdir(data) else folder, *path)


# ---------------------------------------------------------------------------------------------------------------------
# Payload -> shell call. Takes the JSON of any runner, and gives a `ShellCall` (`shell_call`).

SHELL_TOOLS = {
    *("bash", "functions.bash", "exec_command", "functions.exec_command", "shell", "exec", "run_command"),
    *("run_package_script", "run_process", "run_shell_command", "monitor", "powershell"),
}
PAYLOAD_KEYS = {
    "tool": ("tool_name", "toolName", "tool", "name"),
    "input": ("tool_input", "toolArgs", "input"),
    "command": ("command", "cmd"),
    "session": ("session_id", "sessionId", "conversation_id"),
    "folder": ("dir_path", "workdir", "cwd"),
}
PROBE_EVENT = f"{HOOK}-probe"


class BadPayload(Exception):
    """Input that is no payload. The message goes on from "the hook payload"."""


class ShellCall:
    """One call of a shell tool. A trial is judged as if there were no consent, and leaves no trace."""

    def __init__(self, command: str, folder: str, session: str = "", use_id: str = "", is_trial: bool = False) -> None:
        self.command, self.folder, self.session = clean(command), clean(folder), clean(session)
        self.use_id, self.is_trial = use_id, is_trial


def field(source: Json, meaning: str) -> Any:
    return next((source[key] for key in PAYLOAD_KEYS[meaning] if source.get(key) not in (None, "")), None)


def json_object(text: str) -> Json:
    try:
        value = parse_json(text)
    except ValueError as error:
        raise BadPayload(f"is not JSON ({error})" if text.strip() else "is empty") from None
    if not isinstance(value, dict):
        raise BadPayload("is not a JSON object")
    return value


def shell_call(payload: Json) -> ShellCall | None:
    """The shell call in a payload of any runner, or None if the payload is for another tool."""
    tool = field(payload, "tool")
    if isinstance(tool, str) and tool.lower().rpartition("__")[2] not in SHELL_TOOLS:
        return None
    arguments = field(payload, "input") or payload
    if isinstance(arguments, str) and "".join(arguments[:80].split()).startswith('{"'):
        arguments = json_object(arguments)
    if not isinstance(arguments, dict):
        arguments = {"command": arguments}
    command = field(arguments, "command") or field(payload, "command")
    if not command:
        return None
    if isinstance(command, str) and str(tool).lower() == "run_process":
        command = [command]
    text = command if isinstance(command, str) else words_as_text(command)
    if arguments.get("args"):
        text += " " + words_as_text(arguments["args"])
    folders = [field(payload, "folder"), arguments is not payload and field(arguments, "folder")]
    session = field(payload, "session")
    return ShellCall(
        text,
        os.path.join("", *(folder for folder in folders if isinstance(folder, str))),
        session if isinstance(session, str) else "",
        str(payload.get("tool_use_id") or ""),
        is_trial=payload.get("hook_event_name") == PROBE_EVENT,
    )


def words_as_text(words: Any) -> str:
    if not isinstance(words, list) or not all(isinstance(word, (str, int, float)) for word in words):
        raise BadPayload("has a command that is neither text nor a list of words")
    return shell_text(map(str, words))


# ---------------------------------------------------------------------------------------------------------------------
# programs.json. Takes the shipped file and the operator's additions, and gives `Programs`. A row's keys are the fields
# of `Provider`, `Launcher`, `TaskFormat` or `Language`, and a field's value here is its default.

# What an option of a launcher may be for. The README describes those without a comment.
VALUE_ROLES = (
    *("value", "text", "folder"),
    *("code", "file", "module"),  # Takes code of the row's language; a file of code or tasks; a Python module.
    *("image", "program"),  # Takes a container's image; its entry point.
    *("workspace", "placeholder", "split"),  # Takes a package; the mark that an item replaces; more words (env -S).
)
SWITCH_ROLES = (
    *("switch", "inert", "command"),
    *("inline", "interactive"),  # Makes the operand shell text (sh -c); makes a shell read the input (sudo -s).
    *("dry", "workspaces"),  # Asks for a dry run of tasks; chooses every package.
    *("lookup", "direct"),  # Prints the operands' paths (command -v); sets an image's entry point aside.
)
ROLES = VALUE_ROLES + SWITCH_ROLES


class Row:
    def __init__(self, name: str, fields: Json) -> None:
        vars(self).update(fields)
        self.name, self.fields = name, fields


class Provider(Row):
    provider = ""
    commands = ""  # Its own command words, with spaces between them.
    names = modules = packages = images = NO_NAMES
    shared_names = NO_NAMES  # Other tools have these names too, so they count only before a command word.
    help_is_value = False  # An option takes --help as its value.
    help_word = False  # A last word "help" asks for help.
    hands_on = NO_NAMES  # Sequences of words after which it hands the rest on. * is any operand.


class Launcher(Row):
    names = NO_NAMES
    runs = "words"  # How its command is read: see the methods of `Launch`.
    operands: int | str = 0  # How many come before the command, or "any" if only an option starts it.
    remote = same_shell = shell = False  # It runs elsewhere; in the calling shell; a shell if it has no command.
    separators = NO_NAMES  # Words that part several commands.
    language = ""  # Of the code that it runs.
    format = "package.json"  # Of the tasks that it runs.
    tasks = NO_NAMES  # The tasks that it runs. An empty list means all its operands, and no list the first.
    rewrites: Mapping[str, str] = {}  # Patterns that spell out short forms in its arguments, which NULs part.
    items = ""  # Its command gets the lines of its "input" or its "output"...
    item_lists = item_files = NO_NAMES  # ...or the words after one of these marks, or the lines of a file after one.
    text_keys = NO_NAMES  # KEY= values that are shell text for the calling side (ssh -o ProxyCommand=).
    keys: Mapping[str, str] = {}  # Names of keys, and what they type.
    shell_images = NO_NAMES  # Images that start a shell by default.


class TaskFormat(Row):
    files = NO_NAMES  # The names under which the runner looks for its file.
    search = "here"  # Or in the "nearest" folder upwards that has one, or in "all" of them.
    statement = NO_NAMES  # Patterns that cut the file into statements. See `read_statements`.
    meanings = NO_NAMES  # Patterns whose named groups are a `Statement`'s fields. The first that fits counts.
    reference = ""  # The pattern that opens a reference to a variable.
    rewrites: Mapping[str, str] = {}  # Patterns to replace before references are filled in.
    variables: Mapping[str, list[str]] = {}  # Built-in variables and functions, each with what it may yield.
    marks = ""  # The characters before a line that are no part of it.
    default = ""  # The task that runs when none is named. Without one, that is the first.
    even_dry = ""  # The pattern of a line that runs in a dry run too.
    file_needs = ""  # Where the files of a folder are tasks: the pattern of a line that says what one needs.
    include_ends = NO_NAMES  # What may follow an included name in the path of its file.
    any_namespace = False  # A task may be called without its namespace, or by another name for that.
    language = ""  # Of its lines, if they are not shell.
    arguments = ""  # A task's arguments fill its "parameters", or are "appended" to its last line.


class Language(Row):
    suffixes = NO_NAMES
    starts = ""  # The pattern of code that can start a process.
    ignored = strings = ""  # The patterns of a comment or a message, and of a string.
    imports = ""  # The pattern of an import, with two groups: the module, and the names taken from it.
    modules = NO_NAMES  # What may follow a module's name in the path of its file.


ADDABLE_ROWS: dict[str, type[Row]] = {"providers": Provider, "launchers": Launcher}
ADDABLE_LISTS = ("lookups", "filters", "everyday", "data_only", "other_languages")
TYPE_NAMES = {str: "a string", list: "a list of names", dict: "an object", bool: "true or false"}


def check_fields(row: Any, defaults: Json, label: str) -> None:
    """Raise ValueError unless each field of the row is known, and of its default's type or one of its choices."""
    if not isinstance(row, dict):
        raise ValueError(f"{label} must be an object")
    runs = [name[3:].replace("_", "-") for name in vars(Launch) if name.startswith("as_")]
    choices: Json = {"runs": runs, "operands": [0, 1, 2, 3, "any"], "items": ["input", "output"]}
    for key, value in row.items():
        if key not in defaults:
            raise ValueError(f'{label} has the unknown key "{key}" (known: {", ".join(defaults)})')
        kind = type(defaults[key])
        if key in choices and value not in choices[key]:
            raise ValueError(f'"{key}" of {label} must be one of {choices[key]}'.replace("'", '"'))
        if key not in choices and (type(value) is not kind or (defaults[key] is NO_NAMES and not is_names(value))):
            raise ValueError(f'"{key}" of {label} must be {TYPE_NAMES[kind]}')


def is_names(value: Any) -> bool:
    return isinstance(value, list) and all(name and isinstance(name, str) for name in value)


def program_name(word: str) -> str:
    """A program is known by its base name, in any letter case, without a Windows suffix."""
    name = word.rpartition("/")[2].lower()
    return name.rpartition(".")[0] if name.endswith((".exe", ".cmd", ".bat", ".ps1")) else name


class Programs:
    """What the shipped programs.json says, with the operator's additions. Tests check the one, and this the other."""

    def __init__(self) -> None:
        self.exempt_files: list[list[str]] = []
        path = shipped("programs.json")
        try:
            self.data = parse_settings(decode(read_file(path)[0]), pairs_hook=None)
            self.index()
            if os.path.lexists(path := operator_programs()):
                self.add(parse_settings(decode(read_file(path)[0])))
        except (OSError, ValueError) as error:
            raise Fault(f"{path} cannot be used: {cause_of(error)}") from None

    def index(self) -> None:
        if not self.data.get("providers"):
            raise ValueError("it declares no provider")
        own = {"names": HOOK_NAMES, "modules": HOOK_NAMES, "commands": "grant uninstall"}
        self.providers = [Provider(name, row) for name, row in {**self.data["providers"], HOOK: own}.items()]
        self.gated = {name: row for row in self.providers for name in (row.name, *row.names, *row.shared_names)}
        self.carriers = [name for row in self.providers for name in (*row.modules, *row.packages, *row.images)]
        self.spaced_names = spaced(" __ ".join([*self.gated, *self.carriers])).split("__")
        self.first_words = {word for name in self.spaced_names for word in name.split()[:1]}
        rows: Iterable[tuple[str, Json]] = self.data["launchers"].items()
        self.launcher_names = {alias: name for name, row in rows for alias in (name, *row.get("names", ()))}
        for name in [name for name in self.launcher_names if " " in name]:  # "direnv exec" needs no row for "direnv".
            while (name := name.rpartition(" ")[0]) and name not in self.launcher_names:
                self.launcher_names[name] = name

    def add(self, additions: Json) -> None:
        sections: Json = {"providers": {}, "launchers": {}, "variables": {}, "exempt": []}
        check_fields(additions, {**sections, **dict.fromkeys(ADDABLE_LISTS, NO_NAMES)}, "the file")
        for section in ADDABLE_ROWS:
            for name, row in additions.get(section, {}).items():
                self.add_row(section, name, row)
                self.index()
        for section in ADDABLE_LISTS:
            self.data[section] += additions.get(section, [])
        check_fields(variables := additions.get("variables", {}), dict.fromkeys(variables, ""), '"variables"')
        self.data["variables"].update(variables)
        for entry in additions.get("exempt", ()):
            self.add_exemption(entry if isinstance(entry, list) else [entry])

    def add_row(self, section: str, name: str, row: Any) -> None:
        """A second row of one name may add names and options, and change nothing."""
        defaults = {key: value for key, value in vars(ADDABLE_ROWS[section]).items() if not key.startswith("_")}
        check_fields(row, {**defaults, **dict.fromkeys(ROLES if section == "launchers" else (), "")}, f'"{name}"')
        spell = self.full_name if section == "launchers" else program_name
        row.update({key: list(map(spell, row[key])) for key in ("names", "shared_names") if key in row})
        known = self.data[section].setdefault(name := spell(name), row)
        for key, value in row.items() if known is not row else ():
            if isinstance(value, list):
                known[key] = known.get(key, []) + value
            elif key == "commands" or (key in ROLES and {*map(self.roles(name).get, value.split())} <= {key, None}):
                known[key] = f"{known.get(key, '')} {value}"
            elif known.get(key) != value:
                raise ValueError(f'"{key}" of "{name}" contradicts the shipped row, which cannot be changed')
        are_words = all(" " not in alias and spaced(alias).strip() for alias in (name, *known.get("names", ())))
        if section == "providers" and not (known.get("provider") and are_words):
            raise ValueError(f'"{name}" needs a "provider", and names of one word each')

    def full_name(self, name: str) -> str:
        """The name under which a launcher's row stands: "podman run" is "docker run"."""
        parent, _, last = name.strip().rpartition(" ")
        name = f"{self.full_name(parent)} {last}" if parent else program_name(last)
        return self.launcher_names.get(name, name)

    def add_exemption(self, words: list[str]) -> None:
        if not (words and is_names(words)):
            raise ValueError('an entry of "exempt" must be a path, or a list of a path and its first words')
        if program_name(words[0]) in self.gated:
            raise ValueError(f'"{words[0]}" cannot be exempt')
        if not words[0].startswith(("/", "~/")):
            raise ValueError(f'the exempt file "{words[0]}" needs an absolute path')
        self.exempt_files.append([os.path.realpath(os.path.expanduser(words[0])), *words[1:]])

    def exempts(self, path: str, words: list[str]) -> bool:
        """Whether the operator exempts a file when it is run with these words. Only ** reaches across folders."""
        globs = [glob for glob, *leading in self.exempt_files if words[: len(leading)] == leading]
        pairs = [(each, glob) for glob in globs for each in (path, os.path.realpath(path)) if fits(each, glob)]
        return any("**" in glob or each.count("/") == glob.count("/") for each, glob in pairs)

    def launcher(self, name: str) -> Launcher | None:
        """The launcher that a program name stands for, with or without a version ("python3.12")."""
        found = self.launcher_names.get(name) or self.launcher_names.get(name.rstrip("0123456789."))
        return Launcher(found, self.data["launchers"].get(found, {"operands": "any"})) if found else None

    def roles(self, launcher: str) -> dict[str, str]:
        """The role of each option that a launcher knows. A subcommand knows its parent's options too."""
        parent, row = launcher.rpartition(" ")[0], self.data["launchers"].get(launcher, {})
        roles = self.roles(parent) if parent else {"--": "switch", "--help": "inert", "--version": "inert"}
        return roles | {option: role for role in ROLES if role in row for option in row[role].split()}

    def language_of(self, path: str) -> str:
        suffix = path[path.rfind(".") :]
        return next((name for name, row in self.data["languages"].items() if suffix in row["suffixes"]), "")

    def lists(self, section: str, words: list[str]) -> bool:
        """Whether a list of programs.json holds a program, by its name or with its subcommand."""
        return words[0] in self.data[section] or " ".join(words[:2]) in self.data[section]

    def named_in(self, text: str) -> bool:
        """Whether a name of a provider or of this hook stands in the text as a whole word, once quotes are removed."""
        words = spaced(text)
        firsts = self.first_words.intersection(words.split())
        return any(name in words for first in firsts for name in self.spaced_names if first in name)


def operator_programs() -> str:
    return os.path.join(own_folder("XDG_CONFIG_HOME"), "programs.json")


# ---------------------------------------------------------------------------------------------------------------------
# The first look. Takes shell text, and gives `worth_reading`. That only skips work: it never changes a verdict.

WORD_BYTES = b"abcdefghijklmnopqrstuvwxyz0123456789_"
ONLY_WORDS = bytes(byte if byte in WORD_BYTES else ord(" ") for byte in range(256))
CRUDE_BREAKS = bytes.maketrans(b";&|(){}", b"\n" * 7)
KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"}
PREFIXES = {"coproc", "function", "alias"}


def unquoted(text: str) -> bytes:
    return text.replace("\\\n", "").encode("utf-8", "replace").lower().translate(None, b"'\"")


def spaced(text: str) -> str:
    """The words of the text between spaces. A backslash may join two halves or part them, so both readings count."""
    data = unquoted(text)
    if b"\\" in data:
        data = data.replace(b"\\", b"") + b" " + data.replace(b"\\n", b" ")
    return f" {data.translate(ONLY_WORDS).decode()} "


def worth_reading(text: str, programs: Programs) -> bool:
    """Whether the text may name a provider or this hook, or may run a file."""
    words = spaced(text)
    # A name counts at the end of a word too, since it may be joined to an option: python -mawscli.
    return any(name[1:] in words for name in programs.spaced_names) or may_run_file(text, programs)


def may_run_file(text: str, programs: Programs) -> bool:
    """Whether a path, an expansion or a launcher that reads files may stand where a command starts.

    A crude split cannot tell where an assignment, a redirection or a launcher's options end, nor whether a backslash
    continues a line, so after the first of them every word counts.
    """
    anywhere = "\\\n" in text
    data = unquoted(text.replace(UNKNOWN, "")).replace(b"\\\\", b"").replace(b"\\|", b"")  # grep's \| parts nothing.
    data = data.replace(b"`", b" $\n").replace(b"=", b"= ").replace(b"<", b"< ").replace(b">", b"> ")
    crude = data.translate(CRUDE_BREAKS, b"\\").decode()
    harmless: set[str] = set()
    for line in crude.split("\n"):
        at_start = True
        for word in line.split():
            if (at_start or anywhere) and word not in harmless:
                harmless.add(word)
                # A name may be joined to an option before it, and to a redirection after it.
                name = program_name((word[2:] if word[0] == "-" else word).rstrip("<>"))
                rows = rows_in_play(programs.launcher(name), crude, programs)
                if "/" in word or "$" in word or any(map(reads_files, rows)):
                    return True
                anywhere = anywhere or bool(rows) or word in PREFIXES or any(char in word for char in "=<>")
            at_start = word in KEYWORDS
    return False


def rows_in_play(launcher: Launcher | None, text: str, programs: Programs) -> list[Launcher]:
    """The rows of a launcher and its subcommands that may start something. A find with no -exec has none."""
    if not launcher:
        return []
    if launcher.runs == "code":
        return [launcher] if any(f" {option}" in text for option in launcher.fields.get("file", "").split()) else []
    needs_option = launcher.operands == "any" and launcher.fields.keys().isdisjoint(("runs", "shell", "text"))
    has_option = "$" in text or any(option in text for option in launcher.fields.get("command", "").lower().split())
    rows = [launcher] if has_option or not needs_option else []
    names = [name for name in programs.launcher_names if name.startswith(launcher.name + " ")]
    subcommands = [programs.launcher(name) for name in names if "$" in text or name.rpartition(" ")[2] in text]
    return rows + [row for row in subcommands if row]


def reads_files(row: Launcher) -> bool:
    """Whether a launcher may run a file that the call names without a slash."""
    has_input = row.shell or bool(row.items) or "interactive" in row.fields
    return has_input or bool(row.language or row.rewrites) or row.runs in ("script", "task")


# ---------------------------------------------------------------------------------------------------------------------
# Shell text -> segments. Takes text, and gives a tree of `Segment`s whose words hold `Expansion`s (`read_segments`).

PADDING = "\n\n"  # Follows every text, so that looking ahead, even past a last backslash, stays inside it.
REDIRECTIONS = {"<", ">", ">>", "<<", "<<-", "<<<", "<&", ">&", "<>", ">|", "&>", "&>>"}
GROUP_CLOSERS = {"{": "}", "(": ")", "do": "done"}
ARM_ENDS = (";;", ";&", ";;&", "esac")
OPERATORS = {"", "\n", ";", "&", "&&", "||", "|", "|&", "(", ")", ";;", ";&", ";;&", *REDIRECTIONS}
CLOSING_WORDS = {"then", "elif", "else", "fi", "do", "done", "esac", "}"}
LOCAL_DECLARATIONS = ("local", "declare", "typeset")
DECLARATIONS = (*LOCAL_DECLARATIONS, "export", "readonly")
DEFAULT_OPERATORS = (":-", ":=", ":+", "-", "=", "+")
SUBSTITUTIONS = ("$(", "${", "$[", "`")
QUOTES = ("$'", '$"', "'", '"')
# For each context in a word: what ends it, and what may open inside it.
CONTEXTS = {
    "word": ("", (*SUBSTITUTIONS, *QUOTES, "<(", ">(")),
    "heredoc": ("", SUBSTITUTIONS),
    "regex": (" \t\n)", (*SUBSTITUTIONS, *QUOTES, "(")),
    '"': ('"', SUBSTITUTIONS),
    "'": ("'", SUBSTITUTIONS),
    "${": ("}", (*SUBSTITUTIONS, *QUOTES, "<(")),
    "(": (")", (*SUBSTITUTIONS, *QUOTES, "(")),
    "[": ("]", (*SUBSTITUTIONS, *QUOTES, "[")),
}
# Most words are this plain, and the tokenizer is slow. It must see the word after >& to know that the operator is over.
PLAIN_TOKEN = r"[ \t]*(?<!&)(?<!& )([\w./:=,+%@{}\[\]-]+)(?=[ \t\n;&|)])"
ESCAPES = str.maketrans("nr0t", "\n\n\n\t")
SPECIAL = frozenset("\\$`'\"<>([" + UNKNOWN)


class Expansion:
    """The part of a word that the shell computes: ${name[index]operator operand}, or the output of a body."""

    def __init__(self, name: str, quoted: bool, body: list[Segment] | None = None) -> None:
        self.name, self.quoted, self.body = name, quoted, body
        self.operator = ""
        self.index: Word = []
        self.operand: Word = []

    def is_list(self) -> bool:
        return self.name == "@" or self.index == ["@"]


class Segment:
    """A simple command, or a construct that holds more of them in its body. SEGMENT_WALKERS lists the kinds."""

    def __init__(self, kind: str, body: Iterable[Segment] = (), name: str = "", words: Iterable[Word] = ()) -> None:
        self.kind, self.body, self.name = kind, list(body), name
        self.words = list(words)  # Of a command; or a loop's items, a case's subject, an arm's patterns.
        self.assignments: list[tuple[Word, list[Word] | None]] = []  # NAME=VALUE, and the elements of an array.
        self.redirections: list[tuple[str, str, Word]] = []  # A descriptor, an operator and its target.
        self.condition: list[Segment] = []  # Of an arm of an if.
        self.falls_through = False  # Of an arm of a case.
        self.place: Place | None = None


class Place:
    """A position in a text that stands in a file from some line on. With no path, the text is in no file."""

    def __init__(self, path: str, text: str, first_line: int = 1, offset: int = 0) -> None:
        self.path, self.text, self.first_line, self.offset = path, text, first_line, offset

    def moved(self, distance: int) -> Place:
        return Place(self.path, self.text, self.first_line, self.offset + distance)

    def line(self) -> int:
        return self.first_line + self.text.count("\n", 0, self.offset)


class NoFlags:
    """The tokenizer's parser state. No flag is ever set, and the real class takes a fifth of the time to say so."""

    add = discard = __and__ = ().__contains__

    def __ior__(self, _: object) -> NoFlags:
        return self


def bashlex_tokenizer(text: str) -> Any:
    """bashlex's tokenizer, loaded without the package's __init__, which builds parser tables on every start."""
    if "bashlex.tokenizer" not in sys.modules:
        spec = next(filter(None, (finder.find_spec("bashlex", None) for finder in sys.meta_path)), None)
        if spec is None:
            raise PastLimit("bashlex is not installed for this Python")
        package = sys.modules["bashlex"] = type(sys)("bashlex")
        package.__path__ = list(spec.submodule_search_locations or ())
        __import__("bashlex.tokenizer")
    return sys.modules["bashlex.tokenizer"].tokenizer(text, NoFlags())


def read_segments(text: str, depth: int = 0, place: Place | None = None) -> list[Segment]:
    """The segments of shell text. After a command with bad syntax, reading goes on at that command's second line."""
    segments: list[Segment] = []
    padded, at = text + PADDING, 0
    while at < len(text):
        try:
            reader = Reader(padded, at, depth, place, {})
            return reader.sequence("", into=segments)
        except PastLimit as reason:
            return [*segments, unreadable(text, str(reason), place)]
        except BadSyntax:
            at = padded.replace("\\\n", "  ").find("\n", reader.read_up_to) + 1
            segments.append(unreadable(text[reader.read_up_to : at], BAD_SYNTAX, reader.place_at(reader.read_up_to)))
    return segments


def read_heredoc(body: str, depth: int, place: Place | None) -> Word:
    """The body of a heredoc whose delimiter is unquoted, as one word with its live substitutions."""
    try:
        return Reader(body + PADDING, 0, depth, place, {}).scan("heredoc", 0, quoted=True, end=len(body))[0]
    except BadSyntax:
        return [Expansion("$(", True, [unreadable(body, BAD_SYNTAX, place)])]


def unreadable(text: str, reason: str, place: Place | None) -> Segment:
    segment = Segment("unreadable", name=reason, words=[[text]])
    segment.place = place
    return segment


def is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.rstrip("+").partition("[")[0].isidentifier()


def expand_braces(word: str) -> str:
    """The fields of an unquoted word with one {a,b} in it."""
    head, _, rest = word.partition("{")
    choices, closed, tail = rest.partition("}")
    if not closed or "," not in choices or is_assignment(word):
        return word
    return BREAK.join(head + choice + tail for choice in choices.split(","))


def unescape(text: str) -> str:
    """Resolve the backslash escapes of $'...' and printf that bear on where words and commands end."""
    return re.sub(r"""\\([nr0t'"\\])""", lambda match: match[1].translate(ESCAPES), text)


class Reader:
    """Groups bashlex's tokens into segments, from one position of a text onwards.

    bashlex misjudges where substitutions end and which words are keywords, so its tokenizer calls back here for
    the first and is not asked about the second.
    """

    def __init__(self, text: str, at: int, depth: int, place: Place | None, seen: dict[Any, tuple[Word, int]]) -> None:
        self.text, self.depth, self.place, self.seen = text, depth, place, seen
        if len(text) > MAX_BYTES + len(PADDING):
            raise PastLimit(TOO_LONG)
        self.heredocs: list[tuple[str, str, Word]] = []
        self.token: str | None = None
        self.start = self.end = self.read_up_to = at
        self.tokens, self.match_plain = bashlex_tokenizer(text), re.compile(PLAIN_TOKEN).match
        self.tokens._parse_comsub = lambda *_, **__: self.skip("$(")
        self.tokens._parse_matched_pair = lambda _, opener, *__, allowesc=False, **___: self.skip(
            "$" + opener if allowesc or opener in "{[" else opener
        )
        self.tokens._reserved_word_acceptable = self.tokens._specialcasetokens = lambda _: False
        self.tokens._is_assignment = self.tokens._command_token_position = lambda *_: False
        self.tokens._discard_until = lambda char: self.seek(text.find(char, self.tokens._shell_input_line_index))
        self.seek(at)

    # Tokens

    def peek(self) -> str:
        """The next token's raw text, which is empty at the end."""
        if self.token is None and (plain := self.match_plain(self.text, self.tokens._shell_input_line_index)):
            self.token, (self.start, self.end) = plain[1], plain.span(1)
            self.tokens._shell_input_line_index = self.end
        if self.token is None:
            token = self.tokens.token()
            self.token = "" if token.value is None else str(token.value)
            self.start, self.end = (token.lexpos, token.endlexpos) if self.token else (len(self.text) - 1,) * 2
            if self.token == "\n" and self.heredocs:
                self.read_heredocs()
        return self.token

    def accept(self, *tokens: str) -> str:
        """Consume and return the next token if it is one of these."""
        token = self.peek()
        if token not in tokens:
            return ""
        self.token = None
        return token

    def expect(self, *tokens: str) -> str:
        return self.accept(*tokens) or self.fail()

    def fail(self) -> NoReturn:
        raise BadSyntax

    def skip_newlines(self) -> None:
        while self.accept("\n"):
            pass

    def seek(self, at: int) -> None:
        self.tokens._shell_input_line_index, self.token = at, None

    def skip(self, opener: str) -> str:
        """Move the tokenizer past the quotes or the substitution that it has just opened, and hand it their text."""
        start = self.tokens._shell_input_line_index
        self.tokens._shell_input_line_index = end = self.enclosed(opener, start, quoted=False)[1]
        return self.text[start:end]

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise PastLimit(TOO_DEEP)

    def place_at(self, at: int) -> Place | None:
        return self.place and self.place.moved(at)

    # Commands

    def sequence(self, *closers: str, into: list[Segment] | None = None) -> list[Segment]:
        """The commands up to one of the closers, which is left for the caller."""
        segments = [] if into is None else into
        while self.peek() not in closers:
            if not self.accept("\n", ";"):
                chain = self.chain()
                segments += [Segment("subshell", chain)] if self.accept("&") else chain
            if into is not None:
                self.read_up_to = self.tokens._shell_input_line_index if self.token is None else self.start
        return segments

    def chain(self) -> list[Segment]:
        """Pipelines joined by && and ||. Those of one run of && share a branch, since each implies the one before."""
        segments, previous = [self.pipeline()], ""
        while operator := self.accept("&&", "||"):
            self.skip_newlines()
            if not operator == previous == "&&":
                segments.append(Segment("branch"))
            segments[-1].body.append(self.pipeline())
            previous = operator
        return segments

    def pipeline(self) -> Segment:
        stages = [self.command()]
        while self.accept("|", "|&"):
            self.skip_newlines()
            stages.append(self.command())
        return Segment("pipeline", stages) if len(stages) > 1 else stages[0]

    def command(self) -> Segment:
        segment = Segment("command")
        prefixed = self.prefixes(segment)
        if self.peek() not in COMPOUNDS:
            if self.peek() in CLOSING_WORDS or not (prefixed or self.peek() not in OPERATORS - REDIRECTIONS):
                self.fail()
            return self.simple_command(segment)
        self.descend()
        segment = COMPOUNDS[self.peek()](self)
        self.depth -= 1
        segment.place = self.place_at(self.start)
        while self.redirection(segment):
            pass
        return segment

    def prefixes(self, segment: Segment) -> bool:
        """Skip the keywords that only qualify a command. A word that turns out to be its first goes to the segment."""
        found = False
        while keyword := self.accept("!", "time", "coproc"):
            found = True
            while keyword == "time" and self.accept("-p", "--"):
                pass
            if keyword == "time" and self.peek().startswith("-"):
                segment.words.append(["time"])
            elif keyword == "coproc" and self.peek().isidentifier() and self.peek() not in COMPOUNDS:
                segment.words.append(self.word())
        return found

    def simple_command(self, segment: Segment) -> Segment:
        segment.place = self.place_at(self.start)
        assigning = not segment.words
        while True:
            if self.redirection(segment):
                continue
            token = self.peek()
            if token in OPERATORS:
                break
            is_array = token.endswith("=") and self.text[self.end] == "("
            if (assigning or is_array) and is_assignment(token):
                segment.assignments.append((self.word(), self.array() if is_array else None))
            else:
                assigning = assigning and (token in DECLARATIONS or bool(segment.words))
                segment.words.append(self.word())
                if len(segment.words) == 1 and self.accept("("):
                    self.expect(")")
                    return self.function_body(token)
        return self.fail() if token == "(" else segment

    def array(self) -> list[Word]:
        self.expect("(")
        elements = []
        while not self.accept(")"):
            if not self.accept("\n"):
                elements.append(self.word())
        return elements

    def redirection(self, segment: Segment) -> bool:
        """Read one redirection into the segment, if one comes next."""
        token, descriptor = self.peek(), ""
        if self.text[self.end : self.end + 1] in ("<", ">") and (token.isdigit() or token[:1] + token[-1:] == "{}"):
            descriptor = self.accept(token)
        if self.peek() not in REDIRECTIONS:
            return bool(descriptor) and self.fail()
        operator = self.accept(self.peek())
        raw, target = self.peek(), self.word()
        if operator in ("<<", "<<-"):
            literal = [part for part in target if isinstance(part, str)]
            delimiter = "".join(literal) if literal == target else raw.replace('"', "")
            target = []
            self.heredocs.append((operator + ("'" if set(raw) & set("'\"\\") else ""), delimiter, target))
        segment.redirections.append((descriptor, operator, target))
        return True

    def read_heredocs(self) -> None:
        """Cut the bodies of this line's heredocs from the text, each into the word that waits for it."""
        at = self.tokens._shell_input_line_index
        for operator, delimiter, word in self.heredocs:
            place, live = self.place_at(at), not operator.endswith("'")
            body, at = self.heredoc_body(at, delimiter, "\t" if "-" in operator else "", live)
            word += read_heredoc(body, self.depth, place) if live else [body]
        self.heredocs = []
        self.tokens._shell_input_line_index = at

    def heredoc_body(self, at: int, delimiter: str, indent: str, live: bool) -> tuple[str, int]:
        lines: list[str] = []
        continued = False
        while (end := self.text.find("\n", at) + 1) > 0:
            line = self.text[at:end].lstrip(indent)
            if not continued and line.startswith(delimiter):
                rest = line[len(delimiter) :]
                if rest == "\n" or (self.depth and rest.lstrip().startswith(")")):
                    return "".join(lines), end if rest == "\n" else end - len(rest)
            continued = live and self.is_escaped(end - 1)
            lines.append(line)
            at = end
        return "".join(lines), at

    # Compound commands

    def block(self, kind: str, opener: str, *closers: str) -> Segment:
        self.expect(opener)
        return Segment(kind, self.sequence(*closers))

    def group(self, kind: str = "group") -> Segment:
        """The commands between the opener that comes next and its closer."""
        closer = GROUP_CLOSERS.get(self.peek()) or self.fail()
        segment = self.block(kind, self.peek(), closer)
        self.expect(closer)
        return segment

    def parentheses(self) -> Segment:
        """A subshell, or the arithmetic of (( ))."""
        if found := self.arithmetic(self.start + 1):
            self.seek(found[1])
            return Segment("command", words=[[":"], found[0]])
        return self.group("subshell")

    def test(self) -> Segment:
        segment = Segment("command", words=[[self.expect("[[")]])
        while not self.accept("]]"):
            if self.accept("=~"):
                at = self.end
                while self.text[at] in " \t" or self.text.startswith("\\\n", at):
                    at += 2 if self.text[at] == "\\" else 1
                pattern, end = self.scan("regex", at, quoted=False)
                segment.words.append(pattern)
                self.seek(end - 1)
            elif not self.accept("\n", "(", ")", "&&", "||", "<", ">"):
                segment.words.append(self.word())
        return segment

    def condition(self) -> Segment:
        segment = Segment("choice")
        while not self.accept("fi"):
            condition = [] if self.peek() == "else" else self.block("group", self.peek(), "then").body
            segment.body.append(self.block("arm", self.peek(), "elif", "else", "fi"))
            segment.body[-1].condition = condition
        return segment

    def while_loop(self) -> Segment:
        return Segment("loop", [self.block("group", self.peek(), "do"), self.group()])

    def for_loop(self) -> Segment:
        self.expect("for", "select")
        segment = Segment("loop")
        if self.peek() == "(":
            segment.body.append(self.parentheses())
        else:
            segment.name = self.peek()
            self.word()
            self.skip_newlines()
            listed = self.accept("in")
            segment.words = [] if listed else [[Expansion("@", quoted=True)]]
            while listed and self.peek() not in OPERATORS:
                segment.words.append(self.word())
        self.accept(";")
        self.skip_newlines()
        segment.body.append(self.group())
        return segment

    def case(self) -> Segment:
        self.expect("case")
        segment = Segment("choice", words=[self.word()])
        self.skip_newlines()
        self.expect("in")
        self.skip_newlines()
        while not self.accept("esac"):
            self.accept("(")
            patterns = [self.word()]
            while self.accept("|"):
                patterns.append(self.word())
            segment.body.append(arm := self.block("arm", ")", *ARM_ENDS))
            arm.words, arm.falls_through = patterns, self.accept(";;", ";&", ";;&") in (";&", ";;&")
            self.skip_newlines()
        return segment

    def function(self) -> Segment:
        self.expect("function")
        name = self.peek()
        self.word()
        if self.peek() == "(" and self.text[self.end : self.text.find("\n", self.end)].lstrip().startswith(")"):
            self.expect("(")
            self.expect(")")
        return self.function_body(name)

    def function_body(self, name: str) -> Segment:
        self.skip_newlines()
        segment = Segment("function", [self.command()], name) if self.peek() in COMPOUNDS else self.fail()
        segment.place = self.place
        return segment

    # Words

    def word(self) -> Word:
        """Consume a word. bashlex ends one at the parenthesis of an extended glob, so that is joined on again."""
        parts: Word = []
        while True:
            token = self.peek()
            if token in OPERATORS:
                self.fail()
            self.token, end = None, self.end
            parts += (
                [expand_braces(token)] if SPECIAL.isdisjoint(token) else self.scan("word", self.start, False, end)[0]
            )
            if not (token[-1] in "@!?*+" and self.text[end] == "("):
                return parts
            pattern, end = self.enclosed("(", end + 1, quoted=False)
            parts += pattern
            self.seek(end)
            if self.text[end] in " \t\n;&|()<>#":
                return parts

    def scan(self, context: str, at: int, quoted: bool, end: int | None = None) -> tuple[Word, int]:
        """One pass that removes quotes and finds expansions. Returns the parts, and the position after the closer."""
        closers, openers = CONTEXTS[context]
        text, stops = self.text, SPECIAL.union(closers)
        end = len(text) if end is None else end
        parts: Word = []
        while at < end:
            start = at
            while at < end and text[at] not in stops:
                at += 1
            if at > start:
                parts.append(text[start:at])
            elif text[at] in closers:
                return parts, at + 1
            else:
                more, at = self.special(at, openers, quoted, context)
                parts += more
        if closers:
            raise BadSyntax
        return parts, at

    def special(self, at: int, openers: tuple[str, ...], quoted: bool, context: str) -> tuple[Word, int]:
        """The parts for the special character at a position, and the position after them."""
        char, pair = self.text[at], self.text[at : at + 2]
        if char == "\\":
            escapes = not quoted or pair[1] in "$`\\" or (pair[1] in '"}' and context != "heredoc")
            return [] if pair == "\\\n" else [pair[1] if escapes else pair], at + 2
        if pair in openers or char in openers:
            opener = pair if pair in openers else char
            return self.enclosed(opener.replace('$"', '"'), at + len(opener), quoted)
        if char == "$" and (name := self.name_at(at + 1, braced=False)):
            return [Expansion(name, quoted)], at + 1 + len(name)
        return [Expansion("", quoted) if char == UNKNOWN else char], at + 1

    def name_at(self, at: int, braced: bool) -> str:
        match = re.compile(r"\w+|[@*#?$!-]" if braced else r"[\d@*#?$!-]|\w+", re.ASCII).match(self.text, at)
        return match[0] if match else ""

    def enclosed(self, opener: str, at: int, quoted: bool) -> tuple[Word, int]:
        """The parts between an opener and its closer, and the position after them. Each is read only once."""
        key = ("$(" if opener in ("<(", ">(") else opener, at)
        if key not in self.seen:
            depth = self.depth
            if opener not in QUOTES:
                self.descend()
            self.seen[key] = self.read_enclosed(key[0], at, quoted)
            self.depth = depth
        return self.seen[key]

    def read_enclosed(self, opener: str, at: int, quoted: bool) -> tuple[Word, int]:
        if opener == "'" and not quoted:  # In "${x:-'...'}" single quotes pair up, yet protect nothing.
            end = self.closer_at("'", at, escapes=False)
            return [self.text[at:end]], end + 1
        if opener == "$'":
            end = self.closer_at("'", at, escapes=True)
            return [unescape(self.text[at:end])], end + 1
        if opener == "`":
            return self.backticks(at, quoted)
        if opener == "$(":
            return self.substitution(at, quoted, ")")
        if opener == "${":
            return self.substitution(at, quoted, "}") if self.text[at] in " \t\n" else self.parameter(at, quoted)
        parts, end = self.scan(opener.lstrip("$"), at, quoted=opener in QUOTES)
        return (parts or [""]) if opener in QUOTES else [opener, *parts, self.text[end - 1]], end

    def closer_at(self, closer: str, at: int, escapes: bool) -> int:
        while (end := self.text.find(closer, at)) >= 0 and escapes and self.is_escaped(end):
            at = end + 1
        return end if end >= 0 else self.fail()

    def is_escaped(self, at: int) -> bool:
        return self.text[at - 1] == "\\" and not self.is_escaped(at - 1)

    def backticks(self, at: int, quoted: bool) -> tuple[Word, int]:
        end = self.closer_at("`", at, escapes=True)
        text = re.sub(r'\\([`$"\\])' if quoted else r"\\([`$\\])", r"\1", self.text[at:end])
        return [Expansion("$(", quoted, read_segments(text, self.depth, self.place_at(at)))], end + 1

    def substitution(self, at: int, quoted: bool, closer: str) -> tuple[Word, int]:
        if found := self.arithmetic(at):
            return found
        reader = Reader(self.text, at, self.depth, self.place, self.seen)
        body = reader.sequence(closer)
        self.heredocs += reader.heredocs
        return [Expansion("<(" if self.text[at - 2] in "<>" else "$(", quoted, body)], reader.start + 1

    def arithmetic(self, at: int) -> tuple[Word, int] | None:
        """What follows one opening parenthesis, if it is arithmetic: a second one, whose closer is doubled too."""
        if self.text[at] != "(":
            return None
        expansion = Expansion("", quoted=True)
        self.depth -= 1  # The two parentheses are one level.
        expansion.operand, end = self.enclosed("(", at + 1, quoted=False)
        self.depth += 1
        return ([expansion], end + 1) if self.text[end] == ")" else None

    def parameter(self, at: int, quoted: bool) -> tuple[Word, int]:
        expansion = Expansion(self.name_at(at, braced=True).replace("$", ""), quoted)
        at += len(expansion.name)
        if self.text[at] == "[":
            expansion.index, at = self.scan("[", at + 1, quoted=False)
        expansion.operator = next((sign for sign in DEFAULT_OPERATORS if self.text.startswith(sign, at)), "")
        expansion.operand, end = self.scan("${", at + len(expansion.operator), quoted and bool(expansion.operator))
        return [expansion], end


COMPOUNDS = {
    "{": Reader.group,
    "(": Reader.parentheses,
    "[[": Reader.test,
    "if": Reader.condition,
    "while": Reader.while_loop,
    "until": Reader.while_loop,
    "for": Reader.for_loop,
    "select": Reader.for_loop,
    "case": Reader.case,
    "function": Reader.function,
}


# ---------------------------------------------------------------------------------------------------------------------
# What the walk knows. Gives the `Walk` of one shell call, and a `Scope` for each stretch of code. Nothing is forgotten:
# a variable holds all that the call ever put there.

REMOTE = "/dev/null/remote"  # The root of another machine. No disk has a path below /dev/null.


class Walk:
    """The state of one walk through everything that a shell call may run."""

    def __init__(self, command: str) -> None:
        self.command, self.typed_words = command, set(parts_of(command))
        self.findings: list[Finding] = []
        self.last_values: Bindings = {}  # Of each variable, in whatever process.
        self.unset: set[str] = set()
        self.traps: dict[tuple[str, ...], Scope] = {}
        self.writes: dict[str, dict[str | File | Derived, None]] = {}
        self.sent: list[tuple[str, str]] = []  # Each local path that is copied to another machine, and its name there.
        self.visits: dict[object, Scope] = {}  # Where each walk of a function, a script or a task ended.
        self.outlines: dict[object, Outline] = {}
        self.selectors: set[str] = set()  # Variables that chose a branch or were handed on: each plain value counts.
        self.dispatchers: set[object] = set()  # Code in which any plain word may choose a task or a branch.
        self.facts: dict[str, set[object]] = {}  # For each variable, function or path in use, what was put there since.
        self.changes: list[str] = []  # Those of them that got a new fact, in order.
        self.known: dict[object, Any] = {}

    def once(self, key: object, make: Callable[[], Item]) -> Item:
        """What `make` returns, which is worked out only once for each key."""
        item: Item = self.known[key] if key in self.known else self.known.setdefault(key, make())
        return item

    def learn(self, name: str, facts: Iterable[object]) -> None:
        if name in self.facts and (news := set(facts) - self.facts[name]):
            self.facts[name] |= news
            self.changes.append(name)


class Scope:
    """What one stretch of code sees. An inner scope shares what is changed in place, and may replace the rest."""

    place: Place | None = None  # None within the command itself.
    entry = NO_NAMES  # The file by which the walk left the command, and its task or first argument.
    callers: tuple[object, ...] = ()  # The functions, scripts and tasks that it lies within.
    launchers = 0  # How many it lies behind.
    start = 0  # How many changes the walk had seen when it came here.
    script = "sh"  # $0
    old_folders = NO_NAMES  # Where cd - and popd may lead.
    sure_functions: frozenset[str] = frozenset()  # Those that surely hide a provider of their name.
    filled_in: set[str] | frozenset[str] = frozenset()  # In a task: the variables that any task of its file has used.
    doubt = ""  # Why the text at hand cannot be read.
    dry_format = task_variables = ""  # The format whose runner makes a dry run; what a task was given.
    feeds_shell = False  # A substitution's output becomes shell text.

    def __init__(self, walk: Walk, programs: Programs, folder: str) -> None:
        self.walk, self.programs = walk, programs
        self.folders = [folder]  # Each working directory that it may have.
        self.folders_met = {folder: None}  # Those of the project and of its scripts so far.
        self.arguments = [ANY_WORDS]  # Each value that "$@" may have.
        self.input: Output = []
        self.output: Output = []
        self.frames: list[Bindings] = [{}]  # The process's variables, then the locals of each running function.
        self.functions: dict[str, list[Segment]] = {}
        self.goals: set[object] = set()  # Those of the runner that it lies within, which makes each only once.
        self.used: set[str] = set()  # The variables, functions and paths that it has looked up.
        self.literals: set[str] = set()  # The arguments that scripts and tasks have used, and their defaults.

    def inner(self, **replaced: Any) -> Scope:
        scope = object.__new__(Scope)
        scope.__dict__ = vars(self) | replaced
        return scope

    def spawn(self, is_remote: bool = False) -> Scope:
        """The scope of a new process. On another machine, it knows nothing of this one but its input."""
        if is_remote:
            return self.inner(folders=[REMOTE], folders_met={REMOTE: None}, frames=[{}], functions={}).spawn()
        frames, folders_met = list(map(dict, self.frames)), dict(self.folders_met)
        return self.inner(arguments=[""], sure_functions=frozenset(), frames=frames, folders_met=folders_met)

    def join(self, ends: list[Scope]) -> None:
        """Go on from wherever one of these branches ended."""
        if any(end.folders is not self.folders or end.arguments is not self.arguments for end in ends):
            self.folders = unique(folder for end in ends for folder in end.folders)
            self.arguments = capped([value for end in ends for value in end.arguments], self)

    def use(self, name: str) -> None:
        self.used.add(name)
        self.walk.facts.setdefault(name, set())

    def is_outdated(self, start: int) -> bool:
        changes = self.walk.changes[start:]
        return not (self.used.isdisjoint(changes) and self.filled_in.isdisjoint(changes))

    def frame_of(self, name: str) -> Bindings:
        return next((frame for frame in self.frames[:0:-1] if name in frame), self.frames[0])

    def usual(self, name: str, otherwise: str) -> list[str]:
        """What a variable is taken to hold where the call has not set it."""
        if name == "HOME" or name in OWN_FOLDERS:
            return [os.path.expanduser("~") if name == "HOME" else os.path.dirname(own_folder(name))]
        return str(self.programs.data["variables"].get(name, otherwise)).split("|")

    def values(self, name: str) -> list[str]:
        """Code is not walked again for each process, so what it set in another one counts too."""
        self.use(name)
        return self.frame_of(name).get(name) or self.usual(name, UNKNOWN) + self.walk.last_values.get(name, [])

    def assign(self, name: str, values: list[str], keeps_all: bool = False) -> None:
        frame = self.frame_of(name)
        every = frame.get(name, []) + values
        values = frame[name] = unique(every) if keeps_all else capped(every, self)
        if frame is self.frames[0]:
            self.walk.last_values[name] = values
            if name in self.walk.selectors or not self.place:
                self.walk.learn(name, (each if PLAIN_WORD.issuperset(each) else UNKNOWN for each in values))
        self.walk.learn(name, essentials_of(list(values), self))

    def free_choices(self) -> int:
        return 1 if self.place and len(self.place.text) > LIBRARY_BYTES else FREE_CHOICES


# ---------------------------------------------------------------------------------------------------------------------
# What is worth walking. Values and calls multiply, so this takes all of them and gives those that may lead somewhere
# new: `capped` and `combinations` for values, and `visit` for functions, scripts and tasks.

PART_BREAKS = str.maketrans(dict.fromkeys(BREAK + ";&|()[],=:'\"`", " "))
PLAIN_WORD = frozenset(WORD_BYTES.decode() + WORD_BYTES.decode().upper() + ":.-/=")


def parts_of(value: str) -> list[str]:
    return value.translate(PART_BREAKS).split()


def is_runnable(word: str, scope: Scope) -> bool:
    """Whether a word names a script, a runner of scripts or tasks, or a provider's package or image."""
    programs, name = scope.programs, program_name(word)
    if name.endswith(".sh") or programs.language_of(name) or any(map(word.count, programs.carriers)):
        return True
    if "**" in word:  # What find prints.
        return word.count("**") == 1 and any(map(os.path.isdir, paths_of(word.partition("**")[0], scope)))
    for path in paths_of(word, scope) if "/" in word and UNKNOWN not in name else ():
        written = "".join(piece for piece in scope.walk.writes.get(path, ()) if isinstance(piece, str))
        if (written and worth_reading(written, programs)) or read_text(path, SNIFFED_BYTES).startswith("#!"):
            return True
    return name != "." and getattr(programs.launcher(name), "runs", "") in ("script", "task")


def essentials(value: str, scope: Scope) -> set[str]:
    """What makes a value worth a walk: each command in it that may reach a provider, by its first words."""
    setting = (len(scope.walk.writes), *scope.folders)

    def runs(word: str) -> bool:
        return scope.walk.once((is_runnable, word, setting), lambda: is_runnable(word, scope))

    def find() -> Iterator[str]:
        for words in map(parts_of, re.split(r"[;&|()\n]", value)):
            for at, word in enumerate(words):
                following, before = words[at + 1 : at + 1 + LEADING_WORDS], words[at - 1 : at]
                if program_name(word) in scope.programs.gated:
                    yield " ".join([*before, word, *following, *HELP_WORDS.intersection(words)])
                elif (BREAK in value or before in ([], ["."])) and runs(word):
                    yield " ".join([word, *filter(PLAIN_WORD.issuperset, following)])

    return scope.walk.once((value, setting), lambda: set(find()))


def essentials_of(output: Output, scope: Scope) -> Iterator[str]:
    for piece in (piece for piece in output if not isinstance(piece, Derived) or piece is output[-1]):
        yield from essentials(piece.path if isinstance(piece, File) else texts_of([piece])[0], scope)


def any_part(values: Iterable[str], scope: Scope) -> list[str]:
    """What may come of values that are cut and not followed: something unknown, or any part that can be run."""
    parts = unique(parts_of(" ".join(values)))
    return [UNKNOWN, *(part for part in parts if part in scope.functions or essentials(part, scope))]


def capped(values: list[str], scope: Scope) -> list[str]:
    """Of many values, the newest stay that are plain words or add an essential. Older ones leave their parts."""
    values = unique(filter(None, values) if UNKNOWN in values else values)  # What is unknown may be empty.
    if len(values) <= scope.free_choices() and sum(map(len, values)) <= MAX_BYTES:
        return values
    newest = [value for value in values[-MAX_VALUES:] if len(value) <= MAX_BYTES]
    seen: set[str] = set()
    kept: list[str] = []
    for value in reversed(newest):
        is_plain = PLAIN_WORD.issuperset(value) and (scope.free_choices() > 1 or value in scope.literals)
        if is_plain or not seen >= essentials(value, scope):
            kept.insert(0, value)
            seen |= essentials(value, scope)
    return values if kept == values else unique(any_part((each for each in values if each not in newest), scope) + kept)


def combinations(choices: list[list[Any]], unknown: Any, limit: int = MAX_VALUES) -> list[Any]:
    """Ways to pick one of each: all of them if they are few, or else each choice once with the others unknown."""
    count = math.prod(map(len, choices))
    if count <= limit or count == max(map(len, choices)):
        return list(itertools.product(*choices))
    vague = [choice[0] if len(choice) == 1 else unknown for choice in choices]
    return [[*vague[:at], pick, *vague[at + 1 :]] for at, choice in enumerate(choices) if choice[1:] for pick in choice]


def variants_of(choices: list[list[list[str]]], scope: Scope) -> list[list[list[str]]]:
    """The lists of fields that a command may have. Where they are many, only plain names and essentials vary."""

    def counts(fields: list[str]) -> bool:
        text = "".join(fields)
        is_name = PLAIN_WORD.issuperset(text) and "." not in text.rpartition("/")[2]  # Of a task or a folder.
        return is_name or bool(essentials(BREAK.join(["", *fields]), scope))

    if math.prod(map(len, choices)) > MAX_VALUES:
        choices = [[choice[0], *filter(counts, choice[1:])] for choice in choices]
    return combinations(choices, [ANY_WORDS])


def concatenations(choices: list[list[str]], limit: int = MAX_WORD_VALUES) -> list[str]:
    if sum(map(len, choices)) == len(choices):  # Nearly always, there is nothing to choose.
        return ["".join(itertools.chain(*choices))]
    return choices[0] if len(choices) == 1 else unique(map("".join, combinations(choices, UNKNOWN, limit)))


def is_exempt(path: str, words: list[str], scope: Scope) -> bool:
    """The operator vouches for a file as it is on disk, not for what the call writes there."""
    return bool(path) and path not in scope.walk.writes and scope.programs.exempts(path, words)


def visit(code: object, source: Place | None, words: list[str], scope: Scope, step: Callable[[Scope], None]) -> None:
    """Walk a function or a file's script, program or task, unless it is exempt, or was walked just like this before."""
    if source and is_exempt(source.path, words, scope):
        return
    walk, is_recursive = scope.walk, code in scope.callers
    arguments = BREAK.join(words) if is_new(code, words, scope) else ANY_WORDS
    setting = (scope.dry_format, scope.task_variables, *scope.folders, *sorted({*essentials_of(scope.input, scope)}))
    is_endless = is_recursive and (code, arguments, setting) not in walk.visits  # Each round may have a new setting.
    key = (code, arguments, None if is_endless else setting)
    done = walk.visits.get(key)
    if not done or (done.is_outdated(done.start) and not is_recursive):
        done = walk.visits[key] = callee_scope(code, source, words, scope)
        done.arguments = [arguments]
        step(done)
        scope.sure_functions = done.sure_functions
        done.start = len(walk.changes) if source else done.start  # Only a function keeps its state between calls.
    scope.output += unique(done.output)
    scope.used |= done.used
    scope.folders = scope.folders if is_recursive else done.folders


def callee_scope(code: object, source: Place | None, words: list[str], scope: Scope) -> Scope:
    if len(scope.callers) >= MAX_CALL_DEPTH:
        raise PastLimit(f"it is past the limit of {MAX_CALL_DEPTH} calls within calls")
    inner = scope.inner(callers=(*scope.callers, code), output=[], used=set(), start=len(scope.walk.changes))
    if source and source.path:
        inner.place = source
        inner.entry = scope.entry or [source.path, *(word for word in words[:1] if UNKNOWN not in word)]
    return inner


def is_new(code: object, words: list[str], scope: Scope) -> bool:
    """The first few lists of arguments count, and later ones that bring something new. All others share one walk."""
    text = BREAK.join(words)
    lists, seen = scope.walk.known.setdefault((visit, code), (set(), set()))
    if text not in lists and len(lists) >= scope.free_choices():
        is_exact, typed = scope.free_choices() > 1 and code not in scope.callers, scope.walk.typed_words & {*words}
        plain = [word for word in words[:MAX_VALUES] if PLAIN_WORD.issuperset(word)]
        found = essentials(text, scope) | ({text} if typed and is_exact else typed)
        found.update(word for word in words if is_exact and word.partition(" ")[0] in scope.functions)
        found.update(plain if is_exact and code in scope.walk.dispatchers else ())
        found.update(word for word in plain if os.path.isdir(os.path.join(scope.folders[0], word)))
        homes = scope.folders_met if is_exact else ()
        found.update(word for word in plain[:1] for home in homes if os.path.isfile(f"{home}/{word}.sh"))
        if seen >= found:
            return False
        seen |= found
    lists.add(text)
    return True


# ---------------------------------------------------------------------------------------------------------------------
# Files. Takes a word that names a file, and gives what it may hold (`content_of`, `read_sources`): what the disk has,
# and all that the call has put there (`write_to`). Nothing here writes to the disk.


class File:
    """In an output, what the disk has at a path or a glob. It is read only if something needs it."""

    def __init__(self, path: str) -> None:
        self.path = path

    def text(self, is_run: bool) -> str:
        return "\n".join(map(read_text, matches_of(self.path) if is_run else [self.path]))


class Derived:
    """In an output, what some program makes of its arguments, its input and its files."""

    def __init__(self, arguments: list[str], scope: Scope) -> None:
        self.arguments, self.input, self.scope = arguments, scope.input, scope
        self.texts: dict[bool, str] = {}

    def text(self, is_run: bool) -> str:
        """The calls that are written out there, a line each. Its files are opened only for a shell."""
        if is_run not in self.texts:
            self.texts[is_run] = ""  # A file may be written from itself.
            files = [piece for word in self.arguments if is_run for piece in content_of(word, self.scope)]
            text = "\n".join([" ".join(self.arguments), *texts_of(self.input + files, is_run)])
            calls = written_calls(text, self.scope.programs)
            self.texts[is_run] = "".join(shell_text(call[:LEADING_WORDS]) + "\n" for call in calls)
        return self.texts[is_run]


def read_text(path: str, limit: int = MAX_FILE_BYTES) -> str:
    """A file's text ends at its first NUL, so a program or an archive has next to none."""
    try:
        data = b"" if b"\0" in read_file(path, SNIFFED_BYTES)[0] else read_file(path, limit)[0]
    except OSError:
        return ""
    return decode(data.partition(b"\0")[0], "replace").replace("\r\n", "\n")


def texts_of(output: Output, is_run: bool = False) -> list[str]:
    return [piece if isinstance(piece, str) else piece.text(is_run) for piece in output]


def sources_of(output: Output, path: str = "") -> list[Place]:
    """The texts in an output: each file once by itself, and the rest as one text of the given path."""
    matches = [match for piece in output if isinstance(piece, File) for match in matches_of(piece.path)]
    parts = map(os.path.split, filter(os.path.isfile, matches))
    files = unique(os.path.join(os.path.realpath(folder), name) for folder, name in parts)  # Links lead to one folder.
    rest = "".join(texts_of([piece for piece in output if not isinstance(piece, File)], is_run=True))
    return [source for source in (*(Place(file, read_text(file)) for file in files), Place(path, rest)) if source.text]


def read_sources(word: str, scope: Scope) -> list[Place]:
    path = paths_of(word, scope)[0]
    return sources_of(content_of(word, scope), "" if word == "-" or path.startswith("/dev/") else path)


def read_scripts(word: str, scope: Scope) -> list[Place]:
    """A glob that matches a whole suite of scripts stands for the first, and for those that name a provider."""

    def read() -> list[Place]:
        sources = read_sources(word, scope)
        is_suite = len(sources) > MAX_GLOB_SCRIPTS
        return sources[:1] + [each for each in sources[1:] if not is_suite or scope.programs.named_in(each.text)]

    return scope.walk.once((read_scripts, word, *content_of(word, scope)), read)


def paths_of(word: str, scope: Scope) -> list[str]:
    """The absolute paths that a word may name. One with an unknown head is looked up in every folder met."""
    folders, words = scope.folders, [os.path.expanduser(word)]
    if word.startswith(UNKNOWN) and ("/" in word or not word.strip(UNKNOWN)):
        folders, words = [*folders, *scope.folders_met], [word.lstrip(UNKNOWN + "/")]
    elif word.partition("/")[0] == "~":
        words = [home + word[1:] for home in scope.values("HOME")]
    paths = unique(os.path.normpath(os.path.join(folder, each)) for folder in folders for each in words)
    return [REMOTE + path.removeprefix(REMOTE) for path in paths] if REMOTE in scope.folders_met else paths


def matches_of(path: str) -> list[str]:
    """What a path matches on disk if it is a glob, or else the path."""
    if not is_glob(path) or os.path.exists(path):
        return [path]
    from glob import glob

    spellings = (path, path.replace("[", "[[]"))  # Brackets may be part of a folder's name.
    patterns = {each.replace("/**", "/*" * depth) for each in spellings for depth in range(MAX_GLOB_DEPTH + 1)}
    return sorted({match for pattern in patterns for match in glob(pattern)}) or [path]


def content_of(word: str, scope: Scope) -> Output:
    """What a file may hold by now."""
    if word == "-" or word.startswith(("/dev/fd/", "/dev/std", "/proc/self/")):  # On disk, those are the hook's own.
        return scope.input
    walk, paths, name = scope.walk, paths_of(word, scope), os.path.basename(word)
    # On another machine, a path may be a local file of that name, or lie within a local folder.
    for source, target in walk.sent if REMOTE in scope.folders_met else ():
        names = paths[0].split("/")
        paths += [source] if name == target or fits(name, os.path.basename(source)) else []
        paths += [os.path.join(source, *names[at:]) for at in range(1, len(names))]
    for path in paths:
        scope.use(path)
    globs = [widened(path, scope) for path in paths if not path.startswith("/dev/")]
    on_disk = [walk.once((File, glob), functools.partial(File, glob)) for glob in globs]
    return [*on_disk, *(piece for path in paths for piece in walk.writes.get(path, ()))]


def widened(path: str, scope: Scope) -> str:
    """A path as a glob if enough of it is known: scripts/$x or deploy-$x, but not ./$x."""
    known = path.partition(UNKNOWN)[0]
    is_within = known.endswith(("/", "-", "_")) and any(known.startswith(f"{each}/") for each in scope.folders_met)
    return as_glob(path) if is_within and known[:-1] not in scope.folders_met else path


def write_to(word: str, output: Output, scope: Scope) -> None:
    # One unknown name looks like any other, so it is taken for the file that is run later only if it gets a script.
    is_script = any(isinstance(piece, str) and piece.startswith("#!") for piece in output)
    name = os.path.basename(word)
    is_file = word != "/dev/null" and name.strip(".") and (is_script or name.strip(UNKNOWN))
    for path in paths_of(word, scope) if is_file else ():
        scope.walk.writes.setdefault(path, {}).update(dict.fromkeys(output))
        scope.walk.learn(path, (piece.text(False) if isinstance(piece, Derived) else piece for piece in output))


def folders_above(folder: str) -> list[str]:
    """A folder and all that hold it, nearest first."""
    parent = os.path.dirname(folder)
    return [folder] if parent == folder else [folder, *folders_above(parent)]


# ---------------------------------------------------------------------------------------------------------------------
# The walk through segments. Takes a shell call, and gives its findings (`gated_calls`). Whatever holds more commands
# hands text back to `walk_text`, or words to `walk_words`. What a step may print goes to its scope's `output`.


def gated_calls(call: ShellCall) -> list[Finding]:
    """All that stands against a call, the weightiest first."""
    programs = Programs()
    findings = walk_call(call, programs) if HOOK in call.folder or worth_reading(call.command, programs) else []
    return sorted(findings, key=lambda finding: (finding.program != HOOK, not finding.is_certain_call))


def walk_call(call: ShellCall, programs: Programs) -> list[Finding]:
    import_for_walking()
    walk, folder = Walk(call.command), os.path.realpath(call.folder)
    scope = Scope(walk, programs, folder)
    scope.folders_met[next((each for each in folders_above(folder) if os.path.exists(f"{each}/.git")), folder)] = None
    try:
        guard_folders([folder], scope)
        walk_text(call.command, scope.inner())
        for (text, *_), trap_scope in list(walk.traps.items()):  # A trap sees what was set after it.
            walk_text(text, trap_scope)
    except (PastLimit, Deadline, RecursionError) as error:
        gate_past_limit(call.command, TOO_DEEP if isinstance(error, RecursionError) else str(error), scope, True)
    return walk.findings


def walk_text(text: str, scope: Scope, place: Place | None = None) -> None:
    key = (Segment, text, place and (place.path, place.first_line))
    walk_body(scope.walk.once(key, lambda: read_segments(text, 0, place)), scope)


def walk_body(segments: list[Segment], scope: Scope) -> None:
    for segment in segments:
        outer_input, outer_output, scope.place = scope.input, scope.output, segment.place or scope.place
        sinks = [sink for redirection in segment.redirections for sink in redirect(*redirection, scope)]
        scope.output = [] if sinks else outer_output
        SEGMENT_WALKERS[segment.kind](segment, scope)
        for target in sinks:
            write_to(target, scope.output, scope)
        scope.output = outer_output
        scope.input = scope.input if segment.words == [["exec"]] else outer_input


def redirect(descriptor: str, operator: str, target: Word, scope: Scope) -> list[str]:
    """Set a segment's input, to which every descriptor adds. Returns the files that its output goes to."""
    values = [value.replace(BREAK, " ") for value in values_of(target, scope)]
    kept = scope.input if descriptor else []
    guard_folders([] if operator.startswith("<<") else values, scope)
    if operator.startswith("<<"):
        scope.input = [*kept, *(value + "\n" for value in values)]
    elif operator in ("<", "<>"):
        scope.input = [*kept, *(piece for value in values for piece in content_of(value, scope))]
    is_output = not operator.startswith("<") and descriptor in ("", "1")
    return [value for value in values if is_output and value not in ("1", "/dev/stdout")]


def walk_aside(segments: list[Segment], inner: Scope) -> Scope:
    """Walk code that may not run, or runs in a subshell: a variable that only it sets may be empty afterwards."""
    variables, count = inner.frames[0], len(inner.frames[0])
    walk_body(segments, inner)
    for name in list(variables)[count:] if len(variables) > count else ():
        variables[name] = unique(inner.usual(name, "") + variables[name])
    return inner


def walk_branch(branch: Segment, scope: Scope) -> None:
    scope.join([scope, walk_aside(branch.body, scope.inner())])


def walk_pipeline(pipeline: Segment, scope: Scope) -> None:
    piped = scope.input
    for stage in pipeline.body:
        piped = walk_aside([stage], scope.inner(input=piped, output=[])).output
    scope.output += piped


def walk_loop(loop: Segment, scope: Scope) -> None:
    """Walk a loop's body, and once more if the first round changed what it sees."""
    items = [field for word in loop.words for fields in fields_of(word, scope) for field in fields]
    scope.assign(loop.name, items or [UNKNOWN], keeps_all=True)
    start, folders, arguments = len(scope.walk.changes), scope.folders, scope.arguments
    walk_branch(loop, scope)
    scope.arguments = arguments if scope.arguments == arguments else shifted(scope.arguments, UNKNOWN, scope)
    if scope.is_outdated(start) or (scope.folders, scope.arguments) != (folders, arguments):
        walk_branch(loop, scope)


def walk_choice(choice: Segment, scope: Scope) -> None:
    """Walk the arms of a case or an if, but those that the arguments rule out."""
    subject = subject_of(choice.words[0], scope) if choice.words else []
    ends, falls_through = [scope], any(arm.falls_through for arm in choice.body)
    for arm in choice.body:
        walk_body(arm.condition, scope)
        outcomes = outcomes_of(subject, arm.words, scope) if subject else outcomes_of_test(arm.condition, scope)
        if True in outcomes or (falls_through and ends[1:]):
            ends.append(walk_aside(arm.body, scope.inner()))
        if False not in outcomes and not falls_through:
            break
    scope.join(ends)


def subject_of(word: Word, scope: Scope) -> list[str]:
    values = values_of(word, scope)
    if scope.literals.issuperset(values) and UNKNOWN not in "".join(values):
        scope.walk.selectors.update(part.name for part in word if isinstance(part, Expansion))
        scope.walk.dispatchers.update(scope.callers[-1:])
    return values


def outcomes_of(subject: list[str], words: list[Word], scope: Scope) -> set[bool]:
    """Whether a subject may match, and may not. Both hold unless it is, in a file, nothing but literal arguments."""
    choices = [values_of(word, scope) for word in words]
    patterns, text = [values[0] for values in choices], "".join(itertools.chain(subject, *choices))
    is_literal = scope.place and scope.literals.issuperset(subject) and not any(values[1:] for values in choices)
    if not is_literal or UNKNOWN in text or any(char in "".join(patterns) for char in "(["):
        return {True, False}
    is_glob_match = any(fits(value.lower(), pattern.lower()) for value in subject for pattern in patterns)
    return {value in patterns for value in subject} | ({True} if is_glob_match else set())


def outcomes_of_test(condition: list[Segment], scope: Scope) -> set[bool]:
    """The same for the condition of an if, where only [ X = Y ] and [ X != Y ] are followed."""
    words = [word for word in condition[0].words if word != ["]"]] if len(condition) == 1 else []
    if len(words) != 4 or words[0] not in (["["], ["[["], ["test"]) or words[2] not in (["="], ["=="], ["!="]):
        return {True, False}
    outcomes = outcomes_of(subject_of(words[1], scope), words[3:], scope)
    return {not outcome for outcome in outcomes} if words[2] == ["!="] else outcomes


def walk_definition(function: Segment, scope: Scope) -> None:
    """In a file, a function counts once it is reached. In the command itself, it counts at once."""
    scope.functions[function.name] = unique([*scope.functions.get(function.name, []), function])
    scope.sure_functions |= {function.name} & scope.programs.gated.keys()
    scope.walk.learn(function.name, [function])
    if not scope.place:
        walk_function(function.name, [ANY_WORDS], scope.inner(output=[]))


def walk_function(name: str, arguments: list[str], scope: Scope) -> None:
    """Where several files define a name, as with main, a file means its own."""
    scope.use(name)
    functions = scope.functions.get(name, [])
    own = [each for each in functions if each.place and scope.place and each.place.path == scope.place.path]
    for function in own or functions:
        visit(function, None, arguments, scope, functools.partial(walk_function_body, function))


def walk_function_body(function: Segment, scope: Scope) -> None:
    scope.frames = [*scope.frames, {}]
    walk = walk_body if scope.place else walk_aside  # In the command itself, it is walked even if nothing calls it.
    walk(function.body, scope)
    scope.used.difference_update(scope.frames[-1])


def walk_command(command: Segment, scope: Scope) -> None:
    """Walk a simple command, once for each list of words that it may expand to."""
    parts = command.words[0] if command.words else [""]
    first = parts[0] if len(parts) == 1 else UNKNOWN
    if scope.place and first in scope.programs.data["idle"] and not (first in scope.functions or command.assignments):
        return walk_substitutions(command.words, scope)
    scope.feeds_shell = first in ("eval", "sh", "bash", "zsh", "ssh")
    choices = [fields_of(word, scope) for word in command.words]
    if first in scope.programs.data["data_only"] and first not in scope.programs.data["copiers"]:
        choices = [[[*itertools.chain(*each)]] for each in choices]  # It runs nothing, so one list may hold them all.
    names = [walk_assignment(word, array, first, scope) for word, array in command.assignments]
    if not command.words:
        scope.output += [] if command.assignments else scope.input  # $(< file) prints the file.
    elif len(variants := variants_of(choices, scope)) == 1:
        invoke(words_of(command, variants[0], scope), scope)
    else:
        scope.join([invoke(words_of(command, variant, scope), scope.inner()) for variant in variants])
    for name in names if command.words and first not in DECLARATIONS else ():  # They held for this command alone.
        scope.assign(name, scope.usual(name, ""))


def walk_substitutions(words: list[Word], scope: Scope) -> None:
    """All that a test can do. A third of a script's commands are tests, so their plain variables stay unread."""
    for part in itertools.chain(*words[:-1]):
        if isinstance(part, Expansion) and (part.body or part.operand or part.index):
            expand(part, scope)
    scope.frames[0]["_"] = values_of(words[-1], scope)


def invoke(words: list[str], scope: Scope) -> Scope:
    """Walk a command as the shell finds it: a function, or else a builtin or a program."""
    guard_folders(words, scope)
    name, *arguments = list(itertools.dropwhile(ANY_WORDS.__eq__, words)) or [UNKNOWN]
    is_computed = UNKNOWN in name and name.strip(UNKNOWN) and "=" not in name
    for function in [each for each in scope.functions if fits(each, as_glob(name))] if is_computed else [name]:
        walk_function(function, arguments, scope)
    if name not in scope.sure_functions or name in scope.walk.unset:
        walk_words([name, *arguments], scope)
    scope.frames[0]["_"] = [name, *arguments][-1:]
    return scope


def walk_unreadable(segment: Segment, scope: Scope) -> None:
    """In bad syntax, walk each stretch where a command may start, as if it had no quotes and asked for no help."""
    inner, text = scope.inner(doubt=BAD_SYNTAX), str(segment.words[0][0])
    if segment.name != BAD_SYNTAX:
        return gate_past_limit(text, segment.name, scope, len(text.encode()) >= MAX_FILE_BYTES - SNIFFED_BYTES)
    plain = re.sub(r"\$\{?\w+\}?", UNKNOWN, re.sub(r"\\\n|['\"\\]", "", text))
    calls = written_calls(text, scope.programs) if scope.programs.named_in(text) else []
    for words in [piece.split() for piece in re.split(r"[;&|(){}`\n]", plain)] + calls:
        invoke([word for word in words if word not in HELP_WORDS | KEYWORDS], inner)


SEGMENT_WALKERS: dict[str, Callable[[Segment, Scope], object]] = {
    "command": walk_command,
    "group": lambda group, scope: walk_body(group.body, scope),  # Surely runs.
    "branch": walk_branch,  # May run.
    "subshell": lambda subshell, scope: walk_aside(subshell.body, scope.inner()),
    "pipeline": walk_pipeline,
    "loop": walk_loop,
    "choice": walk_choice,  # Its body is the arms of a case or an if.
    "function": walk_definition,
    "unreadable": walk_unreadable,  # Its one word is the text, and its name the reason.
}


# ---------------------------------------------------------------------------------------------------------------------
# Expansion. Takes a word, and gives each text that it may stand for (`values_of`) or each list of arguments
# (`fields_of`). Its substitutions are walked on the way.

BLANKS_TO_BREAKS = str.maketrans(" \t\n", BREAK * 3)


def words_of(command: Segment, variant: list[list[str]], scope: Scope) -> list[str]:
    """A command's words. After a provider's name, an expansion that could pass for help, or hide a --, is marked."""
    if HELP_WORDS.isdisjoint(words := list(itertools.chain(*variant))):
        return words
    words = []
    for word, fields in zip(command.words, variant):
        expansions = [part for part in word if isinstance(part, Expansion)]
        is_doubtful = any(not part.quoted or (HELP_WORDS & {*fields} and not part.is_list()) for part in expansions)
        words += [ANY_WORDS, *fields] if is_doubtful and scope.programs.named_in(" ".join(words)) else fields
    return words


def fields_of(word: Word, scope: Scope) -> list[list[str]]:
    if len(word) == 1 and isinstance(word[0], str):
        return [word[0].split(BREAK)]
    is_bare = any(isinstance(part, Expansion) and not part.quoted for part in word)
    is_list = any(isinstance(part, Expansion) and part.is_list() for part in word)
    unknown = ANY_WORDS if is_bare or is_list else UNKNOWN
    lists = [value.split(BREAK) if value or not is_list else [] for value in values_of(word, scope, splits=True)]
    lists = [list(filter(None, fields)) for fields in lists] if is_bare else lists
    return [[unknown if field and not field.strip(UNKNOWN) else field for field in fields] for fields in lists]


def values_of(word: Word, scope: Scope, splits: bool = False) -> list[str]:
    choices = []
    for part in word:
        values = [part] if isinstance(part, str) else unique(expand(part, scope))
        is_split = splits and isinstance(part, Expansion) and not part.quoted
        choices.append([value.translate(BLANKS_TO_BREAKS) for value in values] if is_split else values)
    return concatenations(choices)


def printed_values(output: Output, scope: Scope) -> list[str]:
    return capped([text.rstrip("\n") or UNKNOWN for text in texts_of(output or [""], scope.feeds_shell)], scope)


def expand(expansion: Expansion, scope: Scope) -> list[str]:
    if expansion.body is not None:
        output = walk_aside(expansion.body, scope.inner(output=[])).output
        if expansion.name == "<(":
            write_to(path := f"/dev/null/{id(expansion)}", output, scope)
        return [path] if expansion.name == "<(" else printed_values(output, scope)
    operator, operands = expansion.operator, values_of(expansion.operand, scope)
    values_of(expansion.index, scope)
    values = parameter_values(expansion, "" if operator or operands[0].startswith(("?", ":?")) else operands[0], scope)
    if operator.endswith("+"):
        return [*operands, ""]
    if operator and scope.literals.issuperset(values) and UNKNOWN not in "".join(values):
        scope.literals.update(operands)
        values = [value for value in values if value] + (operands if "" in values else [])
    elif operator:  # Unquoted, an unknown value could be no word at all, and the default rules that out.
        values = [value for value in values if value.strip("" if expansion.quoted else UNKNOWN)] + operands
    if operator.endswith("="):
        scope.assign(expansion.name, values)
    return values


def parameter_values(expansion: Expansion, edit: str, scope: Scope) -> list[str]:
    """What a parameter may hold, after its index and the edit that follows it."""
    name = expansion.name
    if name == "!":  # Another variable, or the keys of an array.
        others = scope.values(edit.partition("[")[0])
        return any_part(others, scope) if "[" in edit else [value for other in others for value in scope.values(other)]
    if name in ("@", "*") or expansion.index in (["@"], ["*"]):
        values = scope.arguments if name in ("@", "*") else scope.values(name)
        count = str(int(edit[1:]) - 1) if name in ("@", "*") and edit[1:].isdecimal() else UNKNOWN
        values = shifted(values, count, scope) if edit else values
        return values if expansion.is_list() else [value.replace(BREAK, " ") for value in values]
    if name in ("0", "BASH_SOURCE"):
        values = [scope.place.path] if scope.place and name != "0" else [scope.script]
    elif name.isdecimal():
        values = [value.partition(BREAK)[0] for value in shifted(scope.arguments, str(int(name) - 1), scope)]
    else:
        values = scope.folders if name == "PWD" else scope.values(name)
    scope.literals.update(values if name.isdecimal() or name == "BASH_SOURCE" else ())
    values = [element for value in values for element in value.split(BREAK)] if expansion.index else values
    cuts = [part for value in values if edit for part in (*os.path.split(value), *parts_of(value)[:MAX_VALUES])]
    return capped([*filter(None, cuts), UNKNOWN, *values], scope) if edit else values


def shifted(values: list[str], count: str, scope: Scope) -> list[str]:
    """Lists of words without their first few. A count that is not literal may be any."""
    lists = [value.split(BREAK) for value in values]
    if count.isdecimal() and not any(ANY_WORDS in words[: int(count)] for words in lists):
        return [BREAK.join(words[int(count) :]) for words in lists]
    return capped([BREAK.join(words[at:]) for words in lists for at in range(len(words), -1, -1)], scope)


def walk_assignment(word: Word, array: list[Word] | None, program: object, scope: Scope) -> str:
    """Walk NAME=VALUE, NAME+=VALUE, NAME[KEY]=VALUE or NAME=(ARRAY) beside a program or none. Returns the name."""
    texts = [value.replace(BREAK, " ") for value in values_of(word, scope)]
    target, values = texts[0].partition("=")[0], [text.partition("=")[2] for text in texts]
    name, _, key = target.rstrip("+]").partition("[")
    if array is not None:
        variants = combinations([fields_of(element, scope) for element in array], [ANY_WORDS])
        values = [BREAK.join(itertools.chain(*variant)) for variant in variants]
    guard_folders(values, scope)
    if target.endswith("+"):
        glue = "" if array is None else BREAK
        values = concatenations([[old + glue if old else "" for old in scope.values(name)], values])
    if program in LOCAL_DECLARATIONS:
        scope.frames[-1].setdefault(name, [])
    elif program:
        scope.walk.selectors.add(name)
    scope.assign(name, values + any_part([key, *values], scope) if key or "]=" in values[0] else values)
    return name


# ---------------------------------------------------------------------------------------------------------------------
# Programs. Takes the words of a command (`walk_words`), and hands them to the gate, a builtin, a script or a launcher,
# or else to the rule for calls that are written out.


def walk_words(words: list[str], scope: Scope) -> None:
    for at, word in enumerate(words):
        if is_assignment(word):
            scope.assign(word.partition("=")[0], [word.partition("=")[2]])
        elif word != ANY_WORDS:
            return walk_program(word, words[at + 1 :], scope)


def walk_program(word: str, arguments: list[str], scope: Scope) -> None:
    name, programs = program_name(word).strip(UNKNOWN), scope.programs
    if gate(name, arguments, scope):
        return
    sources = read_scripts(word, scope) if "/" in word else []
    for source in sources:
        walk_executable(source, arguments, scope)
    printed = [] if sources else TOOLS.get(name, Tool.other)(Tool(name, arguments, scope)) or []
    if launcher := programs.launcher(name):
        return walk_launcher(launcher, arguments, printed, scope)
    scope.output += printed
    if not (sources or name in TOOLS or name in scope.functions or programs.lists("data_only", [name, *arguments])):
        # A program with no row may run a call that is written out among its arguments, or a function that they name.
        gate_arguments(arguments, scope)
        for at, argument in enumerate(arguments):
            if argument in scope.functions and name not in programs.data["everyday"]:
                walk_function(argument, arguments[at + 1 :] or [ANY_WORDS], scope.inner())


def walk_executable(source: Place, arguments: list[str], scope: Scope) -> None:
    """Walk a file that is run by its path, in the language of its #! line or, with none, of its suffix."""
    programs, words = scope.programs, source.text[:SNIFFED_BYTES].partition("\n")[0].split()
    rows = [row for word in words if source.text.startswith("#!") and (row := programs.launcher(program_name(word)))]
    language = rows[-1].language if rows else programs.language_of(source.path)
    is_other = source.text.startswith("#!") or language or source.path.endswith(tuple(programs.data["other_languages"]))
    if not is_other or any("inline" in row.fields for row in rows):
        return walk_script(source, arguments, scope.spawn())
    walk_code(source, language, arguments, scope)
    scope.output.append(Derived([*arguments, source.path], scope))


def walk_script(source: Place, arguments: list[str], scope: Scope, is_sourced: bool = False) -> None:
    for path in (source.path, os.path.realpath(source.path)) if source.path else ():
        scope.folders_met[os.path.dirname(path)] = None
    scope.script = scope.script if is_sourced else source.path or "sh"
    code, place = (source.text, source.path, is_sourced), source if source.path else None
    visit(code, source, arguments, scope, lambda inner: walk_text(source.text, inner, place))


def operands_of(arguments: list[str]) -> list[str]:
    return [word for word in arguments if word == "-" or not word.startswith("-")]


def values_after(marks: Container[str], arguments: list[str]) -> list[str]:
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return [value for mark, value in zip(words, words[1:]) if mark in marks]


class Tool:
    """A call of a builtin or a tool that changes what later commands mean, or prints what those may run."""

    def __init__(self, name: str, arguments: list[str], scope: Scope) -> None:
        self.name, self.arguments, self.operands, self.scope = name, arguments, operands_of(arguments), scope

    def other(self) -> Output:
        scope, words = self.scope, [self.name, *self.arguments]
        if scope.programs.lists("copiers", words):
            self.copy()
        for word in self.operands if scope.programs.lists("folder_makers", words) else ():
            write_to(word, [], scope)
        if scope.programs.lists("lookups", words):
            return [word + "\n" for word in self.operands]
        if not scope.programs.lists("filters", words):
            return [Derived(self.arguments, scope)]
        files = self.operands if self.name == "cat" or not scope.input else []  # The 5 of head -n 5 is no file.
        output = [piece for word in files or ["-"] for piece in content_of(word, scope)]
        return output if self.name == "cat" else unique([*output, UNKNOWN + "\n"])

    def copy(self) -> None:
        """The target may be a file or a folder, here or on another machine (HOST:PATH)."""
        remote = [at for at, word in enumerate(self.operands) if at and ":" in word]  # Options' values may follow it.
        *sources, target = (self.operands[: remote[-1] + 1] if remote else self.operands) or [""]
        for source in sources:
            if ":" in target or target.startswith(UNKNOWN):
                self.scope.walk.sent += [(path, re.split("[:/]", target)[-1]) for path in paths_of(source, self.scope)]
            for path in (os.path.join(target, os.path.basename(source)), target) if UNKNOWN not in target else ():
                write_to(path, content_of(source, self.scope), self.scope)

    def shift(self) -> None:
        self.scope.arguments = shifted(self.scope.arguments, "".join(self.arguments) or "1", self.scope)

    def set(self) -> None:
        first = self.arguments.index("--") + 1 if "--" in self.arguments else 0
        if first or not "".join(self.arguments[:1] or "-").startswith(("-", "+")):
            self.scope.arguments = [BREAK.join(self.arguments[first:])]

    def declare(self) -> None:
        """The words that the reader took for no assignment. A function that -f hands on counts as reached."""
        for name, equals, value in (word.partition("=") for word in self.operands):
            if self.name in LOCAL_DECLARATIONS and "-g" not in self.arguments:
                self.scope.frames[-1].setdefault(name, [""])
            if self.name != "alias" and "-f" in self.arguments:
                walk_function(name, [ANY_WORDS], self.scope.inner())
            elif equals and self.name == "alias" and UNKNOWN not in name:
                walk_text(f'true && {name}() {{ {value} "$@"\n}}', self.scope)  # In a branch, it hides no program.
            elif equals:
                self.scope.assign(name, [value])

    def read(self) -> None:
        """Each name may get any line of the input, or any part of one. The input of getopts is the arguments."""
        texts = self.scope.arguments if self.name == "getopts" else texts_of(self.scope.input)
        lines = re.split("[\n\0]", "\n".join(texts))
        for name in [*filter(str.isidentifier, self.operands), "OPTARG" if self.name == "getopts" else "REPLY"]:
            self.scope.assign(name, [*any_part(lines, self.scope), *filter(None, lines)])

    def echo(self) -> Output:
        """The echo of zsh and dash resolves escapes with no -e."""
        words = list(itertools.dropwhile(re.compile("-[neE]+").fullmatch, self.arguments))
        return [" ".join(words).replace("\\n", "\n").replace("\\t", "\t") + ("" if "-n" in self.arguments else "\n")]

    def printf(self) -> Output:
        """What printf prints, widths aside. It uses its template again while values are left."""
        variable = "".join(self.arguments[1:2]) if self.arguments[:1] == ["-v"] else ""
        template, *values = [word for word in self.arguments[2 if variable else 0 :] if word != "--"] or [""]
        text, *pieces = re.split(r"%[-+ #.\d]*([a-zA-Z])", unescape(template).replace("%%", BREAK))
        conversions, head = list(zip(pieces[::2], pieces[1::2])), text
        for at in range(max(len(values), len(conversions)) if conversions else 0):
            (letter, tail), value = conversions[at % len(conversions)], "".join(values[at : at + 1])
            text += head if at and not at % len(conversions) else ""
            text += {"b": unescape(value), "q": shell_text([value])}.get(letter, value) + tail
        text = text.replace(BREAK, "%")
        self.scope.assign(variable, [text] if variable else [])
        return [] if variable else [text]

    def dirname(self) -> Output:
        """What find prints is matched first, or the folder would be any at all."""
        paths = [path for word in self.operands for path in (paths_of(word, self.scope) if "**" in word else [word])]
        matches = [match for path in paths for match in (matches_of(path) if "**" in path else [path])]
        return [os.path.dirname(match) or (UNKNOWN if UNKNOWN in match else ".") for match in matches]

    def tee(self) -> Output:
        for word in self.operands:
            write_to(word, self.scope.input, self.scope)
        return self.scope.input

    def find(self) -> Output:
        """What find prints for -name, or else for -type, as a glob. A search of the system would take too long."""
        names = values_after(("-name", "-iname"), self.arguments) or (["*"] if "-type" in self.arguments else [])
        top = self.arguments[0] if self.arguments[:1] == self.operands[:1] != [] else "."
        path = paths_of(top, self.scope)[0]
        is_system = path not in self.scope.folders_met and (path.count("/") < 2 or path == os.path.expanduser("~"))
        return [(UNKNOWN + "/" + name if is_system else os.path.join(top, "**", name)) + "\n" for name in names]


def change_folder(target: str, scope: Scope) -> None:
    """Where the target is missing, the call may have made it, or may go on in the old folder."""
    paths = scope.old_folders or scope.folders if target == "-" else paths_of(target, scope)
    paths = [each for path in paths for each in matches_of(widened(path, scope))]
    present = [path for path in paths if os.path.isdir(path) or scope.walk.writes.get(path) == {}]
    scope.old_folders = unique(scope.old_folders + scope.folders)[-MAX_VALUES:]
    scope.folders = present or unique([*paths[-FREE_CHOICES:], *filter(os.path.isdir, scope.folders)])


TOOLS: dict[str, Callable[[Tool], Output | None]] = {
    **{method.__name__: method for method in (Tool.shift, Tool.set, Tool.echo, Tool.printf, Tool.tee, Tool.find)},
    **dict.fromkeys((*DECLARATIONS, "alias"), Tool.declare),
    **dict.fromkeys(("read", "mapfile", "readarray", "getopts"), Tool.read),
    **dict.fromkeys(("cd", "pushd"), lambda tool: change_folder([*tool.operands, "~"][0], tool.scope)),
    "popd": lambda tool: change_folder("-", tool.scope),
    "pwd": lambda tool: list(tool.scope.folders),
    "dirname": Tool.dirname,
    "unset": lambda tool: tool.scope.walk.unset.update(tool.operands),
    "mktemp": lambda tool: [f"/dev/null/{id(tool.scope.place) if tool.scope.place else len(tool.scope.walk.writes)}"],
}


# ---------------------------------------------------------------------------------------------------------------------
# Launchers. Takes a launcher's row and arguments (`walk_launcher`), finds where its command starts, and walks that in
# the way that the row's `runs` names.


def walk_launcher(row: Launcher, arguments: list[str], printed: Output, scope: Scope) -> None:
    if scope.launchers >= MAX_DEPTH:  # Within a file, what lies further down may name anything.
        return gate_past_limit(scope.walk.command, TOO_DEEP, scope, is_unsearched=scope.place is not None)
    if row.rewrites and arguments:
        arguments = rewritten(BREAK.join(arguments), row.rewrites).split(BREAK)
    feed = [piece for word in values_after(row.item_files, arguments) for piece in content_of(word, scope)]
    feed += printed if row.items == "output" else scope.input if row.items else []
    arguments, *lists = split_at(arguments, row.item_lists)
    items = capped([*itertools.chain(*lists), *"\n".join(texts_of(feed)).split("\n")], scope)
    scope.launchers, count = scope.launchers + 1, len(scope.output)
    for launch in (each for words in split_at(arguments, row.separators) for each in launches(row, words, {}, scope)):
        for item in list(filter(None, items)) or [UNKNOWN]:
            (launch.with_item(item) if row.items else launch).walk()
    scope.launchers -= 1
    scope.output += [] if row.same_shell or scope.output[count:] else printed


def split_at(words: list[str], separators: Container[str]) -> list[list[str]]:
    cuts = [-1, *(at for at, word in enumerate(words) if word in separators), len(words)]
    return [words[start + 1 : end] for start, end in zip(cuts, cuts[1:])]


def launches(row: Launcher, words: list[str], given: Bindings, scope: Scope) -> Iterator[Launch]:
    """Every reading of a launcher's arguments.

    A word after an unknown option may be that option's value, and an unknown expansion may be options: compare
    `ssh $OPTIONS host aws` with `ssh $HOST which aws`. Such a word is tried both as an operand and as none.
    """
    programs, is_shell = scope.programs, "inline" in row.fields
    roles = scope.walk.once((Launcher, row.name), lambda: programs.roles(row.name))
    needed = row.operands if isinstance(row.operands, int) else len(words)
    options = {role: list(values) for role, values in given.items()}
    operands: list[str] = []
    sure, at, in_doubt = 0, 0, False
    while at < len(words):
        word = words[at]
        if word in roles or (len(word) > 1 and word[0] in ("-+" if is_shell else "-")):
            role, at = read_option(words, at, roles, options)
            if role == "inert" and not in_doubt:
                return
            if role in ("module", "split") or (word == "--" and (role == "command" or is_shell)):
                break
            if role == "command":
                needed = sure = len(operands)
            in_doubt = role == "unknown"
            continue
        at += 1
        if not sure and (subcommand := programs.launcher(f"{row.name} {word}")):
            yield from launches(subcommand, words[at:], options, scope)
            return
        in_doubt = in_doubt or (word == ANY_WORDS and "".join(words[at : at + 1]) not in programs.data["everyday"])
        if len(operands) >= needed:
            yield Launch(row, options, operands, words[at - 1 :], scope)
            if sure >= needed and not in_doubt:
                return
        operands.append(word)
        sure, in_doubt = sure if in_doubt else sure + 1, False
    yield Launch(row, options, operands, words[at:], scope)


def read_option(words: list[str], at: int, roles: dict[str, str], options: Bindings) -> tuple[str, int]:
    """Add the options in one word to those by role. Returns the role that decides what follows, and where that is."""
    found, at = split_option(words[at], roles), at + 1
    for role, value in found:
        if role in VALUE_ROLES and value is None:
            value, at = "".join(words[at : at + 1]), at + 1
        options.setdefault(role, []).append(value or "")
    return next((role for role, _ in found if role in ("inert", "unknown", "command", "module", "split")), "switch"), at


def split_option(word: str, roles: dict[str, str]) -> list[tuple[str, str | None]]:
    """The options in one word, as (role, attached value). The role "unknown" may or may not take the next word."""
    name, equals, value = (word, "", "") if word in roles else word.partition("=")
    if name in roles or word.startswith("--"):
        role = roles.get(name, "unknown")
        return [("switch" if equals and role in ("unknown", "inert", "dry") else role, value if equals else None)]
    found: list[tuple[str, str | None]] = []
    unsure: list[tuple[str, str | None]] = []
    for at, letter in enumerate(word[1:], 2):
        role = roles.get(word[0] + letter, "unknown" if letter.isalpha() else "switch")
        if role == "unknown" or (unsure and role in ("value", "inert", "lookup", "dry")):
            unsure = [("unknown", None)]  # The letters after it may be its value.
        elif role in VALUE_ROLES:
            return [*found, (role, word[at:] or None), *unsure]
        else:
            found.append((role, None))
    return found + unsure


class Launch:
    """One reading of a launcher's arguments: its options by role, its operands, and the words of its command."""

    def __init__(self, row: Launcher, options: Bindings, operands: list[str], words: list[str], scope: Scope) -> None:
        self.row, self.options, self.operands, self.words, self.outer = row, options, operands, words, scope

    def last(self, role: str) -> str:
        return self.options.get(role, [""])[-1]

    def with_item(self, item: str) -> Launch:
        """The launch once xargs, parallel or find has handed its command one line."""
        words, mark = self.words, self.last("placeholder") or "{}"
        as_text = self.row.runs == "text" and "command" not in self.options
        item = shell_text([item]) if as_text and words and not words[0].startswith(mark) else item
        if any(mark in word for word in words):
            words = [word.replace(mark, item) for word in words]
        elif (words or as_text) and self.row.items == "input":  # find needs its mark.
            words = words + item.split()
        return Launch(self.row, self.options, self.operands, words, self.outer)

    def walk(self) -> None:
        row, options = self.row, self.options
        if "lookup" in options:
            return self.outer.output.extend(word + "\n" for word in self.words)
        self.scope = scope = self.outer if row.same_shell else self.outer.spawn(row.remote)
        scope.input = [] if row.items else scope.input
        for folder in options.get("folder", ()):
            change_folder(folder, scope)
        for key, value in itertools.product(row.text_keys, options.get("value", ())):
            if value.lower().startswith(key.lower()):
                walk_text(value[len(key) :].lstrip("= "), self.outer.spawn())
        for text in options.get("text", ()):
            walk_text(text, scope)
        for text in options.get("code", ()):
            walk_code(Place("", text), row.language, [], scope)
        runs = next((role for role in ("split", "module", "image", "program") if role in options), "")
        if runs or self.words or "inline" in options or row.runs in ("task", "file", "code"):
            getattr(self, "as_" + (runs or row.runs).replace("-", "_"))()
        elif (row.shell or "interactive" in options) and "text" not in options:
            self.walk_input()

    def walk_input(self) -> None:
        sources, self.scope.input = sources_of(self.scope.input), []  # The shell uses it up.
        for source in sources:
            walk_script(source, self.words, self.scope)

    # Each of these is a value of `runs`, or the role of an option that decides in its place.

    def as_words(self) -> None:
        """A launcher with a language of its own (uv run, bun) takes a file of that language for a program."""
        is_code = self.row.language and self.row.language == self.scope.programs.language_of(self.words[0])
        return self.as_file() if is_code else walk_words(self.words, self.scope)

    def as_text(self) -> None:
        return self.as_words() if "command" in self.options else walk_text(" ".join(self.words), self.scope)

    def as_text_or_words(self) -> None:
        return self.as_words() if self.words[1:] or PLAIN_WORD.issuperset(self.words[0]) else self.as_text()

    def as_each(self) -> None:
        for text in self.words:
            walk_text(text, self.scope.inner())

    def as_keys(self) -> None:
        walk_text(unescape("".join(str(self.row.keys.get(word, word)) for word in self.words)), self.scope)

    def as_split(self) -> None:
        walk_text(f"{self.row.name} {self.last('split')} {shell_text(self.words)}", self.scope)

    def as_trap(self) -> None:
        self.scope.walk.traps[(self.words[0], *self.scope.folders)] = self.scope.inner()
        walk_text(self.words[0], self.scope.inner())

    def as_script(self) -> None:
        scope, is_sourced, (first, *rest) = self.scope, self.row.same_shell, self.words or [""]
        if "inline" in self.options:
            return walk_text(first, scope.inner(script="".join(rest[:1]) or "sh", arguments=[BREAK.join(rest[1:])]))
        if "interactive" in self.options:
            return self.walk_input()
        # Some providers are shell scripts. A sourced file of such a name is somebody's settings.
        sources = [] if not is_sourced and gate(program_name(first), rest, scope) else read_scripts(first, scope)
        lists = [value.split(BREAK) for value in scope.arguments] if is_sourced and not rest else [rest]
        for source, arguments in itertools.product(sources, lists):
            walk_script(source, arguments, scope, is_sourced)

    def as_file(self) -> None:
        """The first word is a file of code. With none, the code is piped in."""
        path, *arguments = self.words or ["-"]
        if "code" not in self.options and not gate(program_name(path), arguments, self.scope):
            modules = self.scope.programs.data["languages"].get(self.row.language, {}).get("modules", NO_NAMES)
            ends = [] if "." in os.path.basename(path) else modules  # node tools/ship runs tools/ship.js.
            self.walk_files([path + end for end in unique(["", *ends])], arguments)

    def as_code(self) -> None:
        """The first word is code, as in awk, unless options give that."""
        if self.words and self.options.keys().isdisjoint(("code", "file")):
            walk_code(Place("", self.words[0]), self.row.language, [], self.scope)
        self.walk_files(self.options.get("file", []), self.words)

    def walk_files(self, paths: list[str], arguments: list[str]) -> None:
        for source in (source for path in paths for source in read_sources(path, self.scope)):
            walk_code(source, self.row.language, arguments, self.scope)

    def as_module(self) -> None:
        """A module is a provider only if its row says so. Any other may be this hook, the project's or a launcher."""
        module, programs = self.last("module").removesuffix(".__main__"), self.scope.programs
        stems = [] if module in HOOK_NAMES else [folder + module.replace(".", "/") for folder in ("", "src/")]
        self.walk_files([stem + end for stem in stems for end in (".py", "/__main__.py")], self.words)
        names = [row.name for row in programs.providers if module in row.modules]
        walk_words([*(names or [UNKNOWN if module in programs.gated else module]), *self.words], self.scope)

    def as_package(self) -> None:
        name = re.sub(r".*#|(?<=.)[@=<>~[].*|\.git$", "", self.words[0])  # nixpkgs#awscli2, vastai@latest or a URL.
        names = [row.name for row in self.scope.programs.providers if name.lower() in row.packages]
        walk_words([*(names or [name]), *self.words[1:]], self.scope)

    def as_image(self) -> None:
        """Walk a container's command: its entry point, then the words after the image."""
        image, *words = self.words if self.row.runs == "image" and self.words else [self.last("image"), *self.words]
        untagged = "/" + re.sub(r"(:[^/]*)?(@.*)?$", "", image.lower())
        providers = self.scope.programs.providers
        entry = [row.name for row in providers if any(untagged.endswith("/" + name) for name in row.images)]
        if "program" in self.options or "direct" in self.options:
            entry = self.last("program").split()
        elif not words and any(untagged.endswith("/" + name) for name in self.row.shell_images):
            entry = ["sh"]
        walk_words(entry + words, self.scope)

    as_program = as_image

    def as_task(self) -> None:
        walk_runner(self, self.scope)


# ---------------------------------------------------------------------------------------------------------------------
# Task files -> outlines. Takes the path of a runner's file, and gives its tasks and variables as an `Outline`.
# To add a runner, give programs.json a launcher with "runs": "task" and a "format", and a row of that name under
# "task_formats". `TaskFormat` lists that row's keys, and `Statement` what its patterns can say.

STRING = r"""(?s:\"\"\"(?:\\.|[^\\])*?\"\"\"|'''.*?'''|"(?:\\.|[^"\\])*"|'(?:[^']|'')*')"""


class Statement:
    """What one statement of a task file says. Each field is a named group of the format's `meanings`."""

    task = ""  # The names of the tasks that it belongs to. A line with none belongs to the task before it.
    parameters = needs = call = ""  # Their parameters; the tasks that they need; one such task with its arguments.
    run = folder = pattern = ""  # A line of theirs; their working directory, or the file's; what gives their stem.
    alias = default = ""  # Other names for them; the task that runs when none is named.
    name = value = expression = command = ""  # A variable, and its text, its expression or the command that prints it.
    appends = eager = exported = ""  # Not empty if it adds to the variable; is filled in whatever the task; exports it.
    include = namespace = ""  # The files that it includes, and the prefix that their tasks get.
    opens = closes = ""  # Not empty if it starts a conditional; ends one.

    is_bulk = False  # No group: it belongs to so many tasks, as to a program's objects, that they are walked as one.

    def __init__(self, place: Place, **groups: str) -> None:
        vars(self).update(groups)
        self.place, self.home, self.prefix = place, "", ""  # The folder where its task runs, and its task's namespace.


def read_statements(source: Place, format: TaskFormat) -> Iterator[Statement]:
    """Cut a task file into statements, and find what each means."""
    meanings = [re.compile(pattern, re.DOTALL) for pattern in format.meanings]
    keys: list[tuple[int, str]] = []  # The keys that are open, each with its column.
    line, at = source.first_line, 0
    for match in re.finditer("|".join(format.statement).replace("STRING", STRING), source.text, re.MULTILINE):
        line, at = line + source.text.count("\n", at, match.start()), match.start()
        for text, distance in keyed_strings(match, keys) if match.lastgroup else [(match[0], 0)]:
            if meaning := next(filter(None, (pattern.match(text) for pattern in meanings)), None):
                yield Statement(Place(source.path, "", line + distance), **meaning.groupdict(""))


def keyed_strings(match: re.Match[str], keys: list[tuple[int, str]]) -> Iterator[tuple[str, int]]:
    """Each string of a YAML or TOML entry behind its keys (tasks > up > cmds = az vm start), and its line there."""
    table, key, scalar = (match.groupdict().get(name) or "" for name in ("table", "key", "scalar"))
    is_toml = "table" in match.re.groupindex  # There, indentation means nothing and a dot parts keys.
    column = (-1 if table else 0) if is_toml else match.start("key" if key else "scalar") - match.start()
    names = re.findall(rf"{STRING}|[^.\s]+", table or key) if is_toml else [key]
    keys[:] = [each for each in keys if each[0] < column] + [(column, name.strip("'\"")) for name in names if name]
    path, inner_key = " > ".join(name for _, name in keys), ""
    if not scalar.startswith(("[", "{")):
        yield f"{path} = {string_value(scalar)}", 0
        return
    for item in re.finditer(rf"#.*|(}})|({STRING}|[^\s,=\[\]{{}}][^,=\[\]{{}}]*?)(?:( *=|:\s)|(?=\s*[,\]}}]))", scalar):
        closer, text, is_key = item.groups()
        if closer or is_key:
            inner_key = f" > {string_value(text)}" if is_key else ""
        elif text:
            yield f"{path}{inner_key} = {string_value(text)}", scalar.count("\n", 0, item.start())


def string_value(scalar: str) -> str:
    """A string of YAML, TOML or just without its quotes, and with its lines folded where YAML folds them."""
    if quoted := re.match(STRING, scalar):
        is_triple = scalar.startswith(("'''", '"""'))
        text = quoted[0][3:-3] if is_triple else re.sub(r"(?<!\\)\n\s*", " ", quoted[0][1:-1]).replace("''", "'")
        return unescape(re.sub(r"(?<!\\)\\\n\s*", "", text)) if scalar[0] == '"' else text
    if scalar.startswith("|"):
        return "\n" + scalar.partition("\n")[2]
    text = scalar.partition("\n")[2] if scalar.startswith(">") else re.sub(r"\s#.*", "", scalar)
    return re.sub(r"(?<!\n)\n +", " ", text).strip()


def package_statements(source: Place) -> Iterator[Statement]:
    """The scripts of a package.json, each of which needs its pre and post script. Nothing runs from broken JSON."""
    try:
        scripts = json_object(source.text).get("scripts")
    except BadPayload:
        return
    for name, script in scripts.items() if isinstance(scripts, dict) else ():
        place = source.moved(max(source.text.find(f'"{name}"', source.text.find('"scripts"')), 0))
        yield Statement(place, task=name, run=clean(str(script)), needs=f"pre{name} post{name}")


def file_statements(folder: str, format: TaskFormat) -> Iterator[Statement]:
    """The tasks that are the files below a folder. A file's subfolders are part of its name."""
    for source in sources_of([File(os.path.join(folder, "**"))]):
        name = os.path.relpath(source.path, folder).replace("/", ":").removesuffix(":_default")
        needs = " ".join(parts_of(" ".join(re.findall(format.file_needs, source.text))))
        yield Statement(source, task=f"{name} {name.partition('.')[0]}", run=shell_text([source.path]), needs=needs)


class Outline:
    """The tasks and variables of a task file and all that it includes."""

    def __init__(self, format: TaskFormat, given: Bindings, scope: Scope) -> None:
        self.format, self.scope, self.variables = format, scope, Variables(format, given, scope)
        self.tasks: dict[str, list[Statement]] = {}
        self.patterns: dict[str, list[str]] = {}  # The names with a wildcard, each cut there.
        self.aliases: dict[str, str] = {}  # A namespace, or "" for the file itself, is an alias of its default task.
        self.including: list[str] = []
        self.read_with: dict[str, list[str] | None] = {}  # What the run gave each name that reading it used.

    def include(self, path: str, folder: str, namespace: str = "") -> None:
        """Add a file, whose tasks run in the given folder, or what a folder holds."""
        if os.path.isdir(path) and self.format.file_needs:
            self.add(file_statements(path, self.format), folder, namespace)
        paths = [os.path.join(path, name) for name in self.format.files] if os.path.isdir(path) else [path]
        for source in (source for each in paths for source in read_sources(each, self.scope)):
            if source.path not in self.including and not is_exempt(source.path, [], self.scope):
                self.including.append(source.path)
                read = read_statements(source, self.format) if self.format.meanings else package_statements(source)
                key = (Statement, source.path, source.text, folder, namespace)
                self.add(self.scope.walk.once(key, functools.partial(list, read)), folder, namespace)
                self.including.pop()

    def add(self, statements: Iterable[Statement], folder: str, namespace: str) -> None:
        """Only make, which stays in its folder, includes a file before it reads on."""
        names, conditionals = NO_NAMES, 0
        for each in sorted(statements, key=lambda each: self.format.search != "here" and bool(each.include)):
            folder = folder if each.task or not each.folder else os.path.normpath(os.path.join(folder, each.folder))
            each.home, each.prefix = folder, namespace
            conditionals += 1 if each.opens else -1 if each.closes else 0
            names = self.declare(each) if each.task else names
            if each.task or each.run:
                self.add_to_tasks(each, names)
            elif each.name or each.eager:
                self.variables.add(each, is_conditional=conditionals > 0)
            elif each.include:
                self.add_includes(each)
            if each.default:
                self.aliases[namespace.rstrip(":")] = namespace + "".join(self.variables.words(each.default)[:1])

    def add_to_tasks(self, statement: Statement, names: list[str]) -> None:
        self.variables.task_names.add(statement.name)
        statement.is_bulk = len(names) > MAX_VALUES
        for name in names:
            self.tasks.setdefault(name, []).append(statement)
            if (statement.run or statement.call) and ("%" in name or "*" in name):
                self.patterns[name] = re.split("[%*]", name)

    def add_includes(self, statement: Statement) -> None:
        """A path counts from the working directory, or from the file that includes it."""
        namespace = f"{statement.prefix}{statement.namespace}:" if statement.namespace else statement.prefix
        for word in self.variables.words(statement.include):
            bases = [""] if word[0] == UNKNOWN else unique([statement.home, os.path.dirname(statement.place.path)])
            for base, end in itertools.product(bases, self.format.include_ends or [""]):
                self.include(os.path.join(base, word + end), statement.home, namespace)

    def declare(self, header: Statement) -> list[str]:
        """Returns the names of the header's tasks. One of a folder further up yields to a nearer one of its name."""
        names = [header.prefix + name for name in self.variables.words(header.task) if name.strip(UNKNOWN)]
        for name in [header.prefix + self.format.default] if self.format.default else names:
            if not (name.startswith(".") or "%" in name or header.alias):
                self.aliases.setdefault(header.prefix.rstrip(":"), name)
        self.aliases.update({header.prefix + alias: name for alias in header.alias.split() for name in names})
        return [name for name in names if self.tasks.get(name, [header])[0].home == header.home]

    def names_of(self, goal: str) -> list[str]:
        """The tasks that a goal asks for: its own, those that it fits as a glob, and else patterns that fit it."""
        goal = self.aliases.get(goal, goal)
        names = [goal] if goal in self.tasks else []
        if not names and goal.strip(UNKNOWN) and "*" in (glob := as_glob(goal)):
            names = fnmatch.filter(self.tasks, glob)
        if goal and not any(each.run for name in names for each in self.tasks[name]):
            patterns = self.patterns.items()
            names += [name for name, ends in patterns if goal.endswith(ends[-1]) and goal.startswith(ends[0])]
        if not names and self.format.any_namespace:
            names = [name for name in self.tasks if name.endswith(":" + goal.rpartition(":")[2])]
        return unique(names)


class Variables:
    """Fills in a task file's references. `bound` holds the variables of one task, or of one call of a function."""

    def __init__(self, format: TaskFormat, given: Bindings, scope: Scope) -> None:
        self.format, self.given, self.scope = format, given, scope
        self.definitions: dict[str, list[Statement]] = {}
        self.filled: Bindings = {}
        self.fixed: dict[Statement, list[str]] = {}  # What each eager definition gave.
        self.task_names = {"CLI_ARGS", "MATCH", *"@*<^123456789"}  # Their values differ from task to task...
        self.task_uses = 0  # ...so a variable that uses one is not kept in `filled`.

    def add(self, definition: Statement, is_conditional: bool) -> None:
        may_stay_empty = is_conditional and not definition.appends
        self.definitions.setdefault(definition.name, [Statement(definition.place)] if may_stay_empty else [])
        self.definitions[definition.name].append(definition)
        self.filled.pop(definition.name, None)
        if definition.exported:
            self.scope.use(definition.name)
        if (definition.eager or definition.exported) and definition.name not in self.given:
            outer = self.scope
            self.scope = outer if definition.name else outer.inner(used=set())  # A condition chooses nothing.
            self.fixed[definition] = self.define(definition, {})
            self.scope = outer
            if definition.exported:
                self.scope.assign(definition.name, self.fixed[definition])

    def words(self, text: str) -> list[str]:
        return unique(word for each in self.fill(text, {}) for word in each.split())

    def fill(self, text: str, bound: Bindings, is_line: bool = False) -> list[str]:
        choices, at = [], 0
        if "$" not in text and "{" not in text:
            return [text]
        text = rewritten(text, self.format.rewrites) if "{" in text else text
        while self.format.reference and (opener := re.compile(self.format.reference).search(text, at)):
            end = opener.end() if opener.lastindex else closer_of(text, opener.end())
            evaluate = self.evaluate_make if opener[0].startswith("$") else self.evaluate_expression
            inside = opener[1] if opener.lastindex else text[opener.end() : end]
            values = evaluate(inside, bound)
            choices += [[text[at : opener.start()]], unique(map(self.shortened, values) if is_line else values)]
            at = end + sum(map(opener[0].count, "({"))
        return concatenations([*choices, [text[at:]]], MAX_VALUES)

    def shortened(self, value: str) -> str:
        """Of a long list of files, those that can be run."""
        is_list = len(value) > MAX_LIST_BYTES and "\n" not in value and not self.scope.programs.named_in(value)
        return " ".join(any_part([value], self.scope)) if is_list else value

    def values(self, name: str, bound: Bindings) -> list[str]:
        self.scope.use(name)
        self.task_uses += 1 if name in bound or name in self.task_names else 0
        if known := self.given.get(name) or bound.get(name) or self.filled.get(name):
            return known
        uses, tail, outer, walk = self.task_uses, "", self.scope.values(name), self.scope.walk
        chosen = self.scope.frame_of(name).get(name, ()) if name in walk.selectors else walk.typed_words
        values = [each for each in outer if each in chosen or essentials(each, self.scope)]
        built_in = [value for text in self.format.variables.get(name, ()) for value in self.fill(text, bound)]
        for definition in self.definitions.get(name, ()):
            self.filled[name] = values or [""]  # What it stands for within its own definition.
            new = self.fixed.get(definition) or self.define(definition, bound)
            values, tail = (values, " ".join([tail, *new])) if definition.appends else (values + new, tail)
        values = values if name in self.definitions and values else built_in or outer
        self.filled[name] = capped([each + tail for each in values], self.scope)
        return self.filled[name] if uses == self.task_uses else self.filled.pop(name)

    def define(self, definition: Statement, bound: Bindings) -> list[str]:
        outer_place, self.scope.place = self.scope.place, definition.place
        text = "{{" + definition.expression + "}}" if definition.expression else definition.value.replace("\\\n", " ")
        values = self.fill(definition.command or text.strip(), bound)
        values = self.substitute(values) if definition.command else values
        self.scope.place = outer_place
        return values

    def substitute(self, commands: list[str]) -> list[str]:
        output: Output = []
        for text in (text for text in commands if worth_reading(text, self.scope.programs)):
            walk_text(text, self.scope.spawn().inner(output=output, used=set()))
        return printed_values(output, self.scope)

    def evaluate_make(self, inside: str, bound: Bindings) -> list[str]:
        """What $(inside) may yield. A built-in function is a variable of the format, called like the file's own."""
        function, _, rest = inside.replace("\\\n", " ").partition(" ")
        if not (rest and function.replace("-", "").isalpha()):
            references = self.fill(inside, bound) if inside != "$" else ["$"]
            parts = [re.split("[:=]", reference, maxsplit=2) for reference in references]  # $(NAME:OLD=NEW)
            return [replaced(value, *edit) for name, *edit in parts for value in self.values(name, bound)]
        if function == "shell":
            return self.substitute(self.fill(rest, bound))
        arguments = split_arguments(rest)
        if function == "foreach" and arguments[2:]:
            words = unique(word for text in self.fill(arguments[1], bound) for word in text.split()) or [UNKNOWN]
            return [" ".join(self.fill(",".join(arguments[2:]), {**bound, arguments[0].strip(): words}))]
        values = [self.fill(argument, bound) for argument in arguments]
        if function == "patsubst" and values[2:]:
            return [replaced(value, values[0][0].strip(), values[1][0]) for value in values[2]]
        name = values.pop(0)[0].strip() if function == "call" else function + "()"
        return self.values(name, {**bound, **{str(number): each for number, each in enumerate(values, 1)}})

    def evaluate_expression(self, inside: str, bound: Bindings) -> list[str]:
        """What {{inside}} may yield: any of its strings, commands and variables, joined where + or / joins them."""
        terms: list[list[list[str]]] = []
        for glue, atom in re.findall(rf"([+/]?)\s*({STRING}|`+[^`]+`+|\w[\w.-]*)", inside):
            if atom.startswith("`"):
                values = self.substitute([atom.strip("`")])
            else:
                values = [string_value(atom)] if atom[0] in "'\"" else self.values(atom.rpartition(".")[2], bound)
            terms.append([*terms.pop(), [glue.strip("+")], values] if glue and terms else [values])
        return unique(value for term in terms for value in concatenations(term)) or [UNKNOWN]


def replaced(text: str, old: str = "", new: str = "") -> str:
    """Each word of the text with make's pattern replaced. One with no % stands for a word's end."""
    old, new = (old, new) if "%" in old else ("%" + old, "%" + new)
    pattern = r"(?<!\S)" + re.escape(old).replace("%", r"(\S+)", 1) + r"(?!\S)"
    return text if old == new else re.sub(pattern, lambda match: new.replace("%", match[1]), text)


def closer_of(text: str, at: int) -> int:
    """Where the bracket before a position is closed."""
    left, depth = text[at - 1], 1
    while depth and (end := text.find(")" if left == "(" else "}", at)) >= 0:
        depth, at = depth + text.count(left, at, end) - 1, end + 1
    return len(text) if depth else at - 1


def split_arguments(text: str) -> list[str]:
    """Cut at the commas that no bracket holds."""
    arguments: list[str] = []
    for piece in text.split(","):
        is_open = arguments and sum(map(arguments[-1].count, "({")) > sum(map(arguments[-1].count, ")}"))
        arguments.append(f"{arguments.pop()},{piece}" if is_open else piece)
    return arguments


# ---------------------------------------------------------------------------------------------------------------------
# Tasks. Takes a launch whose row runs tasks (`walk_runner`), and hands the lines of those that it reaches back to the
# walk. No runner is ever asked.

PARAMETER = rf"([+*]?)\$?([\w-]+)(?: *= *({STRING}|`[^`]*`|[\w-]*\(.*?\)+|\S+))?"  # Takes all; name; default.


def walk_runner(launch: Launch, scope: Scope) -> None:
    """Where package.json has no script of the name, pnpm and its like start a program."""
    row = launch.row
    words = launch.operands + launch.words if row.operands == "any" else launch.words
    given = {word.partition("=")[0]: [word.partition("=")[2]] for word in words if is_assignment(word)}
    export(given, scope)
    scope.dry_format = row.format if "dry" in launch.options else scope.dry_format
    if "tasks" in row.fields:
        goals = row.tasks or [word.partition(" ")[0] for word in launch.operands if not is_assignment(word)] or [""]
        calls = [[goal, *(words if row.tasks else launch.words)] for goal in goals]
    else:
        calls = [[word for word in itertools.dropwhile(is_assignment, words) if word != "--"] or [""]]
    scope.walk.dispatchers.update(scope.callers)
    wanted = launch.options.get("workspace") or (["*"] if "workspaces" in launch.options else [])
    folders = workspace_folders(wanted, scope) if wanted else scope.folders
    outlines = [outline_of(launch, given, folder) for folder in folders]
    for outline in outlines:
        walk_run(outline, calls, given, scope.inner(folders=outline.scope.folders, goals=set()))
    is_task = row.format != "package.json" or any(each.names_of(calls[0][0]) for each in outlines)
    if launch.words and row.operands != "any" and not is_task:
        launch.as_words()


def walk_run(outline: Outline, calls: list[list[str]], given: Bindings, scope: Scope) -> None:
    """One run of a runner, which may lie within another of the same outline. What it is given ends with it."""
    variables, outer_given = outline.variables, outline.variables.given
    variables.given, variables.filled = given, {}
    scope.walk.changes += given
    for call in calls:
        walk_goal(outline, call, {}, scope.inner(filled_in=outline.scope.used))
    variables.given, variables.filled = outer_given, {}
    scope.walk.changes += given
    scope.used |= outline.scope.used


def export(variables: Bindings, scope: Scope) -> None:
    """The variables of a run or a task are in its shell too, where they choose branches."""
    for name, values in variables.items():
        scope.literals.update(values)
        scope.walk.selectors.add(name)
        scope.assign(name, values)


def outline_of(launch: Launch, given: Bindings, folder: str) -> Outline:
    """A runner that calls itself reads its files again only if something that it used in reading has changed."""
    walk, name = launch.scope.walk, launch.row.format
    scope = launch.scope.inner(folders=[folder], used=set(), start=len(walk.changes))
    key = (name, folder, *launch.options.get("file", ()), scope.dry_format, *scope.input)
    outline = walk.outlines.get(key)
    is_same = outline and all(given.get(each) == values for each, values in outline.read_with.items())
    if outline and is_same and outline.read_with.keys().isdisjoint(walk.changes[outline.scope.start :]):
        outline.scope.frames, outline.scope.entry = scope.frames, scope.entry
        return outline
    outline = walk.outlines[key] = Outline(TaskFormat(name, scope.programs.data["task_formats"][name]), given, scope)
    include_files(outline, launch.options)
    outline.read_with = {each: given.get(each) for each in scope.used}
    return outline


def include_files(outline: Outline, options: Bindings) -> None:
    """Read the files that the options name, or else those that the runner finds from its working directory."""
    scope, search, folder = outline.scope, outline.format.search, outline.scope.folders[0]
    for word, path in [(word, paths_of(word, scope)[0]) for word in options.get("file", ())]:
        if search != "here" and word != "-" and "folder" not in options:
            scope.folders = [path if os.path.isdir(path) else os.path.dirname(path)]
        outline.include(word if word == "-" else path, scope.folders[0])
    for above in [] if "file" in options else [folder] if search == "here" else folders_above(folder):
        paths, scope.folders = [os.path.join(above, name) for name in outline.format.files], [above]
        for path in paths:
            outline.include(path, above)
        if search == "nearest" and (outline.tasks or any(map(os.path.exists, paths))):
            break


def workspace_folders(wanted: list[str], scope: Scope) -> Iterator[str]:
    """The packages, below the project's outermost one, whose folder or name fits. A filter that computes fits all."""
    globs = ["*" if re.search(rf"[![{UNKNOWN}]|\.\.\.", each) else f"*/{each.strip('./{}')}/*" for each in wanted]
    roots = [each for each in folders_above(scope.folders[0]) if os.path.exists(f"{each}/package.json")]
    for root in [each for each in roots if os.path.exists(f"{each}/.git")][:1] or roots[-1:]:
        for folder, subfolders, files in os.walk(root):
            subfolders[:] = [name for name in subfolders if name != "node_modules" and not name.startswith(".")]
            if "package.json" in files and folder != root:
                names = [folder[len(root) :], *re.findall(r'"name"\s*:\s*"(.*?)"', read_text(f"{folder}/package.json"))]
                yield from [folder] if any(fits(f"/{name}/", glob) for name in names[:2] for glob in globs) else []


def walk_goal(outline: Outline, call: list[str], inherited: Bindings, scope: Scope, needed_by: str = "") -> None:
    """Walk the tasks that a call asks for. The call is a goal and its arguments."""
    is_in_module = outline.format.arguments == "parameters" and ":".join(call[:2]) in outline.tasks
    goal, *arguments = [":".join(call[:2]), *call[2:]] if is_in_module else call
    namespace = outline.tasks[needed_by][0].prefix if needed_by else ""
    variables = variables_that_count(outline, inherited)
    if (key := (namespace, *call, variables)) in scope.goals:
        return
    scope.goals.add(key)
    for name in outline.names_of(namespace + goal) or (outline.names_of(goal.lstrip(":")) if namespace else []):
        is_pattern, statements = name in outline.patterns, outline.tasks[name]
        if not (is_pattern and name == needed_by):  # No pattern makes what it needs itself.
            code = (*statements, "" if any(each.is_bulk for each in statements) else name)
            words, task = [goal if is_pattern else name, *arguments], Task(outline, name, inherited, scope.entry)
            visit(code, statements[0].place, words, scope.inner(task_variables=variables), task.walk)


def variables_that_count(outline: Outline, inherited: Bindings) -> str:
    """What sets one call of a task apart: the run's variables that are in use, and its own but for lists of flags."""
    given = {name: values for name, values in outline.variables.given.items() if name in outline.scope.used}
    own = [(name, value) for name, values in inherited.items() for value in values]
    return repr([given, *(pair for pair in own if not re.match(r"\W*-.*[ =]", pair[1]))])


class Task:
    """One call of a task."""

    def __init__(self, outline: Outline, name: str, inherited: Bindings, entry: list[str]) -> None:
        self.entry = entry  # That of its run, so that a task that it needs can be exempt by itself.
        self.outline, self.name, self.statements, self.own = outline, name, outline.tasks[name], dict(inherited)
        self.format, self.variables, self.header = outline.format, outline.variables, self.statements[0]

    def walk(self, outer: Scope) -> None:
        scope, call = outer.spawn(), outer.arguments[0].split(BREAK)
        goal, arguments = call[0], call if call == [ANY_WORDS] else call[1:]
        stem, rest = self.stem_of(goal), self.bind_parameters(arguments)
        self.bound = {**self.own, "*": [stem], "MATCH": [stem], "CLI_ARGS": [shell_text(arguments)]}
        self.bound["@"] = [UNKNOWN if "*" in goal else goal]
        for each in (each for each in self.statements if each.name):
            values = unique(self.own.get(each.name, []) + self.variables.define(each, self.bound))
            self.own[each.name] = self.bound[each.name] = values
        export(self.own, scope)
        self.walk_needs(stem, scope.inner(entry=self.entry))
        if rest:
            walk_goal(self.outline, rest, {}, scope.inner(entry=self.entry))
        # A script gets the task's variables as the shell's, so it need not be walked for each task.
        self.walk_lines(
            arguments, scope.inner(arguments=[BREAK.join(arguments)], task_variables="", filled_in=frozenset())
        )

    def stem_of(self, goal: str) -> str:
        """What the wildcard in the task's name stands for."""
        pattern = next((each.pattern.strip() for each in self.statements if each.pattern), self.name)
        before, wildcard, after = pattern.removeprefix(self.header.prefix).replace("*", "%").partition("%")
        return goal.removeprefix(self.header.prefix).removeprefix(before).removesuffix(after) if wildcard else UNKNOWN

    def filled(self, field: str) -> list[str]:
        texts = filter(None, (getattr(each, field) for each in self.statements))
        return [value for text in texts for value in self.variables.fill(text, self.bound)]

    def bind_parameters(self, arguments: list[str]) -> list[str]:
        """Returns the arguments beyond the parameters, which name the next task."""
        rest = arguments if self.format.arguments == "parameters" else []
        text = " ".join(each.parameters for each in self.statements).strip()
        for takes_all, name, default in re.findall(PARAMETER, text) if text else ():
            taken, rest = (rest, []) if takes_all else (rest[:1], rest if rest[:1] == [ANY_WORDS] else rest[1:])
            values = [" ".join(taken)] if taken else self.variables.evaluate_expression(default or "''", self.own)
            self.own[name] = values
        return rest

    def walk_needs(self, stem: str, scope: Scope) -> None:
        """A need in brackets is a task with its arguments."""
        pattern = r"\w+" if self.format.language else r"\([^)]*\)|[^\s()]+"
        needs = re.findall(pattern, " ".join(self.filled("needs")).replace("%", stem))
        self.bound.update({"<": needs[:1] or [""], "^": [" ".join(needs)]})
        has_parameters = self.format.arguments == "parameters"  # Their values are expressions, and a task's own.
        passed = {} if has_parameters else self.own
        for need in unique(needs + self.filled("call")):
            first, *words = re.findall(r""""[^"]*"|'[^']*'|[^\s()]+""", need) or [UNKNOWN]
            evaluate = self.variables.evaluate_expression
            choices = [evaluate(word, self.bound) if has_parameters else [string_value(word)] for word in words]
            for arguments in combinations(choices, UNKNOWN):
                walk_goal(self.outline, [first, *arguments], passed, scope, self.name)

    def walk_lines(self, arguments: list[str], scope: Scope) -> None:
        """Each line is a text of its own, so one that cannot be read hides no other."""
        format, header, lines = self.format, self.header, [each for each in self.statements if each.run]
        scope.folders = unique([header.home, os.path.dirname(header.place.path) if header.prefix else header.home])
        scope.folders_met[header.home] = None
        for folder in self.filled("folder")[-1:]:
            change_folder(folder, scope)
        for line in lines:
            self.variables.scope.place, indent = line.place, re.findall(r"(?m)^([ \t]*)\S|\Z", line.run)[0]
            texts = self.variables.fill(f"\n{line.run}".replace(f"\n{indent}", "\n")[1:], self.bound, is_line=True)
            ending = shell_text(arguments) if format.arguments == "appended" and line is lines[-1] else ""
            runs = scope.dry_format != format.name or (format.even_dry and re.search(format.even_dry, line.run))
            for text in texts if runs else ():
                self.walk_line(text, ending, line.place, scope)

    def walk_line(self, text: str, ending: str, start: Place, scope: Scope) -> None:
        place = Place(start.path, text.strip(), start.line() + (1 if text.startswith("\n") else 0))
        text, is_one_shell = f"{place.text.lstrip(self.format.marks)} {ending}", ".ONESHELL" in self.outline.tasks
        is_for_later = is_one_shell or any(map(text.count, scope.programs.data["copiers"]))
        if self.format.language:
            walk_code(place, self.format.language, [], scope)
        elif place.text.startswith("#!"):
            walk_executable(place, scope.arguments[0].split(BREAK), scope)
        elif (is_for_later or worth_reading(text, scope.programs)) and is_new((self, start), parts_of(text), scope):
            walk_text(text, scope if is_one_shell else scope.inner(), place)


# ---------------------------------------------------------------------------------------------------------------------
# Calls written out: a provider's name, any options, then one of its own command words. Takes what is not parsed: a
# program's arguments (`gate_arguments`), any text (`written_calls`) or another language (`walk_code`). Feeds the gate.

TEXT_BREAKS = str.maketrans(dict.fromkeys("'\"`;&|()<>[],", " "))


def command_word_at(provider: Provider, arguments: list[str]) -> int | None:
    """Where the command word stands. One that may be an option's value counts only if an operand follows it."""
    may_be_value = False
    for at, word in enumerate(arguments):
        if word in provider.commands.split() and (operands_of(arguments[at + 1 : at + 2]) or not may_be_value):
            return at
        if not (may_be_value or word.startswith("-") or word == ANY_WORDS):
            break
        may_be_value = word.startswith("-") and word != "--" and "=" not in word
    return None


def calls_among(words: list[str], programs: Programs) -> Iterator[list[str]]:
    for at, name in enumerate(map(program_name, words)):
        if name in programs.gated and command_word_at(programs.gated[name], words[at + 1 :]) is not None:
            yield [name, *words[at + 1 :]]


def written_calls(text: str, programs: Programs) -> list[list[str]]:
    """The calls that stand anywhere in a text. With quotes gone, nothing tells whose a help flag is, so none counts."""
    text = text.replace("\\\n", " ").replace("\\n", "\n").replace("\\", "").translate(TEXT_BREAKS)
    names = "|".join(name.replace(".", r"\.") for name in programs.gated)
    lines = re.findall(rf"(?i)(?<![\w.-])(?:{names})\b.*", text) if programs.named_in(text) else []
    rows = [[word for word in line.split() if word not in HELP_WORDS] for line in lines]
    return [call for words in rows for call in calls_among(words, programs)]


def gate_arguments(arguments: list[str], scope: Scope) -> None:
    """Gate a call among the arguments of a program with no row, or in one argument after a word that runs it."""
    for name, *rest in calls_among(arguments, scope.programs):
        gate(name, rest, scope)
    if scope.programs.named_in(text := BREAK.join(["", *arguments])):
        for command in re.findall(rf"{scope.programs.data['runs_text']}([^\0]*)", text):
            gate_string(command, scope)


def gate_string(text: str, scope: Scope, counts_bare_name: bool = False) -> None:
    """Gate a call at the start of a string, after &&, ; or |, or after a launcher."""
    for command in re.split(r"&&|[;|]|\$\(", text):
        # A word with a placeholder or a quote may be anything, unless it ends in a program's name.
        words = [ANY_WORDS if re.search(r"""[{$%'"][^/]*$""", word) else word for word in command.split()]
        first, *rest = [word for word in words if not is_assignment(word)] or [""]
        name, calls = program_name(first), list(calls_among(words, scope.programs))
        is_program = first.islower() and ("/" not in first or "bin/" in first)  # A label or a folder is none.
        if calls and (name in scope.programs.gated or scope.programs.launcher(name) or name in (ANY_WORDS, "-m")):
            gate(calls[0][0], calls[0][1:], scope)
        elif counts_bare_name and is_program and command == text and operands_of(rest[:1]) in ([], [ANY_WORDS]):
            gate(name, rest, scope)


def walk_code(source: Place, name: str, arguments: list[str], outer: Scope) -> None:
    """Search a program, and the project's files that it imports directly, if it can start a process."""
    language = Language(name, outer.programs.data["languages"].get(name, {}))

    def search(scope: Scope) -> None:
        gate_arguments(arguments, scope)  # It may be a wrapper.
        is_own = name and set(source.path.split("/")).isdisjoint(scope.programs.data["foreign_folders"])
        sources = [source, *imports_of(source, language, scope)] if is_own else []
        named = [each for each in sources if scope.programs.named_in(each.text.translate(TEXT_BREAKS))]
        further = (inner for each in named for inner in imports_of(each, language, scope))  # A helper may start them.
        if named and any(re.search(language.starts, each.text) for each in itertools.chain(sources, further)):
            for each in named:
                gate_code(each, language, scope.inner())

    visit((source.text, source.path, name), source, arguments, outer, search)


def imports_of(source: Place, language: Language, scope: Scope) -> list[Place]:
    modules = []
    for module, names in re.findall(language.imports, source.text) if language.imports else ():
        # Python parts folders by dots, and each name that it imports may be a module.
        parent = "../" * (len(module) - len(module.lstrip(".")) - 1) + (module.lstrip(".").replace(".", "/") or ".")
        children = [f"{parent}/{name.replace('.', '/')}" for name in re.findall(r"[\w.]+", names)]
        modules += [parent, *children] if names else [module, os.path.splitext(module)[0]]
    folders = unique([os.path.dirname(source.path) or ".", *scope.folders])
    paths = [os.path.join(folder, module) + end for module in modules for folder in folders for end in language.modules]
    paths = [path for path in unique(map(os.path.normpath, paths)) if os.path.basename(path) not in HOOK_NAMES]
    sources = [each for path in paths if path.endswith(tuple(language.suffixes)) for each in read_sources(path, scope)]
    return [each for each in sources if not is_exempt(each.path, [], scope)]


def gate_code(source: Place, language: Language, scope: Scope) -> None:
    """Gate the calls in a file's strings, messages aside. Strings that only commas or + part are one command."""
    string, calls = language.strings.replace("STRING", STRING), [""]
    if len(source.text) > MAX_BYTES:
        return gate_past_limit(source.text, TOO_LONG, scope, is_unsearched=False)
    tokens = (
        language.ignored.replace("STRING", STRING),
        r"(?P<value>,\s*|(?:[=!]=|\b(?:in|case|when|eq))[\s(\[{]*|(?<=\w)\[)?"  # A later argument, or a comparison.
        rf"(?P<strings>(?:{string})(?:[\s,+]*[fbr]?(?:{string}))*)(?P<key>\s*(?::|[=!]=))?",
        r"(?P<call>(?<![\w.$])[\w.$]*\(|\()|(?P<end>\))",
    )
    for token in re.finditer("|".join(tokens), source.text, re.MULTILINE):
        if token["call"] or "(" in (token["value"] or ""):
            calls.append(token["call"] or "(")
        calls = (calls[:-1] or [""]) if token["end"] else calls
        is_named = token["strings"] and scope.programs.named_in(token["strings"].translate(TEXT_BREAKS))
        if is_named and not re.search(scope.programs.data["messages"], calls[-1]):
            scope.place = source.moved(token.start("strings")) if source.path else scope.place
            texts = re.findall(string, token["strings"]) or [token["strings"]]
            is_script = re.search(scope.programs.data["starters"], calls[-1])  # Elsewhere, a string may be prose.
            gate_strings(texts, scope, counts_bare_name=not (token["value"] or token["key"]), is_script=bool(is_script))


def gate_strings(literals: list[str], scope: Scope, counts_bare_name: bool, is_script: bool) -> None:
    """Gate strings as the words of one command, and each as a command by itself."""
    texts = [unescape(each.strip("'\"`").replace("\\\n", " ")) for each in literals]
    gate_string(" ".join(texts), scope, counts_bare_name)
    if is_script and counts_bare_name and HELP_WORDS.isdisjoint(" ".join(texts).split()):
        gate_string(texts[0].strip().partition(" ")[0], scope, counts_bare_name)  # Any command word will do here.
    for text in texts if texts[1:] or is_script else ():
        gate_string(text.replace("\n", ";") if is_script else text, scope)


# ---------------------------------------------------------------------------------------------------------------------
# The gate. Takes a program's name and arguments (`gate`), text past a limit (`gate_past_limit`) or words that may be
# paths (`guard_folders`). Gives the walk a `Finding` for each that cannot simply pass.

UNREADABLE = "(unreadable)"
HELP_FLAGS = ("--help", "-h")
HELP_WORDS = {*HELP_FLAGS, "help"}
LEADING_WORD = r"(?!.{33}|.*[^-]{16})[a-z][a-z0-9-]*"  # Too short and plain to be a key or a token.
NEEDS_CONSENT = (
    "`{0.name}` operates on {0.provider} cloud instances, and no operation on a cloud instance runs without the "
    "operator's direct consent."
)


class Finding:
    """A call that needs consent or, if its program is this hook, one that no consent admits."""

    def __init__(self, program: str, label: str, reason: str, scope: Scope) -> None:
        self.program, self.label, self.place = program, label, scope.place  # The label is all that is stored of it.
        self.exemption = scope.entry or ([scope.place.path] if scope.place else [])
        self.is_certain_call = program != HOOK and not scope.doubt
        risk = "touch the operator's consent" if program == HOOK else "start a cloud provider's program"
        self.reason = f"the command may {risk}, and it cannot be read: {scope.doubt}." if scope.doubt else reason


def gate(name: str, arguments: list[str], scope: Scope) -> bool:
    """Note the call if it is gated. Returns whether the name settles it: a provider, this hook, or an exempt one."""
    provider = scope.programs.gated.get(name)
    if not provider:
        return name in scope.programs.data["exempt"]
    is_hook, at = provider.name == HOOK, command_word_at(provider, arguments)
    if at is None and (is_hook or name in provider.shared_names):
        return is_hook
    reason = f"only the operator runs `{HOOK} grant` or `uninstall`. Ask him, and wait."
    if not is_help(provider, arguments):
        reason = reason if is_hook else NEEDS_CONSENT.format(provider)
        scope.walk.findings.append(Finding(provider.name, label_of(provider, arguments, at or 0), reason, scope))
    return True


def label_of(provider: Provider, arguments: list[str], start: int) -> str:
    """A call's name and leading words, never an option or what may be its value. Only the first may hold digits."""
    words = [provider.name]
    for word in [] if start and re.fullmatch("-[^=]*", arguments[start - 1]) else arguments[start:][:LEADING_WORDS]:
        if not re.fullmatch(LEADING_WORD, word) or (words[1:] and not word.replace("-", "").isalpha()):
            break
        words.append(word)
    return " ".join(words)


def is_help(provider: Provider, arguments: list[str]) -> bool:
    """Whether a provider's command line, given these arguments, prints its help and runs nothing."""
    if provider.help_word and re.fullmatch(r"([\w][\w-]*\0){0,2}help", BREAK.join(arguments)):
        return True  # aws [SERVICE [OPERATION]] help
    if any(word.startswith(("--help=", "-h=")) for word in arguments):
        return False
    awaited, previous = [pattern.split() for pattern in provider.hands_on], ""
    for word in arguments:
        if word in ("--", ANY_WORDS) or not all(awaited):
            return False
        is_value = provider.help_is_value and previous.startswith("-") and "=" not in previous
        if word in HELP_FLAGS and not is_value:
            return True
        for pattern in awaited:
            if pattern[0] == word.partition("=")[0] or (pattern[0] == "*" and not word.startswith("-")):
                del pattern[0]
        previous = word
    return False


def gate_past_limit(text: str, reason: str, scope: Scope, is_unsearched: bool) -> None:
    """A command is judged by what it names, and a file by the calls written out. What is unsearched is refused."""
    calls = written_calls(text, scope.programs)
    names_folder = any(f"{os.path.basename(base)}/{HOOK}" in text for base in OWN_FOLDERS.values())
    touches_consent = names_folder or any(call[0] in HOOK_NAMES for call in calls)
    if touches_consent or is_unsearched or (calls if scope.place else scope.programs.named_in(text)):
        inner = scope.inner(doubt=reason)
        scope.walk.findings.append(Finding(HOOK if touches_consent else UNREADABLE, UNREADABLE, "", inner))


def guard_folders(words: list[str], scope: Scope) -> None:
    """Forbid a word that names, as a path, a folder where the operator's consent or settings are kept."""
    if HOOK not in "".join(words).lower() or REMOTE in scope.folders_met:
        return
    usual = [os.path.join(os.path.expanduser(base), HOOK) for base in OWN_FOLDERS.values()]
    folders = tuple(os.path.realpath(folder).lower() + "/" for folder in (*usual, *map(own_folder, OWN_FOLDERS)))
    # The path may be a part of the word: --file=PATH, -oPATH, PATH:/mount or open('PATH').
    pieces = [piece for word in words for piece in (word, *re.split(r"""[=:,\0]|^-\w|\(['"]|['"](?=[,)])""", word))]
    for path in (path for piece in pieces if HOOK in piece.lower() for path in paths_of(piece.rstrip("*"), scope)):
        if (os.path.realpath(path).lower() + "/").startswith(folders):
            reason = f"{path} is the operator's own: it holds his consent or his settings."
            scope.walk.findings.append(Finding(HOOK, HOOK, reason, scope))


# ---------------------------------------------------------------------------------------------------------------------
# Consent. Takes a shell call's `Request`, and gives the record that admits it or why none does (`Authority.admit`), and
# a line in the `log`. Tama's records and the hook's own have one format, and so one reader.

SCHEMA = "ai.wisent.tama.session-control.v2"
RECORD_SUFFIX = ".override.json"
MAX_RECORD_BYTES = 1 << 20
MAX_BROKEN_NAMED = 3  # Broken records may be the session's own, but a long list of them helps nobody.
LOG_BYTES = 256 * 1024
ALREADY_USED = "its single use was already used"


class Request:
    """A shell call that needs consent, with only what is safe to store and show."""

    def __init__(self, call: ShellCall, findings: list[Finding]) -> None:
        self.session, self.folder, self.program = call.session, os.path.abspath(call.folder), findings[0].program
        self.calls = ", ".join(dict.fromkeys(finding.label for finding in findings))
        # The same text is another command in another folder, or once a script that it runs makes other calls.
        self.digest = digest("\0".join((self.session, self.folder, self.calls, call.command)))
        # A hook that is declared twice runs twice for one call. Where calls have no id, each entry gets one turn.
        self.entry = "" if call.use_id else " ".join(sys.argv[1:])
        self.use = digest(self.digest + call.use_id) if call.use_id or self.entry else ""


class Record:
    """One file of a consent folder. If it cannot be read, it has no fields, and `broken` says why."""

    def __init__(self, path: str) -> None:
        self.path, self.data, self.broken, self.private = path, b"", "", False
        self.parsed: Json | None = None
        try:
            self.data, status = read_file(path, MAX_RECORD_BYTES)
            self.private = status.st_uid == os.geteuid() and not status.st_mode & 0o066
        except OSError as error:
            self.parsed, self.broken = {}, cause_of(error)

    @property
    def fields(self) -> Json:
        """Parsed on first use, since nearly all of a folder's records are for other sessions."""
        if self.parsed is None:
            try:
                self.parsed = json_object(decode(self.data, "replace"))
            except BadPayload as error:
                self.parsed, self.broken = {}, f"it {error}"
        return self.parsed

    @property
    def capability(self) -> Json:
        capability = self.fields.get("capability")
        return capability if isinstance(capability, dict) else {}

    def is_of(self, session: str) -> bool:
        """A broken record is the session's if its id can still be seen there."""
        is_named = f'"{session}"'.encode() in self.data
        if not is_named and b"\\" not in self.data:
            return False
        return self.fields.get("sessionId") == session or (is_named and bool(self.broken))

    def is_tamas(self) -> bool:
        return os.path.dirname(self.path) != state_folder()

    def is_single_use(self) -> bool:
        return self.capability.get("lifetime") == "single-use"

    def marker(self) -> str:
        """The file whose existence says that this record's single use is spent."""
        folder = "spent-tama" if self.is_tamas() else "spent"
        return os.path.join(state_folder(), folder, digest(self.capability["nonce"]))

    def objection(self, now: float) -> str:
        """Why this record is no consent now, or "" if it is, or was until its single use was spent."""
        fields, capability = self.fields, self.capability
        bound = ["sessionId", "controlKey", *(key for key in ("releaseId", "catalogChecksum") if fields.get(key))]
        differing = [key for key in bound if not fields.get(key) or capability.get(key) != fields[key]]
        grants = capability["grants"] if isinstance(capability.get("grants"), list) else []
        cloud = [grant for grant in grants if isinstance(grant, dict) and grant.get("tool") == "cloud"]
        agent = os.environ.get("TAMA_AGENT_ID")
        rules = [
            (not self.broken, f"the file is unreadable: {self.broken}"),
            (self.private, "another user owns the file, or group or others may read or write it"),
            (fields.get("schema") == SCHEMA, f"its schema is not {SCHEMA}"),
            (not agent or fields.get("agentId") == agent, "it is for another session, of another agent"),
            (capability, "it holds no capability: none was granted, or it was revoked"),
            (is_one(capability.get("schemaVersion")), "its capability's schemaVersion is not 1"),
            (not differing, f"it is for another session or release: its {' and '.join(differing)} differs"),
            (cloud, 'it has no grant for the tool "cloud"'),
            (any(grant.get("actions") in (None, []) for grant in cloud), "its grant is limited to some actions"),
        ]
        return next((reason for holds, reason in rules if not holds), "") or self.lifetime_objection(now)

    def lifetime_objection(self, now: float) -> str:
        lifetime, expiry = self.capability.get("lifetime"), self.capability.get("expiresAt")
        if lifetime not in ("current-session", "expires-at", "single-use"):
            return "its lifetime is unknown"
        if expiry is not None or lifetime == "expires-at":
            end = parse_time(expiry)
            if end is None:
                return "its expiresAt is not an ISO 8601 time with a zone"
            if end <= now:
                return f"it expired at {expiry}"
        if not self.is_single_use():
            return ""
        if not (self.capability.get("nonce") and isinstance(self.capability["nonce"], str)):
            return "its single use has no nonce"
        return "" if is_one(self.capability.get("remainingUses")) else ALREADY_USED

    def is_spent(self) -> bool:
        return self.is_single_use() and os.path.lexists(self.marker())

    def spend(self, request: Request) -> str:
        """Take the single use, if that is what this is. Of many parallel calls one gets "", and the rest a reason."""
        if not self.is_single_use():
            return ""
        if self.capability.get("commandDigest", request.digest) != request.digest:
            granted = f"`{self.capability.get('calls')}` in {from_home(str(self.capability.get('folder')))}"
            return ALREADY_USED if self.is_spent() else f"it is for another command ({granted}), and is not spent"
        mark, use = self.marker(), request.use
        try:
            os.makedirs(os.path.dirname(mark), 0o700, exist_ok=True)
            if not (create_exclusively(mark, use) or (use and read_file(mark)[0] == use.encode())):
                return ALREADY_USED
            has_turn = not request.entry or create_exclusively(f"{mark}-{digest(request.entry)}", "")
        except OSError as error:
            return f"its single use cannot be marked as spent: {error}"
        return "" if has_turn else ALREADY_USED


def digest(text: str) -> str:
    """A safe file name for any text. hashlib would load OpenSSL for the same function, at 4 MiB."""
    from _blake2 import blake2s

    return blake2s(text.encode("utf-8", "backslashreplace")).hexdigest()


def is_one(value: Any) -> bool:
    return type(value) is int and value == 1


def parse_time(text: Any) -> float | None:
    from datetime import datetime

    try:  # Before Python 3.11, fromisoformat reads neither "Z", nor +0200, nor every fraction of a second.
        text = text[:19] + text[19:].lstrip(".0123456789") if text[19:20] == "." else text
        text = f"{text[:-2]}:{text[-2:]}" if text[-5] in "+-" else text.replace("Z", "+00:00")
        moment = datetime.fromisoformat(text)
        return moment.timestamp() if moment.tzinfo else None
    except (TypeError, ValueError, LookupError, AttributeError):
        return None


def format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def create_exclusively(path: str, content: str) -> bool:
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content.encode())
    except FileExistsError:
        return False
    return True


def tama_folder() -> str:
    default = "~/Library/Application Support/Tama/session-control"
    return os.environ.get("TAMA_SESSION_CONTROL_ROOT") or os.path.expanduser(default)


def read_records(folder: str, suffix: str = RECORD_SUFFIX) -> list[Record]:
    try:
        names = sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError:
        return [Record(folder)]
    return [Record(f"{folder}/{name}") for name in names if name.endswith(suffix)]


class Authority:
    """The one keeper of a session's consent, with its records: Tama if Tama runs the session, or else the hook."""

    def __init__(self, session: str) -> None:
        self.session, self.records = session, read_records(tama_folder())
        self.is_tama = (
            bool(os.environ.get("TAMA_AGENT_ID"))
            or any(record.is_of(session) for record in self.records)
            or any(record.is_of(session) for record in read_records(tama_folder(), ".session.json"))
        )
        if not self.is_tama:
            self.records += read_records(state_folder())

    def admit(self, request: Request, now: float) -> tuple[Record | None, list[str]]:
        """The record that admits one call, spent if it is for a single use; or else why none does."""
        if not self.session:
            return None, ["The payload has no session id, so no consent can count."]
        own = [record for record in self.records if record.is_of(self.session)]
        broken = [] if own else [record for record in self.records if not record.fields and record.broken]
        notes = []
        for record in sorted(own, key=Record.is_single_use) + broken[:MAX_BROKEN_NAMED]:
            objection = record.objection(now) or record.spend(request)
            if not objection:
                return record, []
            needs_path = record.is_tamas() or record.broken or not record.private
            notes.append(f"The {'record ' + record.path if needs_path else 'grant'} does not count: {objection}.")
        if not own and any(not (record.objection(now) or record.is_spent()) for record in self.records):
            notes.append("The only consent on record is for another session.")
        return None, list(dict.fromkeys(notes))


def take_turn() -> None:
    """Keep other gated calls waiting until this process ends, so none reads half a mark or rotates the log twice."""
    import fcntl

    try:
        os.makedirs(state_folder(), 0o700, exist_ok=True)
        fcntl.flock(os.open(state_folder(), os.O_RDONLY | os.O_DIRECTORY), fcntl.LOCK_EX)
    except OSError:
        pass  # A single use still has one winner, and a lasting consent needs no store.


def log(request: Request, record: Record | None) -> bool:
    """Append a line for a gated call. Returns whether it is on record, which changes no verdict."""
    path = os.path.join(state_folder(), "log.jsonl")
    entry = {
        "time": format_time(time.time()),
        "verdict": "pass" if record else "refuse",
        "grant": f"{record.capability.get('lifetime')} {record.capability.get('nonce')}" if record else "",
        **{name: getattr(request, name) for name in ("session", "program", "calls", "folder", "digest")},
    }
    try:
        if os.path.isfile(path) and os.path.getsize(path) > LOG_BYTES:
            os.replace(path, path + ".1")
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600), "wb") as file:
            file.write(json_text(entry).encode() + b"\n")
    except OSError:
        return False
    return True


# ---------------------------------------------------------------------------------------------------------------------
# The answer. Takes the payload on stdin, runs the sections above, and gives an exit status, with a refusal in the form
# that the runner obeys. The operator's commands and the line that he types come from hook-declarations/.

BLOCKED = f"{HOOK}: BLOCKED: "
TAMAS_WAY = (
    ' He gives it in the conversation; record it as the Tama session capability {"tool":"cloud"} with the lifetime he '
    "names, which he confirms, then run the command."
)
EXPLANATION = f"""\
{HOOK} runs before each shell call of a coding agent. It refuses a call that would start a cloud
provider's command line, unless the operator's consent is on record for the session: as the Tama capability
{{"tool":"cloud"}} or, without Tama, from `{HOOK} grant`. Help, mere mentions, Stado and every
other tool pass. It executes nothing, and writes only its log and the marks of spent grants."""


class Refusal:
    """The reason is for the agent. The notice, if there is one, is for the operator's screen."""

    def __init__(self, reason: str, notice: str = "") -> None:
        self.reason, self.notice = reason, notice


def decide(call: ShellCall, harness: str) -> Refusal | None:
    """The refusal of a shell call, or None to let it pass. A harness is named only by an entry of the installer's."""
    findings = gated_calls(call)
    if not findings:
        return None
    if call.is_trial:
        return Refusal(explain(findings[0], call, mentions_tama=not harness))
    take_turn()
    request, authority = Request(call, findings), Authority(call.session)
    record, notes = (None, []) if request.program == HOOK else authority.admit(request, time.time())
    is_logged = log(request, record)
    if record:
        return None
    is_shown = bool(harness) and not authority.is_tama
    reason = "\n".join([explain(findings[0], call, mentions_tama=not is_shown), *map(printable, notes)])
    offer = None if authority.is_tama or request.program == HOOK or not call.session else operators_module("offer")
    plain = Refusal(reason, reason if is_shown else "")
    return offer.with_offer(reason, request, is_logged, harness) if offer else plain


def explain(finding: Finding, call: ShellCall, mentions_tama: bool) -> str:
    """The first line of a refusal, and where the call was found."""
    line = BLOCKED + printable(finding.reason)
    if mentions_tama and finding.is_certain_call:
        line += TAMAS_WAY
    if not finding.place:
        return line
    path = finding.place.path.removeprefix(os.path.realpath(call.folder) + "/").replace(UNKNOWN, "...")
    return f"{line}\nFound in {printable(path)}, line {finding.place.line()}."


def operators_module(name: str) -> Any:
    """A module of hook-declarations, or None where the script was copied without that folder."""
    sys.modules.setdefault("block_cloud_instances", sys.modules[__name__])
    sys.path.insert(0, folder := shipped("hook-declarations"))
    return __import__(name) if os.path.exists(os.path.join(folder, name + ".py")) else None


def failing_closed(judge: Callable[[], Refusal | None]) -> Refusal | None:
    """What the judge returns within the deadline. Whatever goes wrong is a reason to refuse."""

    def time_is_up(*_: object) -> None:
        raise Deadline(TOO_SLOW)

    try:
        sys.setrecursionlimit(MAX_FRAMES)
        _signal.signal(_signal.SIGALRM, time_is_up)
        _signal.setitimer(_signal.ITIMER_REAL, MAX_SECONDS, SECONDS_FOR_CONSENT)
        try:
            return judge()
        finally:
            _signal.setitimer(_signal.ITIMER_REAL, 0)
    except BadPayload as error:
        return Refusal(f"TAMA_HOOK_INFRASTRUCTURE: the hook payload {error}. {BLOCKED}there is no call to judge.")
    except Fault as error:
        cause = str(error)
    except Deadline:
        cause = f"the hook had no verdict within its limit of {MAX_SECONDS} seconds."
    except BaseException as error:
        cause = f"the hook failed: {type(error).__name__}: {error}"
    reason = BLOCKED + printable(cause)
    return Refusal(reason, "" if os.environ.get("TAMA_AGENT_ID") else reason)


def write(descriptor: int, text: str) -> bool:
    """Write a line, and return whether that worked."""
    try:
        with open(descriptor, "w", encoding="utf-8", errors="replace", closefd=False) as stream:
            stream.write(text + "\n")
    except OSError:
        return False
    return True


def judge_payload(harness: str) -> Refusal | None:
    payload = json_object(decode(sys.stdin.buffer.read(), "replace"))
    # An MCP tool counts by its own name, which Gemini CLI gives apart, and Copilot CLI after its server's.
    if isinstance(payload.get("mcp_context"), dict):
        payload["tool_name"] = payload["mcp_context"].get("tool_name")
    elif isinstance(payload.get("toolName"), str):
        payload["toolName"] = payload["toolName"].rpartition("-")[2]
    call = shell_call(payload)
    return decide(call, harness) if call else None


def hook(harness: str) -> int:
    """Judge the payload on stdin. Each runner reads another part of a refusal, and a pass is silent."""
    refusal = failing_closed(lambda: judge_payload(harness))
    if refusal is None:
        return 0
    denial = {"permissionDecision": "deny", "permissionDecisionReason": refusal.reason}
    answer: Json = {"decision": "block", "reason": refusal.reason, **denial}
    if refusal.notice and harness in ("claude-code", "gemini-cli"):
        # These show a notice only with exit status 0. Every key stays, for other runners read Claude Code's settings.
        shown = {"systemMessage": refusal.notice, "hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}}
        if write(1, json_text({**answer, **shown})):
            return 0
    elif refusal.notice and harness == "copilot-cli":
        write(1, json_text({"type": "progress", "message": refusal.notice}))
    write(1, json_text(answer))
    write(2, refusal.reason)
    return 2


def run(arguments: list[str]) -> int:
    if not arguments and not os.isatty(0):
        return hook(harness="")
    if len(arguments) >= 2 and arguments[0] == "--harness" and arguments[2:] in ([], ["--project"]):
        return hook(harness=arguments[1])
    if arguments == ["--explain"]:
        write(1, EXPLANATION)
        return 0
    if commands := operators_module("commands"):
        return int(commands.run(arguments))
    write(2, f"{HOOK}: the folder hook-declarations is not beside the script")
    return 2


def main() -> NoReturn:
    """The process is short, so it collects no garbage and skips a shutdown that costs more than a verdict."""
    gc.disable()
    os._exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
