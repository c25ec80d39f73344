"""What becomes of a submitted call.

These only say whether the call was let through. An error that comes later, from the tool itself or from a
check on its output, is raised.
"""

from __future__ import annotations

from typing import Any, NamedTuple, NoReturn, TypeAlias

from sayso._model.decision import Decision
from sayso._model.errors import ApprovalRequired, Refused
from sayso._store.requests import Request


class Admitted(NamedTuple):
    """Nothing was in the call's way. If sayso has run its tool, `result` is what the caller may see."""

    result: Any
    id: str
    #: None for a step that was served from the record.
    decision: Decision | None
    #: Who approved the call, if it needed that.
    approver: str | None
    #: Whether the host must still put the call to its user.
    host_asks: bool
    #: Whether the host's own rules decide if it runs.
    left_to_host: bool
    #: For a confined command that a host runs, the words that launch it.
    launch: list[str] | None = None

    def unwrap(self) -> Any:
        return self.result


class Held(NamedTuple):
    """The call needs an approval that has not come yet. Its request stays in the store."""

    error: ApprovalRequired
    request: Request

    def unwrap(self) -> NoReturn:
        raise self.error


class Refusal(NamedTuple):
    """The call was not run, and the record says why."""

    error: Refused

    def unwrap(self) -> NoReturn:
        raise self.error


Outcome: TypeAlias = Admitted | Held | Refusal
