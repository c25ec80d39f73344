import asyncio
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Generic, NamedTuple, NotRequired, TypedDict, TypeVar

import pytest
from pydantic import BaseModel, SecretStr

import sayso
from sayso import SecretField

pytestmark = pytest.mark.both_stores

ALLOW = 'default = "allow"'
VALUE = "correct horse battery"
Token = Annotated[str, SecretField("use")]
T = TypeVar("T")


def receiver(guard, name="use"):
    got = []
    tool = guard.tool(lambda password: got.append(password), name=name)
    return lambda reference: tool(reference) or got.pop()


def test_a_marked_field_becomes_a_reference_that_only_its_tools_and_tenant_can_use(make_guard):
    guard = make_guard(ALLOW + '\n[[check]]\ndetect = ["secrets", "pii"]\non = ["input", "output"]')
    given = {"session": {"token": VALUE, "pin": 1234}, "note": f"it is {VALUE}", "none": None}
    marks = dict.fromkeys(["session.token", "session.pin", "none", "missing.path", "note.below"], ("use",))
    login = guard.tool(lambda: given, name="login", secrets=marks)
    with guard.run(tenant="acme"):
        result = login()
        token, pin = result["session"].values()
        assert result == {
            "session": {"token": token, "pin": pin},
            "note": "it is [masked:secret]",
            "none": None,
        }
        assert receiver(guard)([token, pin]) == [VALUE, 1234] and given["session"]["token"] == VALUE
        assert next(guard.store.calls()).result == result
        assert login()["session"]["token"] != token
        with pytest.raises(sayso.Denied, match="may not receive"):
            receiver(guard, "post")(token)
    with guard.run(tenant="other"), pytest.raises(sayso.Denied, match="unknown"):
        receiver(guard)(token)


def test_the_policy_can_mark_fields_and_a_star_is_every_item(make_guard):
    guard = make_guard(
        ALLOW + '\n[secret.keys]\nresult_of = "list_*"\nfields = "keys.*.value"\ntools = "use"'
    )
    keys = guard.tool(lambda: {"keys": [{"value": "a"}, {}, {"value": "b"}]}, name="list_keys")()["keys"]
    assert receiver(guard)(keys) == [{"value": "a"}, {}, {"value": "b"}] != keys
    assert guard.tool(lambda: {"keys": [{"value": "a"}]}, name="other")() == {"keys": [{"value": "a"}]}


@dataclass(frozen=True)
class Data:
    token: "Token | None"
    other: "OnlyForTypeCheckers" = None  # noqa: F821


class Typed(TypedDict):
    token: NotRequired[Token]


class Pair(NamedTuple):
    token: Token


class Model(BaseModel):
    token: Token


class Starred(BaseModel):
    token: Annotated[SecretStr, SecretField("use")]


@dataclass
class Tree:
    token: Token
    children: "list[Tree]"


@dataclass
class Owner:
    team: "Team | None"
    token: Token


@dataclass
class Team:
    owner: Owner


Json = dict[str, "Json"] | list["Json"] | int


@dataclass
class Page(Generic[T]):
    items: list[T]


@pytest.mark.parametrize(
    ("hint", "value", "token"),
    [
        (Token, VALUE, lambda r: r),
        (Data, Data(VALUE), lambda r: r.token),
        ("Data | None", Data(VALUE), lambda r: r.token),
        (Typed, {"token": VALUE}, lambda r: r["token"]),
        (tuple[int, Pair], (1, Pair(VALUE)), lambda r: r[1].token),
        (dict[str, list[Model]], {"a": [Model(token=VALUE)]}, lambda r: r["a"][0].token),
        (Starred, Starred(token=VALUE), lambda r: r.token),
        (Tree, Tree("x", [Tree("y", [Tree(VALUE, [])])]), lambda r: r.children[0].children[0].token),
        (Page[Model], Page([Model(token=VALUE)]), lambda r: r.items[0].token),
        (Page[Token], Page([VALUE]), lambda r: r.items[0]),
        (tuple[Owner, Team], (None, Team(Owner(None, VALUE))), lambda r: r[1].owner.token),
        (tuple["Json", Token], ({"a": [1]}, VALUE), lambda r: r[1]),
    ],
)
def test_marks_in_the_return_type(make_guard, hint, value, token):
    async def login() -> hint:
        return value

    guard = make_guard(ALLOW)
    result = asyncio.run(guard.tool(login)())
    assert type(result) is type(value) and VALUE not in repr(result)
    assert receiver(guard)(token(result)) == VALUE


def test_a_class_that_is_defined_beside_its_tool_is_found_by_name(make_guard):
    class Local(TypedDict):
        token: "Token"

    @make_guard(ALLOW).tool
    def login() -> "Local":
        return {"token": VALUE}

    assert login()["token"].startswith("<secret:")


def test_a_mark_that_cannot_be_read_denies_the_call(make_guard):
    def login() -> "Annotated[str, elsewhere.SecretField('use')]":  # noqa: F821
        return VALUE

    with pytest.raises(sayso.Denied, match="elsewhere"):
        make_guard(ALLOW).tool(login)()


def test_a_stream_with_marked_fields_buffers(make_guard):
    guard, made = make_guard(ALLOW), []

    @guard.tool
    def logins() -> Iterator[Typed]:
        yield {"note": VALUE}
        yield {"token": VALUE}
        made.append("all")

    stream = logins()
    assert next(stream) == {"note": "[masked:secret]"} and made == ["all"]
    assert receiver(guard)(next(stream)) == {"token": VALUE} and not list(stream)


def test_a_replay_gives_the_same_reference_and_it_still_resolves(make_guard):
    results, runs = [], []
    for _ in range(2):
        guard = make_guard(ALLOW)
        login = guard.tool(lambda: runs.append(1) or {"token": VALUE}, name="login", secrets={"token": "use"})
        with guard.run("r", replay=True):
            results.append(login())
    assert results[0] == results[1] and runs == [1] and receiver(guard)(results[1]) == {"token": VALUE}


def test_pruning_a_call_drops_its_fields(make_guard):
    guard = make_guard(ALLOW)
    result = guard.tool(lambda: [VALUE], name="login", secrets={"0": "use"})()
    guard.store.prune("2100-01-01")
    with pytest.raises(sayso.Denied, match="pruned"):
        receiver(guard)(result)


def test_without_encryption_the_tool_does_not_run(make_guard, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives.ciphers.aead", None)
    login = make_guard(ALLOW).tool(pytest.fail, name="login", secrets={"token": "use"})
    with pytest.raises(sayso.Denied, match=r"pip install .cryptography"):
        login()


def test_a_marked_field_that_cannot_be_replaced_withholds_the_result(make_guard):
    class Session:
        token = VALUE

    with pytest.raises(sayso.CheckFailed, match="can't be copied"):
        make_guard(ALLOW).tool(lambda: Session(), name="login", secrets={"token": "use"})()
