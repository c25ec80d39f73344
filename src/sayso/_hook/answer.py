"""Answering a hook event. This is the same for every host, however the event arrived."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from sayso._gateway import (
    BLOCKING,
    IO,
    Admitted,
    Gateway,
    Held,
    Options,
    Question,
    Run,
    complete,
    mask_text,
    prompt_for,
)
from sayso._gateway.hosted_sandbox import HostedSandbox
from sayso._hook.confining import Confining
from sayso._hosts import HOSTS
from sayso._hosts.hook_event import HookEvent, SessionEnd
from sayso._hosts.host import Host, Reply
from sayso._hosts.line import is_hook_line
from sayso._hosts.prompts import Prompt
from sayso._model.call import Call, Scope
from sayso._model.errors import HostFailure, PolicyError, Refused, SaysoError
from sayso._model.system import user_name
from sayso._model.text import visible

#: Standing approvals for calls that aren't fully understood are stored under this name.
_NOT_UNDERSTOOD = "_before.<locals>.not_understood"
#: A folder that holds one of these is the root of a project.
_PROJECT_MARKS = (".git", *(host.protected[0].folder for host in HOSTS.values() if host.marks_project))


def workspace_of(project: str | None, policy_folder: str) -> str:
    """Choose the project's root, given the folder that the host was started in.

    That folder is the root, unless it is unknown, too wide, or inside a project whose root holds the
    policy. The agent's current folder plays no part, because the agent can change it.
    """
    too_wide = (os.path.expanduser("~"), os.sep)
    if not project or project in too_wide:
        return policy_folder
    started_inside = project.startswith(os.path.join(policy_folder, "")) and policy_folder not in too_wide
    if started_inside and any(os.path.exists(os.path.join(policy_folder, mark)) for mark in _PROJECT_MARKS):
        return policy_folder
    return project


@dataclass(frozen=True)
class Responder:
    """Answers one host's events."""

    host: Host
    gateway: Gateway
    #: The folder that the host was started in.
    project: str | None
    options: Options
    #: Whether a call that the policy allows is left to the host's own rules.
    silent_allow: bool = False
    #: Who the agent acts for. The default is this process's account.
    scope: Scope | None = None
    #: The `guard.run` that calls are made in, if the host runs inside the user's own program.
    run: Run | None = None
    #: False if the host runs inside the user's own program, where `default = "host"` asks.
    is_hook: bool = True
    #: Whether this process runs beside the host's commands, so that it can have them confined.
    can_confine: bool = False

    def answer(self, event: HookEvent) -> Reply:
        """Decide a call that is about to run, or settle one that has run, and return the host's reply."""
        reply: Reply = complete(self.answer_through(event, BLOCKING))
        return reply

    async def answer_through(self, event: HookEvent, io: IO) -> Reply:
        """`answer`, for a server, whose held calls sleep through `io`."""
        reply = await self._reply(event, io)
        return refusal(self.host, event, reply.error) if isinstance(reply, Held) else reply

    def answer_unless_held(self, event: HookEvent) -> Reply | Held:
        """`answer`, for a caller that has its own way to wait for an approval."""
        reply: Reply | Held = complete(self._reply(event, BLOCKING))
        return reply

    def end_session(self, end: SessionEnd) -> None:
        if self.can_confine:
            HostedSandbox(end.session).end()
        self.gateway.end_session(self._scope_of(end.session), end.reason)
        # A broken policy has blocked the session's calls already, and there is no call to block now.
        with suppress(PolicyError):
            self.gateway.take_last_snapshot(
                end.session, workspace_of(self.project, self.gateway.policy().root)
            )

    async def hear(self, prompt: Prompt, io: IO) -> None:
        """Keep the user's words. A broken policy must not keep them from talking to their agent."""
        with suppress(SaysoError):
            await self.gateway.hear(Run(self._scope_of(prompt.session)), [prompt.words], io)

    def _scope_of(self, session: str) -> Scope:
        scope = self.scope or Scope(user=user_name())
        return scope.replace(session=session, agent=scope.agent or self.host.name)

    async def _reply(self, event: HookEvent, io: IO) -> Reply | Held:
        try:
            policy = self.gateway.policy()
            scope = self._scope_of(event.session)
            workspace = policy.root if policy.layers else workspace_of(self.project, policy.root)
            has_sandbox = self.can_confine and policy.sandbox.enabled and not policy.observe
            confining = (
                Confining(self.host, event, workspace) if has_sandbox and event.tool == "shell" else None
            )
            call = Call(
                event.tool,
                confining.args if confining else event.args,
                scope,
                cwd=event.cwd,
                workspace=workspace,
            )
            options = replace(self.options, label=event.label)
            # A policy that only observes must not change what the host would do.
            may_allow = not (policy.observe or event.keeps_prompt)
            if event.repeated and (standing := self.gateway.standing(call, options)):
                says_so = standing == "admitted" and may_allow and not self.silent_allow
                return self.host.allow(event, "sayso: admitted already") if says_so else None
            if event.before:
                return await self._begin(event, call, options, may_allow, io, confining)
            if has_sandbox:
                HostedSandbox(event.session).note_approved_writes(policy, call)
            return self._finish(event, call, options, confining)
        except SaysoError as error:
            return refusal(self.host, event, error)

    def _finish(self, event: HookEvent, call: Call, options: Options, confining: Confining | None) -> Reply:
        notes = confining.notes() if confining else {}
        try:
            output = self.gateway.finish(call, options, event.outcome, event.seconds, **notes)
            reply = None if output is event.outcome else self.host.replace_output(event, output)
        except HostFailure as failure:
            output, reply = failure, None
        return confining.advising(reply, output) if confining else reply

    async def _begin(
        self,
        event: HookEvent,
        call: Call,
        options: Options,
        may_allow: bool,
        io: IO,
        confining: Confining | None,
    ) -> Reply | Held:
        host_reviews = partial(self.host.reviews, event) if self.is_hook else None
        options = replace(
            options,
            commands=event.commands,
            background=event.background,
            host_reviews=host_reviews,
            wrapping=confining.wrapping() if confining else None,
        )
        if event.doubt is not None:
            options = replace(options, questions=(Question(_NOT_UNDERSTOOD, event.doubt),))
        outcome = await self.gateway.begin(
            call,
            options,
            io,
            run=self.run,
            subagent=event.subagent,
            transcript=event.transcript,
            mcp_label=event.mcp_label,
            host_log=event.host_log,
        )
        if not isinstance(outcome, Admitted):
            return outcome if isinstance(outcome, Held) else refusal(self.host, event, outcome.error)
        reply = self._admitting(event, call, outcome, may_allow)
        return confining.launching(reply, outcome.launch) if confining and outcome.launch else reply

    def _admitting(self, event: HookEvent, call: Call, outcome: Admitted, may_allow: bool) -> Reply:
        decision, approver = outcome.decision, outcome.approver
        assert decision is not None
        reason = f"sayso: {visible(mask_text(decision.reason))}"
        if outcome.left_to_host:
            return None
        if outcome.host_asks:
            prompt = prompt_for(self.gateway.policy(), call, decision)
            return self.host.ask(event, f"sayso: {visible(mask_text(prompt))}")
        if not may_allow or decision.observed is not None or (self.silent_allow and approver is None):
            return None
        return self.host.allow(event, f"sayso: approved by {approver}" if approver else reason)


def refusal(host: Host, event: HookEvent, error: SaysoError) -> Reply:
    """The reply that blocks a call or, if it has run, withholds its output."""
    reason = f"sayso: {visible(str(error), lines=True)}"
    if not event.before:
        return host.withhold_output(event, reason)
    return host.deny(event, reason, isinstance(error, Refused) and error._ends_turn)


def guest_of(host: Host, payload: dict[str, Any]) -> Host | None:
    """The other host that sent this input, if it is one that also runs the hooks in `host`'s settings."""
    return next((other for other in HOSTS.values() if other is not host and other.is_guest(payload)), None)


def answer_guest(guest: Host, payload: dict[str, Any]) -> Reply:
    """Leave a guest's call to its own hook, so that it is judged once. Without such a hook, refuse it."""
    project = os.environ.get(guest.project_variable)
    for path in guest.settings_files(Path(project)) if project else [guest.user_file()]:
        with suppress(OSError):
            if is_hook_line(path.read_text("utf-8", "replace")):
                return None
    advice = f"run `sayso install {guest.name}`, and start a new session"
    return guest.turn_away(payload, f"sayso: {guest.title} is running another host's hook; {advice}")
