"""A limit's window: how long a charge counts.

A window goes by its name, which the store keeps: a rolling one is its seconds ("86400.0"), and a
calendar one is its period and time zone ("day Europe/Paris").
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from datetime import datetime

PERIODS = ("hour", "day", "week", "month", "year")


def wall_clock(at: float, zone: str) -> datetime:
    """The time in a named zone. UTC needs no database of zones."""
    from datetime import UTC, datetime

    if zone == "UTC":
        return datetime.fromtimestamp(at, UTC)
    from zoneinfo import ZoneInfo

    return datetime.fromtimestamp(at, ZoneInfo(zone))


class Window:
    __slots__ = ("_span", "_period", "_zone", "_known")

    def __init__(self, name: str) -> None:
        self._period, _, self._zone = name.partition(" ")
        self._span = 0.0 if self._zone else float(name)
        self._known = (0.0, 0.0)

    def leaves(self, at: float) -> float:
        """The moment from which a charge made at `at` no longer counts."""
        if self._span:
            return at + self._span
        if not self._known[0] <= at < self._known[1]:
            self._known = (at, self._end_of_period(at))
        return self._known[1]

    def _end_of_period(self, at: float) -> float:
        from datetime import timedelta

        local = wall_clock(at // 1, self._zone)
        if self._period == "hour":
            # By the second, since the wall clock skips and repeats hours.
            return at // 1 + 3600 - local.minute * 60 - local.second
        day = local.replace(hour=0, minute=0, second=0, fold=0)
        match self._period:
            case "day":
                end = day + timedelta(days=1)
            case "week":
                end = day + timedelta(days=7 - day.weekday())
            case "month":
                end = (day.replace(day=1) + timedelta(days=31)).replace(day=1)
            case _:
                end = day.replace(year=day.year + 1, month=1, day=1)
        return end.timestamp()
