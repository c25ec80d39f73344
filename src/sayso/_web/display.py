"""Showing a call's arguments to people. Nothing is left out, since they approve what they see."""

from __future__ import annotations

import difflib
import json
from collections.abc import Mapping
from itertools import groupby
from typing import Any, NamedTuple

from markupsafe import Markup, escape

from sayso._model.brief import in_brief
from sayso._model.call import ARGUMENTS
from sayso._model.text import shorten, visible
from sayso._model.values import readable

#: Diffing takes quadratic time or worse, so a change with more lines than this is shown whole.
_LONGEST_MATCHED = 400
#: Each highlight is an HTML element. A text that needs more is shown escaped, with no highlights.
_MOST_MARKS = 1000


class Block(NamedTuple):
    """An argument's `text`, or a change as runs of lines that are "same", "removed" or "added"."""

    label: str
    text: str = ""
    change: list[tuple[str, str]] | None = None


def code(text: str) -> Markup:
    """Escape text for HTML, keeping its lines and tabs.

    Other invisible characters are spelt out and highlighted, so that they can't be confused with text that
    merely looks like an escape.
    """
    if text.replace("\n", "").replace("\t", "").isprintable():
        return escape(text)
    runs = [(seen, "".join(run)) for seen, run in groupby(text, lambda it: it.isprintable() or it in "\n\t")]
    if len(runs) > 2 * _MOST_MARKS:
        return escape("".join(run if seen else visible(run) for seen, run in runs))
    mark = Markup('<mark title="unseen characters">{}</mark>')
    return Markup().join(run if seen else mark.format(visible(run)) for seen, run in runs)


def text_of(value: Any) -> str:
    value = readable(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def gist(tool: str, args: Mapping[str, Any], length: int = 140) -> str:
    """The arguments on one line, for lists."""
    return shorten(in_brief(tool, args, length + 1), length)


def diff(old: str, new: str) -> list[tuple[str, str]]:
    before, after = (text.split("\n") if text else [] for text in (old, new))
    if max(len(before), len(after)) > _LONGEST_MATCHED:
        runs = [("removed", before), ("added", after)]
    else:
        runs = []
        for tag, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
            taken, given = before[start:end], after[new_start:new_end]
            runs += [("same", taken)] if tag == "equal" else [("removed", taken), ("added", given)]
    return [(kind, "\n".join(lines)) for kind, lines in runs if lines]


def _patch(text: str) -> list[tuple[str, str]]:
    kinds = {"+": "added", "-": "removed"}
    runs = groupby(text.split("\n"), lambda line: kinds.get(line[:1], "same"))
    return [
        (kind, "\n".join(line[1:] if line[:1] in "+- " else line for line in lines)) for kind, lines in runs
    ]


def _is_edit(value: Any) -> bool:
    return isinstance(value, dict) and all(
        isinstance(value.get(it), str) for it in ("old_string", "new_string")
    )


def blocks(tool: str, args: Mapping[str, Any], prefix: str = "") -> list[Block]:
    """Lay out a call's arguments, the main one first, with edits and patches shown as diffs."""
    found = []
    main, is_edit = ARGUMENTS.get(tool), _is_edit(args)
    for name in sorted(args, key=lambda name: name != main):
        value, label = args[name], f"{prefix}{name}"
        if is_edit and name in ("old_string", "new_string"):
            if name == "new_string":
                found.append(Block(f"{prefix}edit", change=diff(args["old_string"], value)))
        elif name == "edits" and isinstance(value, list) and value and all(map(_is_edit, value)):
            found += [
                block for n, edit in enumerate(value, 1) for block in blocks("", edit, f"{prefix}{n}. ")
            ]
        elif tool == "write" and name in ("content", "patch") and isinstance(value, str) and value:
            found.append(Block(label, change=_patch(value) if name == "patch" else diff("", value)))
        else:
            found.append(Block(label, text_of(value) or '""'))
    return found
