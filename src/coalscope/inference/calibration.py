"""Intervals that invert a likelihood-ratio test whose null distribution is simulated.

A value is inside the interval unless data simulated at that value, with the other parameters at
their best fit given it, seldom reject it as strongly as the observed data do. Maxima are taken over
a lattice, for the observed and simulated data alike, so a coarse lattice costs width, not coverage.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from coalscope.arrays import FloatArray
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Simulable
from coalscope.inference.uncertainty import LEVEL, Intervals

_POINTS = {1: 81, 2: 31}  # along each axis, by the number of free parameters
_FEWEST_POINTS = 15
_BATCH = 250  # replicates scored at once, to keep the scores in the processor's cache


@dataclass(frozen=True)
class Lattice:
    """Coordinates along each free parameter's axis."""

    space: Space
    axes: list[FloatArray]

    @classmethod
    def spanning(cls, space: Space, around: FloatArray | None = None) -> "Lattice":
        """Even steps between the bounds, and shorter ones near the point `around`."""
        count = _POINTS.get(len(space.free), _FEWEST_POINTS)
        axes = [np.linspace(low, high, count) for low, high in zip(space.low, space.high)]
        if around is not None:
            near = np.array([0, 1 / 8, -1 / 8, 1 / 2, -1 / 2])
            axes = [
                np.union1d(axis, np.clip(x + (axis[1] - axis[0]) * near, axis[0], axis[-1]))
                for axis, x in zip(axes, around)
            ]
        return cls(space, axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def values(self) -> dict[str, list[float]]:
        free = {
            p.name: [p.to_value(x) for x in axis.tolist()]
            for p, axis in zip(self.space.free, self.axes)
        }
        return {name: free.get(name, [p.start]) for name, p in self.space.parameters.items()}

    def best(self, scores: FloatArray) -> FloatArray:
        index = np.unravel_index(scores.argmax(), self.shape)
        return np.array([axis[i] for axis, i in zip(self.axes, index)])


def scan(problem: Simulable, space: Space) -> Space:
    """The space, started at the best point of a lattice, since there can be several peaks."""
    lattice = Lattice.spanning(space)
    scores = problem.scorer(lattice.values())(problem.observed[None])
    return space.starting_at(space.values(lattice.best(scores)))


def calibrate(
    problem: Simulable, space: Space, point: FloatArray, replicates: int, rng: np.random.Generator
) -> Intervals:
    lattice = Lattice.spanning(space, around=point)
    score = problem.scorer(lattice.values())
    observed = score(problem.observed[None]).reshape(lattice.shape)
    seed = rng.integers(2**63)  # the same draws at every value keep the margin smooth

    def evidence(scores: FloatArray, i: int, j: int) -> FloatArray:
        """The root of the log-likelihood ratio against point j of axis i, for each replicate."""
        held = scores.reshape(-1, *lattice.shape).take(j, axis=i + 1)
        count = scores.size // observed.size
        best, best_held = (x.reshape(count, -1).max(axis=1) for x in (scores, held))
        return np.sqrt(best - best_held)

    @cache
    def margin(i: int, j: int) -> float:
        """Positive where the test rejects point j of axis i."""
        held = np.full_like(observed, -np.inf)
        np.moveaxis(held, i, 0)[j] = observed.take(j, axis=i)
        null = space.values(lattice.best(held))
        data = problem.simulate(null, replicates, np.random.default_rng(seed))
        batches = (data[first : first + _BATCH] for first in range(0, replicates, _BATCH))
        simulated = np.concatenate([evidence(score(batch), i, j) for batch in batches])
        cutoff = np.quantile(simulated, LEVEL, method="higher")
        return float(evidence(observed, i, j)[0] - cutoff)

    def end(i: int, outside: int) -> float:
        axis = lattice.axes[i]
        inside = int(np.searchsorted(axis, point[i]))
        if outside == inside or margin(i, outside) <= 0:
            return axis[outside]
        while abs(outside - inside) > 1:
            middle = (inside + outside) // 2
            inside, outside = (inside, middle) if margin(i, middle) > 0 else (middle, outside)
        below, above = min(margin(i, inside), 0), margin(i, outside)
        return axis[inside] + (axis[outside] - axis[inside]) * below / (below - above)

    ends = np.array([(end(i, 0), end(i, count - 1)) for i, count in enumerate(lattice.shape)])
    return Intervals(ends[:, 0], ends[:, 1])
