"""A set of mounts, and bubblewrap's options for it."""

from __future__ import annotations

import enum
import os
import re
from typing import NamedTuple

from sayso._analysis.resolve_path import Disk
from sayso._analysis.shell.context import inside
from sayso._run.sandbox.namespaces import View

_MOST_LINKS = 40
#: Bubblewrap takes 9,000 arguments, of which a few are not for mounts.
_MOST_OPTIONS = 8_950


class Access(enum.IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


class Mount(NamedTuple):
    """What is seen at a path and below it. `source` is set if that is another file than the path's own."""

    access: Access
    source: str | None = None


class Mounts:
    """The access to each path is that of the nearest entry at or above it. Entries have no links in them."""

    def __init__(self, root: Access) -> None:
        self.entries: dict[str, Mount] = {"/": Mount(root)}
        self.disk = Disk()
        self._links: dict[str, str] = {}

    def nearest(self, path: str) -> str:
        while path not in self.entries:
            path = path.rpartition("/")[0] or "/"
        return path

    def access(self, path: str) -> Access:
        return self.entries[self.nearest(path)].access

    def follow(self, path: str) -> str | None:
        """Return where a path leads, and keep the links on its way, which may lie in hidden folders.

        None means that confined code could have made one of those links, so that it must open nothing.
        """
        real, rest = self.disk.real(path), path
        for _ in range(_MOST_LINKS if real != path else 0):
            names = rest.split("/")
            ways = ("/".join(names[:end]) for end in range(2, len(names) + 1))
            if (link := next(filter(self.disk.is_link, ways), None)) is None:
                break
            if self.access(os.path.dirname(link)) is Access.WRITE:
                return None
            target = self._links[link] = os.readlink(link)
            rest = os.path.normpath(os.path.join(os.path.dirname(link), target) + rest[len(link) :])
        return real

    def allow(self, path: str, access: Access) -> None:
        """Give at least this access to a path, if it exists."""
        real = self.follow(path)
        if real and self.access(real) < access and self.disk.status(real):
            self.entries[real] = Mount(access)

    def restrict(self, path: str, access: Access) -> None:
        """Give at most this access to a path, if it exists."""
        real = self.disk.real(path)
        if self.access(real) > access and self.disk.status(real):
            self.entries[real] = Mount(access)

    def set(self, path: str, mount: Mount) -> None:
        """Give a path and all below it one access, whatever was said of them before."""
        self.entries = {other: it for other, it in self.entries.items() if not inside(other, path)}
        self.entries[path] = mount

    def needed(self) -> dict[str, Mount]:
        """Return the entries that change anything, each after those above it."""
        needed = Mounts(self.entries["/"].access)
        for path in sorted(self.entries, key=lambda path: path.split("/"))[1:]:
            mount, above = self.entries[path], needed.nearest(path)
            outer = needed.entries[above]
            if outer.source and not mount.source and mount.access is not Access.HIDDEN:
                continue  # A cache's private copy is seen in its place.
            if mount.access is outer.access and not mount.source:
                continue
            if outer == Mount(Access.WRITE):
                # A folder can be renamed, and so taken out of its rules' reach, unless it is a mount point.
                names = path.split("/")
                for end in range(len(above.rstrip("/").split("/")) + 1, len(names)):
                    needed.entries["/".join(names[:end])] = outer
            needed.entries[path] = mount
        return needed.entries

    def options(self, mask: str) -> list[str]:
        """Return bubblewrap's options. `mask` is a file that nobody may open."""
        needed = self.needed()
        parents = {os.path.dirname(path) for path in (*needed, *self._links)}
        options, sealed = [], []
        for path, (access, source) in needed.items():
            if access is not Access.HIDDEN:
                options += ["--bind" if access is Access.WRITE else "--ro-bind", source or path, path]
            elif not os.path.isdir(path):
                options += ["--ro-bind", mask, path]
            else:
                sealed += ["--remount-ro", path]
                # Git would take the files of an empty folder for deleted, but not those of a closed one.
                is_passed = any(inside(parent, path) for parent in parents)
                options += (
                    ["--perms", "0755" if is_passed else "0000", "--tmpfs", path] if path != "/" else []
                )
            if path == "/":
                options += ["--dev", "/dev", "--dir", "/proc"]
        for link, target in sorted(self._links.items()):
            if self.access(os.path.dirname(link)) is Access.HIDDEN:
                options += ["--symlink", target, link]
        if len(options + sealed) > _MOST_OPTIONS:
            raise OSError(
                f"the rules single out {len(needed):,} paths, which is more than bubblewrap can mount; "
                "move such files into one folder, and deny that folder"
            )
        return options + sealed

    def are_in(self, view: View) -> bool:
        """Whether bubblewrap has mounted what was meant, which a link that was swapped in could prevent."""
        points = {_unescaped(line.split(b" ")[4]) for line in view.mount_table().splitlines()}
        for path, mount in self.needed().items():
            if path not in points:
                return False
            if mount.access is not Access.HIDDEN and not mount.source:
                try:
                    seen = os.stat("." + path, dir_fd=view.root, follow_symlinks=False)
                    if not os.path.samestat(seen, os.lstat(path)) or os.path.realpath(path) != path:
                        return False
                except OSError:
                    return False
        return True


def _unescaped(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), field))
