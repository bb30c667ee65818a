"""The tasks of `ld stats`: each reads a piece of the genotypes, and sums it by block."""

import itertools as it
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.errors import InputError
from coalscope.genome import GeneticMap, chromosome_key
from coalscope.io.counts import Counts
from coalscope.io.genotypes import SiteChoice, glance
from coalscope.io.pieces import Extent, Piece
from coalscope.io.sites import Sites
from coalscope.ld import calls
from coalscope.ld.estimators import Layout, Scanner, recipe
from coalscope.ld.tallies import MIXED_PLOIDY, Stretch, Tally

log = logging.getLogger(__name__)

_PARTNER_BATCH = 128  # sites read at a time beyond a piece's end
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
    pieces: Sequence[Piece]
    glanced: Sequence[Piece]  # the same, but cut as for a run without parts

    def tasks(self, *, in_one: bool) -> list[Task]:
        """A single task glances as it sums, and so reads nothing twice."""
        every = range(len(self.pieces))
        if in_one or len(every) == 1:
            return [Task(every)]
        each = [Task(range(i, i + 1), where=repr(self.pieces[i])) for i in every]
        return [Task(every, is_glance=True), *each]

    def __call__(self, task: Task) -> Tally:
        walk = _Walk(self)
        if task.is_glance:
            walk.glance()
            return replace(Tally.empty(len(self.members)), **walk.impressions())
        walk.sum(task.pieces, glancing=len(task.pieces) == len(self.pieces))
        return replace(walk.tally, dropped=dict(walk.dropped), **walk.impressions())


class _Batch(NamedTuple):
    piece: Piece
    source: str
    sites: Sites
    columns: list[IntArray]  # each population's samples


class _Walk:
    """The state of one task."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._layout = survey, survey.layout
        self.tally, self.dropped = Tally.empty(len(survey.members)), Counter[str]()
        self._ploidies = np.full(len(survey.members), 1 if self._layout.phased else 2)
        self._scanner = Scanner(self._layout)
        self._open: Extent | None = None  # what the scanner has been given
        self._place: tuple[str, float] = ("", 0)  # of the last site read, chosen or not
        self._matches, self._glanced = np.zeros((len(survey.members), 2), int), 0
        self._is_glancing = self._is_filtered = False

    def impressions(self) -> dict[str, Any]:
        return {"matches": self._matches, "file_is_filtered": self._is_filtered}

    def sum(self, pieces: range, *, glancing: bool) -> None:
        self._is_glancing = glancing
        for batch in self._batches([self._survey.pieces[i] for i in pieces], self.dropped):
            if not self._follows(batch.sites):
                self._close()
            sites, r = self._chosen(batch.sites, self.dropped)
            if len(r):
                self._add(batch._replace(sites=sites), r)
        self._is_glancing = False
        if self._open:
            self._add_partners(self._survey.pieces[pieces.stop :])
        self._close()

    def glance(self) -> None:
        self._is_glancing = True
        for batch in self._batches(self._survey.glanced, Counter()):
            sites, r = self._chosen(batch.sites, Counter())
            if len(r):
                self._match(batch._replace(sites=sites), r, Counts.of(sites.alleles, batch.columns))
            if not self._is_glancing:
                return

    def _batches(
        self, pieces: Sequence[Piece], dropped: Counter[str], size: int | None = None
    ) -> Iterator[_Batch]:
        members = self._survey.members.values()
        for piece in pieces:
            reader = piece.open([*it.chain(*members)])
            reader.batch_size = min(size or reader.batch_size, reader.batch_size)
            if self._is_glancing and piece is pieces[0] and reader.has_others:
                cohort = glance(piece.located()) if reader.can_reopen else None
                self._is_filtered = bool(cohort and cohort.is_filtered)
            columns = np.split(reader.columns, np.cumsum([*map(len, members)])[:-1])
            yield from (_Batch(piece, reader.name, sites, columns) for sites in reader)
            dropped += reader.dropped

    def _follows(self, sites: Sites) -> bool:
        """Whether these sites go on from the last, even if from another file."""
        (before, last), key = self._place, chromosome_key(sites.chromosome)
        self._place = key, sites.positions[-1]
        return key == before and sites.positions[0] > last

    def _chosen(self, sites: Sites, dropped: Counter[str]) -> tuple[Sites, FloatArray]:
        choice, key = self._survey.choice, chromosome_key(sites.chromosome)
        if choice.mask and key in choice.mask.bounds:
            self.tally.masked.add(key)
        wanted = choice.wanted(sites, dropped)
        if not wanted.any():  # a chromosome that is left out needs no map
            return sites, np.empty(0)
        self.tally.mapped.add(key)
        own = self._survey.genetic_map.of(sites.chromosome, is_first=len(self.tally.mapped) == 1)
        r = own.morgans(sites.positions)
        dropped["beyond the map"] += int(np.isnan(r[wanted]).sum())
        wanted &= ~np.isnan(r)
        return sites.where(wanted), r[wanted]

    def _add(self, batch: _Batch, r: FloatArray) -> None:
        sites, counts = batch.sites, Counts.of(batch.sites.alleles, batch.columns)
        self._check_calls(batch, counts)
        extent = Extent.of(batch.source, batch.piece.number, sites)
        if self._open:
            self._open += extent
        else:
            own = self._survey.genetic_map.of(sites.chromosome, is_first=True)
            self._scanner.begin(is_uniform=own.is_uniform)
            self._open = extent
        self._scanner.add(sites, r, counts, self._units(batch.columns))
        self.tally.carriers[:] += counts.carriers()
        if self._is_glancing:
            self._match(batch, r, counts)

    def _add_partners(self, later: Sequence[Piece]) -> None:
        """Read on past the task's end, for as long as sites can pair with its own."""
        region = self._survey.choice.region
        own = self._survey.genetic_map.of(self._place[0], is_first=True)
        unbounded = [replace(piece, region=None) for piece in later]
        for batch in self._batches(unbounded, Counter(), _PARTNER_BATCH):
            if not self._follows(sites := batch.sites):
                return
            inside = (
                sites.where(region.holds(sites.chromosome, sites.positions)) if region else sites
            )
            chosen, r = self._chosen(inside, Counter())
            if len(r):
                counts = Counts.of(chosen.alleles, batch.columns)
                self._scanner.add_partners(chosen, r, counts, self._units(batch.columns))
            is_past = region is not None and sites.positions[-1] > region.last
            if is_past or not self._scanner.reaches(own.morgans(sites.positions[-1:])[0]):
                return

    def _close(self) -> None:
        if self._open:
            blocks = self._scanner.finish()
            names = next(iter(blocks.values()))
            arrays = {name: np.array([x[name] for x in blocks.values()]) for name in names}
            terms = arrays.pop("terms")
            arrays["pairs"] = terms[:, :, 0].astype(np.int64)
            arrays["sums"] = terms @ recipe(tuple(self._ploidies.tolist()))[1]
            self.tally.stretches.append(Stretch(self._open, list(blocks), arrays))
            self._open = None

    def _units(self, columns: Sequence[IntArray]) -> IntArray:
        """Each unit's two columns of alleles, which for a haplotype are the same."""
        if self._layout.phased:
            return (2 * np.concatenate(columns)[:, None] + [0, 0, 1, 1]).reshape(-1, 2)
        return np.concatenate(
            [2 * x[:, None] + [0, c - 1] for x, c in zip(columns, self._ploidies)]
        )

    def _match(self, batch: _Batch, r: FloatArray, counts: Counts) -> None:
        homozygous = counts.genotypes[..., 1].sum(axis=0) < 0.05 * len(r)
        wanting = np.flatnonzero(homozygous & (self._matches.sum(axis=1) < _MATCHES))
        for a in wanting:
            self._matches[a] += calls.matches(r, batch.sites.alleles[:, 2 * batch.columns[a]])
        self._glanced += len(r)
        self._is_glancing = self._glanced < (_MOST_SITES if len(wanting) else _FEWEST_SITES)

    def _check_calls(self, batch: _Batch, counts: Counts) -> None:
        """A population's first calls decide whether it is haploid; the rest must agree."""
        sites, seen = batch.sites, self.tally.calls
        is_new = ~seen.any(axis=1)
        seen += counts.ploidies.sum(axis=0).astype(np.int64)
        if self._layout.phased:
            unfit, problem = sites.unphased, ("is unphased.", "Leave out --phased.")
        else:
            self._ploidies[is_new & (seen[:, 0] > seen[:, 1])] = 1
            haploid, diploid = counts.ploidies.transpose(2, 0, 1)
            unfit = np.where(self._ploidies == 2, haploid, diploid).any(axis=1)
            problem = MIXED_PLOIDY
        for (name, people), ploidy in zip(self._survey.members.items(), self._ploidies):
            if len(people) * (2 if self._layout.phased else 1) < 4:
                cause = f"population {name} has {len(people)} samples, and the estimators need 4."
                raise InputError(cause, "Two diploids do, with --phased." if ploidy == 2 else "")
        if unfit.any():
            cause = f"a call at {sites.chromosome}:{sites.positions[unfit][0]:.0f} {problem[0]}"
            raise InputError(cause, problem[1], file=batch.source)
