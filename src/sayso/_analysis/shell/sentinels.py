"""Stand-ins for the characters that the shell acts on, so that one string holds a half-expanded word.

Quoted text stays as it is. The marks are lone surrogates, which no valid text holds.
"""

from __future__ import annotations

ANY, ONE, BRACKET, OPEN, COMMA, CLOSE, TILDE = "\ud800\ud801\ud802\ud803\ud804\ud805\ud806"
#: Where a word splits in two.
GAP = "\ud807"
#: Where quotes stood: the word stays even if it is empty.
KEEP = "\ud808"
#: A hole outside quotes, which may split.
WIDE_HOLE = "\ud809"
#: Where an expansion starts, which keeps a `~` beside it from meaning home.
EDGE = "\ud80a"

ALL = frozenset((ANY, ONE, BRACKET, OPEN, COMMA, CLOSE, TILDE, GAP, KEEP, WIDE_HOLE, EDGE, "\0"))

_WRITTEN = ANY + ONE + BRACKET + OPEN + COMMA + CLOSE + TILDE
#: For unquoted text as written, and for the value of an unquoted variable.
IN_SOURCE = str.maketrans("*?[{,}~", _WRITTEN)
IN_VALUE = str.maketrans("*?[ \t\n\0", ANY + ONE + BRACKET + GAP * 3 + WIDE_HOLE)
_BACK = str.maketrans(_WRITTEN + GAP + WIDE_HOLE, "*?[{,}~ \0", KEEP + EDGE)


def unmark(text: str) -> str:
    return text if text.isascii() else text.translate(_BACK)


def has_glob(text: str) -> bool:
    return ANY in text or ONE in text or (BRACKET in text and "]" in text)
