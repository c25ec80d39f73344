"""A limit's window, which says how long a charge counts against the limit.

The store identifies a window by its name. A rolling window's name is its length in seconds ("86400.0").
A calendar window's name is its period and time zone ("day Europe/Paris").
"""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

PERIODS = ("hour", "day", "week", "month", "year")


def wall_clock(at: float, zone: str) -> datetime:
    """Return the local time in a named zone. UTC works even without a time zone database."""
    if zone == "UTC":
        return datetime.fromtimestamp(at, UTC)
    # Imported late, because it is slow to load and most policies name no time zone.
    from zoneinfo import ZoneInfo  # noqa: PLC0415

    return datetime.fromtimestamp(at, ZoneInfo(zone))


class Window:
    __slots__ = ("_known", "_period", "_span", "_zone")

    def __init__(self, name: str) -> None:
        self._period, _, self._zone = name.partition(" ")
        self._span = 0.0 if self._zone else float(name)
        # The start and end of a stretch that lies in one calendar period, cached from the last call.
        self._known = (0.0, 0.0)

    def leaves(self, at: float) -> float:
        """Return the time at which a charge made at `at` stops counting."""
        if self._span:
            return at + self._span
        if not self._known[0] <= at < self._known[1]:
            self._known = (at, self._end_of_period(at))
        return self._known[1]

    def _end_of_period(self, at: float) -> float:
        local = wall_clock(at // 1, self._zone)
        if self._period == "hour":
            # Count in seconds, because daylight saving makes the local clock skip and repeat hours.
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
