"""Showing a call's arguments to people. Nothing is left out, since they approve what they see."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sayso._api.records import MASK_OPENING
from sayso._hosts.patch import files_of
from sayso._model.brief import on_one_line
from sayso._model.call import ARGUMENTS, EDIT_ARGUMENTS
from sayso._model.values import readable
from sayso._text.diff import diff, lines_of

#: Text that would pass for a number, a list or another value if it were shown without quotes.
_MISLEADING = re.compile(r"""(?i)([-+]?\.?\d[\d.]*(e[-+]?\d+)?|true|false|null|\[.*]|\{.*}|".*")?""")
_PATCH_VERBS = {"Add": "create", "Update": "update", "Delete": "delete"}

#: Runs of lines, each "same", "removed", "added" or "folded", or a "note" about them.
Change = Sequence[Sequence[str]]


class Block(NamedTuple):
    """An argument's `text`, or a `change`. `note` stands above either."""

    label: str
    text: str = ""
    change: Change | None = None
    note: str = ""
    is_prose: bool = False


def text_of(value: Any) -> str:
    value = readable(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def gist(tool: str, args: Mapping[str, Any], length: int = 140) -> str:
    """The arguments on one line, for lists."""
    return on_one_line(tool, args, length)


def _edit(old: str, new: str) -> Change:
    if old == new and MASK_OPENING in old:
        return [("same", old), ("note", "Nothing differs here but, perhaps, a masked value.")]
    return [(kind, "\n".join(lines)) for kind, lines in diff(lines_of(old), lines_of(new))]


def annotated(change: Change) -> Iterator[tuple[str, str]]:
    """A change's runs, with what was replaced by something that looks the same made plain."""
    runs = [(kind, text) for kind, text in change]
    for n, (kind, text) in enumerate(runs):
        pair = runs[n : n + 2] if kind == "removed" else runs[max(n - 1, 0) : n + 1]
        if [it[0] for it in pair] != ["removed", "added"]:
            yield kind, text
            continue
        old, new = (it[1].split("\n") for it in pair)
        squeezed = [{"".join(line.split()) for line in lines} for lines in (old, new)]
        alike = (squeezed[0] & squeezed[1]).intersection("".join(it.split()) for it in set(old) ^ set(new))
        lines = [_with_blanks(it) if "".join(it.split()) in alike else it for it in text.split("\n")]
        yield kind, "\n".join(lines)
        if kind == "added" and alike:
            yield "note", "White space changes: · is a space, and → a tab."
        if kind == "added" and any(MASK_OPENING in line for line in set(old) & set(new)):
            yield "note", "A masked value changes." if old == new else "A masked value may change."


def _with_blanks(line: str) -> str:
    return line.replace(" ", "·").replace("\t", "→\t")


def _patch(text: str) -> list[Block]:
    """A block for each file of a patch, which says what becomes of that file."""
    kinds = {"+": "added", "-": "removed"}
    found = []
    for verb, path, lines in files_of(text):
        runs = groupby(lines, lambda line: kinds.get(line[:1], "same"))
        change = [(kind, "\n".join(it[1:] if it[:1] in "+- " else it for it in run)) for kind, run in runs]
        found.append(Block(_PATCH_VERBS.get(verb, "patch"), change=change, note=path))
    return found


def _edit_names(value: Any) -> tuple[str, ...]:
    """The names of the old and the new text, if these arguments are an edit."""
    given = value if isinstance(value, dict) else {}
    return next((pair for pair in EDIT_ARGUMENTS if all(isinstance(given.get(it), str) for it in pair)), ())


def _plain(label: str, value: Any, is_main: bool) -> Block:
    value = readable(value)
    if isinstance(value, str) and not (is_main and value.strip()):
        is_masked = value.startswith(MASK_OPENING)
        if not is_masked and "\n" not in value.strip() and _is_misleading(value):
            return Block(label, json.dumps(value, ensure_ascii=False))
    return Block(label, text_of(value), is_prose=not is_main)


def _is_misleading(text: str) -> bool:
    return text != text.strip() or _MISLEADING.fullmatch(text) is not None


def blocks(tool: str, args: Mapping[str, Any], prefix: str = "") -> list[Block]:
    """Lay out a call's arguments, the main one first, with edits and patches shown as diffs."""
    found = []
    main, edit = ARGUMENTS.get(tool), _edit_names(args)
    patch = _patch(args["patch"]) if tool == "write" and isinstance(args.get("patch"), str) else []
    for name in sorted(args, key=lambda name: name != main):
        value, label = args[name], f"{prefix}{name}"
        if name in edit:
            if name == edit[1]:
                found.append(Block(f"{prefix}edit", change=_edit(args[edit[0]], value)))
        elif name == "edits" and isinstance(value, list) and value and all(map(_edit_names, value)):
            found += [block for n, it in enumerate(value, 1) for block in blocks("", it, f"{prefix}{n}. ")]
        elif patch and name == "patch":
            found += patch
        # A patch's `delete` only says that some file goes, and its blocks say which.
        elif not (name == "delete" and any(block.label == "delete" for block in patch)):
            found.append(_plain(label, value, name == main))
    return found
