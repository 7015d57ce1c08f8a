"""Timing two routines in turns, and the row of the table that compares them."""

import time
from dataclasses import dataclass

import numpy as np

HEADER = (
    "| work | softbow | peer | peer's time | speed ratio | share of peak | notes |\n"
    "| --- | --- | --- | --- | --- | --- | --- |"
)


def timed(routine):
    start = time.perf_counter()
    result = routine()
    return time.perf_counter() - start, result


def in_turns(rounds, *routines):
    """Each routine's median seconds, and each one's result from a first, untimed call.

    Taking turns spreads any drift in the machine's speed over all of them alike.
    """
    results = [routine() for routine in routines]
    seconds = [[timed(routine)[0] for routine in routines] for _ in range(rounds)]
    return np.median(seconds, axis=0), results


def product_peak(side):
    """The most float32 operations a second that a square matrix product reaches."""
    left, right, out = np.random.default_rng(0).random((3, side, side), np.float32)
    return 2 * side**3 / min(timed(lambda: np.matmul(left, right, out=out))[0] for _ in range(20))


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-4 else (1e6, "µs")
    return f"{seconds * scale:.{1 if seconds * scale >= 10 else 2}f} {unit}"


@dataclass
class Row:
    work: str
    ours: float
    peer: str
    theirs: float
    notes: str = ""
    multiplications: float = 0
    """How many a plain matrix product would need for the work that `ours` is the time of."""

    def markdown(self, peak):
        share = f"{2 * self.multiplications / self.ours / peak:.0%}" if self.multiplications else ""
        times = duration(self.ours), self.peer, duration(self.theirs)
        cells = self.work, *times, f"{self.theirs / self.ours:.2f}x", share, self.notes
        return f"| {' | '.join(cells)} |"
