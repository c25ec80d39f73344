"""A step's replay copy: JSON, or that JSON sealed if masking would change it.

result     What the tool returned.          error      What it raised.
items      What its stream delivered.       abandoned  The consumer closed the stream.
given      A person gave the result.        lost       Why there is nothing to serve.
notes      An adapter's own data.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sayso._controls.privacy import WHY_NOT_KEPT
from sayso._controls.replay.exact import Reviver, Unfit, write_error, write_value
from sayso._model.values import unwrap, wrapper
from sayso._scan.record import mask_data
from sayso._store.sealing import SealError, seal, unseal
from sayso._text.jsontext import dump, parse

LARGEST = 32 * 1024 * 1024
_TOO_LARGE = f"it is larger than the limit of {LARGEST // 2**20} MiB"


class Outcome(NamedTuple):
    items: list[Any]
    result: Any
    error: Exception | None
    abandoned: bool
    notes: dict[str, Any] | None = None


class Draft:
    """A copy that is being made. Each value is written down at once, before its receiver can change it."""

    def __init__(self, *, given: bool = False) -> None:
        self._data: dict[str, Any] = {"given": True} if given else {}
        self._size = 0
        self._fault: Unfit | None = None

    def _written(self, value: Any) -> Any:
        try:
            return write_value(value)
        except Unfit as fault:
            self._fault = fault

    def add_item(self, item: Any) -> None:
        if self._fault is None:
            self._data.setdefault("items", []).append(data := self._written(item))
            self._size += len(dump(data)) + 1
            if self._size > LARGEST:
                self._data, self._fault = {}, Unfit(_TOO_LARGE)

    def succeed(self, result: Any) -> None:
        self._data["result"] = self._written(result)

    def fail(self, error: Exception) -> None:
        self._data["error"] = write_error(error)

    def add_notes(self, notes: dict[str, Any]) -> None:
        self._data["notes"] = self._written(notes)

    def abandon(self) -> None:
        self._data["abandoned"] = True

    def close(self, call: str, mask_more: Callable[[Any], Any] = lambda data: data) -> str:
        """The copy, for the call with this id. It is sealed also if `mask_more` would change it."""
        if self._fault is not None:
            raise self._fault
        data, text = self._data, dump(self._data)
        if len(text) > LARGEST:
            raise Unfit(_TOO_LARGE)
        parts = [data, *_joined(data.get("items", []))]
        if all(mask_data(part) is part and mask_more(part) is part for part in parts):
            return text
        try:
            return seal(text.encode(), f"replay {call}")
        except SealError as error:
            raise Unfit(f"it holds a secret, and {error}") from error


def lost(reason: str) -> str:
    return dump({"lost": reason})


def of_report(ending: Mapping[str, Any]) -> str:
    """The copy of a call that a host ran: what the record keeps of its outcome, which is masked already."""
    if ending.get("record") == "metadata":
        return lost(WHY_NOT_KEPT)
    outcome = ending.get("error") or ending.get("content", {}).get("preview") or ending.get("result")
    return dump({"result": outcome if isinstance(outcome, str) else dump(outcome)})


def _joined(items: list[Any]) -> Iterator[str]:
    """The joined text of each field of a stream's items, since a secret may span several items."""
    pieces: dict[tuple[str, ...], list[str]] = defaultdict(list)

    def gather(data: Any, path: tuple[str, ...]) -> None:
        if isinstance(data, str):
            pieces[path].append(data)
        elif isinstance(data, list):
            for index, item in enumerate(data):
                gather(item, (*path, str(index)))
        elif isinstance(data, dict) and wrapper(data) == "$bytes":
            pieces[path].append(unwrap("$bytes", data["$bytes"]).decode("latin-1"))
        elif isinstance(data, dict):
            for key, item in data.items():
                gather(item, (*path, key))

    for item in items:
        gather(item, ())
    return ("".join(each) for each in pieces.values())


def open_copy(copy: str, call: str, reviver: Reviver, streams: bool) -> Outcome:
    try:
        data = parse(copy if copy.startswith("{") else unseal(copy, f"replay {call}").decode())
    except SealError as error:
        raise Unfit(f"it holds a secret, and {error}") from error
    if "lost" in data:
        raise Unfit(data["lost"])
    if "error" in data:
        items = reviver.value(data.get("items", []))
        return Outcome(items if streams else [], None, reviver.error(data["error"]), False)
    result = reviver.value(data.get("result"))
    if data.get("given"):
        result = reviver.as_declared(result, streams)
        return Outcome(result, None, None, False) if streams else Outcome([], result, None, False)
    if "items" in data and not streams:
        raise Unfit("it was a stream, and the tool no longer is one")
    items, notes = reviver.value(data.get("items", [])), reviver.value(data.get("notes"))
    return Outcome(items, result, None, "abandoned" in data, notes)
