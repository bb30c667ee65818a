"""The stats file of `ibd`: a table of segments, and how files of them are merged."""

import logging
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from coalscope.core import frames, parts
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.core.provenance import Provenance
from coalscope.core.text import aligned
from coalscope.genome.chromosomes import chromosome_key
from coalscope.ibd.calling import searched as own
from coalscope.ibd.data import positions, repeats, tasks
from coalscope.ibd.data.segments import Calls

log = logging.getLogger(__name__)

_CLEARLY_INBRED = 0.2  # an F beyond what the mating of neighbours usually gives


def mixed_callers() -> InputError:
    cause = "coalscope called the segments of some of these files, and not of others."
    return InputError(cause, "Use one caller for the whole genome.")


class Unfinished(msgspec.Struct, frozen=True, kw_only=True):
    """What a part keeps for the steps that need the whole run."""

    by_population: set[bool]
    by_map: bool
    map_ends: list[positions.MapEnds]


class Stats(parts.Mergeable, frames.Tabular, frozen=True, kw_only=True):
    """The sample table, and one row for each segment. Those too long to fit reveal relatives.

    Attributes:
        ids: The samples' names.
        coordinates: Each sample's location, in km or, if `geographic`, in degrees.
        ages: Each sample's age before the present, if the table gave ages.
        chromosomes_cm: The length of each chromosome that was searched.
        length_edges_cm: The bins of length that are fitted.
        ends: Each segment's two samples, as indices into `ids`.
        length_cm: Each segment's length.
        dropped: The number of segments that were left out, by reason.

    Examples:
        >>> found = api.load("ibd.npz")
        >>> len(found.to_frame()) == len(found.length_cm)
        True
    """

    method: ClassVar[str] = "ibd"

    ids: list[str]
    populations: list[str] | None
    coordinates: np.ndarray  # [sample, 2]
    geographic: bool
    ploidy: int
    chromosomes_cm: dict[str, float]
    length_edges_cm: np.ndarray
    # Where segments name populations, each end is the population's first sample, and all its
    # samples stand at its centre.
    by_population: bool
    ends: np.ndarray  # [segment, 2], as rows of the sample table
    chromosome: np.ndarray  # index into `chromosomes_cm`, or -1 where the file gave none
    length_cm: np.ndarray
    start_cm: np.ndarray  # NaN where the file gave no position
    masks: np.ndarray  # [mask, (chromosome, from cM, to cM)]
    dropped: dict[str, int]
    provenance: Provenance
    # `length_edges_cm` start later where the shortest segment shows a caller's threshold.
    asked_edges_cm: np.ndarray
    shortest_cm: float | None = None  # not yet known in a part
    # Only in a part, whose masks are still [mask, (chromosome, from, to, from cM, to cM)].
    unfinished: Unfinished | None = None
    span_bp: np.ndarray | None = None
    ages: np.ndarray | None = None  # [sample], before the present
    ages_in_years: bool = False  # or else in generations
    formats: list[str] = msgspec.field(default_factory=list)  # of other callers' files
    # Only where coalscope called the segments: one for each of `chromosomes_cm`.
    searched: list[own.Stretch] = msgspec.field(default_factory=list)
    samples_left_out: dict[str, str] = msgspec.field(default_factory=dict)
    sites_left_out: dict[str, int] = msgspec.field(default_factory=dict)
    warnings: list[str] = msgspec.field(default_factory=list)  # of the quality check
    inbreeding: float = 0.0  # the samples' F

    @property
    def is_inbred(self) -> bool:
        return self.inbreeding > _CLEARLY_INBRED

    @property
    def lengths_cm(self) -> FloatArray:
        return np.array(list(self.chromosomes_cm.values()))

    def ages_in_generations(self, generation_time: float | None) -> FloatArray | None:
        """None where the samples have no ages, or one age in years that cannot be converted."""
        if self.ages is None or not self.ages_in_years:
            return self.ages
        if generation_time is None and np.ptp(self.ages):
            raise InputError("the samples' ages are in years.", "Give --generation-time YEARS.")
        return None if generation_time is None else self.ages / generation_time

    def dated(self, generation_time: float | None) -> Self:
        """With ages in generations, if there is a generation time."""
        if generation_time is None:
            return self
        return replace(self, ages=self.ages_in_generations(generation_time), ages_in_years=False)

    def settings(self) -> dict[str, Any]:
        return {
            "samples": (self.ids, self.populations),
            "ages of samples": (
                None if self.ages is None else self.ages.tolist(),
                self.ages_in_years,
            ),
            "ploidies": self.ploidy,
            "length bins": self.asked_edges_cm,
            "kinds of coordinates": self.geographic,
        }

    def spans(self) -> list[parts.Span]:
        """In cM. Segments without a chromosome could be anywhere."""
        if (self.chromosome < 0).any():
            return [*map(parts.Span, self.chromosomes_cm)]
        if self.searched:  # in bases
            return [parts.Span(chromosome_key(x.chromosome), *x.span_bp) for x in self.searched]
        spans, stops = [], self.start_cm + self.length_cm
        by_chromosome = self._calls().rows_by_chromosome(len(self.chromosomes_cm))
        for key, rows in zip(self.chromosomes_cm, by_chromosome):
            if len(rows):
                ends = float(self.start_cm[rows].min()), float(stops[rows].max())
                spans.append(parts.Span(key) if np.isnan(ends[0]) else parts.Span(key, *ends))
        return spans

    @classmethod
    def joined(cls, runs: Sequence[Self], record: Provenance) -> Self:
        if not all(np.array_equal(run.coordinates, runs[0].coordinates) for run in runs):
            raise InputError("the samples' locations differ between these files.")
        if any(run.searched for run in runs):
            return cls._of_own_calls(runs, record)
        first, genome = runs[0], dict[str, float]()
        for run in runs:
            if run.by_population != first.by_population:
                raise InputError("some segments are by sample, and others by population.")
            for key, length in run.chromosomes_cm.items():
                if genome.setdefault(key, length) != length:
                    raise InputError(f"the length of chromosome {key} differs between these files.")
        index = {key: i for i, key in enumerate(genome)}
        numbers = [np.array([*map(index.get, x.chromosomes_cm), -1], np.int32) for x in runs]
        dropped = parts.all_dropped(run.dropped for run in runs)
        arrays = _all_segments(runs)
        shortest = min(run.shortest_cm for run in runs if run.shortest_cm)
        count = len(arrays["ends"]) + dropped.get("masked", 0) + dropped.get("listed twice", 0)
        return replace(
            first,
            **arrays,
            chromosomes_cm=genome,
            chromosome=np.concatenate([new[x.chromosome] for x, new in zip(runs, numbers)]),
            masks=_joined_masks(runs, numbers, list(genome)),
            length_edges_cm=_from_threshold(first.asked_edges_cm, shortest, count),
            shortest_cm=float(shortest),
            formats=sorted({name for run in runs for name in run.formats}),
            dropped=dropped,
            provenance=record,
        )

    @classmethod
    def gathered(cls, parts: Sequence[Self], record: Provenance) -> Self:
        if not parts[0].unfinished:
            return cls._of_own_calls(parts, record)
        found = [
            tasks.Found(x._calls()._asdict(), x.unfinished.by_population, x.dropped, x.formats)
            for x in parts
            if x.unfinished
        ]
        return replace(parts[0], provenance=record).holding(tasks.total(found)).finished()

    @classmethod
    def _of_own_calls(cls, runs: Sequence[Self], record: Provenance) -> Self:
        if any(len(x.searched) != len(x.chromosomes_cm) for x in runs):
            raise mixed_callers()
        before = np.cumsum([0, *(len(x.searched) for x in runs)], dtype=np.int32)
        stretches = [y for x in runs for y in x.searched]
        arrays = _all_segments(runs)
        return replace(
            runs[0],
            **arrays,
            searched=stretches,
            chromosome=np.concatenate([x.chromosome + n for x, n in zip(runs, before)]),
            dropped=parts.all_dropped(x.dropped for x in runs),
            sites_left_out=parts.all_dropped(x.sites_left_out for x in runs),
            warnings=[*dict.fromkeys(y for x in runs for y in x.warnings)],
            provenance=record,
        ).supported()

    def supported(self) -> Self:
        """Of coalscope's own calls, those from the shortest length that the data support."""
        edges, rows = self.asked_edges_cm, self._calls().rows_by_chromosome(len(self.searched))
        lengths = [self.length_cm[x] for x in rows]
        shortest = own.supported_length(self.searched, lengths, len(self.ids), edges[0])
        if shortest > 0.8 * edges[-1]:
            cause = f"these genotypes are too sparse for segments under {shortest:g} cM."
            remedy = "Use more SNPs, leave out the samples with most missing calls, or give"
            raise InputError(cause, f"{remedy} --lengths-cm {shortest:g}:{2 * shortest:g}.")
        serves = np.array([x.shortest_cm <= shortest for x in self.searched])
        stretches = [x.starting_at(shortest) for x in self.searched if x.shortest_cm <= shortest]
        kept = serves[self.chromosome] & (self.length_cm >= shortest)
        too_long = {"too long to fit": int((self.length_cm[kept] >= edges[-1]).sum())}
        return replace(
            self,
            searched=stretches,
            chromosomes_cm=own.lengths_by_name(stretches),
            length_edges_cm=np.append(shortest, edges[edges > shortest + 1e-9]),
            shortest_cm=shortest,
            ends=self.ends[kept],
            chromosome=(np.cumsum(serves, dtype=np.int32) - 1)[self.chromosome[kept]],
            length_cm=self.length_cm[kept],
            start_cm=self.start_cm[kept],
            dropped=parts.all_dropped([self.dropped | too_long]),
        )

    def _calls(self) -> Calls:
        span_bp = np.empty((0, 2)) if self.span_bp is None else self.span_bp
        return Calls(self.ends, self.chromosome, self.length_cm, span_bp, self.start_cm)

    def holding(self, found: tasks.Found) -> Self:
        """The part that keeps these segments."""
        assert self.unfinished is not None
        rest = replace(self.unfinished, by_population=found.by_population)
        dropped = parts.all_dropped([found.dropped])
        return replace(self, **found.calls, dropped=dropped, formats=found.formats, unfinished=rest)

    def finished(self) -> Self:
        """The stats of a whole run, from all its segments."""
        assert self.unfinished is not None
        calls, edges = self._calls(), self.length_edges_cm
        if not (calls.length_cm < edges[-1]).any():
            cause = f"no segment between two samples is {edges[0]:g} to {edges[-1]:g} cM long."
            raise InputError(cause, "Check that lengths are in cM, or change --lengths-cm.")
        shortest, repeated = float(calls.length_cm.min()), repeats.listed_twice(calls)
        start_cm, masks, masked = positions.locate(
            calls, self.chromosomes_cm, self.masks, self.unfinished.by_map, self.unfinished.map_ends
        )
        if not (kept := ~(masked | repeated)).any():
            remedy = "It lists the regions to leave out; what lies beyond the map goes too."
            raise InputError("every segment meets the mask.", remedy)
        dropped = {
            "listed twice": int(repeated.sum()),
            "masked": int(masked[~repeated].sum()),
            "too long to fit": int((kept & (calls.length_cm >= edges[-1])).sum()),
        }
        by_population = True in self.unfinished.by_population
        return replace(
            self,
            coordinates=_centres(self) if by_population else self.coordinates,
            ages=_mean_ages(self) if by_population else self.ages,
            length_edges_cm=_from_threshold(edges, shortest, len(kept)),
            by_population=by_population,
            ends=calls.ends.compress(kept, axis=0),
            chromosome=calls.chromosome[kept],
            length_cm=calls.length_cm[kept],
            start_cm=start_cm[kept],
            masks=masks,
            dropped=parts.all_dropped([self.dropped, dropped]),
            shortest_cm=shortest,
            unfinished=None,
            span_bp=None,
        )

    def columns(self) -> frames.Columns:
        """A row for each segment."""
        rest = self.unfinished
        by_population = True in rest.by_population if rest else self.by_population
        names = np.array(self.populations if by_population else self.ids, object)
        kind = "pop" if by_population else "id"
        return {
            f"{kind}1": names[self.ends[:, 0]],
            f"{kind}2": names[self.ends[:, 1]],
            "chrom": np.array([*self.chromosomes_cm, None], object)[self.chromosome],
            "start_cm": self.start_cm.astype(float).round(5),
            "length_cm": self.length_cm,
        }

    def caption(self) -> str:
        return f"{len(self.length_cm):,} segments shared among {len(self.ids):,} samples"

    def summary(self) -> dict[str, Any]:
        """The totals that `show --json` prints."""
        masks = self.masks[:0, :3] if self.unfinished else self.masks
        unit = "years" if self.ages_in_years else "generations"
        return {
            "method": self.method,
            "part": self.part and [self.part.index, self.part.count],
            "samples": len(self.ids),
            "segments": int(np.count_nonzero(self.length_cm < self.length_edges_cm[-1])),
            "locations": len(np.unique(self.coordinates, axis=0)),
            "chromosomes": len(self.chromosomes_cm),
            "genome_cm": float(positions.unmasked(self.lengths_cm, masks)[0].lengths_cm.sum()),
            "lengths_cm": self.length_edges_cm[[0, -1]].tolist(),
            "dropped": self.dropped,
            "calling": own.quality(self.searched) if self.searched else None,
            "samples_left_out": self.samples_left_out,
            "sites_left_out": self.sites_left_out,
            "warnings": self.warnings,
            **({} if self.ages is None else {f"age_{unit}": np.sort(self.ages)[[0, -1]].tolist()}),
        }

    def __str__(self) -> str:
        facts = self.summary()
        rows = [(name, facts[name]) for name in ("samples", "locations", "chromosomes")]
        rows += [("part", f"{self.part.index} of {self.part.count}")] if self.part else []
        rows += [
            (f"ages ({x[4:]})", "{:g} to {:g}".format(*facts[x])) for x in facts if x[:4] == "age_"
        ]
        rows.append(("genome (cM)", facts["genome_cm"]))
        rows.append(("segments of {:g} to {:g} cM".format(*facts["lengths_cm"]), facts["segments"]))
        rows += own.quality_rows(facts["calling"])
        return aligned(rows + [(f"left out: {why}", n) for why, n in self.dropped.items()])


def _from_threshold(edges: FloatArray, shortest_cm: float, segments: int) -> FloatArray:
    """Start the bins at the caller's own threshold, if the lack of shorter ones is no accident."""
    if np.log(shortest_cm / edges[0]) < max(15 / segments, 0.002):
        return edges
    log.info("No segment is shorter than %g cM, so the bins start there.", shortest_cm)
    return np.append(shortest_cm, edges[edges > shortest_cm])


def _all_segments(runs: Sequence[Stats]) -> dict[str, Any]:
    """The columns of the segments of all the runs, except their chromosomes."""
    names = "ends", "length_cm", "start_cm"
    return {name: np.concatenate([getattr(run, name) for run in runs]) for name in names}


def _joined_masks(
    runs: Sequence[Stats], numbers: Sequence[IntArray], keys: list[str]
) -> FloatArray:
    """A chromosome's masks come from the runs with segments on it, which could place them."""
    found: dict[int, tuple[bool, FloatArray]] = {}
    for run, new in zip(runs, numbers):
        has_segments = np.bincount(run.chromosome + 1, minlength=len(new))[1:] > 0
        for old, i in enumerate(new[:-1].tolist()):
            own = run.masks[run.masks[:, 0] == old] * [0, 1, 1] + [i, 0, 0]
            if i not in found or has_segments[old] > found[i][0]:
                found[i] = bool(has_segments[old]), own
            elif has_segments[old] and not np.array_equal(own, found[i][1]):
                raise InputError(f"the masks on chromosome {keys[i]} differ between these files.")
    return np.concatenate([masks for _, masks in found.values()])


def _mean_ages(samples: Stats) -> FloatArray | None:
    """Each sample given the mean age of its population."""
    if samples.ages is None:
        return None
    group = np.unique(samples.populations or [], return_inverse=True)[1]
    return (np.bincount(group, samples.ages) / np.bincount(group))[group]


def _centres(samples: Stats) -> np.ndarray:
    """Each sample moved to the mean position of its population."""
    assert samples.populations is not None
    _, first, group = np.unique(samples.populations, return_index=True, return_inverse=True)
    origin = samples.coordinates[first][group]
    offsets = samples.coordinates - origin
    if samples.geographic:
        offsets = (offsets + 180) % 360 - 180  # a population may straddle the date line
    means = [np.bincount(group, offset) / np.bincount(group) for offset in offsets.T]
    return origin + np.column_stack(means)[group]
