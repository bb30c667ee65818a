"""VCF Zarr, as bio2zarr and sgkit write it: a folder, or a zip file of one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.core.errors import InputError, optional
from coalscope.core.tables.cells import plain_name
from coalscope.genotypes.formats import stacks, vcf
from coalscope.genotypes.formats.libraries import reading
from coalscope.genotypes.formats.matrices import slices
from coalscope.genotypes.source import (
    DETAILS,
    FIELDS,
    POLYPLOID,
    UNKNOWN,
    Chooser,
    Place,
    Records,
    Request,
    Source,
)

_NEEDED = (
    "call_genotype",
    "sample_id",
    "contig_id",
    "variant_contig",
    "variant_position",
    "variant_allele",
)
_BLOCK_CALLS = 1 << 22  # read at once, if the chunks are smaller: each read has a fixed cost
_METADATA = ".zarray", "zarr.json"  # of an array, in Zarr's versions 2 and 3


class _Arrays(dict[str, Any]):
    """A store's arrays, each opened when first wanted. None stands for one that it lacks."""

    def __init__(self, group: Any) -> None:
        self._group = group

    def __missing__(self, name: str) -> Any:
        return self.setdefault(name, self._group.get(name))


class Vcz(Source):
    """Offsets count records."""

    is_sorted = True
    partition_calls = 12_000_000
    _folder: _Arrays | None = None

    @contextmanager
    def _open(self) -> Iterator[_Arrays]:
        """A folder's arrays are opened only once, since they hold no file open."""
        zarr = optional("zarr", extra="zarr", purpose=f"reading {self.name}")
        with reading(self.name, "a VCF Zarr store"):
            if self.path.is_dir():
                if self._folder is None:
                    self._folder = _Arrays(zarr.open_group(self.path, mode="r"))
                yield self._folder
            else:
                with zarr.storage.ZipStore(self.path, read_only=True) as store:
                    yield _Arrays(zarr.open_group(store, mode="r"))

    @property
    def inputs(self) -> list[Any]:
        """A folder is recognised by the shape of its calls, and by its positions."""
        if not self.path.is_dir():
            return [self.given]
        shape = [Path(self.name, "call_genotype", x) for x in _METADATA]
        first = [Path(self.name, "variant_position", x) for x in ("0", "c/0")]
        return [self.given, *filter(Path.is_file, shape + first)]

    @cached_property
    def _index(self) -> tuple[list[str], frozenset[str], np.ndarray, IntArray, IntArray]:
        """The samples, fields and contigs; and each record's contig and position."""
        with self._open() as arrays:
            for name in (x for x in _NEEDED if arrays[x] is None):
                remedy = "Make it from a VCF of genotypes with `vcf2zarr convert`."
                raise InputError(f"it has no array {name}.", remedy, file=self.name)
            return (
                [*map(plain_name, _strings(arrays["sample_id"][:]).tolist())],
                frozenset(x for x in FIELDS if arrays[f"call_{x}"] is not None),
                _strings(arrays["contig_id"][:]).astype(object),
                arrays["variant_contig"][:],
                arrays["variant_position"][:],
            )

    @cached_property
    def samples(self) -> list[str]:
        return self._index[0]

    @cached_property
    def fields(self) -> frozenset[str]:
        return self._index[1]

    @cached_property
    def estimated_records(self) -> int:
        return len(self._index[4])

    def offsets(self) -> range | None:
        return None if stacks.UNPLACED in self._index[2][:1] else range(self.estimated_records)

    def places(self, offsets: Iterable[int], choose: Chooser) -> Iterator[Place]:
        *_, names, contigs, positions = self._index
        for offset in offsets:
            onward = range(offset, len(positions))
            yield choose(Place(i, names[contigs[i]], int(positions[i])) for i in onward)

    def cohort_counts(self, records: int) -> IntArray:
        with self._open() as arrays:
            if arrays["variant_AC"] is None or arrays["variant_AN"] is None:
                return super().cohort_counts(records)
            total = arrays["variant_AN"][:records].astype(int)
            counts = arrays["variant_AC"][:records].reshape(len(total), -1)
        return np.column_stack([np.where((counts[:, 1:] >= 0).any(1), -1, counts[:, 0]), total])

    def records(self, request: Request) -> Iterator[Records]:
        columns, whole = self.columns_of(request.samples), range(self.estimated_records)
        with self._open() as arrays:
            chunk = arrays["call_genotype"].chunks[0]
            size = chunk * max(_BLOCK_CALLS // (chunk * (len(self.samples) + 100)), 1)
            # Some callers want only the first batch, so it is read alone.
            wanted = whole if request.offsets is None else request.offsets
            cut = min(((wanted.start + request.batch_size) // chunk + 1) * chunk, wanted.stop)
            parts = range(wanted.start, cut), range(cut, wanted.stop)
            for rows in (x for part in parts for x in slices(whole, part, size)):
                codes = _codes(arrays, rows, columns) if request.codes else np.empty(0, np.int8)
                found = self._records(arrays, rows, codes, request)
                if request.doubts or request.details:
                    found = self._with_fields(found, arrays, rows, columns, request)
                yield found

    def _records(self, arrays: _Arrays, rows: slice, codes: IntArray, request: Request) -> Records:
        *_, names, contigs, positions = self._index
        names, positions = names[contigs[rows]], positions[rows].astype(np.int64)
        if stacks.UNPLACED in names and arrays["variant_id"] is not None:
            names[:] = [*map(stacks.locus, names, _strings(arrays["variant_id"][rows]))]
        references, *others = _strings(arrays["variant_allele"][rows]).T.tolist()
        joined = others[0] if len(others) == 1 else [",".join(x).rstrip(",") for x in zip(*others)]
        alleles = references, joined or [""] * len(names)
        stated, ends = np.full(len(names), UNKNOWN), positions.copy()
        if request.ancestral and arrays["variant_AA"] is not None:
            tags = _strings(arrays["variant_AA"][rows]).reshape(len(names), -1)[:, 0]
            stated[:] = [*map(vcf.stated_allele, tags.tolist(), *alleles)]
        if arrays["variant_END"] is not None:
            tags = arrays["variant_END"][rows].tolist()
            ends[:] = [*map(vcf.block_end, positions.tolist(), alleles[1], tags)]
        bases = np.fromiter(map(vcf.single_bases, *alleles), np.int64)
        return Records(names, positions, codes, bases, stated, _passed(arrays, rows), ends)

    def _with_fields(
        self, records: Records, arrays: _Arrays, rows: slice, columns: IntArray, request: Request
    ) -> Records:
        shape = len(records.positions), len(columns)
        doubts = np.zeros(shape, np.int8)
        details = np.full((*shape, DETAILS), -1, np.int32) if request.details else None
        for key in self.fields:
            values = _of_samples(arrays[f"call_{key}"], rows, columns)
            fields = {key: _strings(values).ravel() if key == "FT" else values}
            vcf.from_fields(
                fields, doubts.ravel(), None if details is None else details.reshape(-1, DETAILS)
            )
        return records._replace(doubts=doubts if request.doubts else None, details=details)


def _strings(values: np.ndarray) -> np.ndarray:
    return values.astype(np.dtypes.StringDType(), copy=False)


def _of_samples(array: Any, rows: slice, columns: IntArray) -> np.ndarray:
    values = array[rows, int(columns[0]) : int(columns[-1]) + 1]
    return values if values.shape[1] == len(columns) else values.take(columns - columns[0], axis=1)


def _codes(arrays: _Arrays, rows: slice, columns: IntArray) -> IntArray:
    from coalscope.genotypes.formats import _array_kernels

    alleles = _of_samples(arrays["call_genotype"], rows, columns)
    phased = np.zeros(alleles.shape[:2], bool)
    if arrays["call_genotype_phased"] is not None:
        phased = _of_samples(arrays["call_genotype_phased"], rows, columns)
    pairs = alleles[..., :2] if alleles.shape[2] > 1 else np.insert(alleles, 1, -2, axis=2)
    codes = np.empty(pairs.shape, np.int8)
    _array_kernels.encode(pairs.ravel(), phased.ravel(), codes.ravel())
    if alleles.shape[2] > 2:
        codes[alleles[..., 2] != -2, 1] = POLYPLOID
    return codes.reshape(len(codes), -1)


def _passed(arrays: _Arrays, rows: slice) -> BoolArray:
    if arrays["variant_filter"] is None:
        return np.ones(rows.stop - rows.start, bool)
    is_failure = _strings(arrays["filter_id"][:]) != "PASS"
    return ~arrays["variant_filter"][rows][:, is_failure].any(axis=1)
