"""The harnesses, and the files in which each looks for hooks."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import block_cloud_instances as hook


class Harness(NamedTuple):
    program: str
    variable: str  # Moves the user's settings...
    default: str  # ...from this folder.
    user_file: str
    project_file: str
    shell_tools: tuple[str, ...]
    mcp_prefix: str  # What stands before an MCP tool's own name, for a server that is named "any".
    subfolder: str = ""
    allows_comments: bool = False


HARNESSES = {
    "claude-code": Harness(
        program="claude",
        variable="CLAUDE_CONFIG_DIR",
        default="~/.claude",
        user_file="settings.json",
        project_file=".claude/settings.json",
        shell_tools=("Bash", "Monitor", "PowerShell"),
        mcp_prefix="mcp__any__",
    ),
    "codex": Harness(
        program="codex",
        variable="CODEX_HOME",
        default="~/.codex",
        user_file="hooks.json",
        project_file=".codex/hooks.json",
        shell_tools=("Bash",),
        mcp_prefix="mcp__any__",
    ),
    "gemini-cli": Harness(
        program="gemini",
        variable="GEMINI_CLI_HOME",
        default="~",
        subfolder=".gemini",
        user_file="settings.json",
        project_file=".gemini/settings.json",
        shell_tools=("run_shell_command",),
        mcp_prefix="mcp_any_",
        allows_comments=True,
    ),
    "copilot-cli": Harness(
        program="copilot",
        variable="COPILOT_HOME",
        default="~/.copilot",
        user_file=f"hooks/{hook.HOOK}.json",
        project_file=f".github/hooks/{hook.HOOK}.json",
        shell_tools=("bash", "powershell"),
        mcp_prefix="any-",
    ),
}


class Place(NamedTuple):
    """A file that may declare the hook."""

    name: str  # Of its harness.
    path: str
    project: str = ""  # The project's folder, if the file is a project's.

    @property
    def harness(self) -> Harness:
        return HARNESSES[self.name]

    def install_command(self) -> str:
        return f"`install {self.name} --project`" if self.project else f"`install {self.name}`"


def user_path(name: str, *parts: str) -> str:
    """A path in the folder of the user's own settings for a harness."""
    harness = HARNESSES[name]
    base = os.path.expanduser(os.environ.get(harness.variable) or harness.default)
    return os.path.abspath(os.path.join(base, harness.subfolder, *parts))


def user_place(name: str) -> Place:
    return Place(name, user_path(name, HARNESSES[name].user_file))


def project_place(name: str, folder: str) -> Place:
    return Place(name, os.path.join(folder, HARNESSES[name].project_file), folder)


def extension_path(*parts: str) -> str:
    return user_path("gemini-cli", "extensions", hook.HOOK, *parts)


def extension_place() -> Place:
    """Gemini CLI skips the hooks of settings in a folder that is not trusted, but not those of an extension."""
    return Place("gemini-cli", extension_path("hooks", "hooks.json"))


def project_folders() -> list[str]:
    """The working directory, and the folders above it up to the top of its git repository. Home is no project."""
    home, folders = Path.home().resolve(), []
    for folder in (Path.cwd(), *Path.cwd().parents):
        if folder == home:
            break
        folders.append(str(folder))
        if (folder / ".git").exists():
            return folders
    return folders[:1]


def is_present(name: str) -> bool:
    """Whether the user has a harness: its program on PATH, or its folder of settings."""
    return bool(shutil.which(HARNESSES[name].program)) or os.path.isdir(user_path(name))
