"""The routine `branches`: git's commands that move between branches and lose no work."""

from __future__ import annotations

import os
import re

from sayso._analysis.shell.parts import Objection
from sayso._analysis.shell.routines.forms import Form
from sayso._analysis.shell.routines.session import Session
from sayso._analysis.shell.special.git import in_bare_layout
from sayso._analysis.shell.values import HOLE, Content, origin_of, shown
from sayso._analysis.shell.variables import may_skip_hooks

#: A branch, tag or commit. It has none of the characters that make a pattern of paths.
_REVISION = re.compile(r"-|[\w@][\w@#+=,./{}~^-]*")
_REMOTE = re.compile(r"\w[\w-]*")
_FILE_NAME = re.compile(r".*\.[A-Za-z]\w*|.*/")


def _repository(form: Form) -> str:
    folder = form.folder()
    if in_bare_layout(folder):
        raise Objection("runs in a folder that may have git settings of its own")
    for name in sorted(form.variables()):
        if may_skip_hooks(form.context, name):
            raise Objection(f"is given a variable that may turn off git's hooks ({name})")
    return folder


def _require_revisions(words: list[str]) -> None:
    for word in words:
        # A date or a hash may be part of a name, as in `backup-$(date +%s)`.
        known = word.replace(HOLE, "0") if origin_of(word).content == Content.TOKEN else word
        if not _REVISION.fullmatch(known):
            raise Objection(f"names what may not be a branch ({shown(word)})")


def named(form: Form, session: Session) -> None:
    """Check a command whose operands can only be branches, commits or stashes."""
    _repository(form)
    _require_revisions(form.options.operands)


def create(form: Form, session: Session) -> None:
    named(form, session)
    if not 1 <= len(form.options.operands) <= 2:
        raise Objection("does not create one branch")


def checkout(form: Form, session: Session) -> None:
    """Check `git checkout`, which overwrites a file if its operand names one."""
    named(form, session)
    found = form.options
    may_be_file = not found.has("-b") and any(HOLE in it or _FILE_NAME.fullmatch(it) for it in found.operands)
    if form.invocation.part.kind == "discard" or len(found.operands) > 1 or may_be_file:
        raise Objection("may overwrite a file; `git switch` only changes the branch")


def worktree(form: Form, session: Session) -> None:
    """Check `git worktree add`. Path rules judge the new folder."""
    _repository(form)
    _require_revisions(form.options.operands[1:])


def fetch(form: Form, session: Session) -> None:
    """Check a fetch from a remote that the repository names. A refspec without `+` only fast-forwards."""
    folder = _repository(form)
    operands = form.options.operands
    count = len(operands) if form.name.startswith("git remote ") else 1
    refspecs = operands[count:]
    for remote in operands[:count]:
        if not _REMOTE.fullmatch(remote) or os.path.isfile(f"{folder}/{remote}/HEAD"):
            raise Objection(f"fetches from what is not a named remote ({shown(remote)})")
    if form.name != "git ls-remote":
        _require_revisions([name for refspec in refspecs for name in refspec.split(":", 1)])
    if form.options.has("-p", "--prune") and any(":" in refspec for refspec in refspecs):
        raise Objection("may delete a local branch")
    if any(re.search(r":refs/(?!heads/|remotes/)", refspec) for refspec in refspecs):
        raise Objection("may overwrite what is not a branch, such as the stash")


def stash(form: Form, session: Session) -> None:
    """Check the making of a stash. An operand of a bare `git stash` is another subcommand, such as `drop`."""
    _repository(form)
    if form.name == "git stash" and form.options.operands and form.options.dashes != 0:
        raise Objection("does more than set work aside")
