"""Finding the paths on disk at which the policy's verdict changes.

This is done before and after every confined command, so a folder is listed again only if it has changed,
and a path is judged only once.
"""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sayso._analysis.resolve_path import ANYWHERE, HOME, ROOT, WORKSPACE
from sayso._policy.match.paths import PathPattern, Segment
from sayso._policy.path_rules import ANY_NAME, PathRules, Verdict, as_glob, name_test

#: A workspace with more folders than this can't be confined.
MOST_FOLDERS = 100_000
#: A folder outside the workspace is searched until it has shown this many names.
MOST_NAMES_ELSEWHERE = 2_000
#: Seconds for which the search of such a folder stands, if it was cut short.
_CUT_SHORT_STANDS = 300
#: A folder that changed within this many nanoseconds may change again and keep its time stamp.
_TICK = 20_000_000
#: Installed packages and git's own files are not searched.
UNSEARCHED = frozenset({".git", "node_modules", "site-packages", "__pycache__"})
#: The sandbox has its own of these, or leaves them as they are.
VIRTUAL = ("/proc", "/dev", "/sys")
_UNREADABLE = Verdict(readable=False, writable=False, ruled=True)


class Found(NamedTuple):
    """A path as it is written, which may pass through links."""

    path: str
    verdict: Verdict


@dataclass
class Listing:
    """One folder's names.

    notable  The names that a rule's pattern may end with, and which therefore have to be judged.
    passing  The links whose names are in the middle of a pattern, and which therefore have to be followed.
    """

    stamp: object = None
    names: dict[str, os.DirEntry[str]] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    notable: list[str] = field(default_factory=list)
    passing: list[str] = field(default_factory=list)
    matches: dict[Segment, list[str]] = field(default_factory=dict)
    is_closed: bool = False


#: Patterns that start alike share a branch. The key `()` marks the end of one.
Tree = dict[Segment, "Tree"]


class Survey:
    def __init__(self, rules: PathRules) -> None:
        self.rules = rules
        self._listings: dict[str, Listing] = {}
        self._verdicts: dict[str, tuple[object, Verdict]] = {}
        self._cut_short: dict[str, tuple[float, list[str]]] = {}
        self._tests: dict[Segment, Callable[[str], object]] = {}
        self._trees: dict[str, Tree] = {ROOT: {}, HOME: {}, WORKSPACE: {}}
        for pattern in rules.restricting | rules.allowing:
            self._plant(pattern)

    def _plant(self, pattern: PathPattern) -> None:
        segments = list(pattern.segments)
        anchors = [pattern.anchor]
        if pattern.anchor == ANYWHERE:
            # No search covers the whole disk, but `**/.aws/credentials` can be tried from the usual places.
            anchors, segments = [ROOT, HOME], [it for it in segments if it]
        for anchor in anchors:
            tree = self._trees[anchor]
            # A folder's verdict is that of the files in it, so a last `*` needs no look at them.
            for segment in segments[:-1] if segments[-1:] == [ANY_NAME] else segments:
                tree = tree.setdefault(segment, {})
            tree[()] = {}

    def listing(self, folder: str) -> Listing:
        try:
            found = os.stat(folder)
        except OSError:
            return Listing()
        stamp = (found.st_ino, found.st_ctime_ns)
        known = self._listings.get(folder)
        if known is not None and known.stamp == stamp:
            return known
        settled = abs(time.time_ns() - found.st_ctime_ns) > _TICK
        listing = self._listings[folder] = Listing(stamp if settled else None)
        try:
            if can_enter(found):
                with os.scandir(folder) as entries:
                    listing.names = {entry.name: entry for entry in entries}
        except PermissionError:
            listing.is_closed = True
        except OSError:
            pass
        all_notable = self.rules.may_end_below(os.path.basename(folder))
        for name, entry in listing.names.items():
            if entry.is_dir(follow_symlinks=False):
                listing.folders += [] if name in UNSEARCHED else [name]
            elif entry.is_symlink() and self.rules.may_pass(name):
                listing.passing.append(name)
            if all_notable or self.rules.may_end_at(name):
                listing.notable.append(name)
        return listing

    def judge(self, path: str) -> Found | None:
        """Return the policy's verdict on a path, or None if the path doesn't exist."""
        try:
            found = os.lstat(path)
        except OSError:
            return None
        is_folder, is_link = stat.S_ISDIR(found.st_mode), stat.S_ISLNK(found.st_mode)
        # A rule may look at a file's content, as the one for keys does.
        stamp = None if is_folder else (found.st_ino, found.st_ctime_ns)
        if self._verdicts.get(path, (0,))[0] != stamp:
            self._verdicts[path] = stamp, self.rules.verdict(path, is_folder=is_folder, is_link=is_link)
        return Found(path, self._verdicts[path][1])

    def judge_all(self, paths: Iterable[str]) -> list[Found]:
        return [found for path in paths if (found := self.judge(path))]

    def children(self, folder: str, *, only_notable: bool = False) -> list[Found]:
        listing = self.listing(folder)
        return self.judge_all(_join(folder, listing.notable if only_notable else listing.names))

    def named_by_patterns(self, anchor: str, folder: str) -> list[Found]:
        """Follow the patterns that start at an anchor, which lies at `folder`."""
        return self.judge_all(dict.fromkeys(self._follow(self._trees[anchor], folder)))

    def _follow(self, tree: Tree, path: str) -> Iterator[str]:
        if path in VIRTUAL:
            return
        if () in tree:
            yield path
            if len(tree) == 1:
                return
        listing = self.listing(path)
        for segment, rest in tree.items():
            if isinstance(segment, str):
                names = [segment] if segment in listing.names else []
            elif segment:
                names = self._matching(listing, segment)
            else:
                if segment is None:
                    yield from (found.path for found in self.search_elsewhere(path)[0])
                continue
            for below in _join(path, names):
                yield from self._follow(rest, below)

    def _matching(self, listing: Listing, segment: Segment) -> list[str]:
        if segment not in listing.matches:
            if segment not in self._tests:
                self._tests[segment] = name_test([as_glob(segment)])
            listing.matches[segment] = list(filter(self._tests[segment], listing.names))
        return listing.matches[segment]

    def search(self, root: str) -> list[Found]:
        """Search a folder of the workspace to its end. Raises OSError if it is too large."""
        found, folders = self.children(root), [root]
        for folder in folders:
            listing = self.listing(folder)
            if listing.is_closed:
                # Its files may still be opened by name.
                found.append(Found(folder, _UNREADABLE))
            if listing.notable and folder != root:
                found += self.judge_all(_join(folder, listing.notable))
            if listing.folders:
                folders += _join(folder, listing.folders)
            for link in listing.passing:
                found += self.children(f"{folder}/{link}", only_notable=True)
            if len(folders) > MOST_FOLDERS:
                raise OSError(f"{root} has more than the limit of {MOST_FOLDERS:,} folders")
        return found

    def search_elsewhere(self, root: str) -> tuple[list[Found], bool]:
        """Search a folder outside the workspace, nearest names first. Also says if all of it was seen."""
        until, paths = self._cut_short.get(root, (0.0, []))
        if time.monotonic() < until:
            return self.judge_all(paths), False
        paths, folders, left = [], [root], MOST_NAMES_ELSEWHERE
        for folder in folders:
            listing = self.listing(folder)
            paths += _join(folder, listing.notable)
            folders += _join(folder, listing.folders)
            if (left := left - len(listing.names)) < 0:
                self._cut_short[root] = time.monotonic() + _CUT_SHORT_STANDS, paths
                break
        return self.judge_all(paths), left >= 0


def _join(folder: str, names: Iterable[str]) -> list[str]:
    start = folder.rstrip("/") + "/"
    return [start + name for name in names]


def can_enter(folder: os.stat_result) -> bool:
    """Whether a folder that we can list is open in the sandbox too, where root has no special rights."""
    if os.geteuid() or not folder.st_uid:
        return True
    return bool(folder.st_mode & (stat.S_IXGRP if folder.st_gid == os.getegid() else stat.S_IXOTH))
