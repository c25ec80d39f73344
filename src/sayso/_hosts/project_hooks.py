"""The hooks that `install` put into single projects, and when the hook for all projects leaves a call to one.

A host runs both, and only one may judge a call. The project's stays in charge, as it was before `setup`. But
a silent hook lets the call run, so the other steps aside only for one that the person installed, that is
intact, and that the host will run. In any doubt both judge.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sayso._analysis.resolve_path import main_worktree
from sayso._analysis.run_git import run_git
from sayso._hosts.host import Host
from sayso._hosts.installed_line import installed_line
from sayso._hosts.line import is_hook_line
from sayso._hosts.settings_file import SettingsFile
from sayso._model.digest import digest
from sayso._model.errors import InputError
from sayso._model.folders import state_folder
from sayso._text.saving import save_cache

_GIT_SECONDS = 5


def with_hook(host: Host, start: Path) -> Iterator[SettingsFile]:
    """Yield the project's settings that have a hook of sayso's, of those that the host reads in `start`."""
    start = Path(os.path.realpath(start))
    root = repository_of(start) or start
    seen = {os.path.realpath(host.user_file())}
    for path in host.project_files_read(start, root, Path(main_worktree(str(root)))):
        if os.path.isfile(path) and (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            with suppress(InputError):
                if (settings := SettingsFile(host, path)).hooks():
                    yield settings


def in_charge(host: Host, start: Path) -> Path | None:
    """Return the file of the project's own hook, if the host's calls can be left to that."""
    for settings in with_hook(host, start):
        if why_not_in_charge(host, settings, start) is None:
            note(host, settings.path)
            return settings.path
    return None


def why_not_in_charge(host: Host, settings: SettingsFile, start: Path) -> str | None:
    hooks = settings.hooks()
    try:
        if not all(hook.over_http for hook in hooks):
            # Two hooks that read the layers would each leave the call to the other.
            if installed_line(host, settings).policy is None:
                return "it reads the layers too"
        elif set(host.events) - {it.event for it in hooks if _holds_every_call(it.group, it.handler)}:
            return "it is not as sayso wrote it"
        # The hook for all projects is running, so a problem that would stop it too is not a real one.
        shared = set(host.problems(host.user_file(), start))
        if own := [problem for problem in host.problems(settings.path, start) if problem not in shared]:
            return own[0]
    except InputError as error:
        return str(error)
    return "it came with the repository" if is_committed(settings.path) else None


def _holds_every_call(group: dict[str, object], handler: dict[str, object]) -> bool:
    return group.keys() == {"hooks"} and "if" not in handler and handler.get("onFailure") == "block"


def is_committed(path: Path) -> bool:
    """Whether Git has a hook of sayso's in this file, so that a clone or a branch may have brought it."""
    real = Path(os.path.realpath(path))
    if not (top := repository_of(real.parent)):
        return False
    names = f":./{real.name}\nHEAD:./{real.name}\n"
    copies = run_git(
        str(top), "-C", str(real.parent), "cat-file", "--batch", given=names, timeout=_GIT_SECONDS
    )
    return copies is None or _may_have_hook(copies)


def _may_have_hook(text: str) -> bool:
    """Whether settings may name sayso's hook. Escapes or UTF-16 could hide its name, so they count too."""
    return re.search(r"\0|\\u00[2-7]|\\/|\?project=", text) is not None or is_hook_line(text)


def repository_of(folder: Path) -> Path | None:
    return next((it for it in (folder, *folder.parents) if os.path.lexists(it / ".git")), None)


# The notes by which `setup --list` finds these files again. Nothing else relies on them.


def _notes(host: Host) -> Path:
    return Path(state_folder(), "installed", host.name)


def note(host: Host, path: Path) -> None:
    name = os.fsencode(path)
    if not os.path.exists(file := _notes(host) / digest(name)[:32]):
        save_cache(str(file), name)


def noted(host: Host) -> list[Path]:
    with suppress(OSError):
        return sorted(Path(os.fsdecode(file.read_bytes())) for file in _notes(host).glob("[!.]*"))
    return []


def forget_all() -> None:
    shutil.rmtree(Path(state_folder(), "installed"), ignore_errors=True)
