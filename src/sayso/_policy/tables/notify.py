"""[[notify]] tables."""

from __future__ import annotations

from typing import Literal, NamedTuple

import msgspec

from sayso._policy.document import Fault
from sayso._policy.schema import listed

EVENTS = ("waiting", "decided")


class NotifyTable(msgspec.Struct):
    url: str | None = None
    url_env: str | None = None
    key_env: str | None = None
    format: Literal["json", "slack"] = "json"
    command: list[str] | None = None
    on: str | list[str] = msgspec.field(default_factory=lambda: list(EVENTS))


class NoticeTarget(NamedTuple):
    """Where notices go, and for which events."""

    table: NotifyTable
    events: tuple[str, ...]
    origin: str
    #: Where a command runs, if not in the policy's folder.
    folder: str = ""


def compile_notify(table: NotifyTable, origin: str) -> NoticeTarget:
    if sum(bool(way) for way in (table.url, table.url_env, table.command)) != 1:
        raise ValueError("a [[notify]] table needs exactly one of url, url_env and command")
    if table.url and not table.url.lower().startswith(("http://", "https://")):
        raise Fault('"url" must start with https:// or http://', "url")
    if not (table.command or table.key_env or table.format == "slack"):
        raise ValueError("a webhook is signed: name the environment variable that holds its key in key_env")
    events = [event.strip().lower() for event in listed(table.on)]
    if not events or not set(events) <= set(EVENTS):
        raise Fault('"on" takes "waiting", "decided" or both', "on")
    return NoticeTarget(table, tuple(events), origin)
