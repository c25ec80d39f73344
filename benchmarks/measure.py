"""Timing rivals in turns, so that a busy machine slows them all alike."""

import statistics
import time


def in_turns(rivals, rounds):
    """The median seconds of each function in `rivals`, by name."""
    taken = {name: [] for name in rivals}
    for _ in range(rounds):
        for name, work in rivals.items():
            start = time.perf_counter()
            work()
            taken[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in taken.items()}
