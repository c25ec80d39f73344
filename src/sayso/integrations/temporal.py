"""Guarding Temporal activities: `Worker(..., interceptors=[GuardInterceptor(guard)])`.

Each activity is a replayable run of one step, so that all of Temporal's attempts at it are that step.
"""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
import math
import time
from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from sayso._api.guard import Guard
from sayso._api.run import names
from sayso._api.wrap import Parameters
from sayso._gateway import GoesOnElsewhere, Options, Tool, TooLate
from sayso._gateway.event_loop import ASYNC
from sayso._model.call import Call
from sayso._model.errors import ApprovalRequired, InDoubt, RateLimited, Refused, StoreError

__all__ = ["GuardInterceptor"]

_LONGEST_DELAY = 30
#: The share of an attempt's time after which its activity may no longer start.
_LATEST_START = 0.9


class GuardInterceptor(Interceptor):
    """Judges every activity as the tool of its name.

    idempotent  The activities that may run again after a worker died during them.
    scope       A function of the activity's `Info` and its arguments, which returns arguments for
                `guard.run`, such as `{"tenant": ...}`. By default the session is the workflow's id.
    """

    def __init__(
        self,
        guard: Guard,
        *,
        idempotent: Collection[str] = (),
        scope: Callable[[activity.Info, Mapping[str, Any]], Mapping[str, Any]] | None = None,
    ) -> None:
        self._guard, self._scope = guard, scope
        self._idempotent = names(idempotent, "idempotent")

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self)

    async def _run(self, input: ExecuteActivityInput, next: ActivityInboundInterceptor, wait: _Wait) -> Any:
        info, signature = activity.info(), inspect.signature(input.fn)

        async def forward(*args: Any, **kwargs: Any) -> Any:
            wait.end()
            judged = dataclasses.replace(input, args=signature.bind(*args, **kwargs).args)
            try:
                return await next.execute_activity(judged)
            except activity._CompleteAsyncError:
                raise GoesOnElsewhere from None

        forward.__signature__ = signature  # type: ignore[attr-defined]
        args, invoke = Parameters(forward, ()).split(tuple(input.args), {})
        idempotent = info.activity_type in self._idempotent
        tool = Tool("coroutine", idempotent=idempotent, retried_outside=True, function=input.fn)
        scope = {"session": info.workflow_id, **(self._scope(info, args) if self._scope else {})}
        context = self._guard.run(_run_id(info), replay=True, **scope)
        try:
            await context.__aenter__()
        except (Refused, StoreError) as error:
            # An earlier attempt still has the step, or the store is away.
            raise _later(error) from None
        try:
            call = Call(info.activity_type, args, context.scope)
            # Nobody watches a worker's terminal.
            guarded = self._guard._gateway.submit(
                call,
                tool,
                invoke,
                run=context._run,
                io=ASYNC,
                options=Options(terminal=False, too_late=wait.is_too_late),
            )
            return (await guarded.run()).unwrap()
        except (ApprovalRequired, InDoubt) as error:
            raise _later(error, error.id) from None
        except GoesOnElsewhere:
            activity.raise_complete_async()
        except RateLimited as error:
            raise _later(error, seconds=error.retry_after) from None
        except Refused as error:
            if isinstance(error, TooLate) or isinstance(error.__cause__, StoreError):
                raise _later(error) from None
            raise ApplicationError(str(error), type=type(error).__name__, non_retryable=True) from None
        finally:
            await context.__aexit__()


def _run_id(info: activity.Info) -> str:
    """The same for every attempt at an activity, and for no other activity."""
    id = f"temporal/{info.workflow_run_id or info.activity_run_id}/{info.activity_id}"
    # A workflow may use an id again once its activity has ended. A local activity has no lasting time:
    # it is scheduled anew when its worker is replaced.
    if info.workflow_run_id and not info.is_local:
        return f"{id}/{info.scheduled_time.timestamp():.3f}"
    return id


def _later(error: Exception, *details: str, seconds: float | None = None) -> ApplicationError:
    """An error that frees the worker, and has Temporal try again later."""
    return ApplicationError(
        str(error),
        *details,
        type=type(error).__name__,
        next_retry_delay=timedelta(seconds=seconds or min(activity.info().attempt, _LONGEST_DELAY)),
        category=ApplicationErrorCategory.BENIGN,
    )


class _Wait:
    """The time before an activity starts, in which sayso may wait for a rate, an approver or the store."""

    def __init__(self, info: activity.Info) -> None:
        seconds = info.start_to_close_timeout.total_seconds() if info.start_to_close_timeout else math.inf
        if info.schedule_to_close_timeout:
            # Both of these times are the server's, so the worker's clock plays no part.
            left = info.schedule_to_close_timeout - (info.started_time - info.scheduled_time)
            seconds = min(seconds, left.total_seconds())
        self._deadline = time.monotonic() + seconds * _LATEST_START
        self._beating = asyncio.create_task(self._beat(info))

    async def _beat(self, info: activity.Info) -> None:
        interval = info.heartbeat_timeout.total_seconds() / 4 if info.heartbeat_timeout else math.inf
        while not activity.is_cancelled():
            await asyncio.sleep(min(interval, 0.25))
            if info.heartbeat_timeout and not info.is_local:
                # A heartbeat replaces the details that an earlier attempt left for this one.
                activity.heartbeat(*info.heartbeat_details)
        # Temporal doesn't cancel the task of a sync activity.
        self._deadline = -math.inf

    def is_too_late(self) -> bool:
        return time.monotonic() > self._deadline

    def end(self) -> None:
        """From here on, heartbeats are the activity's own business."""
        self._beating.cancel()


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, outer: GuardInterceptor) -> None:
        super().__init__(next)
        self._outer = outer

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        wait = _Wait(activity.info())
        try:
            return await self._outer._run(input, self.next, wait)
        finally:
            wait.end()
