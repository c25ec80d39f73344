"""Tools that cost money outside, and what one call of such a tool would buy."""

from __future__ import annotations

from sayso._model.text import name_of
from sayso._model.value import Report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


class Billable:
    """For `@guard.tool(billable=...)`, where a capability's name alone doesn't say enough.

    capability  What is bought, such as "web.search". A limit's `match` can name it.
    model       The default is the call's `model` argument.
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


class Intent(Report):
    """What a billable call buys. It can't be changed.

    operation_id  sayso's own id for the call, as in the record.
    call_id       The model's or host's id for it, if any. That may repeat, so it is only a label.
    arguments     The arguments after all rewrites, as canonical JSON (RFC 8785).
    """

    operation_id: str
    call_id: str | None
    capability: str
    provider: str | None
    model: str | None
    credential_fingerprint: str | None
    epoch: int | str | None
    arguments: str
    count: int
    idempotency_key: str
