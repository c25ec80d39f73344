"""Sentinels for the characters that the shell acts on, so that one string can be a half-expanded word.

An unquoted `*` becomes ANY, for example, while quoted text stays as it is. The sentinels are lone
surrogates, which no valid text contains.
"""

from __future__ import annotations

ANY, ONE, BRACKET, OPEN, COMMA, CLOSE, TILDE = "\ud800\ud801\ud802\ud803\ud804\ud805\ud806"
#: Where a word splits in two.
GAP = "\ud807"
#: Where quotes were. A word with this sentinel is kept even if it is empty.
KEEP = "\ud808"
#: A hole outside quotes, which may split.
WIDE_HOLE = "\ud809"
#: Where an expansion starts, which keeps a `~` beside it from meaning home.
EDGE = "\ud80a"

ALL = frozenset((ANY, ONE, BRACKET, OPEN, COMMA, CLOSE, TILDE, GAP, KEEP, WIDE_HOLE, EDGE, "\0"))

_WRITTEN = ANY + ONE + BRACKET + OPEN + COMMA + CLOSE + TILDE
#: Translation tables that put sentinels into unquoted source text, and into an unquoted variable's value.
IN_SOURCE = str.maketrans("*?[{,}~", _WRITTEN)
IN_VALUE = str.maketrans("*?[ \t\n\0", ANY + ONE + BRACKET + GAP * 3 + WIDE_HOLE)
_BACK = str.maketrans(_WRITTEN + GAP + WIDE_HOLE, "*?[{,}~ \0", KEEP + EDGE)


def unmark(text: str) -> str:
    """Turn sentinels back into the characters that they stand for."""
    return text if text.isascii() else text.translate(_BACK)


def has_glob(text: str) -> bool:
    return ANY in text or ONE in text or (BRACKET in text and "]" in text)
