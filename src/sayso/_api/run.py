"""`with guard.run(...)`: on whose behalf the calls inside it are made."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar, Token
from typing import Any, Self

from sayso._call.io import async_io
from sayso._call.journal import Journal
from sayso._controls.origins import learning
from sayso._gateway import BLOCKING, IO, NO_RUN, Gateway, Run, complete
from sayso._model.call import Scope
from sayso._model.digest import new_id
from sayso._model.errors import InputError
from sayso._model.text import name_of
from sayso._model.values import is_a
from sayso._policy.patterns import check_pattern


def scope_name(value: object, what: str) -> str | None:
    if value is None:
        return None
    return name_of(str(value) if type(value) is int or is_a(value, "uuid", "UUID") else value, what)


def names(values: Iterable[str], what: str) -> tuple[str, ...]:
    if isinstance(values, str):
        raise InputError(f"{what} is a list; write [{values!r}]")
    return tuple(name_of(value, f"each of {what}") for value in values)


def scope_within(
    outer: Scope, given: dict[str, Any], roles: Iterable[str] | None, allow: Iterable[str]
) -> Scope:
    """The scope of a run inside `outer`. It inherits all but the allow list, and another user's roles."""
    own = {what: scope_name(value, what) for what, value in given.items()}
    merged = {what: getattr(outer, what) if value is None else value for what, value in own.items()}
    merged["run"] = own["run"] or new_id()
    if roles is None:
        roles = outer.roles if (merged["user"], merged["tenant"]) == (outer.user, outer.tenant) else ()
    patterns = names(allow, "allow")
    for pattern in patterns:
        check_pattern(pattern)
    return Scope(**merged, roles=names(roles, "roles"), allow=patterns)


class RunContext:
    """A context manager, sync or async. `id` is the run's id, and `scope` all that it stands for."""

    def __init__(self, gateway: Gateway, current: ContextVar[Run], run: Run, replay: bool) -> None:
        self._gateway = gateway
        self._current = current
        self._run = run
        self._tokens: list[Token[Run]] = []
        self._replay = replay
        self.scope = run.scope
        self.id = run.scope.run or ""

    def _open_journal(self) -> None:
        journal = self._run.journal
        if journal is None or journal.run != self.id or not journal.enter_again():
            self._run.journal = Journal(self._gateway.settings.database, self.id)

    async def _keep_prompt(self, io: IO) -> None:
        """Keep it even if the policy has no origins, so that `sayso backtest` can try some."""
        try:
            await learning.from_user(self._gateway.settings, self._run, [self._run.prompt], io, None)
        except BaseException:
            # No exit will follow.
            await io.finish(self._leave_journal)
            raise

    def __enter__(self) -> Self:
        if self._replay:
            self._open_journal()
        if self._run.prompt:
            complete(self._keep_prompt(BLOCKING))
        self._tokens.append(self._current.set(self._run))
        return self

    def __exit__(self, *error: object) -> None:
        self._step_out()
        self._leave_journal()

    def _leave_journal(self) -> None:
        if self._replay and self._run.journal is not None:
            self._run.journal.leave()

    def _step_out(self) -> None:
        token = self._tokens.pop()
        try:
            self._current.reset(token)
        except ValueError:
            # The run is left in another context than it was entered in, as web frameworks' dependencies are.
            self._current.set(self._run.parent or NO_RUN)

    async def __aenter__(self) -> Self:
        if self._replay:
            opened: list[None] = []
            try:
                await async_io().run(lambda: opened.append(self._open_journal()))
            except BaseException:
                # Cancelled while the run was being taken, and no exit will follow.
                if opened:
                    await async_io().finish(self._leave_journal)
                raise
        if self._run.prompt:
            await self._keep_prompt(async_io())
        self._tokens.append(self._current.set(self._run))
        return self

    async def __aexit__(self, *error: object) -> None:
        self._step_out()
        if self._replay:
            await async_io().finish(self._leave_journal)
