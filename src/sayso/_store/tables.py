"""Every table of the store, with the two things that must be decided for each new one.

The first is what a worker's role may do to it on PostgreSQL. docs/fleet.md grants that to a new role,
and an upgrade gives it to the roles that exist. The second is what an erasure does to it.
tests/store/test_tables.py fails if a table has no row here, or if docs/fleet.md disagrees.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Workers(Enum):
    """What a worker may do to a table. Each value is a table on which workers have always had that right."""

    READ = "meta"
    INSERT = "entries"
    UPDATE = "chains"  # And insert.
    DELETE = "meters"  # And insert and update.


class Erasure(Enum):
    #: It can hold what a user, an agent or a tool said, and `erasure.py` removes that.
    COVERED = "covered"
    #: It holds only ids, names, digests, times and amounts, or what an operator set up.
    NO_CONTENT = "no content"


class Table(NamedTuple):
    workers: Workers
    erasure: Erasure


TABLES = {
    "activity": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "allowances": Table(Workers.READ, Erasure.NO_CONTENT),
    "buckets": Table(Workers.DELETE, Erasure.COVERED),
    "chains": Table(Workers.UPDATE, Erasure.NO_CONTENT),
    "charges": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "content_uses": Table(Workers.INSERT, Erasure.NO_CONTENT),
    "contents": Table(Workers.INSERT, Erasure.COVERED),
    "corrections": Table(Workers.READ, Erasure.COVERED),
    "counted": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "definitions": Table(Workers.UPDATE, Erasure.NO_CONTENT),
    "entries": Table(Workers.INSERT, Erasure.COVERED),
    "fences": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "folded": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "gaps": Table(Workers.READ, Erasure.NO_CONTENT),
    "grants": Table(Workers.READ, Erasure.COVERED),
    "halts": Table(Workers.READ, Erasure.NO_CONTENT),
    "hourly": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "leases": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "marks": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "meta": Table(Workers.READ, Erasure.NO_CONTENT),
    "meters": Table(Workers.DELETE, Erasure.COVERED),
    "open_calls": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "origin_lessons": Table(Workers.INSERT, Erasure.COVERED),
    "origin_values": Table(Workers.INSERT, Erasure.COVERED),
    "pieces": Table(Workers.INSERT, Erasure.COVERED),
    "pins": Table(Workers.READ, Erasure.NO_CONTENT),
    "policies": Table(Workers.INSERT, Erasure.NO_CONTENT),
    "postings": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "receipts": Table(Workers.DELETE, Erasure.NO_CONTENT),  # On PostgreSQL only.
    "requests": Table(Workers.UPDATE, Erasure.COVERED),
    "sessions": Table(Workers.DELETE, Erasure.COVERED),
    "steps": Table(Workers.DELETE, Erasure.COVERED),
    "tokens": Table(Workers.READ, Erasure.NO_CONTENT),
    "tries": Table(Workers.DELETE, Erasure.NO_CONTENT),
    "vault": Table(Workers.READ, Erasure.NO_CONTENT),
    "vault_fields": Table(Workers.UPDATE, Erasure.COVERED),
    "vault_logins": Table(Workers.DELETE, Erasure.NO_CONTENT),
}
