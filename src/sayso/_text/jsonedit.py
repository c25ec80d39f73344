"""Adding to and removing from JSON text, so that the rest keeps its layout and comments."""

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
    """`text` with spaces for its comments, so that every position stays."""
    return _STRING_OR_COMMENT.sub(lambda m: re.sub(r"[^\n]", " ", m[0]) if m[1] else m[0], text)


@dataclass
class _Node:
    """Where a value is. In an object, `start` is that of its key."""

    start: int
    value_start: int
    end: int
    children: dict[str | int, _Node] = field(default_factory=dict)


def _locate(bare: str, route: Route) -> _Node:
    """The value at `route` in valid JSON."""
    return _descend(_outline(bare), route)


def _outline(bare: str) -> _Node:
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
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _spell(value: Any, step: str, margin: str) -> str:
    return json.dumps(value, indent=step).replace("\n", "\n" + margin)


def _step(text: str) -> str:
    first = re.search(r"^[ \t]+(?=[^\s*])", text, re.MULTILINE)
    return first[0] if first else "  "


def append(text: str, route: Route, value: Any, key: str | None = None, *, step: str = "") -> str:
    """Adds `value` at the end of the list at `route`, or under `key` to the object there."""
    parent = _locate(without_comments(text), route)
    outer = _margin(text, parent.start)
    step = step or _step(text)
    margin = outer + step
    item = "\n" + margin + (f"{json.dumps(key)}: " if key else "") + _spell(value, step, margin)
    # After any comment, so that it stays beside what it speaks of.
    end = len(text[: parent.end - 1].rstrip())
    if not parent.children:
        return f"{text[:end]}{item}\n{outer}{text[parent.end - 1 :]}"
    last = next(reversed(parent.children.values())).end
    return f"{text[:last]},{text[last:end]}{item}{text[end:]}"


def replace(text: str, route: Route, value: Any, *, step: str = "") -> str:
    node = _locate(without_comments(text), route)
    spelt = _spell(value, step or _step(text), _margin(text, node.start))
    return text[: node.value_start] + spelt + text[node.end :]


def remove(text: str, route: Route) -> str:
    """Takes out the value at `route`, with its key and one comma."""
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
    """Turns the object at each route from one value into another, key by key. None may lie in another.

    Each is edited apart from the rest, so that a large file is read once and not once a key.
    """
    top, step = _outline(without_comments(text)), _step(text)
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
