"""What every coalescent has in common, and the checks of a model and of its sample size.

Two lineages merge at rate 1 today, and `growth` multiplies every rate by exp(growth x t) at time t
in the past.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_range

FASTEST_GROWTH = 1e6
MOST_EVENTS = 1e9  # to a unit of ordinary drift
LARGEST_GROWING_SAMPLE = 4000
EPOCH_RANGE = (1e-9, 1e9)  # of sizes and times


class Atoms(NamedTuple):
    """A measure on 0..1, as points in rising order with weights that add up to 1."""

    x: FloatArray
    weights: FloatArray

    @classmethod
    def of(cls, *pairs: tuple[float, float]) -> Self:
        """From places and their masses, in any order and on any scale."""
        x, weights = np.array(sorted(pairs), float).T
        return cls(x, weights / weights.sum())


@dataclass(frozen=True, kw_only=True)
class Coalescent:
    """A law for genealogies."""

    growth: float = 0.0

    def __post_init__(self) -> None:
        check_range("growth", self.growth, 0, FASTEST_GROWTH)

    @property
    def epochs(self) -> list[tuple[float, float]]:
        """For each change of size: the drift since the one before, and the size beyond it."""
        return []

    @property
    def shares_events(self) -> bool:
        """Whether unlinked loci take part in the same events, and so depend on each other."""
        return True

    def time_at(self, drift: float) -> float:
        """How far back so much drift reaches: the integral of a pair's rate of merging."""
        if self.growth:
            return math.log1p(self.growth * drift) / self.growth
        return float(np.interp(drift, *self._drifts_and_times()))

    def drift_at(self, time: float) -> float:
        """The inverse of `time_at`."""
        if self.growth:
            return math.expm1(min(self.growth * time, 50)) / self.growth
        return float(np.interp(time, *self._drifts_and_times()[::-1]))

    def _drifts_and_times(self) -> tuple[FloatArray, FloatArray]:
        drifts, sizes = np.reshape(self.epochs, (-1, 2)).T
        drifts = np.r_[0, drifts, 1e30]
        return drifts.cumsum(), (drifts * np.r_[0, 1, sizes]).cumsum()

    def without_growth(self) -> Self:
        return replace(self, growth=0.0) if self.growth else self


@dataclass(frozen=True, kw_only=True)
class Tractable(Coalescent, ABC):
    """A coalescent whose rates have a formula, and so whose theory is exact."""

    largest_sample: ClassVar[int]

    @abstractmethod
    def rate(self, sizes: Sequence[int]) -> float:
        """Today's rate at which given lineages merge into groups of these sizes, ones included."""

    @abstractmethod
    def block_rates(self, lineages: int) -> FloatArray:
        """Today's total rate of going from `lineages` to m, for m = 1..lineages-1."""

    @property
    def merges_only_pairs(self) -> bool:
        return not self.block_rates(3)[0] > 0


@dataclass(frozen=True, kw_only=True)
class LambdaCoalescent(Tractable):
    """Events of size x come at rate Lambda(dx) / x², and take in each lineage with chance x."""

    largest_sample: ClassVar[int] = 10_000
    is_smooth: ClassVar[bool] = False  # its spectrum, which has no bump at one size of family

    @abstractmethod
    def measure(self, lineages: int) -> Atoms:
        """Lambda, as finely as that many lineages can tell."""

    def merger_rates(self, lineages: int) -> FloatArray:
        """Total rate of k-mergers among `lineages`, for k = 2..lineages."""
        n, k = lineages, np.arange(2.0, lineages + 1)
        log_choices = np.log((n + 1 - k) / k).cumsum() + math.log(n)
        rates = np.zeros(n - 1)
        for x, weight in zip(*self.measure(n)):
            logs = (k - 2) * (math.log(x) if x else -1e4)
            logs += (n - k) * (math.log1p(-x) if x < 1 else -1e4)
            rates += weight * np.exp(log_choices + logs)
        return rates

    @property
    def shares_events(self) -> bool:
        return not self.merges_only_pairs

    def rate(self, sizes: Sequence[int]) -> float:
        n, k = sum(sizes), max(sizes)
        is_one_merger = k > 1 and len(sizes) == n - k + 1
        return self.merger_rates(n)[k - 2] / math.comb(n, k) if is_one_merger else 0.0

    def block_rates(self, lineages: int) -> FloatArray:
        return self.merger_rates(lineages)[::-1]


def check_masses(masses: Any) -> None:
    if not (all(0 <= mass < math.inf for mass in masses) and any(masses)):
        raise InputError("a measure needs some mass, and none that is negative or infinite.")


def check_coalescent(model: object) -> None:
    if not isinstance(model, Coalescent):
        raise InputError(f"{model!r} is not a coalescent.", "Use one such as sfs.Beta(alpha=1.5).")


def check_sample_size(sample_size: int, largest: int) -> None:
    check_range("the sample size", sample_size, 2, largest)


def check_exact_size(model: Tractable, sample_size: int, *, growing: bool) -> None:
    largest = min(model.largest_sample, LARGEST_GROWING_SAMPLE) if growing else model.largest_sample
    if sample_size > largest:
        what = type(model).__name__ + " with growth" * growing
        cause = (
            f"for {what} the sample size must be between 2 and {largest:,}, not {sample_size:,}."
        )
        raise InputError(cause, "Project to fewer genomes, as `sfs stats --sample-size` does.")
    check_sample_size(sample_size, largest)
