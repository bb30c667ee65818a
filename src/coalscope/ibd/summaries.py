"""`ibd stats`: from segment files to a compact table."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from coalscope import frames, parts
from coalscope.arrays import BoolArray, FloatArray, IntArray, bin_edges
from coalscope.errors import InputError, check_range
from coalscope.genome import GeneticMap, chromosome_key
from coalscope.ibd import gathering, positions
from coalscope.ibd.reading import Calls, Reader, tree_chromosome
from coalscope.ibd.theory import MOST_BINS
from coalscope.io import pieces, trees
from coalscope.io.bed import read_bed
from coalscope.io.maps import LONGEST_CHROMOSOME_CM, genetic_map, read_chromosome_lengths
from coalscope.io.samples import read_locations
from coalscope.io.tables import TableSource
from coalscope.provenance import Provenance
from coalscope.storage import FilePath, each_once
from coalscope.text import aligned

log = logging.getLogger(__name__)


class Unfinished(msgspec.Struct, frozen=True, kw_only=True):
    """What a part keeps for the steps that need the whole run."""

    by_population: set[bool]
    by_map: bool


class Stats(parts.Mergeable, frames.Tabular, frozen=True, kw_only=True):
    """The sample table, and one row for each segment. Those too long to fit reveal relatives."""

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
    asked_edges_cm: np.ndarray | None = None
    shortest_cm: float | None = None
    # Only in a part, whose masks are still [mask, (chromosome, from, to, from cM, to cM)].
    unfinished: Unfinished | None = None
    span_bp: np.ndarray | None = None

    @property
    def lengths_cm(self) -> FloatArray:
        return np.array(list(self.chromosomes_cm.values()))

    def settings(self) -> dict[str, Any]:
        return {
            "samples": (self.ids, self.populations),
            "ploidies": self.ploidy,
            "length bins": self._asked_edges,
            "kinds of coordinates": self.geographic,
        }

    @property
    def _asked_edges(self) -> np.ndarray:
        return self.length_edges_cm if self.asked_edges_cm is None else self.asked_edges_cm

    def spans(self) -> list[parts.Span]:
        """In cM. Segments without a chromosome could be anywhere."""
        if (self.chromosome < 0).any():
            return [*map(parts.Span, self.chromosomes_cm)]
        spans, stops = [], self.start_cm + self.length_cm
        for key, rows in zip(
            self.chromosomes_cm, self._calls().rows_by_chromosome(len(self.lengths_cm))
        ):
            if len(rows):
                ends = float(self.start_cm[rows].min()), float(stops[rows].max())
                spans.append(parts.Span(key) if np.isnan(ends[0]) else parts.Span(key, *ends))
        return spans

    @classmethod
    def joined(cls, runs: Sequence[Self], record: Provenance) -> Self:
        first, genome = runs[0], dict[str, float]()
        for run in runs:
            if run.by_population != first.by_population:
                raise InputError("some segments are by sample, and others by population.")
            if not np.array_equal(run.coordinates, first.coordinates):
                raise InputError("the samples' locations differ between these files.")
            for key, length in run.chromosomes_cm.items():
                if genome.setdefault(key, length) != length:
                    raise InputError(f"the length of chromosome {key} differs between these files.")
        index = {key: i for i, key in enumerate(genome)}
        numbers = [np.array([*map(index.get, x.chromosomes_cm), -1], np.int32) for x in runs]
        reasons = dict.fromkeys(why for run in runs for why in run.dropped)
        dropped = {why: sum(run.dropped.get(why, 0) for run in runs) for why in reasons}
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(run, name) for run in runs])
            for name in ("ends", "length_cm", "start_cm")
        }
        shortest = min(run.shortest_cm or run.length_cm.min() for run in runs)
        count = len(arrays["ends"]) + dropped.get("masked", 0) + dropped.get("listed twice", 0)
        return replace(
            first,
            **arrays,
            chromosomes_cm=genome,
            chromosome=np.concatenate([new[x.chromosome] for x, new in zip(runs, numbers)]),
            masks=_joined_masks(runs, numbers, list(genome)),
            length_edges_cm=_from_threshold(first._asked_edges, shortest, count),
            shortest_cm=float(shortest),
            dropped=dropped,
            provenance=record,
        )

    @classmethod
    def gathered(cls, parts: Sequence[Self], record: Provenance) -> Self:
        found = [
            gathering.Found(x._calls()._asdict(), x.unfinished.by_population, x.dropped)
            for x in parts
            if x.unfinished
        ]
        return replace(parts[0], provenance=record)._holding(gathering.total(found))._finished()

    def _calls(self) -> Calls:
        span_bp = np.empty((0, 2)) if self.span_bp is None else self.span_bp
        return Calls(self.ends, self.chromosome, self.length_cm, span_bp, self.start_cm)

    def _holding(self, found: gathering.Found) -> Self:
        assert self.unfinished is not None
        rest = replace(self.unfinished, by_population=found.by_population)
        dropped = {why: count for why, count in found.dropped.items() if count}
        return replace(self, **found.calls, dropped=dropped, unfinished=rest)

    def _finished(self) -> Self:
        """The stats of a whole run, from all its segments."""
        assert self.unfinished is not None
        calls, edges = self._calls(), self.length_edges_cm
        if not (calls.length_cm < edges[-1]).any():
            cause = f"no segment between two samples is {edges[0]:g} to {edges[-1]:g} cM long."
            raise InputError(cause, "Check that lengths are in cM, or change --lengths-cm.")
        shortest, repeated = float(calls.length_cm.min()), _listed_twice(calls)
        start_cm, masks, masked = positions.locate(
            calls, self.lengths_cm, self.masks, self.unfinished.by_map
        )
        if not (kept := ~(masked | repeated)).any():
            raise InputError("every segment meets the mask.", "It lists the regions to leave out.")
        dropped = self.dropped | {
            "listed twice": int(repeated.sum()),
            "masked": int(masked[~repeated].sum()),
            "too long to fit": int((calls.length_cm[kept] >= edges[-1]).sum()),
        }
        by_population = True in self.unfinished.by_population
        return replace(
            self,
            coordinates=_centres(self) if by_population else self.coordinates,
            length_edges_cm=_from_threshold(edges, shortest, len(kept)),
            by_population=by_population,
            ends=calls.ends[kept],
            chromosome=calls.chromosome[kept],
            length_cm=calls.length_cm[kept],
            start_cm=start_cm[kept],
            masks=masks,
            dropped={why: count for why, count in dropped.items() if count},
            shortest_cm=shortest,
            unfinished=None,
            span_bp=None,
        )

    def columns(self) -> frames.Columns:
        """A row for each segment."""
        by_population = self.by_population or bool(
            self.unfinished and True in self.unfinished.by_population
        )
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
        }

    def __str__(self) -> str:
        facts = self.summary()
        rows = [(name, facts[name]) for name in ("samples", "locations", "chromosomes")]
        rows += [("part", f"{self.part.index} of {self.part.count}")] if self.part else []
        rows.append(("genome (cM)", facts["genome_cm"]))
        rows.append(("segments of {:g} to {:g} cM".format(*facts["lengths_cm"]), facts["segments"]))
        return aligned(rows + [(f"left out: {why}", n) for why, n in self.dropped.items()])


def length_edges(lengths_cm: str | ArrayLike) -> np.ndarray:
    """Bin edges from FROM:TO:STEP, FROM:TO, EDGE,EDGE,... or an array."""
    if isinstance(lengths_cm, str):
        try:
            numbers = [float(x) for x in lengths_cm.replace(":", ",").split(",")]
            if ":" in lengths_cm:
                low, high, step = numbers if len(numbers) == 3 else (*numbers, 0.1)
                check_range("the number of length bins", (high - low) / step, 1e-9, MOST_BINS)
                numbers = [*np.arange(low, high - step * 1e-6, step).round(9), high]
        except (ValueError, ZeroDivisionError) as error:
            remedy = f"Write FROM:TO:STEP in cM, as in 4:20:0.1, for at most {MOST_BINS} bins."
            raise InputError(f"cannot use the lengths '{lengths_cm}'.", remedy) from error
        lengths_cm = numbers
    edges = bin_edges("--lengths-cm", lengths_cm, most_bins=MOST_BINS)
    check_range("the shortest length in cM", edges[0], 0.01, 1000)
    return edges


def stats(
    segments: Any,
    *,
    samples: TableSource,
    chromosomes: TableSource | Mapping[str, float] | None = None,
    map: TableSource | Sequence[TableSource] | None = None,
    rate: float | None = None,
    format: str = "auto",
    lengths_cm: str | ArrayLike = "4:20:0.1",
    mask: TableSource | None = None,
    ploidy: int = 2,
    part: str | tuple[int, int] | None = None,
    checkpoints: FilePath | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Stats:
    """Gather segments from callers' files, data frames or tree sequences.

    `samples` must list everyone who was searched for segments, since pairs that share nothing are
    most of the evidence. The genome's lengths come from `chromosomes`, or else from `map`. A
    segment that meets the BED file `mask` is left out, and the model allows for that.

    `part`, as in "3/20", does one share of the work, for `coalscope.merge`. A long run keeps its
    finished work in the folder `checkpoints`, and resumes from there. It uses `jobs` cores, by
    default all that are allowed, or else the Dask `scheduler`.
    """
    edges, sources, maps = length_edges(lengths_cm), each_once(segments), each_once(map)
    check_range("ploidy", ploidy, 1, 2)
    run = parts.Run(
        "ibd.stats",
        [*sources, samples, chromosomes, *maps, mask],
        {"format": format, "rate": rate, "lengths_cm": edges, "ploidy": ploidy},
        part=part,
        checkpoints=checkpoints,
    )
    reader = open_reader(sources, samples, chromosomes, maps, rate, format, float(edges[0]))
    table, masks = (
        reader.samples,
        positions.mask_table(reader, None if mask is None else read_bed(mask)),
    )
    assert table.coordinates is not None
    with pieces.workers(sources, jobs, scheduler):
        found, record = gathering.read(run, reader, sources), run.record()
    made = Stats(
        ids=table.ids,
        populations=table.populations,
        coordinates=table.coordinates,
        geographic=table.geographic,
        ploidy=ploidy,
        chromosomes_cm=reader.genome,
        length_edges_cm=edges,
        by_population=False,
        **Calls.none()._asdict(),
        masks=masks,
        dropped={},
        provenance=record,
        asked_edges_cm=edges,
        part=run.part,
        unfinished=Unfinished(by_population=set(), by_map=reader.genetic_map is not None),
    )._holding(found)
    return made if made.part else made._finished()


def _from_threshold(edges: FloatArray, shortest_cm: float, segments: int) -> FloatArray:
    """Start the bins at the caller's own threshold, if the lack of shorter ones is no accident."""
    if np.log(shortest_cm / edges[0]) < max(15 / segments, 0.002):
        return edges
    log.info("No segment is shorter than %g cM, so the bins start there.", shortest_cm)
    return np.append(shortest_cm, edges[edges > shortest_cm])


def _listed_twice(calls: Calls) -> BoolArray:
    """The second copies, on chromosomes where every segment has one.

    Other repeats are real: both haplotypes of a homozygous sample share the same stretch.
    """
    first, second = calls.ends.astype(np.int64).T
    keys = (first * second + (first + second << 40)) * 0x1E3779B97F4A7C15  # the same either way
    keys ^= calls.length_cm.view(np.int64)
    owner, repeated = calls.chromosome + 1, np.zeros(len(keys), bool)
    unpaired = np.zeros(owner.max() + 1, np.int64)
    np.bitwise_xor.at(unpaired, owner, keys)
    for i in np.flatnonzero((unpaired == 0) & (np.bincount(owner) >= 40)):
        rows = np.flatnonzero(owner == i)
        if len(np.unique(keys[rows])) > 0.4 * len(rows):  # inbred lines have four of each
            repeated[rows[np.argsort(keys[rows])[1::2]]] = True
    return repeated


def open_reader(
    sources: list[Any],
    samples: TableSource,
    chromosomes: Any,
    maps: list[TableSource],
    rate: float | None,
    format: str,
    shortest_cm: float,
) -> Reader:
    table, distances = read_locations(samples), genetic_map(maps, rate)
    genome = _genome(sources, chromosomes, distances, rate)
    for name, length in genome.items():
        check_range(f"the length of chromosome {name} in cM", length, 1e-9, LONGEST_CHROMOSOME_CM)
    return Reader(table, genome, distances, format, shortest_cm)


def _genome(
    sources: list[Any], chromosomes: Any, distances: GeneticMap | None, rate: float | None
) -> dict[str, float]:
    if isinstance(chromosomes, Mapping):
        return {chromosome_key(str(name)): float(cm) for name, cm in chromosomes.items()}
    if chromosomes is not None:
        return read_chromosome_lengths(chromosomes, rate)
    if distances and distances.named:
        return {key: found.length_cm for key, found in distances.named.items() if found.length_cm}
    if distances and distances.unnamed and all(map(trees.is_trees, sources)):
        own = distances.unnamed
        return {
            tree_chromosome(x, i): float(
                np.ptp(
                    np.interp(
                        [0, trees.load(x).sequence_length], own.positions_bp, own.positions_cm
                    )
                )
            )
            for i, x in enumerate(sources, 1)
        }
    raise InputError("give the genome's lengths with --chromosomes, or a --map that names them.")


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
