"""Words after expansion, and what is known of those that only a run would reveal.

A word is a `str`. Each stretch that is known only at run time is one HOLE, a character that no real
argument can hold, so `--output=$x` still splits into a flag and a value.
"""

from __future__ import annotations

HOLE = "\0"

# What run-time text can be, from the most to the least predictable.
TOKEN = 0  # a number, a date or a hash
NAMES = 1  # names of files
INHERITED = 2  # a variable that the command line didn't set
TEXT = 3  # anything, also a flag


class Origin:
    """Where run-time text comes from. `hints` are words, or folders of names, that it may hold.

    `exact` is the text itself, where that is known. `abridged` says that the program which prints it
    doesn't pass on all that it reads. `file` is the path that it is redirected from.
    """

    __slots__ = ("sort", "hints", "download", "secret", "exact", "abridged", "file")

    def __init__(
        self,
        sort: int,
        hints: tuple[str, ...] = (),
        *,
        download: bool = False,
        secret: bool = False,
        exact: str | None = None,
        abridged: bool = False,
        file: str | None = None,
    ) -> None:
        self.sort = sort
        self.hints = hints
        self.download = download
        self.secret = secret
        self.exact = exact
        self.abridged = abridged
        self.file = file

    def key(self) -> tuple[object, ...]:
        return self.sort, self.hints, self.download, self.secret


ANY_TEXT = Origin(TEXT)
A_TOKEN = Origin(TOKEN)
_MAX_HINTS = 256


def blend(origins: list[Origin], at_least: int = TOKEN) -> Origin:
    """The origin of text that is made from all of these."""
    if len(origins) == 1 and origins[0].sort >= at_least:
        return origins[0]
    hints = tuple(dict.fromkeys(hint for origin in origins for hint in origin.hints))
    return Origin(
        max([at_least, *(origin.sort for origin in origins)]),
        hints if len(hints) <= _MAX_HINTS else ("/",),
        download=any(origin.download for origin in origins),
        secret=any(origin.secret for origin in origins),
    )


class Unknown(str):
    """A word with holes. If it `splits`, it may become any number of words."""

    origin: Origin
    splits: bool
    source: str


class Matched(str):
    """A word that a glob gave. `pattern` is the glob."""

    pattern: str


def unknown(origin: Origin = ANY_TEXT, text: str = HOLE, *, splits: bool = False, source: str = "") -> str:
    word = Unknown(text)
    word.origin = origin
    word.splits = splits
    word.source = source
    return word


def origin_of(word: str) -> Origin:
    if isinstance(word, Unknown):
        return word.origin
    if HOLE in word:
        return ANY_TEXT
    return A_TOKEN if word.isdigit() or not word else Origin(TEXT, (word,))


def summary(word: str) -> Origin:
    """The origin of one hole that stands for the whole word, its known text included."""
    origin = origin_of(word)
    if HOLE in word and word.strip(HOLE):
        return blend([origin, Origin(TEXT, (word.replace(HOLE, ""),))])
    return origin


def splits(word: str) -> bool:
    return isinstance(word, Unknown) and word.splits


def piece_of(word: str, text: str) -> str:
    """`text`, which was cut from `word`, with what is known of its holes."""
    if isinstance(word, Unknown) and HOLE in text:
        return unknown(word.origin, text, splits=word.splits, source=word.source)
    return text


def shown(word: str) -> str:
    """A word as a reason would name it."""
    if HOLE not in word:
        return str(word)
    return (word.source if isinstance(word, Unknown) else "") or word.replace(HOLE, "…")


def is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier()
