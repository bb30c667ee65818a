"""A look at a source's first sites for a filter on allele frequency.

A filter on a whole cohort hides among the sampling noise of a few of its members.
"""

import msgspec
import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.errors import InputError
from coalscope.genotypes.counts import Counts
from coalscope.genotypes.sites import SiteReader
from coalscope.genotypes.source import Source

_FIRST_SITES, _FEWEST_STATED = 3000, 300
_MOST_CARRIERS = 200


class Filter(msgspec.Struct, frozen=True):
    """A frequency filter that was applied to the whole cohort."""

    frequency: float  # the lowest that was kept
    people: int
    genomes: int
    has_floor: bool = True  # if not, rare alleles are scarce and `frequency` is no sharp limit


def find_filter(source: Source) -> Filter | None:
    """A fault in the source is left to the main pass, since it may be outside the chosen sites."""
    try:
        return _in_tags(source) or _in_calls(source)
    except InputError:
        return None


def _in_calls(source: Source) -> Filter | None:
    reader, batches = SiteReader(source, None), []
    reader.batch_size, people, carriers = 500, len(reader.columns), _carriers(np.zeros((0, 3), int))
    for sites in reader:
        counts = Counts(sites.alleles, [reader.columns])
        batches.append(np.hstack([*counts.copies, *counts.genotypes]).astype(int))
        carriers += _carriers(batches[-1][:, 2:])
        if carriers.sum() >= _FIRST_SITES or carriers[1] > carriers[2:].max() + 30:
            break
    if not batches:
        return None
    copies, genotypes = np.hsplit(np.concatenate(batches), [2])
    called = copies.sum(axis=1)
    rarest = float(np.quantile(copies.min(axis=1) / called, 0.01, method="higher"))
    is_scarce, genomes = _lacks_rare_alleles(carriers, people), int(called.max())
    # One genealogy can have few singletons by chance, so few is not enough. Where calls are
    # missing, a single copy still passes a filter at the worst-called sites.
    has_floor = is_scarce and rarest * genomes >= 1.5
    has_floor |= _lacks_rare_alleles(_carriers(genotypes[1 / called < rarest]), people)
    return Filter(rarest, people, genomes, has_floor) if is_scarce or has_floor else None


def _carriers(genotypes: IntArray) -> IntArray:
    """Sites by how many people carry the minor allele."""
    none, one, two = genotypes.T
    found = np.minimum(one + np.minimum(none, two), _MOST_CARRIERS)
    return np.bincount(found, minlength=_MOST_CARRIERS + 1)


def _lacks_rare_alleles(carriers: IntArray, people: int) -> bool:
    """Under any history of sizes, alleles with one carrier are the most numerous.

    In a large cohort the sites spread too thinly over the classes for that to show, but after a
    filter next to none have one carrier.
    """
    commoner = carriers[2 : max(min(people // 2, _MOST_CARRIERS), 3)]
    expected = 0.2 * max(commoner[0], np.median(commoner))
    fewest = max(expected - 3 * np.sqrt(expected), carriers[1:].sum() // 200)
    return bool(people >= 4 and carriers[1] < fewest)


def _in_tags(source: Source) -> Filter | None:
    """In the larger cohort that a VCF's AC and AN tags count.

    Under a neutral spectrum, a share of about n f / log n of a sample's sites are rarer than f in
    the cohort, so only a floor well above 1 / (n x sites) can be told.
    """
    own, first = 2 * len(source.samples), source.cohort_counts(20)
    if first[:, 1].max(initial=0) <= own:
        return None
    count, called = source.cohort_counts(_FIRST_SITES).T
    minor = np.minimum(count, called - count)
    minor, called = minor[minor > 0], called[minor > 0]
    if len(minor) < _FEWEST_STATED:
        return None
    fewest, rarest = np.quantile([minor, minor / called], 0.002, axis=1, method="higher")
    if fewest < 2 or own * rarest < max(0.05, 80 / len(minor)):
        return None
    return Filter(float(rarest), int(called.max()) // 2, int(called.max()))
