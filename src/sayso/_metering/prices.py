"""What tokens cost, by the policy's own prices or else by those bundled with genai-prices.

Nothing here goes online. Importing genai-prices takes a second, so a hook keeps each price in a file.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from importlib.util import find_spec

from sayso._model import amounts
from sayso._model.digest import digest
from sayso._model.text import install_extra
from sayso._model.usage import Counts
from sayso._policy.policy import Policy
from sayso._policy.tables.limits import Price
from sayso._text.jsontext import dump, parse
from sayso._text.saving import save_cache

#: Each part, and the whole that includes it. A part with no price of its own costs what its whole does.
_WHOLES = {
    "cache_read": "input",
    "cache_write": "input",
    "cache_write_1h": "cache_write",
    "input_audio": "input",
    "output_audio": "output",
    "output_image": "output",
}
#: Some prices change with the time of day, on the half hour.
_REMEMBERED = 1800
_MOST_REMEMBERED = 1000
_remembered: dict[tuple[str, float], Price | None] = {}


def cost(price: Price, counts: Counts, *, one_request: bool = True) -> int:
    """What the tokens cost. A long request pays a higher tier; a sum of many requests pays the first."""
    size = counts.get("input_tokens", 0)

    def rate(kind: str) -> int:
        if kind not in price:
            return rate(_WHOLES[kind]) if kind in _WHOLES else 0
        return amounts.read(
            [each for start, each in price[kind] if not start or (one_request and size > start)][-1]
        )

    total = rate("input") * size + rate("output") * counts.get("output_tokens", 0)
    for part, whole in _WHOLES.items():
        if count := counts.get(f"{part}_tokens"):
            total += (rate(part) - rate(whole)) * min(count, counts.get(f"{whole}_tokens", 0))
    total += rate("web_searches") * counts.get("web_searches", 0) + rate("requests")
    return max(0, amounts.divide_up(total, 1_000_000))


def own_price(model: str, policy: Policy) -> Price | None:
    """The policy's price: by the model's name, else by the longest `prefix*`."""
    name = model.lower()
    overrides = policy.prices
    if name in overrides:
        return overrides[name]
    prefixes = [key for key in overrides if key.endswith("*") and name.startswith(key[:-1])]
    return overrides[max(prefixes, key=len)] if prefixes else None


def price_of(model: str, policy: Policy, folder: str | None = None) -> Price | None:
    return own_price(model, policy) or (_listed_price(model, folder) if model else None)


def _listed_price(model: str, folder: str | None) -> Price | None:
    """The price that genai-prices lists. With a `folder`, it is kept there for the rest of the day."""
    key = (model, time.time() // _REMEMBERED)
    try:
        return _remembered[key]
    except KeyError:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
    try:
        price = _cached(model, folder) if folder else _look_up(model)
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


def _cached(model: str, folder: str) -> Price | None:
    path = os.path.join(folder, f"price-{digest(model.encode())[:16]}.json")
    with suppress(OSError, ValueError, TypeError), open(path, "rb") as file:
        until, kept = parse(file.read().decode())
        if time.time() < until:
            return None if kept is None else dict(kept)
    price = _look_up(model)
    # A miss is kept for less long, since an upgrade may cure it.
    period = 86400 if price else _REMEMBERED
    save_cache(path, dump([(time.time() // period + 1) * period, price]).encode())
    return price


def _spellings(model: str) -> list[tuple[str, str | None]]:
    """The name and provider to try, for `gpt-5`, `openai/gpt-5`, `openai:gpt-5` and `models/gemini-…`."""
    tries: list[tuple[str, str | None]] = [(model.removeprefix("models/"), None)]
    for mark in ":/":
        provider, _, name = model.partition(mark)
        if name:
            tries.append((name, provider))
    if "." in model.partition("-")[0]:
        tries.append((model, "aws"))
    return [*tries, (model, "openai")]


def _look_up(model: str) -> Price | None:
    import genai_prices  # An extra.  # noqa: PLC0415

    for name, provider in _spellings(model):
        try:
            listed = genai_prices.calc_price(genai_prices.Usage(), name, provider_id=provider).model_price
        except LookupError:
            continue
        units = [(kind, "mtok", 1) for kind in ("input", "output", *_WHOLES)]
        price: Price = {}
        for kind, unit, scale in [*units, ("web_searches", "kcount", 1000), ("requests", "kcount", 1000)]:
            rate = getattr(listed, f"{kind}_{unit}", None)
            if rate is not None:
                tiers = [(0, getattr(rate, "base", rate))]
                tiers += [(tier.start, tier.price) for tier in getattr(rate, "tiers", ())]
                price[kind] = [
                    [start, amounts.write(amounts.amount_of(it, kind) * scale)] for start, it in tiers
                ]
        # A model that is billed by the minute or the page would otherwise look free.
        return price if "input" in price else None
    return None
