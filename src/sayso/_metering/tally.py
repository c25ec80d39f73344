"""What one run of a tool really used: tokens, money, time, bytes and named sums."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, assert_never

from sayso._metering import prices
from sayso._metering.estimates import bytes_in, tokens_in
from sayso._metering.responses import Reading
from sayso._model.amounts import ONE, amount_of, write
from sayso._model.errors import InputError
from sayso._model.usage import TOKENS, Counts, Usage
from sayso._policy.policy import Policy
from sayso._policy.tables.limits import Price
from sayso._policy.tables.units import Unit


@dataclass
class Spend:
    """One request's tokens, or one report from a tool."""

    counts: Counts | None
    model: str | None
    #: The cost, if the tool stated it.
    usd: int | None = None
    sums: dict[str, int] = field(default_factory=dict)
    #: False if the cost of these tokens is stated elsewhere, or no model billed for them.
    priced: bool = True


def spend_of(usage: Any) -> Spend:
    """Read a `Usage`, or a response from OpenAI, Anthropic or Google."""
    if not isinstance(usage, Usage):
        reading = Reading()
        reading.add(usage)
        if not reading.stated:
            raise InputError(
                f"this {type(usage).__name__} states no usage; give a sayso.Usage or a model's response"
            )
        return Spend(reading.stated, reading.model)
    counts = {kind: getattr(usage, kind) for kind in TOKENS if getattr(usage, kind)}
    # A report of only money or sums says nothing about tokens. An empty report says that none were used.
    about_tokens = counts or (usage.usd is None and not usage.sums)
    return Spend(
        counts if about_tokens else None,
        usage.model,
        None if usage.usd is None else amount_of(usage.usd, "usd"),
        {name: amount_of(amount, name) for name, amount in usage.sums.items()},
    )


def tokens(counts: Counts, unit: Unit) -> int:
    """Token counts as an amount of `unit`."""
    return sum(counts.get(kind, 0) for kind in unit.token_kinds) * ONE


def _total(spends: list[Spend]) -> Counts | None:
    counted = [spend.counts for spend in spends if spend.counts is not None]
    return {kind: sum(it.get(kind, 0) for it in counted) for kind in TOKENS} if counted else None


class Tally:
    """Measures one run of a tool, in the `units` that its limits count.

    For a call to a model, `estimate` is what the request may come to and `model` is the model that it
    asks for. The tool appends its own reports to `reports` while it runs.
    """

    def __init__(
        self,
        policy: Policy,
        args: Mapping[str, Any],
        units: Collection[Unit],
        reports: list[Spend],
        estimate: Counts | None,
        model: str | None,
    ) -> None:
        self._policy, self._estimate, self._model = policy, estimate, model
        self._quantities = {unit.quantity for unit in units}
        self.reports = reports
        self._reading = Reading()
        #: The size in tokens of a result that states no usage.
        self._unstated: int | None = None
        self._streamed = False
        self._bytes = bytes_in(args) if "bytes" in self._quantities else 0
        self._prices: dict[str | None, Price | None] = {}
        self._started = time.monotonic()
        self._seconds: float | None = None

    def add_item(self, item: Any) -> bool:
        """Count an item of a stream. True if it brings new text."""
        if "bytes" in self._quantities:
            self._bytes += bytes_in(item)
        if self._estimate is None and "tokens" not in self._quantities:
            return False
        self._streamed = True
        # Only a model's items are trusted to state their usage.
        return self._reading.add(item, trusted=self._estimate is not None)

    def add_result(self, result: Any) -> None:
        if "bytes" in self._quantities:
            self._bytes += bytes_in(result)
        if self._estimate is not None:
            self._reading.add(result)
            if not self._reading.stated:
                self._unstated = tokens_in(result)

    def stop(self, seconds: float | None) -> None:
        """Stop the clock. A host that ran the tool gives the `seconds` itself."""
        self._seconds = time.monotonic() - self._started if seconds is None else seconds

    def spends(self) -> list[Spend]:
        """The tool's reports and, unless they count tokens, what was read from its output."""
        if any(report.counts is not None for report in self.reports):
            return self.reports
        given = self._estimate["input_tokens"] if self._estimate else 0
        if self._reading.stated or self._streamed:
            counts = self._reading.counts(given)
        elif self._unstated is not None:
            counts = {"input_tokens": given, "output_tokens": self._unstated}
        else:
            return self.reports
        priced = self._estimate is not None and all(report.usd is None for report in self.reports)
        return [Spend(counts, self._reading.model, priced=priced), *self.reports]

    @property
    def approximate(self) -> bool:
        reported = any(report.counts is not None for report in self.reports)
        return not (reported or self._reading.exact) and (self._streamed or self._unstated is not None)

    def _to_price(self) -> list[Spend]:
        return [it for it in self.spends() if it.priced and it.usd is None and it.counts is not None]

    def lacks_a_price(self) -> bool:
        wanted = "usd" in self._quantities or bool(self._policy.prices)
        return wanted and any(spend.model not in self._prices for spend in self._to_price())

    def find_prices(self) -> None:
        """Price the model that answered, or else the one that was asked for. This may be slow."""
        for spend in self._to_price():
            names = [name for name in (spend.model, self._model) if name] or [""]
            found = [prices.own_price(name, self._policy) for name in names]
            if not any(found) and "usd" in self._quantities:
                found = [prices.price_of(name, self._policy) for name in names if name]
            self._prices[spend.model] = next(filter(None, found), None)

    def unpriced(self) -> list[tuple[str, Counts]]:
        """The tokens for which no price was found, by model."""
        return [
            (spend.model or self._model or "", spend.counts)
            for spend in self._to_price()
            if spend.counts and not self._prices.get(spend.model)
        ]

    def usd(self) -> int | None:
        costs = [spend.usd for spend in self.spends() if spend.usd is not None]
        for spend in self._to_price():
            if not spend.counts:
                costs.append(0)
            elif price := self._prices.get(spend.model):
                costs.append(prices.cost(price, spend.counts))
        return sum(costs) if costs else None

    def measure(self, unit: Unit) -> int | None:
        """What has been used so far, or None if nothing says."""
        match unit.quantity:
            case "usd":
                return self.usd()
            case "bytes":
                return self._bytes * ONE
            case "seconds":
                seconds = time.monotonic() - self._started if self._seconds is None else self._seconds
                return round(seconds * 1_000_000) * (ONE // 1_000_000)
            case "tokens":
                counts = _total(self.spends())
                return None if counts is None else tokens(counts, unit)
            case "sum":
                reported = [it.sums[unit.argument] for it in self.reports if unit.argument in it.sums]
                return sum(reported) if reported else None
            case "calls" | "rate" | "subagents" | "depth":
                return None
            case unknown:
                assert_never(unknown)

    def to_charge(self, unit: Unit, reserved: int) -> int:
        """What a reservation settles to. If the use isn't known, the reservation stands."""
        measured = self.measure(unit)
        if measured is None:
            return reserved
        # A whole result that states no usage may hide any amount of thinking.
        unsure = self.approximate and not self._streamed and unit.of_models
        return max(measured, reserved) if unsure or (unit.quantity == "usd" and self.unpriced()) else measured


def usage_to_record(tallies: list[Tally]) -> dict[str, Any]:
    """The use of all of a call's attempts, as the record keeps it."""
    spends = [spend for tally in tallies for spend in tally.spends()]
    usage: dict[str, Any] = dict(_total(spends) or {})
    if model := next((spend.model for spend in spends if spend.model), None):
        usage["model"] = model
    if costs := [cost for tally in tallies if (cost := tally.usd()) is not None]:
        usage["usd"] = write(sum(costs))
    if names := sorted({name for spend in spends for name in spend.sums}):
        usage["sums"] = {name: write(sum(spend.sums.get(name, 0) for spend in spends)) for name in names}
    if any(tally.approximate for tally in tallies):
        usage["approximate"] = True
    return usage
