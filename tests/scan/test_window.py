import itertools
import re
import statistics
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scan.samples import BODY, CARD, GITHUB, JWT, PLACES, private_key, scanner

from sayso._model.errors import InputError
from sayso._scan.detector import Detector, utf8
from sayso._scan.detectors import named
from sayso._scan.patterns import user_pattern
from sayso._scan.scanner import Scanner
from sayso._scan.window import Blocked, Window, mask

PATTERNS = [r"ACME-\d{4}\b", r"(?s)<<.*?>>", r"é+日", r"(?m)^key$", r"(?i)x[ab]*y|xa"]
DETECTORS = [*named("pii"), *named("secrets"), *map(user_pattern, PATTERNS), Detector("secret", "pä ss😀")]
SCANNERS = [Scanner(DETECTORS, hold_back=size) for size in (3, 24, 4096)]
BLOCKING = [Scanner(DETECTORS, blocking=DETECTORS, hold_back=size) for size in (3, 24, 4096)]
PIECES = [
    *(CARD, "4111 1111 1111 1111", "460-89-9847", "460899847", "GB82 WEST 1234 5698 7654 32", "+14155552671"),
    *("(415) 555-2671", "josé@example.com", GITHUB, JWT, private_key(1), private_key(1)[:60], BODY),
    *(place.format("hunter2x") for place in PLACES),
    *("460 89 9847", "212 555 0123", "4111\u00a01111\u202f1111\u00a01111", "4111.1111.1111.1111"),
    *("BE68\u00a05390\u00a00754\u00a07034", "://a:b/c@", f"A_KEY={BODY}", private_key(2, "\nk.pem:1:")),
    *(
        "ACME-1234",
        "<<",
        ">>",
        "é",
        "日",
        "😀",
        "key",
        "xab",
        "y",
        "pä ss😀",
        "\ud800",
        "ssn ",
        "card ",
        "id=",
    ),
    *("password=", "tel ", "a" * 90, " " * 300, *" \n.-_@\"'\\:=19"),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14).map("".join)
binaries = st.lists(
    st.sampled_from([piece.encode("utf-8", "surrogatepass") for piece in PIECES])
    | st.sampled_from([b"\x80", b"\xc3", b"\xe6\x97", b"\xf0\x9f", b"\xff", b"\0"]),
    max_size=14,
).map(b"".join)
sizes = st.lists(st.integers(1, 5) | st.integers(1, 200), min_size=1, max_size=6)
which = st.integers(0, 2)


def chunks(text, sizes):
    start = 0
    for size in itertools.cycle(sizes):
        if start >= len(text):
            return
        yield text[start : start + size]
        start += size


class TextWindow(Window):
    def feed(self, chunk):
        return super().feed(utf8(chunk)).decode("utf-8", "surrogatepass")

    def finish(self):
        return super().finish().decode("utf-8", "surrogatepass")


def streamed(scanner, text, sizes):
    window = (TextWindow if isinstance(text, str) else Window)(scanner)
    for chunk in chunks(text, sizes):
        yield window.feed(chunk)
    yield window.finish()


@settings(max_examples=600)
@given(texts | binaries, sizes, which)
def test_a_masked_stream_equals_the_masked_whole(text, sizes, which):
    whole = mask(SCANNERS[which], text)
    assert text[:0].join(streamed(SCANNERS[which], text, sizes)) == whole
    if isinstance(text, str):
        data = text.encode("utf-8", "surrogatepass")
        assert b"".join(streamed(SCANNERS[which], data, sizes)).decode("utf-8", "surrogatepass") == whole


@settings(max_examples=400)
@given(texts | binaries, sizes, which)
def test_a_blocked_stream_has_delivered_no_character_of_the_match(text, sizes, which):
    whole = mask(SCANNERS[which], text)
    delivered = []
    if whole is text:
        assert text[:0].join(streamed(BLOCKING[which], text, sizes)) == text
        return
    with pytest.raises(Blocked):
        for piece in streamed(BLOCKING[which], text, sizes):
            delivered.append(piece)
    clear = whole.partition("[masked:" if isinstance(text, str) else b"[masked:")[0]
    assert clear.startswith(text[:0].join(delivered))


_atoms = st.sampled_from(["a", "b", ".", "[ab]", "[^a]", "é", r"\d", r"\.", "[]a]", r"\x61"])
_repeats = st.sampled_from(["", "", "+", "?", "*", "{2}", "{1,3}", "+?"])
_sequences = st.lists(st.tuples(_atoms, _repeats).map("".join), min_size=1, max_size=3).map("".join)
_patterns = st.tuples(
    st.sampled_from(["", "^", r"\b", "(?i)", "(?m)^"]),
    st.tuples(_sequences, _sequences, st.sampled_from(["", "{2}", "?"])).map(
        lambda p: "({}|{}){}".format(*p)
    ),
    _atoms,
    st.sampled_from(["", r"\b"]),
).map("".join)


@settings(max_examples=300)
@given(_patterns, st.text("abAé1. \n", max_size=30), sizes)
def test_a_users_pattern_masks_in_a_stream_what_pythons_re_finds_in_the_whole(pattern, text, sizes):
    expected = re.sub(pattern, "[masked:pattern]", text, flags=re.ASCII)
    assert "".join(streamed(Scanner([user_pattern(pattern)]), text, sizes)) == expected


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"\Qa.(b\E+", "a.(bb"),
        (r"(?P<n>[[:alpha:]\]]{2})\p{Greek}\pN", "a]λ1"),
        (r"a{,2}x{", "a{,2}x{"),
        (r"\x{65e5}\101(?i:b)", "日AB"),
    ],
)
def test_all_of_re2s_syntax_streams(pattern, text):
    assert "".join(streamed(Scanner([user_pattern(pattern)]), f"- {text} -", [1])) == "- [masked:pattern] -"


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(a", "missing"), (r"(?<=a)b", "look-around"), ("a*", "empty"), (r"a\C", "split")],
)
def test_a_bad_pattern_is_refused_with_the_reason(pattern, message):
    with pytest.raises(InputError, match=message):
        user_pattern(pattern)


def test_a_pattern_that_makes_backtracking_explode_finishes():
    text = ("a" * 4000 + " ") * 50
    assert mask(Scanner([user_pattern("(a+)+b")]), text) is text


def test_text_that_cannot_match_flows_at_once():
    window = TextWindow(Scanner([user_pattern(r"ACME-\d{4}")]))
    fed = ["plain words AC", "ME-12", "x ACME-123", "4 and"]
    assert [window.feed(chunk) for chunk in fed] == ["plain words ", "", "ACME-12x ", "[masked:pattern] and"]


def test_the_median_hold_back_on_prose_is_under_32_characters():
    prose = 'The harbour was quiet that morning, and "nobody", she said, had seen the 12 boats leave.\n' * 40
    window, held, sizes = TextWindow(scanner("pii", "secrets")), 0, []
    for chunk in chunks(prose, [16]):
        held += len(chunk) - len(window.feed(chunk))
        sizes.append(held)
    assert statistics.median(sizes) < 32


@pytest.mark.parametrize("filler", ["a", "日"])
def test_a_candidate_is_a_match_once_it_outgrows_the_hold_back(filler):
    one = Scanner([user_pattern("<[^> ]*>")])
    fits, outgrows = (f"x <{filler * size} y" for size in (4095, 4096))
    assert mask(one, fits) == "".join(streamed(one, fits, [100])) == fits
    assert mask(one, outgrows) == "".join(streamed(one, outgrows, [100])) == "x [masked:pattern] y"


def test_a_blocking_match_inside_an_outgrown_candidate_still_blocks():
    cards = named("card")
    both = Scanner([user_pattern("<[^>]*>"), *cards], blocking=cards)
    with pytest.raises(Blocked):
        mask(both, f"<{' ' * 5000}{CARD} > end")


def test_an_endless_candidate_leaks_nothing_and_takes_bounded_memory():
    window = TextWindow(Scanner([user_pattern("<[^>]*>")]))
    tracemalloc.start()
    released = window.feed("x <") + "".join(window.feed("a" * 65536) for _ in range(300)) + window.finish()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert released == "x [masked:pattern]"
    assert peak < 5_000_000


def test_matches_that_overlap_share_one_mask():
    assert (
        mask(Scanner([Detector("secret", "abcd"), Detector("secret", "cdef")]), "-abcdef-")
        == "-[masked:secret]-"
    )


def test_a_long_text_is_masked_as_its_lines_are():
    lines = [f"{'word ' * (number % 37)}{CARD} é {GITHUB} a@example.com\n" for number in range(1500)]
    one = scanner("pii", "secrets")
    expected = "".join(mask(one, line) for line in lines)
    assert expected.count("[masked:") == 3 * len(lines)
    assert mask(one, "".join(lines)) == "".join(streamed(one, "".join(lines), [50_001, 13])) == expected


@pytest.mark.parametrize("shift", range(0, 40, 3))
def test_a_long_text_is_masked_across_the_stretches_that_it_is_read_in(shift):
    lead = "é " * 16_370 + " " * shift
    text = lead + "ann@example.com 4111 1111 1111 1111 é"
    assert mask(scanner("pii"), text) == lead + "[masked:email] [masked:card] é"
