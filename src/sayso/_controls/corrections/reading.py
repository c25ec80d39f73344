"""Files of corrections: one JSON object, a list of them, or one after another, as in JSON Lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from sayso._controls.corrections.fields import correction_of
from sayso._model.errors import InputError
from sayso._store.corrections import Correction
from sayso._text.files import read_text
from sayso._text.json_errors import cause_of
from sayso._text.jsontext import parse

#: An import is one transaction, and calls wait for it.
LARGEST_FILE = 32 * 1024 * 1024
MOST = 20_000
#: Files that were joined keep a byte order mark at each seam.
_BETWEEN = re.compile(r"[\s\ufeff]*")


def read(path: str, now: float) -> list[Correction]:
    corrections: list[Correction] = []
    for place, given in _records(read_text(path, LARGEST_FILE), path):
        if len(corrections) == MOST:
            raise InputError(f"{path}: has more than the limit of {MOST:,} corrections; split it")
        try:
            if not isinstance(given, dict):
                raise InputError("a correction must be a JSON object")
            corrections.append(correction_of(given, now))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    return corrections


def _records(text: str, path: str) -> Iterator[tuple[str, Any]]:
    """Each value, with where it stands."""
    decoder, start, end, line = json.JSONDecoder(), 0, 0, 1
    while (gap := _BETWEEN.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            # The lenient reader only finds the end of the value.
            end = decoder.raw_decode(text, start)[1]
            value = parse(text[start:end])
        except json.JSONDecodeError as error:
            raise InputError(f"{path}:{error.lineno}: not valid JSON: {cause_of(error)}") from None
        except RecursionError:
            raise InputError(f"{path}:{line}: the JSON is nested too deeply") from None
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        if isinstance(value, list):
            yield from ((f"{path}: correction {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"{path}:{line}", value
