"""Scanning speed beside Presidio, growth with size, a stream's hold-back, and the record's masking.

    pip install presidio-analyzer && python benchmarks/scan.py

The prose is Python's own reference text (pydoc_data). Times are medians of interleaved rounds.
"""

import random
import statistics
import time
from pydoc_data.topics import topics

import presidio_peer

from sayso._scan.detectors import named
from sayso._scan.patterns import user_pattern
from sayso._scan.record import mask_data
from sayso._scan.scanner import Scanner
from sayso._scan.window import Window, mask

MB = 1_000_000
PROSE = " ".join(" ".join(topics.values()).split())
PLANTED = ["4111 1111 1111 1111", "DE89370400440532013000", "460-89-9847", "ann@example.com"]
FOUR = ["card", "iban", "ssn", "email"]


def scanner(*names):
    return Scanner([detector for name in names for detector in named(name)])


def prose(size, every):
    """`size` characters of prose, with one piece of personal data for each `every` of them."""
    chance, pieces = random.Random(1), []
    for index in range(size // every):
        start = chance.randrange(len(PROSE) - every)
        pieces += [PROSE[start : start + every], PLANTED[index % len(PLANTED)]]
    return " ".join(pieces)


def medians(*jobs, rounds=7):
    times = [[] for _ in jobs]
    for _ in range(rounds):
        for job, taken in zip(jobs, times, strict=True):
            start = time.process_time()
            job()
            taken.append(time.process_time() - start)
    return [statistics.median(taken) for taken in times]


def beside_presidio(kinds, size, every, *more):
    """`more` are kinds that only sayso looks for."""
    text, ours = prose(size, every), scanner(*kinds, *more)
    found = {}
    mask(ours, text, found)
    assert sum(found.values()) >= size // every
    mine, theirs = medians(lambda: mask(ours, text), lambda: [presidio_peer.spans(k, text) for k in kinds])
    print(
        f"{', '.join((*kinds, *more))}; a match every {every:,} characters: "
        f"sayso {len(text) / MB / mine:.0f} MB/s, "
        f"Presidio {len(text) / MB / theirs:.2f} MB/s, {theirs / mine:.0f} times"
    )


def growth(name, ours, make):
    small, large = make(MB // 4), make(10 * MB // 4)
    one, ten = medians(lambda: mask(ours, small), lambda: mask(ours, large), rounds=3)
    print(f"ten times the size, {name}: {ten / one:.1f} times the time ({len(large) / MB / ten:.1f} MB/s)")


def hold_back(ours):
    window, held, sizes = Window(ours), 0, []
    start = time.process_time()
    for place in range(0, len(PROSE), 16):
        chunk = PROSE[place : place + 16]
        held += len(chunk) - len(window.feed(chunk.encode()).decode())
        sizes.append(held)
    each = (time.process_time() - start) / len(sizes)
    print(
        f"hold-back in 16-character chunks: median {statistics.median(sizes):.0f}, "
        f"99th percentile {statistics.quantiles(sizes, n=100)[98]:.0f}; {each * 1e6:.0f} µs a chunk"
    )


def record():
    for args in ({"order": "A1", "amount": 80}, {"command": "git status --short && ls -la src/"}):
        (taken,) = medians(lambda args=args: [mask_data(args) for _ in range(10_000)])
        print(f"masking {args} for the record: {taken * 100:.1f} µs")


if __name__ == "__main__":
    for every in (10_000, 1000):
        beside_presidio(FOUR, MB, every)
    beside_presidio([*FOUR, "phone"], MB // 4, 1000)
    beside_presidio(FOUR, MB, 10_000, "secrets")
    everything = scanner("pii", "secrets")
    growth("prose", everything, lambda size: prose(size, 1000))
    for unit in ("1234 ", "a@", "password=", 'password("', "password: |\n  ab\n", "stringData:\n", "eyJ-"):
        growth(f"{unit!r} repeated", everything, lambda size, unit=unit: unit * (size // len(unit)))
    growth(
        "(a+)+b on runs of a",
        Scanner([user_pattern("(a+)+b")]),
        lambda size: ("a" * 999 + " ") * (size // 1000),
    )
    hold_back(everything)
    record()
