"""Reading past calls from the store, and deciding one again."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from sayso._model.call import Call, Scope, scope_names
from sayso._model.decision import Decision
from sayso._model.projects import is_within
from sayso._policy import ceilings
from sayso._policy.policy import Policy
from sayso._scan.detector import MASK_OPENING
from sayso._store import calls, contents, corrections, gaps, requests
from sayso._store.calls import RecordedCall
from sayso._store.database import Database

MASKED = "their arguments are masked"
_LATEST = 500


@dataclass(slots=True)
class PastCall:
    """One call that was made.

    effect    What was decided then. From a transcript, "allow" if it ran and "deny" if it was stopped.
    answer    What a person said: "approved", "rejected", "corrected", or "unclear" if it may have been no.
    unjudged  Why a policy alone can't decide it again, if so.

    The rest is for origins. `result` fetches the call's result. `said` is what the user has said since the
    last call, in a transcript. `seq` and `histories` are as the record has them.
    """

    id: str
    time: datetime | None
    call: Call
    effect: str
    ran: bool
    answer: str | None = None
    unjudged: str | None = None
    result: Callable[[], Any] | None = None
    failed: bool = False
    said: Sequence[str] = ()
    seq: int = 0
    histories: Sequence[list[Any]] = ()


def is_masked(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(is_masked, value)) or any(map(is_masked, value.values()))
    if isinstance(value, list):
        return any(map(is_masked, value))
    if isinstance(value, bytes):
        return MASK_OPENING.encode() in value
    return isinstance(value, str) and MASK_OPENING in value


def _unjudged(call: RecordedCall) -> str | None:
    """Return why a policy alone can't decide this call again, or None if it can."""
    rule = call.rule or {"id": ""}
    if call._withheld:
        return f"their arguments were {call._withheld}"
    if is_masked(call.args):
        return MASKED
    if not call.reason or call.status == "orphan":
        return "they never came before the policy"
    if rule["id"].startswith(("python:", "limit:")) or (
        rule["id"] == "ceiling" and ".toml:" not in rule["origin"]
    ):
        return "a Python rule, a limit or a correction decided them"
    return None


def _past(call: RecordedCall) -> PastCall:
    scope = Scope(**scope_names(call), roles=tuple(call.roles), allow=tuple(call.details.get("allow", ())))
    effect = call.details.get("observed", {}).get("effect") or call.details.get("decided") or call.effect
    answer = None
    if call.approver:
        # The policy's own decision was to ask, even if a standing approval answered.
        effect, answer = "ask", "approved"
    elif call.effect == "ask" and call.status == "open":
        answer = "unclear"  # When the user refuses at a host's prompt, the host reports nothing.
    made = Call(call.tool, call.args, scope, cwd=call.cwd, workspace=call.workspace)
    return PastCall(
        call.id, call.time, made, effect, call.status not in ("refused", "held"), answer, _unjudged(call)
    )


class StoredCalls:
    """The calls in a store."""

    #: How many rejections of similar calls it takes to propose a deny rule.
    enough_rejections = 1

    def __init__(
        self, database: Database, since: float | None, project: tuple[str, ...] | None = None
    ) -> None:
        self.database, self._filters = database, {"since": since, "project": project}
        self._since, self._project = since, project

    def size(self) -> int | None:
        return self.database.read(calls.count, self._filters)

    def calls(self) -> Iterator[PastCall]:
        for call in calls.calls(self.database, self._filters, None):
            past = _past(call)
            past.seq, past.histories = call.seq, call.details.get("histories", ())
            if call.status in ("ok", "failed"):
                past.result, past.failed = partial(self._result, call), call.status == "failed"
            yield past

    def _result(self, call: RecordedCall) -> Any:
        if call.content is None:
            return call.result
        content = self.database.read(contents.read_as, call.content["digest"], call.tenant)
        return content and content.value

    def latest_asks(self) -> list[PastCall]:
        """Return the latest calls that asked, newest first. One that nobody could answer was refused."""
        found = [
            call
            for effect in ("ask", "deny")
            for call in calls.calls(self.database, {**self._filters, "effect": effect}, _LATEST)
        ]
        newest_first = map(_past, sorted(found, key=lambda call: call.time, reverse=True))
        return [past for past in newest_first if past.effect == "ask"]

    def refused_unattended(self) -> Iterator[PastCall]:
        """Yield the calls that unattended runs were refused, but for those that a person has rejected."""
        answered = self.database.read(requests.answered_and_unused, self._since or 0)
        rejected = {request.id for request in answered if request.status == "rejected"}
        for call in calls.calls(self.database, {**self._filters, "effect": "ask"}, None):
            if call.details.get("unattended") and call.details.get("request") not in rejected:
                yield _past(call)

    def answers(self) -> Iterator[PastCall]:
        """Yield the calls that a person has approved, rejected or corrected."""
        found = self.database.read(corrections.find, {}, calls.at_most(None))
        overruled = {correction.step for correction in found if correction._objects}
        for past in self.calls():
            if past.id in overruled:
                past.answer = "corrected"
            if past.answer:
                yield past
        # An answer joins its call's record when the agent retries. The others are only on their requests.
        for request in self.database.read(requests.answered_and_unused, self._since or 0):
            if self._project and not self._is_of_project(request, self._project):
                continue
            call = Call(request.tool, request.args, Scope(**scope_names(request)), cwd=request.cwd)
            answer = "rejected" if request.status == "rejected" else "approved"
            yield PastCall(
                request.id, request.time, call, "ask", False, answer, MASKED if is_masked(call.args) else None
            )

    def _is_of_project(self, request: requests.Request, project: tuple[str, ...]) -> bool:
        """A request names no project, so this goes by the folders of its call and of its policy."""
        return is_within(request.cwd, project) or is_within(request._question["policy"], project)

    def notes(self) -> list[str]:
        pruned = sum(gap.last - gap.first + 1 for gap in self.database.read(gaps.every))
        return [f"The calls among {pruned:,} pruned entries can't be judged."] if pruned else []


def decide_enforced(policy: Policy, call: Call, seen: frozenset[str] = frozenset(), **more: Any) -> Decision:
    """Decide a call as if observe mode were off, and apply its agent's ceiling."""
    decision = policy.decide(call, seen=seen, **more)
    decision = ceilings.apply(policy, call, decision)
    return decision.observed or decision
