"""The one rule for a store that fails: the call stops, unless the policy only observes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from sayso._model.errors import StoreError
from sayso._model.text import warn
from sayso._policy.policy import Policy


@contextmanager
def go_on_if_observing(policy: Policy, warning: str | None = None) -> Iterator[None]:
    """In observe mode, a StoreError only skips the rest of the block. Otherwise it is raised."""
    try:
        yield
    except StoreError as error:
        if not policy.observe:
            raise
        if warning is not None:
            warn(f"{warning}: {error}")
