"""Where a git repository keeps its settings and hooks, found without running git."""

from __future__ import annotations

import os
from typing import NamedTuple

from sayso._analysis.resolve_path import pointer
from sayso._analysis.shell.special.push import add_settings
from sayso._model.errors import InputError

_COMMITTING = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite")
#: The hooks that each subcommand may run.
_HOOKS = {
    **dict.fromkeys(("commit", "cherry-pick", "revert"), _COMMITTING),
    **dict.fromkeys(("checkout", "switch"), ("post-checkout",)),
    "merge": ("pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-merge"),
    "rebase": ("pre-rebase", "post-checkout", "post-rewrite"),
    "am": ("applypatch-msg", "pre-applypatch", "post-applypatch"),
}


class GitFolders(NamedTuple):
    """A working tree's own git folder, and the one that all the repository's working trees share."""

    own: str
    common: str


def git_folders(top: str) -> GitFolders:
    """Return the git folders of the working tree at `top`, with their links resolved."""
    own = pointer(f"{top}/.git", "gitdir: ") or os.path.realpath(f"{top}/.git")
    return GitFolders(own, pointer(f"{own}/commondir") or own)


def hooks_folder(top: str, home: str) -> str:
    """Return the folder from which git takes hooks. Raises InputError if its settings can't be read."""
    folders = git_folders(top)
    settings: dict[str, str] = {}
    for path in (
        "/etc/gitconfig",
        f"{home}/.config/git/config",
        f"{home}/.gitconfig",
        f"{folders.common}/config",
        f"{folders.own}/config.worktree",
    ):
        add_settings(settings, path, home, 0)
    chosen = settings.get("core.hookspath")
    return os.path.normpath(os.path.join(top, os.path.expanduser(chosen or f"{folders.common}/hooks")))


def runs_hook(top: str, subcommand: str, home: str) -> bool:
    """Whether a subcommand may run one of the repository's hooks."""
    if subcommand not in _HOOKS:
        return False
    try:
        folder = hooks_folder(top, home)
    except InputError:
        return True
    if folder.endswith("/.husky/_"):
        # Husky puts a stub there for every hook, which does nothing unless the folder above has that hook.
        return any(os.path.exists(f"{folder}/../{name}") for name in _HOOKS[subcommand])
    return any(os.access(f"{folder}/{name}", os.X_OK) for name in _HOOKS[subcommand])
