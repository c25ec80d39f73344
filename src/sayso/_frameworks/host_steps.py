"""The steps of calls that a client runs by itself, from their first hook until the model has heard back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from sayso._frameworks.calls import ToolCall
from sayso._frameworks.conversation import host_step_key
from sayso._gateway import StepKey
from sayso._gateway.event_loop import ASYNC
from sayso._model.errors import InputError


class _Open(NamedTuple):
    thread: str
    label: str
    key: StepKey


class OpenSteps:
    """`resumed` says whether the client goes on with an earlier conversation."""

    def __init__(self, *, resumed: bool) -> None:
        self._resumed = resumed
        #: By the name of each step's own journal.
        self._open: dict[str, _Open] = {}
        #: The ids of those whose outcome the client has reported, but may not have saved yet.
        self._reported: set[str | None] = set()

    async def open(self, call: ToolCall, session: str, subagent: str | None) -> StepKey | None:
        """Make the call a step. The agent has gone on, so it has saved what it reported before."""
        thread = _thread(session, subagent)
        await self._close(lambda step: step.thread == thread and step.label in self._reported)
        if call.label:
            keys = (host_step_key(call.asked, call.label, thread, n, resumed=self._resumed) for n in count())
            # The pipeline meets the same fault, and deals with it.
            with suppress(InputError):
                call.step = key = next(key for key in keys if key.own_run not in self._open)
                self._open[key.own_run] = _Open(thread, call.label, key)
        return call.step

    def forget_unless_admitted(self, key: StepKey | None) -> None:
        if key is not None and key.close is None:
            self._open.pop(key.own_run, None)

    def mark_reported(self, label: str | None) -> None:
        if any(step.label == label for step in self._open.values()):
            self._reported.add(label)

    async def close_call(self, label: str | None) -> None:
        """The client will not run this call."""
        await self._close(lambda step: step.label == label)

    async def close_thread(self, session: str, subagent: str | None) -> None:
        """The agent has ended its turn, so the client has declined any call that it has not reported."""
        await self._close(lambda step: step.thread == _thread(session, subagent))

    async def _close(self, is_over: Callable[[_Open], bool]) -> None:
        for name, step in [it for it in self._open.items() if is_over(it[1])]:
            self._reported.discard(step.label)
            if (close := step.key.close) is not None:
                step.key.close = None
                try:
                    await ASYNC.run(close, True)
                finally:
                    self._open.pop(name, None)

    def abandon(self) -> None:
        """The client is gone, so the calls that it has not reported are in doubt."""
        while self._open:
            if (close := self._open.popitem()[1].key.close) is not None:
                close(False)


def _thread(session: str, subagent: str | None) -> str:
    return f"{session} {subagent or ''}"
