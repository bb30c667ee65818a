"""A look at a source's first sites for a filter on allele frequency.

A filter on a whole cohort hides among the sampling noise of a few of its members.
"""

from typing import NamedTuple

import numpy as np

from coalscope.core.errors import InputError
from coalscope.genotypes.counts import MOST_CARRIERS, Counts, lacks_rare_alleles
from coalscope.genotypes.sites import SiteReader
from coalscope.genotypes.source import Source

_GLANCE = 3000  # sites
_FEWEST_STATED = 300


class Cohort(NamedTuple):
    people: int
    genomes: int
    rarest: float  # the minor allele frequency that all but a stray few sites reach
    is_filtered: bool  # whether alleles with one carrier are scarce
    has_floor: bool  # whether next to no allele is rarer than `rarest`, where many would be


def glance(source: Source, *, at_calls: bool = True) -> Cohort | None:
    """The cohort that a file was cut from, if that was filtered; or else all the file's samples.

    None if there are no sites, or a fault among samples or sites that may not be the chosen ones.
    A caller that counts every sample's calls itself need not look `at_calls`.
    """
    try:
        return _stated_cohort(source) or (_own_cohort(source) if at_calls else None)
    except (InputError, UnicodeDecodeError):
        return None


def _own_cohort(source: Source) -> Cohort | None:
    reader = SiteReader(source, None)
    reader.batch_size, people = 500, len(reader.columns)
    carriers, batches = np.zeros(MOST_CARRIERS + 1, int), []
    for sites in reader:
        batches.append(Counts.of(sites.alleles, [reader.columns]))
        carriers += batches[-1].carriers()
        if carriers.sum() >= _GLANCE or carriers[1] > carriers[2:].max() + 30:
            break
    if not batches:
        return None
    counts = Counts._make(map(np.concatenate, zip(*batches)))
    called = counts.copies.sum(axis=(1, 2))
    rarest = float(np.quantile(counts.copies.min(axis=(1, 2)) / called, 0.01, method="higher"))
    is_filtered, genomes = lacks_rare_alleles(carriers, people, 0.2), int(called.max())
    # One genealogy can have few singletons by chance, so few is not enough. Where calls are
    # missing, a single copy still passes a filter at the worst-called sites.
    well_called = Counts._make(x[1 / called < rarest] for x in counts).carriers()
    is_everywhere = is_filtered and rarest * genomes >= 1.5
    has_floor = is_everywhere or lacks_rare_alleles(well_called, people, 0.2)
    return Cohort(people, genomes, rarest, is_filtered, has_floor)


def _stated_cohort(source: Source) -> Cohort | None:
    """The larger cohort that a VCF's AC and AN tags count, if they show a filter.

    Under a neutral spectrum, a share of about n f / log n of a sample's sites are rarer than f in
    the cohort, so only a floor well above 1 / (n x sites) can be told.
    """
    minor, called, own = list[int](), list[int](), 2 * len(source.samples)
    for count, total in source.cohort_counts(_GLANCE).tolist():
        if total < 0 or (total <= own and not called):
            return None
        if 0 < count < total:
            minor.append(min(count, total - count))
            called.append(total)
            if minor[-1] == 1 and minor.count(1) > _GLANCE // 500:
                return None
    if len(minor) < _FEWEST_STATED:
        return None
    fewest, rarest = np.quantile([minor, np.divide(minor, called)], 0.002, axis=1, method="higher")
    if fewest < 2 or own * rarest < max(0.05, 80 / len(minor)):
        return None
    return Cohort(max(called) // 2, max(called), float(rarest), is_filtered=True, has_floor=True)
