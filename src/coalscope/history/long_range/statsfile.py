"""The stats file of `history`: long-range sums for each population, with those of `ld`."""

import itertools as it
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import asdict, replace

from coalscope.core import frames, parts
from coalscope.core.errors import InputError, listing
from coalscope.core.provenance import Provenance
from coalscope.core.text import aligned, counted
from coalscope.genotypes import accounts
from coalscope.history.long_range.sums import CALLED, DISTANCE, HAPLOID, NEAR, PRODUCTS, WEIGHT
from coalscope.history.long_range.tasks import GenomeSums
from coalscope.ld.data import checks
from coalscope.ld.data.block_sums import Unfinished
from coalscope.ld.data.statsfile import Stats as ShortRange


class Stats(GenomeSums, frames.Tabular, frozen=True, kw_only=True):
    """Sums of LD over all pairs of sites, from which `history.fit` needs no genotypes.

    Attributes:
        samples: The samples that were used, by population.
        chromosomes: Each chromosome, with its number of sites.
        has_distances: Whether a map or a rate placed the sites.
        rate: The recombination rate per base, where it stood in for a map.
        is_filtered: Whether rare alleles are lacking, as on a SNP array.
        short_range: The stats of `ld`, where the sites are dense, placed and unfiltered.

    Examples:
        >>> found = history.stats("genotypes.vcf.gz", samples="pops.tsv", rate=1e-8)
        >>> list(found.to_frame())
        ['population', 'distance_cm', 'sigma_d2']
    """

    method: ClassVar[str] = "history"

    samples: dict[str, list[str]]
    has_distances: bool
    rate: float | None
    map_names: list[str] | None  # the map's chromosomes; None if any would serve
    is_filtered: bool
    matches: np.ndarray  # [population, 2]: see `calls.matches`
    short_range: ShortRange | None
    provenance: Provenance

    @property
    def populations(self) -> list[str]:
        return list(self.samples)

    @property
    def sites(self) -> int:
        return sum(count for _, count in self.chromosomes)

    def settings(self) -> dict[str, Any]:
        return {
            "populations": self.populations,
            "samples": sorted([*it.chain(*self.samples.values()), *self.samples_left_out]),
            "genetic distances (--map or --rate)": (self.has_distances, self.rate),
        }

    def spans(self) -> list[parts.Span]:
        """Whole chromosomes, since two stretches of one would be taken as unlinked."""
        return [parts.Span(name) for name, _ in self.chromosomes]

    @classmethod
    def joined(cls, runs: Sequence[Self], record: Provenance) -> Self:
        accounts.check_same_samples(runs)
        near = [x.short_range for x in runs if x.short_range is not None]
        is_whole = len(near) == len(runs) and all(x.samples == near[0].samples for x in near)
        return replace(
            runs[0],
            **asdict(GenomeSums.added(runs)),
            is_filtered=any(x.is_filtered for x in runs),
            matches=sum(x.matches for x in runs),
            short_range=ShortRange.joined(near, record) if is_whole else None,
            provenance=record,
        )

    @classmethod
    def gathered(cls, parts: Sequence[Self], record: Provenance) -> Self:
        near = [x.short_range for x in parts if x.short_range is not None]
        return replace(
            parts[0],
            **asdict(GenomeSums.added(parts)),
            short_range=replace(ShortRange.gathered(near, record), part=None) if near else None,
            provenance=record,
        ).finished()

    def finished(self) -> Self:
        """The stats of a whole run, checked for the faults that no single task can see."""
        names = Counter(name for name, _ in self.chromosomes)
        if split := [name for name, times in names.items() if times > 1]:
            remedy = "Join its files first, as with `bcftools concat`."
            raise InputError(f"chromosome {listing(split)} is in more than one file.", remedy)
        if self.short_range is None and self.has_distances:  # otherwise `ld` checked the map
            about: Any = {"map_is_for_one": self.map_names == [], "map_names": self.map_names or []}
            checks.check_map(
                Unfinished(calls=[], mapped=[*names], masked=None, **about), self.dropped
            )
        for name, sums in zip(self.samples, self.sums):
            called, haploid = sums.calls[:, [CALLED, HAPLOID]].T
            if ((haploid > 0.02 * called) & (haploid < 0.98 * called)).any():
                remedy = "Leave out sex chromosomes and organelles with --mask."
                raise InputError(f"a call in population {name} {checks.MIXED_PLOIDY[0]}", remedy)
            if not sums.spectrum.any():
                reasons = listing(f"{count:,} {why}" for why, count in self.dropped.items())
                why = f" (left out: {reasons})" * bool(reasons)
                raise InputError(
                    f"population {name} has no usable site{why}.",
                    "Check the chromosome's name in any --region, and the map's positions. A site "
                    "needs 4 called samples.",
                )
        return self

    def columns(self) -> frames.Columns:
        """A row for each population and bin, before any correction. Unlinked sites come last."""
        rows = list[tuple[Any, ...]]()
        for name, sums in zip(self.samples, self.sums):
            products, weight = sums.unlinked()
            for x in sums.linked.sum(axis=0)[NEAR:]:
                if x[WEIGHT]:
                    rows.append((name, 100 * x[DISTANCE] / x[WEIGHT], x[PRODUCTS] / x[WEIGHT] / 4))
            if weight > 0:
                rows.append((name, None, products.sum() / weight / 4))
        return frames.by_column(("population", "distance_cm", "sigma_d2"), rows)

    def summary(self) -> dict[str, Any]:
        """The totals that `show --json` prints."""
        return {
            "method": self.method,
            "part": self.part and [self.part.index, self.part.count],
            "populations": self.populations,
            "samples": [len(x) for x in self.samples.values()],
            "sites": self.sites,
            "chromosomes": len(self.chromosomes),
            "frequency_filtered": self.is_filtered,
            **self._accounts_summary(),
            "long_range": {name: frames.plain(x) for name, x in self.columns().items()},
            "short_range": self.short_range and self.short_range.summary(),
        }

    def caption(self) -> str:
        return f"Long-range LD of {listing(self.populations)}: {self.describe()}"

    def describe(self) -> str:
        return (f"{self.part}: " if self.part else "") + (
            f"{self.sites:,} sites on {counted(len(self.chromosomes), 'chromosome')}"
        )

    def __str__(self) -> str:
        rows = [(a, "unlinked" if d is None else d, y) for a, d, y in zip(*self.columns().values())]
        sections = [
            self.describe(),
            aligned([("population", "samples"), *((a, len(x)) for a, x in self.samples.items())]),
            *self._accounts_text(),
            aligned([("population", "distance (cM)", "sigma_d2"), *rows]),
        ]
        return "\n\n".join(sections)
