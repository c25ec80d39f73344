"""Holding a call to its limits at admission. A breach refuses the call, asks a person, or makes it wait."""

from __future__ import annotations

from functools import partial

from sayso._call.claims import Claim
from sayso._call.control_state import Plan
from sayso._call.obstacles import JudgeAgain, Obstacle, OverLimits
from sayso._call.state import CallState
from sayso._call.store_failure import go_on_if_observing
from sayso._controls import events
from sayso._controls.limits import budget, own_amounts, plan, rate, unknown_cost
from sayso._controls.limits.budget import Budgets
from sayso._controls.limits.subagents import SubagentCaps
from sayso._model.decision import Rule
from sayso._model.errors import Denied, RateLimited, Refused
from sayso._store import buckets, meters
from sayso._store.database import Transaction


async def make_plan(state: CallState) -> None:
    """Work out what the call claims of each limit, ahead of the transaction that reserves it."""
    state.carried.pop("over", None)
    state.limits.plan = None
    if state.limits.charged_by_hook or not state.policy.limits:
        return
    if state.limits.unmetered:
        raise Denied(state.limits.unmetered)
    limits, made = plan.covering(state), Plan()
    with go_on_if_observing(state.policy):
        slow = plan.is_slow(state, limits)
        made = await state.io.run(plan.make, state, limits) if slow else plan.make(state, limits)
    if state.tool.kind != "host" and any(limit.unit.measured for limit in limits):
        made.can_wait = unknown_cost.can_wait(state)
    state.limits.plan = made


def expect_reserve(state: CallState, tx: Transaction) -> None:
    """Take the locks that `reserve` needs, and announce its queries."""
    if (planned := state.limits.plan) is not None:
        meters.lock(tx, [claim.meter for claim in planned.claims])
        _, budgeted, rates = _by_kind(planned.claims)
        own_amounts.expect(tx, planned.claims)
        for claim in budgeted:
            meters.expect_load(tx, claim.meter)
        for claim in rates:
            buckets.expect_load(tx, claim.meter)


def reserve(state: CallState, tx: Transaction) -> Obstacle | None:
    """An admission step. It checks every limit before it draws on any."""
    planned = state.limits.plan
    if planned is None:
        return None
    meters.lock(tx, [claim.meter for claim in planned.claims])
    state.limits.warnings = {}
    first_attempt = not state.phase.is_recorded
    if first_attempt:
        state.carried.pop("crowds", None)
    caps, budgeted, rates = _by_kind(planned.claims)
    subagents, budgets, rated = (
        SubagentCaps(state, tx, caps),
        Budgets(state, tx, budgeted),
        rate.Buckets(tx, rates),
    )
    breaches = [*planned.faults, *subagents.breaches, *budgets.breaches, *rated.breaches]
    if breaches and (rated.set_back() or any(meter.was_set_back for meter in budgets.meters.values())):
        # A refusal rolls this transaction back, so the limits are brought to the new time in another.
        return JudgeAgain(partial(state.io.run, state.database.write, _follow_clock, budgeted, rates))
    if obstacle := _respond(state, planned, breaches):
        return obstacle
    if planned.can_wait and first_attempt:
        for claim in budgeted:
            if is_enforced(state, claim) and not unknown_cost.has_room(
                tx, claim, budgets.meters[claim.meter]
            ):
                return JudgeAgain(partial(unknown_cost.wait_for_room, state, claim))
    subagents.take()
    budgets.take()
    rated.take()
    return None


def _follow_clock(tx: Transaction, budgeted: list[Claim], rates: list[Claim]) -> None:
    """Save the meters and buckets that have found the clock set back, so that their windows run from now."""
    meters.lock(tx, [claim.meter for claim in (*budgeted, *rates)])
    for claim in budgeted:
        if (meter := meters.load(tx, claim.meter)).was_set_back:
            meter.save()
    for bucket in rate.Buckets(tx, rates).set_back():
        bucket.save()


def _by_kind(claims: list[Claim]) -> tuple[list[Claim], list[Claim], list[Claim]]:
    """The claims on caps for sub-agents, on quotas and budgets, and on rates."""
    caps: list[Claim] = []
    budgets: list[Claim] = []
    rates: list[Claim] = []
    kinds = {"subagents": caps, "depth": caps, "rate": rates}
    for claim in claims:
        kinds.get(claim.limit.unit.quantity, budgets).append(claim)
    return caps, budgets, rates


def _respond(state: CallState, planned: Plan, breaches: list[tuple[Claim, Refused]]) -> Obstacle | None:
    observed, asking = [], []
    for breach in breaches:
        claim, refusal = breach
        if is_observed(state, claim):
            observed.append(str(refusal))
        # Nobody can waive what can't be counted, and nobody is asked between two attempts.
        elif not claim.limit.asks or breach in planned.faults or state.phase.is_recorded:
            if isinstance(refusal, RateLimited) and (wait := rate.wait_if_allowed(state, claim, refusal)):
                return wait
            raise refusal
        elif claim.limit.name not in planned.waived:
            asking.append(breach)
    if asking:
        limits = {claim.limit.name: claim.limit for claim, _ in asking}
        rules = tuple(
            Rule(f"limit:{name}", name, "ask", limit.origin, 0, limit.approvers, limit.self_approve)
            for name, limit in limits.items()
        )
        return OverLimits(rules, tuple(str(refusal) for _, refusal in asking))
    state.notes.pop("observed_limits", None)
    if observed:
        state.notes["observed_limits"] = observed
    return None


def ask_to_waive(state: CallState, over: OverLimits) -> None:
    """Turn the decision into a question about these limits, besides any that it already was."""
    decision, planned = state.decision, state.limits.plan
    assert decision is not None and planned is not None
    asked = decision.effect == "ask"
    state.decision = decision.replace(
        effect="ask",
        reason=" ".join([decision.reason] * asked + list(over.reasons)),
        rule=over.rules[0],
        rules=(*decision.rules, *over.rules),
        asking=(*(decision.asking if asked else ()), *over.rules),
    )
    planned.waived.update(rule.pattern for rule in over.rules)
    # The approval is bound to these names, so one that was given for a rule alone never waives a limit.
    state.carried["over"] = sorted(planned.waived)
    events.tell(state, "decision")


def is_observed(state: CallState, claim: Claim) -> bool:
    return state.policy.observe or claim.limit.observe


def is_enforced(state: CallState, claim: Claim) -> bool:
    """False for a limit that only observes, or that a person waives for this call."""
    assert state.limits.plan is not None
    return not is_observed(state, claim) and claim.limit.name not in state.limits.plan.waived


def spent_budget(state: CallState) -> Refused | None:
    """The refusal of a spent budget that ends the agent's turn, for a call that something else refused."""

    def find(tx: Transaction) -> Refused | None:
        for claim in claims:
            meter = budget.open_meter(tx, claim.meter, claim.holder)
            refusal = budget.breach(own_amounts.in_force(tx, claim), meter, claim.amount)
            if refusal is not None and refusal._ends_turn:
                return refusal
        return None

    claims = [
        claim
        for claim in plan.make(state, plan.covering(state)).claims
        if (claim.limit.unit.measured or claim.limit.unit.quantity == "calls")
        and not (claim.limit.asks or is_observed(state, claim))
    ]
    return state.database.read(find) if claims else None
