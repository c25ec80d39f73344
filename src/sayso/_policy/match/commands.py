"""`shell(...)` patterns. words.py says how they and commands are spelt for matching."""

from __future__ import annotations

from sayso._policy.match import globs, words
from sayso._policy.match.globs import Glob
from sayso._policy.match.pattern import Match, Pattern
from sayso._policy.subjects import Command, Subject

#: The form of a shell pattern that contains an operator.
PIPELINE = "pipeline"


def parse(text: str, kind: str, inner: str) -> Pattern:
    glob, has_operator = words.parse(inner)
    return PipelinePattern(text, PIPELINE, glob) if has_operator else CommandPattern(text, kind, glob)


class CommandPattern(Pattern, frozen=True):
    """A pattern for one simple command, such as `shell(git push *)`."""

    glob: Glob

    def covers(self, subject: Subject) -> bool:
        return isinstance(subject, Command) and any(globs.fits(self.glob, text) for text in subject.spellings)

    def touches(self, subject: Subject) -> Match:
        if not isinstance(subject, Command):
            return Match.NO
        if any(globs.fits(self.glob, text) for text in subject.aliases):
            return Match.YES
        possible = subject.vague and any(words.may_fit(self.glob, text) for text in subject.aliases)
        return Match.MAYBE if possible else Match.NO

    def index_glob(self) -> Glob:
        return self.glob

    def contains(self, inner: Pattern, *, in_workspace: bool = False) -> bool:
        return inner.form == self.form and globs.fits(self.glob, globs.WILDCARD.join(inner.index_glob()))


class PipelinePattern(CommandPattern, frozen=True):
    """A pattern with an operator, such as `shell(curl * | sh)`. It can ask or deny, but never allow."""

    def covers(self, subject: Subject) -> bool:
        return False

    def touches(self, subject: Subject) -> Match:
        return Match.YES if self.exempts(subject) else Match.NO

    def exempts(self, subject: Subject) -> bool:
        return isinstance(subject, Command) and subject.in_pipeline(self.glob)

    def tool(self) -> str:
        return "shell"
