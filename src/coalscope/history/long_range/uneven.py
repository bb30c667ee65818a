"""An uneven rate of recombination that the map does not show, as measured by LD along the genome.

The logarithm of the true rate over the mapped one is taken as a normal process, whose covariance at
a distance h is proportional to log(1 + REACH / h). Where the rate is low, LD is high. So the
covariance of LD between nearby stretches of a chromosome measures that process.
"""

from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.history.long_range.sums import (
    DISTANCES,
    LOCAL_LEVELS,
    NEAR,
    STRETCH,
    Sums,
)

_REACH = 0.25  # Morgans
_LAGS = np.arange(2, 9)  # in stretches; neighbours share too many pairs of sites
_FEWEST_PAIRS = 30  # of stretches
# The covariance under an even rate, over sigma_d2. It was fitted to Wright-Fisher genomes.
_OF_DRIFT = 0.6
_MOST_BROAD, _MOST_FINE = 0.5, 0.15
_BROAD_ERROR, _FINE_ERROR = 0.3, 0.7  # relative: the shape is assumed, and the fine part not seen


class Unevenness(NamedTuple):
    """The scale of the process, at distances over one stretch, and its standard error."""

    value: float = 0.0
    error: float = 0.0

    @classmethod
    def of(cls, sums: Sums, morgans: FloatArray, sigma_d2: FloatArray) -> Self:
        """Given the observed bins. A value that may be chance is shrunk towards 0."""
        near = (morgans < DISTANCES[NEAR * (1 + LOCAL_LEVELS)]) & (sigma_d2 > 0)
        if near.sum() < 2 * NEAR or (found := _covariance(sums)) is None:
            return cls()
        covariance, error, shares = found
        power = min(np.polyfit(np.log(morgans[near]), np.log(sigma_d2[near]), 1)[0], -0.2)
        of_drift = _OF_DRIFT * shares @ np.interp(_LAGS * STRETCH, morgans, sigma_d2).clip(0)
        shape = shares @ _shapes()
        excess, scale = max(covariance - of_drift, 0), power**2 * shape
        error = np.hypot(error, of_drift / 2)
        value = np.log1p(excess) / scale * (kept := excess**2 / (excess**2 + 4 * error**2))
        error *= kept**0.5 / (1 + excess) / scale
        return cls(min(float(value), _MOST_BROAD), min(float(error), _MOST_BROAD / 12**0.5))

    def variances(self, morgans: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The variance of log(true distance / mapped distance), and its errors [2, bin].

        One error is of the broad variation that was measured, and one of the finer variation.
        """
        broad = np.log1p(4.5 * _REACH / (morgans + STRETCH))
        fine = min(self.value, _MOST_FINE) * np.log1p(STRETCH / morgans)
        error = np.hypot(self.error, _BROAD_ERROR * self.value)
        return self.value * broad + fine, np.array([error * broad, _FINE_ERROR * fine])


def _shapes() -> FloatArray:
    return np.log1p(_REACH / (_LAGS * STRETCH))


def _covariance(sums: Sums) -> tuple[float, float, FloatArray] | None:
    """The covariance of relative LD in nearby stretches, its error, and each lag's share."""
    total = sums.stretches.sum(axis=0)
    if not (seen := (total > 0).all(axis=1)).any():
        return None
    products, weights = (sums.stretches[:, seen] / total[seen]).sum(axis=1).T
    # A stretch that is dense in sites says little more than the others.
    capped = np.minimum(weights, np.median(weights[weights > 0]))
    excess = (products - weights) * capped / weights.clip(1e-300)
    chromosome = sums.rows_of_stretches()
    terms, shares = [], np.zeros(len(_LAGS))
    for i, (lag, shape) in enumerate(zip(_LAGS, _shapes())):
        same = chromosome[lag:] == chromosome[:-lag]
        terms.append(shape * (excess[lag:] * excess[:-lag])[same])
        shares[i] = shape * (capped[lag:] * capped[:-lag])[same].sum()
    if np.count_nonzero(every := np.concatenate(terms)) < _FEWEST_PAIRS:
        return None
    return every.sum() / shares.sum(), np.linalg.norm(every) / shares.sum(), shares / shares.sum()
