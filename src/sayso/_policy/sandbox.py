"""The [sandbox] table."""

from __future__ import annotations

from typing import NamedTuple

import msgspec


class SandboxTable(msgspec.Struct, forbid_unknown_fields=True):
    enabled: bool | None = None
    required: bool | None = None


class Sandbox(NamedTuple):
    """What all of a policy's files say together."""

    enabled: bool = False
    required: bool = False


def join(tables: list[SandboxTable]) -> Sandbox:
    """A later file overrides what it sets. `required` turns the sandbox on, and turning it off ends both."""
    enabled = required = False
    for table in tables:
        required = required if table.required is None else table.required
        enabled = bool(table.required) or (enabled if table.enabled is None else table.enabled)
        required = required and enabled
    return Sandbox(enabled, required)


def loosens(table: SandboxTable, locked: list[SandboxTable]) -> bool:
    """Whether a table would change a locked file's sandbox, other than by requiring it.

    Turning the sandbox on loosens too, because confined commands no longer ask.
    """
    before, after = join(locked), join([*locked, table])
    return bool(locked) and (after.enabled != before.enabled or after.required < before.required)
