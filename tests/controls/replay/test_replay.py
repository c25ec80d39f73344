import asyncio
import subprocess
import sys
import textwrap
import threading

import pytest

import sayso

pytestmark = pytest.mark.both_stores

ALLOW = 'default = "allow"\n'


def counting(guard, name="pay", **options):
    """A tool that returns how often it has run, and its arguments so far."""
    runs = []

    @guard.tool(name=name, **options)
    def tool(what=None, amount=1):
        runs.append(what)
        return len(runs)

    return tool, runs


def interrupted(guard, **options):
    """A tool whose first call, in the run "r", started and never finished; and the keys that it saw."""
    keys = []

    @guard.tool(**options)
    def pay(order) -> int:
        keys.append(sayso.idempotency_key())
        if len(keys) == 1:
            raise KeyboardInterrupt
        return len(keys)

    with pytest.raises(KeyboardInterrupt), guard.run("r", replay=True):
        pay("A")
    return pay, keys


def test_a_finished_step_is_not_run_asked_about_charged_or_recorded_again(make_guard):
    asked = []
    policy = 'default = "ask"\n[[limit]]\nmatch = "pay"\nper = "global"\ncalls = 3'
    guard = make_guard(policy, approver=lambda request: not asked.append(request))
    pay, runs = counting(guard)
    for _ in range(3):
        with guard.run("r", replay=True):
            assert [pay("A"), pay("A"), pay("B")] == [1, 2, 3]
    assert len(runs) == len(asked) == len(list(guard.store.calls())) == 3


def test_only_the_same_replayable_run_is_served(make_guard):
    guard = make_guard(ALLOW)
    pay, _ = counting(guard)
    for number, (run, replay) in enumerate([("r", True), ("other", True), ("r", False), ("r", False)], 1):
        with guard.run(run, replay=replay):
            assert pay("A") == number


def test_another_tenant_is_never_served(make_guard):
    guard = make_guard(ALLOW)
    look, _ = counting(guard, idempotent=True)
    for tenant, result in [("acme", 1), ("other", 2), ("acme", 1)]:
        with guard.run("r", tenant=tenant, replay=True):
            assert look("A") == result


def test_a_refused_call_is_judged_afresh_even_before_later_steps(make_guard):
    guard = make_guard(ALLOW + '[[rule]]\nmatch = "pay"\nwhen = { amount = { gt = 50 } }\neffect = "ask"')
    pay, runs = counting(guard)
    with guard.run("r", replay=True):
        with pytest.raises(sayso.ApprovalRequired) as held:
            pay("A", 80)
        pay("B")
    guard.store.approve(held.value.id)
    for _ in range(2):
        with guard.run("r", replay=True):
            assert [pay("A", 80), pay("B")] == [2, 1]
    assert runs == ["B", "A"]


def test_a_blocked_output_is_served(make_guard):
    guard, runs = make_guard(ALLOW + '[[check]]\ndetect = ["email"]\non = "output"\naction = "block"'), []
    find = guard.tool(lambda: runs.append(1) or "ann@acme.org", name="find")
    for _ in range(2):
        with guard.run("r", replay=True), pytest.raises(sayso.CheckFailed):
            find()
    assert runs == [1]


def test_calls_within_a_step_and_in_inner_runs_keep_their_places(make_guard):
    guard = make_guard(ALLOW)
    pay, runs = counting(guard)
    outer = guard.tool(lambda: pay("A"), name="outer")
    for more in (False, True):
        with guard.run("r", replay=True):
            assert [outer(), pay("A")] == [1, 2]
            with guard.run(agent="child"), guard.run("r", replay=True):
                assert pay("A") == 3
            with guard.run(agent="child"):
                assert pay("A") == 4
            assert not more or pay("B") == 5
    assert len(runs) == 5


def test_calls_side_by_side_resume_in_any_order(make_guard):
    guard, runs = make_guard(ALLOW), []

    @guard.tool
    async def pay(order):
        runs.append(order)
        return order

    async def main(orders):
        async with guard.run("r", replay=True):
            assert await asyncio.gather(*map(pay, orders)) == list(orders)

    asyncio.run(main("BBC"))
    asyncio.run(main("ACBDB"))
    assert sorted(runs) == list("ABBCD")


@pytest.mark.parametrize(("outcome", "result", "served"), [("done", 7, 7), ("afresh", None, 2)])
def test_a_step_that_never_finished_waits_for_a_person(make_guard, outcome, result, served):
    guard = make_guard(ALLOW)
    pay, keys = interrupted(guard)
    with guard.run("r", replay=True):
        for _ in range(2):
            with pytest.raises(sayso.InDoubt, match="sayso settle") as doubt:
                pay("A")
        (step,) = guard.store.in_doubt()
        assert (step.id, step.run, step.tool, step.args) == (doubt.value.id, "r", "pay", {"order": "A"})
        guard.store.settle(step.id, outcome, result)
        assert pay("A") == served
    with guard.run("r", replay=True):
        assert pay("A") == served
    assert len(keys) == (1 if outcome == "done" else 2) and not guard.store.in_doubt()
    with pytest.raises(sayso.InputError, match="no step"):
        guard.store.settle(step.id, "afresh")


def test_an_idempotent_step_runs_again_with_the_same_key(make_guard):
    guard = make_guard(ALLOW)
    pay, keys = interrupted(guard, idempotent=True)
    assert not guard.store.in_doubt()
    with guard.run("r", replay=True):
        assert [pay("A"), pay("A")] == [2, 3]
    assert keys[0] == keys[1] != keys[2]


def test_a_time_out_leaves_a_step_in_doubt(make_guard):
    guard, go = make_guard(ALLOW), threading.Event()
    pay = guard.tool(lambda: go.wait(30), name="pay", timeout=0.02)
    with guard.run("r", replay=True):
        with pytest.raises(TimeoutError):
            pay()
        with pytest.raises(sayso.InDoubt):
            pay()
    go.set()


def test_a_halt_between_attempts_is_not_served_for_ever(make_guard):
    guard, runs = make_guard(ALLOW), []

    @guard.tool(idempotent=True, retry=sayso.Retry(delay=0))
    def look():
        runs.append(1)
        if len(runs) == 1:
            guard.store.halt()
            raise OSError
        return "found"

    with guard.run("r", replay=True), pytest.raises(sayso.Halted):
        look()
    guard.store.resume()
    with guard.run("r", replay=True):
        assert look() == "found"


@pytest.mark.parametrize(("outcome", "result", "served"), [("done", 7, 7), ("afresh", None, 2)])
def test_a_changed_timestamp_does_not_repeat_a_payment(make_guard, outcome, result, served):
    guard, ids = make_guard(ALLOW), set()
    pay, runs = counting(guard)
    with guard.run("r", replay=True):
        pay("09:00")
    for time in ("09:01", "09:02"):
        with guard.run("r", replay=True), pytest.raises(sayso.InDoubt) as doubt:
            pay(time)
        ids.add(doubt.value.id)
    (step,) = guard.store.in_doubt()
    assert (runs, ids, step.args["what"]) == (["09:00"], {step.id}, "09:02")
    guard.store.settle(step.id, outcome, result)
    with guard.run("r", replay=True):
        assert pay("09:03") == served
        assert pay("another") == len(runs)
        assert pay("09:00") == 1
    with guard.run("r", replay=True), pytest.raises(sayso.InDoubt):
        pay("09:04")


def test_the_doubt_ends_when_the_recorded_call_is_made_after_all(make_guard):
    guard = make_guard(ALLOW)
    pay, _ = counting(guard)
    with guard.run("r", replay=True):
        pay("A")
    with guard.run("r", replay=True):
        with pytest.raises(sayso.InDoubt):
            pay("B")
        assert [pay("A"), pay("B")] == [1, 2]
    assert not guard.store.in_doubt()


def test_settling_from_the_command_line(make_guard, cli):
    guard = make_guard(ALLOW)
    pay, keys = interrupted(guard)
    (step,) = guard.store.in_doubt()
    assert step.id in cli("settle").stdout and f'"id":"{step.id}"' in cli("settle", "--json").stdout
    for bad in ([step.id], ["--afresh"], ["ffff", "--afresh"], [step.id, "--result", "sent"]):
        assert cli("settle", *bad).returncode == 2
    assert cli("settle", step.id, "--failed", "--reason", "card declined").returncode == 0
    with guard.run("r", replay=True), pytest.raises(sayso.Denied, match="card declined"):
        pay("A")
    assert len(keys) == 1 and guard.store.verify()


def test_streams_are_served_with_their_end(make_guard):
    guard, runs = make_guard(ALLOW), []

    @guard.tool
    def numbers():
        runs.append(1)
        yield (1, 2)
        return "end"

    @guard.tool
    async def broken():
        runs.append(2)
        yield b"a"
        raise KeyError("b")

    async def drain():
        stream = broken()
        assert await anext(stream) == b"a"
        await anext(stream)

    for _ in range(2):
        with guard.run("r", replay=True):
            stream = numbers()
            assert next(stream) == (1, 2)
            with pytest.raises(StopIteration, match="end"):
                next(stream)
            with pytest.raises(KeyError, match="b"):
                asyncio.run(drain())
    assert runs == [1, 2]


def test_a_stream_closed_early_is_served_only_that_far(make_guard):
    guard, runs = make_guard(ALLOW), []

    @guard.tool
    def letters():
        runs.append(1)
        yield from "abc"

    for _ in range(2):
        with guard.run("r", replay=True):
            stream = letters()
            assert next(stream) == "a"
            stream.close()
    with guard.run("r", replay=True), pytest.raises(sayso.InDoubt, match="closed early"):
        list(letters())
    assert runs == [1]


def test_a_run_is_held_until_its_last_call_ends(make_guard):
    guard = make_guard(ALLOW)

    async def main():
        started, go = asyncio.Event(), asyncio.Event()

        @guard.tool
        async def slow():
            started.set()
            await go.wait()

        async with guard.run("r", replay=True):
            task = asyncio.create_task(slow())
            await started.wait()
        assert guard.store.in_doubt() == []
        with pytest.raises(sayso.Denied, match="held by another"):
            async with guard.run("r", replay=True):
                pass
        go.set()
        await task
        async with guard.run("r", replay=True):
            await slow()

    asyncio.run(main())
    assert len(list(guard.store.calls())) == 1


def test_a_killed_holder_frees_its_run(make_guard, store_url, tmp_path):
    guard = make_guard(ALLOW)
    pay, runs = counting(guard)
    script = """
        import os, sys, sayso, sayso._store.leases
        sayso._store.leases.TERM = 1
        guard = sayso.Guard(*sys.argv[1:])

        @guard.tool
        def pay(what=None, amount=1):
            os.fork()  # A child that lives on must not keep the run.
            os.write(1, b"started\\n")
            sys.stdin.read()
            os._exit(0)

        with guard.run("r", replay=True):
            pay("A")
    """
    command = [sys.executable, "-c", textwrap.dedent(script), tmp_path / "project" / "sayso.toml", store_url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == holder.stdout.readline() == b"started\n"
        with pytest.raises(sayso.Denied, match="held by another"), guard.run("r", replay=True):
            pass
        assert guard.store.in_doubt() == []
        holder.kill()
        holder.wait()
        threading.Event().wait(1.1 if "://" in store_url else 0)
        assert len(guard.store.in_doubt()) == 1
        with guard.run("r", replay=True), pytest.raises(sayso.InDoubt):
            pay("A")
    assert runs == []


def test_a_holder_whose_hold_has_lapsed_starts_no_step(make_guard):
    first, second = make_guard(ALLOW), make_guard(ALLOW)
    pay, runs = counting(first)
    with first.run("r", replay=True) as run:
        run._run.journal.release()
        with second.run("r", replay=True), pytest.raises(sayso.Denied, match="taken over"):
            pay("A")
    assert runs == []


def test_only_a_start_that_may_not_be_repeated_waits_for_the_disk(make_guard, monkeypatch):
    guard, durable = make_guard(ALLOW), []
    write = guard.store._database.write
    (pay, _), (look, _) = counting(guard), counting(guard, "look", idempotent=True)

    def spy(work, *args, **options):
        durable.append(options.get("durable", False))
        return write(work, *args, **options)

    with guard.run("r", replay=True), monkeypatch.context() as patch:
        patch.setattr(guard.store._database, "write", spy)
        pay(), look()
    assert durable == [True, False, False, False]


def test_an_argument_that_is_not_data_is_refused(make_guard):
    guard = make_guard(ALLOW)
    pay, _ = counting(guard)
    with guard.run("r", replay=True), pytest.raises(sayso.Denied, match="context="):
        pay(object())
