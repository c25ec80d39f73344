"""From SQL text to the accesses of all its statements. Whatever isn't understood is an unknown access."""

from __future__ import annotations

import contextvars
import functools
import logging

from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

from sayso._analysis.sql import tokens as lexing
from sayso._analysis.sql.model import NAMING, Access, Naming, not_understood
from sayso._analysis.sql.reduction import as_ordinary, word_of
from sayso._analysis.sql.statement import Statement

#: Text in no stated dialect must mean something harmless to each of these.
_COMMON_DIALECTS = ("postgres", "mysql", "sqlite")
_SCHEMA_STARTS = {"CREATE", "ALTER", "DROP", "GRANT", "REVOKE", "RENAME", "COMMENT", "TRUNCATE"}

# sqlglot logs the text of a statement that it can't parse, which may hold a secret.
_analysing = contextvars.ContextVar("analysing SQL", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _analysing.get())


@functools.lru_cache(maxsize=32)  # Several controls look at each call.
def analyse(text: str, dialect: str | None) -> tuple[Access, ...]:
    """Return what the text does, with no repeats. The result is never empty."""
    quiet = _analysing.set(True)
    try:
        readings = [_read(text, it, NAMING[dialect]) for it in ([dialect] if dialect else _COMMON_DIALECTS)]
    finally:
        _analysing.reset(quiet)
    found = [access for reading in readings for access in reading]
    if any(not any(access.unknown for access in reading) for reading in readings):
        why = 'not every database reads it in the same way; give its [tool] table a "dialect"'
        found = [access._replace(unknown=why) if access.unknown else access for access in found]
    return tuple(dict.fromkeys(found)) or (Access("read", ()),)


def _read(text: str, dialect: str, naming: Naming) -> list[Access]:
    try:
        tokens = lexing.tokenize(text, dialect)
    except SqlglotError:
        return [not_understood("a quote or comment in it is not closed")]
    why = lexing.why_ambiguous(text, tokens, dialect)
    found = [not_understood(why)] if why else []
    for statement in lexing.statements(tokens):
        found += _read_statement(text, as_ordinary(statement, dialect), dialect, naming)
    return found


def _read_statement(text: str, tokens: list[Token], dialect: str, naming: Naming) -> list[Access]:
    first = word_of(tokens[0])
    verb = "schema" if first in _SCHEMA_STARTS else None
    # The parser backtracks, so without a budget a few nested joins could take it hours.
    parser = Dialect.get_or_raise(dialect).parser(max_nodes=200 + 20 * len(tokens))
    try:
        (tree,) = parser.parse(tokens, text)
    except Exception:  # On odd input, sqlglot also raises errors that are not its own.
        tree = None
    if tree is None:
        return [not_understood(f"it can't be parsed as {dialect}", verb)]
    return Statement(tree, tokens, dialect, naming).accesses(first, verb)
