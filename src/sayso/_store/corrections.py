"""Corrections, in which a person overrules a past decision.

While a correction objects to a call, it can lower an agent's ceiling, which is the highest side-effect
level that the agent may use.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sayso._model.errors import InputError
from sayso._model.text import shorten
from sayso._model.value import Report
from sayso._store import prefixes, record
from sayso._store.database import Transaction
from sayso._text.jsontext import dump, parse

_EVERYONE = ""
_ALLOWING = ("allow", "allowed", "approved")
_FILTERS = {
    "actor": "(actor = ? OR scope = 'all')",
    "action": "action = ?",
    "scope": "scope = ?",
    "since": "at >= ?",
    "until": "at <= ?",
}


@dataclass(frozen=True, kw_only=True)
class Correction(Report):
    """A person's overruling of a decision. Secrets in it are masked.

    scope      "this_run", "this_persona" (the agent `actor_id`) or "all".
    timestamp  RFC 3339 text, as it was given.
    lifted     None until the correction is lifted, and then `by`, `reason` and `timestamp`.
    """

    schema: str
    correction_id: str
    timestamp: str
    scope: str
    from_decision: Any
    to_decision: Any
    reason: str
    applied_by: str
    actor_id: str | None
    action: str | None
    trace_id: str | None
    step: str | int | None
    evidence_refs: list[Any]
    metadata: dict[str, Any]
    lifted: dict[str, Any] | None

    @property
    def tightens(self) -> bool:
        """Whether it now limits one agent, or all agents, to `read_only`."""
        reaches = self.scope == "all" or (self.scope == "this_persona" and self.actor_id is not None)
        return reaches and self._objects

    @property
    def _objects(self) -> bool:
        """Whether it still says that something should not have been allowed."""
        to = self.to_decision
        said = (to.get("effect"), to.get("outcome")) if isinstance(to, dict) else (to,)
        allows = any(isinstance(word, str) and word.strip().lower() in _ALLOWING for word in said)
        return not (self.lifted or allows)


def in_force(tx: Transaction, agents: Iterable[str | None]) -> tuple[str, str] | None:
    """Return the id and reason of a correction that lowers the ceiling of one of `agents`."""
    rows = tx.cached_rows(*_in_force_query(agents))
    return (rows[0][0], shorten(parse(rows[0][1])["reason"], 300)) if rows else None


def expect_in_force(tx: Transaction, agent: str | None) -> None:
    """Announce a coming `in_force` query, to save a round trip. See `Transaction.expect`."""
    tx.expect(*_in_force_query([agent]))


def _in_force_query(agents: Iterable[str | None]) -> tuple[str, ...]:
    names = [_EVERYONE, *filter(None, agents)]
    return f"SELECT id, body FROM corrections WHERE holds IN ({'?, ' * (len(names) - 1)}?) LIMIT 1", *names


def get(tx: Transaction, correction_id: str) -> Correction:
    row = tx.row("SELECT body FROM corrections WHERE id = ?", correction_id)
    if row is None:
        raise InputError(f"there is no correction {correction_id[:60]!r}; `sayso corrections` lists them")
    return Correction(**parse(row[0]))


def add(tx: Transaction, correction: Correction, at: str) -> bool:
    """Store a correction. If its id is taken already, change nothing and return False."""
    agent = _EVERYONE if correction.scope == "all" else correction.actor_id
    if not tx.run(
        "INSERT INTO corrections (id, at, scope, actor, action, holds, body)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        correction.correction_id,
        at,
        correction.scope,
        correction.actor_id,
        correction.action,
        agent if correction.tightens else None,
        dump(correction._fields()),
    ):
        return False
    record.append(tx, "correction", correction._fields())
    return True


def lift(tx: Transaction, correction_id: str, lifted: Mapping[str, Any]) -> Correction:
    correction_id = prefixes.complete(tx, "correction", correction_id)
    tx.lock(f"correction:{correction_id}")
    correction = get(tx, correction_id)
    if correction.lifted is None:
        correction = correction.replace(lifted=lifted)
        body = dump(correction._fields())
        tx.run("UPDATE corrections SET holds = NULL, body = ? WHERE id = ?", body, correction_id)
        record.append(tx, "lift", {"correction_id": correction_id, **lifted})
    return correction


def erase(tx: Transaction, correction_id: str, stand_in: str) -> None:
    """Remove all that may quote the call that a correction is about. It stays in force."""
    tx.lock(f"correction:{correction_id}")
    old = get(tx, correction_id)
    new = old.replace(
        from_decision=stand_in,
        to_decision="deny" if old.replace(lifted=None)._objects else "allow",
        reason=stand_in,
        evidence_refs=[],
        metadata={},
        lifted=old.lifted and {**old.lifted, "reason": stand_in},
    )
    tx.send("UPDATE corrections SET body = ? WHERE id = ?", dump(new._fields()), correction_id)


def find(tx: Transaction, filters: Mapping[str, str], limit: int) -> list[Correction]:
    """Return the last `limit` corrections that pass `filters`, ordered by time and then id."""
    where = "".join(f" AND {_FILTERS[name]}" for name in filters)
    sql = f"SELECT body FROM corrections WHERE 1 = 1{where} ORDER BY at DESC, id DESC LIMIT ?"
    return [Correction(**parse(body)) for (body,) in reversed(tx.rows(sql, *filters.values(), limit))]
