"""A model's reply or stream goes in, and its usage comes out.

    reading = Reading(request)
    for item in stream:
        reading.add(item)       # or reading.add_reply(reply)
    reading.spends()

Nothing here knows of policies, limits or the store.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

from sayso._metering import catalog, estimates, replies, shapes
from sayso._model.amounts import amount_of, divide_up
from sayso._model.errors import InputError
from sayso._model.lookup import field, items, whole
from sayso._model.usage import TOKENS, Counts, Spend, Usage

_HISTORY = "automatic_function_calling_history"
_ADVISOR_FIELDS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def _positive(counts: Counts) -> Counts:
    return {name: count for name, count in counts.items() if count}


class _Request:
    """The usage of one request so far. Streams state running totals, so each kind keeps its greatest."""

    def __init__(self, model: str | None, tier: str | None, advisor: str | None) -> None:
        self._model_asked_for, self._tier, self._advisor = model, tier, advisor
        self.id: str | None = None
        self.ended = False
        #: The characters that have come since output was last stated.
        self.unstated = 0
        self._model: str | None = None
        self._fell_back = False
        self._counts: Counts = {}
        self._read_parts: Callable[[], Counts] = dict
        self._searches: set[tuple[str, str]] = set()
        #: Work that the provider did for this request, and states apart from the totals.
        self._besides: list[Spend] = []

    def add(self, item: Any, body: Any, usages: list[Any]) -> None:
        self.id = self.id or replies.id_of(body)
        self.ended = self.ended or replies.ends_a_reply(item)
        self._model = self._model or replies.model_of(body)
        for number, (unit, id) in enumerate(replies.searches(item, body)):
            self._searches.add((unit, str(id or number)))
        details = field(body, "response_metadata"), field(body, "provider_details")
        tier = estimates.tier_named(*usages, body, *details)
        # Only the start of a stream states its speed.
        if tier and not (self._tier == "fast" and self.stated):
            self._tier = tier
        counts = self._read(body, usages) if usages else {}
        for name, count in counts.items():
            self._counts[name] = max(count, self._counts.get(name, 0))
        if counts.get("output_tokens"):
            self.unstated = 0

    def _read(self, body: Any, usages: list[Any]) -> Counts:
        for usage in usages:
            if (shape := shapes.shape_of(usage)) and any((counts := shapes.counts_of(shape, usage)).values()):
                self._read_parts = cache(partial(shapes.finer_parts, shape, usage))
                self._read_iterations(usage)
                return counts
        model = self._model or self._model_asked_for
        is_unfamiliar = not any(map(shapes.shape_of, usages))
        return catalog.read_unfamiliar(model, body) if model and is_unfamiliar else {}

    def _read_iterations(self, usage: Any) -> None:
        """Anthropic's totals leave out compaction, advisors, and a model that declined part of the way."""
        iterations = list(items(usage, "iterations"))
        if whole(field(usage, "details", "advisor_iterations")):  # As Pydantic AI keeps it.
            advice = {name: field(usage, "details", f"advisor_{name}") for name in _ADVISOR_FIELDS}
            iterations.append({**advice, "type": "advisor_message", "model": self._advisor})
        for fallback in (it for it in iterations if field(it, "type") == "fallback_message"):
            self._model, self._fell_back = replies.model_of(fallback) or self._model, True
        besides = []
        for iteration in iterations:
            model, shape = replies.model_of(iteration) or self._model, shapes.shape_of(iteration)
            counts = _positive(shapes.counts_of(shape, iteration)) if shape else {}
            declined = self._fell_back and model != self._model and "output_tokens" in counts
            if counts and (declined or field(iteration, "type") not in ("message", "fallback_message")):
                delegated = field(iteration, "type") == "advisor_message" and model != self._model
                besides.append(Spend(counts, model, None if delegated else self._tier, delegated))
        self._besides = besides or self._besides

    @property
    def stated(self) -> bool:
        return bool(self._counts)

    @property
    def exact(self) -> bool:
        return "input_tokens" in self._counts and "output_tokens" in self._counts and not self.unstated

    def spends(self, input_estimate: int) -> list[Spend]:
        counts = {**Counter(unit for unit, _ in self._searches), **self._counts}
        if counts.get("web_searches") and "gemini-2" in (self._model or self._model_asked_for or ""):
            counts["web_searches"] = 1  # These bill a prompt that searched, and later ones each query.
        counts.setdefault("input_tokens", input_estimate)
        unstated = divide_up(self.unstated, estimates.CHARACTERS_A_TOKEN)
        counts["output_tokens"] = counts.get("output_tokens", 0) + unstated
        spend = Spend(_positive(counts), self._model, self._tier, self._fell_back, self._read_parts)
        spend.approximate = not self.exact
        return [spend, *self._besides]


class Reading:
    """The usage of a reply or a stream so far. Either may be the work of several requests.

    `request` holds the arguments of the call. They give the model and tier where a reply doesn't.
    """

    def __init__(self, request: Mapping[str, Any] | None = None) -> None:
        self._args = args = request or {}
        model, tier = estimates.model_named(args), estimates.tier_asked_for(args)
        self._new_request = partial(_Request, model, tier, replies.model_of(args.get("advisor")))
        self._requests = [self._new_request()]
        self._history = 0
        #: How many requests came before the one whose reply was added, and left no usage.
        self._hidden = 0

    def add(self, item: Any, *, trusted: bool = True) -> bool:
        """Take in an item of a stream. True if it brings new text. Only the text counts if not `trusted`."""
        size = replies.new_text(item)
        if not trusted or isinstance(item, str | bytes):
            self._requests[-1].unstated += size
            return size > 0
        body = replies.body_of(item)
        usages = replies.usages(body)
        if self._starts_another(item, body, size, usages):
            self._requests.append(self._new_request())
        self._requests[-1].unstated += size
        self._requests[-1].add(item, body, usages)
        return size > 0

    def _starts_another(self, item: Any, body: Any, size: int, usages: list[Any]) -> bool:
        last, before = self._requests[-1], self._history
        self._history = len(items(item, _HISTORY))
        if not last.stated:
            return False
        if self._history > before or field(item, "type") == "message_start":
            return True
        if not last.ended:
            return False
        if last.id and (id := replies.id_of(body)):
            return id != last.id
        return size > 0 or (bool(usages) and not last.id and replies.ends_a_reply(item))

    def add_reply(self, reply: Any) -> None:
        """Take in a whole reply, or a list of replies or of a stream's items."""
        for item in reply if isinstance(reply, list) else [reply]:
            # A long list of numbers is an embedding.
            if not isinstance(item, int | float | list):
                self.add(item)
        # Gemini's SDK calls functions and asks again by itself, and returns only the last usage.
        given = replies.automatic_rounds(self._args.get("contents"))
        self._hidden = max(0, replies.automatic_rounds(field(reply, _HISTORY)) - given)

    @property
    def stated(self) -> bool:
        """Whether any usage was found."""
        return any(request.stated for request in self._requests)

    @property
    def exact(self) -> bool:
        """Whether each request that was seen stated all of its input and output."""
        return all(request.exact for request in self._requests)

    def spends(self, input_estimate: int = 0) -> list[Spend]:
        """What was stated, with estimates for the rest."""
        spends = [spend for request in self._requests for spend in request.spends(input_estimate)]
        # Each request repeats the input of the one before, so none had more input than the last.
        return spends + [replace(spends[0], approximate=True)] * self._hidden


def spends_of(usage: Any) -> list[Spend]:
    """Read a `Usage`, a `Reading`, or a model's response."""
    if isinstance(usage, Reading):
        return usage.spends()
    if not isinstance(usage, Usage):
        reading = Reading()
        reading.add_reply(usage)
        if not reading.stated:
            raise InputError(
                f"this {type(usage).__name__} states no usage; give a sayso.Usage or a model's response"
            )
        return reading.spends()
    counts = {kind: getattr(usage, kind) for kind in TOKENS if getattr(usage, kind)}
    # A report of only money or sums says nothing about tokens. An empty report says that none were used.
    about_tokens = counts or (usage.usd is None and not usage.sums)
    usd = None if usage.usd is None else amount_of(usage.usd, "usd")
    sums = {name: amount_of(amount, name) for name, amount in usage.sums.items()}
    return [Spend(counts if about_tokens else None, usage.model, usd=usd, sums=sums)]
