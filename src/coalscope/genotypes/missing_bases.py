"""The share of the callable bases at which a population has too few calls, as with RAD dropout.

A variant file has no record of most bases. But heterozygosity accrues at a steady rate per base, so
the samples that do have calls measure how many bases the others lack.
"""

import itertools as it
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.genotypes.counts import Counts
from coalscope.genotypes.quality.excerpts import Excerpt
from coalscope.genotypes.sites import WITHOUT_CALLS
from coalscope.genotypes.source import Source
from coalscope.genotypes.streams import bundled

_SLIGHT = 0.002  # of the sites
_FEW_PEOPLE = 3  # where some sites have only so many, others may have too few to be seen
_MOST_OTHERS = 100
_ROUNDS = 500
_SITES = 4096  # that are counted at a time


def are_suspected(excerpt: Excerpt, sizes: Sequence[int]) -> bool:
    """Whether some population, of these `sizes`, may lack enough of the bases to matter."""
    sparse = sites = excerpt.dropped[WITHOUT_CALLS]
    enough, starts = np.minimum(sizes, _FEW_PEOPLE + 1), np.cumsum([0, *sizes[:-1]])
    for batch, columns in zip(excerpt.batches, excerpt.columns):
        sites += len(batch.alleles)
        if batch.alleles.min() < 0:
            is_missing = batch.alleles[:, ::2] < 0
            missing = np.add.reduceat(is_missing[:, columns], starts, axis=1, dtype=np.int32)
            sparse += int((sizes - missing < enough).any(axis=1).sum())
    return sparse > _SLIGHT * sites


def other_samples(sources: Sequence[Source], chosen: Iterable[str]) -> list[str]:
    """Some of the samples that the input holds besides the `chosen`."""
    times = Counter(it.chain(*(source.samples for source in sources)))
    needed, known = 1 if sources[0].is_alignment else len(sources), set(chosen)
    found = [name for name, count in times.items() if count >= needed and name not in known]
    return found[:: len(found) // _MOST_OTHERS + 1]


def shares(batches: Iterable[IntArray], sizes: Sequence[int], populations: int) -> FloatArray:
    """The shares of the bases with two alleles called, and with two people: [those two, where].

    Each batch is alleles [record, 2 x sample], with the samples in groups of these `sizes`. The
    first groups are the `populations`, and `where` is each of them, and last all of them at once.
    """
    columns = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    found = [
        Counts(np.concatenate(many), columns).own_heterozygosity()
        for many in bundled(batches, _SITES, len)
    ]
    if not found:
        return np.ones((2, populations + 1))
    heterozygosity, has_calls = (np.concatenate(x, axis=1) for x in zip(*found))
    return np.array([_shares(*x, populations) for x in zip(heterozygosity, has_calls)])


def _shares(heterozygosity: FloatArray, has_calls: BoolArray, populations: int) -> FloatArray:
    """From arrays [record, group]. Records that no group can measure count by their number."""
    measured, varies = has_calls.any(axis=1).mean(), heterozygosity.any(axis=1)
    bases = _bases(heterozygosity[varies], has_calls[varies])
    own = has_calls[varies, :populations]
    held = bases @ np.c_[own, own.all(axis=1)]
    return np.where(held > 0, measured * held / max(bases.sum(), 1e-300), 1)


def _bases(heterozygosity: FloatArray, has_calls: BoolArray) -> FloatArray:
    """How many bases each record stands for, in any unit.

    A group's expected heterozygosity is its own diversity times the bases at which it has calls.
    The two factors are fitted in turn, as are the margins of a table with empty cells.
    """
    by_record, by_group = heterozygosity.sum(axis=1), heterozygosity.sum(axis=0)
    called, bases = has_calls.astype(float), by_record
    for _ in range(_ROUNDS):
        diversity = by_group / np.maximum(bases @ called, 1e-300)
        before, bases = bases, by_record / (called @ diversity)
        if np.allclose(bases, before, rtol=1e-6, atol=0):
            break
    return bases
