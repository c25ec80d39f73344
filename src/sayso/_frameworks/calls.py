"""A model's call of a tool, on its way through a framework that may pause it.

A paused call has a request in the store, and an answer given in the framework becomes the answer to
that request. So the store decides who may approve, and an answer is good for one run of the tool.
"""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from sayso._api.guard import Guard
from sayso._api.run import names, scope_name
from sayso._call.async_io import LOOPING
from sayso._call.io import IO
from sayso._call.settings import Run, Settings, Tool
from sayso._call.state import Flight
from sayso._controls import halt
from sayso._controls.approval import rejection
from sayso._model.call import MODEL, Call
from sayso._model.digest import digest, new_id
from sayso._model.errors import ApprovalRequired, Denied, InputError, NotAllowed, Refused, StoreError
from sayso._model.event import Event
from sayso._model.system import user_name
from sayso._pipeline import order
from sayso._scan.record import mask_text
from sayso._store import record, requests
from sayso._store.database import Transaction
from sayso._store.requests import Request
from sayso._text.jsontext import canonical

T = TypeVar("T")


def settings_of(guard: Guard) -> Settings:
    """A copy for one call. The framework's pause takes the place of the terminal, unless that was chosen."""
    settings = copy.copy(guard._settings)
    settings.approver = settings.approver or "queue"
    return settings


def run_of(guard: Guard, session: object = None, agent: object = None) -> Run:
    """The current `guard.run`, with the framework's own names for what it leaves out."""
    run = copy.copy(guard._current.get())
    run.scope = run.scope.replace(
        session=run.scope.session or scope_name(session, "session"),
        agent=run.scope.agent or scope_name(agent, "agent"),
    )
    return run


def with_defaults(args: Mapping[str, Any], properties: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments as the tool will have them, given the `properties` of its JSON Schema."""
    defaults = {
        name: schema["default"]
        for name, schema in properties.items()
        if isinstance(schema, dict) and "default" in schema
    }
    return {**copy.deepcopy(defaults), **args}


@dataclass(frozen=True)
class Answer:
    """What a person said in the framework. One that names nobody is that of the run's own user."""

    approve: bool
    by: str | None = None
    roles: tuple[str, ...] = ()
    reason: str = ""
    #: Whether it is for other arguments than those that were asked about.
    edited: bool = False


class Paused(Exception):
    """The framework is to pause the call, which waits as `request`."""

    def __init__(self, request: Request) -> None:
        self.request = request


class ToolCall:
    """`label` is the model's id for the call, and `args` are as the model gave them."""

    #: The request that an earlier pause left, once `find` has looked.
    held: Request | None = None
    #: Why the answer that was given doesn't count.
    objection: str | None = None
    #: Whether the framework is going on with a call that has been approved and counted already.
    repeated = False
    flight: Flight

    def __init__(
        self, guard: Guard, run: Run, tool: str, args: Mapping[str, Any], label: str | None, io: IO = LOOPING
    ) -> None:
        self.settings, self.io, self._run, self._label = settings_of(guard), io, run, label
        self._call = Call(tool, args, run.scope)
        #: The tool's name in the policy, which may say more than the model's name for it.
        self.tool = tool
        self._id: str | None = None

    def _board(self, args: Mapping[str, Any], tool: Tool | None = None) -> Flight:
        if tool is None:
            tool = Tool("coroutine", dict)
            tool.converses = self.tool == MODEL
        call = self._call.replace(tool=self.tool, args=args)
        self.flight = Flight(self.settings, tool, call, self._run, self.io)
        self.flight.label, self.flight.repeated = self._label, self.repeated
        return self.flight

    async def find(self) -> Request | None:
        """Make this a call that pauses, and look for the request of an earlier pause."""

        def look() -> Request | None:
            scope = self._call.scope
            whose = (scope.session, scope.agent, scope.user, scope.tenant)
            asked = Flight(self.settings, Tool("host", dict), self._call)
            self.settings.pause = asked.digest("pause", self._label, *whose)
            return self.settings.database.read(requests.paused, self.settings.pause)

        try:
            self.held = await self.io.run(look)
        except (InputError, StoreError):
            self.settings.pause = ""  # The pipeline meets the same fault, and deals with it.
        return self.held

    async def suspend(self, place: str, state: dict[str, Any]) -> None:
        """The running tool has been interrupted at `place`, and the framework will start it again."""
        try:
            note = (self.settings.database.write, record.open_call, new_id(), self._at(place), state)
            await self.io.run(*note)
        except StoreError:
            pass  # It will then count as a new call.

    async def continued(self, place: str) -> dict[str, Any] | None:
        """The state of a suspended call, for one caller only. It isn't asked about or counted again."""

        def take(tx: Transaction) -> dict[str, Any] | None:
            found = record.find_open_call(tx, self._at(place))
            return found[2] if found and record.close_call(tx, found[0]) else None

        def look() -> dict[str, Any] | None:
            database = self.settings.database
            return database.write(take) if database.read(record.find_open_call, self._at(place)) else None

        try:
            state = await self.io.run(look)
        except StoreError:
            return None
        self.repeated = state is not None
        return state

    def _at(self, place: str) -> str:
        return digest(canonical([self.settings.pause, place]))

    async def run(self, args: Mapping[str, Any], invoke: Callable[[Mapping[str, Any]], Any]) -> Any:
        """The tool's result, or Refused, or Paused."""
        flight = self._board(args, Tool("coroutine" if self.io.looping else "function", invoke))
        if self._id is not None:
            flight.id, self._id = self._id, None
        return await self._pausing(order.whole_call(flight))

    async def trial(self, args: Mapping[str, Any]) -> None:
        """Raise what `run` would before the tool. If nothing is raised, nothing was spent."""
        listeners, unsaid = self.settings.listeners, []

        def tell_if_stopped(event: Event) -> None:
            # Otherwise `run` follows, and listeners would hear of one decision twice.
            unsaid.append(event)
            if event.kind in ("held", "refused"):
                self.settings.listeners = listeners
                for one in unsaid:
                    self.flight.tell(one.kind, **one.detail)

        self.settings.listeners = (tell_if_stopped,)
        try:
            await self._pausing(order.trial(self._board(args)))
        finally:
            self.settings.listeners = listeners
        self._id = self.flight.id

    async def _pausing(self, chain: Awaitable[T]) -> T:
        try:
            return await chain
        except ApprovalRequired as waiting:
            # Once admitted, the error is that of a call inside the tool, which a resume would repeat.
            if self.flight.admitted or not self.settings.pause:
                raise
            raise Paused(await self.request(waiting.id)) from None

    async def request(self, request_id: str) -> Request:
        return await self.io.run(self.settings.database.read, requests.get, request_id)

    async def halted(self) -> bool:
        try:
            await halt.look(self._board(self._call.args))
        except Refused:
            return True
        return False

    def failed(self, error: str = "The tool reported an error") -> None:
        """From inside `invoke`, where the framework has turned the tool's error into a result."""
        self.flight.ending["error"] = error

    async def resume(self, answer: Answer | None, attempt: Callable[[], Awaitable[T]]) -> T:
        """Put an answer to the held request, and go on. `attempt` judges the call as it now is."""
        held = self.held
        if held is None:
            return await attempt()
        await self.refuse_if_rejected()
        if answer is not None and not answer.edited and await self._put(held, answer) and not answer.approve:
            await self._refuse(held, self._who(answer)[0], mask_text(answer.reason))
        try:
            try:
                result = await attempt()
            except Paused as paused:
                # Whoever edits a call approves it as edited, but not against a rule that they weren't shown.
                shown = all(rule in held.rules for rule in paused.request.rules)
                if not (answer and answer.edited and shown and await self._put(paused.request, answer)):
                    raise
                result = await attempt()
        except Exception as error:
            if not isinstance(error, Paused) or error.request.id != held.id:
                await self.withdraw(held)
            raise
        await self.withdraw(held)
        return result

    async def refuse_if_rejected(self) -> None:
        """A rejection holds even if the policy has since come to allow the call."""
        held = self.held
        if held is not None and held.status == "rejected" and held.answer is not None:
            await self._refuse(held, held.answer["by"], held.answer["reason"])

    async def dropped(self, answer: Answer) -> None:
        """The framework has rejected the call by itself. Close its request, and record that."""
        if (held := await self.find()) is not None:
            try:
                await self.refuse_if_rejected()
                await self._put(held, answer)
                await self._refuse(held, self._who(answer)[0], mask_text(answer.reason))
            except Refused:
                pass

    async def withdraw(self, request: Request) -> None:
        try:
            await self.io.run(self.settings.database.write, requests.withdraw, request.id)
        except StoreError:
            pass  # It expires, and the call's own outcome matters more.

    def _who(self, answer: Answer) -> tuple[str, tuple[str, ...]]:
        scope = self._call.scope
        if answer.by is None:
            return scope.user or user_name(), scope.roles
        return scope_name(answer.by, "by") or "", names(answer.roles, "roles")

    async def _put(self, request: Request, answer: Answer) -> bool:
        """Whether the answer counts. Until the call has run, a no counts even after a yes."""
        who = self._who(answer)

        def put(tx: Transaction) -> None:
            if answer.approve or requests.get(tx, request.id).status == "pending":
                requests.answer(tx, request.id, answer.approve, *who, mask_text(answer.reason))

        try:
            await self.io.run(self.settings.database.write, put)
        except NotAllowed as error:
            self.objection = str(error)
            return False
        except StoreError as error:
            raise Denied(f"The call was not run, because its answer can't be recorded: {error}") from error
        return True

    async def _refuse(self, request: Request, by: str, reason: str) -> None:
        await self.withdraw(request)
        self.tool = request.tool
        flight = self._board(request.args)
        flight.request = request.id
        await order.refuse(flight, rejection(flight, by, reason))
