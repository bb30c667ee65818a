"""Profile likelihoods, and the intervals that they give to functions of the parameters.

Such a quantity may also depend on the data's total count, which is larger or smaller than its
expectation by chance. Its interval is the union of two ranges. One is its range along the
parameters' profiles, where the total may vary by whatever is left of the 95% allowance. The other
is its range among refits to simulated data, which also explore directions across the profiles.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Simulable
from coalscope.inference.results import Estimate, Profile
from coalscope.inference.uncertainty import LEVEL, Intervals

TAILS = (1 - LEVEL) / 2, (1 + LEVEL) / 2
_WAYS = np.arange(1, 13) / 8  # from the peak, which is 0, past an interval's end, which is 1
_INSIDE = np.isin(_WAYS, [0.25, 0.5, 0.75, 1])


class Plausible(NamedTuple):
    """The peak, and then points along the profiles within the intervals."""

    points: FloatArray
    spent: FloatArray  # each one's fall in log-likelihood, as a share of that at its interval's end


def trace(
    problem: Simulable, space: Space, intervals: Intervals | None
) -> tuple[dict[str, Profile], Plausible]:
    """Each parameter's profile, out to 1.5 times the distance to each end of its interval."""
    observed = problem.observed[None]
    top, centre = problem.peaks(observed)
    profiles, inside, spent = {}, [centre], [np.zeros(1)]
    ends = np.c_[intervals.low, intervals.high] if intervals else ()
    for i, (p, both) in enumerate(zip(space.free, ends)):
        curve = {centre[0, i]: 0.0}
        for end in np.clip(both, *p.coordinate_bounds):
            steps = np.clip(centre[0, i] + _WAYS * (end - centre[0, i]), *p.coordinate_bounds)
            peaks = {x: problem.peaks(observed, {i: x}) for x in set(steps)}
            heights, points = map(np.concatenate, zip(*(peaks[x] for x in steps)))
            falls = np.maximum(top - heights, 0)
            curve |= dict(zip(steps, falls.tolist()))
            falls = falls[_INSIDE]
            is_cutoff = space.low[i] < end < space.high[i] and falls[-1] > 0
            inside.append(points[_INSIDE])
            spent.append(np.minimum(falls / (falls[-1] if is_cutoff else np.inf), 1))
        axis = sorted(curve)
        profiles[p.name] = Profile([p.to_value(float(x)) for x in axis], [curve[x] for x in axis])
    return profiles, Plausible(np.concatenate(inside), np.concatenate(spent))


class Quantities(ABC):
    """Quantities derived from a fit. Arrays are [row, quantity], NaN where a model lacks one."""

    estimates: dict[str, Estimate]

    @abstractmethod
    def read(self, points: FloatArray, excess: FloatArray) -> FloatArray:
        """At these points, as if the log of the total count were larger by `excess`."""

    @abstractmethod
    def refits(self, point: FloatArray, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        """Fits to data simulated here, and the log of each one's total over the expected total."""

    @abstractmethod
    def widened(
        self,
        ranges: FloatArray,
        points: FloatArray,
        parameters: Mapping[str, Estimate],
        rng: np.random.Generator,
    ) -> FloatArray:
        """`ranges`, with any more rows that the intervals must span."""

    def with_intervals(
        self, plausible: Plausible, parameters: Mapping[str, Estimate], rng: np.random.Generator
    ) -> dict[str, Estimate]:
        """The quantities with intervals. One that some plausible model lacks is unidentified."""
        best, (points, spent) = np.array([x.estimate for x in self.estimates.values()]), plausible
        refits, excess = self.refits(points[0], rng)
        # The estimate's error tells part of the total's excess, and the rest is noise.
        errors = np.c_[np.ones(len(refits)), refits - points[0]]
        slopes = np.linalg.lstsq(errors, excess, rcond=1e-3)[0]
        told, normal = slopes[0] + (points[0] - points) @ slopes[1:], NormalDist()
        tails = np.array([*map(normal.cdf, normal.inv_cdf(TAILS[0]) * np.sqrt(1 - spent))])
        noises = np.quantile(excess - errors @ slopes, [tails, 1 - tails])
        along = [self.read(points, -told - noise) for noise in noises]
        across = self.read(refits, excess)
        across = np.quantile(np.where(np.isnan(across), best, across), TAILS, axis=0)
        ranges = self.widened(np.vstack([best, *along, across]), points, parameters, rng)
        ends = zip(ranges.min(axis=0).tolist(), ranges.max(axis=0).tolist())
        return {
            name: replace(x, lower=low, upper=high) if low <= high else replace(x, identified=False)
            for (name, x), (low, high) in zip(self.estimates.items(), ends)
        }
