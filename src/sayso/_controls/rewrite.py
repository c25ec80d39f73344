"""The user's functions that change arguments.

They run before the decision, so what is approved is what runs.
"""

from __future__ import annotations

from sayso._call.state import CallState
from sayso._model.errors import Denied, Refused
from sayso._model.values import plain


async def rewrite(state: CallState) -> None:
    for function in state.settings.rewrites:
        try:
            args = plain(await state.io.call(function, state.call))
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
            state.replace_call(state.call.replace(args=args))
