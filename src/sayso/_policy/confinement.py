"""Which command lines are confined, and which of their prompts the sandbox makes needless.

A line runs as a whole, inside the sandbox or outside it. Each of its commands has one of these roles:

    CODE     It runs code that sayso can't read, or acts on what is known only at run time. It must be inside.
    OUTSIDE  It needs credentials, Docker or the machine itself, which are all out of reach inside.
    VIEWER   It lists processes. It is better inside, where the ids are those that a confined `kill` takes.
    PLAIN    sayso has judged all that it does, so it can run in either place.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable
from typing import NamedTuple

from sayso._analysis import repository
from sayso._analysis.shell.context import inside
from sayso._analysis.shell.dispatch import SYSTEM_FOLDERS
from sayso._analysis.shell.parts import Part
from sayso._analysis.shell.revisions import top_level
from sayso._policy.subjects import Command, Subject, Url

#: The comment by which a command asks for one run outside the sandbox.
UNCONFINED = "# sayso: unconfined"
_ASKS_TO_BE_UNCONFINED = re.compile(r"\s*(?:[^\n]*\s)?#\s*sayso:\s*unconfined\b", re.IGNORECASE)


def _words(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + word for word in text.split())


_OUTSIDE_PROGRAMS = _words("""
    gh glab hub docker docker-compose podman podman-compose nerdctl buildah kubectl helm k9s kind minikube
    ssh scp sftp ssh-add gpg aws gcloud gsutil az doctl terraform tofu pulumi ansible ansible-playbook vault
    vercel netlify fly flyctl heroku railway firebase twine security secret-tool pass op keyring
    sudo doas pkexec run0 su runuser systemctl loginctl launchctl service crontab shutdown reboot halt
    poweroff apt apt-get dpkg dnf yum apk pacman snap port brew open xdg-open tmux screen sayso
""")
_OUTSIDE_SUBCOMMANDS = _words("publish unpublish login yank")
_OUTSIDE_GIT = _words("push fetch pull clone ls-remote submodule worktree remote config lfs", "git ")
#: Subcommands that leave the repository as it is, whatever their operands turn out to be.
_READING_GIT = _words(
    """status diff log show blame grep shortlog describe rev-parse rev-list merge-base cat-file ls-files
    ls-tree diff-tree range-diff cherry show-ref for-each-ref name-rev check-ignore""",
    "git ",
)
_VIEWERS = _words("ps pgrep pidof pstree")
#: Kinds whose prompt is about more than what the code could reach.
_ALWAYS_ASKING = _words("push rewrite discard credentials network govern")


class Role(enum.Enum):
    CODE = enum.auto()
    OUTSIDE = enum.auto()
    VIEWER = enum.auto()
    PLAIN = enum.auto()


class Needs(NamedTuple):
    """What one line needs of the sandbox.

    code, outside  The text of its first command in that role, if it has one.
    programs       The names of the programs that it runs.
    repositories   The folders of the repositories that its git commands change.
    folders        The folders that its commands run in.
    files          Each path that it names, and whether it writes there.
    addresses      The hosts that its `curl` and the like are given.
    """

    code: str | None
    outside: str | None
    views_processes: bool
    installs: bool
    programs: list[str]
    repositories: list[str]
    folders: list[str]
    files: list[tuple[str, bool]]
    addresses: list[str]

    @property
    def belongs_inside(self) -> bool:
        return not self.outside and bool(self.code or self.views_processes)


def asks_to_be_unconfined(command: object) -> bool:
    return isinstance(command, str) and _ASKS_TO_BE_UNCONFINED.match(command) is not None


def needs_of(subjects: list[Subject]) -> Needs:
    commands = [subject for subject in subjects if isinstance(subject, Command)]
    roles: dict[Role, str] = {}
    for command in commands:
        roles.setdefault(role_of(command), command.text)
    parts = [command.part for command in commands]
    changed = {part.cwd for part in parts if _changes_repository(part)}
    return Needs(
        roles.get(Role.CODE),
        roles.get(Role.OUTSIDE),
        Role.VIEWER in roles,
        any(part.kind == "install" for part in parts),
        sorted({_program(part) for part in parts}),
        sorted(set(filter(None, map(top_level, changed)))),
        sorted({part.cwd for part in parts if part.cwd}),
        [
            (it.resolved.path, it.kind == "write")
            for it in subjects
            if it.resolved and it.needs_rule and it.mode != "list"
        ],
        [
            it.address.host
            for it in subjects
            if isinstance(it, Url) and it.address and it.owner and role_of(it.owner) is Role.PLAIN
        ],
    )


def mark_contained(subjects: Iterable[Subject]) -> None:
    """Mark the subjects that need no prompt of their own, given that the line will be confined."""
    for subject in subjects:
        if isinstance(subject, Command):
            subject.contained = role_of(subject) is Role.CODE and _is_contained(subject.part)
            for guess in subject.guesses:
                guess.contained = subject.contained and guess.resolved is None
        elif subject.owner and subject.mode and subject.resolved is None:
            # The mounts apply the path rules to whichever file this turns out to be.
            subject.contained = _is_contained(subject.owner.part)


def _is_contained(part: Part) -> bool:
    if part.kind in _ALWAYS_ASKING or part.hazard or part.name == "unparsed":
        return False
    # A git command that may change a repository is given that repository, so the sandbox doesn't stop it.
    return part.kind == "commit" or not _changes_repository(part)


def role_of(command: Command) -> Role:
    part, program = command.part, _program(command.part)
    if _is_impostor(part):
        return Role.CODE
    if program == "git":
        return _git_role(command)
    if (program in _OUTSIDE_PROGRAMS and part.kind != "run") or _subcommand(part) in _OUTSIDE_SUBCOMMANDS:
        return Role.OUTSIDE
    if part.unknown or part.level in (None, "process_exec") or part.kind == "install" or _has_hole(part):
        return Role.CODE
    return Role.VIEWER if program in _VIEWERS else Role.PLAIN


def _git_role(command: Command) -> Role:
    part = command.part
    name = f"git {_subcommand(part)}"
    if part.kind in ("push", "credentials") or (name in _OUTSIDE_GIT and part.kind != "read"):
        return Role.OUTSIDE
    if part.unknown or part.cwd is None or part.kind == "script" or _has_hole(part):
        return Role.CODE
    if part.kind == "other" and name in _READING_GIT:
        return Role.CODE
    top = top_level(part.cwd)
    if top is None:
        return Role.PLAIN
    # Git runs what a repository's settings name, and confined code may have made this repository.
    is_projects = any(inside(folder, top) for folder in command.resolver.workspace)
    if not is_projects and command.resolver.folder(top) != "outside":
        return Role.CODE
    runs_hook = part.kind != "read" and repository.runs_hook(top, _subcommand(part), command.resolver.home)
    return Role.CODE if runs_hook else Role.PLAIN


def _changes_repository(part: Part) -> bool:
    is_git = _program(part) == "git" and not _is_impostor(part)
    return is_git and part.kind != "read" and f"git {_subcommand(part)}" not in _READING_GIT


def _is_impostor(part: Part) -> bool:
    """Whether the program is a file such as `./gh`, which can be anything under a known name."""
    first = part.spellings[0][0] if part.spellings and part.spellings[0] else None
    return first is not None and "/" in first and first.rpartition("/")[0] not in SYSTEM_FOLDERS


def _has_hole(part: Part) -> bool:
    return any(access.path is None and access.mode != "list" for access in part.accesses)


def _program(part: Part) -> str:
    return part.name.partition(" ")[0]


def _subcommand(part: Part) -> str:
    return [*part.name.split(" "), ""][1]
