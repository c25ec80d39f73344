"""Reading HTTP's Retry-After header."""

from __future__ import annotations

import time
from email.utils import mktime_tz, parsedate_tz


def retry_after(header: str | None) -> float | None:
    """The seconds to wait, from a number or a date. None if the header is absent or can't be read."""
    try:
        date = parsedate_tz(header or "")
        seconds = mktime_tz(date) - time.time() if date else float(header or "")
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else 0.0
