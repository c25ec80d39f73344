"""Turning users' patterns into detectors, and deriving the pattern that finds an unfinished match."""

from __future__ import annotations

import re2

from sayso._model.errors import InputError
from sayso._scan.detector import Detector, utf8
from sayso._scan.search import options

#: One element of RE2's syntax. A pattern is compiled before it is split, so it is well formed.
_ELEMENT = re2.compile(
    rb"(?s)(?P<quoted>\\Q.*?(?:\\E|\z))"
    rb"|(?P<group>\(\?P?<\w+>)"
    rb"|(?P<structure>\(\?[a-zA-Z-]*[:)]|[()|*+?]|\{(?:0|[1-9]\d*)(?:,(?:0|[1-9]\d*)?)?\})"
    rb"|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*\]"
    rb"|\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\[0-7]{1,3}|\\.|."
)
_SIMPLE = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789")


def _escape(text: str) -> list[str]:
    return [char if char in _SIMPLE else rf"\x{{{ord(char):x}}}" for char in text]


def _elements(pattern: str) -> list[tuple[str, bool]]:
    """Split a pattern into elements, each with whether it tests the text (a character, class or anchor)."""
    elements = []
    for match in _ELEMENT.finditer(utf8(pattern)):
        text = match.group().decode("utf-8", "surrogatepass")
        if match.start(1) >= 0:
            elements += [(char, True) for char in _escape(text[2:].removesuffix(r"\E"))]
        elif match.start(2) >= 0:
            # Two patterns may use one name, and they are joined.
            elements.append(("(?:", False))
        else:
            elements.append((r"\{" if text == "{" else text, match.start(3) < 0))
    return elements


def under_way(pattern: str) -> str:
    """Return a pattern that, followed by `\\z`, matches every prefix of a match of `pattern`.

    It is made by letting each element that tests the text also match the end of the text.
    """
    return "".join(rf"(?:{text}|\z)" if tests else text for text, tests in _elements(pattern))


def compile_pattern(pattern: str) -> re2._Regexp:
    """Compile, without capture groups. An error never quotes the pattern, which may be a secret."""
    try:
        return re2.compile(utf8(pattern), options(capture=False))
    except re2.error as error:
        reason = error.args[0].partition(b":")[0].decode()
    if reason in ("invalid perl operator", "invalid escape sequence", "invalid named capture group"):
        reason += " (patterns are RE2's, with no look-around and no back-references)"
    raise InputError(reason)


def user_pattern(pattern: str) -> Detector:
    """Make a detector from a user's pattern in RE2's syntax, or raise InputError."""
    if compile_pattern(pattern).search(b"") is not None:
        raise InputError("it matches empty text, and so everywhere; use + where it has * or ?")
    if (r"\C", True) in _elements(pattern):
        raise InputError(r"\C would split a character; use . instead")
    compile_pattern(under_way(pattern))
    return Detector("pattern", pattern)
