"""What the genotypes say about how they were called: along haplotypes, or a read at a time."""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray

KINDS = ("auto", "outbred", "inbred", "pseudo-haploid")


def matches(r: FloatArray, alleles: IntArray) -> IntArray:
    """Close sites with equally many minor alleles: those with the same carriers, and those where
    one carrier differs. `alleles` [site, person] holds one allele from each.

    Along real haplotypes the first is far commoner, since the second takes a recombination. Where
    each call is one read drawn at random, the second is.
    """
    variable = (alleles == 0).any(axis=1) & (alleles == 1).any(axis=1)
    r, alleles = r[variable], alleles[variable]
    if len(r) < 2:
        return np.zeros(2, int)
    close = np.flatnonzero(np.diff(r) <= np.quantile(np.diff(r), 0.3))
    cells = np.where(
        (alleles[close] < 0) | (alleles[close + 1] < 0), -1, 2 * alleles[close] + alleles[close + 1]
    )
    n00, n01, n10, n11 = ((cells == cell).sum(axis=1) for cell in range(4))
    found = np.zeros(2, int)
    for same, other, first, second in ((n00, n11, n01, n10), (n01, n10, n00, n11)):
        usable = (first == second) & (np.minimum(same, other) + first >= 2)
        found += [
            (usable & (first == swaps) & (np.minimum(same, other) > 0)).sum() for swaps in (0, 1)
        ]
    return found


def is_pseudo_haploid(matches: IntArray) -> bool | None:
    """What `matches` show, or None where they do not tell."""
    # In simulations the second kind is under a sixth of the two along haplotypes, even with
    # calling errors or ten recombinations to a mutation, and over a half among random reads.
    excess = matches[1] - matches.sum() / 3
    return bool(excess > 0) if abs(excess) > 2.5 * np.sqrt(matches.sum() * 2 / 9) else None
