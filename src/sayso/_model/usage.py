"""The tokens and money that a call used."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from sayso._model.amounts import amount_of
from sayso._model.errors import InputError
from sayso._model.text import name_of
from sayso._model.value import Value

#: Token counts under the names in TOKENS, plus any other priced parts under genai-prices' names for them.
Counts = dict[str, int]

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "thinking_tokens")


@dataclass
class Spend:
    """What one request to a model used, or one report from a tool. Every reader and adapter gives these."""

    counts: Counts | None
    model: str | None
    #: The speed or service tier that served it, such as "fast", "priority" or "batch".
    tier: str | None = None
    #: True if a model other than the one that was asked for did this work, such as an advisor.
    delegated: bool = False
    #: Reads the parts that only listed prices tell apart, such as audio. Call it after looking the price up.
    read_parts: Callable[[], Counts] = dict
    #: The cost, if the tool stated it.
    usd: int | None = None
    sums: dict[str, int] = field(default_factory=dict)
    #: False if the cost of these tokens is stated elsewhere, or no model billed for them.
    priced: bool = True
    approximate: bool = False

    def priced_counts(self) -> Counts:
        return {**self.read_parts(), **(self.counts or {})}


# The constructor is written out because `sums` may be given as None, but always reads as a mapping.
@dataclass(frozen=True, init=False)
class Usage(Value):
    """Tokens, money and named sums that a tool reports having used.

    Totals include their parts: `input_tokens` includes the cache's reads and writes, and
    `output_tokens` includes `thinking_tokens`. Without `usd`, tokens cost what `model` charges.
    """

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    thinking_tokens: int
    model: str | None
    usd: Decimal | float | None
    sums: Mapping[str, Decimal | float]

    def __init__(
        self,
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        cache_read_tokens: int = 0,
        cache_write_tokens: int = 0,
        thinking_tokens: int = 0,
        model: str | None = None,
        usd: Decimal | float | None = None,
        sums: Mapping[str, Decimal | float] | None = None,
    ) -> None:
        counts = (input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, thinking_tokens)
        for name, count in zip(TOKENS, counts, strict=True):
            amount_of(count, name)
            if not isinstance(count, int):
                raise InputError(f"{name} must be a whole number, not {count}")
            object.__setattr__(self, name, count)
        if cache_read_tokens + cache_write_tokens > input_tokens:
            raise InputError("input_tokens must include cache_read_tokens and cache_write_tokens")
        if thinking_tokens > output_tokens:
            raise InputError("output_tokens must include thinking_tokens")
        if usd is not None:
            amount_of(usd, "usd")
        for name, amount in (sums or {}).items():
            amount_of(amount, name_of(name, "the name of a sum"))
        object.__setattr__(self, "model", None if model is None else name_of(model, "model"))
        object.__setattr__(self, "usd", usd)
        object.__setattr__(self, "sums", dict(sums or {}))

    def __hash__(self) -> int:
        # `sums` is left out, because a dict can't be hashed.
        return hash((self.input_tokens, self.output_tokens, self.model, self.usd))
