"""An [[origin]] table, as compiled by `load/origins.py`."""

from __future__ import annotations

from typing import NamedTuple

from sayso._model.decision import Rule
from sayso._policy.match import globs


class Source(NamedTuple):
    """The results of some tools, or one field of them."""

    text: str
    tools: globs.Glob
    field: str | None


class Origin(NamedTuple):
    """One [[origin]] table. `rules` has a rule for each pattern of `match`, and `args` are dotted paths."""

    rules: tuple[Rule, ...]
    args: tuple[str, ...]
    from_user: bool
    sources: tuple[Source, ...]
    excepts: tuple[str, ...]
    links: bool
    after: tuple[str, ...]
    reason: str
    observe: bool

    def tagged(self, tag: str) -> Origin:
        """Return it under other ids, so that a standing approval of another file's rule doesn't answer it."""
        return self._replace(rules=tuple(rule.replace(id=f"{rule.id}@{tag}") for rule in self.rules))
