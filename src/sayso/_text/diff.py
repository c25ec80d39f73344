"""The lines that differ between two texts, in time that grows no faster than the texts.

`difflib` takes quadratic time or worse. So lines that occur once on each side are matched first, as in a
patience diff, and `difflib` gets only the short stretches between them.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby

#: A longer stretch with no unique line in common counts as replaced whole.
_LONGEST_MATCHED = 100
#: How many unchanged lines are shown on each side of a change.
_CONTEXT = 3
_MARKS = {"same": " ", "removed": "-", "added": "+"}

#: Lines that are "same", "removed" or "added". Unchanged ones that are far from any change are "folded".
Run = tuple[str, list[str]]


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The places of the most lines that are unique on both sides and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: n for n, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    ends: list[int] = []
    before: dict[int, int | None] = {}
    old_place = {places[line]: n for n, line in enumerate(old) if line in places}
    for place in old_place:
        length = bisect_left(ends, place)
        ends[length : length + 1] = [place]
        before[place] = ends[length - 1] if length else None
    found, last = [], ends[-1] if ends else None
    while last is not None:
        found.append((old_place[last], last))
        last = before[last]
    return found[::-1]


def _shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((n for n, (one, other) in pairs if one != other), min(len(old), len(new)))


def _between(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    yield from ["same"] * head
    if old and new and max(len(old), len(new)) <= _LONGEST_MATCHED:
        for tag, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            yield from ["same" if tag == "equal" else "removed"] * (end - start)
            yield from ["added"] * (0 if tag == "equal" else new_end - new_start)
    else:
        yield from ["removed"] * len(old) + ["added"] * len(new)
    yield from ["same"] * tail


def _kinds(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    start = new_start = 0
    for end, new_end in _anchors(old, new):
        if (start, new_start) != (end, new_end):
            yield from _between(old[start:end], new[new_start:new_end])
        yield "same"
        start, new_start = end + 1, new_end + 1
    yield from _between(old[start:], new[new_start:])


def lines_of(text: str) -> list[str]:
    return text.split("\n") if text else []


def diff(old: list[str], new: list[str], shown: tuple[list[str], list[str]] | None = None) -> list[Run]:
    """Compare lines. `shown` has other text for each of them, such as masked, to put in the result."""
    taken, given = map(iter, shown or (old, new))
    runs = []
    for kind, group in groupby(_kinds(old, new)):
        count = sum(1 for _ in group)
        lines = [next(taken) for _ in range(count)] if kind != "added" else []
        runs.append((kind, [next(given) for _ in range(count)] if kind != "removed" else lines))
    return list(_folded(runs))


def _folded(runs: list[Run]) -> Iterator[Run]:
    for n, (kind, lines) in enumerate(runs):
        start, end = _CONTEXT * (n > 0), len(lines) - _CONTEXT * (n < len(runs) - 1)
        if kind == "same" and end - start > _CONTEXT:
            pieces = (("same", lines[:start]), ("folded", lines[start:end]), ("same", lines[end:]))
            yield from (piece for piece in pieces if piece[1])
        else:
            yield kind, lines


def hunks(old: list[str], new: list[str]) -> Iterator[str]:
    """Yield the lines of a unified diff, without the two that name the files. Each ends in a line feed."""
    old_at = new_at = 0
    for is_folded, runs in groupby(diff(old, new), lambda run: run[0] == "folded"):
        lines = [(kind, line) for kind, some in runs for line in some]
        old_count, new_count = (sum(kind != other for kind, _ in lines) for other in ("added", "removed"))
        if not is_folded and any(kind != "same" for kind, _ in lines):
            yield f"@@ -{_range(old_at, old_count)} +{_range(new_at, new_count)} @@\n"
            yield from (f"{_MARKS[kind]}{line}\n" for kind, line in lines)
        old_at, new_at = old_at + old_count, new_at + new_count


def _range(before: int, count: int) -> str:
    """Spell the place of `count` lines that follow `before` others. An empty range names the line above."""
    return str(before + 1) if count == 1 else f"{before + bool(count)},{count}"
