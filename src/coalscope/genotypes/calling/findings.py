"""The corrections that the calls need. Every value here is stored in stats files as JSON."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from msgspec import field

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.quality.findings import Fault, Population
from coalscope.genotypes.sites import Sites

# A smaller lack of heterozygotes is inbreeding only where pairs of sites clearly show that.
LARGE_LACK = 0.15
_LEAST_MISSED = 0.005  # the share of heterozygotes that calls at a depth of 12 miss
TOO_SHALLOW, BALANCED = "with too few reads to call fairly", "to balance a filter on quality"


class CallRule(msgspec.Struct, frozen=True):
    """How to change calls so that each one's expectation is its true genotype.

    What happens to a call does not depend on the batch that holds it.
    """

    # Call again from AD, showing either allele only if it has so many reads; 0 keeps the calls.
    fewest_reads: int = 0
    # By population, the share of heterozygous calls to drop; if negative, of homozygous ones.
    thinning: list[float] = field(default_factory=list)

    def applied(self, sites: Sites, columns: Sequence[IntArray], dropped: Counter[str]) -> Sites:
        """`columns` are each population's samples. `dropped` counts the calls made missing."""
        if not (len(sites.positions) and (self.fewest_reads or self.thinning)):
            return sites
        from coalscope.genotypes.calling import _kernels

        alleles, unphased = sites.alleles.copy(), sites.unphased.copy()
        if self.fewest_reads and sites.allele_depths is not None and sites.depth is not None:
            reads = sites.allele_depths, sites.depth, self.fewest_reads
            dropped += Counter({TOO_SHALLOW: _kernels.call_again(alleles, unphased, *reads)})
        if self.thinning:
            shares = np.zeros(alleles.shape[1] // 2)
            for own, share in zip(columns, self.thinning):
                shares[own] = share
            name = zlib.crc32(chromosome_key(sites.chromosome).encode())
            seeds = np.uint64(name << 32) + sites.positions.astype(np.uint64)
            dropped += Counter({BALANCED: _kernels.thin(alleles, shares, seeds)})
        return replace(sites, alleles=alleles, unphased=unphased)


class Homozygosity(msgspec.Struct, frozen=True):
    """Why a population's calls lack heterozygotes. With no arguments, all of it is inbreeding."""

    missed: float = 0.0  # the share of heterozygotes that are called as homozygotes
    error: float = 0.0  # its standard error; 0 where it follows from the depths
    may_be_inbred: bool = True  # if not, missed alleles or structure explain the whole lack

    @property
    def is_missed(self) -> bool:
        return self.missed > max(_LEAST_MISSED, 2 * self.error)

    def inbreeding(
        self, apparent: float, errors: FloatArray, seed: int
    ) -> tuple[float, FloatArray]:
        """The true F, from the apparent one; and likewise what each block adds to its error.

        Each population needs a `seed` of its own, since their errors are independent.
        """
        if not (apparent and self.may_be_inbred):
            return 0.0, 0 * errors
        outbred = (1 - apparent) / (1 - self.missed)
        # `missed` was not summed by these blocks, so its error is spread over them at random.
        noise = np.random.default_rng(seed).standard_normal(len(errors))
        noise = (noise - noise.mean()) / (noise.std() * len(errors) ** 0.5)
        return max(1 - outbred, 0), (errors + outbred * self.error * noise) / (1 - self.missed)


class Calling(msgspec.Struct, frozen=True, kw_only=True):
    """The findings about the calls. With no arguments, the calls are taken as they are."""

    rule: CallRule = field(default_factory=CallRule)
    homozygosity: dict[str, Homozygosity] = field(default_factory=dict)  # by population
    remarks: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # about what was found and not mended
    faults: list[Fault] = field(default_factory=list)

    def of(self, population: str, lack: float = 0.0) -> Homozygosity:
        """All the data may show a `lack` of heterozygotes that the excerpt did not."""
        return self.homozygosity.get(population, Homozygosity(may_be_inbred=lack > LARGE_LACK))

    def misses_alleles(self, population: str, checked: Population) -> bool:
        """Whether a population's calls miss heterozygotes, or lack them and may be missing them."""
        found = self.of(population)
        return found.is_missed or (checked.inbreeding > 0 and found.error > 0)
