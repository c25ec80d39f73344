"""Whether the files that steer a command have changed during the session, or will in the same line."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from sayso._analysis.resolve_path import is_absent
from sayso._analysis.shell.context import inside
from sayso._analysis.shell.parts import Danger, Part
from sayso._analysis.shell.routines.forms import Form
from sayso._analysis.shell.routines.session import Session

#: The system stamps files by a clock that may lag by this many seconds.
_TICK = 0.01
#: Git's commands that are not of the kinds "read" and "commit", and still leave the working tree alone.
_KEEP_FILES = (
    "git fetch",
    "git push",
    "git branch",
    "git tag",
    "git remote",
    "git ls-remote",
    "git worktree",
)


def require_unchanged(form: Form, session: Session, paths: Collection[str]) -> None:
    """Object if one of these files was made, changed or deleted since the session began.

    The time of a file's last change of status tells, whatever changed it. Unlike the time of its last
    modification, no program can set that.
    """
    absent = []
    for path in paths:
        try:
            changed = max(
                max(it.st_ctime, it.st_mtime * (os.name == "nt")) for it in (os.lstat(path), os.stat(path))
            )
        except OSError as error:
            if not is_absent(error):
                raise Danger(f"depends on {_short(form, path)}, and that can't be read") from None
            absent.append(path)
            continue
        if changed >= session.began - _TICK:
            raise Danger(f"depends on {_short(form, path)}, and that changed during this session")
    names = {os.path.basename(path) for path in absent}
    for command in session.commands:
        if absent and not command.text:
            raise Danger(
                f"depends on {_short(form, absent[0])}, and an unrecorded command may have deleted that"
            )
        if any(name in command.text for name in names):
            for target in (it for part in command.parts() for it in _targets(part, ("delete",))):
                if target in absent:
                    raise Danger(f"depends on {_short(form, target)}, and this session deleted that")
    require_untouched(form, paths)


def require_untouched(form: Form, paths: Collection[str], names: Collection[str] = ()) -> None:
    """Object if the line itself may change one of these paths, or a file with one of these names.

    The disk can't show that, since the line hasn't run yet.
    """
    watched = {*paths, *map(os.path.realpath, paths)}
    own = form.invocation.part
    is_earlier = True
    for part in form.context.parts:
        is_earlier = is_earlier and part is not own
        if is_earlier and _changes_unnamed_files(part):
            raise Danger(f"follows `{part.name}`, and that may change the files that it depends on")
        for target in _targets(part, ("write", "delete")) if part.name != "mkdir" else ():
            if (
                target is None
                or os.path.basename(target) in names
                or any(inside(it, target) for it in watched)
            ):
                raise Danger(f"depends on what the same line changes ({_short(form, target or 'a file')})")


def _targets(part: Part, modes: tuple[str, ...]) -> Iterator[str | None]:
    for access in part.accesses:
        if access.mode in modes:
            yield access.path and os.path.realpath(access.path)


def _changes_unnamed_files(part: Part) -> bool:
    if part.kind in ("read", "edit", "run", "commit", "credentials"):
        return False
    if part.name.startswith("git "):
        creates = any(words[2:3] in (("-b",), ("-c",)) and len(words) == 4 for words in part.spellings)
        return not (creates or part.name.startswith(_KEEP_FILES))
    return part.routine is None


def _short(form: Form, path: str) -> str:
    for root in map(os.path.realpath, form.context.workspace):
        if inside(path, root):
            return os.path.relpath(path, root)
    return path
