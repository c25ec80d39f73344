"""Keeping git from being a way out of the sandbox, and keeping it working inside.

Git runs what a repository's settings and hooks name, and a later `git status` is not confined. So a git
folder is read-only unless the line changes that repository, and then its *controls* are still read-only,
and are compared afterwards.
"""

from __future__ import annotations

import glob
import hashlib
import os
import re
from collections.abc import Iterator

from sayso._analysis.repository import git_folders
from sayso._analysis.run_git import run_git

#: The files of a git folder that can make git run a program, or use another folder's settings.
_CONTROLS = ("config", "config.worktree", "commondir", "gitdir", "hooks", "info", "objects/info/alternates")
#: What `git init` and `git clone` write, and a name and address. Anything else could name a program.
_HARMLESS_SETTING = re.compile(
    r"""\s*(?:\[(?:core|user|extensions|(?:remote|branch)\ "[\w./@+-]+")\]
    | (?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|precomposeunicode
        |name|email|objectformat|refstorage|remote|merge|fetch|tagopt)\ ?=[^\\\r]*
    | url\ ?=\ ?(?:https?://|git@|ssh://|/)[^\\\r]* )?""",
    re.VERBOSE | re.IGNORECASE,
)
_LARGEST_COMPARED = 2**24


def _listed(top: str, command: str, *arguments: str) -> list[str]:
    """Return the entries that a git command lists. If it fails, there are none."""
    return list(filter(None, (run_git(top, command, "-z", *arguments, timeout=30) or "").split("\0")))


def controls(folder: str) -> Iterator[str]:
    """Yield the controls that exist in a git folder, and in those of its worktrees and submodules."""
    yield from filter(os.path.lexists, (f"{folder}/{name}" for name in _CONTROLS))
    for below in (f"{folder}/worktrees", f"{folder}/modules"):
        yield from _controls_below(below)


def _controls_below(folder: str) -> Iterator[str]:
    if os.path.islink(folder):
        yield folder
    elif os.path.lexists(f"{folder}/HEAD"):
        yield from controls(folder)
    else:
        for name in glob.glob("*", root_dir=folder, include_hidden=True):
            yield from _controls_below(f"{folder}/{name}")


def head_of(folder: str) -> bytes | None:
    """A git folder's HEAD, or None if git would no longer take the folder for a repository.

    Git then looks further, and may find a repository of confined code's making in the project's root.
    """
    head = f"{folder}/HEAD"
    is_whole = all(os.access(f"{folder}/{name}/", os.X_OK) for name in ("objects", "refs"))
    if not is_whole or os.path.islink(head) or not os.path.isfile(head) or not os.access(head, os.R_OK):
        return None
    with open(head, "rb") as file:
        text = file.read(4096)
    return text if re.match(rb"ref: refs/|[0-9a-f]{40}", text) else None


def dangers_in(path: str) -> list[str]:
    """Return what must go from a `.git` that confined code may have made, for git to run nothing of it."""
    if os.path.islink(path) or not os.path.isdir(path):
        return [path]
    found = []
    for control in controls(path):
        name = os.path.basename(control)
        if os.path.islink(control):
            found.append(control)
        elif name == "hooks":
            found += [it for it in glob.glob(f"{glob.escape(control)}/*") if not it.endswith(".sample")]
        elif name != "info" and not (name == "config" and _is_harmless(control)):
            found.append(control)
    return found


def _is_harmless(config: str) -> bool:
    if not os.path.isfile(config) or os.path.getsize(config) > 2**16:
        return False
    with open(config, encoding="latin-1", newline="") as file:
        return all(map(_HARMLESS_SETTING.fullmatch, file.read().split("\n")))


def submodules(top: str) -> set[str]:
    """The folders that the index names as repositories, which `git status` enters."""
    entries = (entry.partition("\t") for entry in _listed(top, "ls-files", "--stage"))
    return {f"{top}/{name}" for terms, _, name in entries if terms.startswith("160000 ")}


def unchanged(top: str, paths: list[str]) -> list[str]:
    """Return those of the files whose very content is in the repository, where `git show` reads it anyway."""
    found = []
    for entry in _listed(top, "ls-files", "--stage", "--", *paths) if paths else ():
        terms, _, name = entry.partition("\t")
        path, known = f"{top}/{name}", terms.split()[1]
        if path in paths and os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_COMPARED:
            with open(path, "rb") as file:
                data = file.read()
            blob = hashlib.new("sha1" if len(known) == 40 else "sha256", b"blob %d\0%b" % (len(data), data))
            found += [path] if blob.hexdigest() == known else []
    return found


def tracked(top: str, paths: list[str]) -> list[str]:
    """Return the names of the repository's files that are at or below these paths."""
    return _listed(top, "ls-files", "--", *paths) if paths else []


def was_checked_out(top: str, path: str) -> bool:
    """Whether git itself wrote all that is at `path`, as it does when a person changes branches."""
    return bool(tracked(top, [path])) and not (
        _listed(top, "ls-files", "--others", "--", path)
        or _listed(top, "diff-files", "--name-only", "--", path)
    )


def excludes(top: str, hidden: list[str]) -> tuple[str, bytes]:
    """Return the repository's list of ignored files, and a text for it that adds the hidden ones.

    Otherwise `git add -A` would stop at a file that it can't read.
    """
    path = f"{git_folders(top).common}/info/exclude"
    added = [
        "/" + re.sub(r"([][*?\\ ])", r"\\\1", os.path.relpath(it, top)) for it in hidden if "\n" not in it
    ]
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        if os.readlink(f"/proc/self/fd/{file.fileno()}") != path or not os.path.isfile(path):
            raise OSError(f"{path} is a link, or no file")
        return path, file.read() + os.fsencode("\n".join(["", *added, ""]))


def identity(top: str) -> dict[str, str]:
    """Variables that give git the person's name and address, which may be set in a hidden file."""
    listed = _listed(top, "config", "--get-regexp", r"^(user\.(name|email)|commit\.gpgsign)$")
    settings = dict(entry.partition("\n")[::2] for entry in listed)
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value or "true"}
    return variables
