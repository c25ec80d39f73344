"""Selectors, the keys that narrow a rule or a limit to some calls: agent, user, role, tenant and when."""

from __future__ import annotations

from typing import Any, Protocol

from msgspec.structs import replace

from sayso._policy.conditions import Condition
from sayso._policy.document import Fault
from sayso._policy.match import globs
from sayso._policy.match.pattern import Pattern
from sayso._policy.match.rules import Terms
from sayso._policy.schema import Strings, listed
from sayso._policy.subjects import CURRENT_BRANCH
from sayso._policy.when import means_current_branch, separate_facts
from sayso._text.toml_lines import Key

#: The field of a call's scope that each key selects by.
SCOPE_FIELDS = {"agent": "agent", "user": "user", "role": "roles", "tenant": "tenant"}


class Selectors(Protocol):
    when: dict[str, Any] | None
    agent: Strings | None
    user: Strings | None
    role: Strings | None
    tenant: Strings | None


def refuse_empty(table: object, *keys: str) -> None:
    for key in keys:
        value = getattr(table, key)
        if value is not None and not (listed(value) and all(item.strip() for item in listed(value))):
            raise Fault(f'"{key}" is empty', key)


def names(table: Selectors) -> dict[str, list[str]]:
    """The names that the table gives under each key of SCOPE_FIELDS."""
    refuse_empty(table, *SCOPE_FIELDS)
    given = {key: sorted({name.strip() for name in listed(getattr(table, key))}) for key in SCOPE_FIELDS}
    return {key: found for key, found in given.items() if found}


def terms_for(table: Selectors, tests: list[tuple[Condition, Key]], pattern: Pattern) -> Terms:
    """What the selectors ask of a call that matches `pattern`. `tests` is the table's compiled `when`."""
    when, facts = separate_facts(tests, pattern.tool())
    scope = {
        SCOPE_FIELDS[key]: tuple(sorted(set(map(globs.parse, found)))) for key, found in names(table).items()
    }
    return Terms(when, facts, scope=scope)


def with_branch_resolved(terms: Terms, pattern: Pattern) -> Terms:
    """Have a test of `branch` read the current branch, if the pattern is not about pushes."""
    if not means_current_branch(pattern, terms.facts):
        return terms
    facts = {CURRENT_BRANCH if name == "branch" else name: found for name, found in terms.facts.items()}
    return replace(terms, facts=facts)
