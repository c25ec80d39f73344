"""Archives. What one holds isn't known, so unpacking it writes all of a folder."""

from __future__ import annotations

import os

from sayso._analysis.shell import options, roles
from sayso._analysis.shell.values import HOLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation
    from sayso._analysis.shell.options import Options

_MAX_FOLDERS = 8


def _unpack(call: Invocation, folder: str, members: list[str]) -> None:
    """`members` are the names that were asked for, where nothing renames them."""
    plain = not any(char in member for member in members for char in "*?[\\" + HOLE)
    for member in members if members and plain else [""]:
        roles.write(call, f"{folder}/{member}" if member else folder, recursive=True)


def _with_bare_flags(call: Invocation) -> Options:
    """`tar xf a.tar` is `tar -x -f a.tar`. Each letter that takes a value takes the next word."""
    if not call.arguments or call.arguments[0].startswith("-"):
        return call.options
    letters, *rest = call.arguments
    words = []
    for letter in letters:
        words.append("-" + letter)
        if call.entry.flags.get("-" + letter) and rest:
            words.append(rest.pop(0))
    found = call.options = options.parse(call.entry, words + rest, stop=False)
    for flag, role, value in found.flags:
        if role not in ("", "text") and flag[1:] in letters:
            roles.apply(call, role, value)
    return found


def tar(call: Invocation) -> None:
    """tar, and jar, which copies its flags."""
    found = _with_bare_flags(call)
    archives = found.values("-f", "--file")
    folders = found.values("-C", "--directory")
    packs = found.has("-c", "--create", "-r", "--append", "-u", "--update", "--delete")
    unpacks = found.has("-x", "--extract", "--get")
    # `host:name` is a remote archive, and `@name` holds more arguments.
    indirect = any(":" in name for name in archives) or any(word[:1] == "@" for word in call.arguments)
    if found.strange or found.loose or packs or unpacks or indirect or len(folders) > 1:
        call.become("other")
    for archive in archives:
        roles.apply(call, "write" if packs else "read", archive)
    if unpacks and (found.has("-P", "--absolute-names") or len(folders) > _MAX_FOLDERS):
        call.access("write", HOLE)
    elif unpacks and not found.has("-O", "--to-stdout"):
        renames = found.strange or found.has("--strip-components") or len(folders) > 1
        # Each -C starts from the one before it.
        for count in range(1, len(folders) + 1) or [0]:
            _unpack(call, os.path.join(".", *folders[:count]), [] if renames else found.operands)
    elif packs:
        for word in found.operands:
            for folder in {"", *folders}:
                roles.read(call, "read", os.path.join(folder, word), recursive=True)
                if found.has("--remove-files"):
                    roles.apply(call, "scratch", os.path.join(folder, word))


def unzip(call: Invocation) -> None:
    found = call.options
    roles.apply_operands(call, found.operands)
    first, *rest = call.arguments or [""]
    if first in ("-l", "-p", "-t", "-v") and not any(word.startswith("-") for word in rest):
        call.part.kind, call.part.level = call.floor, "read_only"
    else:
        exact = not found.strange and not found.loose
        _unpack(call, "".join(found.values("-d")[-1:]) or ".", found.operands[1:] if exact else [])


def zip_files(call: Invocation) -> None:
    roles.apply_operands(call, call.options.operands)
    for word in call.options.operands[1:] if call.options.has("-m", "--move") else ():
        roles.apply(call, "scratch", word)


def other(call: Invocation) -> None:
    """7z, unrar and cpio, which unpack into the current folder unless a flag names another."""
    found = call.options
    if found.has("-i", "--extract") if call.program == "cpio" else found.operands[:1] in (["x"], ["e"]):
        _unpack(call, "".join(found.values("-o", "-D", "--directory")[-1:]) or ".", [])
