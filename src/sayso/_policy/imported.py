"""Rules that were translated from a coding agent's own, and writing them as a policy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import tomlkit

from sayso._model.decision import EFFECTS
from sayso._model.errors import InputError
from sayso._model.text import visible
from sayso._policy.patterns import check_pattern
from sayso._policy.schema import listed
from sayso._text import tomltext


@dataclass
class Rules:
    #: The patterns of `allow`, `ask` and `deny`.
    lists: dict[str, list[str]] = field(default_factory=lambda: {effect: [] for effect in EFFECTS})
    #: The [[rule]] tables.
    tables: list[dict[str, Any]] = field(default_factory=list)
    workspace: list[str] = field(default_factory=list)
    #: A sentence on each thing that was not carried over.
    left_out: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, (*self.lists.values(), *(listed(table["match"]) for table in self.tables))))

    def add(self, effect: str, pattern: str, where: str) -> None:
        """Add a pattern, or note why it is left out. `where` names the rule that it was made from."""
        try:
            if not pattern.isprintable():
                raise InputError("it holds a control character")
            check_pattern(pattern, allow=effect == "allow")
        except InputError as error:
            self.left_out.append(f"{where} ({effect}): {error}")
        else:
            self.lists[effect].append(pattern)

    def take_allows(self, tool: str) -> list[str]:
        """Take one tool's patterns out of `allow`, to put them in a table with conditions."""
        allows = self.lists["allow"]
        self.lists["allow"] = [it for it in allows if it.partition("(")[0] != tool]
        return list(dict.fromkeys(it for it in allows if it.partition("(")[0] == tool))

    def text(self, comments: list[str], **settings: Any) -> str:
        document = tomlkit.document()
        for comment in comments:
            document.add(tomlkit.comment(visible(comment)))
        document.update(settings)
        for name, items in {"workspace": self.workspace, **self.lists}.items():
            if items:
                document.add(tomlkit.nl())
                document[name] = _lines(items)
        if self.left_out:
            document.add(tomlkit.nl())
        for note in self.left_out:
            document.add(tomlkit.comment(f"Left out: {visible(note)}"))
        if self.tables:
            document["rule"] = [
                {
                    key: _lines(it) if key == "match" and type(it) is list else tomltext.inline(it)
                    for key, it in table.items()
                }
                for table in self.tables
            ]
        return tomlkit.dumps(document)


def _lines(items: list[str]) -> Any:
    return tomlkit.item(list(dict.fromkeys(items))).multiline(True)
