"""The policy's further top-level tables, such as [[limit]] and [secret.NAME].

To add one, write a module beside this one with a msgspec struct and a compile function, and give it
a line in SECTIONS:

    class Limit(msgspec.Struct):
        match: str
        calls: int

    def compile_limit(limit: Limit, origin: str) -> dict[str, Any]:
        check_pattern(limit.match)
        return {"match": limit.match, "calls": limit.calls, "origin": origin}

    SECTIONS = {"limit": _in("limits", "Limit", "compile_limit")}

- `named=True` reads [name.X] tables instead of [[name]]. If the struct has a field
  `name`, it is given X.
- Unknown keys, wrong types and the letter case of a `Literal` are dealt with before the function runs.
  Give structs nested in yours `forbid_unknown_fields=True`.
- `origin` is "file:line". A ValueError becomes a PolicyError at the table's line, and a
  `document.Fault(message, "key")` at that key's line.
- The result must be data that `marshal` takes, since hooks read it from a cache without importing this
  module or yours. So keep the code that uses it elsewhere.
- `policy.sections["limit"]` lists the results, those of extended files first, and is empty if there
  are none.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import msgspec


class Section(NamedTuple):
    struct: type[msgspec.Struct]
    compile: Callable[[Any, str], Any]
    named: bool = False


def _in(module: str, struct: str, compile: str, named: bool = False) -> Callable[[], Section]:
    """A section's module is imported only for a policy that has that section."""

    def load() -> Section:
        found = import_module(f"sayso._policy.tables.{module}")
        return Section(getattr(found, struct), getattr(found, compile), named)

    return load


SECTIONS = {
    "check": _in("checks", "CheckTable", "compile_check"),
    "limit": _in("limits", "LimitTable", "compile_limit"),
    "price": _in("limits", "PriceTable", "compile_price", named=True),
    "notify": _in("notify", "NotifyTable", "compile_notify"),
    "secret": _in("secrets", "SecretTable", "compile_secret", named=True),
    "agent": _in("agents", "AgentTable", "compile_agent", named=True),
}
