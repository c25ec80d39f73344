"""Getting a person's answer to `ask`.

Every route goes through a request in the store, but for a host's own prompt. After any wait the
call is judged again from the top, and only the admit transaction uses an approval up.
"""

from __future__ import annotations

import os
import sys
import time

from sayso._call.state import Rejudge
from sayso._controls import halt
from sayso._controls.admit import rehearse
from sayso._controls.entries import rule_data, shown_args
from sayso._model.call import scope_names
from sayso._model.errors import ApprovalRequired, Denied, NotAllowed, PolicyError
from sayso._model.system import user_name
from sayso._model.text import warn
from sayso._scan.record import mask_text
from sayso._store import grants, requests

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight
    from sayso._model.decision import Decision
    from sayso._policy.policy import Policy
    from sayso._store.database import Database, Transaction
    from sayso._store.requests import Request


async def obtain(flight: Flight, decision: Decision) -> None:
    """Return once the call may go on to admission. Otherwise refuse it, or have it judged again."""
    approver = flight.settings.approver
    if approver == "deny-all":
        raise Denied(f"This needs approval, and there is nobody to ask. {decision.reason}", decision)
    # Over a network, the person at the host is not this process's account.
    if approver == "host" and _may_approve(flight, decision, flight.call.scope.user or user_name()):
        flight.carried["host_asks"] = True
        return
    if flight.opaque:
        raise Denied(
            f"This needs approval, but an approver can't be shown its argument of type {flight.opaque}."
            " Pass data instead, or name that parameter in @guard.tool(context=[...]).",
            decision,
        )
    request = await flight.io.run(_open_request, flight, decision)
    flight.request = request.id
    if request.status == "rejected":
        raise _rejection(flight, request)
    if request.status == "approved":
        assert request.answer is not None
        flight.approver = request.answer["by"]
        return
    flight.was_held = True
    if flight.settings.on_hold:
        flight.settings.on_hold()
    flight.tell("held", request=request.id)
    if approver is None and sys.stdin and sys.stdin.isatty() and sys.stderr and sys.stderr.isatty():
        approver = "terminal"
    if callable(approver) or (approver == "terminal" and _may_approve(flight, decision, user_name())):
        from sayso._controls.prompt import put_to

        answer = await put_to(flight, approver, request)
        if answer is not None:
            try:
                await flight.io.run(give_answer, flight, request.id, *answer)
            except NotAllowed:
                pass  # Someone else was first, or this person may not; the store has the last word.
    await _wait(flight, request)
    raise Rejudge


def give_answer(flight: Flight, request_id: str, *answer: Any) -> None:
    """Record an answer that was given where the call waits."""
    request = flight.database.write(requests.answer, request_id, *answer)
    _notify(flight.database, flight.policy, "decided", request)


def notify_decided(database: Database, request: Request, named: str | None) -> None:
    """For an answer given elsewhere. `named` is the policy that its giver has named, if any.

    A policy can name a command to run, so a path that another machine wrote is never followed.
    """
    path = request._question["policy"] if database.local else named
    if path is not None and os.path.isfile(path):
        from sayso._policy.cache import load_cached

        try:
            _notify(database, load_cached(path, database.folder), "decided", request)
        except PolicyError as error:
            warn(f"no notice of request {request.id} was sent: {error}")


def _notify(database: Database, policy: Policy, event: str, request: Request) -> None:
    if policy.sections["notify"] and not database.throwaway:
        from sayso._controls import notices

        notices.send(policy, event, request)


def _may_approve(flight: Flight, decision: Decision, by: str, roles: Any = ()) -> bool:
    return requests.objection(_rules(decision), flight.call.scope.user, by, roles) is None


def _rules(decision: Decision) -> list[dict[str, Any]]:
    return [
        {**rule_data(rule), "approvers": list(rule.approvers), "self_approve": rule.self_approve}
        for rule in decision.asking
    ]


def _place(flight: Flight) -> str | None:
    """The folder of a call whose meaning depends on it."""
    declared = flight.policy.tools.get(flight.call.tool)
    on_files = flight.call.tool in ("shell", "read", "write") or (
        declared is not None and (declared.shell or declared.read or declared.write)
    )
    return (flight.call.cwd or os.getcwd()) if on_files else None


def _exact(flight: Flight) -> str:
    """What "these very arguments" means. `carried["intent"]` is what a billable call would buy."""
    return flight.digest(_place(flight), flight.carried.get("intent"))


def _once_only(flight: Flight, decision: Decision) -> bool:
    costly = "intent" in flight.carried or "over" in flight.carried
    return costly or any(rule.id == "unknown" for rule in decision.asking)


def standing_answers(
    flight: Flight, decision: Decision
) -> tuple[tuple[tuple[str, str, str], ...], str | None]:
    """The standing approvals that bear on a call, as the policy takes them, and who gave the last."""
    if _once_only(flight, decision):
        return (), None
    held = flight.database.read(grants.held_by, flight.policy.path, flight.call.scope)
    needs_digest = not flight.opaque and any(terms["pattern"] is None for _, terms in held)
    exact, rules = _exact(flight) if needs_digest else None, _rules(decision)
    granted, by = [], None
    for grant_id, terms in held:
        if terms["pattern"] is None and terms["exact"] != exact:
            continue
        for rule in rules:
            if rule["id"] in terms["rules"] and not requests.objection(
                [rule], flight.call.scope.user, terms["by"], terms["roles"]
            ):
                granted.append((rule["id"], terms["pattern"] or "*", grant_id))
                by = terms["by"]
    return tuple(granted), by


def _open_request(flight: Flight, decision: Decision) -> Request:
    scope, exact, over = flight.call.scope, _exact(flight), flight.carried.get("over", ())
    binding = flight.digest(exact, scope.agent, scope.user, scope.tenant, scope.session, *over, *flight.terms)
    binding = flight.settings.pause + binding
    question = {
        "tool": flight.call.tool,
        "args": shown_args(flight),
        "cwd": _place(flight),
        "reason": mask_text(decision.reason),
        "rules": _rules(decision),
        "parts": [
            {"text": mask_text(part.subject), "effect": part.effect, "reason": mask_text(part.reason)}
            for part in decision.findings
        ],
        "always": not _once_only(flight, decision),
        "policy": flight.policy.path,
        "exact": exact,
        **scope_names(scope),
    }

    made: list[Request] = []

    def find_or_create(tx: Transaction, create: bool) -> Request | None:
        request = requests.live(tx, binding)
        if request is not None and request.answer is not None:
            if request.status == "rejected":
                requests.retire(tx, request.id)
                return request
            if _may_approve(flight, decision, request.answer["by"], request.answer["roles"]):
                return request
            # The policy has since named other approvers.
            requests.retire(tx, request.id)
            request = None
        if not create:
            return None
        if request is None:
            made.append(requests.create(tx, binding, question))
            return made[-1]
        return request if request.rules == question["rules"] else requests.restate(tx, request, question)

    answered = flight.database.write(find_or_create, False)
    if answered is not None:
        return answered
    rehearse(flight)
    created = flight.database.write(find_or_create, True)
    assert created is not None
    if made and made[-1] is created:
        _notify(flight.database, flight.policy, "waiting", created)
    return created


async def _wait(flight: Flight, request: Request) -> None:
    """Return once the request is no longer pending."""
    database, delay = flight.database, 0.02
    if flight.deadline is None:
        flight.deadline = time.monotonic() + flight.settings.wait
    while True:
        request = await flight.io.run(database.read, requests.get, request.id)
        if request.status == "rejected":
            await flight.io.run(database.write, requests.retire, request.id)
            raise _rejection(flight, request)
        if request.status != "pending":
            return
        left = flight.deadline - time.monotonic()
        if left <= 0:
            raise ApprovalRequired(
                f"This call waits for a person's approval, as request {request.id}. {request.reason}"
                f"\nOnce they have run `sayso approve {request.id}`, make the same call again.",
                request.id,
            )
        await flight.io.pause(database, min(left, delay))
        delay = min(delay * 1.5, halt.PULSE)
        await halt.look(flight)


def _rejection(flight: Flight, request: Request) -> Denied:
    assert request.answer is not None
    return rejection(flight, request.answer["by"], request.answer["reason"])


def rejection(flight: Flight, by: str, reason: str) -> Denied:
    flight.notes["rejected_by"] = by
    return Denied(rejection_text(by, reason), flight.decision)


def rejection_text(by: str, reason: str) -> str:
    return f"Rejected by {by}" + (f": {reason}" if reason else ".")
