"""Running detectors over UTF-8 bytes. Every pattern goes through RE2, so time is linear."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct

from sayso._scan.detector import LOOK_BACK, PIVOT_REACH, Detector, Span, utf8

#: After a rejected candidate, the search resumes inside it, at most this many bytes before its end.
_RETRY = 64


def options(*, capture: bool = True) -> Any:
    import re2  # Slow to import, and most texts are ruled out without it.  # noqa: PLC0415

    chosen = re2.Options()
    # RE2's own log would print the pattern, which can be a secret's value.
    chosen.log_errors = False
    chosen.never_capture = not capture
    chosen.max_mem = 64 << 20
    return chosen


def matcher(compiled: Any) -> Callable[[bytes, int, int], list[Span]]:
    """Return a function that finds the first match in `data[start:end]`, as the spans of its groups.

    A group that took no part has `(-1, -1)`, as the first has if there is no match. This calls RE2's binding
    directly, because the Python layer over it takes longer than most searches do.
    """
    import re2  # Late for the same reason as in `options`.  # noqa: PLC0415

    return partial(compiled._regexp.Match, re2._Anchor.UNANCHORED)


class Match(Struct, gc=False):
    """What a detector's `confirm` is given. Its methods are those of `re.Match`."""

    string: bytes
    spans: list[Span]

    def span(self, group: int = 0) -> Span:
        return self.spans[group]

    def start(self, group: int = 0) -> int:
        return self.spans[group][0]

    def end(self, group: int = 0) -> int:
        return self.spans[group][1]

    def group(self, group: int = 0) -> bytes | None:
        start, end = self.spans[group]
        return None if start < 0 else self.string[start:end]

    __getitem__ = group


class Search:
    """Runs one detector, whose pattern is compiled when it is first needed."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._find: Callable[[bytes, int, int], list[Span]] | None = None

    def run(
        self, data: bytes, position: int, stop: int, end: int, label: bytes = b""
    ) -> tuple[list[tuple[int, int]], int]:
        """Find the matches in `data[:end]` that start at or after `position` and before `stop`.

        Return their spans and the position at which to resume. `label` is treated as the text in front of
        `data`.
        """
        confirm, pivot = self.detector.confirm, self.detector.pivot
        if self._find is None:
            import re2  # Late for the same reason as in `options`.  # noqa: PLC0415

            self._find = matcher(
                re2.compile(utf8(self.detector.pattern), options(capture=confirm is not None))
            )
        spans: list[tuple[int, int]] = []
        while position < stop and position <= end:
            begin = position
            if pivot:
                if (next_pivot := data.find(pivot, position, end)) < 0:
                    break
                begin = max(position, next_pivot - PIVOT_REACH)
            groups = self._find(data, begin, end)
            start, after = groups[0]
            if not 0 <= start < stop:
                break
            found: Span | list[Span] | None = groups[0]
            if confirm is not None:
                near = start < LOOK_BACK
                before = (label + data[:start])[-LOOK_BACK:] if near else data[start - LOOK_BACK : start]
                found = confirm(Match(data, groups), before)
            if isinstance(found, tuple):
                found = [found] if found[0] < found[1] else None
            if found:
                spans += found
                position = found[-1][1]
            else:
                position = max(start + 1, after - _RETRY * self.detector.retry)
        return spans, position
