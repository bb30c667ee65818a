"""PLINK's files: .bed and .pgen through Pgenlib, and .ped."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from coalscope.core.arrays import IntArray
from coalscope.core.errors import InputError
from coalscope.core.tables.cells import heading, is_number, plain_name
from coalscope.core.tables.files import read_lines
from coalscope.core.tables.layouts import Bare, is_comment
from coalscope.core.tables.reading import read_table
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genome.maps import ChromosomeMap, GeneticMap, refuse_morgans
from coalscope.genotypes.formats.libraries import reading
from coalscope.genotypes.formats.matrices import Calls, Matrix, bare, sample_names
from coalscope.genotypes.source import Records, Request

_FAM = Bare({"family": 0, "id": 1}, lambda x: len(x) >= 5 and (is_number(x[4]) or x[4] == "NA"))
_BED_START = b"\x6c\x1b\x01"

# A .ped file's alleles are numbered in this order. I stands for any that has several letters.
_LETTERS, _INDELS, _MISSING, _FOREIGN = "ACGT1234B", "ID*", "0.N-?", 255
_PED_BASES = (1 << len(_LETTERS)) - 1 | 1 << len(_LETTERS + _INDELS)
_PED_CODES = bytes(
    0 if x in _MISSING else 2 * ((_LETTERS + _INDELS).find(x) + 1) or _FOREIGN
    for x in (chr(i).upper() for i in range(256))
)


class _Plink(Matrix):
    def genetic_map(self) -> GeneticMap | None:
        """A marker at 0 cM that follows one above 0 has no place on the map."""
        table, maps, file = self._variants, {}, str(self.inputs[1])
        if table.cm is None:
            return None
        ends = table.chromosomes.searchsorted(np.arange(len(table.names) + 1))
        for name, rows in zip(table.names, map(slice, ends, ends[1:])):
            bp, cm = table.positions[rows], table.cm[rows]
            is_mapped = (bp > 0) & ((cm != 0) | (np.maximum.accumulate(cm) <= 0))
            bp, cm = bp[is_mapped].astype(float), cm[is_mapped]
            if (falls := np.diff(cm := cm[np.lexsort((cm, bp))]) < 0).any():
                cause = f"its map falls at {name}:{bp[falls.argmax() + 1]:.0f}."
                remedy = "Mend its column of cM, or give --map or --rate."
                raise InputError(cause, remedy, file=file)
            if len(cm) and cm[-1] > cm[0]:
                maps[chromosome_key(name)] = ChromosomeMap(bp, cm)
        if maps:
            refuse_morgans(list(maps.values()), file)
        return GeneticMap(maps) if maps else None


class Pgen(_Plink):
    endings: ClassVar[tuple[str, str]] = ".pvar", ".psam"
    layouts = (
        bare("chromosome", "id", "cM", "position", "others", "reference"),
        bare("chromosome", "id", "position", "others", "reference"),
    )

    @cached_property
    def samples(self) -> list[str]:
        table = read_table(
            self._beside(self.endings[1]),
            {"family": ["fid"], "id": ["iid"]},
            [{"id"}],
            [_FAM],
            "not a table of PLINK's samples.",
            "Its columns should be: FID, IID, father, mother, sex and phenotype.",
            is_ragged=True,
        )
        return sample_names(table.columns.get("family", table.columns["id"]), table.text("id"))

    @cached_property
    def _allele_offsets(self) -> IntArray | None:
        """Pgenlib must be told how many alleles each variant has, if any has over two."""
        if (table := self._variants).bases.max() < 8:
            return None
        counts = np.zeros(len(table.rows) + 1, np.uintp)
        counts[1:][table.rows] = np.frexp(table.bases.astype(float))[1] - 1
        return counts.cumsum(dtype=np.uintp)

    @contextmanager
    def _calls(self, columns: IntArray) -> Iterator[Calls]:
        import pgenlib

        from coalscope.genotypes.formats import _array_kernels

        def calls(rows: IntArray) -> IntArray:
            alleles = np.empty((len(rows), 2 * len(columns)), np.int32)
            phased, codes = np.zeros((len(rows), len(columns)), bool), np.empty_like(alleles, "i1")
            if file.hardcall_phase_present():
                file.read_alleles_and_phasepresent_list(rows.astype(np.uint32), alleles, phased)
            else:
                file.read_alleles_list(rows.astype(np.uint32), alleles)
            _array_kernels.encode(alleles.ravel(), phased.ravel(), codes.ravel())
            return codes

        self._check_size()
        options: dict[str, Any] = {"allele_idx_offsets": self._allele_offsets}
        with reading(self.name, "a PLINK file"):
            sizes, subset = (len(self.samples), self.estimated_records), columns.astype(np.uint32)
            file = pgenlib.PgenReader(os.fsencode(self.path), *sizes, subset, **options)
            with closing(file):
                yield calls

    def _check_size(self) -> None:
        with self.path.open("rb") as file:
            start = file.read(11)
        if not start.startswith(_BED_START[:2]) or start[2:3] == b"\0":
            remedy = "Write it with `plink --make-bed`. A BED file of regions goes to --mask."
            raise InputError("not a binary file of PLINK 1.9 or 2.", remedy, file=self.name)
        if start.startswith(_BED_START):
            return self._check_rows()
        variants, samples = (int.from_bytes(x, "little") for x in (start[3:7], start[7:]))
        if (variants, samples) != (self.estimated_records, len(self.samples)):
            raise self._mismatch(f"it has {samples:,} and {variants:,}")

    def _check_rows(self) -> None:
        """Check the size of a .bed file, which does not state its shape.

        Each byte holds four calls.
        """
        width, used = -(-len(self.samples) // 4), 2 * ((len(self.samples) - 1) % 4 + 1)
        if (size := self.path.stat().st_size) != (expected := 3 + self.estimated_records * width):
            raise self._mismatch(f"it has {size:,} bytes, not {expected:,}")
        last_bytes = np.memmap(self.path, np.uint8, "r", 3)[width - 1 :: width][:1000]
        if np.ptp(last_bytes.astype(int) >> used):
            raise self._mismatch("it has calls of more samples")


class Bed(Pgen):
    endings = ".bim", ".fam"


class Ped(_Plink):
    """Each line is a sample, so the whole file is held, at two bytes to a call."""

    endings = ".map", ""
    layouts = bare("chromosome", "id", "cM", "position"), bare("chromosome", "id", "position")

    @cached_property
    def _content(self) -> tuple[list[str], IntArray]:
        """The samples, and codes[sample, variant] with each call's two in one number."""
        families, ids, rows = [], [], []
        with closing(read_lines(self.path)) as lines:
            for number, line in enumerate(lines, 1):
                cells = _as_blanks(line).split(None, 6)
                if cells and not is_comment(cells[0]) and heading(cells[0]) != "fid":
                    rows.append(self._codes(cells[6] if len(cells) == 7 else "", number))
                    families.append(plain_name(cells[0]))
                    ids.append(plain_name(cells[1]))
        if not rows:
            raise InputError(
                "it lists no samples.", "Check the step that wrote it.", file=self.name
            )
        codes = np.frombuffer(b"".join(rows), np.int16).reshape(len(rows), self.estimated_records)
        return sample_names(families, ids), codes

    def _codes(self, alleles: str, line: int) -> bytes:
        """A call's two letters may be written together."""
        letters, count = alleles.encode().translate(None, b" \t\r\n"), 2 * self.estimated_records
        if len(letters) != count and len(words := alleles.split()) != count:
            cause = f"{len(words):,} alleles follow the first six columns, not {count:,}."
            remedy = f"There should be two for each variant in {self.inputs[1].name}."
            raise InputError(cause, remedy, file=self.name, line=line)
        if len(letters) != count:
            letters = "".join(_letter(x) for x in words).encode(errors="replace")
        if (foreign := (codes := letters.translate(_PED_CODES)).find(_FOREIGN)) >= 0:
            cause = f"'{letters[foreign:].decode(errors='replace')[0]}' is not an allele."
            remedy = "Use A, C, G and T, or 1 to 4, and 0 for a missing allele."
            raise InputError(cause, remedy, file=self.name, line=line)
        return codes

    @cached_property
    def samples(self) -> list[str]:
        return self._content[0]

    @contextmanager
    def _calls(self, columns: IntArray) -> Iterator[Calls]:
        codes = self._content[1]
        yield lambda rows: np.ascontiguousarray(codes[:, rows][columns].T).view(np.int8)

    def records(self, request: Request) -> Iterator[Records]:
        for records in super().records(request):
            yield records._replace(bases=np.full_like(records.bases, _PED_BASES))


def _as_blanks(line: str) -> str:
    """A spreadsheet may have separated the columns otherwise, and quoted them."""
    return line.translate({ord(x): " " for x in ',;|"'}) if re.search('[,;|"]', line) else line


def _letter(word: str) -> str:
    return word if len(word) == 1 else "0" if word in ("NA", "-9") else "I"
