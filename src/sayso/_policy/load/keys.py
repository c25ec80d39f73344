"""What each top-level key of a policy means across files and layers. `KEYS` is the one place that says so.

A key with no row there waits for trust, keeps the values of all the files, and can't be added to once a
locked file has it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sayso._model.call import LEVELS
from sayso._model.digest import digest
from sayso._policy import sandbox, undo
from sayso._policy.compiled import Tool
from sayso._policy.kinds import KINDS
from sayso._policy.match.rules import CompiledRule
from sayso._policy.schema import DEFAULTS
from sayso._policy.tables.limits import Limit

T = TypeVar("T")


@dataclass(frozen=True)
class Lock:
    """What a locked file and the files that it extends say. `origin` is its `locked = true`."""

    origin: str
    members: frozenset[int]
    values: dict[str, list[Any]]

    def all(self, key: str) -> list[Any]:
        return self.values.get(key, [])

    @property
    def default(self) -> str | None:
        return last(self.all("default"))


def last(values: list[T]) -> T | None:
    return values[-1] if values else None


def _never(*_: object) -> bool:
    return False


def _always(*_: object) -> bool:
    return True


@dataclass(frozen=True)
class Merge:
    """How the values of one key are merged.

    join      Makes the policy's value from those that count, which come highest layer first.
    tightens  Whether a value can only tighten. Only such a value counts in text that nobody has accepted.
    loosens   Whether a value could loosen what a locked file holds. Such a value is ignored, with a warning,
              in a file that extends the locked one or lies under it. None means any value, if the locked
              file has this key.
    names     The names under which the store keeps something for a value, such as a limit's meter.
    apart     Gives a value other such names, with a tag, so that it can't affect another file's value.
    locked    Marks a value that is in a locked file, or in one that it extends.
    """

    join: Callable[[list[Any]], Any] = list
    tightens: Callable[[Any], bool] = _never
    loosens: Callable[[Any, Lock], bool] | None = None
    names: Callable[[Any], set[str]] = lambda _: set()
    apart: Callable[[Any, str], Any] = lambda value, _: value
    locked: Callable[[Any], Any] = lambda value: value


def _is_looser_default(default: str, lock: Lock) -> bool:
    return lock.default is not None and DEFAULTS.index(default) < DEFAULTS.index(lock.default)


def _rules_apart(rules: list[CompiledRule], tag: str) -> list[CompiledRule]:
    return [compiled.reported_as(compiled.rule.replace(id=f"{compiled.rule.id}@{tag}")) for compiled in rules]


def _limits_apart(limits: list[Limit], tag: str) -> list[Limit]:
    return [
        # An approval waives a limit by its name.
        it._replace(identity=digest(f"{it.identity} {tag}".encode())[:24], name=f"{it.name} ({it.origin})")
        for it in limits
    ]


def _join_tools(tables: list[tuple[str, Tool]]) -> dict[str, Tool]:
    """A file adds to what an earlier one says of a tool, and can't take it back."""
    tools: dict[str, Tool] = {}
    for name, tool in tables:
        merged = tools.setdefault(name, Tool())
        for kind, arguments in tool.arguments.items():
            merged.arguments[kind] = tuple(dict.fromkeys([*merged.arguments.get(kind, ()), *arguments]))
        if tool.level:
            merged.level = max(tool.level, merged.level or "none", key=LEVELS.index)
        merged.ready = tuple(dict.fromkeys(merged.ready + tool.ready))
        merged.dialect = merged.dialect or tool.dialect
        merged.billable = tool.billable or merged.billable
        merged.record = "metadata" if "metadata" in (tool.record, merged.record) else "full"
    return tools


def _redefines_tool(table: tuple[str, Tool], lock: Lock) -> bool:
    """Whether the locked file has a say on the tool. The table changes which rules and limits meet it.

    Every locked file relies on the record, so no other file may keep a tool's content out of it.
    """
    name, tool = table
    return (
        name in KINDS
        or tool.record == "metadata"
        or lock.default == "deny"
        or name in dict(lock.all("tool"))
        or any(it.strict and it.pattern.names_tool((name,)) for rules in lock.all("rule") for it in rules)
        or any(agent.ceiling for agent in lock.all("agent"))
        or bool(tool.billable and lock.all("limit"))
    )


KEYS = {
    "default": Merge(last, loosens=_is_looser_default),
    "mode": Merge(last, loosens=lambda mode, lock: mode == "observe" and "enforce" in lock.all("mode")),
    # Each layer ranks its own rules, and a locked file's rules are also ranked by themselves (precedence.py).
    "precedence": Merge(last, loosens=_never),
    "name": Merge(last, loosens=_never),
    "locked": Merge(any, loosens=_never),
    # A further folder changes what is "outside", and where a pattern starts.
    "workspace": Merge(loosens=_always),
    # These are the [[rule]] tables, and the items of `allow`, `ask` and `deny`.
    "rule": Merge(
        join=lambda tables: [compiled for rules in tables for compiled in rules],
        tightens=lambda rules: rules[0].strict and not rules[0].observe,
        loosens=lambda rules, lock: not rules[0].strict and lock.default == "deny",
        names=lambda rules: {compiled.rule.id for compiled in rules},
        apart=_rules_apart,
    ),
    "sandbox": Merge(sandbox.join, loosens=lambda table, lock: sandbox.loosens(table, lock.all("sandbox"))),
    "tool": Merge(_join_tools, loosens=_redefines_tool),
    "test": Merge(tightens=_always, loosens=_never),
    # Each origin is judged by itself, so none can lift another.
    "origin": Merge(
        tightens=lambda origin: not origin.observe,
        loosens=_never,
        names=lambda origin: {rule.id for rule in origin.rules},
        apart=lambda origin, tag: origin.tagged(tag),
    ),
    # A check that masks only the record can hide what an agent did.
    "check": Merge(
        tightens=lambda check: not check.observe and "record" not in check.on,
        loosens=lambda check, _: "record" in check.on,
    ),
    "limit": Merge(
        tightens=lambda limits: not limits[0].observe,
        loosens=_never,
        names=lambda limits: {limit.identity for limit in limits},
        apart=_limits_apart,
        locked=lambda limits: [limit._replace(locked=True) for limit in limits],
    ),
    "price": Merge(
        loosens=lambda _, lock: any(it.unit.quantity == "usd" for t in lock.all("limit") for it in t)
    ),
    "notify": Merge(loosens=_never),
    "secret": Merge(loosens=lambda secret, lock: any(it.name == secret.name for it in lock.all("secret"))),
    "undo": Merge(undo.join, loosens=lambda table, lock: undo.loosens(table, lock.all("undo"))),
    # The lowest ceiling holds.
    "agent": Merge(loosens=_never),
}
_UNLISTED = Merge()


def merge_of(key: str) -> Merge:
    return KEYS.get(key, _UNLISTED)


def loosens(key: str, value: Any, lock: Lock) -> bool:
    test = merge_of(key).loosens
    return key in lock.values if test is None else test(value, lock)
