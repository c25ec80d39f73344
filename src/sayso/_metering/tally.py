"""What one run of a tool really used: tokens, money, time, bytes and named sums."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, assert_never

from sayso._metering import prices, replies
from sayso._metering.estimates import bytes_in, tier_asked_for, tokens_in
from sayso._metering.responses import Reading
from sayso._model.amounts import ONE, write
from sayso._model.lookup import field
from sayso._model.usage import TOKENS, Counts, Spend
from sayso._policy.policy import Policy
from sayso._policy.tables.limits import Price
from sayso._policy.tables.units import Unit

_PriceKey = tuple[str | None, str | None, bool]


def _price_key(spend: Spend) -> _PriceKey:
    return spend.model, spend.tier, spend.delegated


def _why_no_usage(result: Any) -> str:
    """Why a model's result gave no usage, and the fix."""
    if any(hasattr(type(result), name) for name in ("__next__", "__anext__", "__enter__", "__aenter__")):
        return "it returned a stream, which can't be seen into; write it as a generator, with `yield from`"
    if field(result, "status") in ("queued", "in_progress"):
        return "its reply is still being made in the background; wait for it in the same function"
    if replies.usages(result):
        return "its usage has a shape that sayso doesn't know; give the counts to `report_usage`"
    return "its result states no usage; return the provider's whole reply, or call `report_usage`"


_NO_USAGE_IN_STREAM = (
    "its stream ended without its usage; yield every event, and ask Chat Completions for"
    ' stream_options={"include_usage": True}'
)
#: Most tools are no model and stream nothing. They share this, to which nothing is ever added.
_NOTHING_READ = Reading()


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
        self._reading = Reading(args) if estimate is not None else _NOTHING_READ
        self._tier = tier_asked_for(args) if estimate is not None else None
        #: Why a model that answered gave no usage, and the fix.
        self._unread: str | None = None
        #: Whether the provider turned the request away.
        self.refused = False
        self._cut_short = False
        #: The size in tokens of a result that states no usage.
        self._unstated: int | None = None
        self._streamed = False
        self._bytes = bytes_in(args) if "bytes" in self._quantities else 0
        self._prices: dict[_PriceKey, Price | None] = {}
        self._started = time.monotonic()
        self._seconds: float | None = None

    def add_item(self, item: Any) -> bool:
        """Count an item of a stream. True if it brings new text."""
        if "bytes" in self._quantities:
            self._bytes += bytes_in(item)
        if self._estimate is None and "tokens" not in self._quantities:
            return False
        if self._reading is _NOTHING_READ:
            self._reading = Reading()
        self._streamed = True
        # Only a model's items are trusted to state their usage.
        return self._reading.add(item, trusted=self._estimate is not None)

    def add_result(self, result: Any) -> None:
        if "bytes" in self._quantities:
            self._bytes += bytes_in(result)
        if self._estimate is not None:
            self._reading.add_reply(result)
            if not self._reading.stated:
                self._unstated = tokens_in(result)
            if not self._reading.exact:
                self._unread = _why_no_usage(result)

    def end_stream(self) -> None:
        """Note that a stream has run to its end."""
        if self._estimate is not None and not self._reading.exact:
            self._unread = _NO_USAGE_IN_STREAM

    def cut_short(self) -> None:
        """Note that a stream's consumer, or one of the controls, has stopped it."""
        self._cut_short = True

    def add_error(self, error: Exception) -> None:
        self.refused = self._estimate is not None and not self._streamed and replies.is_refusal(error)

    def stop(self, seconds: float | None) -> None:
        """Stop the clock. A host that ran the tool gives the `seconds` itself."""
        self._seconds = time.monotonic() - self._started if seconds is None else seconds

    @property
    def _reported(self) -> bool:
        return any(report.counts is not None for report in self.reports)

    @property
    def _reported_cost(self) -> bool:
        return any(report.usd is not None for report in self.reports)

    def spends(self) -> list[Spend]:
        """The tool's reports and, unless they count tokens, what was read from its output."""
        if self._reading is _NOTHING_READ or self._reported:
            return self.reports
        given = self._estimate["input_tokens"] if self._estimate else 0
        if self.refused:
            read = [Spend({}, None)]
        elif self._reading.stated or self._streamed:
            read = self._reading.spends(given)
        elif self._unstated is not None:
            counts = {"input_tokens": given, "output_tokens": self._unstated}
            read = [Spend(counts, None, self._tier, approximate=True)]
        else:
            return self.reports
        if self._estimate is None or self._reported_cost:
            read = [replace(spend, priced=False) for spend in read]
        return [*read, *self.reports]

    @property
    def approximate(self) -> bool:
        return any(spend.approximate for spend in self.spends())

    def why_estimated(self) -> str | None:
        """Say why a limit must charge its estimate though the model answered, and the fix. Else None."""
        needed = "tokens" in self._quantities or ("usd" in self._quantities and not self._reported_cost)
        return self._unread if needed and not self._reported else None

    def _to_price(self) -> list[Spend]:
        return [it for it in self.spends() if it.priced and it.usd is None and it.counts is not None]

    def lacks_a_price(self) -> bool:
        wanted = "usd" in self._quantities or bool(self._policy.prices)
        return wanted and any(_price_key(spend) not in self._prices for spend in self._to_price())

    def find_prices(self) -> None:
        """Price the model that answered, or else the one that was asked for. This may be slow."""
        for spend in self._to_price():
            asked_for = None if spend.delegated else self._model
            names = [name for name in (spend.model, asked_for) if name] or [""]
            found = [prices.own_price(name, self._policy) for name in names]
            if not any(found) and "usd" in self._quantities:
                found = [prices.price_of(name, self._policy, spend.tier) for name in names if name]
            self._prices[_price_key(spend)] = next(filter(None, found), None)

    def unpriced(self) -> list[tuple[str, Counts]]:
        """The tokens for which no price was found, by model."""
        return [
            (spend.model or self._model or "", spend.priced_counts())
            for spend in self._to_price()
            if spend.counts and not self._prices.get(_price_key(spend))
        ]

    def usd(self) -> int | None:
        costs = [spend.usd for spend in self.spends() if spend.usd is not None]
        for spend in self._to_price():
            if not spend.counts:
                costs.append(0)
            elif price := self._prices.get(_price_key(spend)):
                costs.append(prices.cost(price, spend.priced_counts()))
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
        """What a reservation settles to. If the use isn't known, what was `reserved` at first stands."""
        measured = self.measure(unit)
        if measured is None:
            return reserved
        # A model that states no usage may hide any amount of thinking. But a stream that its consumer or
        # a budget stopped pays only for what flowed.
        is_unread = self._estimate is not None and not (self._reported or self._reading.exact or self.refused)
        unsure = unit.of_models and is_unread and not self._cut_short
        if unit.quantity == "usd" and self._reported_cost:
            unsure = False
        return max(measured, reserved) if unsure or (unit.quantity == "usd" and self.unpriced()) else measured


def usage_to_record(tallies: list[Tally]) -> dict[str, Any]:
    """The use of all of a call's attempts, as the record keeps it."""
    spends = [spend for tally in tallies for spend in tally.spends()]
    if not spends:
        return {}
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
