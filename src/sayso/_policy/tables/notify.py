"""[[notify]] tables."""

from __future__ import annotations

import re
from typing import Any, Literal, NamedTuple

import msgspec

from sayso._model.errors import InputError
from sayso._policy.document import Fault
from sayso._policy.patterns import check_pattern
from sayso._policy.schema import Strings, listed
from sayso._policy.selectors import refuse_empty

EVENTS = ("waiting", "decided", "warning")


class NotifyTable(msgspec.Struct):
    url: str | None = None
    url_env: str | None = None
    key_env: str | None = None
    format: Literal["json", "slack"] = "json"
    command: list[str] | None = None
    on: str | list[str] = msgspec.field(default_factory=lambda: ["waiting", "decided"])
    match: Strings | None = None
    console: str | None = None


class NoticeTarget(NamedTuple):
    """Where notices go, and for which events."""

    table: NotifyTable
    events: tuple[str, ...]
    origin: str
    #: Where a command runs, if not in the policy's folder.
    folder: str = ""


class LimitWarning(NamedTuple):
    """A limit has reached its `warn` share. `detail` is that of the listeners' event."""

    id: str
    detail: dict[str, Any]


def compile_notify(table: NotifyTable, origin: str) -> NoticeTarget:
    if sum(bool(way) for way in (table.url, table.url_env, table.command)) != 1:
        raise ValueError("a [[notify]] table needs exactly one of url, url_env and command")
    if table.url and not table.url.lower().startswith(("http://", "https://")):
        raise Fault('"url" must start with https:// or http://', "url")
    if not (table.command or table.key_env or table.format == "slack"):
        raise ValueError("a webhook is signed: name the environment variable that holds its key in key_env")
    events = [event.strip().lower() for event in listed(table.on)]
    if not events or not set(events) <= set(EVENTS):
        raise Fault('"on" takes "waiting", "decided", "warning" or a list of them', "on")
    refuse_empty(table, "match")
    for number, pattern in enumerate(listed(table.match)):
        try:
            check_pattern(pattern)
        except InputError as error:
            raise Fault(str(error), "match", number) from None
    if table.console is not None and not re.fullmatch(r"(?i)https?://[^\s/?#@]+/?", table.console):
        raise Fault(
            '"console" is the address of `sayso serve`, such as "https://sayso.example.com"', "console"
        )
    return NoticeTarget(table, tuple(events), origin)
