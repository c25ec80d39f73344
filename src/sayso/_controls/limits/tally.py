"""What an attempt really used, and settling its reservation to that.

What can't be measured stays charged at its estimate: a model that failed may still have billed.
"""

from __future__ import annotations

import time

from sayso._controls.limits import budget, running
from sayso._controls.limits.budget import Hold
from sayso._controls.limits.plan import model_asked_for, price_of, tokens
from sayso._metering import prices
from sayso._metering.estimates import bytes_in, estimate, tokens_in
from sayso._metering.responses import Reading
from sayso._model.amounts import ONE, amount_of, write
from sayso._model.call import MODEL
from sayso._model.errors import InputError
from sayso._model.usage import MODEL_UNITS, TOKEN_UNITS, TOKENS, Usage
from sayso._store import meters

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight
    from sayso._model.usage import Counts
    from sayso._store.database import Transaction


class Spend:
    """One request's tokens, or one report. `usd` is set where the tool named the cost itself."""

    __slots__ = ("counts", "model", "usd", "sums", "priced")

    def __init__(self, counts: Counts | None, model: str | None) -> None:
        self.counts, self.model = counts, model
        self.usd: int | None = None
        self.sums: dict[str, int] = {}
        #: False for tokens whose cost is told elsewhere, or that no model billed.
        self.priced = True


def spend_of(usage: Any) -> Spend:
    """From a Usage, or from a response of OpenAI, Anthropic or Google."""
    if not isinstance(usage, Usage):
        reading = Reading()
        reading.add(usage)
        if not reading.stated:
            raise InputError(
                f"this {type(usage).__name__} states no usage; give a sayso.Usage or a model's response"
            )
        return Spend(reading.stated, reading.model)
    counts = {kind: getattr(usage, kind) for kind in TOKENS if getattr(usage, kind)}
    # A report of only money or sums says nothing of tokens. An empty one says that none were used.
    spend = Spend(counts if counts or (usage.usd is None and not usage.sums) else None, usage.model)
    spend.usd = None if usage.usd is None else amount_of(usage.usd, "usd")
    spend.sums = {name: amount_of(amount, name) for name, amount in usage.sums.items()}
    return spend


def report_usage(usage: Usage | Any) -> None:
    """From inside a guarded tool: say what it has used, as a Usage or as a model's response.

    Reports add up, and replace what sayso would have estimated or read from the result.
    """
    flight = running.get()
    if flight is None:
        raise InputError("report_usage is for a guarded tool's own code, and no guarded tool is running here")
    flight.reports.append(spend_of(usage))


def total(spends: list[Spend]) -> Counts | None:
    counted = [spend.counts for spend in spends if spend.counts is not None]
    return {kind: sum(it.get(kind, 0) for it in counted) for kind in TOKENS} if counted else None


class Tally:
    def __init__(self, flight: Flight, attempt: int) -> None:
        self.flight = flight
        self.holds = [Hold(*held) for held in flight.carried.get("holds", {}).get(str(attempt), ())]
        self._units = {hold.unit for hold in self.holds}
        self._reports: list[Spend] = flight.reports
        self._request = flight.plan.request if flight.plan else None
        if self._request is None and flight.call.tool == MODEL:
            self._request = estimate(flight.call.args)
        self._model = model_asked_for(flight) if self._request is not None else None
        self._reading = Reading()
        #: The size of a result that states no usage.
        self._unstated: int | None = None
        self._flowed = False
        self._bytes = bytes_in(flight.call.args) if "bytes" in self._units else 0
        self._prices: dict[str | None, prices.Price | None] = {}
        self._started = time.monotonic()
        self._seconds: float | None = None

    async def flow(self, item: Any) -> None:
        """Count a stream's item, and cut the stream if that passes a budget."""
        new_text = False
        if self._request is not None or not self._units.isdisjoint(TOKEN_UNITS):
            # Only a model's items are trusted to state usage.
            self._flowed = True
            new_text = self._reading.add(item, trusted=self._request is not None)
        if "bytes" in self._units:
            self._bytes += bytes_in(item)
        if self.holds:
            from sayso._controls.limits.stream import keep_within

            if self.lacks_a_price():
                await self.flight.io.run(self.find_prices)
            await keep_within(self, new_text or bool(self._reports))

    def finish(self, result: Any) -> None:
        if self.flight.tool.streams:
            return
        if "bytes" in self._units:
            self._bytes += bytes_in(result)
        if self._request is not None:
            self._reading.add(result)
            if not self._reading.stated:
                self._unstated = tokens_in(result)

    def stop(self) -> None:
        # A host says how long its tool took.
        stated = self.flight.ending.get("seconds")
        self._seconds = time.monotonic() - self._started if stated is None else stated

    def spends(self) -> list[Spend]:
        if any(report.counts is not None for report in self._reports):
            return self._reports
        given = self._request["input_tokens"] if self._request else 0
        if self._reading.stated or self._flowed:
            counts = self._reading.counts(given)
        elif self._unstated is not None:
            counts = {"input_tokens": given, "output_tokens": self._unstated}
        else:
            return self._reports
        own = Spend(counts, self._reading.model)
        own.priced = self._request is not None and all(report.usd is None for report in self._reports)
        return [own, *self._reports]

    @property
    def approximate(self) -> bool:
        reported = any(report.counts is not None for report in self._reports)
        return not (reported or self._reading.exact) and (self._flowed or self._unstated is not None)

    def _to_price(self) -> list[Spend]:
        return [it for it in self.spends() if it.priced and it.usd is None and it.counts is not None]

    def lacks_a_price(self) -> bool:
        wanted = "usd" in self._units or bool(self.flight.policy.sections["price"])
        return wanted and any(spend.model not in self._prices for spend in self._to_price())

    def find_prices(self) -> None:
        """May be slow. The policy's price comes first, for the model that answered or the one asked for."""
        for spend in self._to_price():
            names = [name for name in (spend.model, self._model) if name] or [""]
            found = [prices.own_price(name, self.flight.policy) for name in names]
            if not any(found) and "usd" in self._units:
                found = [price_of(self.flight, name) for name in names if name]
            self._prices[spend.model] = next(filter(None, found), None)

    def unpriced(self) -> list[tuple[str, Counts]]:
        return [
            (spend.model or self._model or "", spend.counts)
            for spend in self._to_price()
            if spend.counts and not self._prices.get(spend.model)
        ]

    def _usd(self) -> int | None:
        costs = [spend.usd for spend in self.spends() if spend.usd is not None]
        for spend in self._to_price():
            if not spend.counts:
                costs.append(0)
            elif price := self._prices.get(spend.model):
                costs.append(prices.cost(price, spend.counts))
        return sum(costs) if costs else None

    def measure(self, unit: str) -> int | None:
        """What was used so far, or None if nothing tells."""
        if unit == "usd":
            return self._usd()
        if unit == "bytes":
            return self._bytes * ONE
        if unit == "seconds":
            seconds = time.monotonic() - self._started if self._seconds is None else self._seconds
            return round(seconds * 1_000_000) * (ONE // 1_000_000)
        if unit in TOKEN_UNITS:
            counts = total(self.spends())
            return None if counts is None else tokens(counts, unit)
        reported = [report.sums[unit[4:]] for report in self._reports if unit[4:] in report.sums]
        return sum(reported) if reported else None

    def actual(self, hold: Hold) -> int:
        measured = self.measure(hold.unit)
        if measured is None:
            return hold.amount
        # A whole result that states no usage may hide any amount of thinking.
        unsure = self.approximate and not self._flowed and hold.unit in MODEL_UNITS
        return max(measured, hold.amount) if unsure or (hold.unit == "usd" and self.unpriced()) else measured

    def post(self, tx: Transaction) -> None:
        """Settle the reservations of all the call's attempts, and put what was used in its last entry."""
        _post(self.flight, tx)


def _post(flight: Flight, tx: Transaction) -> None:
    flight.warnings = {}
    changes, crowds = [], dict(flight.carried.get("crowds", {}))
    for tally in flight.tallies:
        for hold in tally.holds:
            # With no model's name there is nothing to price later, and the policy's figure stands.
            unpriced = tally.unpriced() if hold.unit == "usd" else []
            owed = [(model, counts) for model, counts in unpriced if model or not hold.amount]
            actual = tally.actual(hold)
            if actual != hold.amount or owed or hold.id in crowds:
                changes.append((hold, actual, owed))
    meters.lock(tx, [hold.id for hold, _, _ in changes])
    excess = {}
    for hold, actual, owed in changes:
        meter = budget.open_meter(tx, hold.id, hold.holder)
        if (over := budget.settle(flight, tx, meter, hold, actual)) and hold.amount:
            excess[hold.unit] = write(over)
        if hold.id in crowds:
            process, since = crowds.pop(hold.id)
            meter.leave(process, since, over)
        for model, counts in owed:
            budget.owe(meter, model, counts)
        meter.save()
    if usage := _usage(flight.tallies):
        flight.ending["usage"] = usage
    if excess:
        flight.ending["over_estimate"] = excess


def _usage(tallies: tuple[Tally, ...]) -> dict[str, Any]:
    spends = [spend for tally in tallies for spend in tally.spends()]
    usage: dict[str, Any] = dict(total(spends) or {})
    if model := next((spend.model for spend in spends if spend.model), None):
        usage["model"] = model
    costs = [cost for tally in tallies if (cost := tally.measure("usd")) is not None]
    if costs:
        usage["usd"] = write(sum(costs))
    if names := sorted({name for spend in spends for name in spend.sums}):
        usage["sums"] = {name: write(sum(spend.sums.get(name, 0) for spend in spends)) for name in names}
    if any(tally.approximate for tally in tallies):
        usage["approximate"] = True
    return usage
