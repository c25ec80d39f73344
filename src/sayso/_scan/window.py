"""Masking a stream. Text arrives in chunks, and is released once it can't be part of a match.

A candidate is a match that may still be unfinished, and the frontier is where the first one starts. Every
match that starts before the frontier is complete, so later text can't change it. A whole text goes through
the same window, and so gives the same result as any stream of it.

A candidate that grows longer than the scanner's `hold_back` is overlong. It is masked at once, and the mask
is extended for as long as it could still match. If it reaches `_OVERLONG_FACTOR` times `hold_back`, the
rest of the stream is masked too.
"""

from __future__ import annotations

from typing import AnyStr

from sayso._scan.detector import LOOK_BACK, Detector, label_of, mask_of, utf8
from sayso._scan.scanner import Scanner

_OVERLONG_FACTOR = 256
_STRETCH = 32 * 1024
_CONTINUATIONS = bytes(range(0x80, 0xC0))


class Blocked(Exception):
    """A blocking detector matched. Nothing of the match is kept here."""

    def __init__(self, detector: Detector) -> None:
        super().__init__(detector.kind)
        self.detector = detector


class Window:
    """Masks one stream of bytes. `found` counts each detector's matches so far.

    `label` is treated as the text in front of the stream, as a key is in front of its value.
    """

    def __init__(self, scanner: Scanner, label: bytes = b"") -> None:
        self.found: dict[Detector, int] = {}
        self._scanner = scanner
        self._label = label
        self._data = b""
        self._frontier = 0
        #: All before this has been released or masked.
        self._done = 0
        #: Where a detector resumes, if its last match ran past the frontier.
        self._cursors: dict[int, int] = {}
        #: Start, detector's index and end of the matches that haven't been written.
        self._spans: list[tuple[int, int, int]] = []
        #: How many detectors matched in the last stretch.
        self._matched = 0
        #: How far an overlong candidate at the frontier is known to reach; 0 without one.
        self._overlong_end = 0
        self._waiting = bytearray()
        self._closed = False

    @property
    def has_pending(self) -> bool:
        """Whether more may come out, even if no more goes in."""
        return not self._closed and (self._done < len(self._data) or bool(self._waiting))

    def feed(self, chunk: bytes) -> bytes:
        """Take the next chunk, and return the masked text that can now be released."""
        if self._overlong_end and not self._closed:
            # Extending rereads the whole candidate, so the longer it is, the more input is gathered first.
            self._waiting += chunk
            if len(self._waiting) * _OVERLONG_FACTOR < self._overlong_end - self._frontier:
                return b""
            chunk = b""
        return self._advance(chunk, last=False)

    def finish(self, chunk: bytes = b"") -> bytes:
        """Take the last chunk, and return all the masked text that is left."""
        released = self._advance(chunk, last=True)
        self._closed = True
        return released

    def _advance(self, chunk: bytes, *, last: bool) -> bytes:
        if self._closed:
            return b""
        if self._waiting:
            chunk = bytes(self._waiting) + chunk
            self._waiting.clear()
        data = self._data = self._data + chunk
        size = _whole_characters(data, len(data))
        scanner = self._scanner
        pieces: list[bytes] = []
        while not self._overlong_end or self._extend_overlong(size, last):
            # Advance `hold_back` characters at a time to notice an overlong candidate, but search
            # only once for each `_STRETCH` bytes.
            stop = known = self._frontier
            while True:
                place, end = self._step(stop, size)
                if place == stop or stop - self._frontier > _STRETCH:
                    break
                stop, known = place, end
            if end < 0:
                self._search(len(data) if last else scanner.candidate(data, stop, size), size)
                break
            if stop > self._frontier:
                self._search(stop, known)
            else:
                self._mask_overlong(end, pieces)
        if not self._overlong_end:
            self._write(pieces)
            self._drop_released()
        return b"".join(pieces)

    def _step(self, start: int, size: int) -> tuple[int, int]:
        """Read about `hold_back` characters on. Return where the first candidate starts, and the end read to.

        If the candidate is at `start`, it is overlong. If the text is too short, return `start` and -1.
        """
        scanner, data = self._scanner, self._data
        # Counting characters is slow, so try as many bytes first. Nearly always, that is far enough.
        end = start + scanner.hold_back + 1
        if end <= size and data[end - 1] < 0x80 and (place := scanner.candidate(data, start, end)) > start:
            return place, end
        end = _after_characters(data, start, scanner.hold_back + 1, size)
        return (start if end < 0 else scanner.candidate(data, start, end)), end

    def _search(self, stop: int, end: int, *, only_blocking: bool = False) -> None:
        """Find the matches that start before `stop`, and move the frontier there."""
        scanner, data, start = self._scanner, self._data, self._frontier
        self._frontier = stop
        if stop == start:
            return
        # Where matches are dense, asking which detectors to run would only be one more pass.
        dense, self._matched = 2 * self._matched > len(scanner.searches) and stop - start > 1024, 0
        suspects = () if dense else sorted(scanner.suspects(data[max(start - 1, 0) : end + 1]))
        for index in range(len(scanner.searches)) if dense else suspects:
            search = scanner.searches[index]
            if only_blocking and search.detector not in scanner.blocking:
                continue
            position = max(start, self._cursors.get(index, 0))
            spans, self._cursors[index] = search.run(data, position, stop, end, self._label)
            if spans:
                self._matched += 1
                self._count(search.detector, len(spans))
                self._spans += [(first, index, after) for first, after in spans]

    def _count(self, detector: Detector, matches: int) -> None:
        self.found[detector] = self.found.get(detector, 0) + matches
        if detector in self._scanner.blocking:
            self._closed = True
            raise Blocked(detector)

    def _mask_overlong(self, end: int, pieces: list[bytes]) -> None:
        """Count the candidate at the frontier as a match, and write its mask."""
        scanner, start = self._scanner, self._frontier
        matching = [d for d in scanner.detectors if scanner.candidate(self._data, start, end, d) == start]
        for detector in matching:
            self._count(detector, 1)
        self._write(pieces)
        if start >= self._done:
            pieces.append(mask_of(matching[0].kind).encode())
        self._done = max(self._done, end)
        self._overlong_end = end

    def _extend_overlong(self, size: int, last: bool) -> bool:
        """Extend the overlong candidate's mask as far as it goes. Return whether its end was found."""
        data, start, scanner = self._data, self._frontier, self._scanner

        def reaches(place: int) -> bool:
            return scanner.candidate(data, start, _whole_characters(data, place)) == start

        furthest = start + _OVERLONG_FACTOR * scanner.hold_back
        while reaches(beyond := min(2 * self._overlong_end - start, size, furthest)):
            self._overlong_end = beyond
            if beyond == furthest or (beyond == size and last):
                break
            if beyond == size:
                return False
        if self._overlong_end == furthest:
            self._closed, self._data = True, b""
            return False
        while beyond - self._overlong_end > 1:
            middle = (self._overlong_end + beyond) // 2
            if reaches(middle):
                self._overlong_end = middle
            else:
                beyond = middle
        self._done = max(self._done, _whole_characters(data, self._overlong_end))
        end = _whole_characters(data, beyond)
        stop = end if self._overlong_end == beyond else scanner.candidate(data, start, end)
        self._overlong_end = 0
        self._search(stop, end, only_blocking=True)
        return True

    def _write(self, pieces: list[bytes]) -> None:
        """Release the text before the frontier. Matches that overlap share the mask of the first."""
        data, done, frontier = self._data, self._done, self._frontier
        if self._spans:
            spans, self._spans, masks = sorted(self._spans), [], self._scanner.masks
            for span in spans:
                start, index, end = span
                if start >= frontier:
                    self._spans.append(span)
                    continue
                if start >= done:
                    pieces += (data[done:start], masks[index])
                done = end if end > done else done
        pieces.append(data[done:frontier])
        self._done = max(done, frontier)

    def _drop_released(self) -> None:
        """Free the released text, except for what `confirm` may look back at."""
        gone = self._frontier - LOOK_BACK
        if gone > 256:
            self._data = self._data[gone:]
            self._frontier -= gone
            self._done -= gone
            self._cursors = {index: place - gone for index, place in self._cursors.items() if place > gone}
            self._spans = [(start - gone, index, end - gone) for start, index, end in self._spans]


def mask(scanner: Scanner, text: AnyStr, found: dict[Detector, int] | None = None, key: str = "") -> AnyStr:
    """Mask a whole text, counting its matches into `found`. Return the same object if nothing matches."""
    if len(text) <= scanner.hold_back:
        data = utf8(text) if isinstance(text, str) else text
        if len(data) <= scanner.hold_back and not scanner.suspects(data):
            return text
    window, pieces = Window(scanner, label_of(key)), []
    # A stretch at a time is faster than all at once, since it stays in the processor's cache.
    for start in range(0, len(text), _STRETCH):
        stretch = text[start : start + _STRETCH]
        take = window.feed if start + _STRETCH < len(text) else window.finish
        pieces.append(take(utf8(stretch) if isinstance(stretch, str) else stretch))
    if not window.found:
        return text
    if found is not None:
        for detector, matches in window.found.items():
            found[detector] = found.get(detector, 0) + matches
    if isinstance(text, str):
        return "".join([piece.decode("utf-8", "surrogatepass") for piece in pieces])
    return b"".join(pieces)


def _whole_characters(data: bytes, end: int) -> int:
    """Return `end`, or the start of the UTF-8 character that it cuts in two."""
    for back in range(1, min(end, 3) + 1):
        byte = data[end - back]
        if byte < 0x80:
            break
        if byte >= 0xC0:
            return end - back if back < (2 if byte < 0xE0 else 3 if byte < 0xF0 else 4) else end
    return end


def _after_characters(data: bytes, start: int, count: int, size: int) -> int:
    """Return the index `count` characters after `start`, or -1 if there aren't as many before `size`."""
    while count:
        if start + count > size:
            return -1
        piece = data[start : start + count]
        start += count
        count -= len(piece if piece.isascii() else piece.translate(None, _CONTINUATIONS))
    while start < size and data[start] in _CONTINUATIONS and _whole_characters(data, start) < start:
        start += 1
    return start
