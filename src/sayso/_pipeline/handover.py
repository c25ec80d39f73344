"""Asking about and charging an MCP call only once, when both a host's hook and the proxy see it.

The hook admits the call and records its end. The proxy, in between, only carries it out.
"""

from __future__ import annotations

from sayso._call.state import CallState
from sayso._controls import halt
from sayso._controls.decide import judge
from sayso._model.digest import digest
from sayso._model.errors import SaysoError
from sayso._policy.patterns import tool_name
from sayso._store import handovers
from sayso._text.jsontext import canonical

#: Seconds that may pass between the hook and the proxy, as in the host's prompt: with a label, and without.
_LABELLED, _UNLABELLED = 24 * 3600.0, 600.0


def _key(state: CallState, label: str | None) -> str:
    """The label is only the client's word, so everything else that both sides know must agree too."""
    scope, arguments = state.call.scope, state.arguments
    terms = [tool_name(state.call.tool), arguments.encoded(), label, state.policy.path]
    return digest(canonical([*terms, scope.user, scope.tenant, sorted(scope.roles)]), arguments.digest_key())


def offer(state: CallState, label: str | None) -> None:
    """In the hook: leave what the proxy needs in order to find this call."""
    scope = state.call.scope
    state.carried["handover"] = {"key": _key(state, label), "session": scope.session, "agent": scope.agent}


async def take_over(state: CallState, *, client_approves: bool) -> bool:
    """In the proxy: True if a hook has admitted this call, so that it only has to be carried out.

    Otherwise the call must be judged, though it is not charged again if a hook has done that. The host's
    prompt counts as an approval only if `client_approves`.
    """
    label = state.options.label
    try:
        key = await state.io.run(_key, state, label)
        within = _UNLABELLED if label is None else _LABELLED
        found = await state.io.run(state.database.write, handovers.take, key, within, client_approves)
        if found is not None and found["prompted"]:
            state.policy = await state.io.run(state.settings.policy, True)
        # A rule may have come to deny the call since the hook answered.
        if found is None or (await judge(state))[0].effect == "deny":
            return False
        await halt.look(state)
    except SaysoError:
        return False  # The whole pipeline meets the same fault, and records it.
    scope = state.call.scope.replace(session=found["session"], agent=found["agent"])
    state.replace_call(state.call.replace(scope=scope))
    # The hook knew nothing of the proxy's own questions.
    if state.options.questions or (found["prompted"] and not client_approves):
        state.limits.charged_by_hook, state.approval.approver = True, None
        return False
    await halt.look(state)
    return True
