"""The routine `packages`: installing what the project's manifests and lock files name."""

from __future__ import annotations

import os
import re

from sayso._analysis.shell.globs import folder_entries
from sayso._analysis.shell.parts import Danger, Objection
from sayso._analysis.shell.places import is_disposable
from sayso._analysis.shell.routines import changes
from sayso._analysis.shell.routines.forms import Form
from sayso._analysis.shell.routines.session import Session
from sayso._analysis.shell.values import shown
from sayso._model.errors import InputError
from sayso._text.files import read_text

#: How many entries of the project's folders are looked at for the manifests of its members.
MAX_ENTRIES = 200_000
_MAX_REQUIREMENT_FILES = 64
_MAX_BYTES = 8 * 2**20
_INSTALLED = ("vendor", "venv", "deps", "site-packages")
#: A line of a requirements file that names another such file.
_INCLUDE = re.compile(r"(?m)^[^\S\n]*(?:-[rc]\s*|--(?:requirem|cons)\w*[\s=]+)(\S+)")
_REQUIREMENTS = re.compile(
    r"(.*/)?([\w.-]*(requirements|constraints)[\w.-]*(/[\w.-]+)?\.(txt|in|lock)|pyproject\.toml)"
)


def install(form: Form, session: Session) -> None:
    if form.options.operands:
        raise Objection(f"installs what no manifest names ({shown(form.options.operands[0])})")
    _require_manifests(form, session, form.folder())


def pip(form: Form, session: Session) -> None:
    """Check pip, which may be given the project's requirements files and the project's own folders."""
    folder = form.folder()
    files, projects = form.values("read"), [*form.values("source"), *form.options.operands]
    if not files and not projects:
        raise Objection("names nothing to install")
    for word in projects:
        if not re.fullmatch(r"\.(/[\w./-]*)?(\[[\w, -]+\])?", word):
            raise Objection(f"installs what no manifest names ({shown(word)})")
        project = form.project_path(word.partition("[")[0], folder)
        if not any(os.path.isfile(f"{project}/{name}") for name in ("pyproject.toml", "setup.py")):
            raise Objection(f"installs what no manifest names ({shown(word)})")
        _require_manifests(form, session, project)
    for word in files:
        if not _REQUIREMENTS.fullmatch(word):
            raise Objection(f"installs from a file that is not named as requirements ({shown(word)})")
    paths = _with_included(form, [form.project_path(word, folder) for word in files])
    if paths and not session.confined:
        changes.require_unchanged(form, session, paths)
        # A requirement may be a folder of the project, such as `-e .`, which has a manifest of its own.
        _require_manifests_unchanged(form, session, folder)


def _with_included(form: Form, paths: list[str]) -> list[str]:
    """Return requirements files along with those that they include."""
    for path in paths:
        try:
            if not os.path.isfile(path):
                raise InputError(f"{os.path.basename(path)} is missing")
            names = dict.fromkeys(_INCLUDE.findall(read_text(path, _MAX_BYTES).replace("\\\n", "")))
            if max(len(paths), len(names)) > _MAX_REQUIREMENT_FILES:
                raise InputError(f"there are more than {_MAX_REQUIREMENT_FILES} requirements files")
        except InputError as error:
            raise Danger(f"depends on a file that can't be checked ({error})") from None
        included = [form.project_path(it.strip("'\""), os.path.dirname(path)) for it in names]
        paths += [it for it in dict.fromkeys(included) if it not in paths]
    return paths


def _require_manifests(form: Form, session: Session, folder: str) -> None:
    """Require that the project has a manifest and, unless the command is confined, that none has changed."""
    manifests = form.context.lists("manifests")[form.entry.tasks]
    if not any(os.path.isfile(f"{it}/{name}") for it in _upwards(form, folder) for name in manifests):
        raise Objection("has no manifest in the workspace")
    if not session.confined:
        _require_manifests_unchanged(form, session, folder)


def _require_manifests_unchanged(form: Form, session: Session, folder: str) -> None:
    lists = form.context.lists("manifests")
    names = lists[form.entry.tasks] | lists[form.entry.tasks + "_settings"]
    above = _upwards(form, folder)
    paths = [f"{it}/{name}" for it in above for name in sorted(names)]
    # Installing in one member of a monorepo can install for them all.
    changes.require_unchanged(form, session, dict.fromkeys([*paths, *_members(form, above[-1], names)]))
    changes.require_untouched(form, (), {os.path.basename(name) for name in names})


def _upwards(form: Form, folder: str) -> list[str]:
    """Return the folder and those above it, as far as the workspace goes."""
    folders = [folder]
    while (parent := os.path.dirname(folders[-1])) != folders[-1] and form.context.in_workspace(parent):
        folders.append(parent)
    return folders


def _members(form: Form, root: str, names: frozenset[str]) -> list[str]:
    """Return the files of these names below `root`, but for hidden folders, output and installed code."""
    places = form.context.lists("places")
    found, folders, left = [], [root], MAX_ENTRIES
    for folder in folders:
        entries, complete = folder_entries(folder, left)
        left -= len(entries)
        if not complete:
            raise Danger("depends on manifests in folders that can't all be listed")
        for entry in entries:
            path = f"{folder}/{entry.name}"
            if entry.name in names:
                found.append(path)
            elif entry.name[0] == "." or entry.name in places["caches"] or not entry.is_dir():
                continue
            elif entry.is_symlink():
                found += [f"{path}/{name}" for name in names]
            elif not (
                (entry.name in _INSTALLED and any(it.name in places["manifests"] for it in entries))
                or (entry.name in places["outputs"] and is_disposable(form.context, path))
            ):
                folders.append(path)
    return found
