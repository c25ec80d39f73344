import datetime
import decimal

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from sayso import InputError
from sayso._model.values import Encoder, decode
from sayso._text import jsontext

EXACT = 2**53 - 1


def nested(leaves, keys):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner, max_size=4)
    )


JSON = nested(
    st.none()
    | st.booleans()
    | st.integers(-EXACT, EXACT)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    st.text(),
)
VALUES = nested(
    st.none()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.binary()
    | st.dates()
    | st.decimals(allow_nan=False),
    st.sampled_from(["a", "$", "$$", "$int", "$bytes", "$$int"]),
)


def spelling(value):
    return jsontext.canonical(Encoder().encode(value))


@given(JSON)
def test_the_canonical_form_agrees_with_the_reference_library(data):
    assert jsontext.canonical(data) == rfc8785.dumps(data)


def test_the_canonical_form_agrees_with_the_published_vectors(shared_data):
    inputs = sorted((shared_data / "rfc8785" / "input").glob("*.json"))
    assert inputs
    for file in inputs:
        expected = (file.parent.parent / "output" / file.name).read_bytes()
        assert jsontext.canonical(jsontext.parse(file.read_text("utf-8"))) == expected


@given(VALUES)
def test_a_value_survives_the_store(value):
    assert repr(decode(jsontext.parse(jsontext.dump(Encoder().encode(value))))) == repr(value)


def test_values_that_look_alike_are_spelt_apart():
    day = datetime.date(2026, 1, 1)
    alike = [1, 1.0, True, "1", decimal.Decimal(1), b"1", [1], (1,), {1}, {1: 1}, {"1": 1}, day, str(day)]
    alike += [
        2**53,
        2**53 + 1,
        float(2**53),
        {"$int": hex(2**53)},
        ["ab", "c"],
        ["a", "bc"],
        "\ud800",
        "\ufffd",
    ]
    assert len({spelling(value) for value in alike}) == len(alike)


@pytest.mark.parametrize("text", ["", "1 2", '{"a":1,"a":2}', "NaN", "1e999", '{"a":', "[" * 100_000])
def test_doubtful_json_is_refused(text):
    with pytest.raises(InputError):
        jsontext.parse(text)
