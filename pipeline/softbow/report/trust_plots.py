"""How far an arm's probabilities can be trusted."""

from itertools import pairwise

import numpy as np

from softbow.classifiers.review import Review
from softbow.core.arrays import FloatArray
from softbow.report.chart import Chart, Figure, Point, Scale, Series

LEAST_ANSWERS, ANSWERS_PER_BIN, MOST_BINS = 20, 20, 10


def trust_plots(review: Review, noun: str, suffix: str = "") -> list[Figure]:
    """Plot accuracy against the share that is left to a person, and a reliability diagram.

    `noun` is what an answer is called, and `suffix` ends their titles.
    """
    filled = review.answers[:, review.answers[0] > 0]
    counts, sure, right = np.pad(filled.cumsum(axis=1), [(0, 0), (1, 0)])
    if (total := int(counts[-1])) < LEAST_ANSWERS:
        return []

    def mean_between(sums: FloatArray, first: int, stop: int) -> float:
        """Average, in percent, over these places in the answers' order of probability."""
        low, high = np.interp([first, stop], counts, sums)
        return float(100 * (high - low) / (stop - first))

    firsts = {share: total * share // 100 for share in range(0, 90, 10)}
    left = [Point(share, mean_between(right, first, total)) for share, first in firsts.items()]
    x = Scale(f"Least sure {noun}s left to a person, %")
    triage = Chart(x, Scale("Right among the rest, %", covers=[100]), [Series("", 0, left)])
    advice = (
        f"Leave a fifth to a person, and the rest are {left[2].y:.1f}% right. They have a "
        f"probability from {mean_between(sure, firsts[20], firsts[20] + 1):.0f}% up."
    )

    count = min(max(total // ANSWERS_PER_BIN, 2), MOST_BINS)
    bins = list(pairwise(total * n // count for n in range(count + 1)))
    sizes = [stop - first for first, stop in bins]
    points = [Point(mean_between(sure, *ends), mean_between(right, *ends)) for ends in bins]
    error = np.average([abs(p.x - p.y) for p in points], weights=sizes)
    least = min(min(point.x, point.y) for point in points)
    ideal = Series("ideal", 7, [Point(least, least), Point(100, 100)], dotted=False)
    reliability = Chart(
        Scale("Probability, %"), Scale("Right, %"), [ideal, Series("observed", 0, points)]
    )
    caption = f"Probability and share of right answers differ by {error:.1f} points on average."
    return [
        Figure(f"When a person checks the least sure{suffix}", [triage], advice),
        Figure(f"Reliability of the probabilities{suffix}", [reliability], caption),
    ]
