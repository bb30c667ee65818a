"""Lambda-coalescents, in which one group of lineages merges at a time. Kingman's is one of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_range
from coalscope.sfs.models.coalescents import (
    EPOCH_RANGE,
    LARGEST_GROWING_SAMPLE,
    MOST_EVENTS,
    Atoms,
    LambdaCoalescent,
    check_masses,
)


def _points(lineages: int, widest_step: float) -> tuple[FloatArray, FloatArray, float]:
    """The midpoint rule in logit x: its points, their widths, and the span left at each end."""
    step = min(widest_step, 2 / math.sqrt(lineages))  # a binomial's narrowest peak
    count = math.ceil(math.log(1e5 * lineages) / step)
    x = 1 / (1 + np.exp(-step * (np.arange(-count, count) + 0.5)))
    return x, step * x * (1 - x), 1 / (1 + math.exp(step * count))


@dataclass(frozen=True, kw_only=True)
class Kingman(LambdaCoalescent):
    """Only pairs merge: no family is a noticeable part of the population.

    Args:
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.Kingman(), sample_size=4).round(2).tolist()
        [2.0, 1.0, 0.67]
    """

    is_smooth: ClassVar[bool] = True

    def measure(self, lineages: int) -> Atoms:
        return Atoms.of((0, 1))


@dataclass(frozen=True, kw_only=True)
class _Stepped(Kingman):
    largest_sample: ClassVar[int] = LARGEST_GROWING_SAMPLE

    def __post_init__(self) -> None:
        if self.growth:
            raise InputError("a model with epochs takes no growth.", "Use one or the other.")
        for name, value in vars(self).items():
            if name != "growth":
                check_range(name, value, *EPOCH_RANGE)


@dataclass(frozen=True, kw_only=True)
class TwoEpoch(_Stepped):
    """Kingman's coalescent in a population that was `ancient_size` times today's until `time`.

    Args:
        growth: Must be 0, since the epochs set the sizes.
        time: When the size last changed, in today's coalescent time units.
        ancient_size: The oldest size, relative to today's.

    Examples:
        >>> sfs.expected(sfs.TwoEpoch(time=0.1, ancient_size=0.2), sample_size=4).round(2).tolist()
        [0.68, 0.22, 0.13]
    """

    time: float
    ancient_size: float

    @property
    def epochs(self) -> list[tuple[float, float]]:
        return [(self.time, self.ancient_size)]


@dataclass(frozen=True, kw_only=True)
class ThreeEpoch(_Stepped):
    """`TwoEpoch` with an epoch between, which lasted `middle_drift` x `middle_size` time units.

    Args:
        growth: Must be 0, since the epochs set the sizes.
        time: When the size last changed, in today's coalescent time units.
        middle_size: The size during the middle epoch, relative to today's.
        middle_drift: That epoch's length, divided by its size.
        ancient_size: The oldest size, relative to today's.

    Examples:
        >>> dip = sfs.ThreeEpoch(time=0.1, middle_size=0.01, middle_drift=1, ancient_size=1)
        >>> sfs.expected(dip, sample_size=4).round(2).tolist()
        [0.78, 0.43, 0.38]
    """

    time: float
    middle_size: float
    middle_drift: float
    ancient_size: float

    @property
    def epochs(self) -> list[tuple[float, float]]:
        return [(self.time, self.middle_size), (self.middle_drift, self.ancient_size)]


@dataclass(frozen=True, kw_only=True)
class Star(LambdaCoalescent):
    """All lineages merge at once.

    Args:
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.Star(), sample_size=4).round(2).tolist()
        [4.0, 0.0, 0.0]
    """

    def measure(self, lineages: int) -> Atoms:
        return Atoms.of((1, 1))


@dataclass(frozen=True)
class Beta(LambdaCoalescent):
    """The Beta(2 - alpha, alpha) coalescent: the genealogy of sweepstakes reproduction.

    alpha = 2 is Kingman's coalescent, and alpha = 1 is Bolthausen and Sznitman's.

    Args:
        alpha: From 1 to 2 for sweepstakes. The lower it is, the more skewed is reproduction.
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.Beta(alpha=1.5), sample_size=4).round(2).tolist()
        [2.23, 0.86, 0.63]
    """

    is_smooth: ClassVar[bool] = True

    alpha: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("alpha", self.alpha, 0.01, 2)

    def merger_rates(self, lineages: int) -> FloatArray:
        # Ratios of neighbouring rates need no gamma functions, and stay right up to alpha = 2.
        n, a, k = lineages, self.alpha, np.arange(2.0, lineages)
        ratios = np.empty(n - 1)
        ratios[0] = math.comb(n, 2) * ((k + (a - 2)) / k).prod()
        ratios[1:] = (n - k) * (k - a) / ((k + 1) * (n - 1 + a - k))
        return ratios.cumprod()

    def measure(self, lineages: int) -> Atoms:
        if (a := self.alpha) == 2:
            return Atoms.of((0, 1))
        x, widths, end = _points(lineages, 0.1)
        scale = 1 / (math.gamma(2 - a) * math.gamma(a))
        inner, top = scale * x ** (1 - a) * (1 - x) ** (a - 1) * widths, scale * end**a / a
        return Atoms(np.r_[0, x, 1], np.r_[max(1 - inner.sum() - top, 0), inner, top])


@dataclass(frozen=True, kw_only=True)
class BolthausenSznitman(Beta):
    """Lambda is uniform: the genealogy of a population that adapts rapidly.

    Args:
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.BolthausenSznitman(), sample_size=4).round(2).tolist()
        [2.56, 0.67, 0.56]
    """

    alpha: float = field(default=1.0, init=False)


@dataclass(frozen=True)
class Dirac(LambdaCoalescent):
    """Each event takes in every lineage with chance `psi`. 0 is Kingman's, and 1 is the star.

    Args:
        psi: The share of the population that one family replaces, from 0 to 1.
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.Dirac(psi=0.5), sample_size=4).round(2).tolist()
        [2.64, 0.55, 0.64]
    """

    psi: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("psi", self.psi, 0, 1)

    def measure(self, lineages: int) -> Atoms:
        return Atoms.of((self.psi, 1))


@dataclass(frozen=True)
class EldonWakeley(Dirac):
    """Ordinary drift, and now and then one family that replaces a share `psi` of the population.

    Args:
        psi: The share of the population that one family replaces, from 0 to 1.
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.EldonWakeley(psi=0.5), sample_size=4).round(2).tolist()
        [2.04, 0.98, 0.66]
    """

    def measure(self, lineages: int) -> Atoms:
        return Atoms.of((0, 2), (self.psi, self.psi**2))


@dataclass(frozen=True)
class KingmanDirac(LambdaCoalescent):
    """Ordinary drift, and `c` events to each unit of it that take in lineages with chance `psi`.

    This is msprime's `DiracCoalescent` for haploids. A pair merges 1 + c psi² times as fast as by
    drift alone, and the time unit is shorter by that factor.

    Args:
        psi: The share of the population that one family replaces, from 0 to 1.
        c: The number of such events in a unit of ordinary drift.
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.KingmanDirac(psi=0.5, c=10), sample_size=4).round(2).tolist()
        [2.37, 0.76, 0.62]
    """

    psi: float
    c: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("psi", self.psi, 0, 1)
        check_range("c", self.c, 0, MOST_EVENTS)

    def measure(self, lineages: int) -> Atoms:
        return Atoms.of((0, 1), (self.psi, self.c * self.psi**2))


@dataclass(frozen=True)
class DurrettSchweinsberg(LambdaCoalescent):
    """Ordinary drift, and recurrent selective sweeps along a recombining chromosome.

    Lambda is a point at 0, and the density `c` x. A pair merges 1 + c / 2 times as fast as by drift
    alone, and the time unit is shorter by that factor.

    Args:
        c: The rate of sweeps, relative to ordinary drift.
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.DurrettSchweinsberg(c=6), sample_size=4).round(2).tolist()
        [2.52, 0.72, 0.52]
    """

    is_smooth: ClassVar[bool] = True

    c: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("c", self.c, 0, MOST_EVENTS)

    @property
    def shares_events(self) -> bool:
        return False  # a sweep takes in only its own stretch of genome

    def merger_rates(self, lineages: int) -> FloatArray:
        rates = self.c / np.arange(2.0, lineages + 1)
        rates[0] += math.comb(lineages, 2)
        return rates / (1 + self.c / 2)

    def measure(self, lineages: int) -> Atoms:
        x, widths, end = _points(lineages, 0.1)
        return Atoms.of((0, 1), *zip(x, self.c * x * widths), (1, self.c * end))


@dataclass(frozen=True, kw_only=True)
class Lambda(LambdaCoalescent):
    """A Lambda-coalescent with your own measure.

    The atoms and the density are added, and scaled so that a pair merges at rate 1.

    Args:
        growth: The rate of exponential growth, per coalescent time unit.
        atoms: The mass at each x from 0 to 1, as a mapping or as pairs.
        density: A function of x, from 0 to 1.

    Examples:
        >>> sfs.expected(sfs.Lambda(atoms={0: 1, 0.5: 1}), sample_size=4).round(2).tolist()
        [2.23, 0.86, 0.63]
    """

    atoms: Mapping[float, float] | Sequence[tuple[float, float]] = ()
    density: Callable[[float], float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "atoms", tuple(dict(self.atoms).items()))
        for x in dict(self.atoms):
            check_range("an atom's place", x, 0, 1)
        check_masses([mass for _, mass in self._masses(2)])

    def _masses(self, lineages: int) -> list[tuple[float, float]]:
        pairs = list(dict(self.atoms).items())
        if (density := self.density) is not None:
            from scipy.integrate import quad

            x, widths, end = _points(lineages, 0.02)
            pairs += [(at, density(at) * width) for at, width in zip(x.tolist(), widths)]
            pairs += [(0, quad(density, 0, end)[0]), (1, quad(density, 1 - end, 1)[0])]
        return pairs

    def measure(self, lineages: int) -> Atoms:
        return Atoms.of(*self._masses(lineages))


def has_epochs(make: object) -> bool:
    """Whether this is a class whose parameters are a drift and a size for each change of size."""
    return isinstance(make, type) and issubclass(make, _Stepped)
