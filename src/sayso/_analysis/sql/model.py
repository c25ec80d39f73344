"""The result of analysing SQL, and each dialect's rules for names."""

from __future__ import annotations

import string
from typing import Literal, NamedTuple

VERBS = ("read", "write", "schema")
DialectName = Literal["postgres", "mysql", "sqlite", "duckdb", "tsql", "snowflake", "bigquery", "redshift"]

# Databases change the case of ASCII letters only.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_UPPER = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)


class Naming(NamedTuple):
    """How a dialect finds the table that a name stands for.

    case            What it does to the letters of a name that has no quotes.
    quotes_matter   Whether a quoted name keeps its letters as they are.
    default_schema  Where a name with no schema is looked for, if that is the same on most servers.
    """

    case: dict[int, int]
    quotes_matter: bool
    default_schema: str | None

    def fold(self, name: str, quoted: bool = False) -> str:
        return name if quoted and self.quotes_matter else name.translate(self.case)


#: The key None is for a [tool] table that names no dialect.
NAMING: dict[str | None, Naming] = {
    None: Naming(_LOWER, True, None),
    "postgres": Naming(_LOWER, True, "public"),
    "mysql": Naming({}, True, None),
    "sqlite": Naming(_LOWER, False, "main"),
    "duckdb": Naming(_LOWER, False, "main"),
    "tsql": Naming(_LOWER, False, "dbo"),
    "snowflake": Naming(_UPPER, True, "PUBLIC"),
    "bigquery": Naming({}, True, None),
    "redshift": Naming(_LOWER, False, "public"),
}


class Access(NamedTuple):
    """One thing that a statement does.

    verb     One of VERBS, or None if it isn't known.
    table    The folded parts of the table's name, outermost first. It is empty for a statement that uses
             no table, and None if the table isn't known.
    implied  Whether it only comes with another access, as an UPDATE also reads its own table. Ask and
             deny rules hold for it, but it needs no allow.
    unknown  Why the statement can't be judged, if so.
    """

    verb: str | None
    table: tuple[str, ...] | None
    implied: bool = False
    unknown: str | None = None


def not_understood(why: str, verb: str | None = None) -> Access:
    return Access(verb, None, unknown=why)
