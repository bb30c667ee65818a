"""The exact joint frequency spectrum of a small sample.

A state gives, for each deme, a number of derived and of ancestral lineages, with n in all; F is the
mean of the product of x^derived (1 - x)^ancestral over demes, at allele frequencies x. Drift keeps
each deme's total, and migration and admixture move a lineage, so the equations close.
"""

import functools
import itertools as it
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.demography import Shares, Size
from coalscope.errors import InputError
from coalscope.ld import basis, evolution

MOST_STATES = 10_000
# From each population, by the number of them: more cells would make their covariance too noisy.
SAMPLE_SIZES = {1: 16, 2: 8, 3: 4, 4: 2}


def fitting_sizes(sizes: Sequence[int], demes: int) -> list[int]:
    """The sample sizes, reduced until a model with this many demes at once is within the limit."""
    found = [min(size, SAMPLE_SIZES.get(len(sizes), 1)) for size in sizes]
    while math.comb(sum(found) + 2 * demes - 1, 2 * demes - 1) > MOST_STATES:
        if max(found) == 1:
            cause = f"the joint spectrum of {demes} demes needs over {MOST_STATES:,} states."
            raise InputError(cause, "Fit fewer populations, or leave out the spectrum.")
        found[found.index(max(found))] -= 1
    return found


def project(spectra: FloatArray, sizes: Sequence[int]) -> FloatArray:
    """Spectra, in the last axes, as a smaller sample of these sizes would show them."""
    for size in sizes:
        n = spectra.shape[-len(sizes)] - 1
        chances = [
            [
                math.comb(i, k) * math.comb(n - i, size - k) / math.comb(n, size)
                for k in range(size + 1)
            ]
            for i in range(n + 1)
        ]
        spectra = np.tensordot(spectra, chances, (-len(sizes), 0))
    return spectra


def folded_cells(spectra: FloatArray, populations: int) -> FloatArray:
    """The variable cells [..., cell], each added to the one with its alleles swapped."""
    flat = spectra.reshape(*spectra.shape[: spectra.ndim - populations], -1)
    return (flat + flat[..., ::-1])[..., 1 : (flat.shape[-1] + 1) // 2]


def expected(plan: evolution.Plan, sizes: Sequence[int]) -> FloatArray:
    """Sites [derived copies in each population...] for each base, at a mutation rate of 1."""
    from coalscope.ld._lanes import LANES

    system, theta = _Configurations(sum(sizes)), evolution.root_theta(plan)
    y = evolution.final_states(system, plan, np.zeros(LANES), 1 / theta)[0][:, 0]
    rows, ways = _cells(tuple(sizes))
    return np.pad(theta * ways * y[rows], 1).reshape(np.add(sizes, 1))


@functools.cache
def _cells(sizes: tuple[int, ...]) -> tuple[IntArray, FloatArray]:
    derived = np.array(list(np.ndindex(*np.add(sizes, 1))))[1:-1]
    ways = [math.prod(map(math.comb, sizes, cell)) for cell in derived.tolist()]
    return _find(np.stack([derived, sizes - derived], axis=2)), np.array(ways, float)


def _keys(states: IntArray) -> IntArray:
    digits = (states[0].sum() + 1) ** np.arange(states[0].size)[::-1]
    return states.reshape(len(states), -1) @ digits


@functools.cache
def _states(n: int, demes: int) -> IntArray:
    """Every variable state [state, deme, (derived, ancestral)], in the order of its key."""
    bars = np.array(list(it.combinations(range(n + 2 * demes - 1), 2 * demes - 1)))
    states = np.diff(bars, prepend=-1, append=n + 2 * demes - 1).reshape(-1, demes, 2) - 1
    return states[(states.sum(axis=1) > 0).all(axis=1)]


def _find(states: IntArray) -> IntArray:
    return _keys(_states(int(states[0].sum()), states.shape[1])).searchsorted(_keys(states))


@functools.cache
def _terms(n: int, demes: int) -> IntArray:
    states, found = _states(n, demes), []

    def add(kind: int, p: int, weights: IntArray, *move: tuple[int, int]) -> None:
        """A term for each state, on the state that has one lineage moved (from, to)."""
        rows = np.flatnonzero(weights)
        if len(rows):
            reached = states[rows]
            for (deme, allele), change in zip(move, (-1, 1)):
                reached[:, deme, allele] += change
            columns = np.full(len(rows), len(states)) if kind == basis.MUTATION else _find(reached)
            found.append(np.c_[rows, columns, np.full(len(rows), kind * demes + p), weights[rows]])

    for p in range(demes):
        here = states[:, p]
        add(basis.DRIFT, p, -here.prod(axis=1))
        add(basis.MUTATION, p, here[:, 0] * (states[:, :, 0].sum(axis=1) == 1))
        for allele, count in enumerate(here.T):
            add(basis.DRIFT, p, count * (count - 1) // 2, (p, allele), (p, 1 - allele))
            for q in set(range(demes)) - {p}:
                add(basis.MIGRATION + q, p, -count)
                add(basis.MIGRATION + q, p, count, (p, allele), (q, allele))
    terms = np.concatenate(found)
    return terms[np.argsort(terms[:, 0], kind="stable")].astype(np.int32)


@functools.lru_cache(64)
def _origins(n: int, demes: int, sources: tuple[tuple[int, ...], ...]) -> tuple[np.ndarray, ...]:
    """Each way for each new state's lineages to fall among their demes' sources.

    Returns the new state, the old state, the number of orderings, and the lineages on each path.
    """
    new = _states(n, len(sources))
    rows, ways = np.arange(len(new)), np.ones(len(new))
    old = np.zeros((len(new), demes, 2), int)
    paths = np.zeros((len(new), sum(map(len, sources))), int)
    choose = np.array([[math.comb(i, k) for k in range(n + 1)] for i in range(n + 1)])
    for (p, origins), allele in it.product(enumerate(sources), range(2)):
        left = new[rows, p, allele]
        for path, origin in enumerate(origins, sum(map(len, sources[:p]))):
            taken = left
            if origin != origins[-1]:
                which, taken = np.nonzero(np.arange(n + 1) <= left[:, None])
                rows, ways, left = rows[which], ways[which], left[which]
                old, paths = old[which], paths[which]
            ways = ways * choose[left, taken]
            old[:, origin, allele] += taken
            paths[:, path] += taken
            left = left - taken
    return rows, _find(old), ways, paths


@dataclass(frozen=True)
class _Configurations:
    n: int

    @property
    def crowding(self) -> float:
        return self.n**2 / 4

    def terms(self, demes: int) -> IntArray:
        return _terms(self.n, demes)

    def equilibrium(self, size: Size, mutation: float, r: FloatArray) -> FloatArray:
        theta = 4 * size.start * mutation / (1 + size.inbreeding)
        y = [theta / i / math.comb(self.n, i) for i in range(1, self.n)]
        return np.outer([*y, 1.0], np.ones(len(r)))

    def descend(self, y: FloatArray, demes: int, shares: list[Shares]) -> FloatArray:
        rows, columns, ways, paths = _origins(self.n, demes, tuple(map(tuple, shares)))
        logs = np.log(np.maximum([x for origins in shares for x in origins.values()], 1e-300))
        found = np.bincount(rows, ways * np.exp(paths @ logs) * y[columns, 0])
        return np.outer(np.append(found, 1), np.ones(y.shape[1]))
