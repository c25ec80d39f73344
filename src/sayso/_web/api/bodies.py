"""The JSON bodies of the API. These are public: a field may be added, but never removed."""

from __future__ import annotations

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from sayso._api import records
from sayso._model.errors import InputError
from sayso._model.values import readable

T = TypeVar("T", bound=Struct)

LONGEST_WAIT = 3600
Effect = Literal["allow", "ask", "deny"]
Time = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]


class Begin(Struct, forbid_unknown_fields=True):
    """A call that is about to run. Its agent, user, roles and tenant are the token's."""

    tool: str
    args: dict[str, Any] = {}
    session: str | None = None
    run: str | None = None
    cwd: Annotated[str | None, Meta(description="Where relative paths start: the policy's folder.")] = None
    wait: Annotated[float, Meta(ge=0, le=LONGEST_WAIT, description="Seconds to wait for approval.")] = 0


class Admitted(Struct):
    """The call may run, once. Finish it by its `id`."""

    id: str
    approver: str | None


class Finish(Struct, forbid_unknown_fields=True):
    """How a call ended: with a `result`, or with an `error`."""

    args: Annotated[dict[str, Any], Meta(description="As they were begun; the store has no exact copy.")] = {}
    result: Any = None
    error: str | None = None
    seconds: Annotated[float, Meta(ge=0, le=1e9)] | None = None


class Finished(Struct):
    """What the model may be shown, after the policy's checks."""

    result: Any
    error: str | None


class Approve(Struct, forbid_unknown_fields=True):
    """With `always`, later calls are covered too: the same ones, or all like `pattern`."""

    always: Literal["session", "forever"] | None = None
    pattern: str | None = None
    up_to: Annotated[
        dict[str, int | float | str] | Literal["any"] | None,
        Meta(description="The most for each argument. By default a pattern covers no more than this call."),
    ] = None


class Reject(Struct, forbid_unknown_fields=True):
    """The agent is given the reason."""

    reason: str = ""


class Part(Struct):
    """A simple command, a file or an address within a call."""

    text: str
    effect: Effect
    reason: str


class Answer(Struct):
    by: str
    reason: str
    time: Time


class Request(Struct):
    """A call that waits, or waited, for a person. Secrets in its arguments are masked."""

    id: str
    status: Literal["pending", "approved", "rejected", "used", "expired"]
    time: Time
    expires: Time
    tool: str
    args: dict[str, Any]
    cwd: str | None
    reason: str
    parts: list[Part]
    always: Annotated[bool, Meta(description="Whether it may be approved for more than this once.")]
    run: str | None
    session: str | None
    agent: str | None
    user: str | None
    tenant: str | None
    answer: Answer | None


class Requests(Struct):
    requests: list[Request]


class Call(Struct):
    """A call as the record has it."""

    id: str
    time: Time
    tool: str
    args: dict[str, Any]
    effect: Effect
    status: str
    reason: str
    approver: str | None
    result: Any
    error: str | None
    seconds: float | None
    run: str | None
    session: str | None
    agent: str | None
    user: str | None
    tenant: str | None


class Calls(Struct):
    """A page may be short, or empty, and not the last. Go on until `before` is null."""

    calls: list[Call]
    before: int | None


class _LimitChange(Struct, forbid_unknown_fields=True, kw_only=True):
    holder: Annotated[str | None, Meta(description="A tenant, user or the like; none if global.")] = None
    unit: Annotated[str | None, Meta(description="Which amount, if the limit has several.")] = None
    reason: str = ""


class SetLimit(_LimitChange):
    """An amount is a number, or one as text. null puts the holder back on the policy's, with no credit."""

    amount: int | float | str | None


class CreditLimit(_LimitChange):
    """An amount is a number, or one as text."""

    amount: int | float | str


class LimitUsage(Struct):
    """Where a limit stands for one holder, its `key`. Amounts are exact, as text."""

    limit: str
    unit: str
    window: str | None
    scope: str
    key: str | None
    used: str
    amount: Annotated[str, Meta(description="What this holder may use, credit included.")]
    policy_amount: str
    credit: str


class Health(Struct):
    ok: bool


class Error(Struct):
    """`error` is a code for programs. For a refused call, `message` is fit to hand to the model."""

    error: str
    message: str
    request: Annotated[str, Meta(description="For approval_required: the request's id.")] = ""
    retry_after: Annotated[float, Meta(description="For rate_limited: seconds until the next call.")] = 0


def read(data: dict[str, Any], shape: type[T]) -> T:
    try:
        return msgspec.convert(data, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"the body is malformed: {str(error)[:200]}") from None


def _public(report: Any, shape: type[T]) -> T:
    return msgspec.convert({name: readable(getattr(report, name)) for name in shape.__struct_fields__}, shape)


def request(found: records.Request) -> Request:
    return _public(found, Request)


def limit_usage(found: records.LimitUsage) -> LimitUsage:
    return _public(found, LimitUsage)


def call(found: records.RecordedCall) -> Call:
    return _public(found, Call)
