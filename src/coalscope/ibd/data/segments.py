"""Segments from files and tree sequences, checked against the samples and the genome."""

import itertools as it
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import InputError, listing
from coalscope.core.tables.reading import ALL_LINES, Codes, Sheet, Table
from coalscope.genome.chromosomes import chromosome_in, chromosome_key
from coalscope.genome.maps import ChromosomeMap, GeneticMap
from coalscope.genome.samples import Samples
from coalscope.genotypes.formats import genealogies_of, holds_genealogies
from coalscope.ibd.data.layouts import FORMATS, Format, find_layout

_OLDEST = 20  # over the shortest length in Morgans: a segment is almost never older than that
_IS_IBD2 = Codes({"IBD1": 0, "IBD2": 1}, lambda cell: [cell])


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
        return cls._make(map(np.concatenate, zip(cls.none(), *parts)))


class Batch(NamedTuple):
    calls: Calls
    format: str
    by_population: bool = False  # whether the ends are populations, and not samples


@dataclass(frozen=True)
class Reader:
    samples: Samples
    genome: dict[str, float]  # lengths in cM
    genetic_map: GeneticMap | None
    format: str
    shortest_cm: float
    _names: dict[tuple[str, str], Codes] = field(default_factory=dict)  # by kind and format

    def read(self, source: Any, number: int, lines: range = ALL_LINES) -> Iterator[Batch]:
        """`number` is the source's place among all, from 1."""
        if holds_genealogies(source):
            yield Batch(self._from_trees(source, tree_chromosome(source, number)), "trees")
            return
        with Sheet(source) as sheet:
            format, layout = find_layout(sheet, self.format)
            kind = "sample" if {"sample 1", "sample 2"} <= layout.columns.keys() else "population"
            typed = []
            for chunk in sheet.chunks(layout, lines):
                calls = self._from_table(chunk, self._ends(chunk, kind, format), FORMATS[format])
                if "type" in chunk:
                    cause = "is not IBD1 or IBD2."
                    typed.append((calls, chunk.codes("type", _IS_IBD2, cause, "Mend the row.")))
                else:
                    yield Batch(calls, format, kind == "population")
            if typed:
                batches, types = zip(*typed)
                yield Batch(_across_ibd2(Calls.joined(batches), np.concatenate(types) == 1), format)

    def is_read_whole(self, source: Any) -> bool:
        """Whether a file's rows depend on their neighbours, so that tasks cannot share it."""
        with Sheet(source) as sheet:
            return "type" in find_layout(sheet, self.format)[1].columns

    def is_located(self, calls: Calls) -> BoolArray:
        """Whether both samples of each segment have coordinates."""
        return np.maximum(*calls.ends.T) < len(self.samples.ids)

    @cached_property
    def _keys(self) -> list[str]:
        return list(self.genome)

    @cached_property
    def _chromosomes(self) -> Codes:
        return Codes({key: i for i, key in enumerate(self.genome)}, lambda x: [chromosome_key(x)])

    def _ends(self, chunk: Table, kind: str, format: str) -> IntArray:
        """Rows of the sample table. A population's first sample stands for it."""
        ids, unlocated = self.samples.ids, self.samples.unlocated
        if kind == "population" and unlocated:
            cause = f"segments by population cannot leave out the sample {listing(unlocated)}."
            raise chunk.error(0, cause, "Give it its population's coordinates.")
        names = ids if kind == "sample" else self.samples.populations or []
        if (kind, format) not in self._names:
            rows = {name: row for row, name in reversed(list(enumerate(names)))}
            rows |= dict.fromkeys(unlocated, len(ids))
            self._names[kind, format] = Codes(rows, FORMATS[format].names)
        remedy = f"It has {listing(names[:4])}, ..." if names else "Give everyone a population."
        if kind == "sample":
            remedy += " To leave a sample out, list it there with empty coordinates."
        known, cause = self._names[kind, format], "is not in the sample table."
        return np.column_stack([chunk.codes(f"{kind} {i}", known, cause, remedy) for i in "12"])

    def _from_table(self, chunk: Table, ends: IntArray, format: Format) -> Calls:
        chromosome, count = self._chromosome_of(chunk), len(ends)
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
        return Calls(ends, chromosome, length, span, start)

    def _chromosome_of(self, chunk: Table) -> IntArray:
        if "chromosome" in chunk:
            remedy = f"Give its length, or remove its segments. Known: {listing(self._keys[:12])}."
            return chunk.codes("chromosome", self._chromosomes, "has no length.", remedy)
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

    def _from_trees(self, source: Any, key: str) -> Calls:
        genealogies = genealogies_of(source)
        if self.genetic_map is None or key not in self._keys:
            cause = f"a tree sequence needs --map or --rate, and a length for chromosome {key}."
            raise InputError(cause, "With several, put chr1, chr2 and so on in their names.")
        oldest = _OLDEST * 100 / self.shortest_cm
        ends, span = genealogies.shared(self.samples.ids, oldest)
        chromosome = np.full(len(span), self._keys.index(key), np.int32)
        length = self._lengths(chromosome, span)
        calls = Calls(ends, chromosome, length, span, np.full(len(span), np.nan))
        return calls.where(length >= self.shortest_cm)


def _across_ibd2(calls: Calls, is_ibd2: BoolArray) -> Calls:
    """IBIS cuts a segment round each stretch of IBD2. Join it, and add the stretch as a second."""
    if not is_ibd2.any():
        return calls
    keys = np.column_stack([np.sort(calls.ends), calls.chromosome])
    order = np.lexsort((calls.span_bp[:, 0], *keys.T))
    rows, keys, is_double = calls.where(order), keys[order], is_ibd2[order]
    goes_on = (keys[1:] == keys[:-1]).all(axis=1) & (is_double[1:] != is_double[:-1])
    goes_on &= np.abs(rows.span_bp[1:, 0] - rows.span_bp[:-1, 1]) <= 1
    firsts = np.flatnonzero(np.append(True, ~goes_on))
    whole = rows.where(firsts)._replace(length_cm=np.add.reduceat(rows.length_cm, firsts))
    whole.span_bp[:, 1] = np.maximum.reduceat(rows.span_bp[:, 1], firsts)
    as_listed = np.argsort(np.append(order[firsts], np.flatnonzero(is_ibd2)), kind="stable")
    return Calls.joined([whole, calls.where(is_ibd2)]).where(as_listed)


def tree_chromosome(source: Any, number: int) -> str:
    """A tree sequence's chromosome is in its file's name, or else is its place among the inputs."""
    named = chromosome_in(str(source)) if isinstance(source, str | PathLike) else None
    return named or str(number)
