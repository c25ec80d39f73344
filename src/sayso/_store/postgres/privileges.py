"""Keeping operators' roles working when an upgrade adds tables.

Workers are granted their rights table by table (docs/fleet.md), so they would have none on a new one.
"""

from __future__ import annotations

from sayso._store.database import Transaction

#: For each new table that workers write to, the older table whose rights it takes.
_LIKE = {"origin_lessons": "entries", "origin_values": "entries"}
#: Other new tables take the rights of this one, which workers can only read.
_READ_ONLY = "meta"
_RIGHTS = """
SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, aclexplode(relacl) WHERE oid = ?::regclass"""


def tables(tx: Transaction) -> set[str]:
    return {
        name for (name,) in tx.rows("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    }


def extend_to(tx: Transaction, new_tables: set[str]) -> None:
    """Give each role the rights on the new tables that it has on comparable older ones."""
    for table in sorted(new_tables):
        for right, role in tx.rows(_RIGHTS, _LIKE.get(table, _READ_ONLY)):
            tx.run(f"GRANT {right} ON {table} TO {role}")
