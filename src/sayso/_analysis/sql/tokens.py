"""Splitting SQL text into statements, and finding where a database might split it in another way.

If sqlglot takes some text for a comment or a string and the database doesn't, a statement could hide in it.
So only the plain forms of comments and strings are accepted.
"""

from __future__ import annotations

import functools
import itertools
import re

from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

_SPACE = r"[ \t\n\f]|\r\n"
_LINE = r"[^\r\n]*+(?:\r?\n|\Z)"
# Databases disagree on whether comments nest, and MySQL runs what is in /*! … */.
_BLOCK = r"/\*(?![!+]|M!)(?:(?!/\*|\*/).)*+\*/"
_BETWEEN_TOKENS = {
    None: rf"--{_LINE}",
    "mysql": rf"(?:--(?=[ \t\r\n]|\Z)|#){_LINE}",
    "bigquery": rf"(?:--|#){_LINE}",
}
_STRINGS = {kind for kind in TokenType if kind.name.endswith("STRING")}
_DOLLAR_QUOTE = re.compile(r"\$(?:[A-Za-z_]\w*)?\$", re.ASCII)


@functools.cache
def _tokenizer_class(dialect: str) -> type[Tokenizer]:
    """sqlglot leaves what follows EXPLAIN or REPLACE as one string. This tokenizer reads it."""
    return type("Whole", (Dialect.get_or_raise(dialect).tokenizer_class,), {"COMMANDS": set()})


def tokenize(text: str, dialect: str) -> list[Token]:
    return _tokenizer_class(dialect)(dialect=dialect).tokenize(text)


def statements(tokens: list[Token]) -> list[list[Token]]:
    runs = itertools.groupby(tokens, lambda token: token.token_type is TokenType.SEMICOLON)
    return [list(run) for is_semicolon, run in runs if not is_semicolon]


def why_ambiguous(text: str, tokens: list[Token], dialect: str) -> str | None:
    """Return why the database might not see the same tokens, or None if it will."""
    if "\0" in text:
        return "it holds a NUL character"
    line_comment = _BETWEEN_TOKENS.get(dialect, _BETWEEN_TOKENS[None])
    plain_gap = re.compile(rf"(?:{_SPACE}|{line_comment}|{_BLOCK})*+", re.DOTALL)
    starts, ends = [token.start for token in tokens], [token.end + 1 for token in tokens]
    for start, end in zip([0, *ends], [*starts, len(text)], strict=True):
        if start < end and not plain_gap.fullmatch(text, start, end):
            return "it holds a comment or a space that databases read in different ways"
    for token, following in itertools.pairwise([*tokens, None]):
        if token is None or token.token_type not in _STRINGS:
            continue
        # In PostgreSQL, a string that continues another takes over its rules for backslashes.
        if following and following.token_type in _STRINGS:
            return "one string follows another; join them"
        if token.token_type is TokenType.HEREDOC_STRING and not _DOLLAR_QUOTE.match(text, token.start):
            return "it holds a dollar quote with an unusual tag"
    return None
