"""A model's call of a tool, on its way through a framework that may pause it.

A paused call has a request in the store, and an answer given in the framework becomes the answer to
that request. So the store decides who may approve, and an answer is good for one run of the tool.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from sayso._api.guard import Guard
from sayso._api.run import names, scope_name
from sayso._frameworks.conversation import Position, step_key
from sayso._gateway import (
    IO,
    Admitted,
    Answer,
    GuardedCall,
    Held,
    Invoke,
    Options,
    Outcome,
    Request,
    Run,
    StepKey,
    Tool,
    stored_form,
)
from sayso._gateway.event_loop import ASYNC
from sayso._gateway.pause import Pause
from sayso._model.call import MODEL, Call
from sayso._model.errors import Denied, InputError, NotAllowed, Refused, StoreError
from sayso._model.system import user_name
from sayso._model.values import decode, readable

T = TypeVar("T")


def run_of(guard: Guard, session: object = None, agent: object = None) -> Run:
    """The current `guard.run`, with the framework's own names for what it leaves out."""
    run = guard._current.get()
    session = run.scope.session or scope_name(session, "session")
    agent = run.scope.agent or scope_name(agent, "agent")
    return run.named(session=session, agent=agent)


def with_defaults(args: Mapping[str, Any], properties: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments as the tool will have them, given the `properties` of its JSON Schema."""
    defaults = {
        name: schema["default"]
        for name, schema in properties.items()
        if isinstance(schema, dict) and "default" in schema
    }
    return {**copy.deepcopy(defaults), **args}


def edit_note(args: Mapping[str, Any]) -> str:
    """What the model is told of an edit. Its own call, with the old arguments, stays in the conversation."""
    shown = json.dumps(readable(decode(stored_form(dict(args)))), ensure_ascii=False, default=str)
    return f"The approver changed this call's arguments to {shown}. The outcome is for those arguments."


@dataclass(frozen=True)
class Review:
    """What a person said in the framework. If it names nobody, it is from the run's own user."""

    approve: bool
    by: str | None = None
    roles: tuple[str, ...] = ()
    reason: str = ""
    #: Whether it is for other arguments than those that were asked about.
    edited: bool = False


class Paused(Exception):
    """The framework is to pause the call."""

    def __init__(self, held: Held) -> None:
        self.error, self.request = held


class ToolCall:
    """`label` is the model's id for the call, and `args` are as the model gave them."""

    #: The request that an earlier pause left, once `find` has looked.
    held: Request | None = None
    #: Why the review that was given doesn't count.
    objection: str | None = None
    #: Whether the framework is going on with a call that has been approved and counted already.
    repeated = False
    #: What makes this the same call after a crash, once `identify` has found that.
    step: StepKey | None = None
    #: The call as it was last submitted.
    guarded: GuardedCall

    def __init__(
        self, guard: Guard, run: Run, tool: str, args: Mapping[str, Any], label: str | None, io: IO = ASYNC
    ) -> None:
        self._gateway, self._io, self._run = guard._gateway, io, run
        #: The call as the model made it, and the model's id for it.
        self.asked, self.label = Call(tool, args, run.scope), label
        self.pause = Pause(self._gateway, io)
        #: The tool's name in the policy, which may say more than the model's name for it.
        self.tool = tool
        self._id: str | None = None
        #: Data about the outcome, which comes back with it if the call is served from the record.
        self.notes: dict[str, Any] = {}

    def identify(self, position: Position | None, asked: Mapping[str, Any] | None = None) -> None:
        """Make the call a step, so that it runs at most once. `asked` replaces the model's `args`."""
        if position is not None and self.label:
            # The pipeline meets the same fault, and deals with it.
            with suppress(InputError):
                call = self.asked if asked is None else self.asked.replace(args=asked)
                self.step = step_key(call, self.label, position)
                self.step.notes = self.notes

    async def has_started(self) -> bool:
        """Whether the call has run or may have, so that nobody need be asked about it again."""
        return self.step is not None and await self.submit().has_started()

    def options(self) -> Options:
        """The framework's pause takes the place of the terminal, unless the user chose the terminal."""
        return Options(
            self.label, self._id, terminal=False, pause=self.pause.key, repeated=self.repeated, step=self.step
        )

    def submit(self, args: Mapping[str, Any] | None = None, invoke: Invoke = dict) -> GuardedCall:
        """Hand the call to the gateway, with these arguments or else the model's."""
        args = self.asked.args if args is None else args
        tool = Tool("coroutine" if self._io.is_async else "function", takes_conversation=self.tool == MODEL)
        call, options = self.asked.replace(tool=self.tool, args=args), self.options()
        self.guarded = self._gateway.submit(call, tool, invoke, run=self._run, io=self._io, options=options)
        self._id = None
        return self.guarded

    async def find(self) -> Request | None:
        """Make this a call that pauses, and look for the request of an earlier pause."""
        self.held = await self.pause.find(self.asked, self.label)
        return self.held

    async def continued(self, place: str) -> dict[str, Any] | None:
        """The notes of a call that was suspended at `place`. It isn't asked about or counted again."""
        notes = await self.pause.take_suspended(place)
        self.repeated = notes is not None
        return notes

    async def run(self, args: Mapping[str, Any], invoke: Invoke) -> Any:
        """The tool's result. Raises Refused or Paused."""
        return self._admitted(await self.submit(args, invoke).run()).result

    async def trial(self, args: Mapping[str, Any]) -> None:
        """Raise what `run` would before the tool. If nothing is raised, nothing was spent."""
        self._id = self._admitted(await self.submit(args).trial()).id

    def _admitted(self, outcome: Outcome) -> Admitted:
        if isinstance(outcome, Admitted):
            return outcome
        raise Paused(outcome) if isinstance(outcome, Held) and self.pause.key else outcome.error

    def failed(self) -> None:
        """From inside `invoke`, where the framework has turned the tool's error into a result."""
        self.guarded.mark_failed("The tool reported an error")

    async def resume(self, review: Review | None, attempt: Callable[[], Awaitable[T]]) -> T:
        """Answer the held request with a review, and go on. `attempt` judges the call as it now is."""
        held = self.held
        if held is None:
            return await attempt()
        # An edited call may need no request, and must still meet the policy as it is now.
        await self._io.run(self._gateway.policy, True)
        is_rejected = held.status == "rejected" or (review is not None and not review.approve)
        if is_rejected and await self.has_started():
            # It ran as edited, before a crash. The model must not hear that it didn't.
            review = None
        else:
            await self.refuse_if_rejected()
        if (
            review is not None
            and not review.edited
            and await self._record(held, review)
            and not review.approve
        ):
            await self._refuse(held, self._who(review)[0], review.reason)
        try:
            try:
                result = await attempt()
            except Paused as paused:
                # Whoever edits a call approves it as edited, but not against a rule that they weren't shown.
                shown = all(rule in held.rules for rule in paused.request.rules)
                if not (review and review.edited and shown and await self._record(paused.request, review)):
                    raise
                result = await attempt()
        except Exception as error:
            if not isinstance(error, Paused) or error.request.id != held.id:
                await self._close(held, review)
            raise
        await self._close(held, review)
        return result

    async def _close(self, held: Request, review: Review | None) -> None:
        """End a request that its call has left behind. An edit turns down the arguments that it shows."""
        if review is not None and review.edited:
            answer = Answer(False, *self._who(review), "Replaced by a call with edited arguments.")
            with suppress(NotAllowed, StoreError):
                await self._io.finish(self._gateway.answer, held, answer)
        await self.pause.withdraw(held)

    async def refuse_if_rejected(self) -> None:
        """A rejection stands even if the policy has since come to allow the call."""
        held = self.held
        if held is not None and held.status == "rejected" and held.answer is not None:
            await self._refuse(held, held.answer["by"], held.answer["reason"])

    async def dropped(self, review: Review) -> None:
        """Close the request of a call that the framework has rejected by itself, and record that."""
        if (held := await self.find()) is not None:
            with suppress(Refused):
                await self.refuse_if_rejected()
                await self._record(held, review)
                await self._refuse(held, self._who(review)[0], review.reason)

    def _who(self, review: Review) -> tuple[str, tuple[str, ...]]:
        scope = self.asked.scope
        if review.by is None:
            return scope.user or user_name(), scope.roles
        return scope_name(review.by, "by") or "", names(review.roles, "roles")

    async def _record(self, request: Request, review: Review) -> bool:
        """Record the review as the request's answer, and say whether it counts."""
        answer = Answer(review.approve, *self._who(review), review.reason)
        try:
            try:
                await self._io.run(self._gateway.answer, request, answer)
            except NotAllowed as error:
                # Until the call has run, a no counts even after someone else's yes.
                if review.approve or (await self.pause.reread(request)).status == "pending":
                    self.objection = str(error)
                    return False
        except StoreError as error:
            raise Denied(f"The call was not run, because its answer can't be recorded: {error}") from error
        return True

    async def _refuse(self, request: Request, by: str, reason: str) -> None:
        await self.pause.withdraw(request)
        self.tool = request.tool
        (await self.submit(request.args).reject(request, by, reason)).unwrap()
