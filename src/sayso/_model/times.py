"""Converting times and durations between what people write and the seconds that the store keeps."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from sayso._model.errors import InputError

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_IN_WORDS = r"(\d\d?) ([A-Z]{3})(?: (\d{4}))?(?:,? (\d\d?):(\d\d)(?::(\d\d))?)?"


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


def in_words(when: datetime, seconds: bool = True) -> str:
    """Write a time as pages show it, such as `1 Mar, 09:00:05`. It is local, and this year's has no year."""
    local = when.astimezone()
    year = "" if local.year == datetime.now().year else f" {local.year}"
    return f"{local.day} {_MONTHS[local.month - 1]}{year}, {local:%H:%M}" + f":{local:%S}" * seconds


def instant(value: datetime | str, name: str, after: float | None = None) -> float:
    """Convert a time that a user gave to seconds since 1970.

    `value` is a datetime, an ISO 8601 time (local unless it has an offset), a time as `in_words` writes
    it, or a duration, which means that long ago, or that long `after` a given time. A date alone is that
    day's start or, if `name` is "until", its end.
    """
    try:
        if isinstance(value, datetime):
            return value.timestamp()
        try:
            start, length = _period(" ".join(value.upper().split()))
        except ValueError:
            return time.time() - duration(value) if after is None else after + duration(value)
        return (start + length - timedelta.resolution if length and name == "until" else start).timestamp()
    except (ValueError, AttributeError, OverflowError):
        raise InputError(
            f"{name}: {value!r} is not a time; write it like 2026-03-01, 2026-03-01T09:00Z or 2h"
        ) from None


def _period(text: str) -> tuple[datetime, timedelta]:
    """Return the start and length of the day, minute or second that is named. An ISO time has no length."""
    if match := re.fullmatch(_IN_WORDS, text):
        day, month, year, hour, minute, second = match.groups()
        that_day = datetime(int(year or datetime.now().year), _MONTHS.index(month.title()) + 1, int(day))
        start = that_day.replace(hour=int(hour or 0), minute=int(minute or 0), second=int(second or 0))
        return start, timedelta(seconds=1 if second else 60 if minute else 86400)
    start = datetime.fromisoformat(text)
    with suppress(ValueError):
        date.fromisoformat(text)
        return start, timedelta(days=1)
    return start, timedelta()
