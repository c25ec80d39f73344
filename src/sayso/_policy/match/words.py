"""Spelling commands and `shell(...)` patterns so that one can be matched against the other.

Commands and patterns are both spelt as one text with a mark at each end of each word, so that a plain
glob respects word boundaries. The marks are lone surrogates, which no real command can contain.
"""

from __future__ import annotations

from collections.abc import Iterable

from sayso._model.errors import InputError
from sayso._policy.match import globs
from sayso._policy.match.globs import Glob

OPEN, CLOSE, UNKNOWN, _STAR, _OPERATOR = "\ud800", "\ud801", "\ud802", "\ud803", "\ud804"
_NO_MARKS = dict.fromkeys(range(0xD800, 0xD805), "\ufffd")
_OPERATORS = "|&;<>"
_LIST_OPERATORS = tuple(f"{OPEN}{_OPERATOR}{sign}{CLOSE}" for sign in ("&&", "||", ";", "&"))
_PIPE = f"{OPEN}{_OPERATOR}|{CLOSE}"


def spell(words: Iterable[str | None]) -> str:
    """Join the words into one text with marks. None stands for any number of words known only at run time."""
    return "".join(
        [
            UNKNOWN
            if word is None
            else OPEN + (word if word.isascii() else word.translate(_NO_MARKS)) + CLOSE
            for word in words
        ]
    )


def with_tilde(text: str, home: str) -> str:
    """Write the home folder in a spelt command as `~`, as patterns do."""
    return text.replace(f"{OPEN}{home}/", f"{OPEN}~/").replace(f"{OPEN}{home}{CLOSE}", f"{OPEN}~{CLOSE}")


def _split(text: str, star: str) -> tuple[list[str], bool]:
    """Return the words and operators of `text`, and whether its quotes are closed."""
    words: list[str] = []
    word: list[str] = []
    quote, at = "", 0
    text = text.translate(_NO_MARKS)
    while at < len(text):
        char, following = text[at], text[at + 1 : at + 2]
        at += 1
        if char == "\\" and following and not following.isalnum() and (quote != "'" or following == "*"):
            word.append(following)
            at += 1
        elif char == quote or (not quote and char in "'\""):
            quote = "" if quote else char
            word.append("")
        elif quote or not (char.isspace() or char in _OPERATORS):
            word.append(star if char == "*" else char)
        else:
            if word:
                words.append("".join(word))
                word = []
            if char in _OPERATORS:
                start = at - 1
                while at < len(text) and text[at] in _OPERATORS:
                    at += 1
                words.append(_OPERATOR + text[start:at].replace("|&", "|"))
    return [*words, "".join(word)] if word else words, not quote


def parse(text: str) -> tuple[Glob, bool]:
    """Return the glob of a pattern, and whether the pattern has an operator."""
    words, closed = _split(text, _STAR)
    if not closed:
        raise InputError("a quote is not closed")
    if text.endswith(":*") and len(words) == 1:
        raise InputError(f'write "{text[:-2]} *" for a command with any arguments')
    spelt = "".join([_STAR if word == _STAR else OPEN + _tilde(word) + CLOSE for word in words])
    return tuple(spelt.split(_STAR)), _OPERATOR in spelt


def _tilde(word: str) -> str:
    first, slash, rest = word.partition("/")
    return "~" + slash + rest if first in ("$HOME", "${HOME}") else word


def spell_pipeline(text: str) -> str:
    return "".join([OPEN + word + CLOSE for word in _split(text, "*")[0]])


def joins_lines(glob: Glob) -> bool:
    """Whether a pattern contains `;` or `&`, so that only the whole command line can match it."""
    return any(operator in piece for piece in glob for operator in _LIST_OPERATORS[2:])


def fits_pipeline(glob: Glob, text: str) -> bool:
    """Whether the pattern fits from the start of any stage of a pipeline, whatever follows it."""
    if glob[0].startswith(OPEN + _OPERATOR):
        return globs.fits(("", *glob, ""), text)
    return globs.fits((*glob, ""), text) or any(
        globs.fits(("", operator + glob[0], *glob[1:], ""), text) for operator in (_PIPE, *_LIST_OPERATORS)
    )


def may_fit(glob: Glob, text: str) -> bool:
    """Whether the words that are known only at run time could make the command fit."""
    return UNKNOWN in text and globs.overlap(glob, tuple(text.split(UNKNOWN)))
