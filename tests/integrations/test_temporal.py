import asyncio
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import servers
from temporalio.client import Client

from sayso import Store

POLICY = """
default = "allow"
[[rule]]
match = "pay"
when = { "order.amount" = { gt = 50 } }
effect = "ask"
[[rule]]
match = "pay"
when = { "order.amount" = { gt = 500 } }
effect = "deny"
[[limit]]
match = "rationed"
per = "session"
rate = "1/2s"
[[limit]]
match = "patient"
per = "session"
rate = "1/3s"
wait = "30s"
[[limit]]
match = ["pay", "store_copy"]
per = "session"
calls = 1
sum = { "order.amount" = 80 }
"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    if not shutil.which("temporal"):
        yield None
        return
    port, home = servers.free_port(), str(tmp_path_factory.mktemp("temporal"))
    command = [
        shutil.which("temporal"),
        "server",
        "start-dev",
        "--headless",
        "--ip",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    server = subprocess.Popen(
        command, env={"HOME": home}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    yield f"127.0.0.1:{port}"
    server.kill()
    server.wait()


class Fleet:
    """One worker with one slot, replaced whenever it dies."""

    def __init__(self, address, policy, store_url, folder):
        self.address, self.queue, self.folder = address, os.urandom(4).hex(), folder
        self.store, self.worker, self.deaths = Store(store_url), None, 0
        script = Path(__file__).with_name("temporal_worker.py")
        self.command = [sys.executable, script, address, self.queue, policy, store_url, folder]

    async def until(self, condition):
        deadline = time.monotonic() + 90
        while not (found := condition()):
            assert time.monotonic() < deadline
            if self.worker is None or self.worker.poll() is not None:
                self.deaths += self.worker is not None
                self.worker = subprocess.Popen(self.command)
            await asyncio.sleep(0.05)
        return found

    async def start(self, tool, name, amount=10):
        for _ in range(300):
            try:
                client = await Client.connect(self.address)
                handle = await client.start_workflow(
                    "Job", args=[tool, name, amount], id=f"{self.queue}-{name}", task_queue=self.queue
                )
            except Exception:
                await asyncio.sleep(0.2)
            else:
                return asyncio.create_task(handle.result())
        raise AssertionError("Temporal did not start")

    async def result(self, job):
        await self.until(job.done)
        return job.result()

    def effects(self):
        return (self.folder / "effects").read_text().split()


@pytest.fixture
def fleet(address, missing, write_policy, postgres_url, tmp_path):
    if address is None:
        missing("Temporal's command line")
    fleet = Fleet(address, write_policy(POLICY), postgres_url, tmp_path)
    yield fleet
    fleet.worker.kill()
    fleet.worker.wait()
    assert fleet.store.verify().ok


def test_a_wait_frees_the_worker_and_retries_neither_ask_nor_charge_again(fleet):
    async def main():
        held = await fleet.start("pay", "flaky", 80)
        (request,) = await fleet.until(fleet.store.pending)
        assert await fleet.result(await fleet.start("pay", "small")) == "done small"
        assert await fleet.result(await fleet.start("pay", "huge", 900)) == "Denied, NON_RETRYABLE_FAILURE"
        fleet.store.approve(request.id)
        assert await fleet.result(held) == "done flaky"

    asyncio.run(main())
    assert fleet.effects() == ["small", "flaky", "flaky", "flaky"] and not fleet.store.pending()
    assert [call.status for call in fleet.store.calls(effect="ask")][-1] == "ok"


def test_a_worker_killed_after_the_effect_is_replaced_and_repeats_nothing(fleet):
    async def main():
        return await fleet.result(await fleet.start("pay", "killed-after"))

    assert asyncio.run(main()) == "done killed-after"
    assert (fleet.effects(), fleet.deaths) == (["killed-after"], 1)


def test_a_worker_killed_during_the_effect_leaves_it_to_a_person(fleet):
    async def main():
        job = await fleet.start("pay", "killed-during")
        await fleet.until(lambda: any("InDoubt" in (call.error or "") for call in fleet.store.calls()))
        (step,) = await fleet.until(fleet.store.in_doubt)
        fleet.store.settle(step.id, "done", result={"name": "by hand", "amount": 10})
        return await fleet.result(job)

    assert asyncio.run(main()) == "done by hand"
    assert fleet.effects() == ["killed-during"]


def test_an_idempotent_activity_runs_again_uncharged(fleet):
    async def main():
        return await fleet.result(await fleet.start("store_copy", "killed-during"))

    assert asyncio.run(main()) == "done killed-during"
    assert fleet.effects() == ["killed-during"] * 2


def test_an_activity_that_uses_an_earlier_ones_id_is_a_call_of_its_own(fleet):
    async def main():
        return await fleet.result(await fleet.start("pay", "twice"))

    assert asyncio.run(main()) == "BudgetExceeded, NON_RETRYABLE_FAILURE"
    assert fleet.effects() == ["twice"]


def test_a_rate_limited_activity_is_tried_again_once_the_rate_allows(fleet):
    async def main():
        return await fleet.result(await fleet.start("rationed", "call"))

    assert asyncio.run(main()) == "done call"
    statuses = [call.status for call in fleet.store.calls()]
    assert statuses == ["ok", "refused", "ok"] and fleet.effects() == ["call"] * 2


def test_a_wait_for_a_rate_sends_heartbeats_and_never_outlasts_its_attempt(fleet):
    async def main():
        return [await fleet.result(await fleet.start("patient", name)) for name in ("beating", "hurried")]

    beating, hurried = asyncio.run(main())
    assert beating == "done beating@1" and hurried != "done hurried@1"
    assert fleet.effects() == ["beating@1", "beating@1", "hurried@1", hurried.removeprefix("done ")]
    assert "TooLate" in str([call.error for call in fleet.store.calls()])


def test_an_activity_that_completes_later_stays_open(fleet):
    async def main():
        job = await fleet.start("hand_off", "later")
        await fleet.until((fleet.folder / "effects").exists)
        # The worker has one slot, so it is done with the first activity once it has run another.
        await fleet.result(await fleet.start("pay", "next"))
        token = bytes.fromhex((fleet.folder / "token").read_text())
        client = await Client.connect(fleet.address)
        await client.get_async_activity_handle(task_token=token).complete({"name": "by mail"})
        return await fleet.result(job)

    assert asyncio.run(main()) == "done by mail"
    assert [call.status for call in fleet.store.calls()] == ["open", "ok"] and fleet.store.in_doubt() == []
