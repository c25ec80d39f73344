"""The [[limit]] and [price."MODEL"] tables."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeAlias

import msgspec

from sayso._model.amounts import ONE, amount_of, divide_up, write
from sayso._model.call import SCOPE_NAMES, Scope
from sayso._model.decision import Rule
from sayso._model.digest import digest
from sayso._model.errors import InputError
from sayso._model.text import name_of
from sayso._model.times import duration
from sayso._model.windows import PERIODS
from sayso._policy import selectors
from sayso._policy.document import Fault, show, suggest
from sayso._policy.match import globs
from sayso._policy.match.rules import NO_FILE, CompiledRule
from sayso._policy.patterns import cached, check_pattern
from sayso._policy.schema import Mode, Strings, listed
from sayso._policy.tables.units import UNITS, Unit, sum_of
from sayso._policy.when import compile_when
from sayso._policy.zones import zone_named
from sayso._text.jsontext import canonical

_SCOPES = (*SCOPE_NAMES, "global")
_RATE = re.compile(r"(\d[\d_.]*)\s*(?:/|\bper\b)\s*([\d.]*)\s*([a-z]+)")
_RATE_UNITS = {
    "sec": "s",
    "second": "s",
    "min": "m",
    "minute": "m",
    "hr": "h",
    "hour": "h",
    "day": "d",
    "week": "w",
}
_CENTURY = 100 * 366 * 86400


class LimitTable(msgspec.Struct):
    match: Strings = "*"
    id: str | None = None
    per: str | None = None
    agent: Strings | None = None
    user: Strings | None = None
    role: Strings | None = None
    tenant: Strings | None = None
    when: dict[str, Any] | None = None
    window: str | None = None
    calls: int | None = None
    tokens: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    thinking_tokens: int | None = None
    usd: int | float | None = None
    seconds: int | float | None = None
    bytes: int | None = None
    sum: dict[str, Any] | None = None
    subagents: int | None = None
    depth: int | None = None
    rate: str | None = None
    burst: int | None = None
    wait: str | None = None
    estimate: int | float | None = None
    warn: int | float | None = None
    effect: Literal["deny", "ask"] = "deny"
    approvers: Strings | None = None
    self_approve: bool = True
    mode: Mode = "enforce"


class Limit(NamedTuple):
    """One amount of one [[limit]] table. Amounts are the exact whole numbers of `_model/amounts.py`."""

    #: Names its meters in the store. The amount and window are left out, so changing them keeps what was
    #: used.
    identity: str
    id: str | None
    #: The limit in words, for messages.
    name: str
    origin: str
    match: tuple[str, ...]
    per: str
    unit: Unit
    #: For a rate, this is the burst. The bucket regains `refill` every `period` microseconds.
    amount: int
    refill: int
    period: int
    #: The longest that a call waits for a rate, in seconds.
    wait: float
    #: The window as `_model/windows.py` names it, and as the policy wrote it.
    window: str | None
    written_window: str | None
    estimate: int | None
    #: The amount at which to warn, or 0.
    warn: int
    asks: bool
    approvers: tuple[str, ...]
    self_approve: bool
    observe: bool
    #: The share of the amount at which to warn, or 0.
    warn_share: int
    #: If it has selectors, a deny rule that has them too for each pattern in `match`.
    selection: dict[str, CompiledRule]
    #: Whether it is in a locked file, so that no holder can be given more.
    locked: bool = False

    def is_for(self, scope: Scope) -> bool:
        return not self.selection or self.selection[self.match[0]].in_scope(scope)

    def may_count_for(self, holder: str) -> bool:
        """False if its selectors leave out the tenant, user or agent that `holder` names."""
        choices = self.selection[self.match[0]].terms.scope.get(self.per) if self.selection else None
        return not choices or any(globs.fits(choice, holder) for choice in choices)

    @property
    def per_argument(self) -> str | None:
        """If the limit is counted for each value of an argument, that argument's path."""
        return self.per.removeprefix("args.") if self.per.startswith("args.") else None


def compile_limit(table: LimitTable, origin: str) -> list[Limit]:
    """A limit for each amount that the table gives."""
    match = _patterns(table.match)
    amounts = _amounts(table)
    refill, period = (0, 0) if table.rate is None else _rate(table.rate)
    if table.rate is not None:
        amounts[UNITS["rate"]] = _burst(table.burst, refill)
    _check_keys(table, list(amounts))
    window = None if table.window is None else _window(table.window)
    selected = _selectors_in_words(table)
    selection = _selection(table, match, origin) if selected else {}
    # A limit with no selectors must keep the identity that stores already have for it.
    known_by = [*sorted(match), [selected]] if selected else sorted(match)
    limits = []
    for unit, amount in amounts.items():
        per = _per(table.per, unit)
        written = " ".join(table.window.split()) if table.window and unit.takes_window else None
        name = unit.words.format(
            table.rate if unit.quantity == "rate" else write(amount), argument=unit.argument
        )
        name += "" if match == ("*",) else f" of {', '.join(match)}"
        name += "" if per == "global" or unit.quantity == "depth" else f" per {per}"
        name += "" if written is None else f" each {written}" if " " in (window or "") else f" in {written}"
        name += selected
        name += "" if table.id is None else f' ("{name_of(table.id, "id")}")'
        estimate = None if table.estimate is None else _amount(table.estimate, "estimate")
        warn_share = amount_of(table.warn, "warn") if table.warn and unit.takes_window else 0
        limit = Limit(
            identity=digest(canonical([table.id or known_by, per, unit.name]))[:24],
            id=table.id,
            name=name,
            origin=origin,
            match=match,
            per=per,
            unit=unit,
            amount=amount,
            refill=refill,
            period=period,
            wait=_length(table.wait, "wait") if table.wait is not None else 0.0,
            window=window if unit.takes_window else None,
            written_window=written,
            estimate=estimate if unit.takes_estimate else None,
            warn=divide_up(amount * warn_share, ONE),
            asks=table.effect == "ask",
            approvers=tuple(name_of(who, "an approver") for who in listed(table.approvers)),
            self_approve=table.self_approve,
            observe=table.mode == "observe",
            warn_share=warn_share,
            selection=selection,
        )
        limits.append(limit)
    return limits


def _selectors_in_words(table: LimitTable) -> str:
    """This is part of a stored identity, so its spelling must not change between releases."""
    whose = " and ".join(f"{key} {' or '.join(names)}" for key, names in selectors.names(table).items())
    when = json.dumps(table.when, ensure_ascii=False, sort_keys=True, default=str) if table.when else ""
    return (whose and f" for {whose}") + (when and f" when {when}")


def _selection(table: LimitTable, match: tuple[str, ...], origin: str) -> dict[str, CompiledRule]:
    tests, selection = compile_when(table.when or {}), {}
    for text in match:
        pattern = cached(text)
        terms = selectors.with_branch_resolved(selectors.terms_for(table, tests, pattern), pattern)
        selection[text] = CompiledRule(Rule("limit", text, "deny", origin), pattern, NO_FILE, terms)
    return selection


def all_limits(tables: Iterable[list[Limit]]) -> tuple[Limit, ...]:
    """The limits of all of a policy's tables.

    Budgets of one identity share a meter, but rates can't share a bucket. So each further rate of an
    identity gets a new one, made from its position.
    """
    limits = []
    rates: Counter[str] = Counter()
    for limit in chain.from_iterable(tables):
        earlier = rates[limit.identity]
        rates[limit.identity] += limit.unit.quantity == "rate"
        identity = digest(f"{limit.identity} {earlier}".encode())[:24] if earlier else limit.identity
        limits.append(limit._replace(identity=identity))
    return tuple(limits)


def _patterns(given: Strings) -> tuple[str, ...]:
    patterns = tuple(dict.fromkeys(pattern.strip() for pattern in listed(given)))
    if not patterns:
        raise Fault('"match" is empty; leave it out to limit every tool', "match")
    for pattern in patterns:
        try:
            check_pattern(pattern)
        except InputError as error:
            raise Fault(str(error), "match") from None
    return patterns


def _amount(value: Any, *key: str) -> int:
    try:
        return amount_of(value, show(".".join(key)))
    except InputError as error:
        raise Fault(str(error), *key) from None


def _sums(table: dict[str, Any], *path: str) -> dict[Unit, int]:
    """The amounts under `sum`. TOML reads `order.total = 500` as a nested table, so this recurses."""
    if not table:
        raise Fault('"sum" needs an argument and its limit, as in { amount = 500 }', "sum", *path)
    found: dict[Unit, int] = {}
    for name, value in table.items():
        here = (*path, name_of(name, "the name of a sum"))
        found |= (
            _sums(value, *here)
            if isinstance(value, dict)
            else {sum_of(".".join(here)): _amount(value, "sum", *here)}
        )
    return found


def _amounts(table: LimitTable) -> dict[Unit, int]:
    """The table's amounts, except for a rate, which is written as text."""
    given = {
        unit: _amount(value, name)
        for name, unit in UNITS.items()
        if isinstance(value := getattr(table, name), int | float)
    }
    return given if table.sum is None else given | _sums(table.sum)


def _check_keys(table: LimitTable, units: list[Unit]) -> None:
    """Refuse a key that would have no effect, since its author expects one."""
    if not units:
        raise Fault(
            "a limit needs an amount: calls, rate, tokens, usd, seconds, bytes, sum, subagents or depth"
        )
    for key in ("burst", "wait"):
        if getattr(table, key) is not None and table.rate is None:
            raise Fault(f'"{key}" goes with "rate", which is missing', key)
    for key in ("window", "warn"):
        if getattr(table, key) is not None and not any(unit.takes_window for unit in units):
            raise Fault(f'"{key}" is for a quota or a budget, not for "{units[0].name}"', key)
    if table.warn is not None and not 0 < table.warn <= 1:
        raise Fault('"warn" is a share of the limit, above 0 and at most 1, such as 0.8', "warn")
    if table.estimate is not None and sum(unit.takes_estimate for unit in units) != 1:
        raise Fault('"estimate" is in the unit of one budget, so its table needs exactly one', "estimate")
    if table.effect != "ask" and (table.approvers is not None or not table.self_approve):
        key = "self_approve" if table.approvers is None else "approvers"
        raise Fault(f'"{key}" goes with effect = "ask"', key)
    if table.effect == "ask" and table.wait is not None:
        raise Fault("a limit can wait or ask, not both", "wait")


def _per(given: str | None, unit: Unit) -> str:
    if given is None:
        return unit.default_scope
    head, dot, name = given.strip().partition(".")
    if head.lower() == "args" and all(name.split(".")) and name.isprintable():
        return f"args.{name}"
    if dot or head.lower() not in _SCOPES:
        raise Fault(f'"per" can\'t be {show(given)}; {suggest(given, [*_SCOPES, "args.NAME"])}', "per")
    return head.lower()


def _length(text: str, key: str) -> float:
    # Lengths are read in any letter case, so "1M" for a month would silently become a minute.
    if text.strip().endswith("M"):
        raise Fault(
            f'{show(text)} could be minutes or months; write "m" for minutes, or days such as "30d"', key
        )
    try:
        seconds = duration(re.sub(r"\s", "", text))
    except InputError:
        seconds = 0
    if not 0.001 <= seconds <= _CENTURY:
        calendar = ', or a period such as "day" or "month Europe/Berlin"' if key == "window" else ""
        raise Fault(
            f'"{key}" can\'t be {show(text)}; write a length such as "90s", "12h" or "7d"{calendar}', key
        )
    return float(seconds)


def _window(text: str) -> str:
    period, *rest = text.split() or [""]
    if period.lower() not in PERIODS:
        return repr(_length(text, "window"))
    zone = zone_named(" ".join(rest) or "UTC", "window")
    return f"{period.lower()} {zone}"


def _rate(text: str) -> tuple[int, int]:
    found = _RATE.fullmatch(re.sub(r"(?<![a-z])M$", "month", text.strip()).lower())
    try:
        if found:
            unit = _RATE_UNITS.get(found[3].removesuffix("s"), found[3])
            refill = amount_of(float(found[1]), "rate")
            seconds = duration((found[2] or "1") + unit)
            if refill and 0.001 <= seconds <= _CENTURY:
                return refill, round(seconds * 1_000_000)
    except ValueError:
        pass
    raise Fault(
        f'"rate" can\'t be {show(text)}; write a number above 0 and a time, as in "10/s" or "100/15m"', "rate"
    )


def _burst(burst: int | None, refill: int) -> int:
    if burst is None:
        return max(refill // ONE, 1) * ONE
    if burst < 1:
        raise Fault('"burst" must be a whole number, 1 or more', "burst")
    return _amount(burst, "burst")


#: For each kind of token, its tiers in rising order: [input tokens above which it applies, dollars a
#: million].
Price: TypeAlias = dict[str, list[list[Any]]]


class PriceTable(msgspec.Struct):
    """Dollars a million tokens."""

    name: str
    input: int | float
    output: int | float
    cache_read: int | float | None = None
    cache_write: int | float | None = None
    cache_write_1h: int | float | None = None


def compile_price(table: PriceTable, origin: str) -> tuple[str, Price]:
    if "*" in name_of(table.name, "a model's name")[:-1]:
        raise Fault("a model's name can have * only at its end")
    given = {kind: getattr(table, kind) for kind in table.__struct_fields__ if kind != "name"}
    price = {kind: [[0, write(_amount(rate, kind))]] for kind, rate in given.items() if rate is not None}
    return table.name.strip().lower(), price
