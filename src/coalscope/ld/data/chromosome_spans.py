"""Chromosomes put together again from the stretches that tasks have read."""

import logging
from collections.abc import Iterable, Sequence
from typing import Self

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.sites import Sites
from coalscope.genotypes.streams import out_of_order

log = logging.getLogger(__name__)

_FINGERPRINT = 1000  # positions kept from each end of a chromosome, to notice the same data twice


class Extent(msgspec.Struct, frozen=True):
    """Where some consecutive sites of one chromosome lie."""

    key: str
    source: str
    number: int  # the source's place among all
    head: bytes  # the first and the last positions, as doubles
    tail: bytes
    block: int = 0  # that of the first site

    @classmethod
    def of(cls, source: str, number: int, sites: Sites, block: int) -> Self:
        ends = sites.positions[:_FINGERPRINT], sites.positions[-_FINGERPRINT:]
        head, tail = (x.astype("<f8").tobytes() for x in ends)
        return cls(chromosome_key(sites.chromosome), source, number, head, tail, block)

    @property
    def name(self) -> str:
        """What its blocks are called, until it is known which sources hold the same chromosome."""
        return f"{self.key}\t{self.number}" if self.number else self.key

    @property
    def first(self) -> float:
        return float(np.frombuffer(self.head, "<f8")[0])

    @property
    def last(self) -> float:
        return float(np.frombuffer(self.tail, "<f8")[-1])

    def leads_to(self, other: "Extent") -> bool:
        return self.key == other.key and self.last < other.first

    def __add__(self, other: "Extent") -> "Extent":
        head, tail, size = self.head + other.head, self.tail + other.tail, 8 * _FINGERPRINT
        return Extent(self.key, other.source, other.number, head[:size], tail[-size:], self.block)


def chain(extents: Iterable[Extent]) -> tuple[list[str], dict[str, Extent]]:
    """A label for each extent's chromosome, and each label's whole extent.

    An extent that takes up where the one before it ended is on the same chromosome. Otherwise a
    name that another file has used is an unlinked replicate, labelled KEY#2 and so on.
    """
    labels: list[str] = []
    whole: dict[str, Extent] = {}
    by_key: dict[str, list[str]] = {}
    for extent in extents:
        if labels and whole[labels[-1]].leads_to(extent):
            whole[labels[-1]] += extent
            labels.append(labels[-1])
            continue
        earlier = by_key.setdefault(extent.key, [])
        if earlier and whole[earlier[-1]].number == extent.number:
            raise out_of_order(extent.key, extent.first, extent.source)
        labels.append(f"{extent.key}#{len(earlier) + 1}" if earlier else extent.key)
        earlier.append(labels[-1])
        whole[labels[-1]] = extent
    for replicates in (x for x in by_key.values() if len(x) > 1):
        _check_distinct([whole[label] for label in replicates])
    if count := len(whole) - len(by_key):
        log.info("Took %d more chromosomes of the same name as unlinked replicates.", count)
    return labels, whole


def _check_distinct(replicates: Sequence[Extent]) -> None:
    heads = [np.frombuffer(x.head, "<f8") for x in replicates]
    ends = [np.unique(np.frombuffer(x.head + x.tail, "<f8")) for x in replicates]

    def repeats(head: FloatArray, known: FloatArray) -> bool:
        within = known[known.searchsorted(head[0]) : known.searchsorted(head[-1], "right")]
        shared = np.count_nonzero(head[head.searchsorted(within)] == within)
        return bool(shared > max(len(within) / 2, min(len(head), 5) - 1))

    for i, later in enumerate(replicates):
        for j in range(max(i - 50, 0), i):
            if repeats(heads[i], ends[j]) or repeats(heads[j], ends[i]):
                cause = f"chromosome {later.key} has the same sites in {replicates[j].source}."
                raise InputError(cause, "Give each stretch of genome once.", file=later.source)
