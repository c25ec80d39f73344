"""All that sayso asks of genai-prices: a model's rates, and the reading of a usage's priced parts.

Its list is bundled, so nothing here goes online. It is an extra, and importing it takes a second.
"""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from sayso._model import amounts
from sayso._model.lookup import camel_case
from sayso._model.usage import Counts
from sayso._model.values import plain
from sayso._policy.tables.limits import Price

#: Bedrock's names, such as `amazon.nova-pro-v1:0` and, with a region, `us-gov.anthropic.claude-opus-5`.
_BEDROCK = re.compile(r"(?:[a-z-]+\.)?([a-z][a-z0-9]*\.[a-z].*)")
#: A path that ends in a model's name: Google's resource names, Bedrock's ARNs and LiteLLM's routes.
_RESOURCE = re.compile(r"(?:(?:.*/)?models|arn:aws[^/]*|bedrock(?:/.*)?)/([^/]+)")
#: No usage has a count that lies deeper than this.
_DEEPEST = 6


def short_name(model: str) -> str:
    """The model's own name, if it is given as the path of a resource."""
    return found[1] if (found := _RESOURCE.fullmatch(model)) else model


def _spellings(model: str) -> Iterator[tuple[str, str | None]]:
    """The names and providers to try, for `gpt-5`, `openai/gpt-5`, `openai:gpt-5` and the clouds' forms."""
    short = short_name(model)
    if "publishers/" in model:
        yield short, "google"
    yield model.removeprefix("models/"), None
    for mark in ":/":
        provider, _, name = model.partition(mark)
        if name:
            yield name, provider
    if bedrock := _BEDROCK.fullmatch(short.removeprefix("bedrock:")):
        yield bedrock[0], "aws"
        # The list has one price for every region, but doesn't name each region for each model.
        yield f"us.{bedrock[1]}", "aws"
    yield short, None
    yield model, "openai"


def _find(model: str, tier: str | None = None) -> Any:
    """The list's entry for a model, or None. Raises ImportError without the extra."""
    import genai_prices  # An extra.  # noqa: PLC0415

    # Each provider has its own word for a tier.
    context = dict.fromkeys(("speed", "service_tier", "processing"), tier) if tier else None
    for name, provider in _spellings(model):
        with suppress(LookupError):
            return genai_prices.calc_price(
                genai_prices.Usage(), name, provider_id=provider, price_context=context
            )
    return None


def _our_name(unit: str) -> str:
    return "thinking_tokens" if unit == "output_reasoning_tokens" else unit


def rates(model: str, tier: str | None) -> Price | None:
    """The listed price of a million of each unit. Raises ImportError without the extra."""
    from genai_prices.data_units import unit_data  # An extra.  # noqa: PLC0415

    if (entry := _find(model, tier)) is None:
        return None
    price: Price = {}
    for name, unit in unit_data.items():
        rate = getattr(entry.model_price, unit.get("price_key", name), None)
        if rate is not None:
            steps = [(0, getattr(rate, "base", rate))]
            steps += [(step.start, step.price) for step in getattr(rate, "tiers", ())]
            price[_our_name(name).removesuffix("_tokens")] = [
                [start, amounts.write(amounts.amount_of(each, name) * 1_000_000 // unit["per"])]
                for start, each in steps
            ]
    # A model that is billed by the minute or the page would otherwise look free.
    return price if "input" in price else None


def _as_json(value: Any, renamed: Mapping[str, str], depth: int = 0) -> Any:
    """An SDK's object as the JSON that it was made from. Each key is there in snake and in camel case."""
    simple = plain(value)
    if depth > _DEEPEST:
        return None
    if isinstance(simple, list):
        return [_as_json(item, renamed, depth + 1) for item in simple]
    if not isinstance(simple, dict):
        return simple
    data = {}
    for key, item in simple.items():
        if item is not None and isinstance(key, str):
            name = camel_case(key)
            data[key] = data[renamed.get(name, name)] = _as_json(item, renamed, depth + 1)
    return data


def _extract(provider: Any, flavor: str, reply: Any) -> Counts:
    try:
        _, usage = provider.extract_usage(reply, api_flavor=flavor)
    except (ValueError, TypeError, AttributeError):
        return {}
    return {_our_name(name): math.ceil(count) for name, count in vars(usage).items() if count}


def parts(provider_id: str, flavor: str, usage: Any, renamed: Mapping[str, str]) -> Counts:
    """Every part that genai-prices reads in the usage of one of a provider's APIs.

    Only listed prices tell these parts apart, and looking one up imports the library. So if it is
    not loaded, nothing needs them.
    """
    if sys.modules.get("genai_prices") is None:
        return {}
    from genai_prices.data_snapshot import get_snapshot  # An extra.  # noqa: PLC0415

    data = _as_json(usage, renamed)
    reply = {"usage": data, "usageMetadata": data, "response": {"usage": data}}
    return _extract(get_snapshot().find_provider(None, provider_id, None), flavor, reply)


def read_unfamiliar(model: str, reply: Any) -> Counts:
    """The usage in a reply whose shape sayso doesn't know, if genai-prices knows the model's provider."""
    try:
        entry = _find(model)
    except ImportError:
        return {}
    data = _as_json(reply, {})
    for extractor in (entry and entry.provider.extractors) or ():
        if "input_tokens" in (counts := _extract(entry.provider, extractor.api_flavor, data)):
            return {"output_tokens": 0, **counts}
    return {}
