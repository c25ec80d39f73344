"""Converting times and durations between what people write and the seconds that the store keeps."""

from __future__ import annotations

import time
from datetime import UTC, datetime

from sayso._model.errors import InputError

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def moment(seconds: float) -> datetime:
    """Convert seconds since 1970 to a datetime in UTC."""
    return datetime.fromtimestamp(seconds, UTC)


def duration(text: str) -> float:
    """Return the seconds in a duration such as `90s`, `15m`, `12h`, `1d` or `2w`."""
    lowered = text.strip().lower()
    number = lowered.rstrip("mshdw")
    try:
        seconds = float(number) * _UNITS[lowered[len(number) :]]
    except (ValueError, KeyError):
        seconds = 0
    if not 0 < seconds < float("inf"):
        raise InputError(f"{text!r} is not a length of time; write it like 90s, 15m, 12h or 7d")
    return seconds


def instant(value: datetime | str, name: str, after: float | None = None) -> float:
    """Convert a time that a user gave to seconds since 1970.

    `value` is a datetime, an ISO 8601 time (local unless it has an offset), or a duration, which means
    that long ago, or that long `after` a given time.
    """
    try:
        if isinstance(value, datetime):
            return value.timestamp()
        try:
            return datetime.fromisoformat(value.strip().upper()).timestamp()
        except ValueError:
            return time.time() - duration(value) if after is None else after + duration(value)
    except (ValueError, AttributeError, OverflowError):
        raise InputError(f"{name}: {value!r} is not a time; write it like 2026-03-01T09:00Z or 2h") from None
