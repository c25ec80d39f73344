"""The keys under which values are remembered, and the facts in the user's words."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from sayso._model.digest import digest
from sayso._model.lookup import field
from sayso._policy.origins import links, text
from sayso._scan.record import mask_text

#: The tool of the facts in the user's words.
USER = ""
#: The place of a value that was only a part of a result, or was in an error. It is no source, but a prompt
#: can say where it was.
MENTIONED = "~"
#: Goes before a field's place, for an address that was in the field with a name or with other addresses.
LISTED = "@"
#: Every phrase of the user's up to this many words has a key. A longer one is a chain of such phrases.
PHRASE_WORDS = 3
MOST_WORDS = 50_000
_TEXT_PARTS = ("text", "input_text")
_BLANKS = dict.fromkeys(map(ord, text.BLANKS))


class Fact(NamedTuple):
    """A value's key, and its place: a field of a result, or the position of a phrase in a message."""

    key: str
    place: str


class Sighting(NamedTuple):
    """Where and when a key first appeared. `call` is the id of the call whose result had it."""

    tool: str
    place: str
    at: float = 0.0
    call: str | None = None


Sightings: TypeAlias = Mapping[str, Sequence[Sighting]]


class TooMuch(Exception):
    """There is too much to learn from. The text goes on from "it", as in "is nested more than 64 deep"."""


class Memory(dict[str, list[Sighting]]):
    """Sightings that are kept in this process, and not in a store."""

    def learn(self, tool: str, facts: Iterable[Fact], at: float = 0.0, call: str | None = None) -> None:
        for key, place in facts:
            known = self.setdefault(key, [])
            if not any(it.tool == tool and it.place == place for it in known):
                known.append(Sighting(tool, place, at, call))


def value_key(value: str) -> str:
    """The key of a whole value. Letter case matters, except in a mail address."""
    return "=" + (text.fold(value) if text.is_address(value) else value)


def link_key(link: str) -> str:
    return "/" + links.normal(link)


def phrase_key(phrase: str) -> str:
    """The key of some words, given in the form of `text.phrase`."""
    return "~" + phrase


@functools.lru_cache(maxsize=4096)
def place_of(name: str) -> str:
    """The place for a field's name. It is a digest, because a mapping's keys can be data too."""
    return digest(name.encode("utf-8", "surrogatepass"))[:12]


def as_text(value: Any) -> str | None:
    """Return a single value as it is compared, or None if it has no text. 13, 13.0 and "13" are the same."""
    if isinstance(value, bytes):
        value = value.decode("utf-8", "surrogateescape")
    if isinstance(value, str):
        return value.strip(text.BLANKS)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value) if value.bit_length() < 4096 else hex(value)
    if isinstance(value, float | Decimal):
        return str(int(value)) if math.isfinite(value) and value == int(value) else str(value)
    return str(value.isoformat()) if hasattr(value, "isoformat") else None


def typed_text(content: Any) -> str:
    """Return what a person typed, given a user message's content. Tools' results and files are left out."""
    if isinstance(content, str):
        return content
    if isinstance(content, list | tuple):
        return "\n".join(typed_text(part) for part in content if not isinstance(part, list | tuple))
    # Pydantic AI's own part for text has it under another name.
    said = field(content, "content" if field(content, "kind") == "text-content" else "text")
    return said if isinstance(said, str) and field(content, "type") in (None, *_TEXT_PARTS) else ""


def is_sentence(message: str) -> bool:
    """Whether a message is too long to equal a tool's result by chance, as an address or a name might."""
    return len(message.split(None, 2)) > 2


def of_words(message: str) -> set[Fact]:
    """Return the facts in one message of the user's. Raises TooMuch."""
    message = message.removeprefix("\ufeff")
    said = text.phrase(message) if len(message) <= 20 * MOST_WORDS else None
    if said is None or len(spans := text.word_spans(said)) > MOST_WORDS:
        raise TooMuch(f"has more than the limit of {MOST_WORDS:,} words or {20 * MOST_WORDS:,} characters")
    # Places are stored as they are, so no secret may go into one.
    name = place_of.__wrapped__(mask_text(message))
    facts = {Fact(text.fold(link_key(link)), "") for link in links.links_in(message)}
    for position, (start, _) in enumerate(spans):
        for count, (_, end) in enumerate(spans[position : position + PHRASE_WORDS], 1):
            place = f"{name}:{position}" if count == PHRASE_WORDS else ""
            facts.add(Fact(phrase_key(said[start:end]), place))
    return facts


class Phrase:
    """A value, as it is looked for among the user's words."""

    def __init__(self, value: str) -> None:
        said = text.phrase(value) if len(value) <= 4096 else ""
        # Punctuation alone is in every message, and a strange blank makes another value.
        is_words = any(map(str.isalnum, said)) and value.translate(_BLANKS).isprintable()
        spans = text.word_spans(said) if is_words else []
        #: The keys of the phrases that make up the value, by the position of their first word.
        self.keys = {
            first: phrase_key(said[spans[first][0] : spans[min(first + PHRASE_WORDS, len(spans)) - 1][1]])
            for first in range(max(len(spans) - PHRASE_WORDS + 1, 1) if spans else 0)
        }

    def was_said(self, sightings: Sightings) -> bool:
        """Whether the user has said all of its words, in one message and in this order."""
        starts: set[tuple[str, int]] | None = None
        for first, key in self.keys.items():
            places = (it.place.partition(":") for it in sightings.get(key, ()) if it.tool == USER)
            found = {(message, int(position or 0) - first) for message, _, position in places}
            starts = found if starts is None else starts & found
        return bool(starts)
