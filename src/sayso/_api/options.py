"""What `@guard.tool(...)` can declare."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypedDict

from sayso._controls.secrets.result_fields import declared_marks
from sayso._gateway import Tool, ToolKind
from sayso._model.billable import Billable
from sayso._model.call import level_named
from sayso._model.errors import InputError
from sayso._model.retry import Retry, is_finite_number
from sayso._model.text import warn


class ToolOptions(TypedDict, total=False):
    name: str
    level: str
    billable: str | Billable
    idempotent: bool
    retry: bool | int | Retry
    timeout: float
    context: Collection[str]
    text: str
    secrets: Mapping[str, Collection[str]]
    preview: bool


def declared(kind: ToolKind, function: Callable[..., Any], options: ToolOptions) -> Tool:
    """The checked options, as the controls read them."""
    for name in options.keys() - ToolOptions.__annotations__.keys():
        raise TypeError(f"guard.tool has no option {name!r}; it has {', '.join(ToolOptions.__annotations__)}")
    streams = Tool(kind).streams
    billable, preview = options.get("billable"), options.get("preview", False)
    if preview and streams:
        raise InputError("preview is for a tool that returns its result; a stream is read piece by piece")
    idempotent = options.get("idempotent", False)
    name = options.get("name") or getattr(function, "__name__", "the tool")
    return Tool(
        kind,
        level=level_named(options.get("level"), "a level"),
        billable=billable if isinstance(billable, Billable | None) else Billable(billable),
        text=_text_path(options["text"], streams) if "text" in options else (),
        marked_fields=declared_marks(function, streams, options.get("secrets", {})),
        idempotent=idempotent,
        retry=_retry(options.get("retry"), idempotent, name),
        timeout=_timeout(options.get("timeout")),
        preview=preview,
        function=function,
    )


def _text_path(text: str, streams: bool) -> tuple[str, ...]:
    if not streams or not isinstance(text, str) or "" in text.split("."):
        raise InputError('text is for a generator, and names a field of its items, such as "delta.text"')
    return tuple(text.split("."))


def _retry(given: bool | int | Retry | None, idempotent: bool, tool: str) -> Retry | None:
    if not isinstance(idempotent, bool):
        raise InputError(f"idempotent is True or False, not {idempotent!r}")
    if given is None:
        return None
    if not isinstance(given, int | Retry):
        raise InputError(f"retry is True, a number of retries or a sayso.Retry, not {given!r}")
    retry = given if isinstance(given, Retry) else Retry() if given is True else Retry(int(given))
    if retry.retries and not (idempotent or retry.insist):
        warn(f"{tool} won't be retried; declare it idempotent=True, or give retry=Retry(insist=True)")
        return None
    return retry if retry.retries else None


def _timeout(seconds: float | None) -> float | None:
    if seconds is not None and (not is_finite_number(seconds) or seconds <= 0):
        raise InputError(f"timeout is a number of seconds above 0, not {seconds!r}")
    return seconds
