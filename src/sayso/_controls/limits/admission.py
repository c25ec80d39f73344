"""Holding a call to its limits at admission, and what a breach leads to: a refusal, a question or a wait."""

from __future__ import annotations

from sayso._call.state import Rejudge
from sayso._controls.limits import plan as planning
from sayso._model.decision import Rule
from sayso._model.errors import Denied, RateLimited, StoreError
from sayso._store import meters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next
    from sayso._controls.limits.plan import Claim, Plan
    from sayso._model.errors import Refused
    from sayso._store.database import Transaction

    Breach = tuple[Claim, Refused]


class _Ask(BaseException):
    """Rolls admission back: these limits are breached, and a person may let the call pass them."""

    def __init__(self, breaches: list[Breach]) -> None:
        self.breaches = breaches


class _Crowded(BaseException):
    """Rolls admission back: the call fits this budget only if those that are running turn out small."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim


async def within_limits(flight: Flight, next: Next) -> Any:
    if flight.unmetered:
        raise Denied(flight.unmetered)
    limits, earlier = planning.matching(flight), flight.plan
    if planning.is_slow(flight, limits):
        try:
            plan = await flight.io.run(planning.make, flight, limits)
        except StoreError:
            if not flight.policy.observe:
                raise
            plan = planning.Plan()
    else:
        plan = planning.make(flight, limits)
    plan.wait_ends = earlier.wait_ends if earlier else None
    flight.plan = plan
    if flight.tool.kind != "host" and any(limit["unit"] in planning.MEASURED_UNITS for limit in limits):
        from sayso._controls.limits import unknown_cost

        plan.patient = unknown_cost.can_wait(flight)
    while True:
        try:
            return await next(flight)
        except Rejudge:
            flight.carried.pop("over", None)
            raise
        except _Ask as ask:
            _put_to_a_person(flight, plan, ask.breaches)
        except _Crowded as crowded:
            flight.carried.pop("over", None)
            await unknown_cost.wait(flight, crowded.claim)
        except RateLimited as refusal:
            if not flight.admitted:
                from sayso._controls.limits.rate import wait

                flight.carried.pop("over", None)
                await wait(flight, plan, refusal)
            raise


def _put_to_a_person(flight: Flight, plan: Plan, breaches: list[Breach]) -> None:
    decision = flight.decision
    assert decision is not None
    limits = {claim.limit["name"]: claim.limit for claim, _ in breaches}
    rules = tuple(
        Rule(f"limit:{name}", name, "ask", it["origin"], 0, it["approvers"], it["self_approve"])
        for name, it in limits.items()
    )
    reasons = [decision.reason] * (decision.effect == "ask") + [str(refusal) for _, refusal in breaches]
    flight.decision = decision.replace(
        effect="ask",
        reason=" ".join(reasons),
        rule=rules[0],
        rules=(*decision.rules, *rules),
        asking=(*(decision.asking if decision.effect == "ask" else ()), *rules),
    )
    plan.waived.update(limits)
    # The approval is bound to these, so that one given for a rule alone never lifts a limit.
    flight.carried["over"] = sorted(plan.waived)
    flight.request = flight.approver = None
    flight.tell("decision")


def take(flight: Flight, plan: Plan, tx: Transaction) -> None:
    """Check every limit, and only then draw on them."""
    rates = [claim for claim in plan.claims if claim.limit["unit"] == "rate"]
    caps = [claim for claim in plan.claims if claim.limit["unit"] in ("depth", "subagents")]
    budgets = [claim for claim in plan.claims if claim.limit["unit"] not in ("rate", "depth", "subagents")]
    meters.lock(tx, [claim.id for claim in plan.claims])
    flight.warnings = {}
    if not flight.admitted:
        flight.carried.pop("crowds", None)
    draws: list[Any] = []
    if caps:
        from sayso._controls.limits.subagents import Caps

        draws.append(Caps(flight, tx, caps))
    if budgets:
        from sayso._controls.limits.budget import Reservation

        draws.append(reservation := Reservation(flight, tx, budgets))
    if rates:
        from sayso._controls.limits.rate import Tokens

        draws.append(Tokens(tx, rates))
    _judge(flight, plan, [*plan.faults, *(breach for draw in draws for breach in draw.breaches)])
    if plan.patient and not flight.admitted:
        for claim in budgets:
            enforced = not is_observed(flight, claim) and claim.limit["name"] not in plan.waived
            if enforced and reservation.crowded(claim):
                raise _Crowded(claim)
    for draw in draws:
        draw.take()


def spent_budget(flight: Flight) -> Refused | None:
    """For a call that something else has refused: the budget, if any, that would end its agent's turn."""
    from sayso._controls.limits import budget

    def find(tx: Transaction) -> Refused | None:
        for claim in claims:
            meter = budget.open_meter(tx, claim.id, claim.holder)
            refusal = budget.breach(claim, meter, claim.amount)
            if refusal is not None and refusal._ends_turn:
                return refusal
        return None

    claims = [
        claim
        for claim in planning.make(flight, planning.matching(flight)).claims
        if claim.limit["unit"] in (*planning.MEASURED_UNITS, "calls")
        and not (claim.limit["asks"] or is_observed(flight, claim))
    ]
    return flight.database.read(find) if claims else None


def is_observed(flight: Flight, claim: Claim) -> bool:
    return bool(flight.policy.observe or claim.limit["observe"])


def _judge(flight: Flight, plan: Plan, breaches: list[Breach]) -> None:
    observed, asking = [], []
    for breach in breaches:
        claim, refusal = breach
        if is_observed(flight, claim):
            observed.append(str(refusal))
        # Nobody can waive what can't be counted, and nobody is asked between two attempts.
        elif not claim.limit["asks"] or breach in plan.faults or flight.admitted:
            raise refusal
        elif claim.limit["name"] not in plan.waived:
            asking.append(breach)
    if asking:
        raise _Ask(asking)
    flight.notes.pop("observed_limits", None)
    if observed:
        flight.notes["observed_limits"] = observed
