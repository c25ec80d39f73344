"""The keys of a policy file. Further top-level tables are registered in sections.py."""

from __future__ import annotations

from typing import Any, Literal

import msgspec

Effect = Literal["allow", "ask", "deny"]
Mode = Literal["enforce", "observe"]
Level = Literal["none", "read_only", "workspace_write", "process_exec", "network"]
Strings = str | list[str]


def listed(value: Strings | None) -> list[str]:
    return [] if value is None else [value] if isinstance(value, str) else value


class Settings(msgspec.Struct):
    extends: Strings | None = None
    default: Effect | None = None
    precedence: Literal["strict", "specific"] | None = None
    mode: Mode = "enforce"
    workspace: Strings | None = None
    allow: Strings | None = None
    ask: Strings | None = None
    deny: Strings | None = None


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
    mode: Mode = "enforce"


class ToolTable(msgspec.Struct):
    shell: Strings | None = None
    read: Strings | None = None
    write: Strings | None = None
    fetch: Strings | None = None
    level: Level | None = None
    billable: str | None = None


class TestTable(msgspec.Struct):
    tool: str
    expect: Effect
    args: dict[str, Any] = {}
    agent: str | None = None
    user: str | None = None
    roles: Strings | None = None
    tenant: str | None = None
    after: Strings | None = None
