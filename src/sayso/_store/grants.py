"""Standing approvals, which answer future requests for one session or for good."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sayso._model import up_to
from sayso._model.amounts import write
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

#: In a lookup key, this sets a policy's name apart from a path.
_NAMED = "name:"


@dataclass(frozen=True, kw_only=True)
class StandingApproval(Report):
    """Approves calls that match `pattern`, or that have exactly `args` if there is no pattern.

    It answers only the `rules` with these ids. It applies to one agent, user and tenant, and if `session`
    is set, only to that session. Its policy is known by `policy_name`, or else by its path. `covers` says
    which calls it is for, with the bounds on their amounts.
    """

    id: str
    time: datetime
    tool: str
    args: dict[str, Any]
    policy: str
    policy_name: str | None = None
    agent: str | None
    user: str | None
    tenant: str | None
    session: str | None
    pattern: str | None
    covers: str = field(default="", compare=False)
    rules: list[str]
    by: str


def _grantee(*names: str | None) -> str:
    """Return the lookup key for a policy file, agent, user, tenant and session."""
    return digest(dump(names).encode())


def terms_for(
    question: Mapping[str, Any], always: str, pattern: str | None, said: up_to.UpTo | None
) -> dict[str, Any]:
    """The terms of the standing approval that an answer would make. Raises InputError if it can't."""
    if not question["always"]:
        raise InputError(
            "this call is approved one at a time: its rule has always = false, or it is billable,"
            " passes a limit or can't be understood"
        )
    if always == "session" and question["session"] is None:
        raise InputError("this call is in no session; approve it once, or for good")
    if pattern is not None and mask_text(pattern) is not pattern:
        raise InputError("the pattern holds a secret, and would be stored; write * in its place")
    terms = {name: question[name] for name in ("tool", "args", "policy", "agent", "user", "tenant", "exact")}
    return terms | {
        "policy_name": question.get("policy_name"),
        "session": question["session"] if always == "session" else None,
        "pattern": pattern,
        "up_to": {} if said is None else up_to.checked(said, decode(question["args"])),
        "rules": [rule["id"] for rule in question["rules"]],
    }


def create(tx: Transaction, grant_id: str, terms: Mapping[str, Any], by: str, roles: tuple[str, ...]) -> None:
    policy = _NAMED + terms["policy_name"] if terms["policy_name"] else terms["policy"]
    tx.run(
        "INSERT INTO grants (id, holder, at, terms) VALUES (?, ?, ?, ?)",
        grant_id,
        _grantee(policy, *(terms[name] for name in ("agent", "user", "tenant", "session"))),
        tx.now,
        dump({**terms, "by": by, "roles": list(roles)}),
    )


def for_scope(tx: Transaction, path: str, name: str | None, scope: Scope) -> list[tuple[str, dict[str, Any]]]:
    """Return the id and terms of each standing approval that applies to a caller under a policy."""
    keys = [
        _grantee(policy, scope.agent, scope.user, scope.tenant, session)
        for policy in (path, _NAMED + name if name else path)
        for session in (None, scope.session)
    ]
    sql = "SELECT id, terms FROM grants WHERE holder IN (?, ?, ?, ?) ORDER BY at"
    return [(row[0], parse(row[1])) for row in tx.rows(sql, *keys)]


def _bounds(terms: Mapping[str, Any]) -> dict[str, int | None] | None:
    """The most that a pattern covers of each amount. None if it covers any, or there is no pattern."""
    said = terms.get("up_to", {})
    if terms["pattern"] is None or said == up_to.ANY:
        return None
    return up_to.bounds(terms["tool"], decode(terms["args"]), said)


def bounds_hold(terms: Mapping[str, Any], tool: str, args: Mapping[str, Any]) -> bool:
    """Whether a call's amounts are no larger than a standing approval covers."""
    most = _bounds(terms)
    return most is None or up_to.is_within(most, tool, args, tool == terms["tool"])


def in_words(terms: Mapping[str, Any]) -> str:
    """Say which calls a standing approval covers."""
    if terms["pattern"] is None:
        return f"the same call of {terms['tool']}, with exactly the same arguments"
    calls, most = f"every call like {terms['pattern']}", _bounds(terms)
    if most is None:
        return f"{calls}, of any amount"
    if unreadable := [name for name, amount in most.items() if amount is None]:
        return f"no later call of {terms['tool']}, since its {unreadable[0]} is no number and has no bound"
    bounded = " and ".join(f"{name} up to {write(amount or 0)}" for name, amount in most.items())
    return f"{calls}, with {bounded}" if bounded else calls


def standing(tx: Transaction) -> list[StandingApproval]:
    found = []
    for grant_id, at, text in tx.rows("SELECT id, at, terms FROM grants ORDER BY at"):
        terms = parse(text)
        shown = ("tool", "policy", "agent", "user", "tenant", "session", "pattern", "rules", "by")
        found.append(
            StandingApproval(
                id=grant_id,
                time=moment(at),
                args=decode(terms["args"]),
                policy_name=terms.get("policy_name"),
                covers=in_words(terms),
                **{name: terms[name] for name in shown},
            )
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
