"""What tokens cost, by the policy's own prices or else by those bundled with genai-prices.

The sum is worked out here, since the policy's prices must work without that extra. Importing it takes
a second, so a hook keeps each listed price in a file.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

from sayso._metering import catalog
from sayso._model import amounts
from sayso._model.digest import digest
from sayso._model.text import install_extra
from sayso._model.usage import Counts
from sayso._policy.policy import Policy
from sayso._policy.tables.limits import Price
from sayso._text.jsontext import dump, parse
from sayso._text.saving import save_cache

#: Some prices change with the time of day, on the half hour.
_REMEMBERED = 1800
_MOST_REMEMBERED = 1000
_remembered: dict[tuple[str, str | None, float], Price | None] = {}


@cache
def _unit(kind: str) -> tuple[str, frozenset[str]]:
    """Return the name of the count that a kind of price applies to, and the words that describe it.

    One count is part of another if it has all of the other's words, as cached input is part of input.
    A price names its unit in the plural, as in `web_searches`, unless the unit is tokens.
    """
    name = kind if kind.endswith("s") else f"{kind}_tokens"
    traits = name.replace("cache", "input_cache").replace("thinking", "output_thinking")
    return name, frozenset(traits.split("_"))


def cost(price: Price, counts: Counts, *, one_request: bool = True) -> int:
    """What the counts cost. Each token is paid for once, as the narrowest part that has a price.

    A long request pays a higher rate; a sum of many requests pays the first.
    """
    size, counts = counts.get("input_tokens", 0) if one_request else 0, {"requests": 1, **counts}
    paid: dict[frozenset[str], int] = {}
    total = 0
    for kind in sorted(price, key=lambda kind: -len(_unit(kind)[1])):
        name, traits = _unit(kind)
        if count := counts.get(name):
            paid[traits] = max(0, count - sum(it for part, it in paid.items() if part > traits))
            rate = [each for start, each in price[kind] if not start or size > start][-1]
            total += amounts.read(rate) * paid[traits]
    return amounts.divide_up(total, 1_000_000)


def own_price(model: str, policy: Policy) -> Price | None:
    """The policy's price: by the model's name, else by the longest `prefix*`."""
    names, overrides = (model.lower(), catalog.short_name(model.lower())), policy.prices
    for name in names:
        if name in overrides:
            return overrides[name]
    prefixes = [
        key for key in overrides if key.endswith("*") and any(it.startswith(key[:-1]) for it in names)
    ]
    return overrides[max(prefixes, key=len)] if prefixes else None


def price_of(model: str, policy: Policy, tier: str | None = None, folder: str | None = None) -> Price | None:
    return own_price(model, policy) or (_listed_price(model, tier, folder) if model else None)


def _listed_price(model: str, tier: str | None, folder: str | None) -> Price | None:
    """The price that genai-prices lists. With a `folder`, it is kept there for the rest of the day."""
    key = (model, tier, time.time() // _REMEMBERED)
    try:
        return _remembered[key]
    except KeyError:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
    try:
        price = _cached(model, tier, folder) if folder else catalog.rates(model, tier)
    except ImportError:
        price = None
    _remembered[key] = price
    return price


def unpriced(model: str) -> str:
    """Why a money budget can't count `model`, and the fix."""
    if not model:
        return 'a usage named no model; add [price."*"] to the policy to price it'
    extra = "" if find_spec("genai_prices") else f", or {install_extra('prices')}"
    return (
        f"the model {model} has no known price; add [price.{dump(model)}] to the policy,"
        f" with input and output in dollars a million tokens{extra}"
    )


def _cached(model: str, tier: str | None, folder: str) -> Price | None:
    path = os.path.join(folder, f"price-{digest(dump([model, tier]).encode())[:16]}.json")
    with suppress(OSError, ValueError, TypeError), open(path, "rb") as file:
        until, kept = parse(file.read().decode())
        if time.time() < until:
            return None if kept is None else dict(kept)
    price = catalog.rates(model, tier)
    # A miss is kept for less long, since an upgrade may cure it.
    period = 86400 if price else _REMEMBERED
    save_cache(path, dump([(time.time() // period + 1) * period, price]).encode())
    return price
