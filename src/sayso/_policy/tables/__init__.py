"""The policy's further top-level tables, such as [[limit]] and [secret.NAME].

To add one, write a module beside this one with a msgspec struct and a function that compiles it. Then give
it a line in SECTIONS, and an attribute in `Policy`. It waits for trust unless load/keys.py says otherwise.

- With `named=True`, the tables are written [name.X] and not [[name]]. A struct's field `name` is given X.
- Unknown keys, wrong types and the letter case of a `Literal` are dealt with before the function runs.
  Give structs that are nested in yours `forbid_unknown_fields=True`.
- The function's second argument is the table's origin, as "file:line". A ValueError becomes a PolicyError
  at the table's line, and a `document.Fault(message, "key")` becomes one at that key's line.
- If the function returns a named tuple with a field `folder`, that is given the folder of the table's layer.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from sayso._policy.tables import agents, checks, limits, notify, secrets


class Section(NamedTuple):
    struct: type[msgspec.Struct]
    compile: Callable[[Any, str], Any]
    named: bool = False


SECTIONS = {
    "check": Section(checks.CheckTable, checks.compile_check),
    "limit": Section(limits.LimitTable, limits.compile_limit),
    "price": Section(limits.PriceTable, limits.compile_price, named=True),
    "notify": Section(notify.NotifyTable, notify.compile_notify),
    "secret": Section(secrets.SecretTable, secrets.compile_secret, named=True),
    "agent": Section(agents.AgentTable, agents.compile_agent, named=True),
}
