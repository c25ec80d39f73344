"""patch and `git apply`, which write the files that their input names."""

from __future__ import annotations

import os

from sayso._analysis.shell import file_roles, roles
from sayso._analysis.shell.guesses import any_file
from sayso._analysis.shell.invocation import Invocation
from sayso._analysis.shell.revisions import top_level
from sayso._analysis.shell.special.git import git

MAX_PATCH = 1 << 20
#: Headers whose path has no `a/` or `b/` in front.
_MOVES = ("rename from ", "rename to ", "rename old ", "rename new ", "copy to ")


def patch(invocation: Invocation) -> None:
    found = invocation.options
    for word in found.operands[1:]:
        file_roles.read(invocation, "read", word)
    if found.operands:
        roles.apply(invocation, "read" if invocation.part.kind == "read" else "edit", found.operands[0])
    elif invocation.part.kind != "read":
        _write_named(invocation, found.values("-i", "--input"), {"."})


def apply(invocation: Invocation) -> None:
    git(invocation)
    if invocation.part.kind != "read" and not invocation.options.has("--cached"):
        top = top_level(invocation.part.cwd)
        _write_named(invocation, invocation.options.operands, {".", top} if top else {"."})


def _write_named(invocation: Invocation, files: list[str], folders: set[str]) -> None:
    """Record writes to the files that the patches name, or to whole `folders` if those aren't known."""
    texts = [_text(invocation, file) for file in files or ["-"]]
    names = None
    if None not in texts and not invocation.options.unlisted_flag and not invocation.options.possible_flags:
        names = _names("\n".join(text or "" for text in texts))
    if not names:
        any_file(invocation, "write", "the files that its patch names")
    for folder in sorted(folders):
        if not names:
            file_roles.write(invocation, folder, recursive=True)
        for name in names or ():
            file_roles.write(invocation, os.path.join(folder, _stripped(invocation, name)))


def _text(invocation: Invocation, file: str) -> str | None:
    """Return the text of a patch, if it is available and no earlier command can have changed it."""
    stdin = invocation.walk.input()
    if file == "-" and stdin.file is None:
        return stdin.exact
    path = stdin.file if file == "-" else invocation.path(file)
    earlier = invocation.context.parts[:-1]
    if any(part.kind != "read" or any(a.mode == "write" for a in part.accesses) for part in earlier):
        return None
    if path is None or path.startswith(("/dev/", "/proc/")) or not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_PATCH + 1)
    except OSError:
        return None
    invocation.context.spend(len(data) // 256)
    return os.fsdecode(data) if len(data) <= MAX_PATCH else None


def _names(text: str) -> list[str] | None:
    """Return the paths in a unified diff's headers, or None if one is quoted or the format is another."""
    names = []
    lines = [line.rstrip("\r") for line in text.split("\n")]
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        # patch also takes a diff that is indented as a whole.
        bare = line.lstrip(" \tX")
        if bare.startswith(("*** ", "Index:")) or (bare != line and bare.startswith(("+++ ", "diff --git "))):
            return None
        if line.startswith("diff --git "):
            names += line.split(" ")[2:]
            if line.count(" ") != 3:
                return None
        elif line.startswith("+++ ") or (line.startswith("--- ") and following.startswith(("+++ ", "@@"))):
            name = line[4:].strip().partition("\t")[0]
            names += [name, name.partition(" ")[0]]
        elif line.startswith(_MOVES):
            names.append("a/" + line.split(" ", 2)[2])
    if any('"' in name or "\0" in name for name in names):
        return None
    return [name for name in dict.fromkeys(names) if name and name != "/dev/null"]


def _stripped(invocation: Invocation, name: str) -> str:
    """Apply -p to a path. Without that flag, git removes one leading folder and patch removes all."""
    count = "".join(invocation.options.values("-p", "--strip")[-1:]) or (
        "1" if invocation.program == "git" else ""
    )
    segments = [segment for at, segment in enumerate(name.split("/")) if segment or not at]
    kept = segments[int(count) :] if count.isdecimal() else []
    return "/".join(kept or segments[-1:])
