"""Checking the record against its hashes."""

from __future__ import annotations

from sayso._model.digest import digest
from sayso._model.value import Report
from sayso._store.record import COLUMNS, link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._store.database import Database, Row, Transaction

_PAGE = 1000


class Verification(Report):
    """`entries` were found sound. Unless `ok`, `problem` names the first that was not."""

    ok: bool
    entries: int
    problem: str | None

    def __bool__(self) -> bool:
        return self.ok


def _page(tx: Transaction, after: int) -> list[Row]:
    return tx.rows(
        f"SELECT seq, hash, body, {COLUMNS} FROM entries WHERE seq > ? ORDER BY seq LIMIT ?", after, _PAGE
    )


def _fault(row: Row, count: int, previous: str) -> str | None:
    seq, stored, body, chain, n = row[:5]
    if n != count + 1:
        return (
            f"entry {count + 1} of chain {chain} was removed or moved: number {n} (seq {seq}) is in its place"
        )
    try:
        if digest(body.encode()) == row[-1] and link(previous, row[3:]) == stored:
            return None
    except (AttributeError, TypeError, ValueError):
        pass  # A value of a type that sayso never wrote.
    return f"entry {n} of chain {chain} (seq {seq}) was changed"


def verify(database: Database) -> Verification:
    """Walk every chain as far as its head. Entries that are added meanwhile are left for the next time."""

    def snapshot(tx: Transaction) -> tuple[list[Row], int]:
        return tx.rows("SELECT name, n, hash FROM chains"), tx.rows("SELECT max(seq) FROM entries")[0][0] or 0

    rows, last = database.read(snapshot)
    heads = {name: (n, head) for name, n, head in rows}
    walked: dict[str, tuple[int, str]] = {}
    sound, after = 0, -(2**63)
    while after < last and (page := database.read(_page, after)):
        for row in page:
            if row[0] > last:
                break
            problem = _fault(row, *walked.get(row[3], (0, "")))
            if problem:
                return Verification(ok=False, entries=sound, problem=problem)
            walked[row[3]] = (row[4], row[1])
            sound += 1
        after = page[-1][0]
    for chain in sorted(heads.keys() | walked.keys()):
        head, reached = heads.get(chain, (0, "")), walked.get(chain, (0, ""))
        if head != reached:
            problem = f"the head of chain {chain} was changed"
            if reached[0] < head[0]:
                problem = f"entry {reached[0] + 1} of chain {chain} was removed, with all that followed it"
            return Verification(ok=False, entries=sound, problem=problem)
    return Verification(ok=True, entries=sound, problem=None)
