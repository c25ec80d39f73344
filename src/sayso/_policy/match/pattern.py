"""The base class of patterns, and the pattern for a tool's name."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from itertools import repeat

import msgspec

from sayso._policy.match import globs
from sayso._policy.match.globs import Glob
from sayso._policy.subjects import Subject

#: The form of a pattern without brackets.
NAME = "name"


class Match(enum.IntEnum):
    """Whether a pattern matches. MAYBE means that it depends on what is known only at run time."""

    NO = 0
    MAYBE = 1
    YES = 2


class Pattern(msgspec.Struct, frozen=True):
    """A parsed pattern. `form` is the argument kind that it is for, or NAME, or PIPELINE.

    Matching errs on the safe side, so there are two tests: `covers` for allow rules, and the broader
    `touches` for ask and deny rules.
    """

    text: str
    form: str

    def covers(self, subject: Subject) -> bool:
        """Whether the subject surely matches."""
        raise NotImplementedError

    def touches(self, subject: Subject) -> Match:
        """Whether the subject matches under any spelling, or might once it runs."""
        raise NotImplementedError

    def index_glob(self) -> Glob:
        """Return a glob that fits one of the `index_texts` of every subject that the pattern matches."""
        raise NotImplementedError

    def contains(self, inner: Pattern, *, in_workspace: bool = False) -> bool:
        """Whether this pattern surely matches all that `inner` does, or all of that in the workspace."""
        raise NotImplementedError

    def exempts(self, subject: Subject) -> bool:
        """Whether this pattern, as an exception to an ask or deny rule, lifts the rule for the subject."""
        return self.covers(subject)

    def names_tool(self, names: Iterable[str]) -> bool:
        """Whether this is a pattern for tool names that fits one of `names`."""
        return False

    def is_narrow(self) -> bool:
        """Whether this is a pattern for particular files, unlike `read`, `read(**)` and `read(~/**)`."""
        return False

    def tool(self) -> str:
        """Return the one tool that the pattern is for, or "" if its name has a wildcard."""
        return self.form

    def required_text(self) -> str:
        """Return text that is in the `index_texts` of every resolved path that the pattern matches."""
        return ""

    def meaning(self) -> tuple[object, ...]:
        """Return a key that is equal for patterns that differ only in spelling."""
        return msgspec.structs.astuple(self)[1:]

    def specificity(self) -> int:
        """Return the number of literal characters, plus 1,000 if there is no wildcard."""
        text = self.text.replace("\\*", "x").replace("\\?", "x")
        wildcards = sum(map(text.count, self.wildcards()))
        return len(text) - wildcards + (0 if wildcards else 1000)

    def wildcards(self) -> str:
        return "*"


class ToolPattern(Pattern, frozen=True):
    """A tool's name, in which `*` is any text."""

    glob: Glob

    def names_tool(self, names: Iterable[str]) -> bool:
        return any(map(globs.fits, repeat(self.glob), names))

    def covers(self, subject: Subject) -> bool:
        return self.names_tool(subject.names)

    def touches(self, subject: Subject) -> Match:
        return Match.YES if self.names_tool(subject.names) else Match.NO

    def index_glob(self) -> Glob:
        return self.glob

    def contains(self, inner: Pattern, *, in_workspace: bool = False) -> bool:
        name = globs.WILDCARD.join(inner.glob) if isinstance(inner, ToolPattern) else inner.tool()
        return globs.fits(self.glob, name)

    def tool(self) -> str:
        return self.glob[0] if len(self.glob) == 1 else ""
