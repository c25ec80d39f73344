"""The diffs of the files that a session changed, and which of them may be shown away from the terminal."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection
from functools import cache

from sayso._history.review import Review
from sayso._history.session_changes import archives_of, inside, shown_path
from sayso._model.call import Call
from sayso._policy.load import load_text
from sayso._policy.policy import Policy
from sayso._scan.record import mask_text
from sayso._snapshots import archive as archives
from sayso._snapshots.archive import Archive
from sayso._snapshots.attribution import History
from sayso._snapshots.entry import Entry, is_folder, parents
from sayso._snapshots.restore import is_output, why_not_covered
from sayso._store.database import Database
from sayso._text.diff import hunks

_LARGEST_DIFF = 1024 * 1024


def diffs(
    database: Database, session: str, project: str | None, only: Collection[str] | None
) -> dict[str, str]:
    """A unified diff of each file that the session changed, with secrets masked. `only` is absolute."""
    found = {}
    for path in archives_of(database, session, []):
        with archives.opened(path) as archive:
            root = archive.root
            wanted = {""} if only is None else inside(root, only)
            for net in History(archive, session).net_changes("file")[0]:
                files = [None if is_folder(entry) else entry for entry in (net.before, net.after)]
                is_wanted = not wanted.isdisjoint(["", net.path, *parents(net.path)])
                if is_wanted and files[0] != files[1] and not is_output(*files):
                    name = shown_path(root, net.path, project)
                    found[name] = _diff(archive, name, *files)
    return found


def _diff(archive: Archive, path: str, before: Entry | None, after: Entry | None) -> str:
    head = f"--- {'a/' + path if before else '/dev/null'}\n+++ {'b/' + path if after else '/dev/null'}\n"
    if why := why_not_covered(before, after):
        return f"{head}No diff: {why}\n"
    if before and after and before.mode != after.mode:
        head += f"Mode {stat.filemode(before.mode)} became {stat.filemode(after.mode)}\n"
    if before and after and before.content == after.content:
        return head
    sizes = [entry.size if entry else 0 for entry in (before, after)]
    summary = f"{sizes[0]:,} bytes became {sizes[1]:,}\n"
    if max(sizes) > _LARGEST_DIFF:
        return f"{head}Too large for a diff: {summary}"
    old, new = (archive.tables.content(entry.content) if entry else b"" for entry in (before, after))
    if b"\0" in old or b"\0" in new:
        return f"{head}Binary: {summary}"
    # Each file is masked whole, since a key's block is only known by its first line.
    sides = [mask_text(data.decode("utf-8", "backslashreplace")).split("\n") for data in (old, new)]
    texts = [lines[:-1] + [f"{lines[-1]}\n\\ No newline at end of file"] * bool(lines[-1]) for lines in sides]
    return head + ("".join(hunks(*texts)) or "Only masked secrets differ\n" * (old != new))


@cache
def _preset() -> Policy:
    return load_text('extends = ["read-only"]')


def shown_diffs(
    database: Database, review: Review, paths: Collection[str], policy: Policy | None
) -> dict[str, str | None]:
    """The diffs of some of a review's files. That of a file which may hold secrets is None.

    Masking finds only the secrets that look like one. So a file is left out if the read-only preset would
    not let an agent read it unasked, as with `.env`, or if `policy` denies reading it.
    """

    def effect(judge: Policy, path: str) -> str:
        return judge.decide(Call("read", {"path": path}, cwd=review.project, workspace=review.project)).effect

    whole = {path: os.path.join(review.project or "", path) for path in paths if not path.endswith("/")}
    open_to_all = {
        name: path
        for name, path in whole.items()
        if effect(_preset(), path) == "allow" and not (policy and effect(policy, path) == "deny")
    }
    found = diffs(database, review.session, review.project, open_to_all.values()) if open_to_all else {}
    return {name: found.get(name, "") if name in open_to_all else None for name in whole}
