"""Reading a host's settings file, and editing sayso's hooks in it.

"hooks" maps each event to a list of groups, and each group has a list of handlers. Where a host has no
groups, each handler counts as a group of its own. Edits change the text in place, so the user's
comments and layout stay.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sayso._hosts import HOSTS
from sayso._hosts.host import Host
from sayso._hosts.line import is_hook_line
from sayso._model.errors import InputError
from sayso._text import jsonedit, jsontext, tomltext
from sayso._text.files import decode_text, encoding_of, read_bytes, read_text
from sayso._text.saving import rewrite_text

SIZE_LIMIT = 8 << 20


@dataclass(frozen=True)
class InstalledHook:
    """One of sayso's handlers, and its position in the file."""

    event: str
    group_index: int
    #: The handler's place in its group, or None if the host has no groups.
    index: int | None
    group: dict[str, Any]
    handler: dict[str, Any]

    @property
    def over_http(self) -> bool:
        """Whether the handler sends a request to `sayso serve`, instead of starting a process."""
        return _is_http_hook(self.handler)

    @property
    def route(self) -> jsonedit.Route:
        """The keys and indexes that lead to the handler."""
        group = "hooks", self.event, self.group_index
        return group if self.index is None else (*group, "hooks", self.index)


class SettingsFile:
    """The file at `path`, which need not exist. Edits reach the disk with `save`."""

    def __init__(self, host: Host, path: Path) -> None:
        self.path = path
        self._host = host
        self._saved = self._read()
        self.encoding = encoding_of(self._saved)
        text = decode_text(self._saved, str(path))
        self._set_text(text if text.strip() else host.new_settings)

    def _read(self) -> bytes:
        return read_bytes(str(self.path), SIZE_LIMIT) if os.path.exists(self.path) else b""

    def _set_text(self, text: str) -> None:
        try:
            data = jsontext.parse(jsonedit.without_comments(text) if self._host.allows_comments else text)
        except InputError as error:
            raise InputError(f"{self.path}: {error}; repair the file first") from None
        if not isinstance(data, dict) or not isinstance(data.get("hooks", {}), dict):
            raise InputError(f'{self.path}: the settings and their "hooks" must be JSON objects')
        self.text = text
        self.data: dict[str, Any] = data

    def hooks(self) -> list[InstalledHook]:
        """Return sayso's handlers, in the order of the file."""
        return [
            InstalledHook(event, group_index, index, group, handler)
            for event, groups in self.data.get("hooks", {}).items()
            for group_index, group in _objects(groups)
            for index, handler in (
                _objects(group.get("hooks")) if self._host.groups_handlers else [(None, group)]
            )
            if is_hook_line(handler.get(self._host.command_key)) or _is_http_hook(handler)
        ]

    def hooks_for_calls(self) -> list[InstalledHook]:
        """Return the handlers that calls depend on, without those for prompts and a session's end."""
        return [hook for hook in self.hooks() if hook.event not in self._host.optional_events]

    def put(self, handlers: dict[str, dict[str, Any]]) -> None:
        """Replace sayso's handlers by these, one an event, each in its own group that matches every tool."""
        placed = set()
        for hook in reversed(self.hooks()):
            alone = hook.index is None or len(hook.group["hooks"]) == 1
            if hook.event in handlers and hook.event not in placed and alone:
                # Replace it where it is, because a host may remember its trust in other hooks by position.
                group = self._group(handlers[hook.event])
                if hook.group != group:
                    self._set_text(jsonedit.replace(self.text, hook.route[:3], group))
                placed.add(hook.event)
            else:
                self._remove(hook.route)
        for event, handler in handlers.items():
            if event not in placed:
                self._append(event, self._group(handler))

    def set_variable(self, name: str, value: str | None) -> None:
        """Set a variable under "env", or with None remove it, and "env" too if that leaves it empty."""
        variables = self.data.get("env", {})
        if not isinstance(variables, dict):
            raise InputError(f'{self.path}: "env" must be a JSON object; repair the file first')
        if variables.get(name) == value:
            return
        if value is None:
            self._set_text(jsonedit.remove(self.text, ("env", name) if len(variables) > 1 else ("env",)))
        elif name in variables:
            self._set_text(jsonedit.replace(self.text, ("env", name), value))
        elif "env" in self.data:
            self._set_text(jsonedit.append(self.text, ("env",), value, name))
        else:
            self._set_text(jsonedit.append(self.text, (), {name: value}, "env"))

    def _group(self, handler: dict[str, Any]) -> dict[str, Any]:
        return {"hooks": [handler]} if self._host.groups_handlers else handler

    def _append(self, event: str, group: dict[str, Any]) -> None:
        if "hooks" not in self.data:
            self._set_text(jsonedit.append(self.text, (), {event: [group]}, "hooks"))
        elif event not in self.data["hooks"]:
            self._set_text(jsonedit.append(self.text, ("hooks",), [group], event))
        elif isinstance(self.data["hooks"][event], list):
            self._set_text(jsonedit.append(self.text, ("hooks", event), group))
        else:
            raise InputError(f'{self.path}: "hooks.{event}" must be a list; repair the file first')

    def _remove(self, route: jsonedit.Route) -> None:
        """Remove a handler, along with any group, event or "hooks" key that would be left empty."""
        hooks = self.data["hooks"]
        groups = hooks[route[1]]
        handlers = groups[route[2]]["hooks"] if self._host.groups_handlers else ()
        for siblings, depth in ((handlers, 3), (groups, 2), (hooks, 1)):
            if len(siblings) > 1:
                break
            route = route[:depth]
        self._set_text(jsonedit.remove(self.text, route))

    def save(self) -> bool:
        """Write the file, and return whether that changed it."""
        before, self._saved = self._saved, rewrite_text(self.path, self._saved, self.text)
        return before != self._saved


def read_settings(host: Host, path: Path) -> dict[str, Any]:
    """Read one of a host's JSON or TOML files. A missing one is empty. Raises InputError."""
    if path.suffix != ".toml":
        return SettingsFile(host, path).data
    return tomltext.parse(read_text(str(path), SIZE_LIMIT), str(path)) if os.path.exists(path) else {}


def _is_http_hook(handler: dict[str, Any]) -> bool:
    url = str(handler.get("url"))
    return any(f"{host.http_path}?project=" in url for host in HOSTS.values() if host.http_path)


def _objects(items: object) -> list[tuple[int, dict[str, Any]]]:
    """Return the JSON objects in a list with their indexes, and ignore anything else."""
    return [(n, x) for n, x in enumerate(items) if isinstance(x, dict)] if isinstance(items, list) else []
