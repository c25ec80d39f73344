"""A Guard for commands that must decide as the hook does."""

from __future__ import annotations

from collections.abc import Callable

from sayso._api.guard import Guard
from sayso._policy.policy import Policy


class FixedGuard(Guard):
    """Decides with a policy that is loaded already, such as one made of layers, and never reloads it."""

    def __init__(self, policy: Policy, store: str | None) -> None:
        self._fixed = policy
        super().__init__(policy.path, store)

    def _watch(self, path: str) -> Callable[[bool], Policy]:
        return lambda fresh: self._fixed
