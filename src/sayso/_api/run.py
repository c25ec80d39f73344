"""`with guard.run(...)`: on whose behalf the calls inside it are made."""

from __future__ import annotations

from sayso._call.settings import NO_RUN, Run
from sayso._model.call import Scope
from sayso._model.digest import new_id
from sayso._model.errors import InputError
from sayso._model.text import name_of
from sayso._model.values import is_a

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from contextvars import ContextVar, Token
    from typing import Any, Self

    from sayso._call.settings import Settings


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
    """A run inherits what it doesn't give, but for the allow list, and for another user's roles."""
    own = {what: scope_name(value, what) for what, value in given.items()}
    merged = {what: getattr(outer, what) if value is None else value for what, value in own.items()}
    merged["run"] = own["run"] or new_id()
    if roles is None:
        roles = outer.roles if (merged["user"], merged["tenant"]) == (outer.user, outer.tenant) else ()
    patterns = names(allow, "allow")
    for pattern in patterns:
        from sayso._policy.patterns import check_pattern

        check_pattern(pattern)
    return Scope(**merged, roles=names(roles, "roles"), allow=patterns)


class RunContext:
    """A context manager, sync or async. `id` is the run's id, and `scope` all that it stands for."""

    def __init__(
        self, settings: Settings, current: ContextVar[Run], scope: Scope, replay: bool = False
    ) -> None:
        outer = current.get()
        self._settings = settings
        self._current = current
        self._run = Run(scope, None if outer is NO_RUN else outer)
        self._tokens: list[Token[Run]] = []
        self._replay = replay
        self.scope = scope
        self.id = scope.run or ""

    def _hold(self) -> None:
        from sayso._controls.replay.journal import Journal

        held = self._run.journal
        if held is None or held.run != self.id or not held.enter_again():
            self._run.journal = Journal(self._settings.database, self.id)

    def __enter__(self) -> Self:
        if self._replay:
            self._hold()
        self._tokens.append(self._current.set(self._run))
        return self

    def __exit__(self, *error: object) -> None:
        self._step_out()
        self._let_go()

    def _let_go(self) -> None:
        if self._replay and self._run.journal is not None:
            self._run.journal.leave()

    def _step_out(self) -> None:
        token = self._tokens.pop()
        try:
            self._current.reset(token)
        except ValueError:
            # Left in another context than it was entered in, as web frameworks' dependencies are.
            self._current.set(self._run.parent or NO_RUN)

    async def __aenter__(self) -> Self:
        if self._replay:
            from sayso._call.async_io import LOOPING

            held: list[None] = []
            try:
                await LOOPING.run(lambda: held.append(self._hold()))
            except BaseException:
                # Cancelled while the run was being taken, and no exit will follow.
                if held:
                    await LOOPING.run(self._let_go)
                raise
        self._tokens.append(self._current.set(self._run))
        return self

    async def __aexit__(self, *error: object) -> None:
        self._step_out()
        if self._replay:
            from sayso._call.async_io import LOOPING

            await LOOPING.run(self._let_go)
