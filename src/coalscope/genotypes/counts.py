"""Calls counted by population, and the heterozygosity and inbreeding that they show."""

import functools
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray

_FIRST = np.uint64(0x5555_5555_5555_5555)  # the bits of each person's first allele


class Counts:
    """The calls of some sites, held as bits. Each count is an array [site, population].

    `columns` are each population's samples in `alleles`. A word holds the two alleles of 32
    people, and each population has an even number of words.
    """

    def __init__(self, alleles: IntArray, columns: Sequence[IntArray]) -> None:
        self._people = [*map(len, columns)]
        padded = np.concatenate([np.append(x, [-1] * (-len(x) % 64)) for x in columns]).astype(int)
        arranged = np.ascontiguousarray(alleles).view(np.int16).take(padded, axis=1).view(np.int8)
        real = _words((padded >= 0).repeat(2)[None])
        self._zeros, self._ones, self._absent = (_words(arranged == x) & real for x in (0, 1, -2))
        self._starts = np.cumsum([0, *(2 * -(-n // 64) for n in self._people)])
        self._members = np.eye(len(columns)).repeat(np.diff(self._starts), axis=1)

    def _count(self, bits: np.ndarray) -> FloatArray:
        return (self._members @ np.bitwise_count(bits)).T

    def _count_people(self, first: np.ndarray, second: np.ndarray) -> FloatArray:
        """The people whose first allele is among these bits, and whose second is among those."""
        return self._count(_both(first, second))

    @cached_property
    def copies(self) -> tuple[FloatArray, FloatArray]:
        """The numbers of copies of allele 0 and of allele 1."""
        return self._count(self._zeros), self._count(self._ones)

    @cached_property
    def firsts(self) -> tuple[FloatArray, FloatArray]:
        """As `copies`, counting only each person's first allele."""
        return self._count(self._zeros & _FIRST), self._count(self._ones & _FIRST)

    @cached_property
    def homozygous(self) -> tuple[FloatArray, FloatArray]:
        """As `firsts`, without the heterozygotes."""
        zeros, ones = self._zeros, self._ones
        return self._count_people(zeros, ~ones), self._count_people(ones, ~zeros)

    @cached_property
    def diploids(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The diploid calls with 0, 1 and 2 copies of allele 1."""
        zeros, ones = self._zeros, self._ones
        one = self._count(_both(zeros, ones) | _both(ones, zeros))
        return self._count_people(zeros, zeros), one, self._count_people(ones, ones)

    @cached_property
    def haploids(self) -> tuple[FloatArray, FloatArray]:
        """The haploid calls of allele 0, and of allele 1."""
        zeros, ones, absent = self._zeros, self._ones, self._absent
        return self._count_people(zeros, absent), self._count_people(ones, absent)

    @cached_property
    def genotypes(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The people with 0, 1 and 2 copies, where a haploid counts as a homozygote."""
        (none, one, two), (zero, derived) = self.diploids, self.haploids
        return none + zero, one, two + derived

    def heterozygosity(self) -> FloatArray:
        """H [site, pair of populations], between any two called alleles."""
        return _by_pair(*self.copies, _differing(*self.copies, 0, 1), fewest=2)

    def between_people(self) -> FloatArray:
        """H between alleles from two people, which inbreeding leaves unchanged."""
        none, one, two = self.genotypes
        return _by_pair(2 * none + one, 2 * two + one, between_people(none, one, two), fewest=4)

    def within_people(self) -> FloatArray:
        """H within people, at the sites that `between_people` uses."""
        usable = (np.min(sum(self.genotypes), axis=1, keepdims=True)) >= 2
        return usable * within_people(*self.genotypes)

    def own_heterozygosity(self) -> tuple[FloatArray, BoolArray]:
        """Each population's H, and whether it has the calls for that, whatever the others have.

        Both are [(of any two alleles, of two people), site, population].
        """
        found = _differing(*self.copies, 0, 1), between_people(*self.genotypes)
        return np.array(found), np.array([sum(self.copies), sum(self.genotypes)]) >= 2

    def planes(self, ploidies: Sequence[int], *, phased: bool) -> IntArray:
        """[word, plane, site]: the units that are called, homozygous, and homozygous for allele 1.

        A unit is a haplotype if `phased`, and else a person. Each population begins a new word.
        """
        found = []
        for first, last, n, ploidy in zip(self._starts, self._starts[1:], self._people, ploidies):
            zeros, ones = self._zeros[first:last], self._ones[first:last]
            planes = np.stack([zeros | ones, zeros | ones, ones], axis=1)
            if phased:
                found.append(planes[: -(-n // 32)])
                continue
            planes = _both(planes, planes) if ploidy == 2 else planes & _FIRST
            if ploidy == 2:
                planes[:, 1] = _both(zeros, zeros) | planes[:, 2]
            found.append(planes[::2] | planes[1::2] << 1)
        return np.concatenate(found).view(np.int64)


def _words(flags: np.ndarray) -> np.ndarray:
    """From flags [site, allele] to bits [word, site]."""
    return np.packbits(flags, axis=1, bitorder="little").view("<u8").T.copy()


def _both(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first & second >> 1 & _FIRST


@functools.cache
def pairs_of(populations: int) -> tuple[IntArray, IntArray]:
    """The two populations of each H."""
    return np.triu_indices(populations)


def within_people(none: FloatArray, one: FloatArray, two: FloatArray) -> FloatArray:
    """The share of heterozygotes among diploids with 0, 1 and 2 copies, where there are two."""
    people = none + one + two
    return (people >= 2) * one / np.maximum(people, 1)


def between_people(none: FloatArray, one: FloatArray, two: FloatArray) -> FloatArray:
    """The chance that alleles from two of those diploids differ."""
    return _differing(2 * none + one, 2 * two + one, one, 2)


def _differing(zeros: FloatArray, ones: FloatArray, inside: Any, ploidy: int) -> FloatArray:
    """The share of pairs of alleles that differ, less the pairs `inside` one individual."""
    n = zeros + ones
    return 2 * (zeros * ones - inside) / np.maximum(n * (n - ploidy), 1)


def _by_pair(zeros: np.ndarray, ones: np.ndarray, own: FloatArray, *, fewest: int) -> FloatArray:
    """Each population's `own` H, with those between pairs, where all have `fewest` alleles."""
    n = zeros + ones
    (a, b), p = pairs_of(n.shape[1]), ones / np.maximum(n, 1)
    h = p[:, a] * (1 - p[:, b]) + (1 - p[:, a]) * p[:, b]
    h[:, a == b] = own
    return h * (n >= fewest).all(axis=1, keepdims=True)


def inbreeding(within: FloatArray, between: FloatArray) -> tuple[float, FloatArray]:
    """F from one population's sums in each block, and what each block adds to its error.

    F is taken as 0 unless it stands three standard errors above that, over ten blocks or more.
    """
    total = max(between.sum(), 1e-300)
    f = 1 - within.sum() / total if between.any() else 0
    errors = ((1 - f) * between - within) / total
    is_clear = np.count_nonzero(between) >= 10 and f > max(3 * np.linalg.norm(errors), 0.005)
    return (float(f), errors) if is_clear else (0.0, 0 * errors)
