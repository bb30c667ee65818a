"""`coalscope check`: what the quality check leaves out, in words and as a page."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from coalscope.core import provenance, storage
from coalscope.core.errors import InputError, listing
from coalscope.core.frames import Columns, Tabular
from coalscope.core.parts import all_dropped
from coalscope.core.text import aligned, as_printed, counted, joined, printable
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.calling.examination import examine
from coalscope.genotypes.dataset import Dataset
from coalscope.genotypes.partitions import Partition
from coalscope.genotypes.quality.excerpts import Excerpt, read_excerpt
from coalscope.genotypes.quality.findings import Overview, Screening
from coalscope.genotypes.quality.screening import screen
from coalscope.genotypes.sites import SiteReader
from coalscope.genotypes.sources import MASKED
from coalscope.plotting.figures import Drawable, Figure
from coalscope.report import check_figures, pages

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Check(Tabular, Drawable):
    """What every method would leave out of some genotypes, and why."""

    data: str  # the files' names
    screening: Screening
    overview: Overview
    dropped: dict[str, int]  # all the records left out, with those that no method can read
    calls_dropped: dict[str, int]  # calls taken as missing, by reason

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        if dataset.is_alignment:
            cause = "an alignment holds no genotypes to check."
            raise InputError(cause, "Count it with `sfs stats`.", file=dataset.sources[0].name)
        if not dataset.is_fixed:
            remedy = "Check each on its own, or list the samples that they share in --samples."
            raise InputError("these files hold different samples.", remedy)
        inputs, readers = (dataset.sources, dataset.members, dataset.choice), list[SiteReader]()

        def read(partition: Partition) -> tuple[SiteReader, SiteReader]:
            readers.append(partition.open(dataset.samples, depths=True))
            return readers[-1], readers[-1]

        excerpt = read_excerpt(*inputs, read=read)
        found = _with_calls(screen(*inputs, overview=True, excerpt=excerpt), excerpt, dataset)
        dropped = dict((excerpt.dropped + Counter(found.sites_left_out)).most_common())
        if found.overview is None:
            reasons = listing(f"{count:,} {why}" for why, count in dropped.items() if count)
            why = f" (left out: {reasons})" * bool(reasons)
            remedy = "Check the file, and any --region, --keep or --mask."
            raise InputError(f"there are no variable sites to check{why}.", remedy)
        if excerpt.is_whole and not dropped.get(MASKED):
            dataset.choice.check_mask({chromosome_key(x.chromosome) for x in excerpt.batches})
        for warning in found.warnings:
            log.warning(warning)
        return cls(
            data=listing((Path(source.name).name for source in dataset.sources), 3),
            screening=found,
            overview=found.overview,
            dropped=dropped,
            calls_dropped=all_dropped(reader.calls_dropped for reader in readers),
        )

    @property
    def samples_left_out(self) -> dict[str, str]:
        """The reason for leaving out each sample, by its name."""
        return self.screening.samples_left_out

    @property
    def sites_left_out(self) -> dict[str, int]:
        """The variable sites that would mislead, counted by reason."""
        return self.screening.sites_left_out

    @property
    def warnings(self) -> list[str]:
        return self.screening.warnings

    @property
    def has_depths(self) -> bool:
        return any(depth is not None for depth in self.overview.by_sample.depth)

    @property
    def answer(self) -> str:
        if self.screening.faults:
            return "No method can use these genotypes as they are."
        total, gone = len(self.overview.by_sample.sample), len(self.samples_left_out)
        doubtful, seen = sum(self.sites_left_out.values()), self.screening.sites_seen
        share = f"{100 * doubtful / seen:.2g}%" if doubtful < 0.99 * seen else "nearly all"
        parts = [f"{gone:,} of {counted(total, 'sample')}"] * bool(gone)
        parts += [f"{share} of the variable sites"] * bool(doubtful)
        if not parts:
            return f"The check keeps all {counted(total, 'sample')}, and finds no doubtful site."
        kept = f", and keeps all {counted(total, 'sample')}" * (not gone)
        return f"The check leaves out {joined(parts)}{kept}."

    @property
    def basis(self) -> str:
        sites = counted(self.screening.sites_seen, "variable site")
        whom = counted(len(set(self.overview.by_sample.population)), "population")
        if self.screening.is_whole:
            return f"From all {sites} of {self.data}, in {whom}."
        return (
            f"From {sites} spread over {self.data}, in {whom}. Counts of sites are for that "
            "excerpt, and `stats` applies the same rules to the rest."
        )

    def summary(self) -> dict[str, Any]:
        """What --json prints."""
        others = {"dropped": self.dropped, "calls_dropped": self.calls_dropped}
        return self.screening.summary() | others

    def columns(self) -> Columns:
        """A row for each sample, with the reason if it is left out."""
        table = msgspec.structs.asdict(self.overview.by_sample)
        return table | {"left_out": [*map(self.samples_left_out.get, table["sample"])]}

    def caption(self) -> str:
        return f"{self.answer}\n{self.basis}"

    __repr__ = as_printed

    def __str__(self) -> str:
        tables = {
            "sample": [*self.samples_left_out.items()],
            "sites": [(f"{count:,}", why) for why, count in self.dropped.items()],
            "calls": [(f"{count:,}", why) for why, count in self.calls_dropped.items()],
        }
        shown = [aligned([(x, "left out, and why"), *rows]) for x, rows in tables.items() if rows]
        return "\n\n".join([f"{self.answer}\n{printable(self.basis)}", *shown])

    def figures(self) -> dict[str, Figure]:
        by_sample = check_figures.by_sample(self.overview, self.samples_left_out)
        return by_sample | check_figures.along_genome(self.overview.along_genome)

    def write_page(self, path: storage.FilePath) -> None:
        """Write one HTML page, which needs no other file."""
        by_sample = [*check_figures.by_sample(self.overview, self.samples_left_out).values()]
        along = [*check_figures.along_genome(self.overview.along_genome).values()]
        values = {"by_sample": by_sample, "along_genome": along, "check": self}
        command = provenance.command_line.get()
        pages.write(path, "check.html", by_sample + along, command=command, **values)


def _with_calls(found: Screening, excerpt: Excerpt, dataset: Dataset) -> Screening:
    """Add what `ld stats` and `sfs stats` would find about the calls of the kept samples."""
    if found.faults or found.overview is None:
        return found
    members = found.kept(dataset.members)
    if found.samples_left_out:
        excerpt = read_excerpt(dataset.sources, members, dataset.choice, depths=True)
    calling = examine(excerpt, members, found, None, mend=True)
    warnings = found.warnings + calling.remarks + calling.doubts
    return replace(found, warnings=warnings, faults=calling.faults)
