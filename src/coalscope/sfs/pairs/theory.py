"""Expected counts of each shape, under any tractable coalescent, with recombination.

The expected counts in a sample obey linear equations in drift time: mergers copy one genome over
others, mutation turns single sites into pairs, and recombination joins the halves of two genomes.
The last needs a sample of one genome more, which is extrapolated. See docs/methods/pairs.md.
"""

import itertools as it
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.sfs.models.coalescents import Tractable
from coalscope.sfs.models.lambdas import Kingman
from coalscope.sfs.models.xi import partitions
from coalscope.sfs.pairs import shapes
from coalscope.sfs.pairs.shapes import GENOMES, compositions, ways

_GROWTH_STEPS = 48
_ANCIENT = 16.0  # a drift time that no genealogy outlasts
_TYPES = np.eye(4, dtype=int)


def expected(model: Tractable, rho: float = 0.0, genomes: int = GENOMES) -> FloatArray:
    """The expected count of each shape at two sites, over (theta / 2) squared.

    `rho` is 4 N r between them, or twice the rate of recombination in today's time units.
    """
    from scipy.linalg import expm

    equations = Equations.of(model.without_growth(), genomes)
    if model.growth:
        return _under_growth(equations, model.growth, rho)[: equations.pairs]
    drifts, sizes = np.reshape(model.epochs, (-1, 2)).T
    sizes = np.r_[1, sizes]
    state = equations.steady(rho * sizes[-1]) * equations.units(sizes[-1])
    for drift, size in zip(drifts[::-1], sizes[-2::-1]):
        units = equations.units(size)
        state = expm(min(drift, _ANCIENT) * equations.matrix(rho * size)) @ (state / units) * units
    return state[: equations.pairs]


def _under_growth(equations: "Equations", growth: float, rho: float) -> FloatArray:
    """In steps of constant size, each by the Padé approximation of degrees 1 and 2."""
    shortest = min(0.01, 1 / growth)
    drifts = np.geomspace(shortest, _ANCIENT, _GROWTH_STEPS + 1) - shortest
    sizes = np.diff(np.log1p(growth * drifts)) / growth / np.diff(drifts)
    state = equations.steady(rho * sizes[-1]) * equations.units(sizes[-1])
    pole, residue = 2 + 2**0.5 * 1j, 1 - 5j / 2**0.5
    for drift, size in zip(np.diff(drifts)[::-1], sizes[::-1]):
        units, matrix = equations.units(size), drift * equations.matrix(rho * size)
        solved = np.linalg.solve(matrix - pole * np.eye(len(state)), state / units)
        state = 2 * (residue * solved).real * units
    return state


@dataclass(frozen=True, eq=False)
class Equations:
    """The state is the count of each shape, then the spectrum of single sites, and then 1."""

    genomes: int
    unlinked_terms: FloatArray  # mergers and mutation

    @staticmethod
    @lru_cache(64)
    def of(model: Tractable, genomes: int = GENOMES) -> "Equations":
        return Equations(genomes, _mergers(model, genomes) + _mutation(genomes))

    @property
    def pairs(self) -> int:
        return len(shapes.of(self.genomes))

    def matrix(self, rho: float) -> FloatArray:
        """The state's rate of change, in a population of size 1."""
        matrix = self.unlinked_terms.copy()
        if rho:
            matrix[: self.pairs, : self.pairs] += rho * recombination(self.genomes, rho)
        return matrix

    def steady(self, rho: float) -> FloatArray:
        matrix = self.matrix(rho)
        return np.r_[np.linalg.solve(matrix[:-1, :-1], -matrix[:-1, -1]), 1]

    def units(self, size: Any) -> FloatArray:
        """[..., state]: what turns the state at size 1 into that at this size."""
        powers = np.asarray(size, float)[..., None] ** [2, 1, 0]
        return powers.repeat([self.pairs, self.genomes - 1, 1], axis=-1)


def _matrix(rows: IntArray, columns: IntArray, values: Any, shape: tuple[int, int]) -> FloatArray:
    """Entries that share a place are added, and those in row or column -1 are dropped."""
    rows, columns, values = (x.ravel() for x in np.broadcast_arrays(rows, columns, values))
    kept = (rows >= 0) & (columns >= 0)
    places = rows[kept] * shape[1] + columns[kept]
    sums = np.bincount(places, values[kept], math.prod(shape))
    return np.asarray(sums, float).reshape(shape)


def _state(haplotypes: IntArray, genomes: int) -> IntArray:
    """Each row's place in the state, or -1. Single sites are those at the first of the two."""
    both, first, second, _ = np.moveaxis(haplotypes, -1, 0)
    is_single = (both + second == 0) & (first > 0) & (first < genomes)
    single = len(shapes.of(genomes)) + first - 1
    return np.where(is_single, single, shapes.index(haplotypes, genomes))


@cache
def _samples(genomes: int, drawn: int) -> FloatArray:
    """[haplotypes of a smaller sample, state]. Either site of a shape may be the first."""
    every, count = compositions(drawn, 4), len(shapes.of(genomes)) + genomes
    if drawn == genomes:
        states = _matrix(np.arange(len(every)), _state(every, genomes), 1, (len(every), count))
        return states / states.sum(axis=0).clip(1)
    larger = _samples(genomes, drawn + 1)
    with_one_more = [larger[shapes.rank(every + x, drawn + 1)] for x in _TYPES]
    return np.einsum("it,tis->is", (every + 1) / (drawn + 1), with_one_more)


@cache
def _after_merger(sizes: tuple[int, ...]) -> tuple[IntArray, IntArray, FloatArray]:
    """The entries of [state, haplotypes of the ancestors], when each has so many descendants."""
    groups, genomes = [x for x in sizes if x > 1], sum(sizes)
    parents = _TYPES[np.array([*it.product(range(4), repeat=len(groups))])]
    others = compositions(len(sizes) - len(groups), 4)[:, None]
    before, after = others + parents.sum(axis=1), others + groups @ parents
    states, chances = _state(after, genomes), ways(others) / ways(before)
    return states[states >= 0], shapes.rank(before, len(sizes))[states >= 0], chances[states >= 0]


def _mergers(model: Tractable, genomes: int) -> FloatArray:
    from scipy.sparse import csr_array

    by_ancestors, total = defaultdict[int, list[Any]](list), 0.0
    for sizes in partitions(genomes, genomes):
        if sizes[0] > 1 and (rate := model.rate(sizes)):
            repeats = math.prod(map(math.factorial, [*sizes, *Counter(sizes).values()]))
            rate *= math.factorial(genomes) // repeats
            *places, chances = _after_merger(sizes)
            by_ancestors[len(sizes)].append((*places, rate * chances))
            total += rate
    matrix = np.zeros((len(shapes.of(genomes)) + genomes,) * 2)
    for drawn, entries in by_ancestors.items():
        (*places, rates), samples = map(np.concatenate, zip(*entries)), _samples(genomes, drawn)
        matrix += csr_array((rates, places), (len(matrix), len(samples))) @ samples
    pairs = len(shapes.of(genomes))
    matrix[pairs:, :pairs] = 0  # a pair that loses one site is no new single site
    return matrix - total * np.diag(np.arange(len(matrix)) < len(matrix) - 1)


@cache
def _mutation(genomes: int) -> FloatArray:
    pairs, i = len(shapes.of(genomes)), np.arange(1, genomes)
    matrix, none = np.zeros((pairs + genomes,) * 2), 0 * i
    matrix[pairs, -1] = genomes
    matrix[shapes.index(np.c_[none + 1, i - 1, none], genomes), pairs + i - 1] = 2 * i
    matrix[shapes.index(np.c_[none, i, none + 1], genomes), pairs + i - 1] = 2 * (genomes - i)
    return matrix


@cache
def _crossed(genomes: int, left: int) -> FloatArray:
    """[shape of `left` genomes, shape], after one genome takes its second site from another.

    If one fewer is left, the other is then dropped.
    """
    held, sizes = shapes.haplotypes(genomes), (len(shapes.of(left)), len(shapes.of(genomes)))
    matrix = np.zeros(sizes)
    for one, other in np.ndindex(4, 4):
        chances = held[:, one] * (held[:, other] - (one == other)) / (genomes * (genomes - 1))
        after = held - _TYPES[one] + _TYPES[one & 2 | other & 1] - (genomes - left) * _TYPES[other]
        rows = np.where(chances > 0, shapes.index(after.clip(0, left), left), -1)
        matrix += _matrix(rows, np.arange(len(held)), chances, sizes)
    return matrix


@cache
def dropping_one(genomes: int) -> FloatArray:
    """[shape of one genome fewer, shape]."""
    after = shapes.haplotypes(genomes)[:, None] - _TYPES
    rows = np.where(
        after.min(axis=2) >= 0, shapes.index(after.clip(0, genomes - 1), genomes - 1), -1
    )
    sizes = len(shapes.of(genomes - 1)), len(after)
    return _matrix(
        rows, np.arange(len(after))[:, None], shapes.haplotypes(genomes) / genomes, sizes
    )


@lru_cache(64)
def recombination(genomes: int, rho: float) -> FloatArray:
    """The shapes' rate of change for each unit of rho.

    Of all the larger samples that agree with this one, it takes the least in a norm that is
    weighted by their usual counts. Those come from a closed, rougher model of constant size.
    """
    larger = Equations.of(Kingman(), genomes + 1)
    pairs, matrix = larger.pairs, larger.unlinked_terms.copy()
    within = _crossed(genomes + 1, genomes + 1) - np.eye(pairs)
    matrix[:pairs, :pairs] += rho * (genomes + 1) / 2 * within
    usual = np.linalg.solve(matrix[:-1, :-1], -matrix[:-1, -1])[:pairs]
    drop = dropping_one(genomes + 1)
    weighted = drop * usual
    raised = np.linalg.solve(weighted @ drop.T, weighted).T
    return genomes / 2 * (_crossed(genomes + 1, genomes) @ raised - np.eye(len(drop)))
