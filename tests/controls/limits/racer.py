"""One process of a race: threads and tasks that call a tool as often as they can."""

import asyncio
import contextlib
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

from sayso import BudgetExceeded, Guard, RateLimited

guard = Guard(*sys.argv[1:3])
TOOLS = ("quota", "sum", "rate", "model")
ran = []


def work(name):
    ran.append(name)
    return {"usage": {"input_tokens": 0, "output_tokens": 10}}


def in_a_thread(_):
    for name in TOOLS * 4:
        with contextlib.suppress(BudgetExceeded, RateLimited):
            guard.tool(lambda amount, max_tokens, name=name: work(name), name=name)(0.1, 10)


async def in_a_task():
    for name in TOOLS * 4:

        async def tool(amount, max_tokens, name=name):
            await asyncio.sleep(0)
            return work(name)

        with contextlib.suppress(BudgetExceeded, RateLimited):
            await guard.tool(tool, name=name)(0.1, 10)


async def tasks():
    await asyncio.gather(*(in_a_task() for _ in range(3)))


if sys.argv[3:] == ["die"]:
    guard.tool(lambda max_tokens: os.kill(os.getpid(), signal.SIGKILL), name="model")(70)
print("ready", flush=True)
sys.stdin.read()
with ThreadPoolExecutor(3) as threads:
    results = threads.map(in_a_thread, range(3))
    asyncio.run(tasks())
    list(results)
print(*ran)
