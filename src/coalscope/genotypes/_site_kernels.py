"""From the codes of records to biallelic sites."""

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.compiling import kernel

ABSENT = -2  # the second allele of a haploid call; one that was not called is -1


@kernel
def classify(codes: IntArray, alleles: IntArray, facts: IntArray) -> None:
    """Recode codes[site, copy], two copies to a sample, as 0 or 1 in `alleles`.

    facts[site] receives the lowest and highest allele, how many there are (1 to 3), and whether
    a heterozygous call is unphased.
    """
    for s in range(len(codes)):
        row, out = codes[s], alleles[s]
        low, high = np.int8(127), np.int8(-1)
        for i in range(len(row)):
            allele = np.int8((row[i] >> 1) - 1)
            high = max(high, allele)
            low = min(low, allele if allele >= 0 else np.int8(127))
        between = False
        for i in range(len(row)):
            allele = np.int8((row[i] >> 1) - 1)
            between |= (allele > low) & (allele < high)
            out[i] = np.int8(allele == high) if allele >= 0 else max(allele, np.int8(ABSENT))
        unphased = False
        for i in range(len(row) // 2):
            unphased |= (out[2 * i] + out[2 * i + 1] == 1) & (row[2 * i + 1] & 1 == 0)
        facts[s, 0], facts[s, 1] = low, high
        facts[s, 2] = 1 if low >= high else 3 if between else 2
        facts[s, 3] = unphased
