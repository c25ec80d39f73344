"""patch and `git apply`, which write the files that their input names."""

from __future__ import annotations

import os

from sayso._analysis.shell import roles
from sayso._analysis.shell.special.git import git, top_level

TYPE_CHECKING = False
if TYPE_CHECKING:
    from sayso._analysis.shell.invocation import Invocation

MAX_PATCH = 1 << 20
#: Headers whose path has no `a/` or `b/` in front.
_MOVES = ("rename from ", "rename to ", "rename old ", "rename new ", "copy to ")


def patch(call: Invocation) -> None:
    found = call.options
    for word in found.operands[1:]:
        roles.read(call, "read", word)
    if found.operands:
        roles.apply(call, "read" if call.part.kind == "read" else "edit", found.operands[0])
    elif call.part.kind != "read":
        _write_named(call, found.values("-i", "--input"), {"."})


def apply(call: Invocation) -> None:
    git(call)
    if call.part.kind != "read" and not call.options.has("--cached"):
        top = top_level(call.part.cwd)
        _write_named(call, call.options.operands, {".", top} if top else {"."})


def _write_named(call: Invocation, files: list[str], folders: set[str]) -> None:
    texts = [_text(call, file) for file in files or ["-"]]
    names = None
    if None not in texts and not call.options.strange and not call.options.loose:
        names = _names("\n".join(text or "" for text in texts))
    for folder in sorted(folders):
        if not names:
            roles.write(call, folder, recursive=True)
        for name in names or ():
            roles.write(call, os.path.join(folder, _stripped(call, name)))


def _text(call: Invocation, file: str) -> str | None:
    """The patch, if it is at hand and no earlier command can have changed it."""
    stdin = call.walk.input()
    if file == "-" and stdin.file is None:
        return stdin.exact
    path = stdin.file if file == "-" else call.path(file)
    earlier = call.scene.parts[:-1]
    if any(part.kind != "read" or any(a.mode == "write" for a in part.accesses) for part in earlier):
        return None
    if path is None or path.startswith(("/dev/", "/proc/")) or not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_PATCH + 1)
    except OSError:
        return None
    call.scene.spend(len(data) // 256)
    return os.fsdecode(data) if len(data) <= MAX_PATCH else None


def _names(text: str) -> list[str] | None:
    """The paths in the headers of a unified diff. None where any is quoted, or in another format."""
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


def _stripped(call: Invocation, name: str) -> str:
    """Without -p, git takes one folder off a path, and patch takes all."""
    count = "".join(call.options.values("-p", "--strip")[-1:]) or ("1" if call.program == "git" else "")
    segments = [segment for at, segment in enumerate(name.split("/")) if segment or not at]
    kept = segments[int(count) :] if count.isdecimal() else []
    return "/".join(kept or segments[-1:])
