"""What a session does, written once for sync and async callers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

from sayso._controls.sessions import state
from sayso._gateway import CONFINING, IO, NO_RUN, Gateway, Run, Tool
from sayso._model.call import Call
from sayso._model.digest import new_id
from sayso._model.errors import ApprovalRequired, InputError, Refused
from sayso._run.command import Verification
from sayso._store import sessions

T = TypeVar("T")


def run_of(session: str, current: ContextVar[Run]) -> Run:
    """A session joins the run that it is entered in. Inside another session, it is a run within that one."""
    outer = current.get()
    if outer is not NO_RUN and outer.scope.session in (None, session):
        return outer.named(session=session)
    scope = outer.scope.replace(run=new_id(), session=session, allow=())
    return outer.child(scope)


class SessionOperations:
    """One entry into a session."""

    status = "open"

    def __init__(self, gateway: Gateway, run: Run, io: IO, given: Mapping[str, Any], timeout: float) -> None:
        self.id = run.scope.session or ""
        self.run = run
        self._gateway = gateway
        self._io = io
        self._given = given
        self._timeout = timeout
        self._terms: Mapping[str, Any] = {}
        #: The step that has started here, and not completed.
        self._step: int | None = None

    async def _write(self, work: Callable[..., T], *args: Any) -> T:
        return await self._io.run(self._gateway.settings.database.write, work, self.run.scope, *args)

    async def enter(self) -> None:
        terms = await self._io.run(state.checked_terms, self._given)
        self.status, self._terms = await self._write(state.enter, terms)
        # The run's prompt is kept in the session too, which may be resumed in another run.
        task = self._given.get("task") or self._terms.get("task")
        await self._gateway.hear(self.run, [self.run.prompt, task], self._io)

    async def add_message(self, role: str, content: object) -> None:
        if role not in state.ROLES:
            raise InputError(f"role is one of {', '.join(state.ROLES)}, not {role!r:.60}")
        stored = await self._io.run(state.content, content, "a message")
        await self._write(state.add, "message", {"role": role, "content": stored})
        # Programs pass the report of a failed verification on as the user's, but it is a command's output.
        if role == "user" and not (isinstance(content, str) and state.is_report(content)):
            await self._gateway.hear(self.run, [content], self._io)

    async def add_observation(self, content: object) -> None:
        stored = await self._io.run(state.content, content, "an observation")
        await self._write(state.add, "observation", {"content": stored})

    async def messages(self) -> list[dict[str, Any]]:
        return await self._io.run(sessions.messages, self._gateway.settings.database, self.id)

    async def observations(self) -> list[Any]:
        return await self._io.run(sessions.observations, self._gateway.settings.database, self.id)

    async def next_step(self) -> int | None:
        done, self._step = self._step, None
        self.status, self._step = await self._write(state.next_step, done, self._terms.get("max_steps"))
        return self._step

    async def complete_step(self) -> None:
        done, self._step = self._step, None
        if done is not None:
            await self._write(state.complete_step, done)

    async def abort(self, reason: str) -> None:
        stored = await self._io.run(state.text, reason, "reason")
        await self.complete_step()
        self.status = await self._write(state.end, "aborted", stored)

    async def finish(self, final_text: str) -> str | None:
        final = await self._io.run(state.text, final_text, "final_text")
        await self.complete_step()
        shown = self._terms.get("verify")
        if shown is None:
            self.status = await self._write(state.end, "complete", final)
            return None
        await self._write(state.add, "verification_attempted", {"command": shown})
        verification = Verification(self._timeout)
        try:
            output = await self._verify(verification, self._given["verify"] or shown)
        except Refused as refusal:
            # No repair could mend this, so none is spent, and the session stays open.
            kind = "held" if isinstance(refusal, ApprovalRequired) else "refused"
            await self._write(state.add, "verification_failed", {"exit_code": None, "kind": kind})
            raise
        if verification.exit_code == 0:
            self.status = await self._write(state.verified, final)
            return None
        report = f"{state.REPORT_OPENING}{shown}` {verification}.\n{output}".rstrip()
        failure = {"exit_code": verification.exit_code, "kind": verification.kind}
        self.status = await self._write(
            state.not_verified, failure, report, final, self._terms["max_repairs"]
        )
        return report if self.status == "open" else None

    async def _verify(self, verification: Verification, command: str) -> object:
        """The command's output, as the controls let it through."""
        call = Call("shell", {"command": command}, self.run.scope, cwd=self._terms["cwd"])
        # It is never replayed, since a recorded outcome says nothing of the work as it is now.
        run = replace(self.run, journal=None)
        guarded = self._gateway.submit(
            call, Tool("coroutine"), verification.run, run=run, io=self._io, options=CONFINING
        )
        result = (await guarded.run()).unwrap()
        return result.get("output", result) if isinstance(result, dict) else result
