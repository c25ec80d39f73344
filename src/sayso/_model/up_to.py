"""The amounts in a call's arguments, and the bounds that a standing approval puts on them.

sayso doesn't know what a tool's arguments mean. So every number is an amount, unless its name says that it
identifies something. The items of a list add up, and a negative amount counts by its size.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any, Final, Literal, TypeAlias

from sayso._model.amounts import amount_of, read, write
from sayso._model.call import ARGUMENTS
from sayso._model.errors import InputError
from sayso._model.text import name_of, name_words, shorten

ANY: Final = "any"
#: What an approver says of amounts: the most for each argument, or that there is no bound.
UpTo: TypeAlias = Mapping[str, int | float | Decimal | str] | Literal["any"]

_IDENTIFIES = re.compile(r"(\b(ids?|code|zip|phone|port|page|offset|year|version)| number)$")
#: Under such a name, even a value that is no plain number is an amount, as "$80" or "all" is.
_NAMES_AN_AMOUNT = re.compile(r"\b(amount|price|total|cost|sum|fee|quantity|qty|cents)s?$")
_NUMBER = re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)(e[-+]?\d{1,4})?", re.IGNORECASE)


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(item, f"{path}.{name}" if path else str(name))
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            yield from _leaves(item, path)
    else:
        yield path, value


def _is_number(value: Any) -> bool:
    if isinstance(value, str):
        return _NUMBER.fullmatch(value.strip()) is not None
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _total(values: list[Any]) -> int | None:
    if not all(map(_is_number, values)):
        return None
    try:
        return sum(amount_of(Decimal(str(value)).copy_abs(), "") for value in values)
    except (InputError, ArithmeticError, ValueError):
        return None


def amounts_in(tool: str, args: Mapping[str, Any], named: Mapping[str, Any]) -> dict[str, int | None]:
    """Each amount by its dotted path, or None for one that can't be read. Those `named` always count."""
    leaves: dict[str, list[Any]] = {}
    for path, value in _leaves(args):
        leaves.setdefault(path, []).append(value)

    def is_amount(path: str, values: list[Any]) -> bool:
        given = [value for value in values if value is not None and not isinstance(value, bool)]
        # A built-in tool's numbers are such things as a time-out or a line to start at.
        if tool in ARGUMENTS or not given:
            return False
        words = name_words(path.rpartition(".")[2])
        return bool(_NAMES_AN_AMOUNT.search(words)) or (
            any(map(_is_number, given)) and not _IDENTIFIES.search(words)
        )

    return {path: _total(it) for path, it in leaves.items() if path in named or is_amount(path, it)}


def checked(given: UpTo, args: Mapping[str, Any]) -> dict[str, str] | str:
    """What an approver has said of a call with these arguments, as it is stored."""
    if given == ANY:
        return ANY
    if not isinstance(given, Mapping):
        raise InputError('up_to is "any", or gives the most for each argument, as in {"amount": 500}')
    found = {}
    for name, value in given.items():
        number = Decimal(value) if isinstance(value, str) and _is_number(value) else value
        found[name_of(name, "an argument's name")] = write(amount_of(number, f"the most for {name}"))
    # With a bound on a misspelt name, the approval would cover no call. A request may store no arguments.
    paths = dict(_leaves(args))
    if paths and (unknown := [name for name in found if name not in paths]):
        raise InputError(
            f"this call has no argument {unknown[0]!r} to bound; it has {shorten(', '.join(paths), 200)}"
        )
    return found


def bounds(tool: str, args: Mapping[str, Any], said: Mapping[str, str]) -> dict[str, int | None]:
    """The approved call's own amounts, except where its approver has said otherwise."""
    return amounts_in(tool, args, {}) | {name: read(text) for name, text in said.items()}


def is_within(most: Mapping[str, int | None], tool: str, args: Mapping[str, Any], same_tool: bool) -> bool:
    """Whether no amount of a later call may be larger. One that is left out may have a larger default."""
    found = amounts_in(tool, args, most)
    if same_tool and most.keys() - found.keys():
        return False
    return all(
        amount is not None and (bound := most.get(path, 0)) is not None and amount <= bound
        for path, amount in found.items()
    )
