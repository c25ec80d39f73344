"""The names of agents, tools and tenants that recorded calls have used, read from the summaries."""

from __future__ import annotations

from sayso._store.database import Row, Transaction
from sayso._store.rollups import BLOCK, EVERYONE, term

_MOST_NAMES, _MOST_BLOCKS = 300, 8


def _spellings(tx: Transaction, facet: str, blocks: list[Row], tenant: str | None = None) -> set[str]:
    """The exact names in the calls that these bitmaps point to."""
    seqs = [block * BLOCK + bit for block, bits in blocks for bit in range(BLOCK) if bits >> bit & 1][:100]
    sql = f"SELECT {facet}, tenant FROM entries WHERE seq IN ({', '.join('?' * len(seqs))})"
    return {name for name, whose in (tx.rows(sql, *seqs) if seqs else ()) if tenant in (None, whose)}


def is_used(tx: Transaction, scope: str, name: str, tenant: str | None = None) -> bool:
    """Whether a call, of this tenant if one is given, has had this agent, tool, tenant or session."""
    if scope == "session":
        sql = "SELECT 1 FROM activity WHERE tenant = ? AND session = ?"
        return tx.row(sql, tenant or EVERYONE, name) is not None
    own = term(scope, name)
    blocks = tx.rows(
        "SELECT a.block, a.bits & b.bits FROM postings a JOIN postings b ON b.term = ? AND b.block = a.block"
        f" WHERE a.term = ? AND (a.bits & b.bits) <> 0 ORDER BY a.block DESC LIMIT {_MOST_BLOCKS}",
        own if tenant is None else term("tenant", tenant),
        own,
    )
    return name in _spellings(tx, scope, blocks, tenant)


def some(tx: Transaction, scope: str) -> set[str]:
    """Up to a few hundred names of one kind. Of sessions, these are the latest."""
    if scope == "session":
        sql = f"SELECT session FROM activity WHERE tenant = ? ORDER BY last_seq DESC LIMIT {_MOST_NAMES}"
        return {row[0] for row in tx.rows(sql, EVERYONE)}
    names: set[str] = set()
    after = f"{scope}:"
    sql = "SELECT term, block, bits FROM postings WHERE term > ? AND term < ? ORDER BY term, block LIMIT 1"
    for _ in range(_MOST_NAMES):
        if (row := tx.row(sql, after, f"{scope};")) is None:
            break
        after = row[0]
        names |= _spellings(tx, scope, [row[1:]])
    return names
