import collections
import dataclasses
import datetime
import enum
import json
import subprocess
import sys
import threading
import uuid
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Generic, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

import msgspec
import pydantic
import pytest

import sayso
from sayso._store.sealing import SealError, key_file, seal, unseal

pytestmark = pytest.mark.both_stores

ALLOW = 'default = "allow"\n'
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
T = TypeVar("T")


class Colour(enum.Enum):
    RED = (255, 0, 0)


class Point(NamedTuple):
    x: int
    y: float


@dataclasses.dataclass(frozen=True, slots=True)
class Receipt:
    amount: Decimal
    day: datetime.date
    file: Path
    tags: tuple[str, ...] = ()


class Order(pydantic.BaseModel, extra="allow"):
    cents: int = pydantic.Field(alias="amountInCents")
    receipt: Receipt | None = None
    _note: str = ""

    @pydantic.field_validator("cents")
    @classmethod
    def in_cents(cls, value):
        return value * 100


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Row(msgspec.Struct, frozen=True):
    id: uuid.UUID


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined: {code}")
        self.code, self.lock = code, threading.Lock()


RECEIPT = Receipt(Decimal("1.10"), datetime.date(2026, 3, 1), Path("/r.pdf"), ("a",))
VALUES = [
    [None, True, 2.0, float("inf"), 2**80, "é\ud800\0", b"\xff", bytearray(b"a"), {"$int": 1, "$object": []}],
    [(1, (2,)), {1}, frozenset({(1, 2)}), collections.deque([1]), {2: "b", (1,): "a"}, Point(1, 2.0)],
    [collections.OrderedDict(b=1, a=2), collections.Counter("aab"), collections.defaultdict(list, a=[1])],
    [datetime.datetime(2026, 3, 1, tzinfo=ZoneInfo("Europe/Paris")), datetime.time(1), datetime.timedelta(1)],
    [Colour.RED, {Colour.RED: 1}, PurePosixPath("a"), Row(uuid.UUID(int=1)), RECEIPT],
    [Order(amountInCents=1, receipt=RECEIPT, more=1), Page[Point](items=[(1, 2)])],
    [pydantic.RootModel[list[int]]([1]), pydantic.AnyUrl("https://example.com/a")],
]


def twice(guard, function):
    """What a tool gives when it is run, and when it is served."""
    runs, outcomes = [], []
    tool = guard.tool(lambda: runs.append(1) or function(), name="tool")
    for _ in range(2):
        with guard.run("r", replay=True):
            try:
                outcomes.append(tool())
            except Exception as error:
                outcomes.append(error)
    assert runs == [1]
    return outcomes


def copies(guard):
    return [copy for (copy,) in guard.store._database.read(lambda tx: tx.rows("SELECT copy FROM steps"))]


@pytest.mark.parametrize("values", VALUES)
def test_a_result_is_served_as_it_was(make_guard, values):
    _, served = twice(make_guard(ALLOW), lambda: values)
    assert served == values and repr(served) == repr(values)
    assert list(map(type, served)) == list(map(type, values))


def test_a_result_is_kept_before_its_receiver_can_change_it(make_guard):
    guard = make_guard(ALLOW)
    tool = guard.tool(lambda: [1], name="tool")
    for _ in range(2):
        with guard.run("r", replay=True):
            assert tool().pop() == 1


def test_the_declared_class_is_served_though_it_has_moved_and_grown(make_guard):
    guard = make_guard(ALLOW)
    old = dataclasses.make_dataclass("Slip", ["id"])
    new = dataclasses.make_dataclass("Slip", ["id", ("note", str, "")])
    unfit = dataclasses.make_dataclass("Slip", ["id", "note"])
    old.__module__ = "elsewhere"

    def serve(kind):
        def tool() -> list[kind]:
            return [kind(1)]

        with guard.run("r", replay=True):
            return guard.tool(tool)()

    serve(old)
    with pytest.raises(sayso.InDoubt, match="no longer fits"):
        serve(unfit)
    assert serve(new) == [new(1)] and not guard.store.in_doubt()


@pytest.mark.parametrize(
    "fail",
    [
        lambda: {}["a"],
        lambda: Path("/no/such/file").read_text(),
        lambda: b"\xff".decode(),
        lambda: json.loads("{"),
        lambda: next(iter([])),
        lambda: Order(amountInCents="x"),
        lambda: subprocess.CompletedProcess(["x"], 3).check_returncode(),
        lambda: (_ for _ in ()).throw(Declined(code=51)),
        lambda: (_ for _ in ()).throw(ValueError(object())),
        lambda: (_ for _ in ()).throw(ExceptionGroup("two", [KeyError(1), Declined(code=2)])),
    ],
)
def test_an_error_is_served_with_its_class_text_and_fields(make_guard, fail):
    raised, served = twice(make_guard(ALLOW), fail)
    # Pydantic's is an extension type that only its own code can make.
    assert isinstance(served, ValueError if isinstance(raised, pydantic.ValidationError) else type(raised))
    assert str(served) == str(raised)
    for name in ("code", "errno", "filename", "lineno", "returncode"):
        assert getattr(served, name, None) == getattr(raised, name, None)


@pytest.mark.parametrize(
    ("hint", "given", "served"),
    [
        (Receipt, {"amount": "1.10", "day": "2026-03-01", "file": "/r.pdf", "tags": ["a"]}, RECEIPT),
        (Receipt | None, RECEIPT, RECEIPT),
        (list[Order], [{"amountInCents": 1}], [Order(amountInCents=1)]),
        (int, "seven", None),
    ],
)
def test_a_settled_result_takes_the_declared_type(make_guard, hint, given, served):
    guard = make_guard(ALLOW)

    @guard.tool
    def pay() -> hint:
        raise KeyboardInterrupt

    with guard.run("r", replay=True):
        with pytest.raises(KeyboardInterrupt):
            pay()
        guard.store.settle(guard.store.in_doubt()[0].id, "done", given)
        if served is None:
            with pytest.raises(sayso.InDoubt, match="settled with"):
                pay()
            guard.store.settle(guard.store.in_doubt()[0].id, "done", served := 7)
        assert pay() == served


def test_a_result_that_is_not_data_is_returned_and_then_refuses(make_guard, caplog):
    given, served = twice(make_guard(ALLOW), object)
    assert type(given) is object and isinstance(served, sayso.InDoubt) and "won't replay" in caplog.text


def test_a_changed_copy_is_not_served(make_guard):
    guard = make_guard(ALLOW)
    tool = guard.tool(lambda: 1, name="tool")
    with guard.run("r", replay=True):
        tool()
    guard.store._database.write(lambda tx: tx.run("UPDATE steps SET copy = ?", '{"result":2}'))
    with guard.run("r", replay=True), pytest.raises(sayso.InDoubt, match="changed"):
        tool()


@pytest.mark.parametrize("secret", [TOKEN, {"password": "hunter2-hunter2"}, Order(amountInCents=1, t=TOKEN)])
def test_a_copy_that_masking_would_change_is_encrypted(make_guard, secret):
    guard = make_guard(ALLOW)
    assert twice(guard, lambda: secret) == [secret, secret]
    assert copies(guard)[0].startswith("v1.") and Path(key_file()).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("item", [str, str.encode, lambda text: {"delta": [text]}])
def test_so_is_a_secret_that_spans_the_items_of_a_stream(make_guard, item):
    guard, items = make_guard(ALLOW), [item(TOKEN[at : at + 4]) for at in range(0, len(TOKEN), 4)]

    @guard.tool
    def stream():
        yield from items

    for _ in range(2):
        with guard.run("r", replay=True):
            assert list(stream()) == items
    assert copies(guard)[0].startswith("v1.")


def test_an_ordinary_copy_needs_no_key(make_guard):
    assert twice(make_guard(ALLOW), lambda: RECEIPT)[1] == RECEIPT and not Path(key_file()).exists()


def test_without_its_key_a_step_refuses_until_the_key_is_back(make_guard, monkeypatch):
    guard, runs = make_guard(ALLOW), []
    tool = guard.tool(lambda: runs.append(1) or TOKEN, name="tool", idempotent=True)
    for key, fault in [("a" * 32, None), ("", "no key"), ("b" * 32, "another key"), ("a" * 32 + "\n", None)]:
        monkeypatch.setenv("SAYSO_KEY", key)
        with guard.run("r", replay=True):
            if fault is None:
                assert tool() == TOKEN
            else:
                with pytest.raises(sayso.InDoubt, match=fault):
                    tool()
    assert runs == [1] and not guard.store.in_doubt()


def test_without_the_library_the_secret_is_not_kept(make_guard, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives.ciphers.aead", None)
    guard = make_guard(ALLOW)
    given, served = twice(guard, lambda: TOKEN)
    assert given == TOKEN and 'pip install "cryptography' in str(served) and TOKEN not in copies(guard)[0]


def test_sealed_text_opens_only_in_its_place_and_a_short_key_is_refused(monkeypatch):
    sealed = seal(b"x", "here")
    assert unseal(sealed, "here") == b"x"
    with pytest.raises(SealError):
        unseal(sealed, "there")
    monkeypatch.setenv("SAYSO_KEY", "short")
    with pytest.raises(SealError, match="32 characters"):
        seal(b"x", "here")


def test_no_agent_may_read_the_key(make_guard):
    guard = make_guard(ALLOW)
    assert guard.decide("read", {"path": key_file()}).effect == "deny"
    assert guard.decide("shell", {"command": f"cat '{key_file()}'"}).effect == "deny"
