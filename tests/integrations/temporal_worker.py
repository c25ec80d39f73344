"""A guarded worker, run as a process: temporal_worker.py ADDRESS QUEUE POLICY STORE FOLDER."""

import asyncio
import dataclasses
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError
from temporalio.worker import ActivityInboundInterceptor, Interceptor, UnsandboxedWorkflowRunner, Worker

from sayso import Guard
from sayso._store import leases
from sayso.integrations.temporal import GuardInterceptor

ADDRESS, QUEUE, POLICY, STORE, FOLDER = sys.argv[1:]
leases.TERM = 3  # So that the tests wait less for a dead worker.


@dataclasses.dataclass
class Order:
    name: str
    amount: int = 10


def die_once(moment):
    mark = Path(FOLDER, moment)
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), signal.SIGKILL)


def effect(order):
    with open(Path(FOLDER, "effects"), "a") as file:
        file.write(order.name + "\n")
    if order.name == "flaky" and Path(FOLDER, "effects").read_text().count("flaky") < 3:
        raise ConnectionError("the bank is away")
    if order.name == "killed-during":
        die_once(order.name)
    return order


@activity.defn
def pay(order: Order) -> Order:
    return effect(order)


@activity.defn
async def store_copy(order: Order) -> Order:
    return effect(order)


@activity.defn
async def rationed(order: Order) -> Order:
    return effect(order)


@activity.defn
def patient(order: Order) -> Order:
    return effect(dataclasses.replace(order, name=f"{order.name}@{activity.info().attempt}"))


@activity.defn
async def hand_off(order: Order) -> Order:
    Path(FOLDER, "token").write_text(activity.info().task_token.hex())
    effect(order)
    activity.raise_complete_async()


class DieBeforeReporting(Interceptor):
    def intercept_activity(self, next):
        class Inbound(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                result = await next.execute_activity(input)
                if result.name == "killed-after":
                    die_once(result.name)
                return result

        return Inbound(next)


@workflow.defn
class Job:
    @workflow.run
    async def run(self, tool: str, name: str, amount: int) -> str:
        if name == "twice" or tool in ("rationed", "patient"):
            await self.step(tool, name, amount)
        return await self.step(tool, name, amount)

    async def step(self, tool: str, name: str, amount: int) -> str:
        try:
            done = await workflow.execute_activity(
                tool,
                Order(name, amount),
                activity_id="the-same",
                start_to_close_timeout=timedelta(seconds={"hurried": 1, "beating": 30}.get(name, 4)),
                heartbeat_timeout=timedelta(seconds=1) if name == "beating" else None,
                retry_policy=RetryPolicy(initial_interval=timedelta(seconds=0.1), backoff_coefficient=1),
            )
        except ActivityError as error:
            return f"{error.cause.type}, {error.retry_state.name}"
        return f"done {done['name']}"


async def main():
    guarded = GuardInterceptor(Guard(POLICY, STORE), idempotent=["store_copy"])
    await Worker(
        await Client.connect(ADDRESS),
        task_queue=QUEUE,
        workflows=[Job],
        activities=[pay, store_copy, rationed, patient, hand_off],
        interceptors=[DieBeforeReporting(), guarded],
        workflow_runner=UnsandboxedWorkflowRunner(),
        activity_executor=ThreadPoolExecutor(1),
        max_concurrent_activities=1,
        max_cached_workflows=0,
    ).run()


asyncio.run(main())
