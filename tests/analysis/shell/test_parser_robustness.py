"""Whatever the text, the parser gives a tree or `Unparsed`, for work in proportion to its length."""

import gc
import itertools
import runpy
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso._analysis.shell.parser import parse
from sayso._analysis.shell.syntax import MAX_DEPTH, MAX_LENGTH, Unparsed

FUZZ = runpy.run_path(str(Path(__file__).parents[3] / "fuzz" / "shell.py"))
check = FUZZ["check"]

NESTINGS = {
    "substitution": ("a $(", "a", ")"),
    "quoted substitution": ('x="$(', "a", ')"'),
    "process substitution": ("a < <(", "a", ")"),
    "array": ("x=($(", "a", "))"),
    "subshell": ("( ", "a", " )"),
    "group": ("{ ", "a", "; }"),
    "function": ("f() { ", "a", "; }"),
    "if": ("if ", "a", "; then b; fi"),
    "case": ("case a in a) ", "a", ";; esac"),
    "default": ("${x:-", "a", "}"),
    "quoted default": ('"${x:-', "a", '}"'),
    "subscript": ("${x[", "1", "]}"),
    "arithmetic": ("$((", "1", "))"),
}


def nested(kind, depth):
    opener, middle, closer = NESTINGS[kind]
    return opener * depth + middle + closer * depth


@settings(max_examples=300)
@given(st.text(st.characters(exclude_categories=())))
def test_any_text_is_parsed_or_refused(text):
    check(text)


@settings(max_examples=600)
@given(st.lists(st.sampled_from(FUZZ["TOKENS"]), max_size=25).map("".join))
def test_any_run_of_tokens_is_parsed_or_refused(text):
    check(text)


def test_every_example_is_parsed_and_each_cut_of_it_is_parsed_or_refused():
    for example in FUZZ["EXAMPLES"]:
        assert check(example), example
        for at in range(len(example)):
            check(example[:at])
            check(example[at:])


def test_mutated_examples_are_parsed_or_refused():
    parsed = sum(map(check, itertools.islice(FUZZ["mutations"](1), 30_000)))
    assert 3_000 < parsed < 27_000


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting_is_read_up_to_the_limit_and_refused_past_it(kind):
    assert parse(nested(kind, MAX_DEPTH)).statements
    for depth in (MAX_DEPTH + 1, 20_000):
        with pytest.raises(Unparsed, match="nested more than 64 deep"):
            parse(nested(kind, depth))


def test_nesting_counts_through_here_documents_and_backticks():
    text = "`a`"
    for level in range(MAX_DEPTH - 1):
        text = f"$(a <<E{level}.\n{text}\nE{level}.\n)"
    assert parse(text).statements
    with pytest.raises(Unparsed, match="nested more than 64 deep"):
        parse(f"( {text} )")


def test_a_caller_that_has_used_up_the_stack_gets_a_refusal():
    def from_depth(depth):
        return from_depth(depth - 1) if depth else parse(nested("substitution", MAX_DEPTH))

    with pytest.raises(Unparsed, match="stack"):
        from_depth(sys.getrecursionlimit() - 200)


def test_length_is_read_up_to_the_limit_and_refused_past_it():
    assert parse("a" * MAX_LENGTH).statements
    with pytest.raises(Unparsed, match="longer than 1,048,576 characters"):
        parse("a" * (MAX_LENGTH + 1))


def test_a_large_text_leaves_the_collector_running():
    with pytest.raises(Unparsed):
        parse("a" * 100_000 + "'")
    assert gc.isenabled()


def steps(text):
    """How many lines of Python it takes to parse or refuse the text."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        parse(text)
    except Unparsed:
        pass
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize(
    "make",
    [
        *[lambda n, kind=kind: nested(kind, n) for kind in NESTINGS],
        lambda n: "$((" * n + "a" + ") )" * n,
        lambda n: "$(( $(" * (n // 2) + "a" + ") ))" * (n // 2),
        lambda n: "((" * n + "a" + ") )" * n,
        lambda n: "x[$(" * n + "a" + ")]" * n,
        lambda n: "a" + " <<E" * n + "\n" + "$x\nE\n" * n,
        lambda n: "a | b && " * n + "c",
    ],
)
def test_twice_the_text_takes_at_most_twice_the_steps(make):
    assert steps(make(60)) <= 2.1 * steps(make(30))
