"""The copies of projects' policies that the person has accepted. They lie in the state folder.

All the worktrees of a repository share one copy. Each layer of each folder has a file of its own.
"""

from __future__ import annotations

import os
from contextlib import suppress

import msgspec

from sayso._model.digest import digest
from sayso._model.errors import InputError, PolicyError
from sayso._model.folders import trust_folder
from sayso._policy import sources
from sayso._policy.load.files import Source
from sayso._text.saving import save_private, unwritable


class Copy(msgspec.Struct, frozen=True):
    """A layer's texts by their keys (see `Source`), and the real paths of those outside the project."""

    texts: dict[str, str]
    outside: list[str] = []


def file_of(policy: str) -> str:
    """Return where the accepted copy is kept of the policy with this path in the main worktree."""
    return os.path.join(trust_folder(), f"{digest(os.fsencode(policy))[:32]}.json")


def load(file: str, digests: dict[str, str]) -> Copy:
    try:
        digests[file] = digest(data := sources.read(file))
        return msgspec.json.decode(data, type=Copy)
    except (InputError, msgspec.DecodeError, UnicodeError):
        raise PolicyError(f"{file}: the accepted copy of the policy is damaged; run `sayso trust`") from None


def save(file: str, copy: Copy | None) -> None:
    """Keep a copy as accepted. With None, forget the one that is kept."""
    try:
        if copy is None:
            with suppress(FileNotFoundError):
                os.remove(file)
            return
        data = msgspec.json.encode(copy)
        if len(data) > sources.MAX_BYTES:
            raise InputError(f"a policy to accept can have at most {sources.MAX_BYTES:,} bytes in all")
        save_private(file, data)
    except OSError as error:
        raise unwritable(file, error) from error
    except UnicodeError:
        raise InputError("a path in this policy is not UTF-8, so it can't be accepted") from None


class Accepted(Source):
    """Gives the texts of an accepted copy, whatever is on disk now."""

    def __init__(self, copy: Copy) -> None:
        super().__init__({})
        self._texts = copy.texts

    def exists(self, path: str, key: str) -> bool:
        return key in self._texts

    def identity(self, path: str) -> str:
        return os.path.abspath(path)

    def read(self, path: str, key: str) -> str:
        if key not in self._texts:
            raise PolicyError(f"{path}: its accepted copy is damaged; run `sayso trust`")
        return self._texts[key]


class Unaccepted(Source):
    """Reads a project's files from disk, but nothing that a stranger's text could point at.

    That leaves the project's own TOML files, and the files outside it that were accepted before.
    """

    def __init__(self, digests: dict[str, str], project: str, accepted: Copy | None) -> None:
        super().__init__(digests)
        self._project = project
        self._accepted = accepted or Copy({})
        #: The keys of the files that were left unread, and that the accepted copy lacks too.
        self.unread: list[str] = []

    def admits(self, path: str, key: str) -> bool:
        if "\0" not in path:
            real = os.path.realpath(path)
            if is_own(real, self._project) or (real in self._accepted.outside and os.path.isfile(real)):
                return True
        if key not in self._accepted.texts:
            self.unread.append(key)
        return False


def is_own(real: str, project: str) -> bool:
    """Whether a path with no links in it is that of a policy file in the project."""
    return real.startswith(os.path.join(project, "")) and real.endswith(".toml")
