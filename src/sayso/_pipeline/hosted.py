"""Calls whose tool a host runs: `begin` before it does, and `finish` when it reports back."""

from __future__ import annotations

import time

from sayso._call.settings import Run, Tool
from sayso._call.state import Flight, HandedOver
from sayso._model.errors import HostFailure, Refused, SaysoError, StoreError
from sayso._model.system import user_name
from sayso._model.text import warn
from sayso._pipeline import order
from sayso._pipeline.drivers import complete
from sayso._store import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.settings import Settings
    from sayso._model.call import Call


def _sighting(flight: Flight) -> str:
    """Two sightings are one call only if session, id, tool and arguments all agree."""
    return flight.digest(flight.call.scope.session, flight.label)


def begin(
    settings: Settings,
    call: Call,
    label: str | None,
    subagent: str | None = None,
    transcript: str | None = None,
    *,
    mcp_label: str | None = None,
    run: Run | None = None,
) -> Flight:
    """Admit a call or raise Refused. If the flight carries `host_asks`, the host must prompt."""
    run = outer = run or Run(call.scope)
    if subagent is not None:
        run = Run(call.scope, run)
        run.subagent = subagent
    flight = Flight(settings, Tool("host", dict), call, run)
    flight.label = label
    limits = (limit for table in flight.policy.sections["limit"] for limit in table)
    if transcript is not None and any(limit["of_models"] for limit in limits):
        from sayso._controls.limits.observed import charge_transcript

        flight.unmetered = charge_transcript(settings, outer, transcript)
    try:
        flight.carried["sighting"] = _sighting(flight)
        if "." in call.tool:
            from sayso._pipeline.handover import offer

            offer(flight, mcp_label or label)
    except StoreError:
        if not flight.policy.observe:
            raise
    try:
        complete(order.first_half(flight))
    except HandedOver:
        pass
    except Refused as refusal:
        if flight.policy.sections["limit"] and not refusal._ends_turn:
            _end_turn_if_spent(flight, refusal)
        raise
    return flight


def _end_turn_if_spent(flight: Flight, refusal: Refused) -> None:
    """Or an agent whose every call is refused would go on paying its model."""
    from sayso._controls.limits.admission import spent_budget

    if isinstance(refusal.__cause__, StoreError):
        return
    try:
        spent = spent_budget(flight)
    except SaysoError:
        return
    if spent is not None:
        refusal.args = (f"{refusal}\n{spent}", *refusal.args[1:])
        refusal._ends_turn = True


def is_open(settings: Settings, call: Call, label: str | None) -> bool:
    """Whether `finish` would find the start of this call."""
    flight = Flight(settings, Tool("host", dict), call)
    flight.label = label
    return flight.database.read(record.find_open_call, _sighting(flight)) is not None


def finish(settings: Settings, call: Call, label: str | None, outcome: Any, seconds: float | None) -> Any:
    """Settle a call, and return what the model may see of its result. `outcome` may be a HostFailure."""

    def report(args: object) -> Any:
        if isinstance(outcome, HostFailure):
            raise outcome
        return outcome

    flight = Flight(settings, Tool("function", report), call, Run(call.scope))
    flight.label, flight.ran, flight.tool.reports = label, True, True
    try:
        found = flight.database.read(record.find_open_call, _sighting(flight))
    except StoreError as error:
        # The output is still checked.
        warn(f"{call.tool} ran, but its end could not be recorded: {error}")
    else:
        flight.admitted, flight.started = True, time.monotonic()
        if found is None:
            warn(f"a result of {call.tool} has no recorded start, and is kept as an orphan")
            flight.notes["orphan"] = True
        else:
            flight.id, started, flight.carried = found
            seconds = max(time.time() - started, 0) if seconds is None else seconds
            if flight.carried.get("host_asks"):
                flight.ending["approver"] = f"{call.scope.user or user_name()} (in {call.scope.agent})"
        flight.ending["seconds"] = seconds
    return complete(order.second_half(flight))
