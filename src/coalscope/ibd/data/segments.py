"""Segments from files and tree sequences, checked against the samples and the genome."""

import itertools as it
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import InputError, listing
from coalscope.core.tables.reading import Table
from coalscope.genome.chromosomes import chromosome_in, chromosome_key
from coalscope.genome.maps import ChromosomeMap, GeneticMap
from coalscope.genome.samples import Samples
from coalscope.genotypes.formats import trees
from coalscope.ibd.data.layouts import Format, read_segments

_OLDEST = 20  # over the shortest length in Morgans: a segment is almost never older than that


class Calls(NamedTuple):
    """One row for each segment."""

    ends: IntArray  # [segment, 2], as rows of the sample table
    chromosome: IntArray  # -1 where the file names none
    length_cm: FloatArray
    span_bp: FloatArray  # [segment, 2]; NaN where unknown
    start_cm: FloatArray  # on the caller's map; NaN where unknown

    def where(self, keep: BoolArray | IntArray) -> "Calls":
        rows = np.flatnonzero(keep) if keep.dtype == bool else keep
        return Calls._make(column.take(rows, axis=0) for column in self)

    def rows_by_chromosome(self, count: int) -> list[IntArray]:
        order = np.argsort(self.chromosome, kind="stable")
        bounds = self.chromosome[order].searchsorted(np.arange(count + 1))
        return [order[first:last] for first, last in it.pairwise(bounds)]

    @classmethod
    def none(cls) -> "Calls":
        rows, pairs = np.empty(0), np.empty((0, 2))
        return cls(pairs.astype(np.int32), rows.astype(np.int32), rows, pairs, rows)

    @classmethod
    def joined(cls, parts: Iterable["Calls"]) -> "Calls":
        return cls._make(map(np.concatenate, zip(*parts)))


class _Index(dict[str, int]):
    """Numbers by name. It learns a file's own spelling of a name when it first meets it."""

    def __init__(self, known: Mapping[str, int], spellings: Callable[[str], list[str]]) -> None:
        self._known, self._spellings = known, spellings
        self._count = max(known.values(), default=0) + 1
        self._recent = np.full(2 ** (16 * self._count).bit_length(), -1)

    def codes(self, chunk: Table, role: str, cause: str, remedy: str) -> IntArray:
        """Each cell's number. Look-ups one by one would each wait for memory, among a biobank's
        names, so most come from an array: the low bits of a name's 64-bit hash choose its slot,
        which holds the other bits and its number.
        """
        cells, hashes = chunk.columns[role], chunk.hashes(role)
        slots = hashes & len(self._recent) - 1
        codes = self._recent[slots] ^ (high := hashes - slots)
        if len(missed := np.flatnonzero(codes.view(np.uint64) >= self._count)):
            try:
                codes[missed] = [self[cells[i]] for i in missed.tolist()]
            except KeyError:  # the table can tidy a name, or say which line is wrong
                return chunk.codes(role, self, cause, remedy)
            self._recent[slots[missed]] = (high | codes)[missed]
        return codes.astype(np.int32)

    def __missing__(self, written: str) -> int:
        for name in self._spellings(written):
            if name in self._known:
                return self.setdefault(written, self._known[name])
        raise KeyError(written)


@dataclass
class Reader:
    samples: Samples
    genome: dict[str, float]  # lengths in cM
    genetic_map: GeneticMap | None
    format: str
    shortest_cm: float
    kind: str | None = None  # whether segments name samples or populations
    is_bulk: bool = False  # as in `Layout`

    def __post_init__(self) -> None:
        named = {"sample": self.samples.ids, "population": self.samples.populations or []}
        self._rows = {  # a population's first sample stands for it
            kind: {name: row for row, name in reversed(list(enumerate(names)))}
            for kind, names in named.items()
        }
        self._rows["sample"] = (
            dict.fromkeys(self.samples.unlocated, len(self.samples.ids)) | self._rows["sample"]
        )
        self._indexes: dict[Any, _Index] = {}  # for each way in which callers mark names
        self._keys = list(self.genome)
        self._chromosomes = _Index(
            {key: i for i, key in enumerate(self._keys)}, lambda x: [chromosome_key(x)]
        )

    def read(self, source: Any, number: int, lines: range | None = None) -> Iterator[Calls]:
        """`number` is the source's place among all, from 1."""
        if trees.is_trees(source):
            yield self._from_trees(trees.load(source), tree_chromosome(source, number))
            return
        for format, chunk in read_segments(source, self.format, lines, self.is_bulk):
            kind = "sample" if "sample 1" in chunk and "sample 2" in chunk else "population"
            if self.kind not in (None, kind):
                raise chunk.error(
                    0, f"segments by {kind} follow segments by {self.kind}.", "Use one."
                )
            if kind == "population" and (unlocated := self.samples.unlocated):
                cause = f"segments by population cannot leave out the sample {listing(unlocated)}."
                raise chunk.error(0, cause, "Give it its population's coordinates.")
            self.kind, marking = kind, (kind, format.affix, format.always_affixed)
            if marking not in self._indexes:
                self._indexes[marking] = _Index(self._rows[kind], format.names)
            yield self._from_table(chunk, format, self._indexes[marking])

    def is_located(self, calls: Calls) -> BoolArray:
        """Whether both samples of each segment have coordinates."""
        return np.maximum(*calls.ends.T) < len(self.samples.ids)

    def _from_table(self, chunk: Table, format: Format, index: _Index) -> Calls:
        known = listing(it.islice(reversed(self._rows[self.kind or ""]), 4))
        remedy = f"It has {known}, ..." if known else "Give everyone a population."
        if self.kind == "sample":
            remedy += " To leave a sample out, list it there with empty coordinates."
        cause, count = "is not in the sample table.", len(chunk.lines)
        ends = np.column_stack(
            [index.codes(chunk, f"{self.kind} {i}", cause, remedy) for i in "12"]
        )
        chromosome = self._chromosome_of(chunk)
        span: FloatArray = np.full((count, 2), np.nan)
        start: FloatArray = np.full(count, np.nan)
        if "start" in chunk and "end" in chunk:
            span = np.column_stack(chunk.positions("start", "end"))
            chunk.require("end", span[:, 1] >= span[:, 0], "is before the start.", "Mend the row.")
        length: FloatArray
        if "start cM" in chunk:
            start = chunk.numbers("start cM")
            role, length = "end cM", (chunk.numbers("end cM") - start).round(9)
        elif "length" in chunk:
            role = "length"
            length = (format.cm_per_unit * chunk.numbers("length", is_small=True)).round(9)
        elif self.genetic_map is None:
            raise chunk.error(0, "these segments have no length in cM.", "Give --map or --rate.")
        else:
            role, length = "end", self._lengths(chromosome, span)
        # A caller's map may be a little longer than the user's table, but not twice as long.
        possible = (length >= 0) & (length <= 2 * max(self.genome.values()))
        cause = "makes a segment that is negative, or far longer than any chromosome."
        chunk.require(role, possible, cause, "Give both segments and chromosomes in cM.")
        calls = Calls(ends, chromosome, length, span, start)
        if "type" in chunk:  # IBD2 is two segments
            times = chunk.codes(
                "type", {"IBD1": 1, "IBD2": 2}, "is not IBD1 or IBD2.", "Mend the row."
            )
            return calls.where(np.arange(count).repeat(times))
        return calls

    def _chromosome_of(self, chunk: Table) -> IntArray:
        if "chromosome" in chunk:
            remedy = f"Give its length, or remove its segments. Known: {listing(self._keys[:12])}."
            return self._chromosomes.codes(chunk, "chromosome", "has no length.", remedy)
        key = self._keys[0] if len(self._keys) == 1 else chromosome_in(chunk.sheet.name)
        return np.full(
            len(chunk.lines), self._keys.index(key) if key in self._keys else -1, np.int32
        )

    def on_map(self, chromosome: int, positions_bp: FloatArray) -> FloatArray:
        """cM from the first point of the user's map. A position beyond the map is at its end."""
        own = self._map_of(chromosome)
        return np.interp(positions_bp, own.positions_bp, own.positions_cm) - own.positions_cm[0]

    def _map_of(self, chromosome: int) -> ChromosomeMap:
        assert self.genetic_map is not None
        return self.genetic_map.of(self._keys[chromosome], is_first=len(self._keys) == 1)

    def _lengths(self, chromosome: IntArray, span_bp: FloatArray) -> FloatArray:
        """By the map, at whose ends this cuts the spans short."""
        lengths = np.full(len(span_bp), np.nan)
        for i in np.unique(chromosome[chromosome >= 0]).tolist():
            own = chromosome == i
            span_bp[own] = span_bp[own].clip(*self._map_of(i).positions_bp[[0, -1]])
            lengths[own] = np.diff(self.on_map(i, span_bp[own]))[:, 0]
        return lengths.round(9)

    def _from_trees(self, sequence: Any, key: str) -> Calls:
        """tskit cuts a segment where its path changes, so join neighbours with one ancestor."""
        if self.genetic_map is None or key not in self._keys:
            cause = f"a tree sequence needs --map or --rate, and a length for chromosome {key}."
            raise InputError(cause, "With several, put chr1, chr2 and so on in their names.")
        if sequence.time_units not in ("generations", "unknown"):
            raise InputError(
                f"the trees' times are in {sequence.time_units}.", "Date them in generations."
            )
        people = trees.individuals_of(sequence)
        if absent := [name for name in self.samples.ids if name not in people]:
            raise InputError(
                f"the trees have no individual {listing(absent)}.",
                f"They have {listing(people, 4)}.",
            )
        row_of = {node: row for row, name in enumerate(self.samples.ids) for node in people[name]}
        shared = sequence.ibd_segments(
            within=list(row_of), max_time=_OLDEST * 100 / self.shortest_cm, store_segments=True
        )
        ends, spans = [np.empty((0, 2), np.int32)], [np.empty((0, 2))]
        for (a, b), pieces in shared.items():
            order = np.argsort(pieces.left)
            left, right, node = pieces.left[order], pieces.right[order], pieces.node[order]
            begins = np.append(True, (left[1:] != right[:-1]) | (node[1:] != node[:-1]))
            spans.append(np.column_stack([left[begins], right[np.roll(begins, -1)]]))
            ends.append(np.full(spans[-1].shape, (row_of[a], row_of[b]), np.int32))
        span, self.kind = np.concatenate(spans), "sample"
        chromosome = np.full(len(span), self._keys.index(key), np.int32)
        calls = Calls(
            np.concatenate(ends),
            chromosome,
            self._lengths(chromosome, span),
            span,
            np.full(len(span), np.nan),
        )
        return calls.where(calls.length_cm >= self.shortest_cm)


def tree_chromosome(source: Any, number: int) -> str:
    """A tree sequence's chromosome is in its file's name, or else is its place among the inputs."""
    named = chromosome_in(str(source)) if isinstance(source, str | PathLike) else None
    return named or str(number)
