"""Two-locus statistics where the map gives only the mean distance of a pair of sites.

At a map distance d, the true distance is

    r = d R (1 - hotspots + hotspots S) + 2 conversion tract (1 - exp(-d / tract))

R and S are independent and have means of 1. S is the heat of the hotspots between the two sites,
which lie at random: it is 0 if there is none, and else is taken as lognormal. R is lognormal at a
`skew` of 0. At 1 it is about gamma, and has the long cold stretches of the human map. The log rate
is a sum of parts, each with a variance and an exponential correlation of its own length, and the
variance of log R is that of their mean over d.

The equations are solved once, at a few values of r. Every cell's average is linear in those.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, hermite_e

from coalscope.core.arrays import FloatArray
from coalscope.demography.timeline import Interval, Plan
from coalscope.ld.models import theory

_FIRST, _STEP, _POINTS = math.log(1e-10), 0.04, 640  # a grid in log r, which ends past 10 Morgans
_HEAT_SQUARED = 3.0  # a hotspot's mean squared heat over its squared mean, about as in humans
_SLIGHT = 0.05  # a variance of log R
_FAR = 200  # where r is so many times every other rate, the statistics are linear in 1 / r
_PANEL = 6.0  # the span of log(r + offset) that one set of Chebyshev nodes covers to 1e-3


class Unevenness(NamedTuple):
    """What the map does not show. Lengths are in Morgans."""

    hotspots: float  # the share of crossovers in them
    strength: float  # the mean length of map in one
    variances: tuple[float, ...]  # of the parts of the log rate
    lengths: tuple[float, ...]  # of their correlations
    skew: float  # of the log rate, toward low values
    conversion: float  # gene conversions for each crossover
    tract: float  # their mean length

    def distances(
        self, d: FloatArray, spread: FloatArray | float = 0.0
    ) -> tuple[FloatArray, FloatArray]:
        """Quadrature nodes [..., node] for r at each mean map distance, and their weights.

        `spread` is the variance of the logarithm of the map distance itself.
        """
        d = d[..., None]
        (hot, of_hot), (rough, of_rough) = self._hot(d), self._rough(d, spread)
        r = ((d * rough)[..., None] * hot[..., None, :]).reshape(*d.shape[:-1], -1)
        weights = (of_rough[..., None] * of_hot[..., None, :]).reshape(r.shape)
        return r - 2 * self.conversion * self.tract * np.expm1(-d / self.tract), weights

    def _hot(self, d: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The factor from hotspots. A small share means few, not weak, so its effect is linear."""
        share = max(self.hotspots, 1e-12)
        count = share * d / self.strength  # of hotspots between the sites, on average
        some = -np.expm1(-count)
        heat, masses = _skewed(np.log(some * (1 + _HEAT_SQUARED / count)), 0.0, 5)
        nodes = 1 + share * (np.concatenate([0 * d, heat / some], -1) - 1)
        return nodes, np.concatenate([1 - some, some * masses], -1)

    def _rough(self, d: FloatArray, spread: FloatArray | float) -> tuple[FloatArray, FloatArray]:
        """The factor from roughness. A variance near 0 is modelled as a chance of a larger one.

        That keeps the model smooth at 0 and below it.
        """
        t = np.maximum(d / self.lengths, 1e-5)
        variance = (2 * (t + np.expm1(-t)) / t**2 @ self.variances + spread)[..., None]
        larger = np.hypot(variance, _SLIGHT)
        rates, masses = _skewed(larger, self.skew, 7)
        chance = variance / larger
        nodes = np.concatenate([rates, np.ones_like(d)], -1)
        return nodes, np.concatenate([chance * masses, 1 - chance], -1)


def _skewed(variance: FloatArray, skew: float, count: int) -> tuple[FloatArray, FloatArray]:
    """Nodes and weights for a factor with a mean of 1, given the variance of its logarithm.

    With a `skew` of 0 it is lognormal. With 1, it has a gamma's longer tail toward low values.
    """
    z, masses = _normal(count)
    nodes = np.exp(np.sqrt(variance) * z - skew * variance * z**2 / 6)
    return nodes / (nodes @ masses)[..., None], masses


@functools.cache
def _normal(count: int) -> tuple[FloatArray, FloatArray]:
    nodes, weights = hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


class Curves(NamedTuple):
    """The statistics [statistic, node] at a few values of r, which `_rule` gives."""

    table: FloatArray
    offset: float
    top: float


@dataclass(frozen=True, eq=False)
class Cells:
    """Narrow ranges of map distance, within which it is uniform."""

    low: FloatArray
    high: FloatArray

    @functools.cached_property
    def _top(self) -> float:
        return max(2 * float(self.high.max()), 0.01)

    def curves(self, plan: Plan, stretch: float, directions: int = 0) -> Curves:
        """Under a history, with every r multiplied by `stretch`. See `theory.solve`."""
        theta, time = theory.depths(plan)
        offset = 2.0 ** -round(math.log2(stretch * (theta + time)))
        top = min(self._top, 2.0 ** round(math.log2(_FAR * _fastest_rate(plan) / stretch)))
        table = theory.solve(plan, _rule(offset, top)[0], None, theta, stretch, directions)
        return Curves(table, offset, top)

    def blank(self, offset: float) -> tuple[Curves, FloatArray]:
        """Curves that still lack their table, and the values of r at which to fill it."""
        return Curves(np.zeros(0), offset, self._top), _rule(offset, self._top)[0].ravel()

    def averages(self, curves: Curves, unevenness: Unevenness) -> FloatArray:
        """[..., statistic, cell]."""
        return curves.table @ _weights(self, curves.offset, curves.top, unevenness)


def _fastest_rate(plan: Plan) -> float:
    """Of drift, migration and the passing of epochs, over the slowest of recombination."""
    steps = [step for step in plan if isinstance(step, Interval)]
    sizes = [x for step in steps for x in step.sizes if x]
    rates = [0.5 / float(min(x.start, x.end)) for x in sizes]
    rates += [1 / float(step.generations) for step in steps[1:] if step.generations]
    rates += [rate for step in steps for *_, rate in step.migrations]
    return max(rates) / max(1 - max(x.inbreeding for x in sizes), 1e-9)


@functools.lru_cache(16)
def _weights(cells: Cells, offset: float, top: float, unevenness: Unevenness) -> FloatArray:
    """[node, cell]. A quadratic B-spline shares each r among the grid, so slopes are smooth."""
    count, d = len(cells.low), np.maximum((cells.low + cells.high) / 2, 1e-12)
    r, weights = unevenness.distances(d, np.log1p(((cells.high - cells.low) / d) ** 2 / 12))
    place = np.clip((np.log(r) - _FIRST) / _STEP, 1, _POINTS - 2)
    nearest = np.rint(place)
    at = (nearest.astype(np.int64) + _POINTS * np.arange(count)[:, None]).ravel()
    lower, upper = (weights / 2 * (0.5 + x) ** 2 for x in (nearest - place, place - nearest))
    masses = sum(
        np.bincount(at + side, x.ravel(), count * _POINTS)
        for side, x in ((-1, lower), (0, weights - lower - upper), (1, upper))
    )
    return (np.reshape(masses, (count, -1)) @ _rule(offset, top)[1]).T


@functools.lru_cache(32)
def _rule(offset: float, top: float) -> tuple[FloatArray, FloatArray]:
    """Values of r [panel, lane] up to `top`, and the weights [point, node] that give the grid's.

    Past `top`, where the equations are slow to solve, a statistic is linear in 1 / (r + offset).
    """
    from coalscope.ld._vectors import LANES

    span = math.log1p(top / offset)
    panels, (nodes, to_series, *_) = math.ceil(span / _PANEL), theory.polynomials(LANES)

    def interpolating(x: FloatArray) -> FloatArray:
        panel = np.minimum(x / span * panels, panels - 1).astype(int)
        lagrange = chebyshev.chebvander(2 * (x / span * panels - panel) - 1, LANES - 1) @ to_series
        return np.hstack([lagrange * (panel == i)[:, None] for i in range(panels)])

    x = np.log1p(np.exp(_FIRST + _STEP * np.arange(_POINTS)) / offset)
    back = min(span, math.log(2))
    before, last = interpolating(np.array([span - back, span]))
    beyond = -np.expm1(-np.maximum(x - span, 0)) / math.expm1(back)
    weights = interpolating(np.minimum(x, span)) + np.outer(beyond, last - before)
    places = (np.arange(panels)[:, None] + (nodes + 1) / 2) * span / panels
    return offset * np.expm1(places), weights
