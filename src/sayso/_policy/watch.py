"""A policy that is reloaded when its files change."""

from __future__ import annotations

import os
import time

from sayso._model.errors import PolicyError
from sayso._model.text import warn
from sayso._policy import sources
from sayso._policy.cache import load_cached
from sayso._policy.load import compile_policy, load_policy
from sayso._policy.policy import Policy

_INTERVAL = 0.5
_ATTEMPTS = 5
_SETTLE = 0.02


class Watched:
    """Keeps the last good version of a policy in force while its files are edited.

    Raises PolicyError if the policy is broken at the start. Later, `error` says why an edit was refused.

    It takes no lock, because a fork could leave one locked for ever. None is needed: threads that race
    compile the same files, and the state is replaced in one step.
    """

    __slots__ = ("_due", "_state", "error", "path")

    def __init__(self, path: str | os.PathLike[str], cache: str | None = None) -> None:
        """If the folder `cache` exists, the program catalog is kept there, which speeds the next start."""
        policy = load_cached(path, cache) if cache is not None and os.path.isdir(cache) else load_policy(path)
        self.path = policy.path
        self.error: PolicyError | None = None
        #: The last good policy, and the digests of the files as last tried.
        self._state = policy, policy.sources
        self._due = time.monotonic() + _INTERVAL

    def current(self, fresh: bool = False) -> Policy:
        """Return the policy in force. Its files are checked at most twice a second, or now with `fresh`."""
        if not fresh and time.monotonic() < self._due:
            return self._state[0]
        started = time.monotonic()
        policy, tried = self._state
        # Compare contents, because an edit can keep both the size and the time of a file.
        if not sources.unchanged(tried):
            policy = self._reload(policy)
        self._due = started + _INTERVAL
        return policy

    def _reload(self, last_good: Policy) -> Policy:
        # Editors empty a file before they write it, so wait until the files have stopped changing.
        for _ in range(_ATTEMPTS):
            read: dict[str, str] = {}
            try:
                policy, error = Policy(compile_policy(self.path, read=read)), None
            except PolicyError as problem:
                policy, error = last_good, problem
            time.sleep(_SETTLE)
            if sources.unchanged(read):
                break
        self._state, self.error = (policy, read), error
        if error:
            warn(f"THE EDITED POLICY IS NOT IN FORCE; the last good one still is. Fix this: {error}")
        return policy
