"""Recent admixture, as measured by LD among triples of sites.

After t generations of recombination, a pulse leaves a correlation of F (1 - c)^t between sites, and
so the sigma_d2 of a brief bottleneck. But it lies along one axis, so that the product of three
sites' correlations is about F^3. Drift has many axes, and leaves a product of about sigma_d2^2.
"""

from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.history.long_range.sums import DISTANCES, PRODUCTS, TRIPLE_WINDOWS, WEIGHT, Sums
from coalscope.history.long_range.theory import recombination_fraction
from coalscope.history.signal import EDGES, WIDTHS, Nuisance

_GAPS = np.array([[2, 4, 6], [3, 3, 6]])  # in windows, between the three sites
_SHARES = np.array([2, 1]) / 3  # of the triples, with those gaps
# The prior. Weaker pulses hardly move the curve, and later ones count as structure or families.
_GRID = np.reshape(np.meshgrid(np.geomspace(0.025, 0.2, 40), np.geomspace(2, 80, 40)), (2, -1))
_PRIOR_ODDS = 0.3
_DRIFT_ERROR = 0.08  # relative, of the product that drift is expected to give under an even map
_ALIKE, _DRIFT_ALIKE = 0.5, 0.9  # the correlations of noise, and of that error, from width to width
_OVERLAP = 2.0  # times the variance of independent triples, since neighbours share windows
_PRIOR_CHROMOSOMES = 3  # the weight of that variance, beside the one among chromosomes
_NOT_ADMIXTURE = 0.3  # a relative error of its LD, since one huge family would look the same


class Admixture(NamedTuple):
    """One pulse, which stands for all recent gene flow."""

    strength: float  # F: the share of the diversity that lay between the sources
    generations: float  # of recombination between them, which began in the migrants' children
    strength_error: float  # both errors are relative
    time_error: float

    @classmethod
    def of(cls, sums: Sums, unit: float, far: float, unevenness: float) -> Self | None:
        """None unless it is more likely than not. `far` is the LD that structure may make."""
        reach = DISTANCES[sums.linked[..., WEIGHT].sum(axis=0) > 0].max()
        used = (sums.triples[..., WEIGHT].sum(axis=0) > 0) & (_GAPS.max() * TRIPLE_WINDOWS <= reach)
        if used.sum() < 3 or len(sums.triples) != len(sums.linked):
            return None
        gaps = TRIPLE_WINDOWS[used, None, None] * _GAPS
        linked = sums.linked[..., :2] / [unit, 1]
        triples = sums.triples[:, used] / [unit**1.5, 1, unit**3]
        pairs, products = _means(linked.sum(axis=0), triples.sum(axis=0), gaps)
        kept, drift = 1 - recombination_fraction(gaps), _of_drift(pairs)
        of_kin = far**1.5 * np.array([np.ones(len(kept)), kept.prod(axis=2) @ _SHARES])
        covariance = of_kin.T @ of_kin + _alike(_error(linked, triples, gaps), used, _ALIKE)
        covariance += _alike(drift * (_DRIFT_ERROR + 2 * unevenness), used, _DRIFT_ALIKE)
        added = _of_pulses(pairs, kept) - drift
        gains = (added @ np.linalg.pinv(covariance) * (products - drift - added / 2)).sum(axis=1)
        chances = np.exp(gains - gains.max())
        if gains.max() + np.log(_PRIOR_ODDS * chances.mean()) < 0:
            return None
        errors = np.cov(np.log(_GRID), aweights=chances, ddof=0).diagonal() ** 0.5
        return cls(*np.exp(np.log(_GRID) @ chances / chances.sum()).tolist(), *errors.tolist())

    def nuisance(self) -> list[Nuisance]:
        error = float(np.hypot(2 * self.strength_error, _NOT_ADMIXTURE))
        return [
            Nuisance("LD from admixture", 1, error, low=0),
            Nuisance("relative error in the time of admixture", 0, self.time_error),
        ]

    def shapes(self, morgans: FloatArray) -> FloatArray:
        """[nuisance, bin]: the sigma_d2 that each adds."""
        decay = 2 * self.generations * np.log1p(-recombination_fraction(morgans))
        return self.strength**2 * np.exp(decay) * np.array([np.ones_like(decay), decay])

    def doubt(self) -> str:
        early, late = 1 + self.generations * np.exp([2 * self.time_error, -2 * self.time_error])
        return (
            f"The population seems to have mixed with another between {early:.0f} and {late:.0f} "
            "generations ago. The curve leaves out the LD that this makes. Earlier sizes are of "
            "both sources together, and the band reaches down to the size of one."
        )

    def one_source(self, sizes: FloatArray) -> FloatArray:
        """[cell]: the least share of the ancestors' effective size that one source can have had.

        While two lineages are in different sources, with a chance h of at most 1/2, they cannot
        coalesce. If a pair survives from the pulse back to some time with a chance S, and the
        sources were still apart then, h is at most F S / (1 - S + F S).
        """
        is_before = self.generations * np.exp(-2 * self.time_error) <= EDGES + 1
        drift = np.cumulative_sum(WIDTHS * (is_before / sizes / 2)[:-1], include_initial=True)
        survival, f = np.exp(-drift), self.strength
        return 1 - is_before * f / np.maximum(1 - (1 - f) * survival, 2 * f * survival)


def _means(linked: FloatArray, triples: FloatArray, gaps: FloatArray) -> tuple[FloatArray, ...]:
    """From sums over the chromosomes: sigma_d2 at the gaps, and the mean product[width]."""
    seen = linked[:, WEIGHT] > 0
    pairs = np.interp(gaps, DISTANCES[seen], linked[seen, PRODUCTS] / linked[seen, WEIGHT])
    return pairs.clip(0), triples[:, PRODUCTS] / triples[:, WEIGHT]


def _error(linked: FloatArray, triples: FloatArray, gaps: FloatArray) -> FloatArray:
    """[width]: that of the product less drift's, by the infinitesimal jackknife of chromosomes."""
    totals, step = (linked.sum(axis=0), triples.sum(axis=0)), 0.01
    moved = ((totals[0] + step * a, totals[1] + step * b) for a, b in zip(linked, triples))
    means = (_means(*x, gaps) for x in (totals, *moved))
    excess, *others = (products - _of_drift(pairs) for pairs, products in means)
    among = (((np.array(others) - excess) / step) ** 2).sum(axis=0)
    _, weight, squares = totals[1].T
    chromosomes = weight**2 / (triples[..., WEIGHT] ** 2).sum(axis=0)
    prior = _PRIOR_CHROMOSOMES * _OVERLAP * squares / weight**2
    return np.sqrt((chromosomes * among + prior) / (chromosomes - 1 + _PRIOR_CHROMOSOMES))


def _of_drift(pairs: FloatArray) -> FloatArray:
    """The product that drift leaves, from the three pairs' sigma_d2, whatever the history."""
    # The last factor is 1/2 after one brief bottleneck, and 1 under a constant size.
    return (pairs[..., 0] * pairs[..., 1] + 0.85 * pairs[..., 2] ** 2) @ _SHARES


def _of_pulses(pairs: FloatArray, kept: FloatArray) -> FloatArray:
    """[point of the grid, width]: the product from a pulse, from drift, and from drift since it."""
    strengths, times = _GRID[..., None, None, None]
    left = kept**times
    drift = (pairs - (strengths * left) ** 2).clip(0)
    since = (drift * (1 - left**2))[..., 2] * (strengths**2 * left).sum(axis=3)
    return ((strengths * left).prod(axis=3) + since) @ _SHARES + _of_drift(drift)


def _alike(errors: FloatArray, used: BoolArray, correlation: float) -> FloatArray:
    widths = np.flatnonzero(used)
    return np.outer(errors, errors) * correlation ** abs(widths - widths[:, None])
