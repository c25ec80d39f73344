"""Patterns in which `*` is any text, and an index over many of them.

A glob is the tuple of the literal pieces between its stars, so one piece means no wildcard.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

Glob = tuple[str, ...]

#: Stands in for a wildcard when one pattern is matched against another. Only a wildcard fits it.
WILDCARD = "\ud802"

_WHOLE, _START, _END, _INNER = range(4)
#: Inner pieces are looked up by this many of their first characters.
_HEAD = 2


def parse(text: str) -> Glob:
    return tuple(text.split("*"))


def fits(glob: Glob, text: str) -> bool:
    if len(glob) == 1:
        return text == glob[0]
    start, end = len(glob[0]), len(text) - len(glob[-1])
    if start > end or not text.startswith(glob[0]) or not text.endswith(glob[-1]):
        return False
    for piece in glob[1:-1]:
        start = text.find(piece, start, end)
        if start < 0:
            return False
        start += len(piece)
    return True


def overlap(one: Glob, other: Glob) -> bool:
    """Whether some text fits both."""
    if len(one) == 1:
        return fits(other, one[0])
    if len(other) == 1:
        return fits(one, other[0])
    return (one[0].startswith(other[0]) or other[0].startswith(one[0])) and (
        one[-1].endswith(other[-1]) or other[-1].endswith(one[-1])
    )


def _keys(glob: Glob) -> list[tuple[int, str]]:
    if len(glob) == 1:
        return [(_WHOLE, glob[0])]
    keys = [(where, piece) for where, piece in ((_START, glob[0]), (_END, glob[-1])) if piece]
    return keys + [(_INNER, piece) for piece in glob[1:-1] if len(piece) >= _HEAD]


class GlobIndex:
    """Finds the globs that may fit a text. Each is indexed by its literal piece that fewest others share."""

    def __init__(self, globs: Iterable[tuple[Glob, int]]) -> None:
        keyed = [(_keys(glob), number) for glob, number in globs]
        shared = Counter(key for keys, _ in keyed for key in keys)
        self._always: list[int] = []
        tables: list[dict[str, list[int]]] = [{}, {}, {}, {}]
        for keys, number in keyed:
            if keys:
                where, piece = min(keys, key=lambda key: (shared[key], key[0] == _INNER, -len(key[1])))
                tables[where].setdefault(piece, []).append(number)
            else:
                self._always.append(number)
        self._whole, self._starts, self._ends, self._inner = tables
        self._start_sizes = sorted(set(map(len, self._starts)))
        self._end_sizes = sorted(set(map(len, self._ends)))
        self._inner_sizes: dict[str, set[int]] = {}
        for piece in self._inner:
            self._inner_sizes.setdefault(piece[:_HEAD], set()).add(len(piece))

    def candidates(self, text: str) -> list[int]:
        """Return the numbers of all globs that `text` fits, and of a few that it doesn't."""
        found = self._always + self._whole.get(text, [])
        length = len(text)
        for size in self._start_sizes:
            if size > length:
                break
            found += self._starts.get(text[:size], ())
        for size in self._end_sizes:
            if size > length:
                break
            found += self._ends.get(text[-size:], ())
        heads = self._inner_sizes
        for head in heads if len(heads) <= length else {text[at : at + _HEAD] for at in range(length)}:
            if head in heads and head in text:
                found += self._by_inner_piece(text, head)
        return found

    def _by_inner_piece(self, text: str, head: str) -> list[int]:
        pieces = set()
        at = text.find(head)
        while at >= 0:
            for size in self._inner_sizes[head]:
                if text[at : at + size] in self._inner:
                    pieces.add(text[at : at + size])
            at = text.find(head, at + 1)
        return [number for piece in pieces for number in self._inner[piece]]
