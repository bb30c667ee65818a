"""The layouts of segment files."""

from collections.abc import Iterator

import numpy as np

from coalscope.errors import InputError, choose
from coalscope.io.tables import CHROMOSOME, Layout, Sheet, Table, TableSource, is_number

FORMATS = ("auto", "plain", "hap-ibd")

_PLAIN = {
    "sample 1": ("id1", "sample1", "iid1", "ind1"),
    "sample 2": ("id2", "sample2", "iid2", "ind2"),
    "population 1": ("pop1", "population1"),
    "population 2": ("pop2", "population2"),
    "chromosome": CHROMOSOME,
    "length": ("lengthcm", "cm"),
}
_HAP_IBD = {"sample 1": 0, "sample 2": 2, "chromosome": 4, "length": 7}


def read_segments(source: TableSource, format: str) -> Iterator[Table]:
    """Chunks with a length in cM, two samples or two populations, and perhaps a chromosome."""
    format = choose("format", format, FORMATS)
    with Sheet(source) as sheet:
        layout = None
        if format != "hap-ibd":
            pairs = ({f"{kind} 1", f"{kind} 2", "length"} for kind in ("sample", "population"))
            layout = sheet.header(_PLAIN, *pairs)
        if layout is None and format != "plain":
            layout = _hap_ibd(sheet, is_stated=format == "hap-ibd")
        if layout is None:
            raise InputError(
                "not segments in a known layout.",
                "Use hap-ibd's output, or name the columns id1, id2 and length_cm "
                "(or pop1, pop2 and length_cm).",
                file=sheet.name,
            )
        yield from sheet.chunks(layout)


def _is_hap_ibd(cells: list[str]) -> bool:
    return (
        len(cells) == 8
        and {cells[1], cells[3]} <= {"1", "2"}
        and all(map(is_number, cells[5:]))
        and cells[5].isdecimal()
        and cells[6].isdecimal()
    )


def _hap_ibd(sheet: Sheet, *, is_stated: bool) -> Layout | None:
    layout = sheet.headerless(_HAP_IBD, _is_hap_ibd)
    rows = [row.cells for row in sheet.head if _is_hap_ibd(row.cells)]
    if layout is None or is_stated or len(rows) < 30:
        return layout
    # Beagle 4.1 writes the same first seven columns, and then a LOD score.
    spans = np.array([float(cells[6]) - float(cells[5]) for cells in rows])
    last = Table(sheet, [layout.first_line] * len(rows), {"length": [c[7] for c in rows]})
    ranks = [np.argsort(np.argsort(x, kind="stable")) for x in (spans, last.numbers("length"))]
    if np.corrcoef(np.array(ranks, float))[0, 1] < 0.1:
        raise InputError(
            "the last column does not grow with the span in bases, so it may be a LOD score.",
            "If it is the length in cM, give --format hap-ibd.",
            file=sheet.name,
        )
    return layout
