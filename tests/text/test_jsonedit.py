import json

from hypothesis import given
from hypothesis import strategies as st

from sayso._text import jsonedit

TEXT = st.text('a",:{}[]/*\\ \n', max_size=5)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)
OBJECTS = st.dictionaries(TEXT, VALUES, max_size=4)
GAPS = st.sampled_from(["", " ", "\n", '/* ,"] */', '// ,"}\n', " // a\n  "])


def read(text):
    return json.loads(jsonedit.without_comments(text))


def spaced(data, draw):
    pieces = ["{"]
    for key, value in data.items():
        pieces += [*[","] * (len(pieces) > 1), json.dumps(key), ":", json.dumps(value)]
    return "".join(piece + draw(GAPS) for piece in [*pieces, "}"])


@given(OBJECTS, VALUES, st.sampled_from([2, 4, "\t"]))
def test_an_addition_is_laid_out_like_the_rest_and_leaves_no_trace(data, value, indent):
    text = json.dumps(data, indent=indent)
    longer = jsonedit.append(text, (), value, "new")
    assert longer == json.dumps({**data, "new": value}, indent=indent if data else 2)
    assert jsonedit.remove(longer, ("new",)) == text


@given(OBJECTS, VALUES, st.data())
def test_edits_hold_wherever_comments_stand(data, value, source):
    text = spaced(data, source.draw)
    longer = jsonedit.append(text, (), value, "new")
    assert read(longer) == {**data, "new": value}
    assert jsonedit.remove(longer, ("new",)).count("// a") == text.count("// a")
    for key in data:
        assert read(jsonedit.remove(text, (key,))) == {k: v for k, v in data.items() if k != key}
        assert read(jsonedit.replace(text, (key,), value)) == {**data, key: value}
