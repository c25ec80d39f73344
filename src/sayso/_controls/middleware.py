"""Users' own layers around the tool."""

from __future__ import annotations

from sayso._model.errors import Denied
from sayso._model.values import Encoder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight, Next
    from sayso._model.call import Call


async def middleware(flight: Flight, next: Next) -> Any:
    layers = flight.settings.middleware
    if not layers:
        return await next(flight)
    entered = False

    async def enter(depth: int, call: Call) -> Any:
        nonlocal entered
        if call is not flight.call or Encoder().encode(dict(call.args)) != flight.encoded():
            raise Denied("Middleware changed the call after it was judged; change arguments in a rewrite")
        if depth < len(layers):
            return await layers[depth](call, lambda call=call: enter(depth + 1, call))
        if entered:
            raise Denied("Middleware called next twice, but a call is admitted for one run of its tool")
        entered = True
        return await next(flight)

    return await enter(0, flight.call)
