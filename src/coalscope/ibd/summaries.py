"""`ibd stats`: from segment files to a compact table."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from coalscope import provenance
from coalscope.arrays import BoolArray, FloatArray, bin_edges
from coalscope.errors import InputError, check_range
from coalscope.genome import GeneticMap, Intervals, chromosome_key
from coalscope.ibd import positions
from coalscope.ibd.reading import Calls, Reader, tree_chromosome
from coalscope.ibd.theory import MOST_BINS
from coalscope.io import trees
from coalscope.io.bed import read_bed
from coalscope.io.maps import LONGEST_CHROMOSOME_CM, genetic_map, read_chromosome_lengths
from coalscope.io.samples import read_locations
from coalscope.io.tables import TableSource
from coalscope.samples import Samples
from coalscope.storage import StatsFile, each_once
from coalscope.text import aligned

log = logging.getLogger(__name__)


class Stats(StatsFile, frozen=True, kw_only=True):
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
    provenance: provenance.Provenance

    @property
    def lengths_cm(self) -> FloatArray:
        return np.array(list(self.chromosomes_cm.values()))

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "samples": len(self.ids),
            "segments": int(np.count_nonzero(self.length_cm < self.length_edges_cm[-1])),
            "locations": len(np.unique(self.coordinates, axis=0)),
            "chromosomes": len(self.chromosomes_cm),
            "genome_cm": float(positions.unmasked(self.lengths_cm, self.masks)[0].lengths_cm.sum()),
            "lengths_cm": self.length_edges_cm[[0, -1]].tolist(),
            "dropped": self.dropped,
        }

    def __str__(self) -> str:
        facts = self.summary()
        rows = [(name, facts[name]) for name in ("samples", "locations", "chromosomes")]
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
) -> Stats:
    """Gather segments from callers' files, data frames or tree sequences.

    `samples` must list everyone who was searched for segments, since pairs that share nothing are
    most of the evidence. The genome's lengths come from `chromosomes`, or else from `map`. A
    segment that meets the BED file `mask` is left out, and the model allows for that.
    """
    edges, sources, maps = length_edges(lengths_cm), each_once(segments), each_once(map)
    check_range("ploidy", ploidy, 1, 2)
    reader = open_reader(sources, samples, chromosomes, maps, rate, format, float(edges[0]))
    bed = None if mask is None else read_bed(mask)
    dropped, parts = {"within one sample": 0, "too short": 0}, []
    for number, source in enumerate(sources, 1):
        for calls in reader.read(source, number):
            within_one = (calls.ends[:, 0] == calls.ends[:, 1]) & (reader.kind == "sample")
            short = ~within_one & (calls.length_cm < edges[0])
            dropped["within one sample"] += int(within_one.sum())
            dropped["too short"] += int(short.sum())
            parts.append(calls.where(~(within_one | short)))
    if not any((part.length_cm < edges[-1]).any() for part in parts):
        cause = f"no segment between two samples is {edges[0]:g} to {edges[-1]:g} cM long."
        raise InputError(cause, "Check that lengths are in cM, or change --lengths-cm.")
    calls, parts = Calls.joined(parts), []
    edges, repeated = _from_threshold(edges, calls.length_cm), _listed_twice(calls)
    start_cm, masks, masked = _locate(calls, reader, bed)
    dropped["listed twice"], dropped["masked"] = int(repeated.sum()), int(masked[~repeated].sum())
    kept, table = ~(masked | repeated), reader.samples
    if not kept.any():
        raise InputError("every segment meets the mask.", "It lists the regions to leave out.")
    dropped["too long to fit"] = int((calls.length_cm[kept] >= edges[-1]).sum())
    assert table.coordinates is not None
    return Stats(
        ids=table.ids,
        populations=table.populations,
        coordinates=_centres(table) if reader.kind == "population" else table.coordinates,
        geographic=table.geographic,
        ploidy=ploidy,
        chromosomes_cm=reader.genome,
        length_edges_cm=edges,
        by_population=reader.kind == "population",
        ends=calls.ends[kept],
        chromosome=calls.chromosome[kept],
        length_cm=calls.length_cm[kept],
        start_cm=start_cm[kept],
        masks=masks,
        dropped={why: count for why, count in dropped.items() if count},
        provenance=provenance.record(
            "ibd.stats",
            [*sources, samples, chromosomes, *maps, mask],
            {"format": format, "rate": rate},
        ),
    )


def _from_threshold(edges: FloatArray, length_cm: FloatArray) -> FloatArray:
    """Start the bins at the caller's own threshold, if the lack of shorter ones is no accident."""
    shortest = length_cm.min()
    if np.log(shortest / edges[0]) < max(15 / len(length_cm), 0.002):
        return edges
    log.info("No segment is shorter than %g cM, so the bins start there.", shortest)
    return np.append(shortest, edges[edges > shortest])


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


def _locate(
    calls: Calls, reader: Reader, bed: Intervals | None
) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Each segment's start in cM, the masks in cM, and the segments that meet them."""
    start_cm, masked = calls.start_cm.astype(np.float32), np.zeros(len(calls.length_cm), bool)
    has_bases, masks = ~np.isnan(calls.span_bp[:, 0]), [np.empty((0, 3))]
    by_map = reader.genetic_map is not None
    if bed and not ((calls.chromosome >= 0) & (has_bases | (by_map & ~np.isnan(start_cm)))).all():
        remedy = "Segments placed in cM, as phasedibd's are, need --map as well."
        raise InputError("--mask needs segments with a chromosome, a start and an end.", remedy)
    if bed and not bed.bounds.keys() & reader.genome.keys():
        raise InputError("the mask names none of the chromosomes.", "Check its first column.")
    order = np.argsort(calls.chromosome, kind="stable")
    bounds = calls.chromosome[order].searchsorted(np.arange(len(reader.genome) + 1))
    for i, (key, length) in enumerate(reader.genome.items()):
        rows = order[bounds[i] : bounds[i + 1]]
        based, others = rows[has_bases[rows]], rows[~has_bases[rows]]
        to_cm: Any = partial(reader.on_map, i)
        if not by_map and len(based):
            to_cm = positions.implied_map(calls.span_bp[based], calls.length_cm[based], length)
        if len(based):
            start_cm[based] = to_cm(calls.span_bp[based, 0])
        if len(others):  # the caller's map may not start at 0
            start_cm[others] -= max((start_cm[others] + calls.length_cm[others]).max() - length, 0)
        if bed and key in bed.bounds:
            lows, highs = bed.bounds[key]
            # With nothing to place it by, a mask takes the whole of a chromosome without segments.
            cm = (
                (to_cm(lows), to_cm(highs))
                if by_map or len(based)
                else (0 * lows, 0 * lows + length)
            )
            masks.append(np.column_stack([np.full(len(lows), i), *cm]))
            first, last = calls.span_bp[based].T
            masked[based] = positions.overlapping(first - 1, last, lows, highs)
            stops = start_cm[others] + calls.length_cm[others]
            masked[others] = positions.overlapping(start_cm[others], stops, *cm)
    return start_cm, np.concatenate(masks), masked


def _centres(samples: Samples) -> np.ndarray:
    """Each sample moved to the mean position of its population."""
    assert samples.coordinates is not None and samples.populations is not None
    _, first, group = np.unique(samples.populations, return_index=True, return_inverse=True)
    origin = samples.coordinates[first][group]
    offsets = samples.coordinates - origin
    if samples.geographic:
        offsets = (offsets + 180) % 360 - 180  # a population may straddle the date line
    means = [np.bincount(group, offset) / np.bincount(group) for offset in offsets.T]
    return origin + np.column_stack(means)[group]
