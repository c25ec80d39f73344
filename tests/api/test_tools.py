import asyncio
import dataclasses
import datetime
import decimal
import inspect
import pickle
import time
from pathlib import Path

import pydantic
import pytest

import sayso
from sayso import ApprovalRequired, Denied, InputError

ALL = 'default = "allow"\ndeny = ["never*"]'


def outcomes(guard):
    return [(call.tool, call.effect, call.status) for call in guard.store.calls()]


def test_an_allowed_call_runs_and_is_recorded_with_its_scope(make_guard):
    guard = make_guard('allow = ["add"]')

    @guard.tool
    def add(a: int, b: int = 2) -> int:
        """Adds."""
        return a + b

    with guard.run("r1", session="s1", agent="calc", user="u7", tenant="acme", roles=["staff"]):
        assert add(1) == 3
    (call,) = guard.store.calls()
    assert (call.args, call.result, call.effect, call.status) == ({"a": 1, "b": 2}, 3, "allow", "ok")
    assert (call.run, call.session, call.agent, call.user, call.tenant) == ("r1", "s1", "calc", "u7", "acme")
    assert call.rule["pattern"] == "add" and call.rule["origin"].endswith("sayso.toml:1")
    assert call.roles == ["staff"] and call.seconds >= 0 and call.policy
    assert (add.__name__, add.__doc__) == ("add", "Adds.")
    assert str(inspect.signature(add)) == "(a: int, b: int = 2) -> int"


def test_a_denied_call_does_not_run_and_keeps_its_arguments(make_guard):
    guard, ran = make_guard(""), []
    with pytest.raises(Denied, match="No rule matches") as refusal:
        guard.tool(lambda what: ran.append(what), name="wipe")("disk")
    assert not ran and refusal.value.decision.effect == "deny"
    assert [(call.args, call.status) for call in guard.store.calls()] == [({"what": "disk"}, "refused")]


def test_decide_runs_and_records_nothing(make_guard):
    guard = make_guard('ask = ["refund"]')
    assert guard.decide("refund", {"amount": 80}).effect == "ask"
    assert not list(guard.store.calls()) and not guard.store.pending()


@pytest.mark.parametrize("error", [ValueError("no"), StopIteration(3), KeyboardInterrupt(), InputError("x")])
def test_a_tools_error_is_raised_as_it_is(make_guard, error):
    guard = make_guard(ALL)

    @guard.tool
    def fail():
        raise error

    with pytest.raises(type(error)) as raised:
        fail()
    assert raised.value is error
    (call,) = guard.store.calls()
    assert call.error.startswith(type(error).__name__) and call.status in ("failed", "cancelled")


def test_every_kind_of_parameter_is_judged_and_passed_on(make_guard):
    guard = make_guard(ALL)

    class Service:
        @guard.tool(context=["link"])
        def send(self, first, /, second=2, *rest, link=None, **extra):
            return self, first, second, rest, link, extra

    service, link = Service(), object()
    assert service.send(1, 5, 6, link=link, colour="red") == (service, 1, 5, (6,), link, {"colour": "red"})
    assert service.send(1) == (service, 1, 2, (), None, {})
    assert next(guard.store.calls()).args == {"first": 1, "second": 5, "rest": [6], "colour": "red"}


def test_an_extra_keyword_cannot_stand_in_for_a_parameter(make_guard):
    guard = make_guard('[[rule]]\nmatch = "pay"\nwhen = { amount = { lte = 5 } }\neffect = "allow"')
    pay = guard.tool(lambda amount, /, **extra: amount, name="pay")
    with pytest.raises(Denied):
        pay(900, amount=1)


def test_rich_values_are_judged_by_their_fields_and_recorded(make_guard):
    guard = make_guard(
        '[[rule]]\nmatch = "book"\nwhen = { "trip.fare.sum" = { lte = 50 } }\neffect = "allow"'
    )

    class Fare(pydantic.BaseModel):
        sum: decimal.Decimal

    @dataclasses.dataclass
    class Trip:
        fare: Fare
        day: datetime.date

    @guard.tool
    def book(trip, ticket, photo):
        return trip

    trip = Trip(Fare(sum="49.99"), datetime.date(2026, 3, 1))
    assert book(trip, Path("a/b.pdf"), b"\xff\x00") is trip
    with pytest.raises(Denied):
        book(Trip(Fare(sum="50.01"), trip.day), Path("x"), b"")
    call = next(guard.store.calls())
    fields = {"fare": {"sum": decimal.Decimal("49.99")}, "day": trip.day}
    assert call.args == {"trip": fields, "ticket": "a/b.pdf", "photo": b"\xff\x00"} and call.result == fields


def test_a_value_that_contains_itself_is_refused_as_an_argument_and_returned_as_a_result(make_guard):
    guard, loop = make_guard(ALL), []
    loop.append(loop)
    with pytest.raises(Denied, match="contains itself"):
        guard.tool(lambda value: 1, name="take")(loop)
    assert guard.tool(lambda: loop, name="give")() is loop
    assert outcomes(guard) == [("take", "deny", "refused"), ("give", "allow", "ok")]


def test_a_generator_keeps_its_protocol_and_the_scope_of_its_call(make_guard):
    guard = make_guard(ALL)

    @guard.tool
    def talk():
        heard = yield "a"
        try:
            yield heard
        except KeyError:
            yield "caught"
        return "end"

    assert inspect.isgeneratorfunction(talk)
    with guard.run(session="s1"):
        stream = talk()
    assert [next(stream), stream.send("b"), stream.throw(KeyError())] == ["a", "b", "caught"]
    with pytest.raises(StopIteration, match="end"):
        next(stream)
    (call,) = guard.store.calls()
    assert (call.session, call.status, call.result) == ("s1", "ok", "abcaught")


def test_an_abandoned_stream_is_closed_and_settled(make_guard):
    guard, closed = make_guard(ALL), []

    @guard.tool
    def endless():
        try:
            while True:
                yield "x"
        finally:
            closed.append("sync")

    @guard.tool
    async def endless_async():
        try:
            while True:
                yield "x"
        finally:
            await asyncio.sleep(0)
            closed.append("async")

    async def take_one():
        stream = endless_async()
        await anext(stream)
        await stream.aclose()

    next(endless())
    asyncio.run(take_one())
    assert inspect.isasyncgenfunction(endless_async) and closed == ["sync", "async"]
    assert [call.status for call in guard.store.calls()] == ["cancelled", "cancelled"]


def test_a_denied_stream_never_starts(make_guard):
    guard = make_guard(ALL)

    @guard.tool
    async def never_stream():
        raise AssertionError
        yield

    async def read():
        return [item async for item in never_stream()]

    with pytest.raises(Denied):
        asyncio.run(read())


def test_tasks_keep_their_own_runs(make_guard):
    guard = make_guard(ALL)

    @guard.tool
    async def echo(name):
        await asyncio.sleep(0.001)
        return name

    async def one(name):
        async with guard.run(user=name):
            return await echo(name)

    async def many():
        return await asyncio.gather(*(one(f"u{n}") for n in range(20)))

    assert inspect.iscoroutinefunction(echo) and len(set(asyncio.run(many()))) == 20
    assert [call.user == call.result for call in guard.store.calls()] == [True] * 20


def test_a_call_that_is_cancelled_at_any_moment_is_not_left_open(make_guard):
    guard = make_guard(ALL)

    @guard.tool
    async def slow():
        await asyncio.sleep(60)

    async def main():
        for delay in range(30):
            task = asyncio.create_task(slow())
            await asyncio.sleep(delay / 5000)
            while not task.done():
                task.cancel()
                await asyncio.sleep(0)
            assert task.cancelled()

    asyncio.run(main())
    assert "cancelled" in {call.status for call in guard.store.calls()}
    assert not list(guard.store.calls(open=True))


def test_a_slow_rule_does_not_block_the_loop(make_guard):
    released = []

    def slow_rule(call):
        deadline = time.monotonic() + 20
        while not released and time.monotonic() < deadline:
            time.sleep(0.005)
        return "allow" if released else "deny"

    guard = make_guard("", rules=[slow_rule])

    @guard.tool
    async def work():
        return "ran"

    async def main():
        task = asyncio.create_task(work())
        await asyncio.sleep(0.02)
        released.append(True)
        return await task

    assert asyncio.run(main()) == "ran"


def test_a_nested_run_inherits_its_scope_but_not_another_users_roles(make_guard):
    guard = make_guard("")
    with guard.run(session="s", user="a", roles=["admin"], allow=["x"]):
        assert guard.decide("x").effect == "allow"
        with guard.run(agent="sub") as inner:
            assert (inner.scope.session, inner.scope.roles) == ("s", ("admin",))
            assert guard.decide("x").effect == "deny"
        with guard.run(user="b") as inner:
            assert inner.scope.roles == ()


@pytest.mark.parametrize(
    "options", [{"user": ""}, {"session": "a\nb"}, {"roles": "admin"}, {"allow": ["shell("]}]
)
def test_a_malformed_scope_is_refused(make_guard, options):
    with pytest.raises(InputError):
        make_guard("").run(**options)


def test_refusals_pickle_with_their_fields(make_guard):
    guard = make_guard('ask = ["a"]')
    for name, kind in (("a", ApprovalRequired), ("b", Denied)):
        with pytest.raises(kind) as raised:
            guard.tool(lambda: None, name=name)()
        copy = pickle.loads(pickle.dumps(raised.value))
        assert (type(copy), str(copy), vars(copy)) == (kind, str(raised.value), vars(raised.value))


def test_every_public_name_resolves():
    assert all(getattr(sayso, name) for name in sayso.__all__) and "Guard" in dir(sayso)


@pytest.mark.parametrize("arguments", [(None,), (len, {}), ("pay", [1]), ("pay", '{"amount": 1}')])
def test_decide_names_a_malformed_question(make_guard, arguments):
    from sayso import InputError

    with pytest.raises(InputError):
        make_guard(ALL).decide(*arguments)


def test_class_and_static_methods_stay_what_they_are(make_guard):
    guard = make_guard(ALL)

    class Shop:
        @guard.tool
        @classmethod
        def named(cls, suffix):
            return cls.__name__ + suffix

        @guard.tool
        @staticmethod
        def double(amount):
            return amount * 2

    assert (Shop().named("!"), Shop.named("?"), Shop().double(2)) == ("Shop!", "Shop?", 4)
    assert [call.args for call in guard.store.calls()] == [{"suffix": "!"}, {"suffix": "?"}, {"amount": 2}]
