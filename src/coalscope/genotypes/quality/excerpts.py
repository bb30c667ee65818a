"""The sites that the quality check reads: all of a small input, or runs throughout a large one."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from coalscope.core.arrays import IntArray
from coalscope.genotypes import partitions
from coalscope.genotypes.sites import SiteReader, Sites
from coalscope.genotypes.source import Source
from coalscope.genotypes.sources import SiteChoice

Members = Mapping[str, Sequence[str]]
Read = Callable[[partitions.Partition], tuple[SiteReader, Iterable[Sites]]]

_MOST_CALLS, _MOST_RECORDS, _FEWEST_RECORDS = 16_000_000, 300_000, 16_000
_PLACES = 128


@dataclass(frozen=True)
class Excerpt:
    """Batches of sites in the sources' order, after --region, --keep and --mask. None is empty."""

    batches: Sequence[Sites]
    columns: Sequence[IntArray]  # for each batch: the members' places, in order, among its samples
    source_numbers: Sequence[int]  # for each batch
    is_whole: bool
    dropped: Counter[str]  # records, by reason
    # What `Dosages.of` has made of it, by the members. A changed copy starts with none.
    dosages: dict[str, Any] = field(default_factory=dict, init=False, repr=False, compare=False)


def read_excerpt(
    sources: Sequence[Source],
    members: Members,
    choice: SiteChoice,
    *,
    depths: bool = False,
    most_records: int = _MOST_RECORDS,
    read: Read | None = None,
) -> Excerpt:
    """Read the excerpt. It depends only on these arguments, so every part of a run gets the same.

    `read` gives a partition's reader and its batches, for a caller that wants to keep them.
    """
    chosen = places_of_excerpt(sources, choice, sum(map(len, members.values())), most_records)
    return _read(chosen, members, choice, depths, read)


def places_of_excerpt(
    sources: Sequence[Source], choice: SiteChoice, people: int, most_records: int = _MOST_RECORDS
) -> list[partitions.Partition]:
    records = min(max(_MOST_CALLS // people, _FEWEST_RECORDS), most_records)
    return partitions.spread(sources, choice.region, records=records, places=_PLACES)


def every_partition(
    sources: Sequence[Source], members: Members, choice: SiteChoice
) -> Iterator[Excerpt]:
    """All the sites, some at a time."""
    found = (_read([x], members, choice) for x in partitions.plan(sources, choice.region))
    return (x for x in found if x.batches)


def _read(
    chosen: Sequence[partitions.Partition],
    members: Members,
    choice: SiteChoice,
    depths: bool = False,
    read: Read | None = None,
) -> Excerpt:
    samples = [x for found in members.values() for x in found]

    def stream(partition: partitions.Partition) -> tuple[SiteReader, Iterable[Sites]]:
        return (reader := partition.open(samples, depths=depths)), reader

    batches, columns, numbers, dropped = [], [], [], Counter[str]()
    for partition in chosen:
        reader, found = (read or stream)(partition)
        for sites in (choice.among(batch, dropped) for batch in found):
            if len(sites.positions):
                batches.append(sites)
                columns.append(reader.columns)
                numbers.append(partition.number)
        dropped += reader.dropped
    return Excerpt(batches, columns, numbers, all(x.is_whole for x in chosen), dropped)
