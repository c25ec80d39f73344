"""The record's stories and sessions, as one token may see them. `TenantAccess.record` is one of these."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from sayso._api.access_tokens import Token
from sayso._api.console_queries import END, Activity, CallReport, EntryPlace, Timeline
from sayso._api.inbox_queries import empty_policy
from sayso._api.records import OUTCOMES, RecordedCall, Story
from sayso._history.review import Review, review
from sayso._history.session_task import first_prompt
from sayso._history.shown_diffs import shown_diffs
from sayso._model.decision import EFFECTS
from sayso._model.errors import InputError
from sayso._model.text import name_of
from sayso._model.times import in_words, instant
from sayso._web import costs
from sayso._web.console import Console
from sayso._web.problem import forbidden, not_found

NAMES = ("tool", "agent", "user", "tenant", "session", "run")
#: The filters of the API's search, and those of the Record page and its exports.
FILTERS = ("text", "effect", *NAMES, "since", "until")
STORY_FILTERS = (*FILTERS, "status", "approver", "project", "cost")
_LONGEST_TEXT = 1000
_CHOICES = {"effect": EFFECTS, "status": tuple(OUTCOMES), "cost": ("yes",)}
#: How many blocks of the bitmaps are counted for a page, and in each further step.
_FIRST_COUNT, _FURTHER_COUNT = 200, 4000
#: A search of sessions looks at this many pages' worth at a time.
_SESSION_ROUNDS = 2


def checked_filters(given: Mapping[str, str], names: Collection[str], tenant: str | None) -> dict[str, Any]:
    """Check a search's filters. A token that has a `tenant` may name no other."""
    filters: dict[str, Any] = {name: given[name].strip() for name in names if given.get(name, "").strip()}
    for name, value in filters.items():
        if name in ("since", "until"):
            filters[name] = instant(value, name)
        elif name in _CHOICES:
            filters[name] = value.lower()
            if filters[name] not in _CHOICES[name]:
                choices = " or ".join(", ".join(_CHOICES[name]).rsplit(", ", 1))
                raise InputError(f"{name} is {choices}, not {value[:40]!r}")
        elif name in ("text", "project"):
            if len(value) > _LONGEST_TEXT:
                raise InputError(
                    f"the {name} to find is longer than the limit of {_LONGEST_TEXT:,} characters"
                )
        else:
            name_of(value, name)
    if tenant is not None and filters.get("tenant", tenant) != tenant:
        raise forbidden("this token reads only its own tenant's calls")
    return filters


class RecordAccess:
    """`catch_up` updates the record's summaries if that is quick, and says whether they are up to date."""

    def __init__(self, console: Console, token: Token, catch_up: Callable[[], bool]) -> None:
        self._console, self._queries, self._catch_up = console, console.queries, catch_up
        self._tenant = token.tenant
        #: Diffs come from the server's disk, and hold text that was in no call. Only the operator sees them.
        self.may_see_diffs = token.kind == "approver" and token.tenant is None

    def _filters(self, given: Mapping[str, str]) -> dict[str, Any]:
        filters = checked_filters(given, STORY_FILTERS, self._tenant)
        if "effect" in filters:
            filters["decision"] = filters.pop("effect")
        if self._tenant is not None:
            return {**filters, "owner": self._tenant}
        # Ids are completed among those of all tenants, so a tenant must give them whole.
        for kind in filters.keys() & {"session", "run"}:
            filters[kind] = self._queries.whole_id(kind, filters[kind])
        return filters

    def search(self, given: Mapping[str, str], before: int, size: int) -> tuple[list[Story], int | None]:
        return self._queries.stories(self._filters(given), before, size, self._catch_up())

    def first_count(self, given: Mapping[str, str]) -> tuple[int, int | None] | None:
        """The first step of `count`, or None if that would be slow."""
        filters = self._filters(given)
        return self._queries.count_quickly(filters, END, _FIRST_COUNT) if self._catch_up() else None

    def count(self, given: Mapping[str, str], before: int) -> tuple[int, int | None]:
        """How many stories a search finds in the next stretch of the record, and where to go on."""
        filters, indexed = self._filters(given), self._catch_up()
        if indexed and (counted := self._queries.count_quickly(filters, before, _FURTHER_COUNT)):
            return counted
        found, rest = self._queries.stories(filters, before, END, indexed)
        return len(found), rest

    def export(self, given: Mapping[str, str]) -> Iterator[list[Story]]:
        """All that `search` finds, a batch at a time. A batch may be empty."""
        filters, indexed = self._filters(given), self._catch_up()

        def batches(before: int | None) -> Iterator[list[Story]]:
            while before is not None:
                found, before = self._queries.stories(filters, before, 200, indexed)
                yield found

        return batches(END)

    def call(self, id: str) -> CallReport:
        self._catch_up()
        report = self._queries.report(self._tenant, name_of(id, "a call's id"))
        if report is None:
            raise not_found("call")
        return report

    def place(self, seq: int) -> EntryPlace | None:
        return self._queries.place(seq) if self._tenant is None else None

    def sessions(self, text: str, before: int, size: int) -> tuple[list[Activity], int | None]:
        """The next sessions that show `text`. A page may be short without being the last."""
        self._catch_up()
        wanted, found = " ".join(text.casefold().split()).rstrip("…"), list[Activity]()
        for _ in range(_SESSION_ROUNDS):
            page, rest = self._queries.sessions(self._tenant, before, size)
            found += [it for it in map(_with_task, page) if wanted in _searched_text(it)]
            if len(found) > size:
                return found[:size], found[size - 1].last_seq
            if rest is None or len(found) == size:
                break
            before = rest
        return found, rest

    def session(self, id: str, before: int, after: int | None, size: int) -> tuple[Activity | None, Timeline]:
        self._catch_up()
        timeline = self._queries.timeline(self._tenant, name_of(id, "id"), before, after, size)
        if timeline is None:
            raise not_found("session")
        summary = self._queries.session(self._tenant, id)
        return summary and _with_task(summary), timeline

    def review(self, id: str) -> Review | None:
        """A tenant's review has only what the record says, and there is none of a session that it shares."""
        if self._tenant is not None and self._queries.is_shared(self._tenant, id):
            return None
        return review(
            self._console.store._database, id, self._console.policy(), reads_disk=self._tenant is None
        )

    def cost(self, call: RecordedCall) -> costs.Cost:
        return costs.of_usage(call.usage, self._console.policy() or empty_policy())

    def breakdown(self, found: Review, most: int) -> costs.Breakdown | None:
        """Which of a reviewed session's calls its cost went to."""
        if found.usage is None:
            return None
        batches = self.export({"session": found.session, "cost": "yes"})
        calls = (story.call for batch in batches for story in batch if story.call.session == found.session)
        return costs.breakdown(found.usage, calls, self.cost, most)

    def diffs(self, found: Review, paths: Collection[str]) -> dict[str, str | None]:
        if not self.may_see_diffs:
            return {}
        return shown_diffs(self._console.store._database, found, paths, self._console.policy())


def _with_task(session: Activity) -> Activity:
    if session.task or session.tenant is not None:
        return session
    return session._replace(task=first_prompt(session.agent, session.transcript))


def _searched_text(it: Activity) -> str:
    whose = " · ".join(filter(None, [it.agent, it.user, it.tenant]))
    texts = [it.id, it.project, it.task, whose, in_words(it.began), in_words(it.updated)]
    return " ".join("\0".join(filter(None, texts)).casefold().split())
