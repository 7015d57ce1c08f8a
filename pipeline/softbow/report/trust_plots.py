"""How far an arm's probabilities can be trusted."""

import numpy as np

from softbow.core.text import counted
from softbow.report.chart import Chart, Figure, Point, Series, linear_scale
from softbow.report.review import Review

LEAST_ANSWERS, ANSWERS_PER_BIN, MOST_BINS = 20, 20, 10


def trust_plots(review: Review, suffix: str = "") -> list[Figure]:
    """Plot accuracy against the share that is left to a person, and a reliability diagram.

    `suffix` ends their titles.
    """
    probabilities, hits = review.answers()
    if len(hits) < LEAST_ANSWERS:
        return []
    order = np.argsort(probabilities, kind="stable")
    noun = "answer" if review.multilabel else "image"
    sure, right = 100 * probabilities[order], 100.0 * hits[order]

    left = []
    for share in range(0, 90, 10):
        first = len(right) * share // 100
        tip = f"{right[first:].mean():.1f}% right from a probability of {sure[first]:.0f}% up"
        left.append(Point(share, right[first:].mean(), 0, tip))
    x = linear_scale(f"Least sure {noun}s left to a person, %", [0, 80])
    y = linear_scale("Right among the rest, %", [100, *(point.y for point in left)])
    caption = f"Leave a fifth to a person, and the rest are {left[2].y:.1f}% right."
    triage = Figure(
        f"When a person checks the least sure{suffix}",
        [Chart(x, y, [Series("", 0, left)])],
        caption,
    )

    bins = np.array_split(np.arange(len(sure)), np.clip(len(sure) // ANSWERS_PER_BIN, 2, MOST_BINS))
    points = [Point(sure[b].mean(), right[b].mean(), 0, counted(len(b), noun)) for b in bins]
    error = np.average([abs(p.x - p.y) for p in points], weights=[*map(len, bins)])
    least = min(min(point.x, point.y) for point in points)
    x, y = (linear_scale(title, [least, 100]) for title in ("Probability, %", "Right, %"))
    series = [
        Series("ideal", 7, [Point(least, least), Point(100, 100)]),
        Series("found", 0, points),
    ]
    caption = f"Probability and share of right answers differ by {error:.1f} points on average."
    return [
        triage,
        Figure(f"Reliability of the probabilities{suffix}", [Chart(x, y, series)], caption),
    ]
