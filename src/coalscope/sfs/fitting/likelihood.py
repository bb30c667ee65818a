"""The likelihoods of a spectrum: Birkner & Blath's section 2.2.2."""

import itertools as it
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.genome.spectrum import Spectrum
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Held, Peaks, Quadratic, Simulable, linearise
from coalscope.sfs.fitting.classes import LEAST_SHARE, Classes
from coalscope.sfs.fitting.data import Data
from coalscope.sfs.fitting.design import Design
from coalscope.sfs.fitting.interpolation import Spectra
from coalscope.sfs.models.catalogue import ANCIENT_SIZE, MIDDLE_DRIFT, MISORIENTATION, Family
from coalscope.sfs.simulation import simulate as simulation

_MONTE_CARLO_TREES = 10_000
_DRIFTS = 0.3, 1, 3  # of bottlenecks that about seven lineages outlast, two, or mostly one
_ANCIENT_SIZES = 0.1, 1, 10


@dataclass(frozen=True, eq=False)
class FixedS(Simulable):
    """Multinomial in the expected shares, given the number of sites: their (2.11), less a constant.

    Sites on one genealogy are far from independent, so only simulation gives valid intervals.
    Whatever likelihood gives the estimate, they invert this one's test, on pooled classes.
    """

    name: ClassVar[str] = "fixed-s"
    interval_methods: ClassVar[tuple[str, ...]] = "simulation", "bootstrap", "fisher"

    family: Family
    spectrum: Spectrum
    classes: Classes
    design: Design  # of the pooled classes
    seed: int

    @classmethod
    def of(cls, family: Family, data: Data, seed: int) -> Self:
        return cls(family, data.spectrum, data.classes, data.design, seed)

    @cached_property
    def counts(self) -> FloatArray:
        return self.classes.add_up(self.spectrum.counts)

    def lengths(self, values: Values) -> FloatArray:
        """Expected branch lengths in classes 1..n-1, as misorientation makes them seem."""
        model, n = self.family.at(values), self.spectrum.sample_size
        lengths = self.family.observation(values).expected(model, n)
        return simulation.misoriented(lengths, values.get(MISORIENTATION.name, 0.0))

    def shares(self, values: Values) -> FloatArray:
        lengths = self.classes.observe(self.lengths(values)) + 1e-300
        return lengths / lengths.sum() + LEAST_SHARE

    def log_likelihood(self, values: Values) -> float:
        return self._of_shares(self.shares(values))

    def _of_shares(self, shares: FloatArray) -> float:
        return float(self.counts @ np.log(shares))

    def _weights(self, shares: FloatArray) -> FloatArray:
        return 1 / shares

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        shares, jacobian = linearise(self.shares, space, point)
        sites, weighted = self.counts.sum(), jacobian * self._weights(shares)
        score = weighted @ (self.counts - sites * shares)
        return Quadratic(self._of_shares(shares), score, sites * weighted @ jacobian.T)

    def doubts(self, values: Values) -> list[str]:
        if impossible := self.counts[self.shares(values) < 2 * LEAST_SHARE].sum():
            return [f"The model cannot give {impossible:,.0f} of the sites, so it does not fit."]
        return []

    @property
    def sensitivity(self) -> float:
        """What a relative error e in every class adds to the deviance, over e²."""
        return self.spectrum.sites

    def best_start(self) -> FloatArray:
        """The highest of what may be several peaks."""
        return Spectra(self.family, self.classes).peaks(self.counts[None]).points[0]

    @cached_property
    def spectra(self) -> Spectra:
        return Spectra(self.family, self.design.classes)

    def _with(self, **changes: Any) -> Self:
        """A copy that keeps the table of spectra."""
        vars(other := replace(self, **changes))["spectra"] = self.spectra
        return other

    def for_test_of_fit(self) -> Self:
        return self._with(design=self.design.drawn_for("test of fit"))

    @property
    def observed(self) -> FloatArray:
        return self.design.classes.add_up(self.spectrum.counts)

    def peaks(
        self,
        data: FloatArray,
        held: Held | None = None,
        also_from: FloatArray | None = None,
    ) -> Peaks:
        return self.spectra.peaks(data, held, also_from)

    @property
    def is_noise_known(self) -> bool:
        """Whether it is measured, or follows from the mean spectrum. With epochs it does not."""
        return bool(self.design.blocks) or not self.family.has_epochs

    def noise(self, heights: FloatArray) -> FloatArray | float:
        """Epochs with one mean spectrum can differ greatly in noise, which the deviance shows."""
        return 1.0 if self.is_noise_known else 1 - 2 * heights / len(self.design.classes)

    def noisy_values(self) -> list[Held]:
        """The few lineages that outlast a bottleneck have long branches, whose noise the mean
        hardly shows, and which look like misorientation. So try such histories, without that.
        """
        space = self.family.space
        if self.is_noise_known or MIDDLE_DRIFT.name not in space.parameters:
            return []
        names = MIDDLE_DRIFT.name, ANCIENT_SIZE.name, MISORIENTATION.name
        trials = (dict(zip(names, x)) for x in it.product(_DRIFTS, _ANCIENT_SIZES, [0]))
        return [
            {
                i: p.to_coordinate(np.clip(values[p.name], p.lower, p.upper))
                for i, p in enumerate(space.free)
                if p.name in values
            }
            for values in trials
        ]

    def simulate(self, values: Values, count: int, rng: np.random.Generator) -> FloatArray:
        return replace(self.design, by_locus=False).simulate(self.family, values, count, rng)[:, 0]

    def resamples(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Self]:
        """A parametric bootstrap: new genealogies under the fitted model."""
        unpooled = replace(self, design=replace(self.design, classes=self.classes))
        for drawn in unpooled.simulate(values, count, rng):
            counts = np.zeros(len(self.spectrum.counts))
            counts[self.classes.firsts - 1] = drawn
            yield replace(self, spectrum=replace(self.spectrum, counts=counts))


class Poisson(FixedS):
    """Independent classes, at Watterson's theta: their (2.13). The peak is the same."""

    name = "poisson"

    def _of_shares(self, shares: FloatArray) -> float:
        from scipy.special import gammaln

        sites = self.counts.sum()
        return float(self.counts @ np.log(sites * shares) - sites - gammaln(self.counts + 1).sum())


class Distance(FixedS):
    """Minus half the number of sites, times the squared distance between the spectra's shares."""

    name, interval_methods = "distance", ("simulation", "bootstrap")

    def _of_shares(self, shares: FloatArray) -> float:
        sites = self.counts.sum()
        return float(-((self.counts - sites * shares) ** 2).sum() / (2 * sites))

    def _weights(self, shares: FloatArray) -> FloatArray:
        return np.ones(len(shares))


class MonteCarlo(FixedS):
    """The multinomial's mean over simulated genealogies: their (2.10), less the same constant."""

    name, interval_methods, is_noisy = "monte-carlo", ("simulation",), True

    @classmethod
    def of(cls, family: Family, data: Data, seed: int) -> Self:
        if data.design.blocks:
            cause = (
                "the Monte Carlo likelihood is for a few loci, and this is a recombining genome."
            )
            raise InputError(cause, "Use the default likelihood, or give --loci.")
        classes = data.classes if data.lump else data.classes.pooled(2, width=1.2)
        return cls(family, data.spectrum, classes, data.design, seed)

    def by_genealogy(self, values: Values) -> FloatArray:
        design = replace(self.design, classes=self.classes, by_locus=False)
        count = max(_MONTE_CARLO_TREES // len(design.weights), 1000)
        seen = design.expected(self.family, values, count, np.random.default_rng(self.seed))[:, 0]
        return np.log(seen / seen.sum(axis=1, keepdims=True) + LEAST_SHARE) @ self.counts

    def log_likelihood(self, values: Values) -> float:
        terms = self.by_genealogy(values)
        return float(terms.max() + np.log(np.exp(terms - terms.max()).mean()))

    def doubts(self, values: Values) -> list[str]:
        terms = self.by_genealogy(values)
        weights = np.exp(terms - terms.max())
        count = weights.sum() ** 2 / (weights @ weights)
        few = (
            f"The Monte Carlo likelihood rests on {count:.1f} genealogies in effect, so its "
            "peak is unreliable. Use --lump, or the default likelihood."
        )
        return ([few] if count < 5 else []) + super().doubts(values)

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        height = self.log_likelihood(space.values(point))
        return super().quadratic(space, point)._replace(log_likelihood=height)
