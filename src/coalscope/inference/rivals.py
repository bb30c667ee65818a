"""Ranking and testing fits of one data set that need not be nested, under a composite likelihood.

Each fit says what every independent unit of the data adds to its score and to its height. To second
order, that gives the fit's log-likelihood under any other weighting of the units, with no refit.
"""

from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.uncertainty import invert

_DRAWS = 4000


class Rival(NamedTuple):
    log_likelihood: float
    heights: np.ndarray  # [unit]: what each adds to the log-likelihood, but for a shared constant
    products: np.ndarray  # [unit, unit]: of their scores, in the metric of the inverse information

    @classmethod
    def of(
        cls, log_likelihood: float, heights: FloatArray, scores: FloatArray, information: FloatArray
    ) -> "Rival":
        """`scores` are by [unit, parameter]."""
        products = scores @ invert(information) @ scores.T if scores.size else 0 * np.diag(heights)
        return cls(log_likelihood, heights - heights.mean(), products)

    @property
    def optimism(self) -> float:
        """What the fit gains by having seen the data: the effective number of parameters."""
        return float(self.products.trace())

    @property
    def held_out(self) -> float:
        """The log-likelihood of each unit under a fit to the others, summed (Varin & Vidoni)."""
        return self.log_likelihood - self.optimism


def p_value(fit: Rival, better: Rival, *, is_nested: bool = False, allowance: float = 0) -> float:
    """The chance that `better` would lead by so much, were `fit` at least as near the truth.

    The lead varies in two ways: with the noise along the difference between the two predictions
    (Vuong 1989), and with how much of the noise each model absorbs. Nested models have only the
    second. Both are drawn by giving the units random signs. `allowance` is taken off the lead.
    """
    rng, units = np.random.default_rng(1), len(fit.heights)
    # Student's tails, since the units are few.
    signs = rng.standard_normal((_DRAWS, units))
    signs *= np.sqrt((units - 1) / rng.chisquare(units - 1, (_DRAWS, 1)))
    leads = np.einsum("du,du->d", signs @ (better.products - fit.products), signs) / 2
    if not is_nested:
        leads += signs @ (better.heights - fit.heights)
    lead = better.log_likelihood - fit.log_likelihood - allowance
    return (1 + int(np.count_nonzero(leads >= lead))) / (1 + _DRAWS)
