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


def _rank(tables: IntArray, ploidy: int) -> IntArray:
    left = GENOMES // ploidy - tables.cumsum(axis=1) + tables
    return ranks(ploidy)[np.arange(tables.shape[1] - 1), left[:, :-1], tables[:, :-1]].sum(axis=1)


def _by_shape(tables: IntArray, shape: IntArray, weights: FloatArray, ploidy: int) -> Any:
    """The sparse matrix [table, shape] that adds up the weights."""
    from scipy.sparse import csr_array

    people, cells = GENOMES // ploidy, tables.shape[1]
    sizes = math.comb(people + cells - 1, people), len(shapes.of())
    return csr_array((weights, (_rank(tables, ploidy), shape)), sizes)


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
def _every_sample() -> IntArray:
    """[sample, kind of person], whether its sites vary or not."""
    return shapes.compositions(GENOMES // 2, len(_people(2)))


def _changing(becomes: list[IntArray]) -> Any:
    """The sparse matrix [sample after, before] that is the sum, over the people, of a change.

    It is any one of these with equal chance. Each gives a person's haplotypes [kind, 2] after it.
    """
    from scipy.sparse import csr_array

    every, kinds = _every_sample(), np.eye(len(_people(2)), dtype=int)
    row, kind = np.nonzero(every)
    named = [(_people(2) @ [4, 1]).searchsorted(np.sort(x) @ [4, 1]) for x in becomes]
    after = np.vstack([every[row] - kinds[kind] + kinds[x[kind]] for x in named])
    places = shapes.rank(after, GENOMES // 2), np.tile(row, len(named))
    chances = np.tile(every[row, kind] / len(named), len(named))
    return csr_array((chances, places), (len(every),) * 2)


@cache
def _inbred_samples() -> list[Any]:
    """Sparse chances [sample, shape] for each k from 0 to 6, where k of the diploids are inbred.

    Making one person inbred is a projection, and those of different people commute. So their sum S
    gives the mean over sets of k people as the binomial coefficient (S choose k) / (6 choose k).
    """
    from scipy.sparse import csr_array

    (samples, shape, chance), count = _phased(2), GENOMES // 2
    one_more = _changing([_people(2)[:, [i, i]] for i in (0, 1)])
    sizes = len(_every_sample()), len(shapes.of())
    found = [csr_array((chance, (shapes.rank(samples, count), shape)), sizes)]
    for k in range(count):
        found.append((one_more @ found[-1] - k * found[-1]) / (count - k))
    return found


def from_diploids(inbred: int, *, miscalled: float = 0, missed: float = 0) -> FloatArray:
    """[seen, true]: the mean estimates from 6 diploids, of whom so many show one haplotype twice.

    A small share of the alleles may be `miscalled`, or of the heterozygotes `missed` at one site.
    """
    samples, people = _inbred_samples()[inbred], _people(2)
    either = [(site, people[:, ::order].T) for site in (1, 2) for order in (1, -1)]
    wrong = [np.c_[one, other ^ site] for site, (one, other) in either]
    hidden = [np.c_[one, one & site | other & ~site] for site, (one, other) in either]
    for rate, becomes in (4 * miscalled, wrong), (2 * missed, hidden):
        if rate:
            samples = samples + rate * (_changing(becomes) @ samples - GENOMES // 2 * samples)
    return (to_shapes(2)[:, _rank(_every_sample() @ _cells(people), 2)] @ samples).toarray()


def beside_false_singleton() -> FloatArray:
    """[genotypes of 6 diploids at a true site, shape], where any one is a false heterozygote."""
    genotypes = shapes.compositions(GENOMES // 2, 3)
    genotypes = genotypes[genotypes[:, ::2].max(axis=1) < GENOMES // 2]
    cells, found = np.eye(9, dtype=int), np.zeros((len(genotypes), len(shapes.of())))
    for kind in range(3):
        has = genotypes[:, kind] > 0
        tables = genotypes[has] @ cells[2::3] - cells[3 * kind + 2] + cells[3 * kind + 1]
        found[has] += genotypes[has, kind, None] * to_shapes(2)[:, _rank(tables, 2)].T.toarray()
    return found
