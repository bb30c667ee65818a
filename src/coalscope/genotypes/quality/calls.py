"""What the genotypes say about how they were called: along haplotypes, or a read at a time."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genotypes.counts import Counts, between_people, inbreeding, within_people
from coalscope.genotypes.dataset import Dataset
from coalscope.genotypes.partitions import Partition

KINDS = ("auto", "outbred", "inbred", "pseudo-haploid")

_MATCHES, _MOST_SITES = 2000, 500_000  # when the search for matches ends
_BLOCKS, _BLOCK_BASES = 30, 400_000  # in which inbreeding is measured


class Look(NamedTuple):
    """What the first sites show of the calls."""

    matches: IntArray  # [population, 2], for those without heterozygotes
    is_inbred: bool


def look(data: Dataset, *, wants_inbreeding: bool) -> Look:
    """Read only as far as is needed, which for outbred diploids is one small batch."""
    sizes = [*map(len, data.members.values())]
    found, seen = np.zeros((len(sizes), 2), np.int64), 0
    blocks: dict[object, FloatArray] = defaultdict(lambda: np.zeros((2, len(sizes))))
    readers = (data.open(Partition(x, 0, data.choice.region)) for x in data.sources)
    for reader, sites in ((x, sites) for x in readers for sites in x):
        columns = np.split(reader.columns, np.cumsum(sizes)[:-1])
        genotypes = Counts(sites.alleles, columns).genotypes
        h = np.stack([within_people(*genotypes), between_people(*genotypes)], axis=1)
        for block in np.unique(where := sites.positions // _BLOCK_BASES):
            blocks[reader, sites.chromosome, block] += h[where == block].sum(axis=0)
        wanting = (genotypes[1].mean(axis=0) < 0.05) & (found.sum(axis=1) < _MATCHES)
        for a in np.flatnonzero(wanting).tolist():
            found[a] += matches(sites.positions, sites.alleles[:, 2 * columns[a]])
        seen += len(sites.positions)
        if seen > _MOST_SITES or not (wanting.any() or len(blocks) < _BLOCKS * wants_inbreeding):
            break
    by_population = np.reshape([*blocks.values()], (-1, 2, len(sizes))).T
    return Look(found, any(inbreeding(*x)[0] for x in by_population))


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
