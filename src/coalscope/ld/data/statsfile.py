"""The stats file of `ld`: sums for each block, and how files of them are merged."""

import itertools as it
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from coalscope.core import frames, parts
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, listing
from coalscope.core.provenance import Provenance
from coalscope.core.text import aligned
from coalscope.genotypes import accounts, counts
from coalscope.genotypes.callable_bases import ALL
from coalscope.genotypes.calling.findings import Homozygosity
from coalscope.ld import plots
from coalscope.ld.data import block_sums, checks, inversions
from coalscope.ld.data.block_sums import BlockSums, Decays
from coalscope.ld.models import basis
from coalscope.plotting.figures import Drawable, Figure

_SLIGHT_INBREEDING = 0.05  # less may escape the quality check's excerpt, and biases little
_MOST_PRINTED = 2  # populations: with more, Dz and pi2 would fill several screens
INBRED = "samples are inbred or of low depth, so their haplotypes are not independent"


class Stats(BlockSums, frames.Tabular, Drawable, frozen=True, kw_only=True):
    """The sums of the two-locus statistics in each block of the genome.

    A pair of sites belongs to the block of its left site. Statistics number the populations
    from 0, in the order of `samples`.

    Attributes:
        samples: The samples that were used, by population.
        bins: The edges of the bins of distance, in Morgans.
        sums: The two-locus sums, by block, bin and statistic.
        heterozygosity: The sums of H, by block and pair of populations.
        spectrum: Each block's joint frequency spectrum, for up to four populations.
        sites: The number of sites in each block.
        pairs: The number of pairs, by block and bin.
        phased: Whether the sums are over haplotypes.

    Examples:
        >>> stats = ld.Stats.load("ld.npz")
        >>> stats.summary()["samples"]
        [8, 8]
        >>> f2, standard_error = stats.f_statistics()["f2_0_1"]
    """

    method: ClassVar[str] = "ld"

    samples: dict[str, list[str]]  # by population, in order
    phased: bool
    haploid: list[bool]  # whether each population's calls are
    rate: float | None  # per base, where it stood in for a map
    bins: np.ndarray  # edges, in Morgans
    far_bins: int = 0  # so many of the last hold the pairs of thinned sites
    map_rate: float | None = None  # the map's mean, per base
    map_resolution: float | None = None  # in bases, if the map shows any unevenness
    fine_bins: np.ndarray
    block_width: float  # in Morgans, before any `doublings`
    matches: np.ndarray  # [population, 2]: see `calls.matches`
    frequency_filtered: bool
    provenance: Provenance
    covered: list[parts.Span] = msgspec.field(default_factory=list)  # a part has none
    ages: dict[str, float] = msgspec.field(default_factory=dict)  # by sample, if they differ
    # Chromosomes on which other data have shown an inversion.
    inverted: list[str] = msgspec.field(default_factory=list)

    @property
    def populations(self) -> list[str]:
        return list(self.samples)

    @property
    def near_bins(self) -> int:
        """The number of bins that hold every pair. The far bins follow them."""
        return len(self.bins) - 1 - self.far_bins

    def inversions(self) -> list[inversions.Inversion]:
        """Those that the far bins show."""
        return inversions.find(self.decays(), self.bins, self.block_width) if self.far_bins else []

    def without_inversions(self) -> Self:
        """With only the blocks that fits use."""
        found = self.inversions()

        def kept(sums: BlockSums | Decays) -> dict[str, Any]:
            rows = inversions.outside(found, sums)
            rows &= [name not in self.inverted for name, _ in sums.blocks]
            arrays = sums.arrays() if isinstance(sums, BlockSums) else {"sums": sums.sums}
            blocks = [*it.compress(sums.blocks, rows)]
            return {"blocks": blocks} | {name: x[rows] for name, x in arrays.items()}

        if not (found or self.inverted):
            return self
        narrower = self.narrower and replace(self.narrower, **kept(self.narrower))
        return replace(self, **kept(self), narrower=narrower)

    @property
    def warnings(self) -> list[str]:
        """Those of the quality check, and of any inversions."""
        found = inversions.warnings(self.inversions(), self.block_width, self.rate)
        return super().warnings + found

    @property
    def callable_length(self) -> float | None:
        """The bases at which a site would have been used, if the input showed them."""
        chromosomes = {span.chromosome for span in self.covered}
        return self.callable_bases.length(ALL, chromosomes, int(self.sites.sum()))

    def shared_bases(self, between_people: bool) -> float:
        """The share of the callable bases that H is summed over, which every population has."""
        if (share := self.callable_bases.share(ALL, of_two_people=between_people)) is not None:
            return share
        if self.unshared is None:
            return 1.0
        # An earlier file holds what each population's H lost where another had no calls.
        own = np.equal(*counts.pairs_of(len(self.samples)))
        h = (self.between_people if between_people else self.heterozygosity).sum(axis=0)[own]
        return float(1 / (1 + (self.unshared[int(between_people), h > 0] / h[h > 0]).sum()))

    @property
    def length_doubts(self) -> list[str]:
        """About a callable length that the user gives."""
        unplaced = {x: n for x, n in self.dropped.items() if x in checks.UNPLACED}
        return self._length_doubts(int(self.sites.sum()), unplaced)

    def ages_in(self, population: str) -> list[float]:
        """Empty if no ages were given."""
        return [self.ages[x] for x in self.samples[population] if x in self.ages]

    def inbreeding(self) -> list[tuple[float, FloatArray]]:
        """Each population's F, and what each block adds to its error. Haplotypes have none."""
        found: list[tuple[float, FloatArray]] = []
        for name, (f, errors) in zip(self.samples, self._lack_of_heterozygotes()):
            cause = self.calling.of(name, f) if self.calling else Homozygosity()
            found.append(cause.inbreeding(0 if self.phased else f, errors, seed=len(found)))
        return found

    @property
    def lacks_heterozygotes(self) -> bool:
        """Whether, for any cause, H must leave out the pairs of alleles within one person."""
        return not self.phased and any(f for f, _ in self._lack_of_heterozygotes())

    def _lack_of_heterozygotes(self) -> list[tuple[float, FloatArray]]:
        a, b = counts.pairs_of(len(self.samples))
        between = self.between_people.T[a == b] * ~np.c_[self.haploid]
        return list(map(counts.inbreeding, self.within_people.T, between))

    def f_statistics(self) -> dict[str, tuple[float, float | None]]:
        """f2, f3 and f4 summed over sites, as H is, each with its standard error."""
        count = len(self.samples)
        h = np.zeros((count, count, len(self.blocks)))
        upper = np.triu_indices(count)
        own = self.between_people if self.lacks_heterozygotes else self.heterozygosity
        h[upper] = h[upper[::-1]] = own.T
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

    def settings(self) -> dict[str, Any]:
        return {
            "populations": self.populations,
            "samples": sorted(it.chain(*self.samples.values(), self.samples_left_out)),
            "bins": self.bins,
            "thinned bins (none with --bins)": self.far_bins,
            "units (haplotypes with --phased, else genotypes)": self.phased,
            "genetic distances (--map or --rate)": self.rate,
        }

    def spans(self) -> list[parts.Span]:
        return self.covered

    @classmethod
    def joined(cls, runs: Sequence[Self], record: Provenance) -> Self:
        accounts.check_same_samples(runs)
        if any(run.haploid != runs[0].haploid for run in runs) and not runs[0].phased:
            raise InputError("some of these files have haploid calls where others have diploid.")
        merged = replace(
            runs[0],
            **asdict(block_sums.add(runs)),
            matches=sum(run.matches for run in runs),
            frequency_filtered=any(run.frequency_filtered for run in runs),
            map_rate=_typical([run.map_rate for run in runs]),
            map_resolution=_typical([run.map_resolution for run in runs]),
            covered=[span for run in runs for span in run.spans()],
            provenance=record,
        )
        accounts.report(merged.screening)
        return merged._vetted()

    @classmethod
    def gathered(cls, parts: Sequence[Self], record: Provenance) -> Self:
        total = block_sums.add([*map(block_sums.upgraded, parts)])
        return replace(parts[0], **asdict(total), provenance=record).finished()

    def with_ploidy(self) -> Self:
        """A population is haploid if most of its calls are."""
        assert self.unfinished is not None
        return replace(self, haploid=[one > two for one, two in self.unfinished.calls])

    def finished(self) -> Self:
        """The stats of a whole run, from those of all its tasks."""
        notes = self.unfinished
        assert notes is not None
        checks.check_map(notes, self.dropped)
        if not self.phased:
            checks.check_ploidy(notes, self.populations)
        checks.check_sites(self, notes, has_region=bool(self.provenance.options.get("region")))
        whole, spans = block_sums.finished(self.with_ploidy(), notes.extents)
        return replace(whole, covered=spans)._vetted()

    def _vetted(self) -> Self:
        if self.phased and any(f > _SLIGHT_INBREEDING for f, _ in self._lack_of_heterozygotes()):
            raise InputError(f"the {INBRED}.", "Run `ld stats` again without --phased.")
        return self

    def summary(self) -> dict[str, Any]:
        """The totals that `show --json` prints."""
        two_locus, one_locus = basis.names(len(self.samples))
        sums = dict(zip(two_locus, self.sums.sum(axis=0).T))
        sums |= dict(zip(one_locus, self.heterozygosity.sum(axis=0)))
        pi2, h = (sums[name] for name in basis.normalisers(0))
        with np.errstate(divide="ignore", invalid="ignore"):
            normalised = {name: x / (h if name[0] == "H" else pi2) for name, x in sums.items()}
        f_statistics = self.f_statistics()
        return {
            "method": self.method,
            "part": self.part and [self.part.index, self.part.count],
            "populations": self.populations,
            "samples": [len(members) for members in self.samples.values()],
            "inbreeding": [f for f, _ in self.inbreeding()],
            "phased": self.phased,
            "frequency_filtered": self.frequency_filtered,
            "bins": self.bins.tolist(),
            "far_bins": self.far_bins,
            "blocks": len(self.blocks),
            "sites": int(self.sites.sum()),
            "callable_length": self.callable_length,
            **self._accounts_summary(),
            "pairs": self.pairs.sum(axis=0).tolist(),
            "sums": {name: x.tolist() for name, x in sums.items()},
            "normalised": {name: x.tolist() for name, x in normalised.items()},
            "f_statistics": {name: x for name, (x, _) in f_statistics.items()},
            "f_standard_errors": {name: x for name, (_, x) in f_statistics.items()},
            "f_z_scores": {name: x / e if e else None for name, (x, e) in f_statistics.items()},
        }

    def columns(self) -> frames.Columns:
        """A row for each statistic and bin. H and the f statistics have no bin."""
        facts, rows = self.summary(), list[tuple[Any, ...]]()
        bins = list(zip(facts["bins"], facts["bins"][1:], facts["pairs"]))
        h = facts["sums"]["H_0_0"] or np.nan
        for name, x in (facts["sums"] | facts["f_statistics"]).items():
            kind, *numbers = name.split("_")
            about = name, kind, ",".join(self.populations[int(i)] for i in numbers)
            if isinstance(x, list):
                rows += [(*about, *b, *y) for b, *y in zip(bins, x, facts["normalised"][name])]
            else:
                rows.append((*about, None, None, None, x, x / h))
        header = "statistic", "kind", "populations", "r_from", "r_to", "pairs", "sum", "normalised"
        return frames.by_column(header, rows)

    def caption(self) -> str:
        return f"Two-locus statistics of {listing(self.populations)}: {self.describe()}"

    def figures(self) -> dict[str, Figure]:
        return plots.of_sums(self.sums, self.bins, self.populations)

    def describe(self) -> str:
        return (f"{self.part}: " if self.part else "") + (
            f"{self.sites.sum():,} sites and {self.pairs.sum():,} pairs "
            f"in {len(self.blocks):,} blocks"
        )

    def __str__(self) -> str:
        facts = self.summary()
        populations = zip(it.count(), facts["populations"], facts["samples"], facts["inbreeding"])
        two_locus, one_locus = basis.names(len(self.samples))
        if is_cut := len(self.samples) > _MOST_PRINTED:
            two_locus = [name for name in two_locus if name.startswith("DD")]
        by_bin = [("r from", *facts["bins"][:-1]), ("r to", *facts["bins"][1:])]
        by_bin += [("pairs", *facts["pairs"]), *((n, *facts["normalised"][n]) for n in two_locus)]
        empty = len(facts["pairs"]) - len(np.trim_zeros(facts["pairs"], "b"))
        shown = len(self.bins) - min(empty, self.far_bins)  # short chromosomes have no far pairs
        by_bin = [row[:shown] for row in by_bin]
        h = facts["sums"]["H_0_0"] or np.nan
        sums = {name: (facts["sums"][name], None) for name in one_locus} | self.f_statistics()
        by_site = [
            (name, basis.in_words(name, self.populations), x, x / h, e or "", x / e if e else "")
            for name, (x, e) in sums.items()
        ]
        divisors = facts["sums"]["pi2_0_0_0_0"][: shown - 1]
        caveat = "" if all(divisors) else " (nan or inf where that is 0)"
        sections = [
            f"{self.describe()}; {'phased' if self.phased else 'unphased'}",
            aligned([("index", "population", "samples", "inbreeding"), *populations]),
            f"Callable length: {length:,.0f} bases" if (length := self.callable_length) else "",
            *self._accounts_text(),
            f"Normalised by pi2_0_0_0_0{caveat}:\n{aligned(by_bin)}",
            "`coalscope show --tsv` gives Dz and pi2 as well." * is_cut,
            aligned([("", "", "sum over sites", "over H_0_0", "standard error", "Z"), *by_site]),
        ]
        return "\n\n".join(filter(None, sections))


def _typical(values: list[float | None]) -> float | None:
    """The median, where None counts as the largest."""
    return sorted(values, key=lambda x: x or np.inf)[len(values) // 2]
