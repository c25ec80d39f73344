"""The one way to wait for an answer, and the one way to record it."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias

from sayso._call.state import CallState
from sayso._controls import halt, notices
from sayso._controls.approval import coverage
from sayso._model.errors import Denied
from sayso._model.up_to import UpTo
from sayso._policy.policy import Policy
from sayso._scan.record import mask_text
from sayso._store import requests
from sayso._store.database import Database
from sayso._store.requests import Request

#: A question that is open before a person. It waits up to some seconds, and says whether they have replied.
Prompt: TypeAlias = Callable[[float], Awaitable[bool]]


class Answer(NamedTuple):
    """What a person says to a request. `always` and `pattern` make it a standing approval."""

    approve: bool
    by: str
    roles: tuple[str, ...] = ()
    reason: str = ""
    always: str | None = None
    pattern: str | None = None
    up_to: UpTo | None = None


def record(
    database: Database, request_id: str, answer: Answer, policy_of: Callable[[Request], Policy | None]
) -> Request:
    """Store an answer, and send the notices of the policy that `policy_of` gives. This blocks.

    Raises NotAllowed if this person may not answer, or if someone else was first.
    """
    masked = answer._replace(reason=mask_text(answer.reason))
    request = database.write(requests.answer, request_id, *masked)
    policy, decided = policy_of(request), [request]
    if answer.always:
        decided += coverage.release(database, policy, request, answer.always, answer.pattern, answer.up_to)
    if policy is not None:
        for each in decided:
            notices.send(database, policy, "decided", each)
    return request


async def wait(state: CallState, request_id: str, prompt: Prompt | None = None) -> Request:
    """Wait until the request is decided, by any route, and return it. Raises Halted if a halt comes.

    A `prompt` keeps the wait going until its person replies. Without one, the wait ends at the call's
    deadline. In both cases the request may still be pending.
    """
    approval, database, delay = state.approval, state.database, 0.02
    if prompt is None and approval.deadline is None:
        seconds = state.settings.wait if state.options.wait is None else state.options.wait
        approval.deadline = time.monotonic() + seconds
    while True:
        request: Request = await state.io.run(database.read, requests.get, request_id)
        if request.status != "pending":
            return request
        if prompt is not None:
            if await prompt(halt.INTERVAL):
                return request
        elif (left := (approval.deadline or 0) - time.monotonic()) > 0:
            await state.io.pause(database, min(left, delay))
            delay = min(delay * 1.5, halt.INTERVAL)
        else:
            return request
        await halt.look(state)


def rejection(state: CallState, by: str, reason: str) -> Denied:
    """The refusal of a call that a person has rejected."""
    state.notes["rejected_by"] = by
    return Denied(requests.rejection_text(by, reason), state.decision)
