"""`sql(VERB TABLE)` patterns."""

from __future__ import annotations

import re

from sayso._analysis.sql.model import VERBS
from sayso._model.errors import InputError
from sayso._policy.match import globs
from sayso._policy.match.globs import WILDCARD, Glob
from sayso._policy.match.pattern import Match, Pattern
from sayso._policy.subjects import Subject, TableAccess

_PART = r'"[^"]+"|[\w$#*-]+'
_ANY: Glob = ("", "")
_MEANT = {
    "read": ("select",),
    "write": ("insert", "update", "delete", "merge"),
    "schema": ("create", "alter", "drop", "truncate", "ddl"),
}


def parse(text: str, kind: str, inner: str) -> Pattern:
    verb, table = [*inner.split(maxsplit=1), "*" if inner == "*" else ""][:2]
    verb = verb.lower()
    if verb not in (*VERBS, "*"):
        hint = "".join(f'; did you mean "{name}"?' for name, words in _MEANT.items() if verb in words)
        raise InputError(f'it must start with read, write, schema or "*", as in "sql(read orders)"{hint}')
    if not re.fullmatch(rf"({_PART})(\.({_PART})){{0,2}}", table):
        raise InputError(f'name one table after the verb, or "*" for all, as in "sql({verb} *)"')
    parts = tuple((globs.parse(part.strip('"')), part[0] == '"') for part in re.findall(_PART, table))
    return TablePattern(text, kind, verb, parts)


class TablePattern(Pattern, frozen=True):
    """`parts` has each part of the table's name, outermost first, and whether it is in quotes."""

    verb: str
    parts: tuple[tuple[Glob, bool], ...]

    def covers(self, subject: Subject) -> bool:
        if not isinstance(subject, TableAccess) or self.verb not in ("*", subject.verb):
            return False
        if self._is_for_all() or subject.table == ():
            return True
        if subject.table is None:
            return False
        naming = subject.naming
        wanted = [tuple(naming.fold(piece, quoted) for piece in glob) for glob, quoted in self.parts]
        name = subject.table
        if naming.default_schema:
            wanted = [(naming.default_schema,), *wanted] if len(wanted) == 1 else wanted
            name = (naming.default_schema, *name) if len(name) == 1 else name
        return len(wanted) == len(name) and all(map(globs.fits, wanted, name))

    def touches(self, subject: Subject) -> Match:
        if not isinstance(subject, TableAccess):
            return Match.NO
        verb = Match.YES if self.verb in ("*", subject.verb) else Match.NO if subject.verb else Match.MAYBE
        return min(verb, self._touches_table(subject))

    def _touches_table(self, subject: TableAccess) -> Match:
        if self._is_for_all():
            return Match.YES
        if not subject.table:
            return Match.MAYBE if subject.table is None else Match.NO
        wanted = [tuple(map(str.casefold, glob)) for glob, _ in reversed(self.parts)]
        name = [part.casefold() for part in reversed(subject.table)]
        if not all(map(globs.fits, wanted, name)):
            return Match.NO
        if len(name) > 1 or len(wanted) == 1:
            return Match.YES
        # The statement names no schema, so which one it means depends on the connection.
        default = subject.naming.default_schema
        if globs.fits(wanted[1], (default or WILDCARD).casefold()):
            return Match.YES
        return Match.NO if default and wanted[0] == _ANY else Match.MAYBE

    def _is_for_all(self) -> bool:
        return self.parts == ((_ANY, False),)

    def index_glob(self) -> Glob:
        # A statement that uses no table is covered by a pattern for any table, so all of them are tried.
        return _ANY

    def contains(self, inner: Pattern, *, in_workspace: bool = False) -> bool:
        if not isinstance(inner, TablePattern) or self.verb not in ("*", inner.verb):
            return False
        return self._is_for_all() or self.parts == inner.parts
