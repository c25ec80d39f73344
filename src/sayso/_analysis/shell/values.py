"""Words after expansion, and what is known of those that only a run would reveal.

A word is a `str`. Each stretch that is known only at run time is one HOLE, a character that no real
argument can hold, so `--output=$x` still splits into a flag and a value.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum

from msgspec import Struct

from sayso._analysis.shell.parts import Words

HOLE = "\0"


class Content(IntEnum):
    """What run-time text can consist of, ordered from the most to the least predictable."""

    TOKEN = 0  # a number, a date or a hash
    NAMES = 1  # names of files
    INHERITED = 2  # a variable that the command line didn't set
    TEXT = 3  # anything, even a flag


class Origin(Struct, frozen=True):
    """What is known about text that only a run would reveal.

    `hints` are words that it may contain, or folders whose files it may name. `download` and `secret` say
    that it may come from the network or from a credential. `exact` is the text itself, where that is known
    after all. `abridged` says that the program which prints it doesn't pass on all that it reads. `file` is
    the path that it is redirected from. `processes` is the command whose process ids it is, or "$!".
    """

    content: Content
    hints: tuple[str, ...] = ()
    download: bool = False
    secret: bool = False
    exact: str | None = None
    abridged: bool = False
    file: str | None = None
    processes: tuple[str, ...] = ()

    def key(self) -> tuple[object, ...]:
        """Return the fields that matter when two states are compared."""
        return self.content, self.hints, self.download, self.secret, self.processes


ANY_TEXT = Origin(Content.TEXT)
A_TOKEN = Origin(Content.TOKEN)
_MAX_HINTS = 256
#: The hint that stands for names which were left out, past a bound or after a failed lookup. Those may be
#: any files at all, so a command that would use them is unknown.
UNSEEN = HOLE


def bounded(hints: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct hints, with UNSEEN in place of those that are too many to keep."""
    distinct = tuple(dict.fromkeys(hints))
    if len(distinct) <= _MAX_HINTS:
        return distinct
    return tuple(dict.fromkeys((*distinct[: _MAX_HINTS - 1], UNSEEN)))


def combine(origins: list[Origin], at_least: Content = Content.TOKEN) -> Origin:
    """Return the origin of text that is made from all of these."""
    if len(origins) == 1 and origins[0].content >= at_least:
        return origins[0]
    return Origin(
        max([at_least, *(origin.content for origin in origins)]),
        bounded(hint for origin in origins for hint in origin.hints),
        download=any(origin.download for origin in origins),
        secret=any(origin.secret for origin in origins),
    )


class Unknown(str):
    """A word with holes. If it `splits`, it may become any number of words.

    `may_be_inherited` marks the value of a variable that the line sets on only some of its ways.
    """

    origin: Origin
    splits = False
    source = ""
    may_be_inherited = False


class Matched(str):
    """A word that resulted from a glob. `pattern` is the glob."""

    pattern: str


def unknown(origin: Origin = ANY_TEXT, text: str = HOLE, *, splits: bool = False, source: str = "") -> str:
    """Make a word with holes. `source` is how the command wrote it."""
    word = Unknown(text)
    word.origin = origin
    word.splits = splits
    word.source = source
    return word


def origin_of(word: str) -> Origin:
    """Return the origin of a word's holes. A word without any is its own hint."""
    if isinstance(word, Unknown):
        return word.origin
    if HOLE in word:
        return ANY_TEXT
    return A_TOKEN if word.isdigit() or not word else Origin(Content.TEXT, (word,))


def summary(word: str) -> Origin:
    """Return the origin of a single hole that would stand for the whole word, known text included."""
    origin = origin_of(word)
    if HOLE in word and word.strip(HOLE):
        return combine([origin, Origin(Content.TEXT, (word.replace(HOLE, ""),))])
    return origin


def has_unseen(word: str) -> bool:
    """Say whether a word may stand for names that were left out."""
    return isinstance(word, Unknown) and UNSEEN in word.origin.hints


def splits(word: str) -> bool:
    return isinstance(word, Unknown) and word.splits


def piece_of(word: str, text: str) -> str:
    """Return `text`, which was cut from `word`, with what is known about its holes attached."""
    if isinstance(word, Unknown) and HOLE in text:
        return unknown(word.origin, text, splits=word.splits, source=word.source)
    return text


def shown(word: str) -> str:
    """Return a word as it should appear in a decision's reason."""
    if HOLE not in word:
        return str(word)
    return (word.source if isinstance(word, Unknown) else "") or word.replace(HOLE, "…")


def is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier()


def pattern_words(words: list[str]) -> Words:
    """Return words as patterns match them, with None for each that has a hole."""
    return tuple([None if HOLE in word else str(word) for word in words])
