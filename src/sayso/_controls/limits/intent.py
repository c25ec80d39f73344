"""Billable calls: what a call would buy, fixed before anyone approves it."""

from __future__ import annotations

from typing import Any

from sayso._controls.limits import running
from sayso._controls.limits.plan import argument
from sayso._model.billable import Billable, Intent
from sayso._model.digest import digest
from sayso._model.errors import Denied, InputError, StoreError
from sayso._model.text import name_of
from sayso._scan.record import mask_text
from sayso._text.jsontext import canonical

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._call.state import Flight

MOST_ITEMS = 1_000_000
#: How `Encoder` starts such numbers. A caller's own quotes are escaped, and a key's $ is doubled.
_NOT_FINITE = tuple(
    f'{{"${kind}":"{sign}{word}'
    for kind, words in (("float", ("nan", "inf")), ("decimal", ("NaN", "sNaN", "Inf")))
    for sign in ("", "-")
    for word in words
)


def current_intent() -> Intent | None:
    """From inside a billable tool: what this call was admitted to buy. None anywhere else."""
    flight = running.get()
    return None if flight is None else flight.intent


def form(flight: Flight, billable: Billable | str) -> None:
    if isinstance(billable, str):
        billable = Billable(billable)
    count = 1 if billable.count is None else argument(flight.call, billable.count)
    if type(count) is not int or not 0 < count <= MOST_ITEMS:
        raise Denied(f"A billable call's {billable.count} must be a whole number from 1 to {MOST_ITEMS:,}.")
    model = billable.model or flight.call.args.get("model")
    terms: dict[str, Any] = {
        "capability": billable.capability,
        "provider": billable.provider,
        "model": name_of(model, "a billable call's model") if isinstance(model, str) else None,
        "credential_fingerprint": _fingerprint(flight, billable),
        "epoch": billable.epoch() if callable(billable.epoch) else billable.epoch,
        "count": count,
    }
    if not isinstance(terms["epoch"], int | str | None):
        raise InputError("a billable tool's epoch must be a whole number or text")
    arguments = canonical(flight.encoded()).decode("utf-8", "surrogatepass")
    if any(encoding in arguments for encoding in _NOT_FINITE):
        raise Denied("A billable call's arguments can't hold a number that is not finite.")
    flight.intent = Intent(
        **terms,
        arguments=arguments,
        operation_id=flight.id,
        call_id=flight.label,
        idempotency_key=flight.idempotency_key,
    )
    flight.durable = True
    shown = {name: mask_text(value) if isinstance(value, str) else value for name, value in terms.items()}
    # An approval is bound to this, and to the arguments. The ids differ each time that it is asked for.
    flight.carried["intent"] = shown
    flight.notes["intent"] = {**shown, "idempotency_key": flight.intent.idempotency_key}


def _fingerprint(flight: Flight, billable: Billable) -> str | None:
    """Keyed, so that the record can't be used to test guesses at a credential."""
    credential = billable._credential() if callable(billable._credential) else billable._credential
    if credential is None:
        return None
    if not isinstance(credential, str):
        raise InputError("a billable tool's credential must be text, or a function that returns it")
    try:
        return digest(canonical(["credential", credential]), flight.database.key())[:16]
    except StoreError:
        if not flight.policy.observe:
            raise
        return None
