"""A pre-tool-use hook that refuses a cloud provider's command line until the operator's consent is on record.

Data flows one way, and the file reads in that order:

    payload -> shell call -> segments -> programs they start -> gated calls -> consent -> answer

The hook is a new process for every shell call, so the top of this file imports only what costs nothing.
Every other import stands where it is needed.
"""

from __future__ import annotations

import _json
import _signal  # type: ignore[import-not-found]
import os
import stat
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Iterable, Iterator
    from typing import Any, NoReturn, Union

    Json = dict[str, Any]
    Word = list[Union[str, "Expansion"]]
    Output = list[str]  # What a command may print: pieces of text, or a File that stands for its content.

__version__ = "0.1.0"

HOOK = "block-cloud-instances"
HOOK_NAMES = (HOOK, "block_cloud_instances", "block_cloud_instances.py")
MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_FRAMES = 4000
MAX_SECONDS = 5
SECONDS_FOR_CONSENT = 2
TOO_LONG = f"it is past the limit of {MAX_BYTES // 1024} KiB of text"
TOO_DEEP = f"it is past the limit of {MAX_DEPTH} levels of nesting"
TOO_SLOW = f"reading it went past the limit of {MAX_SECONDS} seconds"
UNKNOWN = "\uffff"  # In a word's value, stands for whatever only the running shell can know.
BREAK = "\0"  # In a word's value, parts one field from the next.


class Fault(Exception):
    """Something that the operator must mend. The first argument names the cause, and any more are advice."""


class Unreadable(Exception):
    """Shell text that cannot be read. The message says why."""


class Deadline(BaseException):
    """Time is up. No handler for ordinary errors may swallow this."""


# ---------------------------------------------------------------------------------------------------------------------
# Plumbing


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


def parse_settings(text: str) -> Json:
    """The JSON object in a file that people edit. A blank file holds nothing."""
    try:
        value = parse_json(text, unique_keys) if text.strip() else {}
    except ValueError as error:
        is_comment = text.startswith(("//", "/*", "#"), getattr(error, "pos", len(text)))
        raise ValueError(f"it is not plain JSON: {'it has a comment: ' * is_comment}{error}") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    return value


def json_text(value: str | Json) -> str:
    """json.dumps for strings and objects, without the cost of importing it."""
    if isinstance(value, str):
        return _json.encode_basestring_ascii(value)
    return "{" + ", ".join(f"{json_text(key)}: {json_text(each)}" for key, each in value.items()) + "}"


def read_file(path: str, limit: int = 16 << 20) -> tuple[bytes, os.stat_result]:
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
# Payload -> shell call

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
# programs.json. The README describes every field.

VALUE_ROLES = ("value", "text", "split", "folder", "workspace", "program", "image", "module", "placeholder")
SWITCH_ROLES = ("switch", "inert", "lookup", "command", "inline", "interactive", "direct", "workspaces")
ROLES = VALUE_ROLES + SWITCH_ROLES
RUNS = ("words", "text", "text-or-words", "each", "keys", "trap", "script", "file", "package", "image", "task")
LISTS = ("exempt", "lookups", "filters", "everyday", "other_languages")
SECTIONS = {"providers": dict, "launchers": dict, "variables": dict, **dict.fromkeys(LISTS, list)}
ROW_FIELDS: dict[str, Json] = {
    "providers": {
        "provider": str,
        **dict.fromkeys(("names", "modules", "packages", "images", "hands_on"), list),
        **dict.fromkeys(("help_is_value", "help_word"), bool),
    },
    "launchers": {
        "runs": RUNS,
        "operands": (0, 1, 2, 3, "any"),
        "items": ("input", "output"),
        "keys": dict,
        **dict.fromkeys(ROLES, str),
        **dict.fromkeys(("names", "separators", "item_lists", "item_files"), list),
        **dict.fromkeys(("text_keys", "tasks", "shell_images"), list),
        **dict.fromkeys(("remote", "same_shell", "shell"), bool),
    },
}
TYPE_NAMES = {str: "a string", list: "a list of names", dict: "an object", bool: "true or false"}


def check_fields(row: Any, fields: Json, label: str) -> None:
    """Raise ValueError unless each field of the row is known and of its type, or one of its choices."""
    if not isinstance(row, dict):
        raise ValueError(f"{label} must be an object")
    for key, value in row.items():
        kind = fields.get(key)
        if kind is None:
            raise ValueError(f'{label} has the unknown key "{key}" (known: {", ".join(fields)})')
        if isinstance(kind, tuple):
            if value not in kind:
                choices = ", ".join(map(repr, kind)).replace("'", '"')
                raise ValueError(f'"{key}" of {label} must be one of {choices}')
        elif type(value) is not kind or (kind is list and ("" in value or set(map(type, value)) - {str})):
            raise ValueError(f'"{key}" of {label} must be {TYPE_NAMES[kind]}')


def program_name(word: str) -> str:
    """A program is known by its base name, in any letter case, without a Windows suffix."""
    name = word.rpartition("/")[2].lower()
    return name[:-4] if name.endswith((".exe", ".cmd", ".bat", ".ps1")) else name


class Programs:
    """What the shipped programs.json says, with the operator's additions."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, Json]] = {"providers": {}, "launchers": {}}
        self.lists: dict[str, list[str]] = {name: [] for name in LISTS}
        self.variables: dict[str, str] = {}
        self.provider_by: dict[str, dict[str, str]] = {"names": {}, "modules": {}, "packages": {}, "images": {}}
        self.gated = self.provider_by["names"]
        self.launcher_by_name: dict[str, str] = {}
        self.load(shipped("programs.json"))
        if os.path.lexists(operator_programs()):
            self.load(operator_programs(), is_addition=True)
        self.spaced_names = {spaced(name).strip() for names in self.provider_by.values() for name in names}

    def load(self, path: str, is_addition: bool = False) -> None:
        try:
            data = parse_settings(decode(read_file(path)[0]))
            check_fields(data, SECTIONS, "the file")
            for section, add in (("providers", self.add_provider), ("launchers", self.add_launcher)):
                for name, row in data.get(section, {}).items():
                    check_fields(row, ROW_FIELDS[section], f'"{name}"')
                    add(name, row)
            for section, names in self.lists.items():
                names += data.get(section, [])
            check_fields(variables := data.get("variables", {}), dict.fromkeys(variables, str), '"variables"')
            self.variables.update(variables)
            self.check_whole(data.get("exempt", ()) if is_addition else ())
        except (OSError, ValueError) as error:
            raise Fault(f"{path} cannot be used: {cause_of(error)}") from None

    def add_row(self, section: str, name: str, row: Json) -> Json:
        """A second row of one name may add names and options, and change nothing. Returns the row as it stands."""
        known = self.rows[section].setdefault(name, row)
        for key, value in row.items() if known is not row else ():
            if isinstance(value, list):
                known[key] = known.get(key, []) + value
            elif key in ROLES and all(self.option_roles(name).get(option, key) == key for option in value.split()):
                known[key] = f"{known.get(key, '')} {value}"
            elif known.get(key) != value:
                raise ValueError(f'"{key}" of "{name}" contradicts the shipped row, which cannot be changed')
        return known

    def add_provider(self, name: str, row: Json) -> None:
        row = self.add_row("providers", name := program_name(name), row)
        names = [program_name(alias) for alias in (name, *row.get("names", ()))]
        if not row.get("provider") or any(" " in alias or not spaced(alias).strip() for alias in names):
            raise ValueError(f'"{name}" needs a "provider", and names of one word each')
        for kind, index in self.provider_by.items():
            index.update(dict.fromkeys(names if kind == "names" else map(str.lower, row.get(kind, ())), name))

    def add_launcher(self, name: str, row: Json) -> None:
        name = self.add_launcher_name(name)
        for alias in self.add_row("launchers", name, row).get("names", ()):
            self.add_launcher_name(alias, name)

    def add_launcher_name(self, name: str, launcher: str = "") -> str:
        """Returns the launcher that the name stands for. A subcommand ("direnv exec") needs no row for its parent."""
        parent, _, last = name.strip().rpartition(" ")
        name = f"{self.add_launcher_name(parent)} {last}" if parent else program_name(last)
        return self.launcher_by_name.setdefault(name, launcher or name)

    def check_whole(self, exempt_scripts: Iterable[str]) -> None:
        if not self.rows["providers"]:
            raise ValueError("it declares no provider")
        for name in self.lists["exempt"]:
            if program_name(name) in self.gated or program_name(name) in HOOK_NAMES:
                raise ValueError(f'"{name}" cannot be exempt')
        for path in exempt_scripts:
            if not path.startswith(("/", "~/")):
                raise ValueError(f'the exempt script "{path}" needs an absolute path')

    def launcher(self, name: str) -> str | None:
        """The launcher that a program name stands for, with or without a version ("python3.12")."""
        return self.launcher_by_name.get(name) or self.launcher_by_name.get(name.rstrip("0123456789."))

    def launcher_row(self, launcher: str) -> Json:
        return self.rows["launchers"].get(launcher, {"operands": "any"})

    def option_roles(self, launcher: str) -> dict[str, str]:
        """The role of each option that a launcher knows. A subcommand knows its parent's options too."""
        parent, row = launcher.rpartition(" ")[0], self.launcher_row(launcher)
        roles = self.option_roles(parent) if parent else {"--": "switch", "--help": "inert", "--version": "inert"}
        for role in ROLES:
            roles.update(dict.fromkeys(row.get(role, "").split(), role))
        return roles

    def exempts_script(self, path: str) -> bool:
        scripts = (os.path.expanduser(name) for name in self.lists["exempt"] if "/" in name)
        return any(os.path.realpath(script) == os.path.realpath(path) for script in scripts)

    def named_in(self, text: str) -> bool:
        """Whether one of a provider's names stands in the text as a whole word, once quotes are removed."""
        words = spaced(text)
        return any(f" {name} " in words for name in self.spaced_names)


def operator_programs() -> str:
    return os.path.join(own_folder("XDG_CONFIG_HOME"), "programs.json")


# ---------------------------------------------------------------------------------------------------------------------
# The first look. It only skips work: where it says no, the walk would find nothing.

WORD_BYTES = b"abcdefghijklmnopqrstuvwxyz0123456789_"
ONLY_WORDS = bytes(byte if byte in WORD_BYTES else 32 for byte in range(256))
CRUDE_BREAKS = bytes.maketrans(b";&|()", b"\n\n\n\n\n")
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
    """Whether the text may name a provider or this hook, or may run a script."""
    words = spaced(text)
    # A name counts at the end of a word too, since it may be joined to an option: python -mawscli.
    named = any(f"{name} " in words for name in programs.spaced_names)
    if named or "block cloud instances" in words.replace("_", " "):
        return True
    return len(text) <= MAX_BYTES and may_run_script(text, programs)


def may_run_script(text: str, programs: Programs) -> bool:
    """Whether a path, an expansion or a launcher that reads files may stand where a command starts.

    A crude split cannot tell where an assignment, a redirection or a launcher's options end, nor whether a backslash
    continues a line, so after the first of them every word counts.
    """
    anywhere = "\\\n" in text
    data = unquoted(text).replace(b"\\\\", b"").replace(b"\\|", b"")  # An escaped pipe, as in grep, parts nothing.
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


def rows_in_play(launcher: str | None, text: str, programs: Programs) -> list[Json]:
    """The rows of a launcher and its subcommands that may start something. A find with no -exec has none."""
    if not launcher:
        return []
    row = programs.launcher_row(launcher)
    needs_option = row.get("operands") == "any" and row.keys().isdisjoint(("runs", "shell", "text"))
    has_option = "$" in text or any(option in text for option in row.get("command", "").lower().split())
    rows = [row] if has_option or not needs_option else []
    for name, subcommand in programs.launcher_by_name.items():
        if name.startswith(launcher + " ") and ("$" in text or name.rpartition(" ")[2] in text):
            rows.append(programs.launcher_row(subcommand))
    return rows


def reads_files(row: Json) -> bool:
    """Whether a launcher may run a file that the call names without a slash."""
    return row.get("runs") in ("script", "task") or not row.keys().isdisjoint(("shell", "interactive", "items"))


# ---------------------------------------------------------------------------------------------------------------------
# Shell text -> segments

PADDING = "\n\n"  # Follows every text, so that looking ahead, even past a last backslash, stays inside it.
REDIRECTIONS = {"<", ">", ">>", "<<", "<<-", "<<<", "<&", ">&", "<>", ">|", "&>", "&>>"}
ARM_ENDS = (";;", ";&", ";;&", "esac")
OPERATORS = {"", "\n", ";", "&", "&&", "||", "|", "|&", "(", ")", ";;", ";&", ";;&", *REDIRECTIONS}
CLOSING_WORDS = {"then", "elif", "else", "fi", "do", "done", "esac", "}"}
DECLARATIONS = ("export", "local", "declare", "typeset", "readonly")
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
SPECIAL = frozenset("\\$`'\"<>([" + UNKNOWN)


class Expansion:
    """The part of a word that the shell computes: ${name[index]operator operand}, or the output of a body."""

    def __init__(self, name: str, quoted: bool, body: list[Segment] | None = None) -> None:
        self.name, self.quoted, self.body = name, quoted, body
        self.operator = ""
        self.index: Word = []
        self.operand: Word = []


class Segment:
    """A simple command, or a construct that holds more of them in its body.

    The kinds: "command"; "group", whose body surely runs; "branch", whose body may run; "and", a branch after &&;
    "loop"; "subshell"; "pipeline"; "function"; and "unreadable", whose words are its text and whose name is the reason.
    Only the words of a command name a program. Those of other kinds are expanded and no more.
    """

    def __init__(self, kind: str, body: list[Segment] | None = None, name: str = "") -> None:
        self.kind, self.body, self.name = kind, body or [], name
        self.words: list[Word] = []
        self.assignments: list[tuple[Word, list[Word] | None]] = []  # NAME=VALUE, and the elements of an array.
        self.redirections: list[tuple[str, Word]] = []
        self.place: Place | None = None


class Place:
    """A position in a file, for a refusal to name."""

    def __init__(self, path: str, text: str, offset: int = 0) -> None:
        self.path, self.text, self.offset = path, text, offset

    def moved(self, distance: int) -> Place:
        return Place(self.path, self.text, self.offset + distance)

    def line(self) -> int:
        return self.text.count("\n", 0, self.offset) + 1


def bashlex_tokenizer(text: str) -> Any:
    """bashlex's tokenizer, loaded without the package's __init__, which builds parser tables on every start."""
    if "bashlex" not in sys.modules:
        spec = next(filter(None, (finder.find_spec("bashlex", None) for finder in sys.meta_path)), None)
        if spec is None:
            raise Unreadable("bashlex is not installed for this Python")
        package = sys.modules["bashlex"] = type(sys)("bashlex")
        package.__path__ = list(spec.submodule_search_locations or ())
    from bashlex import state, tokenizer

    return tokenizer.tokenizer(text, state.parserstate())


def read_segments(text: str, depth: int = 0, place: Place | None = None) -> list[Segment]:
    """The segments of shell text. Bash runs what stands before a syntax error, so that is returned too."""
    segments: list[Segment] = []
    try:
        Reader(text + PADDING, 0, depth, place, {}).sequence("", into=segments)
    except Unreadable as reason:
        segments.append(unreadable(text, str(reason), place))
    return segments


def read_heredoc(body: str, depth: int, place: Place | None) -> Word:
    """The body of a heredoc whose delimiter is unquoted, as one word with its live substitutions."""
    try:
        return Reader(body + PADDING, 0, depth, place, {}).scan("heredoc", 0, quoted=True, end=len(body))[0]
    except Unreadable as reason:
        return [Expansion("$(", True, [unreadable(body, str(reason), place)])]


def unreadable(text: str, reason: str, place: Place | None) -> Segment:
    segment = Segment("unreadable", name=reason)
    segment.words, segment.place = [[text]], place
    return segment


def is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.rstrip("+").partition("[")[0].isidentifier()


def expand_braces(word: str) -> str:
    """The fields of a short, unquoted word with one {a,b} in it."""
    head, _, rest = word.partition("{")
    choices, closed, tail = rest.partition("}")
    if not closed or "," not in choices or len(word) > 256 or is_assignment(word):
        return word
    return BREAK.join(head + choice + tail for choice in choices.split(","))


def unescape(text: str) -> str:
    """Resolve the backslash escapes of $'...' and printf that bear on where words and commands end."""
    pieces = text.split("\\\\")
    for escape, char in (("\\n", "\n"), ("\\r", "\n"), ("\\t", "\t"), ("\\'", "'"), ('\\"', '"'), ("\\0", "\n")):
        pieces = [piece.replace(escape, char) for piece in pieces]
    return "\\".join(pieces)


class Reader:
    """Groups bashlex's tokens into segments, from one position of a text onwards.

    bashlex misjudges where substitutions end and which words are keywords, so its tokenizer calls back here for
    the first and is not asked about the second.
    """

    def __init__(self, text: str, at: int, depth: int, place: Place | None, seen: dict[Any, tuple[Word, int]]) -> None:
        self.text, self.depth, self.place, self.seen = text, depth, place, seen
        self.nested = at > 0
        self.heredocs: list[tuple[str, str, Word]] = []
        self.token: str | None = None
        self.start = self.end = at
        self.tokens = bashlex_tokenizer(text)
        self.tokens._parse_comsub = lambda *_, **__: self.skip("$(")
        self.tokens._parse_matched_pair = lambda _, opener, *__, allowesc=False, **___: self.skip(
            "$" + opener if allowesc or opener in "{[" else opener
        )
        self.tokens._reserved_word_acceptable = self.tokens._specialcasetokens = lambda _: False
        self.seek(at)

    # Tokens

    def peek(self) -> str:
        """The next token's raw text, which is empty at the end."""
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
        raise Unreadable("bad syntax" if self.peek() else "bad syntax: something is left open")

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
            raise Unreadable(TOO_DEEP)

    def place_at(self, at: int) -> Place | None:
        return self.place and self.place.moved(at)

    # Commands

    def sequence(self, *closers: str, into: list[Segment] | None = None) -> list[Segment]:
        """The commands up to one of the closers, which is left for the caller."""
        segments = [] if into is None else into
        self.skip_newlines()
        while self.peek() not in closers:
            chain = self.chain()
            segments += [Segment("branch", chain)] if self.accept("&") else chain
            self.accept(";")
            self.skip_newlines()
        return segments

    def chain(self) -> list[Segment]:
        """Pipelines joined by && and ||. Those of one run of && share a branch, since each implies the one before."""
        segments, previous = [self.pipeline()], ""
        while operator := self.accept("&&", "||"):
            self.skip_newlines()
            if not operator == previous == "&&":
                segments.append(Segment("and" if operator == "&&" else "branch"))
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
        """Read one redirection into the segment, if one comes next. Its operator keeps a descriptor above 1."""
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
        segment.redirections.append(((descriptor if descriptor not in "01" else "") + operator, target))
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
                if rest == "\n" or (self.nested and rest.lstrip().startswith(")")):
                    return "".join(lines), end if rest == "\n" else end - len(rest)
            continued = live and (len(line) - len(line[:-1].rstrip("\\"))) % 2 == 0
            lines.append(line)
            at = end
        return "".join(lines), at

    # Compound commands

    def block(self, kind: str, opener: str, *closers: str) -> Segment:
        self.expect(opener)
        return Segment(kind, self.sequence(*closers))

    def group(self) -> Segment:
        segment = self.block("group", "{", "}")
        self.expect("}")
        return segment

    def parentheses(self) -> Segment:
        """A subshell, or the arithmetic of (( ))."""
        if found := self.arithmetic(self.start + 1):
            segment = Segment("group")
            segment.words.append(found[0])
            self.seek(found[1])
            return segment
        segment = self.block("subshell", "(", ")")
        self.expect(")")
        return segment

    def test(self) -> Segment:
        segment = Segment("group")
        self.expect("[[")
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
        segment = self.block("group", "if", "then")
        while not self.accept("fi"):
            keyword = self.peek()
            closers = ("then",) if keyword == "elif" else ("elif", "else", "fi")
            segment.body.append(self.block("branch", keyword, *closers))
        return segment

    def while_loop(self) -> Segment:
        segment = self.block("loop", self.peek(), "do")
        segment.body += self.loop_body()
        return segment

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
        segment.body += self.loop_body()
        return segment

    def loop_body(self) -> list[Segment]:
        if self.peek() == "{":
            return self.group().body
        body = self.block("group", "do", "done").body
        self.expect("done")
        return body

    def case(self) -> Segment:
        self.expect("case")
        segment = Segment("group")
        segment.words.append(self.word())
        self.skip_newlines()
        self.expect("in")
        self.skip_newlines()
        while not self.accept("esac"):
            self.accept("(")
            segment.words.append(self.word())
            while self.accept("|"):
                segment.words.append(self.word())
            segment.body.append(self.block("branch", ")", *ARM_ENDS))
            self.accept(*ARM_ENDS[:-1])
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
        return Segment("function", [self.command()], name) if self.peek() in COMPOUNDS else self.fail()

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
            raise Unreadable("bad syntax: a quote or a bracket is left open")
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
        end = at
        while self.text[end].isascii() and (self.text[end].isalnum() or self.text[end] == "_"):
            end += 1
        if end > at and (braced or not self.text[at].isdigit()):
            return self.text[at:end]
        return self.text[at] if self.text[at] in "0123456789@*#?$!-" else ""

    def enclosed(self, opener: str, at: int, quoted: bool) -> tuple[Word, int]:
        """The parts between an opener and its closer, and the position after them. Each is read only once."""
        key = ("$(" if opener in ("<(", ">(") else opener, at)
        if key not in self.seen:
            levels = opener not in QUOTES
            if levels:
                self.descend()
            self.seen[key] = self.read_enclosed(key[0], at, quoted)
            self.depth -= levels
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
        while at < len(self.text) and self.text[at] != closer:
            at += 2 if escapes and self.text[at] == "\\" else 1
        if at >= len(self.text):
            raise Unreadable(f"bad syntax: a {closer} is left open")
        return at

    def backticks(self, at: int, quoted: bool) -> tuple[Word, int]:
        end = self.closer_at("`", at, escapes=True)
        pieces = self.text[at:end].split("\\\\")
        for char in '`$"' if quoted else "`$":
            pieces = [piece.replace("\\" + char, char) for piece in pieces]
        return [Expansion("$(", quoted, read_segments("\\".join(pieces), self.depth, self.place_at(at)))], end + 1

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
# What the walk knows: findings, variables and files

MAX_VALUES = 32
MAX_FILE_BYTES = 16 << 20
FREE_STEPS = 5000  # A walk through more commands than this is a long one.
IF_CD_FAILS = "PWD if cd fails"
DESCRIPTORS = ("/dev/fd/", "/dev/std", "/proc/self/")  # On the disk, these are the hook's own and not the call's.


class Finding:
    """A call that needs consent or, if its program is this hook, one that no consent admits."""

    def __init__(self, program: str, reason: str, place: Place | None) -> None:
        self.program, self.reason, self.place = program, reason, place
        self.label = program
        self.exemption: list[str] = []

    def is_certain_call(self) -> bool:
        return self.program not in (HOOK, UNREADABLE)


class Walk:
    """The state of one walk through everything that a shell call may run."""

    def __init__(self, programs: Programs) -> None:
        self.programs = programs
        self.findings: list[Finding] = []
        self.place: Place | None = None
        self.sources: dict[str, bool] = {}  # The command and each script, and whether it was within the limit.
        self.parsed: dict[tuple[str, str], list[Segment]] = {}
        self.functions: list[tuple[Segment, Scope]] = []  # Each with the process that defines it.
        self.traps: list[tuple[str, Scope, Place | None]] = []
        self.writes: dict[str, list[tuple[Scope | None, Output]]] = {}  # With the writer's scope, unless it appends.
        self.active: list[object] = []
        self.visited: set[tuple[object, ...]] = set()
        self.steps = self.bytes_read = self.bytes_expanded = 0

    def note(self, program: str, reason: str) -> None:
        self.findings.append(Finding(program, reason, self.place))

    def enter(self, code: object, arguments: list[str], scope: Scope) -> bool:
        """Whether to walk a function or a script now. If so, it is active until the caller pops it.

        Calls within calls multiply, so a long walk repeats code only for new arguments that may matter.
        """
        is_long = self.steps > FREE_STEPS
        if is_long and not worth_reading("\n".join(arguments), self.programs):
            arguments = []
        visit = (code, tuple(arguments), *scope["PWD"][:1])
        if self.active.count(code) > 1 or (visit in self.visited and (is_long or code in self.active)):
            return False
        self.visited.add(visit)
        self.active.append(code)
        return True


class Scope:
    """The variables that a stretch of code sets, each with every value that it may have.

    "@" holds the arguments, "PWD" the working directory, "NAME[]" the keys of an array, and "NAME()" the numbers of a
    function's definitions.
    """

    def __init__(self, walk: Walk, parent: Scope | None = None) -> None:
        self.walk, self.parent = walk, parent
        self.variables: dict[str, list[str]] = {}
        self.process: Scope = parent.process if parent else self
        self.depth: int = parent.depth if parent else 0
        self.remote: bool = parent.remote if parent else False
        self.input: Output = parent.input if parent else []

    def __getitem__(self, name: str) -> list[str]:
        scope = self
        while name not in scope.variables and scope.parent:
            scope = scope.parent
        return scope.variables.get(name, [UNKNOWN])

    def __setitem__(self, name: str, values: list[str]) -> None:
        self.variables[name] = self.worth_keeping(values)

    def is_within(self, other: Scope) -> bool:
        return self is other or bool(self.parent and self.parent.is_within(other))

    def inner(self) -> Scope:
        """A scope whose variables are lost, as a subshell's are, unless it is merged."""
        return Scope(self.walk, self)

    def merge(self, branch: Scope) -> None:
        """After code that may not have run, a variable has its new values and its old ones."""
        for name, values in branch.variables.items():
            self[name] = values + self[name]

    def spawn(self, remote: bool = False) -> Scope:
        """The scope of a new process. On another machine, it knows nothing of this one but its input."""
        scope = Scope(self.walk, None if remote else self)
        scope.process, scope.depth, scope.input, scope.remote = scope, self.depth + 1, self.input, self.remote or remote
        scope.variables = {"@": [""], "PWD": ["/home"], "SHELL": ["sh"]} if remote else {"@": [""]}
        return scope

    def worth_keeping(self, values: list[str]) -> list[str]:
        """The values or, if they are too many, the first ones, with those that name a provider ahead of the rest."""
        values = list(dict.fromkeys(values)) or [UNKNOWN]
        if len(values) <= MAX_VALUES:
            return values
        programs = self.walk.programs
        if programs.named_in(" ".join(values)):
            values.sort(key=lambda value: not programs.named_in(value))
            values.sort(
                key=lambda value: program_name(value.replace(BREAK, " ").partition(" ")[0]) not in programs.gated
            )
        return list(dict.fromkeys([*values[: MAX_VALUES - 1], UNKNOWN]))


class File(str):
    """In an Output, the content that the disk has at this path. It is read only if something needs it."""


def text_of(piece: str, limit: int = MAX_BYTES) -> str:
    """A piece of output as text. A file's ends at its first NUL, so a program or an archive has next to none."""
    if not isinstance(piece, File):
        return piece
    try:
        data = b"" if b"\0" in read_file(piece, 256)[0] else read_file(piece, limit)[0]
    except OSError:
        return ""
    return decode(data.partition(b"\0")[0], "replace").replace("\r\n", "\n")


def lines_of(output: Output) -> list[str]:
    return [line for piece in output for line in text_of(piece).splitlines()]


def paths_of(word: str, scope: Scope) -> list[str]:
    """The absolute paths that a word may name. Those of another machine hold UNKNOWN, so no disk has them."""
    word = scope["HOME"][0] + word[1:] if word.partition("/")[0] == "~" else os.path.expanduser(word)
    folders = [folder for folder in scope["PWD"] + scope[IF_CD_FAILS] if folder != UNKNOWN]
    paths = dict.fromkeys(os.path.normpath(os.path.join(folder, word)) for folder in folders)
    return [f"/{UNKNOWN}{path}" if scope.remote and UNKNOWN not in path else path for path in paths]


def matches_of(path: str) -> list[str]:
    """What a path matches on disk if it is a glob, or else the path."""
    if not any(char in path for char in "*?[") or os.path.exists(path):
        return [path]
    import glob

    return sorted(glob.glob(path)) or [path]


def temporary_path(scope: Scope) -> str:
    """A new path that no disk has."""
    path = f"/dev/null/{len(scope.walk.writes)}"
    scope.walk.writes[path] = []
    return path


def write_to(word: str, output: Output, scope: Scope, append: bool = False) -> None:
    """Remember what the call writes into a file. Nothing here ever writes to the disk."""
    # One unknown name looks like any other, so it is taken for the file that is run later only if it gets a script.
    is_lost = word == "/dev/null" or (os.path.basename(word) == UNKNOWN and not "".join(output[:1]).startswith("#!"))
    paths = [] if is_lost else paths_of(word, scope)
    for path in paths:
        replaces = not append and len(paths) == 1 and UNKNOWN not in word
        scope.walk.writes.setdefault(path, []).append((scope if replaces else None, output))


def content_of(word: str, scope: Scope) -> Output:
    """What a file may hold by now. A write replaces what came before only for code that cannot run without it."""
    if word in ("-", "/dev/stdin", "/dev/fd/0"):
        return scope.input
    output: Output = []
    for path in paths_of(word, scope):
        pieces: Output = [] if path.startswith(DESCRIPTORS) else [File(path)]
        for writer, written in scope.walk.writes.get(path, ()):
            if writer and scope.is_within(writer):
                pieces.clear()
            pieces += written
        output += pieces
    # A piece that arrives by two routes counts once, or copying back and forth would double it each time.
    return list({piece if isinstance(piece, File) else id(piece): piece for piece in output}.values())


def folders_holding(name: str, scope: Scope) -> list[str]:
    """For each working directory, the closest folder at or above it that holds the name."""
    found = []
    for folder in paths_of(".", scope):
        while not (os.path.exists(path := os.path.join(folder, name)) or path in scope.walk.writes):
            if folder == os.path.dirname(folder) or not os.path.isdir(folder):
                break
            folder = os.path.dirname(folder)
        else:
            found.append(folder)
    return found


# ---------------------------------------------------------------------------------------------------------------------
# The walk through segments. Whatever holds more commands hands text back to walk_text, or words to start.
# Each step returns what it may print, because that may be run too.


def gated_calls(call: ShellCall) -> list[Finding]:
    programs = Programs()
    findings = walk_call(call, programs) if HOOK in call.folder or worth_reading(call.command, programs) else []
    return sorted(findings, key=lambda found: (found.program != HOOK, found.program == UNREADABLE))


def walk_call(call: ShellCall, programs: Programs) -> list[Finding]:
    walk = Walk(programs)
    scope, folder = Scope(walk), os.path.abspath(call.folder)
    scope.variables = {name: values.split("|") for name, values in programs.variables.items()}
    scope.variables.update({name: [os.path.dirname(own_folder(name))] for name in OWN_FOLDERS})
    scope["PWD"], scope["HOME"] = [folder], [os.path.expanduser("~")]
    try:
        guard_folders([folder], scope)
        walk_source(call.command, scope)
        for text, trap_scope, place in list(walk.traps):  # A trap sees variables that were set after it.
            walk.place = place
            walk_text(text, trap_scope)
    except (Unreadable, Deadline, RecursionError) as error:
        gate_unreadable("\n".join(walk.sources), TOO_DEEP if isinstance(error, RecursionError) else str(error), walk)
    return walk.findings


def walk_source(text: str, scope: Scope, path: str = "") -> Output:
    """Walk the command or a script. Together they have one allowance of text."""
    walk = scope.walk
    if text not in walk.sources:
        total = walk.bytes_read + len(text.encode())
        walk.sources[text] = total <= MAX_BYTES
        walk.bytes_read = total if walk.sources[text] else walk.bytes_read
    return walk_text(text, scope, path, fits=walk.sources[text])


def walk_text(text: str, scope: Scope, path: str = "", fits: bool = True) -> Output:
    parsed, place = scope.walk.parsed, Place(path, text) if path else None
    if (text, path) not in parsed:
        fits = fits and len(text) <= MAX_BYTES
        parsed[text, path] = read_segments(text, scope.depth, place) if fits else [unreadable(text, TOO_LONG, place)]
    return walk_body(parsed[text, path], scope)


def walk_body(segments: list[Segment], scope: Scope, after_success: bool = False) -> Output:
    output: Output = []
    for segment in segments:
        if after_success:
            scope[IF_CD_FAILS] = []
        output += walk_segment(segment, scope)
    return output


def walk_segment(segment: Segment, scope: Scope) -> Output:
    walk, outer_place, outer_input = scope.walk, scope.walk.place, scope.input
    walk.place = segment.place or outer_place
    sinks = redirect(segment.redirections, scope)
    output = walk_command(segment, scope) if segment.kind == "command" else walk_construct(segment, scope)
    for target, append in sinks:
        write_to(target, output, scope, append)
    walk.place, scope.input = outer_place, outer_input
    return [] if sinks else output


def redirect(redirections: list[tuple[str, Word]], scope: Scope) -> list[tuple[str, bool]]:
    """Set a segment's inputs. Returns the files that its output goes to, and whether it is appended there."""
    sinks = []
    for operator, word in redirections:
        values = [value.replace(BREAK, " ") for value in values_of(word, scope)]
        if "<<" not in operator:
            guard_folders(values, scope)
        if operator.startswith("<"):
            scope.input = input_from(operator, values, scope)
        elif "<" in operator:
            write_to("/dev/fd/" + operator.partition("<")[0], input_from(operator, values, scope), scope)
        elif operator[0] in ">&":
            sinks += [(value, operator.endswith(">>")) for value in values if value not in ("1", "/dev/stdout")]
    return sinks


def input_from(operator: str, values: list[str], scope: Scope) -> Output:
    """What a redirection feeds in: its own text, or the content of a file or of another descriptor."""
    if "<<" in operator:
        return [value + "\n" for value in values]
    return [piece for value in values for piece in content_of("/dev/fd/" * operator.endswith("&") + value, scope)]


def walk_construct(segment: Segment, scope: Scope) -> Output:
    kind = segment.kind
    if kind == "unreadable":
        gate_unreadable(str(segment.words[0][0]), segment.name, scope.walk)
        return []
    if kind == "function":
        scope[segment.name + "()"] = [str(len(scope.walk.functions))]
        scope.walk.functions.append((segment, scope.process))
        call_function(segment, [UNKNOWN], scope.inner())  # Any function body counts as run.
        return []
    items = [field for word in segment.words for fields in fields_of(word, scope) for field in fields]
    if kind in ("group", "subshell"):
        return walk_body(segment.body, scope if kind == "group" else scope.inner())
    if kind == "pipeline":
        return walk_pipeline(segment.body, scope)
    branch = scope.inner()
    if kind == "loop":
        output = walk_loop(segment, items, branch)
    else:
        output = walk_body(segment.body, branch, after_success=kind == "and")
    scope.merge(branch)
    return output


def walk_pipeline(stages: list[Segment], scope: Scope) -> Output:
    output = scope.input
    for stage in stages:
        inner = scope.inner()
        inner.input = output
        output = walk_segment(stage, inner)
    scope.merge(inner)  # In zsh, the last stage runs in the shell itself.
    return output


def walk_loop(loop: Segment, items: list[str], scope: Scope) -> Output:
    """Walk a loop's body, and again if it leaves a provider's name in a variable: once, or thrice if it shifts."""
    scope[loop.name] = items
    output = walk_body(loop.body, scope)
    carried = [value for name, values in scope.variables.items() if name not in (loop.name, "_") for value in values]
    if carried and scope.walk.steps < FREE_STEPS and scope.walk.programs.named_in(" ".join(carried)):
        for _ in range(3 if "@" in scope.variables else 1):
            walk_construct(Segment("branch", loop.body), scope)
    return output


def walk_command(segment: Segment, scope: Scope) -> Output:
    """Walk a simple command, once for each list of words that it may expand to."""
    choices = [fields_of(word, scope, is_argument=at > 0) for at, word in enumerate(segment.words)]
    is_declaration = any(segment.words[:1] == [[name]] for name in DECLARATIONS)
    is_reference = is_declaration and segment.words[1:2] == [["-n"]] and segment.words[0] != ["export"]
    before: dict[str, list[str]] = {}
    for word, elements in segment.assignments:
        name, values = assignment(word, elements, scope)
        before.setdefault(name, scope[name])
        scope[name] = [each for value in values for each in scope[value]] if is_reference else values
    if not segment.words:
        return [] if segment.assignments else scope.input  # $(< file) prints the file.
    output: Output = []
    variants = combinations(choices)
    for variant in variants:
        branch = scope.inner() if len(variants) > 1 else scope
        output += invoke([field for fields in variant for field in fields], branch)
        if branch is not scope:
            scope.merge(branch)
    if not is_declaration:
        scope.variables.update(before)  # Assignments before any other command hold for that one alone.
    return output


def invoke(words: list[str], scope: Scope) -> Output:
    """Walk a command as the shell finds it: an alias, a function, or else a builtin or a program."""
    walk, name = scope.walk, "".join(words[:1])
    walk.steps += 1
    scope.variables["_"] = words[-1:] or [UNKNOWN]
    output: Output = []
    for alias in scope["alias " + name]:
        if alias != UNKNOWN and walk.enter(alias, words, scope):
            output += walk_text(f"{alias} {shell_text(words[1:])}", scope)
            walk.active.pop()
    numbers = scope[name + "()"]
    definitions = [walk.functions[int(number)] for number in numbers if number != UNKNOWN]
    for function, _ in definitions:
        output += call_function(function, words[1:], scope)
    # A function hides the program of its name only where it is surely defined, and in this very process.
    if UNKNOWN in numbers or any(process is not scope.process for _, process in definitions):
        output += start(words, scope)
    return output


def call_function(function: Segment, arguments: list[str], scope: Scope) -> Output:
    if not scope.walk.enter(function, arguments, scope):
        return []
    inner = scope.inner()
    inner["@"] = [BREAK.join(arguments)]
    output = walk_body(function.body, inner)
    del inner.variables["@"]
    scope.merge(inner)
    scope.walk.active.pop()
    return output


# ---------------------------------------------------------------------------------------------------------------------
# Expansion: what a word may stand for when it runs

BLANKS_TO_BREAKS = str.maketrans(" \t\n", BREAK * 3)
HELP_FLAGS = ("--help", "-h")


class Loose(str):
    """An argument that is not literal where that matters: it may be several words, none, or another one."""


def may_vanish(word: str) -> bool:
    return isinstance(word, Loose) and word == UNKNOWN


def is_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 9


def combinations(choices: list[list[Any]]) -> list[list[Any]]:
    """Ways to pick one of each: all of them if they are few, or else enough to use every choice once."""
    count = 1
    for choice in choices:
        count = min(count * len(choice), 2 * MAX_VALUES)
    if count < 2 * MAX_VALUES:
        import itertools

        return list(map(list, itertools.product(*choices)))
    return [[choice[n % len(choice)] for choice in choices] for n in range(max(map(len, choices)))]


def fields_of(word: Word, scope: Scope, is_argument: bool = False) -> list[list[str]]:
    """Each list of arguments that a word may give."""
    if len(word) == 1 and isinstance(word[0], str):
        choices = [word[0].split(BREAK)]
    else:
        choices = [cut_into_fields(value, word, is_argument) for value in values_of(word, scope, split=True)]
    for fields in choices:
        guard_folders(fields, scope)
    return choices


def cut_into_fields(value: str, word: Word, is_argument: bool) -> list[str]:
    expansions = [part for part in word if isinstance(part, Expansion)]
    bare = any(not part.quoted for part in expansions)
    spread = any(part.name == "@" or part.index == ["@"] for part in expansions)

    def is_loose(field: str) -> bool:
        if UNKNOWN in field:
            return bare or spread
        return is_argument and bool(expansions) and (bare or (not spread and field in (*HELP_FLAGS, "help")))

    fields = [field for field in value.split(BREAK) if field or not (bare or (spread and not value))]
    return [Loose(field) if is_loose(field) else field for field in fields]


def values_of(word: Word, scope: Scope, split: bool = False) -> list[str]:
    """Each text that a word may expand to. Its substitutions are walked on the way."""
    choices, size = [], 0
    for part in word:
        values = [part] if isinstance(part, str) else expand(part, scope)
        if split and isinstance(part, Expansion) and not part.quoted:
            values = [value.translate(BLANKS_TO_BREAKS) for value in values]
        choices.append(values)
        size += max(map(len, values))
    scope.walk.bytes_expanded += size
    if size > 4 * MAX_BYTES or scope.walk.bytes_expanded > 256 * MAX_BYTES:  # Values can double with every line.
        raise Unreadable(TOO_LONG)
    return list(dict.fromkeys(map("".join, combinations(choices))))


def expand(expansion: Expansion, scope: Scope) -> list[str]:
    if expansion.body is None:
        return scope.worth_keeping(expand_parameter(expansion, scope))
    subshell = scope.inner()
    subshell.depth += 1
    output = walk_body(expansion.body, subshell)
    if expansion.name == "$(":
        return scope.worth_keeping([text_of(piece).rstrip("\n") or UNKNOWN for piece in output])
    path = temporary_path(scope)
    write_to(path, output, scope)
    return [path]


def expand_parameter(expansion: Expansion, scope: Scope) -> list[str]:
    name, operator = expansion.name, expansion.operator
    index, operands = values_of(expansion.index, scope)[0], values_of(expansion.operand, scope)
    index = index if expansion.index in ([], [index]) else UNKNOWN  # A computed index may be a counter.
    if name == "!" and operands[0].endswith(("[@]", "[*]")):
        return scope[operands[0][:-3] + "[]"]
    if name == "!":
        return [value for other in scope[operands[0]] for value in scope[other]]
    if name in ("@", "*") or (is_count(name) and name != "0"):
        name, index, origin = "@", name, 1
    else:
        origin = 0
    edit = "" if operator else operands[0]
    values = [element for value in scope[name] for element in elements_of(value, index or "0", origin, edit)]
    may_be_unset = "" in values or UNKNOWN in values
    if operator.endswith("+"):
        return operands + [""] * may_be_unset
    if operator and may_be_unset:
        # Unquoted, an unknown value could be no word at all, and the default rules that out.
        values = [value for value in values if value and (value != UNKNOWN or expansion.quoted)] + operands
        if operator.endswith("="):
            scope[name] = values
    return values


def elements_of(value: str, index: str, origin: int, edit: str) -> list[str]:
    """What an index may pick from a value whose fields count from origin, after the edit that follows it."""
    fields = value.split(BREAK)
    if index in ("@", "*"):
        offset = edit[1:].partition(":")[0].strip() if edit.startswith(":") and value != UNKNOWN else ""
        if is_count(offset.removeprefix("-")):
            fields = fields[int(offset) - origin if int(offset) > 0 else int(offset) :]
        return [(BREAK if index == "@" else " ").join(fields)]
    if not is_count(index):
        return fields
    missing = UNKNOWN if fields[-1] == UNKNOWN else ""
    picked = (fields[int(index) - origin :] or [missing])[0]
    return [edited(picked, edit)]


def edited(value: str, edit: str) -> str:
    """A short value after #PREFIX, %SUFFIX or /OLD/NEW, single or doubled. Any other edit leaves it as it is."""
    if (
        not edit.startswith(("#", "%", "/"))
        or len(value) > 512
        or len(edit) > 64
        or UNKNOWN in edit
        or value == UNKNOWN
    ):
        return value
    is_doubled = edit[1:2] == edit[0]
    pattern = edit[1 + is_doubled :]
    if edit[0] == "/":
        old, _, new = pattern.partition("/")
        return value.replace(old, new, -1 if is_doubled else 1) if old else value
    from fnmatch import fnmatchcase

    cuts = [(value[:at], value[at:]) for at in range(len(value) + 1)]
    cuts = cuts if edit[0] == "#" else [(tail, head) for head, tail in reversed(cuts)]
    return next((rest for cut, rest in (cuts[::-1] if is_doubled else cuts) if fnmatchcase(cut, pattern)), value)


def assignment(word: Word, elements: list[Word] | None, scope: Scope) -> tuple[str, list[str]]:
    """The name that NAME=VALUE, NAME+=VALUE, NAME[KEY]=VALUE or NAME=(ELEMENTS) sets, and its values afterwards."""
    parts = [value.replace(BREAK, " ").partition("=") for value in values_of(word, scope)]
    target, values = parts[0][0], [value for _, _, value in parts]
    guard_folders(values, scope)
    name, _, key = target.rstrip("+]").partition("[")
    keys = [key]
    if elements is not None:
        variants = combinations([fields_of(element, scope) for element in elements])
        pairs = [[field.rpartition("]=") for fields in each for field in fields] for each in variants]
        keys, values = [key[1:] for key, _, _ in pairs[0]], [BREAK.join(pair[2] for pair in each) for each in pairs]
    if any(keys):
        scope[name + "[]"] = keys + scope[name + "[]"]
    if name != target:
        glue = BREAK if elements is not None or "[" in target else ""
        values = [new if old in ("", UNKNOWN) else old + glue + new for old, new in combinations([scope[name], values])]
    grown = [old for old in scope[name] if len(old) > 2048]
    return name, [shortened(value, scope) if any(old in value for old in grown) else value for value in values]


def shortened(value: str, scope: Scope) -> str:
    """A value without its middle, unless that names a provider. So one that grows line by line costs linear time."""
    return value if scope.walk.programs.named_in(value[500:-500]) else value[:512] + UNKNOWN + value[-512:]


# ---------------------------------------------------------------------------------------------------------------------
# Words -> the programs that they start


def start(words: list[str], scope: Scope) -> Output:
    """Walk the builtin, launcher, script or provider that these words start."""
    for at, word in enumerate(words):
        if is_assignment(word):
            define([word], scope)
        elif not may_vanish(word):
            return start_program(word, words[at + 1 :], scope)
    return []


def start_program(word: str, arguments: list[str], scope: Scope) -> Output:
    name = program_name(word).strip(UNKNOWN)
    if gate(name, arguments, scope.walk):
        return []
    output = run_builtin(name, arguments, scope)
    if launcher := scope.walk.programs.launcher(name):
        output = run_launcher(launcher, arguments, output, scope)
    if "/" in word:
        output = output + run_file(word, arguments, scope.spawn(), by_path=True)
    return output


def run_file(word: str, arguments: list[str], scope: Scope, by_path: bool = False) -> Output:
    path = "".join(paths_of(word, scope)[:1])
    path = "" if word == "-" or path.startswith("/dev/") else path  # A refusal cannot name a pipe.
    return run_scripts(content_of(word, scope), arguments, scope, path, by_path)


def run_scripts(output: Output, arguments: list[str], scope: Scope, path: str = "", by_path: bool = False) -> Output:
    """Walk output as shell text: each file by itself, and the rest as one script of the given path."""
    if output is scope.input:
        scope.input = []  # The shell uses it up.
    programs = scope.walk.programs
    files = [match for piece in output if isinstance(piece, File) for match in matches_of(piece)]
    scripts = [(file, text_of(File(file), MAX_FILE_BYTES)) for file in files if not programs.exempts_script(file)]
    scripts.append((path, "".join(piece for piece in output if not isinstance(piece, File))))
    printed: Output = []
    for name, text in scripts:
        if text and (not by_path or is_for_a_shell(name, text, programs)) and scope.walk.enter(text, arguments, scope):
            printed += run_script(name, text, arguments, scope)
            scope.walk.active.pop()
    return printed


def run_script(path: str, text: str, arguments: list[str], scope: Scope) -> Output:
    """A sourced script shares its caller's variables, and keeps its $0 and, if given none, its arguments."""
    own = {"BASH_SOURCE": [path or UNKNOWN]}
    if arguments:
        own["@"] = [BREAK.join(arguments)]
    before, is_outermost = {name: scope[name] for name in own}, "0" not in scope.process.variables
    scope.variables.update(own)
    scope.process.variables.setdefault("0", own["BASH_SOURCE"])
    output = walk_source(text, scope, path)
    scope.variables.update(before)
    if is_outermost:
        del scope.process.variables["0"]
    return output


def is_for_a_shell(path: str, script: str, programs: Programs) -> bool:
    """Whether a file that is run by its path goes to a shell: by its #! line or, with none, by its suffix."""
    if not script.startswith("#!"):
        return not path.endswith(tuple(programs.lists["other_languages"]))
    launchers = [programs.launcher(program_name(word)) for word in script[2:256].partition("\n")[0].split()]
    return any("inline" in programs.launcher_row(name) for name in launchers if name)


# ---------------------------------------------------------------------------------------------------------------------
# Launchers: where the command in their arguments starts, and how it is run


class Launch:
    """One reading of a launcher's arguments: its options by role, its operands, and the words of its command."""

    def __init__(self, name: str, row: Json, options: dict[str, list[str]], operands: list[str], words: list[str]):
        self.name, self.row, self.options, self.operands, self.words = name, row, options, operands, words

    def last(self, role: str) -> str:
        return self.options.get(role, [""])[-1]


def split_option(word: str, roles: dict[str, str]) -> list[tuple[str, str | None]]:
    """The options in one word, as (role, attached value). The role "unknown" may or may not take the next word."""
    name, equals, value = (word, "", "") if word in roles else word.partition("=")
    if name in roles or word.startswith("--"):
        role = roles.get(name, "unknown")
        return [("switch", None) if equals and role in ("unknown", "inert") else (role, value if equals else None)]
    found: list[tuple[str, str | None]] = []
    unsure: list[tuple[str, str | None]] = []
    for at, letter in enumerate(word[1:], 2):
        role = roles.get(word[0] + letter, "unknown" if letter.isalpha() else "switch")
        if role == "unknown" or (unsure and role in ("value", "inert", "lookup")):
            unsure = [("unknown", None)]  # The letters after it may be its value.
        elif role in VALUE_ROLES:
            return [*found, (role, word[at:] or None), *unsure]
        else:
            found.append((role, None))
    return found + unsure


def read_option(words: list[str], at: int, roles: dict[str, str], options: dict[str, list[str]]) -> tuple[str, int]:
    """Add the options in one word to those by role. Returns the role that decides what follows, and where that is."""
    found, at = split_option(words[at], roles), at + 1
    for role, value in found:
        if role in VALUE_ROLES and value is None:
            value, at = "".join(words[at : at + 1]), at + 1
        options.setdefault(role, []).append(value or "")
    deciding = [role for role, _ in found if role in ("inert", "unknown", "command", "module", "split")]
    return (deciding or ["switch"])[0], at


def launches(programs: Programs, name: str, words: list[str], given: dict[str, list[str]]) -> Iterator[Launch]:
    """Every reading of a launcher's arguments.

    A word after an unknown option may be that option's value, and an unknown expansion may be options: compare
    `ssh $OPTIONS host aws` with `ssh $HOST which aws`. Such a word is tried both as an operand and as none.
    """
    row, roles = programs.launcher_row(name), programs.option_roles(name)
    needed = len(words) if row.get("operands") == "any" else row.get("operands", 0)
    options = {role: list(values) for role, values in given.items()}
    operands: list[str] = []
    sure, at, in_doubt = 0, 0, False
    while at < len(words):
        word = words[at]
        if word in roles or (len(word) > 1 and word[0] in ("-+" if "inline" in row else "-")):
            role, at = read_option(words, at, roles, options)
            if role == "inert" and not in_doubt:
                return
            if role in ("module", "split") or (word == "--" and (role == "command" or "inline" in row)):
                break
            if role == "command":
                needed = sure = len(operands)
            in_doubt = role == "unknown"
            continue
        at += 1
        if not sure and (subcommand := programs.launcher_by_name.get(f"{name} {word}")):
            yield from launches(programs, subcommand, words[at:], options)
            return
        in_doubt = in_doubt or (may_vanish(word) and "".join(words[at : at + 1]) not in programs.lists["everyday"])
        if len(operands) >= needed:
            yield Launch(name, row, options, operands, words[at - 1 :])
            if sure >= needed and not in_doubt:
                return
        operands.append(word)
        sure, in_doubt = sure + (not in_doubt), False
    yield Launch(name, row, options, operands, words[at:])


def split_at(words: list[str], separators: Iterable[str]) -> list[list[str]]:
    pieces: list[list[str]] = [[]]
    for word in words:
        if word in separators:
            pieces.append([])
        else:
            pieces[-1].append(word)
    return pieces


def run_launcher(name: str, arguments: list[str], printed: Output, scope: Scope) -> Output:
    walk, row = scope.walk, scope.walk.programs.launcher_row(name)
    if scope.depth >= MAX_DEPTH:  # Scripts further down are unread, so they may name anything.
        gate_unreadable("\n".join(walk.sources), TOO_DEEP, walk, is_whole=walk.place is None)
        return []
    items = None
    if "items" in row:
        files = values_after(row.get("item_files", ()), arguments)
        arguments, *lists = split_at(arguments, row.get("item_lists", ()))
        listed = [item for items in lists for item in items]
        usual = listed or lines_of(printed if row["items"] == "output" else scope.input)
        # A file's lines only add to those, since its mark may be an option of the command and not of the launcher.
        items = scope.worth_keeping(usual + [line for file in files for line in lines_of(content_of(file, scope))])
    output = list(printed)
    for words in split_at(arguments, row.get("separators", ())):
        for launch in launches(walk.programs, name, words, {}):
            for each in [launch] if items is None else [with_item(launch, item) for item in items]:
                output += follow(each, scope)
    return output


def with_item(launch: Launch, item: str) -> Launch:
    """The launch once xargs, parallel or find has handed its command one line."""
    words, mark = launch.words, launch.last("placeholder") or "{}"
    as_text = launch.row.get("runs") == "text" and "command" not in launch.options
    if as_text and words and not words[0].startswith(mark):
        item = shell_text([item])
    if any(mark in word for word in words):
        words = [word.replace(mark, item) if mark in word else word for word in words]
    elif (words or as_text) and launch.row["items"] == "input":  # find needs its mark.
        words = words + item.split()
    return Launch(launch.name, launch.row, launch.options, launch.operands, words)


def follow(launch: Launch, outer: Scope) -> Output:
    """Walk what one reading of a launcher's arguments runs."""
    row, options, depth = launch.row, launch.options, outer.depth
    if "lookup" in options:
        return [word + "\n" for word in launch.words]
    scope = outer if row.get("same_shell") else outer.spawn(bool(row.get("remote")))
    scope.depth, scope.input = depth + 1, [] if "items" in row else scope.input
    for folder in options.get("folder", ()):
        change_folder([folder], scope)
    output = run_option_texts(launch, scope, outer)
    runs = next((role for role in ("split", "module", "image", "program") if role in options), row.get("runs", "words"))
    if launch.words or runs in ("split", "module", "image", "program", "task") or "inline" in options:
        output += RUNNERS[runs](launch, scope)
    elif (row.get("shell") or "interactive" in options) and "text" not in options:
        output += run_scripts(scope.input, [], scope)
    outer.depth = depth
    return output


def run_option_texts(launch: Launch, scope: Scope, outer: Scope) -> Output:
    """Walk the shell text in options: su -c TEXT, and ssh -o ProxyCommand=TEXT, which runs on the caller's side."""
    for key in launch.row.get("text_keys", ()):
        for value in launch.options.get("value", ()):
            if value.lower().startswith(key.lower()):
                walk_text(value[len(key) :].lstrip("= "), outer.spawn())
    return [piece for text in launch.options.get("text", ()) for piece in walk_text(text, scope)]


def run_as_text(launch: Launch, scope: Scope) -> Output:
    as_words = "command" in launch.options or (launch.row["runs"] == "text-or-words" and len(launch.words) > 1)
    return start(launch.words, scope) if as_words else walk_text(" ".join(launch.words), scope)


def run_as_keys(launch: Launch, scope: Scope) -> Output:
    keys = launch.row.get("keys", {})
    return walk_text(unescape("".join(str(keys.get(word, word)) for word in launch.words)), scope)


def run_as_trap(launch: Launch, scope: Scope) -> Output:
    scope.walk.traps.append((launch.words[0], scope, scope.walk.place))
    return walk_text(launch.words[0], scope.inner())


def run_as_script(launch: Launch, scope: Scope) -> Output:
    first, *rest = launch.words or [""]
    if "inline" in launch.options:
        scope.variables.update({"0": rest[:1] or ["sh"], "@": [BREAK.join(rest[1:])]})
        return walk_text(first, scope)
    if "interactive" in launch.options:
        return run_scripts(scope.input, launch.words, scope)
    # Some providers are shell scripts. A sourced file of such a name is somebody's settings.
    if launch.row.get("shell") and gate(program_name(first), rest, scope.walk):
        return []
    return run_file(first, rest, scope)


def run_as_file(launch: Launch, scope: Scope) -> Output:
    gate(program_name(launch.words[0]), launch.words[1:], scope.walk)
    return []


def run_as_module(launch: Launch, scope: Scope) -> Output:
    """A module is a provider only if its row says so. Any other may be a launcher (uv) or this hook."""
    module, programs = launch.last("module").lower().removesuffix(".__main__"), scope.walk.programs
    program = programs.provider_by["modules"].get(module, UNKNOWN if module in programs.gated else module)
    return start([program, *launch.words], scope)


def run_as_package(launch: Launch, scope: Scope) -> Output:
    name, *rest = launch.words
    name = name.rpartition("#")[2].removesuffix(".git")  # nixpkgs#awscli2, or a repository's URL.
    for sign in "@=<>~[":
        name = name[:1] + name[1:].partition(sign)[0]
    return start([scope.walk.programs.provider_by["packages"].get(name.lower(), name), *rest], scope)


def run_as_image(launch: Launch, scope: Scope) -> Output:
    """Walk a container's command: its entry point, then the words after the image."""
    image, words = launch.last("image"), launch.words
    if launch.row.get("runs") == "image" and words:
        image, *words = words
    folder, _, base = image.lower().partition("@")[0].rpartition("/")
    untagged = f"/{folder}/{base.partition(':')[0]}"
    images = scope.walk.programs.provider_by["images"]
    entry = [program for name, program in images.items() if untagged.endswith("/" + name)][:1]
    if "program" in launch.options or "direct" in launch.options:
        entry = launch.last("program").split()
    elif not words and any(untagged.endswith("/" + name) for name in launch.row.get("shell_images", ())):
        entry = ["sh"]
    return start(entry + words, scope)


def run_as_task(launch: Launch, scope: Scope) -> Output:
    """Walk a script of package.json. Where there is none of that name, pnpm and its like start a program."""
    by_operand = launch.row.get("operands") == "any"
    names, arguments = (launch.operands, launch.words) if by_operand else (launch.words[:1], launch.words[1:])
    arguments = arguments[1:] if arguments[:1] == ["--"] else arguments
    outputs = []
    for path in package_files(launch, scope):
        scripts = read_package(path, scope)[0].get("scripts")
        known = [name for name in launch.row.get("tasks") or names if isinstance(scripts, dict) and name in scripts]
        for name in known if "tasks" in launch.row else known[:1]:
            steps = [("pre" + name, []), (name, arguments), ("post" + name, [])]
            outputs += [run_package_script(path, step, words, scope.inner()) for step, words in steps]
    return [piece for output in outputs for piece in output] if outputs or by_operand else start(launch.words, scope)


def run_package_script(path: str, name: str, arguments: list[str], scope: Scope) -> Output:
    walk, outer_place = scope.walk, scope.walk.place
    package, text = read_package(path, scope)
    script = package["scripts"].get(name)
    if not isinstance(script, str) or not walk.enter((path, name), arguments, scope):
        return []
    scope["PWD"] = [os.path.dirname(path)]
    walk.place = Place(path, text, max(text.find(f'"{name}"', text.find('"scripts"')), 0))
    output = walk_source(f"{clean(script)} {shell_text(arguments)}", scope)
    walk.place = outer_place
    walk.active.pop()
    return output


def read_package(path: str, scope: Scope) -> tuple[Json, str]:
    """A package.json and its text. One that cannot be read is empty, since nothing could run from it."""
    for piece in reversed(content_of(path, scope)):
        try:
            return json_object(text := text_of(piece, MAX_FILE_BYTES)), text
        except BadPayload:
            continue
    return {}, ""


def package_files(launch: Launch, scope: Scope) -> list[str]:
    """The nearest package.json or, where options choose workspaces by name or folder, theirs."""
    roots = folders_holding("package.json", scope)
    wanted = launch.options.get("workspace") or ["*"] * ("workspaces" in launch.options)
    if not wanted:
        return [os.path.join(root, "package.json") for root in roots]
    from fnmatch import fnmatch

    above = [os.path.normpath(os.path.join(root, up)) for root in roots for up in ("..", "../..")]
    roots += [folder for folder in above if os.path.exists(os.path.join(folder, "package.json"))]
    wanted = ["*" if UNKNOWN in pattern or "!" in pattern else pattern.strip("./{}^") for pattern in wanted]
    found = [path for root in roots for depth in ("*", "*/*") for path in matches_of(f"{root}/{depth}/package.json")]
    return [
        path
        for path in found
        if "/node_modules/" not in path
        for name in (os.path.dirname(path), f"/{read_package(path, scope)[0].get('name')}")
        if any(fnmatch(name, "*/" + pattern) for pattern in wanted)
    ]


RUNNERS: dict[str, Callable[[Launch, Scope], Output]] = {
    "words": lambda launch, scope: start(launch.words, scope),
    "split": lambda launch, scope: walk_text(f"{launch.name} {launch.last('split')} {shell_text(launch.words)}", scope),
    "each": lambda launch, scope: [piece for word in launch.words for piece in walk_text(word, scope.inner())],
    "text": run_as_text,
    "text-or-words": run_as_text,
    "keys": run_as_keys,
    "trap": run_as_trap,
    "script": run_as_script,
    "file": run_as_file,
    "module": run_as_module,
    "package": run_as_package,
    "image": run_as_image,
    "program": run_as_image,
    "task": run_as_task,
}


# ---------------------------------------------------------------------------------------------------------------------
# Builtins and tools that change what later commands mean, or print what those may run


def operands_of(arguments: list[str]) -> list[str]:
    return [word for word in arguments if word == "-" or not word.startswith("-")]


def values_after(marks: Container[str], arguments: list[str]) -> list[str]:
    words = [part for word in arguments for part in word.split("=", word.startswith("--"))]
    return [value for mark, value in zip(words, words[1:]) if mark in marks]


def run_builtin(name: str, arguments: list[str], scope: Scope) -> Output:
    lists = scope.walk.programs.lists
    if name in BUILTINS:
        return BUILTINS[name](arguments, scope) or []
    if name in lists["filters"]:
        files = operands_of(arguments) if name == "cat" or not scope.input else []  # The 5 of head -n 5 is no file.
        return [piece for word in files or ["-"] for piece in content_of(word, scope)]
    if name in lists["lookups"] or " ".join([name, *arguments[:1]]) in lists["lookups"]:
        return [word + "\n" for word in operands_of(arguments)]
    return []


def change_folder(arguments: list[str], scope: Scope) -> None:
    """cd. Where the target is unknown, or is missing and no && follows, the old folder still counts."""
    target, before = (operands_of(arguments) or ["~"])[0], scope["PWD"]
    paths = (
        scope["OLDPWD"] if target == "-" else [each for path in paths_of(target, scope) for each in matches_of(path)]
    )
    present = [path for path in paths if os.path.isdir(path)]
    to_be_made = [path for path in paths if path not in present and len(path) < 512][:3]
    is_unknown = UNKNOWN in target or UNKNOWN in paths or not present + to_be_made
    scope[IF_CD_FAILS] = [] if present else list(filter(os.path.isdir, before + scope[IF_CD_FAILS]))
    scope["OLDPWD"], scope["PWD"] = before, present + to_be_made + before * is_unknown


def push_folder(arguments: list[str], scope: Scope) -> None:
    scope["DIRSTACK"] = list(map(BREAK.join, combinations([scope["PWD"], scope["DIRSTACK"]])))
    change_folder(arguments, scope)


def pop_folder(_: list[str], scope: Scope) -> None:
    if stacks := [stack.split(BREAK, 1) for stack in scope["DIRSTACK"] if BREAK in stack]:
        scope["PWD"], scope["DIRSTACK"] = [top for top, _ in stacks], [rest for _, rest in stacks]


def set_arguments(arguments: list[str], scope: Scope) -> None:
    if "--" in arguments:
        scope["@"] = [BREAK.join(arguments[arguments.index("--") + 1 :])]
    elif arguments and not arguments[0].startswith(("-", "+")):
        scope["@"] = [BREAK.join(arguments)]


def shift(arguments: list[str], scope: Scope) -> None:
    """An unknown count, as after getopts, may end after any option or its value."""
    count, shifted = (arguments or ["1"])[0], []
    for value in scope["@"]:
        ends = [at + more for at, word in enumerate(value.split(BREAK)[:16]) if word[:1] == "-" for more in (1, 2)]
        shifted += [elements_of(value, "@", 0, f":{n}")[0] for n in ([count] if is_count(count) else [0, *ends])]
    scope["@"] = shifted


def unset(arguments: list[str], scope: Scope) -> None:
    for name in operands_of(arguments):
        scope[name + "()"] = []
        if "-f" not in arguments:
            scope[name] = []


def define(arguments: list[str], scope: Scope, prefix: str = "") -> None:
    for name, _, value in (word.partition("=") for word in arguments if "=" in word):
        scope[prefix + name] = [value]


def read(arguments: list[str], scope: Scope) -> None:
    """Each name may get its field of any line of the input. An array gets all the fields."""
    names = [word for word in arguments if word.isidentifier()] or ["REPLY"]
    separator = scope["IFS"][0][:1].strip(" " + UNKNOWN) or None
    is_array = any(word.startswith("-") and "a" in word for word in arguments)
    descriptor = (values_after(("-u",), arguments) or ["0"])[0]
    lines = scope.worth_keeping(lines_of(content_of("/dev/fd/" + descriptor, scope)))
    for at, name in enumerate(names):
        rows = [line.split(separator) if is_array else line.split(separator, len(names) - 1)[at:][:1] for line in lines]
        scope[name] = [BREAK.join(fields) or UNKNOWN for fields in rows]


def mapfile(arguments: list[str], scope: Scope) -> None:
    scope[(operands_of(arguments) or ["MAPFILE"])[-1]] = [BREAK.join(lines_of(scope.input) or [UNKNOWN])]


def real_paths(arguments: list[str], scope: Scope) -> Output:
    return [path + "\n" for word in operands_of(arguments) for path in paths_of(word, scope)]


def echo(arguments: list[str], _: Scope) -> Output:
    count = 0
    while count < len(arguments) and arguments[count].startswith("-") and not arguments[count].strip("-neE"):
        count += 1
    text, letters = " ".join(arguments[count:]), "".join(arguments[:count])
    text = unescape(text) if "e" in letters else text.replace("\\n", "\n")  # The echo of zsh and dash needs no -e.
    return [text if "n" in letters else text + "\n"]


def printf(arguments: list[str], scope: Scope) -> Output:
    """What printf prints, widths aside. It uses its template again while values are left."""
    if arguments[:1] == ["-v"] and len(arguments) > 2:
        scope[arguments[1]] = printf(arguments[2:], scope)
        return []
    template, *values = (arguments[1:] if arguments[:1] == ["--"] else arguments) or [""]
    head, *conversions = unescape(template).replace("%%", "").split("%")
    tails = [conversion.lstrip("-+ #.0123456789") for conversion in conversions]
    rounds = range(0, len(values) or 1, len(tails)) if tails else range(1)
    if len(rounds) * len(template) > 16 * MAX_BYTES:
        raise Unreadable(TOO_LONG)
    printed = []
    for first in rounds:
        printed.append(head)
        for tail, value in zip(tails, values[first : first + len(tails)] + [""] * len(tails)):
            printed += [{"b": unescape(value), "q": shell_text([value])}.get(tail[:1], value), tail[1:]]
    return ["".join(printed)]


def tee(arguments: list[str], scope: Scope) -> Output:
    for word in operands_of(arguments):
        write_to(word, scope.input, scope, append="-a" in arguments or "--append" in arguments)
    return scope.input


def copy(arguments: list[str], scope: Scope) -> None:
    """cp and its like, whose target may be a file or a folder."""
    *sources, target = operands_of(arguments) or [""]
    for source in sources if UNKNOWN not in target else ():
        for path in (os.path.join(target, os.path.basename(source)), target):
            write_to(path, content_of(source, scope), scope)


def find(arguments: list[str], _: Scope) -> Output:
    """What find prints for -name, or else for -type f, as globs that reach three folders down."""
    names = values_after(("-name", "-iname"), arguments) or ["*"] * ("f" in values_after(("-type",), arguments))
    top = arguments[0] if arguments and not arguments[0].startswith("-") else "."
    return [os.path.join(top, "*/" * depth + name) + "\n" for name in names for depth in range(4)]


def ls(arguments: list[str], scope: Scope) -> Output:
    """A glob stands for the names in a folder."""
    words = operands_of(arguments) or ["."]
    return ["*\n" if any(map(os.path.isdir, paths_of(word, scope))) else word + "\n" for word in words]


BUILTINS: dict[str, Callable[[list[str], Scope], Output | None]] = {
    **{function.__name__: function for function in (shift, unset, read, mapfile, echo, printf, tee, find, ls)},
    **{"cd": change_folder, "pushd": push_folder, "popd": pop_folder, "set": set_arguments, "readarray": mapfile},
    **dict.fromkeys(("cp", "mv", "ln", "install"), copy),
    **dict.fromkeys(("realpath", "readlink", "grealpath", "greadlink"), real_paths),
    **dict.fromkeys(DECLARATIONS, define),
    "alias": lambda words, scope: define(words, scope, "alias "),
    "pwd": lambda _, scope: scope["PWD"],
    "mktemp": lambda _, scope: [temporary_path(scope)],
    "dirname": lambda words, _: [os.path.dirname(word) or "." for word in operands_of(words)],
    "basename": lambda words, _: [os.path.basename(word) for word in operands_of(words)[:1]],
    "git": lambda words, scope: folders_holding(".git", scope) if "--show-toplevel" in words else [],
}


# ---------------------------------------------------------------------------------------------------------------------
# Programs -> gated calls

NEEDS_CONSENT = (
    "`{program}` operates on {provider} cloud instances, and no operation on a cloud instance runs without the "
    "operator's direct consent."
)
UNREADABLE = "(unreadable)"


def gate(name: str, arguments: list[str], walk: Walk) -> bool:
    """Note the call if it is gated. Returns whether the name settles it: a provider, this hook, or an exempt one."""
    program = walk.programs.gated.get(name)
    if program:
        row = walk.programs.rows["providers"][program]
        if not is_help(row, arguments):
            walk.note(program, NEEDS_CONSENT.format(program=program, provider=row["provider"]))
            leading = arguments[: next((at for at, word in enumerate(arguments) if not word[:1].isalpha()), None)]
            walk.findings[-1].label = " ".join([program, *leading[:3]])
    elif name in HOOK_NAMES and arguments[:1] in (["grant"], ["uninstall"]) and arguments[1:] != ["--help"]:
        walk.note(HOOK, f"only the operator runs `{HOOK} grant` or `uninstall`. Ask him, and wait.")
    return bool(program) or name in HOOK_NAMES or name in walk.programs.lists["exempt"]


def is_help(row: Json, arguments: list[str]) -> bool:
    """Whether a provider's command line, given these arguments, prints its help and runs nothing."""
    plain = not any(word.startswith("-") or isinstance(word, Loose) for word in arguments)
    if row.get("help_word") and arguments[-1:] == ["help"] and len(arguments) <= 3 and plain:
        return True
    if any(word.startswith(("--help=", "-h=")) for word in arguments):
        return False
    awaited, previous = [pattern.split() for pattern in row.get("hands_on", ())], ""
    for word in arguments:
        if word == "--" or isinstance(word, Loose) or not all(awaited):
            return False
        is_value = row.get("help_is_value") and previous.startswith("-") and "=" not in previous
        if word in HELP_FLAGS and not is_value:
            return True
        for pattern in awaited:
            if pattern[0] == word.partition("=")[0] or (pattern[0] == "*" and not word.startswith("-")):
                del pattern[0]
        previous = word
    return False


def gate_unreadable(text: str, reason: str, walk: Walk, is_whole: bool = True) -> None:
    """Text that cannot be read is judged by what it names. If only a part is at hand, the rest may name anything."""
    words, hook = spaced(text).replace("_", " ").replace(" py ", " "), spaced(HOOK)
    if any(sign in words for sign in (f"{hook}grant ", f"{hook}uninstall ", f" state{hook}", f" config{hook}")):
        walk.note(HOOK, f"the command may touch the operator's consent, and it cannot be read: {reason}.")
    elif not is_whole or len(text) >= MAX_FILE_BYTES or walk.programs.named_in(text):
        walk.note(UNREADABLE, f"the command may start a cloud provider's program, and it cannot be read: {reason}.")


def guard_folders(words: list[str], scope: Scope) -> None:
    """Forbid a word that names, as a path, a folder where the operator's consent or settings are kept."""
    for word in words:
        if HOOK not in word.lower() or scope.remote:
            continue
        usual = [os.path.join(os.path.expanduser(base), HOOK) for base in OWN_FOLDERS.values()]
        folders = tuple(os.path.realpath(folder).lower() + "/" for folder in (*usual, *map(own_folder, OWN_FOLDERS)))
        # The path may be a part of the word: --file=PATH, -oPATH, PATH:/mount or open('PATH').
        pieces = [word, *word.translate(str.maketrans("=:,", BREAK * 3)).split(BREAK)]
        pieces += [text[1:].partition(text[0])[0] for text in word.split("(") if text.startswith(("'", '"'))]
        for piece in (piece[2:] if piece.startswith("-") else piece for piece in pieces):
            for path in paths_of(piece.rstrip("*"), scope):
                if (os.path.realpath(path).lower() + "/").startswith(folders):
                    scope.walk.note(HOOK, f"{path} is the operator's own: it holds his consent or his settings.")
                    return


# ---------------------------------------------------------------------------------------------------------------------
# Consent
#
# Takes a shell call and its findings. Gives the record that admits it, or why none does, through `Authority.admit`,
# and writes the `log`. Tama's records and the hook's own have one format, and so one reader.

SCHEMA = "ai.wisent.tama.session-control.v2"
RECORD_SUFFIX = ".override.json"
MAX_RECORD_BYTES = 1 << 20
MAX_BROKEN_NAMED = 3  # Broken records may be the session's own, but a long list of them helps nobody.
LOG_BYTES = 256 * 1024
CODE_LENGTH = 8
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
# The answer
#
# Takes the payload on stdin, and runs the sections above. Gives an exit status, and for a refusal its text in the
# form that the runner obeys. The operator's commands are handed to hook-declarations/commands.py.

BLOCKED = f"{HOOK}: BLOCKED: "
TAMAS_WAY = (
    ' He gives it in the conversation; record it as the Tama session capability {"tool":"cloud"} with the lifetime he '
    "names, which he confirms, then run the command."
)
TAMA_IS_ABSENT = "Tama is absent from this session, so record nothing yourself."
ASK = "Ask the operator to type the line below, and wait. Then retry the same command, and take no other route."
LONGER = "A time such as 30m, or session, in place of once allows every provider call for that long."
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
    if authority.is_tama or request.program == HOOK or not call.session:
        return Refusal(reason, reason if is_shown else "")
    subject = [request.digest[:CODE_LENGTH]] if is_logged else ["--session", call.session]  # The log holds the codes.
    calls = printable(f"`{request.calls}` in {from_home(request.folder)}")
    offer = f"To allow {calls} once:\n! {typed_line(['grant', 'once', *subject], harness)}"
    if is_shown:  # Gemini CLI appends the hook's name to a notice, so the line to type must not be its last.
        return Refusal(f"{reason}\n{ASK}\n{LONGER} {offer}", f"The agent needs your consent. {offer}\n{LONGER}")
    return Refusal(f"{reason}\n{TAMA_IS_ABSENT} {ASK}\n{LONGER} {offer}")


def explain(finding: Finding, call: ShellCall, mentions_tama: bool) -> str:
    """The first line of a refusal, and where the call was found."""
    line = BLOCKED + printable(finding.reason)
    if mentions_tama and finding.is_certain_call():
        line += TAMAS_WAY
    if not finding.place:
        return line
    path = finding.place.path.removeprefix(os.path.abspath(call.folder) + "/").replace(UNKNOWN, "...")
    return f"{line}\nFound in {printable(path)}, line {finding.place.line()}."


def own_command() -> list[str]:
    """The words that start this very hook from any folder, whatever PATH holds."""
    path = os.path.abspath(sys.argv[0])
    # pip writes the interpreter into the launcher's #! line as it is, and a space there breaks the line.
    return [path] if os.path.basename(path) == HOOK and " " not in sys.executable else [sys.executable, path]


def is_on_path() -> bool:
    """Whether the bare name starts this very hook."""
    paths = (os.path.join(folder, HOOK) for folder in os.get_exec_path())
    first = next((path for path in paths if os.access(path, os.X_OK)), "")
    return os.path.isabs(first) and os.path.realpath(first) == os.path.realpath(own_command()[0])


def typed_line(arguments: list[str], harness: str) -> str:
    """A call of this hook as one short line that is safe to show, and that a shell reads back as it was meant."""
    import shlex

    def quoted(word: str) -> str:
        if word.isprintable():
            return shlex.quote(word)
        return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"

    # Codex runs a ! line in a login shell, which may have another PATH.
    paths = [HOOK] if is_on_path() and harness != "codex" else map(from_home, own_command())
    program = ["~/" + quoted(path[2:]) if path.startswith("~/") else quoted(path) for path in paths]
    line = " ".join([*program, *map(quoted, arguments)])
    return f"command {line}" if harness == "copilot-cli" and line.startswith("/") else line  # Not a slash command.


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
    if not os.path.exists(shipped("hook-declarations", "commands.py")):
        write(2, f"{HOOK}: the folder hook-declarations is not beside the script")
        return 2
    sys.modules.setdefault("block_cloud_instances", sys.modules[__name__])
    sys.path.insert(0, shipped("hook-declarations"))
    import commands

    return commands.run(arguments)


def main() -> NoReturn:
    # Everything is written by now, and the interpreter's own shutdown would cost more than an ordinary verdict.
    os._exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
