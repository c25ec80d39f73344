"""A session's tokens and their cost, and its task, whether or not any limit counted them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sayso._hosts.host import Host, Turn
from sayso._metering import prices, transcript
from sayso._model import amounts
from sayso._model.usage import TOKENS, Counts
from sayso._policy.policy import Policy
from sayso._text.jsontext import parse


@dataclass(frozen=True)
class SessionUsage:
    """`input_tokens` includes those that were cached. `usd` is None if no part has a price.

    unpriced  Why `usd` leaves out some model's usage, for each such model.
    """

    input_tokens: int
    cache_read_tokens: int
    output_tokens: int
    usd: str | None
    models: list[str]
    unpriced: list[str]


def total(usages: Iterable[Mapping[str, Any]], policy: Policy) -> SessionUsage | None:
    """Add up usages in the form that the record keeps them in, and price those that have no cost yet."""
    tokens: Counter[str] = Counter()
    costs, models, unpriced = [], set(), set()
    for usage in usages:
        counts, model = {kind: usage[kind] for kind in TOKENS if usage.get(kind)}, usage.get("model") or ""
        tokens.update(counts)
        models.add(model)
        if usage.get("usd") is not None:
            costs.append(amounts.read(usage["usd"]))
        elif counts and (price := prices.price_of(model, policy)) is not None:
            costs.append(prices.cost(price, usage.get("counts", counts)))
        elif counts:
            unpriced.add(model)
    if not (tokens or costs):
        return None
    return SessionUsage(
        tokens["input_tokens"],
        tokens["cache_read_tokens"],
        tokens["output_tokens"],
        amounts.write(sum(costs)) if costs else None,
        sorted(models - {""}),
        [prices.unpriced(model) for model in sorted(unpriced)],
    )


def read_transcript(host: Host, path: str) -> tuple[str | None, list[dict[str, Any]]]:
    """The person's first prompt, and the usage of each request. Raises OSError if the file is not there."""
    if not os.path.isfile(path):
        raise FileNotFoundError(path)
    task, model, requests = None, None, {}
    for turn in turns(host, path):
        task, model = task or turn.prompt or None, turn.model or model
        if turn.tokens:
            requests[turn.id] = _usage(model, turn.tokens)
        if task and host.metering.model_usage:
            break
    if not host.metering.model_usage:
        return task, list(requests.values())
    readings = [message.reading for message in transcript.read(path, {})[0].values()]
    spends = [spend for reading in readings if reading.stated for spend in reading.spends()]
    return task, [_usage(spend.model, spend.counts or {}) for spend in spends]


def _usage(model: str | None, counts: Counts) -> dict[str, Any]:
    # Some counts have a price though they are no tokens, such as searches.
    return {**counts, "model": model, "counts": counts}


def turns(host: Host, path: str) -> Iterator[Turn]:
    with open(path, "rb") as file:
        while line := file.readline(transcript.LONGEST_LINE):
            with suppress(ValueError):
                if isinstance(entry := parse(line.decode("utf-8-sig", "replace")), dict):
                    yield host.read_turn(entry)
