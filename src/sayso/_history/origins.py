"""What each past session had seen at each of its calls, so that a backtest can judge origins."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress

from sayso._controls.origins import histories
from sayso._controls.origins.histories import Digests, History
from sayso._controls.sessions.state import is_report
from sayso._history.past_calls import PastCall
from sayso._model.call import MODEL
from sayso._model.errors import InputError
from sayso._model.values import decode
from sayso._policy.origins import facts, judge, results
from sayso._policy.origins.facts import MENTIONED, USER, Memory, TooMuch
from sayso._policy.policy import Policy
from sayso._store import origins, sessions
from sayso._store.database import Database


class Recollection:
    """Learns from past calls, in their order. `database` is their store, unless they are from transcripts.

    Results and sessions' messages come from the record, so the policy of the time need not have had origins.
    Other words of the user's are in the store only as digests, if at all.
    """

    def __init__(self, policy: Policy, database: Database | None) -> None:
        self._policy, self._database = policy, database
        self._memories: dict[History, Memory] = defaultdict(Memory)
        #: For each session, the entry up to which its messages have been read.
        self._read: dict[str, int] = {}
        self._with_words: set[History] = set()
        self._order = 0
        #: How many calls had a doubtful value that the user may have typed, in words that weren't kept.
        self.without_words = 0

    def sightings(self, past: PastCall, seen: frozenset[str]) -> Memory:
        """Return where the values of the call had been seen, when it was made."""
        found = Memory()
        try:
            required = self._policy.requirements(past.call, seen)
        except InputError:
            return found  # The policy meets the same fault, and denies the call.
        if keys := {key for it in required for key in it.keys}:
            for memory in self._sources(past, keys):
                for key in keys & memory.keys():
                    found.setdefault(key, []).extend(memory[key])
        doubts = judge.doubts(required, found)
        if any(it.requirement.origin.from_user for it in doubts) and not self._has_words(past):
            self.without_words += 1
        return found

    def _sources(self, past: PastCall, keys: set[str]) -> list[Memory]:
        around, database = _histories(past), self._database
        sources = [self._memories[history] for history in around]
        if database is not None and past.time is not None:
            for history in around:
                if history.kind == "session":
                    self._read_messages(database, history, past.seq)
            sought, until = Digests(database).sought(around, keys), past.time.timestamp() + 1e-6
            rows = database.read(origins.find, sought)
            sources.append(histories.by_key(sought, [it for it in rows if it[1] == USER and it[3] <= until]))
        return sources

    def _read_messages(self, database: Database, session: History, before: int) -> None:
        after = self._read.get(session.name, 0)
        while page := database.read(sessions.said_by_user, session.name, after, before):
            for _, content in page:
                if not is_report(said := facts.typed_text(decode(content))):
                    self.hear(session, said)
            after = page[-1][0]
        self._read[session.name] = after

    def hear(self, history: History, message: str) -> None:
        memory = self._memories[history]
        if message and not (facts.is_sentence(message) and facts.value_key(message.strip()) in memory):
            with suppress(TooMuch):
                memory.learn(USER, facts.of_words(message))
                self._with_words.add(history)

    def _has_words(self, past: PastCall) -> bool:
        database = self._database
        return any(
            it in self._with_words or (database and database.read(origins.has_words, it.kind, it.name))
            for it in _histories(past)
        )

    def before(self, past: PastCall) -> None:
        """Take in what the user said just before the call, if that came with it."""
        for message in past.said:
            self.hear(_histories(past)[0], message)

    def after(self, past: PastCall) -> None:
        """Take in the result of a call that ran."""
        if past.result is None or past.call.tool == MODEL:
            return
        try:
            found = results.of_result(past.result(), past.call.args, failed=past.failed)
        except TooMuch:
            return
        # Plain words would only make reasons more exact, and would fill the memory.
        kept = [it for it in found if it.place != MENTIONED or it.key[0] != "~" or "@" in it.key]
        self._order += 1
        own, *around = _histories(past)
        for history in (own, *(it for it in around if histories.passes_to(own, it))):
            self._memories[history].learn(past.call.tool, kept, self._order, past.id)


def _histories(past: PastCall) -> list[History]:
    scope = past.call.scope
    recorded = [History(*it) for it in past.histories]
    return recorded or [histories.of_scope(scope) or History("guard", "", scope.tenant)]
