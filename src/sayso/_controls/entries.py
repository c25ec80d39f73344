"""What the record keeps of a call. All text from outside is masked here, on its way in."""

from __future__ import annotations

from sayso._controls.checks import args_to_record
from sayso._model.errors import ApprovalRequired, InputError
from sayso._model.text import shorten
from sayso._model.values import Encoder, type_name
from sayso._scan.record import mask_data, mask_text
from sayso._store import record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sayso._call.state import Flight
    from sayso._model.decision import Rule
    from sayso._store.database import Transaction

LONGEST_ERROR = 16 * 1024


def rule_data(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.id,
        "pattern": mask_text(rule.pattern),
        "effect": rule.effect,
        "origin": rule.origin,
        "specificity": rule.specificity,
    }


def shown_args(flight: Flight) -> Any:
    """The arguments as they may be stored and shown."""
    if not flight.screened and (args := args_to_record(flight)) is not flight.call.args:
        return stored_form(args)
    try:
        return mask_data(flight.encoded())
    except InputError:
        return {name: stored_form(value) for name, value in flight.call.args.items()}


def stored_form(value: Any) -> Any:
    """Any value as masked JSON data. One that can't be written down is named by its type."""
    try:
        return mask_data(Encoder().encode(value))
    except Exception:
        return {"$opaque": type_name(value)}


def error_text(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        text = ""
    return shorten(
        mask_text(f"{type(error).__name__}: {text}" if text else type(error).__name__), LONGEST_ERROR
    )


def _first_entry(flight: Flight, tx: Transaction, effect: str, outcome: dict[str, Any]) -> None:
    call, decision, policy = flight.call, flight.decision, flight.policy
    if policy.digest != flight.settings.recorded_policy and record.first_use_of_policy(tx, policy.digest):
        texts = {name: mask_text(text) for name, text in policy.texts.items()}
        record.append(tx, "policy", {"digest": policy.digest, "path": policy.path, "texts": texts})
    body = {"args": shown_args(flight), "policy": policy.digest}
    if decision is not None:
        body["reason"] = mask_text(decision.reason)
        body["rules"] = [rule_data(rule) for rule in decision.rules]
        first = decision.rules and decision.rule is decision.rules[0]
        body["rule"] = body["rules"][0] if first else decision.rule and rule_data(decision.rule)
        if decision.observed is not None:
            body["observed"] = {
                "effect": decision.observed.effect,
                "reason": mask_text(decision.observed.reason),
            }
        if decision.effect != effect:
            body["decided"] = decision.effect
    for name, value in (
        ("cwd", call.cwd),
        ("workspace", call.workspace),
        ("roles", call.scope.roles),
        ("allow", [mask_text(pattern) for pattern in call.scope.allow]),
        ("label", flight.label),
        ("request", flight.request),
        ("approver", flight.approver),
    ):
        if value:
            body[name] = value
    body.update(flight.notes, **outcome)
    record.append(tx, "call", body, call=flight.id, tool=call.tool, scope=call.scope, effect=effect)


def start(flight: Flight, tx: Transaction) -> None:
    """An admit step."""
    assert flight.decision is not None
    # An "always" allows the very call that was put to the person.
    asked = flight.was_held and flight.approver is not None
    _first_entry(flight, tx, "ask" if asked else flight.decision.effect, {})
    record.open_call(tx, flight.id, flight.carried.get("sighting"), flight.carried)


def refusal(tx: Transaction, flight: Flight, error: BaseException) -> None:
    """The only entry of a call that never started."""
    # A wait that is interrupted leaves its request in the queue.
    held = isinstance(error, ApprovalRequired) or (flight.was_held and not isinstance(error, Exception))
    outcome = {"status": "held" if held else "refused", "error": error_text(error)}
    _first_entry(flight, tx, "ask" if held or "rejected_by" in flight.notes else "deny", outcome)


def orphan(flight: Flight, tx: Transaction) -> None:
    """The only entry of a call whose host reported an end, and no start."""
    _first_entry(
        flight, tx, "allow", {**flight.ending, "status": "orphan", "reason": "No start was recorded"}
    )


def end(flight: Flight, tx: Transaction) -> None:
    """A settle step."""
    record.append(tx, "end", flight.ending, call=flight.id)
