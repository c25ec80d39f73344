"""Billable tools, which spend money at an outside service, and what one call of such a tool buys."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sayso._model.text import name_of
from sayso._model.value import Report


class Billable:
    """Describes what a tool buys, for `@guard.tool(billable=...)` when a capability's name isn't enough.

    capability  What is bought, such as "web.search". A limit's `match` can name it.
    model       The model that is used. The default is the call's `model` argument.
    credential  The key that pays. Only its fingerprint is kept.
    epoch       The version of the tool's configuration.
    count       The argument that says how many are bought.

    `credential` and `epoch` may be functions. A change in either voids the approvals not yet used.
    """

    def __init__(
        self,
        capability: str,
        *,
        provider: str | None = None,
        model: str | None = None,
        credential: str | Callable[[], str] | None = None,
        epoch: int | str | Callable[[], int | str] | None = None,
        count: str | None = None,
    ) -> None:
        self.capability = name_of(capability, "a capability")
        self.provider = None if provider is None else name_of(provider, "provider")
        self.model = None if model is None else name_of(model, "model")
        self.count = None if count is None else name_of(count, "count, the name of an argument,")
        self.epoch = epoch
        self._credential = credential


@dataclass(frozen=True, kw_only=True)
class Intent(Report):
    """What a billable call buys. It can't be changed.

    operation_id  sayso's own id for the call, as in the record.
    call_id       The model's or host's id for it, if any. That may repeat, so it is only a label.
    arguments     The arguments after all rewrites, as canonical JSON (RFC 8785).
    """

    capability: str
    provider: str | None
    model: str | None
    credential_fingerprint: str | None
    epoch: int | str | None
    count: int
    arguments: str
    operation_id: str
    call_id: str | None
    idempotency_key: str
