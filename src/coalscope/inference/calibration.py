"""Intervals that invert a likelihood-ratio test whose null distribution is simulated.

A value is inside the interval unless data simulated at that value, with the other parameters at
their best fit given it, seldom reject it as strongly as the observed data do. The cutoff changes
slowly with the value, so a few simulations locate each end.
"""

from dataclasses import dataclass

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Simulable
from coalscope.inference.uncertainty import LEVEL, Intervals

_WAYS = np.union1d(2.0 ** np.arange(-10, 0), np.linspace(0, 1, 9))  # shares of the way to a bound
_ROUGH = 100  # replicates for a cutoff that only guides the search
_MOST_TESTS = 6  # for each end
_CLOSE = 0.04  # about the Monte Carlo error of a cutoff


@dataclass(frozen=True)
class _Test:
    """Of parameter i's value, from the estimate (way 0) to one of its bounds (way 1)."""

    problem: Simulable
    space: Space
    i: int
    start: float
    bound: float
    seed: int  # the same draws at every value keep the cutoff smooth

    def at(self, way: float) -> float:
        return self.bound if way == 1 else self.start + way * (self.bound - self.start)

    def evidence(
        self, data: FloatArray, way: float, also_from: FloatArray | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """The root of each data set's log-likelihood ratio, and its best fit given the value."""
        held = self.problem.peaks(data, (self.i, self.at(way)), also_from)
        heights = self.problem.peaks(data, also_from=held.points).heights
        ratios = np.maximum(heights - held.heights, 0) / self.problem.noise(heights)
        return np.sqrt(ratios), held.points

    def cutoff(self, null: FloatArray, way: float, replicates: int) -> float:
        rng = np.random.default_rng(self.seed)
        data = self.problem.simulate(self.space.values(null), replicates, rng)
        simulated = self.evidence(data, way, np.tile(null, (replicates, 1)))[0]
        return float(np.quantile(simulated, LEVEL, method="weibull"))

    def end(self, replicates: int) -> float:
        if self.start == self.bound:
            return self.bound
        observed = {way: self.evidence(self.problem.observed[None], way) for way in _WAYS}
        cutoffs = {0.0: self.cutoff(observed[0.0][1][0], 0.0, _ROUGH)}
        if (
            cutoffs[0.0] < 0.1
        ):  # at a bound where all data look alike, which says nothing of the rest
            cutoffs |= {x: self.cutoff(observed[x][1][0], x, _ROUGH) for x in (2**-6, 2**-3, 0.5)}
        if (furthest := observed[1.0][0][0]) < 6 * max(cutoffs.values()):
            cutoffs[1.0] = self.cutoff(observed[1.0][1][0], 1.0, _ROUGH)
            if furthest <= 0.6 * cutoffs[1.0]:
                return self.bound
        way = _last_crossing(observed, cutoffs)
        for _ in range(_MOST_TESTS):
            observed[way] = self.evidence(self.problem.observed[None], way)
            cutoffs[way] = self.cutoff(observed[way][1][0], way, replicates)
            is_close = abs(observed[way][0][0] - cutoffs[way]) <= _CLOSE * cutoffs[way]
            way, before = _last_crossing(observed, cutoffs), way
            if way == before or (is_close and abs(way - before) <= 0.2 * before):
                break
        return self.at(way)


def _last_crossing(
    observed: dict[float, tuple[FloatArray, FloatArray]], cutoffs: dict[float, float]
) -> float:
    """The furthest way that is not rejected, with both curves linear between their points.

    Past its last point the cutoff keeps its mean slope, if it rises, for half as far again.
    """
    ways, heights = np.transpose(sorted((way, x[0]) for way, (x, _) in observed.items()))
    known, levels = np.transpose(sorted(cutoffs.items()))
    further = 1.5 * known[-1] + 1e-9, levels[-1] + max(levels[-1] - levels[0], 0) / 2
    margins = heights - np.interp(ways, np.r_[known, further[0]], np.r_[levels, further[1]])
    if not len(inside := np.flatnonzero(margins <= 1e-9)):
        return 0.0
    last = slice(inside[-1], inside[-1] + 2)
    return float(np.interp(0, margins[last], ways[last]))


def calibrate(
    problem: Simulable, space: Space, point: FloatArray, replicates: int, rng: np.random.Generator
) -> Intervals:
    centre = problem.peaks(problem.observed[None], also_from=point[None]).points[0]
    seed = rng.integers(2**63)
    tests = [
        _Test(problem, space, i, centre[i], bounds[i], int(seed))
        for bounds in (space.low, space.high)
        for i in range(len(point))
    ]
    ends = parallel.map(lambda test: test.end(replicates), tests, label="Intervals", threads=True)
    low, high = np.reshape(ends, (2, -1))
    return Intervals(np.minimum(low, point), np.maximum(high, point))
