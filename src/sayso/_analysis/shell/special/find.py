"""find and fd, which list files, and can delete them or run a command on each."""

from __future__ import annotations

import os

from sayso._analysis.shell import file_roles, options
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.options import may_be_flag
from sayso._analysis.shell.places import is_disposable, is_vital
from sayso._analysis.shell.values import (
    HOLE,
    UNSEEN,
    Content,
    Origin,
    has_unseen,
    origin_of,
    shown,
    splits,
    unknown,
)


def find(invocation: Invocation) -> None:
    grammar = invocation.context.lists("find")
    words = invocation.arguments
    index = 0
    while index < len(words) and words[index] in grammar["leading"]:
        index += 1
    roots = []
    while index < len(words) and not words[index].startswith("-") and words[index] not in ("(", "!"):
        root = words[index]
        if (
            HOLE in root
            and may_be_flag(root)
            and (splits(root) or origin_of(root).content != Content.INHERITED)
        ):
            invocation.mark_unknown(f"{shown(root)} is known only at run time, and could be an action")
        roots.append(root)
        index += 1
    roots = roots or ["."]
    invocation.context.spend(len(roots) * len(words) // 16)
    for root in roots:
        invocation.access("list", root, recursive=True)
    names = [
        f"{root}/{words[at + 1].rstrip('*').replace('*', 'x')}"
        for at in range(index, len(words) - 1)
        if words[at] in ("-name", "-iname") and words[at - 1] not in ("!", "-not")
        if words[at + 2 : at + 3] != ["-prune"]
        for root in roots
    ]
    listing = _listing(roots, [name for name in names if HOLE not in name])
    invocation.output = listing
    filtered = False
    while index < len(words):
        word = words[index]
        index += 1
        if word in ("-exec", "-execdir", "-ok", "-okdir"):
            end = index
            while end < len(words) and words[end] != ";" and words[end - 1 : end + 1] != ["{}", "+"]:
                end += 1
            _execute(
                invocation,
                words[index:end],
                listing,
                roots,
                filtered=filtered,
                elsewhere=word.endswith("dir"),
            )
            index = end + 1
        elif word == "-delete":
            _delete(invocation, roots, filtered=filtered)
        elif word in grammar["writing"]:
            file_roles.write(invocation, "".join(words[index : index + 1]), own=False)
            index += 2 if word == "-fprintf" else 1
        elif word in grammar["with_value"] or word.startswith("-newer"):
            if index < len(words) and splits(words[index]):
                invocation.mark_unknown(
                    f"{shown(words[index])} is known only at run time, and could be an action"
                )
            if word == "-printf":
                invocation.output = Origin(Content.TEXT, listing.hints, abridged=True)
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
            invocation.mark_unknown(f"{shown(word)} is not a part of find that is known")


def _listing(roots: list[str], names: list[str]) -> Origin:
    """Describe the paths that are found below `roots`. `names` are samples of them."""
    hints = []
    for root in roots:
        if HOLE not in root:
            hints.append(root)
            continue
        origin = origin_of(root)
        hints += [root.replace(HOLE, hint, 1).replace(HOLE, "") for hint in origin.hints if hint != UNSEEN]
        if origin.content != Content.NAMES or has_unseen(root):
            hints.append(UNSEEN)
    return Origin(Content.NAMES, (*hints, *names), abridged=True)


def _delete(invocation: Invocation, roots: list[str], *, filtered: bool) -> None:
    """Judge deleting what is found. `filtered` says that a test narrows down which files those are."""
    invocation.escalate("edit")
    for root in roots:
        path = invocation.path(root)
        real = path and os.path.realpath(path)
        if (
            real
            and is_disposable(invocation.context, real)
            and not {"-L", "-follow"} & set(invocation.arguments)
        ):
            invocation.access("delete", root, own=False, recursive=True)
            continue
        invocation.escalate("discard")
        found = unknown(source=f"the files found in {shown(root)}")
        invocation.access("delete", found if filtered else root, own=False, recursive=not filtered)
        if real and not filtered and is_vital(invocation.context, real):
            invocation.part.hazard = "wipe"


def _execute(
    invocation: Invocation,
    command: list[str],
    listing: Origin,
    roots: list[str],
    *,
    filtered: bool,
    elsewhere: bool,
) -> None:
    """Judge the command that is run on each file. With `elsewhere`, it runs in the file's own folder."""
    if any(HOLE in word and may_be_flag(word) for word in command):
        invocation.mark_unknown("a run-time word could end the command that it runs, and start another")
    words = [
        unknown(listing, word.replace("{}", HOLE), splits=word == "{}", source=word) if "{}" in word else word
        for word in command
    ]
    cwd = invocation.part.cwd
    invocation.part.cwd = None if elsewhere else cwd
    inner = invocation.wrap(words, tail=0)
    invocation.part.cwd = cwd
    invocation.output = Origin(Content.TEXT, listing.hints)
    if inner and inner.program == "rm" and not filtered and "{}" in command:
        _delete(invocation, roots, filtered=False)


def fd(invocation: Invocation) -> None:
    words = invocation.arguments
    starts = ("-x", "-X", "--exec", "--exec-batch")
    cut = next((index for index, word in enumerate(words) if word in starts), len(words))
    found = options.parse(invocation.entry, words[:cut], stop=False)
    if found.unlisted_flag or any(
        splits(word) or origin_of(word).content != Content.INHERITED for word in found.possible_flags
    ):
        invocation.mark_unknown("it has a flag that isn't known, and some of its flags run commands")
    roots = [*found.operands[1:], *found.values("--search-path", "--base-directory")] or ["."]
    for root in roots:
        invocation.access("list", root, recursive=True)
    invocation.output = listing = _listing(roots, [])
    if cut < len(words):
        command = [word if "{" not in word else "{}" for word in words[cut + 1 :]]
        if ";" in command:
            invocation.mark_unknown("it runs more than one command")
        filtered = bool(found.flags) or found.operands[:1] not in ([], ["."], [""])
        command += [] if "{}" in command else ["{}"]
        _execute(invocation, command, listing, roots, filtered=filtered, elsewhere=False)
