"""Kernels of `sfs stats`: alleles arranged, and paired with their neighbours.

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
