"""What the ways in need in order to wait on an event loop."""

from __future__ import annotations

import asyncio
from typing import Any

from sayso._call.async_io import ASYNC, InlineIO
from sayso._call.io import IO
from sayso._call.pooled_io import POOLED, run_in_pool
from sayso._controls.approval.answers import Prompt
from sayso._gateway.gateway import Gateway

__all__ = ["ASYNC", "POOLED", "io_for_own_loop", "prompt_of", "run_in_pool"]


def io_for_own_loop(gateway: Gateway) -> IO:
    """The quickest way to wait on an event loop that runs no code of the user's."""
    database = gateway.settings.database
    return InlineIO(database) if database.local else ASYNC


def prompt_of(reply: asyncio.Future[Any]) -> Prompt:
    """A prompt for `GuardedCall.wait_for_answer`, which has been replied to once the future is done."""

    async def has_replied(seconds: float) -> bool:
        done, _ = await asyncio.wait([reply], timeout=seconds)
        return bool(done)

    return has_replied
