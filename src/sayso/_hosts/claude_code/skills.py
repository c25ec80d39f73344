"""What Claude Code runs by itself when the model uses a skill, a command or a sub-agent.

A skill's text may hold commands, which the host runs as it loads the skill, and fires no hook for.
"""

from __future__ import annotations

import glob
import os
import re
from typing import Any

from sayso._hosts.definitions import Definition, definitions_in, with_parents
from sayso._model.errors import InputError
from sayso._model.text import shorten

#: The skills that come with the host, and so have no file.
BUNDLED = frozenset(
    {"batch", "claude-api", "code-review", "dataviz", "debug", "fewer-permission-prompts", "init"}
    | {"keybindings-help", "loop", "plugin-authoring", "review", "run", "security-review", "simplify"}
    | {"update-config", "verify", "workflow-authoring"}
)
_COMMAND = re.compile(r"```!(.*?)```|(?<!\S)!`([^`]+)`", re.DOTALL)
_ARGUMENT = re.compile(r"\$(ARGUMENTS(\[\d+\])?|\d+)")
_MAX_COMMANDS = 100
_MAX_ARGUMENTS = 1 << 20
_FOLDERS = {"skill": ("skills", "commands"), "agent": ("agents",)}


class Effects:
    """The `commands` that one call would make the host run, and any `doubt` that they are all of it.

    `homes` are the user's and the administrator's folders, each laid out like a project's `.claude`.
    """

    def __init__(self, folders: list[str | None], homes: list[str]) -> None:
        self.commands: list[str] = []
        self.doubt: str | None = None
        self._projects = with_parents(*folders)
        self._homes = homes
        self._known: dict[tuple[str, ...], list[Definition]] = {}
        self._seen: set[str] = set()

    def add_call(self, tool: str, given: dict[str, Any]) -> None:
        try:
            if tool == "Skill":
                self._add_skill(str(given.get("skill")), str(given.get("args") or ""))
            elif tool in ("Agent", "Task"):
                self._add("agent", str(given.get("subagent_type") or "general-purpose"), "")
            elif (prompt := str(given.get("prompt")).strip()).startswith("/"):
                # A scheduled prompt is later taken as if the user had typed it.
                name, *rest = prompt.split(maxsplit=1)
                self._add_skill(name, "".join(rest))
        except InputError as error:
            self.doubt = f"sayso can't tell what it runs: {error}"

    def _add_skill(self, name: str, arguments: str) -> None:
        name = name.strip().removeprefix("/")
        if not self._add("skill", name, arguments) and name not in BUNDLED:
            raise InputError(f"the file of the skill {shorten(name, 80)!r} is in none of the usual folders")

    def _add(self, kind: str, name: str, arguments: str) -> bool:
        """Add every definition that the name may stand for. Return whether there is one."""
        prefix, _, last = name.rpartition(":")
        roots = [os.path.join(folder, ".claude") for folder in self._projects] + self._homes
        if prefix:
            # The prefix names a plugin, a subfolder of the project, or a subfolder of the commands.
            roots += [os.path.join(folder, prefix, ".claude") for folder in self._projects]
            plugin = glob.escape(prefix.partition(":")[0])
            for home in self._homes:
                roots += glob.glob(os.path.join(glob.escape(home), "plugins", "cache", "*", plugin, "*"))
        folders = tuple(os.path.join(root, folder) for root in roots for folder in _FOLDERS[kind])
        if folders not in self._known:
            self._known[folders] = list(definitions_in(folders))
        found = [it for it in self._known[folders] if it.is_named(last) or it.is_named(name)]
        for definition in found:
            if definition.path not in self._seen:
                self._seen.add(definition.path)
                self._add_definition(kind, definition, arguments)
        return bool(found)

    def _add_definition(self, kind: str, definition: Definition, arguments: str) -> None:
        self.doubt = self.doubt or definition.doubt()
        # A skill can name the agent that it runs in, and an agent the skills that it starts with.
        other, key = ("agent", "agent") if kind == "skill" else ("skill", "skills")
        for name in re.findall(r"\w[\w:.-]*", " ".join(definition.values(key)))[:_MAX_COMMANDS]:
            self._add(other, name, "")
        if kind == "skill":
            self._add_commands(definition, arguments)

    def _add_commands(self, definition: Definition, arguments: str) -> None:
        text = definition.text.replace("${CLAUDE_SKILL_DIR}", os.path.dirname(definition.path))
        # The host pastes the model's arguments into the text, unquoted, before it looks for commands.
        joins = any("$" in command for command in _commands(text)) or ("`" in arguments and "!$" in text)
        if arguments and joins:
            self.doubt = self.doubt or f"the arguments may become part of a command in {definition.path}"
        if len(arguments) * text.count("$") < _MAX_ARGUMENTS:
            text = _ARGUMENT.sub(lambda _: arguments, text)
        self.commands += _commands(text)
        if len(self.commands) > _MAX_COMMANDS:
            del self.commands[_MAX_COMMANDS:]
            raise InputError(f"{definition.path} has more than the limit of {_MAX_COMMANDS} commands")


def _commands(text: str) -> list[str]:
    return [(block or inline).strip() for block, inline in _COMMAND.findall(text)]
