"""What the quality check finds. Every value here is stored in stats files as JSON."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec import field

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.core.errors import InputError
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.sites import Sites

SEX_LINKED, ORGANELLE = "on a sex chromosome", "in an organelle"
PARALOG = "in a collapsed paralog"
CLOSE_KIN = "close kin"  # how the reason begins, for a sample that is left out as a relative
GROUPS, SNP_ARRAY = "several groups or families", "a SNP array"  # in the warnings about those

_SLIGHT_INBREEDING = 0.05  # under the F of first cousins' children


class Fault(msgspec.Struct, frozen=True):
    """Something that no method can allow for, such as pruning for LD."""

    cause: str
    remedy: str


class FrequencyFilter(msgspec.Struct, frozen=True):
    """Rare alleles are lacking, after a filter on frequency or the choice of an array's sites."""

    frequency: float  # the lowest minor allele frequency that was kept
    people: int  # in the cohort that was filtered
    genomes: int
    has_floor: bool = True  # if not, rare alleles are scarce and `frequency` is no sharp limit


class Population(msgspec.Struct, frozen=True):
    """Why the kept samples of a population lack heterozygotes, if they do."""

    inbreeding: float = 0.0  # F within the groups that the samples form; 0 unless it is clear
    structure: float = 0.0  # F_ST among those groups; 0 unless it is clear

    @property
    def is_only_structured(self) -> bool:
        """Whether a lack of heterozygotes comes from structure alone, and not from inbreeding."""
        return self.structure > 0 and self.inbreeding < _SLIGHT_INBREEDING


class SiteRule(msgspec.Struct, frozen=True):
    """The sites to leave out. The decision on a site does not depend on the batch that holds it."""

    chromosomes: dict[str, str] = field(default_factory=dict)  # the reason, by `chromosome_key`
    # The first and last base of each collapsed paralog, in order, by `chromosome_key`.
    stretches: dict[str, list[tuple[int, int]]] = field(default_factory=dict)
    # A site whose excess of heterozygotes has this P-value or less is a paralog; 0 keeps all.
    paralog_p_value: float = 0.0

    def among(self, sites: Sites, dropped: Counter[str]) -> Sites:
        """The sites to use, from a batch of the kept samples. `dropped` counts the others."""
        key = chromosome_key(sites.chromosome)
        if reason := self.chromosomes.get(key):
            dropped[reason] += len(sites.positions)
            return sites.taking(slice(0), sites.chromosome)
        if not self.paralog_p_value:
            return sites
        from coalscope.genotypes.quality import _kernels

        people = sites.alleles.shape[1] // 2
        is_paralog = self.marks(_kernels.count_genotypes_of(sites.alleles), people)
        if key in self.stretches:
            is_paralog |= self.in_stretch(key, sites.positions)
        if is_paralog.any():
            dropped[PARALOG] += int(is_paralog.sum())
        return sites.where(~is_paralog)

    def marks(self, counts: IntArray, people: int) -> BoolArray:
        """Which sites have too many heterozygotes, by their counts[(none, one, two), site]."""
        from coalscope.genotypes.quality import _kernels

        p_values = _kernels.excess_p_values(_kernels.completed(counts, people))
        return (p_values <= self.paralog_p_value) & (self.paralog_p_value > 0)

    def in_stretch(self, key: str, positions: np.ndarray) -> BoolArray:
        """Which positions on a chromosome lie in a collapsed paralog."""
        firsts, lasts = np.reshape(self.stretches.get(key, []), (-1, 2)).T
        return firsts.searchsorted(positions, "right") > lasts.searchsorted(positions)


class BySample(msgspec.Struct, frozen=True):
    """Columns with a row for each sample, kept or not. None stands for a value that is unknown."""

    sample: list[str]
    population: list[str]
    pc1: list[float]
    pc2: list[float]
    heterozygosity: list[float | None]  # the share of its calls at variable sites
    singletons: list[float | None]  # the share of its calls with an allele that no one else has
    missing: list[float]  # the share of sites
    depth: list[float | None]  # mean reads at a site


class AlongGenome(msgspec.Struct, frozen=True):
    """Columns with a row for each window of consecutive sites, over all the samples."""

    chromosome: list[str]  # of its first site; a window may hold several small scaffolds
    first: list[int]  # the positions of its first and last sites
    last: list[int]
    sites: list[int]
    heterozygosity: list[float]  # the share of calls at variable sites
    singletons: list[float]  # the share of sites with one carrier
    missing: list[float]  # the share of calls
    depth: list[float | None]
    left_out: list[float]  # the share of sites


class Overview(msgspec.Struct, frozen=True):
    """What the figures of `coalscope check` show."""

    by_sample: BySample
    along_genome: AlongGenome
    explained: tuple[float, float]  # the shares of variance on the two principal components


class Screening(msgspec.Struct, frozen=True, kw_only=True):
    """The outcome of the quality check. With no arguments, it leaves out nothing."""

    samples_left_out: dict[str, str] = field(default_factory=dict)  # the reason, by name
    rule: SiteRule = field(default_factory=SiteRule)
    warnings: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    populations: dict[str, Population] = field(default_factory=dict)
    frequency_filter: FrequencyFilter | None = None
    sites_seen: int = 0
    is_whole: bool = True  # whether those are all the sites, or an excerpt
    sites_left_out: dict[str, int] = field(default_factory=dict)  # of those seen, by reason
    overview: Overview | None = None

    def kept(self, members: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        """Each population's samples, less those that are left out."""
        gone = self.samples_left_out
        return {name: [x for x in found if x not in gone] for name, found in members.items()}

    def stop_at_fault(self) -> None:
        """Refuse genotypes that no method can use."""
        for fault in self.faults:
            raise InputError(fault.cause, fault.remedy)

    def summary(self) -> dict[str, Any]:
        """What --json prints."""
        return msgspec.to_builtins(self)
