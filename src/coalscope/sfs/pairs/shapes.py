"""The shapes that two variable sites can take in a few genomes, and linear maps between them.

A shape is the number of genomes that carry both derived alleles, only the first, and only the
second. The two sites are interchangeable, so the first is the commoner.
"""

import itertools as it
from functools import cache

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray

GENOMES = 12  # every pair is averaged over all samples of so many


@cache
def compositions(total: int, parts: int) -> IntArray:
    """Every way to share `total` among `parts`, in lexicographic order."""
    bars = np.array([*it.combinations(range(total + parts - 1), parts - 1)])
    return np.diff(bars, axis=1, prepend=-1, append=total + parts - 1) - 1


def rank(rows: IntArray, total: int) -> IntArray:
    """The place of each row among the `compositions` of this total."""
    digits = (total + 1) ** np.arange(rows.shape[-1])[::-1]
    return (compositions(total, len(digits)) @ digits).searchsorted(rows @ digits)


@cache
def of(genomes: int = GENOMES) -> IntArray:
    """Rows (both, only the first, only the second), in order of the two sites' counts."""
    both, first, second, _ = (every := compositions(genomes, 4)).T
    kept = every[(first >= second) & (both + second > 0) & (both + first < genomes), :3]
    return kept[np.lexsort((kept[:, 0], kept[:, 0] + kept[:, 2], kept[:, 0] + kept[:, 1]))]


@cache
def _places(genomes: int) -> IntArray:
    places = np.full((genomes + 1,) * 3, -1)
    both, first, second = of(genomes).T
    places[both, first, second] = places[both, second, first] = np.arange(len(both))
    return places


def index(haplotypes: IntArray, genomes: int = GENOMES) -> IntArray:
    """The shape of each row (both, first, second, ...), or -1 where a site does not vary."""
    return _places(genomes)[haplotypes[..., 0], haplotypes[..., 1], haplotypes[..., 2]]


def haplotypes(genomes: int = GENOMES) -> IntArray:
    """Each shape with a fourth column: the genomes that carry neither derived allele."""
    return np.c_[of(genomes), genomes - of(genomes).sum(axis=1)]


def ways(counts: IntArray) -> FloatArray:
    """The multinomial coefficient of each row."""
    factorials = np.r_[1.0, np.arange(1.0, counts.sum(axis=-1).max() + 1).cumprod()]
    return factorials[counts.sum(axis=-1)] / factorials[counts].prod(axis=-1)


def _flipped() -> IntArray:
    """[flip, shape]: the shape with neither site's alleles exchanged, one's, the other's, both."""
    orders = [0, 1, 2, 3], [2, 3, 0, 1], [1, 0, 3, 2], [3, 2, 1, 0]
    return np.array([index(haplotypes()[:, order]) for order in orders])


def misoriented(share: float) -> FloatArray:
    """The matrix [seen, true] when this share of sites has the wrong ancestral allele."""
    chances = np.outer([1 - share, share], [1 - share, share]).ravel()
    return np.tensordot(chances, np.eye(len(of()))[_flipped()], 1).T


@cache
def folding() -> FloatArray:
    """The matrix [folded shape, shape]. Shapes that differ only in orientation are added."""
    lowest = _flipped().min(axis=0)
    return (np.unique(lowest)[:, None] == lowest).astype(float)


def miscalled(share: float) -> FloatArray:
    """The matrix [seen, true] when this small share of alleles is called as the other one."""
    held, types = haplotypes(), np.eye(4, dtype=int)
    matrix = np.eye(len(held) + 1, len(held)) * (1 - 2 * GENOMES * share)
    for kind, site in it.product(range(4), (1, 2)):
        after = (held - types[kind] + types[kind ^ site]).clip(0, GENOMES)
        matrix[index(after), np.arange(len(held))] += share * held[:, kind]
    return matrix[:-1]


def unlinked(one: FloatArray, other: FloatArray) -> FloatArray:
    """[..., shape] for two independent sites, from their spectra [..., count - 1]."""
    both, first, second, _ = (held := haplotypes()).T
    i, j = both + first, both + second
    chances = ways(held) / ways(np.c_[i, GENOMES - i]) / ways(np.c_[j, GENOMES - j])
    either = one[..., i - 1] * other[..., j - 1] + (i != j) * one[..., j - 1] * other[..., i - 1]
    return chances * either
