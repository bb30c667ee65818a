"""The first half of every `stats` command on genotypes: choosing files, samples and sites."""

import itertools as it
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from msgspec import structs

from coalscope.core import parts
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError, listing
from coalscope.core.storage import FilePath
from coalscope.core.tables.reading import TableSource
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genome.maps import GeneticMap
from coalscope.genome.samples import EVERYONE as EVERYONE
from coalscope.genome.samples import Samples
from coalscope.genotypes import accounts, missing_bases, partitions
from coalscope.genotypes.callable_bases import DIGITS, CallableBases, Meter, Territory
from coalscope.genotypes.calling.findings import Calling, CallRule
from coalscope.genotypes.partitions import Partition
from coalscope.genotypes.quality.excerpts import Excerpt, places_of_excerpt, read_excerpt
from coalscope.genotypes.quality.findings import Screening
from coalscope.genotypes.sites import Constant, SiteReader, Sites
from coalscope.genotypes.source import Source
from coalscope.genotypes.sources import SiteChoice, open_sources, sample_table

S = TypeVar("S", bound=accounts.Accounts)

_UNLIKE = "The files hold different samples, so their samples and sites were not checked."


class Batches(NamedTuple):
    """A partition's batches of sites, either still to be read or already in memory."""

    partition: Partition
    reader: SiteReader
    sites: Iterable[Sites]
    constants: list[Constant]  # filled as the sites are read


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Genotypes, with the samples and sites that are to be used."""

    sources: list[Source]
    members: dict[str, list[str]]  # by population, in order
    is_fixed: bool  # if not, each source has samples of its own, and `members` are the first's
    outgroup: list[str] | None  # None if no ancestral alleles are wanted
    choice: SiteChoice
    tables: list[TableSource | None]  # the other inputs, as the user gave them
    ages: Mapping[str, float] = field(default_factory=dict)  # by sample, if they were asked for
    genetic_map: GeneticMap | None = None  # if the method can use only the sites that it places
    screening: Screening = field(default_factory=Screening)
    screens_calls: bool = True
    calling: Calling | None = None  # None until the calls are examined
    held: Mapping[str, Batches] = field(default_factory=dict)  # by the partition's `repr`

    @classmethod
    def of(
        cls,
        genotypes: Any,
        samples: TableSource | None,
        populations: list[str],
        sites: tuple[str | None, TableSource | None, TableSource | None],
        outgroup: list[str] | None = None,
        *,
        with_ages: bool = False,
    ) -> Self:
        """`sites` is the region, and the BED files to keep and to mask."""
        if not (sources := open_sources(genotypes)):
            raise InputError("give a file of genotypes or a tree sequence.")
        if len({source.is_alignment for source in sources}) > 1:
            raise InputError("alignments and genotypes are mixed.", "Count each kind on its own.")
        if (table := sample_table(sources, samples, with_ages=with_ages)) is not None:
            members, outside = _members(table, populations, outgroup or [])
            outgroup = outgroup and outside
        elif populations:
            cause = "choosing a population needs --samples, the table of each sample's population."
            raise InputError(cause)
        else:
            members = {EVERYONE: [x for x in sources[0].samples if x not in (outgroup or ())]}
        return cls(
            sources=sources,
            members=members,
            is_fixed=table is not None or _have_same_samples(sources),
            outgroup=outgroup,
            choice=SiteChoice.read(*sites),
            tables=[samples, *sites[1:]],
            ages=_ages(table, sources[0]) if with_ages else {},
        )

    @property
    def is_alignment(self) -> bool:
        return self.sources[0].is_alignment

    @property
    def samples(self) -> list[str]:
        """All the members, population by population."""
        return [*it.chain(*self.members.values())]

    @cached_property
    def loci(self) -> list[str | None]:
        """For each source that is one locus, a name that no other has."""
        times = Counter(source.locus for source in self.sources)

        def name(number: int, source: Source) -> str | None:
            if not isinstance(source.given, str | PathLike):
                return f"{source.name} {number}"
            is_shared = source.locus and times[source.locus] > 1
            return (
                str(Path(source.name).with_name(str(source.locus))) if is_shared else source.locus
            )

        return [*it.starmap(name, enumerate(self.sources, 1))]

    def run(
        self,
        function: str,
        options: Mapping[str, Any],
        part: str | tuple[int, int] | None,
        checkpoints: FilePath | None,
        maps: Sequence[TableSource] = (),
    ) -> parts.Run:
        """One call of `function` on these inputs."""
        inputs = [*(x for source in self.sources for x in source.inputs), *self.tables, *maps]
        options = {"populations": list(self.members), **options, "screen": self.screens_calls}
        return parts.Run(function, inputs, options, part=part, checkpoints=checkpoints)

    @cached_property
    def has_all_sites(self) -> bool:
        return not self.is_alignment and all(source.has_all_sites for source in self.sources)

    @property
    def territory(self) -> Territory:
        return Territory(self.choice, self.screening.rule, self.genetic_map)

    def screened(
        self,
        screen: bool,
        *,
        phase_sets: bool = False,
        report: Callable[[Screening], None] = accounts.report,
    ) -> tuple[Self, Excerpt | None]:
        """Run the quality check. Returns the checked dataset, and the excerpt for the kept samples.

        Without `screen` nothing is left out, but the check still measures what the methods need.
        """
        data = replace(self, screens_calls=screen)
        if not self.is_fixed or self.is_alignment:
            warnings = [_UNLIKE] * (screen and not self.is_alignment)
            report(found := Screening(warnings=warnings))
            return replace(data, screening=found), None
        from coalscope.genotypes.quality import screening

        SiteReader(self.sources[0], self.samples, None, self.outgroup)  # it refuses wrong names
        data, excerpt = data._with_excerpt(phase_sets)
        found = screening.screen(
            self.sources, self.members, self.choice, keep_all=not screen, excerpt=excerpt
        )
        found.stop_at_fault()
        report(found)
        data = replace(data, members=found.kept(self.members), screening=found)
        # Fewer samples have other sites that vary, and other records that can be used.
        return data._with_excerpt(phase_sets) if found.samples_left_out else (data, excerpt)

    def with_calls_mended(self, excerpt: Excerpt | None) -> Self:
        """After `screened`: undo a caller's threshold or a filter on quality, and tell missed
        alleles from inbreeding. That makes frequencies unbiased, and no single call truer.
        """
        if excerpt is None:
            return self
        from coalscope.genotypes.calling.examination import examine

        again = partial(read_excerpt, self.sources, self.members, self.choice, depths=True)
        has_depths = all(source.fields & {"DP", "AD"} for source in self.sources)
        seen = excerpt, self.members, self.screening, again if has_depths else None
        accounts.report_calling(found := examine(*seen, mend=self.screens_calls))
        excerpt.dosages.clear()  # the checks are over, and the main pass needs the memory
        for fault in found.faults:
            raise InputError(fault.cause, fault.remedy)
        data = replace(self, calling=found)
        return data._with_excerpt(False)[0] if found.rule.fewest_reads else data

    def _with_excerpt(self, phase_sets: bool) -> tuple[Self, Excerpt]:
        held = {}

        def hold(partition: Partition) -> tuple[SiteReader, Iterable[Sites]]:
            found = self._open(partition, phase_sets)
            found = held[repr(partition)] = found._replace(sites=list(found.sites))
            return found.reader, found.sites

        excerpt = read_excerpt(self.sources, self.members, self.choice, read=hold)
        return replace(self, held=held), excerpt

    def whole_sources(self) -> list[Partition]:
        return [Partition(x, i, self.choice.region) for i, x in enumerate(self.sources)]

    def plan(self, parts: int, fewest: int = 1, shortest: float = 1) -> list[Partition]:
        """The partitions of the main pass. What the quality check read whole is not read again."""
        whole = self.whole_sources()
        if parts == fewest == 1 and all(repr(x) in self.held for x in whole):
            return whole
        # With several partitions to each part, sources of any sizes are shared about equally.
        each = max(4 if parts > 1 and len(self.sources) > 1 else 1, -(-fewest // parts))
        return partitions.plan(self.sources, self.choice.region, each * parts, shortest)

    def holding_only(self, planned: Sequence[Partition]) -> Self:
        """A copy to send to workers, without the data that they do not need."""
        return replace(self, held={x: self.held[x] for x in map(repr, planned) if x in self.held})

    def read(self, partition: Partition, largest_batch: int | None = None) -> "Reading":
        return Reading(self, self.batches(partition, largest_batch))

    def batches(self, partition: Partition, largest_batch: int | None = None) -> Batches:
        if (batches := self.held.get(repr(partition))) is None:
            batches = self._open(partition)
            batches.reader.batch_size = min(batches.reader.batch_size, largest_batch or 2**62)
        return batches

    def _open(self, partition: Partition, phase_sets: bool = False) -> Batches:
        constants: list[Constant] = []
        reader = partition.open(
            self.samples if self.is_fixed else None,
            self.outgroup,
            screen=self.screens_calls,
            depths=bool(self.calling and self.calling.rule.fewest_reads),
            phase_sets=phase_sets,
            on_constant=constants.append if self.has_all_sites else None,
        )
        return Batches(partition, reader, reader, constants)

    def nothing_read(self) -> dict[str, Any]:
        """The fields of `Accounts`, before any reading."""
        counted = [0.0] * (len(self.members) + 1) * self.has_all_sites
        return {"dropped": {}, "callable_bases": CallableBases(counted, in_two_people=counted)}

    def recorded(self, total: S, run: parts.Run) -> S:
        """The sum of a run's tasks, with what is known apart from them."""
        bases = structs.replace(total.callable_bases, kept=self.territory.kept())
        found = {"screening": self.screening, "calling": self.calling}
        return structs.replace(total, callable_bases=bases, part=run.part, **found)

    def with_missing_bases(self, total: S, excerpt: Excerpt | None, variation: FloatArray) -> S:
        """The sum of a run's tasks, with the `shares` and the `variation` of `CallableBases`."""
        sizes = [*map(len, self.members.values())]
        shares: FloatArray = np.ones((2, len(sizes) + 1))
        is_suspected = excerpt is None or missing_bases.are_suspected(excerpt, sizes)
        if is_suspected and self.is_fixed and not self.has_all_sites:
            others = missing_bases.other_samples(self.sources, self.samples)
            groups = [*sizes, len(others)] if others else sizes
            shares = missing_bases.shares(self._every_record(others), groups, len(sizes))
        found = {"shares": shares.round(DIGITS).tolist(), "variation": variation.tolist()}
        return structs.replace(total, callable_bases=structs.replace(total.callable_bases, **found))

    def _every_record(self, others: list[str]) -> Iterator[IntArray]:
        """The alleles of the members and then of the `others`, in an excerpt of the territory."""
        samples, territory = self.samples + others, self.territory
        rule = self.calling.rule if self.calling else CallRule()
        options: Any = {"screen": self.screens_calls, "depths": bool(rule.fewest_reads)}
        starts = np.cumsum([*map(len, self.members.values())])
        for partition in places_of_excerpt(self.sources, self.choice, len(samples)):
            reader = partition.open(samples, every_record=True, **options)
            for sites in reader:
                sites = sites.where(
                    territory.allows(chromosome_key(sites.chromosome), sites.positions)
                )
                sites = rule.applied(sites, np.split(reader.columns, starts), Counter())
                yield sites.alleles.view(np.int16).take(reader.columns, axis=1).view(np.int8)


class Reading:
    """One pass over a partition. Give each batch to `chosen`, which keeps the accounts."""

    def __init__(self, data: Dataset, batches: Batches) -> None:
        self.reader, self.dropped = batches.reader, Counter[str]()
        sizes = [*map(len, data.members.values())] if data.is_fixed else [len(self.reader.kept)]
        self.columns = np.split(self.reader.columns, np.cumsum(sizes)[:-1])  # by population
        self._data, self._batches, self._calls_dropped = data, batches, Counter[str]()
        self._meter = Meter(data.territory, self.columns) if data.has_all_sites else None

    def __iter__(self) -> Iterator[Sites]:
        _, _, batches, constants = self._batches
        is_streamed = not isinstance(batches, list)
        for sites in it.chain(batches, [None]):
            if self._meter and (is_streamed or sites is None):
                for stretches in constants:
                    self._meter.add(stretches)
                if is_streamed:
                    constants.clear()
            if sites is not None:
                yield sites

    def chosen(self, sites: Sites) -> Sites:
        """The sites that --keep, --mask and the quality check allow, with their calls corrected."""
        sites = self._data.choice.among(sites, self.dropped)
        if len(sites.positions):
            sites = self._data.screening.rule.among(sites, self.dropped)
        if self._meter and len(at := sites.positions):
            called = (sites.alleles >= 0).reshape(len(at), -1, 2).sum(axis=2)
            self._meter.add(Constant(sites.chromosome, at, at, called))
        if calling := self._data.calling:
            sites = calling.rule.applied(sites, self.columns, self._calls_dropped)
        return sites

    def accounts(self) -> dict[str, Any]:
        """The fields of `Accounts`, once the pass is over."""
        return {
            "dropped": dict(self.dropped + self.reader.dropped),
            "calls_dropped": dict(self._calls_dropped + self.reader.calls_dropped),
            "callable_bases": self._meter.result() if self._meter else CallableBases(),
        }


def _have_same_samples(sources: list[Source]) -> bool:
    first = set(sources[0].samples)
    return not sources[0].is_alignment and all(set(x.samples) == first for x in sources[1:])


def _ages(table: Samples | None, source: Source) -> dict[str, float]:
    """From the table, or else from the source's own record. Empty if all are the same."""
    dated = table if table and table.ages is not None else source.populations()
    if dated is None or dated.ages is None or not np.ptp(dated.ages):
        return {}
    return dict(zip(dated.ids, dated.ages.tolist()))


def _members(
    table: Samples, populations: list[str], outgroup: list[str]
) -> tuple[dict[str, list[str]], list[str]]:
    """The chosen populations' samples, and those of the outgroup, which may name populations."""
    outside = dict.fromkeys(x for name in outgroup for x in table.members().get(name, [name]))
    chosen = table.members(populations)
    members = {name: [x for x in found if x not in outside] for name, found in chosen.items()}
    members = {name: found for name, found in members.items() if found}
    if not members or (populations and len(members) < len(chosen)):
        cause = f"population {listing(chosen.keys() - members.keys())} is the outgroup."
        raise InputError(cause, "Choose other --populations.")
    return members, list(outside)
