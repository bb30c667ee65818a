"""The segments that `ibd call` finds, with its measurements of itself, and their file."""

import itertools as it
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from os import PathLike
from typing import IO, Any, Self

import msgspec
import numpy as np

from coalscope.core import frames, parts, storage
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.core.provenance import Provenance
from coalscope.core.tables.files import read_lines
from coalscope.core.tables.reading import Codes, read_table
from coalscope.core.text import aligned, as_printed
from coalscope.genome.chromosomes import chromosome_key
from coalscope.ibd.calling import searched
from coalscope.ibd.calling.searched import Stretch

_COLUMNS = "id1", "id2", "chrom", "start", "end", "length_cm", "stretch", "from_cm"
_ROWS_AT_ONCE = 100_000


class Found(msgspec.Struct, frozen=True):
    """The calls on one stretch."""

    stretch: Stretch
    ends: np.ndarray  # [call, 2]: the numbers of its samples
    span_bp: np.ndarray  # [call, 2]
    start_cm: np.ndarray  # from the stretch's first site
    length_cm: np.ndarray

    def where(self, keep: np.ndarray) -> "Found":
        _, *arrays = msgspec.structs.astuple(self)
        return self if keep.all() else Found(self.stretch, *(x[keep] for x in arrays))


class Search(msgspec.Struct, frozen=True, kw_only=True):
    """Who was searched, and what was left out."""

    samples: list[str]
    ploidy: int
    least_cm: float  # the shortest length that was asked for
    samples_left_out: dict[str, str]
    sites_left_out: dict[str, int]
    provenance: Provenance
    part: parts.Part | None
    warnings: list[str] = msgspec.field(default_factory=list)  # of the quality check
    inbreeding: float = 0.0  # the samples' F


class _Header(msgspec.Struct, frozen=True):
    search: Search
    stretches: list[Stretch]
    calls: int
    version: int = storage.FORMAT_VERSION


@dataclass(frozen=True)
class Called(frames.Tabular):
    """Segments that `call` found. Each reaches to the nearest mismatches, and so is a little long.

    Attributes:
        search: The samples that were searched, and the samples and sites that were left out.
        found: For each stretch of chromosome, its calls and their measured errors.

    Examples:
        >>> made = ibd.simulate(
        ...     ibd.PowerLaw(sigma=5, density=0.3),
        ...     samples=36, chromosomes_cm=[100], snps_per_cm=100, seed=1, output="called",
        ... )
        >>> calls = ibd.call("called/genotypes.vcf.gz", rate=1e-8)
        >>> list(calls.to_frame())[:6]
        ['id1', 'id2', 'chrom', 'start', 'end', 'length_cm']
        >>> calls.save("calls.tsv.gz")
    """

    search: Search
    found: Sequence[Found]

    @property
    def stretches(self) -> list[Stretch]:
        return [x.stretch for x in self.found]

    def supported(self) -> Self:
        """Keep the calls above the shortest length that the data support. A part keeps all."""
        if self.search.part:
            return self
        people, lengths = len(self.search.samples), [x.length_cm for x in self.found]
        shortest = searched.supported_length(self.stretches, lengths, people, self.search.least_cm)
        found = [x.where(x.length_cm >= shortest) for x in self.found]
        return replace(
            self,
            found=[
                msgspec.structs.replace(x, stretch=x.stretch.starting_at(shortest))
                for x in found
                if x.stretch.shortest_cm <= shortest
            ],
        )

    def columns(self) -> frames.Columns:
        """A row for each segment. `from_cm` counts from the start of its `stretch`."""
        tables = [*self._tables()]
        return {x: np.concatenate([table[x] for table in tables] or [[]]) for x in _COLUMNS}

    def _tables(self) -> Iterator[dict[str, Any]]:
        names = np.array(self.search.samples, object)
        for number, x in enumerate(self.found, 1):
            for first in range(0, len(x.ends), _ROWS_AT_ONCE):
                ends = x.ends[rows := slice(first, first + _ROWS_AT_ONCE)]
                chromosome = np.full(len(ends), x.stretch.chromosome, object)
                cm = x.length_cm[rows], np.full(len(ends), number), x.start_cm[rows]
                yield dict(zip(_COLUMNS, (*names[ends.T], chromosome, *x.span_bp[rows].T, *cm)))

    def caption(self) -> str:
        return "{segments:,} segments shared among {samples:,} samples".format(**self.summary())

    def summary(self) -> dict[str, Any]:
        """What --json prints."""
        part = self.search.part
        return {
            "part": part and [part.index, part.count],
            "samples": len(self.search.samples),
            "segments": sum(len(x.ends) for x in self.found),
            "genome_cm": sum(x.length_cm for x in self.stretches),
            "calling": searched.quality(self.stretches) if self.found else None,
            "samples_left_out": self.search.samples_left_out,
            "sites_left_out": self.search.sites_left_out,
            "warnings": self.search.warnings,
        }

    __repr__ = as_printed

    def __str__(self) -> str:
        facts = self.summary()
        rows = [("samples", facts["samples"]), ("segments", facts["segments"])]
        rows.append(("genome searched (cM)", facts["genome_cm"]))
        rows += searched.quality_rows(facts["calling"])
        return aligned(rows + [(f"sites {why}", n) for why, n in facts["sites_left_out"].items()])

    def save(self, path: storage.FilePath) -> None:
        """Write a table, compressed if its name ends in .gz. Two comments hold the measurements."""
        from isal.igzip import IGzipFile

        with storage.replacing(path, storage.SEGMENTS) as file:
            if not str(path).lower().endswith(".gz"):
                return self._write(file)
            with IGzipFile(storage.SEGMENTS, "wb", 1, file, mtime=0) as compressed:
                return self._write(compressed)

    def _write(self, file: IO[bytes]) -> None:
        import pyarrow as pa
        from pyarrow import csv

        header = _Header(self.search, self.stretches, self.summary()["segments"])
        lines = f"# {storage.SEGMENTS}", f"# {msgspec.json.encode(header).decode()}"
        file.write("\n".join([*lines, "\t".join(_COLUMNS), ""]).encode())
        names = [*self.search.samples, *(x.chromosome for x in self.stretches)]
        quoting = "needed" if any('"' in x for x in names) else "none"
        options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style=quoting)
        for table in self._tables():
            csv.write_csv(pa.table(table), text := pa.BufferOutputStream(), options)
            file.write(text.getvalue())

    @classmethod
    def load(cls, path: storage.FilePath) -> Self:
        with closing(read_lines(path)) as lines:
            text = "".join(it.islice(lines, 1, 2))
        remedy = "Call the segments again."
        try:
            header = msgspec.json.decode(text.removeprefix("#"), type=_Header)
        except msgspec.MsgspecError as error:
            cause = f"its second line is damaged ({error}), as by saving it from a spreadsheet."
            raise InputError(cause, remedy, file=path) from error
        storage.check_version(header.version, path)
        if not header.calls:
            return cls(
                header.search, _by_stretch(header, *np.empty((2, 0, 2), int), *np.empty((3, 0)))
            )
        aliases = {x: [x.replace("_", "")] for x in _COLUMNS}
        table = read_table(path, aliases, [set(_COLUMNS)], [], "it lacks a column.", remedy)
        if len(table.lines) != header.calls:
            cause = f"it has {len(table.lines):,} segments, and was written with {header.calls:,}."
            remedy = "Use the whole file. To leave samples out, omit them from --samples."
            raise InputError(cause, remedy, file=path)
        known = Codes({x: i for i, x in enumerate(header.search.samples)}, lambda x: [x])
        ends = [table.codes(x, known, "was not searched.", remedy) for x in ("id1", "id2")]
        span_bp = np.column_stack(table.positions("start", "end")).astype(np.int64)
        numbers = (table.numbers(x) for x in ("from_cm", "length_cm", "stretch"))
        return cls(header.search, _by_stretch(header, np.column_stack(ends), span_bp, *numbers))

    @classmethod
    def joined(cls, many: Sequence[Self]) -> Self:
        """Join all the parts of a run, or runs on different chromosomes."""
        many = sorted(many, key=lambda x: x.search.part.index if x.search.part else 0)
        first = many[0].search
        if any((x.search.samples, x.search.ploidy) != (first.samples, first.ploidy) for x in many):
            remedy = "Call all the chromosomes in one run, which --part I/N can share out."
            raise InputError("these files of calls searched different samples.", remedy)
        _check_parts([x.search.part for x in many if x.search.part])
        search = msgspec.structs.replace(
            first,
            least_cm=max(x.search.least_cm for x in many),
            sites_left_out=parts.all_dropped(x.search.sites_left_out for x in many),
            warnings=[*dict.fromkeys(y for x in many for y in x.search.warnings)],
            part=None,
        )
        return cls(search, each_stretch_once([found for x in many for found in x.found]))


def holds_calls(source: Any) -> bool:
    """Whether this is what `ibd call` returned or wrote."""
    is_path = isinstance(source, str | PathLike)
    return storage.kind_of(source) == storage.SEGMENTS if is_path else isinstance(source, Called)


def each_stretch_once(found: list[Found]) -> list[Found]:
    spans = sorted((chromosome_key(x.stretch.chromosome), *x.stretch.span_bp) for x in found)
    for (key, _, last), (next_key, first, _) in it.pairwise(spans):
        if key == next_key and first <= last:
            remedy = "Give each stretch of genome once, and each chromosome its own name."
            raise InputError(f"two of the files overlap on chromosome {key}.", remedy)
    return found


def _check_parts(found: list[parts.Part]) -> None:
    for run, count in {(x.run, x.count) for x in found}:
        if missing := set(range(1, count + 1)) - {x.index for x in found if x.run == run}:
            remedy = f"Run `ibd call` with --part {min(missing)}/{count}, and give every part."
            raise InputError(f"part {min(missing)} of {count} of the calls is missing.", remedy)


def _by_stretch(
    header: _Header,
    ends: IntArray,
    span_bp: IntArray,
    start_cm: FloatArray,
    length_cm: FloatArray,
    number: FloatArray,
) -> list[Found]:
    order = np.argsort(number, kind="stable")
    bounds = number[order].searchsorted(np.arange(1, len(header.stretches) + 2))
    return [
        Found(stretch, *(x[order[first:stop]] for x in (ends, span_bp, start_cm, length_cm)))
        for stretch, first, stop in zip(header.stretches, bounds, bounds[1:])
    ]
