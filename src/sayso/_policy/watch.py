"""Loading a policy whose files may be changing, and reloading it when they do.

A file that is half written is often valid, and then lacks rules. `slow-command > team.toml` leaves it so
for as long as the command runs. So no file is taken while a program has it open for writing, or while it
is empty after having had text.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from functools import partial

from sayso._model.errors import PolicyError
from sayso._model.system import is_being_written
from sayso._model.text import warn
from sayso._policy import sources
from sayso._policy.cache import load_cached
from sayso._policy.load import compile_policy, load_policy
from sayso._policy.policy import Policy

_INTERVAL = 0.5
_ATTEMPTS = 5
_SETTLE = 0.02
#: Seconds for which a process with no last good policy waits for a file to be finished.
_PATIENCE = 2.0


def load_finished(load: Callable[[], Policy], had_text: Callable[[str], bool], top: bool = True) -> Policy:
    """Load a policy once its files are finished. Raises PolicyError if that takes too long.

    `had_text` says whether a file is known to have had text. Without `top`, only extended files count.
    """
    deadline = time.monotonic() + _PATIENCE
    while True:
        policy = load()
        error = _unfinished((path for path in policy.sources if top or path != policy.path), had_text)
        # The files are compared last, since a writer may have finished after they were read.
        if error is None and sources.unchanged(policy.sources):
            return policy
        if time.monotonic() > deadline:
            raise error or _keeps_changing(policy.path)
        time.sleep(5 * _SETTLE)


def _keeps_changing(path: str) -> PolicyError:
    return PolicyError(f"{path}: it, or a file that it extends, keeps changing; let its writer finish")


def _unfinished(paths: Iterable[str], had_text: Callable[[str], bool]) -> PolicyError | None:
    """Return the error for the first file that can't be taken yet, if there is one."""
    for path in paths:
        if is_being_written(path):
            return PolicyError(f"{path}: is still being written; it is taken once its writer closes it")
        if sources.is_blank(path) and had_text(path):
            return PolicyError(f"{path}: has been emptied; if that is meant, put a comment in it")
    return None


class Watched:
    """Keeps the last good version of a policy in force while its files are edited.

    Raises PolicyError if the policy is broken at the start. Later, `error` says why an edit was refused.

    It takes no lock, because a fork could leave one locked for ever. None is needed: threads that race
    compile the same files, and the state is replaced in one step.
    """

    __slots__ = ("_due", "_state", "error", "path")

    def __init__(self, path: str | os.PathLike[str], cache: str | None = None) -> None:
        """If the folder `cache` exists, the program catalog is kept there, which speeds the next start."""
        folder = cache if cache is not None and os.path.isdir(cache) else None
        # A program may itself hold the top file open, as with NamedTemporaryFile.
        policy = load_finished(
            lambda: load_cached(path, folder) if folder else load_policy(path), lambda _: False, top=False
        )
        self.path = policy.path
        self.error: PolicyError | None = None
        #: The last good policy, the digests of the files as last tried, and whether one was unfinished.
        self._state = policy, policy.sources, False
        self._due = time.monotonic() + _INTERVAL

    def current(self, fresh: bool = False) -> Policy:
        """Return the policy in force. Its files are checked at most twice a second, or now with `fresh`."""
        if not fresh and time.monotonic() < self._due:
            return self._state[0]
        started = time.monotonic()
        policy, tried, waiting = self._state
        # Closing a file doesn't change it, so that is looked for separately.
        finished = waiting and not _unfinished(tried, partial(_had_text, policy))
        # Compare contents, because an edit can keep both the size and the time of a file.
        if finished or not sources.unchanged(tried):
            policy = self._reload(policy)
        self._due = started + _INTERVAL
        return policy

    def _reload(self, last_good: Policy) -> Policy:
        for _ in range(_ATTEMPTS):
            read: dict[str, str] = {}
            try:
                policy, error = Policy(compile_policy(self.path, read=read)), None
            except PolicyError as problem:
                policy, error = last_good, problem
            time.sleep(_SETTLE)
            unfinished = _unfinished(read, partial(_had_text, last_good))
            if sources.unchanged(read):
                break
        else:
            unfinished = _keeps_changing(self.path)
        if unfinished:
            policy, error = last_good, unfinished
        self._state, self.error = (policy, read, unfinished is not None), error
        if error:
            warn(f"THE EDITED POLICY IS NOT IN FORCE; the last good one still is. Fix this: {error}")
        return policy


def _had_text(policy: Policy, path: str) -> bool:
    """Whether a file that is blank now was something else when the policy was loaded."""
    return path in policy.sources and sources.current_digest(path) != policy.sources[path]
