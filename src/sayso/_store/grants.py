"""Standing approvals, which answer future requests for one session or for good."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sayso._model.call import Scope
from sayso._model.digest import digest
from sayso._model.errors import InputError
from sayso._model.times import moment
from sayso._model.value import Report
from sayso._model.values import decode
from sayso._scan.record import mask_text
from sayso._store import prefixes, record
from sayso._store.database import Transaction
from sayso._text.jsontext import dump, parse


@dataclass(frozen=True, kw_only=True)
class StandingApproval(Report):
    """Approves calls that match `pattern`, or that have exactly `args` if there is no pattern.

    It answers only the `rules` with these ids. It applies to one policy file, agent, user and tenant,
    and if `session` is set, only to that session.
    """

    id: str
    time: datetime
    tool: str
    args: dict[str, Any]
    policy: str
    agent: str | None
    user: str | None
    tenant: str | None
    session: str | None
    pattern: str | None
    rules: list[str]
    by: str


def _grantee(*names: str | None) -> str:
    """Return the lookup key for a policy file, agent, user, tenant and session."""
    return digest(dump(names).encode())


def create(
    tx: Transaction,
    grant_id: str,
    question: Mapping[str, Any],
    always: str,
    pattern: str | None,
    by: str,
    roles: tuple[str, ...],
) -> None:
    if not question["always"]:
        raise InputError("a billable call, or a command that can't be understood, is approved one at a time")
    if always == "session" and question["session"] is None:
        raise InputError("this call is in no session; approve it once, or for good")
    if pattern is not None and mask_text(pattern) is not pattern:
        raise InputError("the pattern holds a secret, and would be stored; write * in its place")
    terms = {name: question[name] for name in ("tool", "args", "policy", "agent", "user", "tenant", "exact")}
    terms["session"] = question["session"] if always == "session" else None
    terms.update(pattern=pattern, rules=[rule["id"] for rule in question["rules"]], by=by, roles=list(roles))
    grantee = _grantee(*(terms[name] for name in ("policy", "agent", "user", "tenant", "session")))
    tx.run(
        "INSERT INTO grants (id, holder, at, terms) VALUES (?, ?, ?, ?)",
        grant_id,
        grantee,
        tx.now,
        dump(terms),
    )


def for_scope(tx: Transaction, policy: str, scope: Scope) -> list[tuple[str, dict[str, Any]]]:
    """Return the id and terms of each standing approval that applies to a caller."""
    who = (policy, scope.agent, scope.user, scope.tenant)
    sql = "SELECT id, terms FROM grants WHERE holder IN (?, ?) ORDER BY at"
    return [
        (row[0], parse(row[1])) for row in tx.rows(sql, _grantee(*who, None), _grantee(*who, scope.session))
    ]


def standing(tx: Transaction) -> list[StandingApproval]:
    found = []
    for grant_id, at, text in tx.rows("SELECT id, at, terms FROM grants ORDER BY at"):
        terms = parse(text)
        del terms["exact"], terms["roles"]
        found.append(
            StandingApproval(id=grant_id, time=moment(at), **{**terms, "args": decode(terms["args"])})
        )
    return found


def revoke(tx: Transaction, grant_id: str, by: str) -> None:
    grant_id = prefixes.complete(tx, "standing approval", grant_id)
    if not tx.run("DELETE FROM grants WHERE id = ?", grant_id):
        raise InputError(f"there is no standing approval {grant_id!r}; `sayso standing` lists their ids")
    # Expire the request that it came from too, in case that approval has not been used yet.
    tx.run(
        "UPDATE requests SET live = NULL, status = 'expired' WHERE id = ? AND status = 'approved'", grant_id
    )
    record.append(tx, "approval", {"event": "revoked", "id": grant_id, "by": by})
