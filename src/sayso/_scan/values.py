"""Masking strings where they stand in a value, which keeps its type and is never changed itself."""

from __future__ import annotations

import os
import sys

from sayso._model.errors import InputError
from sayso._model.values import MAX_DEPTH, is_a, plain, type_name
from sayso._scan.detector import VALUE_KEYS, entry_key, item_key, mask_of, with_unique_keys
from sayso._scan.window import Blocked, mask

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, AnyStr

    from sayso._scan.detector import Detector
    from sayso._scan.scanner import Scanner

_NO_TEXT = (
    ("decimal", "Decimal"),
    ("fractions", "Fraction"),
    ("datetime", "date"),
    ("datetime", "time"),
    ("datetime", "timedelta"),
    ("datetime", "tzinfo"),
    ("uuid", "UUID"),
    ("ipaddress", "_IPAddressBase"),
)
#: An exception's attributes that aren't in its `__dict__`.
_ERROR_SLOTS = ("errno", "strerror", "filename", "filename2", "msg", "text", "name", "path", "code")


class Unreadable(InputError):
    """A value has a part whose text can't be found, or can't be put back masked."""


class Walk:
    """Replaces each string of a value by `text` of it. `leave` says which foreign objects hold none."""

    def __init__(self, leave: Callable[[object], bool] | None = None) -> None:
        self._leave = leave
        # A part that is shared is masked once, or forty lists that each hold the next twice would never end.
        self._seen: dict[tuple[int, str], tuple[Any, Any]] = {}

    def text(self, text: AnyStr, key: str) -> AnyStr:
        """What takes the place of `text` under `key`; the same object for no change."""
        raise NotImplementedError

    def number(self, number: int, key: str) -> int | str:
        return number

    def mask(self, value: Any, key: str = "", depth: int = 0) -> Any:
        """`value` masked; the same object if nothing in it matches."""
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
        if isinstance(value, complex | range) or any(is_a(value, *name) for name in _NO_TEXT):
            return value
        if is_a(value, "pydantic.types", "_SecretBase"):
            # It prints as stars.
            return value
        simple = opened(value)
        if simple is value:
            raise Unreadable(
                f"a {type_name(value)} can't be searched for text; "
                "use strings, bytes, lists, dicts, dataclasses or Pydantic models"
            )
        if type(simple) is dict and not is_a(value, "_collections_abc", "Mapping") and not _is_wrapper(value):
            simple = {**getattr(value, "__dict__", {}), **simple}
            masked = self._mapping(simple, depth, keys=False)
        else:
            masked = self.mask(simple, key, depth - 1)
        if masked is simple:
            return value
        try:
            return _rebuilt(value, simple, masked)
        except Exception:
            # The cause could quote the value.
            raise Unreadable(f"a {type_name(value)} holds a match, and can't be copied with a mask") from None

    def _error(self, error: BaseException, depth: int) -> BaseException:
        """An exception with its text, arguments, notes, attributes and causes masked."""
        # Its attributes often hold a request or a connection, which no model is shown.
        leave, self._leave = self._leave, _is_foreign
        # Causes can form a ring.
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
        copy = self._error_like(error, args, masked_state, masked_text)
        copy.__cause__, copy.__context__ = links
        copy.__suppress_context__ = error.__suppress_context__
        return copy.with_traceback(error.__traceback__)

    def _error_like(self, error: BaseException, args: Any, state: dict[str, Any], text: str) -> BaseException:
        """A copy in the error's own class if that can say `text`, else in the nearest base that can."""
        for kind in type(error).__mro__:
            if not issubclass(kind, BaseException) or kind is BaseException:
                continue
            own = kind is type(error)
            try:
                given = args if own else (f"{type(error).__name__}: {text}",)
                copy = kind.__new__(kind, *given)
                copy.args = given
                for name, item in state.items() if own else ():
                    if name in vars(error) or getattr(copy, name, None) is not item:
                        object.__setattr__(copy, name, item)
                said = str(copy)
                if said in (text, *given[:1]) or (said and self.text(said, "") is said):
                    return copy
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
        # One as long as a card's number needs no key to say what it is.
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


def with_part(value: Any, path: Sequence[str], part: Any) -> Any:
    """A copy of `value` that holds `part` at a path of keys, fields and indexes."""
    if not path:
        return part
    simple = opened(value)
    step = int(path[0]) if type(simple) is list else path[0]
    return with_parts(value, {step: with_part(simple[step], path[1:], part)})


def with_parts(value: Any, parts: dict[Any, Any]) -> Any:
    """A copy of `value` in which some of its own keys, fields or indexes hold other parts."""
    simple = opened(value)
    changed = simple.copy()
    for step, part in parts.items():
        changed[step] = part
    return changed if simple is value else _rebuilt(value, simple, changed)


def part_of(value: Any, path: Sequence[str]) -> Any:
    """What `value` holds at a path, or None."""
    for step in path:
        simple = opened(value)
        if type(simple) is list and step.isdecimal() and int(step) < len(simple):
            value = simple[int(step)]
        elif type(simple) is dict:
            value = simple.get(step)
        else:
            return None
    return value


def opened(value: Any) -> Any:
    return vars(value) if is_a(value, "types", "SimpleNamespace") else plain(value)


def _is_wrapper(value: Any) -> bool:
    return is_a(value, "enum", "Enum") or getattr(value, "__pydantic_root_model__", False)


def _is_foreign(value: Any) -> bool:
    return not isinstance(value, BaseException) and plain(value) is value


def _rebuilt(value: Any, simple: Any, masked: Any) -> Any:
    """A value of `value`'s type that holds `masked` where it held `simple`."""
    from copy import copy

    kind = type(value)
    if is_a(value, "enum", "Enum"):
        # No member has the mask as its value.
        return masked
    if getattr(value, "__pydantic_root_model__", False):
        root = value.root
        return value.model_copy(update={"root": masked if root is simple else _rebuilt(root, simple, masked)})
    if isinstance(value, dict):
        rebuilt = copy(value)
        rebuilt.clear()
        for key, item in masked.items():
            rebuilt[key] = item
        return rebuilt
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return kind._make(masked[name] for name in kind._fields)
    if is_a(value, "collections", "deque"):
        return kind(masked, value.maxlen)
    if type(masked) is not dict or is_a(value, "_collections_abc", "Mapping"):
        return kind(os.fsdecode(masked) if hasattr(kind, "__fspath__") else masked)
    changes = {name: item for name, item in masked.items() if item is not simple[name]}
    if is_a(value, "pydantic.main", "BaseModel"):
        return value.model_copy(update=changes)
    if hasattr(kind, "__struct_fields__"):
        return sys.modules["msgspec"].structs.replace(value, **changes)
    rebuilt = copy(value)
    if rebuilt is value:
        raise TypeError("it is its own copy")
    for name, item in changes.items():
        object.__setattr__(rebuilt, name, item)
    return rebuilt
