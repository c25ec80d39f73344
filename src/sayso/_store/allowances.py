"""Allowances: one holder's own amount under a limit, and the credit that it has been given.

They are kept apart from the meters, which every worker writes, so that only an operator can change them.
"""

from __future__ import annotations

from typing import NamedTuple

from sayso._model.amounts import read, write
from sayso._store.database import Row, Transaction
from sayso._text.jsontext import dump, parse

_SELECT = "SELECT meter, holder, amount, credits FROM allowances"
_ONE = f"{_SELECT} WHERE meter = ? AND span = ?"


class Allowance(NamedTuple):
    holder: str | None = None
    #: What replaces the policy's amount, if anything does.
    amount: int | None = None
    #: The credit that is still good, by the time at which it lapses. The key None means never.
    credits: dict[float | None, int] = {}  # noqa: RUF012

    @property
    def credit(self) -> int:
        return sum(self.credits.values())

    @property
    def is_empty(self) -> bool:
        return self.amount is None and not self.credits


NONE = Allowance()


def _allowance(tx: Transaction, row: Row) -> Allowance:
    credits = {until: read(amount) for until, amount in parse(row[3]) if until is None or until > tx.now}
    return Allowance(row[1], None if row[2] is None else read(row[2]), credits)


def expect(tx: Transaction, meter: str, span: str) -> None:
    """Announce a `load`, so that it takes no round trip of its own. Lock the meter first."""
    tx.expect(_ONE, meter, span)


def load(tx: Transaction, meter: str, span: str) -> Allowance:
    rows = tx.cached_rows(_ONE, meter, span)
    return _allowance(tx, rows[0]) if rows else NONE


def of_limit(tx: Transaction, identity: str, span: str) -> dict[str, Allowance]:
    """Return the allowances under one limit, by meter."""
    rows = tx.rows(f"{_SELECT} WHERE meter > ? AND meter < ? AND span = ?", identity, identity + "g", span)
    return {row[0]: found for row in rows if not (found := _allowance(tx, row)).is_empty}


def save(tx: Transaction, meter: str, span: str, allowance: Allowance) -> None:
    """Replace a holder's allowance. Lock the meter first, so that no admission races with this."""
    tx.run("DELETE FROM allowances WHERE meter = ? AND span = ?", meter, span)
    if not allowance.is_empty:
        tx.run(
            "INSERT INTO allowances (meter, span, holder, amount, credits) VALUES (?, ?, ?, ?, ?)",
            meter,
            span,
            allowance.holder,
            None if allowance.amount is None else write(allowance.amount),
            dump([(until, write(amount)) for until, amount in allowance.credits.items()]),
        )
