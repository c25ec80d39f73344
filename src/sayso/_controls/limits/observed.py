"""Usage of models that sayso doesn't call: a coding agent's own, and a framework's.

It has been spent already, so it is charged whatever the limits say. The calls that follow are refused.
"""

from __future__ import annotations

from sayso._call.settings import Tool
from sayso._call.state import Flight
from sayso._controls.limits import budget, plan
from sayso._model.amounts import write
from sayso._model.call import MODEL, Call
from sayso._model.digest import digest
from sayso._model.errors import StoreError
from sayso._model.text import warn
from sayso._model.usage import TOKENS
from sayso._store import meters, record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.settings import Run, Settings
    from sayso._controls.limits.plan import Claim
    from sayso._metering.prices import Price
    from sayso._metering.transcript import Message
    from sayso._model.errors import BudgetExceeded
    from sayso._model.usage import Counts
    from sayso._policy.policy import Policy
    from sayso._policy.tables.limits import Limit
    from sayso._store.database import Transaction

_HOST = Tool("host", dict)


def _model_limits(policy: Policy) -> list[Limit]:
    limits = (limit for limit in plan.limits_of(policy) if limit["of_models"])
    call = Call(MODEL, {})
    return [limit for limit in limits if any(policy.matches(pattern, call) for pattern in limit["match"])]


class _Bill:
    """The meters and price of one model, worked out ahead of the transaction."""

    def __init__(self, flight: Flight, model: str | None) -> None:
        self.flight, self.model = flight, model or ""
        call, parents = Call(MODEL, {"model": model}, flight.call.scope), plan.lineage(flight.run)
        self.claims: list[Claim] = []
        for limit in _model_limits(flight.policy):
            self.claims += plan.claims_on(limit, call, parents, plan.key_for(flight, limit))
        self.price: Price | None = None
        if any(claim.limit["unit"] == "usd" for claim in self.claims):
            self.price = plan.price_of(flight, self.model)

    def cost(self, counts: Counts) -> int | None:
        if self.price is None:
            return None
        from sayso._metering.prices import cost

        return cost(self.price, counts)

    def charge(
        self, tx: Transaction, counts: Counts, usd: int | None, at: float | None, **notes: Any
    ) -> None:
        for claim in {claim.id: claim for claim in self.claims}.values():
            unit, meter = claim.limit["unit"], budget.open_meter(tx, claim.id, claim.holder)
            amount = usd if unit == "usd" else plan.tokens(counts, unit)
            if amount is None:
                budget.owe(meter, self.model, counts)
            elif amount:
                budget.charge(self.flight, tx, meter, amount, at)
            meter.save()
        usage = {**{kind: counts.get(kind, 0) for kind in TOKENS}, "model": self.model or None, **notes}
        if usd is not None:
            usage["usd"] = write(usd)
        record.append(tx, "usage", usage, scope=self.flight.call.scope)


def charge(settings: Settings, run: Run, usage: Any, model: str | None = None) -> BudgetExceeded | None:
    """Charge a Usage, or a model's response, that a framework shows. This blocks.

    If that uses up a budget, the refusal is returned, for the adapter to end its run with.
    """
    from sayso._controls.limits.admission import is_observed
    from sayso._controls.limits.tally import spend_of

    spend = spend_of(usage)
    flight = Flight(settings, _HOST, Call(MODEL, {}, run.scope), run)
    bill, counts = _Bill(flight, spend.model or model), spend.counts or {}
    usd = spend.usd if spend.usd is not None else bill.cost(counts) if counts else 0

    def commit(tx: Transaction) -> BudgetExceeded | None:
        flight.warnings = {}
        meters.lock(tx, [claim.id for claim in bill.claims])
        bill.charge(tx, counts, usd, None)
        for claim in sorted(bill.claims, key=plan.breadth):
            meter = budget.open_meter(tx, claim.id, claim.holder)
            refusal = budget.unpriced_breach(claim, meter) or budget.breach(claim, meter, 0)
            if refusal and not is_observed(flight, claim):
                return refusal
        return None

    refusal = flight.database.write(commit)
    flight.announce()
    return refusal


def charge_transcript(settings: Settings, run: Run, path: str) -> str | None:
    """Charge what Claude Code's transcript has gained since the last call, or say why calls must stop."""
    flight = Flight(settings, _HOST, Call(MODEL, {}, run.scope), run)
    limits = _model_limits(flight.policy)
    if not limits:
        return None
    try:
        _catch_up(flight, path)
    except (OSError, ValueError, StoreError) as error:
        cause = f"the model's usage can't be read from the host's transcript: {error}"
        if not flight.policy.observe and not all(limit["observe"] for limit in limits):
            return f"The limit of {limits[0]['name']} can't be kept, because {cause}"
        warn(cause)
    return None


def _catch_up(flight: Flight, path: str) -> None:
    from sayso._metering import transcript

    if not path:
        raise ValueError("the hook's input has no transcript_path")
    place = digest(b"transcript " + path.encode("utf-8", "surrogatepass"))
    offsets = flight.database.read(meters.recall, place) or {}
    messages, reached = transcript.read(path, offsets)
    if reached == offsets:
        return
    messages = {name: message for name, message in messages.items() if message.reading.stated}
    bills = {model: _Bill(flight, model) for model in {it.reading.model for it in messages.values()}}
    # Only a first reading can hold old messages, as when a limit is new to a long session.
    times = {} if offsets else {name: message.time() for name, message in messages.items()}

    def commit(tx: Transaction) -> None:
        meters.lock(tx, [place, *(claim.id for bill in bills.values() for claim in bill.claims)])
        for name in sorted(messages, key=lambda name: times.get(name) or tx.now):
            _charge_message(tx, bills[messages[name].reading.model], name, messages[name], times.get(name))
        meters.note(tx, place, reached)

    flight.database.write(commit)


def _charge_message(tx: Transaction, bill: _Bill, name: str, message: Message, at: float | None) -> None:
    """Charge what a message has grown by. A resumed or forked session repeats its old ones."""
    key = digest(b"message " + name.encode("utf-8", "surrogatepass"))
    before: Counts = meters.recall(tx, key) or {}
    stated = message.reading.stated
    grown = {
        kind: count - before.get(kind, 0) for kind, count in stated.items() if count > before.get(kind, 0)
    }
    if grown:
        now = {**before, **{kind: stated[kind] for kind in grown}}
        usd = bill.cost(now)
        if usd is not None and before:
            usd = max(0, usd - (bill.cost(before) or 0))
        bill.charge(tx, grown, usd, at, approximate=True)
        meters.note(tx, key, now, prunable=True)


def unmeasurable(policy: Policy, host: str) -> list[str]:
    """For each limit that would sit idle on a coding agent, why, and the fix."""
    faults = []
    on_the_model = _model_limits(policy)
    for limit in plan.limits_of(policy):
        unit, match = limit["unit"], limit["match"]
        if unit == "subagents" and host != "claude-code":
            why = "doesn't tell hooks of its sub-agents"
        elif unit == "depth" and (host != "claude-code" or limit["amount"]):
            why = "doesn't tell hooks how deep its sub-agents are"
        elif limit in on_the_model and (host != "claude-code" or unit == "thinking_tokens"):
            why = f"doesn't tell hooks its model's {unit.replace('_', ' ').replace('usd', 'usage')}"
        elif limit in on_the_model and limit["per"].startswith("args."):
            why = "doesn't tell hooks the arguments of its model"
        elif limit["of_models"] and limit not in on_the_model and limit["estimate"] is None:
            why = f"reports no {unit.replace('_', ' ')} for its tools, and the limit has no estimate"
        elif not limit["of_models"] and match == (MODEL,):
            why = "doesn't put its model's calls to hooks"
        else:
            continue
        faults.append(
            f"{limit['origin']}: the limit of {limit['name']} can't be measured, since {host} {why};"
            " limit its tools' calls or seconds instead"
        )
    return faults
