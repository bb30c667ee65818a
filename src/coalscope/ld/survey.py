"""One pass over the genotypes: choose the sites, and scan each chromosome."""

import itertools as it
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.errors import InputError
from coalscope.genome import GeneticMap, Intervals, Region, chromosome_key
from coalscope.io import trees
from coalscope.io.sites import SiteReader, Sites
from coalscope.io.vcf import VcfReader
from coalscope.ld import calls
from coalscope.ld.estimators import Block, Layout, Scanner

log = logging.getLogger(__name__)

_GLANCE = 3000  # sites read with every sample in a file, to look for a frequency filter
_FINGERPRINT = 1000  # positions kept from each end of a chromosome, to notice the same data twice


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Which sites count, and where they lie."""

    genetic_map: GeneticMap
    region: Region | None
    keep: Intervals | None
    mask: Intervals | None


@dataclass
class _Stretch:
    """A chromosome's sites so far."""

    key: str
    label: str  # the key, with a number added for a replicate
    source: str
    scanner: Scanner
    head: np.ndarray
    tail: np.ndarray


def _open(source: Any, samples: Sequence[str] | None, region: Region | None) -> SiteReader:
    return (trees.TreeReader if trees.is_trees(source) else VcfReader)(source, samples, region)


class Survey:
    """The blocks of every chromosome seen so far."""

    def __init__(self, members: dict[str, list[str]], layout: Layout, choice: Choice) -> None:
        self.members, self.layout, self.choice = members, layout, choice
        self.blocks: dict[tuple[str, int], Block] = {}
        self.dropped: Counter[str] = Counter()
        self.ploidies: tuple[int, ...] = ()  # of each population's units
        self.calls = np.zeros((len(members), 2))  # haploid and diploid
        self.carriers = np.zeros(calls.MOST_CARRIERS + 1, int)
        self.matches = np.zeros((len(members), 2), int)
        self.file_is_filtered = False
        self._ends: dict[str, list[tuple[str, np.ndarray]]] = {}  # by chromosome
        self._open: _Stretch | None = None

    def run(self, sources: Sequence[Any]) -> None:
        for i, source in enumerate(sources):
            reader = _open(source, [*it.chain(*self.members.values())], self.choice.region)
            log.debug("Reading %s.", reader.name)
            columns = np.split(reader.columns, np.cumsum([*map(len, self.members.values())])[:-1])
            for _, batches in it.groupby(reader, lambda sites: sites.chromosome):
                self._scan(reader.name, batches, columns)
            self.dropped += reader.dropped
            if i == 0 and reader.has_others and reader.can_reopen:
                self.file_is_filtered = _is_filtered(source)
        self._close()
        if replicates := sum(len(ends) - 1 for ends in self._ends.values()):
            log.info(
                "Took %d more chromosomes of the same name as unlinked replicates.", replicates
            )
        if (
            self.choice.mask
            and not self.choice.mask.bounds.keys() & self._ends.keys()
            and self._ends
        ):
            log.warning("The mask names none of the data's chromosomes, so it removed nothing.")

    def _scan(self, source: str, batches: Iterator[Sites], columns: list[IntArray]) -> None:
        stretch = None
        for batch in batches:
            sites, r = self._chosen(batch)
            if not len(r):
                continue
            counts = calls.Counts.of(sites.alleles, columns)
            self._check_calls(source, sites, counts)
            stretch = stretch or self._begin(source, sites)
            stretch.scanner.add(sites, r, counts, columns)
            stretch.tail = np.concatenate([stretch.tail, sites.positions])[-_FINGERPRINT:]
            self.carriers += counts.carriers()
            homozygous = counts.genotypes[..., 1].sum(axis=0) < 0.05 * len(r)
            for a in np.flatnonzero(homozygous & (self.matches.sum(axis=1) < 2000)):
                self.matches[a] += calls.matches(r, sites.alleles[:, 2 * columns[a]])

    def _chosen(self, sites: Sites) -> tuple[Sites, FloatArray]:
        choice, key = self.choice, chromosome_key(sites.chromosome)
        wanted = np.ones(len(sites.positions), bool)

        def drop(reason: str, unwanted: np.ndarray) -> None:
            self.dropped[reason] += int((wanted & unwanted).sum())
            wanted[unwanted] = False

        if choice.keep is not None:
            drop("outside --keep", ~choice.keep.holds(key, sites.positions))
        if choice.mask is not None:
            drop("masked", choice.mask.holds(key, sites.positions))
        if not wanted.any():  # a chromosome that is left out needs no map
            return sites, np.empty(0)
        r = self._map(sites).morgans(sites.positions)
        drop("beyond the map", np.isnan(r))
        return sites.where(wanted), r[wanted]

    def _map(self, sites: Sites) -> Any:
        is_first = self._ends.keys() <= {chromosome_key(sites.chromosome)}
        return self.choice.genetic_map.of(sites.chromosome, is_first=is_first)

    def _check_calls(self, source: str, sites: Sites, counts: calls.Counts) -> None:
        """The first calls decide whether a population is haploid; the rest must agree."""
        self.calls += counts.ploidies.sum(axis=0)
        if self.layout.phased:
            self.ploidies, unfit = (1,) * len(self.members), sites.unphased
            problem = "is unphased.", "Leave out --phased."
        else:
            haploid, diploid = np.moveaxis(counts.ploidies, 2, 0)
            self.ploidies = self.ploidies or tuple(1 if x > y else 2 for x, y in self.calls)
            unfit = np.where(np.equal(self.ploidies, 2), haploid, diploid).any(axis=1)
            problem = (
                "is haploid among diploids, or diploid among haploids.",
                "Use --phased, or leave out the sex chromosomes with --keep.",
            )
        for (name, people), ploidy in zip(self.members.items(), self.ploidies):
            if len(people) * (2 if self.layout.phased else 1) < 4:
                cause = f"population {name} has {len(people)} samples, and the estimators need 4."
                raise InputError(cause, "Two diploids do, with --phased." if ploidy == 2 else "")
        if unfit.any():
            cause = f"a call at {sites.chromosome}:{sites.positions[unfit][0]:.0f} {problem[0]}"
            raise InputError(cause, problem[1], file=source)

    def _begin(self, source: str, sites: Sites) -> _Stretch:
        """Go on from the file before, if this one continues its chromosome; else start afresh."""
        key, head = chromosome_key(sites.chromosome), sites.positions[:_FINGERPRINT]
        if self._open and self._open.key == key and head[0] > self._open.tail[-1]:
            return self._open
        self._close()
        earlier = self._ends.setdefault(key, [])
        for other, known in earlier[-50:]:
            within = known[(known >= head[0]) & (known <= head[-1])]
            if np.isin(within, head).sum() > max(len(within) / 2, min(len(head), 5) - 1):
                cause = f"chromosome {sites.chromosome} has the same sites in {other}."
                raise InputError(cause, "Give each stretch of genome once.", file=source)
        label = f"{key}#{len(earlier) + 1}" if earlier else key
        scanner = Scanner(self.layout, self.ploidies, is_uniform=self._map(sites).is_uniform)
        self._open = _Stretch(key, label, source, scanner, head, head[:0])
        return self._open

    def _close(self) -> None:
        if (stretch := self._open) is not None:
            self.blocks.update({(stretch.label, i): x for i, x in stretch.scanner.finish().items()})
            self._ends[stretch.key].append((stretch.source, np.union1d(stretch.head, stretch.tail)))
            self._open = None


def _is_filtered(source: Any) -> bool:
    """A filter on a whole cohort hides among the sampling noise of a few of its members."""
    reader, carriers, seen = _open(source, None, None), np.zeros(calls.MOST_CARRIERS + 1, int), 0
    reader.batch_size = 500
    try:
        for sites in reader:
            carriers += calls.Counts.of(sites.alleles, [reader.columns]).carriers()
            if (seen := seen + len(sites.positions)) >= _GLANCE:
                break
    except InputError:  # a fault among the samples that were not chosen
        return False
    return calls.lacks_rare_alleles(carriers, len(reader.columns), 0.2)
