"""`ld stats`: from genotypes to sums of the two-locus statistics in each block of the genome."""

import itertools as it
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from coalscope import provenance
from coalscope.arrays import IntArray
from coalscope.errors import InputError, check_range, listing
from coalscope.genome import ChromosomeMap, GeneticMap, Region, chromosome_key
from coalscope.io.maps import read_maps
from coalscope.io.samples import read_populations
from coalscope.io.tables import TableSource
from coalscope.io.vcf import Sites, VcfReader
from coalscope.ld import basis
from coalscope.ld.theory import Bins
from coalscope.storage import FilePath, StatsFile, each_once
from coalscope.text import aligned

if TYPE_CHECKING:
    from coalscope.ld.estimators import Block

MOST_SAMPLES = 1_000_000  # in one population: the kernel packs three counts into 64 bits
_BLOCK_IN_BINS = 4  # a block spans this many times the longest distance in a bin,
_SHORTEST_BLOCK = 2e-3  # and at least this many Morgans


class Stats(StatsFile, frozen=True, kw_only=True):
    """Raw sums for each block. A pair of sites belongs to the block of its left site."""

    method: ClassVar[str] = "ld"

    samples: dict[str, list[str]]  # by population, in order
    phased: bool
    bins: np.ndarray  # edges, in Morgans
    block_width: float  # in Morgans
    blocks: list[tuple[str, int]]  # chromosome, and map position in block widths
    sites: np.ndarray  # [block]
    pairs: np.ndarray  # [block, bin]
    sums: np.ndarray  # [block, bin, statistic]
    heterozygosity: np.ndarray  # [block, statistic]
    dropped: dict[str, int]  # records, by reason
    provenance: provenance.Provenance

    @property
    def populations(self) -> list[str]:
        return list(self.samples)

    def summary(self) -> dict[str, Any]:
        two_locus, one_locus = basis.names(len(self.samples))
        sums = dict(zip(two_locus, self.sums.sum(axis=0).T.tolist()))
        return {
            "method": self.method,
            "populations": self.populations,
            "samples": [len(members) for members in self.samples.values()],
            "phased": self.phased,
            "bins": self.bins.tolist(),
            "blocks": len(self.blocks),
            "sites": int(self.sites.sum()),
            "dropped": self.dropped,
            "pairs": self.pairs.sum(axis=0).tolist(),
            "sums": sums | dict(zip(one_locus, self.heterozygosity.sum(axis=0).tolist())),
        }

    def describe(self) -> str:
        return (
            f"{self.sites.sum():,} sites and {self.pairs.sum():,} pairs "
            f"in {len(self.blocks):,} blocks"
        )

    def __str__(self) -> str:
        facts = self.summary()
        populations = zip(it.count(), facts["populations"], facts["samples"])
        two_locus, one_locus = basis.names(len(self.samples))
        by_bin = [("r from", *facts["bins"][:-1]), ("r to", *facts["bins"][1:])]
        by_bin += [("pairs", *facts["pairs"]), *((n, *facts["sums"][n]) for n in two_locus)]
        parts = [
            f"{self.describe()}; {'phased' if self.phased else 'unphased'}",
            aligned([("index", "population", "samples"), *populations]),
            aligned([("records left out", ""), *self.dropped.items()]) if self.dropped else "",
            aligned(by_bin),
            aligned((name, facts["sums"][name]) for name in one_locus),
        ]
        return "\n\n".join(filter(None, parts))


def stats(
    vcfs: FilePath | Sequence[FilePath],
    *,
    samples: TableSource,
    map: TableSource | Sequence[TableSource] | None = None,
    rate: float | None = None,
    populations: Sequence[str] | None = None,
    bins: ArrayLike = basis.DEFAULT_BINS,
    phased: bool = False,
    region: str | None = None,
) -> Stats:
    """Sum the unbiased statistics over the pairs of sites in each bin of genetic distance.

    Distances come from a genetic `map`, or from a uniform `rate` per base and generation. `bins`
    are edges in Morgans. `region` is CHROM or CHROM:FROM-TO, 1-based and inclusive.
    """
    from coalscope.ld.estimators import recipe

    paths, maps, edges = each_once(vcfs), each_once(map), Bins(bins).edges
    members = _members(samples, populations)
    survey = _Survey(members, _genetic_map(maps, rate), edges, phased)
    for path in paths:
        survey.add_file(path, Region.parse(region) if region else None)
    blocks = list(survey.blocks.values())
    if not any(block.terms[:, 0].any() for block in blocks):
        reasons = listing(f"{count:,} {why}" for why, count in (+survey.dropped).items())
        raise InputError(
            f"found no usable pair of sites within the bins (left out: {reasons or 'nothing'}).",
            "Check the region, the map's positions and --bins. A pair needs 4 called diploids, "
            "or with --phased 4 haplotypes, in every population.",
        )
    terms = np.array([block.terms for block in blocks])
    return Stats(
        samples=members,
        phased=phased,
        bins=edges,
        block_width=survey.block_width,
        blocks=list(survey.blocks),
        sites=np.array([block.sites for block in blocks]),
        pairs=terms[:, :, 0].astype(np.int64),
        sums=terms @ recipe(len(members), 1 if phased else 2)[1],
        heterozygosity=np.array([block.heterozygosity for block in blocks]),
        dropped=dict(+survey.dropped),
        provenance=provenance.record(
            "ld.stats", [*paths, samples, *maps], {"rate": rate, "region": region}
        ),
    )


def _members(samples: TableSource, populations: Sequence[str] | None) -> dict[str, list[str]]:
    chosen = populations.split(",") if isinstance(populations, str) else populations
    members = read_populations(samples).members(chosen)
    if len(members) > basis.MOST_POPULATIONS:
        cause = f"there are {len(members)} populations; the limit is {basis.MOST_POPULATIONS}."
        raise InputError(cause, f"Choose among {listing(members)} with --populations.")
    for name, found in members.items():
        check_range(f"the number of samples in population {name}", len(found), 2, MOST_SAMPLES)
    return members


def _genetic_map(maps: list[TableSource], rate: float | None) -> GeneticMap:
    if (rate is None) == (not maps):
        raise InputError("give genetic distances with either --map or --rate.")
    if rate is None:
        return read_maps(maps)
    check_range("--rate, which is per base and generation,", rate, 1e-15, 1e-3)
    return GeneticMap({}, ChromosomeMap.uniform(rate))


class _Survey:
    """The blocks of every chromosome seen so far."""

    def __init__(
        self,
        members: dict[str, list[str]],
        genetic_map: GeneticMap,
        edges: np.ndarray,
        phased: bool,
    ) -> None:
        self.members, self.map, self.edges, self.phased = members, genetic_map, edges, phased
        self.block_width = float(max(_BLOCK_IN_BINS * edges[-1], _SHORTEST_BLOCK))
        self.blocks: dict[tuple[str, int], Block] = {}
        self.dropped: Counter[str] = Counter()
        self._files: dict[str, FilePath] = {}  # by chromosome

    def add_file(self, path: FilePath, region: Region | None) -> None:
        reader = VcfReader(path, [*it.chain(*self.members.values())], region)
        columns = np.split(reader.columns, np.cumsum([len(m) for m in self.members.values()])[:-1])
        for name, batches in it.groupby(reader, lambda sites: sites.chromosome):
            if (key := chromosome_key(name)) in self._files:
                cause = f"chromosome {name} is also in {self._files[key]}."
                remedy = "Join its parts with `bcftools concat`, or give replicates distinct names."
                raise InputError(cause, remedy, file=path)
            chromosome_map = self.map.of(name, is_first=not self._files)
            self._files[key] = path
            blocks = self._scan(path, batches, chromosome_map, columns)
            self.blocks.update({(key, index): block for index, block in blocks.items()})
        self.dropped += reader.dropped

    def _scan(
        self,
        path: FilePath,
        batches: Iterable[Sites],
        genetic: ChromosomeMap,
        columns: list[IntArray],
    ) -> "dict[int, Block]":
        from coalscope.ld.estimators import Scanner

        # Under a uniform rate many pairs lie exactly on an edge, and rounding must not pick a side.
        edges = self.edges - 1e-14 * genetic.is_uniform
        scanner = Scanner(columns, self.phased, edges, self.block_width)
        for batch in batches:
            r = genetic.morgans(batch.positions)
            mapped = ~np.isnan(r)
            self.dropped["beyond the map"] += int((~mapped).sum())
            if not mapped.any():
                continue
            sites = batch.where(mapped)
            haploid = scanner.add(r[mapped], sites.alleles) > 0
            if (unfit := sites.unphased if self.phased else haploid).any():
                where = f"{sites.chromosome}:{sites.positions[unfit][0]}"
                kind, remedy = ("unphased", "Leave out") if self.phased else ("haploid", "Use")
                raise InputError(f"a call at {where} is {kind}.", f"{remedy} --phased.", file=path)
        return scanner.finish()
