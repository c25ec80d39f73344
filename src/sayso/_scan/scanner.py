"""A set of detectors, compiled together."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sayso._model.errors import InputError
from sayso._scan.detector import Detector, mask_of, utf8
from sayso._scan.search import Search, matcher, options

HOLD_BACK = 4096


class Scanner:
    """A set of detectors. It keeps no state about any text, so threads and streams can share it.

    A match of one of `blocking` raises `Blocked`, and any other is masked. `hold_back` is how many
    characters an unfinished match may grow to before it counts as a match.
    """

    def __init__(
        self, detectors: Iterable[Detector], *, blocking: Iterable[Detector] = (), hold_back: int = HOLD_BACK
    ) -> None:
        self.blocking = frozenset(blocking)
        self.detectors = tuple(dict.fromkeys(detectors))
        self.hold_back = hold_back
        self.searches = tuple(Search(detector) for detector in self.detectors)
        self.masks = tuple(mask_of(detector.kind).encode() for detector in self.detectors)
        self.fields = tuple((detector, detector.field) for detector in self.detectors if detector.field)
        self._under_way: dict[Detector | None, Any] = {}
        self._needles: Any = None
        self._has_openings = any(detector.opening for detector in self.detectors)

    def compile(self) -> None:
        """Compile the patterns now, so that a set that is too large is refused before any text arrives."""
        self._compile_needles()
        self.candidate(b"", 0, 0)

    def _compile_needles(self) -> None:
        import re2  # Slow to import, and most texts are ruled out without it.  # noqa: PLC0415

        needles = re2.Set.SearchSet(options(capture=False))
        try:
            for detector in self.detectors:
                needles.Add(utf8(detector.opening or detector.needle or detector.pattern))
            # RE2 reports a set that ran out of memory as no match. This one always matches.
            needles.Add(rb"\z")
            needles.Compile()
        except re2.error:
            raise InputError("the patterns are too large to be compiled together") from None
        self._needles = needles

    def suspects(self, data: bytes) -> list[int]:
        """Return the indexes of the detectors that may match in `data`, from one pass over it."""
        if self._needles is None:
            # A hook process scans one result, and most need no pattern at all.
            text = data.decode("latin-1")
            if not any(detector.may_match(text, data) for detector in self.detectors):
                return []
            self._compile_needles()
        found: list[int] | None = self._needles.Match(data)
        if found is None or len(self.detectors) not in found:
            return list(range(len(self.detectors)))
        found.remove(len(self.detectors))
        return found

    def candidate(self, data: bytes, start: int, end: int, detector: Detector | None = None) -> int:
        """Return the first index from `start` of a match that may be unfinished at `end`, or else `end`."""
        # One byte more shows `\b` and `^` what came before.
        lead = min(start, 1)
        text = data[start - lead : end]
        found = self._unfinished(detector, text, lead)
        if detector is None and self._has_openings and text:
            if self._needles is None:
                self._compile_needles()
            for index in self.suspects(text):
                if self.detectors[index].opening:
                    found = min(found, self._unfinished(self.detectors[index], text, lead))
        return found + start - lead

    def _unfinished(self, detector: Detector | None, text: bytes, start: int) -> int:
        """Search for one detector's unfinished match, or with None, for any unfinished match or opening."""
        find = self._under_way.get(detector)
        if find is None:
            from sayso._scan.patterns import compile_pattern, under_way  # It imports re2.  # noqa: PLC0415

            either = "|".join(
                under_way(d.opening)
                if d.opening and detector is None
                else f"(?:{under_way(d.pattern)}){under_way(d.after)}"
                for d in (self.detectors if detector is None else (detector,))
            )
            find = self._under_way[detector] = matcher(compile_pattern(rf"(?:{either})\z"))
        # Anchored at the end, RE2 reads backwards and stops once nothing fits.
        found: int = find(text, min(start, len(text)), len(text))[0][0]
        return found
