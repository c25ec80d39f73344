"""A call's story: what became of it in the end, and why. Pages, exports, counts and `log` all tell this one.

A call that asks is often recorded more than once: as held, and again each time that it is made. Each of
those entries is a try, and the tries that share a request are one story. The try that ran stands for the
story, or else the latest. If that one was held, the request says what has happened since.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from sayso._model import errors
from sayso._model.digest import digest
from sayso._model.values import readable
from sayso._store import blanks, calls, requests
from sayso._store.calls import RecordedCall
from sayso._store.database import Database, Transaction
from sayso._store.requests import Request
from sayso._text.jsontext import dump

#: Every outcome, with the words that people are shown for it.
OUTCOMES = {
    "ok": "ran",
    "failed": "failed",
    "cancelled": "cancelled",
    "open": "no end yet",
    "waiting": "waiting",
    "approved": "approved, not run",
    "expired": "expired",
    "rejected": "rejected",
    "denied": "denied",
    "limited": "over a limit",
    "halted": "halted",
    "blocked": "blocked",
    "damaged": "damaged",
}
#: The outcomes of a call that is still held. One becomes another as time passes, with no entry.
HELD = ("waiting", "approved", "expired")
_REFUSALS = {
    "BudgetExceeded": "limited",
    "RateLimited": "limited",
    "Halted": "halted",
    "CheckFailed": "blocked",
}
_OWN_ERRORS = {kind.__name__ for kind in (*errors.Refused.__subclasses__(), errors.HostFailure)}


class Story(NamedTuple):
    """`call` is the try that stands for the story, and `outcome` is one of OUTCOMES.

    cause    Why it did not simply run, in a sentence, or "" if it did.
    request  The question that was put to a person, if it is still kept.
    """

    call: RecordedCall
    outcome: str
    cause: str
    approver: str | None
    rejected_by: str | None
    request: Request | None

    @property
    def label(self) -> str:
        return OUTCOMES[self.outcome]

    @property
    def answered_by(self) -> str | None:
        return self.rejected_by or self.approver

    @property
    def was_asked(self) -> bool:
        return self.call.effect == "ask" or self.request is not None

    @property
    def decision(self) -> str:
        """How it is counted: "deny" if it was refused, else "ask" if a person was asked, or "allow"."""
        if self.call.effect == "deny" or self.outcome == "rejected":
            return "deny"
        return "ask" if self.was_asked else "allow"


def error_in_words(error: str | None) -> str:
    """An error's text without the name of sayso's own class. The class of a tool's error is kept."""
    kind, _, rest = (error or "").partition(": ")
    return rest if kind in _OWN_ERRORS else error or ""


def tell(call: RecordedCall, request: Request | None) -> Story:
    """Work out a story from the try that stands for it."""
    approver, rejected_by = call.approver, call.details.get("rejected_by")
    outcome, cause = call.status, error_in_words(call.error)
    if blanks.ERASED in call.details:
        # An erasure deletes the request last. The story must not change again when it does.
        request = None
    if call.status == "held":
        return _still_held(call, request)
    if call.status == "refused":
        outcome = "rejected" if rejected_by else _REFUSALS.get((call.error or "").partition(":")[0], "denied")
        if approver is None and request and request.answer and request.status != "rejected":
            approver = request.answer["by"]
    elif call.status == "orphan":
        outcome, cause = ("failed", cause) if call.error else ("ok", "No start was recorded.")
    elif call.status == "open" and call.effect == "ask" and approver is None:
        cause = "It was left to the coding agent to ask, and that has not reported running it."
    elif call.status not in OUTCOMES:
        outcome = "damaged"
    return Story(call, outcome, cause, approver, rejected_by, request)


def _still_held(call: RecordedCall, request: Request | None) -> Story:
    if request is None:
        cause = "It was held. Its request and any answer are no longer kept."
        return Story(call, "expired", cause, None, None, None)
    if request.answer is None:
        if request.status == "pending":
            return Story(call, "waiting", f"It waits as request {request.id}.", None, None, request)
        return Story(call, "expired", "Its request ended with no answer.", None, None, request)
    by, reason = request.answer["by"], request.answer["reason"]
    if request.status == "rejected":
        return Story(call, "rejected", requests.rejection_text(by, reason), None, by, request)
    if request.status == "expired":
        return Story(call, "expired", "The approval ended before it was used.", by, None, request)
    cause = "A later call used the approval." if request.status == "used" else "It has not been made again."
    return Story(call, "approved", cause, by, None, request)


def as_data(call: RecordedCall, story: Story) -> dict[str, Any]:
    """A try's recorded fields, unchanged, and after them those of its story."""
    return {
        **readable(call),
        "outcome": story.outcome,
        "cause": story.cause,
        "answered_by": story.answered_by,
        "superseded_by": None if story.call.seq == call.seq else story.call.id,
    }


def request_id(call: RecordedCall) -> str | None:
    return call.details.get("request")


def has_run(call: RecordedCall) -> bool:
    return call.status not in ("held", "refused")


def may_be_a_try(call: RecordedCall) -> bool:
    """Whether a call names a request, or may have run on a standing approval. Others stand alone."""
    return request_id(call) is not None or (call.approver is not None and has_run(call))


def fingerprint(outline: RecordedCall) -> str:
    whose = outline.session, outline.agent, outline.user, outline.tenant
    return digest(dump([outline.tool, outline.args, outline.cwd, *whose]).encode())[:32]


def is_made_again(request: Request | None, made: datetime) -> bool:
    """Whether a call that names no request is the next try of the equal call that `request` held.

    After an answer of "always", the next try runs on the standing approval and leaves the request unused.
    """
    if request is None or request.answer is None or request.status not in ("approved", "expired"):
        return False
    return bool(request.answer["time"] <= made <= request.expires)


def told(
    database: Database, found: Iterable[RecordedCall], session: str | None = None
) -> Iterator[tuple[RecordedCall, Story]]:
    """Yield each of some calls, oldest first, with its story. `session` is theirs, if they all have one.

    This reads the record alone, so it works on a store whose summaries were never made.
    """
    links = None
    for call in found:
        if links is None and request_id(call) is not None:
            links = _Links(database, call.seq, session)
        request = request_id(call) or (links.joined.get(call.seq) if links else None)
        if links is None or request is None:
            yield call, tell(call, None)
        else:
            # A try that is newer than the links stands for its story.
            last = max(links.last.get(request, (False, 0)), (has_run(call), call.seq))[1]
            yield call, database.read(_story_at, call, last, request)


def _story_at(tx: Transaction, call: RecordedCall, seq: int, request: str) -> Story:
    if seq != call.seq:
        call = next(calls.among(tx, [seq], {}, 1, calls.salvaged), (call, 0))[0]
    return tell(call, requests.find(tx, request))


class _Links:
    """The tries from one entry on. `tries.py` keeps the same links in a table, for the console."""

    def __init__(self, database: Database, first: int, session: str | None) -> None:
        #: For each request, whether the try that stands for its story ran, and that try's `seq`.
        self.last: dict[str, tuple[bool, int]] = {}
        #: The request of each try that names none.
        self.joined: dict[int, str] = {}
        unrun: dict[str, str] = {}
        after = first - 1
        while page := database.read(calls.answered, after, session):
            after = page[-1].seq
            for call in filter(may_be_a_try, page):
                request, key = request_id(call), fingerprint(call)
                earlier = unrun.pop(key, None)
                if request is None:
                    if earlier is None or not is_made_again(database.read(requests.find, earlier), call.time):
                        continue
                    request = self.joined[call.seq] = earlier
                if not has_run(call):
                    unrun[key] = request
                self.last[request] = max(self.last.get(request, (False, 0)), (has_run(call), call.seq))
