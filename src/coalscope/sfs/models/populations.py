"""Finite populations whose genealogies tend to a coalescent: Birkner & Blath's 1.3 and 3.1.

Their branch lengths are in units of 1 / `pair_coalescence` steps, as their `limit`'s are.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_range
from coalscope.sfs.models import coalescents, lambdas, xi
from coalscope.sfs.models.coalescents import Coalescent

MOST_DRAWS = 1e11  # about a quarter of an hour


@dataclass(frozen=True, kw_only=True)
class Population(ABC):
    """`size` individuals, who reproduce in steps."""

    ploidy: ClassVar[int] = 1

    size: int

    def __post_init__(self) -> None:
        check_range("size", self.size, 4, 1e12)
        if self.size != int(self.size):
            raise InputError(f"size must be a whole number, not {self.size:g}.")
        object.__setattr__(self, "size", int(self.size))

    @property
    @abstractmethod
    def pair_coalescence(self) -> float:
        """The chance that genomes in two individuals had one parent genome a step earlier."""

    @property
    @abstractmethod
    def limit(self) -> Coalescent:
        """The coalescent that the genealogy nears in a large population."""

    @property
    @abstractmethod
    def _draws_per_step(self) -> float: ...

    @abstractmethod
    def lengths(
        self,
        n: int,
        replicates: int,
        loci: int,
        places: FloatArray | None,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Branch lengths [replicate, locus, class] of genomes from n individuals."""

    def check_work(self, n: int, replicates: int, loci: int) -> None:
        check_range("the sample size", n, 2, self.size)
        draws = 2 * replicates * self._draws_per_step / self.pair_coalescence
        if draws > MOST_DRAWS or self.size * loci > 2e7:
            remedy = (
                "Use a smaller population, fewer replicates, or the coalescent that it tends to."
            )
            raise InputError("following every step of this population would take too long.", remedy)


@dataclass(frozen=True, kw_only=True)
class Huillet(Population):
    """Each generation draws fitnesses X with P(X > x) = x^-alpha, and parents in proportion.

    Args:
        size: The number of individuals.
        alpha: The exponent of the tail, from 1 to 10. From 2 on, the limit is Kingman's coalescent.

    Examples:
        >>> sfs.Huillet(size=100, alpha=1.5).limit.alpha
        1.5
    """

    _is_discrete: ClassVar[bool] = False

    alpha: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("alpha", self.alpha, 1, 10)

    @property
    def limit(self) -> Coalescent:
        return lambdas.Beta(alpha=min(self.alpha, 2))

    @property
    def _draws_per_step(self) -> float:
        return self.size

    @cached_property
    def pair_coalescence(self) -> float:
        # 1 / S² is the integral of u exp(-u S), and 1 / (S (S - 1)) that of (e^u - 1) exp(-u S).
        first = 1000 if self._is_discrete else 1
        edges = np.r_[np.arange(1, first), first * np.exp(np.arange(0, 60, 0.005))]
        x, chances = np.sqrt(edges[1:] * edges[:-1]), -np.diff(edges**-self.alpha)
        if self._is_discrete:
            x = np.where(edges[:-1] < first, edges[:-1], x - 0.5)
        step, total = 0.25, 0.0
        for u in np.exp(np.arange(-35, 4, step)) / self.size:
            rest = math.exp(
                (self.size - 1) * math.log1p(max(chances @ np.expm1(-u * x), -1 + 1e-16))
            )
            pairs = x * (x - 1) * math.expm1(u) if self._is_discrete else x * x * u
            total += step * u * self.size * rest * (chances @ (pairs * np.exp(-u * x)))
        return float(total)

    def lengths(
        self,
        n: int,
        replicates: int,
        loci: int,
        places: FloatArray | None,
        rng: np.random.Generator,
    ) -> FloatArray:
        from coalscope.sfs.models import _populations

        if places is not None:
            raise InputError("this population is haploid, so it has no recombination.")
        out = np.zeros((replicates, loci, n - 1))
        _populations.generations(self.size, float(self.alpha), self._is_discrete, rng, out)
        return out * self.pair_coalescence


@dataclass(frozen=True, kw_only=True)
class Schweinsberg(Huillet):
    """Each individual has X juveniles, with P(X >= k) = k^-alpha, and `size` in all survive.

    Args:
        size: The number of individuals.
        alpha: The exponent of the tail, from 1 to 10. From 2 on, the limit is Kingman's coalescent.

    Examples:
        >>> sfs.Schweinsberg(size=100, alpha=1.5).limit.alpha
        1.5
    """

    _is_discrete: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class _Overlapping(Population):
    """In a step, one parent or one couple has a brood, which replaces as many of the others."""

    @property
    @abstractmethod
    def broods(self) -> dict[int, float]:
        """The chance of each number of offspring."""

    def __post_init__(self) -> None:
        super().__post_init__()
        coalescents.check_masses(self.broods.values())
        for brood in self.broods:
            check_range("a brood", brood, 1, self.size - self.ploidy)
            if brood != int(brood):
                raise InputError(f"a brood must be a whole number, not {brood:g}.")

    @property
    def _law(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Broods, their chances, and what each adds to `pair_coalescence`."""
        k, chances = np.array(sorted(self.broods.items()), float).T
        chances = chances / chances.sum()
        related = k * (k + 1) if self.ploidy == 1 else k * (k + 3) / 4
        return k, chances, chances * related / (self.size * (self.size - 1))

    @property
    def pair_coalescence(self) -> float:
        return float(self._law[2].sum())

    @property
    def limit(self) -> Coalescent:
        broods, _, masses = self._law
        shares = (broods > 1) * (broods + (self.ploidy == 1)) / self.size
        measure = lambdas.Lambda(atoms=dict(zip(shares.tolist(), masses.tolist())))
        return measure if self.ploidy == 1 else xi.FourFold(of=measure)

    @property
    def _draws_per_step(self) -> float:
        return float(2 + self._law[0] @ self._law[1])

    def lengths(
        self,
        n: int,
        replicates: int,
        loci: int,
        places: FloatArray | None,
        rng: np.random.Generator,
    ) -> FloatArray:
        from coalscope.sfs.models import _populations

        broods, chances, _ = self._law
        crossovers = np.full(loci, 0.5)
        if self.ploidy == 1 and (loci > 1 or places is not None):
            raise InputError("this population is haploid, so it has one locus.")
        if places is not None:  # (3.3): a lineage goes through a meiosis only when it is born
            crossovers[1:] = (
                np.diff(places) * self.pair_coalescence * self.size / (broods @ chances)
            )
            check_range(
                "the chance of a crossover, at this recombination,", crossovers.max(), 0, 0.5
            )
        out, law = np.zeros((replicates, loci, n - 1)), (broods.astype(int), chances.cumsum())
        _populations.broods(self.size, self.ploidy, *law, crossovers, rng, out)
        return out * self.pair_coalescence


@dataclass(frozen=True, kw_only=True)
class Moran(_Overlapping):
    """The generalised Moran model: in each step, one parent's brood replaces as many others.

    Args:
        size: The number of individuals.
        offspring: The chance of each size of brood, as a mapping or as pairs. By default every
            brood is one.

    Examples:
        >>> round(sfs.Moran(size=100).pair_coalescence, 5)
        0.0002
    """

    offspring: Mapping[int, float] | Sequence[tuple[int, float]] = ((1, 1.0),)

    @property
    def broods(self) -> dict[int, float]:
        return dict(self.offspring)


@dataclass(frozen=True, kw_only=True)
class DiploidMoran(Moran):
    """The generalised Moran model with two diploid parents: Birkner & Blath's section 3.1.

    Args:
        size: The number of individuals.
        offspring: The chance of each size of brood, as a mapping or as pairs. By default every
            brood is one.

    Examples:
        >>> round(sfs.DiploidMoran(size=100).pair_coalescence, 5)
        0.0001
    """

    ploidy: ClassVar[int] = 2


@dataclass(frozen=True, kw_only=True)
class EldonWakeleyMoran(_Overlapping):
    """A brood is one, or with chance size^-gamma makes its family a share `psi` of everyone.

    The limit is Dirac's below gamma = 2, Eldon and Wakeley's at 2, and Kingman's above.

    Args:
        size: The number of individuals.
        psi: The share of the population that one family replaces, from 0 to 1.
        gamma: Sets the chance of a large family, which is size^-gamma in each step.

    Examples:
        >>> round(sfs.EldonWakeleyMoran(size=100, psi=0.5).pair_coalescence, 5)
        0.00023
    """

    psi: float
    gamma: float = 2.0

    @property
    def broods(self) -> dict[int, float]:
        check_range("psi", self.psi, 3 / self.size, 1)
        check_range("gamma", self.gamma, 0, 10)
        chance = self.size**-self.gamma
        return {1: 1 - chance, round(self.psi * self.size) - 1: chance}


@dataclass(frozen=True, kw_only=True)
class DiploidSweepstakes(_Overlapping):
    """A couple's brood is one, or with chance c / size² a share `psi` of everyone.

    This is Birkner & Blath's Example 3.1.

    Args:
        size: The number of individuals.
        psi: The share of the population that one family replaces, from 0 to 1.
        c: Sets the chance of a large family, which is c / size² in each step.

    Examples:
        >>> round(sfs.DiploidSweepstakes(size=100, psi=0.5, c=10).pair_coalescence, 5)
        0.00017
    """

    ploidy: ClassVar[int] = 2

    psi: float
    c: float = 1.0

    @property
    def broods(self) -> dict[int, float]:
        check_range("psi", self.psi, 2 / self.size, 1 - 2 / self.size)
        check_range("c", self.c, 0, self.size**2)
        chance = self.c / self.size**2
        return {1: 1 - chance, math.ceil(self.psi * self.size - 1e-9): chance}
