"""Usage of models that sayso doesn't call: a coding agent's own, and a framework's.

It has been spent already, so it is charged whatever the limits say. The calls that follow are refused.
"""

from __future__ import annotations

from typing import Any

from sayso._call.claims import Claim
from sayso._call.state import CallState
from sayso._controls import events
from sayso._controls.limits import budget, plan
from sayso._controls.limits.admission import is_observed
from sayso._controls.limits.own_amounts import in_force
from sayso._hosts.host import Host
from sayso._metering import prices, transcript
from sayso._metering.responses import spends_of
from sayso._metering.tally import tokens
from sayso._model.amounts import write
from sayso._model.call import MODEL, Call
from sayso._model.digest import digest
from sayso._model.errors import BudgetExceeded, StoreError
from sayso._model.text import warn
from sayso._model.usage import TOKENS, Counts, Spend
from sayso._policy.policy import Policy
from sayso._policy.tables.limits import Limit, Price
from sayso._store import meters, record
from sayso._store.database import Transaction

#: Kept beside the places in a transcript's files: the first message that was counted, and the latest time.
_FIRST, _LATEST = "first message", "latest time"


def limits_on_the_model(policy: Policy) -> list[Limit]:
    """The budgets of tokens and money that cover the tool `model`."""
    call = Call(MODEL, {})
    limits = (limit for limit in policy.limits if limit.unit.of_models)
    return [limit for limit in limits if any(policy.matches(pattern, call) for pattern in limit.match)]


class _Bill:
    """The meters and price of one model, worked out ahead of the transaction."""

    def __init__(self, state: CallState, model: str | None, tier: str | None) -> None:
        self.state, self.model = state, model or ""
        call, parents = Call(MODEL, {"model": model}, state.call.scope), plan.lineage(state.run)
        self.claims: list[Claim] = []
        for limit in limits_on_the_model(state.policy):
            if plan.covers(state, limit, call):
                self.claims += plan.claims_on(state, limit, call, parents)
        self.price: Price | None = None
        if any(claim.limit.unit.quantity == "usd" for claim in self.claims):
            self.price = plan.price_of(state, self.model, tier)

    def cost(self, counts: Counts) -> int | None:
        if self.price is None:
            return None
        return prices.cost(self.price, counts)

    def charge(
        self, tx: Transaction, counts: Counts, usd: int | None, at: float | None, **notes: Any
    ) -> dict[str, Any]:
        """Charge the meters, and return the usage as it was recorded."""
        for claim in {claim.meter: claim for claim in self.claims}.values():
            unit, meter = claim.limit.unit, budget.open_meter(tx, claim.meter, claim.holder)
            amount = usd if unit.quantity == "usd" else tokens(counts, unit)
            if amount is None:
                budget.owe(meter, self.model, counts)
            elif amount:
                budget.charge(self.state, tx, meter, amount, at)
            meter.save()
        usage = {**{kind: counts.get(kind, 0) for kind in TOKENS}, "model": self.model or None, **notes}
        if usd is not None:
            usage["usd"] = write(usd)
        record.append(tx, "usage", usage, scope=self.state.call.scope)
        return usage


def charge(state: CallState, usage: Any, model: str | None = None) -> BudgetExceeded | None:
    """Charge a Usage, or a model's response, to the scope of `state`. This blocks.

    `model` is for a usage that names none. If a budget is used up, the refusal is returned, for the
    adapter to end its run with.
    """
    bills = [(_Bill(state, spend.model or model, spend.tier), spend) for spend in spends_of(usage)]
    claims = [claim for bill, _ in bills for claim in bill.claims]

    charged: list[dict[str, Any]] = []

    def commit(tx: Transaction) -> BudgetExceeded | None:
        state.limits.warnings = {}
        charged.clear()
        meters.lock(tx, [claim.meter for claim in claims])
        for bill, spend in bills:
            counts = spend.priced_counts()
            usd = spend.usd if spend.usd is not None else bill.cost(counts) if counts else 0
            charged.append(bill.charge(tx, counts, usd, None))
        for claim in sorted(claims, key=plan.breadth):
            meter = budget.open_meter(tx, claim.meter, claim.holder)
            refusal = budget.unpriced_breach(claim, meter) or budget.breach(in_force(tx, claim), meter, 0)
            if refusal and not is_observed(state, claim):
                return refusal
        return None

    refusal = state.database.write(commit)
    for each in charged:
        events.tell(state, "usage", usage=each)
    events.tell_warnings(state)
    return refusal


def charge_transcript(state: CallState, path: str) -> str | None:
    """Charge what a host's transcript has gained since the last call, or say why calls must stop."""
    limits = [limit for limit in limits_on_the_model(state.policy) if plan.is_for_caller(state, limit)]
    if not limits:
        return None
    try:
        _catch_up(state, path)
    except (OSError, ValueError, StoreError) as error:
        cause = f"the model's usage can't be read from the host's transcript: {error}"
        if not state.policy.observe and not all(limit.observe for limit in limits):
            return f"The limit of {limits[0].name} can't be kept, because {cause}"
        warn(cause)
    return None


def _catch_up(state: CallState, path: str) -> None:
    if not path:
        raise ValueError("the hook's input has no transcript_path")
    place = digest(b"transcript " + path.encode("utf-8", "surrogatepass"))
    places = state.database.read(meters.recall, place) or {}
    messages, reached = transcript.read(path, places)
    if reached == places:
        return
    # Each message may be the work of several models. The first goes by the message's own name.
    spends = {
        digest(f"message {name}{f' {n}' if n else ''}".encode("utf-8", "surrogatepass")): (message, spend)
        for name, message in messages.items()
        if message.reading.stated
        for n, spend in enumerate(message.reading.spends())
    }
    bills = {kind: _Bill(state, *kind) for kind in {(it.model, it.tier) for _, it in spends.values()}}
    times = {key: message.time() for key, (message, _) in spends.items()}
    if spends:
        reached.setdefault(_FIRST, next(iter(spends)))
        reached[_LATEST] = max([places.get(_LATEST, 0), *filter(None, times.values())])

    def commit(tx: Transaction) -> list[dict[str, Any] | None]:
        state.limits.warnings = {}
        charged = []
        meters.lock(tx, [place, *(claim.meter for bill in bills.values() for claim in bill.claims)])
        pruned = _FIRST in places and meters.recall(tx, places[_FIRST]) is None
        for key in sorted(spends, key=lambda key: times[key] or tx.now):
            (message, spend), written = spends[key], times[key]
            # A prune forgets which messages were counted, so then their times have to tell.
            if not (pruned and message.reread and written and written <= places[_LATEST]):
                # Only a first reading can hold old messages, as when a limit is new to a long session.
                bill = bills[spend.model, spend.tier]
                charged.append(_charge_message(tx, bill, key, spend, None if places else written))
        meters.note(tx, place, reached)
        return charged

    for usage in filter(None, state.database.write(commit)):
        events.tell(state, "usage", usage=usage)
    events.tell_warnings(state)


def _charge_message(
    tx: Transaction, bill: _Bill, key: str, spend: Spend, at: float | None
) -> dict[str, Any] | None:
    """Charge what a message has grown by. A resumed or forked session repeats its old ones."""
    before: Counts = meters.recall(tx, key) or {}
    stated = spend.counts or {}
    grown = {
        kind: count - before.get(kind, 0) for kind, count in stated.items() if count > before.get(kind, 0)
    }
    if not grown:
        return None
    now = {**before, **{kind: stated[kind] for kind in grown}}
    usd = bill.cost(now)
    if usd is not None and before:
        usd = max(0, usd - (bill.cost(before) or 0))
    meters.note(tx, key, now, prunable=True)
    return bill.charge(tx, grown, usd, at, approximate=True)


def unmeasurable(policy: Policy, host: Host) -> list[str]:
    """For each limit that would count nothing on this coding agent, why that is, and the fix."""
    faults, metering = [], host.metering
    on_the_model = limits_on_the_model(policy)
    for limit in policy.limits:
        unit, words = limit.unit, limit.unit.name.replace("_", " ")
        if unit.quantity == "subagents" and not metering.subagents:
            why = "doesn't tell hooks of its sub-agents"
        elif unit.quantity == "depth" and (not metering.subagents or limit.amount):
            why = "doesn't tell hooks how deep its sub-agents are"
        elif limit in on_the_model and (not metering.model_usage or unit.name in metering.missing_tokens):
            why = f"doesn't tell hooks its model's {words.replace('usd', 'usage')}"
        elif limit in on_the_model and limit.per_argument:
            why = "doesn't tell hooks the arguments of its model"
        elif unit.of_models and limit not in on_the_model and limit.estimate is None:
            why = f"reports no {words} for its tools, and the limit has no estimate"
        elif not unit.of_models and limit.match == (MODEL,):
            why = "doesn't put its model's calls to hooks"
        else:
            continue
        faults.append(
            f"{limit.origin}: the limit of {limit.name} can't be measured, since {host.name} {why};"
            " limit its tools' calls or seconds instead"
        )
    return faults
