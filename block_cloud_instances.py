"""block-cloud-instances runs before each shell call of a coding agent. It refuses a call that would start a cloud
provider's command line, unless the operator's consent is on record for the session: as the Tama capability
{"tool":"cloud"} or, without Tama, from `block-cloud-instances grant`. Help, mere mentions, Stado and every
other tool pass. It executes nothing, and writes only its log and the marks of spent grants."""

# Data flows one way, and the file reads in that order, one section a stage:
#     payload -> shell call -> segments -> programs they reach -> gated calls -> consent -> answer
# The hook is a new process for every shell call, so the top of this file imports only what costs nothing.
from __future__ import annotations

import _json
import _signal  # type: ignore[import-not-found]
import os
import stat
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import fnmatch
    import itertools
    import math
    import re
    from collections.abc import Callable, Container, Iterable, Iterator, Mapping
    from functools import partial
    from typing import Any, NoReturn, TypeVar, Union

    tokenizer: Any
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
REMOTE = "/dev/null/remote"  # The root of another machine. No disk has a path below /dev/null.
NO_NAMES: list[str] = []
GLOB_CHARACTERS = frozenset("*?[")
OWN_FOLDERS = {"XDG_STATE_HOME": "~/.local/state", "XDG_CONFIG_HOME": "~/.config"}

# The limits. The README says what happens past each.
MAX_BYTES = 256 * 1024  # Of one text that is parsed, which takes half a second.
MAX_FILE_BYTES = 16 << 20  # Of one file that is searched.
MAX_FRAMES = 4000  # Of Python's stack, which holds some hundred levels of syntax, launchers, scripts or tasks.
MAX_SECONDS, SECONDS_FOR_CONSENT = 5, 2  # Together, less than the harnesses wait.
FREE_CHOICES = 3  # Values of a variable, or lists of arguments for some code, that count whatever they hold.
LIBRARY_BYTES = 32 * 1024  # In a larger script only one does, or each function would be walked dozens of times.
MAX_VALUES = 16  # That a variable keeps whole, and that are tried in every combination in a word or a command.
MAX_SCRIPTS, SUITE_DEPTH = 32, 6  # That one glob matches and that are all walked. See `Scope.sources` for more.
MAX_GLOB_DEPTH = 4  # Of the folders that find and ** cross. A search of all depths can take a minute.
MAX_LIST_BYTES = 2048  # Of a list of files that a task file's variable keeps whole.
MAX_BRACKETS = 6  # Within a reference of a task file. Outside those, the rest is read as shell.
LEADING_WORDS = 3  # That follow a program's name and say what it does.
SNIFFED_BYTES = 256  # Enough to hold a #! line, or to tell a program from text.
TOO_LONG = f"it is past the limit of {MAX_BYTES // 1024} KiB of text"


class Fault(Exception):
    """Something that the operator must mend. The first argument names the cause, and any more are advice."""


class BadJson(ValueError):
    """Text that is not the JSON that it should be. The message is a sentence without its subject."""


class Deadline(BaseException):
    """Time is up. No handler for ordinary errors may swallow this."""


# === Plumbing. Nothing here knows of shells or providers. =============================================================


def json_object(text: str, pairs_hook: Any = None) -> Json:
    """json.loads for an object, without the cost of importing it unless there is an error to describe."""
    rules: Any = type(sys.implementation)()  # A SimpleNamespace, as the module `types` gets it.
    rules.strict, rules.object_hook, rules.object_pairs_hook = True, None, pairs_hook
    rules.parse_int, rules.parse_float, rules.parse_constant = int, float, float
    try:
        value, end = _json.make_scanner(rules)(text, len(text) - len(text.lstrip()))
        if isinstance(value, dict) and not text[end:].strip():
            return value
    except Exception:  # With `json` not loaded, the scanner raises SystemError for bad input.
        pass
    try:
        __import__("json").loads(text, object_pairs_hook=pairs_hook)
    except (ValueError, RecursionError) as error:
        comment = "it has a comment: " if text.startswith(("//", "/*", "#"), getattr(error, "pos", len(text))) else ""
        raise BadJson(f"is not JSON ({comment}{error})" if text.strip() else "is empty") from None
    raise BadJson("is not a JSON object")


def read_file(path: str, limit: int = MAX_FILE_BYTES) -> tuple[bytes, os.stat_result]:
    """The first bytes of a regular file, and its status. Never waits on a pipe or a device."""
    with open(path, "rb", 0, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK | os.O_NOCTTY)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
        return file.read(min(status.st_size, limit)), status


def decode(data: bytes, errors: str = "strict") -> str:
    return data.decode("utf-8", errors).removeprefix("\ufeff")


def cause_of(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return f"it is not UTF-8 text (byte {error.start})"
    return f"it {error}" if isinstance(error, BadJson) else getattr(error, "strerror", None) or str(error)


def clean(text: str) -> str:
    """Text from JSON as a shell would get it, with no NUL or half of a surrogate pair, and never holding UNKNOWN."""
    return text.encode("utf-8", "replace").decode().replace("\0", "").replace(UNKNOWN, "?")


def printable(text: str) -> str:
    """Text that cannot start a line or steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def shell_text(words: Iterable[str]) -> str:
    """The shell text that stands for exactly these words. Unlike shlex.join, it never yields a keyword."""
    return " ".join("'" + word.replace("'", "'\\''") + "'" for word in words)


def unique(items: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(items))


def fits(text: str, glob: str) -> bool:
    return text == glob or (not GLOB_CHARACTERS.isdisjoint(glob) and fnmatch.fnmatchcase(text, glob))


def rewritten(text: str, rewrites: Mapping[str, str]) -> str:
    for pattern, replacement in rewrites.items():
        text = re.sub(pattern, replacement, text)
    return text


def own_folder(variable: str) -> str:
    """The hook's folder under an XDG base folder. As that standard says, a relative base is ignored."""
    base = os.environ.get(variable, "")
    return os.path.join(base if os.path.isabs(base) else os.path.expanduser(OWN_FOLDERS[variable]), HOOK)


def shipped(*path: str) -> str:
    """A file that comes with the script: in the wheel's data folder, or else beside the script."""
    folder = os.path.dirname(os.path.realpath(__file__))
    data = os.path.join(folder, "block_cloud_instances_data")
    return os.path.join(data if os.path.isdir(data) else folder, *path)


def operators_module(name: str) -> Any:
    """A module of hook-declarations, or None where the script was copied without that folder."""
    sys.modules.setdefault("block_cloud_instances", sys.modules[__name__])
    sys.path.insert(0, folder := shipped("hook-declarations"))
    return __import__(name) if os.path.exists(os.path.join(folder, name + ".py")) else None


# === Payload -> shell call. Takes the JSON of any runner, and gives a `ShellCall`. ====================================

SHELL_TOOLS = {
    *("bash", "functions.bash", "exec_command", "functions.exec_command", "shell", "exec", "run_command"),
    *("run_package_script", "run_process", "run_shell_command", "monitor", "powershell"),
}
COMMAND_KEYS, FOLDER_KEYS = ("command", "cmd"), ("dir_path", "workdir", "cwd")
PROBE_EVENT = f"{HOOK}-probe"


class ShellCall:
    """One call of a shell tool. A trial is judged as if there were no consent, and leaves no trace."""

    def __init__(self, command: str, folder: str, session: str = "", use_id: str = "", is_trial: bool = False) -> None:
        self.command, self.folder, self.session = clean(command), clean(folder), clean(session)
        self.use_id, self.is_trial = use_id, is_trial


def field(source: Json, *keys: str) -> Any:
    return next((source[key] for key in keys if source.get(key) not in (None, "")), None)


def shell_call(data: str) -> ShellCall | None:
    payload = json_object(data)
    # An MCP tool counts by its own name, which Gemini CLI gives apart, and the others after its server's.
    context = payload["mcp_context"] if isinstance(payload.get("mcp_context"), dict) else payload
    tool = field(context, "tool_name", "toolName", "tool", "name")
    own_name = str(tool).lower().rpartition("__")[2]
    if isinstance(tool, str) and (own_name.split("-")[-1] if "toolName" in payload else own_name) not in SHELL_TOOLS:
        return None
    arguments = field(payload, "tool_input", "toolArgs", "input") or payload
    if isinstance(arguments, str) and "".join(arguments[:80].split()).startswith('{"'):
        arguments = json_object(arguments)
    arguments = arguments if isinstance(arguments, dict) else {"command": arguments}
    if not (command := field(arguments, *COMMAND_KEYS) or field(payload, *COMMAND_KEYS)):
        return None
    is_program = isinstance(command, str) and own_name == "run_process"
    text = shell_text([command]) if is_program else command if isinstance(command, str) else words_as_text(command)
    text += " " + words_as_text(arguments["args"]) if arguments.get("args") else ""
    folders = [field(payload, *FOLDER_KEYS), arguments is not payload and field(arguments, *FOLDER_KEYS)]
    folder = os.path.join("", *(each for each in folders if isinstance(each, str)))
    session = field(payload, "session_id", "sessionId", "conversation_id")
    use_id, is_trial = str(payload.get("tool_use_id") or ""), payload.get("hook_event_name") == PROBE_EVENT
    return ShellCall(text, folder, session if isinstance(session, str) else "", use_id, is_trial)


def words_as_text(words: Any) -> str:
    if not isinstance(words, list) or not all(isinstance(word, (str, int, float)) for word in words):
        raise BadJson("has a command that is neither text nor a list of words")
    return shell_text(map(str, words))


# === programs.json -> `Programs`. A row's keys are the fields of its class, whose values are the defaults. ============

ADDITIONS = os.path.join(own_folder("XDG_CONFIG_HOME"), "programs.json")
# What an option of a launcher may be for. The README describes each.
VALUED = ("value", "text", "folder", "code", "file", "module", "image", "program", "workspace", "placeholder", "split")
ROLES = (*VALUED, "switch", "inert", "command", "inline", "interactive", "dry", "workspaces", "lookup", "direct")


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

    def reads_files(self) -> bool:
        """Whether it may run a file that the call names without a slash."""
        has_input = self.shell or bool(self.items) or "interactive" in self.fields
        return has_input or bool(self.language or self.rewrites) or self.runs in ("script", "task")


class TaskFormat(Row):
    files = NO_NAMES  # The names under which the runner looks for its file.
    search = "here"  # Or in the "nearest" folder upwards that has one, or in "all" of them.
    statement = NO_NAMES  # Patterns that cut the file into statements. See `keyed_strings` for their groups.
    meanings = NO_NAMES  # Patterns whose named groups are a `Statement`'s fields. The first that fits counts.
    reference = ""  # The pattern of a reference, whose one group holds its brackets.
    rewrites: Mapping[str, str] = {}  # Patterns to replace before references are filled in.
    variables: Mapping[str, list[str]] = {}  # Built-in variables and functions, each with what it may yield.
    marks = ""  # The characters before a line that are no part of it.
    default = ""  # The task that runs when none is named. Without one, that is the first.
    even_dry = "(?!)"  # The pattern of a line that runs in a dry run too.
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


def program_name(word: str) -> str:
    """A program is known by its base name, in any letter case, without a Windows suffix."""
    name = word.rpartition("/")[2].lower()
    return name.rpartition(".")[0] if name.endswith((".exe", ".cmd", ".bat", ".ps1")) else name


class Programs:
    def __init__(self) -> None:
        self.exempt_files: list[list[str]] = []
        path = shipped("programs.json")
        try:
            self.data = json_object(decode(read_file(path)[0]))
            self.index()
            if os.path.lexists(path := ADDITIONS):
                text, additions = decode(read_file(path)[0]), operators_module("additions")
                self.add(additions.checked(text, self) if additions else json_object(text.strip() or "{}"))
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
        rows: Iterable[tuple[str, Json]] = self.data["launchers"].items()
        self.launcher_names = {alias: name for name, row in rows for alias in (name, *row.get("names", ()))}
        for name in [name for name in self.launcher_names if " " in name]:  # "direnv exec" needs no row for "direnv".
            while (name := name.rpartition(" ")[0]) and name not in self.launcher_names:
                self.launcher_names[name] = name

    def add(self, additions: Json) -> None:
        """A second row of one name adds to its lists, options and command words."""
        for section, spell in (("providers", program_name), ("launchers", self.full_name)):
            for name, row in additions.pop(section, {}).items():
                known = self.data[section].setdefault(spell(name), {})
                for key, value in row.items():
                    value = list(map(spell, value)) if key.endswith("names") else value
                    is_added = key in known and (isinstance(value, list) or key in ("commands", *ROLES))
                    known[key] = known[key] + (value if isinstance(value, list) else f" {value}") if is_added else value
                self.index()
        for path, *words in (each if isinstance(each, list) else [each] for each in additions.pop("exempt", ())):
            self.exempt_files.append([os.path.realpath(os.path.expanduser(path)), *words])
        self.data["variables"].update(additions.pop("variables", {}))
        self.data.update({section: self.data[section] + names for section, names in additions.items()})

    def full_name(self, name: str) -> str:
        """The name under which a launcher's row stands: "podman run" is "docker run"."""
        parent, _, last = name.strip().rpartition(" ")
        name = f"{self.full_name(parent)} {last}" if parent else program_name(last)
        return self.launcher_names.get(name, name)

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
        return next((name for name, row in self.data["languages"].items() if path.endswith(tuple(row["suffixes"]))), "")

    def named_in(self, text: str) -> bool:
        """Whether a name of a provider or of this hook stands in the text as a whole word, once quotes are removed."""
        words = spaced(text)  # A search that ends in a space is slow, so the bare name goes first.
        return any(name[1:-1] in words and name in words for name in self.spaced_names)


# === The first look. Takes shell text, and says whether it is `worth_reading`. It never changes a verdict. ============

WORD_BYTES = b"abcdefghijklmnopqrstuvwxyz0123456789_"
ONLY_WORDS = bytes(byte if byte in WORD_BYTES else ord(" ") for byte in range(256))
CRUDE_BREAKS = bytes.maketrans(b";&|(){}", b"\n" * 7)
PREFIXES = {"coproc", "function", "alias"}
KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "!", "{"}


def unquoted(text: str) -> bytes:
    return text.replace("\\\n", "").encode("utf-8", "replace").lower().translate(None, b"'\"")


def spaced(text: str) -> str:
    """The words of the text between spaces. A backslash may join two halves or part them, so both readings count."""
    data = unquoted(text)
    if b"\\" in data:
        data = data.replace(b"\\", b"") + b" " + data.replace(b"\\n", b" ")
    return f" {data.translate(ONLY_WORDS).decode()} "


def worth_reading(text: str, programs: Programs) -> bool:
    words = spaced(text)
    # A name counts at the end of a word too, since it may be joined to an option: python -mawscli.
    return any(name[1:] in words for name in programs.spaced_names) or may_run_file(text, programs)


def may_run_file(text: str, programs: Programs) -> bool:
    """Whether a path, an expansion or a launcher that reads files may stand where a command starts. A crude split
    cannot tell where an assignment, a redirection, options or a continued line end, so after one every word counts."""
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
                rows = rows_in_play(launcher, crude, programs) if (launcher := programs.launcher(name)) else []
                if "/" in word or "$" in word or any(row.reads_files() for row in rows):
                    return True
                anywhere = anywhere or bool(rows) or word in PREFIXES or any(char in word for char in "=<>")
            at_start = word in KEYWORDS
    return False


def rows_in_play(launcher: Launcher, text: str, programs: Programs) -> list[Launcher]:
    """The rows of a launcher and its subcommands that may start something. A find with no -exec has none."""
    if launcher.runs == "code":
        return [launcher] if any(f" {option}" in text for option in launcher.fields.get("file", "").split()) else []
    needs_option = launcher.operands == "any" and launcher.fields.keys().isdisjoint(("runs", "shell", "text"))
    has_option = "$" in text or any(option in text for option in launcher.fields.get("command", "").lower().split())
    names = [name for name in programs.launcher_names if name.startswith(launcher.name + " ")]
    subcommands = [programs.launcher(name) for name in names if "$" in text or name.rpartition(" ")[2] in text]
    return list(filter(None, [launcher if has_option or not needs_option else None, *subcommands]))


# === Shell text -> segments. `read_segments` gives a tree of `Segment`s whose words hold `Expansion`s. ================

PADDING = "\n\n"  # Follows every text, so that looking ahead, even past a last backslash, stays inside it.
REDIRECTIONS = {"<", ">", ">>", "<<", "<<-", "<<<", "<&", ">&", "<>", ">|", "&>", "&>>"}
GROUP_CLOSERS = {"{": "}", "(": ")", "do": "done"}
ARM_ENDS = (";;", ";&", ";;&")
OPERATORS = {"", "\n", ";", "&", "&&", "||", "|", "|&", "(", ")", *ARM_ENDS, *REDIRECTIONS}
NO_COMMAND = {"then", "elif", "else", "fi", "do", "done", "esac", "}"} | OPERATORS - REDIRECTIONS - {"("}
TEST_OPERATORS = ("\n", "(", ")", "&&", "||", "<", ">")
LOCAL_DECLARATIONS = ("local", "declare", "typeset")
DECLARATIONS = (*LOCAL_DECLARATIONS, "export", "readonly")
SUBSTITUTIONS = ("$(", "${", "$[", "`")
QUOTES = ("$'", '$"', "'", '"')
# For each context in a word: what ends it; and where quotes count, what else may open inside it.
CLOSERS = {"word": "", "heredoc": "", "regex": " \t\n)", '"': '"', "'": "'", "${": "}", "(": ")", "[": "]"}
OPENERS = {"word": ("<(", ">("), "regex": ("(",), "${": ("<(",), "(": ("(",), "[": ("[",)}
# Most words are this plain, and the tokenizer is slow. It must see the word after >& to know that the operator is over.
PLAIN_TOKEN = r"[ \t]*(?<!&)(?<!& )((?:[\w./:=,+%@{}\[\]-]|\$\w)+(?=[ \t\n;&|)])|\n)"
SPECIAL = frozenset("\\$`'\"<>([" + UNKNOWN)


class Expansion:
    """The part of a word that the shell computes: ${name[index]operator operand}, or the output of a body."""

    def __init__(self, name: str, quoted: bool, body: list[Segment] | None = None, index: str = "") -> None:
        self.name, self.quoted, self.body, self.index, self.is_list = name, quoted, body, index, "@" in (name, index)
        self.operator = ""
        self.operand: Word = []  # With no operator, all that follows the name, such as an edit.


class Segment:
    """A simple command, or a construct that holds more of them in its body. SEGMENT_WALKERS lists the kinds."""

    name = ""  # A command's first token, a function, a loop's variable, a closer, or the text that cannot be read.
    place: Place | None = None

    def __init__(self, kind: str, body: Iterable[Segment] = (), **fields: Any) -> None:
        self.kind, self.body = kind, list(body)
        self.words: list[Word] = []  # Of a command; or a loop's items, a case's subject, an arm's patterns.
        self.assignments: list[tuple[Word, list[Word] | None]] = []  # NAME=VALUE, and the elements of an array.
        self.redirections: list[tuple[str, str, Word]] = []  # A descriptor, an operator and its target.
        self.condition: list[Segment] = []  # Of an arm of an if.
        vars(self).update(fields)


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


def import_for_walking() -> None:
    """The first look does without these. bashlex's own __init__ is left out, for it builds parser tables."""
    global fnmatch, itertools, math, partial, re, tokenizer
    import fnmatch
    import itertools
    import math
    import re
    from functools import partial

    spec = next(filter(None, (finder.find_spec("bashlex", None) for finder in sys.meta_path)), None)
    sys.modules.setdefault("bashlex", type(sys)("bashlex")).__path__ = getattr(spec, "submodule_search_locations", [])
    from bashlex.tokenizer import tokenizer


def read_segments(text: str, place: Place | None = None) -> list[Segment]:
    """The segments of shell text. After a command with bad syntax, reading goes on at that command's second line."""
    segments: list[Segment] = []
    padded, at = text + PADDING, 0
    while at < len(text):
        reader = Reader(padded, at, place, {})
        try:
            return reader.sequence("", into=segments)
        except SyntaxError:
            start, at = reader.read_up_to, padded.replace("\\\n", "  ").find("\n", reader.read_up_to) + 1
            segments.append(Segment("unreadable", name=text[start:at], place=reader.place_at(start)))
    return segments


def is_assignment(word: str) -> bool:
    name, equals, _ = word.partition("=")
    return bool(equals) and name.rstrip("+").partition("[")[0].isidentifier()


def unescape(text: str) -> str:
    """Resolve the backslash escapes of $'...' and printf that bear on where words and commands end."""
    return re.sub(r"""\\([nr0t'"\\])""", lambda match: match[1].translate(str.maketrans("nr0t", "\n\n\n\t")), text)


class Reader:
    """Groups bashlex's tokens into segments, from one position of a text onwards. bashlex misjudges where
    substitutions end and which words are keywords, so it calls back here for the first and is not asked the second."""

    def __init__(self, text: str, at: int, place: Place | None, seen: dict[Any, tuple[Word, int]]) -> None:
        self.text, self.place, self.seen = text, place, seen
        self.heredocs: list[tuple[str, str, Word]] = []
        self.token: str | None = None
        self.start = self.end = self.read_up_to = at
        self.tokens, self.match_plain = tokenizer(text, NoFlags()), re.compile(PLAIN_TOKEN).match
        self.tokens._parse_matched_pair = self.skip
        self.tokens._parse_comsub = lambda *_, **__: self.skip(None, "$(")
        self.tokens._reserved_word_acceptable = self.tokens._specialcasetokens = lambda _: False
        self.tokens._is_assignment = self.tokens._command_token_position = lambda *_: False
        self.tokens._discard_until = lambda char: self.seek(text.find(char, self.tokens._shell_input_line_index))
        self.seek(at)

    def peek(self) -> str:
        """The next token's raw text, which is empty at the end."""
        if self.token is None and (plain := self.match_plain(self.text, self.tokens._shell_input_line_index)):
            self.token, (self.start, self.end) = plain[1], plain.span(1)
            self.tokens._shell_input_line_index = self.end
        elif self.token is None:
            token = self.tokens.token()
            self.token = "" if token.value is None else str(token.value)
            self.start, self.end = (token.lexpos, token.endlexpos) if self.token else (len(self.text) - 1,) * 2
        if self.token == "\n" and self.heredocs:
            self.read_heredocs()
        return self.token

    def accept(self, *tokens: str) -> str:
        if (token := self.peek()) not in tokens:
            return ""
        self.token = None
        return token

    def expect(self, *tokens: str) -> str:
        return self.accept(*tokens) if self.peek_past_newlines() in tokens else self.fail()

    def match(self, pattern: str, at: int) -> re.Match[str]:
        return re.compile(pattern).match(self.text, at) or self.fail()

    def fail(self) -> NoReturn:
        raise SyntaxError

    def peek_past_newlines(self) -> str:
        while self.accept("\n"):
            pass
        return self.peek()

    def seek(self, at: int) -> None:
        self.tokens._shell_input_line_index, self.token = at, None

    def skip(self, _: object, opener: str, *__: object, allowesc: bool = False, **___: object) -> str:
        """Move the tokenizer past the quotes or the substitution that it has just opened, and hand it their text."""
        start, opener = self.tokens._shell_input_line_index, "$" + opener if allowesc or opener in "{[" else opener
        self.tokens._shell_input_line_index = end = self.enclosed(opener, start, quoted=False)[1]
        return self.text[start:end]

    def place_at(self, at: int) -> Place | None:
        return self.place and self.place.moved(at)

    def sequence(self, *closers: str, into: list[Segment] | None = None) -> list[Segment]:
        """The commands up to one of the closers, which is left for the caller."""
        segments = [] if into is None else into
        while self.peek() not in closers:
            if not self.accept("\n", ";"):
                chain = self.chain()
                segments += [Segment("pipeline", [Segment("group", chain)])] if self.accept("&") else chain
            if into is not None:
                self.read_up_to = self.tokens._shell_input_line_index if self.token is None else self.start
        return segments

    def chain(self) -> list[Segment]:
        """Pipelines joined by && and ||. Those of one run of && share a branch, since each implies the one before."""
        segments, previous = [self.pipeline()], ""
        while operator := self.accept("&&", "||"):
            if not operator == previous == "&&":
                segments.append(Segment("branch"))
            segments[-1].body.append(self.pipeline())
            previous = operator
        return segments

    def pipeline(self) -> Segment:
        stages = [self.command()]
        while self.accept("|", "|&"):
            stages.append(self.command())
        return Segment("pipeline", stages) if len(stages) > 1 else stages[0]

    def command(self) -> Segment:
        if self.peek_past_newlines() in NO_COMMAND:
            self.fail()
        while self.peek() in ("!", "time", "coproc") and not self.match(r"( -(?!p ))?", self.end)[0]:
            self.token = None  # With any option but -p, time is a program.
            self.accept("-p")
        segment = COMPOUNDS.get(self.peek(), Reader.simple_command)(self)
        segment.place = segment.place or self.place_at(self.start)
        while self.redirection(segment):
            pass
        return segment

    def simple_command(self) -> Segment:
        segment = Segment("command", place=self.place_at(self.start))
        while (token := self.peek()) not in OPERATORS or token in REDIRECTIONS:
            if self.redirection(segment):
                continue
            is_array = token.endswith("=") and self.text[self.end] == "("
            if (segment.name in ("", *DECLARATIONS) or is_array) and is_assignment(token):
                segment.assignments.append((self.word(), self.words(")", skipping="(\n") if is_array else None))
            else:
                segment.name = segment.name or token
                segment.words.append(self.word())
                if len(segment.words) == 1 and self.peek() == "(":
                    return self.function(token)
        return self.fail() if token == "(" else segment

    def redirection(self, segment: Segment) -> bool:
        token, descriptor = self.peek(), ""
        if self.text[self.end : self.end + 1] in ("<", ">") and (token.isdigit() or token[:1] + token[-1:] == "{}"):
            descriptor = self.accept(token)
        if self.peek() not in REDIRECTIONS:
            return bool(descriptor) and self.fail()
        operator, raw, target = self.accept(self.peek()), self.peek(), self.word()
        if operator in ("<<", "<<-"):
            self.heredocs.append((operator, raw, target := []))
        segment.redirections.append((descriptor, operator, target))
        return True

    def read_heredocs(self) -> None:
        at = self.tokens._shell_input_line_index
        for operator, raw, word in self.heredocs:
            delimiter = re.sub(r"""\\(.)|"(.*?)"|'(.*?)'|\$(?=['"])""", r"\1\2\3", raw)
            start = (r"^(?<![^\\]\\\n)" if delimiter == raw else "^") + (r"\t*" if "-" in operator else "")
            lines = self.match(rf"(?ms)(.*?)(?:{start}{re.escape(delimiter)}(?:\n|(?= *\)))|\Z)", at)
            body = re.sub(r"(?m)^\t+", "", lines[1]) if "-" in operator else lines[1]
            reader = Reader(body + PADDING, 0, self.place_at(at), {}) if delimiter == raw else None
            word += reader.scan("heredoc", 0, quoted=True, end=len(body))[0] if reader else [body]
            at = lines.end()
        self.heredocs, self.tokens._shell_input_line_index = [], at

    def block(self, *closers: str) -> list[Segment]:
        self.accept(self.peek())
        return self.sequence(*closers)

    def group(self) -> Segment:
        closer = GROUP_CLOSERS.get(self.peek_past_newlines()) or self.fail()
        return Segment("group", self.block(closer), name=self.expect(closer))

    def parentheses(self) -> Segment:
        if found := self.arithmetic(self.start + 1):
            self.seek(found[1])
            return Segment("command", name=":", words=[[":"], found[0]])
        return Segment("pipeline", [self.group()])

    def condition(self) -> Segment:
        segment = Segment("choice")
        while not self.accept("fi"):
            condition = [] if self.peek() == "else" else self.block("then")
            segment.body.append(Segment("arm", self.block("elif", "else", "fi"), condition=condition))
        return segment

    def loop(self) -> Segment:
        if not self.accept("for", "select"):
            return Segment("loop", [*self.block("do"), self.group()])
        segment = Segment("loop", [self.parentheses()]) if self.peek() == "(" else Segment("loop", name=self.name())
        is_listed = self.peek_past_newlines() == "in" and self.accept("in")
        segment.words = self.words(";", "\n") if is_listed else [[Expansion("@", quoted=True)]]
        self.accept(";")
        segment.body.append(self.group())
        return segment

    def case(self) -> Segment:
        self.expect("case")
        segment = Segment("choice", words=[self.word()])
        self.expect("in")
        while not (self.peek_past_newlines() and self.accept("esac")):
            patterns, body = self.words(")", skipping="(|"), self.sequence(*ARM_ENDS, "esac")
            segment.body.append(Segment("arm", body, words=patterns))
            segment.words[0] += [UNKNOWN] if "&" in self.accept(*ARM_ENDS) else []  # After ;& any arm may follow.
        return segment

    def function(self, name: str = "") -> Segment:
        name = name or (self.expect("function") and self.name())
        if self.accept("("):
            self.expect(")")
        body = self.command() if self.peek_past_newlines() in COMPOUNDS else self.fail()
        return Segment("function", [body], name=name)

    def name(self) -> str:
        return self.fail() if self.peek() in OPERATORS else self.accept(self.peek())

    def words(self, *closers: str, skipping: Iterable[str] = ()) -> list[Word]:
        """The words up to one of the closers, which is consumed too."""
        words = []
        while not self.accept(*closers):
            if self.accept("=~"):
                pattern, end = self.scan("regex", self.match(r"(?:[ \t]|\\\n)*", self.end).end(), quoted=False)
                words.append(pattern)
                self.seek(end - 1)
            elif not self.accept(*skipping):
                words.append(self.word())
        return words

    def word(self) -> Word:
        """Consume a word. bashlex ends one at the parenthesis of an extended glob, so that is joined on again."""
        token, start, end = self.name(), self.start, self.end
        if "{" in token and not is_assignment(token) and (braces := re.match(r"([^{]*){([^},]*,[^}]*)}(.*)", token)):
            token = BREAK.join(braces[1] + choice + braces[3] for choice in braces[2].split(","))
        parts: Word = [token] if SPECIAL.isdisjoint(token) else self.scan("word", start, False, end)[0]
        if not (token[-1] in "@!?*+" and self.text[end] == "("):
            return parts
        pattern, end = self.enclosed("(", end + 1, quoted=False)
        self.seek(end)
        return parts + pattern + ([] if self.text[end] in " \t\n;&|()<>#" else self.word())

    def scan(self, context: str, at: int, quoted: bool, end: int | None = None) -> tuple[Word, int]:
        """One pass that removes quotes and finds expansions. Returns the parts, and the position after the closer."""
        closers, openers = CLOSERS[context], SUBSTITUTIONS + (QUOTES + OPENERS[context] if context in OPENERS else ())
        text, stops, end = self.text, SPECIAL.union(closers), len(self.text) if end is None else end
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
        return self.fail() if closers else (parts, at)

    def special(self, at: int, openers: tuple[str, ...], quoted: bool, context: str) -> tuple[Word, int]:
        char, pair = self.text[at], self.text[at : at + 2]
        if char == "\\":
            escapes = not quoted or pair[1] in "$`\\" or (pair[1] in '"}' and context != "heredoc")
            return [] if pair == "\\\n" else [pair[1] if escapes else pair], at + 2
        if pair in openers or char in openers:
            opener = pair if pair in openers else char
            return self.enclosed(opener.replace('$"', '"'), at + len(opener), quoted)
        if char == "$" and (name := self.match(r"(?a)[\d@*#?$!-]|\w*", at + 1)[0]):
            return [Expansion(name, quoted)], at + 1 + len(name)
        return [Expansion("", quoted) if char == UNKNOWN else char], at + 1

    def enclosed(self, opener: str, at: int, quoted: bool) -> tuple[Word, int]:
        """The parts between an opener and its closer, and the position after them. Each is read only once."""
        key = ("$(" if opener in ("<(", ">(") else opener, at)
        return self.seen.get(key) or self.seen.setdefault(key, self.read_enclosed(*key, quoted))

    def read_enclosed(self, opener: str, at: int, quoted: bool) -> tuple[Word, int]:
        if opener == "'" and not quoted:  # In "${x:-'...'}" single quotes pair up, yet protect nothing.
            end = self.text.find("'", at)
            return [self.text[at:end]], end + 1 or self.fail()
        if opener in ("$'", "`"):
            inside = self.match(rf"(?s)((?:[^\\{opener[-1]}]|\\.)*){opener[-1]}", at)
            text = re.sub(r'\\([`$"\\])' if quoted else r"\\([`$\\])", r"\1", inside[1])
            body = read_segments(text, self.place_at(at)) if opener == "`" else None
            return [unescape(inside[1]) if body is None else Expansion("$(", quoted, body)], inside.end()
        if opener == "$(" or (opener == "${" and self.text[at] in " \t\n"):
            return self.arithmetic(at) or self.substitution(at, quoted, GROUP_CLOSERS[opener[1]])
        if opener == "${":
            return self.parameter(at, quoted)
        parts, end = self.scan(opener.lstrip("$"), at, quoted=opener in QUOTES)
        return (parts or [""]) if opener in QUOTES else [opener, *parts, self.text[end - 1]], end

    def substitution(self, at: int, quoted: bool, closer: str) -> tuple[Word, int]:
        reader = Reader(self.text, at, self.place, self.seen)
        body = reader.sequence(closer)
        self.heredocs += reader.heredocs
        return [Expansion("<(" if self.text[at - 2] in "<>" else "$(", quoted, body)], reader.start + 1

    def arithmetic(self, at: int) -> tuple[Word, int] | None:
        """What follows one opening parenthesis, if it is arithmetic: a second one, whose closer is doubled too."""
        expansion = Expansion("", quoted=True)
        expansion.operand, end = self.enclosed("(", at + 1, quoted=False) if self.text[at] == "(" else ([], at)
        return ([expansion], end + 1) if expansion.operand and self.text[end] == ")" else None

    def parameter(self, at: int, quoted: bool) -> tuple[Word, int]:
        head = self.match(r"(?a)(!(?=\w+\[))?(?P<name>\w+|[@*#]?)(\[(?P<index>[\w@*$]*)])?(?P<operator>:?[-=+]|)", at)
        expansion = Expansion(head["name"], quoted, index=head["index"] or "")
        expansion.operand, end = self.scan("${", head.end(), quoted and bool(head["operator"]))
        expansion.operator = head["operator"]
        return [expansion], end


COMPOUNDS: dict[str, Callable[[Reader], Segment]] = {
    "{": Reader.group,
    "(": Reader.parentheses,
    "[[": lambda reader: Segment("command", name="[[", words=reader.words("]]", skipping=TEST_OPERATORS)),
    "if": Reader.condition,
    **dict.fromkeys(("for", "select", "while", "until"), Reader.loop),
    "case": Reader.case,
    "function": Reader.function,
}


# === What the walk knows. Nothing is forgotten: a variable or a file holds all that the call ever put there. ==========


class Scope:
    """What one stretch of code sees. An inner scope shares what is changed in place, and may replace the rest."""

    place: Place | None = None  # None within the command itself.
    entry = NO_NAMES  # The file by which the walk left the command, and its task or first argument.
    callers: tuple[object, ...] = ()  # The functions, scripts and tasks that it lies within.
    start = 0  # How many changes the walk had seen when it came here.
    script = "sh"  # $0
    old_folders = NO_NAMES  # Where cd - and popd may lead.
    doubt = ""  # Why the text at hand cannot be read.
    dry_format = ""  # The format whose runner makes a dry run.
    task_variables: tuple[object, ...] = ()  # What the task that it lies within was given.
    feeds_shell = False  # A substitution's output becomes shell text.

    def __init__(self, command: str, programs: Programs, folder: str) -> None:
        self.programs, self.typed_words = programs, set(parts_of(command))
        self.folders = [folder]  # Each working directory that it may have.
        self.folders_met = {folder: None}  # Those of the project and of its scripts so far.
        self.arguments = [ANY_WORDS]  # Each value that "$@" may have.
        self.input: Output = []
        self.output: Output = []
        self.frames: list[Bindings] = [{}]  # The process's variables, then the locals of each running function.
        self.used: set[str] = set()  # The variables, functions and paths that it has looked up.
        self.functions: dict[str, list[Segment]] = {}
        # The rest belongs to the whole walk.
        self.findings: list[Finding] = []
        self.literals: set[str] = set()  # The arguments that scripts and tasks have used, and their defaults.
        self.last_values: Bindings = {}  # Of each variable, in whatever process.
        self.traps: list[tuple[str, Scope]] = []
        self.writes: dict[str, dict[str | File | Derived, None]] = {}
        self.sent: dict[str, set[str]] = {}  # Each local path that is copied to another machine, and its names there.
        self.facts: dict[str, set[object]] = {}  # For each variable, function or path in use, what was put there since.
        self.changes: list[str] = []  # Those of them that got a new fact, in order.
        self.known: dict[object, Any] = {}  # What is worked out once, and the scope in which each visit ended.

    def inner(self, **replaced: Any) -> Scope:
        scope = object.__new__(Scope)
        scope.__dict__ = vars(self) | replaced
        return scope

    def spawn(self, is_remote: bool = False) -> Scope:
        """The scope of a new process. On another machine, it knows nothing of this one but its input."""
        if is_remote:
            return self.inner(folders=[REMOTE], folders_met={REMOTE: None}, frames=[{}], functions={}).spawn()
        return self.inner(arguments=[""], frames=list(map(dict, self.frames)), folders_met=dict(self.folders_met))

    def join(self, ends: list[Scope]) -> None:
        """Go on from wherever one of these branches ended."""
        if any(end.folders is not self.folders or end.arguments is not self.arguments for end in ends):
            self.folders = unique(folder for end in ends for folder in end.folders)
            self.arguments = capped([value for end in ends for value in end.arguments], self)

    def once(self, key: object, make: Callable[[], Item]) -> Item:
        return self.known[key] if key in self.known else self.known.setdefault(key, make())  # type: ignore

    def use(self, name: str) -> None:
        self.used.add(name)
        self.facts.setdefault(name, set())

    def learn(self, name: str, facts: Iterable[object]) -> None:
        if name in self.facts and (news := set(facts) - self.facts[name]):
            self.facts[name] |= news
            self.changes.append(name)

    def is_outdated(self, start: int) -> bool:
        return not self.used.isdisjoint(self.changes[start:])

    def is_exact(self) -> bool:
        """Whether the text at hand is small enough for plain words to count."""
        return not self.place or len(self.place.text) <= LIBRARY_BYTES

    def frame_of(self, name: str) -> Bindings:
        return next((frame for frame in self.frames[:0:-1] if name in frame), self.frames[0])

    def usual(self, name: str, otherwise: str) -> list[str]:
        """What a variable is taken to hold where the call has not set it."""
        return [os.path.expanduser(each) for each in self.programs.data["variables"].get(name, otherwise).split("|")]

    def values(self, name: str) -> list[str]:
        """Code is not walked again for each process, so what it set in another one counts too."""
        self.use(name)
        return self.frame_of(name).get(name) or self.usual(name, UNKNOWN) + self.last_values.get(name, [])

    def assign(self, name: str, values: list[str], keeps_all: bool = False) -> None:
        frame = self.frame_of(name)
        every = frame.get(name, []) + values
        values = frame[name] = unique(every) if keeps_all else capped(every, self)
        if frame is self.frames[0]:
            self.last_values[name] = values
            if not self.place or any(each in self.literals and each.lstrip("-")[:1].isalpha() for each in values):
                self.learn(name, (each if is_plain(each) else UNKNOWN for each in values))
        self.learn(name, essentials_of(list(values), self))

    def export(self, variables: Bindings) -> None:
        """The variables of a run or a task are in its shell too, where they choose branches."""
        for name, values in variables.items():
            self.literals.update(values)
            self.assign(name, values)

    def paths_of(self, word: str) -> list[str]:
        """The absolute paths that a word may name. One with an unknown head is looked up in every folder met."""
        folders, word = (self.values("HOME"), "." + word[1:]) if word.partition("/")[0] == "~" else (self.folders, word)
        if (word := os.path.expanduser(word)).startswith(UNKNOWN) and ("/" in word or not word.strip(UNKNOWN)):
            folders, word = [*folders, *self.folders_met], word.lstrip(UNKNOWN + "/")
        paths = unique(os.path.normpath(os.path.join(folder, word)) for folder in folders)
        return [REMOTE + path.removeprefix(REMOTE) for path in paths] if REMOTE in self.folders_met else paths

    def widened(self, path: str) -> str:
        """A path as a glob if enough of it is known: scripts/$x or deploy-$x, but not ./$x."""
        known = path.partition(UNKNOWN)[0]
        is_within = known.endswith(("/", "-", "_")) and any(known.startswith(f"{each}/") for each in self.folders_met)
        return re.sub(f"{UNKNOWN}+", "*", path) if is_within and known[:-1] not in self.folders_met else path

    def content_of(self, word: str) -> Output:
        """What a file may hold by now. On another machine, it may be a local file or lie within a local folder."""
        if word == "-" or word.startswith(("/dev/fd/", "/dev/std", "/proc/self/")):  # On disk, they are the hook's own.
            return self.input
        paths = self.paths_of(word)
        tails = [paths[0].split("/", at + 1)[-1] for at in range(paths[0].count("/")) if REMOTE in self.folders_met]
        for source, targets in self.sent.items() if tails else ():
            paths += [source] if tails[-1] in targets or fits(tails[-1], os.path.basename(source)) else []
            paths += [f"{source}/{tail}" for tail in tails] if source in self.writes or os.path.isdir(source) else []
        for path in paths:
            self.use(path)
        globs = [self.widened(path) for path in paths if not path.startswith("/dev/")]
        on_disk = [self.known.setdefault((File, glob), File(glob)) for glob in globs]
        return [*on_disk, *(piece for path in paths for piece in self.writes.get(path, ()))]

    def sources(self, word: str, limit: int = MAX_SCRIPTS) -> list[Place]:
        """The texts that a file may hold. Of a whole suite: those that name a provider and, near the command, one."""
        content, path = self.content_of(word), self.paths_of(word)[0]
        path = "" if word == "-" or path.startswith("/dev/") else path
        found = self.once((Place, path, *content), lambda: sources_of(content, path))
        kept = len(found) if len(found) <= limit else 1 if len(self.callers) <= SUITE_DEPTH else 0
        return found[:kept] + [each for each in found[kept:] if self.programs.named_in(each.text)]

    def write_to(self, word: str, output: Output) -> None:
        """One unknown name looks like any other, so it is taken for a file that is run only if it gets a script."""
        name, is_script = os.path.basename(word), any(isinstance(each, str) and each[:2] == "#!" for each in output[:1])
        is_file = word != "/dev/null" and name.strip(".") and (is_script or name.strip(UNKNOWN))
        for path in self.paths_of(word) if is_file else ():
            self.writes.setdefault(path, {}).update(dict.fromkeys(output))
            self.learn(path, (piece for piece in output if not isinstance(piece, Derived) or piece.text(False)))

    def change_folder(self, target: str) -> None:
        """Where the target is missing, the call may have made it, or may go on in the old folder."""
        paths = self.old_folders or self.folders if target == "-" else self.paths_of(target)
        paths = [each for path in paths for each in matches_of(self.widened(path))]
        present = [path for path in paths if os.path.isdir(path) or self.writes.get(path) == {}]
        self.old_folders = unique(self.old_folders + self.folders)[-MAX_VALUES:]
        self.folders = present or unique([*paths[-FREE_CHOICES:], *filter(os.path.isdir, self.folders)])

    def is_exempt(self, path: str, words: list[str]) -> bool:
        """The operator vouches for a file as it is on disk, not for what the call writes there."""
        return bool(path) and path not in self.writes and self.programs.exempts(path, words)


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
            files = [piece for word in self.arguments if is_run for piece in self.scope.content_of(word)]
            text = "\n".join([" ".join(self.arguments), *texts_of(self.input + files, is_run)])
            calls = written_calls(text, self.scope.programs)
            self.texts[is_run] = "".join(shell_text(call[:LEADING_WORDS]) + "\n" for call in calls)
        return self.texts[is_run]


def texts_of(output: Output, is_run: bool = False) -> list[str]:
    return [piece if isinstance(piece, str) else piece.text(is_run) for piece in output]


def sources_of(output: Output, path: str = "") -> list[Place]:
    """The texts in an output: each file once by itself, and the rest as one text of the given path."""
    matches = [match for piece in output if isinstance(piece, File) for match in matches_of(piece.path)]
    parts = map(os.path.split, filter(os.path.isfile, matches))
    files = unique(os.path.join(os.path.realpath(folder), name) for folder, name in parts)  # Links lead to one folder.
    rest = "".join(texts_of([piece for piece in output if not isinstance(piece, File)], is_run=True))
    return [source for source in (*(Place(file, read_text(file)) for file in files), Place(path, rest)) if source.text]


def read_text(path: str, limit: int = MAX_FILE_BYTES) -> str:
    """A file's text ends at its first NUL, so a program or an archive has next to none."""
    try:
        data = b"" if b"\0" in read_file(path, SNIFFED_BYTES)[0] else read_file(path, limit)[0]
    except OSError:
        return ""
    return decode(data.partition(b"\0")[0], "replace").replace("\r\n", "\n")


def matches_of(path: str) -> list[str]:
    """What a path matches on disk if it is a glob, or else the path."""
    if GLOB_CHARACTERS.isdisjoint(path) or os.path.exists(path):
        return [path]
    spellings = (path, path.replace("[", "[[]"))  # Brackets may be part of a folder's name.
    patterns = {each.replace("/**", "/*" * depth) for each in spellings for depth in range(MAX_GLOB_DEPTH + 1)}
    return sorted({match for pattern in patterns for match in __import__("glob").glob(pattern)}) or [path]


def folders_above(folder: str) -> list[str]:
    return [folder] if folder == os.path.dirname(folder) else [folder, *folders_above(os.path.dirname(folder))]


# === What is worth walking. Values and calls multiply: `capped` and `visit` keep those that may lead somewhere. =======

PART_BREAKS = str.maketrans(dict.fromkeys(BREAK + ";&|()[],=:'\"`", " "))
NAME = r"(?!.*\.\w+$)(\.*/|@|\d*-?)[a-z][\w./:-]*"  # Of a task, a folder or a program, unlike a flag or a data file.
is_plain = frozenset(WORD_BYTES.decode() + WORD_BYTES.decode().upper() + ":.-/=").issuperset


def parts_of(value: str) -> list[str]:
    return value.translate(PART_BREAKS).split()


def is_runnable(word: str, scope: Scope) -> bool:
    """Whether a word names a script, a runner of scripts or tasks, or a provider's package or image."""
    programs, name = scope.programs, program_name(word)
    if name.endswith(".sh") or programs.language_of(name) or any(map(word.count, ("/**/", *programs.carriers))):
        return True
    paths = scope.paths_of(word) if "/" in word and UNKNOWN not in name else []
    is_script = any(scope.writes.get(path) or read_text(path, SNIFFED_BYTES).startswith("#!") for path in paths)
    return is_script or (name != "." and getattr(programs.launcher(name), "runs", "") in ("script", "task"))


def essentials(value: str, scope: Scope) -> set[str]:
    """What makes a value worth a walk: each command in it that may reach a provider, by its first words."""
    setting = (len(scope.writes), *scope.folders)

    def find() -> Iterator[str]:
        for words in map(parts_of, re.split(r"[;&|()\n]", value)):
            for at, word in enumerate(words):
                following, before = words[at + 1 : at + 1 + LEADING_WORDS], words[at - 1 : at]
                may_start = BREAK in value or before in ([], ["."])
                if program_name(word) in scope.programs.gated:
                    yield " ".join([*before, word, *following, *HELP_WORDS.intersection(words)])
                elif may_start and scope.once((setting, word), partial(is_runnable, word, scope)):
                    yield " ".join([word, *filter(is_plain, following)])

    return scope.once((value, setting), lambda: set(find()))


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
    if len(values) <= (FREE_CHOICES if scope.is_exact() else 1) and sum(map(len, values)) <= MAX_BYTES:
        return values
    newest = [value for value in values[-MAX_VALUES:] if len(value) <= MAX_BYTES]
    plain = [value for value in newest if is_plain(value) and (scope.is_exact() or value in scope.literals)]
    by_essential = {essential: value for value in newest for essential in essentials(value, scope)}
    kept = [value for value in newest if value in plain or value in by_essential.values()]
    return values if kept == values else unique(any_part((each for each in values if each not in newest), scope) + kept)


def combinations(choices: list[list[Any]], unknown: Any) -> list[Any]:
    """Ways to pick one of each: all of them if they are few, or else each choice once with the others unknown."""
    if math.prod(map(len, choices)) <= max([MAX_VALUES, *map(len, choices)]):
        return list(itertools.product(*choices))
    vague = [choice[0] if len(choice) == 1 else unknown for choice in choices]
    return [[*vague[:at], pick, *vague[at + 1 :]] for at, choice in enumerate(choices) if choice[1:] for pick in choice]


def may_choose(words: list[str], scope: Scope) -> bool:
    are_names = all(word in scope.typed_words or re.fullmatch(NAME, word) for word in words)
    return are_names or bool(essentials(BREAK.join(["", *words]), scope))


def variants_of(choices: list[list[list[str]]], scope: Scope) -> list[list[list[str]]]:
    """The lists of fields that a command may have. Where they are many, only names and essentials vary."""
    if math.prod(map(len, choices)) > MAX_VALUES:
        choices = [[first, *(each for each in rest if may_choose(each, scope))] for first, *rest in choices]
    return combinations(choices, [ANY_WORDS])


def concatenations(choices: list[list[str]]) -> list[str]:
    if sum(map(len, choices)) == len(choices):  # Nearly always, there is nothing to choose.
        return ["".join(itertools.chain(*choices))]
    return unique(map("".join, combinations(choices, UNKNOWN)))


def visit(code: object, source: Place | None, words: list[str], scope: Scope, step: Callable[[Scope], object]) -> None:
    """Walk a function or a file's script, program or task, unless it is exempt, or was walked just like this before."""
    if source and scope.is_exempt(source.path, words):
        return
    arguments, is_recursive = BREAK.join(words) if is_new(code, words, scope) else ANY_WORDS, code in scope.callers
    setting = (scope.dry_format, scope.task_variables, *scope.folders, *sorted({*essentials_of(scope.input, scope)}))
    is_endless = is_recursive and (code, arguments, setting) not in scope.known  # Each round may have a new setting.
    done = scope.known.get(key := (code, arguments, None if is_endless else setting))
    if not done or (done.is_outdated(done.start) and not is_recursive):
        done = scope.known[key] = scope.inner(callers=(*scope.callers, code), arguments=[arguments], output=[])
        done.used, done.start = set(), len(scope.changes)
        if source and source.path:
            done.place, done.entry = source, scope.entry or [source.path, *(w for w in words[:1] if UNKNOWN not in w)]
        step(done)
        done.start = len(scope.changes) if source else done.start  # Only a function keeps its state between calls.
    scope.output += unique(done.output)
    scope.used |= done.used
    scope.folders = scope.folders if is_recursive else done.folders


def is_new(code: object, words: list[str], scope: Scope) -> bool:
    """The first few lists of arguments count, and later ones that bring something new. All others share one walk."""
    text, is_exact = BREAK.join(words), scope.is_exact() and code not in scope.callers
    lists, seen = scope.known.setdefault((visit, code), (set(), set()))
    if text not in lists and len(lists) >= (FREE_CHOICES if scope.is_exact() else 1):
        leading = words[: LEADING_WORDS if len(lists) < MAX_VALUES else 1]
        found = essentials(text, scope) | scope.typed_words.intersection(words)
        found.update(word for word in leading if is_exact and re.fullmatch(NAME, word))
        found.update(word for word in words if is_exact and word.partition(" ")[0] in scope.functions)
        if seen >= found:
            return False
        seen |= found
    lists.add(text)
    return True


# === The walk through segments. Whatever holds more commands hands them back to `walk_text` or `walk_words`. ==========


def gated_calls(call: ShellCall) -> list[Finding]:
    programs = Programs()
    findings = walk_call(call, programs) if HOOK in call.folder or worth_reading(call.command, programs) else []
    return sorted(findings, key=lambda finding: (finding.program != HOOK, not finding.is_certain_call))


def walk_call(call: ShellCall, programs: Programs) -> list[Finding]:
    scope = Scope(call.command, programs, folder := os.path.realpath(call.folder))
    scope.folders_met[next((each for each in folders_above(folder) if os.path.exists(f"{each}/.git")), folder)] = None
    try:
        import_for_walking()
        walk_text(call.command, scope.inner())
        for text, trap_scope in scope.traps:  # A trap sees what was set after it.
            walk_text(text, trap_scope)
    except ModuleNotFoundError:
        gate_past_limit(call.command, "bashlex is not installed for this Python", scope, is_unsearched=False)
    except RecursionError:  # Once the command is parsed, what is not walked yet may open anything.
        gate_past_limit(call.command, "it is past the limit of nesting", scope, is_unsearched=bool(scope.known))
    except Deadline:
        gate_past_limit(call.command, f"it is past the limit of {MAX_SECONDS} seconds", scope, is_unsearched=True)
    guard_folders([folder], scope)
    return scope.findings


def walk_text(text: str, scope: Scope, place: Place | None = None) -> None:
    if len(text) > MAX_BYTES:
        return gate_past_limit(text, TOO_LONG, scope, len(text.encode()) >= MAX_FILE_BYTES - SNIFFED_BYTES)
    walk_body(scope.once((text, place and (place.path, place.first_line)), lambda: read_segments(text, place)), scope)


def walk_body(segments: list[Segment], scope: Scope) -> None:
    for segment in segments:
        outer_input, outer_output, scope.place = scope.input, scope.output, segment.place or scope.place
        sinks = [sink for redirection in segment.redirections for sink in redirect(*redirection, scope)]
        scope.output = [] if sinks else outer_output
        SEGMENT_WALKERS[segment.kind](segment, scope)
        for target in sinks:
            scope.write_to(target, scope.output)
        scope.input, scope.output = scope.input if segment.name == "exec" else outer_input, outer_output


def redirect(descriptor: str, operator: str, target: Word, scope: Scope) -> list[str]:
    """Set a segment's input, to which every descriptor adds. Returns the files that its output goes to."""
    values, is_text = [value.replace(BREAK, " ") for value in values_of(target, scope)], operator.startswith("<<")
    guard_folders([] if is_text else values, scope)
    if not operator.startswith("<"):
        return [value for value in values if descriptor in ("", "1") and value not in ("1", "/dev/stdout")]
    pieces = [piece for value in values for piece in ([value + "\n"] if is_text else scope.content_of(value))]
    scope.input = [*scope.input, *pieces] if descriptor or operator == "<&" else pieces
    return []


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
    start, folders, arguments = len(scope.changes), scope.folders, scope.arguments
    walk_branch(loop, scope)
    scope.arguments = arguments if scope.arguments == arguments else shifted(scope.arguments, UNKNOWN, scope)
    if scope.is_outdated(start) or (scope.folders, scope.arguments) != (folders, arguments):
        walk_branch(loop, scope)


def walk_choice(choice: Segment, scope: Scope) -> None:
    """Walk the arms of a case or an if, but those that the arguments rule out."""
    ends, subject = [scope], values_of(choice.words[0], scope) if choice.words else []
    for arm in choice.body:
        walk_body(arm.condition, scope)
        outcomes = outcomes_of(subject, arm.words, scope) if subject else outcomes_of_test(arm.condition, scope)
        if True in outcomes:
            ends.append(walk_aside(arm.body, scope.inner()))
        if False not in outcomes:
            break
    scope.join(ends)


def outcomes_of(subject: list[str], words: list[Word], scope: Scope) -> set[bool]:
    """Whether a subject may match, and may not. Both hold unless it is, in a file, nothing but literal arguments."""
    patterns = [value for word in words for value in values_of(word, scope)]
    is_literal = scope.place and scope.literals.issuperset(subject) and len(patterns) == len(words)
    if not is_literal or UNKNOWN in "".join(subject + patterns) or any(char in "".join(patterns) for char in "(["):
        return {True, False}
    is_glob_match = any(fits(value.lower(), pattern.lower()) for value in subject for pattern in patterns)
    return {value in patterns for value in subject} | ({True} if is_glob_match else set())


def outcomes_of_test(condition: list[Segment], scope: Scope) -> set[bool]:
    """The same for the condition of an if, where only [ X = Y ] and [ X != Y ] are followed."""
    is_test = len(condition) == 1 and condition[0].name in ("[", "[[", "test")
    words = [word for word in condition[0].words[1:] if word != ["]"]] if is_test else []
    if len(words) != 3 or words[1] not in (["="], ["=="], ["!="]):
        return {True, False}
    return {outcome != (words[1] == ["!="]) for outcome in outcomes_of(values_of(words[0], scope), words[2:], scope)}


def walk_definition(function: Segment, scope: Scope) -> None:
    """In a file, a function counts once it is reached. In the command itself, it counts at once."""
    scope.functions[function.name] = unique([*scope.functions.get(function.name, []), function])
    scope.learn(function.name, [function])
    if not scope.place:
        walk_function(function.name, [ANY_WORDS], scope.inner(output=[]))


def walk_function(name: str, arguments: list[str], scope: Scope) -> None:
    """Where several files define a name, as with main, a file means its own."""
    scope.use(name)
    functions = scope.functions.get(name, [])
    own = [each for each in functions if each.place and scope.place and each.place.path == scope.place.path]
    for function in own or functions:
        visit(function, None, arguments, scope, partial(walk_function_body, function))


def walk_function_body(function: Segment, scope: Scope) -> None:
    scope.frames = [*scope.frames, {}]
    (walk_body if scope.place else walk_aside)(function.body, scope)  # In the command itself, nothing may call it.
    scope.used.difference_update(scope.frames[-1])


def walk_command(command: Segment, scope: Scope) -> None:
    """Walk a simple command, once for each list of words that it may expand to."""
    first = command.name
    if scope.place and first in scope.programs.data["idle"] and not (first in scope.functions or command.assignments):
        parts = itertools.chain(*command.words)  # A third of all commands are tests: their variables stay unread.
        values_of([part for part in parts if isinstance(part, Expansion) and (part.body or part.operand)], scope)
        return
    scope.feeds_shell = first in ("eval", "sh", "bash", "zsh", "ssh")
    choices = [fields_of(word, scope) for word in command.words]
    names = [walk_assignment(word, array, first, scope) for word, array in command.assignments]
    if not command.words:
        scope.output += [] if command.assignments else scope.input  # $(< file) prints the file.
    elif len(variants := variants_of(choices, scope)) == 1:
        invoke(words_of(command, variants[0], scope), scope)
    else:
        scope.join([invoke(words_of(command, variant, scope), scope.inner()) for variant in variants])
    for name in names if first not in ("", *DECLARATIONS) else ():  # They held for this command alone.
        scope.assign(name, scope.usual(name, ""))
        scope.learn(name, [""])


def invoke(words: list[str], scope: Scope) -> Scope:
    guard_folders(words, scope)
    name, *arguments = list(itertools.dropwhile(ANY_WORDS.__eq__, words)) or [UNKNOWN]
    is_computed = UNKNOWN in name and name.strip(UNKNOWN) and "=" not in name
    for function in fnmatch.filter(scope.functions, name.replace(UNKNOWN, "*")) if is_computed else [name]:
        walk_function(function, arguments, scope)
    walk_words([name, *arguments], scope)
    scope.frames[0]["_"] = [name, *arguments][-1:]
    return scope


def walk_unreadable(segment: Segment, scope: Scope) -> None:
    """In bad syntax, walk each stretch where a command may start, as if it had no quotes and asked for no help."""
    plain = re.sub(r"\$\{?\w+\}?", UNKNOWN, re.sub(r"\\\n|['\"\\]", "", segment.name))
    for words in [*map(str.split, re.split(r"[;&|(){}`\n]", plain)), *written_calls(segment.name, scope.programs)]:
        invoke([word for word in words if word not in HELP_WORDS | KEYWORDS], scope.inner(doubt="bad syntax"))


SEGMENT_WALKERS: dict[str, Callable[[Segment, Scope], object]] = {
    "command": walk_command,
    "group": lambda group, scope: walk_body(group.body, scope),  # Surely runs.
    "branch": walk_branch,  # May run.
    "pipeline": walk_pipeline,  # A subshell is one of a single stage.
    "loop": walk_loop,
    "choice": walk_choice,  # Its body is the arms of a case or an if.
    "function": walk_definition,
    "unreadable": walk_unreadable,
}


# === Expansion. Takes a word, walks its substitutions, and gives each text or list of fields that it may be. ==========

BLANKS_TO_BREAKS = str.maketrans(" \t\n", BREAK * 3)


def words_of(command: Segment, variant: list[list[str]], scope: Scope) -> list[str]:
    """A command's words. After a provider's name, an expansion that could pass for help, or hide a --, is marked."""
    if HELP_WORDS.isdisjoint(words := list(itertools.chain(*variant))):
        return words
    words = []
    for word, fields in zip(command.words, variant):
        expansions = [part for part in word if isinstance(part, Expansion)]
        is_doubtful = any(not part.quoted or (HELP_WORDS & {*fields} and not part.is_list) for part in expansions)
        words += [ANY_WORDS, *fields] if is_doubtful and scope.programs.named_in(" ".join(words)) else fields
    return words


def fields_of(word: Word, scope: Scope) -> list[list[str]]:
    if len(word) == 1 and isinstance(word[0], str):
        return [word[0].split(BREAK)]
    is_bare = any(isinstance(part, Expansion) and not part.quoted for part in word)
    is_list = any(isinstance(part, Expansion) and part.is_list for part in word)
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
            scope.write_to(path := f"/dev/null/{id(expansion)}", output)
        return [path] if expansion.name == "<(" else printed_values(output, scope)
    operator, operands = expansion.operator, values_of(expansion.operand, scope)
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
    name = expansion.name
    if expansion.is_list or "*" in (name, expansion.index):
        values = scope.arguments if name in ("@", "*") else scope.values(name)
        count = str(int(edit[1:]) - 1) if name in ("@", "*") and edit[1:].isdecimal() else UNKNOWN
        values = shifted(values, count, scope) if edit else values
        return values if expansion.is_list else [value.replace(BREAK, " ") for value in values]
    if name in ("0", "BASH_SOURCE"):
        values = [scope.place.path] if scope.place and name != "0" else [scope.script]
    elif name.isdecimal():
        values = [value.partition(BREAK)[0] for value in shifted(scope.arguments, str(int(name) - 1), scope)]
    else:
        values = scope.folders if name == "PWD" else scope.values(name)
    scope.literals.update(values if name.isdecimal() or name == "BASH_SOURCE" else ())
    values = BREAK.join(values).split(BREAK) if expansion.index else values
    cuts = [part for value in values if edit for part in (*os.path.split(value), *parts_of(value)[:MAX_VALUES])]
    return capped([*filter(None, cuts), UNKNOWN, *values], scope) if edit else values


def shifted(values: list[str], count: str, scope: Scope) -> list[str]:
    """Lists of words without their first few. A count that is not literal may be any."""
    lists = [value.split(BREAK) for value in values]
    if count.isdecimal() and not any(ANY_WORDS in words[: int(count)] for words in lists):
        return [BREAK.join(words[int(count) :]) for words in lists]
    return capped([BREAK.join(words[at:]) for words in lists for at in range(len(words), -1, -1)], scope)


def walk_assignment(word: Word, array: list[Word] | None, program: str, scope: Scope) -> str:
    texts = [value.replace(BREAK, " ") for value in values_of(word, scope)]
    target, values = texts[0].partition("=")[0], [text.partition("=")[2] for text in texts]
    name, _, key = target.rstrip("+]").partition("[")
    if array is not None:
        variants = combinations([fields_of(element, scope) for element in array], [ANY_WORDS])
        values = [BREAK.join(itertools.chain(*variant)) for variant in variants]
    guard_folders(values, scope)
    if target.endswith("+"):
        values = concatenations([[old + BREAK if old and array else old for old in scope.values(name)], values])
    if program in LOCAL_DECLARATIONS:
        scope.frames[-1].setdefault(name, [])
    elif program:  # What is handed on to other processes may choose what they do.
        scope.learn(name, (each for each in values if re.fullmatch(NAME, each)))
    scope.assign(name, values + any_part([key, *values], scope) if key or "]=" in values[0] else values)
    return name


# === Programs. Takes a command's words, and hands them to the gate, a builtin, a script or a launcher. ================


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
    sources, tool = scope.sources(word) if "/" in word else [], Tool(name, arguments, scope)
    for source in sources:
        walk_executable(source, arguments, scope)
    printed = [] if sources else TOOLS.get(name, Tool.other)(tool) or []
    if launcher := programs.launcher(name):
        return walk_launcher(launcher, arguments, printed, scope)
    scope.output += printed
    if not (sources or name in TOOLS or name in scope.functions or tool.is_in("data_only")):
        # A program with no row may run a call that is written out among its arguments, or a function that they name.
        gate_arguments(arguments, scope)
        for at, argument in enumerate(arguments):
            if argument in scope.functions and not tool.is_in("everyday"):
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

    def is_in(self, section: str) -> bool:
        return not {self.name, " ".join([self.name, *self.arguments[:1]])}.isdisjoint(self.scope.programs.data[section])

    def other(self) -> Output:
        if self.is_in("copiers"):
            self.copy()
        for word in self.operands if self.name == "tee" or self.is_in("folder_makers") else ():
            self.scope.write_to(word, self.scope.input if self.name == "tee" else [])
        if self.is_in("lookups"):
            return [word + "\n" for word in self.operands]
        if not self.is_in("filters"):
            return [Derived(self.arguments, self.scope)]
        files = self.operands if self.name == "cat" or not self.scope.input else []  # The 5 of head -n 5 is no file.
        output = [piece for word in files or ["-"] for piece in self.scope.content_of(word)]
        return output if self.name == "cat" else unique([*output, UNKNOWN + "\n"])

    def copy(self) -> None:
        """The target may be a file or a folder, here or on another machine (HOST:PATH)."""
        remote = [at for at, word in enumerate(self.operands) if at and ":" in word]  # Options' values may follow it.
        *sources, target = (self.operands[: remote[-1] + 1] if remote else self.operands) or [""]
        for source in sources:
            for path in self.scope.paths_of(source) if ":" in target or target.startswith(UNKNOWN) else ():
                self.scope.sent.setdefault(path, set()).add(re.split("[:/]", target)[-1])
            for path in (os.path.join(target, os.path.basename(source)), target) if UNKNOWN not in target else ():
                self.scope.write_to(path, self.scope.content_of(source))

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
            if "-f" in self.arguments:
                walk_function(name, [ANY_WORDS], self.scope.inner())
            elif equals and self.name == "alias" and UNKNOWN not in name:
                walk_text(f'{name}() {{ {value} "$@"\n}}', self.scope)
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
        *heads, tail = re.split(r"%[-+ #.\d]*[a-zA-Z]", unescape(template).replace("%%", BREAK))
        is_quoted = "%q" in template and "%s" not in template
        values = [shell_text([each]) if is_quoted else unescape(each) if "%b" in template else each for each in values]
        rounds = [values[at : at + len(heads)] for at in range(0, len(values), len(heads))] if heads else []
        text = "".join("".join(map(str.__add__, heads, each + [""] * len(heads))) + tail for each in rounds or [[]])
        self.scope.assign(variable, [text] if variable else [])
        return [] if variable else [text.replace(BREAK, "%")]

    def find(self) -> Output:
        """What find prints for -name, or else for -type, as a glob. A search of the system would take too long."""
        names = values_after(("-name", "-iname"), self.arguments) or (["*"] if "-type" in self.arguments else [])
        top = self.arguments[0] if self.arguments[:1] == self.operands[:1] != [] else "."
        path = self.scope.paths_of(top)[0]
        is_system = path not in self.scope.folders_met and (path.count("/") < 2 or path == os.path.expanduser("~"))
        return [(UNKNOWN + "/" + name if is_system else os.path.join(top, "**", name)) + "\n" for name in names]


TOOLS: dict[str, Callable[[Tool], Output | None]] = {
    **{name: getattr(Tool, name) for name in ("shift", "set", "echo", "printf", "find")},
    "dirname": lambda tool: [os.path.dirname(each) or (UNKNOWN if UNKNOWN in each else ".") for each in tool.operands],
    **dict.fromkeys((*DECLARATIONS, "alias"), Tool.declare),
    **dict.fromkeys(("read", "mapfile", "readarray", "getopts"), Tool.read),
    **dict.fromkeys(("cd", "pushd"), lambda tool: tool.scope.change_folder([*tool.operands, "~"][0])),
    "popd": lambda tool: tool.scope.change_folder("-"),
    "pwd": lambda tool: list(tool.scope.folders),
    "mktemp": lambda tool: [f"/dev/null/{id(tool.scope.place) if tool.scope.place else len(tool.scope.writes)}"],
}


# === Launchers. Takes a launcher's row and arguments, and walks its command in the way that `runs` names. =============


def walk_launcher(row: Launcher, arguments: list[str], printed: Output, scope: Scope) -> None:
    if row.rewrites and arguments:
        arguments = rewritten(BREAK.join(arguments), row.rewrites).split(BREAK)
    feed = [piece for word in values_after(row.item_files, arguments) for piece in scope.content_of(word)]
    feed += printed if row.items == "output" else scope.input if row.items else []
    (arguments, *lists), count = split_at(arguments, row.item_lists), len(scope.output)
    items = capped([*itertools.chain(*lists), *"\n".join(texts_of(feed)).split("\n")], scope)
    for launch in (each for words in split_at(arguments, row.separators) for each in launches(row, words, {}, scope)):
        for item in list(filter(None, items)) or [UNKNOWN]:
            (launch.with_item(item) if row.items else launch).walk()
    scope.output += [] if row.same_shell or scope.output[count:] else printed


def split_at(words: list[str], separators: Container[str]) -> list[list[str]]:
    cuts = [-1, *(at for at, word in enumerate(words) if word in separators), len(words)]
    return [words[start + 1 : end] for start, end in zip(cuts, cuts[1:])]


def launches(row: Launcher, words: list[str], given: Bindings, scope: Scope) -> list[Launch]:
    """Every reading of a launcher's arguments. A word after an unknown option may be its value, and an unknown word may
    be options (`ssh $OPTIONS host aws`, `ssh $HOST which aws`), so each is tried both as an operand and as none."""
    programs, is_shell = scope.programs, "inline" in row.fields
    roles = scope.once((Launcher, row.name), lambda: programs.roles(row.name))
    needed = row.operands if isinstance(row.operands, int) else len(words)
    options, operands, found = {**given}, list[str](), list[Launch]()
    sure, at, in_doubt = 0, 0, False
    while at < len(words):
        word = words[at]
        if word in roles or (len(word) > 1 and word[0] in ("-+" if is_shell else "-")):
            role, at = read_option(words, at, roles, options)
            if role == "inert" and not in_doubt:
                return found
            if role in ("module", "split") or (word == "--" and (role == "command" or is_shell)):
                break
            needed, sure = (len(operands), len(operands)) if role == "command" else (needed, sure)
            in_doubt = role == "unknown"
            continue
        at += 1
        if not sure and (subcommand := programs.launcher(f"{row.name} {word}")):
            return found + launches(subcommand, words[at:], options, scope)
        in_doubt = in_doubt or (word == ANY_WORDS and "".join(words[at : at + 1]) not in programs.data["everyday"])
        if len(operands) >= needed:
            found.append(Launch(row, {**options}, [*operands], words[at - 1 :], scope))
            if sure >= needed and not in_doubt:
                return found
        operands.append(word)
        sure, in_doubt = sure if in_doubt else sure + 1, False
    return [*found, Launch(row, options, operands, words[at:], scope)]


def read_option(words: list[str], at: int, roles: dict[str, str], options: Bindings) -> tuple[str, int]:
    """Add the options in one word to those by role. Returns the role that decides what follows, and where that is."""
    word, decisive = words[at], "switch"
    name, equals, value = (word, "", "") if word in roles else word.partition("=")
    letters = ((word[0] + letter, word[after:]) for after, letter in enumerate(word[1:], 2) if letter.isalpha())
    for option, rest in [(name, value)] if name in roles or word.startswith("--") else letters:
        role = roles.get(option, "switch" if equals and word[1] == "-" else "unknown")
        if role in ("value", "inert", "lookup", "dry") and (decisive == "unknown" or (equals and role != "value")):
            continue  # The letter may be part of an unknown option's value, or a value may undo the option.
        if role in VALUED:
            options[role] = [*options.get(role, ()), rest if rest or equals else "".join(words[at + 1 : at + 2])]
            return decisive if decisive == "unknown" else role, at + (1 if rest or equals else 2)
        options.setdefault(role, [])
        decisive = role if role == "command" or (role in ("inert", "unknown") and decisive == "switch") else decisive
    return decisive, at + 1


class Launch:
    """One reading of a launcher's arguments: its options by role, its operands, and the words of its command."""

    def __init__(self, row: Launcher, options: Bindings, operands: list[str], words: list[str], scope: Scope) -> None:
        self.row, self.options, self.operands, self.words, self.outer = row, options, operands, words, scope

    def last(self, role: str) -> str:
        return "".join(self.options.get(role, [])[-1:])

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
            scope.change_folder(folder)
        for key, value in itertools.product(row.text_keys, options.get("value", ())):
            if value.lower().startswith(key.lower()):
                walk_text(value[len(key) :].lstrip("= "), self.outer.spawn())
        for text in options.get("text", ()):
            walk_text(text, scope)
        is_code_first = row.runs == "code" and options.keys().isdisjoint(("code", "file"))  # As in awk.
        for text in self.words[:1] if is_code_first else options.get("code", ()):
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
        return self.as_words() if self.words[1:] or is_plain(self.words[0]) else self.as_text()

    def as_each(self) -> None:
        for text in self.words:
            walk_text(text, self.scope.inner())

    def as_keys(self) -> None:
        walk_text(unescape("".join(str(self.row.keys.get(word, word)) for word in self.words)), self.scope)

    def as_split(self) -> None:
        walk_text(f"{self.row.name} {self.last('split')} {shell_text(self.words)}", self.scope)

    def as_trap(self) -> None:
        self.scope.traps.append((self.words[0], self.scope.inner()))

    def as_script(self) -> None:
        scope, is_sourced, (first, *rest) = self.scope, self.row.same_shell, self.words or [""]
        if "inline" in self.options:
            return walk_text(first, scope.inner(script="".join(rest[:1]) or "sh", arguments=[BREAK.join(rest[1:])]))
        if "interactive" in self.options:
            return self.walk_input()
        # Some providers are shell scripts. A sourced file of such a name is somebody's settings.
        sources = [] if not is_sourced and gate(program_name(first), rest, scope) else scope.sources(first)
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
        self.walk_files(self.options.get("file", []), self.words)

    def walk_files(self, paths: list[str], arguments: list[str]) -> None:
        for source in (source for path in paths for source in self.scope.sources(path)):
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
        """Where package.json has no script of the name, pnpm and its like start a program."""
        row, scope = self.row, self.scope
        words = self.operands + self.words if row.operands == "any" else self.words
        given = {word.partition("=")[0]: [word.partition("=")[2]] for word in words if is_assignment(word)}
        scope.export(given)
        scope.dry_format = row.format if "dry" in self.options else scope.dry_format
        calls = [[word for word in itertools.dropwhile(is_assignment, words) if word != "--"] or [""]]
        if "tasks" in row.fields:
            goals = row.tasks or [word.partition(" ")[0] for word in self.operands if not is_assignment(word)] or [""]
            calls = [[goal, *(words if row.tasks else self.words)] for goal in goals]
        wanted = self.options.get("workspace") or (["*"] if "workspaces" in self.options else [])
        folders = workspace_folders(wanted, scope) if wanted else scope.folders
        outlines = [outline_of(self, given, folder) for folder in folders]
        for outline, call in itertools.product(outlines, calls):
            walk_goal(outline, call, {}, scope.inner(folders=outline.scope.folders))
        is_task = row.format != "package.json" or any(each.names_of(calls[0][0]) for each in outlines)
        if self.words and row.operands != "any" and not is_task:
            self.as_words()


# === Task files -> outlines. The patterns of a `TaskFormat` cut a file into `Statement`s, which fill an `Outline`. ====

STRING = r"""(?s:\"\"\"(?:\\.|[^\\])*?\"\"\"|'''.*?'''|"(?:\\.|[^"\\])*"|'(?:[^']|'')*')"""
FLOW_ITEM = r"#.*|(?P<end>})|(?P<text>STRING|[^\s,=\[\]{}][^,=\[\]{}]*?)(?:(?P<colon> *=|:\s)|(?=\s*[,\]}]))"
TERM = rf"([+/]?)\s*(?:({STRING})|`+([^`]+)`+|(?:\w*\.)*(\w[\w-]*))"  # What joins it on; a string, command or name.
ROUND = r"\([^()]*(?:" * MAX_BRACKETS + r"\([^()]*\)" + r"[^()]*)*\)" * MAX_BRACKETS
CURLY = r"\{[^{}]*(?:" * MAX_BRACKETS + r"\{[^{}]*\}" + r"[^{}]*)*\}" * MAX_BRACKETS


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
    names = NO_NAMES  # No group: its tasks. Very many, such as a program's objects, are walked as one.

    def __init__(self, place: Place, **groups: str) -> None:
        vars(self).update(groups)
        self.place, self.home, self.prefix = place, "", ""  # The folder where its task runs, and its task's namespace.


def keyed_strings(match: re.Match[str], keys: list[tuple[int, str]]) -> Iterator[tuple[str, int]]:
    """Each string of a YAML or TOML entry behind its keys (tasks > up > cmds = az vm start), and where it starts."""
    table, key, scalar = (match.groupdict().get(name) or "" for name in ("table", "key", "scalar"))
    is_toml = "table" in match.re.groupindex  # There, indentation means nothing and a dot parts keys.
    column = (-1 if table else 0) if is_toml else match.start("key" if key else "scalar") - match.start()
    names = re.findall(rf"{STRING}|[^.\s]+", table or key) if is_toml else [key]
    keys[:] = [each for each in keys if each[0] < column] + [(column, name.strip("'\"")) for name in names if name]
    path, inner_key, is_flow = " > ".join(name for _, name in keys), "", scalar.startswith(("[", "{"))
    yield f"{path} = {'' if is_flow else string_value(scalar)}", match.start()
    for item in re.finditer(FLOW_ITEM.replace("STRING", STRING), scalar) if is_flow else ():
        if item["end"] or item["colon"]:
            inner_key = f" > {string_value(item['text'])}" if item["colon"] else ""
        elif item["text"]:
            yield f"{path}{inner_key} = {string_value(item['text'])}", match.start("scalar") + item.start()


def string_value(scalar: str) -> str:
    """A string of YAML, TOML or just without its quotes, and with its lines folded where YAML folds them."""
    if quoted := re.match(STRING, scalar):
        is_triple = scalar.startswith(("'''", '"""'))
        text = quoted[0][3:-3] if is_triple else re.sub(r"(?<!\\)\n\s*", " ", quoted[0][1:-1]).replace("''", "'")
        return unescape(re.sub(r"(?<!\\)\\\n\s*", "", text)) if scalar[0] == '"' else text
    text = scalar.partition("\n")[2] if scalar.startswith((">", "|")) else re.sub(r"\s#.*", "", scalar)
    return "\n" + text if scalar.startswith("|") else re.sub(r"(?<!\n)\n +", " ", text).strip()


class Outline:
    def __init__(self, format: TaskFormat, given: Bindings, scope: Scope) -> None:
        self.format, self.given, self.scope = format, given, scope
        self.reference = format.reference.replace("ROUND", ROUND).replace("CURLY", CURLY)
        self.including: list[Place] = []
        self.tasks: dict[str, list[Statement]] = {}
        self.patterns: list[str] = []  # Those of their names that have a wildcard.
        self.aliases: dict[str, str] = {}  # A namespace, or "" for the file itself, is an alias of its default task.
        self.definitions: dict[str, list[Statement]] = {}
        self.filled: Bindings = {}  # The variables that are worked out.
        self.fixed: dict[Statement, list[str]] = {}  # What each eager definition gave.
        self.goals: set[object] = set()  # A run makes each only once.
        self.task_names = {"CLI_ARGS", "MATCH", *"@*<^123456789"}  # Their values differ from task to task...
        self.task_uses = 0  # ...so a variable that uses one is not kept in `filled`.

    def read(self, options: Bindings) -> None:
        """Read the files that the options name, or else those that the runner finds from its working directory."""
        scope, search, folder = self.scope, self.format.search, self.scope.folders[0]
        for path in [word if word == "-" else scope.paths_of(word)[0] for word in options.get("file", ())]:
            if search != "here" and path != "-" and "folder" not in options:
                scope.folders = [path if os.path.isdir(path) else os.path.dirname(path)]
            self.include([path], scope.folders[0])
        for above in [] if "file" in options else [folder] if search == "here" else folders_above(folder):
            paths, scope.folders = [os.path.join(above, name) for name in self.format.files], [above]
            self.include(paths, above)
            if search == "nearest" and (self.tasks or any(map(os.path.exists, paths))):
                break

    def include(self, paths: Iterable[str], folder: str, namespace: str = "") -> None:
        """Add files, whose tasks run in the given folder. A folder stands for the files of the format in it."""
        read, once = self.statements if self.format.meanings else self.package_statements, self.scope.once
        for path in paths:
            if os.path.isdir(path) and self.format.file_needs:
                self.add(self.file_statements(path), folder, namespace)
            elif os.path.isdir(path):
                self.include([f"{path}/{name}" for name in self.format.files], folder, namespace)
            for source in self.scope.sources(path, limit=sys.maxsize):
                if source not in self.including and not self.scope.is_exempt(source.path, []):
                    self.including.append(source)
                    self.add(once((source, folder, namespace), partial(list, read(source))), folder, namespace)
                    self.including.pop()

    def statements(self, source: Place) -> Iterator[Statement]:
        meanings, place = [re.compile(pattern, re.DOTALL) for pattern in self.format.meanings], Place("", "")
        keys: list[tuple[int, str]] = []  # The keys that are open, each with its column.
        for match in re.finditer("|".join(self.format.statement).replace("STRING", STRING), source.text, re.MULTILINE):
            for text, at in keyed_strings(match, keys) if match.lastgroup else [(match[0], match.start())]:
                place = Place(source.path, "", place.first_line + source.text.count("\n", place.offset, at), at)
                if meaning := next(filter(None, (pattern.match(text) for pattern in meanings)), None):
                    yield Statement(place, **meaning.groupdict(""))

    def package_statements(self, source: Place) -> Iterator[Statement]:
        """The scripts of a package.json, each of which needs its pre and post script."""
        try:
            for name, script in json_object(source.text)["scripts"].items():
                place = source.moved(source.text.find(f'"{name}"', source.text.find('"scripts"')))
                yield Statement(place, task=name, run=clean(str(script)), needs=f"pre{name} post{name}")
        except (BadJson, KeyError, AttributeError):
            pass  # Nothing runs from such a file.

    def file_statements(self, folder: str) -> Iterator[Statement]:
        """The tasks that are the files below a folder. A file's subfolders are part of its name."""
        for source in sources_of([File(os.path.join(folder, "**"))]):
            name = os.path.relpath(source.path, folder).replace("/", ":").removesuffix(":_default")
            needs = " ".join(parts_of(" ".join(re.findall(self.format.file_needs, source.text))))
            yield Statement(source, task=f"{name} {name.partition('.')[0]}", run=shell_text([source.path]), needs=needs)

    def add(self, statements: Iterable[Statement], folder: str, namespace: str) -> None:
        """Only make, which stays in its folder, includes a file before it reads on."""
        names, conditionals = NO_NAMES, 0
        for each in sorted(statements, key=lambda each: self.format.search != "here" and bool(each.include)):
            folder = folder if each.task or not each.folder else os.path.normpath(os.path.join(folder, each.folder))
            each.home, each.prefix = folder, namespace
            conditionals += 1 if each.opens else -1 if each.closes else 0
            names = each.names = self.declare(each) if each.task else names
            for name in names if each.task or each.run else ():
                self.tasks.setdefault(name, []).append(each)
            if (each.name or each.eager) and not each.task:
                self.add_variable(each, may_stay_empty=conditionals > 0 and not each.appends)
            elif each.include:
                self.add_includes(each)
            if each.default:
                self.aliases[namespace.rstrip(":")] = namespace + "".join(self.words(each.default)[:1])

    def add_includes(self, statement: Statement) -> None:
        """A path counts from the working directory, or from the file that includes it."""
        namespace = f"{statement.prefix}{statement.namespace}:" if statement.namespace else statement.prefix
        for word in self.words(statement.include):
            bases = [""] if word[0] == UNKNOWN else [statement.home, os.path.dirname(statement.place.path)]
            paths = [os.path.join(base, word + end) for base in bases for end in self.format.include_ends or [""]]
            self.include(unique(paths), statement.home, namespace)

    def declare(self, header: Statement) -> list[str]:
        """Returns the names of the header's tasks. One of a folder further up yields to a nearer one of its name."""
        names = [header.prefix + name for name in self.words(header.task) if name.strip(UNKNOWN)]
        for name in [header.prefix + self.format.default] if self.format.default else names:
            if not (name.startswith(".") or "%" in name or header.alias):
                self.aliases.setdefault(header.prefix.rstrip(":"), name)
        self.aliases.update({header.prefix + alias: name for alias in header.alias.split() for name in names})
        self.patterns += [name for name in names if ("%" in name or "*" in name) and name not in self.tasks]
        self.task_names.add(header.name)
        return [name for name in names if self.tasks.get(name, [header])[0].home == header.home]

    def names_of(self, goal: str) -> list[str]:
        """The tasks that a goal asks for: its own, those that it fits as a glob, and else patterns that fit it."""
        goal = self.aliases.get(goal, goal)
        names = [goal] if goal in self.tasks else []
        if not names and goal.strip(UNKNOWN) and "*" in (glob := goal.replace(UNKNOWN, "*")):
            names = fnmatch.filter(self.tasks, glob)
        if goal and not any(each.run for name in names for each in self.tasks[name]):
            names += [name for name in self.patterns if fits(goal, name.replace("%", "*"))]
        if not names and self.format.any_namespace:
            names = [name for name in self.tasks if name.endswith(":" + goal.rpartition(":")[2])]
        return names

    # Variables. `bound` holds those of one task, or of one call of a function.

    def add_variable(self, definition: Statement, may_stay_empty: bool) -> None:
        name = definition.name
        self.definitions.setdefault(name, [Statement(definition.place)] if may_stay_empty else []).append(definition)
        self.filled.pop(name, None)
        self.scope.use(name if definition.exported else "")
        if (definition.eager or definition.exported) and name not in self.given:
            used, self.scope.used = self.scope.used, self.scope.used if name else set()  # A condition chooses nothing.
            self.fixed[definition], self.scope.used = self.define(definition, {}), used
            self.scope.assign(name, self.fixed[definition] if definition.exported else [])

    def words(self, text: str, bound: Bindings | None = None) -> list[str]:
        return unique(" ".join(self.fill(text, bound or {})).split())

    def fill(self, text: str, bound: Bindings) -> list[str]:
        if not self.format.reference or ("$" not in text and "{" not in text):
            return [text]
        evaluate = self.evaluate_make if self.format.name == "make" else self.evaluate_expression
        pieces = re.split(self.reference, rewritten(text, self.format.rewrites) if "{" in text else text)
        choices = [unique(evaluate(each[1:-1] or each, bound)) if at % 2 else [each] for at, each in enumerate(pieces)]
        return concatenations(choices)

    def values(self, name: str, bound: Bindings) -> list[str]:
        outer = self.scope.values(name)
        self.task_uses += 1 if name in bound or name in self.task_names else 0
        if known := self.given.get(name) or bound.get(name) or self.filled.get(name):
            return known
        uses, tail, scope = self.task_uses, "", self.scope
        chosen = scope.typed_words.union(each for each in scope.frame_of(name).get(name, ()) if is_plain(each))
        values = [each for each in outer if each in chosen or essentials(each, scope)]
        built_in = [value for text in self.format.variables.get(name, ()) for value in self.fill(text, bound)]
        for definition in self.definitions.get(name, ()):
            self.filled[name] = values or [""]  # What it stands for within its own definition.
            new = self.fixed.get(definition) or self.define(definition, bound)
            values, tail = (values, " ".join([tail, *new])) if definition.appends else (values + new, tail)
        values = values if name in self.definitions and values else built_in or outer
        self.filled[name] = capped([self.shortened(each + tail) for each in values], scope)
        return self.filled[name] if uses == self.task_uses else self.filled.pop(name)

    def shortened(self, value: str) -> str:
        """Of a long list of files, one with each suffix stands for the rest. Scripts and bare names all stay."""
        is_list = len(value) > MAX_LIST_BYTES and "\n" not in value and not self.scope.programs.named_in(value)
        kinds = {re.sub(r".*\.(?!(sh|py|js|ts)$)", "", word): word for word in (value.split() if is_list else ())}
        return " ".join(kinds.values()) or value

    def define(self, definition: Statement, bound: Bindings) -> list[str]:
        outer_place, self.scope.place = self.scope.place, definition.place
        text = "{{" + definition.expression + "}}" if definition.expression else definition.value.replace("\\\n", " ")
        values = self.fill(definition.command or text.strip(), bound)
        values, self.scope.place = self.substitute(values) if definition.command else values, outer_place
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
            name, *edit = re.split(r"[:=](?![^({]*[)}])", inside, maxsplit=2)  # $(NAME:OLD=NEW)
            values = [value for each in self.fill(name, bound) for value in self.values(each, bound)]
            return [replaced(value, *(self.fill(each, bound)[0] for each in edit)) for value in values]
        if function == "shell":
            return self.substitute(self.fill(rest, bound))
        arguments = re.findall(rf",((?:{ROUND}|{CURLY}|[^,])*)", "," + rest)
        if function == "foreach" and arguments[2:]:
            words = self.words(arguments[1], bound) or [UNKNOWN]
            return [" ".join(self.fill(",".join(arguments[2:]), {**bound, arguments[0].strip(): words}))]
        choices = [self.fill(argument, bound) for argument in arguments]
        name = choices.pop(0)[0].strip() if function == "call" else function + "()"
        return self.values(name, {**bound, **{str(number): each for number, each in enumerate(choices, 1)}})

    def evaluate_expression(self, inside: str, bound: Bindings) -> list[str]:
        """What {{inside}} may yield: any of its strings, commands and variables, joined where + or / joins them."""
        terms: list[list[list[str]]] = []
        for glue, string, command, name in re.findall(TERM, inside):
            values = self.values(name, bound) if name else [string_value(string) or command]
            values = self.substitute(values) if command else values
            terms.append([*terms.pop(), [glue.strip("+")], values] if glue and terms else [values])
        return unique(value for term in terms for value in concatenations(term)) or [UNKNOWN]


def replaced(text: str, old: str = "", new: str = "") -> str:
    """Each word of the text with make's pattern replaced. One with no % stands for a word's end."""
    old, new = (old, new) if "%" in old else ("%" + old, "%" + new)
    pattern = r"(?<!\S)" + re.escape(old).replace("%", r"(\S+)", 1) + r"(?!\S)"
    return text if old == new else re.sub(pattern, lambda match: new.replace("%", match[1]), text)


# === Tasks. Takes a goal, and walks the lines of the tasks that it reaches. No runner is ever asked. ==================

PARAMETER = rf"([+*]?)\$?([\w-]+)(?: *= *({STRING}|`[^`]*`|[\w-]*\(.*?\)+|\S+))?"  # Takes all; name; default.


def outline_of(launch: Launch, given: Bindings, folder: str) -> Outline:
    """An outline for one run. Its files are read again only if something that was used in reading has changed."""
    scope = launch.scope.inner(folders=[folder], used=set())
    format = TaskFormat(launch.row.format, scope.programs.data["task_formats"][launch.row.format])
    key = (Outline, format.name, folder, *launch.options.get("file", ()), scope.dry_format, *scope.input)
    read: Any = scope.known.get(key)
    is_same = read and all(given.get(name) == read.given.get(name) for name in read.scope.used)
    if not is_same or read.scope.is_outdated(read.scope.start):
        read = scope.known[key] = Outline(format, given, scope)
        read.read(launch.options)
        scope.start = len(scope.changes)
    outline = Outline(format, given, scope.inner(folders=read.scope.folders))
    vars(outline).update(vars(read), given=given, filled={}, goals=set(), scope=outline.scope)
    return outline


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
    pairs = [(name, value) for name, values in (outline.given | inherited).items() for value in values]
    variables = tuple(pair for pair in pairs if may_choose(pair[1].split(), scope))
    for name in outline.names_of(namespace + goal) or (outline.names_of(goal.lstrip(":")) if namespace else []):
        statements, words = outline.tasks[name], [goal if name in outline.patterns else name, *arguments]
        key, is_cycle = (name, *words, variables), name == needed_by and name in outline.patterns
        if not (key in outline.goals or is_cycle):
            outline.goals.add(key)
            task = Task(outline, name, inherited, scope.entry)
            code = (*statements, name if all(len(each.names) <= MAX_VALUES for each in statements) else "")
            visit(code, statements[0].place, words, scope.inner(task_variables=variables), task.walk)


class Task:
    def __init__(self, outline: Outline, name: str, inherited: Bindings, entry: list[str]) -> None:
        self.outline, self.format, self.name, self.statements = outline, outline.format, name, outline.tasks[name]
        self.own, self.entry = dict(inherited), entry  # The run's entry lets a task that it needs be exempt by itself.

    def walk(self, outer: Scope) -> None:
        used, self.outline.scope.used = self.outline.scope.used, outer.used
        scope, call = outer.spawn(), outer.arguments[0].split(BREAK)
        goal, arguments = call[0], call if call == [ANY_WORDS] else call[1:]
        stem, rest = self.stem_of(goal), self.bind_parameters(arguments)
        self.bound = {**self.own, "@": [UNKNOWN if "*" in goal else goal], "*": [stem], "MATCH": [stem]}
        self.bound["CLI_ARGS"] = [shell_text(arguments)]
        for each in (each for each in self.statements if each.name):
            values = unique(self.own.get(each.name, []) + self.outline.define(each, self.bound))
            self.own[each.name] = self.bound[each.name] = values
        scope.export(self.own)
        passed = {} if self.format.arguments == "parameters" else self.own
        for need in self.needs(stem) + ([rest] if rest else []):
            walk_goal(self.outline, need, passed, scope.inner(entry=self.entry), self.name)
        # A script gets the task's variables as the shell's, so it need not be walked for each task.
        self.walk_lines(arguments, scope.inner(arguments=[BREAK.join(arguments)], task_variables=()))
        self.outline.scope.used = used

    def stem_of(self, goal: str) -> str:
        pattern = next((each.pattern.strip() for each in self.statements if each.pattern), self.name)
        before, *after = re.split("[%*]", pattern.removeprefix(prefix := self.statements[0].prefix))
        return goal.removeprefix(prefix).removeprefix(before).removesuffix(after[-1]) if after else UNKNOWN

    def filled(self, field: str) -> list[str]:
        texts = filter(None, (getattr(each, field) for each in self.statements))
        return [value for text in texts for value in self.outline.fill(text, self.bound)]

    def bind_parameters(self, arguments: list[str]) -> list[str]:
        """Returns the arguments beyond the parameters, which name the next task."""
        rest = arguments if self.format.arguments == "parameters" else []
        text = " ".join(each.parameters for each in self.statements).strip()
        for takes_all, name, default in re.findall(PARAMETER, text) if text else ():
            taken, rest = (rest, []) if takes_all else (rest[:1], rest if rest[:1] == [ANY_WORDS] else rest[1:])
            self.own[name] = [" ".join(taken)] if taken else self.outline.evaluate_expression(default or "''", self.own)
        return rest

    def needs(self, stem: str) -> list[list[str]]:
        """The calls of the tasks that it needs. One in brackets has arguments, which are expressions in just."""
        pattern, calls = r"\w+" if self.format.language else r"\([^)]*\)|[^\s()]+", []
        needs = re.findall(pattern, " ".join(self.filled("needs")).replace("%", stem))
        self.bound.update({"<": needs[:1] or [""], "^": [" ".join(needs)]})
        for need in unique(needs + self.filled("call")):
            first, *words = re.findall(r""""[^"]*"|'[^']*'|[^\s()]+""", need) or [UNKNOWN]
            expressions = words if need.startswith("(") else [repr(string_value(word)) for word in words]
            choices = [self.outline.evaluate_expression(each, self.bound) for each in expressions]
            calls += [[first, *arguments] for arguments in combinations(choices, UNKNOWN)]
        return calls

    def walk_lines(self, arguments: list[str], scope: Scope) -> None:
        """Each line is a text of its own, so one that cannot be read hides no other."""
        format, header, lines = self.format, self.statements[0], [each for each in self.statements if each.run]
        scope.folders = unique([header.home, os.path.dirname(header.place.path) if header.prefix else header.home])
        scope.folders_met[header.home] = None
        for folder in self.filled("folder")[-1:]:
            scope.change_folder(folder)
        for line in lines:
            self.outline.scope.place, indent = line.place, re.findall(r"(?m)^([ \t]*)\S|\Z", line.run)[0]
            texts = self.outline.fill(f"\n{line.run}".replace(f"\n{indent}", "\n")[1:], self.bound)
            ending = shell_text(arguments) if format.arguments == "appended" and line is lines[-1] else ""
            for text in texts if scope.dry_format != format.name or re.search(format.even_dry, line.run) else ():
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


# === Calls written out, in all that is not parsed: a provider's name, any options, then one of its command words. =====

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
    names = "|".join(programs.gated).replace(".", r"\.")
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
    sources = [each for path in paths if path.endswith(tuple(language.suffixes)) for each in scope.sources(path)]
    return [each for each in sources if not scope.is_exempt(each.path, [])]


def gate_code(source: Place, language: Language, scope: Scope) -> None:
    """Gate the calls in a file's strings, messages aside. Strings that only commas or + part are one command."""
    data, string, calls = scope.programs.data, language.strings.replace("STRING", STRING), [""]
    if len(source.text) > MAX_BYTES:
        return gate_past_limit(source.text, TOO_LONG, scope, is_unsearched=False)
    tokens = f"{language.ignored.replace('STRING', STRING)}|{data['code_tokens'].replace('STRING', f'(?:{string})')}"
    for token in re.finditer(tokens, source.text, re.MULTILINE):
        if token["call"] or "(" in (token["value"] or ""):
            calls.append(token["call"] or "(")
        calls = (calls[:-1] or [""]) if token["end"] else calls
        is_named = token["strings"] and scope.programs.named_in(token["strings"].translate(TEXT_BREAKS))
        if is_named and not re.search(data["messages"], calls[-1]):
            scope.place = source.moved(token.start("strings")) if source.path else scope.place
            texts = re.findall(string, token["strings"]) or [token["strings"]]
            is_script = re.search(data["starters"], calls[-1])  # Elsewhere, a string may be prose.
            gate_strings(texts, scope, counts_bare_name=not (token["value"] or token["key"]), is_script=bool(is_script))


def gate_strings(literals: list[str], scope: Scope, counts_bare_name: bool, is_script: bool) -> None:
    texts = [unescape(each.strip("'\"`").replace("\\\n", " ")) for each in literals]
    gate_string(" ".join(texts), scope, counts_bare_name)
    if is_script and counts_bare_name and HELP_WORDS.isdisjoint(" ".join(texts).split()):
        gate_string(texts[0].strip().partition(" ")[0], scope, counts_bare_name)  # Any command word will do here.
    for text in texts if texts[1:] or is_script else ():
        gate_string(text.replace("\n", ";") if is_script else text, scope)


# === The gate. Takes a call, text past a limit or paths, and notes a `Finding` for each that cannot simply pass. ======

UNREADABLE = "(unreadable)"
HELP_WORDS = {"--help", "-h", "help"}
LEADING_WORD = r"(?!.{33}|.*[^-]{16})[a-z][a-z0-9-]*"  # Too short and plain to be a key or a token.
NEEDS_CONSENT = "and no operation on a cloud instance runs without the operator's direct consent."
OPERATOR_ONLY = f"only the operator runs `{HOOK} grant` or `uninstall`. Ask him, and wait."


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
    if not (provider := scope.programs.gated.get(name)):
        return name in scope.programs.data["exempt"]
    is_hook, at = provider.name == HOOK, command_word_at(provider, arguments)
    if at is None and (is_hook or name in provider.shared_names):
        return is_hook
    if not is_help(provider, arguments):
        label = label_of(provider, arguments, at or 0)
        reason = f"`{provider.name}` operates on {provider.provider} cloud instances, {NEEDS_CONSENT}"
        scope.findings.append(Finding(provider.name, label, OPERATOR_ONLY if is_hook else reason, scope))
    return True


def label_of(provider: Provider, arguments: list[str], start: int) -> str:
    """A call's name and leading words, never an option or what may be its value. Only the first may hold digits."""
    words = [] if start and re.fullmatch("-[^=]*", arguments[start - 1]) else arguments[start:][:LEADING_WORDS]
    safe = [re.fullmatch(LEADING_WORD, word) and not (at and re.search(r"\d", word)) for at, word in enumerate(words)]
    return " ".join([provider.name, *(word for at, word in enumerate(words) if all(safe[: at + 1]))])


def is_help(provider: Provider, arguments: list[str]) -> bool:
    """Whether a provider's command line, given these arguments, prints its help and runs nothing."""
    if provider.help_word and re.fullmatch(r"([\w][\w-]*\0){0,2}help", BREAK.join(arguments)):
        return True  # aws [SERVICE [OPERATION]] help
    awaited = [pattern.split() for pattern in provider.hands_on]  # The words of each that have not come yet.
    for previous, word in zip(["", *arguments], arguments):
        if word in ("--", ANY_WORDS) or not all(awaited):
            break
        if word in ("--help", "-h") and not (provider.help_is_value and re.fullmatch("-[^=]*", previous)):
            return not any(each.startswith(("--help=", "-h=")) for each in arguments)
        matches = (word.partition("=")[0], "" if word.startswith("-") else "*")
        awaited = [words[1:] if words[0] in matches else words for words in awaited]
    return False


def gate_past_limit(text: str, why: str, scope: Scope, is_unsearched: bool) -> None:
    """A command is judged by what it names, and a file by the calls written out. What is unsearched is refused."""
    calls = written_calls(text, scope.programs)
    names_folder = any(f"{os.path.basename(base)}/{HOOK}" in text for base in OWN_FOLDERS.values())
    touches_consent = names_folder or any(call[0] in HOOK_NAMES for call in calls)
    if touches_consent or is_unsearched or (calls if scope.place else scope.programs.named_in(text)):
        scope.findings.append(Finding(HOOK if touches_consent else UNREADABLE, UNREADABLE, "", scope.inner(doubt=why)))


def guard_folders(words: list[str], scope: Scope) -> None:
    """Forbid a word that names, as a path, a folder where the operator's consent or settings are kept."""
    if HOOK not in "".join(words).lower() or REMOTE in scope.folders_met:
        return
    usual = [os.path.join(os.path.expanduser(base), HOOK) for base in OWN_FOLDERS.values()]
    folders = tuple(os.path.realpath(folder).lower() + "/" for folder in (*usual, *map(own_folder, OWN_FOLDERS)))
    # The path may be a part of the word: --file=PATH, -oPATH, PATH:/mount or open('PATH').
    pieces = [piece for word in words for piece in (word, *re.split(r"""[=:,\0]|^-\w|\(['"]|['"](?=[,)])""", word))]
    for path in (path for piece in pieces if HOOK in piece.lower() for path in scope.paths_of(piece.rstrip("*"))):
        if (os.path.realpath(path).lower() + "/").startswith(folders):
            reason = f"{path} is the operator's own: it holds his consent or his settings."
            scope.findings.append(Finding(HOOK, HOOK, reason, scope))


# === Consent. Takes a `Request`, and gives the record that admits it, Tama's or the hook's own, or why none does. =====

SCHEMA = "ai.wisent.tama.session-control.v2"
RECORD_SUFFIX = ".override.json"
STATE_FOLDER = own_folder("XDG_STATE_HOME")
TAMA_DEFAULT = "~/Library/Application Support/Tama/session-control"
TAMA_FOLDER = os.environ.get("TAMA_SESSION_CONTROL_ROOT") or os.path.expanduser(TAMA_DEFAULT)
MAX_RECORD_BYTES = 1 << 20
MAX_BROKEN_NAMED = 3  # Broken records may be the session's own, but a long list of them helps nobody.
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
        self.fields: Json = {}
        try:
            self.data, status = read_file(path, MAX_RECORD_BYTES)
            self.private = status.st_uid == os.geteuid() and not status.st_mode & 0o066
            self.fields = json_object(decode(self.data, "replace"))
        except (OSError, BadJson) as error:
            self.broken = cause_of(error)
        self.capability: Json = self.fields["capability"] if isinstance(self.fields.get("capability"), dict) else {}
        self.is_tamas = os.path.dirname(path) != STATE_FOLDER
        self.is_single_use = self.capability.get("lifetime") == "single-use"

    def is_of(self, session: str) -> bool:
        """A broken record is the session's if its id can still be seen there."""
        return f'"{session}"'.encode() in self.data if self.broken else self.fields.get("sessionId") == session

    def marker(self) -> str:
        return os.path.join(STATE_FOLDER, "spent-tama" if self.is_tamas else "spent", digest(self.capability["nonce"]))

    def objection(self, now: float) -> str:
        """Why this record is no consent now, or "" if it is, or was until its single use was spent."""
        fields, capability = self.fields, self.capability
        bound = ["sessionId", "controlKey", *(key for key in ("releaseId", "catalogChecksum") if fields.get(key))]
        differing = [key for key in bound if not fields.get(key) or capability.get(key) != fields[key]]
        grants = capability["grants"] if isinstance(capability.get("grants"), list) else []
        cloud = [grant for grant in grants if isinstance(grant, dict) and grant.get("tool") == "cloud"]
        agent = os.environ.get("TAMA_AGENT_ID")
        lifetime, expiry, nonce = map(capability.get, ("lifetime", "expiresAt", "nonce"))
        end = parse_time(expiry) if expiry is not None or lifetime == "expires-at" else float("inf")
        rules = [
            (not self.broken, f"the file is unreadable: {self.broken}"),
            (self.private, "another user owns the file, or group or others may read or write it"),
            (fields.get("schema") == SCHEMA, f"its schema is not {SCHEMA}"),
            (not agent or fields.get("agentId") == agent, "it is for another session, of another agent"),
            (capability, "it holds no capability: none was granted, or it was revoked"),
            (repr(capability.get("schemaVersion")) == "1", "its capability's schemaVersion is not 1"),
            (not differing, f"it is for another session or release: its {' and '.join(differing)} differs"),
            (cloud, 'it has no grant for the tool "cloud"'),
            (any(grant.get("actions") in (None, []) for grant in cloud), "its grant is limited to some actions"),
            (lifetime in ("current-session", "expires-at", "single-use"), "its lifetime is unknown"),
            (end is not None, "its expiresAt is not an ISO 8601 time with a zone"),
            (end and now < end, f"it expired at {expiry}"),
            (not self.is_single_use or (nonce and isinstance(nonce, str)), "its single use has no nonce"),
            (not self.is_single_use or repr(capability.get("remainingUses")) == "1", ALREADY_USED),
        ]
        return next((reason for holds, reason in rules if not holds), "")

    def is_spent(self) -> bool:
        return self.is_single_use and os.path.lexists(self.marker())

    def spend(self, request: Request) -> str:
        """Take the single use, if that is what this is. Of many parallel calls one gets "", and the rest a reason."""
        if not self.is_single_use:
            return ""
        if self.capability.get("commandDigest", request.digest) != request.digest:
            granted = f"`{self.capability.get('calls')}` in {self.capability.get('folder')}"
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


def parse_time(text: Any) -> float | None:
    from datetime import datetime

    try:  # Before Python 3.11, fromisoformat reads neither "Z", nor +0200, nor every fraction of a second.
        text = text[:19] + text[19:].lstrip(".0123456789") if text[19:20] == "." else text
        text = f"{text[:-2]}:{text[-2:]}" if text[-5] in "+-" else text.replace("Z", "+00:00")
        moment = datetime.fromisoformat(text)
        return moment.timestamp() if moment.tzinfo else None
    except (TypeError, ValueError, LookupError, AttributeError):
        return None


def create_exclusively(path: str, content: str) -> bool:
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content.encode())
    except FileExistsError:
        return False
    return True


def read_records(folder: str, suffix: str = RECORD_SUFFIX) -> list[Record]:
    try:
        return [Record(f"{folder}/{name}") for name in sorted(os.listdir(folder)) if name.endswith(suffix)]
    except OSError as error:
        return [] if isinstance(error, (FileNotFoundError, NotADirectoryError)) else [Record(folder)]


class Authority:
    """The one keeper of a session's consent, with its records: Tama if Tama runs the session, or else the hook."""

    def __init__(self, session: str) -> None:
        self.session, self.records = session, read_records(TAMA_FOLDER)
        self.is_tama = bool(os.environ.get("TAMA_AGENT_ID")) or any(each.is_of(session) for each in self.records)
        self.is_tama = self.is_tama or any(each.is_of(session) for each in read_records(TAMA_FOLDER, ".session.json"))
        self.records += [] if self.is_tama else read_records(STATE_FOLDER)

    def admit(self, request: Request, now: float) -> tuple[Record | None, list[str]]:
        """The record that admits one call, spent if it is for a single use; or else why none does."""
        if not self.session:
            return None, ["The payload has no session id, so no consent can count."]
        own = [record for record in self.records if record.is_of(self.session)]
        broken = [] if own else [record for record in self.records if record.broken]
        notes = []
        for record in sorted(own, key=lambda record: record.is_single_use) + broken[:MAX_BROKEN_NAMED]:
            if not (objection := record.objection(now) or record.spend(request)):
                return record, []
            needs_path = record.is_tamas or record.broken or not record.private
            notes.append(f"The {'record ' + record.path if needs_path else 'grant'} does not count: {objection}.")
        if not own and any(not (record.objection(now) or record.is_spent()) for record in self.records):
            notes.append("The only consent on record is for another session.")
        return None, list(dict.fromkeys(notes))


def take_turn() -> None:
    """Keep other gated calls waiting until this process ends, so none reads half a mark or rotates the log twice."""
    import fcntl

    try:
        os.makedirs(STATE_FOLDER, 0o700, exist_ok=True)
        fcntl.flock(os.open(STATE_FOLDER, os.O_RDONLY | os.O_DIRECTORY), fcntl.LOCK_EX)
    except OSError:
        pass  # A single use still has one winner, and a lasting consent needs no store.


# === The answer. Takes the payload on stdin, and gives an exit status, with a refusal that the runner obeys. ==========

BLOCKED = f"{HOOK}: BLOCKED: "
TAMAS_WAY = (
    ' He gives it in the conversation; record it as the Tama session capability {"tool":"cloud"} with the lifetime he '
    "names, which he confirms, then run the command."
)


class Refusal:
    """The reason is for the agent. The notice, if there is one, is for the operator's screen."""

    def __init__(self, reason: str, notice: str = "") -> None:
        self.reason, self.notice = reason, notice


def decide(call: ShellCall | None, harness: str) -> Refusal | None:
    """The refusal of a shell call, or None to let it pass. A harness is named only by an entry of the installer's."""
    if not (call and (findings := gated_calls(call))):
        return None
    if call.is_trial:
        return Refusal(explain(findings[0], call, mentions_tama=not harness))
    take_turn()
    request, authority = Request(call, findings), Authority(call.session)
    record, notes = (None, []) if request.program == HOOK else authority.admit(request, time.time())
    is_logged = (log := operators_module("log")) and log.append(request, record)
    if record:
        return None
    is_shown = bool(harness) and not authority.is_tama
    reason = "\n".join([explain(findings[0], call, mentions_tama=not is_shown), *map(printable, notes)])
    offer = None if authority.is_tama or request.program == HOOK or not call.session else operators_module("offer")
    plain = Refusal(reason, reason if is_shown else "")
    return offer.with_offer(reason, request, is_logged, harness) if offer else plain


def explain(finding: Finding, call: ShellCall, mentions_tama: bool) -> str:
    line = BLOCKED + printable(finding.reason) + (TAMAS_WAY if mentions_tama and finding.is_certain_call else "")
    if not finding.place:
        return line
    path = finding.place.path.removeprefix(os.path.realpath(call.folder) + "/").replace(UNKNOWN, "...")
    return f"{line}\nFound in {printable(path)}, line {finding.place.line()}."


def failing_closed(judge: Callable[[], Refusal | None]) -> Refusal | None:
    """What the judge returns within the deadline. Whatever goes wrong is a reason to refuse."""

    def time_is_up(*_: object) -> None:
        raise Deadline(f"the hook had no verdict within its limit of {MAX_SECONDS} seconds.")

    try:
        sys.setrecursionlimit(MAX_FRAMES)
        _signal.signal(_signal.SIGALRM, time_is_up)
        _signal.setitimer(_signal.ITIMER_REAL, MAX_SECONDS, SECONDS_FOR_CONSENT)
        return judge()
    except BadJson as error:
        return Refusal(f"TAMA_HOOK_INFRASTRUCTURE: the hook payload {error}. {BLOCKED}there is no call to judge.")
    except BaseException as error:
        kind = "" if isinstance(error, (Fault, Deadline)) else f"the hook failed: {type(error).__name__}: "
        reason = BLOCKED + printable(f"{kind}{error}")
        return Refusal(reason, "" if os.environ.get("TAMA_AGENT_ID") else reason)
    finally:
        _signal.setitimer(_signal.ITIMER_REAL, 0)


def write(descriptor: int, text: str) -> bool:
    try:
        with open(descriptor, "w", encoding="utf-8", errors="replace", closefd=False) as stream:
            stream.write(text + "\n")
    except OSError:
        return False
    return True


def hook(harness: str) -> int:
    """Judge the payload on stdin. Each runner reads another part of a refusal, and a pass is silent."""
    refusal = failing_closed(lambda: decide(shell_call(decode(sys.stdin.buffer.read(), "replace")), harness))
    if refusal is None:
        return 0
    import json

    denial = {"permissionDecision": "deny", "permissionDecisionReason": refusal.reason}
    answer: Json = {"decision": "block", "reason": refusal.reason, **denial}
    if refusal.notice and harness in ("claude-code", "gemini-cli"):
        # These show a notice only with exit status 0. Every key stays, for other runners read Claude Code's settings.
        shown = {"systemMessage": refusal.notice, "hookSpecificOutput": {"hookEventName": "PreToolUse", **denial}}
        if write(1, json.dumps({**answer, **shown})):
            return 0
    elif refusal.notice and harness == "copilot-cli":
        write(1, json.dumps({"type": "progress", "message": refusal.notice}))
    write(1, json.dumps(answer))
    write(2, refusal.reason)
    return 2


def run(arguments: list[str]) -> int:
    is_entry = len(arguments) >= 2 and arguments[0] == "--harness" and arguments[2:] in ([], ["--project"])
    if is_entry or not (arguments or os.isatty(0)):
        return hook(harness=arguments[1] if is_entry else "")
    if arguments == ["--explain"]:
        return 0 if write(1, str(__doc__)) else 2
    if commands := operators_module("commands"):
        return int(commands.run(arguments))
    write(2, f"{HOOK}: the folder hook-declarations is not beside the script")
    return 2


def main() -> NoReturn:
    """The process is short, so it skips a shutdown that costs more than a verdict."""
    os._exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
