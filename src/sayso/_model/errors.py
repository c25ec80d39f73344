"""Every error that sayso raises."""

from __future__ import annotations

from typing import Any

from sayso._model.decision import Decision


class SaysoError(Exception):
    """The base of all of sayso's errors. They all pickle, with their fields."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).__new__, (type(self), *self.args), self.__dict__


class InputError(SaysoError, ValueError):
    """Something given to sayso is malformed, or past a stated limit."""


class PolicyError(InputError):
    """A policy can't be used. The text starts with the file and line."""


class StoreError(SaysoError):
    """The store can't be read or written."""


class Refused(SaysoError):
    """A call was stopped. The message is written to be shown to the model."""

    #: Whether a host should end the agent's turn, because its other calls would be refused too.
    _ends_turn = False


class Denied(Refused):
    """The policy or a person said no, or the call could not be judged or recorded."""

    decision: Decision | None

    def __init__(self, message: str, decision: Decision | None = None) -> None:
        super().__init__(message)
        self.decision = decision


class ApprovalRequired(Refused):
    """The call waits in the store as request `id`. Make it again once that is approved."""

    id: str

    def __init__(self, message: str, id: str) -> None:
        super().__init__(message)
        self.id = id


class Halted(Refused):
    """The call is covered by a halt, which stops calls until someone resumes them."""

    _ends_turn = True


class BudgetExceeded(Refused):
    """A quota, budget or cap has no room for the call. `key` says whose it is, such as which tenant's."""

    limit: str
    scope: str
    key: str | None

    def __init__(self, message: str, limit: str, scope: str, key: str | None) -> None:
        super().__init__(message)
        self.limit, self.scope, self.key = limit, scope, key


class RateLimited(Refused):
    """Calls come faster than a rate allows. The next can go in `retry_after` seconds."""

    limit: str
    scope: str
    key: str | None
    retry_after: float

    def __init__(self, message: str, limit: str, scope: str, key: str | None, retry_after: float) -> None:
        super().__init__(message)
        self.limit, self.scope, self.key, self.retry_after = limit, scope, key, retry_after


class CheckFailed(Refused):
    """The content check `id` blocked the call's "input", its "output" or its "stream", as `phase` says."""

    id: str
    category: str
    phase: str

    def __init__(self, message: str, id: str, category: str, phase: str) -> None:
        super().__init__(message)
        self.id = id
        self.category = category
        self.phase = phase


class InDoubt(Refused):
    """A step of a replayable run can't be replayed or safely run again until a person settles `id`."""

    id: str

    def __init__(self, message: str, id: str) -> None:
        super().__init__(message)
        self.id = id


class NotAllowed(SaysoError):
    """A person may not decide this request, or it has been decided already."""


class HostFailure(Exception):
    """Carries the error text that a host, such as a coding agent, reports for a tool that it ran."""
