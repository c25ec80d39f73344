"""find and fd, which list files, and can delete them or run a command on each."""

from __future__ import annotations

import os

from sayso._analysis.shell import roles
from sayso._analysis.shell.options import may_be_flag
from sayso._analysis.shell.values import (
    HOLE,
    INHERITED,
    NAMES,
    TEXT,
    Origin,
    origin_of,
    shown,
    splits,
    unknown,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation


def find(call: Invocation) -> None:
    grammar = call.scene.lists("find")
    words = call.arguments
    index = 0
    while index < len(words) and words[index] in grammar["leading"]:
        index += 1
    roots = []
    while index < len(words) and not words[index].startswith("-") and words[index] not in ("(", "!"):
        root = words[index]
        if HOLE in root and may_be_flag(root) and (splits(root) or origin_of(root).sort != INHERITED):
            call.doubt(f"{shown(root)} is known only at run time, and could be an action")
        roots.append(root)
        index += 1
    roots = roots or ["."]
    call.scene.spend(len(roots) * len(words) // 16)
    for root in roots:
        call.access("list", root, recursive=True)
    names = [
        f"{root}/{words[at + 1].rstrip('*').replace('*', 'x')}"
        for at in range(index, len(words) - 1)
        if words[at] in ("-name", "-iname") and words[at - 1] not in ("!", "-not")
        if words[at + 2 : at + 3] != ["-prune"]
        for root in roots
    ]
    hints = [hint for root in roots for hint in (origin_of(root).hints if HOLE in root else [root])]
    listing = Origin(NAMES, (*hints, *(name for name in names if HOLE not in name)), abridged=True)
    call.output = listing
    filtered = False
    while index < len(words):
        word = words[index]
        index += 1
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            end = index
            while end < len(words) and words[end] != ";" and words[end - 1 : end + 1] != ["{}", "+"]:
                end += 1
            _execute(
                call, words[index:end], listing, roots, filtered=filtered, elsewhere=word.endswith("dir")
            )
            index = end + 1
        elif word == "-delete":
            _delete(call, roots, filtered=filtered)
        elif word in grammar["writing"]:
            roles.write(call, "".join(words[index : index + 1]), own=False)
            index += 2 if word == "-fprintf" else 1
        elif word in grammar["with_value"] or word.startswith("-newer"):
            if index < len(words) and splits(words[index]):
                call.doubt(f"{shown(words[index])} is known only at run time, and could be an action")
            if word == "-printf":
                call.output = Origin(TEXT, listing.hints, abridged=True)
            value = "".join(words[index : index + 1])
            broad = (
                word in ("-mindepth", "-printf") or value == "*" or (word == "-type" and value in ("f", "d"))
            )
            filtered = filtered or not broad
            index += 1
        elif word in grammar["plain"]:
            filtered = filtered or word in (
                "-empty",
                "-nouser",
                "-nogroup",
                "-executable",
                "-prune",
                "-false",
            )
        else:
            call.doubt(f"{shown(word)} is not a part of find that is known")


def _delete(call: Invocation, roots: list[str], *, filtered: bool) -> None:
    from sayso._analysis.shell.special.files import is_disposable, is_vital

    call.become("edit")
    for root in roots:
        path = call.path(root)
        real = path and os.path.realpath(path)
        if real and is_disposable(call, real) and not {"-L", "-follow"} & set(call.arguments):
            call.access("delete", root, own=False, recursive=True)
            continue
        call.become("discard")
        found = unknown(source=f"the files found in {shown(root)}")
        call.access("delete", found if filtered else root, own=False, recursive=not filtered)
        if real and not filtered and is_vital(call, real):
            call.part.hazard = "wipe"


def _execute(
    call: Invocation,
    command: list[str],
    listing: Origin,
    roots: list[str],
    *,
    filtered: bool,
    elsewhere: bool,
) -> None:
    if any(HOLE in word and may_be_flag(word) for word in command):
        call.doubt("a run-time word could end the command that it runs, and start another")
    words = [
        unknown(listing, word.replace("{}", HOLE), splits=word == "{}", source=word) if "{}" in word else word
        for word in command
    ]
    cwd = call.part.cwd
    call.part.cwd = None if elsewhere else cwd
    inner = call.wrap(words, tail=0)
    call.part.cwd = cwd
    call.output = Origin(TEXT, listing.hints)
    if inner and inner.program == "rm" and not filtered and "{}" in command:
        _delete(call, roots, filtered=False)


def fd(call: Invocation) -> None:
    from sayso._analysis.shell import options

    words = call.arguments
    starts = ("-x", "-X", "--exec", "--exec-batch")
    cut = next((index for index, word in enumerate(words) if word in starts), len(words))
    found = options.parse(call.entry, words[:cut], stop=False)
    if found.strange or any(splits(word) or origin_of(word).sort != INHERITED for word in found.loose):
        call.doubt("it has a flag that isn't known, and some of its flags run commands")
    roots = [*found.operands[1:], *found.values("--search-path", "--base-directory")] or ["."]
    for root in roots:
        call.access("list", root, recursive=True)
    call.output = listing = Origin(NAMES, tuple(root for root in roots if HOLE not in root), abridged=True)
    if cut < len(words):
        command = [word if "{" not in word else "{}" for word in words[cut + 1 :]]
        if ";" in command:
            call.doubt("it runs more than one command")
        filtered = bool(found.flags) or found.operands[:1] not in ([], ["."], [""])
        command += [] if "{}" in command else ["{}"]
        _execute(call, command, listing, roots, filtered=filtered, elsewhere=False)
