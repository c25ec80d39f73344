"""The error with which the console refuses a request."""

from __future__ import annotations

from typing import Any

from sayso._model.errors import InputError, NotAllowed, SaysoError


class Problem(Exception):
    """`code` is for programs and `message` for people. `more` holds further fields of the JSON answer."""

    def __init__(self, status: int, code: str, message: str, **more: Any) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.more = status, code, message, more


def not_found(what: str) -> Problem:
    """A 404. It is the same for another tenant's things, so that it reveals nothing about them."""
    return Problem(404, "not_found", f"there is no such {what}")


def forbidden(message: str) -> Problem:
    return Problem(403, "forbidden", message)


def problem_of(error: SaysoError) -> Problem:
    if isinstance(error, InputError):
        return Problem(400, "bad_request", str(error))
    if isinstance(error, NotAllowed):
        return forbidden(str(error))
    return Problem(503, "unavailable", str(error))
