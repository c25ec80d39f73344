"""Masking the strings inside a Python value. The result is a copy of the same type."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import date, time, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Any, AnyStr
from uuid import UUID

from sayso._model.errors import InputError
from sayso._model.memo import LARGE, Memo
from sayso._model.values import MAX_DEPTH, is_a, type_name
from sayso._scan.detector import Detector, mask_of
from sayso._scan.keys import VALUE_KEYS, entry_key, has_item_keys, holds_secrets, item_key, with_unique_keys
from sayso._scan.parts import opened, rebuild
from sayso._scan.scanner import Scanner
from sayso._scan.window import Blocked, mask

#: Types whose values contain no text to mask.
_NO_TEXT = (
    *(complex, range, Decimal, Fraction, UUID),
    *(date, time, timedelta, tzinfo),
    *(IPv4Address, IPv6Address, IPv4Network, IPv6Network),
)
#: An exception's attributes that aren't in its `__dict__`.
_ERROR_SLOTS = ("errno", "strerror", "filename", "filename2", "msg", "text", "name", "path", "code")


class Unreadable(InputError):
    """A value has a part whose text can't be found, or can't be put back masked."""


class Walk:
    """Copies a value, passing each string in it through `text`.

    `leave` returns true for objects that are to be left as they are, without being searched.
    """

    def __init__(self, leave: Callable[[object], bool] | None = None) -> None:
        self._leave = leave
        # Each shared part is masked once. Otherwise nested lists that repeat a part take exponential time.
        self._seen: dict[tuple[int, str], tuple[Any, Any]] = {}

    def text(self, text: AnyStr, key: str) -> AnyStr:
        """Return what replaces `text`, which is stored under `key`. The same object means no change."""
        raise NotImplementedError

    def number(self, number: int, key: str) -> int | str:
        return number

    def mask(self, value: Any, key: str = "", depth: int = 0) -> Any:
        """Return a masked copy of `value`, or the same object if nothing in it matches."""
        kind = type(value)
        if kind is str or kind is bytes:
            return self.text(value, key)
        if kind is int:
            return self.number(value, key)
        if value is None or kind is bool or kind is float:
            return value
        if depth >= MAX_DEPTH:
            raise InputError(f"a value is nested more than {MAX_DEPTH} deep, or contains itself")
        seen = self._seen.get((id(value), key))
        if seen is None:
            seen = self._seen[id(value), key] = value, self._other(value, key, depth + 1)
        return seen[1]

    def _items(self, items: list[Any], key: str, depth: int) -> list[Any]:
        masked = [self.mask(item, item_key(items, index) or key, depth) for index, item in enumerate(items)]
        return items if all(new is old for new, old in zip(masked, items, strict=True)) else masked

    def _mapping(self, mapping: dict[Any, Any], depth: int, *, keys: bool = True) -> dict[Any, Any]:
        changed = False
        pairs = []
        for key, item in mapping.items():
            name = self.mask(key, "", depth) if keys else key
            label = key if isinstance(key, str) else ""
            if holds_secrets(mapping, label):
                new = {entry: self.mask(secret, "secret", depth) for entry, secret in item.items()}
                new = item if all(new[entry] is item[entry] for entry in item) else new
            else:
                new = self.mask(item, entry_key(mapping, label) if label in VALUE_KEYS else label, depth)
            changed = changed or name is not key or new is not item
            pairs.append((name, new))
        return with_unique_keys(pairs) if changed else mapping

    def _other(self, value: Any, key: str, depth: int) -> Any:
        if type(value) is dict:
            return self._mapping(value, depth)
        if type(value) is list:
            return self._items(value, key, depth)
        if self._leave is not None and self._leave(value):
            return value
        if isinstance(value, BaseException):
            return self._error(value, depth)
        if isinstance(value, _NO_TEXT):
            return value
        if is_a(value, "pydantic.types", "_SecretBase"):
            # Pydantic's secret types already print as asterisks.
            return value
        simple = opened(value)
        if simple is value:
            raise Unreadable(
                f"a {type_name(value)} can't be searched for text; "
                "use strings, bytes, lists, dicts, dataclasses or Pydantic models"
            )
        if type(simple) is dict and not isinstance(value, Mapping) and not _is_wrapper(value):
            simple = {**getattr(value, "__dict__", {}), **simple}
            masked = self._mapping(simple, depth, keys=False)
        else:
            masked = self.mask(simple, key, depth - 1)
        if masked is simple:
            return value
        try:
            return rebuild(value, simple, masked)
        except Exception:
            # The cause could quote the value.
            raise Unreadable(f"a {type_name(value)} holds a match, and can't be copied with a mask") from None

    def _error(self, error: BaseException, depth: int) -> BaseException:
        """Mask an exception's text, arguments, notes, attributes and causes."""
        # Its attributes often hold a request or a connection, which no model is shown.
        leave, self._leave = self._leave, is_foreign
        # Mark the error as seen first, because a chain of causes can lead back to it.
        self._seen[id(error), ""] = error, None
        try:
            links = [self.mask(link, "", depth) for link in (error.__cause__, error.__context__)]
            state = {name: getattr(error, name, None) for name in _ERROR_SLOTS}
            state = {name: item for name, item in state.items() if item is not None} | vars(error)
            masked_state = self._mapping(state, depth, keys=False)
            args = self.mask(error.args, "", depth)
        finally:
            self._leave = leave
        text = str(error)
        masked_text = self.mask(text)
        same_links = links[0] is error.__cause__ and links[1] is error.__context__
        if masked_text is text and masked_state is state and args is error.args and same_links:
            return error
        clone = self._error_like(error, args, masked_state, masked_text)
        clone.__cause__, clone.__context__ = links
        clone.__suppress_context__ = error.__suppress_context__
        return clone.with_traceback(error.__traceback__)

    def _error_like(self, error: BaseException, args: Any, state: dict[str, Any], text: str) -> BaseException:
        """Copy an error in its own class, or else in the nearest base class whose message is masked."""
        for kind in type(error).__mro__:
            if not issubclass(kind, BaseException) or kind is BaseException:
                continue
            own = kind is type(error)
            try:
                given = args if own else (f"{type(error).__name__}: {text}",)
                clone = kind.__new__(kind, *given)
                clone.args = given
                for name, item in state.items() if own else ():
                    if name in vars(error) or getattr(clone, name, None) is not item:
                        object.__setattr__(clone, name, item)
                said = str(clone)
                if said in (text, *given[:1]) or (said and self.text(said, "") is said):
                    return clone
            except Exception:
                continue
        return BaseException(text)


class Masker(Walk):
    """Masks what a scanner finds, and counts each detector's matches in `found`. May raise `Blocked`."""

    def __init__(self, scanner: Scanner, leave: Callable[[object], bool] | None = None) -> None:
        super().__init__(leave)
        self.found: dict[Detector, int] = {}
        self._scanner = scanner

    def text(self, text: AnyStr, key: str) -> AnyStr:
        whole = self._field(key, text if isinstance(text, str) else text.decode("latin-1")) if key else None
        # A field that is masked whole may still hold what another detector must see.
        masked = mask(self._scanner, text, self.found, key)
        if whole is None:
            return masked
        return whole if isinstance(text, str) else whole.encode()

    def number(self, number: int, key: str) -> int | str:
        if not 1000 <= number < 10**19:
            return number
        digits = str(number)
        whole = self._field(key, digits) if key else None
        # A number as long as a card number is scanned whatever its key is.
        masked = whole or (mask(self._scanner, digits, self.found, key) if len(digits) >= 12 else digits)
        return number if masked is digits else masked

    def _field(self, key: str, text: str) -> str | None:
        for detector, is_match in self._scanner.fields:
            if is_match(key, text):
                self.found[detector] = self.found.get(detector, 0) + 1
                if detector in self._scanner.blocking:
                    raise Blocked(detector)
                return mask_of(detector.kind)
        return None


class RememberingMasker(Masker):
    """A masker that looks in `memo` before it scans a long text or a list's item."""

    def __init__(self, scanner: Scanner, memo: Memo) -> None:
        super().__init__(scanner)
        self._memo = memo

    def text(self, text: AnyStr, key: str) -> AnyStr:
        # Short texts are quicker to scan than to look up.
        if len(text) < LARGE // 8:
            return super().text(text, key)
        if (known := self._memo.get((key, text))) is None:
            masker = Masker(self._scanner)
            masked = masker.text(text, key)
            found = [(self._scanner.detectors.index(it), count) for it, count in masker.found.items()]
            self._memo.put((key, text), known := (None if masked is text else masked, found))
        for index, count in known[1]:
            detector = self._scanner.detectors[index]
            self.found[detector] = self.found.get(detector, 0) + count
        return text if known[0] is None else known[0]

    def _items(self, items: list[Any], key: str, depth: int) -> list[Any]:
        # A message's own lists, such as its content, are looked up as part of it.
        if depth > 3 or has_item_keys(items):
            return super()._items(items, key, depth)
        clean = self._memo.within(key).each(items, lambda item: self.mask(item, key, depth) is item)
        if all(clean):
            return items
        return [item if ok else self.mask(item, key, depth) for item, ok in zip(items, clean, strict=True)]


def _is_wrapper(value: Any) -> bool:
    return isinstance(value, Enum) or getattr(value, "__pydantic_root_model__", False)


def is_foreign(value: Any) -> bool:
    """Say whether a value is an object that can't be searched, such as a connection."""
    return not isinstance(value, BaseException) and opened(value) is value
