"""The keys of a policy file. Further top-level tables are registered in tables/."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

from sayso._analysis.sql.model import DialectName
from sayso._policy.kinds import KINDS
from sayso._policy.sandbox import SandboxTable
from sayso._policy.servers import SERVERS
from sayso._policy.undo import UndoTable

Effect = Literal["allow", "ask", "deny"]
Default = Literal["allow", "host", "ask", "deny"]
Mode = Literal["enforce", "observe"]
Level = Literal["none", "read_only", "workspace_write", "process_exec", "network"]
Strings = str | list[str]
#: The values of `default`, loosest first.
DEFAULTS = ("allow", "host", "ask", "deny")


def listed(value: Strings | None) -> list[str]:
    return [] if value is None else [value] if isinstance(value, str) else value


class Settings(msgspec.Struct):
    name: str | None = None
    extends: Strings | None = None
    default: Default | None = None
    precedence: Literal["strict", "specific"] | None = None
    mode: Mode = "enforce"
    locked: bool = False
    workspace: Strings | None = None
    allow: Strings | None = None
    ask: Strings | None = None
    deny: Strings | None = None
    undo: UndoTable | None = None
    sandbox: SandboxTable | None = None


class RuleTable(msgspec.Struct):
    match: Strings
    effect: Effect
    id: str | None = None
    reason: str = ""
    when: dict[str, Any] | None = None
    except_: Strings | None = msgspec.field(default=None, name="except")
    after: Strings | None = None
    agent: Strings | None = None
    user: Strings | None = None
    role: Strings | None = None
    tenant: Strings | None = None
    hours: str | None = None
    expires: Any = None
    approvers: Strings | None = None
    self_approve: bool = True
    always: bool = True
    mode: Mode = "enforce"


class OriginTable(msgspec.Struct):
    match: Strings
    args: Strings
    from_: Strings = msgspec.field(name="from")
    except_: Strings | None = msgspec.field(default=None, name="except")
    effect: Literal["ask", "deny"] = "ask"
    links: bool = False
    after: Strings | None = None
    id: str | None = None
    reason: str = ""
    approvers: Strings | None = None
    self_approve: bool = True
    always: bool = True
    mode: Mode = "enforce"


#: A [tool.NAME] table has a key for each kind of argument, so its struct is made from that list.
ToolTable: Any = msgspec.defstruct(
    "ToolTable",
    [
        *((kind, Strings | None, None) for kind in KINDS),
        ("dialect", DialectName | None, None),
        ("server", Literal[*SERVERS] | None, None),
        ("level", Level | None, None),
        ("billable", str | None, None),
        ("record", Literal["full", "metadata"], "full"),
    ],
)


class TestTable(msgspec.Struct):
    tool: str
    expect: Effect
    args: dict[str, Any] = {}
    agent: str | None = None
    user: str | None = None
    roles: Strings | None = None
    tenant: str | None = None
    after: Strings | None = None
    prompt: str = ""
    results: dict[str, Any] = {}
