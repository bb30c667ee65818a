"""Calls counted by population, and what the counts say of inbreeding and frequency filters."""

import functools
import itertools as it
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray

MOST_CARRIERS = 200  # the last class of `carriers` holds all from here up

_X, _Y = np.divmod(np.arange(16), 4) - np.array(2)  # the two alleles that each tally stands for
# From tallies to: copies of allele 0 and 1; people with 0, 1 and 2 copies, a haploid as a
# homozygote; haploid and diploid calls.
_SUMS = np.column_stack(
    [
        (_X == 0) * 1 + (_Y == 0),
        (_X == 1) * 1 + (_Y == 1),
        (_X == 0) & ((_Y == 0) | (_Y == -2)),
        (_X >= 0) & (_X + _Y == 1),
        (_X == 1) & ((_Y == 1) | (_Y == -2)),
        (_X >= 0) & (_Y == -2),
        _Y >= 0,
    ]
).astype(np.float32)


class Counts(NamedTuple):
    """Each array is [site, population, ...]."""

    copies: FloatArray  # of each allele
    genotypes: IntArray  # people with 0, 1 and 2 copies of allele 1
    ploidies: FloatArray  # haploid and diploid calls

    @classmethod
    def of(cls, alleles: IntArray, columns: Sequence[IntArray]) -> "Counts":
        from coalscope.genotypes import _site_kernels

        tallies = np.zeros((len(alleles), len(columns), 16), np.int32)
        starts = np.array([0, *it.accumulate(map(len, columns))])
        _site_kernels.count_calls(alleles, np.concatenate(columns), starts, tallies)
        sums = (tallies.reshape(-1, 16).astype(np.float32) @ _SUMS).reshape(*tallies.shape[:2], -1)
        return cls(sums[..., :2].astype(float), sums[..., 2:5].astype(np.int64), sums[..., 5:])

    def heterozygosity(self) -> FloatArray:
        """H [site, pair of populations], between any two called alleles."""
        return _differing(self.copies[..., 0], self.copies[..., 1], 0, 1)

    def between_people(self) -> FloatArray:
        """H between alleles from two people, which inbreeding leaves unchanged."""
        none, one, two = self.genotypes.transpose(2, 0, 1)
        return _differing(2 * none + one, 2 * two + one, one, 2)

    def within_people(self) -> FloatArray:
        """The share of people [site, population] who are heterozygous, at those same sites."""
        people = self.genotypes.sum(axis=2)
        usable = (people >= 2).all(axis=1, keepdims=True)
        return usable * self.genotypes[..., 1] / np.maximum(people, 1)

    def carriers(self) -> IntArray:
        """Sites by how many people carry the minor allele, all populations together."""
        none, one, two = self.genotypes.sum(axis=1).T
        found = np.minimum(one + np.minimum(none, two), MOST_CARRIERS)
        return np.bincount(found, minlength=MOST_CARRIERS + 1)


@functools.cache
def pairs_of(populations: int) -> tuple[IntArray, IntArray]:
    """The two populations of each H."""
    return np.triu_indices(populations)


def _differing(
    zeros: np.ndarray, ones: np.ndarray, within: np.ndarray | int, group: int
) -> FloatArray:
    """The share of pairs of alleles that differ, less the pairs inside groups of this size."""
    n = zeros + ones
    a, b = pairs_of(n.shape[1])
    differing = zeros[:, a] * ones[:, b] + ones[:, a] * zeros[:, b]
    differing[:, a == b] -= 2 * within
    usable = (n >= 2 * group).all(axis=1, keepdims=True)
    return usable * differing / np.maximum(n[:, a] * (n[:, b] - group * (a == b)), 1)


def inbreeding(within: FloatArray, between: FloatArray) -> tuple[float, FloatArray]:
    """F from one population's sums in each block, and what each block adds to its error.

    F is taken as 0 unless it stands three standard errors above that, over ten blocks or more.
    """
    total = max(between.sum(), 1e-300)
    f = 1 - within.sum() / total if between.any() else 0
    errors = ((1 - f) * between - within) / total
    is_clear = np.count_nonzero(between) >= 10 and f > max(3 * np.linalg.norm(errors), 0.005)
    return (float(f), errors) if is_clear else (0.0, 0 * errors)


def lacks_rare_alleles(carriers: IntArray, people: int, share: float) -> bool:
    """Whether alleles with one carrier are fewer than `share` of the commoner kinds.

    Under any history of sizes, those with one carrier are the most numerous. In a large cohort the
    sites spread too thinly over the kinds for that to show, but next to none then have one carrier.
    """
    commoner = carriers[2 : max(min(people // 2, MOST_CARRIERS), 3)]
    expected = share * max(commoner[0], np.median(commoner))
    fewest = max(expected - 3 * np.sqrt(expected), carriers[1:].sum() // 200)
    return bool(people >= 4 and carriers[1] < fewest)
