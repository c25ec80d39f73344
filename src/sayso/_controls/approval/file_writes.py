"""Reading from a call's arguments what it would write, and working out the text that a file would then have.

An approver trusts the result. So wherever a tool might do something else, there is no result, and the
approver is shown the arguments.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sayso._hosts.patch import files_of
from sayso._model.call import EDIT_ARGUMENTS

LARGEST_FILE = 1 << 20
_MOST_FILES = 20
#: The names that hosts give to a file's whole new text.
_WHOLE = ("content", "file_text")


class Edit(NamedTuple):
    old: str
    new: str
    everywhere: bool


class Write(NamedTuple):
    """What is to become of one file: a whole `text`, some `edits`, a patch's `hunks`, or its deletion."""

    path: str
    stands_for: tuple[str, ...] = ()
    text: str | None = None
    edits: tuple[Edit, ...] = ()
    hunks: str | None = None


def of(tool: str, args: Mapping[str, Any]) -> list[Write]:
    return list(_of_write(args) if tool == "write" else _of_file_server(tool.rpartition(".")[2], args))


def _edit(given: Any) -> Edit | None:
    for names in EDIT_ARGUMENTS if isinstance(given, Mapping) else ():
        if all(isinstance(given.get(name), str) for name in names):
            everywhere = bool(given.get("replace_all") or given.get("allow_multiple"))
            return Edit(given[names[0]], given[names[1]], everywhere)
    return None


def _of_write(args: Mapping[str, Any]) -> Iterator[Write]:
    path = args.get("path")
    ways = [name for name in (*_WHOLE, "old_string", "old_str", "edits", "patch") if name in args]
    if len(ways) != 1 or args.get("append"):
        return
    way, given = ways[0], args[ways[0]]
    if way == "patch" and isinstance(given, str):
        yield from _of_patch(given)
    elif not isinstance(path, str):
        return
    elif way in _WHOLE and isinstance(given, str):
        yield Write(path, (way,), text=given)
    elif edit := _edit(args):
        yield Write(path, next(it for it in EDIT_ARGUMENTS if way in it), edits=(edit,))
    elif way == "edits" and isinstance(given, list) and given and all(edits := list(map(_edit, given))):
        yield Write(path, (way,), edits=tuple(filter(None, edits)))


def _of_patch(patch: str) -> Iterator[Write]:
    files = [(verb, name.strip(), lines) for verb, name, lines in files_of(patch) if name]
    times = Counter(os.path.normpath(name) for _, name, _ in files)
    for verb, name, lines in files[:_MOST_FILES]:
        if verb != "Update":
            yield Write(name, text="".join(f"{line[1:]}\n" for line in lines) if verb == "Add" else None)
        elif times[os.path.normpath(name)] == 1:
            yield Write(name, hunks="".join(f"{line}\n" for line in lines))


def _of_file_server(tool: str, args: Mapping[str, Any]) -> Iterator[Write]:
    """The tools of the reference filesystem server. It resolves a relative path in folders of its own."""
    path, edits = args.get("path"), args.get("edits")
    if not (isinstance(path, str) and os.path.isabs(path)):
        return
    path = os.path.normpath(path)
    if tool == "write_file" and args.keys() == {"path", "content"} and isinstance(args["content"], str):
        yield Write(path, ("content",), text=args["content"])
    elif tool == "edit_file" and isinstance(edits, list) and edits and all(map(_is_server_edit, edits)):
        yield Write(path, ("edits",), edits=tuple(Edit(it["oldText"], it["newText"], False) for it in edits))


def _is_server_edit(given: Any) -> bool:
    has_its_names = isinstance(given, Mapping) and given.keys() == {"oldText", "newText"}
    return has_its_names and all(isinstance(text, str) for text in given.values())


def edited(text: str, edits: tuple[Edit, ...]) -> str | None:
    """None if an edit has no one place in the text, or the result would be huge."""
    for old, new, everywhere in edits:
        count = text.count(old)
        if (not old and text) or not count or (count > 1 and not everywhere):
            return None
        if count * len(new) + len(edits) * len(text) > 64 * LARGEST_FILE:
            return None
        text = text.replace(old, new)
    return text if len(text) <= 2 * LARGEST_FILE else None


def patched(text: str, hunks: str) -> str | None:
    """Apply the update of one file as `apply_patch` does. None unless every hunk fits to the letter.

    Each hunk goes at the first place that fits, after the hunk before it and after the line that its `@@`
    names.
    """
    if len(hunks) > LARGEST_FILE or re.search(r"(?m)\A[^\S\n]*\n|^[^\S\n]*\*\*\* ", hunks):
        return None
    # With a line feed before the first line too, a search for whole lines is a search for text.
    text, result, done = "\n" + text.removesuffix("\n") + "\n", [], 0
    for hunk in filter(None, re.split(r"(?m)^(?=@@)", hunks)):
        lines, start = hunk.split("\n")[:-1], done
        if lines[0].startswith("@@") and (header := lines.pop(0)) != "@@":
            named = f"\n{header.removeprefix('@@ ')}\n"
            if (start := text.find(named, start)) < 0:
                return None
            start += len(named) - 1
        old, new = ("".join(f"\n{it[1:]}" for it in lines if it[:1] != other) for other in "+-")
        if not old or any(it[:1] not in "+- " for it in lines) or (start := text.find(f"{old}\n", start)) < 0:
            return None
        result += [text[done:start], new]
        done = start + len(old)
    return "".join([*result, text[done:]])[1:]
