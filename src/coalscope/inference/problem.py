"""The interface between a method and the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space, Values

STEP = 1e-6

Held = Mapping[int, float]  # coordinates, by their free parameters' numbers


class Infeasible(Exception):
    """The model is not defined at these values, so the optimiser must step elsewhere."""


class Quadratic(NamedTuple):
    """A log-likelihood near one point, in the coordinates of the free parameters."""

    log_likelihood: float
    score: FloatArray
    information: FloatArray  # expected, so never indefinite


class Spread(NamedTuple):
    """A covariance over the free parameters' coordinates, and how well it is itself known."""

    covariance: FloatArray
    degrees_of_freedom: float = 1e9
    bias: FloatArray | float = 0.0  # of an estimate that is reported uncorrected


class Shifts(NamedTuple):
    """How far the estimate moves [unit, parameter] when each stretch of genome is left out."""

    moves: FloatArray
    window: int = 1  # each unit is left out together with the next `window` - 1, around a circle
    unseen: FloatArray | float = 0.0  # a covariance that no unit shows, such as a prior's


class Residuals(NamedTuple):
    """The data minus the fit, in cells that the problem chooses, with their noise."""

    values: FloatArray  # [cell]
    slopes: FloatArray  # of the fitted values, [parameter, cell]
    errors: FloatArray  # [unit, cell]: what each independent unit adds to the data's error
    # Given if the rows of `errors` are not units, but only a square root of a covariance.
    degrees_of_freedom: float | None = None


class Fold(NamedTuple):
    """A problem without some of its data, and the misfit of any values to what was held out."""

    training: "Problem"
    error: Callable[[Values], float]  # on the scale of a chi-square


class Problem(ABC):
    """A log-likelihood, and the measurements of its noise that the data allow.

    The engine holds every formula for intervals and tests, and a problem supplies what they need.
    Points, gradients and scores are in the coordinates of a space's free parameters.
    """

    units: str | None = None  # names the division of the genome that `unit_scores` follows
    is_noisy = False  # whether the log-likelihood is itself simulated, and so has no usable slope
    has_cheap_slopes = False  # whether `quadratic` takes hardly longer than `log_likelihood`

    @property
    @abstractmethod
    def interval_methods(self) -> tuple[str, ...]:
        """The valid methods, the default first."""

    @abstractmethod
    def log_likelihood(self, values: Values) -> float: ...

    def gradient(self, space: Space, point: FloatArray) -> FloatArray:
        """The score. A problem gives either this or `quadratic`."""
        if not self.has_information:
            raise NotImplementedError
        return self.quadratic(space, point).score

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        """By default, the information comes from differences of the gradient."""
        score, slopes = differences(lambda x: self.gradient(space, x), space, point)
        eigenvalues, vectors = np.linalg.eigh(-(slopes + slopes.T) / 2)
        information = (vectors * np.maximum(eigenvalues, 0)) @ vectors.T
        return Quadratic(self.log_likelihood(space.values(point)), score, information)

    @property
    def has_information(self) -> bool:
        """Whether `quadratic` is the problem's own, and so cheap enough for every step."""
        return type(self).quadratic is not Problem.quadratic

    def penalty(self, values: Values) -> float:
        """How much of `log_likelihood` is lost to a penalty, and not to the data."""
        return 0.0

    def unit_scores(self, space: Space, point: FloatArray) -> FloatArray | None:
        """The score [unit, parameter] of each part of the data, which `compare` needs."""
        return None

    def unit_heights(self, values: Values) -> FloatArray | None:
        """Each part's contribution to the log-likelihood, up to a term that no model changes.

        With these, `compare` can rank models that are not nested.
        """
        return None

    def score_spread(self, space: Space, point: FloatArray) -> Spread:
        """The covariance of the score, for "godambe". By default the units are independent."""
        if (scores := self.unit_scores(space, point)) is None:
            raise NotImplementedError
        return Spread(scores.T @ scores, len(scores) - 1)

    def shifts(self, space: Space, point: FloatArray) -> Shifts:
        """How far the estimate moves when each unit is left out, for "jackknife" intervals."""
        raise NotImplementedError

    def resamples(
        self, values: Values, count: int, rng: np.random.Generator
    ) -> Iterator["Problem"]:
        """The same problem on `count` data sets drawn anew, for "bootstrap"."""
        raise NotImplementedError

    def given_resamples(self) -> "Sequence[Problem] | None":
        """Bootstrap data sets that came with the data, in place of drawn ones."""
        return None

    def debiased(self, space: Space, point: FloatArray) -> "Problem | None":
        """A problem whose optimum is corrected for this one's bias, if that can be measured."""
        return None

    def residuals(self, space: Space, point: FloatArray) -> list[Residuals]:
        """For the test of fit: one set for each kind of data whose noise can be measured."""
        return []

    def folds(self, count: int) -> list[Fold]:
        """The divisions of the data for cross-validation."""
        raise NotImplementedError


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
        held: Held | None = None,
        also_from: FloatArray | None = None,
    ) -> Peaks:
        """Fit each data set, perhaps with some parameters `held`.

        `also_from` gives a second start, to each or to all. Heights are minus half the deviance.
        """

    def noise(self, heights: FloatArray) -> FloatArray | float:
        """The factor that divides each data set's log-likelihood ratio, given its best fit."""
        return 1.0

    def noisy_values(self) -> list[Held]:
        """Values, off the profiles, at which data may be far noisier than at the best fit."""
        return []


def linearise(
    function: Callable[[Values], FloatArray], space: Space, point: FloatArray, size: float = STEP
) -> tuple[FloatArray, FloatArray]:
    """As `differences`, for a function that takes the parameters' values by name."""
    return differences(lambda x: function(space.values(x)), space, point, size)


def differences(
    function: Callable[[FloatArray], FloatArray],
    space: Space,
    point: FloatArray,
    size: float = STEP,
    along: Sequence[int] | None = None,
) -> tuple[FloatArray, FloatArray]:
    """A function's value, and its Jacobian [parameter, output] by one-sided differences.

    `along` picks some of the free parameters, by their numbers.
    """
    centre, along = function(point), range(len(point)) if along is None else along
    jacobian = np.zeros((len(along), len(centre)))
    for row, i in enumerate(along):
        for step in (size, -size):
            moved = point.copy()
            moved[i] += step
            if space.low[i] <= moved[i] <= space.high[i]:
                try:
                    jacobian[row] = (function(moved) - centre) / step
                    break
                except Infeasible:
                    continue
    return centre, jacobian
