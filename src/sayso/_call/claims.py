"""What a call asks of its limits, and what it has reserved.

A *holder* is whoever a limit counts for, such as one tenant. A *meter* is the store's count for one limit
and one holder. All amounts are the exact whole numbers of `_model/amounts.py`.
"""

from __future__ import annotations

from dataclasses import dataclass

from sayso._model.errors import BudgetExceeded
from sayso._policy.tables.limits import Limit
from sayso._policy.tables.units import Unit


@dataclass
class Claim:
    """A call's claim on one limit, for one holder.

    Limits that differ only in size or window share a meter.
    """

    limit: Limit
    meter: str
    holder: str | None
    amount: int = 0
    #: If the call's cost is unknown, what it may well use beyond `amount`.
    likely_extra: int = 0

    def __str__(self) -> str:
        per = self.limit.per
        if per == "global":
            return self.limit.name
        whose = f"calls with no {per}" if self.holder is None else f"{per} {self.holder}"
        return f"{self.limit.name} ({whose})"

    def refusal(self, message: str, *, spent: bool = False) -> BudgetExceeded:
        """`spent` says that nothing is left of the limit, so that trying other calls may be pointless."""
        limit = self.limit
        error = BudgetExceeded(message, limit.id or limit.name, limit.per, self.holder)
        error._ends_turn = spent and (limit.unit.measured or limit.match == ("*",))
        return error


@dataclass
class Reservation:
    """What one attempt has reserved on one meter."""

    meter: str
    holder: str | None
    unit: Unit
    #: The number and amount of each charge. A stream adds more as it grows.
    charges: list[tuple[int, int]]

    def __post_init__(self) -> None:
        #: What was reserved before the tool ran.
        self.estimate = self.amount

    @property
    def amount(self) -> int:
        return sum(amount for _, amount in self.charges)
