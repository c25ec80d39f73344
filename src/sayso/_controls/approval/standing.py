"""Standing approvals, which a person gave with "always"."""

from __future__ import annotations

from sayso._call.state import CallState
from sayso._controls.approval import binding
from sayso._controls.entries import masked_args
from sayso._model.decision import Decision
from sayso._model.values import decode
from sayso._store import grants, requests


def that_apply(state: CallState, decision: Decision) -> tuple[tuple[tuple[str, str, str], ...], str | None]:
    """The standing approvals that answer this decision's rules, as `Policy.decide` takes them.

    The second value names who gave the last of them.
    """
    if binding.is_once_only(state, decision):
        return (), None
    scope, rules = state.call.scope, binding.asking_rules(decision)
    stored = state.database.read(grants.for_scope, state.policy.path, state.policy.name, scope)
    needs_digest = not state.arguments.opaque and any(terms["pattern"] is None for _, terms in stored)
    arguments = binding.of_arguments(state) if needs_digest else None
    granted, by = [], None
    for grant_id, terms in stored:
        if terms["pattern"] is None and terms["exact"] != arguments:
            continue
        if terms["pattern"] and not grants.bounds_hold(terms, state.call.tool, decode(masked_args(state))):
            continue
        for rule in rules:
            if rule["id"] in terms["rules"] and not requests.objection(
                [rule], scope.user, terms["by"], terms["roles"]
            ):
                granted.append((rule["id"], terms["pattern"] or "*", grant_id))
                by = terms["by"]
    return tuple(granted), by
