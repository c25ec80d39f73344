"""The gateway: submitting a call, beginning and finishing one that a host runs, and answering a request."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sayso._call.io import BLOCKING, IO, result_of
from sayso._call.run import Run
from sayso._call.settings import Approver, Listener, Settings
from sayso._call.state import CallState
from sayso._call.submission import HOST_TOOL, NO_OPTIONS, Invoke, Options, Submission, Tool
from sayso._controls import undo
from sayso._controls.approval import answers
from sayso._controls.approval.answers import Answer
from sayso._controls.limits import observed
from sayso._controls.origins import learning, lookup
from sayso._controls.secrets.resolving import resolve_in_headers
from sayso._gateway.call import GuardedCall, outcome_of
from sayso._gateway.outcomes import Outcome
from sayso._model.call import MODEL, Call, Scope
from sayso._model.decision import Decision
from sayso._model.errors import BudgetExceeded, HostFailure
from sayso._model.lookup import field
from sayso._pipeline import dry_run, hosted
from sayso._pipeline.drivers import complete
from sayso._policy.policy import Policy
from sayso._policy.watch import Watched
from sayso._scan.record import mask_text
from sayso._store import sessions
from sayso._store.connect import connect
from sayso._store.requests import Request

_REPORT = Tool("report")


class Gateway:
    """One for each Guard, hook process, proxy or server. Its methods block, except for the coroutines."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @classmethod
    def open(
        cls,
        policy: Watched,
        store: str | None,
        *,
        approver: Approver | None = None,
        wait: float = 0,
        listeners: tuple[Listener, ...] = (),
    ) -> Gateway:
        """A gateway with its own connection to the store at this path or URL."""
        return cls(Settings(policy.current, connect(store), approver, wait, listeners=listeners))

    def policy(self, fresh: bool = False) -> Policy:
        """The policy in force. With `fresh`, its files are looked at first."""
        return self.settings.policy(fresh)

    def submit(
        self,
        call: Call,
        tool: Tool,
        invoke: Invoke = dict,
        *,
        run: Run | None = None,
        io: IO = BLOCKING,
        options: Options = NO_OPTIONS,
    ) -> GuardedCall:
        """Take a call whose tool is run by `invoke`. Nothing happens until the GuardedCall is used."""
        submission = Submission(self.settings, call, tool, invoke, run or Run(call.scope), options)
        return GuardedCall(CallState(submission, io))

    def decide(self, call: Call, tool: Tool, run: Run, options: Options = NO_OPTIONS) -> Decision:
        """The decision alone. Nothing is run, spent or recorded, and no limit is looked at."""
        state = CallState(Submission(self.settings, call, tool, dict, run, options), BLOCKING, is_dry=True)
        decision: Decision = result_of(dry_run.decide(state))
        return decision

    async def begin(
        self,
        call: Call,
        options: Options,
        io: IO,
        *,
        run: Run | None = None,
        subagent: str | None = None,
        transcript: str | None = None,
        mcp_label: str | None = None,
        host_log: str | None = None,
    ) -> Outcome:
        """Judge a call whose tool a host will run. If it is admitted, it stays open until `finish`.

        io          `BLOCKING` or `POOLED`, since this blocks as well as sleeps.
        subagent    The host's id for the sub-agent that makes the call.
        transcript  The file in which the host notes its model's usage, which is charged first.
        mcp_label   The id that the host will send to an MCP server, if that is not `options.label`.
        host_log    The host's transcript, in any format. The record names it, for a review to read.
        """
        run = run or Run(call.scope)
        state = self._state(
            call, run if subagent is None else run.child(call.scope, subagent=subagent), options, io=io
        )
        if host_log:
            state.notes["transcript"] = mask_text(host_log)
        if transcript is not None:
            state.limits.unmetered = self.charge_transcript(run, transcript)
        return await outcome_of(state, hosted.begin(state, mcp_label))

    def standing(self, call: Call, options: Options) -> hosted.Standing:
        """How this call was begun. None if it wasn't, or is finished."""
        return hosted.standing(self._state(call, Run(call.scope), options))

    def finish(
        self, call: Call, options: Options, result: Any, seconds: float | None, **notes: object
    ) -> Any:
        """Settle a call that a host has run, and return what the model may see of its result.

        If `result` is a HostFailure, that is raised, masked. If a check blocks the result, CheckFailed is.
        `notes` are recorded with its end.
        """

        def report(args: object) -> Any:
            if isinstance(result, HostFailure):
                raise result
            return result

        submission = Submission(self.settings, call, _REPORT, report, Run(call.scope), options)
        state = CallState(submission, BLOCKING)
        state.ending.update(notes)
        return complete(hosted.finish(state, seconds))

    def end_session(self, scope: Scope, reason: str | None) -> None:
        """Record that a host's session has ended. A later call opens it again."""
        self.settings.database.write(sessions.end_named, scope, {"reason": reason and mask_text(reason)})

    def take_last_snapshot(self, session: str, workspace: str) -> None:
        """Mark the end of a session's changes, if it has snapshots."""
        undo.at_session_end(self.settings.database, session, workspace)

    def answer(self, request: Request, answer: Answer) -> Request:
        """Record a person's answer. Raises NotAllowed if they may not give it, or someone else was first."""
        return answers.record(self.settings.database, request.id, answer, lambda _: self.policy())

    async def hear(self, run: Run, contents: Iterable[Any], io: IO, history: str | None = None) -> None:
        """Take the content of each of these messages as the user's words, if the policy has origins."""
        if self.policy().origins:
            await learning.from_user(self.settings, run, contents, io, history)

    def note_parameters(self, tool: str, names: Iterable[str]) -> None:
        """Say that a tool takes only these arguments, so that an origin which names none is warned of."""
        if (policy := self.policy()).origins or tool not in self.settings.parameters:
            self.settings.parameters[tool] = tuple(names)
            lookup.vet_parameters(self.settings, policy, tool)

    def note_schema(self, tool: str, schema: Any) -> None:
        """`note_parameters`, for a tool whose arguments are described by a JSON Schema."""
        properties = field(schema, "properties")
        if isinstance(properties, dict) and not field(schema, "additionalProperties"):
            self.note_parameters(tool, properties)

    def charge(self, run: Run, usage: Any, model: str | None = None) -> BudgetExceeded | None:
        """Charge what a model has used outside any guarded call. Returns the refusal of a spent budget."""
        return observed.charge(self._state(Call(MODEL, {}, run.scope), run), usage, model)

    def counts_model_usage(self) -> bool:
        return bool(observed.limits_on_the_model(self.policy()))

    def charge_transcript(self, run: Run, path: str) -> str | None:
        """Charge what is new in a host's transcript. Returns why calls must stop, if it can't be read."""
        return observed.charge_transcript(self._state(Call(MODEL, {}, run.scope), run), path)

    async def resolve_headers(self, tool: str, headers: dict[str, str], url: str, io: IO) -> dict[str, Any]:
        """Replace the references to secrets in headers that sayso itself sends to `url`. Raises Denied."""
        resolved: dict[str, Any] = await resolve_in_headers(self.settings, tool, headers, url, io)
        return resolved

    def close(self) -> None:
        self.settings.database.close()

    def _state(self, call: Call, run: Run, options: Options = NO_OPTIONS, io: IO = BLOCKING) -> CallState:
        return CallState(Submission(self.settings, call, HOST_TOOL, dict, run, options), io)
