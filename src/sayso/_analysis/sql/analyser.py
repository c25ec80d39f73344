"""From SQL text to the accesses of all its statements. Whatever isn't understood is an unknown access."""

from __future__ import annotations

import contextvars
import functools
import logging

from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from sayso._analysis.sql import tokens as lexing
from sayso._analysis.sql.model import NAMING, Access, Naming, not_understood
from sayso._analysis.sql.statement import Statement

#: Text in no stated dialect must mean something harmless to each of these.
_COMMON_DIALECTS = ("postgres", "mysql", "sqlite")
_EXPLAIN_OPTIONS = {"ANALYZE", "ANALYSE", "VERBOSE", "QUERY", "PLAN", "FORMAT", "=", "JSON", "TREE"}
_QUERY_STARTS = {"SELECT", "WITH", "VALUES", "TABLE", "("}
#: WRITE is left out, since READ WRITE lifts a connection's read-only default.
_TRANSACTION_OPTIONS = frozenset(
    "TRANSACTION ISOLATION LEVEL SERIALIZABLE REPEATABLE READ COMMITTED ONLY ,".split()  # noqa: SIM905
)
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
        found += _read_statement(text, _as_ordinary(statement), dialect, naming)
    return found


def _read_statement(text: str, tokens: list[Token], dialect: str, naming: Naming) -> list[Access]:
    first = _word(tokens[0])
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


def _word(token: Token) -> str:
    return token.text.upper() if token.token_type not in (TokenType.STRING, TokenType.IDENTIFIER) else ""


def _as_ordinary(tokens: list[Token]) -> list[Token]:
    """Reduce an EXPLAIN to its statement, a transaction's start to BEGIN, and REPLACE to an INSERT."""
    words, at = [*map(_word, tokens), "", ""], 0
    begins = words[0] == "BEGIN" or words[:2] == ["START", "TRANSACTION"]
    if begins and _TRANSACTION_OPTIONS.issuperset(words[1 : len(tokens)]):
        tokens[0].token_type = TokenType.BEGIN
        return tokens[:1]
    if words[0] == "EXPLAIN":
        at = 1
        if words[1] == "(" and words[2] not in _QUERY_STARTS and ")" in words:
            at = words.index(")") + 1
        while words[at] in _EXPLAIN_OPTIONS:
            at += 1
    if words[at] == "REPLACE":
        tokens[at].token_type = TokenType.INSERT
    return tokens[at:] or tokens
