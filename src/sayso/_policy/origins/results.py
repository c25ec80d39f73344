"""The facts in a tool's result: its whole values, each under the name of its own field."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from urllib.parse import unquote

from sayso._model.errors import InputError
from sayso._model.values import plain
from sayso._policy.origins import links, text
from sayso._policy.origins.facts import (
    LISTED,
    MENTIONED,
    USER,
    Fact,
    Memory,
    TooMuch,
    as_text,
    link_key,
    of_words,
    phrase_key,
    place_of,
    value_key,
)
from sayso._text.jsontext import parse

MOST_VALUES = 50_000
MOST_CHARACTERS = 4_000_000
DEEPEST = 64
#: How many parts of one result are remembered so that a prompt can say where they were, and how much of its
#: text is searched for them.
_MOST_MENTIONS, _SEARCHED = 200, 100_000
#: Each value is searched for in the arguments. This bounds the characters that are compared.
_MOST_COMPARED = 2 * 10**9
#: A shorter value counts as an echo only if it is a whole word of the arguments.
_SHORTEST_ECHO = 6
_ENVELOPE = {"content", "structuredContent", "isError", "_meta", "resultType"}
_BLOCKS = (None, "text", "image", "audio", "resource", "resource_link")
#: Gemini CLI puts this around the text of an MCP result.
_OPENING, _CLOSING = "<untrusted_context>\n", "\n</untrusted_context>"
_WORD = re.compile(r"\w[\w.+@/-]*\w|\w")
_PLAIN_WORD = re.compile(r"[^\W\d]+")


def of_result(result: Any, args: Any, *, failed: bool = False) -> set[Fact]:
    """Return the facts in a result, leaving out what it only repeats of `args`. Raises TooMuch."""
    values = _distinct(_contents(result))
    failed = failed or (type(result) is dict and result.get("isError") is True)
    echoes = _Echoes(args, len(values))
    facts = set()
    for name, value in () if failed else values:
        if name is None or echoes.has(value):
            continue
        place = place_of(name) if name else ""
        facts.add(Fact(value_key(value), place))
        if links.is_link(value):
            facts.add(Fact(link_key(value), place))
        elif name and "@" in value and all(map(text.is_address, listed := text.items(value))):
            facts.update(
                Fact(value_key(it), LISTED + place) for it in listed if it != value and not echoes.has(it)
            )
    mentions = (key for key in _mentions([value for _, value in values]) if not echoes.has(key[1:]))
    facts.update(Fact(key, MENTIONED) for key in islice(mentions, _MOST_MENTIONS))
    # A host may send the model's own prompt back later as the user's, as Claude Code does for a reminder.
    if isinstance(args, dict) and isinstance(prompt := args.get("prompt"), str):
        facts.add(Fact(value_key(prompt.strip(text.BLANKS)), MENTIONED))
    return facts


def recollection(prompt: str, results: dict[str, Any]) -> Memory:
    """Return what a session would know after this prompt, and these results of its tools."""
    memory = Memory()
    with suppress(TooMuch):
        memory.learn(USER, of_words(prompt))
    for order, (tool, result) in enumerate(results.items()):
        with suppress(TooMuch):
            memory.learn(tool, of_result(result, {}), order)
    return memory


def _contents(result: Any) -> list[Any]:
    """Take a result out of its envelope, and parse it if it is JSON text.

    A text further inside is never parsed, since the body of a mail could then pose as fields.
    """
    result = plain(_parsed(result) if isinstance(result, str) else result)
    found = []
    if type(result) is dict and "content" in result and result.keys() <= _ENVELOPE:
        blocks, found = plain(result["content"]), [result.get("structuredContent")]
    else:
        blocks = result if type(result) is list else [result]
    if type(blocks) is not list or not all(_is_block(plain(block)) for block in blocks):
        return [result]
    return found + [_parsed(it["text"]) if "text" in it else it for it in map(plain, blocks)]


def _is_block(block: Any) -> bool:
    """Whether this is a part of a result as MCP and the frameworks send it, and not a tool's own data."""
    if type(block) is not dict or not any(block.get("type") == kind for kind in _BLOCKS):
        return False
    if "text" not in block:
        return "type" in block
    extras = ("type", "id", "annotations", "_meta") if "type" in block else ()
    return isinstance(block["text"], str) and block.keys() <= {"text", *extras}


def _parsed(said: str) -> Any:
    if len(said) > MOST_CHARACTERS:
        raise TooMuch(f"has more than the limit of {MOST_CHARACTERS:,} characters")
    said = said.removeprefix("\ufeff")
    if said.startswith(_OPENING):
        said = said.removeprefix(_OPENING).removesuffix(_CLOSING)
    try:
        return parse(said) if said.lstrip()[:1] in ("{", "[") else said
    except InputError:
        return said


def _distinct(data: Any) -> list[tuple[str | None, str]]:
    """Return each value with its field's name, which is empty outside any. A key comes with None."""
    found: dict[tuple[str | None, str], None] = {}
    count = size = 0
    stack: list[tuple[str | None, Any, int]] = [("", data, 0)]
    while stack:
        name, value, depth = stack.pop()
        value, count = plain(value), count + (name is not None)
        if depth > DEEPEST + 1:
            raise TooMuch(f"is nested deeper than the limit of {DEEPEST}")
        if count > MOST_VALUES or (type(value) in (dict, list) and len(value) > MOST_VALUES):
            raise TooMuch(f"has more than the limit of {MOST_VALUES:,} values")
        if type(value) is dict:
            for key, item in reversed(value.items()):
                stack += [(str(key), item, depth + 1), (None, str(key), depth)]
        elif type(value) is list:
            stack += [(name, item, depth + 1) for item in reversed(value)]
        elif said := as_text(value):
            found[name, said] = None
            if (size := size + len(said)) > MOST_CHARACTERS:
                raise TooMuch(f"has more than the limit of {MOST_CHARACTERS:,} characters")
    return list(found)


def _mentions(values: list[str]) -> Iterator[str]:
    """Yield the keys of the words and links in some values. Addresses and numbers come before plain words."""
    said = "\n".join(values)[:_SEARCHED]
    words = dict.fromkeys(_WORD.findall(text.fold(said)))
    yield from (phrase_key(word) for word in words if "@" in word)
    yield from dict.fromkeys(text.fold(link_key(link)) for link in links.links_in(said))
    for is_plain in (False, True):
        for word in words:
            if len(word) > 2 and "@" not in word and bool(_PLAIN_WORD.fullmatch(word)) is is_plain:
                yield phrase_key(word)


class _Echoes:
    """A call's arguments, for telling which values of its result the model itself has supplied."""

    def __init__(self, args: Any, values: int) -> None:
        try:
            given = [value for _, value in _distinct(args)]
        except TooMuch:
            given = None
        if given is None or sum(map(len, given)) * values > _MOST_COMPARED:
            raise TooMuch("has too many values to compare with such large arguments")
        said = text.fold("\n".join(given))
        self._text = said + "\n" + text.fold(unquote(said)) if "%" in said else said
        self._words = {*_WORD.findall(self._text), *map(text.fold, given)}

    def has(self, value: str) -> bool:
        said = text.fold(links.normal(value) if "/" in value else value)
        return said in self._words or (len(said) >= _SHORTEST_ECHO and said in self._text)
