"""Histories of dispersal and density. Time t is in generations ago, and density per km²."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_positive, check_range

BETA_RANGE = (-10.0, 10.0)
STRETCHES = ("stretch_ew", "stretch_ne")
DISPERSAL_PARAMETERS = ("sigma", "sigma_past", "sigma_change", *STRETCHES)


def dispersal_in(values: Mapping[str, float]) -> dict[str, float]:
    return {name: x for name, x in values.items() if name in DISPERSAL_PARAMETERS}


@dataclass(frozen=True, kw_only=True)
class History(ABC):
    """Dispersal, and a density through time. Each built-in history extends this class.

    Args:
        sigma: The standard deviation, along one axis, of the distance from parent to child, in km.
            Where dispersal differs by direction, it is the geometric mean over the principal axes.
        sigma_past: Sigma before the time `sigma_change`.
        sigma_change: When sigma changed, in generations ago.
        stretch_ew: The logarithm of sigma east-west over sigma north-south.
        stretch_ne: The logarithm of sigma north-east over sigma north-west.
    """

    sigma: float
    sigma_past: float | None = None
    sigma_change: float | None = None
    stretch_ew: float = 0.0
    stretch_ne: float = 0.0

    def __post_init__(self) -> None:
        check_positive("sigma", self.sigma)
        if self.sigma_past is not None or self.sigma_change is not None:
            check_positive("sigma_past", self.sigma_past or 0)
            check_positive("sigma_change", self.sigma_change or 0)
        check_range("the stretch", math.hypot(self.stretch_ew, self.stretch_ne), 0, 10)

    @abstractmethod
    def density_at(self, t: FloatArray) -> FloatArray:
        """Diploids per km²."""

    @property
    def density_breaks(self) -> tuple[float, ...]:
        return ()

    @property
    def breaks(self) -> tuple[float, ...]:
        """The times at which the history is not smooth."""
        return (*self.density_breaks, *filter(None, [self.sigma_change]))

    @property
    def sigmas(self) -> tuple[float, float]:
        """Today's, and that of the distant past."""
        return self.sigma, self.sigma_past or self.sigma

    def variance_at(self, t: FloatArray) -> FloatArray:
        """The variance, along one axis, of an ancestor's distance from its descendant."""
        past = np.maximum(t - (self.sigma_change or math.inf), 0)
        return self.sigma**2 * (t - past) + (self.sigma_past or 0) ** 2 * past

    def neighbourhood_size(self, age: float, dimensions: int = 2) -> float:
        """4 pi density sigma², or 2 sqrt(pi) density sigma on a line, for ancestors of this age."""
        t = np.array([age])
        area = (4 * math.pi * float(self.variance_at(t)[0]) / age) ** (dimensions / 2)
        return area * float(self.density_at(t)[0])

    def shape(self) -> FloatArray:
        """The covariance of a step (east, north), over sigma². Its determinant is 1."""
        a, b = self.stretch_ew, self.stretch_ne
        size = math.hypot(a, b)
        scale = math.sinh(size) / size if size else 1
        return math.cosh(size) * np.eye(2) + scale * np.array([[a, b], [b, -a]])


@dataclass(frozen=True, kw_only=True)
class PowerLaw(History):
    """A density of `density` x t^-beta, t generations ago.

    Args:
        density: Diploids per km², one generation ago.
        beta: Above 0 for growth toward the present, and below 0 for decline.
        sigma: The standard deviation, along one axis, of the distance from parent to child, in km.
            `History` describes `sigma_past`, `sigma_change`, `stretch_ew` and `stretch_ne`.

    Examples:
        >>> ibd.PowerLaw(sigma=5, density=2, beta=0.5).density_at(np.array([1.0, 4.0])).tolist()
        [2.0, 1.0]
    """

    density: float
    beta: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("density", self.density)
        check_range("beta", self.beta, *BETA_RANGE)

    def density_at(self, t: FloatArray) -> FloatArray:
        return self.density * t**-self.beta


@dataclass(frozen=True, kw_only=True)
class PowerSum(History):
    """Power laws whose sharing adds: 1 / D(t) is the sum of t^beta / density over the terms.

    Args:
        densities: Each term's density, in diploids per km² one generation ago.
        betas: Each term's exponent.
        sigma: The standard deviation, along one axis, of the distance from parent to child, in km.
            `History` describes `sigma_past`, `sigma_change`, `stretch_ew` and `stretch_ne`.

    Examples:
        >>> history = ibd.PowerSum(sigma=5, densities=[1, 1], betas=[0, 1])
        >>> history.density_at(np.array([1.0, 3.0])).tolist()
        [0.5, 0.25]
    """

    densities: Sequence[float]
    betas: Sequence[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < len(self.densities) == len(self.betas):
            raise InputError("each term needs a density and a beta.")
        for density, beta in zip(self.densities, self.betas):
            PowerLaw(sigma=self.sigma, density=density, beta=beta)

    def density_at(self, t: FloatArray) -> FloatArray:
        return 1 / np.sum([t**beta / x for x, beta in zip(self.densities, self.betas)], axis=0)


@dataclass(frozen=True, kw_only=True)
class Exponential(History):
    """Exponential growth, after a constant density. Endless growth would make sharing infinite.

    Args:
        density: Diploids per km² today.
        growth: The rate of growth per generation; below 0 for decline.
        growth_start: When growth began, in generations ago.
        sigma: The standard deviation, along one axis, of the distance from parent to child, in km.
            `History` describes `sigma_past`, `sigma_change`, `stretch_ew` and `stretch_ne`.

    Examples:
        >>> history = ibd.Exponential(sigma=5, density=2, growth=0.05, growth_start=40)
        >>> history.density_at(np.array([0.0, 40.0, 80.0])).round(2).tolist()
        [2.0, 0.27, 0.27]
    """

    density: float
    growth: float
    growth_start: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive("density", self.density)
        check_positive("growth_start", self.growth_start)
        check_range("growth", self.growth, -1, 1)

    @property
    def density_breaks(self) -> tuple[float, ...]:
        return (self.growth_start,)

    def density_at(self, t: FloatArray) -> FloatArray:
        return self.density * np.exp(
            np.clip(-self.growth * np.minimum(t, self.growth_start), -99, 99)
        )


@dataclass(frozen=True, kw_only=True)
class Epochs(History):
    """A density that changed in steps.

    Args:
        densities: Diploids per km² in each epoch, from the present backward.
        times: When each epoch but the oldest began, in generations ago.
        sigma: The standard deviation, along one axis, of the distance from parent to child, in km.
            `History` describes `sigma_past`, `sigma_change`, `stretch_ew` and `stretch_ne`.

    Examples:
        >>> history = ibd.Epochs(sigma=5, densities=[2, 0.5], times=[20])
        >>> history.density_at(np.array([10.0, 30.0])).tolist()
        [2.0, 0.5]
    """

    densities: Sequence[float]
    times: Sequence[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.densities) != len(self.times) + 1 or not (np.diff([0, *self.times]) > 0).all():
            raise InputError("epochs need rising times, and one more density than times.")
        for density in self.densities:
            check_positive("a density", density)

    @property
    def density_breaks(self) -> tuple[float, ...]:
        return tuple(self.times)

    def density_at(self, t: FloatArray) -> FloatArray:
        return np.array(self.densities, float)[np.searchsorted(self.times, t)]


@dataclass(frozen=True, kw_only=True)
class Custom(History):
    """Any smooth density, as a function of an array of times."""

    function: Callable[[FloatArray], FloatArray]

    @classmethod
    def of(cls, function: Callable[..., Any], /, **values: float) -> Self:
        dispersal = dispersal_in(values)
        own = {name: x for name, x in values.items() if name not in dispersal}
        return cls(function=partial(function, **own), **dispersal)

    def density_at(self, t: FloatArray) -> FloatArray:
        try:
            with np.errstate(all="ignore"):
                density = np.broadcast_to(np.asarray(self.function(t), float), t.shape)
        except Exception as error:
            raise InputError(
                f"the density function failed: {type(error).__name__}: {error}"
            ) from error
        if not (density > 0).all():
            raise InputError(
                f"the density is not positive {t[~(density > 0)][0]:.3g} generations ago."
            )
        return np.clip(density, 1e-100, 1e100)
