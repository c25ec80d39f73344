"""Calls whose tool a host runs. They are begun before it does, and finished when it reports back."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any, Literal, TypeAlias

from sayso._call.phases import Phase
from sayso._call.state import CallState
from sayso._call.store_failure import go_on_if_observing
from sayso._controls.limits import unpriced
from sayso._controls.limits.admission import spent_budget
from sayso._model.errors import BudgetExceeded, Refused, SaysoError, StoreError
from sayso._model.system import user_name
from sayso._model.text import warn
from sayso._pipeline import handover, order
from sayso._store import record

Standing: TypeAlias = Literal["admitted", "left to host"] | None


def _key(state: CallState) -> str:
    """The key by which a report finds its call. The session, label, tool and arguments must all agree."""
    return state.arguments.digest(state.call.scope.session, state.options.label)


async def begin(state: CallState, mcp_label: str | None) -> None:
    """Admit the call, or raise Refused. `mcp_label` is the id that the host will send to an MCP server."""
    with go_on_if_observing(state.policy):
        state.carried["sighting"] = _key(state)
        if "." in state.call.tool:
            handover.offer(state, mcp_label or state.options.label)
    try:
        await order.first_half(state)
    except Refused as refusal:
        if state.policy.limits and not refusal._ends_turn:
            _end_turn_if_spent(state, refusal)
        elif isinstance(refusal, BudgetExceeded):
            with suppress(StoreError):
                unpriced.leave_turn_open(state, refusal)
        raise
    if state.options.wrapping:
        _leave_ticket(state)


def _leave_ticket(state: CallState) -> None:
    # Only a policy with a sandbox needs it.
    from sayso._run.sandbox.tickets import THE_HOST, Tickets  # noqa: PLC0415

    tickets, command = Tickets(state.call.scope.session or ""), state.call.args["command"]
    if state.needs is None:
        tickets.note_free(command)
    else:
        state.launch = tickets.issue(state, THE_HOST, command)


def _end_turn_if_spent(state: CallState, refusal: Refused) -> None:
    """End the agent's turn if a budget is spent. Otherwise it keeps calling its model, which costs money."""
    if isinstance(refusal.__cause__, StoreError):
        return
    try:
        spent = spent_budget(state)
    except SaysoError:
        return
    if spent is not None:
        refusal.args = (f"{refusal}\n{spent}", *refusal.args[1:])
        refusal._ends_turn = True


def standing(state: CallState) -> Standing:
    """How this call was begun, or None if `finish` would find no start of it."""
    found = state.database.read(record.find_open_call, _key(state))
    return None if found is None else "left to host" if found[2].get("left_to_host") else "admitted"


async def finish(state: CallState, seconds: float | None) -> Any:
    """Check and settle what the host reports, and return what the model may see of it."""
    call = state.call
    try:
        found = state.database.read(record.find_open_call, _key(state))
    except StoreError as error:
        warn(f"{call.tool} ran, but its end could not be recorded: {error}")
        state.move_to(Phase.UNRECORDED)
        return await order.second_half(state)
    if found is None:
        warn(f"a result of {call.tool} has no recorded start, and is kept as an orphan")
        state.move_to(Phase.ORPHANED)
    else:
        state.move_to(Phase.ADMITTED)
        state.id, started, carried = found
        state.carried.update(carried)  # type: ignore[typeddict-item]
        seconds = max(time.time() - started, 0) if seconds is None else seconds
        if state.carried.get("host_asks"):
            state.ending["approver"] = f"{call.scope.user or user_name()} (in {call.scope.agent})"
    state.ending["seconds"] = seconds
    return await order.second_half(state)
