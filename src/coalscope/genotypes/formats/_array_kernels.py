"""Calls from the libraries that give them as arrays."""

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.core.compiling import kernel
from coalscope.genotypes.source import HAPLOID, LAST_ALLELE, NO_READS


@kernel
def encode(alleles: IntArray, phased: BoolArray, codes: IntArray) -> None:
    """From two alleles to a call. -2 follows a haploid's, and any other below 0 is missing."""
    for i in range(len(phased)):
        first, second = alleles[2 * i], alleles[2 * i + 1]
        codes[2 * i] = max(min(first, LAST_ALLELE) + 1, 0) << 1
        code = max(min(second, LAST_ALLELE) + 1, 0) << 1 | phased[i]
        codes[2 * i + 1] = HAPLOID if second == -2 else code


@kernel
def doubt_zeros(values: IntArray, fewest: int, doubts: IntArray) -> None:
    """Flag each call for which at least `fewest` of values[call] are known, and all are 0."""
    for i in range(len(values)):
        zeros, is_positive = 0, False
        for j in range(values.shape[1]):
            zeros += values[i, j] == 0
            is_positive |= values[i, j] > 0
        if zeros >= fewest and not is_positive:
            doubts[i] = max(doubts[i], NO_READS)
