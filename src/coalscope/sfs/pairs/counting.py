"""Counts of each shape, from genotypes that need no phase.

A pair of sites gives a table of people by their two genotypes. It is averaged over all samples of
12 genomes, among the people called at both sites, and the small tables are turned into shapes.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.sfs.pairs import blocks, tables
from coalscope.sfs.pairs.shapes import GENOMES

EDGES = (1, 8, 20, 64, 200, 640, 2000)  # of the classes of distance, in bases
REACH = EDGES[-1]
# Above this F, one allele of each sample is nearly a haplotype. Below it, the theory is too rough
# for the false recombinants that such draws make, and the genotypes are counted instead.
NEARLY_HOMOZYGOUS = 0.8


@dataclass(frozen=True, eq=False)
class Pairs:
    """One population's pairs of sites: counts[block, class of distance, shape].

    Counts from diploids are unbiased estimates, and so can be a little below zero.
    """

    counts: FloatArray
    folded: bool
    calls: str  # "outbred", "inbred" or "haploid"; or "selfing", for partly inbred genotypes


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
        to_shapes = tables.to_shapes(ploidy)
        seen = np.zeros((len(found), 2, len(EDGES) - 1, to_shapes.shape[1]))
        drawing = tables.ranks(ploidy), _choose(people)
        _kernels.add_pairs(*sites, rows, _classes(), *drawing, seen)
        flat = seen.reshape(-1, seen.shape[-1])
        counts, used = np.zeros((len(flat), to_shapes.shape[0])), flat.any(axis=1)
        counts[used] = (to_shapes @ flat[used].T).T
        for block, more in zip(found.tolist(), counts.reshape(*seen.shape[:3], len(counts.T))):
            self.by_block[block] = self.by_block.get(block, 0) + more


@cache
def _classes() -> IntArray:
    return np.digitize(np.arange(REACH), EDGES[1:])


@cache
def _choose(people: int) -> FloatArray:
    factors = (np.arange(people + 1.0)[:, None] - np.arange(GENOMES)) / np.arange(1, GENOMES + 1)
    return np.c_[np.ones(people + 1), factors.cumprod(axis=1)]
