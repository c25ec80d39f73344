"""What the record keeps of a call. All text from outside is masked here, on its way in."""

from __future__ import annotations

from typing import Any

from sayso._call.state import CallState
from sayso._controls import privacy
from sayso._controls.check_sets import args_to_record
from sayso._model.decision import Rule
from sayso._model.errors import ApprovalRequired, InputError
from sayso._model.text import shorten
from sayso._model.values import Encoder, type_name
from sayso._scan.record import mask_data, mask_text
from sayso._store import record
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


def shown_args(state: CallState) -> Any:
    """The arguments as they may be stored and shown."""
    return {} if privacy.keeps_only_metadata(state) else masked_args(state)


def masked_args(state: CallState) -> Any:
    """As `shown_args`, but also for a tool of which only metadata is stored."""
    return privacy.masked(state, _without_secrets(state))


def _without_secrets(state: CallState) -> Any:
    if not state.input_checks.done and (args := args_to_record(state)) is not state.call.args:
        return stored_form(args)
    try:
        return state.arguments.masked()
    except InputError:
        return {name: stored_form(value) for name, value in state.call.args.items()}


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


def _first_entry(state: CallState, tx: Transaction, effect: str, outcome: dict[str, Any]) -> None:
    call, decision, policy = state.call, state.decision, state.policy
    if policy.digest not in state.database.recorded_policies and record.first_use_of_policy(
        tx, policy.digest
    ):
        texts = {name: mask_text(text) for name, text in policy.texts.items()}
        record.append(tx, "policy", {"digest": policy.digest, "path": policy.path, "texts": texts})
    body = {"args": shown_args(state), "policy": policy.digest}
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
        ("project", None if call.workspace else policy.root),
        ("roles", call.scope.roles),
        ("allow", [mask_text(pattern) for pattern in call.scope.allow]),
        ("label", state.options.label),
        ("confined", decision is not None and decision.confined),
        ("request", state.approval.request and state.approval.request.id),
        ("approver", state.approval.approver),
    ):
        if value:
            body[name] = value
    body.update(state.notes, **outcome)
    kept = privacy.for_entry(state, body)
    record.append(tx, "call", kept, call=state.id, tool=call.tool, scope=call.scope, effect=effect)


def start(state: CallState, tx: Transaction) -> None:
    """An admission step."""
    assert state.decision is not None
    # After an answer of "always" the call is allowed by that standing approval, but a person was asked.
    asked = state.approval.waited and state.approval.approver is not None
    outcome = {"left_to_host": True} if "left_to_host" in state.carried else {}
    _first_entry(state, tx, "ask" if asked else state.decision.effect, outcome)
    record.open_call(tx, state.id, state.carried.get("sighting"), state.carried)


def refusal(tx: Transaction, state: CallState, error: BaseException) -> None:
    """Write the only entry of a call that never started."""
    # A wait that is interrupted leaves its request in the queue.
    held = isinstance(error, ApprovalRequired) or (state.approval.waited and not isinstance(error, Exception))
    outcome = {"status": "held" if held else "refused", "error": error_text(error)}
    _first_entry(state, tx, "ask" if held or "rejected_by" in state.notes else "deny", outcome)


def orphan(state: CallState, tx: Transaction) -> None:
    """Write the only entry of a call whose host reported an end, but no start."""
    _first_entry(state, tx, "allow", {**state.ending, "status": "orphan", "reason": "No start was recorded"})


def end(state: CallState, tx: Transaction) -> None:
    """A settlement step."""
    record.append(tx, "end", privacy.for_entry(state, state.ending), call=state.id)
