"""The exact folded joint frequency spectrum of a small sample.

A state gives a number of lineages in each deme, and F is the chance that an odd number of them
carry the derived allele. Two lineages that coalesce cancel, and migration and admixture move one,
so the equations close. A folded spectrum needs only the states with an even number in all, which
are far fewer than the ways to place derived and ancestral lineages.
"""

import functools
import itertools as it
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.demography import slopes, timeline
from coalscope.demography.timeline import Plan, Shares
from coalscope.genome import projection
from coalscope.ld.models import basis, evolution, theory

MOST_STATES = 2000
# From each population, by the number of them: more cells would make their covariance too noisy.
SAMPLE_SIZES = {1: 16, 2: 8, 3: 4, 4: 2}


def fitting_sizes(sizes: Sequence[int], plan: Plan) -> list[int]:
    """The sample sizes, reduced until the model's states are within the limit."""
    if sum(sizes) < 2:
        raise InputError("a spectrum of one genome has no variable sites.", "Fit without it.")
    demes = timeline.most_demes(plan)
    found = [min(size, SAMPLE_SIZES.get(len(sizes), 1)) for size in sizes]
    while sum(math.comb(k + demes - 1, k) for k in range(2, sum(found) + 1, 2)) > MOST_STATES:
        if max(found) == 1:
            cause = f"the joint spectrum of {demes} demes needs over {MOST_STATES:,} states."
            raise InputError(cause, "Fit fewer populations, or leave out the spectrum.")
        found[found.index(max(found))] -= 1
    return found


def cells(spectra: FloatArray, sizes: Sequence[int]) -> FloatArray:
    """What a fit compares: spectra projected to these sizes, and folded."""
    return folded_cells(project(spectra, sizes), len(sizes))


def project(spectra: FloatArray, sizes: Sequence[int]) -> FloatArray:
    """Spectra, in the last axes, as a smaller sample of these sizes would show them."""
    for size in sizes:
        n = spectra.shape[-len(sizes)] - 1
        chances = projection.chances(n, range(n + 1), size)
        spectra = np.tensordot(spectra, chances, (-len(sizes), 0))
    return spectra


def folded_cells(spectra: FloatArray, populations: int) -> FloatArray:
    """The variable cells [..., cell], each added to the one with its alleles swapped."""
    flat = spectra.reshape(*spectra.shape[: spectra.ndim - populations], -1)
    return (flat + flat[..., ::-1])[..., 1 : (flat.shape[-1] + 1) // 2]


def expected(plan: Plan, sizes: Sequence[int], directions: int = 0) -> FloatArray:
    """The sites in each of the `cells` for each base, at a mutation rate of 1.

    With `directions`, a first axis holds the values and then their slopes.
    """
    from coalscope.ld._vectors import LANES

    system, theta, r = _Parities(sum(sizes)), theory.depths(plan)[0], np.zeros((1, LANES))
    y = evolution.final_states(system, plan, r, 1 / theta, 1.0, directions)[0][0, :, :-1, 0]
    return theta * ((y if directions else y[0]) @ _to_cells(tuple(sizes)))


@functools.cache
def _to_cells(sizes: tuple[int, ...]) -> FloatArray:
    """The matrix [state, cell].

    With u = 1 - 2x at allele frequency x, a cell's chance is a polynomial in the demes' u, and a
    state's monomial has the mean 1 - 2F. The 1 drops out, since a variable cell is 0 at u = 1.
    """
    states = _states(sum(sizes), len(sizes))
    powers = np.ones(len(states))
    for n, lineages in zip(sizes, states.T):
        chances = np.zeros((n + 1, sum(sizes) + 1))  # [derived copies, power of u]
        for i in range(n + 1):
            product = polyfromroots([1] * i + [-1] * (n - i))
            chances[i, : n + 1] = (-1) ** i * math.comb(n, i) / 2**n * product
        powers = np.einsum("s...,is->s...i", powers, chances[:, lineages])
    return -2 * folded_cells(powers, len(sizes))


@functools.cache
def _states(n: int, demes: int) -> IntArray:
    """The lineages [state, deme] of every state with 2, 4, ... up to n, in sorted order."""
    places = (it.combinations_with_replacement(range(demes), k) for k in range(2, n + 1, 2))
    return np.unique([np.bincount(x, minlength=demes) for x in it.chain(*places)], axis=0)


def _find(n: int, states: IntArray) -> IntArray:
    demes = states.shape[1]
    digits = (n + 1) ** np.arange(demes)[::-1]
    return (_states(n, demes) @ digits).searchsorted(states @ digits)


@functools.cache
def _terms(n: int, demes: int) -> IntArray:
    states, one, found = _states(n, demes), np.eye(demes, dtype=int), []

    def add(kind: int, p: int, weights: IntArray, columns: IntArray | int) -> None:
        term = np.broadcast_arrays(np.arange(len(states)), columns, kind * demes + p, weights)
        found.append(np.transpose(term)[weights != 0])

    for p, here in enumerate(states.T):
        pairs = here * (here - 1) // 2
        add(basis.MUTATION, p, here, len(states))
        add(basis.DRIFT, p, -pairs, _find(n, states))
        add(basis.DRIFT, p, pairs * (states.sum(axis=1) > 2), _find(n, states - 2 * one[p]))
        for q in set(range(demes)) - {p}:
            add(basis.MIGRATION + q, p, -here, _find(n, states))
            add(basis.MIGRATION + q, p, here, _find(n, states - one[p] + one[q]))
    terms = np.concatenate(found)
    return terms[np.argsort(terms[:, 0], kind="stable")].astype(np.int32)


@functools.lru_cache(64)
def _origins(n: int, demes: int, sources: tuple[tuple[int, ...], ...]) -> tuple[np.ndarray, ...]:
    """Each way for each new state's lineages to fall among their demes' sources.

    Returns the new state, the old state, the number of orderings, and the lineages on each path.
    """
    new = _states(n, len(sources))
    rows, ways = np.arange(len(new)), np.ones(len(new))
    paths = np.zeros((len(new), 0), int)
    choose = np.array([[math.comb(i, k) for k in range(n + 1)] for i in range(n + 1)])
    for p, origins in enumerate(sources):
        left = new[rows, p]
        for _ in origins[1:]:
            which, taken = np.nonzero(np.arange(n + 1) <= left[:, None])
            rows, ways = rows[which], ways[which] * choose[left[which], taken]
            paths, left = np.c_[paths[which], taken], left[which] - taken
        paths = np.c_[paths, left]
    return rows, _find(n, paths @ np.eye(demes, dtype=int)[[*it.chain(*sources)]]), ways, paths


@dataclass(frozen=True)
class _Parities:
    n: int

    @property
    def crowding(self) -> float:
        return self.n * (self.n - 1) / 2

    def terms(self, demes: int) -> IntArray:
        return _terms(self.n, demes)

    def equilibrium(self, scaled: FloatArray, r: FloatArray) -> FloatArray:
        y = np.zeros((1, len(scaled), self.n // 2 + 1, r.shape[1]))
        y[0, :, :-1] = np.outer(scaled[:, 0], np.cumsum(1 / np.arange(1, self.n, 2)))[..., None]
        y[0, 0, -1] = 1
        return y

    def descend(self, y: FloatArray, demes: int, shares: list[Shares]) -> FloatArray:
        rows, columns, ways, paths = _origins(self.n, demes, tuple(map(tuple, shares)))
        flat = [x for origins in shares for x in origins.values()]
        stack, old = slopes.stacked(flat, y.shape[1] - 1), y[0, :, :, 0][:, columns]
        above_zero = np.maximum(stack[0], 1e-100)
        old[1:] += (stack[1:] / above_zero) @ paths.T * old[0]
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))
        found = np.add.reduceat(old * (ways * np.exp(paths @ np.log(above_zero))), firsts, axis=1)
        return np.c_[found, y[0, :, -1, 0]][None, :, :, None].repeat(y.shape[3], axis=3)
