"""Removing, copying, moving and linking files."""

from __future__ import annotations

import os

from sayso._analysis.shell import file_roles
from sayso._analysis.shell.context import Copy, normal
from sayso._analysis.shell.deletion import delete, forget_folders, resolve_parent
from sayso._analysis.shell.globs import MAX_FOLDER_ENTRIES, folder_entries
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.places import is_disposable, is_vital
from sayso._analysis.shell.special.windows import hazard_in
from sayso._analysis.shell.values import HOLE, Content, Origin, pattern_words, piece_of, splits


def remove(invocation: Invocation) -> None:
    for word in invocation.options.operands:
        delete(invocation, word, recursive=invocation.entry.recursive)
    if invocation.program == "rm" and invocation.entry.recursive:
        # A rule against `rm -rf` has to match every spelling of those flags.
        forms = ("-r", "-rf", "-fr") if invocation.options.has("-f", "--force") else ("-r",)
        invocation.part.aliases += [
            pattern_words(["rm", form, *invocation.options.operands]) for form in forms
        ]
    # rm and rmdir are also PowerShell's and cmd's names.
    if any(word[1:2] == ":" or word.lower() == "/s" for word in invocation.arguments):
        invocation.part.hazard = invocation.part.hazard or hazard_in(invocation.context, invocation.part.text)


def _pairs(invocation: Invocation) -> list[tuple[str, str]]:
    """Return each source of cp, mv or ln with each path that it may end up at."""
    operands = invocation.options.operands
    folders = invocation.options.values("-t", "--target-directory")
    if folders:
        sources, target = operands, folders[-1]
    elif len(operands) == 1:
        sources, target = operands, piece_of(operands[0], HOLE) if splits(operands[0]) else "."
    else:
        sources, target = operands[:-1], "".join(operands[-1:])
    path = invocation.path(target)
    exact = invocation.options.has("-T", "--no-target-directory") or path is None
    into = not exact and bool(
        folders or len(sources) > 1 or target.endswith("/") or os.path.isdir(path or "")
    )
    # The line itself may make or remove the folder, or the flag may say not to follow a link to one.
    earlier = len(invocation.context.parts) > 1 and any(
        p.kind != "read" for p in invocation.context.parts[:-1]
    )
    pairs = []
    for source in sources:
        name = source.rstrip("/").rpartition("/")[2]
        if into or (earlier and not exact and not os.path.isfile(path or "")):
            pairs.append((source, f"{target.rstrip('/')}/{name}"))
        if not into or (
            invocation.program == "ln" and invocation.options.has("-n", "-h", "--no-dereference")
        ):
            pairs.append((source, target))
        elif source.endswith("/") and invocation.program == "cp":
            # BSD's cp copies the contents of `source/`.
            pairs += [
                (source + entry, f"{target.rstrip('/')}/{entry}") for entry in _entries(invocation, source)
            ]
    return pairs


def _entries(invocation: Invocation, word: str) -> list[str]:
    """Return the names in a folder, with a hole for any that can't be listed."""
    entries, complete = folder_entries(invocation.path(word) or "", MAX_FOLDER_ENTRIES)
    invocation.context.spend(len(entries))
    return [entry.name for entry in entries] + ([] if complete else [HOLE])


def _may_be_folder(invocation: Invocation, word: str) -> bool:
    path = invocation.path(word)
    if path is None or os.path.isdir(path) or word.endswith(("/", "/.")):
        return True
    return not os.path.isfile(path) and any(part.kind != "read" for part in invocation.context.parts[:-1])


def _remember(invocation: Invocation, new: str, old: str | None, *, is_link: bool) -> None:
    """Record a copy, move or link, so that later uses of `new` are also judged as uses of `old`."""
    path = invocation.path(new)
    if path is not None and old is not None:
        invocation.context.copies.append(Copy(normal(path), old, is_link or os.path.islink(old)))
        if normal(old) in invocation.context.downloads:
            invocation.context.downloads.add(normal(path))


def copy(invocation: Invocation) -> None:
    pairs = _pairs(invocation)
    for source, target in pairs:
        deep = invocation.entry.recursive and _may_be_folder(invocation, source)
        file_roles.read(invocation, "print" if target.startswith("/dev/std") else "read", source)
        file_roles.write(invocation, target, recursive=deep)
        path = invocation.path(target)
        if deep and path is not None and is_vital(invocation.context, os.path.realpath(path)):
            # Copying a folder's contents into the workspace's root can replace any file in it.
            invocation.escalate("other")
    for source, target in pairs:
        _remember(invocation, target, invocation.path(source), is_link=False)


def move(invocation: Invocation) -> None:
    pairs = _pairs(invocation)
    for source, target in pairs:
        deep = _may_be_folder(invocation, source)
        invocation.access("read", source, recursive=deep)
        invocation.access("delete", source, recursive=deep)
        file_roles.write(invocation, target, recursive=deep)
        old, new = invocation.path(source), invocation.path(target)
        if old is None or new is None:
            continue
        forget_folders(invocation, normal(old))
        hidden = is_disposable(invocation.context, resolve_parent(new)) and not is_disposable(
            invocation.context, resolve_parent(old)
        )
        if target == "/dev/null" or is_vital(invocation.context, resolve_parent(old)) or (deep and hidden):
            invocation.escalate("discard")
    for source, target in pairs:
        _remember(invocation, target, invocation.path(source), is_link=False)


def link(invocation: Invocation) -> None:
    """Judge ln. A link is a second name for its target, so it counts as reading and writing that."""
    relative = invocation.options.has("-s", "--symbolic") and not invocation.options.has("-r", "--relative")
    made = []
    for source, target in _pairs(invocation):
        if relative and not source.startswith("/") and "/" in target:
            source = f"{target.rpartition('/')[0]}/{source}"
        invocation.access("read", source)
        invocation.access("write", source)
        file_roles.write(invocation, target)
        made.append((target, invocation.path(source)))
    for target, old in made:
        _remember(invocation, target, old, is_link=True)


def make_folder(invocation: Invocation) -> None:
    for word in invocation.options.operands:
        file_roles.write(invocation, word)
        path = invocation.path(word)
        if (
            path is not None
            and not invocation.options.has("-m", "--mode")
            and _can_make(invocation, normal(path))
        ):
            # `false && mkdir x` makes nothing, so the state also records that mkdir has run.
            invocation.context.folders.add(normal(path))
            invocation.expansion.state = invocation.expansion.state.set(normal(path), "")


def _can_make(invocation: Invocation, path: str) -> bool:
    if os.path.lexists(path):
        return os.path.isdir(path)
    parent = os.path.dirname(path)
    while invocation.options.has("-p", "--parents") and not os.path.lexists(parent):
        parent = os.path.dirname(parent)
    return os.path.isdir(parent) and os.access(parent, os.W_OK)


def make_temp(invocation: Invocation) -> None:
    """Judge mktemp, taking its template for the name that it prints."""
    templates = invocation.options.operands
    if invocation.options.has("-p", "--tmpdir") or (templates and not invocation.options.has("-t")):
        folder = "".join(invocation.options.values("-p", "--tmpdir")[-1:])
        name = os.path.join(folder, *templates[:1] or ["tmp.XXXXXXXXXX"])
    else:
        name = "/tmp/" + "".join(templates[:1] or ["tmp.XXXXXXXXXX"])
    file_roles.write(invocation, name)
    if HOLE not in name and "XXX" in name:
        invocation.output = Origin(Content.TEXT, exact=name)


def dd(invocation: Invocation) -> None:
    for word in invocation.arguments:
        key, _, value = word.partition("=")
        if key == "if":
            invocation.access("read", piece_of(word, value))
        elif key == "of":
            file_roles.write(invocation, piece_of(word, value))
        if HOLE in key or splits(word):
            invocation.access("write", word)


def chmod(invocation: Invocation) -> None:
    """Judge chmod, which is a plain edit unless it sets special bits or may let others write."""
    modes = [word for word in invocation.arguments if word[:1] == "-" and not word.strip("-rwxX")]
    operands = invocation.options.operands
    mode, files = (modes[0], operands) if modes else ("".join(operands[:1]), operands[1:])
    numeric = mode.isdigit() and len(mode.lstrip("0")) <= 3 and mode[-1] not in "2367"
    symbolic = mode and not mode.strip("ugoa+-=rwxX,") and "s" not in mode and "t" not in mode
    if not (numeric or (symbolic and ("w" not in mode or mode[0] in "u-+"))):
        invocation.escalate("other")
    for word in files:
        invocation.access("write", word, recursive=invocation.entry.recursive)


def on_device(invocation: Invocation) -> None:
    """Judge a disk tool, which is a hazard if it is given a device and does more than list it."""
    devices = tuple(invocation.context.lists("places")["devices"])
    named = any(normal(invocation.path(word) or "/").startswith(devices) for word in invocation.arguments)
    if named and not {"-l", "--list", "print", "-p", "--print"} & set(invocation.arguments):
        invocation.part.hazard = "device"


def format_device(invocation: Invocation) -> None:
    """Judge a formatting tool, which is no hazard if it only formats an image file."""
    words = invocation.arguments
    if any(word.endswith(".img") for word in words) and not any("/dev" in w or HOLE in w for w in words):
        invocation.part.hazard = None
