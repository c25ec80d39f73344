"""Editing JSON text in place, so that the rest keeps its layout and comments.

A route is the sequence of keys and indexes that leads from the top to a value.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

Route = tuple[str | int, ...]

_STRING = r'"(?:[^"\\]|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf'{_STRING}|(//[^\n]*|/\*.*?\*/)|".*|/\*.*', re.DOTALL)
_TOKEN = re.compile(rf"{_STRING}|[][{{}}]|[^][{{}}\s,:]+")


def without_comments(text: str) -> str:
    """Replace comments with spaces, so that everything else keeps its position."""
    return _STRING_OR_COMMENT.sub(lambda m: re.sub(r"[^\n]", " ", m[0]) if m[1] else m[0], text)


@dataclass
class _Node:
    """The position of a value in the text. For a member of an object, `start` is where its key starts."""

    start: int
    value_start: int
    end: int
    children: dict[str | int, _Node] = field(default_factory=dict)


def _locate(bare: str, route: Route) -> _Node:
    """Find the value at `route`. `bare` is valid JSON without comments."""
    return _descend(_outline(bare), route)


def _outline(bare: str) -> _Node:
    """Find the position of every value in `bare`."""
    top = _Node(0, -1, len(bare))
    open_nodes, key = [top], None
    for token in _TOKEN.finditer(bare):
        parent = open_nodes[-1]
        if token[0] in ("}", "]"):
            open_nodes.pop().end = token.end()
        elif key is None and parent is not top and bare[parent.value_start] == "{":
            key = token
        else:
            node = _Node((key or token).start(), token.start(), token.end())
            parent.children[json.loads(key[0]) if key else len(parent.children)] = node
            key = None
            if token[0] in ("{", "["):
                open_nodes.append(node)
    return top.children[0]


def _descend(node: _Node, route: Route) -> _Node:
    for step in route:
        node = node.children[step]
    return node


def _margin(text: str, position: int) -> str:
    """Return the indentation of the line that contains `position`."""
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _format(value: Any, step: str, margin: str) -> str:
    return json.dumps(value, indent=step).replace("\n", "\n" + margin)


def _indent_step(text: str) -> str:
    """Return the indentation that the text uses for one level."""
    first = re.search(r"^[ \t]+(?=[^\s*])", text, re.MULTILINE)
    return first[0] if first else "  "


def append(text: str, route: Route, value: Any, key: str | None = None, *, step: str = "") -> str:
    """Add `value` at the end of the list at `route`, or under `key` to the object there."""
    parent = _locate(without_comments(text), route)
    outer = _margin(text, parent.start)
    step = step or _indent_step(text)
    margin = outer + step
    item = "\n" + margin + (f"{json.dumps(key)}: " if key else "") + _format(value, step, margin)
    # Insert after any trailing comment, so that the comment stays beside the item that it describes.
    end = len(text[: parent.end - 1].rstrip())
    if not parent.children:
        return f"{text[:end]}{item}\n{outer}{text[parent.end - 1 :]}"
    last = next(reversed(parent.children.values())).end
    return f"{text[:last]},{text[last:end]}{item}{text[end:]}"


def replace(text: str, route: Route, value: Any, *, step: str = "") -> str:
    node = _locate(without_comments(text), route)
    formatted = _format(value, step or _indent_step(text), _margin(text, node.start))
    return text[: node.value_start] + formatted + text[node.end :]


def remove(text: str, route: Route) -> str:
    """Remove the value at `route`, with its key and one comma."""
    bare = without_comments(text)
    parent = _locate(bare, route[:-1])
    node = parent.children[route[-1]]
    before, after = text[: node.start], text[node.end :]
    if (comma := bare.find(",", node.end, parent.end)) >= 0:
        return before + (text[node.end : comma] + text[comma + 1 :]).lstrip()
    if (comma := bare.rfind(",", parent.value_start, node.start)) >= 0:
        before = before[:comma] + before[comma + 1 :]
    elif len(before.rstrip()) == parent.value_start + 1:
        return before.rstrip() + after.lstrip()
    ends_in_comment = without_comments(before.rstrip() + "x")[-1] != "x"
    return (before if ends_in_comment and not after.startswith("\n") else before.rstrip()) + after


def update(text: str, changes: Iterable[tuple[Route, dict[str, Any], dict[str, Any]]]) -> str:
    """Apply changes of the form (route, old object, new object), editing only the keys that differ.

    No route may lie inside another. Each object is edited separately from the rest of the text, so that
    a large file is scanned once instead of once for each key.
    """
    top, step = _outline(without_comments(text)), _indent_step(text)
    places = [(_descend(top, route), old, new) for route, old, new in changes]
    pieces, done = [], 0
    for node, old, new in sorted(places, key=lambda place: place[0].start):
        margin = _margin(text, node.start)
        piece = margin + text[node.value_start : node.end]
        for key, value in new.items():
            if key not in old:
                piece = append(piece, (), value, key, step=step)
            elif value != old[key]:
                piece = replace(piece, (key,), value, step=step)
        for key in old.keys() - new.keys():
            piece = remove(piece, (key,))
        pieces += [text[done : node.value_start], piece[len(margin) :]]
        done = node.end
    return "".join(pieces) + text[done:]
