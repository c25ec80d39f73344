"""The units that a limit can count. All that differs from one unit to another is in its row.

A new unit needs a row here and a key in `limits.LimitTable`. If it has a new `quantity`, mypy then points
to the two places that must handle it: what a call reserves, and what it is measured to have used.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

Quantity: TypeAlias = Literal[
    "calls", "sum", "tokens", "usd", "seconds", "bytes", "rate", "subagents", "depth"
]
_SUM = "sum:"
_LIKELY_OUTPUT = 4096


class Unit(NamedTuple):
    #: The key in a [[limit]] table, or "sum:" and an argument's path. Meters are stored under it.
    name: str
    quantity: Quantity
    #: How a limit's name says an amount.
    words: str
    #: The fields of a `Usage` that add up to it.
    token_kinds: tuple[str, ...] = ()
    #: Whether its true amount is known only once the call has run.
    measured: bool = False
    #: Whether calls to a model use it up.
    of_models: bool = False
    takes_estimate: bool = False
    takes_window: bool = True
    #: Whether a repeated step, which was counted the first time, uses it up again.
    counts_repeats: bool = True
    default_scope: str = "global"
    #: What a call is assumed to use at least, while nothing says how much it will.
    likely: int = 0
    #: For a part of a model's tokens that can't be foreseen, the whole that bounds it.
    part_of: Literal["input_tokens", "output_tokens"] | None = None

    @property
    def argument(self) -> str:
        """For a sum, the path of the argument that is added up."""
        return self.name.removeprefix(_SUM)

    @property
    def shown(self) -> str:
        """Its name in reports and on the command line."""
        return self.name.replace(":", ".", 1)


def _measured(name: str, quantity: Quantity, likely: int) -> Unit:
    words = "{} " + name.replace("_", " ")
    return Unit(name, quantity, words, measured=True, takes_estimate=True, likely=likely)


def _tokens(
    name: str,
    kinds: tuple[str, ...] = (),
    likely: int = 0,
    part_of: Literal["input_tokens", "output_tokens"] | None = None,
) -> Unit:
    unit = _measured(name, "tokens", likely)
    return unit._replace(token_kinds=kinds or (name,), of_models=True, part_of=part_of)


UNITS = {
    unit.name: unit
    for unit in (
        Unit("calls", "calls", "{} calls", counts_repeats=False),
        _tokens("tokens", ("input_tokens", "output_tokens"), likely=_LIKELY_OUTPUT),
        _tokens("input_tokens"),
        _tokens("output_tokens", likely=_LIKELY_OUTPUT),
        _tokens("cache_read_tokens", part_of="input_tokens"),
        _tokens("cache_write_tokens", part_of="input_tokens"),
        _tokens("thinking_tokens", likely=_LIKELY_OUTPUT, part_of="output_tokens"),
        # Its `likely` is in output tokens, which are priced for the call's model.
        _measured("usd", "usd", _LIKELY_OUTPUT)._replace(words="${}", of_models=True),
        _measured("seconds", "seconds", likely=5),
        _measured("bytes", "bytes", likely=64 * 1024),
        Unit("subagents", "subagents", "{} sub-agents"),
        Unit("depth", "depth", "{} levels of sub-agents", takes_window=False),
        Unit("sum", "sum", "{} in {argument}", takes_estimate=True, counts_repeats=False),
        Unit("rate", "rate", "{} calls", takes_window=False, default_scope="run"),
    )
}


def sum_of(argument: str) -> Unit:
    return UNITS["sum"]._replace(name=_SUM + argument)


def unit_named(name: str) -> Unit:
    """The unit of a stored `Unit.name`."""
    return sum_of(name.removeprefix(_SUM)) if name.startswith(_SUM) else UNITS[name]
