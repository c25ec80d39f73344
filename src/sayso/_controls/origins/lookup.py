"""Looking a call's values up, when it is judged and again when it is admitted."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from sayso._call.obstacles import JudgeAgain, Obstacle
from sayso._call.settings import Settings
from sayso._call.state import CallState
from sayso._call.store_failure import go_on_if_observing
from sayso._controls.origins import histories
from sayso._controls.origins.histories import Digests, History
from sayso._model.errors import ApprovalRequired, Denied, InputError
from sayso._model.text import warn
from sayso._policy.origins import judge
from sayso._policy.origins.facts import MENTIONED, USER, Fact, Memory
from sayso._policy.origins.judge import Doubt, Requirement
from sayso._policy.origins.lint import missing_arguments
from sayso._policy.policy import Policy
from sayso._store import calls, origins
from sayso._store.database import Transaction

#: Goes before a step's mark, once an equal call has taken the step again and found the value known.
_LIFTED = "!"


def histories_of(state: CallState, *, writing: bool = False) -> list[History]:
    """Return the histories that a call reads, or adds to. A call made inside a tool also has that tool's."""
    find = histories.to_write if writing else histories.to_read
    scope, found = state.call.scope, {}
    each: CallState | None = state
    while each and each.call.scope.tenant == scope.tenant and each.call.scope.user == scope.user:
        found.update(dict.fromkeys(find(each.call.scope, each.run, each.options.history or each.settings.id)))
        each = each.caller if each.caller and histories.of_scope(each.caller.call.scope) else None
    return list(found)


async def look_up(state: CallState, store: bool) -> None:
    """Find where the values that need an origin have been seen. Without `store`, the store isn't read."""
    own = state.origins
    if own.required:
        own.required, own.sought, own.rows, own.sightings = [], {}, set(), Memory()
    if not state.policy.origins:
        return
    vet_parameters(state.settings, state.policy, state.call.tool)
    # The policy meets the same fault, and denies the call.
    with suppress(InputError):
        own.required = state.policy.requirements(state.call, state.after_seen)
    keys = {key for it in own.required for key in it.keys}
    if keys and store:
        with go_on_if_observing(state.policy):
            await state.io.run(_read, state, keys)
    if supposed := state.run.supposed:
        for key in keys & supposed.keys():
            own.sightings.setdefault(key, []).extend(supposed[key])


def _read(state: CallState, keys: set[str]) -> None:
    own, journal = state.origins, state.run.journal
    marks = {_mark(state, it): it for it in own.required} if journal and state.step else {}
    keys = {*keys, *marks, *(_LIFTED + mark for mark in marks)}
    own.sought = Digests(state.database).sought(histories_of(state), keys)
    own.rows = state.database.read(origins.find, own.sought)
    own.sightings = histories.by_key(own.sought, own.rows)
    # This step doubted the value when the run first came here. What the run learned afterwards is in the
    # store by now, so only what it has learned again on the way here may count.
    for mark in marks.keys() & own.sightings.keys():
        for key in marks[mark].keys:
            own.sightings[key] = list(journal.learned.get(key, ())) if journal else []


def _mark(state: CallState, requirement: Requirement) -> str:
    """Return the key under which the store notes that this step found no origin for a value."""
    assert state.step is not None
    value = requirement.whole or requirement.items[0]
    return f"?{state.step.place.id} {requirement.rule.id} {value.text}"


async def note_doubts(state: CallState) -> None:
    """Keep the values of no known origin, for the call's request and its entry in the record."""
    state.notes.pop("origins", None)
    if not (state.policy.origins or any(run.prompt for run in state.run.outwards())):
        return
    # The record doesn't say otherwise which runs a call was inside, and a backtest must know.
    if (around := histories_of(state)) != [histories.of_scope(state.call.scope)]:
        state.notes["histories"] = list(map(list, around))
    doubts = judge.doubts(state.origins.required, state.origins.sightings)
    if doubts:
        state.notes["origins"] = [_as_data(doubt) for doubt in doubts[: judge.MOST_KEPT]]
    if state.run.journal and state.step:
        known = state.origins.sightings.keys()
        marks = {_mark(state, doubt.requirement) for doubt in doubts}
        lifted = ({_mark(state, it) for it in state.origins.required} & known) - marks
        with go_on_if_observing(state.policy):
            await state.io.run(_keep_marks, state, {*marks, *(_LIFTED + it for it in lifted)} - known)


async def repeat_refusal(state: CallState) -> None:
    """In a replay, refuse a call again at the point where the first run refused it.

    Suppose that a send was refused, and allowed once the agent had looked the address up. Both tries are one
    step. If the replay served the result to the first try, the second would be a new step, and send again.
    """
    if not (state.policy.origins and state.run.journal):
        return
    # Only values that this step has doubted matter here, whatever `after` says.
    seen, state.after_seen = state.after_seen, frozenset(state.policy.after)
    await look_up(state, True)
    state.after_seen, found = seen, state.origins.sightings
    for doubt in judge.doubts(state.origins.required, found):
        if _LIFTED + (mark := _mark(state, doubt.requirement)) in found and mark in found:
            for first in await state.io.run(state.database.read, calls.page, {"id": found[mark][0].call}, 1):
                if first.status == "held":
                    raise ApprovalRequired(
                        f"This call waited for approval. {doubt}", first.details["request"]
                    )
            raise Denied(f"{doubt} ({doubt.requirement.rule.origin})")


def _keep_marks(state: CallState, marks: set[str]) -> None:
    if marks:
        digests, history = Digests(state.database), histories_of(state)[0]
        facts = [Fact(mark, MENTIONED) for mark in marks]
        public, secret = ([], facts) if state.arguments.are_masked() else (facts, [])
        lesson = digests.lesson(history, digests.name(history, state.id), state.call.tool, public, secret)
        state.database.write(origins.add, [lesson], state.call.scope, state.id)


def _as_data(doubt: Doubt) -> dict[str, Any]:
    seen = doubt.seen
    return {
        "argument": doubt.requirement.argument,
        "value": doubt.shown(),
        "rule": doubt.requirement.rule.id,
        "seen_in": seen and ("user" if seen.tool == USER else seen.tool),
        "call": seen and seen.call,
        "reason": str(doubt),
    }


def recheck(state: CallState, tx: Transaction) -> Obstacle | None:
    """At admission, judge the call again if a sighting that it relied on has been erased or pruned."""
    own = state.origins
    return JudgeAgain() if own.rows and not own.rows <= origins.find(tx, own.sought) else None


def vet_parameters(settings: Settings, policy: Policy, tool: str) -> None:
    """Warn, once, of each origin that matches the tool but names none of its parameters."""
    if tool in settings.parameters:
        for warning in missing_arguments(policy.origins, tool, settings.parameters[tool]):
            if warning not in settings.warned:
                settings.warned.add(warning)
                warn(warning)
