"""Reading calls from the record. A call's start entry and end entry are joined into one `RecordedCall`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeAlias

from sayso._model.amounts import whole_number
from sayso._model.decision import EFFECTS
from sayso._model.errors import InputError, StoreError
from sayso._model.projects import is_within
from sayso._model.times import moment
from sayso._model.value import Report
from sayso._model.values import decode
from sayso._store import blanks, pieces, prefixes, record
from sayso._store.database import Database, Row, Transaction, size_of
from sayso._text.jsontext import dump, parse

#: Listings show this many characters from the end of a call's id, and commands accept them as the id.
SHORT_ID = 8
_PAGE = 200
_SELECT = """
SELECT c.seq, c.at, c.call_id, c.tool, c.run, c.session, c.agent, c.user_name, c.tenant, c.effect, c.body,
    (SELECT e.body FROM entries e WHERE e.call_id = c.call_id AND e.kind = 'end' ORDER BY e.seq DESC LIMIT 1)
        AS ending
FROM entries c WHERE c.kind = 'call'"""
_LARGE, _START = ("body", "ending"), 10
_FILTERS = {
    "id": "c.call_id = ?",
    "tool": "c.tool = ?",
    "tool_like": "c.tool LIKE ? ESCAPE '!'",
    "body": "lower(c.body) LIKE ? ESCAPE '!'",
    "may_hold": f"(c.body {pieces.HAS_PIECES} OR lower(c.body) LIKE ? ESCAPE '!')",
    "run": "c.run = ?",
    "session": "c.session = ?",
    "agent": "c.agent = ?",
    "user": "c.user_name = ?",
    "tenant": "c.tenant = ?",
    "effect": "c.effect = ?",
    "since": "c.at >= ?",
    "until": "c.at <= ?",
    "after": "c.seq > ?",
    "before": "c.seq < ?",
}


@dataclass(frozen=True, kw_only=True)
class RecordedCall(Report):
    """One call, as the record has it: secrets masked, and objects reduced to their fields.

    effect   "allow" if it needed nobody, "ask" if it was put to a person, "deny" if it was refused outright.
    status   "ok", "failed", "cancelled", "refused", "held" (for approval), "open" (no end is
             recorded) or "orphan" (no start is).
    rules    Every rule that matched; `rule` decided.
    content  For a large `result`, which is then None: its `digest`, `size` and `preview`.
    project  The root of the project that it was made in: its `workspace`, or else its policy's folder.
    details  What controls added, such as an observed refusal, the attempts or the check that blocked.
    """

    id: str
    seq: int
    time: datetime
    tool: str
    args: dict[str, Any]
    effect: str
    status: str
    reason: str
    rules: list[dict[str, Any]]
    result: Any
    rule: dict[str, Any] | None
    policy: str | None
    approver: str | None
    content: dict[str, Any] | None
    error: str | None
    seconds: float | None
    usage: dict[str, Any] | None
    cwd: str | None
    workspace: str | None
    run: str | None
    session: str | None
    agent: str | None
    user: str | None
    tenant: str | None
    roles: list[str]
    details: dict[str, Any]
    # A copy that an earlier release pickled has none, and must still equal the call.
    project: str | None = field(default=None, compare=False)

    @property
    def _withheld(self) -> str | None:
        """Why the record has none of the call's content, if that is so."""
        if blanks.ERASED in self.details:
            return "erased"
        return "not recorded" if self.details.get("record") == "metadata" else None


_OPTIONAL = ("rule", "policy", "approver", "content", "error", "seconds", "usage", "cwd", "workspace")


def _call(row: Row, decode_args: Callable[[Any], Any] = decode) -> RecordedCall:
    seq, at, call_id, tool, run, session, agent, user, tenant, effect, start, end = row
    try:
        body = {"status": "open", **parse(start), **(parse(end) if end else {})}
        project = body.pop("project", body.get("workspace"))
        return RecordedCall(
            id=call_id,
            seq=seq,
            time=moment(at),
            tool=tool,
            args=decode_args(body.pop("args", {})),
            effect=effect,
            status=body.pop("status"),
            reason=body.pop("reason", ""),
            rules=body.pop("rules", []),
            result=decode(body.pop("result", None)),
            **{name: body.pop(name, None) for name in _OPTIONAL},
            run=run,
            session=session,
            agent=agent,
            user=user,
            tenant=tenant,
            roles=body.pop("roles", []),
            details=body,
            project=project,
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise damaged(seq) from error


#: Turns a row into a call, and gives the size of the text that it has read.
Reader: TypeAlias = Callable[[Transaction, Row], tuple[RecordedCall, int]]


def whole(tx: Transaction, row: Row) -> tuple[RecordedCall, int]:
    row = next(record.whole(tx, [row], _START))
    return _call(row), size_of(row)


def salvaged(tx: Transaction, row: Row) -> tuple[RecordedCall, int]:
    """Like `whole`, but a call that can't be read is given the status "damaged", so that a list can go on."""
    try:
        row = next(record.whole(tx, [row], _START))
    except (pieces.Damaged, AttributeError, TypeError):
        return _unreadable(row), 0
    return _or_unreadable(row, decode), size_of(row)


def outline(tx: Transaction, row: Row) -> tuple[RecordedCall, int]:
    """Like `salvaged`, but the arguments stay as they are stored, with references for their large parts."""
    return _or_unreadable(row, lambda stored: stored), size_of(row)


def _or_unreadable(row: Row, decode_args: Callable[[Any], Any]) -> RecordedCall:
    with suppress(StoreError, OverflowError, OSError):
        call = _call(row, decode_args)
        texts = [call.error, call.approver, call.project, *map(call.details.get, ("request", "rejected_by"))]
        is_typed = isinstance(call.args, dict) and all(isinstance(it, str | None) for it in texts)
        if (
            is_typed
            and isinstance(call.status, str)
            and isinstance(call.tool, str)
            and call.effect in EFFECTS
        ):
            return call
    return _unreadable(row)


def _unreadable(row: Row) -> RecordedCall:
    seq, at = row[0], row[1] if type(row[1]) is float and 0 <= row[1] < 2**35 else 0.0
    names = [it if isinstance(it, str) else None for it in row[2:_START]]
    names[1] = names[1] or ""
    error = f"Its entry at seq {seq} is damaged and can't be read; run `sayso verify`."
    return _call((seq, at, *names, dump({"status": "damaged", "error": error}), None))


def damaged(seq: int) -> StoreError:
    return StoreError(f"the record's entry at seq {seq} is damaged; run `sayso verify`")


def escape_like(text: str) -> str:
    """Escape `text` so that a LIKE pattern with `ESCAPE '!'` matches it literally."""
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")


def _where(filters: Mapping[str, Any]) -> tuple[str, list[Any]]:
    given = {name: value for name, value in filters.items() if value is not None}
    sql = " AND c.call_id IN (SELECT id FROM open_calls)" if given.pop("open", False) else ""
    if "*" in given.get("tool", ""):
        given["tool_like"] = escape_like(given.pop("tool")).replace("*", "%")
    patterns = _naming(given.pop("project", ()))
    if patterns:
        sql += " AND (" + " OR ".join(["c.body LIKE ? ESCAPE '!'"] * len(patterns)) + ")"
    return sql + "".join(f" AND {_FILTERS[name]}" for name in given), [*patterns, *given.values()]


def _naming(folders: tuple[str, ...]) -> list[str]:
    """LIKE patterns for the entries that may belong to a project. `calls` checks each one that they find."""
    return [
        f'%"{key}":{escape_like(dump(folder.rstrip("/"))[:-1])}{end}%'
        for folder in folders
        for key in ("workspace", "project")
        for end in '"/'
    ]


def page(tx: Transaction, filters: Mapping[str, Any], size: int) -> list[RecordedCall]:
    """Return the first calls that pass `filters`, oldest first: `size` of them, or fewer large ones."""
    where, values = _where(filters)
    sql = f"{_SELECT}{where} ORDER BY c.seq LIMIT ?"
    return [_call(row) for row in record.whole(tx, tx.page(sql, *values, size, large=_LARGE), _START)]


def among(
    tx: Transaction, seqs: list[int], filters: Mapping[str, Any], most: int, read: Reader = whole
) -> Iterator[tuple[RecordedCall, int]]:
    """Yield the calls at `seqs` that pass `filters`, newest first, with their sizes.

    `seqs` has at most `most` items.
    """
    where, values = _where(filters)
    # The list is padded to `most` items, so that the database prepares one statement for all lengths.
    sql = f"{_SELECT} AND c.seq IN ({', '.join('?' * most)}){where} ORDER BY c.seq DESC"
    while seqs and (rows := tx.page(sql, *seqs, *[0] * (most - len(seqs)), *values, large=_LARGE)):
        yield from (read(tx, row) for row in rows)
        seqs = [seq for seq in seqs if seq < rows[-1][0]]


def at(tx: Transaction, seq: int, read: Reader) -> RecordedCall | None:
    row = tx.row(f"{_SELECT} AND c.seq = ?", seq)
    return None if row is None else read(tx, row)[0]


def first(tx: Transaction, filters: Mapping[str, Any], read: Reader) -> RecordedCall | None:
    where, values = _where(filters)
    row = tx.row(f"{_SELECT}{where} ORDER BY c.seq LIMIT 1", *values)
    return None if row is None else read(tx, row)[0]


def answered(tx: Transaction, after: int, session: str | None) -> list[RecordedCall]:
    """Return, in outline, the next calls whose start may name a request or an approver."""
    where, values = _where({"after": after, "session": session})
    sql = f"{_SELECT} AND (c.body LIKE ? OR c.body LIKE ?){where} ORDER BY c.seq LIMIT ?"
    rows = tx.page(sql, '%"request":%', '%"approver":%', *values, _PAGE, large=_LARGE)
    return [outline(tx, row)[0] for row in rows]


def find(tx: Transaction, call_id: str) -> RecordedCall:
    """Return a call by its id, by the start of its id, or by the end, which is what listings show."""
    given = call_id.strip().lower()
    found = page(tx, {"id": given}, 1)
    if not found:
        ids = _ids_ending(tx, given) if len(given) >= SHORT_ID else []
        if len(ids) > 1:
            raise InputError(f"several calls' ids end in {given}; `sayso log --json` has them whole")
        found = page(tx, {"id": ids[0] if ids else prefixes.complete(tx, "call", given)}, 1)
    if not found:
        raise InputError(f"there is no recorded call {call_id[:60]!r}; `sayso log` shows their ids")
    return found[0]


def _ids_ending(tx: Transaction, ending: str) -> list[str]:
    """Return up to two call ids with this ending. Ids start with the time, so their ends differ most."""
    sql = (
        "SELECT DISTINCT call_id FROM entries WHERE call_id IS NOT NULL AND call_id LIKE ? ESCAPE '!' LIMIT 2"
    )
    return [row[0] for row in tx.rows(sql, "%" + escape_like(ending))]


def count(tx: Transaction, filters: Mapping[str, Any]) -> int:
    where, values = _where(filters)
    return int(tx.rows(f"SELECT count(*) FROM entries c WHERE c.kind = 'call'{where}", *values)[0][0])


def _before_last(tx: Transaction, filters: Mapping[str, Any], count: int) -> tuple[int, int]:
    """Return the sequence numbers, both excluded, between which the last `count` calls lie."""
    where, values = _where(filters)
    sql = f"SELECT c.seq FROM entries c WHERE c.kind = 'call'{where} ORDER BY c.seq DESC LIMIT ?"
    first, last = tx.rows(f"SELECT min(seq), max(seq) FROM ({sql}) AS latest", *values, count)[0]
    return (first or 1) - 1, (last or 0) + 1


def at_most(limit: int | None) -> int:
    """Convert a query's `limit`, where None means no limit, to a number for SQL's LIMIT."""
    return 2**62 if limit is None else min(whole_number(limit, "limit"), 2**62)


def calls(database: Database, filters: Mapping[str, Any], limit: int | None) -> Iterator[RecordedCall]:
    """Yield the calls that pass `filters`, oldest first. With `limit`, yield only the last so many."""
    after, before = (0, None) if limit is None else database.read(_before_last, filters, at_most(limit))
    project = filters.get("project")

    def pages(after: int) -> Iterator[RecordedCall]:
        while found := database.read(page, {**filters, "after": after, "before": before}, _PAGE):
            yield from (call for call in found if project is None or is_within(call.project, project))
            after = found[-1].seq

    return pages(after)
