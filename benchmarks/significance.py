"""How often the comparison of two arms finds a difference, in simulation, in percent.

    python -m benchmarks.significance

Each pair of nearest-mean classifiers gets a new dataset of two classes, and ten splits.
"""

from unittest import mock

import numpy as np

from softbow.report import significance
from tests.report.test_significance import learning_curve_point


def uncapped(differences, splits, of_items):
    """The variance as Nadeau and Bengio give it."""
    ratio = len(splits[0].test) / len(splits[0].train)
    return (1 / len(splits) + ratio) * differences.var(ddof=1)


def rates(per_class):
    for signal, pairs in (0.6, 1000), (1.2, 300):
        yield 100 * np.mean(learning_curve_point(per_class, signal, pairs, seed=1) < 0.05)


if __name__ == "__main__":
    print("| training items a class | equal arms | a better arm | the same, uncapped | |")
    for per_class in 3, 10, 30, 100:
        ours = [*rates(per_class)]
        with mock.patch.object(significance, "_variance_over_splits", uncapped):
            print(f"| {per_class} |", *(f"{rate:.1f} |" for rate in (*ours, *rates(per_class))))
