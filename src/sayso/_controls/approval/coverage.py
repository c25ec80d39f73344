"""Which stored requests a pattern, a standing approval or a halt covers.

A request keeps only masked arguments, so this is a forecast. It is shown to people and it wakes waiting
calls, but no call runs on its word: a released call is judged again, against the standing approval itself.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from sayso._model.call import Call, Scope
from sayso._model.errors import InputError, NotAllowed
from sayso._model.up_to import UpTo
from sayso._model.values import decode
from sayso._policy import patterns
from sayso._policy.decide import extends_to
from sayso._policy.load import load_text
from sayso._policy.policy import Policy
from sayso._store import grants, requests
from sayso._store.database import Database, Transaction
from sayso._store.grants import StandingApproval
from sayso._store.halts import Halt
from sayso._store.requests import Request


@cache
def empty_policy() -> Policy:
    """It knows the built-in tools, which is enough for most patterns."""
    return load_text("")


def _call(request: Request) -> Call:
    workspace = request._question.get("workspace") or os.path.dirname(request._question["policy"])
    return Call(request.tool, request.args, cwd=request.cwd, workspace=workspace or None)


def parts_covered(policy: Policy | None, pattern: str, request: Request) -> dict[str, bool]:
    """For each part of the call that asks, whether the pattern covers it."""
    policy, call, parsed = policy or empty_policy(), _call(request), patterns.parse(pattern, allow=True)
    if policy.covers(pattern, call):
        return {request.tool: True}
    asking = {part["text"] for part in request.parts if part["effect"] == "ask"}
    try:
        found = {it.text: extends_to(parsed, it) for it in policy.subjects(call) if it.text in asking}
    except Exception:
        found = {}
    # If the arguments were not stored, only the tool's name is left to go by.
    return {**dict.fromkeys(asking, False), **found} or {request.tool: parsed.names_tool([request.tool])}


def is_covered(
    policy: Policy | None, given: Request, always: str, pattern: str | None, said: UpTo | None, other: Request
) -> bool:
    """Whether a standing approval made from the request `given` would answer `other` too."""
    same = [
        "policy_name" if given._question.get("policy_name") else "policy",
        "agent",
        "user",
        "tenant",
        *["session"] * (always == "session"),
    ]
    same += ["exact"] * (pattern is None)
    if not other.always or any(given._question[name] != other._question.get(name) for name in same):
        return False
    if not {rule["id"] for rule in other.rules} <= {rule["id"] for rule in given.rules}:
        return False
    terms = grants.terms_for(given._question, always, pattern, said)
    if not grants.bounds_hold(terms, other.tool, other.args):
        return False
    return pattern is None or all(parts_covered(policy, pattern, other).values())


def waiting_covered(
    database: Database,
    policy: Policy | None,
    given: Request,
    always: str,
    pattern: str | None,
    said: UpTo | None = None,
) -> list[Request]:
    others = (it for it in database.read(requests.pending) if it.id != given.id)
    return [it for it in others if is_covered(policy, given, always, pattern, said, it)]


def release(
    database: Database,
    policy: Policy | None,
    given: Request,
    always: str,
    pattern: str | None,
    said: UpTo | None,
) -> list[Request]:
    """Answer the waiting requests that a new standing approval covers, and return them."""
    assert given.answer is not None
    by, roles = given.answer["by"], tuple(given.answer["roles"])

    def answer(tx: Transaction, id: str) -> Request | None:
        request = requests.get(tx, id)
        if request.status != "pending" or requests.objection(request.rules, request.user, by, roles):
            return None
        reason = f"Covered by the standing approval {given.id}"
        return requests.answer(tx, id, True, by, roles, reason, standing=given.id)

    released = []
    for request in waiting_covered(database, policy, given, always, pattern, said):
        with suppress(NotAllowed, InputError):  # Someone else has just answered or erased it.
            released.append(database.write(answer, request.id))
    return [request for request in released if request]


def still_covering(
    database: Database, policy: Policy | None, revoked: StandingApproval, given: Request | None
) -> str | None:
    """The id of another standing approval that answers the call for which a revoked one was given."""
    session = given.session if given else revoked.session
    scope = Scope(agent=revoked.agent, user=revoked.user, tenant=revoked.tenant, session=session)
    for id, terms in database.read(grants.for_scope, revoked.policy, revoked.policy_name, scope):
        if terms["pattern"] is None:
            covers = (terms["tool"], decode(terms["args"])) == (revoked.tool, revoked.args)
        elif given is None:
            covers = terms["pattern"] == revoked.pattern
        else:
            covers = all(parts_covered(policy, terms["pattern"], given).values())
        answers_its_rules = set(revoked.rules) <= set(terms["rules"])
        if covers and answers_its_rules and grants.bounds_hold(terms, revoked.tool, revoked.args):
            return id
    return None


def halts_on(policy: Policy | None, request: Request, halts: Iterable[Halt]) -> list[Halt]:
    """The halts that would stop the request's call."""

    def stops(halt: Halt) -> bool:
        if halt.scope == "tool":
            return (policy or empty_policy()).matches(halt.name or "", _call(request))
        return halt.scope == "all" or getattr(request, halt.scope) == halt.name

    return list(filter(stops, halts))
