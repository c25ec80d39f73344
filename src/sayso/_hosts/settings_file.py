"""A host's settings file, and sayso's hooks in it. All hosts nest them alike: event, group, handler."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sayso._hosts.line import is_ours, is_served
from sayso._model.errors import InputError
from sayso._text import jsonedit, jsontext
from sayso._text.files import decode_text, encoding_of, read_bytes
from sayso._text.saving import rewrite_text

SIZE_LIMIT = 8 << 20


@dataclass(frozen=True)
class Entry:
    """One of sayso's handlers, where it stands."""

    event: str
    group_index: int
    index: int
    group: dict[str, Any]
    handler: dict[str, Any]

    @property
    def route(self) -> jsonedit.Route:
        return "hooks", self.event, self.group_index, "hooks", self.index


class SettingsFile:
    """The file at `path`, which need not exist. Edits reach the disk with `save`."""

    def __init__(self, path: Path, *, comments: bool = False) -> None:
        self.path = path
        self._comments = comments
        self._saved = self._read()
        self.encoding = encoding_of(self._saved)
        text = decode_text(self._saved, str(path))
        self._adopt(text if text.strip() else "{}\n")

    def _read(self) -> bytes:
        return read_bytes(str(self.path), SIZE_LIMIT) if os.path.exists(self.path) else b""

    def _adopt(self, text: str) -> None:
        try:
            data = jsontext.parse(jsonedit.without_comments(text) if self._comments else text)
        except InputError as error:
            raise InputError(f"{self.path}: {error}; repair the file first") from None
        if not isinstance(data, dict) or not isinstance(data.get("hooks", {}), dict):
            raise InputError(f'{self.path}: the settings and their "hooks" must be JSON objects')
        self.text = text
        self.data: dict[str, Any] = data

    def entries(self) -> list[Entry]:
        return [
            Entry(event, group_index, index, group, handler)
            for event, groups in self.data.get("hooks", {}).items()
            for group_index, group in _objects(groups)
            for index, handler in _objects(group.get("hooks"))
            if is_ours(handler.get("command")) or is_served(handler)
        ]

    def put(self, handlers: dict[str, dict[str, Any]]) -> None:
        """Makes these sayso's only handlers, each in a group of its own that matches every tool."""
        placed = set()
        for entry in reversed(self.entries()):
            if entry.event in handlers and entry.event not in placed and len(entry.group["hooks"]) == 1:
                # In place, because Codex remembers its trust in other hooks by their positions.
                group = {"hooks": [handlers[entry.event]]}
                if entry.group != group:
                    self._adopt(jsonedit.replace(self.text, entry.route[:3], group))
                placed.add(entry.event)
            else:
                self._remove(entry.route)
        for event, handler in handlers.items():
            if event not in placed:
                self._append(event, {"hooks": [handler]})

    def _append(self, event: str, group: dict[str, Any]) -> None:
        if "hooks" not in self.data:
            self._adopt(jsonedit.append(self.text, (), {event: [group]}, "hooks"))
        elif event not in self.data["hooks"]:
            self._adopt(jsonedit.append(self.text, ("hooks",), [group], event))
        elif isinstance(self.data["hooks"][event], list):
            self._adopt(jsonedit.append(self.text, ("hooks", event), group))
        else:
            raise InputError(f'{self.path}: "hooks.{event}" must be a list; repair the file first')

    def _remove(self, route: jsonedit.Route) -> None:
        """Takes out a handler, and whatever was there only to hold it."""
        hooks = self.data["hooks"]
        groups = hooks[route[1]]
        for siblings, depth in ((groups[route[2]]["hooks"], 3), (groups, 2), (hooks, 1)):
            if len(siblings) > 1:
                break
            route = route[:depth]
        self._adopt(jsonedit.remove(self.text, route))

    def save(self) -> bool:
        """False if the file is up to date."""
        before, self._saved = self._saved, rewrite_text(self.path, self._saved, self.text)
        return before != self._saved


def _objects(items: object) -> list[tuple[int, dict[str, Any]]]:
    return [(n, x) for n, x in enumerate(items) if isinstance(x, dict)] if isinstance(items, list) else []
