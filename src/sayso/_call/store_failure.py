"""The one rule for a store that fails: the call stops, unless the policy only observes."""

from __future__ import annotations

from msgspec import Struct

from sayso._model.errors import StoreError
from sayso._model.text import warn
from sayso._policy.policy import Policy


class go_on_if_observing(Struct):
    """A `with` block. In observe mode, a StoreError only skips the rest of it. Otherwise it is raised."""

    policy: Policy
    warning: str | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not (isinstance(error, StoreError) and self.policy.observe):
            return False
        if self.warning is not None:
            warn(f"{self.warning}: {error}")
        return True
