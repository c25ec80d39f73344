"""Secrets, as the pipeline sees them. The rest is imported only by a call that has to do with one.

sources.py      reading a listed secret's value, and setting one in the vault
resolving.py    from references to values, for those that may receive them
stage.py        around the tool: values go in, and never come out
masking.py      known values in results, errors and streams
fields.py       marked result fields; marks.py finds them in a return type
credentials.py  placeholders in headers
shown.py        events and refusals, masked as the record is
"""

from __future__ import annotations

from sayso._model.references import name_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next


def names_in(data: Any, found: list[str]) -> list[str]:
    """`found`, with the names of the references in encoded data."""
    for item in data.values() if type(data) is dict else data:
        kind = type(item)
        if kind is str:
            if item[-1:] == ">" and (name := name_in(item)) is not None and name not in found:
                found.append(name)
        elif kind is dict or kind is list:
            names_in(item, found)
    return found


def _wanted(flight: Flight) -> list[str]:
    """A tool that its host runs is given no value, so to it a reference is text."""
    tool = flight.tool
    return [] if tool.kind == "host" or tool.reports or tool.converses else names_in(flight.encoded(), [])


def _has_marks(flight: Flight) -> bool:
    return flight.tool.secrets is not None and bool(flight.tool.secrets())


async def vet(flight: Flight, next: Next) -> Any:
    """Nobody is asked, and nothing is spent, for a call that could not be given its secrets."""
    names = _wanted(flight)
    if names or _has_marks(flight) or (flight.policy.sections["secret"] and flight.tool.kind != "host"):
        from sayso._controls.secrets import stage

        await stage.vet(flight, names)
    return await next(flight)


async def supply(flight: Flight, next: Next) -> Any:
    names = _wanted(flight)
    if not (names or _has_marks(flight) or flight.policy.sections["secret"]):
        return await next(flight)
    from sayso._controls.secrets import stage

    return await stage.supply(flight, next, names)


def mask_beside(flight: Flight, value: Any) -> Any:
    """What a tool says beside its result, without the values that its result would lose."""
    if not (flight.secrets or flight.policy.sections["secret"]):
        return value
    from sayso._controls.secrets.masking import Hider

    return Hider(flight).result(value)
