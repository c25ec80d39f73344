"""One shape for an agent with a scripted model, on each framework that pauses and resumes."""

import asyncio
import os
import signal
import traceback
import warnings
from typing import NamedTuple

#: In place of an answer: resume with whatever the store says.
QUEUE = None


class Say(NamedTuple):
    """An answer given in the framework."""

    approve: bool = True
    by: str | None = None
    roles: tuple = ()
    reason: str = ""
    args: dict | None = None


class Driver:
    """Each of `turns` is a list of calls, pairs of a tool and its arguments, with the ids c0, c1 and so on.

    The model then says `reply`, a list of pieces, and each of its turns uses 10 + 5 tokens. The agent is
    built anew for each resume, as another process would.
    """

    reply = ("done",)
    streams = False
    max_tokens = None
    instructions = "Be brief."

    def __init__(self, guard, tools, *turns):
        self.guard, self.tools = guard, tools
        labels = (f"c{number}" for number in range(1000))
        self.turns = [[(next(labels), *call) for call in turn] for turn in turns]
        #: The request of each paused call, and what the model was told of each call, by the call's id.
        self.paused, self.shown = {}, {}
        #: The ids of the results that were marked as errors, in frameworks that have such a mark.
        self.errors = set()
        #: All that the model was sent, the text that was streamed, and the final text.
        self.heard, self.streamed, self.output = [], [], None
        self.pieces_made = 0

    def next_turn(self, heard):
        """The calls to make now, or None for the reply."""
        self.heard.append(repr(heard))
        return next((turn for turn in self.turns if turn[0][0] not in self.shown), None)

    def pieces(self):
        for piece in self.reply:
            self.pieces_made += 1
            yield piece

    def start(self, prompt="go"):
        asyncio.run(self._start(prompt))
        return self

    def resume(self, **answers):
        """Paused calls that aren't named are left to the store."""
        asyncio.run(self._resume(answers))
        return self


class Death:
    """Kills a process after a tool's effect: before that is recorded ("during"), or just "after"."""

    def __init__(self):
        self._moment = None
        #: For `Guard`.
        self.options = {"middleware": [self._middleware], "listeners": [self._listener]}

    def _strike(self, moment, call):
        if moment == self._moment and call.tool != "model":
            os.killpg(0, signal.SIGKILL)

    async def _middleware(self, call, next):
        result = await next(call)
        self._strike("during", call)
        return result

    def _listener(self, event):
        if event.kind == "ended":
            self._strike("after", event.call)

    def kill(self, moment, work):
        """Do `work` in a process that dies at that moment. This one keeps what was saved before."""
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            try:
                os.setsid()
                self._moment = moment
                work()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
