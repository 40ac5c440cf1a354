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
    from collections.abc import Iterable, Iterator
    from typing import Any, NoReturn, Union

    Json = dict[str, Any]
    Word = list[Union[str, "Expansion"]]
    Output = list[str]  # What a command may print: pieces of text, or a File that stands for its content.

__version__ = "0.1.0"

HOOK = "block-cloud-instances"
HOOK_NAMES = (HOOK, "block_cloud_instances", "block_cloud_instances.py")
MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_SECONDS = 5


class Fault(Exception):
    """Something that the operator must mend. The message names the cause."""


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
    """A JSON object from a file that people edit, where a repeated key would silently drop a setting."""
    value = dict(pairs)
    if len(value) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f'the key "{max(keys, key=keys.count)}" stands twice')
    return value


def flat_json(fields: dict[str, str]) -> str:
    escape = _json.encode_basestring_ascii
    return "{" + ", ".join(f"{escape(key)}: {escape(value)}" for key, value in fields.items()) + "}"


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

    def __init__(self, command: str, folder: str, session: str = "", trial: bool = False) -> None:
        self.command, self.folder, self.session, self.trial = clean(command), clean(folder), clean(session), trial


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
    if isinstance(tool, str) and tool.lower() not in SHELL_TOOLS:
        return None
    arguments = field(payload, "input") or payload
    if isinstance(arguments, str) and arguments.lstrip().startswith('{"'):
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
        trial=payload.get("hook_event_name") == PROBE_EVENT,
    )


def words_as_text(words: Any) -> str:
    if not isinstance(words, list) or not all(isinstance(word, (str, int, float)) for word in words):
        raise BadPayload("has a command that is neither text nor a list of words")
    return shell_text(map(str, words))


# ---------------------------------------------------------------------------------------------------------------------
# programs.json. The README describes every field.

VALUE_ROLES = ("value", "text", "split", "folder", "workspace", "program", "image", "module", "placeholder")
SWITCH_ROLES = ("switch", "inert", "lookup", "command", "inline", "interactive", "direct", "workspaces")
RUNS = ("words", "text", "text-or-words", "keys", "later", "script", "file", "package", "image", "task")
SECTIONS = {"providers": dict, "launchers": dict, "exempt": list, "lookups": list, "filters": list, "readers": list}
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
        **dict.fromkeys(VALUE_ROLES + SWITCH_ROLES, str),
        **dict.fromkeys(("names", "separators", "tasks", "shell_images"), list),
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
                raise ValueError(f'"{key}" of {label} must be one of {", ".join(map(str, kind))}')
        elif type(value) is not kind or (kind is list and not all(type(name) is str and name for name in value)):
            raise ValueError(f'"{key}" of {label} must be {TYPE_NAMES[kind]}')


def program_name(word: str) -> str:
    """A program is known by its base name, in any letter case, without a Windows suffix."""
    name = word.rpartition("/")[2].lower()
    return name[:-4] if name.endswith((".exe", ".cmd", ".bat", ".ps1")) else name


class Programs:
    """What the shipped programs.json says, with the operator's additions."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[str, Json]] = {"providers": {}, "launchers": {}}
        self.lists: dict[str, list[str]] = {name: [] for name, kind in SECTIONS.items() if kind is list}
        self.provider_by: dict[str, dict[str, str]] = {"names": {}, "modules": {}, "packages": {}, "images": {}}
        self.launcher_by_name: dict[str, str] = {}
        self.load(shipped("programs.json"))
        if os.path.lexists(operator_programs()):
            self.load(operator_programs())
        self.spaced_names = {spaced(name).strip() for names in self.provider_by.values() for name in names}

    def load(self, path: str) -> None:
        try:
            data = parse_json(decode(read_file(path)[0]), unique_keys)
            check_fields(data, SECTIONS, "the file")
            for section in self.rows:
                for name, row in data.get(section, {}).items():
                    check_fields(row, ROW_FIELDS[section], f'"{name}"')
                    self.add_row(section, name.lower(), row)
            for section, names in self.lists.items():
                names += data.get(section, [])
            self.check_whole()
        except (OSError, ValueError) as error:
            raise Fault(f"{path} cannot be used: {getattr(error, 'strerror', None) or error}") from None

    def add_row(self, section: str, name: str, row: Json) -> None:
        """Index a row under all its names. A second row of one name adds to the first, and never takes away."""
        known = self.rows[section].setdefault(name, row)
        for key, value in row.items() if known is not row else ():
            if key in known and (isinstance(value, list) or key in VALUE_ROLES + SWITCH_ROLES):
                known[key] += value if isinstance(value, list) else " " + value
            elif known.setdefault(key, value) != value:
                raise ValueError(f'"{key}" of "{name}" is shipped with another value, which cannot be changed')
        if section == "launchers":
            for alias in (name, *row.get("names", ())):
                self.launcher_by_name.setdefault(alias.lower(), name)
                self.add_parent(alias.lower())
            return
        if not known.get("provider") or not all(spaced(alias).strip() for alias in (name, *row.get("names", ()))):
            raise ValueError(f'"{name}" needs a name and a "provider"')
        self.provider_by["names"][program_name(name)] = name
        for kind, index in self.provider_by.items():
            index.update((alias.lower(), name) for alias in row.get(kind, ()))

    def add_parent(self, name: str) -> None:
        """A row for a subcommand ("direnv exec") needs no row for the words before it."""
        while (name := name.rpartition(" ")[0]) and name not in self.launcher_by_name:
            self.launcher_by_name[name] = name

    def check_whole(self) -> None:
        if not self.rows["providers"]:
            raise ValueError("it declares no provider")
        for name in self.lists["exempt"]:
            if program_name(name) in (*self.provider_by["names"], *HOOK_NAMES) or name in self.launcher_by_name:
                raise ValueError(f'"{name}" cannot be exempt')
            if "/" in name and not name.startswith(("/", "~/")):
                raise ValueError(f'the exempt script "{name}" needs an absolute path')

    def launcher(self, name: str) -> str | None:
        """The launcher that a program name stands for, with or without a version ("python3.12")."""
        return self.launcher_by_name.get(name) or self.launcher_by_name.get(name.rstrip("0123456789."))

    def launcher_row(self, launcher: str) -> Json:
        return self.rows["launchers"].get(launcher, {"operands": "any"})

    def option_roles(self, launcher: str) -> dict[str, str]:
        """The role of each option that a launcher knows. A subcommand knows its parent's options too."""
        parent, row = launcher.rpartition(" ")[0], self.launcher_row(launcher)
        roles = self.option_roles(parent) if parent else {"--": "switch", "--help": "inert", "--version": "inert"}
        for role in VALUE_ROLES + SWITCH_ROLES:
            roles.update(dict.fromkeys(row.get(role, "").split(), role))
        return roles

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
    return text.replace("\\\n", "").encode("utf-8", "replace").lower().translate(None, b"'\"\0")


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
    return named or "block cloud instances" in words.replace("_", " ") or may_run_script(text, programs)


def may_run_script(text: str, programs: Programs) -> bool:
    """Whether a path, an expansion or a launcher that reads files may stand where a command starts.

    A crude split cannot tell where an assignment, a redirection or a launcher's options end,
    so after the first of them every word counts.
    """
    anywhere = False
    for line in unquoted(text).replace(b"`", b" $\n").translate(CRUDE_BREAKS, b"\\").decode().split("\n"):
        for word in line.split():
            if word in KEYWORDS:
                continue
            launcher = programs.launcher(word)
            if "/" in word or "$" in word or (launcher and reads_files(programs, launcher)):
                return True
            anywhere = anywhere or bool(launcher) or word in PREFIXES or any(char in word for char in "=<>[")
            if not anywhere:
                break
    return False


def reads_files(programs: Programs, launcher: str) -> bool:
    """Whether a launcher, or one of its subcommands, may run a file that the call names without a slash."""
    family = [row for name, row in programs.rows["launchers"].items() if f"{name} ".startswith(f"{launcher} ")]
    return any(row.get("runs") in ("script", "task") or {"shell", "interactive", "items"} & set(row) for row in family)


# ---------------------------------------------------------------------------------------------------------------------
# Shell text -> segments

UNKNOWN = "\uffff"  # In a word's value, stands for whatever only the running shell can know.
PADDING = "\n\n"  # Follows every text, so that looking ahead, even past a last backslash, stays inside it.
TOO_DEEP = f"it is past the limit of {MAX_DEPTH} levels of nesting"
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
        segments.append(unreadable(text, reason, place))
    return segments


def read_heredoc(body: str, depth: int, place: Place | None) -> Word:
    """The body of a heredoc whose delimiter is unquoted, as one word with its live substitutions."""
    try:
        return Reader(body + PADDING, 0, depth, place, {}).scan("heredoc", 0, quoted=True, end=len(body))[0]
    except Unreadable as reason:
        return [Expansion("$(", True, [unreadable(body, reason, place)])]


def unreadable(text: str, reason: Unreadable, place: Place | None) -> Segment:
    segment = Segment("unreadable", name=str(reason))
    segment.words, segment.place = [[text]], place
    return segment


def is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.rstrip("+").partition("[")[0].isidentifier()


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
            delimiter = "".join(part if isinstance(part, str) else "$" + part.name for part in target)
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
        lines, continued = [], False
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
            parts += [token] if SPECIAL.isdisjoint(token) else self.scan("word", self.start, False, end)[0]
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
# Values: what a word may stand for when it runs

BREAK = "\0"  # Parts the fields within one value. No word of a shell can hold it.
BLANKS_TO_BREAKS = str.maketrans(" \t\n", BREAK * 3)
HELP_FLAGS = ("--help", "-h")
MAX_VALUES = 32


class File(str):
    """In an Output, the content of the file at this path. It is read only if something needs it."""


class Loose(str):
    """An argument that is not literal where that matters: it may be several words, none, or another one."""


class Scope:
    """The variables that a stretch of code sets, each with every value that it may have.

    "@" holds the arguments, "PWD" the working directory, and "NAME()" the numbers of a function's definitions.
    """

    def __init__(self, parent: Scope | None, new_process: bool = False, levels: int = 0) -> None:
        self.parent = parent
        self.variables: dict[str, list[str]] = {}
        self.process: Scope = parent.process if parent and not new_process else self
        self.depth: int = (parent.depth if parent else 0) + levels
        self.remote: bool = parent.remote if parent else False
        self.input: Output = parent.input if parent else []

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def get(self, name: str) -> list[str]:
        return next((scope.variables[name] for scope in self.chain() if name in scope.variables), [UNKNOWN])


def combinations(choices: list[list[Any]]) -> list[list[Any]]:
    """Ways to pick one of each: all of them if they are few, or else enough to use every choice once."""
    count = 1
    for choice in choices:
        count = min(count * len(choice), 2 * MAX_VALUES)
    if count == 1:
        return [[choice[0] for choice in choices]]
    if count < 2 * MAX_VALUES:
        import itertools

        return [list(picks) for picks in itertools.product(*choices)]
    return [[choice[n % len(choice)] for choice in choices] for n in range(max(map(len, choices)))]


def select(value: str, expansion: Expansion, index: str, operand: str) -> list[str]:
    """What ${name[index]operand} may give for one value, defaults aside. An edit that is not known keeps the value."""
    fields = value.split(BREAK)
    if expansion.name in ("@", "*") or index in ("@", "*"):
        start = operand[1:].partition(":")[0].strip() if operand.startswith(":") and not expansion.operator else ""
        fields = fields[max(int(start) - (not index), 0) :] if is_count(start) and value != UNKNOWN else fields
        return [(" " if "*" in (expansion.name, index) else BREAK).join(fields)]
    if index and not is_count(index):
        return fields
    position = int(index or 0) if not is_count(expansion.name) or expansion.name == "0" else int(expansion.name) - 1
    picked = fields[position] if position < len(fields) else UNKNOWN if fields[-1] == UNKNOWN else ""
    return [os.path.dirname(picked) if operand == "%/*" else picked]


def is_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 9


def fields_of(value: str, word: Word, is_argument: bool) -> list[str]:
    """Cut one value of a word into the arguments that it gives."""
    expansions = [part for part in word if isinstance(part, Expansion)]
    unquoted = any(not part.quoted for part in expansions)
    spread = any(part.name == "@" or part.index == ["@"] for part in expansions)
    fields = value.split(BREAK)
    if unquoted or (spread and not value):
        fields = [field for field in fields if field]

    def is_loose(field: str) -> bool:
        if UNKNOWN in field:
            return unquoted or spread
        return is_argument and (unquoted or (not spread and field in (*HELP_FLAGS, "help")))

    return [Loose(field) if is_loose(field) else field for field in fields]


def printf(template: str, arguments: list[str]) -> str:
    """What printf prints, widths aside. It uses the template again while arguments are left."""
    head, *conversions = unescape(template).replace("%%", "").split("%")
    tails = [conversion.lstrip("-+ #.0123456789") for conversion in conversions]
    printed = []
    for start in range(0, len(arguments) or 1, len(tails) or len(arguments) or 1):
        printed.append(head)
        for tail, argument in zip(tails, arguments[start : start + len(tails)] + [""] * len(tails)):
            printed += [{"b": unescape(argument), "q": shell_text([argument])}.get(tail[:1], argument), tail[1:]]
        if len(printed) > MAX_BYTES:
            raise Unreadable(TOO_LONG)
    return "".join(printed)


# ---------------------------------------------------------------------------------------------------------------------
# Launchers: where the command in their arguments starts


class Launch:
    """One reading of a launcher's arguments: its options by role, its operands, and the words of its command."""

    def __init__(self, row: Json, options: dict[str, list[str]], operands: list[str], words: list[str]) -> None:
        self.row, self.options, self.operands, self.words = row, options, operands, words

    def last(self, role: str) -> str | None:
        return self.options[role][-1] if role in self.options else None


def split_option(word: str, roles: dict[str, str]) -> list[tuple[str, str | None]]:
    """The options in one word, as (role, attached value). The role "unknown" may or may not take the next word."""
    name, equals, value = word.partition("=")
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


def launches(programs: Programs, launcher: str, words: list[str], given: dict[str, list[str]]) -> Iterator[Launch]:
    """Every reading of a launcher's arguments.

    A word after an unknown option may be that option's value, and an unknown expansion may be options. Such a word
    is tried both as an operand and as none, so that it cannot hide the command.
    """
    row, roles = programs.launcher_row(launcher), programs.option_roles(launcher)
    needed = len(words) if row.get("operands") == "any" else row.get("operands", 0)
    options, operands, sure, at, in_doubt = {role: list(values) for role, values in given.items()}, [], 0, 0, False
    while at < len(words):
        word, at = words[at], at + 1
        if word in roles or (len(word) > 1 and word[0] in ("-+" if "inline" in row else "-")):
            for role, value in split_option(word, roles):
                if role in VALUE_ROLES and value is None:
                    value, at = "".join(words[at : at + 1]), at + 1
                if role == "inert" and not in_doubt:
                    return
                options.setdefault(role, []).append(value or "")
                if role in ("command", "module", "split"):
                    yield Launch(row, {**options, "ended": [role]}, operands, words[at:])
                    return
                in_doubt = role == "unknown"
            continue
        subcommand = None if sure else programs.launcher_by_name.get(f"{launcher} {word}")
        if subcommand == launcher:
            continue
        if subcommand:
            yield from launches(programs, subcommand, words[at:], options)
            return
        in_doubt = in_doubt or may_be_options(programs, word, words[at : at + 1])
        if len(operands) >= needed:
            yield Launch(row, options, operands, words[at - 1 :])
            if sure >= needed and not in_doubt:
                return
        operands.append(word)
        sure, in_doubt = sure + (not in_doubt), False
    yield Launch(row, options, operands, [])


def may_be_options(programs: Programs, word: str, following: list[str]) -> bool:
    """Whether an expansion may be options (ssh $OPTIONS host aws) and not an operand (ssh $HOST which aws)."""
    return isinstance(word, Loose) and word == UNKNOWN and not set(following) & set(programs.lists["readers"])


def split_at(words: list[str], separators: Iterable[str]) -> list[list[str]]:
    pieces: list[list[str]] = [[]]
    for word in words:
        if word in separators:
            pieces.append([])
        else:
            pieces[-1].append(word)
    return pieces


def with_item(words: list[str], placeholder: str, item: str) -> list[str]:
    """The words of a command once xargs, parallel or find has handed it one line."""
    if any(placeholder in word for word in words):
        return [word.replace(placeholder, item) if placeholder in word else word for word in words]
    return words + item.split()


def image_among(image: str, names: Iterable[str]) -> str | None:
    """The name that an image goes by, whatever its registry, tag or digest."""
    folder, _, base = image.lower().partition("@")[0].rpartition("/")
    return next((name for name in names if f"/{folder}/{base.partition(':')[0]}".endswith("/" + name)), None)


def package_name(requirement: str) -> str:
    for sign in "@=<>~[":
        requirement = requirement[:1] + requirement[1:].partition(sign)[0]
    return requirement


# ---------------------------------------------------------------------------------------------------------------------
# Files, as they will be when the call runs

MAX_FILE_BYTES = 16 << 20


class Files:
    """The disk, with what the call itself writes laid over it. Nothing here writes or executes."""

    def __init__(self) -> None:
        self.writes: dict[str, list[tuple[Scope | None, Output]]] = {}  # With the writer's scope where it replaces.
        self.texts: dict[str, str] = {}

    def paths(self, word: str, scope: Scope) -> list[str]:
        """The absolute paths that a word may name. Those of another machine hold UNKNOWN, so no disk has them."""
        folders = [folder for folder in scope.get("PWD") + scope.get("PWD if cd fails") if folder != UNKNOWN]
        word = word if scope.remote else os.path.expanduser(word)
        paths = (os.path.normpath(os.path.join(folder, word)) for folder in folders)
        return [f"/{UNKNOWN}{path}" if scope.remote and UNKNOWN not in path else path for path in dict.fromkeys(paths)]

    def matches(self, word: str, scope: Scope) -> list[str]:
        """Like paths, for a word that may be a glob."""
        paths = self.paths(word, scope)
        if not any(char in word for char in "*?["):
            return paths
        import fnmatch
        import glob

        return [match for path in paths for match in (path, *sorted(glob.glob(path)), *fnmatch.filter(self.writes, path))]

    def temporary(self) -> str:
        """A new path that no disk has."""
        path = f"/dev/null/{len(self.writes)}"
        self.writes[path] = []
        return path

    def write(self, word: str, output: Output, scope: Scope, append: bool = False) -> None:
        paths = self.paths(word, scope)
        for path in paths:
            replaces = not append and len(paths) == 1 and UNKNOWN not in word
            self.writes.setdefault(path, []).append((scope if replaces else None, output))

    def content(self, word: str, scope: Scope) -> Output:
        if word in ("-", "/dev/stdin", "/dev/fd/0"):
            return scope.input
        return [piece for path in self.matches(word, scope) for piece in self.content_at(path, scope)]

    def content_at(self, path: str, scope: Scope) -> Output:
        """A write replaces what came before only for code that cannot run without it."""
        output: Output = [File(path)]
        for writer, written in self.writes.get(path, ()) if path != "/dev/null" else ():
            if writer in scope.chain():
                output = []
            output += written
            if len(output) > MAX_BYTES:
                raise Unreadable(TOO_LONG)
        return output

    def text(self, piece: str) -> str:
        """A piece of output as text. A file's ends at its first NUL, so a program's or an archive's is next to none."""
        if not isinstance(piece, File):
            return piece
        if piece not in self.texts:
            try:
                data = b"" if b"\0" in read_file(piece, 256)[0] else read_file(piece, MAX_FILE_BYTES)[0]
            except OSError:
                data = b""
            self.texts[piece] = decode(data.partition(b"\0")[0], "replace").replace("\r\n", "\n")
        return self.texts[piece]

    def nearest(self, name: str, scope: Scope) -> list[str]:
        """For each working directory, the closest folder at or above it that holds the name."""
        found = []
        for folder in self.paths(".", scope):
            while not (os.path.exists(path := os.path.join(folder, name)) or path in self.writes):
                if folder == os.path.dirname(folder) or not os.path.isdir(folder):
                    break
                folder = os.path.dirname(folder)
            else:
                found.append(folder)
        return found

    def package(self, folder: str, scope: Scope) -> tuple[Json, Place]:
        """The package.json of a folder. One that cannot be read is empty, since nothing could run from it."""
        path = os.path.join(folder, "package.json")
        for piece in reversed(self.content_at(path, scope)):
            try:
                return json_object(self.text(piece)), Place(path, self.text(piece))
            except BadPayload:
                continue
        return {}, Place(path, "")

    def packages(self, launch: Launch, scope: Scope) -> list[str]:
        """The folders whose package.json a package manager would run scripts from."""
        roots = self.nearest("package.json", scope)
        wanted = ["*"] if "workspaces" in launch.options else launch.options.get("workspace")
        if not wanted:
            return roots
        import fnmatch

        patterns = [os.path.join(root, depth, "package.json") for root in roots for depth in ("*", "*/*")]
        folders = [os.path.dirname(path) for pattern in patterns for path in self.matches(pattern, scope)]
        return [
            folder
            for folder in folders
            for name in (folder, str(self.package(folder, scope)[0].get("name")))
            if "/node_modules/" not in folder and any(fnmatch.fnmatch(f"/{name}", "*/" + w.strip("./")) for w in wanted)
        ]


# ---------------------------------------------------------------------------------------------------------------------
# The walk: segments -> programs they start -> gated calls

TOO_LONG = f"it is past the limit of {MAX_BYTES // 1024} KiB of text"
TOO_SLOW = f"reading it went past the limit of {MAX_SECONDS} seconds"
FREE_STEPS = 10_000  # After this many segments, a function or script is not walked twice with the same arguments.
MAX_EXPANDED = 256 * MAX_BYTES  # Values can double with every line, so their sum has a limit too.


class Finding:
    """A call that needs consent or, if it is forbidden, one that no consent admits."""

    def __init__(self, program: str, reason: str, place: Place | None, forbidden: bool = False) -> None:
        self.program, self.reason, self.place, self.forbidden = program, reason, place, forbidden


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


class Walk:
    """Follows a shell call through everything that it may run, and notes the calls that are gated.

    Whatever holds more commands hands text or words back to `text` or `start`. Each step returns what it may print,
    because that may be run too.
    """

    def __init__(self, programs: Programs) -> None:
        self.programs, self.files = programs, Files()
        self.findings: list[Finding] = []
        self.place: Place | None = None
        self.sources: dict[str, None] = {}  # The command and every script, in the order read.
        self.parsed: dict[tuple[str, str], list[Segment]] = {}
        self.functions: list[tuple[Segment, Scope]] = []
        self.active: list[object] = []
        self.visited: set[tuple[object, ...]] = set()
        self.later: list[tuple[str, Scope, Place | None]] = []
        self.steps = self.bytes_read = self.expanded = 0

    def run(self, call: ShellCall) -> list[Finding]:
        scope = Scope(None)
        known = {name: os.path.dirname(own_folder(name)) for name in OWN_FOLDERS}
        known.update(PWD=os.path.abspath(call.folder), HOME=os.path.expanduser("~"), SHELL="sh", BASH="bash")
        scope.variables = {name: [value] for name, value in known.items()}
        try:
            self.guard_folders(known["PWD"], scope)
            self.source(call.command, scope, None)
            for text, scope, self.place in list(self.later):
                self.text(text, scope)
        except (Unreadable, Deadline, RecursionError) as reason:
            self.give_up("\n".join(self.sources), str(reason) if isinstance(reason, (Unreadable, Deadline)) else TOO_DEEP)
        return self.findings

    # What is found

    def note(self, program: str, reason: str, forbidden: bool = False) -> None:
        self.findings.append(Finding(program, reason, self.place, forbidden))

    def give_up(self, text: str, reason: str) -> None:
        """Text that cannot be read is judged by what it names."""
        words = spaced(text).replace("_", " ").replace(" py ", " ")
        hook = spaced(HOOK)
        if any(sign in words for sign in (f"{hook}grant ", f"{hook}uninstall ", f" state{hook}", f" config{hook}")):
            self.note(HOOK, f"the command may touch consent, and it cannot be read: {reason}.", forbidden=True)
        elif self.programs.named_in(text) or len(text) >= MAX_FILE_BYTES:
            self.note("unreadable", f"the command names a cloud provider's program, and it cannot be read: {reason}.")

    def guard_folders(self, argument: str, scope: Scope) -> None:
        """Forbid an argument that names, as a path, a folder where consent or the operator's settings are kept."""
        if HOOK not in argument.lower() or scope.remote:
            return
        bases = [os.path.join(os.path.expanduser(base), HOOK) for base in OWN_FOLDERS.values()]
        folders = {os.path.realpath(folder).lower() + "/" for folder in (*bases, *map(own_folder, OWN_FOLDERS))}
        for piece in {argument, *argument.translate(str.maketrans("=:,'\"{", BREAK * 6)).split(BREAK)}:
            piece = piece[2:] if piece.startswith("-") else piece
            for path in self.files.paths(piece.rstrip("*"), scope) if HOOK in piece.lower() else ():
                if (os.path.realpath(path).lower() + "/").startswith(tuple(folders)):
                    self.note(HOOK, f"{printable(path)} is the operator's: it holds his consent or settings.", True)
                    return

    # Text

    def source(self, text: str, scope: Scope, place: Place | None) -> Output:
        """Walk the command or a script. Together they have one allowance of text."""
        if text not in self.sources:
            self.sources[text] = None
            size = len(text.encode())
            if self.bytes_read + size > MAX_BYTES:
                self.parsed[text, place.path if place else ""] = [unreadable(text, Unreadable(TOO_LONG), place)]
            else:
                self.bytes_read += size
        return self.text(text, scope, place)

    def text(self, text: str, scope: Scope, place: Place | None = None) -> Output:
        key = (text, place.path if place else "")
        if key not in self.parsed:
            fits = len(text) <= MAX_BYTES
            self.parsed[key] = read_segments(text, scope.depth, place) if fits else [unreadable(text, Unreadable(TOO_LONG), place)]
        return self.body(self.parsed[key], scope)

    def feed(self, output: Output, arguments: list[str], scope: Scope, path: str = "") -> Output:
        """Walk output as a shell's script: each file by itself, and each run of text as one."""
        printed: Output = []
        runs: list[list[str]] = []
        for piece in output:
            if runs and not isinstance(piece, File) and not isinstance(runs[-1][0], File):
                runs[-1].append(piece)
            else:
                runs.append([piece])
        for pieces in runs:
            name = pieces[0] if isinstance(pieces[0], File) else path
            text = "".join(map(self.files.text, pieces))
            if text and not self.is_exempt(pieces[0]) and self.enter(text, arguments, scope):
                saved = {name: scope.get(name) for name in ("0", "BASH_SOURCE", *["@"] * bool(arguments))}
                scope.variables.update({"BASH_SOURCE": [name or UNKNOWN], "@": [BREAK.join(arguments)] if arguments else scope.get("@")})
                if scope.process is scope and scope.parent:
                    scope.variables["0"] = [name or UNKNOWN]
                printed += self.source(text, scope, Place(name, text) if name else None)
                scope.variables.update(saved)
                self.active.pop()
        return printed

    def is_exempt(self, piece: str) -> bool:
        scripts = [os.path.realpath(os.path.expanduser(name)) for name in self.programs.lists["exempt"] if "/" in name]
        return isinstance(piece, File) and bool(scripts) and os.path.realpath(piece) in scripts

    def enter(self, code: object, arguments: list[str], scope: Scope) -> bool:
        """Whether to walk a function or a script now. If so, it is active until the caller pops it."""
        visit = (code, tuple(arguments), *scope.get("PWD"))
        if self.active.count(code) > 1 or (visit in self.visited and (self.steps > FREE_STEPS or code in self.active)):
            return False
        self.visited.add(visit)
        self.active.append(code)
        return True

    # Segments

    def body(self, segments: list[Segment], scope: Scope) -> Output:
        return [piece for segment in segments for piece in self.segment(segment, scope)]

    def segment(self, segment: Segment, scope: Scope) -> Output:
        """Walk one segment with its redirections."""
        self.steps += 1
        outer_place, outer_input = self.place, scope.input
        self.place = segment.place or outer_place
        targets = []
        for operator, word in segment.redirections:
            values = self.values(word, scope)
            if operator.startswith("<<"):
                scope.input = [value.replace(BREAK, " ") + "\n" for value in values]
            elif "<<" not in operator:
                targets += [(operator, value.replace(BREAK, " ")) for value in values]
        for _, target in targets:
            self.guard_folders(target, scope)
        if sources := [target for operator, target in targets if operator in ("<", "<>")]:
            scope.input = [piece for target in sources for piece in self.files.content(target, scope)]
        output = self.command(segment, scope) if segment.kind == "command" else self.construct(segment, scope)
        if sinks := [(operator, target) for operator, target in targets if operator[0] in ">&" and target != "1"]:
            for operator, target in sinks:
                self.files.write(target, output, scope, append=operator.endswith(">>"))
            output = []
        self.place, scope.input = outer_place, outer_input
        return output

    def construct(self, segment: Segment, scope: Scope) -> Output:
        kind = segment.kind
        if kind == "unreadable":
            self.give_up(str(segment.words[0][0]), segment.name)
            return []
        fields = [field for word in segment.words for fields in self.arguments(word, scope) for field in fields]
        if kind == "group":
            return self.body(segment.body, scope)
        if kind == "subshell":
            return self.body(segment.body, Scope(scope))
        if kind == "pipeline":
            return self.pipeline(segment.body, scope)
        if kind == "function":
            self.functions.append((segment, scope.process))
            scope.variables[segment.name + "()"] = [str(len(self.functions) - 1)]
            self.call(segment, [UNKNOWN], Scope(scope))
            return []
        inner = Scope(scope)
        if kind == "and":
            inner.variables["PWD if cd fails"] = []
        output = self.loop(segment, fields, inner) if kind == "loop" else self.body(segment.body, inner)
        self.merge(inner, scope)
        return output

    def pipeline(self, stages: list[Segment], scope: Scope) -> Output:
        output = scope.input
        for stage in stages:
            inner = Scope(scope)
            inner.input = output
            output = self.segment(stage, inner)
        self.merge(inner, scope)  # In zsh, the last stage runs in the shell itself.
        return output

    def loop(self, segment: Segment, items: list[str], scope: Scope) -> Output:
        """Walk a loop's body, and once more if it leaves a provider's name in a variable for the next round."""
        scope.variables[segment.name] = self.kept(items)
        output = self.body(segment.body, scope)
        carried = [value for name, values in scope.variables.items() if name != segment.name for value in values]
        if carried and self.steps < FREE_STEPS and self.programs.named_in(" ".join(carried).replace(BREAK, " ")):
            again = Scope(scope)
            self.body(segment.body, again)
            self.merge(again, scope)
        return output

    def merge(self, branch: Scope, scope: Scope) -> None:
        """After code that may not have run, a variable has its new values and its old ones."""
        for name, values in branch.variables.items():
            scope.variables[name] = self.kept(values + scope.get(name))

    def call(self, function: Segment, arguments: list[str], scope: Scope) -> Output:
        if not self.enter(function, arguments, scope):
            return []
        inner = Scope(scope)
        inner.variables["@"] = [BREAK.join(arguments)]
        output = self.body(function.body, inner)
        del inner.variables["@"]
        self.merge(inner, scope)
        self.active.pop()
        return output

    def command(self, segment: Segment, scope: Scope) -> Output:
        """Walk a simple command, once for each list of words that it may expand to."""
        choices = [self.arguments(word, scope, is_argument=at > 0) for at, word in enumerate(segment.words)]
        lasting = not segment.words or segment.words[0][0:1] in [[name] for name in DECLARATIONS]
        saved: dict[str, list[str]] = {}
        for word, elements in segment.assignments:
            saved = {**self.assign(word, elements, scope), **saved} if not lasting else self.assign(word, elements, scope)
        output = [] if segment.words or segment.assignments else scope.input  # $(< file)
        variants = combinations(choices) if choices else []
        for variant in variants:
            inner = Scope(scope) if len(variants) > 1 else scope
            output += self.invoke([field for fields in variant for field in fields], inner)
            if inner is not scope:
                self.merge(inner, scope)
        scope.variables.update({} if lasting else saved)
        return output

    def invoke(self, words: list[str], scope: Scope) -> Output:
        """Walk a command as the shell finds it: an alias, a function, or else a builtin or a program."""
        output: Output = []
        name = words[0] if words else ""
        for alias in scope.get("alias " + name):
            if alias != UNKNOWN and self.enter(alias, [], scope):
                output += self.text(f"{alias} {shell_text(words[1:])}", scope)
                self.active.pop()
        definitions = [self.functions[int(number)] if number != UNKNOWN else None for number in scope.get(name + "()")]
        for function, _ in filter(None, definitions):
            output += self.call(function, words[1:], scope)
        if not all(definition and definition[1] is scope.process for definition in definitions):
            output += self.start(words, scope)
        return output

    # Words

    def kept(self, values: list[str]) -> list[str]:
        """The values worth remembering: a few short ones, and those that name a provider."""
        values = list(dict.fromkeys(values)) or [UNKNOWN]
        if len(values) <= MAX_VALUES and sum(map(len, values)) <= 4096:
            return values
        named = [value for value in values if self.programs.named_in(value.replace(BREAK, " "))]
        if len(named) > MAX_VALUES:
            programs = self.programs.provider_by["names"]
            named.sort(key=lambda value: program_name(value.replace(BREAK, " ").partition(" ")[0]) not in programs)
        short = [value for value in values if len(value) <= 1024]
        return list(dict.fromkeys([UNKNOWN, *named[:MAX_VALUES], *short]))[: MAX_VALUES + 1]

    def assign(self, word: Word, elements: list[Word] | None, scope: Scope) -> dict[str, list[str]]:
        """Carry out an assignment, and return what the variable held before."""
        assignments = [value.replace(BREAK, " ") for value in self.values(word, scope)]
        target = assignments[0].partition("=")[0]
        name = target.rstrip("+").partition("[")[0]
        values = [assignment.partition("=")[2] for assignment in assignments]
        if elements is not None:
            variants = combinations([self.arguments(element, scope) for element in elements])
            values = [BREAK.join(field.rpartition("]=")[2] for part in variant for field in part) for variant in variants]
        before = scope.get(name)
        if target != name:
            glue = BREAK if elements is not None or "[" in target else ""
            olds = ["" if old == UNKNOWN else old for old in before]
            values = [old + glue + new if old else new for old, new in combinations([olds, values])]
        for value in values:
            self.guard_folders(value, scope)
        scope.variables[name] = self.kept(values)
        return {name: before}

    def arguments(self, word: Word, scope: Scope, is_argument: bool = False) -> list[list[str]]:
        """Each list of arguments that a word may give."""
        if len(word) == 1 and isinstance(word[0], str):
            choices = [[word[0]]]
        else:
            choices = [fields_of(value, word, is_argument) for value in self.values(word, scope, split=True)]
        for fields in choices:
            for field in fields:
                self.guard_folders(field, scope)
        return choices

    def values(self, word: Word, scope: Scope, split: bool = False) -> list[str]:
        """Each text that a word may expand to. Its substitutions are walked on the way."""
        choices = []
        for part in word:
            values = [part] if isinstance(part, str) else self.expand(part, scope)
            if split and isinstance(part, Expansion) and not part.quoted:
                values = [value.translate(BLANKS_TO_BREAKS) for value in values]
            choices.append(values)
            self.expanded += max(map(len, values))
        if self.expanded > MAX_EXPANDED:
            raise Unreadable(TOO_LONG)
        return list(dict.fromkeys("".join(picks) for picks in combinations(choices)))

    def expand(self, expansion: Expansion, scope: Scope) -> list[str]:
        if expansion.body is not None:
            output = self.body(expansion.body, Scope(scope, levels=1))
            if expansion.name == "$(":
                return self.kept([self.files.text(piece).rstrip("\n") for piece in output])
            path = self.files.temporary()
            self.files.write(path, output, scope)
            return [path]
        index = self.values(expansion.index, scope)[0] if expansion.index else ""
        operands = self.values(expansion.operand, scope) if expansion.operand else [""]
        name, operator = expansion.name, expansion.operator
        if name == "!":
            return self.kept([value for other in scope.get(operands[0]) for value in scope.get(other)])
        held = scope.get("@" if name == "*" or (is_count(name) and name != "0") else name)
        values = [picked for value in held for picked in select(value, expansion, index, operands[0])]
        unset = [value for value in values if value in ("", UNKNOWN)]
        if operator.endswith("+"):
            return operands + [""] * bool(unset)
        if operator and unset:
            # Unquoted, an unknown value would count as no word at all, which the default rules out.
            values = [value for value in values if value and (value != UNKNOWN or expansion.quoted)] + operands
            if operator.endswith("="):
                scope.variables[name] = self.kept(values)
        return self.kept(values)

    # Programs

    def start(self, words: list[str], scope: Scope) -> Output:
        """Walk the builtin or program that these words start."""
        first = 0
        while first < len(words) and (is_assignment(words[first]) or (isinstance(words[first], Loose) and words[first] == UNKNOWN)):
            name, _, value = words[first].partition("=")
            scope.variables[name], first = [value or UNKNOWN], first + 1
        if first == len(words):
            return []
        word, arguments = words[first], words[first + 1 :]
        name = program_name(word)
        if name in self.programs.lists["exempt"] or self.gate(name, arguments):
            return []
        output = self.builtin(name, arguments, scope)
        if launcher := self.programs.launcher(name):
            output = self.launch(launcher, arguments, scope, output)
        if "/" in word:
            for path in self.files.matches(word, scope):
                content = self.files.content_at(path, scope)
                if any(self.is_shell_script(self.files.text(piece)) for piece in content[:1] + content[1:2] * isinstance(content[0] if content else "", File)):
                    output += self.feed(content, arguments, self.process(scope), path)
        return output

    def gate(self, name: str, arguments: list[str]) -> bool:
        """Note a call of a provider or of this hook's own commands. Returns whether the name is one of those."""
        if name in HOOK_NAMES:
            action = next((word for word in arguments if not word.startswith("-")), "")
            if action in ("grant", "uninstall") or UNKNOWN in action:
                self.note(HOOK, f"only the operator runs `{HOOK} grant` or `uninstall`. Ask him, and wait.", True)
            return True
        program = self.programs.provider_by["names"].get(name)
        if program and not is_help(row := self.programs.rows["providers"][program], arguments):
            self.note(program, NEEDS_CONSENT.format(program=printable(program), provider=printable(row["provider"])))
        return bool(program)

    def is_shell_script(self, text: str) -> bool:
        """A shell runs a text file with no #! line as its own script."""
        if not text.startswith("#!"):
            return bool(text)
        launchers = [self.programs.launcher(program_name(word)) for word in text[2:256].partition("\n")[0].split()]
        return any("inline" in self.programs.launcher_row(launcher) for launcher in launchers if launcher)

    def process(self, scope: Scope, remote: bool = False) -> Scope:
        """The scope of a new process. On another machine it knows nothing of this one but its input."""
        inner = Scope(None if remote else scope, new_process=True)
        inner.depth, inner.input, inner.remote = scope.depth + 1, scope.input, scope.remote or remote
        inner.variables = {"@": [""], **({"PWD": ["/home"], "SHELL": ["sh"]} if remote else {})}
        return inner

    # Launchers

    def launch(self, launcher: str, arguments: list[str], scope: Scope, printed: Output) -> Output:
        row = self.programs.launcher_row(launcher)
        if scope.depth >= MAX_DEPTH:
            self.give_up("\n".join(self.sources), TOO_DEEP)
            return []
        items = [UNKNOWN]
        if "items" in row:
            arguments, *listed = split_at(arguments, (":::", ":::+")) if row["items"] == "input" else [arguments]
            lines = [line for piece in (printed if row["items"] == "output" else scope.input) for line in self.files.text(piece).splitlines()]
            items = self.kept([item for group in listed for item in group] or lines)
        output = list(printed)
        for words in split_at(arguments, row.get("separators", ())):
            for launch in launches(self.programs, launcher, words, {}):
                output += self.follow(launcher, launch, items, scope)
        return output

    def follow(self, launcher: str, launch: Launch, items: list[str], outer: Scope) -> Output:
        """Walk what one reading of a launcher's arguments runs."""
        row, options = launch.row, launch.options
        if "lookup" in options:
            return [word + "\n" for word in launch.words]
        scope = outer if row.get("same_shell") else self.process(outer, bool(row.get("remote")))
        depth, scope.depth = scope.depth, outer.depth + 1
        for folder in options.get("folder", ()):
            self.change_folder([folder], scope)
        output = [piece for text in options.get("text", ()) for piece in self.text(text, scope)]
        if "split" in options:
            output += self.text(f"{launcher} {launch.last('split')} {shell_text(launch.words)}", scope)
        elif "items" in row:
            scope.input = []
            for item in items if launch.words or row.get("runs") == "text" else ():
                words = with_item(launch.words, launch.last("placeholder") or "{}", item)
                output += self.run_words(Launch(row, options, launch.operands, words), scope)
        else:
            output += self.run_words(launch, scope)
        scope.depth = depth
        return output

    def run_words(self, launch: Launch, scope: Scope) -> Output:
        """Walk a launcher's command in the way that its row's "runs" says."""
        row, options, words = launch.row, launch.options, launch.words
        runs = row.get("runs", "words")
        if "module" in options:
            module = str(launch.last("module")).removesuffix(".__main__")
            return self.start([self.programs.provider_by["modules"].get(module.lower(), module), *words], scope)
        if runs == "task":
            return self.run_task(launch, scope)
        if runs == "image" or "image" in options or "program" in options:
            return self.run_image(launch, scope)
        if runs == "script":
            return self.run_shell(launch, scope)
        if not words:
            reads_input = (row.get("shell") or "interactive" in options) and "text" not in options
            return self.read_input([], scope) if reads_input else []
        if runs == "later":
            self.later.append((words[0], scope, self.place))
            return self.text(words[0], Scope(scope))
        if runs == "keys":
            return self.text(unescape("".join(row.get("keys", {}).get(word, word) for word in words)), scope)
        if "command" not in options and (runs == "text" or (runs == "text-or-words" and len(words) == 1)):
            return self.text(" ".join(words), scope)
        if runs == "package":
            name = package_name(words[0])
            words = [self.programs.provider_by["packages"].get(name.lower(), name), *words[1:]]
        if runs == "file":
            self.gate(program_name(words[0]), words[1:])
            return []
        return self.start(words, scope)

    def read_input(self, arguments: list[str], scope: Scope) -> Output:
        script, scope.input = scope.input, []
        return self.feed(script, arguments, scope)

    def run_shell(self, launch: Launch, scope: Scope) -> Output:
        words = launch.words
        if "inline" in launch.options:
            scope.variables.update({"0": words[1:2] or ["sh"], "@": [BREAK.join(words[2:])]})
            return self.text("".join(words[:1]), scope)
        if "interactive" in launch.options or not words:
            return self.read_input(words, scope) if launch.row.get("shell") else []
        name = program_name(words[0])
        if name in self.programs.lists["exempt"] or (launch.row.get("shell") and self.gate(name, words[1:])):
            return []
        paths = self.files.paths(words[0], scope)
        path = paths[0] if paths and not paths[0].startswith("/dev/") else ""
        return self.feed(self.files.content(words[0], scope), words[1:], scope, path)

    def run_image(self, launch: Launch, scope: Scope) -> Output:
        """Walk a container's command: its entry point, then the words after the image."""
        image, words = launch.last("image") or "", launch.words
        if launch.row.get("runs") == "image" and words:
            image, *words = words
        images = self.programs.provider_by["images"]
        if "program" in launch.options:
            words = str(launch.last("program")).split() + words
        elif (known := image_among(image, images)) and "direct" not in launch.options:
            words = [images[known], *words]
        elif not words and image_among(image, launch.row.get("shell_images", ())):
            return self.read_input([], scope)
        return self.start(words, scope)

    def run_task(self, launch: Launch, scope: Scope) -> Output:
        """Walk a script of package.json with its pre and post scripts. Failing that, pnpm and its like run a program."""
        by_operand = launch.row.get("operands") == "any"
        names = launch.row.get("tasks") or (launch.operands if by_operand else launch.words[:1])
        arguments = launch.words if by_operand else launch.words[1:]
        arguments = arguments[1:] if arguments[:1] == ["--"] else arguments
        output: Output = []
        found, outer_place = False, self.place
        for folder in self.files.packages(launch, scope) if names else ():
            package, place = self.files.package(folder, scope)
            scripts = package["scripts"] if isinstance(package.get("scripts"), dict) else {}
            for name in [name for name in names if name in scripts][: None if "tasks" in launch.row else 1]:
                found = True
                for step in ("pre" + name, name, "post" + name):
                    if isinstance(scripts.get(step), str) and self.enter((folder, step), arguments, scope):
                        inner = Scope(scope)
                        inner.variables["PWD"] = [folder]
                        self.place = place.moved(max(place.text.find(f'"{step}"', place.text.find('"scripts"')), 0))
                        text = f"{scripts[step]} {shell_text(arguments if step == name else [])}"
                        output += self.source(clean(text), inner, None)
                        self.active.pop()
        self.place = outer_place
        return output if found or by_operand else self.start(launch.words, scope)

    # Builtins and tools that change what later commands mean, or print what they may run

    def builtin(self, name: str, arguments: list[str], scope: Scope) -> Output:
        lists = self.programs.lists
        if name in BUILTINS:
            return BUILTINS[name](self, arguments, scope) or []
        if name in lists["filters"]:
            files = [word for word in arguments if word == "-" or not word.startswith("-")]
            reads_input = name != "cat" or not files
            return [piece for word in files for piece in self.files.content(word, scope)] + scope.input * reads_input
        if name in lists["lookups"] or " ".join([name, *arguments[:1]]) in lists["lookups"]:
            return [word + "\n" for word in operands_of(arguments)]
        return []

    def change_folder(self, arguments: list[str], scope: Scope) -> None:
        target = (operands_of(arguments) or ["-" if "-" in arguments else "~"])[0]
        before = scope.get("PWD")
        folders = scope.get("OLDPWD") if target == "-" else self.files.matches(target, scope)
        present = [folder for folder in folders if os.path.isdir(folder)]
        scope.variables["OLDPWD"] = before
        scope.variables["PWD if cd fails"] = [] if present else before
        scope.variables["PWD"] = self.kept(folders + before * any(UNKNOWN in folder for folder in [target, *folders]))

    def push_folder(self, arguments: list[str], scope: Scope) -> None:
        scope.variables["DIRSTACK"] = self.kept([f"{top}{BREAK}{rest}" for top, rest in combinations([scope.get("PWD"), scope.get("DIRSTACK")])])
        self.change_folder(arguments, scope)

    def pop_folder(self, _: list[str], scope: Scope) -> None:
        stacks = [stack.partition(BREAK) for stack in scope.get("DIRSTACK") if BREAK in stack]
        if stacks:
            scope.variables.update(PWD=[top for top, _, _ in stacks], DIRSTACK=[rest for _, _, rest in stacks])

    def set_arguments(self, arguments: list[str], scope: Scope) -> None:
        if "--" in arguments or (arguments and arguments[0][:1] not in "-+"):
            scope.variables["@"] = [BREAK.join(arguments[arguments.index("--") + 1 :] if "--" in arguments else arguments)]

    def shift(self, arguments: list[str], scope: Scope) -> None:
        count = (arguments or ["1"])[0]
        shifted = []
        for value in scope.get("@"):
            fields = value.split(BREAK)
            counts = [int(count)] if is_count(count) else list(range(min(len(fields), MAX_VALUES)))
            shifted += [BREAK.join(fields[n:] or fields[-1:] * (fields[-1] == UNKNOWN)) for n in counts]
        scope.variables["@"] = self.kept(shifted)

    def unset(self, arguments: list[str], scope: Scope) -> None:
        for name in operands_of(arguments):
            scope.variables[name + "()"] = [UNKNOWN]
            if "-f" not in arguments:
                scope.variables[name] = [UNKNOWN]

    def alias(self, arguments: list[str], scope: Scope) -> None:
        for name, _, text in (word.partition("=") for word in arguments):
            scope.variables["alias " + name] = [text or UNKNOWN]

    def read(self, arguments: list[str], scope: Scope) -> None:
        """read and mapfile: each name may get its field of any line of the input."""
        names = [word for word in arguments if word.isidentifier()] or ["REPLY"]
        lines = self.kept([line for piece in scope.input for line in self.files.text(piece).splitlines()])
        for at, name in enumerate(names):
            values = ["".join(line.split(None, len(names) - 1)[at : at + 1]) for line in lines]
            is_array = any(word.startswith("-") and "a" in word for word in arguments)
            scope.variables[name] = self.kept([BREAK.join(value.split()) if is_array else value or UNKNOWN for value in values])

    def echo(self, arguments: list[str], _: Scope) -> Output:
        options = arguments[: next((at for at, word in enumerate(arguments) if word[:1] != "-" or word.strip("-neE")), len(arguments))]
        text, letters = " ".join(arguments[len(options) :]), "".join(options)
        return [(unescape(text) if "e" in letters else text) + "\n" * ("n" not in letters)]

    def printf(self, arguments: list[str], scope: Scope) -> Output:
        if arguments[:1] == ["-v"] and len(arguments) > 2:
            scope.variables[arguments[1]] = [printf(arguments[2], arguments[3:])]
            return []
        template, *rest = arguments[arguments[:1] == ["--"] :] or [""]
        return [printf(template, rest)]

    def tee(self, arguments: list[str], scope: Scope) -> Output:
        for word in operands_of(arguments):
            self.files.write(word, scope.input, scope, append="-a" in arguments or "--append" in arguments)
        return scope.input

    def copy(self, arguments: list[str], scope: Scope) -> None:
        *sources, target = operands_of(arguments) or [""]
        for source in sources[-MAX_VALUES:]:
            content = self.files.content(source, scope)
            self.files.write(os.path.join(target, os.path.basename(source)), content, scope)
            self.files.write(target, content, scope)

    def find(self, arguments: list[str], _: Scope) -> Output:
        """What find prints, as globs that reach three folders down."""
        names = [value for option, value in zip(arguments, arguments[1:]) if option in ("-name", "-iname")]
        start = arguments[0] if arguments and not arguments[0].startswith("-") else "."
        return [os.path.join(start, "*/" * depth + name) + "\n" for name in names for depth in range(4)]

    def git(self, arguments: list[str], scope: Scope) -> Output:
        return self.files.nearest(".git", scope) if "--show-toplevel" in arguments else []


def operands_of(arguments: list[str]) -> list[str]:
    return [word for word in arguments if not word.startswith("-")]


def clean(text: str) -> str:
    """Text from JSON as a shell would get it: without NUL, and without halves of a surrogate pair."""
    return text.encode("utf-8", "replace").replace(b"\0", b"").decode()


BUILTINS: dict[str, Any] = {
    "cd": Walk.change_folder,
    "pushd": Walk.push_folder,
    "popd": Walk.pop_folder,
    "set": Walk.set_arguments,
    "shift": Walk.shift,
    "unset": Walk.unset,
    "alias": Walk.alias,
    "read": Walk.read,
    "echo": Walk.echo,
    "printf": Walk.printf,
    "tee": Walk.tee,
    "cp": Walk.copy,
    "mv": Walk.copy,
    "find": Walk.find,
    "git": Walk.git,
    "ls": lambda walk, arguments, scope: [word + "\n" for word in arguments if "*" in word],
    "pwd": lambda walk, arguments, scope: scope.get("PWD"),
    "mktemp": lambda walk, arguments, scope: [walk.files.temporary()],
    "dirname": lambda walk, arguments, scope: [os.path.dirname(word) or "." for word in operands_of(arguments)],
    "basename": lambda walk, arguments, scope: [os.path.basename(word) for word in operands_of(arguments)[:1]],
}


def gated_calls(call: ShellCall, programs: Programs) -> list[Finding]:
    if HOOK not in call.folder and not worth_reading(call.command, programs):
        return []
    sys.setrecursionlimit(4000)  # Each level of nesting takes a few dozen frames.
    return Walk(programs).run(call)


# ---------------------------------------------------------------------------------------------------------------------
# Consent. Tama's records and the hook's own have one format, and so one reader.

SCHEMA = "ai.wisent.tama.session-control.v2"
RECORD_SUFFIX = ".override.json"
LOG_BYTES = 256 * 1024


class Record:
    """One file of a consent folder. If it cannot be read, it has no fields, and `broken` says why."""

    def __init__(self, path: str) -> None:
        self.path, self.data, self.broken, self.private = path, b"", "", False
        self.fields: Json = {}
        try:
            self.data, status = read_file(path, 1 << 20)
            self.private = status.st_uid == os.geteuid() and not status.st_mode & 0o066
            self.fields = json_object(decode(self.data, "replace"))
        except OSError as error:
            self.broken = error.strerror or str(error)
        except BadPayload as error:
            self.broken = f"it {error}"
        capability = self.fields.get("capability")
        self.capability: Json = capability if isinstance(capability, dict) else {}

    def is_of(self, session: str) -> bool:
        if self.broken:
            return f'"{session}"'.encode() in self.data
        return self.fields.get("sessionId") == session

    def is_single_use(self) -> bool:
        return self.capability.get("lifetime") == "single-use"

    def marker(self) -> str:
        """The file whose existence says that this record's single use is spent."""
        import hashlib

        store = own_folder("XDG_STATE_HOME")
        folder = "spent" if os.path.dirname(self.path) == store else "spent-tama"
        return os.path.join(store, folder, hashlib.sha256(clean(self.capability["nonce"]).encode()).hexdigest())

    def objection(self, now: float) -> str:
        """Why this record is no consent now, or "" if it is."""
        fields, capability = self.fields, self.capability
        bound = ["sessionId", "controlKey", *(key for key in ("releaseId", "catalogChecksum") if fields.get(key))]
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
            *(
                (fields.get(key) and capability.get(key) == fields[key], f"it is for another session or release: its {key} differs")
                for key in bound
            ),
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
        return ALREADY_USED if not is_one(self.capability.get("remainingUses")) or os.path.lexists(self.marker()) else ""

    def spend(self) -> str:
        """Take the single use, if that is what this is. Of many parallel callers one gets "", and the rest a reason."""
        try:
            if self.is_single_use():
                make_private_folder(os.path.dirname(self.marker()))
                if not create_exclusively(self.marker()):
                    return ALREADY_USED
        except OSError as error:
            return f"its single use cannot be marked as spent: {error}"
        return ""


ALREADY_USED = "its single use was already used"


def is_one(value: Any) -> bool:
    return type(value) is int and value == 1


def parse_time(text: Any) -> float | None:
    from datetime import datetime

    try:  # Before Python 3.11, fromisoformat reads neither "Z" nor every fraction of a second.
        moment = datetime.fromisoformat(text[:19] + text[19:].lstrip(".0123456789").replace("Z", "+00:00"))
        return moment.timestamp() if moment.tzinfo else None
    except (TypeError, ValueError, KeyError, AttributeError):
        return None


def format_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def make_private_folder(path: str) -> None:
    for folder in (own_folder("XDG_STATE_HOME"), path):
        os.makedirs(folder, 0o700, exist_ok=True)


def create_exclusively(path: str) -> bool:
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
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
            self.records = [record for record in self.records if record.broken] + read_records(own_folder("XDG_STATE_HOME"))

    def admit(self, now: float) -> tuple[Record | None, list[str]]:
        """The record that admits one call, spent if it is for a single use; or else why none does."""
        if not self.session:
            return None, ["The payload has no session id, so no consent can count."]
        own = [record for record in self.records if record.is_of(self.session)]
        notes = []
        for record in sorted(own, key=Record.is_single_use) or [record for record in self.records if record.broken][:3]:
            objection = record.objection(now) or record.spend()
            if not objection:
                return record, []
            notes.append(f"The record {record.path} does not count: {objection}.")
        if not own and any(record.capability and not record.objection(now) for record in self.records):
            notes.append("The only consent on record is for another session.")
        return None, notes


def log(call: ShellCall, finding: Finding, record: Record | None) -> None:
    """Append a line for a gated call, never with its arguments. A log that cannot be written changes no verdict."""
    path = os.path.join(own_folder("XDG_STATE_HOME"), "log.jsonl")
    grant = f"{record.capability.get('lifetime')} {record.capability.get('nonce')}" if record else ""
    entry = {"time": format_time(time.time()), "session": call.session[:200], "program": finding.program}
    line = flat_json({**entry, "verdict": "pass" if record else "refuse", "grant": grant[:200]}) + "\n"
    try:
        make_private_folder(os.path.dirname(path))
        if os.path.isfile(path) and os.path.getsize(path) > LOG_BYTES:
            os.replace(path, path + ".1")
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600), "wb") as file:
            file.write(line.encode())
    except OSError:
        pass


# ---------------------------------------------------------------------------------------------------------------------
# The answer

BLOCKED = f"{HOOK}: BLOCKED: "
NEEDS_CONSENT = (
    "`{program}` operates on {provider} cloud instances, and no operation on a cloud instance runs without the "
    "operator's direct consent. He gives it in the conversation; record it as the Tama session capability "
    '{{"tool":"cloud"}} with the lifetime he names, which he confirms, then run the command.'
)
WITHOUT_TAMA = (
    "Tama is absent from this session, so record nothing yourself: ask the operator, and wait. To consent, he types "
    "this line in the conversation, or without the ! in any terminal (for more than one call, `session` or a time "
    "such as `30m` in place of `once`):"
)


def decide(call: ShellCall) -> str | None:
    """The reason to refuse a shell call, or None to let it pass."""
    findings = gated_calls(call, Programs())
    if not findings:
        return None
    finding = min(findings, key=lambda found: (not found.forbidden, found.program == "unreadable"))
    lines = [BLOCKED + finding.reason, *where(finding.place, call)]
    if call.trial:
        return "\n".join(lines)
    record = None
    if not finding.forbidden:
        authority = Authority(call.session)
        record, notes = authority.admit(time.time())
        lines += map(printable, notes)
        if not record and call.session and not authority.is_tama:
            lines += [WITHOUT_TAMA, "! " + typed_line([*own_command(), "grant", "once", "--session", call.session])]
    log(call, finding, record)
    return None if record else "\n".join(lines)


def where(place: Place | None, call: ShellCall) -> list[str]:
    if not place:
        return []
    path = place.path.removeprefix(os.path.abspath(call.folder) + "/").replace(UNKNOWN, "...")
    return [f"Found in {printable(path)}, line {place.line()}."]


def own_command() -> list[str]:
    """The words that start this very hook from any folder, whatever PATH holds."""
    path = os.path.abspath(sys.argv[0])
    # pip writes the interpreter into the launcher's #! line as it is, and a space there breaks the line.
    return [path] if os.path.basename(path) == HOOK and " " not in sys.executable else [sys.executable, path]


def typed_line(words: list[str]) -> str:
    """Words as one line that is safe to show, and that a shell reads back as they were."""
    import shlex

    def escaped(word: str) -> str:
        return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"

    return " ".join(shlex.quote(word) if word.isprintable() else escaped(word) for word in words)


def failing_closed(get_call: Any) -> str | None:
    """Decide on the call that get_call returns, within the deadline. Whatever goes wrong is a reason to refuse."""

    def time_is_up(*_: object) -> None:
        raise Deadline(TOO_SLOW)

    try:
        _signal.signal(_signal.SIGALRM, time_is_up)
        _signal.setitimer(_signal.ITIMER_REAL, MAX_SECONDS, 2)  # A walk cut short leaves 2 seconds for consent.
        try:
            call = get_call()
            return call and decide(call)  # type: ignore[no-any-return]
        finally:
            _signal.setitimer(_signal.ITIMER_REAL, 0)
    except BadPayload as error:
        return f"TAMA_HOOK_INFRASTRUCTURE: the hook payload {error}. {BLOCKED}there is no call to judge."
    except Fault as error:
        return BLOCKED + printable(str(error))
    except Deadline:
        return f"{BLOCKED}the hook had no verdict within its limit of {MAX_SECONDS} seconds."
    except BaseException as error:
        return f"{BLOCKED}the hook failed: {printable(f'{type(error).__name__}: {error}')}"


def write(descriptor: int, text: str) -> None:
    """Write a line. If nobody reads it, the exit status still has to be the verdict."""
    try:
        with open(descriptor, "w", encoding="utf-8", errors="replace", closefd=False) as stream:
            stream.write(text + "\n")
    except OSError:
        pass


def hook() -> int:
    """Judge the payload on stdin. Each runner reads another part of a refusal, and a pass is silent."""
    reason = failing_closed(lambda: shell_call(json_object(decode(sys.stdin.buffer.read(), "replace"))))
    if reason is None:
        return 0
    answer = {"decision": "block", "reason": reason, "permissionDecision": "deny", "permissionDecisionReason": reason}
    write(1, flat_json(answer))
    write(2, reason)
    return 2


# ---------------------------------------------------------------------------------------------------------------------
# The operator's commands

USAGE = f"""\
usage: {HOOK} < PAYLOAD            judge a tool call: exit 0 to pass, 2 to refuse
       {HOOK} check 'COMMAND'      show the verdict on a command, as if there were no consent
       {HOOK} grant once|session|DURATION [--session ID]
                                                  give consent; a DURATION is like 90s, 30m or 2h
       {HOOK} revoke [--session ID | --all]
       {HOOK} status               show consents, recent gated calls and where the hook is installed
       {HOOK} install|uninstall claude-code|codex|gemini-cli|copilot-cli
       {HOOK} --explain | --help | --version"""
EXPLANATION = f"""\
{HOOK} runs before each shell call of a coding agent. It refuses a call that would start a cloud
provider's command line, unless the operator's consent is on record for the session: as the Tama capability
{{"tool":"cloud"}} or, without Tama, from `{HOOK} grant`. Help, mere mentions, Stado and every
other tool pass. It executes nothing, and writes only its log and the marks of spent grants."""
SESSION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID", "COPILOT_AGENT_SESSION_ID")
SECONDS_IN = {"s": 1, "m": 60, "h": 3600}
SESSION_SECONDS = 12 * 3600


def check(command: str) -> int:
    reason = failing_closed(lambda: ShellCall(command, "", trial=True))
    write(1, f"refuse\n{reason}" if reason else "pass\nIt starts no provider's command line, other than for help.")
    return 2 if reason else 0


def chosen_session(options: list[str], tamas_way: str) -> str:
    """The session that grant or revoke is about, which must not be one that Tama runs."""
    if len(options) == 1 and options[0].startswith("--session="):
        options = options[0].split("=", 1)
    if options and not (len(options) == 2 and options[0] == "--session" and options[1]):
        raise Fault(f"expected --session ID, not: {' '.join(options)}")
    sessions = set(options[1:]) or {os.environ[name] for name in SESSION_VARIABLES if os.environ.get(name)}
    if len(sessions) != 1:
        problem = "hold different session ids" if sessions else "hold no session id"
        raise Fault(f"{', '.join(SESSION_VARIABLES)} {problem}: add --session ID, as the refusal shows it")
    session = sessions.pop()
    if Authority(session).is_tama:
        raise Fault(f"Tama runs session {session}, so only its record counts: {tamas_way}")
    return session


def grant(lifetime: str, options: list[str]) -> str:
    import hashlib
    import json

    if lifetime in ("once", "session"):
        kind, seconds = "single-use" if lifetime == "once" else "current-session", SESSION_SECONDS
    elif is_count(lifetime[:-1]) and lifetime[-1] in SECONDS_IN and 0 < int(lifetime[:-1]) < 10**6:
        kind, seconds = "expires-at", int(lifetime[:-1]) * SECONDS_IN[lifetime[-1]]
    else:
        raise Fault(f"grant takes once, session or a duration such as 90s, 30m or 2h, not: {lifetime}")
    session = chosen_session(options, "have the agent write the grant to xd://tama_request_session_capability, and confirm it")
    identity = {"sessionId": session, "controlKey": hashlib.sha256(os.fsencode(session)).hexdigest()}
    capability = {
        **{"schemaVersion": 1, "issuedBy": "operator", "nonce": os.urandom(16).hex(), **identity, "lifetime": kind},
        "expiresAt": format_time(time.time() + seconds + 0.5),
        "remainingUses": 1 if lifetime == "once" else None,
        "grants": [{"tool": "cloud"}],
    }
    with locked_store() as store:
        path = os.path.join(store.path, identity["controlKey"] + RECORD_SUFFIX)
        replace_file(path, json.dumps({"schema": SCHEMA, **identity, "capability": capability}, indent=2) + "\n", 0o600)
        return f"Granted: {describe(Record(path))}."


def revoke(options: list[str]) -> str:
    tamas_way = "use `tama sessions capability revoke --session ID --agent HARNESS`"
    if options == ["--all"] and os.environ.get("TAMA_AGENT_ID"):
        raise Fault(f"Tama runs this session: {tamas_way}")
    session = None if options == ["--all"] else chosen_session(options, tamas_way)
    with locked_store() as store:
        for record in read_records(store.path):
            if session is None or record.is_of(session):
                os.unlink(record.path)
    if session is not None:
        return f"Revoked: session {session} has no consent until the next grant."
    in_tama = any(not record.objection(time.time()) for record in read_records(tama_folder()))
    return "Revoked: no session has a grant until the next one." + f" Consent in Tama still holds: {tamas_way}." * in_tama


class locked_store:
    """The hook's consent folder, held against other grants and revocations, and cleared of dead grants."""

    def __enter__(self) -> locked_store:
        import fcntl

        self.path = own_folder("XDG_STATE_HOME")
        spent = os.path.join(self.path, "spent")
        make_private_folder(spent)
        os.chmod(self.path, 0o700)
        self.lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        for record in read_records(self.path):
            if record.fields.get("schema") == SCHEMA and record.lifetime_objection(time.time()):
                os.unlink(record.path)
        # A mark outlives its grant's expiry, so even a record that comes back from a backup stays dead.
        for mark in os.scandir(spent):
            if mark.stat().st_mtime < time.time() - 2 * SESSION_SECONDS:
                os.unlink(mark)
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.lock)


def replace_file(path: str, text: str, mode: int) -> None:
    """Write a file so that a reader sees the old one or the new one, never a part."""
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(text.encode())
        os.replace(temporary, path)
    finally:
        if os.path.exists(temporary):
            os.unlink(temporary)


def describe(record: Record) -> str:
    expiry = record.capability.get("expiresAt")
    calls = "one provider call" if record.is_single_use() else "provider calls"
    return f"session {record.fields['sessionId']} may make {calls} until {expiry or 'consent is revoked'}"


def status() -> str:
    now, store = time.time(), own_folder("XDG_STATE_HOME")
    of_tama = read_records(tama_folder())
    run_by_tama = [record.fields.get("sessionId") for record in of_tama + read_records(tama_folder(), ".session.json")]
    own = [record for record in read_records(store) if record.fields.get("sessionId") not in run_by_tama]
    consents = [describe(record) + " (Tama)" * (record in of_tama) for record in of_tama + own if not record.objection(now)]
    sections = {
        "Consent": consents,
        "Last gated calls": logged_calls(store)[-5:],
        "Harnesses": installer().report(),
        "Your additions": [operator_programs() + ("" if os.path.lexists(operator_programs()) else " (not there)")],
    }
    return "\n".join(
        f"{title}:\n" + "\n".join("  " + printable(line) for line in lines or ["none"]) for title, lines in sections.items()
    )


def logged_calls(store: str) -> list[str]:
    lines = []
    for path in (os.path.join(store, "log.jsonl.1"), os.path.join(store, "log.jsonl")):
        for line in decode(read_file(path)[0], "replace").splitlines()[-5:] if os.path.isfile(path) else ():
            try:
                entry = json_object(line)
                lines.append("{time}  {verdict}  {program}  session {session}  {grant}".format_map(entry).rstrip())
            except (BadPayload, KeyError):
                lines.append("(a line that cannot be read)")
    return lines


def installer() -> Any:
    """The installer, which is a file of its own so that the hook never loads it."""
    if not os.path.exists(shipped("hook-declarations", "installer.py")):
        raise Fault("the folder hook-declarations is not beside the script")
    sys.modules.setdefault("block_cloud_instances", sys.modules[__name__])
    sys.path.insert(0, shipped("hook-declarations"))
    return __import__("installer")


def operator_command(name: str, arguments: list[str]) -> str:
    if name in ("--help", "-h", "help") or arguments[:1] in (["--help"], ["-h"]):
        return USAGE
    if name == "grant" and arguments:
        at = 0 if not arguments[0].startswith("--session") else len(arguments) - 1
        return printable(grant(arguments[at], arguments[:at] + arguments[at + 1 :]))
    if name == "revoke":
        return printable(revoke(arguments))
    if name in ("install", "uninstall") and len(arguments) == 1:
        return str(getattr(installer(), name)(arguments[0]))
    if name == "status" and not arguments:
        return status()
    if name in ("--explain", "--version") and not arguments:
        return EXPLANATION if name == "--explain" else f"{HOOK} {__version__}"
    raise Fault(f"cannot understand: {' '.join([name, *arguments])}. See {HOOK} --help")


def run(arguments: list[str]) -> int:
    if not arguments and not os.isatty(0):
        return hook()
    name, *rest = arguments or ["--help"]
    if name == "check" and len(rest) == 1 and rest[0] not in HELP_FLAGS:
        return check(rest[0])
    try:
        write(1, operator_command(name, rest))
    except (Fault, OSError) as error:
        write(2, "\n".join([f"{HOOK}: {printable(str(error))}", *getattr(error, "advice", ())]))
        return 2
    return 0


def main() -> NoReturn:
    # Everything is written by now, and the interpreter's own shutdown would cost more than an ordinary verdict.
    os._exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
