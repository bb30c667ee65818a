"""Coalescents. Two lineages merge at rate 1 today, and `growth` multiplies every rate by
exp(growth x t) at time t in the past.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from coalscope.arrays import FloatArray
from coalscope.errors import check_parameters, check_range, choose
from coalscope.inference.parameters import Parameter, Space, Values

FASTEST_GROWTH = 1e6


@dataclass(frozen=True, kw_only=True)
class Coalescent(ABC):
    """A Lambda-coalescent: one group of lineages merges at a time."""

    growth: float = 0.0

    def __post_init__(self) -> None:
        check_range("growth", self.growth, 0, FASTEST_GROWTH)

    @abstractmethod
    def merger_rates(self, lineages: int) -> FloatArray:
        """Total rate of k-mergers among `lineages`, for k = 2..lineages."""

    def without_growth(self) -> Self:
        return replace(self, growth=0.0) if self.growth else self


@dataclass(frozen=True, kw_only=True)
class Kingman(Coalescent):
    """Only pairs merge: no family is a noticeable part of the population."""

    def merger_rates(self, lineages: int) -> FloatArray:
        return math.comb(lineages, 2) * np.eye(1, lineages - 1)[0]


@dataclass(frozen=True, kw_only=True)
class Beta(Coalescent):
    """The Beta(2 - alpha, alpha) coalescent: the genealogy of sweepstakes reproduction.

    alpha = 2 is Kingman's coalescent, and alpha = 1 is Bolthausen and Sznitman's.
    """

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


@dataclass(frozen=True, kw_only=True)
class Dirac(Coalescent):
    """Each event takes in every lineage with chance `psi`. 0 is Kingman's, and 1 is the star."""

    psi: float

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("psi", self.psi, 0, 1)

    def merger_rates(self, lineages: int) -> FloatArray:
        from scipy.special import xlog1py, xlogy

        n, k = lineages, np.arange(2.0, lineages + 1)
        log_choices = np.log((n + 1 - k) / k).cumsum() + math.log(n)
        return np.exp(log_choices + xlogy(k - 2, self.psi) + xlog1py(n - k, -self.psi))


MODELS: dict[str, type[Coalescent]] = {"kingman": Kingman, "beta": Beta, "dirac": Dirac}


def build(model: str, values: Values) -> Coalescent:
    """A coalescent by name."""
    kind = MODELS[choose("model", model, MODELS)]
    known = [field.name for field in fields(kind)]
    check_parameters(values, known, needed=set(known) - {"growth"})
    return kind(**values)


def parameters(model: str, sample_size: int, *, growth: bool, misorientation: bool) -> Space:
    """A fit's parameters: the coalescent's own, then growth, then misorientation."""
    own = {
        "kingman": [],
        "beta": [
            Parameter(name="alpha", start=1.5, lower=1, upper=2, log_offset=None, domain=(0.01, 2))
        ],
        "dirac": [
            Parameter(
                name="psi",
                start=0.1,
                lower=0,
                upper=0.99,  # the star has singletons alone
                log_offset=1 / sample_size,
                domain=(0, 1),
            )
        ],
    }
    found: list[Parameter] = own[model]
    if growth:
        rate = Parameter(
            name="growth",
            start=1,
            lower=0,
            upper=1e4,
            unit="per coalescent time unit",
            log_offset=1,
            domain=(0, FASTEST_GROWTH),
        )
        found.append(rate)
    if misorientation:
        share = Parameter(
            name="misorientation",
            start=0.01,
            lower=0,
            upper=0.5,
            unit="fraction of sites",
            log_offset=0.01,
            domain=(0, 0.5),
        )
        found.append(share)
    return Space(found)
