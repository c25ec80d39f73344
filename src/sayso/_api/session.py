"""`with guard.session(...)`: an agent's task, from its first message to its verified end."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Literal, TypeAlias

from sayso._api.run import scope_name
from sayso._api.session_operations import SessionOperations, run_of
from sayso._call.io import async_io
from sayso._gateway import BLOCKING, IO, Gateway, Run, complete
from sayso._model.digest import new_id
from sayso._model.errors import InputError

Role: TypeAlias = Literal["user", "assistant", "tool", "system"]


class _Entered:
    def __init__(self, operations: SessionOperations) -> None:
        self._operations = operations
        self.id = operations.id

    @property
    def status(self) -> str:
        """One of "open", "complete", "verify_failed", "aborted" and "max_steps"."""
        return self._operations.status


class Session(_Entered):
    """What `with guard.session(...)` gives. Leaving the block doesn't end it, so it can be resumed."""

    def steps(self) -> Iterator[int]:
        """Step numbers, for as long as the session is open. Past the cap it ends as "max_steps"."""
        while (step := complete(self._operations.next_step())) is not None:
            yield step

    def add_message(self, role: Role, content: object) -> None:
        """`content` is text or data. It is masked in the store."""
        complete(self._operations.add_message(role, content))

    def add_observation(self, content: object) -> None:
        """Keep something that the agent found out, apart from the conversation."""
        complete(self._operations.add_observation(content))

    def messages(self) -> list[dict[str, Any]]:
        """Each message's `role` and `content`, as stored, oldest first."""
        return list(complete(self._operations.messages()))

    def observations(self) -> list[Any]:
        """The observations, as stored, oldest first."""
        return list(complete(self._operations.observations()))

    def finish(self, final_text: str = "") -> str | None:
        """Verify the work and end the session, unless a repair is due: then return what failed.

        That report is also added as a user message. If the verification command is refused, the
        refusal is raised and the session stays open.
        """
        report: str | None = complete(self._operations.finish(final_text))
        return report

    def abort(self, reason: str = "") -> None:
        """End the session unverified, with `reason` as its final text."""
        complete(self._operations.abort(reason))


class AsyncSession(_Entered):
    """What `async with guard.session(...)` gives: a Session whose methods never block the event loop."""

    async def steps(self) -> AsyncIterator[int]:
        """As `Session.steps`, for `async for`."""
        while (step := await self._operations.next_step()) is not None:
            yield step

    async def add_message(self, role: Role, content: object) -> None:
        """As `Session.add_message`."""
        await self._operations.add_message(role, content)

    async def add_observation(self, content: object) -> None:
        """As `Session.add_observation`."""
        await self._operations.add_observation(content)

    async def messages(self) -> list[dict[str, Any]]:
        """As `Session.messages`."""
        return await self._operations.messages()

    async def observations(self) -> list[Any]:
        """As `Session.observations`."""
        return await self._operations.observations()

    async def finish(self, final_text: str = "") -> str | None:
        """As `Session.finish`."""
        return await self._operations.finish(final_text)

    async def abort(self, reason: str = "") -> None:
        """As `Session.abort`."""
        await self._operations.abort(reason)


class SessionContext:
    """A context manager, sync or async."""

    def __init__(
        self,
        gateway: Gateway,
        current: ContextVar[Run],
        id: str | None,
        terms: Mapping[str, Any],
        timeout: float,
    ) -> None:
        if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
            raise InputError(f"verify_timeout is a number of seconds above 0, not {timeout!r}")
        self._gateway = gateway
        self._current = current
        self._id = scope_name(id, "session") or new_id()
        self._terms = terms
        self._timeout = timeout
        self._entered: list[tuple[SessionOperations, Run]] = []

    async def _enter(self, io: IO) -> SessionOperations:
        operations = SessionOperations(
            self._gateway, run_of(self._id, self._current), io, self._terms, self._timeout
        )
        await operations.enter()
        self._entered.append((operations, self._current.get()))
        self._current.set(operations.run)
        return operations

    async def _leave(self, error: BaseException | None) -> None:
        operations, outer = self._entered.pop()
        self._current.set(outer)
        if error is None:
            await operations.complete_step()

    def __enter__(self) -> Session:
        return Session(complete(self._enter(BLOCKING)))

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        complete(self._leave(error))

    async def __aenter__(self) -> AsyncSession:
        return AsyncSession(await self._enter(async_io()))

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await self._leave(error)
