"""Telling the user's listeners what happens to a call. Events end up in logs, so they are masked."""

from __future__ import annotations

from typing import Any

from sayso._call.state import CallState
from sayso._controls import notices
from sayso._controls.entries import shown_args
from sayso._model.call import Call
from sayso._model.errors import InputError
from sayso._model.event import Event
from sayso._model.text import warn
from sayso._model.values import decode
from sayso._scan.shown import shown


def tell(state: CallState, kind: str, **detail: Any) -> None:
    if not state.settings.listeners:
        return
    own = state.events
    if own.told is None or own.told[0] is not state.call or own.told[1] is not state.decision:
        own.told, own.masked = (state.call, state.decision), (_shown_call(state), shown(state.decision))
    assert own.masked is not None
    # The detail of "ended" is the record's last entry, which is masked already.
    if kind != "ended":
        detail = {name: shown(value) for name, value in detail.items()}
    due = [Event(kind=kind, id=state.id, call=own.masked[0], decision=own.masked[1], detail=detail)]
    if own.withheld is not None:
        own.withheld += due
        if kind not in ("held", "refused"):
            return
        due, own.withheld = own.withheld, None
    for event in due:
        for listener in state.settings.listeners:
            try:
                listener(event)
            except Exception as error:
                name = getattr(listener, "__qualname__", type(listener).__name__)
                warn(f"the listener {name} raised {type(error).__name__} on a {event.kind} event")


def tell_warnings(state: CallState) -> None:
    """Tell of the limits that the last transaction brought near their end."""
    warnings, state.limits.warnings = state.limits.warnings, {}
    for detail in warnings.values():
        tell(state, "warning", **detail)
        notices.send_warning(state, detail)


def _shown_call(state: CallState) -> Call:
    call, args = state.call, shown_args(state)
    if call.scope.allow and (scope := shown(call.scope)) is not call.scope:
        call = call.replace(scope=scope)
    try:
        if args == state.arguments.encoded():
            return call
    except InputError:
        pass
    return call.replace(args=decode(args))
