"""Keeping operators' roles working when an upgrade adds tables.

Workers are granted their rights table by table (docs/fleet.md), so they would have none on a new one.
"""

from __future__ import annotations

from sayso._store.database import Transaction
from sayso._store.tables import TABLES

_RIGHTS = """
SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner))) WHERE oid = ?::regclass"""


def tables(tx: Transaction) -> set[str]:
    return {
        name for (name,) in tx.rows("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
    }


def extend_to(tx: Transaction, new_tables: set[str]) -> None:
    """Give each role the rights on the new tables that it has on comparable older ones."""
    for table in sorted(new_tables):
        for right, role in tx.rows(_RIGHTS, TABLES[table].workers.value):
            tx.run(f"GRANT {right} ON {table} TO {role}")
