"""The quality check's loops over calls. A dosage is 0, 1 or 2 copies of allele 1, or MISSING."""

import math

import numpy as np
from numba import uint64

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel, popcount

MISSING = 3


@inlined
def _fill_dosages(alleles: IntArray, row: IntArray) -> None:
    """A haploid counts as a homozygote, and half a call as none."""
    for i in range(len(row)):
        first, second = alleles[2 * i], alleles[2 * i + 1]
        copies = np.int8(first + (first if second == -2 else second))
        row[i] = np.int8(MISSING) if (first < 0) | (second == -1) else copies


@inlined
def _genotype_counts(row: IntArray) -> tuple[int, int, int]:
    none, one, two = np.int32(0), np.int32(0), np.int32(0)
    for i in range(len(row)):
        none = np.int32(none + (row[i] == 0))
        one = np.int32(one + (row[i] == 1))
        two = np.int32(two + (row[i] == 2))
    return int(none), int(one), int(two)


@kernel
def fill_dosages(alleles: IntArray, columns: IntArray, dosages: IntArray) -> None:
    """Fill dosages[site, i] from the two alleles of the sample in place columns[i]."""
    row = np.empty(alleles.shape[1] // 2, np.int8)
    is_in_order = len(columns) == len(row)
    for i in range(len(columns)):
        is_in_order &= columns[i] == i
    for s in range(len(alleles)):
        out = dosages[s]
        _fill_dosages(alleles[s], out if is_in_order else row)
        for i in range(0 if is_in_order else len(columns)):
            out[i] = row[uint64(columns[i])]


@kernel
def count_genotypes(dosages: IntArray, starts: IntArray) -> IntArray:
    """[population, (none, one, two), site]. Population a is the samples starts[a]..starts[a+1]."""
    counts = np.empty((len(starts) - 1, 3, len(dosages)), np.int32)
    for s in range(len(dosages)):
        for a in range(len(counts)):
            found = _genotype_counts(dosages[s, starts[a] : starts[a + 1]])
            counts[a, 0, s], counts[a, 1, s], counts[a, 2, s] = found
    return counts


@kernel
def sum_by_sample(
    dosages: IntArray, first: int, last: int, counts: IntArray, spans: IntArray
) -> FloatArray:
    """[(calls, heterozygotes, distance, private), span of sites, sample] in one population.

    The distance is the chance that a sample's allele differs from another member's. An allele is
    private if one alone of three or more has it, and each copy then counts a half.
    """
    sums = np.zeros((4, len(spans), last - first), np.float32)
    for b in range(len(spans)):
        calls, mixed, distance, private = sums[0, b], sums[1, b], sums[2, b], sums[3, b]
        for s in range(spans[b, 0], spans[b, 1]):
            none, one, two, row = counts[0, s], counts[1, s], counts[2, s], dosages[s, first:last]
            if none + one + two < 2:
                continue
            weight = np.float32(0.5 / (none + one + two - 1))
            if_none = np.float32(weight * (one + 2 * two))
            if_two = np.float32(weight * (one + 2 * none))
            for i in range(len(row)):
                is_mixed = np.float32(row[i] == 1)
                calls[i] += np.float32(row[i] != MISSING)
                mixed[i] += is_mixed
                homozygous = if_none * np.float32(row[i] == 0) + if_two * np.float32(row[i] == 2)
                distance[i] += homozygous + np.float32(0.5) * is_mixed
            if one + min(none, two) == 1 and none + one + two > 2:
                rare, share = np.int8(1 if one else 0 if none == 1 else 2), 0.5 if one else 1.0
                for i in range(len(row)):
                    private[i] += np.float32(share) * np.float32(row[i] == rare)
    return sums


@kernel
def pair_distances(dosages: IntArray) -> FloatArray:
    """[sample, sample]: the chance that an allele of each differs, at the sites called in both."""
    sites, people = dosages.shape
    # Two bit planes: whether a call has allele 0, and whether it has allele 1.
    has_0, has_1 = np.zeros((2, (sites + 63) // 64, people), np.uint64)
    for s in range(sites):
        row, zeros, ones, bit = dosages[s], has_0[s // 64], has_1[s // 64], uint64(s % 64)
        for i in range(people):
            zeros[i] |= uint64(row[i] < 2) << bit
            ones[i] |= uint64((row[i] == 1) | (row[i] == 2)) << bit
    has_0, has_1 = has_0.T.copy(), has_1.T.copy()
    distances = np.full((people, people), np.nan, np.float32)
    for i in range(people):
        for j in range(i):
            a0, a1, b0, b1 = has_0[i], has_1[i], has_0[j], has_1[j]
            called, differing, sharing = uint64(0), uint64(0), uint64(0)
            for w in range(len(a0)):
                called += popcount((a0[w] | a1[w]) & (b0[w] | b1[w]))
                differing += popcount(a0[w] & b1[w] | a1[w] & b0[w])
                sharing += popcount(a0[w] & b0[w] | a1[w] & b1[w])
            distances[i, j] = distances[j, i] = (differing + (called - sharing)) / (2.0 * called)
    return distances


@kernel
def squared_correlations(
    dosages: IntArray, first: int, last: int, left: IntArray, right: IntArray
) -> FloatArray:
    """r squared for pairs of sites, among the samples first..last called at both; or NaN."""
    found = np.empty(len(left))
    for k in range(len(left)):
        a, b = dosages[left[k], first:last], dosages[right[k], first:last]
        n = sx = sy = xx = yy = xy = np.int32(0)
        for i in range(len(a)):
            is_called = np.int32((a[i] != MISSING) & (b[i] != MISSING))
            x, y = np.int32(is_called * a[i]), np.int32(is_called * b[i])
            n, sx, sy = np.int32(n + is_called), np.int32(sx + x), np.int32(sy + y)
            xx, yy, xy = np.int32(xx + x * x), np.int32(yy + y * y), np.int32(xy + x * y)
        spread = float(n * xx - sx * sx) * float(n * yy - sy * sy)
        found[k] = float(n * xy - sx * sy) ** 2 / spread
    return found


@kernel
def completed(counts: IntArray, people: int) -> IntArray:
    """counts[(none, one, two), site] as [(common homozygotes, heterozygotes, rare ones), site].

    Filters on quality remove homozygotes first, which must not pass for an excess of
    heterozygotes. So every missing call counts as a homozygote, in Hardy and Weinberg's odds.
    """
    found = np.empty_like(counts)
    for s in range(counts.shape[1]):
        none, one, two = counts[0, s], counts[1, s], counts[2, s]
        rare, common = min(none, two), max(none, two)
        lost = people - one - rare - common
        if lost:
            odds = ((one + 2 * rare) / max(one + 2 * common, 1)) ** 2
            rare += int(lost * odds / (1 + odds) + 0.5)
        found[0, s], found[1, s], found[2, s] = people - one - rare, one, rare
    return found


@inlined
def _excess_p_value(common: int, one: int, rare: int) -> float:
    """The exact chance of so many heterozygotes or more under random mating; 1 if it is large."""
    copies, people = one + 2 * rare, common + one + rare
    expected = copies * (copies - 1) / (4 * people - 2)
    if expected - rare < max(1, math.sqrt(expected / 2)):
        return 1.0
    log_chance = one * math.log(2) + math.lgamma(people + 1) - math.lgamma(2 * people + 1)
    log_chance += math.lgamma(copies + 1) + math.lgamma(2 * people - copies + 1)
    log_chance -= math.lgamma(rare + 1) + math.lgamma(one + 1) + math.lgamma(common + 1)
    total = term = 1.0
    for k in range(min(rare, common)):
        term *= 4.0 * (rare - k) * (common - k) / ((one + 2 * k + 1.0) * (one + 2 * k + 2))
        total += term
    return math.exp(log_chance) * total


@kernel
def excess_p_values(counts: IntArray) -> FloatArray:
    """Each site's P-value for an excess of heterozygotes, from `completed` counts."""
    found = np.empty(counts.shape[1])
    for s in range(len(found)):
        common, rare = max(counts[0, s], counts[2, s]), min(counts[0, s], counts[2, s])
        found[s] = _excess_p_value(common, counts[1, s], rare)
    return found


@kernel
def attained_levels(people: int, cutoffs: FloatArray) -> FloatArray:
    """[copies of an allele, cutoff]: the chance of a P-value within the cutoff, which in a small
    sample is far below it. In a large one, the cutoff itself stands in.
    """
    levels = np.zeros((2 * people + 1, len(cutoffs)))
    for copies in range(2 * people + 1):
        minor = min(copies, 2 * people - copies)
        for rare in range(minor // 2 + 1):
            p_value = _excess_p_value(people - minor + rare, minor - 2 * rare, rare)
            for k in range(len(cutoffs)):
                if p_value <= cutoffs[k]:
                    levels[copies, k] = p_value if people <= 50 else cutoffs[k]
            if p_value > cutoffs[-1] or people > 50:
                break
    return levels


@kernel
def count_genotypes_of(alleles: IntArray) -> IntArray:
    """[(none, one, two), site] among all the samples of a batch."""
    counts, row = np.empty((3, len(alleles)), np.int32), np.empty(alleles.shape[1] // 2, np.int8)
    for s in range(len(alleles)):
        _fill_dosages(alleles[s], row)
        counts[0, s], counts[1, s], counts[2, s] = _genotype_counts(row)
    return counts
