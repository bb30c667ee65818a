"""Intervals that invert a likelihood-ratio test whose null distribution is simulated.

A value is inside the interval unless data simulated at that value, with the other parameters at
their best fit given it, seldom reject it as strongly as the observed data do. The cutoff changes
slowly with the value, so a few simulations locate each end. The constants here only steer that
search, and verification/sfs_held_out.py compares its ends with a test at every value.
"""

from dataclasses import dataclass

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Simulable
from coalscope.inference.simulated.monte_carlo import Evidence, evidence
from coalscope.inference.uncertainty import LEVEL, Intervals

_WAYS = np.union1d(2.0 ** np.arange(-10, 0), np.linspace(0, 1, 9))  # shares of the way to a bound
_ROUGH = 100  # replicates for a cutoff that only guides the search
_MOST_TESTS = 6  # for each end
_CLOSE = 0.04  # about the Monte Carlo error of a cutoff


@dataclass(frozen=True)
class _Test:
    """The test of parameter i's value, on the way from its estimate (0) to a bound (1)."""

    problem: Simulable
    space: Space
    i: int
    start: float
    bound: float
    seed: int  # the same draws at every value keep the cutoff smooth

    def at(self, way: float) -> float:
        return self.bound if way == 1 else self.start + way * (self.bound - self.start)

    def observed(self, way: float) -> Evidence:
        return evidence(self.problem, self.problem.observed[None], {self.i: self.at(way)})

    def cutoff(self, way: float, seen: Evidence, replicates: int = _ROUGH) -> float:
        rng = np.random.default_rng(self.seed)
        data = self.problem.simulate(self.space.values(seen.nulls[0]), replicates, rng)
        simulated = evidence(self.problem, data, {self.i: self.at(way)}, seen.nulls)
        return float(np.quantile(simulated.roots, LEVEL, method="weibull"))

    def end(self, replicates: int) -> float:
        if self.start == self.bound:
            return self.bound
        seen = {way: self.observed(way) for way in _WAYS}
        cutoffs = {0.0: self.cutoff(0.0, seen[0.0])}
        if cutoffs[0.0] < 0.1:  # all data look alike here, which says nothing of other values
            cutoffs |= {way: self.cutoff(way, seen[way]) for way in (2**-6, 2**-3, 0.5)}
        if (furthest := seen[1.0].roots[0]) < 6 * max(cutoffs.values()):  # the bound may be inside
            cutoffs[1.0] = self.cutoff(1.0, seen[1.0])
            if furthest <= 0.6 * cutoffs[1.0]:  # by more than a rough cutoff's error
                return self.bound
        way = _last_crossing(seen, cutoffs)
        for _ in range(_MOST_TESTS):
            seen[way] = self.observed(way)
            cutoffs[way] = self.cutoff(way, seen[way], replicates)
            is_close = abs(seen[way].roots[0] - cutoffs[way]) <= _CLOSE * cutoffs[way]
            way, before = _last_crossing(seen, cutoffs), way
            if way == before or (is_close and abs(way - before) <= 0.2 * before):
                break
        return self.at(way)


def _last_crossing(seen: dict[float, Evidence], cutoffs: dict[float, float]) -> float:
    """The furthest point of the way that is not rejected, interpolating both curves linearly.

    A rising cutoff is extrapolated linearly, to 1.5 times the last simulated distance.
    """
    ways, heights = np.transpose(sorted((way, x.roots[0]) for way, x in seen.items()))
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
