"""What exactly an approval is for, and who may give it. The digests made here are stored."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from sayso._call.state import CallState
from sayso._controls.confinement import ONE_UNCONFINED_RUN
from sayso._controls.entries import rule_data
from sayso._model.decision import Decision
from sayso._store import requests


def asking_rules(decision: Decision) -> list[dict[str, Any]]:
    """The rules that an approval must answer, as a request stores them."""
    return [
        {**rule_data(rule), "approvers": list(rule.approvers), "self_approve": rule.self_approve}
        for rule in decision.asking
    ]


def may_approve(state: CallState, decision: Decision, by: str, roles: Iterable[str] = ()) -> bool:
    return requests.objection(asking_rules(decision), state.call.scope.user, by, roles) is None


def folder(state: CallState) -> str | None:
    """The working folder, if the call's meaning depends on it."""
    return (state.call.cwd or os.getcwd()) if state.policy.depends_on_folder(state.call) else None


def of_arguments(state: CallState) -> str:
    """A digest of "these very arguments". It includes their folder, and what a billable call would buy."""
    return state.arguments.digest(folder(state), state.carried.get("intent"))


def of_call(state: CallState, arguments: str) -> str:
    """The key of the call's request: its arguments, whose call it is, and any limits to be waived."""
    scope, options = state.call.scope, state.options
    whose = (scope.agent, scope.user, scope.tenant, scope.session)
    waived = state.carried.get("over", ())
    # Whoever approves a confined run has not approved one outside the sandbox.
    terms = (*options.approval_terms, *(["confined"] if state.needs else []))
    return options.pause + state.arguments.digest(arguments, *whose, *waived, *terms)


def forbids_always(decision: Decision) -> bool:
    return not all(rule.always for rule in decision.asking)


def is_once_only(state: CallState, decision: Decision) -> bool:
    """Whether "always" is ruled out.

    It is if a rule says so, and for a call that costs money, passes a limit, isn't understood or asks to
    leave the sandbox.
    """
    costly = "intent" in state.carried or "over" in state.carried
    return (
        costly
        or forbids_always(decision)
        or any(rule.id in ("unknown", f"python:{ONE_UNCONFINED_RUN}") for rule in decision.asking)
    )
