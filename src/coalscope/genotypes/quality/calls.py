"""Tells true haploid calls from pseudo-haploid ones, and finds breaks in the phase."""

import itertools as it
from collections.abc import Sequence

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genotypes.quality.excerpts import Excerpt
from coalscope.genotypes.streams import bundled

KINDS = ("auto", "outbred", "inbred", "haploid", "pseudo-haploid")
_ENOUGH_MATCHES = 2000
_CLOSE_BP = 100  # recombination between such sites is rare in all but the most diverse species


def has_phase_breaks(excerpt: Excerpt) -> bool:
    """Whether anyone's heterozygous calls on one chromosome lie in more than one phase set."""
    known: dict[tuple[int, str], IntArray] = {}
    for number, sites in zip(excerpt.source_numbers, excerpt.batches):
        if sites.phase_sets is not None:
            is_heterozygous = sites.alleles[:, ::2] + sites.alleles[:, 1::2] == 1
            sets = np.where(is_heterozygous, sites.phase_sets, -1)
            sets = np.vstack([sets, known.get((number, sites.chromosome), sets[0])])
            known[number, sites.chromosome] = latest = sets.max(axis=0)
            if ((sets >= 0) & (sets != latest)).any():
                return True
    return False


def matches_in(excerpt: Excerpt, sizes: Sequence[int]) -> IntArray:
    """`matches` [population, 2], for those of these sizes that have next to no heterozygotes.

    Recombination can make haplotypes look like random reads, but not the reverse. So distant sites
    count only where they clearly show haplotypes.
    """
    found = np.zeros((len(sizes), 2, 2), np.int64)  # [population, (close, at any distance), 2]
    for a, (first, last) in enumerate(it.pairwise(it.accumulate(sizes, initial=0))):
        each = enumerate(zip(excerpt.batches, excerpt.columns))
        for many in bundled(each, 500, lambda x: len(x[1][0].positions)):
            positions = np.concatenate([x.positions + i * 2.0**36 for i, (x, _) in many])
            people = (
                x.alleles[:, 2 * own[first:last, None] + np.arange(2)] for _, (x, own) in many
            )
            calls = np.concatenate([*people])
            heterozygotes = np.count_nonzero(calls[..., 0] + calls[..., 1] == 1)
            if heterozygotes > 0.05 * len(calls) or found[a, 0].sum() > _ENOUGH_MATCHES:
                break
            found[a] += [matches(positions, calls[..., 0], x) for x in (_CLOSE_BP, 2.0**35)]
    is_clear = [is_pseudo_haploid(x) is False for x in found[:, 1]]
    return np.where(np.c_[is_clear], found[:, 1], found[:, 0])


def matches(positions: FloatArray, alleles: IntArray, farthest: float) -> IntArray:
    """Close sites with equally many minor alleles: those with the same carriers, and those where
    one carrier differs. `alleles` [site, person] holds one allele from each.

    Along real haplotypes the first is far commoner, since the second takes a recombination. Where
    each call is one read drawn at random, the second is.
    """
    variable = (alleles == 0).any(axis=1) & (alleles == 1).any(axis=1)
    gaps, alleles = np.diff(positions[variable]), alleles[variable]
    if not len(gaps):
        return np.zeros(2, int)
    close = np.flatnonzero(gaps <= min(np.quantile(gaps, 0.3), farthest))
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
    """Whether `matches` show pseudo-haploid calls, or None if they are inconclusive."""
    # In simulations the second kind is under a sixth of the two along haplotypes, even with
    # calling errors or ten recombinations to a mutation, and over a half among random reads.
    excess = matches[1] - matches.sum() / 3
    return bool(excess > 0) if abs(excess) > 2.5 * np.sqrt(matches.sum() * 2 / 9) else None
