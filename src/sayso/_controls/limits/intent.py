"""What a billable call would buy. It is fixed before anyone approves the call."""

from __future__ import annotations

from typing import Any

from sayso._call.state import CallState, running
from sayso._call.store_failure import go_on_if_observing
from sayso._controls.limits.plan import argument
from sayso._model.billable import Billable, Intent
from sayso._model.digest import digest
from sayso._model.errors import Denied, InputError
from sayso._model.text import name_of
from sayso._scan.record import mask_text
from sayso._text.jsontext import canonical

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
    state = running.get()
    return None if state is None else state.limits.intent


async def form(state: CallState) -> None:
    """If code or the policy says that the tool is billable, work out what the call would buy."""
    listed = state.policy.tools.get(state.call.tool)
    billable = state.tool.billable or (listed and listed.billable)
    if billable:
        await state.io.run(_form, state, Billable(billable) if isinstance(billable, str) else billable)


def _form(state: CallState, billable: Billable) -> None:
    count = 1 if billable.count is None else argument(state.call, billable.count)
    if type(count) is not int or not 0 < count <= MOST_ITEMS:
        raise Denied(f"A billable call's {billable.count} must be a whole number from 1 to {MOST_ITEMS:,}.")
    model = billable.model or state.call.args.get("model")
    terms: dict[str, Any] = {
        "capability": billable.capability,
        "provider": billable.provider,
        "model": name_of(model, "a billable call's model") if isinstance(model, str) else None,
        "credential_fingerprint": _fingerprint(state, billable),
        "epoch": billable.epoch() if callable(billable.epoch) else billable.epoch,
        "count": count,
    }
    if not isinstance(terms["epoch"], int | str | None):
        raise InputError("a billable tool's epoch must be a whole number or text")
    arguments = canonical(state.arguments.encoded()).decode("utf-8", "surrogatepass")
    if any(encoding in arguments for encoding in _NOT_FINITE):
        raise Denied("A billable call's arguments can't hold a number that is not finite.")
    state.limits.intent = Intent(
        **terms,
        arguments=arguments,
        operation_id=state.id,
        call_id=state.options.label,
        idempotency_key=state.idempotency_key,
    )
    state.durable = True
    shown = {name: mask_text(value) if isinstance(value, str) else value for name, value in terms.items()}
    # An approval is bound to this, and to the arguments. The ids differ each time that it is asked for.
    state.carried["intent"] = shown
    state.notes["intent"] = {**shown, "idempotency_key": state.limits.intent.idempotency_key}


def _fingerprint(state: CallState, billable: Billable) -> str | None:
    """A digest of the credential. It is keyed, so the record can't be used to test guesses."""
    credential = billable._credential() if callable(billable._credential) else billable._credential
    if credential is None:
        return None
    if not isinstance(credential, str):
        raise InputError("a billable tool's credential must be text, or a function that returns it")
    with go_on_if_observing(state.policy):
        return digest(canonical(["credential", credential]), state.database.key())[:16]
    return None
