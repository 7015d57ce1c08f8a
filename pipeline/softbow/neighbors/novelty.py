"""How unlike the training items a signature is, on a scale at which 1 is the threshold."""

from typing import NamedTuple

import numpy as np

from softbow.core.arrays import Array, FloatArray, IntArray
from softbow.neighbors.similarity import sketch

FALSE_ALARMS = 0.04
"""The share of ordinary items that lie above a threshold."""
MOST_ITEMS, WIDTH = 1024, 4096
"""A model keeps at most so many training items, each folded to at most so many values."""
RIDGE = 0.1
"""As a share of the signatures' variance."""
RARE = 1e-4
"""The share of a normal distribution that lies beyond each bound on the density."""


class Novelty(NamedTuple):
    """The larger of two measures, each over its threshold.

    One is a signature's distance from the span of the training items': the deviation that a
    Gaussian process has left there. Noise can lie near that span, but it uses few words. So the
    other is how far the signature's density lies from theirs.
    """

    gains: FloatArray
    """(dimensions,), as for `sketch`."""
    basis: FloatArray
    """(items, width). The squares of a sketch's products with it add up to what they explain."""
    bounds: FloatArray
    """The threshold of the distance, and the mean and the allowed deviation of the density."""

    @classmethod
    def fit(
        cls, gains: FloatArray, sketches: FloatArray, densities: FloatArray, units: IntArray
    ) -> "Novelty":
        """Learn from the `measures` of training items. Those of one unit are left out together."""
        from scipy.linalg import cho_solve, solve_triangular
        from scipy.special import stdtrit

        kernel, count = (rows := sketches.astype(float)) @ rows.T, len(rows)
        ridge = max(RIDGE * (kernel.diagonal().mean() - kernel.mean()), 1e-5)
        factor = np.linalg.cholesky(kernel + ridge * np.eye(count))
        inverse, variances = cho_solve((factor, True), np.eye(count)), np.empty(count)
        for unit in np.unique(units):
            own = np.flatnonzero(units == unit)
            variances[own] = np.linalg.inv(inverse[own][:, own]).diagonal() - ridge
        spread = max(densities.std(ddof=1), 1e-3) * np.sqrt(1 + 1 / count)
        deviations = np.abs(densities - densities.mean())
        allowed = max(spread * stdtrit(count - 1, 1 - RARE), np.quantile(deviations, 0.995))
        bounds = np.array([threshold(np.sqrt(variances.clip(1e-5))), densities.mean(), allowed])
        return cls(gains, solve_triangular(factor, rows, lower=True), bounds)

    def of_density_alone(self) -> "Novelty":
        """Drop the distance, and with it all that grows with the training items."""
        return Novelty(self.gains, np.zeros_like(self.basis[:1]), np.r_[np.inf, self.bounds[1:]])

    def arrays(self) -> dict[str, Array]:
        """Give the fields as they are stored, the basis in half precision."""
        return self._asdict() | {"basis": self.basis.astype(np.float16)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "Novelty":
        return cls(arrays["gains"], arrays["basis"].astype(np.float32), arrays["bounds"])

    def of(self, signatures: FloatArray) -> FloatArray:
        """Compute the (items,) novelty of (items, dimensions) signatures."""
        (sketches, densities), (most, mean, allowed) = measures(signatures, self.gains), self.bounds
        explained = np.square(sketches @ self.basis.T).sum(axis=1)
        distances = np.sqrt(np.maximum(1 - explained, 0))
        return np.maximum(distances / most, np.abs(densities - mean) / allowed).astype(np.float32)


def measures(signatures: FloatArray, gains: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Give each signature its sketch at norm 1, and its density: the logarithm of L1 over L2."""
    sketches, tiny = sketch(signatures, gains, WIDTH), np.float32(1e-20)
    sketches /= np.linalg.norm(sketches, axis=1, keepdims=True) + tiny
    norms = (np.linalg.norm(signatures, order, axis=1) + tiny for order in (1, 2))
    return sketches, np.log(np.divide(*norms))


def threshold(held_out: FloatArray) -> float:
    """Return the value that `FALSE_ALARMS` of new items exceed, from positive held-out values.

    It is an order statistic, or with too few for that a prediction bound for their logarithms.
    """
    from scipy.special import stdtrit

    values, count = np.sort(held_out), len(held_out)
    if place := int(FALSE_ALARMS * (count + 1)):
        return float(values[-place])
    logs = np.log(values)
    reach = stdtrit(count - 1, 1 - FALSE_ALARMS) * logs.std(ddof=1) * np.sqrt(1 + 1 / count)
    return float(max(np.exp(logs.mean() + reach), values[-1]))
