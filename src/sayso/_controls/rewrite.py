"""Users' changes to arguments. They come before the decision, so what is approved is what runs."""

from __future__ import annotations

from sayso._model.errors import Denied, Refused
from sayso._model.values import plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next


async def rewrite(flight: Flight, next: Next) -> Any:
    await apply_rewrites(flight)
    return await next(flight)


async def apply_rewrites(flight: Flight) -> None:
    for function in flight.settings.rewrites:
        try:
            args = plain(await flight.io.call(function, flight.call))
            if args is not None and type(args) is not dict:
                raise TypeError("a rewrite returns the new arguments as a mapping, or None")
        except Refused:
            raise
        except Exception as error:
            name = getattr(function, "__name__", type(function).__name__)
            raise Denied(
                f"Policy error: the rewrite {name} raised {type(error).__name__}: {error}"
            ) from error
        if args is not None:
            flight.change(flight.call.replace(args=args))
