"""A fitted map: what it holds, as text, as a table, as GeoJSON and as figures."""

from typing import Any

import msgspec

from coalscope.core import storage
from coalscope.core.frames import Columns, Tabular, by_column
from coalscope.core.text import aligned, number, printable
from coalscope.ibd.mapping.results.contents import Cell, Contents
from coalscope.ibd.mapping.results.figures import of_map
from coalscope.plotting.figures import Drawable, Figure

_FIELDS = ("sigma", "density")
_VALUES = [f"{field}{end}" for field in _FIELDS for end in ("", "_lower", "_upper")]


class Map(Contents, Tabular, Drawable, frozen=True, kw_only=True):
    """Dispersal and density across a landscape.

    Attributes:
        cells: Each has `x`, `y`, `sigma`, `density`, the ends of their 95% intervals, such as
            `sigma_lower`, its number of `samples`, and its `shape` as well-known text.
        unknown_cells: The gaps between the samples that the data do not reach.
        uneven_p_value: The chance of so uneven a pattern, were the landscape even.
        averages: `sigma` and `density`, as geometric means over the sampled cells, and `beta`.
        age: The segments' median, in generations. Densities are for that time.
        barriers: The `strength` in km, and the `p_value`, of each line that was drawn.
        regions: The `sigma` and `density` of each region that was drawn.
        contrasts: The `sigma_ratio` and `density_ratio` of each two regions, with p-values.
        periods: The "recent" and "older" maps, if they were asked for.
        change_p_value: The chance of so different a pattern in the two periods, were it the same.

    Examples:
        >>> made = ibd.simulate(values={"sigma": 5, "density": 1}, samples=36, seed=1)
        >>> list(ibd.map(made.stats(), demes=20).to_frame().columns[:4])
        ['x', 'y', 'sigma', 'sigma_lower']
    """

    def doubts(self) -> list[str]:
        found = list(self.warnings)
        if self.uneven_p_value is None:
            found.append("The data are too few to test whether the landscape is even.")
        elif not self.is_uneven:
            found.append(
                f"The data do not reject an even landscape (p = {self.uneven_p_value:.2g}), so any "
                "pattern in the map may be noise."
            )
        return found

    def figures(self) -> dict[str, Figure]:
        return of_map(self)

    def columns(self) -> Columns:
        """A row for each cell. An unknown one has no values."""
        cells = [*self.cells, *self.unknown_cells]
        names = Cell.__struct_fields__
        found = by_column(names, [[getattr(x, name, None) for name in names] for x in cells])
        found["samples"], shapes = [x or 0 for x in found["samples"]], found.pop("shape")
        for name, period in self.periods.items():
            for value in _VALUES:
                own = [getattr(x, value) for x in period.cells]
                found[f"{name}_{value}"] = own + [None] * len(self.unknown_cells)
        return found | {"wkt": shapes}

    def to_geojson(self) -> dict[str, Any]:
        """The table's rows as GeoJSON features, in the samples' own coordinates."""
        import shapely

        columns = dict(self.columns())
        shapes = shapely.to_geojson(shapely.orient_polygons(shapely.from_wkt(columns.pop("wkt"))))
        features = [
            {
                "type": "Feature",
                "properties": dict(zip(columns, row)),
                "geometry": msgspec.json.decode(x),
            }
            for x, *row in zip(shapes, *columns.values())
        ]
        return {"type": "FeatureCollection", "features": features}

    def save_geojson(self, path: storage.FilePath) -> None:
        """Write `to_geojson`, for a GIS. Only an earlier file of cells is ever replaced."""
        with storage.replacing(path, storage.CELLS) as file:
            file.write(msgspec.json.encode({"format": storage.CELLS} | self.to_geojson()) + b"\n")

    def caption(self) -> str:
        return "\n".join([self._heading, *(f"Warning: {x}" for x in self.doubts())])

    @property
    def _heading(self) -> str:
        cells = f"{len(self.cells):,} cells of {number(self.spacing_km)} km"
        return f"ibd map of {printable(self.data)}, in {cells}"

    def __str__(self) -> str:
        rows: list[tuple[object, ...]] = [("", "estimate", "95% interval", "unit", "")]

        def add(name: str, found: Any, p_value: float | None = None) -> None:
            test = "" if p_value is None else f"p = {p_value:.2g}"
            rows.append((name, found.estimate, found.interval, found.unit, test))

        for name, found in self.averages.items():
            add(f"average {name}" if name in _FIELDS else name, found)
        for barrier in self.barriers:
            add(f"strength of barrier {barrier.name}", barrier.strength, barrier.p_value)
        for field in _FIELDS:
            for region in self.regions:
                add(f"{field} in {region.name}", getattr(region, field))
            for x in self.contrasts:
                own = (getattr(x, f"{field}_{end}") for end in ("ratio", "p_value"))
                add(f"{field}, {' over '.join(x.regions)}", *own)
            for name, period in self.periods.items():
                add(f"{name} {field} ({period.age:.0f} generations)", period.averages[field])
        return f"{self._heading}\n\n{aligned(rows)}\n\n{aligned(self._facts())}"

    def _facts(self) -> list[tuple[str, str]]:
        tests = {
            "an even landscape" + " with no barrier" * bool(self.barriers): self.uneven_p_value,
            "one pattern in time": self.change_p_value,
        }
        found = [(f"test of {name}", f"p = {p:.2g}") for name, p in tests.items() if p is not None]
        for field in _FIELDS:
            ends = [
                f"{number(getattr(x, field))} at ({x.x:.4g}, {x.y:.4g})"
                for x in self.extremes(field)
            ]
            found.append((f"{field} in the cells", " to ".join(ends)))
        return [*found, ("median age of segments", f"{number(self.age)} generations")]
