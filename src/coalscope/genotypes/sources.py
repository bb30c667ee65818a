"""What every `stats` command that reads genotypes shares: sources, samples and choice of sites."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

import numpy as np

from coalscope.core.errors import InputError
from coalscope.core.storage import each_once
from coalscope.core.tables.reading import Frame, TableSource
from coalscope.genome.chromosomes import Region, chromosome_key
from coalscope.genome.masks import Intervals, read_bed
from coalscope.genome.samples import Samples, read_populations
from coalscope.genotypes.formats import trees
from coalscope.genotypes.formats.fasta import FastaReader, is_fasta
from coalscope.genotypes.formats.vcf import VcfReader
from coalscope.genotypes.sites import SiteReader, Sites

log = logging.getLogger(__name__)

IDLE_MASK = "The mask names none of the data's chromosomes, so it removed nothing."


def sources_of(genotypes: Any) -> list[Any]:
    """One source of genotypes or several, as a list."""
    for source in (sources := each_once(genotypes)):
        if not (isinstance(source, str | PathLike) or trees.is_trees(source)):
            cause = f"expected a file of genotypes or a tree sequence, not {type(source).__name__}."
            raise InputError(
                cause, "Write the calls as a VCF. An array of counts goes to `sfs.fit`."
            )
    return sources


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


def is_vcf(source: Any) -> bool:
    return not (trees.is_trees(source) or is_fasta(source))


def sample_table(sources: Sequence[Any], samples: TableSource | None) -> Samples | None:
    """The table of populations; or without one, those that a tree sequence records."""
    if samples is not None:
        return read_populations(_as_table(samples))
    has_own = sources and trees.is_trees(sources[0])
    return trees.own_samples(trees.load(sources[0])) if has_own else None


def _as_table(samples: Any) -> TableSource:
    """A dictionary or a series gives each sample's population, or each population's samples."""
    if hasattr(samples, "itertuples") or not hasattr(samples, "items"):
        return samples
    rows = [
        row
        for key, x in samples.items()
        for row in ([(name, key) for name in x] if np.ndim(x) else [(key, x)])
    ]
    return Frame(dict(zip(("id", "population"), np.array(rows, object).reshape(-1, 2).T)))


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
