"""Planning an undo, and carrying it out.

An undo never loses a byte that it can't bring back. It starts with a snapshot, which is on disk before
any file is touched. It leaves alone whatever that snapshot skipped, and it reads each file again just
before replacing it. It is logged like a call, under an id of its own, so it can be undone in turn.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from sayso._model.digest import short_id
from sayso._snapshots.archive import Archive
from sayso._snapshots.attribution import SHARED, History, NetChange
from sayso._snapshots.entry import Entry, content_digest, is_folder, is_held_folder, parents
from sayso._snapshots.scan import OPEN_FOLDER, read_content
from sayso._snapshots.selection import OUTPUT
from sayso._snapshots.tables import Window


@dataclass(frozen=True)
class Step:
    """Making one path, which is now `current`, into `wanted`. None means that nothing is there."""

    path: str
    current: Entry | None
    wanted: Entry | None

    @property
    def keeps_kind(self) -> bool:
        """Whether a folder stays a folder, or a file or link is replaced by another, in one rename."""
        return bool(self.current and self.wanted) and is_folder(self.current) == is_folder(self.wanted)


@dataclass(frozen=True)
class Plan:
    """The steps of an undo, parents first, and why each path that it leaves alone is left."""

    steps: list[Step]
    left: dict[str, str]


def is_same(now: Entry | None, before: Entry | None) -> bool:
    """Whether nothing is known to differ. A skipped folder that has only come into view is the same."""
    if now and before and is_folder(before) and before.skipped:
        return now.mode == before.mode
    return now == before


def is_output(*entries: Entry | None) -> bool:
    """Whether a path was never anything but build output or a cache, which nobody needs to hear of."""
    return all(entry is None or entry.skipped == OUTPUT for entry in entries)


def why_not_covered(*entries: Entry | None) -> str | None:
    return next((f"not covered ({entry.skipped})" for entry in entries if entry and entry.skipped), None)


def plan(archive: Archive, history: History, only: Collection[str] | None, force: bool) -> Plan:
    """Plan to revert a session's changes, given a fresh snapshot.

    only   Paths to keep to, with all that is below them. The root is "".
    force  Also revert what others changed too. With `only`, also what they alone changed meanwhile.
    """
    own, others = history.net_changes("file")
    changes = {net.path: net for net in (*(others if force and only is not None else ()), *own)}
    steps: dict[str, Step] = {}
    left: dict[str, str] = {}
    for path, net in sorted(_chosen(changes, only).items()):
        current = archive.tables.entry(path)
        if is_same(current, net.before) or is_output(current, net.before):
            continue
        doubt = net.doubt or (SHARED if current != net.expected else None)
        if why := why_not_covered(current, net.before) or (None if force else doubt):
            left[path] = why
        else:
            steps[path] = Step(path, current, net.before)
    _drop_impossible(archive, steps, left)
    return Plan(list(steps.values()), dict(sorted(left.items())))


def plan_whole(archive: Archive, history: History, only: Collection[str] | None) -> Plan:
    """Plan to bring back a workspace that is gone, as it was last seen but for the session's changes."""
    wanted: dict[str, Entry | None] = dict(archive.tables.everything())
    wanted.update((net.path, net.before) for net in history.net_changes("file")[0])
    changes = {path: NetChange(path, entry, None, None) for path, entry in wanted.items() if entry}
    steps, left = [], {}
    for path, net in sorted(_chosen(changes, only).items()):
        if not all(is_held_folder(wanted.get(folder)) for folder in parents(path)) or is_output(net.before):
            continue
        if why := why_not_covered(net.before):
            left[path] = why
        else:
            steps.append(Step(path, None, net.before))
    return Plan(steps, left)


def _chosen(changes: dict[str, NetChange], only: Collection[str] | None) -> dict[str, NetChange]:
    if only is None:
        return changes
    chosen = {path: net for path, net in changes.items() if not {"", path, *parents(path)}.isdisjoint(only)}
    # A file can't come back without the folders that the session removed along with it.
    for path in [path for path, net in chosen.items() if net.before]:
        for folder in parents(path):
            if (
                folder in changes
                and is_folder(changes[folder].before)
                and not is_folder(changes[folder].after)
            ):
                chosen[folder] = changes[folder]
    return chosen


def _drop_impossible(archive: Archive, steps: dict[str, Step], left: dict[str, str]) -> None:
    """Leave a folder that must go but wouldn't be empty, and a file that must come but has no folder."""
    for path, step in reversed(list(steps.items())):
        if is_folder(step.current) and not is_folder(step.wanted):
            inside = (f"{path}/{os.fsdecode(name)}" for name in archive.tables.entries(path + "/"))
            if any(child not in steps or steps[child].wanted for child in inside):
                del steps[path]
                left[path] = "the folder holds something that stays"
    for path, step in list(steps.items()):
        folder = path.rpartition("/")[0]
        if folder and step.wanted:
            entry = steps[folder].wanted if folder in steps else archive.tables.entry(folder)
            if not is_held_folder(entry):
                del steps[path]
                left[path] = "someone else removed its folder"


def carry_out(archive: Archive, steps: list[Step], window: Window) -> dict[str, str]:
    """Take the steps, and log them under `window`. Returns why each one that failed did."""
    if not os.path.lexists(archive.root):
        os.makedirs(archive.root)
        archive.snapshot()
    window.first, window.named, window.exact = archive.latest, [os.fsencode(it.path) for it in steps], True
    archive.tables.put_window(window)
    archive.tables.commit()
    failed: dict[str, str] = {}
    # Empty the folders from the bottom up, then fill them from the top down, and only then lock them.
    passes = (
        (_remove, [step for step in reversed(steps) if step.current and not step.keeps_kind]),
        (_create, [it for it in steps if it.wanted and not (it.keeps_kind and is_folder(it.wanted))]),
        (_set_folder_mode, [step for step in reversed(steps) if is_folder(step.wanted)]),
    )
    for action, ordered in passes:
        for step in ordered:
            if step.path not in failed:
                try:
                    with _writable_parent(archive.root, step.path) as (folder, name):
                        action(archive, step, folder, name)
                except OSError as error:
                    failed[step.path] = error.strerror or str(error)
    window.last = archive.snapshot()
    archive.tables.put_window(window)
    return failed


@contextmanager
def _writable_parent(root: str, path: str) -> Iterator[tuple[int, str]]:
    """Open the folder of a path, following no link, since one could lead out of the workspace."""
    *above, name = path.split("/")
    with ExitStack() as stack:
        folder = None
        for step in (root, *above):
            folder = os.open(step, OPEN_FOLDER, dir_fd=folder)
            stack.callback(os.close, folder)
        assert folder is not None
        mode = stat.S_IMODE(os.fstat(folder).st_mode)
        if not mode & stat.S_IWUSR:
            os.fchmod(folder, mode | stat.S_IWUSR)
            stack.callback(os.fchmod, folder, mode)
        yield folder, name


def _check(expected: Entry | None, folder: int, name: str) -> None:
    """Raise OSError unless a file is just as the snapshot holds it, or is absent as it was then."""
    try:
        status = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return
    if expected is None or (
        (status.st_mode, status.st_size) != (expected.mode, expected.size)
        or content_digest(read_content(name, folder, status.st_mode, expected.size)) != expected.content
    ):
        raise OSError(errno.EAGAIN, "it changed while the undo ran")


def _remove(archive: Archive, step: Step, folder: int, name: str) -> None:
    if is_folder(step.current):
        os.rmdir(name, dir_fd=folder)
    else:
        _check(step.current, folder, name)
        os.unlink(name, dir_fd=folder)


def _create(archive: Archive, step: Step, folder: int, name: str) -> None:
    wanted = step.wanted
    assert wanted is not None
    if is_folder(wanted):
        os.mkdir(name, 0o700, dir_fd=folder)
        _give_to_owner(name, folder, name)
        return
    data, draft = archive.tables.content(wanted.content), f".sayso-{short_id()}"
    try:
        if stat.S_ISLNK(wanted.mode):
            os.symlink(data, draft.encode(), dir_fd=folder)
            _give_to_owner(draft, folder, name)
        else:
            with open(
                os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
            ) as file:
                file.write(data)
                file.flush()
                _give_to_owner(draft, folder, name)
                os.fchmod(file.fileno(), stat.S_IMODE(wanted.mode))
        _check(None if is_folder(step.current) else step.current, folder, name)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def _give_to_owner(made: str, folder: int, replaced: str) -> None:
    """When root undoes, a file goes to the owner of the one that it replaces, or else of its folder."""
    if os.geteuid() == 0:
        owner = os.fstat(folder)
        with suppress(FileNotFoundError):
            owner = owner if made == replaced else os.lstat(replaced, dir_fd=folder)
        with suppress(PermissionError):
            os.chown(made, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)


def _set_folder_mode(archive: Archive, step: Step, folder: int, name: str) -> None:
    assert step.wanted is not None
    descriptor = os.open(name, OPEN_FOLDER, dir_fd=folder)
    try:
        os.fchmod(descriptor, stat.S_IMODE(step.wanted.mode))
    finally:
        os.close(descriptor)
