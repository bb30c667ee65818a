"""Sample tables."""

import numpy as np

from coalscope.errors import InputError
from coalscope.io.tables import Sheet, Table, TableSource, plain_name
from coalscope.samples import Samples

_ALIASES = {
    "id": ("id", "sample", "iid", "sampleid", "samplename", "individual", "ind", "indiv"),
    "population": ("population", "pop", "popid", "populationid"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long", "lng"),
    "x": ("x", "xkm"),
    "y": ("y", "ykm"),
}
_IN_KM = "For coordinates in kilometres, name the columns x and y."


def read_populations(source: TableSource) -> Samples:
    """Samples with their populations; two columns without a header are id and population."""
    with Sheet(source) as sheet:
        layout = sheet.header(_ALIASES, {"id", "population"}) or sheet.headerless(
            {"id": 0, "population": 1}, lambda cells: len(cells) == 2
        )
        if layout is None:
            remedy = "Name two columns id and population."
            raise InputError("found no samples and populations.", remedy, file=sheet.name)
        table = sheet.read(layout)
    return Samples(ids=_ids(table), populations=table.text("population"))


def read_locations(source: TableSource) -> Samples:
    """Samples with their coordinates, and with their populations where every one has one."""
    with Sheet(source) as sheet:
        layout = sheet.header(_ALIASES, {"id", "latitude", "longitude"}, {"id", "x", "y"})
        if layout is None:
            remedy = "Name the columns id, latitude and longitude; or id, x and y in kilometres."
            raise InputError("found no samples with coordinates.", remedy, file=sheet.name)
        table = sheet.read(layout)
    geographic = "latitude" in table and "longitude" in table
    first, second = map(table.numbers, ("latitude", "longitude") if geographic else ("x", "y"))
    if geographic:
        table.require("latitude", np.abs(first) <= 90, "is outside -90..90.", _IN_KM)
        within = (second >= -180) & (second <= 360)
        table.require("longitude", within, "is outside -180..360.", _IN_KM)
    populations = [plain_name(cell) for cell in table.columns.get("population", [""])]
    return Samples(
        ids=_ids(table),
        populations=populations if all(populations) else None,
        coordinates=np.column_stack([first, second]),
        geographic=geographic,
    )


def _ids(table: Table) -> list[str]:
    rows: dict[str, int] = {}
    for row, name in enumerate(table.text("id")):
        if (first := rows.setdefault(name, row)) != row:
            cause = f"sample {name} is listed twice; it is also on line {table.lines[first]}."
            raise table.error(row, cause, "Keep one of the two rows.")
    return list(rows)
