"""The headline benchmarks in turn, and their chart. `benchmarks/run` sets up the peers and runs this.

The chart shows only whole waits, as users have them: with the store, and with all that runs around a call.
"""

import importlib
import os
import platform
import time
from pathlib import Path

import chart
from measure import Result, in_turns, report

CHART = Path(__file__).resolve().parents[1] / "docs" / "speed.svg"


def scanning():
    import presidio_peer
    import scan

    every = 10_000
    text, scanner = scan.prose(scan.MB, every), scan.scanner(*scan.FOUR)

    def ours():
        found = {}
        scan.mask(scanner, text, found)
        assert sum(found.values()) >= scan.MB // every

    def theirs():
        assert all(presidio_peer.spans(kind, text) for kind in scan.FOUR)

    seconds = in_turns({"sayso": ours, "Presidio": theirs}, 7, time.process_time)
    yield Result("Scanning 1 MB for four kinds of personal data", seconds)


def measure():
    # Those that start processes come first, while this one is small.
    for name in ("hook", "script", "startup", "commands", "decide", "calls"):
        yield from importlib.import_module(name).measure()
    yield from scanning()


def with_chart(results):
    charted = []
    for result in results:
        charted += [result] * result.charted
        yield result
    machine = f"Python {platform.python_version()}, {platform.system()}, {os.cpu_count()} cores"
    charted.sort(key=lambda result: result.seconds["sayso"])
    CHART.write_text(chart.draw(charted, f"Time taken: shorter is better. {machine}."), encoding="utf-8")


if __name__ == "__main__":
    report(with_chart(measure()))
