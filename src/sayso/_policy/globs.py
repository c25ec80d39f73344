"""Patterns in which `*` is any text, and an index over many of them.

A glob is the tuple of the literal pieces between its stars, so one piece means no wildcard.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Glob = tuple[str, ...]
    GlobIndex = tuple[Any, ...]

_WHOLE, _START, _END, _INNER = range(4)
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


def build(globs: list[tuple[Glob, int]]) -> GlobIndex:
    """File each number under the piece of its glob that the fewest other globs share."""
    keyed = [(_keys(glob), number) for glob, number in globs]
    shared: dict[tuple[int, str], int] = {}
    for keys, _ in keyed:
        for key in keys:
            shared[key] = shared.get(key, 0) + 1
    always: list[int] = []
    tables: list[dict[str, list[int]]] = [{}, {}, {}, {}]
    for keys, number in keyed:
        if keys:
            where, piece = min(keys, key=lambda key: (shared[key], key[0] == _INNER, -len(key[1])))
            tables[where].setdefault(piece, []).append(number)
        else:
            always.append(number)
    heads: dict[str, set[int]] = {}
    for piece in tables[_INNER]:
        heads.setdefault(piece[:_HEAD], set()).add(len(piece))
    start_sizes, end_sizes = (sorted(set(map(len, tables[where]))) for where in (_START, _END))
    return always, *tables, start_sizes, end_sizes, heads


def candidates(index: GlobIndex, text: str) -> list[int]:
    """The numbers of all globs that `text` fits, and of a few that it doesn't."""
    always, whole, starts, ends, inner, start_sizes, end_sizes, heads = index
    found: list[int] = always + whole[text] if text in whole else always[:]
    length = len(text)
    for size in start_sizes:
        if size > length:
            break
        if text[:size] in starts:
            found += starts[text[:size]]
    for size in end_sizes:
        if size > length:
            break
        if text[-size:] in ends:
            found += ends[text[-size:]]
    if inner:
        for head in heads if len(heads) <= length else {text[at : at + _HEAD] for at in range(length)}:
            at = text.find(head)
            if at >= 0 and head in heads:
                found += _inner(inner, heads[head], text, head, at)
    return found


def _inner(inner: dict[str, list[int]], sizes: set[int], text: str, head: str, at: int) -> list[int]:
    pieces = set()
    while at >= 0:
        for size in sizes:
            if text[at : at + size] in inner:
                pieces.add(text[at : at + size])
        at = text.find(head, at + 1)
    return [number for piece in pieces for number in inner[piece]]
