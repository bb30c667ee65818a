"""`ld stats`: from genotypes to sums of the two-locus statistics in each block of the genome."""

import itertools as it
import logging
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from coalscope import provenance
from coalscope.arrays import FloatArray
from coalscope.errors import InputError, check_range, listing
from coalscope.genome import Region
from coalscope.io import trees
from coalscope.io.bed import read_bed
from coalscope.io.maps import genetic_map
from coalscope.io.samples import read_populations
from coalscope.io.tables import TableSource
from coalscope.ld import basis, calls
from coalscope.storage import StatsFile, each_once
from coalscope.text import aligned

log = logging.getLogger(__name__)

MOST_SAMPLES = 1_000_000  # in one population: the kernel packs three counts into 64 bits


class Stats(StatsFile, frozen=True, kw_only=True):
    """Raw sums for each block. A pair of sites belongs to the block of its left site."""

    method: ClassVar[str] = "ld"

    samples: dict[str, list[str]]  # by population, in order
    phased: bool
    haploid: list[bool]  # whether each population's calls are
    rate: float | None  # per base, where it stood in for a map
    bins: np.ndarray  # edges, in Morgans
    fine_bins: np.ndarray
    block_width: float  # in Morgans
    blocks: list[tuple[str, int]]  # chromosome, and map position in block widths
    sites: np.ndarray  # [block]
    bases: np.ndarray  # [block]: the span of its sites
    pairs: np.ndarray  # [block, bin]
    spacing: np.ndarray  # [block, population, fine bin, 2]: see `_sites.add_spacing`
    sums: np.ndarray  # [block, bin, statistic]
    heterozygosity: np.ndarray  # [block, statistic]
    between_people: np.ndarray  # the same, from pairs of alleles in two people
    within_people: np.ndarray  # [block, population]
    spectrum: np.ndarray  # [block, copies in each population...], with either allele counted
    matches: np.ndarray  # [population, 2]: see `calls.matches`
    frequency_filtered: bool
    dropped: dict[str, int]  # records, by reason
    provenance: provenance.Provenance

    @property
    def populations(self) -> list[str]:
        return list(self.samples)

    def inbreeding(self) -> list[tuple[float, FloatArray]]:
        """Each population's F, and what each block adds to its error."""
        a, b = np.triu_indices(len(self.samples))
        between = self.between_people.T[a == b] * ~np.c_[self.haploid]  # haploids have no F
        return list(map(calls.inbreeding, self.within_people.T, between))

    def f_statistics(self) -> dict[str, tuple[float, float | None]]:
        """f2, f3 and f4 summed over sites, as H is, each with its standard error."""
        count = len(self.samples)
        h = np.zeros((count, count, len(self.blocks)))
        upper = np.triu_indices(count)
        is_inbred = any(f for f, _ in self.inbreeding())
        h[upper] = h[upper[::-1]] = (self.between_people if is_inbred else self.heterozygosity).T
        pairs = list(it.combinations(range(count), 2))
        quartets = {f"f2_{a}_{b}": (a, b, a, b) for a, b in pairs}
        for c, (a, b) in it.product(range(count), pairs):
            if c not in (a, b):
                quartets[f"f3_{c}_{a}_{b}"] = c, a, c, b
        for (a, b), (c, d) in it.combinations(pairs, 2):
            if len({a, b, c, d}) == 4:
                quartets[f"f4_{a}_{b}_{c}_{d}"] = a, b, c, d
        found = {}
        for name, (a, b, c, d) in quartets.items():
            by_block = (h[a, d] + h[b, c] - h[a, c] - h[b, d]) / 2
            errors = by_block - by_block.sum() * self.sites / self.sites.sum()
            error = float(np.linalg.norm(errors)) if len(errors) >= 10 else None
            found[name] = float(by_block.sum()), error
        return found

    def summary(self) -> dict[str, Any]:
        two_locus, one_locus = basis.names(len(self.samples))
        sums = dict(zip(two_locus, self.sums.sum(axis=0).T))
        sums |= dict(zip(one_locus, self.heterozygosity.sum(axis=0)))
        pi2, h = (sums[name] for name in basis.normalisers(0))
        with np.errstate(divide="ignore", invalid="ignore"):
            normalised = {name: x / (h if name[0] == "H" else pi2) for name, x in sums.items()}
        f_statistics = self.f_statistics()
        return {
            "method": self.method,
            "populations": self.populations,
            "samples": [len(members) for members in self.samples.values()],
            "inbreeding": [f for f, _ in self.inbreeding()],
            "phased": self.phased,
            "frequency_filtered": self.frequency_filtered,
            "bins": self.bins.tolist(),
            "blocks": len(self.blocks),
            "sites": int(self.sites.sum()),
            "dropped": self.dropped,
            "pairs": self.pairs.sum(axis=0).tolist(),
            "sums": {name: x.tolist() for name, x in sums.items()},
            "normalised": {name: x.tolist() for name, x in normalised.items()},
            "f_statistics": {name: x for name, (x, _) in f_statistics.items()},
            "f_standard_errors": {name: x for name, (_, x) in f_statistics.items()},
        }

    def describe(self) -> str:
        return (
            f"{self.sites.sum():,} sites and {self.pairs.sum():,} pairs "
            f"in {len(self.blocks):,} blocks"
        )

    def __str__(self) -> str:
        facts = self.summary()
        populations = zip(it.count(), facts["populations"], facts["samples"], facts["inbreeding"])
        two_locus, one_locus = basis.names(len(self.samples))
        by_bin = [("r from", *facts["bins"][:-1]), ("r to", *facts["bins"][1:])]
        by_bin += [("pairs", *facts["pairs"]), *((n, *facts["normalised"][n]) for n in two_locus)]
        by_site: list[Any] = [
            (name, facts["sums"][name], facts["normalised"][name], "") for name in one_locus
        ]
        h = facts["sums"]["H_0_0"] or np.nan
        by_site += [(name, x, x / h, e or "") for name, (x, e) in self.f_statistics().items()]
        parts = [
            f"{self.describe()}; {'phased' if self.phased else 'unphased'}",
            aligned([("index", "population", "samples", "inbreeding"), *populations]),
            aligned([("records left out", ""), *self.dropped.items()]) if self.dropped else "",
            "Normalised by pi2_0_0_0_0 (nan or inf where that is 0):\n" + aligned(by_bin),
            aligned([("", "sum over sites", "over H_0_0", "standard error of the sum"), *by_site]),
        ]
        return "\n\n".join(filter(None, parts))


def stats(
    genotypes: Any,
    *,
    samples: TableSource | None = None,
    map: TableSource | Sequence[TableSource] | None = None,
    rate: float | None = None,
    populations: Sequence[str] | None = None,
    bins: ArrayLike = basis.DEFAULT_BINS,
    phased: bool = False,
    region: str | None = None,
    keep: TableSource | None = None,
    mask: TableSource | None = None,
) -> Stats:
    """Sum the unbiased statistics over the pairs of sites in each bin of genetic distance.

    `genotypes` is a VCF, a BCF or a tree sequence, or a list of them; a tree sequence needs no
    `samples`. Distances come from a genetic `map`, or from a uniform `rate` per base and
    generation. `bins` are edges in Morgans. `region` is CHROM or CHROM:FROM-TO, 1-based and
    inclusive; `keep` and `mask` are BED files.
    """
    from coalscope.ld.estimators import Layout
    from coalscope.ld.survey import Choice, Survey

    sources, maps, edges = each_once(genotypes), each_once(map), basis.checked_edges(bins)
    members = _members(sources, samples, populations)
    if (distances := genetic_map(maps, rate)) is None:
        raise InputError("give genetic distances with either --map or --rate.")
    choice = Choice(
        genetic_map=distances,
        region=Region.parse(str(region)) if region else None,
        keep=None if keep is None else read_bed(keep),
        mask=None if mask is None else read_bed(mask),
    )
    inputs, options = [*sources, samples, *maps, keep, mask], {"rate": rate, "region": region}

    def survey(phased: bool) -> Stats:
        done = Survey(
            members, Layout(tuple(len(x) for x in members.values()), edges, phased), choice
        )
        done.run(sources)
        return _collect(done, rate, provenance.record("ld.stats", inputs, options))

    found = survey(phased)
    if phased and any(f for f, _ in found.inbreeding()):
        log.warning(
            "The samples are inbred, so their haplotypes are not independent: using genotypes."
        )
        found = survey(False)
    if found.frequency_filtered:
        log.warning("Rare alleles are missing, as after a frequency filter. A fit needs them.")
    return found


def _collect(survey: Any, rate: float | None, record: provenance.Provenance) -> Stats:
    from coalscope.ld.estimators import recipe

    blocks = list(survey.blocks.values())
    if not blocks and not +survey.dropped:
        where = " in the region" if survey.choice.region else ""
        raise InputError(
            f"there are no records{where}.", "Check the chromosome's name, and the file."
        )
    if not any(block["terms"][:, 0].any() for block in blocks):
        reasons = listing(f"{count:,} {why}" for why, count in (+survey.dropped).items())
        raise InputError(
            f"found no usable pair of sites within the bins (left out: {reasons or 'nothing'}).",
            "Check the region, the map's positions and --bins. A pair needs 4 called diploids, "
            "or with --phased 4 haplotypes, in every population.",
        )
    arrays = {name: np.array([block[name] for block in blocks]) for name in blocks[0]}
    terms, layout = arrays.pop("terms"), survey.layout
    lacks_rare = calls.lacks_rare_alleles(survey.carriers, sum(layout.people), 0.6)
    return Stats(
        samples=survey.members,
        phased=layout.phased,
        haploid=(survey.calls[:, 0] > survey.calls[:, 1]).tolist(),
        rate=rate,
        bins=layout.edges,
        fine_bins=layout.fine_edges,
        block_width=layout.block_width,
        blocks=list(survey.blocks),
        pairs=terms[:, :, 0].astype(np.int64),
        sums=terms @ recipe(survey.ploidies)[1],
        **arrays,
        matches=survey.matches,
        frequency_filtered=lacks_rare or survey.file_is_filtered,
        dropped=dict(+survey.dropped),
        provenance=record,
    )


def _members(
    sources: list[Any], samples: TableSource | None, populations: Sequence[str] | None
) -> dict[str, list[str]]:
    if samples is None and not (sources and trees.is_trees(sources[0])):
        raise InputError("give --samples, the table of each sample's population.")
    table = (
        trees.own_samples(trees.load(sources[0])) if samples is None else read_populations(samples)
    )
    members = table.members(populations.split(",") if isinstance(populations, str) else populations)
    if len(members) > basis.MOST_POPULATIONS:
        cause = f"there are {len(members)} populations; the limit is {basis.MOST_POPULATIONS}."
        raise InputError(cause, f"Choose among {listing(members)} with --populations.")
    for name, found in members.items():
        check_range(f"the number of samples in population {name}", len(found), 2, MOST_SAMPLES)
    return members
