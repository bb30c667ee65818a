"""What every `stats` command that reads genotypes shares: sources, samples and choice of sites."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from coalscope.arrays import IntArray
from coalscope.errors import InputError
from coalscope.genome import Intervals, Region, chromosome_key
from coalscope.io import trees
from coalscope.io.bed import read_bed
from coalscope.io.counts import MOST_CARRIERS, Counts, lacks_rare_alleles
from coalscope.io.fasta import FastaReader, is_fasta
from coalscope.io.samples import read_populations
from coalscope.io.sites import SiteReader, Sites
from coalscope.io.tables import TableSource
from coalscope.io.vcf import VcfReader
from coalscope.samples import Samples

log = logging.getLogger(__name__)

IDLE_MASK = "The mask names none of the data's chromosomes, so it removed nothing."
_GLANCE = 3000  # sites read with every sample in a file, to look for a frequency filter


def open_sites(
    source: Any,
    samples: Sequence[str] | None,
    region: Region | None,
    outgroup: Sequence[str] | None = None,
) -> SiteReader:
    """The reader for a VCF, a BCF, a tree sequence or a FASTA alignment."""
    if trees.is_trees(source):
        return trees.TreeReader(source, samples, region, outgroup)
    return (FastaReader if is_fasta(source) else VcfReader)(source, samples, region, outgroup)


def sample_table(sources: Sequence[Any], samples: TableSource | None) -> Samples | None:
    """The table of populations; or without one, those that a tree sequence records."""
    if samples is not None:
        return read_populations(samples)
    has_own = sources and trees.is_trees(sources[0])
    return trees.own_samples(trees.load(sources[0])) if has_own else None


@dataclass(frozen=True)
class SiteChoice:
    """--region, --keep and --mask. Readers apply the region themselves."""

    region: Region | None
    keep: Intervals | None
    mask: Intervals | None

    @classmethod
    def read(cls, region: str | None, keep: TableSource | None, mask: TableSource | None) -> Self:
        beds = (None if bed is None else read_bed(bed) for bed in (keep, mask))
        return cls(Region.parse(str(region)) if region else None, *beds)

    def among(self, sites: Sites, dropped: Counter[str]) -> Sites:
        """The sites to use. The others are counted in `dropped`."""
        for bed, is_kept, why in (
            (self.keep, True, "outside --keep"),
            (self.mask, False, "masked"),
        ):
            if bed is not None:
                wanted = bed.holds(chromosome_key(sites.chromosome), sites.positions) == is_kept
                dropped[why] += int((~wanted).sum())
                sites = sites.where(wanted)
        return sites

    def check_mask(self, chromosome_keys: Collection[str]) -> None:
        if self.mask and chromosome_keys and self.mask.bounds.keys().isdisjoint(chromosome_keys):
            log.warning(IDLE_MASK)


class Cohort(NamedTuple):
    """The first sites of a source, among all its samples.

    A filter on a whole cohort hides among the sampling noise of a few of its members.
    """

    people: int
    genomes: int
    carriers: IntArray  # see `Counts.carriers`
    rarest: float  # the minor allele frequency that all but a stray hundredth of sites reach
    well_called: IntArray  # `carriers` of the sites where a single copy would be rarer than that

    @property
    def is_filtered(self) -> bool:
        return lacks_rare_alleles(self.carriers, self.people, 0.2)

    @property
    def has_floor(self) -> bool:
        """Whether next to no allele is rarer than `rarest`, where many would be.

        One genealogy can have few singletons by chance, so few is not enough. Where calls are
        missing, a single copy still passes a filter at the worst-called sites.
        """
        is_everywhere = self.is_filtered and self.rarest * self.genomes >= 1.5
        return is_everywhere or lacks_rare_alleles(self.well_called, self.people, 0.2)


def glance(source: Any) -> Cohort | None:
    """None if there are no sites, or a fault among samples that may not be the chosen ones."""
    reader = open_sites(source, None, None)
    reader.batch_size = 500
    carriers, batches = np.zeros(MOST_CARRIERS + 1, int), []
    try:
        for sites in reader:
            batches.append(Counts.of(sites.alleles, [reader.columns]))
            carriers += batches[-1].carriers()
            if carriers.sum() >= _GLANCE or carriers[1] > carriers[2:].max() + 30:
                break
    except InputError:
        return None
    if not batches:
        return None
    counts = Counts._make(map(np.concatenate, zip(*batches)))
    called = counts.copies.sum(axis=(1, 2))
    rarest = float(np.quantile(counts.copies.min(axis=(1, 2)) / called, 0.01, method="higher"))
    well_called = Counts._make(x[1 / called < rarest] for x in counts).carriers()
    return Cohort(len(reader.columns), int(called.max()), carriers, rarest, well_called)
