"""Xi-coalescents, in which several groups of lineages can merge at once.

Two lineages merge at rate 1 today.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_range
from coalscope.sfs.models.coalescents import (
    MOST_EVENTS,
    Coalescent,
    LambdaCoalescent,
    Tractable,
    check_masses,
)
from coalscope.sfs.models.lambdas import Beta, Dirac, KingmanDirac

COLOURS = 4  # the chromosomes of two diploid parents


def partitions(total: int, largest: int) -> Iterator[tuple[int, ...]]:
    """Every way to write `total` as a sum of falling numbers, none over `largest`."""
    if not total:
        yield ()
    for first in range(min(total, largest), 0, -1):
        yield from ((first, *rest) for rest in partitions(total - first, first))


@dataclass(frozen=True, kw_only=True)
class Diploid(Tractable):
    """A Lambda-coalescent's events, four times as often, with the lineages that take part shared
    at random among the four chromosomes of two parents: Birkner & Blath's (3.5).
    """

    largest_sample: ClassVar[int] = 3000

    @property
    @abstractmethod
    def events(self) -> LambdaCoalescent: ...

    def __post_init__(self) -> None:
        super().__post_init__()
        if (
            not isinstance(self.events, LambdaCoalescent)
            or self.events.growth
            or self.events.epochs
        ):
            raise InputError("a four-fold model needs a Lambda-coalescent of constant size.")

    @property
    def shares_events(self) -> bool:
        return self.events.shares_events

    def rate(self, sizes: Sequence[int]) -> float:
        n, groups = sum(sizes), [size for size in sizes if size > 1]
        alone, rates, total = len(sizes) - len(groups), self.events.merger_rates(n), 0.0
        for extra in range(min(alone, COLOURS - len(groups)) + 1 if groups else 0):
            k = sum(groups) + extra  # the extra lineages take part, each with a colour to itself
            ways = math.comb(alone, extra) * math.perm(COLOURS, len(groups) + extra)
            total += rates[k - 2] * (ways / (math.comb(n, k) * COLOURS ** (k - 1)))
        return total

    def block_rates(self, lineages: int) -> FloatArray:
        k = np.arange(2, lineages + 1)
        events, rates = COLOURS * self.events.merger_rates(lineages), np.zeros(lineages + COLOURS)
        for used in range(1, COLOURS + 1):
            onto = sum(
                (-1) ** j * math.comb(used, j) * ((used - j) / COLOURS) ** k for j in range(used)
            )
            rates[lineages - k + used] += math.comb(COLOURS, used) * onto * events
        return rates[1:lineages]


@dataclass(frozen=True, kw_only=True)
class FourFold(Diploid):
    """The diploid, biparental form of any Lambda-coalescent.

    Args:
        growth: The rate of exponential growth, per coalescent time unit.
        of: A Lambda-coalescent of constant size.

    Examples:
        >>> sfs.expected(sfs.FourFold(of=sfs.Star()), sample_size=4).round(2).tolist()
        [2.18, 0.93, 0.58]
    """

    of: LambdaCoalescent

    @property
    def events(self) -> LambdaCoalescent:
        return self.of


@dataclass(frozen=True)
class XiBeta(Diploid):
    """The four-fold Beta coalescent: sweepstakes reproduction at a diploid's nuclear loci.

    Args:
        alpha: From 1 to 2 for sweepstakes. The lower it is, the more skewed is reproduction.
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.XiBeta(alpha=1.5), sample_size=4).round(2).tolist()
        [2.05, 0.97, 0.66]
    """

    alpha: float

    @property
    def events(self) -> LambdaCoalescent:
        return Beta(alpha=self.alpha)


@dataclass(frozen=True)
class XiDirac(Diploid):
    """The four-fold Dirac coalescent: one couple's offspring replace a share `psi` of everyone.

    Args:
        psi: The share of the population that one family replaces, from 0 to 1.
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.XiDirac(psi=0.5), sample_size=4).round(2).tolist()
        [2.1, 0.94, 0.65]
    """

    psi: float

    @property
    def events(self) -> LambdaCoalescent:
        return Dirac(psi=self.psi)


@dataclass(frozen=True)
class XiKingmanDirac(Diploid):
    """Ordinary drift, and `c` couples to each unit of it whose offspring replace a share `psi`.

    This is msprime's `DiracCoalescent` for diploids. A pair merges 1 + c psi² / 4 times as fast as
    by drift alone, and the time unit is shorter by that factor.

    Args:
        psi: The share of the population that one family replaces, from 0 to 1.
        c: The number of such couples in a unit of ordinary drift.
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.XiKingmanDirac(psi=0.5, c=10), sample_size=4).round(2).tolist()
        [2.04, 0.98, 0.66]
    """

    psi: float
    c: float

    @property
    def events(self) -> LambdaCoalescent:
        check_range("c", self.c, 0, MOST_EVENTS)
        return KingmanDirac(psi=self.psi, c=self.c / COLOURS)


@dataclass(frozen=True)
class PoissonDirichlet(Tractable):
    """Events at rate 1 + concentration, each an Ewens partition of the lineages.

    A concentration near 0 gives the star, and a large one Kingman's coalescent.

    Args:
        concentration: The parameter of the Ewens partition.
        growth: The rate of exponential growth, per coalescent time unit.

    Examples:
        >>> sfs.expected(sfs.PoissonDirichlet(concentration=2), sample_size=4).round(2).tolist()
        [2.54, 0.69, 0.54]
    """

    largest_sample: ClassVar[int] = 800  # binomial coefficients then stay within floating point

    concentration: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("concentration", self.concentration, 1e-6, 1e5)

    def rate(self, sizes: Sequence[int]) -> float:
        c, n = self.concentration, sum(sizes)
        logs = len(sizes) * math.log(c) + sum(map(math.lgamma, sizes))
        return (1 + c) * math.exp(logs - np.log(c + np.arange(n)).sum()) * (len(sizes) < n)

    def block_counts(self, lineages: int) -> FloatArray:
        """The chance [j, b] that an event leaves b groups of j lineages."""
        chances = np.zeros((lineages + 1, lineages + 1))
        chances[0, 0] = 1
        for j in range(lineages):
            chances[j + 1] = chances[j] * (j / (self.concentration + j))
            chances[j + 1, 1:] += chances[j, :-1] * (self.concentration / (self.concentration + j))
        return chances

    def block_rates(self, lineages: int) -> FloatArray:
        return (1 + self.concentration) * self.block_counts(lineages)[-1, 1:-1]


@dataclass(frozen=True, kw_only=True)
class Xi(Coalescent):
    """A Xi-coalescent with your own measure. It can be simulated, but not fitted.

    In the event (x1, x2, ...), each lineage joins group i with chance xi. The event () is
    Kingman's part.

    Args:
        growth: The rate of exponential growth, per coalescent time unit.
        atoms: The mass of each event, as a mapping or as pairs. The masses are scaled to add up to
            1.

    Examples:
        >>> mixed = sfs.Xi(atoms={(): 1, (0.5, 0.25): 1})
        >>> sfs.simulate(mixed, sample_size=4, replicates=10, seed=1).shape
        (10, 3)
    """

    atoms: Mapping[tuple[float, ...], float] | Sequence[tuple[tuple[float, ...], float]]

    def __post_init__(self) -> None:
        super().__post_init__()
        atoms = dict(self.atoms)
        object.__setattr__(self, "atoms", tuple(atoms.items()))
        check_masses(atoms.values())
        for x in atoms:
            if not isinstance(x, tuple) or min(x, default=0) < 0 or not sum(x) <= 1 + 1e-12:
                raise InputError(f"{x} is not a tuple of shares that add up to 1 or less.")
            if 0 < max(x, default=0) < 1e-3:
                raise InputError(f"the shares {x} are all below 0.001.", "Put their mass at ().")


@dataclass(frozen=True, kw_only=True)
class SubordinatedKingman(Coalescent):
    """Kingman's coalescent on a clock that jumps, as in brief and recurrent bottlenecks.

    Args:
        growth: The rate of exponential growth, per coalescent time unit.
        rate: The number of jumps in a unit of ordinary drift.
        jump: The units of drift that each jump adds.

    Examples:
        >>> jumping = sfs.SubordinatedKingman(rate=2, jump=0.5)
        >>> sfs.simulate(jumping, sample_size=4, replicates=10, seed=1).shape
        (10, 3)
    """

    rate: float
    jump: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("rate", self.rate, 0, 1e4)
        check_range("jump", self.jump, 1e-9, 1e9)

    @property
    def pair_chance(self) -> float:
        """The chance that one event merges two given lineages."""
        return -math.expm1(-self.jump)


@dataclass(frozen=True, kw_only=True)
class Sweeps(Coalescent):
    """Recurrent selective sweeps nearby, by Durrett and Schweinsberg's stick-breaking.

    From k = strength down to 2, with chance `escape`, a Beta(1, k - 1) share of the remaining
    lineages recombines away as one group. The rest descend from the mutant.

    Args:
        growth: The rate of exponential growth, per coalescent time unit.
        rate: The number of sweeps in a unit of ordinary drift.
        strength: 2Ns, for a coefficient of selection s.
        escape: r / s, for a recombination rate r between the locus and the sweep.

    Examples:
        >>> sweeps = sfs.Sweeps(rate=1, strength=100, escape=0.1)
        >>> sfs.simulate(sweeps, sample_size=4, replicates=10, seed=1).shape
        (10, 3)
    """

    rate: float
    strength: float
    escape: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("rate", self.rate, 0, 1e4)
        check_range("strength", self.strength, 1, 1e6)
        check_range("escape", self.escape, 0, 1)

    @property
    def shares_events(self) -> bool:
        return False

    @property
    def pair_chance(self) -> float:
        k = np.arange(int(self.strength), 1.0, -1)
        stay = np.cumprod(np.r_[1, 1 - 2 * self.escape / (k + 1)])
        return float(stay[-1] + stay[:-1] @ (2 * self.escape / (k * (k + 1))))
