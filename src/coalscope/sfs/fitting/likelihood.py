"""The likelihoods of a spectrum: Birkner & Blath's section 2.2.2."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import FloatArray
from coalscope.genome.spectrum import Spectrum
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Peaks, Quadratic, Simulable, linearise
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.fitting.design import Design
from coalscope.sfs.fitting.interpolation import LEAST_SHARE, Surface
from coalscope.sfs.models import theory
from coalscope.sfs.models.catalogue import Family
from coalscope.sfs.simulation import simulate as simulation

_MONTE_CARLO_TREES = 10_000
_exact = lru_cache(4)(theory.exact)  # a step in misorientation alone needs no new solve


@dataclass(frozen=True, eq=False)
class FixedS(Simulable):
    """Multinomial in the expected shares, given the number of sites: their (2.11), less a constant.

    Sites on one genealogy are far from independent, so only simulation gives valid intervals.
    Whatever likelihood gives the estimate, they invert this one's test, on pooled classes.
    """

    family: Family
    spectrum: Spectrum
    classes: Classes
    design: Design  # of the pooled classes

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("simulation", "bootstrap", "fisher")

    @cached_property
    def counts(self) -> FloatArray:
        return self.classes.add_up(self.spectrum.counts)

    def lengths(self, values: Values) -> FloatArray:
        """Expected branch lengths in classes 1..n-1, as misorientation makes them seem."""
        lengths = _exact(self.family.at(values), self.spectrum.sample_size)
        return simulation.misoriented(lengths, values.get("misorientation", 0.0))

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

    def best_start(self) -> FloatArray:
        """The highest of what may be several peaks."""
        return Surface(self.family, self.classes).peaks(self.counts[None]).points[0]

    @cached_property
    def surface(self) -> Surface:
        return Surface(self.family, self.design.classes)

    @property
    def observed(self) -> FloatArray:
        return self.design.classes.add_up(self.spectrum.counts)

    def peaks(
        self,
        data: FloatArray,
        held: tuple[int, float] | None = None,
        also_from: FloatArray | None = None,
    ) -> Peaks:
        return self.surface.peaks(data, held, also_from)

    def noise(self, heights: FloatArray) -> FloatArray | float:
        """Epochs with one mean spectrum can differ greatly in noise, which the deviance shows."""
        return 1 - 2 * heights / len(self.design.classes) if self.family.has_epochs else 1.0

    def simulate(self, values: Values, count: int, rng: np.random.Generator) -> FloatArray:
        return replace(self.design, by_locus=False).under(self.family, values, count, rng)[:, 0]

    def resamples(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Self]:
        """A parametric bootstrap: new genealogies under the fitted model."""
        unpooled = replace(self, design=replace(self.design, classes=self.classes))
        for drawn in unpooled.simulate(values, count, rng):
            counts = np.zeros(len(self.spectrum.counts))
            counts[self.classes.firsts - 1] = drawn
            yield replace(self, spectrum=replace(self.spectrum, counts=counts))


class Poisson(FixedS):
    """Independent classes, at Watterson's theta: their (2.13). The peak is the same."""

    def _of_shares(self, shares: FloatArray) -> float:
        from scipy.special import gammaln

        sites = self.counts.sum()
        return float(self.counts @ np.log(sites * shares) - sites - gammaln(self.counts + 1).sum())


class Distance(FixedS):
    """Minus half the number of sites, times the squared distance between the spectra's shares."""

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("simulation", "bootstrap")

    def _of_shares(self, shares: FloatArray) -> float:
        sites = self.counts.sum()
        return float(-((self.counts - sites * shares) ** 2).sum() / (2 * sites))

    def _weights(self, shares: FloatArray) -> FloatArray:
        return np.ones(len(shares))


@dataclass(frozen=True, eq=False)
class MonteCarlo(FixedS):
    """The multinomial's mean over simulated genealogies: their (2.10), less the same constant."""

    seed: int = 1

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("simulation",)

    def by_genealogy(self, values: Values) -> FloatArray:
        design = replace(self.design, classes=self.classes, by_locus=False)
        count = max(_MONTE_CARLO_TREES // len(design.weights), 1000)
        lengths = design.lengths(self.family.at(values), count, np.random.default_rng(self.seed))
        seen = design.seen(lengths, values.get("misorientation", 0.0))[:, 0]
        return np.log(seen / seen.sum(axis=1, keepdims=True) + LEAST_SHARE) @ self.counts

    def log_likelihood(self, values: Values) -> float:
        terms = self.by_genealogy(values)
        return float(terms.max() + np.log(np.exp(terms - terms.max()).mean()))

    def smoothed_peak(self) -> FloatArray:
        """The likelihood is noisy, so fit a quadratic to its best values in a shrinking box."""
        from scipy.stats.qmc import Sobol

        space = self.family.space
        low, high, count = space.low, space.high, len(space.free)
        scatter = Sobol(count, seed=self.seed)

        def terms(points: FloatArray) -> FloatArray:
            x, (i, j) = np.c_[np.ones(len(points)), points], np.triu_indices(count + 1)
            return x[:, i] * x[:, j]

        points, heights, size = np.empty((0, count)), np.empty(0), 8 << min(count, 3)
        for _ in range(4):
            fresh = low + (high - low) * scatter.random(size)
            found = parallel.map(self.log_likelihood, [*map(space.values, fresh)], threads=True)
            points, heights = np.r_[points, fresh], np.r_[heights, found]
            best = np.argsort(-heights)[
                : max(np.count_nonzero(heights > heights.max() - 2), size // 2)
            ]
            low, high = points[best].min(axis=0), points[best].max(axis=0)
            margin = (high - low) / 8
            low, high = np.maximum(low - margin, space.low), np.minimum(high + margin, space.high)
        fitted = np.linalg.lstsq(terms(points[best]), heights[best])[0]
        trials = np.clip(
            low + (high - low) * (1.2 * Sobol(count, seed=1).random(2**14) - 0.1), low, high
        )
        return trials[(terms(trials) @ fitted).argmax()]

    def effective_genealogies(self, values: Values) -> float:
        terms = self.by_genealogy(values)
        weights = np.exp(terms - terms.max())
        return float(weights.sum() ** 2 / (weights @ weights))

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        height = self.log_likelihood(space.values(point))
        return super().quadratic(space, point)._replace(log_likelihood=height)


LIKELIHOODS = {
    "fixed-s": FixedS,
    "poisson": Poisson,
    "monte-carlo": MonteCarlo,
    "distance": Distance,
}
