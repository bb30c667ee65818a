"""A caller that wants more reads of the other allele than of the reference."""

import math
from collections.abc import Sequence

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genome import projection
from coalscope.genotypes.calling._kernels import ERROR_READS
from coalscope.genotypes.calling.jackknife import Measure
from coalscope.genotypes.quality.dosages import Dosages
from coalscope.genotypes.quality.excerpts import Excerpt

MOST_READS = 4  # that a caller is taken to want


def reads_wanted(excerpt: Excerpt) -> int:
    """The caller's threshold: the fewest alternate reads of a heterozygote that is a singleton.

    Without a threshold, such a call has j reads of allele 1 as often as j reads of allele 0.
    """
    reads = [np.zeros((0, 2), int)]
    for sites in excerpt.batches:
        if sites.allele_depths is not None:
            carries = (sites.alleles == 1).reshape(len(sites.alleles), -1, 2).sum(axis=2)
            reads.append(sites.allele_depths[(carries == 1) & (carries.sum(1) == 1)[:, None]])
    zeros, ones = np.concatenate(reads).T
    for j in range(MOST_READS - 1, 0, -1):
        seen, mirrored = ((ones == j) & (zeros > j)).sum(), ((zeros == j) & (ones > j)).sum()
        lost = mirrored - seen
        if lost > max(4 * (mirrored + seen) ** 0.5, 0.005 * len(ones), 0.1 * mirrored):
            return j + 1
    return 1


def missed_by_depth(excerpt: Excerpt, starts: Sequence[int], fewest: int) -> list[float | None]:
    """By population, the chance that a called heterozygote lacks so many reads of an allele."""
    from scipy.special import bdtr

    depths = np.arange(1, 101)
    needed = np.maximum(fewest, -(-depths // ERROR_READS)) if fewest > 1 else 1
    chances = (2 * bdtr(np.minimum(needed - 1, depths), depths, 0.5)).clip(max=1)
    times: IntArray = np.zeros((len(starts) - 1, len(depths) + 1), int)
    for sites, columns in zip(excerpt.batches, excerpt.columns):
        if sites.depth is not None:
            known = sites.depth.clip(0, len(depths)) * (sites.alleles[:, 1::2] >= 0)
            for row, own in zip(times, np.split(columns, starts[1:-1])):
                row += np.bincount(known[:, own].ravel(), minlength=len(row))
    return [float(x @ chances / x.sum()) if x.any() else None for x in times[:, 1:]]


def lean(dosages: Dosages, a: int) -> Measure:
    """How much more often a heterozygote of population a is called 0/0 than 1/1.

    With a lean d, the share of the expected heterozygotes that are seen at a frequency p is in
    proportion to 1 - d (2p - 1). Inbreeding and alleles missed at random leave it level.
    """
    return Measure.of(_lean, dosages.by_block(_lean_terms(dosages.counts[a])))


def _lean_terms(counts: IntArray) -> FloatArray:
    """[site, 6]: a heterozygote times another's 1 - p, and p; then 2pq times q, p, pq and p^2."""
    none, one, two = counts.astype(float)
    people = none + one + two
    pair = one * (people >= 4) / (people * (people - 1)).clip(1)
    _, rare, middle, common, _ = projection.of_people(counts, 4).T / np.c_[[1, 2, 3, 2, 1]]
    seen = pair * (none + (one - 1) / 2), pair * (two + (one - 1) / 2)
    return np.column_stack([*seen, rare + middle, middle + common, middle, common])


def _lean(sums: FloatArray) -> FloatArray:
    seen, frequency = sums[:, :2] / sums[:, 2:4], sums[:, 4:] / sums[:, 2:4]
    return -np.diff(seen)[:, 0] / (2 * np.diff(frequency)[:, 0])


def is_from_false_heterozygotes(dosages: Dosages, a: int, found: Measure) -> bool:
    """Whether these clearly explain most of a `lean`, as they can where true ones are few.

    False heterozygotes are as common at every frequency, and so are most in excess at rare alleles.
    Here they get a term of their own, which makes the estimate noisier.
    """
    if not (sums := dosages.by_block(_terms_with_false(dosages.counts[a]))).any():
        return False  # it needs seven people
    beside = Measure.of(_lean_with_false, sums)
    lost = Measure(found.by_block - beside.by_block)
    return bool(abs(beside.value) < abs(found.value) / 2 and lost.differs_from(0))


def _terms_with_false(counts: IntArray) -> FloatArray:
    """[site, k, 4]: a heterozygote, and then 2pq^2, 2p^2q and 1; each times p^k q^(4 - k).

    With k from 1 to 3, other people must carry both alleles, so a false site adds nothing.
    """
    none, one, two = counts
    others = projection.of_people([none, (one - 1).clip(0), two], 4)[:, 1:4] / [4, 6, 4]
    seen = others * (one * ((people := counts.sum(axis=0)) >= 7) / people.clip(1))[:, None]
    powers = projection.of_people(counts, 7) / [math.comb(7, j) for j in range(8)]
    alone = sum(math.comb(3, j) * powers[:, 1 + j : 4 + j] for j in range(4))
    return np.stack([seen, 2 * powers[:, 2:5], 2 * powers[:, 3:6], alone], axis=2)


def _lean_with_false(sums: FloatArray) -> FloatArray:
    at_zero, at_one, _ = (np.linalg.pinv(sums[..., 1:]) @ sums[..., :1])[..., 0].T
    return (at_zero - at_one) / 2
