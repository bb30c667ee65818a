"""How much a map's scores vary by chance, which sets its tests and its intervals.

Counts vary up to twenty times as much as Poisson's. A sample whose parents moved far shares
differently with everyone, which its own pairs show. Neighbours share ancestors too. The chromosomes
show the part of that which comes from shared haplotypes, and a shared pedigree adds about as much.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.mapping import hidden, smoothing
from coalscope.ibd.mapping.model.pairs import Pairs
from coalscope.ibd.mapping.model.surface import Surface
from coalscope.ibd.mapping.smoothing import Fitted, Linear, Penalty
from coalscope.inference import goodness
from coalscope.inference.problem import Residuals
from coalscope.inference.uncertainty import LEVEL, invert

_PATTERNS = (4, 16, 48)  # the numbers of patterns, broadest first, that the tests sum over
_FEWEST_CHROMOSOMES = 3
_BATCH = 16  # scores that are summed together
_TYPICAL = 32  # quantities that stand for all, where the parts of the noise are weighed


class _Scores(NamedTuple):
    """What each source and each chromosome adds to some scores, [unit, score]."""

    by_source: FloatArray
    by_chromosome: FloatArray

    @classmethod
    def of(cls, pairs: Pairs, expected: FloatArray, slopes: FloatArray) -> Self:
        """`slopes` [score, group, class] are those of the logarithm of `expected`."""
        from scipy.sparse import diags_array, kron, vstack

        due = kron(pairs.source_pairs, np.ones((1, expected.shape[1])))
        due = due @ diags_array(expected.ravel())
        units = vstack([pairs.source_counts - due, pairs.chromosome_counts], "csc", np.float32)
        batches = np.split(slopes.reshape(len(slopes), -1), range(_BATCH, len(slopes), _BATCH))
        sums = np.hstack([units @ x.T for x in batches], dtype=float)
        by_source, along = np.split(sums, [due.shape[0]])
        segments = pairs.chromosome_counts.sum(axis=1)
        if (count := np.count_nonzero(segments)) < _FEWEST_CHROMOSOMES:
            return cls(by_source, along[:0])
        along -= np.outer(segments / segments.sum(), along.sum(axis=0))
        return cls(by_source, along * np.sqrt(count / (count - 1)))

    def weights(self, pairs: Pairs, expected: FloatArray, slopes: FloatArray) -> FloatArray:
        """Each unit's weight in a square root of the covariance, for scores like these."""
        poisson = np.einsum("kgc,kgc,gc->k", slopes, slopes, expected) + 1e-300

        def excess(rows: FloatArray) -> float:
            return float(np.mean((rows**2).sum(axis=0) / poisson)) + 1e-300

        # Each pair is counted for both of its samples, so one count of the pairs' own noise goes.
        alone = excess(np.einsum("kgc,gc->gk", slopes, pairs.counts - expected))
        excesses = [excess(x) for x in self]
        squares = np.array([max(1 - alone / excesses[0], 0.5), 2 * max(1 - 1 / excesses[1], 0)])
        return np.sqrt(squares / min(squares @ excesses, 1)).repeat([len(x) for x in self])


def errors(pairs: Pairs, expected: FloatArray, slopes: FloatArray) -> FloatArray:
    """A square root [error, score] of the covariance of the scores with these log `slopes`."""
    scores = _Scores.of(pairs, expected, slopes)
    return np.vstack(scores) * scores.weights(pairs, expected, slopes)[:, None]


def degrees_of_freedom(pairs: Pairs) -> int:
    return int(np.count_nonzero(pairs.source_pairs.sum(axis=1))) - 1


class Patterns(NamedTuple):
    """Ways in which a landscape could be uneven: the broadest that the samples can show."""

    slopes: FloatArray  # [pattern, group, class], each with an information of 1
    scores: FloatArray

    @classmethod
    def of(cls, surface: Surface, even: Linear, penalty: Penalty) -> Self:
        """The patterns, orthogonal to the directions in which an even landscape can change."""
        from scipy.linalg import eigh

        along, information = surface.layout.even(), even.information
        others = np.eye(len(information))
        others -= information @ along.T @ invert(along @ information @ along.T) @ along
        left, precision = others @ information @ others.T, penalty.precision(even.found.point)
        size = len(left)
        gains, modes = eigh(
            left, precision, subset_by_index=(max(size - _PATTERNS[-1], 0), size - 1)
        )
        kept = np.flatnonzero(gains > 1e-6 * gains[-1])[::-1]
        directions = (modes[:, kept] / np.sqrt(gains[kept])).T @ others
        slopes = np.tensordot(directions.astype(np.float32), even.slopes(), 1)
        return cls(slopes, directions @ even.score)

    def test(self, pairs: Pairs, expected: FloatArray) -> tuple[float | None, float]:
        """The p-value, and the overdispersion. The noise is taken about the fitted map, which
        `expected` is from, so that real features do not pass for it.
        """
        noise, freedom = errors(pairs, expected, self.slopes), degrees_of_freedom(pairs)
        tests = [
            Residuals(self.scores[:x], np.empty((0, len(self.scores[:x]))), noise[:, :x], freedom)
            for x in _PATTERNS
        ]
        return goodness.of_several(tests), float((noise**2).sum(axis=0).mean())

    def changing(self, counts: FloatArray, expected: FloatArray) -> Self:
        """The same patterns, as differences between the longest segments and the shortest."""
        first, last = expected[:, 0], expected[:, -1]
        contrast = np.zeros(expected.shape)
        contrast[:, 0], contrast[:, -1] = -last / (first + last), first / (first + last)
        own = self.slopes[..., [0, -1]].mean(axis=2, keepdims=True) * contrast
        # A change that is the same everywhere belongs to the trend in time.
        level = contrast / np.sqrt((contrast**2 * expected).sum())
        own -= np.multiply.outer(np.tensordot(own, level * expected), level)
        return type(self)(own, np.tensordot(own, counts - expected))


@dataclass(frozen=True)
class Spread:
    """The uncertainty of any smooth function of a map, from noise and from the smoothing."""

    pairs: Pairs
    linear: Linear
    penalty: Penalty
    overdispersion: float
    hidden: FloatArray  # as `hidden.pulls_on_fit` gives them
    shifts: FloatArray  # [doubt, parameter]: further errors, each of one standard deviation

    @classmethod
    def of(cls, fit: Fitted, overdispersion: float, shifts: FloatArray) -> Self:
        unseen = hidden.pulls_on_fit(fit, overdispersion)
        return cls(fit.surface.pairs, fit.linear, fit.penalty, overdispersion, unseen, shifts)

    @property
    def quantile(self) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(self.degrees_of_freedom, (1 + LEVEL) / 2))

    @property
    def degrees_of_freedom(self) -> int:
        return min(degrees_of_freedom(self.pairs), smoothing.PLACES - 1)

    @cached_property
    def _precision(self) -> FloatArray:
        return self.penalty.precision(self.linear.found.point)

    @cached_property
    def _scores(self) -> _Scores:
        return _Scores.of(self.pairs, self.linear.found.expected, self.linear.slopes())

    def standard_errors(self, gradients: FloatArray) -> FloatArray:
        """`gradients` are [quantity, parameter]."""
        information, expected = self.linear.information, self.linear.found.expected
        pulls = smoothing.solved(information + self._precision, gradients.T).T
        typical = pulls[:: 1 + len(pulls) // _TYPICAL]
        slopes = np.tensordot(typical.astype(np.float32), self.linear.slopes(), 1)
        scores = _Scores._make(x @ typical.T for x in self._scores)
        weights = scores.weights(self.pairs, expected, slopes)
        measured = weights**2 @ (np.vstack(self._scores) @ pulls.T) ** 2
        # What is measured rests on few samples, and misses some of what neighbours share.
        usual = self.overdispersion * np.vecdot(pulls @ information, pulls)
        of_priors = self.overdispersion * pulls**2 @ self.penalty.ridge
        further = (np.hstack([pulls @ self.hidden, gradients @ self.shifts.T]) ** 2).sum(axis=1)
        return np.sqrt(np.maximum(measured, usual) + of_priors + further)
