"""What one line gets besides the policy's mounts, so that its git and its package tools work."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress

from sayso._analysis.shell.context import inside
from sayso._analysis.shell.revisions import top_level
from sayso._model.digest import digest
from sayso._policy.confinement import Needs
from sayso._run.sandbox import git, proxy
from sayso._run.sandbox.mounts import Access, Mount, Mounts
from sayso._run.sandbox.profile import Profile
from sayso._run.sandbox.registries import Registries


class Extras:
    """The extras of one line. Making this adds the files that the line needs to `mounts`.

    `variables` go into the command's environment, and `allow` has further `fetch` patterns for the proxy.
    `folder` is where the copies are kept that the command sees in place of hidden files.
    """

    def __init__(
        self, profile: Profile, needs: Needs, environment: Mapping[str, str], mounts: Mounts, folder: str
    ) -> None:
        self._mounts, self._folder = mounts, folder
        registries = Registries(needs.programs, profile.home, environment)
        self.variables = registries.variables
        # The line's own `curl` was allowed or approved. But the machine's ports open only to a rule.
        self.allow = [
            f"fetch({host})" for host in needs.addresses if host and not proxy.is_this_machine(host)
        ]
        if needs.installs and "packages" in profile.policy.routines:
            self.allow += registries.allow
        for path, text in registries.copies.items():
            if mounts.access(mounts.disk.real(path)) is Access.HIDDEN and (real := mounts.follow(path)):
                self._show(real, text.encode())
        top = top_level(profile.project)
        tops = {top, *(it for it in needs.repositories if it in profile.rules.resolver.workspace)}
        for each in filter(None, tops) if needs.installs or "git" in needs.programs else ():
            self._let_git_see(each)
        if top and needs.repositories:
            self.variables |= git.identity(top)

    def _let_git_see(self, top: str) -> None:
        """Keep git from failing on a hidden file, or taking it for changed."""
        entries = self._mounts.needed()
        hidden = [
            path
            for path, it in entries.items()
            if it.access is Access.HIDDEN and inside(path, top) and path != top
        ]
        for path in git.unchanged(top, hidden):
            self._mounts.entries[path] = Mount(Access.READ)
            hidden.remove(path)
        for folder in hidden:
            self._mounts.set(folder, Mount(Access.HIDDEN))
        with suppress(OSError):
            path, text = git.excludes(top, hidden)
            if hidden and self._mounts.access(path):
                self._show(path, text)

    def _show(self, path: str, data: bytes) -> None:
        copy = f"{self._folder}/copy-{digest(data)[:16]}"
        if not os.path.exists(copy):
            with open(copy, "wb") as file:
                file.write(data)
        self._mounts.entries[path] = Mount(Access.READ, copy)
