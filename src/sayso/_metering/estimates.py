"""How much text a value holds, and what a call to a model may come to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

from sayso._metering import replies
from sayso._model.amounts import divide_up
from sayso._model.lookup import field, whole
from sayso._model.usage import Counts
from sayso._model.values import MAX_DEPTH, plain

CHARACTERS_A_TOKEN = 4
_MODEL_NAMES = ("model", "model_id", "modelId")
_MAXIMA = ("max_tokens", "max_output_tokens", "max_completion_tokens")
#: An attached image or file costs about this many tokens, however long its encoding is.
_ATTACHMENT = 1600
#: How a data URL starts, and in base64 PNG, JPEG, GIF, WebP or WAV, PDF, MP3, Ogg, FLAC, WebM and MP4.
_MEDIA_START = re.compile(
    r"data:\S{0,200};base64,|iVBORw0K|/9j/|R0lGOD|UklGR|JVBERi0|SUQz|T2dnUw|ZkxhQ|GkXfo|AAAA.GZ0eX"
)
#: The names under which providers and frameworks take media in base64.
_MEDIA_NAME = re.compile(r"data|bytes|base64|b64|image|audio|video|file|pdf", re.IGNORECASE)
_BASE64 = re.compile(r"[\w+/-]{60}[\w+/=\r\n-]*", re.ASCII)


def _texts(value: Any, name: Any = "") -> list[tuple[Any, str | bytes]]:
    """Return each text in a value, with the nearest key above it."""
    found: list[tuple[Any, str | bytes]] = []
    _gather([(name, value)], found, set())
    return found


def _gather(pairs: Iterable[tuple[Any, Any]], found: list[tuple[Any, str | bytes]], within: set[int]) -> None:
    for key, item in pairs:
        simple = item if type(item) in (str, dict) else plain(item)
        kind = type(simple)
        if kind is str or kind is bytes:
            found.append((key, simple))
        elif (kind is dict or kind is list) and len(within) < MAX_DEPTH and id(item) not in within:
            within.add(id(item))
            _gather(simple.items() if kind is dict else zip(repeat(key), simple), found, within)
            within.remove(id(item))


def _is_media(name: Any, text: str | bytes) -> bool:
    if isinstance(text, bytes) or _MEDIA_START.match(text):
        return True
    return bool(isinstance(name, str) and _MEDIA_NAME.search(name) and _BASE64.fullmatch(text, 0, 4096))


def bytes_in(value: Any) -> int:
    """The size of the text, as UTF-8, and of the bytes in a value."""
    return sum(
        len(text if isinstance(text, bytes) or text.isascii() else text.encode("utf-8", "surrogatepass"))
        for _, text in _texts(value)
    )


def tokens_in(value: Any) -> int:
    characters, most = 0, _ATTACHMENT * CHARACTERS_A_TOKEN
    for key, item in value.items() if isinstance(value, dict) else [("", value)]:
        for name, text in _texts(item, key) if key not in _MODEL_NAMES else ():
            characters += most if len(text) > most and _is_media(name, text) else len(text)
    return divide_up(characters, CHARACTERS_A_TOKEN)


def _option(args: Mapping[str, Any], *names: str) -> Any:
    """A request's option: an argument, or a field of one, such as Google's `config`."""
    for holder in (dict(args), *args.values()):
        for name in names:
            found = field(holder, name)
            if isinstance(found, str | int | float):
                return found
    return None


def model_named(args: Mapping[str, Any]) -> str | None:
    return replies.model_name(_option(args, *_MODEL_NAMES))


def tier_named(*holders: Any) -> str | None:
    """The speed or service tier that a request's options or a reply state, as the list of prices has it."""
    tier = None
    for holder in holders:
        if field(holder, "speed") == "fast":
            return "fast"
        for path in (("service_tier",), ("service_tier", "type"), ("traffic_type",)):
            if tier is None and isinstance(name := field(holder, *path), str) and len(name) < 40:
                # Vertex AI says ON_DEMAND_PRIORITY where the others say priority.
                tier = name.lower().rpartition("_")[2]
    return tier


def tier_asked_for(args: Mapping[str, Any]) -> str | None:
    return tier_named(dict(args), *args.values())


def estimate(args: Mapping[str, Any]) -> Counts:
    """A request's input, and the most output that it allows."""
    answers = whole(_option(args, "n", "candidate_count")) or 1
    return {"input_tokens": tokens_in(dict(args)), "output_tokens": whole(_option(args, *_MAXIMA)) * answers}
