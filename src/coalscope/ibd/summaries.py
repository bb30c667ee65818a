"""`ibd stats`: from segment files to a compact table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from coalscope import provenance
from coalscope.arrays import IntArray, bin_edges
from coalscope.errors import InputError, check_range, listing
from coalscope.genome import chromosome_key
from coalscope.ibd.formats import read_segments
from coalscope.ibd.theory import MOST_BINS
from coalscope.io.maps import read_chromosome_lengths, read_maps
from coalscope.io.samples import read_locations
from coalscope.io.tables import Table, TableSource
from coalscope.samples import Samples
from coalscope.storage import StatsFile, each_once
from coalscope.text import aligned


class Stats(StatsFile, frozen=True, kw_only=True):
    """The sample table, and one row for each segment."""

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
    dropped: dict[str, int]
    provenance: provenance.Provenance

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "samples": len(self.ids),
            "segments": len(self.length_cm),
            "locations": len(np.unique(self.coordinates, axis=0)),
            "chromosomes": len(self.chromosomes_cm),
            "genome_cm": sum(self.chromosomes_cm.values()),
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
    segments: TableSource | Sequence[TableSource],
    *,
    samples: TableSource,
    chromosomes: TableSource | Mapping[str, float] | None = None,
    map: TableSource | Sequence[TableSource] | None = None,
    format: str = "auto",
    lengths_cm: str | ArrayLike = "4:20:0.1",
    ploidy: int = 2,
) -> Stats:
    """Gather the segments whose lengths lie within `lengths_cm`.

    `samples` must list everyone who was searched for segments, since pairs that share nothing are
    most of the evidence. The genome's lengths come from `chromosomes` or from `map`.
    """
    edges, sources, maps = length_edges(lengths_cm), each_once(segments), each_once(map)
    check_range("ploidy", ploidy, 1, 2)
    table, genome = read_locations(samples), _genome(chromosomes, maps)
    collector = _Collector(table, genome, edges)
    for source in sources:
        for chunk in read_segments(source, format):
            collector.add(chunk)
    if not any(len(part[0]) for part in collector.parts):
        cause = f"no segment between two samples is {edges[0]:g} to {edges[-1]:g} cM long."
        raise InputError(cause, "Check that lengths are in cM, or change --lengths-cm.")
    ends, chromosome, length_cm = (np.concatenate(column) for column in zip(*collector.parts))
    assert table.coordinates is not None
    return Stats(
        ids=table.ids,
        populations=table.populations,
        coordinates=_centres(table) if collector.kind == "population" else table.coordinates,
        geographic=table.geographic,
        ploidy=ploidy,
        chromosomes_cm=genome,
        length_edges_cm=edges,
        by_population=collector.kind == "population",
        ends=ends,
        chromosome=chromosome,
        length_cm=length_cm,
        dropped=dict(+collector.dropped),
        provenance=provenance.record(
            "ibd.stats", [*sources, samples, chromosomes, *maps], {"format": format}
        ),
    )


def _genome(chromosomes: Any, maps: list[TableSource]) -> dict[str, float]:
    if (chromosomes is None) == (not maps):
        raise InputError("give the genome's lengths with either --chromosomes or --map.")
    if isinstance(chromosomes, Mapping):
        for name, length in chromosomes.items():
            check_range(f"the length of chromosome {name}", length, 1e-6, 1e4)
        return {chromosome_key(str(name)): float(cm) for name, cm in chromosomes.items()}
    if chromosomes is not None:
        return read_chromosome_lengths(chromosomes)
    if not (named := read_maps(maps).named):
        raise InputError(
            "the map names no chromosome.", "Add a column chrom, or use --chromosomes."
        )
    return {key: found.length_cm for key, found in named.items() if found.length_cm > 0}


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


class _Chromosomes(dict[str, int]):
    """Indices by key, which learns each file's own spelling when it first meets it."""

    def __missing__(self, name: str) -> int:
        if (key := chromosome_key(name)) not in self:
            raise KeyError(name)
        return self.setdefault(name, self[key])


class _Collector:
    """Checks chunks of segments against the samples and the genome, and keeps the wanted rows."""

    def __init__(self, samples: Samples, genome: dict[str, float], edges: np.ndarray) -> None:
        self.edges, self.genome = edges, genome
        self.chromosomes = _Chromosomes({key: i for i, key in enumerate(genome)})
        self.rows = {
            kind: {name: row for row, name in reversed(list(enumerate(names or [])))}
            for kind, names in (("sample", samples.ids), ("population", samples.populations))
        }
        self.kind: str | None = None
        self.parts: list[tuple[IntArray, IntArray, np.ndarray]] = []
        self.dropped: Counter[str] = Counter()

    def add(self, chunk: Table) -> None:
        kind = "sample" if "sample 1" in chunk and "sample 2" in chunk else "population"
        if self.kind not in (None, kind):
            raise chunk.error(0, f"segments by {kind} follow segments by {self.kind}.", "Use one.")
        self.kind, known = kind, self.rows[kind]
        remedy = (
            f"It has {listing(reversed(known), 4)}." if known else "Give everyone a population."
        )
        ends = np.column_stack(
            [chunk.codes(f"{kind} {i}", known, "is not in the sample table.", remedy) for i in "12"]
        )
        length = chunk.numbers("length")
        chromosome: IntArray = np.full(len(length), -1, np.int32)
        if "chromosome" in chunk:
            remedy = f"Give its length, or remove its segments. Known: {listing(self.genome)}."
            chromosome = chunk.codes("chromosome", self.chromosomes, "has no length.", remedy)
        # A caller's map may be a little longer than the user's table, but not twice as long.
        possible = (length >= 0) & (length <= 2 * max(self.genome.values()))
        cause = "is negative or far longer than any chromosome."
        chunk.require("length", possible, cause, "Give both segments and chromosomes in cM.")
        within_one = (ends[:, 0] == ends[:, 1]) & (kind == "sample")
        in_range = (length >= self.edges[0]) & (length < self.edges[-1])
        self.dropped["within one sample"] += int(within_one.sum())
        self.dropped["too short or too long"] += int((~within_one & ~in_range).sum())
        keep = in_range & ~within_one
        self.parts.append((ends[keep], chromosome[keep], length[keep]))
