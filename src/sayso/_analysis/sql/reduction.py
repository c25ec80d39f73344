"""Reducing a statement that sqlglot parses badly, or not at all, to an ordinary one that does as much."""

from __future__ import annotations

import re

from sqlglot.tokenizer_core import Token, TokenType

_EXPLAIN_OPTIONS = {"ANALYZE", "ANALYSE", "VERBOSE", "QUERY", "PLAN", "FORMAT", "=", "JSON", "TREE"}
_QUERY_STARTS = {"SELECT", "WITH", "VALUES", "TABLE", "("}
#: WRITE is left out, since READ WRITE lifts a connection's read-only default.
_TRANSACTION_OPTIONS = frozenset(
    "TRANSACTION ISOLATION LEVEL SERIALIZABLE REPEATABLE READ COMMITTED ONLY ,".split()  # noqa: SIM905
)
#: These are matched against a statement's words, joined by spaces. A quoted name or a string is no word.
_TABLE = r"(?P<table>[\w$]*(?: \. [\w$]*){0,2})"
_DESCRIPTIONS = (
    rf"SHOW (?:FULL )?(?:COLUMNS|FIELDS|INDEX|INDEXES|KEYS) (?:FROM|IN) (?:TABLE )?{_TABLE}(?: LIKE )?",
    rf"SHOW CREATE (?:TABLE|VIEW) {_TABLE}",
    rf"PRAGMA (?:TABLE_X?INFO|INDEX_LIST|FOREIGN_KEY_LIST) \( {_TABLE} \)",
)


def word_of(token: Token) -> str:
    """Return a token in upper case, or "" if it is in quotes and so can't be a keyword."""
    return token.text.upper() if token.token_type not in (TokenType.STRING, TokenType.IDENTIFIER) else ""


def as_ordinary(tokens: list[Token], dialect: str) -> list[Token]:
    """Reduce an EXPLAIN to its statement, a transaction's start to BEGIN, and REPLACE to an INSERT.

    A statement that only describes a table becomes a SELECT from it.
    """
    words, at = [*map(word_of, tokens), "", ""], 0
    begins = words[0] == "BEGIN" or words[:2] == ["START", "TRANSACTION"]
    if begins and _TRANSACTION_OPTIONS.issuperset(words[1 : len(tokens)]):
        tokens[0].token_type = TokenType.BEGIN
        return tokens[:1]
    # T-SQL takes an unknown first word for the name of a procedure to run.
    if dialect != "tsql" and (table := _described_table(tokens)):
        return [Token(TokenType.SELECT, "SELECT"), Token.number(1), Token(TokenType.FROM, "FROM"), *table]
    if words[0] == "EXPLAIN":
        at = 1
        if words[1] == "(" and words[2] not in _QUERY_STARTS and ")" in words:
            at = words.index(")") + 1
        while words[at] in _EXPLAIN_OPTIONS:
            at += 1
    if words[at] == "REPLACE":
        tokens[at].token_type = TokenType.INSERT
    return tokens[at:] or tokens


def _described_table(tokens: list[Token]) -> list[Token]:
    """Return the tokens of a table's name, if the statement only lists its columns, indexes or keys."""
    said = " ".join(map(word_of, tokens))
    # A space inside a token, as in an unusual string, would put the words out of step with the tokens.
    for description in _DESCRIPTIONS if said.count(" ") == len(tokens) - 1 else ():
        if found := re.fullmatch(description, said):
            first, last = (said.count(" ", 0, place) for place in found.span("table"))
            return [_as_name(token) for token in tokens[first : last + 1]]
    return []


def _as_name(token: Token) -> Token:
    if token.token_type is TokenType.STRING:
        return Token.identifier(token.text)
    return token if token.token_type in (TokenType.IDENTIFIER, TokenType.DOT) else Token.var(token.text)
