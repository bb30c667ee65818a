"""Samples of different ages.

Samples of ages a and b are 2 T - a - b meioses apart if their ancestor lived T generations ago. So
the theory for samples of one age holds with t = T - (a + b) / 2, from t = |a - b| / 2 on.
"""

import itertools as it
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.models.histories import History

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_GAP_STEP, _AGE_STEP = 0.15, 0.3  # in the logarithm, between kinds of pair
_AGE_KINDS = 64
_GAPS_IN_CLASS = 5


def variance(history: History, ages: FloatArray, t: FloatArray) -> FloatArray:
    """[pair, t]: the mean of the two lineages' variances, for `ages` [pair, 2]."""
    before = history.variance_at(ages).mean(axis=1, keepdims=True)
    found = history.variance_at(t + ages.mean(axis=1, keepdims=True)) - before
    return np.maximum(found, min(history.sigmas) ** 2 * t)


def kinds(ages: FloatArray) -> IntArray:
    """Pairs [pair, 2] of one kind are alike in the gap between their ages, and in the younger."""
    gap, younger = np.abs(ages[:, 0] - ages[:, 1]), np.minimum(ages[:, 0], ages[:, 1])
    gap, younger = np.log1p(gap) / _GAP_STEP, np.log1p(younger) / _AGE_STEP
    return gap.astype(np.int32) * _AGE_KINDS + younger.astype(np.int32)


def classes(kinds: IntArray, middle_age: float) -> IntArray:
    """Fewer and wider than the kinds: gaps that double, among younger and among older samples."""
    gap, younger = np.divmod(kinds, _AGE_KINDS)
    return 2 * (gap // _GAPS_IN_CLASS) + (younger > np.log1p(middle_age) / _AGE_STEP)


@dataclass(frozen=True)
class PairAges:
    """The ages of the pairs in each row of a table."""

    ages: FloatArray  # [kind, (younger, older)]
    shares: "csr_array"  # [row, kind]

    def rows(self, chosen: IntArray | slice) -> Self:
        return type(self)(self.ages, self.shares[chosen])

    @property
    def means(self) -> FloatArray:
        return self.shares @ self.ages.mean(axis=1)

    def history(
        self, history: History, t: FloatArray, widths: FloatArray, first: float
    ) -> tuple[FloatArray, FloatArray]:
        """Variance and density [row, t], for an integral from `first` with these nodes and widths.

        Each node stands for a span of time. Only the part before the older sample's birth counts,
        and a part on each side of a break has its own density.
        """
        mean, older = self.ages.mean(axis=1, keepdims=True), self.ages[:, 1:]
        ends = first + np.cumsum(widths) + mean
        starts, rate = np.maximum(ends - widths, older), np.zeros(ends.shape)
        for low, high in it.pairwise([0, *sorted(history.density_breaks), np.inf]):
            start, end = np.maximum(starts, low), np.minimum(ends, high)
            density = history.density_at((start + end).ravel() / 2).reshape(ends.shape)
            rate += np.maximum(end - start, 0) / widths / density
        return self.shares @ variance(history, self.ages, t), 1 / (self.shares @ rate + 1e-150)
