"""Counts of each shape, from genotypes that need no phase.

A pair of sites gives a table of people by their two genotypes. It is averaged over all samples of
12 genomes, among the people called at both sites. Random mating makes the small tables a known
linear function of the shapes, which least squares undoes.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.sfs.pairs import blocks, shapes
from coalscope.sfs.pairs.shapes import GENOMES

EDGES = (1, 8, 20, 64, 200, 640, 2000)  # of the classes of distance, in bases
REACH = EDGES[-1]
_FOUR_GAMETES = 0.05  # about how rare such shapes are: it sets the weights, and biases nothing


@dataclass(frozen=True, eq=False)
class Pairs:
    """One population's pairs of sites: counts[block, class of distance, shape].

    Counts from diploids are unbiased estimates, and so can be a little below zero.
    """

    counts: FloatArray
    folded: bool


class Linked(NamedTuple):
    """One population's variable sites, in order."""

    carriers: IntArray  # [site, genotype, word]: people as bits, from the most derived alleles down
    places: IntArray  # see `blocks.block_of`
    polarised: BoolArray

    @classmethod
    def of(cls, genotypes: IntArray, ploidy: int, places: IntArray, known: BoolArray) -> "Linked":
        """From genotypes[site, person]: derived alleles, and negative where any is missing."""
        sites, people = genotypes.shape
        bits = np.zeros((sites, ploidy + 1, 8 * math.ceil(people / 64)), np.uint8)
        for i in range(ploidy + 1):
            bits[:, i, : math.ceil(people / 8)] = np.packbits(genotypes == ploidy - i, axis=1)
        seen: Any = bits.view(np.uint64).any(axis=2)
        varies = seen[:, :-1].any(axis=1) & seen[:, 1:].any(axis=1)
        return cls(bits.view(np.uint64)[varies], places[varies], known[varies])

    def since(self, first: int) -> "Linked":
        return Linked(self.carriers[first:], self.places[first:], self.polarised[first:])


def _joined(many: list[Linked]) -> Linked:
    return Linked._make(map(np.concatenate, zip(*many)))


class Counter:
    """Adds up the pairs of one population, whose sites arrive in batches."""

    def __init__(self) -> None:
        self.by_block: dict[int, FloatArray] = {}  # [both polarised, class of distance, shape]
        self._waiting: Linked | None = None

    def add(self, sites: Linked) -> None:
        """The last sites wait for partners in the next batch."""
        sites = _joined([self._waiting, sites]) if self._waiting else sites
        if len(sites.places):
            is_far = sites.places[-1] - sites.places >= REACH
            done = int(np.flatnonzero(is_far).max(initial=-1)) + 1
            self._count(sites, done)
            self._waiting = sites.since(done)

    def finish(self, partners: list[Linked]) -> None:
        """`partners` come next on the chromosome, and their own pairs are counted elsewhere."""
        if self._waiting:
            self._count(_joined([self._waiting, *partners]), len(self._waiting.places))
        self._waiting = None

    def _count(self, sites: Linked, firsts: int) -> None:
        from coalscope.sfs.pairs import _kernels

        ploidy, people = sites.carriers.shape[1] - 1, 64 * sites.carriers.shape[2]
        found, rows = np.unique(blocks.block_of(sites.places[:firsts]), return_inverse=True)
        to_shapes = _to_shapes(ploidy)
        tables = np.zeros((len(found), 2, len(EDGES) - 1, to_shapes.shape[1]))
        drawing = _ranks(ploidy), _choose(people)
        _kernels.add_pairs(*sites, rows, _classes(), *drawing, tables)
        flat = tables.reshape(-1, tables.shape[-1])
        counts, used = np.zeros((len(flat), to_shapes.shape[0])), flat.any(axis=1)
        counts[used] = (to_shapes @ flat[used].T).T
        for block, more in zip(found.tolist(), counts.reshape(*tables.shape[:3], len(counts.T))):
            self.by_block[block] = self.by_block.get(block, 0) + more


@cache
def _classes() -> IntArray:
    return np.digitize(np.arange(REACH), EDGES[1:])


@cache
def _choose(people: int) -> FloatArray:
    factors = (np.arange(people + 1.0)[:, None] - np.arange(GENOMES)) / np.arange(1, GENOMES + 1)
    return np.c_[np.ones(people + 1), factors.cumprod(axis=1)]


@cache
def _ranks(ploidy: int) -> IntArray:
    """[cell, people still to place, people in this cell]: terms that add up to a table's rank."""
    cells, people = (ploidy + 1) ** 2, GENOMES // ploidy
    ranks = np.zeros((cells - 1, people + 1, people + 1), np.int64)
    for cell, left in np.ndindex(ranks.shape[:2]):
        later = cells - cell - 1
        passed = [math.comb(left - k + later - 1, later - 1) for k in range(left)]
        ranks[cell, left, 1 : left + 1] = np.cumsum(passed)
    return ranks


@cache
def _to_shapes(ploidy: int) -> Any:
    """The sparse matrix [shape, table] of unbiased estimates."""
    from scipy.sparse import csr_array

    chances = _chances(ploidy)
    chances /= chances.sum(axis=1, keepdims=True)  # either site may come first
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


def _chances(ploidy: int) -> FloatArray:
    """[shape, table]: the chance of each table, if genomes are paired at random."""
    tables = shapes.compositions(GENOMES // ploidy, (ploidy + 1) ** 2)
    chances = np.zeros((len(shapes.of()) + 1, len(tables)))  # the last row is for constant sites
    if ploidy == 1:
        chances[shapes.index(tables), np.arange(len(tables))] = 1
        return chances[:-1]
    # Each genotype's haplotypes (both, first, second, neither). Double heterozygotes have two ways.
    held = np.eye(4, dtype=int)[[[0, 0, 1, 0, 1, 1, 2, 2, 3], [0, 1, 1, 2, 2, 3, 2, 3, 3]]].sum(0)
    orders = shapes.ways(tables) * 2.0 ** tables[:, [1, 3, 4, 5, 7]].sum(axis=1)
    for coupled in range(GENOMES // 2 + 1):
        columns = np.flatnonzero(tables[:, 4] >= coupled)
        found = tables[columns] @ held + coupled * np.array([1, -1, -1, 1])
        chosen = _choose(GENOMES)[tables[columns, 4], coupled]
        chances[shapes.index(found), columns] += orders[columns] * chosen / shapes.ways(found)
    return chances[:-1]
