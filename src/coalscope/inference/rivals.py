"""Ranking and testing fits of one data set that need not be nested, under a composite likelihood.

Each fit gives every independent unit's contribution to its score and its log-likelihood. To second
order, these give the fit's log-likelihood under any other weighting of the units, with no refit.
"""

from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.uncertainty import invert

LEVEL = 0.05  # a model with a smaller p-value against the best is rejected
_DRAWS = 4000


class Rival(NamedTuple):
    log_likelihood: float
    heights: np.ndarray  # [unit]: what each adds to the log-likelihood, but for a shared constant
    scores: np.ndarray  # [unit, parameter], in coordinates whose information is the identity
    degrees_of_freedom: float
    inflation: float = 1.0  # of the units' variance, where they are not independent

    @classmethod
    def of(
        cls, log_likelihood: float, heights: FloatArray, scores: FloatArray, information: FloatArray
    ) -> "Rival":
        """From the `scores` [unit, parameter] of independent units."""
        if scores.size:
            scale = 1 / np.sqrt(np.maximum(information.diagonal(), 1e-300))
            variances, axes = np.linalg.eigh(invert(information) / np.outer(scale, scale))
            scores = scores * scale @ axes * np.sqrt(np.maximum(variances, 0))
        return cls(log_likelihood, heights - heights.mean(), scores, len(heights) - 1)

    @property
    def optimism(self) -> float:
        """What the fit gains by having seen the data: the effective number of parameters."""
        return self.inflation * float((self.scores**2).sum())

    @property
    def held_out(self) -> float:
        """The log-likelihood of each unit under a fit to the others, summed (Varin & Vidoni)."""
        return self.log_likelihood - self.optimism


def p_value(fit: Rival, better: Rival, *, is_nested: bool = False, allowance: float = 0) -> float:
    """The chance that `better` would lead by so much, were `fit` at least as near the truth.

    The lead varies in two ways: with the noise along the difference between the two predictions
    (Vuong 1989), and with how much of the noise each model absorbs. Nested models have only the
    second. Both are drawn with the units' covariance. `allowance` is taken off the lead.
    """
    rng, freedom = np.random.default_rng(1), min(fit.degrees_of_freedom, better.degrees_of_freedom)
    root = np.linalg.qr(np.c_[better.heights - fit.heights, better.scores, fit.scores], mode="r")
    draws = rng.standard_normal((_DRAWS, len(root))) @ root
    draws *= np.sqrt(
        max(fit.inflation, better.inflation) * freedom / rng.chisquare(freedom, (_DRAWS, 1))
    )
    along, won, lost = np.split(draws, [1, 1 + better.scores.shape[1]], axis=1)
    # A model is never rejected just for failing to absorb as much noise as it might have.
    absorbed = np.maximum((won**2).sum(axis=1) - (lost**2).sum(axis=1), 0) / 2
    leads = absorbed + along[:, 0] * (not is_nested)
    lead = better.log_likelihood - fit.log_likelihood - allowance
    return (1 + int(np.count_nonzero(leads >= lead - 1e-9))) / (1 + _DRAWS)
