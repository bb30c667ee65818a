"""Tables of a few people by their genotypes at two sites, and the shapes that they imply.

Random mating makes the tables' counts a linear function of the shapes', which least squares undoes.
A haplotype is 0 with both derived alleles, 1 with the first, 2 with the second and 3 with neither.
"""

import itertools as it
import math
from functools import cache
from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.sfs.pairs import shapes
from coalscope.sfs.pairs.shapes import GENOMES

_FOUR_GAMETES = 0.05  # about how rare such shapes are: it sets the weights, and biases nothing


@cache
def ranks(ploidy: int) -> IntArray:
    """[cell, people still to place, people in this cell]: terms that add up to a table's rank."""
    cells, people = (ploidy + 1) ** 2, GENOMES // ploidy
    terms = np.zeros((cells - 1, people + 1, people + 1), np.int64)
    for cell, left in np.ndindex(terms.shape[:2]):
        later = cells - cell - 1
        passed = [math.comb(left - k + later - 1, later - 1) for k in range(left)]
        terms[cell, left, 1 : left + 1] = np.cumsum(passed)
    return terms


@cache
def _people(ploidy: int) -> IntArray:
    """[kind of person, their haplotypes]."""
    return np.array([*it.combinations_with_replacement(range(4), ploidy)])


def _cells(people: IntArray) -> IntArray:
    """Each person's place in a table, as a row with a single 1."""
    side = people.shape[1] + 1
    return np.eye(side**2, dtype=int)[side * (people >> 1).sum(axis=1) + (people & 1).sum(axis=1)]


@cache
def _phased(ploidy: int) -> tuple[IntArray, IntArray, FloatArray]:
    """Every sample [kind of person] in which both sites vary; its shape; its chance, given that."""
    people = _people(ploidy)
    samples = shapes.compositions(GENOMES // ploidy, len(people))
    held = np.eye(4, dtype=int)[people].sum(axis=1)
    shape = shapes.index(samples @ held)
    samples, shape = samples[shape >= 0], shape[shape >= 0]
    orders = shapes.ways(samples) * (shapes.ways(held) ** samples).prod(axis=1)
    return samples, shape, orders / np.bincount(shape, orders)[shape]


def _by_shape(tables: IntArray, shape: IntArray, weights: FloatArray, ploidy: int) -> Any:
    """The sparse matrix [table, shape] that adds up the weights."""
    from scipy.sparse import csr_array

    people, cells = GENOMES // ploidy, tables.shape[1]
    left = people - tables.cumsum(axis=1) + tables
    rank = ranks(ploidy)[np.arange(cells - 1), left[:, :-1], tables[:, :-1]].sum(axis=1)
    sizes = math.comb(people + cells - 1, people), len(shapes.of())
    return csr_array((weights, (rank, shape)), sizes)


@cache
def to_shapes(ploidy: int) -> Any:
    """The sparse matrix [shape, table] of unbiased estimates."""
    from scipy.sparse import csr_array

    samples, shape, chance = _phased(ploidy)
    chances = _by_shape(samples @ _cells(_people(ploidy)), shape, chance, ploidy).T.toarray()
    weights = np.where(shapes.haplotypes().all(axis=1), _FOUR_GAMETES, 1) @ chances
    # A table fixes both sites' counts, so each pair of counts has its own small problem.
    both, first, second = shapes.of().T
    margins, estimates = (both + first) * GENOMES + both + second, np.zeros_like(chances)
    for margin in np.unique(margins):
        rows = margins == margin
        columns = np.flatnonzero(chances[rows].any(axis=0))
        weighted = (own := chances[np.ix_(rows, columns)]) / weights[columns]
        estimates[np.ix_(rows, columns)] = np.linalg.solve(weighted @ own.T, weighted)
    return csr_array(estimates)


@cache
def homozygosity(*, at_both: bool) -> FloatArray:
    """[seen, true]: how the estimates change, for each unit of a diploid's chance to show one of
    its haplotypes twice. Inbreeding does that at both sites, and a missed allele at one.
    """
    (samples, shape, chance), people = _phased(2), _people(2)
    tables, change = samples @ _cells(people), np.zeros((len(shapes.of()),) * 2)
    for sites, order in it.product([3] if at_both else [1, 2], (1, -1)):
        shown, hidden = people.T[::order]
        after = np.c_[shown, shown & sites | hidden & ~sites]
        row, kind = np.nonzero(samples)
        moved = tables[row] + (_cells(after) - _cells(people))[kind]
        weights = chance[row] * samples[row, kind] / 2
        change += (to_shapes(2) @ _by_shape(moved, shape[row], weights, 2)).toarray()
        change -= GENOMES / 4 * np.eye(len(change))
    return change
