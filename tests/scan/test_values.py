import collections
import copy
import dataclasses
import datetime
import enum
import pathlib
import subprocess
import traceback
import types

import msgspec
import pydantic
import pytest
from scan.samples import CARD, GITHUB, scanner

from sayso._model.errors import InputError
from sayso._scan.values import Masker

ALL = scanner("pii", "secrets")


def masked(value):
    return Masker(ALL).mask(value)


@dataclasses.dataclass(frozen=True, slots=True)
class Note:
    text: str
    day: datetime.date = datetime.date(2024, 1, 1)


class Model(pydantic.BaseModel, frozen=True, extra="allow"):
    notes: list[Note] = []


class Struct(msgspec.Struct, frozen=True):
    text: str


class Text(str):
    pass


Pair = collections.namedtuple("Pair", "left right")
Texts = pydantic.RootModel[tuple[str, ...]]
SHAPES = [
    lambda text: text,
    lambda text: f"\ud800 {text} \udfff",
    lambda text: b"\xff\0 " + text.encode() + b" \x80",
    lambda text: bytearray(text.encode()),
    lambda text: {"a": [1, None, (text, 2.5)], text: True},
    lambda text: [{text}, frozenset({text}), Pair(1, text), collections.deque([text], 3)],
    lambda text: collections.defaultdict(list, a=[text]),
    lambda text: collections.OrderedDict(a=text),
    lambda text: types.MappingProxyType({"a": text}),
    lambda text: types.SimpleNamespace(a=text),
    lambda text: pathlib.PurePosixPath("/tmp", text),
    lambda text: Model(notes=[Note(text)], extra=text),
    lambda text: Texts((text,)),
    Note,
    Struct,
    Text,
]


@pytest.mark.parametrize("shape", SHAPES)
def test_strings_are_masked_where_they_stand_and_the_type_is_kept(shape):
    value = shape(GITHUB)
    result = masked(value)
    assert result == shape("[masked:secret]")
    assert type(result) is type(value)
    assert value == shape(GITHUB)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_clean_value_is_the_same_object(shape):
    value = shape("nothing")
    assert masked(value) is value


def test_a_key_says_what_its_value_is():
    value = {"password": "swordfish", "ssn": "460899847", "card": int(CARD), "id": int(CARD), "token": "word"}
    before = copy.deepcopy(value)
    assert masked(value) == before | {
        "password": "[masked:secret]",
        "ssn": "[masked:ssn]",
        "card": "[masked:card]",
    }


def test_keys_with_one_mask_both_stay():
    assert list(masked({"a@example.com": 1, "b@example.com": 2}).values()) == [1, 2]


def test_an_enum_member_that_holds_a_match_becomes_its_mask():
    assert masked(enum.Enum("Owner", {"ANN": "ann@example.com"}).ANN) == "[masked:email]"


def test_cycles_depth_and_opaque_objects_are_refused():
    ring = []
    ring += [ring, ring]
    deep = []
    for _ in range(5000):
        deep = [deep]
    for value, message in [(ring, "contains itself"), (deep, "nested"), ([object()], "builtins.object")]:
        with pytest.raises(InputError, match=message):
            masked(value)


def test_shared_parts_are_masked_once():
    value = [GITHUB]
    for _ in range(60):
        value = [value, value]
    result = masked(value)
    for _ in range(61):
        result = result[-1]
    assert result == "[masked:secret]"


class Coded(Exception):
    def __init__(self, *, detail):
        super().__init__()
        self.detail = detail
        self.connection = object()

    def __str__(self):
        return f"failed: {self.detail}"


class Stubborn(ValueError):
    def __str__(self):
        return GITHUB


def _chained():
    error = KeyError("clean")
    error.__cause__ = ValueError(GITHUB)
    error.__cause__.__context__ = error
    error.add_note(GITHUB)
    return error


def _invalid():
    with pytest.raises(pydantic.ValidationError) as caught:
        Model(notes=GITHUB)
    return caught.value


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (ValueError(f"bad {GITHUB}"), ValueError),
        (FileNotFoundError(2, "No such file", GITHUB), FileNotFoundError),
        (subprocess.CalledProcessError(1, ["gh", GITHUB], output=GITHUB), subprocess.CalledProcessError),
        (Coded(detail=GITHUB), Coded),
        (ExceptionGroup("several", [TypeError(GITHUB)]), ExceptionGroup),
        (_chained(), KeyError),
        (Stubborn(), ValueError),
        (_invalid(), ValueError),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_exception_is_masked_in_its_own_class_or_the_nearest_base(error, kind):
    result = masked(error)
    shown = "".join(traceback.format_exception(result))
    assert type(result) is kind
    assert "[masked:secret]" in shown
    assert GITHUB not in shown + repr(result) + repr(vars(result))
    assert GITHUB in "".join(traceback.format_exception(error))


def test_a_card_number_that_is_an_integer_is_masked_under_any_key_or_none():
    value = {"number": 4111111111111111, "all": [4111111111111111], "at": 1766666666000, "n": 4111}
    assert masked(value) == {**value, "number": "[masked:card]", "all": ["[masked:card]"]}


def test_a_namespace_that_an_error_carries_is_masked():
    error = ValueError("failed")
    error.request = types.SimpleNamespace(password="x7Kq2mZaP9qR4")
    assert Masker(scanner("secrets")).mask(error).request.password == "[masked:secret]"
