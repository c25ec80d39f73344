"""Requests for approval. Every answer goes through `answer`, which enforces who may give it.

    pending ─→ approved ─→ used
       │   └─→ rejected
       └─────→ expired   (also from approved)

A request's binding is a digest that identifies its call. A request is live until the caller has
received its outcome, and a binding has at most one live request, so repeating a call doesn't ask twice.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sayso._model.call import SCOPE_NAMES, Scope, scope_names
from sayso._model.digest import short_id
from sayso._model.errors import InputError, NotAllowed
from sayso._model.times import moment
from sayso._model.up_to import UpTo
from sayso._model.value import Report
from sayso._model.values import decode
from sayso._store import grants, record
from sayso._store.database import Row, Transaction
from sayso._text.jsontext import dump, parse

#: Seconds until an unanswered request expires. An answer then has as long again to be used.
LIFETIME = 24 * 3600.0
SHORTEST_PREFIX = 4
_SELECT = "SELECT id, status, at, expires, question, answer FROM requests"
#: How long an approval lasts, in words, by its `always`.
SPANS = {None: "once", "session": "for this session", "forever": "from now on"}


@dataclass(frozen=True, kw_only=True)
class Request(Report):
    """A call that waits, or waited, for a person. Secrets in its arguments are masked.

    status  "pending", "approved", "rejected", "used" or "expired".
    reason  Why it was held. `rules` are the rules that ask, and `parts` are the parts of the call.
    always  Whether it may be approved for more than this once.
    confined  Whether its command would run in the sandbox.
    answer  Once decided: `by`, `roles`, `reason` and `time`.
    """

    id: str
    status: str
    time: datetime
    expires: datetime
    tool: str
    args: dict[str, Any]
    cwd: str | None
    reason: str
    rules: list[dict[str, Any]]
    parts: list[dict[str, Any]]
    always: bool
    confined: bool
    run: str | None
    session: str | None
    agent: str | None
    user: str | None
    tenant: str | None
    answer: dict[str, Any] | None
    _question: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def _prompt(self) -> str:
        """The reason, then all the parts that ask and what would stop that. Older requests lack those."""
        return str(self._question.get("prompt", self.reason))


def _request(tx: Transaction, row: Row) -> Request:
    request_id, status, at, expires, question, answer = row
    question, answer = parse(question), answer and parse(answer)
    shown = ("cwd", "reason", "rules", "parts", "always", *SCOPE_NAMES)
    return Request(
        id=request_id,
        status="expired" if status in ("pending", "approved") and expires <= tx.now else status,
        time=moment(at),
        expires=moment(expires),
        tool=question["tool"],
        args=decode(question["args"]),
        **{name: question[name] for name in shown},
        confined=question.get("confined", False),
        answer=answer and {**answer, "time": moment(answer["time"])},
        _question=question,
    )


def _note(tx: Transaction, request: Request, event: str, **more: Any) -> None:
    scope = Scope(**scope_names(request))
    record.append(tx, "approval", {"event": event, "id": request.id, **more}, tool=request.tool, scope=scope)


def objection(
    rules: Iterable[Mapping[str, Any]], caller: str | None, by: str, roles: Iterable[str]
) -> str | None:
    """Return why `by` may not approve `caller`'s call under these rules, or None if they may."""
    names = {f"role:{role}" for role in roles} | (set() if by.startswith("role:") else {by})
    for rule in rules:
        if rule["approvers"] and names.isdisjoint(rule["approvers"]):
            return f"only {' or '.join(rule['approvers'])} may decide this ({rule['origin']}), not {by}"
        if not rule["self_approve"] and caller is not None and by.casefold() == caller.casefold():
            return f"{by} made this call, and someone else must approve it ({rule['origin']})"
    return None


def get(tx: Transaction, request_id: str) -> Request:
    """Return a request by its id, or by the start of its id."""
    prefix = request_id.strip().lower()
    rows = []
    if len(prefix) >= SHORTEST_PREFIX and not prefix.strip("0123456789abcdef"):
        rows = tx.rows(f"{_SELECT} WHERE id BETWEEN ? AND ? LIMIT 2", prefix, prefix.ljust(32, "f"))
    if len(rows) != 1:
        many = "more than one" if rows else "no"
        raise InputError(f"there is {many} request {request_id[:40]!r}; `sayso pending` lists their ids")
    return _request(tx, rows[0])


def find(tx: Transaction, request_id: str) -> Request | None:
    """Return a request by its whole id, or None if it has been pruned or erased."""
    row = tx.row(f"{_SELECT} WHERE id = ?", request_id)
    return None if row is None else _request(tx, row)


def rejection_text(by: str, reason: str) -> str:
    return f"Rejected by {by}" + (f": {reason}" if reason else ".")


def pending(tx: Transaction) -> list[Request]:
    rows = tx.rows(f"{_SELECT} WHERE status = 'pending' AND expires > ? ORDER BY at, id", tx.now)
    return [_request(tx, row) for row in rows]


def answered_and_unused(tx: Transaction, since: float) -> list[Request]:
    rows = tx.rows(f"{_SELECT} WHERE status <> 'used' AND answer IS NOT NULL AND at >= ? ORDER BY at", since)
    return [_request(tx, row) for row in rows]


def live(tx: Transaction, binding: str) -> Request | None:
    """Return the live request for a binding, and lock the binding until the transaction ends."""
    tx.lock(f"request:{binding}")
    row = tx.row(f"{_SELECT} WHERE live = ?", binding)
    if row is None:
        return None
    if row[3] <= tx.now:
        retire(tx, row[0])
        return None
    return _request(tx, row)


def paused(tx: Transaction, pause: str) -> Request | None:
    """Return the newest live request whose binding starts with `pause`, even if it has expired."""
    sql = f"{_SELECT} WHERE live BETWEEN ? AND ? ORDER BY at DESC LIMIT 1"
    row = tx.row(sql, pause, pause + "g")
    return None if row is None else _request(tx, row)


def create(tx: Transaction, binding: str, question: Mapping[str, Any]) -> Request:
    request_id = short_id()
    tx.run(
        "INSERT INTO requests (id, live, status, at, expires, question) VALUES (?, ?, 'pending', ?, ?, ?)",
        request_id,
        binding,
        tx.now,
        tx.now + LIFETIME,
        dump(question),
    )
    request = get(tx, request_id)
    _note(tx, request, "requested", args=question["args"], reason=request.reason)
    return request


def restate(tx: Transaction, request: Request, question: Mapping[str, Any]) -> Request:
    """Replace a pending request's question, after the policy or its file has changed."""
    sql = "UPDATE requests SET question = ?, expires = ? WHERE id = ? AND status = 'pending'"
    tx.run(sql, dump(question), tx.now + LIFETIME, request.id)
    return get(tx, request.id)


def withdraw(tx: Transaction, request_id: str) -> None:
    """Retire a request whose call has gone on without it, unless it has been used."""
    if tx.row("SELECT 1 FROM requests WHERE id = ? AND live IS NOT NULL", request_id):
        retire(tx, request_id)


def retire(tx: Transaction, request_id: str) -> None:
    """End a request without using it, so that the same call will ask again."""
    tx.run(
        "UPDATE requests SET live = NULL, status = CASE status WHEN 'rejected' THEN status ELSE 'expired' END"
        " WHERE id = ?",
        request_id,
    )


def use(tx: Transaction, request_id: str) -> bool:
    """Mark an approved request as used. Of several callers that try, only one gets True."""
    sql = (
        "UPDATE requests SET live = NULL, status = 'used'"
        " WHERE id = ? AND status = 'approved' AND expires > ?"
    )
    return tx.run(sql, request_id, tx.now) > 0


def answer(
    tx: Transaction,
    request_id: str,
    approve: bool,
    by: str,
    roles: tuple[str, ...],
    reason: str,
    always: str | None = None,
    pattern: str | None = None,
    up_to: UpTo | None = None,
    *,
    standing: str | None = None,
) -> Request:
    """Approve or reject a pending request. With `always`, also create a standing approval.

    `standing` is the id of a standing approval that seems to cover the request. Such an answer only ends the
    wait, and can't be used by itself.
    """
    request = get(tx, request_id)
    if request.status != "pending":
        raise _too_late(request)
    # Whoever made a call may always withdraw it.
    refusal = objection(request.rules, request.user, by, roles) if approve or by != request.user else None
    if refusal:
        raise NotAllowed(refusal)
    given = {"by": by, "roles": list(roles), "reason": reason, **({"standing": standing} if standing else {})}
    status = "approved" if approve else "rejected"
    sql = "UPDATE requests SET status = ?, expires = ?, answer = ? WHERE id = ? AND status = 'pending'"
    if not tx.run(sql, status, tx.now + LIFETIME, dump({**given, "time": tx.now}), request.id):
        raise _too_late(get(tx, request.id))
    more = {}
    if always:
        terms = grants.terms_for(request._question, always, pattern, up_to)
        grants.create(tx, request.id, terms, by, roles)
        more = {"up_to": terms["up_to"]} if terms["up_to"] else {}
    tx.announce()
    _note(tx, request, status, **given, always=always, pattern=pattern, **more)
    return get(tx, request.id)


def _too_late(request: Request) -> NotAllowed:
    if request.status == "expired" or request.answer is None:
        return NotAllowed(f"request {request.id} has expired; the call will ask again when it is next made")
    verb = "rejected" if request.status == "rejected" else "approved"
    return NotAllowed(f"request {request.id} was already decided: {verb} by {request.answer['by']}")
