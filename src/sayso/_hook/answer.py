"""From a host's event to its reply, whichever host it is and however the event arrived."""

from __future__ import annotations

import os

from sayso._model.call import Call, Scope
from sayso._model.decision import Decision
from sayso._model.errors import HostFailure, Refused, SaysoError
from sayso._model.system import user_name
from sayso._model.text import visible
from sayso._pipeline import hosted
from sayso._scan.record import mask_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.settings import Settings
    from sayso._hosts.events import HookEvent, Host, Reply


def workspace_of(project: str | None, policy_folder: str) -> str:
    """The project's root. The agent's own folder plays no part, since the agent can change it."""
    too_wide = (os.path.expanduser("~"), os.sep)
    if not project or project in too_wide:
        return policy_folder
    started_inside = project.startswith(os.path.join(policy_folder, "")) and policy_folder not in too_wide
    if started_inside and any(
        os.path.exists(os.path.join(policy_folder, mark)) for mark in (".git", ".claude")
    ):
        return policy_folder
    return project


def answer(
    host: Host,
    sighting: HookEvent,
    settings: Settings,
    project: str | None,
    *,
    silent_allow: bool = False,
    scope: Scope | None = None,
) -> Reply:
    """`scope` says who the agent acts for; the default is this process's account."""
    try:
        scope = (scope or Scope(user=user_name())).replace(session=sighting.session)
        scope = scope.replace(agent=scope.agent or host.name)
        workspace = workspace_of(project, settings.policy(False).root)
        call = Call(sighting.tool, sighting.args, scope, cwd=sighting.cwd, workspace=workspace)
        if sighting.again and hosted.is_open(settings, call, sighting.label):
            unsaid = silent_allow or sighting.quiet or settings.policy(False).observe
            return None if unsaid else host.allow(sighting, "sayso: admitted already")
        if sighting.before:
            return _before(host, sighting, settings, call, silent_allow)
        output = hosted.finish(settings, call, sighting.label, sighting.outcome, sighting.seconds)
        return None if output is sighting.outcome else host.replace_output(sighting, output)
    except HostFailure:
        return None
    except SaysoError as error:
        reason = f"sayso: {visible(str(error), lines=True)}"
        if not sighting.before:
            return host.withhold_output(sighting, reason)
        return host.deny(sighting, reason, isinstance(error, Refused) and error._ends_turn)


def _before(host: Host, sighting: HookEvent, settings: Settings, call: Call, silent_allow: bool) -> Reply:
    if sighting.doubt is not None:
        from copy import copy

        def not_understood(call: Call) -> Decision:
            return Decision("ask", sighting.doubt or "")

        settings = copy(settings)
        settings.rules += (not_understood,)
    flight = hosted.begin(
        settings,
        call,
        sighting.label,
        sighting.subagent,
        sighting.transcript,
        mcp_label=sighting.mcp_label,
        run=sighting.run,
    )
    assert flight.decision is not None
    reason = f"sayso: {visible(mask_text(flight.decision.reason))}"
    if flight.carried.get("host_asks"):
        return host.ask(sighting, reason)
    # A policy that only observes changes nothing of what the host would do.
    observing = flight.policy.observe or flight.decision.observed is not None
    if observing or sighting.quiet or (silent_allow and flight.approver is None):
        return None
    return host.allow(sighting, f"sayso: approved by {flight.approver}" if flight.approver else reason)
