"""Blanks, which are what an erasure leaves of an entry's body.

An entry's hash covers the digest of its body, so the chain still holds once the body is replaced. But then
anyone could hide a call by blanking it. So each blank names the `seq` of an erasure entry, which is chained
like any other, and that entry lists each blank that it made, with a digest of the facts left in it.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sayso._model.digest import digest
from sayso._store.database import Transaction
from sayso._text.jsontext import dump, parse

#: The kind of the entries that name blanks.
ERASURE = "erasure"
#: The first key of a blank.
ERASED = "erased"
_START = f'{{"{ERASED}":'
IS_BLANK = f"LIKE '{_START}%'"

#: The fields of a body that can't quote a call or a message. Only these stay, so a new field is erased.
FACTS = frozenset(
    {"status", "seconds", "usage", "over_estimate", "attempt", "attempts", "items", "buffered"}
    | {"policy", "decided", "left_to_host", "confined", "unattended", "roles", "label", "request", "record"}
    | {"approver", "rejected_by", "settled_by", "by", "event", "id", "step", "outcome", "correction_id"}
    | {"limit", "unit", "scope", "amount", "credit", "used"}
)


def facts_of(body: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if name in FACTS}


def name(chain: str, n: int, facts: Mapping[str, Any]) -> str:
    """Return how an erasure entry lists the blank of one entry."""
    return f"{chain} {n} {digest(dump(facts).encode())[:32]}"


def text(erasure: int, facts: Mapping[str, Any]) -> str:
    return dump({ERASED: erasure, **facts})


class Check:
    """Tells whether blanks are as their erasure entries say. Those entries are verified in their turn."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._erasure, self._names = 0, frozenset[str]()

    def accepts(self, seq: int, chain: str, n: int, kind: str, body: object) -> bool:
        if kind == ERASURE or not (isinstance(body, str) and body.startswith(_START)):
            return False
        with suppress(KeyError, TypeError, ValueError):
            facts = parse(body)
            erasure = facts.pop(ERASED)
            if type(erasure) is int and seq < erasure < 2**63 and body == text(erasure, facts):
                return name(chain, n, facts) in self._named_by(erasure)
        return False

    def _named_by(self, erasure: int) -> frozenset[str]:
        # Blanks that lie side by side mostly have the same erasure entry.
        if erasure != self._erasure:
            row = self._tx.row("SELECT body FROM entries WHERE seq = ? AND kind = ?", erasure, ERASURE)
            self._erasure, self._names = erasure, frozenset(parse(row[0])["blanks"] if row else ())
        return self._names
