"""How much text a value holds, and what a call to a model may come to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from sayso._metering.responses import CHARACTERS_A_TOKEN
from sayso._model.amounts import divide_up
from sayso._model.lookup import field, whole
from sayso._model.usage import Counts
from sayso._model.values import MAX_DEPTH, plain

_MAXIMA = ("max_tokens", "max_output_tokens", "max_completion_tokens")
#: An attached image or file costs about this many tokens, however long its encoding is.
_ATTACHMENT = 1600
#: How a data URL starts, and PNG, JPEG, GIF and WebP or WAV in base64.
_ENCODED = ("data:", "iVBORw0K", "/9j/", "R0lGOD", "UklGR")


def _texts(value: Any, within: tuple[int, ...] = ()) -> Iterator[str | bytes]:
    simple = plain(value)
    if isinstance(simple, str | bytes):
        yield simple
    elif isinstance(simple, dict | list) and len(within) < MAX_DEPTH and id(value) not in within:
        within = (*within, id(value))
        for item in simple.values() if isinstance(simple, dict) else simple:
            yield from _texts(item, within)


def bytes_in(value: Any) -> int:
    """The size of the text, as UTF-8, and of the bytes in a value."""
    return sum(
        len(text if isinstance(text, bytes) or text.isascii() else text.encode("utf-8", "surrogatepass"))
        for text in _texts(value)
    )


def tokens_in(value: Any) -> int:
    characters = 0
    for key, item in value.items() if isinstance(value, dict) else [("", value)]:
        for text in _texts(item) if key != "model" else ():
            most = _ATTACHMENT * CHARACTERS_A_TOKEN
            attached = len(text) > most and (isinstance(text, bytes) or text.startswith(_ENCODED))
            characters += most if attached else len(text)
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
    name = _option(args, "model")
    return name if isinstance(name, str) and name.isprintable() and 0 < len(name) <= 200 else None


def estimate(args: Mapping[str, Any]) -> Counts:
    """A request's input, and the most output that it allows."""
    answers = whole(_option(args, "n", "candidate_count")) or 1
    return {"input_tokens": tokens_in(dict(args)), "output_tokens": whole(_option(args, *_MAXIMA)) * answers}
