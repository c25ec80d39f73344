"""Timing rivals in turns, so that a busy machine slows them all alike.

A headline benchmark is a module whose `measure()` yields Results. Alone it runs as `report(measure())`.
"""

import statistics
import sys
import time
from dataclasses import dataclass


def in_turns(rivals, rounds, clock=time.perf_counter):
    """The typical seconds of each function in `rivals`, by name."""
    taken = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, work in rivals.items():
            start = clock()
            work()
            taken[name].append(clock() - start)
    return typical(taken)


def typical(taken):
    """Each rival's median, once every round is scaled to the pace of the median round.

    A shared machine flips between a fast pace and a slow one. Of plain medians, one rival's can then
    come from the slow rounds and another's from the fast.
    """
    paces = [statistics.geometric_mean(times) for times in zip(*taken.values(), strict=True)]
    usual = statistics.median(paces)
    return {
        name: usual * statistics.median(seconds / pace for seconds, pace in zip(times, paces, strict=True))
        for name, times in taken.items()
    }


@dataclass
class Result:
    """One piece of work.

    seconds  What it takes "sayso", and each peer or floor, by name.
    against  The peer or floor that sayso is compared with. The default is the fastest.
    target   The most that sayso may take, as a multiple of that one's time.
    charted  Whether the README's chart shows it.
    """

    work: str
    seconds: dict[str, float]
    against: str | None = None
    target: float | None = None
    charted: bool = False

    def __post_init__(self):
        others = [name for name in self.seconds if name != "sayso"]
        self.against = self.against or min(others, key=self.seconds.get)
        self.ratio = self.seconds["sayso"] / self.seconds[self.against]
        self.missed = self.target is not None and self.ratio > self.target

    def __str__(self):
        times = ", ".join(f"{name} {duration(seconds)}" for name, seconds in self.seconds.items())
        goal = f" (target {self.target:.2g}{', MISSED' * self.missed})" if self.target else ""
        return f"{self.work}: {self.ratio:.3g} times the time of {self.against}{goal}\n    {times}"


def duration(seconds):
    scale, unit = (1e6, "µs") if seconds < 0.9995e-3 else (1e3, "ms") if seconds < 0.9995 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


def report(results):
    """Print each result as it comes, and exit 1 if any misses its target."""
    missed = []
    for result in results:
        print(result, flush=True)
        missed += [result.work] * result.missed
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}")
