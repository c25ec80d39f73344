"""Running detectors over UTF-8 bytes. Every pattern goes through RE2, so time is linear."""

from __future__ import annotations

from typing import Any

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


class Search:
    """Runs one detector, whose pattern is compiled when it is first needed."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._compiled: Any = None

    def run(
        self, data: bytes, position: int, stop: int, end: int, label: bytes = b""
    ) -> tuple[list[tuple[int, int]], int]:
        """Find the matches in `data[:end]` that start at or after `position` and before `stop`.

        Return their spans and the position at which to resume. `label` is treated as the text in front of
        `data`.
        """
        confirm, pivot = self.detector.confirm, self.detector.pivot
        if self._compiled is None:
            import re2  # Late for the same reason as in `options`.  # noqa: PLC0415

            self._compiled = re2.compile(utf8(self.detector.pattern), options(capture=confirm is not None))
        spans: list[tuple[int, int]] = []
        while position < stop:
            next_pivot = data.find(pivot, position, end)
            if next_pivot < 0:
                break
            for match in self._compiled.finditer(data, max(position, next_pivot - PIVOT_REACH), end):
                start, after = match.span()
                found: Span | list[Span] | None = start, after
                if start >= stop:
                    return spans, position
                if confirm is not None:
                    near = start < LOOK_BACK
                    before = (label + data[:start])[-LOOK_BACK:] if near else data[start - LOOK_BACK : start]
                    found = confirm(match, before)
                if isinstance(found, tuple):
                    found = [found] if found[0] < found[1] else None
                if found:
                    spans += found
                    position = found[-1][1]
                else:
                    position = max(start + 1, after - _RETRY * self.detector.retry)
                if pivot or position != after:
                    break
            else:
                break
        return spans, position
