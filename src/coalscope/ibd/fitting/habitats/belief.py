"""Which sides of a box are edges, and how near: the prior, and the posterior."""

import itertools as it
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray

# The nearness of the boxes with one margin all round, at quantiles of the arcsine law. Samples
# often reach the coast, and a uniform prior would pull such a margin outward.
ALL_ROUND = np.sin(np.pi / 2 * (np.arange(25) + 0.5) / 25) ** 2
_NEGLECTED = 0.005  # of the posterior's weight


class Belief(NamedTuple):
    """The posterior of nearness, for each kind of habitat. The first kind has no edge."""

    weights: FloatArray
    means: FloatArray  # [kind, side]
    covariances: FloatArray

    @classmethod
    def of(cls, estimate: FloatArray, covariance: FloatArray, evidence: FloatArray) -> "Belief":
        """The posterior, from the estimated nearness of each side.

        A priori, half of all habitats have no edge within reach. A quarter have about one margin
        all round, for which there is other `evidence`. The rest have any set of sides, each with a
        nearness that has the mean and variance of a uniform number.
        """
        sides, rounds = len(estimate), len(ALL_ROUND)
        sets = np.array([*it.product([0.0, 1], repeat=sides)])
        centres = np.vstack([sets / 2, np.outer(ALL_ROUND, np.ones(sides))])
        variances = np.vstack([sets, (centres[len(sets) :] / 2) ** 2]) / 12
        spreads = variances[:, :, None] * np.eye(sides)
        logs = np.log([2, *[1 / (len(sets) - 1)] * (len(sets) - 1), *[1 / rounds] * rounds])
        logs[len(sets) :] += evidence
        precisions, misses = np.linalg.inv(spreads + covariance), estimate - centres
        pulls = np.einsum("kij,kj->ki", precisions, misses)
        logs += (np.linalg.slogdet(precisions)[1] - np.vecdot(misses, pulls)) / 2
        weights, means = np.exp(logs - logs.max()), centres + variances * pulls
        posteriors = spreads - spreads @ precisions @ spreads
        return cls(weights / weights.sum(), means.clip(0, 1), posteriors)

    @property
    def chance(self) -> float:
        return float(self.weights @ self.means.any(axis=1))

    @property
    def choice(self) -> FloatArray:
        """The mean of the likeliest kind that has an edge; those all round count as one."""
        weights, rounds = self.weights * self.means.any(axis=1), len(ALL_ROUND)
        if weights[:-rounds].max() >= weights[-rounds:].sum():
            return self.means[weights[:-rounds].argmax()]
        return np.average(self.means[-rounds:], axis=0, weights=weights[-rounds:])

    @property
    def likely(self) -> IntArray:
        """The kinds that hold nearly all the weight."""
        order = np.argsort(self.weights)
        return order[np.cumsum(self.weights[order]) > _NEGLECTED]

    @property
    def errors(self) -> FloatArray:
        """A square root [independent error, side] of the mean covariance within a kind."""
        variances, directions = np.linalg.eigh(np.tensordot(self.weights, self.covariances, 1))
        return (directions * np.sqrt(np.maximum(variances, 0))).T
