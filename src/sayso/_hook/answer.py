"""Answering a hook event. This is the same for every host, however the event arrived."""

from __future__ import annotations

import os
from copy import copy

from sayso._call.settings import Run, Settings
from sayso._hosts import HOSTS
from sayso._hosts.hook_event import HookEvent
from sayso._hosts.host import Host, Reply
from sayso._model.call import Call, Scope
from sayso._model.decision import Decision
from sayso._model.errors import HostFailure, Refused, SaysoError
from sayso._model.system import user_name
from sayso._model.text import visible
from sayso._pipeline import hosted
from sayso._scan.record import mask_text

#: A folder that holds one of these is the root of a project.
_PROJECT_MARKS = (".git", *(host.protected.folder for host in HOSTS.values() if host.marks_project))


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


def answer(
    host: Host,
    event: HookEvent,
    settings: Settings,
    project: str | None,
    *,
    silent_allow: bool = False,
    scope: Scope | None = None,
    run: Run | None = None,
) -> Reply:
    """Decide a call that is about to run, or settle one that has run, and return the host's reply.

    `scope` says who the agent acts for, and defaults to this process's account. `run` is the `guard.run`
    that the call is made in, if the host runs inside the user's own program. With `silent_allow`, a call
    that the policy allows is left to the host's own rules.
    """
    try:
        scope = (scope or Scope(user=user_name())).replace(session=event.session)
        scope = scope.replace(agent=scope.agent or host.name)
        workspace = workspace_of(project, settings.policy(False).root)
        call = Call(event.tool, event.args, scope, cwd=event.cwd, workspace=workspace)
        if event.repeated and hosted.is_open(settings, call, event.label):
            silent = silent_allow or event.keeps_prompt or settings.policy(False).observe
            return None if silent else host.allow(event, "sayso: admitted already")
        if event.before:
            return _before(host, event, settings, call, silent_allow, run or event.run)
        output = hosted.finish(settings, call, event.label, event.outcome, event.seconds)
        return None if output is event.outcome else host.replace_output(event, output)
    except HostFailure:
        return None
    except SaysoError as error:
        reason = f"sayso: {visible(str(error), lines=True)}"
        if not event.before:
            return host.withhold_output(event, reason)
        return host.deny(event, reason, isinstance(error, Refused) and error._ends_turn)


def _before(
    host: Host, event: HookEvent, settings: Settings, call: Call, silent_allow: bool, run: Run | None
) -> Reply:
    """Decide a call that has yet to run. A refusal is raised, for `answer` to word."""
    if event.doubt is not None:

        def not_understood(call: Call) -> Decision:
            return Decision("ask", event.doubt or "")

        settings = copy(settings)
        settings.rules += (not_understood,)
    flight = hosted.begin(
        settings,
        call,
        event.label,
        event.subagent,
        event.transcript,
        mcp_label=event.mcp_label,
        run=run,
    )
    assert flight.decision is not None
    reason = f"sayso: {visible(mask_text(flight.decision.reason))}"
    if flight.carried.get("host_asks"):
        return host.ask(event, reason)
    # A policy that only observes must not change what the host would do.
    observing = flight.policy.observe or flight.decision.observed is not None
    if observing or event.keeps_prompt or (silent_allow and flight.approver is None):
        return None
    return host.allow(event, f"sayso: approved by {flight.approver}" if flight.approver else reason)
