"""Archive programs. An archive's contents aren't known, so unpacking it counts as writing a whole folder."""

from __future__ import annotations

import os

from sayso._analysis.shell import file_roles, options, roles
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.options import Options
from sayso._analysis.shell.values import HOLE

_MAX_FOLDERS = 8


def _unpack(invocation: Invocation, folder: str, members: list[str]) -> None:
    """Record the writes of unpacking into `folder`: to `members` if they are plain, else to all of it."""
    plain = not any(char in member for member in members for char in "*?[\\" + HOLE)
    for member in members if members and plain else [""]:
        file_roles.write(invocation, f"{folder}/{member}" if member else folder, recursive=True)


def _with_bare_flags(invocation: Invocation) -> Options:
    """Parse old-style flags. In `tar xf a.tar`, each letter that needs a value takes the next word."""
    if not invocation.arguments or invocation.arguments[0].startswith("-"):
        return invocation.options
    letters, *rest = invocation.arguments
    words = []
    for letter in letters:
        words.append("-" + letter)
        if invocation.entry.flags.get("-" + letter) and rest:
            words.append(rest.pop(0))
    found = invocation.options = options.parse(invocation.entry, words + rest, stop=False)
    for flag, role, value in found.flags:
        if role not in ("", "text") and flag[1:] in letters:
            roles.apply(invocation, role, value)
    return found


def tar(invocation: Invocation) -> None:
    """Judge tar, or jar, which has the same flags."""
    found = _with_bare_flags(invocation)
    archives = found.values("-f", "--file")
    folders = found.values("-C", "--directory")
    packs = found.has("-c", "--create", "-r", "--append", "-u", "--update", "--delete")
    unpacks = found.has("-x", "--extract", "--get")
    # `host:name` is a remote archive, and `@name` holds more arguments.
    indirect = any(":" in name for name in archives) or any(word[:1] == "@" for word in invocation.arguments)
    if found.unlisted_flag or found.possible_flags or packs or unpacks or indirect or len(folders) > 1:
        invocation.escalate("other")
    for archive in archives:
        roles.apply(invocation, "write" if packs else "read", archive)
    if unpacks and (found.has("-P", "--absolute-names") or len(folders) > _MAX_FOLDERS):
        invocation.access("write", HOLE)
    elif unpacks and not found.has("-O", "--to-stdout"):
        renames = found.unlisted_flag or found.has("--strip-components") or len(folders) > 1
        # Each -C starts from the one before it.
        for count in range(1, len(folders) + 1) or [0]:
            _unpack(invocation, os.path.join(".", *folders[:count]), [] if renames else found.operands)
    elif packs:
        for word in found.operands:
            for folder in {"", *folders}:
                file_roles.read(invocation, "read", os.path.join(folder, word), recursive=True)
                if found.has("--remove-files"):
                    roles.apply(invocation, "scratch", os.path.join(folder, word))


def unzip(invocation: Invocation) -> None:
    found = invocation.options
    roles.apply_operands(invocation, found.operands)
    first, *rest = invocation.arguments or [""]
    if first in ("-l", "-p", "-t", "-v") and not any(word.startswith("-") for word in rest):
        invocation.part.kind, invocation.part.level = invocation.least_kind, "read_only"
    else:
        exact = not found.unlisted_flag and not found.possible_flags
        _unpack(invocation, "".join(found.values("-d")[-1:]) or ".", found.operands[1:] if exact else [])


def zip_files(invocation: Invocation) -> None:
    roles.apply_operands(invocation, invocation.options.operands)
    for word in invocation.options.operands[1:] if invocation.options.has("-m", "--move") else ():
        roles.apply(invocation, "scratch", word)


def other(invocation: Invocation) -> None:
    """Judge 7z, unrar or cpio, which unpack into the current folder unless a flag names another."""
    found = invocation.options
    if found.has("-i", "--extract") if invocation.program == "cpio" else found.operands[:1] in (["x"], ["e"]):
        _unpack(invocation, "".join(found.values("-o", "-D", "--directory")[-1:]) or ".", [])
