"""What a method hands the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space, Values

STEP = 1e-6


class Infeasible(Exception):
    """The model is not defined at these values, so the optimiser must step elsewhere."""


class Quadratic(NamedTuple):
    """A log-likelihood near one point, in the coordinates of the free parameters."""

    log_likelihood: float
    score: FloatArray
    information: FloatArray  # expected, so never indefinite


class Spread(NamedTuple):
    """The covariance of the estimated coordinates, and how well it is itself known."""

    covariance: FloatArray
    degrees_of_freedom: float = 1e9


class Problem(ABC):
    """A log-likelihood, and those ways to measure its uncertainty that are valid for it."""

    @property
    @abstractmethod
    def interval_methods(self) -> tuple[str, ...]:
        """The valid methods, the default first. A problem implements the hooks that they need."""

    @abstractmethod
    def log_likelihood(self, values: Values) -> float: ...

    @abstractmethod
    def quadratic(self, space: Space, point: FloatArray) -> Quadratic: ...

    def spread(self, method: str, space: Space, point: FloatArray) -> Spread:
        """By "godambe", "jackknife" or another of the problem's own methods."""
        raise NotImplementedError

    def unit_scores(self, space: Space, point: FloatArray) -> FloatArray | None:
        """The score [unit, parameter] of each part of the data, which `compare` needs."""
        return None

    def debiased(self, space: Space, point: FloatArray) -> "Problem | None":
        """The problem whose optimum lacks this one's bias, where that can be measured."""
        return None

    def resamples(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> Iterator["Problem"]:
        """The same problem on `count` bootstrap data sets."""
        raise NotImplementedError

    def given_resamples(self) -> "Sequence[Problem] | None":
        """Bootstrap data sets that came with the data, in place of drawn ones."""
        return None


class Peaks(NamedTuple):
    """For each of several data sets, the highest log-likelihood and the point that has it."""

    heights: FloatArray
    points: FloatArray


class Simulable(Problem):
    """A problem whose data are cheap to simulate, and can be fitted by the thousand."""

    @abstractmethod
    def simulate(self, values: Values, count: int, rng: np.random.Generator) -> FloatArray:
        """Data sets like the observed one, [replicate, ...]."""

    @property
    @abstractmethod
    def observed(self) -> FloatArray: ...

    @abstractmethod
    def peaks(
        self,
        data: FloatArray,
        held: tuple[int, float] | None = None,
        also_from: FloatArray | None = None,
    ) -> Peaks:
        """Fit each data set, perhaps with one free parameter `held` at a coordinate.

        `also_from` gives each a second start. A data set's heights may share any constant.
        """

    def noise(self, heights: FloatArray) -> FloatArray | float:
        """What divides each data set's log-likelihood ratio, given the height of its best fit."""
        return 1.0


def linearise(
    function: Callable[[Values], FloatArray], space: Space, point: FloatArray, size: float = STEP
) -> tuple[FloatArray, FloatArray]:
    """A function's value, and its Jacobian [parameter, output] by one-sided differences."""
    centre = function(space.values(point))
    jacobian = np.zeros((len(point), len(centre)))
    for i in range(len(point)):
        for step in (size, -size):
            moved = point.copy()
            moved[i] += step
            if space.low[i] <= moved[i] <= space.high[i]:
                try:
                    jacobian[i] = (function(space.values(moved)) - centre) / step
                    break
                except Infeasible:
                    continue
    return centre, jacobian
