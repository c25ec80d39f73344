"""Running a user's function that finds matches in text."""

from __future__ import annotations

from collections.abc import Callable
from operator import index
from typing import Any, AnyStr

from sayso._call.io import IO
from sayso._model.errors import InputError
from sayso._model.memo import Memo
from sayso._scan.detector import with_masks
from sayso._scan.values import Walk

_KIND = "custom"


class _Replace(Walk):
    """Notes each string in `table`, and replaces those that have an entry there."""

    def __init__(self, table: dict[Any, Any]) -> None:
        super().__init__()
        self._table = table

    def text(self, text: AnyStr, key: str) -> AnyStr:
        masked: AnyStr | None = self._table.setdefault(text, None)
        return text if masked is None else masked


async def masked_by(
    find: Callable[[str], Any], value: Any, io: IO, memo: Memo | None
) -> tuple[Any, set[str]]:
    """`value` with what `find` matches masked, and the kinds of the matches.

    `find` may be async and a walk is not, so one walk gathers the strings and another replaces them.
    It is not given a string for which `memo` has its answer.
    """
    table: dict[Any, Any] = {}
    _Replace(table).mask(value)
    kinds: set[str] = set()
    for original in filter(None, list(table)):
        text = original if isinstance(original, str) else original.decode("utf-8", "surrogateescape")
        if memo is None or (spans := memo.get(text)) is None:
            spans = _spans(await io.call(find, text), len(text))
            if memo is not None:
                memo.put(text, spans)
        if spans:
            kinds.update(kind for _, _, kind in spans)
            masked = with_masks(text, spans)
            table[original] = masked if text is original else masked.encode("utf-8", "surrogateescape")
    return _Replace(table).mask(value) if kinds else value, kinds


def _spans(answer: Any, length: int) -> list[tuple[int, int, str]]:
    if answer is True:
        return [(0, length, _KIND)]
    if answer is None or answer is False:
        return []
    wanted = "find must return True, False, None, or matches that start and end within the text"
    spans = []
    for match in answer if hasattr(answer, "__iter__") else [answer]:
        if hasattr(match, "start"):
            span = (match.start(), match.end()) if callable(match.start) else (match.start, match.end)
        else:
            span = match
        if not (isinstance(span, tuple | list) and len(span) == 2 and 0 <= span[0] <= span[1] <= length):
            raise InputError(wanted)
        kind = getattr(match, "entity_type", None)
        if span[0] < span[1]:
            spans.append((index(span[0]), index(span[1]), kind.lower() if isinstance(kind, str) else _KIND))
    return spans
