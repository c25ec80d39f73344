"""The policy's further top-level tables, such as [[limit]] and [secret.NAME].

To add one, write a module beside this one with a msgspec struct and a compile function, and give it
a line in SECTIONS:

    class Limit(msgspec.Struct):
        match: str
        calls: int

    def compile_limit(limit: Limit, origin: str) -> dict[str, Any]:
        check_pattern(limit.match)
        return {"match": limit.match, "calls": limit.calls, "origin": origin}

    SECTIONS = {"limit": Section(Limit, compile_limit)}

- `Section(..., named=True)` reads [name.X] tables instead of [[name]]. If the struct has a field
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
from typing import Any, NamedTuple

import msgspec

from sayso._policy import limits
from sayso._policy.agents import AgentTable, compile_agent
from sayso._policy.checks import CheckTable, compile_check
from sayso._policy.notify import NotifyTable, compile_notify
from sayso._policy.secrets import SecretTable, compile_secret


class Section(NamedTuple):
    struct: type[msgspec.Struct]
    compile: Callable[[Any, str], Any]
    named: bool = False


SECTIONS: dict[str, Section] = {
    "check": Section(CheckTable, compile_check),
    "limit": Section(limits.LimitTable, limits.compile_limit),
    "price": Section(limits.PriceTable, limits.compile_price, named=True),
    "notify": Section(NotifyTable, compile_notify),
    "secret": Section(SecretTable, compile_secret, named=True),
    "agent": Section(AgentTable, compile_agent, named=True),
}
