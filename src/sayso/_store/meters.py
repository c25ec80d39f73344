"""Meters, which count what one holder (such as a session or tenant) has used of a quota or budget.

A reservation is an ordinary charge, made in the transaction that records the call's dispatch. Rolling
that transaction back releases it. Once it is committed, a reservation that is never settled stays spent
and leaves its window on time, so a crash needs no clean-up. Settling adjusts it:

    charge ─→ give_back   the part that was not used
       └────→ charge      again, for what was used beyond it

A meter keeps its total, and a cursor for each window. The cursor has the number of the last charge that
has left the window, and the sum of the charges after it. A cursor passes each charge only once, so a
call takes no longer as the history grows.

Charges are dated in order, so one that was made while the clock ran ahead would hold up all that follow.
A meter that finds itself in the future therefore notes a setback: its charges so far count as made now.
If the clock returns to where it was, it had only been behind, and their own dates hold again.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sayso._model.amounts import read, write
from sayso._model.system import has_ended
from sayso._model.windows import Window
from sayso._store.database import CLOCK_SLACK, Row, Transaction
from sayso._text.jsontext import dump, parse

_SELECT = "SELECT id, holder, at, state FROM meters"
_LOAD = f"{_SELECT} WHERE id = ?"
_SAVE = (
    "INSERT INTO meters (id, holder, at, state) VALUES (?, ?, ?, ?)"
    " ON CONFLICT (id) DO UPDATE SET at = excluded.at, state = excluded.state"
)
#: The name of the cursor that points just past the pruned charges. A new window's cursor starts there.
_KEPT = ""
_FIRST_PAGE, _LARGEST_PAGE = 8, 2048


class _Cursor:
    """The charges after number `n` sum to `used`, and none of them leaves before `due`."""

    __slots__ = ("due", "n", "used")

    def __init__(self, n: int, used: int, due: float) -> None:
        self.n, self.used, self.due = n, used, due


class Meter:
    """One meter inside one transaction. The transaction must `lock` the meter if it will `save` it."""

    def __init__(self, tx: Transaction, meter_id: str, row: Row | None) -> None:
        self._tx, self.id, self.is_new = tx, meter_id, row is None
        self.holder: str | None = row[1] if row else None
        self.at: float = row[2] if row else 0.0
        n, total, cursors, unpriced, *more = parse(row[3]) if row else (0, "0", {_KEPT: (0, "0", 0)}, {})
        #: Optional state, under the keys that stores already use. "crowd" is the running calls of unknown
        #: cost, as (count by process, start, expiry). "largest" is the `largest` property. "for_good"
        #: says that a limit with no window reads this meter, so it must never be dropped. "setbacks" has
        #: the last charge, the time gone back to and the time gone back from, for each setback.
        self._more: dict[str, Any] = more[0] if more else {}
        #: Whether reading the meter changed its state, so that saving it will spare the next call some work.
        self.has_moved = False
        self._n: int = n
        self.total = read(total)
        #: Tokens, by model, that a money budget can't count until it has their price.
        self.unpriced: dict[str, dict[str, int]] = unpriced
        self._cursors = {name: _Cursor(n, read(used), due) for name, (n, used, due) in cursors.items()}
        #: Whether the clock has gone back since the meter was saved.
        self.was_set_back = self.at > tx.now + CLOCK_SLACK
        if self.was_set_back or "setbacks" in self._more:
            self._follow_clock()

    def _follow_clock(self) -> None:
        now, setbacks = float(self._tx.now), self._more.pop("setbacks", [])
        if self.was_set_back:
            setbacks.append((self._n, now, self.at))
            self.at, self.has_moved, kept = now, True, self._cursors[_KEPT]
            # Count again, since the wrong time may have let charges leave their windows early.
            self._cursors = {name: _Cursor(kept.n, kept.used, 0) for name in self._cursors}
        self.at = max([self.at, *(reached for _, _, reached in setbacks if reached <= now)])
        if ahead := [setback for setback in setbacks if setback[2] > now]:
            self._more["setbacks"] = ahead

    def used(self, window: str | None, enough: int = 0) -> int:
        """Return what counts in `window` now, or the total if `window` is None.

        It stops expiring old charges once the result is at most `enough`, so such a result may be too
        high, but never too low. After a long pause, this spreads the work over many calls.
        """
        if window is None:
            if not self.is_new and "for_good" not in self._more:
                self.has_moved = True
            self._more["for_good"] = True
            return self.total
        cursor = self._cursors.get(window)
        if cursor is None:
            kept = self._cursors[_KEPT]
            cursor = self._cursors[window] = _Cursor(kept.n, kept.used, 0)
        if cursor.n < self._n and cursor.due <= self._tx.now:
            self._advance(cursor, Window(window), enough)
        return cursor.used

    def _advance(self, cursor: _Cursor, window: Window, enough: int) -> None:
        now, size, self.has_moved = self._tx.now, _FIRST_PAGE, True
        if window.leaves(self.at) <= now:
            cursor.n, cursor.used = self._n, 0
        while cursor.n < self._n:
            last = min(cursor.n + size, self._n)
            for n, at, amount in self._charges(cursor.n, last):
                due = window.leaves(at)
                if due > now:
                    cursor.due = due
                    return
                cursor.n, cursor.used = n, cursor.used - read(amount)
            cursor.n, size = last, min(size * 4, _LARGEST_PAGE)
            if cursor.used <= enough:
                return

    def _charges(self, after: int, last: int) -> list[Row]:
        sql = "SELECT n, at, amount FROM charges WHERE meter = ? AND n > ? AND n <= ? ORDER BY n"
        rows = self._tx.rows(sql, self.id, after, last)
        for through, back_to, _ in self._more.get("setbacks", ()):
            rows = [(n, min(at, back_to) if n <= through else at, amount) for n, at, amount in rows]
        return rows

    def charge(self, amount: int, at: float | None = None) -> int:
        """Add a charge, and return its number. Give `at` for a charge that happened earlier."""
        # Cursors need charges in time order, so never date one before the last, even if the clock goes back.
        self.at = float(max(self.at, self._tx.now if at is None else min(at, self._tx.now)))
        self._n += 1
        sql = "INSERT INTO charges (meter, n, at, amount) VALUES (?, ?, ?, ?)"
        self._tx.send(sql, self.id, self._n, self.at, write(amount))
        self._count(self._n, amount)
        return self._n

    def give_back(self, n: int, charged: int, unused: int) -> None:
        """Lower charge `n` from `charged` by `unused`. If it was pruned, only the total changes."""
        sql = "UPDATE charges SET amount = ? WHERE meter = ? AND n = ? AND amount = ?"
        if n <= self._cursors[_KEPT].n or self._tx.run(
            sql, write(charged - unused), self.id, n, write(charged)
        ):
            self._count(n, -unused)

    def _count(self, n: int, amount: int) -> None:
        self.total += amount
        for cursor in self._cursors.values():
            if cursor.n < n:
                cursor.used += amount

    def unknown_cost_calls(self) -> int:
        """Return how many calls of unknown cost are running."""
        return sum(self._running().values())

    def _running(self) -> dict[str, int]:
        """Count running calls of unknown cost by process id, leaving out processes that have ended.

        The key "" is for processes that can't be checked, because they may be on another machine.
        """
        counts, _, until = self._more.get("crowd", ({}, 0, 0))
        if self._tx.now >= until:
            return {}
        return {
            name: count for name, count in counts.items() if count and not (name and has_ended(int(name)))
        }

    @property
    def largest(self) -> int:
        """The most that a call of unknown cost is assumed to use beyond its reservation."""
        return read(self._more.get("largest", "0"))

    def start_unknown_cost(self, process: str, least: int, timeout: float) -> float:
        """Count one more running call of unknown cost, for at most `timeout` seconds.

        Return the time at which the current count began. `end_unknown_cost` needs it, so that a call
        whose count has expired doesn't lower a later one.
        """
        counts, now = self._running(), float(self._tx.now)
        since: float = self._more["crowd"][1] if counts else now
        counts[process] = counts.get(process, 0) + 1
        self._more.update(crowd=(counts, since, now + timeout), largest=write(max(self.largest, least)))
        return since

    def end_unknown_cost(self, process: str, since: float, used: int) -> None:
        """Stop counting a call of unknown cost, which `used` this much beyond its reservation."""
        counts, began, _ = self._more.get("crowd", ({}, 0, 0))
        if began == since and counts.get(process):
            counts[process] -= 1
        self._more["largest"] = write(max(self.largest, used))

    def save(self) -> None:
        cursors = {name: (it.n, write(it.used), it.due) for name, it in self._cursors.items()}
        state = dump((self._n, write(self.total), cursors, self.unpriced, self._more))
        row, self.is_new = (self.id, self.holder, self.at, state), False
        self._tx.overwrite((_LOAD, (self.id,)), row, _SAVE, *row)

    def forget(self, before: float) -> int:
        """Delete the charges made before `before` that no window counts. The total still includes them."""
        kept = self._cursors[_KEPT]
        windows = [name for name in self._cursors if name != _KEPT]
        for name in windows:
            self.used(name, -1)
        bound = min([self._cursors[name].n for name in windows], default=self._n)
        while kept.n < bound:
            page = self._charges(kept.n, min(kept.n + _LARGEST_PAGE, bound))
            old = [row for row in page if row[1] < before]
            if not old:
                break
            kept.n, kept.used = old[-1][0], kept.used - sum(read(row[2]) for row in old)
        self.save()
        return self._tx.run("DELETE FROM charges WHERE meter = ? AND n <= ?", self.id, kept.n)

    def is_idle(self) -> bool:
        """Return whether the meter can be dropped without changing what any limit counts."""
        windowed = len(self._cursors) > 1 and "for_good" not in self._more
        return (
            windowed
            and self._cursors[_KEPT].n == self._n
            and not (self.unpriced or self.unknown_cost_calls())
        )

    def drop(self) -> None:
        self._tx.run("DELETE FROM meters WHERE id = ?", self.id)
        self._tx.run("DELETE FROM counted WHERE id > ? AND id < ?", self.id, self.id + "g")


def lock(tx: Transaction, ids: list[str]) -> None:
    """Lock meters and buckets. Locking them together, in sorted order, prevents deadlocks."""
    if ids:
        tx.lock(*sorted({f"limit:{each}" for each in ids}))


def load(tx: Transaction, meter_id: str) -> Meter:
    rows = tx.cached_rows(_LOAD, meter_id)
    return Meter(tx, meter_id, rows[0] if rows else None)


def expect_load(tx: Transaction, meter_id: str) -> None:
    tx.expect(_LOAD, meter_id)


def of_limit(tx: Transaction, identity: str) -> Iterator[Meter]:
    """Yield every meter of one limit, or of all limits if `identity` is ""."""
    after = identity
    while rows := tx.rows(f"{_SELECT} WHERE id > ? AND id < ? ORDER BY id LIMIT 500", after, identity + "g"):
        yield from (Meter(tx, row[0], row) for row in rows)
        after = rows[-1][0]


def recall(tx: Transaction, key: str) -> Any:
    """Return the state that `note` saved under `key`, or None."""
    row = tx.row("SELECT state FROM counted WHERE id = ?", key)
    return row and parse(row[0])


def note(tx: Transaction, key: str, state: Any, *, prunable: bool = False) -> None:
    """Save state about something that must be counted only once, such as a sub-agent.

    A note whose key starts with a meter's id is deleted with that meter. A `prunable` note is deleted
    by a prune once it is old enough.
    """
    tx.run(
        "INSERT INTO counted (id, state, at) VALUES (?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET state = excluded.state, at = excluded.at",
        key,
        dump(state),
        float(tx.now) if prunable else None,
    )
