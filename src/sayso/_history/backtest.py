"""Trying a policy on past calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from sayso._analysis.shell.routines.session import Session
from sayso._history.origins import Recollection
from sayso._history.past_calls import PastCall, decide_enforced
from sayso._model.call import Call
from sayso._model.decision import STRICTNESS, Decision
from sayso._model.errors import InputError
from sayso._model.text import counted
from sayso._policy.confinement import asks_to_be_unconfined, needs_of
from sayso._policy.load.rules import rule_label
from sayso._policy.policy import Policy
from sayso._store.database import Database

#: Past this many, further groups are counted together, so that memory stays flat.
_MOST_GROUPS = 2000


@dataclass(slots=True)
class Group:
    """The calls whose decision changed in the same way for the same cause."""

    before: str
    after: str
    cause: str
    example: PastCall
    calls: int = 0


class Backtest:
    """Decides past calls again under a policy, and counts what changes."""

    def __init__(self, policy: Policy, protected: Collection[str], database: Database | None = None) -> None:
        self._policy, self._protected = policy, protected
        self._origins = Recollection(policy, database) if policy.origins else None
        self._groups: dict[tuple[str, str, str], Group] = {}
        #: The `after` patterns that each session has matched so far.
        self._seen: dict[str | None, frozenset[str]] = {}
        self.effects: Counter[str] = Counter()
        #: For each reason why calls can't be judged, their number and the first few of them.
        self.unjudged: dict[str, tuple[int, list[PastCall]]] = {}

    def changes(self, history: Iterable[PastCall]) -> Iterator[tuple[PastCall, Decision]]:
        """Yield each call that is now decided differently. Time conditions see the time when it was made."""
        for past in history:
            call = past.call
            session = call.scope.session or call.scope.run
            seen, runs = self._seen.get(session, frozenset()), past.ran
            if self._origins:
                self._origins.before(past)
            if past.unjudged:
                count, first = self.unjudged.get(past.unjudged, (0, []))
                self.unjudged[past.unjudged] = count + 1, [*first, past][:3]
            else:
                now = past.time and past.time.timestamp()
                sightings = self._origins and self._origins.sightings(past, seen)
                decision = decide_enforced(
                    self._policy,
                    call,
                    seen,
                    protected=self._protected,
                    now=now,
                    sightings=sightings,
                    session=Session(confined=_would_be_confined(self._policy, call)),
                )
                self.effects[decision.effect] += 1
                runs = decision.effect == "allow" or (decision.effect == "ask" and past.ran)
                if decision.effect != past.effect:
                    self._count(past, decision)
                    yield past, decision
            if runs and (met := {it for it in self._policy.after if self._policy.matches(it, call)}):
                self._seen[session] = seen | met
            if runs and self._origins:
                self._origins.after(past)

    def notes(self) -> list[str]:
        if not (self._origins and self._origins.without_words):
            return []
        return [
            f"For {counted(self._origins.without_words, 'call')} with a value of no known origin, none of the"
            " user's words were kept. The user may have typed the value."
        ]

    def _count(self, past: PastCall, decision: Decision) -> None:
        if decision.rule is not None and decision.rule.id != "unknown":
            cause = rule_label(decision.rule)
        else:
            parts = (part.cause for part in decision.findings if part.effect == decision.effect)
            cause = next(parts, past.call.tool)
            if decision.rule is None:
                cause = f"no rule for {cause}"
        key = past.effect, decision.effect, cause
        if key not in self._groups and len(self._groups) >= _MOST_GROUPS:
            key = past.effect, decision.effect, "others"
        group = self._groups.get(key) or self._groups.setdefault(key, Group(*key, past))
        group.calls += 1

    def groups(self) -> list[Group]:
        """Return the groups. Newly allowed calls come first, because a wrong allow costs the most."""
        return sorted(
            self._groups.values(), key=lambda it: (STRICTNESS[it.after], -STRICTNESS[it.before], -it.calls)
        )


def _would_be_confined(policy: Policy, call: Call) -> bool:
    """Whether the policy's sandbox would take the call, on a machine and a host where it works."""
    if not policy.sandbox.enabled or call.tool != "shell" or asks_to_be_unconfined(call.args.get("command")):
        return False
    try:
        return needs_of(policy.subjects(call)).belongs_inside
    except InputError:
        return False
