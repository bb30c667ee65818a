"""The expected LD in each bin of distance and between chromosomes, with its nuisance parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial import chebyshev, hermite_e

from coalscope.core.arrays import FloatArray
from coalscope.history.long_range import noise, theory
from coalscope.history.long_range.admixture import Admixture
from coalscope.history.long_range.kinship import Unlinked
from coalscope.history.long_range.sums import Sums
from coalscope.history.long_range.uneven import Unevenness
from coalscope.history.signal import WRONG_CALLS, Nuisance, Prediction

# The theory is solved at these nodes, and its logarithm is interpolated in that of c.
_NODES, _CLOSEST = chebyshev.chebpts2(18), 1e-5
FRACTIONS: FloatArray = 0.5 * (2 * _CLOSEST) ** ((1 - _NODES) / 2)
_FROM_NODES = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
_NORMALS, _CHANCES = hermite_e.hermegauss(7)
_STEP = 1e-4  # of the differences that give slopes

NUISANCE = (
    Nuisance("LD from structure", 0, 1),
    Nuisance("LD from families", 0, 1),
    WRONG_CALLS,
    Nuisance("error in the map's broad unevenness", 0, 1),
    Nuisance("error in the map's fine unevenness", 0, 1),
)

Theory = Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]  # of sizes and c


class Averages(NamedTuple):
    """Takes sigma_d2 at the nodes to its means over lognormal distances."""

    weights: FloatArray  # [point, bin, node]

    @classmethod
    def of(cls, morgans: FloatArray, variance: FloatArray) -> Self:
        """Each bin's mean distance, and the variance of its logarithm."""
        spread = np.exp(np.outer(_NORMALS, variance**0.5) - variance / 2)
        c = theory.recombination_fraction(morgans * spread).clip(_CLOSEST)
        places = 1 - 2 * np.log(2 * c) / np.log(2 * _CLOSEST)
        return cls(chebyshev.chebvander(places, len(_NODES) - 1) @ _FROM_NODES)

    def terms(self, at_nodes: FloatArray) -> FloatArray:
        """[point, bin], which add up to the means."""
        return np.exp(self.weights @ np.log(at_nodes)) * _CHANCES[:, None] / _CHANCES.sum()


@dataclass(frozen=True, kw_only=True)
class Bins:
    """The entries are the linked bins and, last, any unlinked pairs."""

    sums: Sums
    expected: Theory
    morgans: FloatArray  # [entry]: infinite for unlinked pairs
    spread: FloatArray  # [entry]: the variance of the logarithm of its mapped distances
    unevenness: Unevenness
    far: float  # the unit of the LD from structure and from families
    linked: noise.LinkedNoise
    unlinked: Unlinked | None
    admixture: Admixture | None

    @cached_property
    def _averages(self) -> list[Averages]:
        """Averages over the true distances; and again with each of the map's errors larger."""
        variance, errors = self.unevenness.variances(self.morgans)
        return [Averages.of(self.morgans, self.spread + variance + _STEP * x) for x in (0, *errors)]

    def predict(self, sizes: FloatArray, nuisance: FloatArray) -> Prediction:
        """`nuisance` follows NUISANCE, and then any admixture's."""
        at_nodes, by_size = self.expected(sizes, FRACTIONS)
        terms, *rougher = (x.terms(at_nodes) for x in self._averages)
        plain = terms.sum(axis=0)
        slopes = np.einsum("pb,pbn->bn", terms, self._averages[0].weights) / at_nodes @ by_size
        # Siblings add what more drift in the last generation would: 1 / 4N between chromosomes.
        siblings = -4 * sizes[0] * slopes[:, 0]
        of_map = ((x.sum(axis=0) - plain) / _STEP for x in rougher)
        mixed = self.admixture.shapes(self.morgans) if self.admixture else ()
        shapes = np.transpose([self.far + 0 * plain, self.far * siblings, plain, *of_map, *mixed])

        covariance = slopes * noise.of_pedigree(self.sums, sizes) @ slopes.T
        bins = len(plain) - bool(self.unlinked)
        # The siblings that the sample holds make its noise, whatever brought them there.
        sampled = np.append(1 / (1 / sizes[0] + 4 * self.far * max(nuisance[1], 0)), sizes[1:])
        covariance[:bins, :bins] += self.linked.covariance(sampled, plain[:bins])
        if self.unlinked:
            covariance[-1, -1] += self.unlinked.variance(plain[-1])
        return Prediction(plain + shapes @ nuisance, slopes * (1 + nuisance[2]), shapes, covariance)
