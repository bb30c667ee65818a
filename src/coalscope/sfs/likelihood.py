"""The multinomial likelihood of a spectrum, given its number of sites."""

import itertools as it
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coalscope.arrays import FloatArray
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Quadratic, Simulable, linearise
from coalscope.sfs import models, simulation, theory
from coalscope.spectrum import Spectrum, fold

_LEAST_SHARE = 1e-13  # below this, a class's computed share is rounding error
_APPLIED_LATER = ("growth", "misorientation")


@dataclass(frozen=True)
class SpectrumProblem(Simulable):
    """Sites on one genealogy are far from independent, so only simulation gives valid intervals."""

    model: str
    spectrum: Spectrum

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("simulation", "bootstrap", "fisher")

    @property
    def observed(self) -> FloatArray:
        return self.spectrum.counts[~self.spectrum.masked]

    def _as_observed(self, lengths: FloatArray) -> FloatArray:
        return (fold(lengths) if self.spectrum.folded else lengths)[..., ~self.spectrum.masked]

    def _lattice_shares(self, axes: dict[str, list[float]]) -> Iterator[FloatArray]:
        """Shares [growth x misorientation, class] for each value of the coalescent's own."""
        own = {name: axis for name, axis in axes.items() if name not in _APPLIED_LATER}
        growths, errors = (axes.get(name, [0.0]) for name in _APPLIED_LATER)
        for values in it.product(*own.values()):
            model = models.build(self.model, dict(zip(own, values)))
            lengths = theory.with_growth(model, self.spectrum.sample_size, growths)[:, None]
            lengths = self._as_observed(simulation.misoriented(lengths, np.c_[errors]))
            lengths = lengths.reshape(-1, lengths.shape[-1]) + 1e-300
            yield lengths / lengths.sum(axis=1, keepdims=True) + _LEAST_SHARE

    def shares(self, values: Values) -> FloatArray:
        """Each unmasked class's expected share of the sites."""
        return next(self._lattice_shares({name: [x] for name, x in values.items()}))[0]

    def log_likelihood(self, values: Values) -> float:
        return float(self.observed @ np.log(self.shares(values)))

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        shares, jacobian = linearise(self.shares, space, point)
        counts, relative = self.observed, jacobian / shares
        # Shares add up to 1, so the second term is zero but for rounding, which it removes.
        score = relative @ (counts - counts.sum() * shares)
        return Quadratic(
            float(counts @ np.log(shares)), score, counts.sum() * relative @ jacobian.T
        )

    def simulate(self, values: Values, count: int, rng: np.random.Generator) -> FloatArray:
        own = {name: x for name, x in values.items() if name != "misorientation"}
        lengths = simulation.simulate(
            models.build(self.model, own),
            sample_size=self.spectrum.sample_size,
            replicates=count,
            misorientation=values.get("misorientation", 0.0),
            seed=rng,
        )
        # A genealogy can have all its length in masked classes.
        lengths = self._as_observed(lengths) + 1e-300
        return simulation.scatter_sites(lengths, max(round(self.spectrum.sites), 1), rng)

    def scorer(self, axes: dict[str, list[float]]) -> Callable[[FloatArray], FloatArray]:
        # Single precision halves the time, and is enough for differences from a typical spectrum.
        typical = np.log((self.observed + 1) / (self.observed + 1).sum())
        parts = [(np.log(x) - typical).astype(np.float32) for x in self._lattice_shares(axes)]
        table = np.concatenate(parts).T
        return lambda counts: (
            (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32) @ table
        )

    def resamples(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Self]:
        """A parametric bootstrap: new genealogies under the fitted model."""
        for drawn in self.simulate(values, count, rng):
            counts = np.zeros(len(self.spectrum.counts))
            counts[~self.spectrum.masked] = drawn
            yield replace(self, spectrum=replace(self.spectrum, counts=counts))
