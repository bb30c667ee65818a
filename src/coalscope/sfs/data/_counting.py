"""Kernels of `sfs stats`: alleles counted, projected, and paired with their neighbours.

Draws are made from each site's own seed, so that they do not depend on the batches.
"""

import numpy as np
from numba import uint64

from coalscope.core._hashing import mixed
from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.compiling import kernel


@kernel
def arrange(alleles: IntArray, flip: BoolArray, unphased: BoolArray, seeds: IntArray) -> None:
    """In place, exchange 0 and 1 where `flip`, and make each person's first allele a fair draw.

    An unphased heterozygote tosses a coin. With phase, a person gives one haplotype throughout.
    """
    for s in range(len(alleles)):
        row, seed = alleles[s], mixed(seeds[s]) if unphased[s] else uint64(0)
        flipped = np.int8(flip[s])
        for i in range(len(row) // 2):
            x, y = row[2 * i], row[2 * i + 1]
            toss = np.int8(x + y == 1) & np.int8(mixed(seed + uint64(i + 1)) >> uint64(63))
            row[2 * i] = x ^ toss ^ (flipped & np.int8(x >= 0))
            row[2 * i + 1] = y ^ toss ^ (flipped & np.int8(y >= 0))


@kernel
def count(alleles: IntArray, starts: IntArray, out: IntArray) -> None:
    """out[:, site, population] receives the alleles called and the 1s among them; the same for
    each person's first allele; the diploid calls with 0, 1 and 2 copies; and the people whose
    first allele is 1 and who are not heterozygous.
    """
    for s in range(len(alleles)):
        for a in range(len(starts) - 1):
            row = alleles[s, 2 * starts[a] : 2 * starts[a + 1]]
            firsts = first_ones = seconds = second_ones = none = one = two = pure = 0
            for i in range(len(row) // 2):
                x, y = row[2 * i], row[2 * i + 1]
                firsts += x >= 0
                first_ones += x == 1
                seconds += y >= 0
                second_ones += y == 1
                none += (x | y) == 0
                one += x + y == 1
                two += x + y == 2
                pure += (x == 1) & (y != 0)
            out[0, s, a], out[1, s, a] = firsts + seconds, first_ones + second_ones
            out[2, s, a], out[3, s, a] = firsts, first_ones
            out[4, s, a], out[5, s, a], out[6, s, a], out[7, s, a] = none, one, two, pure


@kernel
def _hypergeometric(n: int, d: int, m: int, chances: FloatArray) -> tuple[int, int]:
    """The chance of k marked among m drawn from n with d marked, and the range of k that matters.

    Stepping outward from the mode needs no factorials, and cannot overflow.
    """
    low = high = (m + 1) * (d + 1) // (n + 2)
    chances[low] = total = 1.0
    while high < min(m, d) and chances[high] > 1e-18:
        ratio = (d - high) * (m - high) / ((high + 1) * (n - d - m + high + 1))
        chances[high + 1] = chances[high] * ratio
        high += 1
        total += chances[high]
    while low > max(0, m + d - n) and chances[low] > 1e-18:
        ratio = low * (n - d - m + low) / ((d - low + 1) * (m - low + 1))
        chances[low - 1] = chances[low] * ratio
        low -= 1
        total += chances[low]
    for k in range(low, high + 1):
        chances[k] /= total
    return low, high


@kernel
def project(
    rows: IntArray,
    called: IntArray,
    derived: IntArray,
    weights: FloatArray,
    sizes: IntArray,
    out: FloatArray,
) -> None:
    """Add each site to its row of `out`, a flattened table with an axis for each population.

    `called` and `derived` are [site, population], and no site has fewer called than `sizes`.
    """
    chances = np.empty(sizes.max() + 1)
    cells, shares = np.empty(out.shape[1], np.int64), np.empty(out.shape[1])
    for s in range(len(rows)):
        cells[0], shares[0], filled = 0, weights[s], 1
        for a in range(len(sizes)):
            low, high = _hypergeometric(called[s, a], derived[s, a], sizes[a], chances)
            width = high - low + 1
            for i in range(filled - 1, -1, -1):  # backward, so that the product grows in place
                cell, share = cells[i] * (sizes[a] + 1) + low, shares[i]
                for k in range(width):
                    cells[i * width + k], shares[i * width + k] = cell + k, share * chances[low + k]
            filled *= width
        for i in range(filled):
            out[rows[s], cells[i]] += shares[i]


@kernel
def pair(
    genomes: IntArray,
    derived: IntArray,
    polarised: BoolArray,
    seeds: IntArray,
    earliest: IntArray,
    out: FloatArray,
) -> None:
    """Add to out[both polarised, i, j] each site s with those from earliest[s] up to it.

    Both sites are counted in the same genomes: the first that are called at both, from a random
    start. Projecting each site alone would loosen their linkage. `derived` is a site's count if
    just that many genomes exist and all are called, and else -1.
    """
    size, width = out.shape[1] - 1, genomes.shape[1]
    for s in range(len(genomes)):
        for t in range(earliest[s], s):
            i, j, taken = derived[t], derived[s], size
            if i < 0 or j < 0:
                i = j = taken = 0
                draw = mixed(mixed(seeds[t]) + seeds[s]) % uint64(width)
                g = int(np.int64(draw)) & ~1  # a diploid's two alleles stay together
                for _ in range(width):
                    x, y = genomes[t, uint64(g)], genomes[s, uint64(g)]
                    both = np.int64((x | y) >= 0)
                    i, j, taken = i + both * x, j + both * y, taken + both
                    if taken == size:
                        break
                    g = g + 1 if g + 1 < width else 0
            if taken == size:
                out[np.int64(polarised[s] & polarised[t]), i, j] += 1
