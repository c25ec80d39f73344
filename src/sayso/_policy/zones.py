"""Time zones, as a policy names them."""

from __future__ import annotations

from functools import cache

from sayso._policy.document import Fault, show


@cache
def _known() -> dict[str, str]:
    # zoneinfo is slow to import, and few policies name a zone.
    import zoneinfo  # noqa: PLC0415

    return {name.lower(): name for name in zoneinfo.available_timezones()}


def zone_named(text: str, key: str) -> str:
    """Look up a zone in any letter case, and return its proper name. UTC needs no database of zones."""
    name = "UTC" if text.upper() == "UTC" else _known().get(text.lower())
    if name is None:
        raise Fault(f'unknown time zone {show(text)}; use a name like "Europe/Berlin"', key)
    return name
