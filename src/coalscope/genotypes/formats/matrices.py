"""Formats that keep their calls as a matrix, beside tables of the variants and the samples."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.core.tables.cells import is_number, plain_name
from coalscope.core.tables.layouts import CHROMOSOME, Bare
from coalscope.core.tables.reading import Sheet, Table
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.formats import stacks, vcf
from coalscope.genotypes.source import UNKNOWN, Chooser, Place, Records, Request, Source

Calls = Callable[[IntArray], IntArray]  # from rows of the file's matrix to `Records.codes`

_UNPLACED = "0"
_is_indel = re.compile(r"(?i)[ACGTN]{2,}|[ID*-]|<.*").fullmatch
_HEADINGS = {
    "chromosome": CHROMOSOME,
    "position": ("pos", "position", "bp", "positionbp"),
    "id": ("id", "snp", "marker"),
    "cM": ("cm",),
    "reference": ("ref", "a2"),
    "others": ("alt", "a1"),
    "filter": ("filter",),
    "info": ("info",),
}


class Variants(NamedTuple):
    """Sorted by chromosome and position. Those without a place are at 0, on chromosome 0."""

    names: np.ndarray  # of the chromosomes, which are numbered
    rows: IntArray  # each variant's own in the file
    chromosomes: IntArray
    positions: IntArray
    bases: IntArray  # this and the next two are as in `Records`
    stated: IntArray
    passed: BoolArray
    cm: FloatArray | None  # None if they are all 0


class Matrix(Source):
    """Offsets count the variants in sorted order, so the file itself need not be sorted."""

    is_sorted = True
    partition_calls = 12_000_000
    endings: ClassVar[tuple[str, str]]  # of the tables of variants and of samples
    layouts: ClassVar[Sequence[Bare]]  # of the variants, where they have no header

    @abstractmethod
    def _calls(self, columns: IntArray) -> AbstractContextManager[Calls]:
        """A function that reads these samples' calls."""

    def _beside(self, ending: str) -> Path:
        stem = re.sub(r"(?i)\.[a-z]+(\.gz)?$", "", self.path.name)
        for name in (ending, ending.upper(), f"{ending}.gz", f"{ending}.zst"):
            if (path := self.path.with_name(stem + name)).is_file():
                return path
        cause = f"it needs {stem}{ending} beside it."
        raise InputError(cause, "Keep the files of a set together, with one name.", file=self.name)

    @property
    def inputs(self) -> list[Any]:
        folder = Path(self.name).parent
        return [self.given, *(folder / self._beside(x).name for x in self.endings if x)]

    @cached_property
    def _variants(self) -> Variants:
        return _read_variants(self._beside(self.endings[0]), self.layouts)

    @cached_property
    def estimated_records(self) -> int:
        return len(self._variants.rows)

    @cached_property
    def has_all_sites(self) -> bool:
        return False

    def offsets(self) -> range:
        return range(self.estimated_records)

    def places(self, offsets: Iterable[int], choose: Chooser) -> Iterator[Place]:
        names, _, chromosomes, positions, *_ = self._variants
        for offset in offsets:
            onward = range(offset, len(positions))
            yield choose(Place(i, names[chromosomes[i]], int(positions[i])) for i in onward)

    def records(self, request: Request) -> Iterator[Records]:
        table = self._variants
        with self._calls(self.columns_of(request.samples)) as calls:
            for batch in slices(self.offsets(), request.offsets, request.batch_size):
                positions = table.positions[batch].astype(np.int64)
                yield Records(
                    chromosomes=table.names[table.chromosomes[batch]],
                    positions=positions,
                    codes=calls(table.rows[batch]),
                    bases=table.bases[batch].astype(np.int64),
                    stated=table.stated[batch],
                    passed=table.passed[batch],
                    ends=positions,
                )

    def _mismatch(self, detail: str) -> InputError:
        cause = (
            f"it does not fit the {len(self.samples):,} samples and {self.estimated_records:,} "
            f"variants that are listed beside it: {detail}."
        )
        remedy = "Make the set of files again. Editing one of them does not remove any calls."
        return InputError(cause, remedy, file=self.name)


def slices(whole: range, offsets: range | None, size: int) -> Iterator[slice]:
    """Cut the offsets at each multiple of `size`."""
    wanted = whole if offsets is None else whole[offsets.start : offsets.stop]
    for start in range(wanted.start // size * size, wanted.stop if wanted else 0, size):
        yield slice(max(start, wanted.start), min(start + size, wanted.stop))


def bare(*roles: str) -> Bare:
    """The layout of a table of variants with these columns."""
    at = roles.index("position")
    columns = {role: i for i, role in enumerate(roles)}
    return Bare(columns, lambda cells: len(cells) == len(roles) and is_number(cells[at]))


def sample_names(families: Sequence[str], ids: Sequence[str]) -> list[str]:
    """PLINK's IID; or FID_IID, as in its VCFs, for each IID that is in several families."""
    times = Counter(ids)
    return [x if times[x] == 1 else f"{family}_{x}" for family, x in zip(families, ids)]


def _read_variants(path: Path, layouts: Sequence[Bare]) -> Variants:
    numbers: dict[str, tuple[int, str]] = {}  # each chromosome's number and name, by its key
    with Sheet(path, preamble="##") as sheet:
        found = [sheet.header(_HEADINGS, {"chromosome", "position", "id"})]
        layout = found[0] or next(filter(None, map(sheet.headerless, layouts)), None)
        if layout is None:
            remedy = f"Its columns should be: {', '.join(layouts[0].columns)}."
            raise InputError("not a table of variants.", remedy, file=path)
        chunks = [_columns(table, numbers) for table in sheet.chunks(layout)]
    if not chunks:
        raise InputError("it lists no variants.", "Check the step that wrote it.", file=path)
    columns = [*map(np.concatenate, zip(*chunks))]
    rows = np.lexsort((columns[1], columns[0]))
    *others, cm = (_narrow(x[rows]) for x in columns)
    names = np.array([name for _, name in numbers.values()], object)
    return Variants._make([names, _narrow(rows), *others, cm if cm.any() else None])


def _columns(table: Table, numbers: dict[str, tuple[int, str]]) -> list[np.ndarray]:
    """The fields of `Variants`, from the chromosomes on."""
    (positions,), cells = table.positions("position"), table.columns
    is_whole = (positions == positions.round()) & (abs(positions) < 2**53)
    table.require("position", is_whole, "is not a whole number of bases.", "Check the columns.")
    chromosomes, count = _chromosomes(table, positions, numbers), len(positions)
    positions[chromosomes == numbers.get(_UNPLACED, [-1])[0]] = 0
    stated, passed, bases = (np.full(count, x) for x in (UNKNOWN, True, _single_bases("A", "C")))
    if "reference" in table and "others" in table:
        bases = table.mapped(_single_bases, "reference", "others")
    if "info" in table:
        alleles = cells.get("reference", "A" * count), cells.get("others", "C" * count)
        stated[:] = [*map(vcf.stated_allele, (vcf.tag("AA", x) for x in cells["info"]), *alleles)]
    if "filter" in table:
        passed = table.mapped({".", "PASS"}.__contains__, "filter")
    has_map = "cM" in table and not {"0", "NA", "."}.issuperset(table.distinct("cM")[0])
    cm = table.numbers("cM", is_small=True) if has_map else np.zeros(count)
    return [chromosomes, positions.astype(np.int64), bases, stated, passed, cm]


def _chromosomes(
    table: Table, positions: FloatArray, numbers: dict[str, tuple[int, str]]
) -> IntArray:
    """Each variant's chromosome, by its number. New ones are added to `numbers`."""

    def number(name: str) -> int:
        name = plain_name(name)
        return numbers.setdefault(chromosome_key(name), (len(numbers), name))[0]

    written = table.distinct("chromosome")[0]
    if positions.min() <= 0 or not {_UNPLACED, stacks.UNPLACED}.isdisjoint(written):
        names = map(_placed, table.columns["chromosome"], table.columns["id"], positions.tolist())
        table = replace(table, columns={"chromosome": [*names]})
    return table.mapped(number, "chromosome")


def _placed(chromosome: str, id: str, position: float) -> str:
    """VCFtools puts scaffolds on chromosome 0, with IDs such as scaffold7:120."""
    if position <= 0:  # PLINK leaves out a negative position
        return _UNPLACED
    chromosome, id = chromosome.strip(), id.strip()
    name, _, at = id.rpartition(":")
    is_named = chromosome == _UNPLACED and name and at == f"{position:.0f}"
    return name if is_named else stacks.locus(chromosome, id)


def _single_bases(reference: str, others: str) -> int:
    """Arrays name their alleles freely, as 1 and 2 or A and B, so any but an indel is a base."""
    first, *rest = ("N" if _is_indel(x.strip()) else "A" for x in (reference, *others.split(",")))
    return vcf.single_bases(first, ",".join(rest))


def _narrow(values: np.ndarray) -> np.ndarray:
    """Store the table in small types: every worker holds it, and it may have 100 million rows."""
    if values.dtype.kind != "i":
        return values
    return values.astype(np.min_scalar_type(-max(int(values.max()) + 1, 2)))
