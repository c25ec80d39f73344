"""Compiling the policy into the mounts of one command."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from sayso._analysis import repository
from sayso._analysis.resolve_path import HOME, ROOT, WORKSPACE, status
from sayso._analysis.shell.context import inside
from sayso._analysis.shell.revisions import top_level
from sayso._model.call import Scope
from sayso._model.errors import InputError
from sayso._model.folders import config_folder, state_folder
from sayso._policy.confinement import Needs
from sayso._policy.path_rules import PathRules, Verdict
from sayso._policy.policy import Policy
from sayso._run.sandbox import git
from sayso._run.sandbox.caches import cache_folders
from sayso._run.sandbox.mounts import Access, Mount, Mounts
from sayso._run.sandbox.survey import VIRTUAL, Found, Survey, can_enter
from sayso._run.sandbox.tickets import Ticket

#: No program starts without these, so they can be read unless a rule says otherwise.
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix", "/sys")
#: The same holds for the folders that these variables name, and for those on the PATH.
_TOOLCHAINS = """
RUSTUP_HOME PYENV_ROOT RBENV_ROOT NVM_DIR VOLTA_HOME JAVA_HOME GOROOT DOTNET_ROOT VIRTUAL_ENV CONDA_PREFIX
"""
#: Where a program on the PATH keeps its libraries, beside its own folder.
_BESIDE_PROGRAMS = ("lib", "libexec", "include", "pyvenv.cfg")
_PACKAGE = __file__.rsplit("/", 3)[0]
NO_NEEDS = Needs(None, None, False, False, [], [], [], [], [])


def _access(verdict: Verdict) -> Access:
    return Access.HIDDEN if not verdict.readable else Access.WRITE if verdict.writable else Access.READ


class Profile:
    """One policy, for one caller in one workspace. It remembers what it has seen of the disk."""

    def __init__(self, policy: Policy, ticket: Ticket) -> None:
        self.policy = policy
        self.rules = PathRules(policy, ticket.workspace, Scope(**ticket.scope), ticket.seen)
        self.survey = Survey(self.rules)
        self.project = os.path.realpath(ticket.workspace)
        self.home = os.path.realpath(self.rules.resolver.home)

    def roots(self, folders: list[str]) -> list[str]:
        """The folders of the workspace. Of its other worktrees, only those that a command runs in count."""
        self.rules.forget_disk()
        listed = [os.path.realpath(os.path.expanduser(it)) for it in self.policy.compiled.workspace]
        used = list(map(os.path.realpath, folders))
        trees = [
            it
            for it in map(os.path.realpath, self.rules.resolver.workspace)
            if any(inside(cwd, it) for cwd in used)
        ]
        roots = {self.project, *listed, *trees}
        return sorted(root for root in roots if os.path.isdir(root))

    def search(self, roots: Iterable[str]) -> list[Found]:
        """Return the workspace's folders, and the paths in them that a rule may treat differently."""
        self.rules.forget_disk()
        survey, found = self.survey, []
        for root in roots:
            found += [
                *survey.judge_all([root]),
                *survey.search(root),
                *survey.named_by_patterns(WORKSPACE, root),
            ]
        return found

    def mounts(
        self,
        ticket: Ticket,
        needs: Needs,
        environment: Mapping[str, str],
        roots: list[str],
        found: list[Found],
    ) -> Mounts:
        """Work out what one command may see and write. `found` is what `search` returned for `roots`."""
        survey = self.survey
        temps = ["/" + "/".join(names) for names in self.rules.resolver.temps()]
        top = survey.judge("/")
        mounts = Mounts(_access(top.verdict) if top else Access.HIDDEN)
        # The hosts' sockets are here.
        mounts.restrict("/run", Access.HIDDEN)
        mounts.restrict("/sys", Access.READ)
        above = {folder for path in (self.home, *roots) for folder in _ancestors(path)}
        outside = survey.judge_all(sorted({*above, *temps, self.home} - {"/", "/run"}))
        for folder in {*temps, *above}:
            outside += survey.children(folder, only_notable=True)
        named = survey.named_by_patterns(ROOT, "/") + survey.named_by_patterns(HOME, self.home)
        programs = list(_toolchains(environment))
        wanted = [*roots, *programs, *cache_folders(self.home, environment), *(it.path for it in named)]
        in_home, too_large = self._search_home(mounts, roots, wanted)
        self._add_verdicts(mounts, [*outside, *in_home, *named, *found], {*roots, *temps, *above, self.home})
        for folder in too_large:
            mounts.entries[folder] = Mount(Access.HIDDEN)
        if mounts.access(self.home) is Access.READ and self.home != "/":
            # A mask falls off when its file is replaced, as settings in home often are. So home is an empty
            # folder, into which what may be read is mounted.
            mounts.entries[self.home] = Mount(Access.HIDDEN)
        for it in survey.judge_all([*_SYSTEM, *programs]):
            if not it.verdict.ruled:
                mounts.allow(it.path, Access.READ)
        self._add_what_runs_later(mounts, needs, environment, found)
        self._add_repositories(mounts, needs, roots)
        for path, writes in needs.files:
            # Nobody has looked into a folder, so only a person can open one.
            if ticket.approved or not os.path.isdir(path):
                mounts.allow(path, Access.WRITE if writes else Access.READ)
        self._protect_sayso(mounts, ticket)
        if not ticket.refuses_sockets:
            for path in _sockets():
                mounts.restrict(path, Access.HIDDEN)
        return mounts

    def _search_home(
        self, mounts: Mounts, roots: list[str], wanted: list[str]
    ) -> tuple[list[Found], list[str]]:
        """Search the home folder. Also return the folders in it that are too large to search for secrets."""
        if self.home in roots or self.home == "/":
            return [], []
        found = self.survey.children(self.home)
        too_large = []
        for path, verdict in list(found):
            real = mounts.disk.real(path)
            if not verdict.readable or not os.path.isdir(real) or real in roots or real in _SYSTEM:
                continue
            below, is_whole = self.survey.search_elsewhere(real)
            if is_whole or path in wanted or inside(self.home, real):
                found += below
            else:
                too_large.append(real)
        return found, too_large

    def _add_verdicts(self, mounts: Mounts, found: list[Found], vital: set[str]) -> None:
        """Give each path its verdict's access. A link also restricts its target, unless that is `vital`."""
        linked = []
        for path, verdict in dict(found).items():
            if (real := mounts.disk.real(path)) in VIRTUAL or inside(real, "/dev"):
                continue
            if real == path:
                mounts.entries[path] = Mount(_access(verdict))
            else:
                linked.append((path, real, _access(verdict)))
        # The rules for a link hold for its target too.
        for path, real, access in linked:
            target = access and mounts.follow(path) and self.survey.judge(real)
            if target and real not in mounts.entries:
                mounts.entries[real] = Mount(min(access, _access(target.verdict)))
        for _, real, access in linked:
            if real not in vital and real not in _SYSTEM:
                mounts.restrict(real, access)

    def _add_what_runs_later(
        self, mounts: Mounts, needs: Needs, environment: Mapping[str, str], found: list[Found]
    ) -> None:
        """Protect packages and the PATH, which unconfined commands run, unless the line installs."""
        if not needs.installs:
            for folder in filter(os.path.isabs, os.get_exec_path(environment)):
                if not inside(self.project, mounts.disk.real(folder)):
                    mounts.restrict(folder, Access.READ)
            return
        for path, verdict in found:
            if os.path.basename(path) == "site-packages" and mounts.entries.get(path) == Mount(Access.READ):
                mounts.entries[path] = Mount(
                    mounts.access(os.path.dirname(path)) if verdict.readable else Access.HIDDEN
                )

    def _add_repositories(self, mounts: Mounts, needs: Needs, roots: list[str]) -> None:
        own = {top: repository.git_folders(top) for top in filter(None, map(top_level, roots))}
        for top, folders in own.items():
            if mounts.access(top) or top not in roots:
                mounts.allow(f"{top}/.git", Access.READ)
                mounts.allow(folders.common, Access.READ)
            mounts.restrict(f"{top}/.git", Access.READ)
            mounts.restrict(folders.common, Access.READ)
            with suppress(InputError):
                if not inside(top, hooks := repository.hooks_folder(top, self.home)):
                    mounts.restrict(hooks, Access.READ)
        for folder in self.changed_git_folders(needs, roots):
            mounts.allow(folder, Access.WRITE)
            for control in git.controls(folder):
                mounts.restrict(control, Access.READ)

    def changed_git_folders(self, needs: Needs, roots: list[str]) -> list[str]:
        """The git folders that a line may write: the workspace's own, and those that lie in it."""
        own = [repository.git_folders(top).common for top in filter(None, map(top_level, roots))]
        wanted = {repository.git_folders(top).common for top in needs.repositories}
        return sorted(folder for folder in wanted if any(inside(folder, it) for it in (*own, *roots)))

    def _protect_sayso(self, mounts: Mounts, ticket: Ticket) -> None:
        # Whoever can change the code that the hook runs is out of the sandbox at the next call.
        for path in (_PACKAGE, sys.prefix, sys.base_prefix):
            if not inside(self.project, mounts.disk.real(path)):
                mounts.restrict(path, Access.READ)
        for path in self.rules.protection.read_only_paths():
            mounts.restrict(path, Access.READ)
        beside = [path + ending for path in ticket.protected for ending in ("", "-wal", "-shm", "-journal")]
        for path in (state_folder(), *beside, *self.policy.secret_files()):
            real = mounts.disk.real(os.path.abspath(path))
            if mounts.disk.status(real) and not inside(self.project, real):
                mounts.set(real, Mount(Access.HIDDEN))
        mounts.restrict(config_folder(), Access.READ)


def _ancestors(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := os.path.dirname(path))


def _toolchains(environment: Mapping[str, str]) -> Iterator[str]:
    yield from (sys.prefix, sys.base_prefix)
    yield from filter(os.path.isabs, (environment.get(name, "") for name in _TOOLCHAINS.split()))
    for folder in filter(os.path.isabs, os.get_exec_path(environment)):
        yield (folder := os.path.normpath(folder))
        if folder.endswith("/bin"):
            yield from (folder.removesuffix("bin") + name for name in _BESIDE_PROGRAMS)


def _sockets() -> Iterator[str]:
    """The Unix sockets that programs on this machine listen on now, if confined code could get to them."""
    with open("/proc/self/net/unix", "rb") as lines:
        paths = {os.fsdecode(line.rstrip(b"\n").split(maxsplit=7)[-1]) for line in lines}
    for path in filter(os.path.isabs, paths):
        if (found := status(path)) and stat.S_ISSOCK(found.st_mode) and not inside(path, "/dev"):
            folders = map(status, _ancestors(os.path.realpath(path)))
            if all(folder and can_enter(folder) for folder in folders):
                yield path
