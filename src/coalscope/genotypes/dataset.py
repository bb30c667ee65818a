"""The front half of every `stats` command that reads genotypes: which files, samples and sites."""

import itertools as it
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

from coalscope.core import parts
from coalscope.core.errors import InputError, listing
from coalscope.core.storage import FilePath
from coalscope.core.tables.reading import TableSource
from coalscope.genome.samples import Samples
from coalscope.genotypes import partitions
from coalscope.genotypes.partitions import Partition
from coalscope.genotypes.sites import SiteReader
from coalscope.genotypes.source import Source
from coalscope.genotypes.sources import SiteChoice, open_sources, sample_table

EVERYONE = "all"  # the one population, where there is no sample table


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Genotypes, with the samples and sites that are to be used."""

    sources: list[Source]
    members: dict[str, list[str]]  # by population, in order
    has_table: bool  # if not, `members` are the first source's samples
    outgroup: list[str] | None  # None if no ancestral alleles are wanted
    choice: SiteChoice
    tables: list[TableSource | None]  # the other inputs, as the user gave them

    @classmethod
    def of(
        cls,
        genotypes: Any,
        samples: TableSource | None,
        populations: list[str],
        sites: tuple[str | None, TableSource | None, TableSource | None],
        outgroup: list[str] | None = None,
    ) -> Self:
        """`sites` is the region, and the BED files to keep and to mask."""
        if not (sources := open_sources(genotypes)):
            raise InputError("give a file of genotypes or a tree sequence.")
        if len({source.is_alignment for source in sources}) > 1:
            raise InputError("alignments and genotypes are mixed.", "Count each kind on its own.")
        if (table := sample_table(sources, samples)) is not None:
            members, outside = _members(table, populations, outgroup or [])
            outgroup = outgroup and outside
        elif populations:
            cause = "--populations needs --samples, the table of each sample's population."
            raise InputError(cause)
        else:
            members = {EVERYONE: [x for x in sources[0].samples if x not in (outgroup or ())]}
        return cls(
            sources=sources,
            members=members,
            has_table=table is not None,
            outgroup=outgroup,
            choice=SiteChoice.read(*sites),
            tables=[samples, *sites[1:]],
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
        options = {"populations": list(self.members), **options}
        return parts.Run(function, inputs, options, part=part, checkpoints=checkpoints)

    def plan(self, parts: int) -> list[Partition]:
        """With several partitions to each part, sources of any sizes are shared about equally."""
        each = 4 if parts > 1 and len(self.sources) > 1 else 1
        return partitions.plan(self.sources, self.choice.region, each * parts)

    def open(self, partition: Partition) -> SiteReader:
        """Without a table, each source gives all its own samples."""
        return partition.open(self.samples if self.has_table else None, self.outgroup)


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
