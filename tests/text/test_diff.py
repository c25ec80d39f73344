from hypothesis import given
from hypothesis import strategies as st

from sayso._text.diff import diff

LINES = st.lists(st.sampled_from("abcdefghijkl"), max_size=40)


def side(runs, left_out):
    return [line for kind, lines in runs if kind != left_out for line in lines]


@given(LINES, LINES)
def test_a_diff_holds_both_texts_whole(old, new):
    runs = diff(old, new)
    assert (side(runs, "added"), side(runs, "removed")) == (old, new)


def test_scattered_changes_in_a_long_text_stay_small():
    old = [f"line {n}" if n % 3 else "" for n in range(30_000)]
    new = ["changed" if n % 1000 == 500 else line for n, line in enumerate(old)]
    assert [lines for kind, lines in diff(old, new) if kind == "added"] == [["changed"]] * 30
