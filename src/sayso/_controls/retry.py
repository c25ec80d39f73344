"""Trying a tool again. The attempts are one call in the record, and each is admitted on its own."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from sayso._call.state import Rejudge, own_error
from sayso._controls import entries, halt
from sayso._controls.decide import judge
from sayso._controls.limits import running
from sayso._model.amounts import whole_number
from sayso._model.decision import STRICTNESS
from sayso._model.digest import digest
from sayso._model.errors import ApprovalRequired, Denied, InputError, RateLimited, Refused, StoreError
from sayso._model.text import warn
from sayso._model.value import Value
from sayso._store import record
from sayso._text.jsontext import canonical

if TYPE_CHECKING:
    from sayso._call.state import Flight, Next, Step
    from sayso._store.database import Transaction


class Retry(Value):
    """How a tool is tried again, for `@guard.tool(retry=...)`.

    retries    Attempts after the first.
    delay      Seconds before the first retry. Each later wait is `factor` times longer, up to `max_delay`.
    jitter     Whether each wait is cut to between half and all of that.
    never      Classes of errors that are the tool's answer, not a fault.
    when       A function of the error: True retries, False doesn't, and None leaves it to the rules above.
    insist     Retry a tool that is not idempotent, though its effect may then happen twice.
    """

    retries: int
    delay: float
    factor: float
    max_delay: float
    jitter: bool
    never: tuple[type[Exception], ...]
    when: Callable[[Exception], bool | None] | None
    insist: bool

    def __init__(
        self,
        retries: int = 2,
        *,
        delay: float = 0.1,
        factor: float = 2,
        max_delay: float = 30,
        jitter: bool = True,
        never: type[Exception] | Iterable[type[Exception]] = (),
        when: Callable[[Exception], bool | None] | None = None,
        insist: bool = False,
    ) -> None:
        whole_number(retries, "retries")
        for name, number, least in (("delay", delay, 0), ("factor", factor, 1), ("max_delay", max_delay, 0)):
            if not _is_number(number) or number < least:
                raise InputError(f"{name} is a finite number, {least} or more, not {number!r}")
        classes = tuple(never) if isinstance(never, Iterable) else (never,)
        if not all(isinstance(it, type) and issubclass(it, BaseException) for it in classes):
            raise InputError(f"never is a list of error classes, not {never!r}")
        if when is not None and (isinstance(when, type) or not callable(when)):
            raise InputError(f"when is a function of the error, not {when!r}")
        self.__dict__.update(retries=retries, delay=delay, factor=factor, max_delay=max_delay)
        self.__dict__.update(jitter=jitter, never=classes, when=when, insist=insist)


def idempotency_key() -> str:
    """From inside a guarded tool: a key for this call, the same in each attempt and after a resume."""
    flight = running.get()
    if flight is None:
        raise InputError("idempotency_key is for a guarded tool's own code, and none is running here")
    return flight.idempotency_key


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < math.inf


def checked_timeout(seconds: float | None) -> float | None:
    if seconds is not None and (not _is_number(seconds) or seconds <= 0):
        raise InputError(f"timeout is a number of seconds above 0, not {seconds!r}")
    return seconds


def checked_retry(given: bool | int | Retry | None, idempotent: bool, tool: str) -> Retry | None:
    if not isinstance(idempotent, bool):
        raise InputError(f"idempotent is True or False, not {idempotent!r}")
    if given is None:
        return None
    if not isinstance(given, int | Retry):
        raise InputError(f"retry is True, a number of retries or a sayso.Retry, not {given!r}")
    retry = given if isinstance(given, Retry) else Retry() if given is True else Retry(int(given))
    if retry.retries and not (idempotent or retry.insist):
        warn(f"{tool} won't be retried; declare it idempotent=True, or give retry=Retry(insist=True)")
        return None
    return retry if retry.retries else None


def wait_before(retry: Retry, run: str | None, step: str, attempt: int) -> float:
    """The seconds to wait once attempt number `attempt`, from 1, has failed."""
    try:
        whole = min(retry.delay * float(retry.factor) ** (attempt - 1), retry.max_delay)
    except OverflowError:
        whole = retry.max_delay if retry.delay else 0
    share = int(digest(canonical([run, step, attempt]))[:12], 16) / 16**12
    return whole * (1 + share) / 2 if retry.jitter else whole


async def _is_worth_retrying(flight: Flight, retry: Retry, error: Exception) -> bool:
    if isinstance(error, ApprovalRequired):
        return False
    if retry.when is not None:
        try:
            answer = await flight.io.call(retry.when, error)
        except Exception as fault:
            warn(f"{flight.call.tool} is not retried, since `when` raised {type(fault).__name__}")
            return False
        if answer is not None:
            return bool(answer)
    return not isinstance(error, (Refused, *retry.never)) and getattr(error, "retryable", True) is not False


async def attempts(flight: Flight, next: Next, retry: Retry, readmission: tuple[Step, ...]) -> Any:
    delivered, attempt = False, 1
    if flight.tool.streams:
        deliver = flight.emit

    async def emit(item: Any) -> Any:
        nonlocal delivered
        delivered = True
        return await deliver(item)

    call, invoke = flight.call, flight.tool.invoke
    while True:
        # The stages within may have wrapped or replaced these for the last attempt.
        flight.call, flight.tool.invoke = call, invoke
        if flight.tool.streams:
            flight.emit = emit
        try:
            return await next(flight)
        except Exception as raised:
            error = own_error(raised)
            if delivered or attempt > retry.retries or not await _is_worth_retrying(flight, retry, error):
                raise
            run = flight.step.place.run if flight.step else flight.call.scope.run
            delay = wait_before(retry, run, flight.idempotency_key, attempt)
            attempt += 1
            flight.tell("retry", attempt=attempt, delay=delay, error=error)
            flight.cut_short = True
            await halt.sleep(flight, delay)
            await _admit_again(flight, readmission, attempt, error)
            flight.cut_short = False
            flight.ending["attempts"] = attempt


async def _admit_again(flight: Flight, steps: tuple[Step, ...], attempt: int, error: Exception) -> None:
    entry = {"attempt": attempt, "after": entries.error_text(error)}

    def commit(tx: Transaction) -> None:
        for step in steps:
            step(flight, tx)
        record.append(tx, "attempt", entry, call=flight.id)

    if flight.plan is not None:
        flight.plan.wait_ends = None
    while True:
        await _judge_again(flight)
        try:
            await flight.io.run(flight.database.write, commit, durable=flight.durable)
            return flight.announce()
        except StoreError as fault:
            if not flight.policy.observe:
                raise Denied(
                    f"The call was not tried again, because it can't be recorded: {fault}"
                ) from fault
            return warn(f"{flight.call.tool} is tried again unrecorded, as the policy only observes: {fault}")
        except RateLimited as refusal:
            from sayso._controls.limits.rate import wait

            assert flight.plan is not None
            try:
                await wait(flight, flight.plan, refusal)
            except Rejudge:
                continue
            raise


async def _judge_again(flight: Flight) -> None:
    """An edit applies after a wait. Nobody is asked between two attempts."""
    policy = await flight.io.run(flight.settings.policy, True)
    if policy.digest != flight.policy.digest:
        twin = copy.copy(flight)
        twin.policy = policy
        decision, fault = await judge(twin)
        assert flight.decision is not None
        if STRICTNESS[decision.effect] > STRICTNESS[flight.decision.effect]:
            message = f"The call was not tried again, because the policy has changed. {decision.reason}"
            raise Denied(message, decision) from fault
