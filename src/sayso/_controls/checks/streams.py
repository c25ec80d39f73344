"""Checking a stream. Its text is scanned as one, across items; everything else is checked item by item."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sayso._call.signals import Thrown
from sayso._call.state import CallState, Next
from sayso._controls import halt
from sayso._controls.check_sets import CheckSet
from sayso._controls.checks.inspection import Inspection
from sayso._model.errors import InputError
from sayso._model.text import warn
from sayso._scan.detector import utf8
from sayso._scan.parts import part_of, with_part
from sayso._scan.scanner import Scanner
from sayso._scan.values import Masker
from sayso._scan.window import Blocked, Window

#: The most that waits in memory, for a check that needs the whole result or behind text that is held back.
MOST_ITEMS = 1_000_000
MOST_TEXT = 64 * 1024 * 1024
#: A longer item is scanned off the event loop.
_QUICK = 64 * 1024


class _Items:
    """Finds the text of a stream's items. An item is text itself, or has its text at `path`."""

    def __init__(self, path: tuple[str, ...]) -> None:
        self.path = path
        #: Empty text of the stream's kind, once it is known.
        self.empty: Any = None

    def text_of(self, item: Any) -> Any:
        text = item
        if not isinstance(item, str | bytes | bytearray | memoryview):
            text = part_of(item, self.path) if self.path else None
            if not isinstance(text, str | bytes):
                return None
        empty = "" if isinstance(text, str) else b""
        if self.empty not in (None, empty):
            raise InputError("the stream has both text and bytes")
        self.empty = empty
        return text if isinstance(text, str) else bytes(text)

    def is_text(self, item: Any) -> bool:
        return isinstance(item, str | bytes | bytearray | memoryview)

    def with_text(self, item: Any, text: Any) -> Any:
        return text if self.is_text(item) else with_part(item, self.path, text)


class MaskedItems:
    """Takes a stream's items, and gives them back masked. Raises `Blocked` and `InputError`.

    Items that are text may be cut at other places. Objects keep their number and order. While text is
    held back, the last object with text waits too, so that it can carry that text if the stream ends.
    """

    def __init__(self, scanner: Scanner, path: tuple[str, ...]) -> None:
        self._scanner = scanner
        self._items = _Items(path)
        self._window = Window(scanner)
        self.found = self._window.found
        self._waiting: list[Any] = []
        self._carried = False

    def feed(self, item: Any) -> list[Any]:
        items = self._items
        text = items.text_of(item)
        if not text and not items.is_text(item):
            self._waiting.append(self._masked(item))
            if len(self._waiting) > MOST_ITEMS:
                raise InputError(f"more than {MOST_ITEMS:,} items wait behind text that may be a match")
            return [] if self._window.has_pending else self._release()
        released = self._decoded(self._window.feed(utf8(text) if isinstance(text, str) else text))
        if items.is_text(item):
            return [*self._release(), *([released] if released else [])] if text else []
        ready = self._release()
        carrier = items.with_text(self._masked(items.with_text(item, items.empty)), released)
        self._carried = self._window.has_pending
        (self._waiting if self._carried else ready).append(carrier)
        return ready

    def finish(self) -> list[Any]:
        rest = self._decoded(self._window.finish())
        if rest and self._carried:
            carrier = self._waiting[0]
            self._waiting[0] = self._items.with_text(carrier, self._items.text_of(carrier) + rest)
        elif rest:
            self._waiting.insert(0, rest)
        return self._release()

    def _release(self) -> list[Any]:
        ready, self._waiting, self._carried = self._waiting, [], False
        return ready

    def _decoded(self, data: bytes) -> Any:
        return data.decode("utf-8", "surrogatepass") if self._items.empty == "" else data

    def _masked(self, item: Any) -> Any:
        masker = Masker(self._scanner)
        masker.found = self.found
        return masker.mask(item)


class _Buffer:
    """Gathers a whole stream, for checks that need all of it."""

    def __init__(self, path: tuple[str, ...]) -> None:
        self._items = _Items(path)
        self._kept: list[Any] = []
        self._texts: list[Any] = []
        self._size = 0

    def feed(self, item: Any) -> None:
        text = self._items.text_of(item)
        self._size += len(text or "")
        if len(self._kept) >= MOST_ITEMS or self._size > MOST_TEXT:
            raise InputError(f"the stream is past the limit of {MOST_ITEMS:,} items or 64 MiB of text")
        # A producer may fill one buffer again and again.
        self._kept.append(text if self._items.is_text(item) else item)
        self._texts.append(text)

    async def finish(self, inspection: Inspection, check_set: CheckSet) -> list[Any]:
        """The items, masked. Schemas apply to the joined text or, if there is none, to the list of items."""
        items, kept = self._items, self._kept
        if items.empty is None:
            masked: list[Any] = await inspection.apply(check_set, kept)
            return masked
        whole = items.empty.join(filter(None, self._texts))
        text = await inspection.apply(check_set, whole)
        pairs = list(zip(kept, self._texts, strict=True))
        bare = [items.with_text(item, items.empty) if own else item for item, own in pairs]
        bare = await inspection.apply(check_set, bare, schemas=False)
        if bare is None or text is None:
            return []
        ready = []
        for item, own in zip(bare, self._texts, strict=True):
            if own and text is not whole:
                # A mask belongs to no one item, so the first takes all the text.
                own, text = text, items.empty
            if own or not items.is_text(item):
                ready.append(items.with_text(item, own) if own else item)
        return ready


class CheckedStream:
    """Stands between a tool's stream and its consumer."""

    def __init__(self, state: CallState, inspection: Inspection) -> None:
        self._state = state
        self._inspection = inspection
        self._deliver = state.emit
        self._halts = halt.Poller(state)
        enforced, path = inspection.enforced, state.tool.text
        whole = [*enforced.finders, *(check for check, _ in enforced.schemas)]
        self._buffer = _Buffer(path) if whole else None
        self._masked = MaskedItems(enforced.stream_scanner, path) if enforced.scanning and not whole else None
        # Checks that only observe look at a copy afterwards, and delay nothing.
        self._copy = _Buffer(path) if inspection.observed.checks else None
        if whole:
            state.ending["buffered"] = True
            notice = f"{state.call.tool} doesn't stream, since the check {whole[0].id} needs its whole result"
            if notice not in state.settings.warned:
                state.settings.warned.add(notice)
                warn(notice)

    async def run(self, next: Next) -> Any:
        """Run the stream. If the tool fails, text that was held back is dropped: it may begin a match."""
        inspection = self._inspection
        self._state.emit = self._emit
        try:
            result = await next(self._state)
            inspection.raise_if_blocked()
            rest = []
            if self._buffer is not None:
                rest = await self._buffer.finish(inspection, inspection.enforced)
            elif self._masked is not None:
                rest = self._guarded(self._masked.finish)
            inspection.raise_if_blocked()
            sent = await self._send(rest)
            if type(sent) is Thrown:
                raise sent.error
            return result
        finally:
            if self._masked is not None:
                inspection.found(inspection.enforced, self._masked.found)
            await self._observe()
            inspection.announce()

    async def _emit(self, item: Any) -> Any:
        inspection = self._inspection
        # Middleware may have caught the block.
        inspection.raise_if_blocked()
        if self._copy is not None:
            try:
                self._copy.feed(item)
            except Exception as error:
                inspection.check_raised(inspection.observed, inspection.observed.checks, error)
                await self._observe()
        if self._buffer is not None:
            ready = self._guarded(self._buffer.feed, item)
        elif self._masked is None:
            ready = [item]
        elif isinstance(item, str | bytes) and len(item) > _QUICK:
            ready = await self._state.io.run(self._guarded, self._masked.feed, item)
        else:
            ready = self._guarded(self._masked.feed, item)
        inspection.raise_if_blocked()
        if not ready:
            # The halt stage looks only around delivered items, and this one isn't delivered.
            await self._halts.look_if_due()
        return await self._send(ready)

    def _guarded(self, work: Callable[..., Any], *args: Any) -> list[Any]:
        check_set = self._inspection.enforced
        try:
            return work(*args) or []
        except Blocked as blocked:
            self._inspection.found(check_set, [blocked.detector])
        except Exception as error:
            self._inspection.check_raised(check_set, check_set.checks, error)
        return []

    async def _send(self, items: list[Any]) -> Any:
        sent = None
        for item in items:
            sent = await self._deliver(item)
            if type(sent) is Thrown:
                break
        return sent

    async def _observe(self) -> None:
        copy, self._copy, check_set = self._copy, None, self._inspection.observed
        if copy is not None:
            try:
                await copy.finish(self._inspection, check_set)
            except Exception as error:
                self._inspection.check_raised(check_set, check_set.checks, error)
