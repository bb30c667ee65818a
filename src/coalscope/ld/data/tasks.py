"""The tasks of `ld stats`: each reads a piece of the genotypes, and sums it by block."""

import itertools as it
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genome.maps import GeneticMap
from coalscope.genotypes.counts import Counts
from coalscope.genotypes.partitions import Partition
from coalscope.genotypes.quality import calls, kinship
from coalscope.genotypes.quality.frequency_filters import glance
from coalscope.genotypes.sites import SiteReader, Sites, bundled
from coalscope.genotypes.sources import SiteChoice
from coalscope.ld.data.block_sums import FLAT, MIXED_PLOIDY, UNMAPPED, Tally
from coalscope.ld.data.chromosome_spans import Extent
from coalscope.ld.data.layout import Layout, Placed

_PARTNER_BATCH = 128  # sites read at a time beyond a piece's end
_SLACK = 1e-14  # under a uniform rate many pairs lie exactly on an edge: rounding must not decide
_MATCHES, _FEWEST_SITES, _MOST_SITES = 2000, 3000, 500_000  # when the search for matches ends


class Task(NamedTuple):
    """Pieces to sum; or with `is_glance`, in which to look at how the calls were made."""

    pieces: range
    is_glance: bool = False
    where: str = ""  # tells it from a task of another plan


@dataclass(frozen=True, kw_only=True)
class Survey:
    members: dict[str, list[str]]
    layout: Layout
    choice: SiteChoice
    genetic_map: GeneticMap
    pieces: Sequence[Partition]
    glanced: Sequence[Partition]  # the same, but cut as for a run without parts

    def tasks(self) -> list[Task]:
        """A single task glances as it sums, and so reads nothing twice."""
        every = range(len(self.pieces))
        if len(every) == 1:
            return [Task(every)]
        each = [Task(range(i, i + 1), where=repr(self.pieces[i])) for i in every]
        return [Task(every, is_glance=True), *each]

    def __call__(self, task: Task) -> Tally:
        walk = _Walk(self)
        if task.is_glance:
            walk.glance()
        else:
            walk.sum(task.pieces)
        return walk.result()


class _Chosen(NamedTuple):
    """The sites of a batch that are to be used."""

    sites: Sites
    r: FloatArray
    slack: float
    stretch: int = 0


def _placed(batches: Sequence[_Chosen]) -> Placed:
    sites, r, slack, stretch = zip(*batches)
    counts = [*map(len, r)]
    return Placed(
        stretch=np.repeat(stretch, counts),
        positions=np.concatenate([x.positions for x in sites]),
        r=np.concatenate(r),
        slack=np.repeat(slack, counts),
        alleles=np.concatenate([x.alleles for x in sites]),
    )


class _Walk:
    """The state of one task."""

    def __init__(self, survey: Survey) -> None:
        from coalscope.ld.data.scanner import Scanner

        self._survey, self._layout = survey, survey.layout
        self._tally = Tally.empty(survey.members, self._layout.no_blocks())
        self._dropped = Counter[str]()
        self._ploidies = np.full(len(survey.members), 1 if self._layout.phased else 2)
        self._scanner = Scanner(self._layout)
        self._extents: list[Extent] = []  # of the stretches that the scanner has been given
        self._is_open = False  # whether the last of those may go on
        self._place: tuple[str, float] = ("", 0)  # of the last site read, chosen or not
        self._glanced, self._is_glancing = 0, False
        self._is_filtered: bool | None = None  # until the first source has been looked at

    def result(self) -> Tally:
        blocks, arrays = self._scanner.finish()
        counts = Counter(stretch for stretch, _ in blocks)
        return replace(
            self._tally,
            stretches=list(zip(self._extents, counts.values())),
            blocks=[key for _, key in blocks],
            arrays=arrays,
            dropped=dict(+self._dropped),
            file_is_filtered=bool(self._is_filtered),
        )

    def sum(self, numbers: range) -> None:
        pieces = self._survey.pieces
        self._is_glancing = len(numbers) == len(pieces)
        for piece in pieces[numbers.start : numbers.stop]:
            reader, columns = self._open(piece)
            own = self._own(reader, piece.number)
            for batches in bundled(own, reader.batch_size // 2, lambda x: len(x.r)):
                self._add(batches, columns, reader.name)
            self._dropped += reader.dropped
        if self._is_open:
            self._add_partners(pieces[numbers.stop :])

    def glance(self) -> None:
        self._is_glancing = True
        for reader, columns in map(self._open, self._survey.glanced):
            for sites in reader:
                self._match(self._chosen(sites, Counter()), columns)
                if not self._is_glancing:
                    return

    def _open(self, piece: Partition) -> tuple[SiteReader, list[IntArray]]:
        """A reader, and each population's samples in its batches."""
        members = self._survey.members.values()
        reader = piece.open([*it.chain(*members)])
        if self._is_glancing and self._is_filtered is None:
            cohort = glance(piece.source, at_calls=reader.has_others)
            self._is_filtered = bool(cohort and cohort.is_filtered)
        return reader, np.split(reader.columns, np.cumsum([*map(len, members)])[:-1])

    def _own(self, reader: SiteReader, source: int) -> Iterator[_Chosen]:
        """The sites to sum, once their stretch is noted."""
        for sites in reader:
            self._is_open &= self._follows(sites)
            if len((chosen := self._chosen(sites, self._dropped)).r):
                extent = Extent.of(reader.name, source, chosen.sites)
                self._extents.append(self._extents.pop() + extent if self._is_open else extent)
                self._is_open = True
                yield chosen._replace(stretch=len(self._extents) - 1)

    def _follows(self, sites: Sites) -> bool:
        """Whether these sites go on from the last, even if from another file."""
        (before, last), key = self._place, chromosome_key(sites.chromosome)
        self._place = key, sites.positions[-1]
        return key == before and bool(sites.positions[0] > last)

    def _chosen(self, sites: Sites, dropped: Counter[str]) -> _Chosen:
        choice, key = self._survey.choice, chromosome_key(sites.chromosome)
        if choice.mask and key in choice.mask.bounds:
            self._tally.masked.add(key)
        sites = choice.among(sites, dropped)
        if not len(sites.positions):  # a chromosome that is left out needs no map
            return _Chosen(sites, np.empty(0), 0)
        self._tally.mapped.add(key)
        if not self._survey.genetic_map.has(sites.chromosome):
            dropped[UNMAPPED] += len(sites.positions)
            return _Chosen(sites, np.empty(0), 0)
        own = self._survey.genetic_map.of(sites.chromosome, is_first=len(self._tally.mapped) == 1)
        r = own.morgans(sites.positions)
        if math.isnan(r[0] + r[-1]):
            dropped["beyond the map"] += int((beyond := np.isnan(r)).sum())
            sites, r = sites.where(~beyond), r[~beyond]
        if not own.is_uniform and (flat := own.in_gap(sites.positions)).any():
            dropped[FLAT] += int(flat.sum())
            sites, r = sites.where(~flat), r[~flat]
        return _Chosen(sites, r, _SLACK * own.is_uniform)

    def _add(self, batches: list[_Chosen], columns: list[IntArray], source: str) -> None:
        sites = _placed(batches)
        counts = Counts.of(sites.alleles, columns)
        self._check_calls(batches, counts, source)
        self._scanner.add(sites, counts, self._units(columns), self._ploidies)
        self._tally.carriers[:] += counts.carriers()
        members = self._survey.members
        self._tally.kinship[:] += kinship.sums(members, columns, sites.positions, sites.alleles)
        for batch in it.takewhile(lambda _: self._is_glancing, batches):
            self._match(batch, columns)

    def _add_partners(self, later: Sequence[Partition]) -> None:
        """Read on past the task's end, for as long as sites can pair with its own."""
        region, stretch = self._survey.choice.region, len(self._extents) - 1
        own = self._survey.genetic_map.of(self._place[0], is_first=True)
        for reader, columns in (self._open(replace(piece, region=None)) for piece in later):
            reader.batch_size = min(reader.batch_size, _PARTNER_BATCH)
            for sites in reader:
                if not self._follows(sites):
                    return
                at, last = sites.positions, sites.positions[-1:]
                inside = sites.where(region.holds(sites.chromosome, at)) if region else sites
                if len((chosen := self._chosen(inside, Counter())).r):
                    placed = _placed([chosen._replace(stretch=stretch)])
                    counts = Counts.of(placed.alleles, columns)
                    self._scanner.add_partners(placed, counts, self._units(columns))
                is_past = region is not None and last[0] > region.last
                if is_past or not self._scanner.reaches(own.morgans(last)[0]):
                    return

    def _units(self, columns: Sequence[IntArray]) -> IntArray:
        """Each unit's two columns of alleles, which for a haplotype are the same."""
        if self._layout.phased:
            return (2 * np.concatenate(columns)[:, None] + [0, 0, 1, 1]).reshape(-1, 2)
        return np.concatenate(
            [2 * x[:, None] + [0, c - 1] for x, c in zip(columns, self._ploidies)]
        )

    def _match(self, batch: _Chosen, columns: Sequence[IntArray]) -> None:
        if not len(r := batch.r):
            return
        alleles, found = batch.sites.alleles, self._tally.matches
        heterozygous = np.count_nonzero(alleles[:, ::2] + alleles[:, 1::2] == 1, axis=0)
        homozygous = np.array([heterozygous[x].sum() for x in columns]) < 0.05 * len(r)
        wanting = np.flatnonzero(homozygous & (found.sum(axis=1) < _MATCHES))
        for a in wanting.tolist():
            found[a] += calls.matches(r, alleles[:, 2 * columns[a]])
        self._glanced += len(r)
        self._is_glancing = self._glanced < (_MOST_SITES if len(wanting) else _FEWEST_SITES)

    def _check_calls(self, batches: list[_Chosen], counts: Counts, source: str) -> None:
        """A population's first calls decide whether it is haploid; the rest must agree."""
        seen = self._tally.calls
        is_new = ~seen.any(axis=1)
        seen += counts.ploidies.sum(axis=0).astype(np.int64)
        if self._layout.phased:
            unfit = np.concatenate([x.sites.unphased for x in batches])
            problem = "is unphased.", "Leave out --phased."
        else:
            self._ploidies[is_new & (seen[:, 0] > seen[:, 1])] = 1
            haploid, diploid = counts.ploidies.transpose(2, 0, 1)
            unfit = np.where(self._ploidies == 2, haploid, diploid).any(axis=1)
            problem = MIXED_PLOIDY
        if unfit.any():
            places = [f"{x.sites.chromosome}:{at:.0f}" for x in batches for at in x.sites.positions]
            cause = f"a call at {places[unfit.argmax()]} {problem[0]}"
            raise InputError(cause, problem[1], file=source)
