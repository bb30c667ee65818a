"""The mark of multiple mergers on pairs of linked sites, as one more observation for a fit.

The mark is the contrast that `sfs compare` tests. Recombination between the two sites hardly moves
it, so it is computed without any, and the small remainder is taken from the data's own pairs.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.sfs.models import moran
from coalscope.sfs.models.coalescents import Tractable
from coalscope.sfs.pairs import cones, contrasts, shapes, theory
from coalscope.sfs.pairs.counting import EDGES, Pairs
from coalscope.sfs.simulation import shared_events

_RHOS = (0.0, 0.2, 1.0, 5.0)  # between the two sites, in a population of the same diversity


@dataclass(frozen=True, eq=False)
class PairMark:
    weights: FloatArray  # [folded shape]
    value: float  # the weighted mean over the pairs, as it would be without recombination
    error: float  # between the genome's blocks
    pairs: float
    seen: FloatArray  # [folded shape seen, true]: what inbreeding does to the counts

    @classmethod
    def of(cls, pairs: Pairs, model: Tractable) -> Self:
        """Folded, so that misorientation cannot move it. `model` must fit roughly."""
        from scipy.optimize import nnls

        if not pairs.folded:
            pairs = replace(pairs, counts=pairs.counts @ shapes.folding().T, folded=True)
        found = contrasts.weigh(pairs)
        used = EDGES.index(found.reach) - contrasts.NEAREST_CLASS
        counts = contrasts.usable(pairs)[:, :used].sum(axis=1)
        size, white = moran.exact(model, 2)[0] / 2, contrasts.whitening(counts)
        folding = shapes.folding()
        by_rho = np.array([folding @ theory.expected(model, x / size) for x in _RHOS])
        by_rho /= by_rho.sum(axis=1, keepdims=True)
        changes = folding @ np.array(cones.inbreeding(pairs.calls)) @ np.linalg.pinv(folding)
        parts = np.vstack(by_rho @ changes.mT)  # [(change, rho), shape]
        mixture = nnls(white @ parts.T, white @ counts.sum(axis=0))[0] + 1e-9
        seen = np.average(changes, axis=0, weights=mixture.reshape(len(changes), -1).sum(axis=1))
        fitted, unbroken = (_mark(x, found.weights) for x in (mixture @ parts, seen @ by_rho[0]))
        value = float(found.against_sizes.value - fitted + unbroken)
        return cls(found.weights, value, found.against_sizes.error, found.pairs, seen)

    def expected(self, models: Sequence[Tractable], growths: Sequence[float]) -> FloatArray:
        """For each model at each rate of growth in turn."""
        shares = np.vstack([_mean_shares(x, tuple(growths)) for x in models])
        return _mark(shares @ self.seen.T, self.weights)

    def simulate(
        self, histories: shared_events.Histories, count: int, rng: np.random.Generator
    ) -> FloatArray:
        """In each of several populations, with their own large families."""
        return rng.normal(_mark(_shares(histories) @ self.seen.T, self.weights), self.error, count)


def _mark(counts: FloatArray, weights: FloatArray) -> FloatArray:
    return counts @ weights / counts.sum(axis=-1)


@functools.lru_cache(64)
def _mean_shares(model: Tractable, growths: tuple[float, ...]) -> FloatArray:
    return _shares(shared_events.average(model, growths))


@functools.cache
def _states() -> IntArray:
    """Those of `theory.Equations` that need no recombination: none, single sites, and pairs."""
    possible, count = np.flatnonzero(~shapes.haplotypes().all(axis=1)), len(shapes.of())
    return np.r_[possible, count : count + shapes.GENOMES][::-1]


@functools.lru_cache(80)
def _generator(events: Tractable) -> FloatArray:
    return theory.Equations.of(events).unlinked_terms[np.ix_(_states(), _states())].T


def _shares(histories: shared_events.Histories) -> FloatArray:
    """[population, folded shape]."""
    pairs = _states()[shapes.GENOMES :]
    order = np.repeat([0, 1, 2], [1, shapes.GENOMES - 1, len(pairs)])
    counts = histories.evolve(_generator, order)[:, shapes.GENOMES :]
    return counts @ shapes.folding()[:, pairs].T / counts.sum(axis=1, keepdims=True)
