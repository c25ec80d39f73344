"""What each session has seen, for [[origin]] rules. Values come here only as keyed digests."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sayso._model.call import Scope
from sayso._store.batches import among, padded
from sayso._store.database import Row, Transaction

_STALE = """
SELECT id FROM origin_lessons l WHERE at < ?
AND NOT EXISTS (SELECT 1 FROM origin_lessons x WHERE x.kind = l.kind AND x.name = l.name AND x.at >= ?
    AND x.kind <> 'guard')
AND NOT (kind = 'run' AND EXISTS (SELECT 1 FROM entries WHERE run = l.name))
AND NOT (kind = 'session' AND EXISTS (SELECT 1 FROM entries WHERE session = l.name))
LIMIT ?"""


class Lesson(NamedTuple):
    """What one result or message adds to one history. Each of `values` is a digest and a place."""

    id: str
    kind: str
    name: str
    tool: str
    values: list[tuple[str, str]]


def add(tx: Transaction, lessons: Iterable[Lesson], scope: Scope, call: str | None) -> None:
    """Keep the lessons. A value that is known already keeps its first sighting."""
    # Rows go in in one order, so that two transactions on PostgreSQL can't deadlock.
    for lesson in sorted(lessons, key=lambda it: (it.kind, it.name)):
        tx.send(
            "INSERT INTO origin_lessons (id, kind, name, at, call_id, session, user_name, tenant)"
            " VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            *(lesson.id, lesson.kind, lesson.name, tx.now, call, scope.session, scope.user, scope.tenant),
        )
        for batch in padded(sorted(lesson.values)):
            tx.send(
                "INSERT INTO origin_values (digest, tool, place, lesson)"
                f" VALUES {', '.join(['(?, ?, ?, ?)'] * len(batch))} ON CONFLICT DO NOTHING",
                *(part for digest, place in batch for part in (digest, lesson.tool, place, lesson.id)),
            )


def find(tx: Transaction, digests: Iterable[str]) -> set[Row]:
    """Return each sighting of these values, as its digest, tool, place, time and call."""
    sql = (
        "SELECT v.digest, v.tool, v.place, l.at, l.call_id"
        " FROM origin_values v JOIN origin_lessons l ON l.id = v.lesson WHERE v.digest"
    )
    return set(among(tx, sql, digests))


def learned(tx: Transaction, lessons: Iterable[str]) -> set[str]:
    """Return those of these lessons' ids that the store has."""
    return {row[0] for row in among(tx, "SELECT id FROM origin_lessons WHERE id", lessons)}


def has_words(tx: Transaction, kind: str, name: str) -> bool:
    """Whether a history has any message of the user's."""
    sql = "SELECT 1 FROM origin_lessons WHERE kind = ? AND name = ? AND call_id IS NULL LIMIT 1"
    return tx.row(sql, kind, name) is not None


def erase(tx: Transaction, whose: Mapping[str, str], most: int) -> int:
    """Delete some lessons, chosen by the columns `session`, `user_name` and `tenant`, and count them."""
    where = " AND ".join(f"{column} = ?" for column in whose)
    return _delete(tx, tx.rows(f"SELECT id FROM origin_lessons WHERE {where} LIMIT ?", *whose.values(), most))


def prune(tx: Transaction, before: float, most: int) -> int:
    """Delete some old lessons, of sessions and runs that have no newer one and are gone from the record."""
    return _delete(tx, tx.rows(_STALE, before, before, most))


def _delete(tx: Transaction, lessons: list[Row]) -> int:
    for (lesson,) in lessons:
        tx.send("DELETE FROM origin_values WHERE lesson = ?", lesson)
        tx.send("DELETE FROM origin_lessons WHERE id = ?", lesson)
    return len(lessons)
