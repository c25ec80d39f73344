"""The stage that runs the user's own middleware around the tool."""

from __future__ import annotations

from typing import Any

from sayso._call.state import CallState, Next
from sayso._model.call import Call
from sayso._model.errors import Denied
from sayso._model.values import Encoder


async def middleware(state: CallState, next: Next) -> Any:
    layers = state.settings.middleware
    if not layers:
        return await next(state)
    entered = False

    async def enter(depth: int, call: Call) -> Any:
        nonlocal entered
        if call is not state.call or Encoder().encode(dict(call.args)) != state.arguments.encoded():
            raise Denied("Middleware changed the call after it was judged; change arguments in a rewrite")
        if depth < len(layers):
            return await layers[depth](call, lambda call=call: enter(depth + 1, call))
        if entered:
            raise Denied("Middleware called next twice, but a call is admitted for one run of its tool")
        entered = True
        return await next(state)

    return await enter(0, state.call)
