"""Masking the values of known secrets in results, errors and streams."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, AnyStr

from sayso._call.state import CallState
from sayso._model.errors import CheckFailed, InputError
from sayso._scan import known
from sayso._scan.detector import mask_of, utf8
from sayso._scan.parts import part_of, with_part
from sayso._scan.values import Walk, is_foreign

_MASK = mask_of("secret")
#: If a stream fails after this many bytes of a secret, or more, those bytes are masked.
_TELLING = 4


def texts_of(value: Any, whole: bool = True) -> Iterator[str | bytes]:
    """The texts to search for in order to hide a value. Short parts of a structure are too common to hide."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_of(item, whole=False)
    elif isinstance(value, str | bytes) or type(value) is int:
        text = str(value) if isinstance(value, int) else value.strip()
        if whole or len(text) >= known.SHORTEST:
            yield text


class Hider:
    """Masks secrets in a call's output: those it was given, and the listed ones that have been read."""

    def __init__(self, state: CallState) -> None:
        self._state = state
        self._basis: tuple[Any, ...] = ()

    @property
    def values(self) -> known.Values:
        """The values to mask. They may grow while the tool runs."""
        basis = known.listed, self._state.secret_values
        if basis != self._basis:
            self._basis, self._values = basis, known.listed.plus(self._state.secret_values)
        return self._values

    def result(self, value: Any) -> Any:
        """Mask a value. If it can't be searched, and the call has had a secret, raise CheckFailed."""
        if not self.values.needles:
            return value
        given = bool(self._state.secret_values)
        try:
            return _Masker(self.values, given).mask(value)
        except Exception as error:
            if not given:
                return value
            cause = str(error) if isinstance(error, InputError) else f"it raised {type(error).__name__}"
        raise self.withheld(cause)

    def withheld(self, cause: str) -> CheckFailed:
        tool = self._state.call.tool
        phase = "stream" if self._state.tool.streams else "output"
        message = f"{tool} ran, but its output is withheld, since it may hold a secret: {cause}"
        return CheckFailed(self.values.mask(message), "secrets", "secrets", phase)


class _Masker(Walk):
    def __init__(self, values: known.Values, wary: bool) -> None:
        super().__init__(self._is_opaque)
        self._values, self._wary = values, wary

    def _is_opaque(self, value: object) -> bool:
        """Say whether to pass on an object that can't be searched. Don't if printing it shows a secret."""
        return is_foreign(value) and not (self._wary and self._values.spans(utf8(f"{value!r} {value}")))

    def text(self, text: AnyStr, key: str) -> AnyStr:
        return self._values.mask(text)

    def number(self, number: int, key: str) -> int | str:
        return _MASK if abs(number) < 10**40 and b"%d" % number in self._values.needles else number


class HiddenItems:
    """Masks a stream's items and keeps their boundaries, so that a stream of names stays a stream of names.

    An item waits while its text may end in the beginning of a value. A mask goes where its value starts.
    """

    def __init__(self, hider: Hider, path: tuple[str, ...]) -> None:
        self._hider, self._path = hider, path
        #: Each item, with its text if it has any.
        self._waiting: list[tuple[Any, Any]] = []
        self._data = b""
        #: How much of `_data` a mask that has gone out stands for.
        self._covered = 0

    def feed(self, item: Any) -> list[Any]:
        if isinstance(item, bytearray | memoryview):
            item = bytes(item)
        text = item if isinstance(item, str | bytes) or not self._path else part_of(item, self._path)
        text = text if isinstance(text, str | bytes) else None
        self._waiting.append((item, text))
        if text:
            self._data += _bytes(text)
        elif self._data:
            return []
        return self._release(self._hider.values.unfinished_from(self._data))

    def finish(self, *, failed: bool = False) -> list[Any]:
        start, end = self._hider.values.unfinished_from(self._data), len(self._data)
        return self._release(end, [(start, end, "")] if failed and end - start >= _TELLING else [])

    def _release(self, frontier: int, more: list[tuple[int, int, str]] | None = None) -> list[Any]:
        data, ready, start, done = self._data, [], 0, self._covered
        spans = sorted(self._hider.values.spans(data) + (more or []), reverse=True)
        for item, text in self._waiting:
            end = start + len(_bytes(text or b""))
            if end > frontier:
                break
            pieces, done = [], max(done, start)
            while spans and spans[-1][0] < end:
                first, after, _ = spans.pop()
                if first >= done:
                    pieces += [data[done:first], _MASK.encode()]
                done = max(done, after)
            masked = b"".join([*pieces, data[done:end]])
            if masked != data[start:end]:
                new = masked.decode("utf-8", "surrogatepass") if isinstance(text, str) else masked
                item = new if item is text else with_part(item, self._path, new)
            ready.append(item if isinstance(item, str | bytes) else self._hider.result(item))
            start = end
        del self._waiting[: len(ready)]
        self._data, self._covered = data[start:], max(done - start, 0)
        return ready


def _bytes(text: str | bytes) -> bytes:
    return utf8(text) if isinstance(text, str) else text
