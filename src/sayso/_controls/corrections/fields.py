"""Checking the fields of a correction that a person or a file gives.

Every error starts with the field's name.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from sayso._model.digest import new_id
from sayso._model.errors import InputError
from sayso._model.text import name_of, shorten
from sayso._model.times import instant, moment
from sayso._model.value import Value
from sayso._model.values import Encoder, decode, readable
from sayso._scan.record import mask_data, mask_text
from sayso._store.corrections import Correction
from sayso._text.jsontext import dump, parse

SCHEMAS = ("sayso-correction/v1", "harn-correction/v0")
SCOPES = ("this_run", "this_persona", "all")
LARGEST = 1024 * 1024
_ACTOR = ("actor_id", "actor", "agent")
_FIELDS = (*Correction.__annotations__, *_ACTOR[1:])
_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d):([0-5]\d|60)(?:\.(\d+))?(Z|[+-]\d\d:[0-5]\d)", re.ASCII | re.IGNORECASE
)


def correction_of(given: Mapping[str, Any], now: float) -> Correction:
    for name in given:
        if name not in _FIELDS:
            near = difflib.get_close_matches(name.strip().lower(), _FIELDS, 1)
            hint = f'did you mean "{near[0]}"?' if near else "put what is your own in metadata"
            raise InputError(f"{_shown(name)} is not a field of a correction; {hint}")
    for name in ("from_decision", "to_decision", "reason", "applied_by"):
        if name not in given:
            raise InputError(f"{name} is missing, and a correction needs it")
    decisions = [_data(given[name], name) for name in ("from_decision", "to_decision")]
    fields = {name: value for name, value in given.items() if value is not None}
    step = fields.get("step")
    if isinstance(fields.get("action"), str):
        # Unlike the other names, it may be a whole command.
        fields["action"] = mask_text(fields["action"])
    return Correction(
        schema=one_of(fields.get("schema", SCHEMAS[0]), "schema", SCHEMAS),
        correction_id=name_of(fields.get("correction_id", new_id()), "correction_id"),
        timestamp=timestamp(fields.get("timestamp", moment(now)), "timestamp"),
        scope=one_of(fields.get("scope", SCOPES[0]), "scope", SCOPES),
        from_decision=decisions[0],
        to_decision=decisions[1],
        reason=_reason(given["reason"]),
        applied_by=name_of(given["applied_by"], "applied_by"),
        actor_id=_name(fields, _ACTOR) or _sought(decisions, (*_ACTOR, "trigger_id", "binding_id")),
        action=_name(fields, ("action",)) or _sought(decisions, ("action", "event_kind")),
        trace_id=_name(fields, ("trace_id",)) or _sought(decisions, ("trace_id",)),
        step=step if type(step) is int and 0 <= step < 2**53 else _name(fields, ("step",)),
        evidence_refs=_shaped(fields.get("evidence_refs", []), "evidence_refs", list, "a list"),
        metadata=_shaped(fields.get("metadata", {}), "metadata", dict, "an object"),
        lifted=lifting(fields["lifted"], "lifted.") if "lifted" in fields else None,
    )


def lifting(given: object, prefix: str = "") -> dict[str, Any]:
    fields = _shaped(given, "lifted", dict, "an object")
    if not isinstance(fields.get("reason", ""), str):
        raise InputError(f"{prefix}reason must be text")
    return {
        "by": name_of(fields.get("by"), f"{prefix}by"),
        "reason": fields.get("reason", ""),
        "timestamp": timestamp(fields.get("timestamp"), f"{prefix}timestamp"),
    }


def one_of(value: object, name: str, choices: tuple[str, ...]) -> str:
    word = value.strip().lower() if isinstance(value, str) else ""
    if word not in choices:
        raise InputError(f"{name} must be {', '.join(choices[:-1])} or {choices[-1]}, not {_shown(value)}")
    return word


def timestamp(value: object, name: str) -> str:
    if isinstance(value, datetime) and value.tzinfo is not None:
        value = value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    if not isinstance(value, str) or sortable(value) is None:
        raise InputError(
            f"{name} must be an RFC 3339 time with its offset, like 2026-03-01T09:00:00Z, not {_shown(value)}"
        )
    return value.strip()


def sortable(text: str) -> str | None:
    """An RFC 3339 time as the store orders it. Other systems write nanoseconds, which datetime drops."""
    match = _RFC_3339.fullmatch(text.strip())
    if match is None:
        return None
    minute, second, fraction, offset = match.groups("")
    try:
        # Seconds are added afterwards, since a leap second is 60.
        utc = datetime.fromisoformat((minute + offset).upper()).astimezone(UTC) + timedelta(0, int(second))
    except (ValueError, OverflowError):
        return None
    return f"{utc.replace(tzinfo=None).isoformat()}.{fraction[:9]:0<9}"


def bound(value: datetime | str, name: str) -> str:
    """A query's `since` or `until`, which may also be any time that the record's queries take."""
    exact = sortable(value) if isinstance(value, str) else None
    if exact is not None:
        return exact
    seconds = instant(value, name)
    try:
        return moment(seconds).replace(tzinfo=None).isoformat(timespec="microseconds") + "000"
    except (ValueError, OverflowError, OSError):
        raise InputError(f"{name}: {_shown(value)} is not within the years 1 to 9999") from None


def _shown(value: object) -> str:
    return shorten(mask_text(ascii(value)), 60)


def _reason(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"reason must be text that says why, not {_shown(value)}")
    return str(_data(value, "reason"))


def _data(value: object, name: str) -> Any:
    """Masked JSON data. One of sayso's own values, such as a Decision, counts as its fields."""
    try:
        text = dump(readable(value) if isinstance(value, Value) else value)
        if len(text) <= LARGEST:
            return decode(mask_data(Encoder().encode(parse(text))))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{name} must be JSON data: {error}") from None
    raise InputError(f"{name} is larger than the limit of {LARGEST:,} bytes")


def _shaped(value: object, name: str, kind: type, words: str) -> Any:
    data = _data(value, name)
    if not isinstance(data, kind):
        raise InputError(f"{name} must be {words}, not {_shown(value)}")
    return data


def _name(fields: Mapping[str, Any], spellings: tuple[str, ...]) -> str | None:
    return next(filter(None, [_trimmed(fields.get(key, ""), key) for key in spellings]), None)


def _trimmed(value: object, name: str) -> str | None:
    """A name without stray spaces, with which it would match nobody. A blank name gives None."""
    value = value.strip() if isinstance(value, str) else value
    return None if value == "" else name_of(value, name)


def _sought(decisions: list[Any], keys: tuple[str, ...]) -> str | None:
    """The first key that has text in a decision or its metadata. An earlier key beats an earlier place."""
    places = []
    for name, decision in zip(("from_decision", "to_decision"), decisions, strict=True):
        if isinstance(decision, dict):
            places += [(name, decision), (f"{name}.metadata", decision.get("metadata"))]
    for key in keys:
        for name, place in places:
            if isinstance(place, dict) and isinstance(place.get(key), str) and place[key].strip():
                return _trimmed(place[key], f"{name}.{key}")
    return None
