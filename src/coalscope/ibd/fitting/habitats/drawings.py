"""Shapes that the user draws in GeoJSON, on one flat map with the samples."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.core.storage import FilePath
from coalscope.core.tables.files import read_text
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting.geography import EARTH_RADIUS_KM, on_sphere

_LONGEST_SIDE = 0.5  # degrees. GeoJSON's sides are straight in degrees, and so curve on the map.
_SEAM = 0.002  # degrees, by which polygons that were cut at the date line are made to overlap
_SLIT_KM = 0.001


@dataclass(frozen=True)
class Projection:
    """Between GeoJSON's (x, y) and km. Degrees are mapped azimuthal equidistant about a centre."""

    centre: tuple[float, float] | None  # longitude and latitude; None if x and y are km already

    @classmethod
    def of(cls, stats: Stats) -> Self:
        if not stats.geographic:
            return cls(None)
        # About latitude and longitude 0, the axes east, north and up are those of the globe.
        y, z, x = on_sphere(stats.coordinates, about=np.zeros((1, 2))).mean(axis=0)
        return cls(tuple(np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))]).tolist()))

    @property
    def units(self) -> str:
        return "longitude and then latitude" if self.centre else "x and y in km"

    def samples(self, stats: Stats) -> FloatArray:
        return self.to_km(stats.coordinates[:, ::-1] if self.centre else stats.coordinates)

    def to_km(self, xy: FloatArray) -> FloatArray:
        if self.centre is None:
            return xy
        degrees = np.column_stack([xy[:, 1], xy[:, 0] % 360])  # so that -180 is exactly 180
        east, north, up = on_sphere(degrees, about=np.array([self.centre[::-1]])).T
        scale = 1 / np.sinc(np.arctan2(np.hypot(east, north), up) / np.pi)
        return np.column_stack([east * scale, north * scale])

    def from_km(self, km: FloatArray) -> FloatArray:
        """Longitudes stay within 180° of the centre's, so a shape is whole across the date line."""
        if self.centre is None:
            return km
        (longitude, latitude), angle = np.radians(self.centre), np.hypot(*km.T) / EARTH_RADIUS_KM
        east, north = km.T / EARTH_RADIUS_KM * np.sinc(angle / np.pi)
        outward = np.cos(angle) * np.cos(latitude) - north * np.sin(latitude)
        height = np.cos(angle) * np.sin(latitude) + north * np.cos(latitude)
        found = longitude + np.arctan2(east, outward), np.arcsin(height.clip(-1, 1))
        return np.degrees(np.column_stack(found))

    def rectangle(self, west: float, east: float, south: float, north: float) -> Any:
        """The area in km between two meridians and two parallels. It may close round a pole.

        None if it holds the point opposite the centre, which no flat map can.
        """
        import shapely

        assert self.centre is not None
        longitude, latitude = self.centre
        if south <= -latitude <= north and (longitude + 180 - west) % 360 <= east - west:
            return None
        seam = _SEAM * (east >= west + 360)
        box = shapely.box(west, max(south, -90), min(east, west + 360) + seam, min(north, 90))
        return area(shapely.transform(box.segmentize(_LONGEST_SIDE), self.to_km))

    def shapes_from_km(self, shapes: Any) -> Any:
        """Shapes round a pole are cut along the meridian opposite the centre."""
        import shapely

        if self.centre is not None:
            latitude = np.radians(self.centre[1])
            side, pole = np.copysign(1, latitude), EARTH_RADIUS_KM * (np.pi / 2 - abs(latitude))
            slit = shapely.box(-_SLIT_KM, side * (pole - _SLIT_KM), _SLIT_KM, side * 2e4)
            if np.any(is_cut := shapely.intersects(shapes, slit)):
                shapes = np.where(is_cut, shapely.difference(shapes, slit), shapes)[()]
                shapes = shapely.segmentize(shapes, shapely.length(shapes).clip(1) / 100)
        return shapely.transform(shapes, self.from_km)


class Drawing(NamedTuple):
    name: str  # the feature's, or else its number
    parts: Any  # an array of shapely's lines, or of its polygons, in km
    properties: dict[str, Any]  # the feature's, by their names in lower case


def read(
    path: FilePath, projection: Projection, dimensions: int | None = None, needed: bool = True
) -> list[Drawing]:
    """A file's lines (1 dimension) or polygons (2). By default, its polygons if it has any."""
    import shapely

    features = _features(path)
    parts = [shapely.get_parts(shapely.get_parts(shape)) for shape, _ in features]
    sizes = [np.where(shapely.is_empty(x), 0, shapely.get_dimensions(x)) for x in parts]
    wanted = dimensions or max((x.max(initial=0) for x in sizes), default=0)
    if needed and not (wanted and any((x == wanted).any() for x in sizes)):
        kind = ("line or polygon", "line", "polygon")[dimensions or 0]
        raise InputError(f"found no {kind}.", "Draw one.", file=path)
    return [
        Drawing(str(x.get("name", i)), _in_km(own[size == wanted], projection, path), x)
        for i, ((_, x), own, size) in enumerate(zip(features, parts, sizes), 1)
        if (size == wanted).any()
    ]


def _features(path: FilePath) -> list[tuple[Any, dict[str, Any]]]:
    """The shape and properties of each. A GIS may write features without a shape, which go."""
    import shapely

    try:
        whole = msgspec.json.decode(read_text(path), type=dict[str, Any])
        features = msgspec.convert(whole.get("features", [whole]), list[dict[str, Any]])
        drawn = [x for x in features if x.get("geometry", x) is not None]
        return [(shapely.from_geojson(msgspec.json.encode(x)), _properties(x)) for x in drawn]
    except (shapely.errors.ShapelyError, msgspec.DecodeError) as error:
        remedy = "Save it as GeoJSON, with lines or polygons."
        cause = f"this is not valid GeoJSON ({str(error).split('Exception: ')[-1].strip()})."
        raise InputError(cause, remedy, file=path) from error


def _properties(feature: dict[str, Any]) -> dict[str, Any]:
    properties = feature.get("properties")
    named = properties.items() if isinstance(properties, dict) else ()
    return {key.strip().lower(): x for key, x in named if x not in (None, "")}


def _in_km(parts: Any, projection: Projection, path: FilePath) -> Any:
    import shapely

    if projection.centre is None:
        return parts
    if np.abs(shapely.get_coordinates(parts)).max() > 360:
        remedy = f"The file must be in the samples' own coordinates: {projection.units}."
        raise InputError("its coordinates are not degrees.", remedy, file=path)
    parts = _across_date_line(parts, projection.centre[0])
    return shapely.transform(shapely.segmentize(parts, _LONGEST_SIDE), projection.to_km)


def _across_date_line(parts: Any, centre: float) -> Any:
    """GeoJSON cuts a shape at the date line. Many files step from 179 to -179 instead."""
    import shapely

    def near_centre(xy: FloatArray) -> FloatArray:
        return xy - np.outer(np.round((xy[:, 0] - centre) / 360), [360, 0])

    def overlapping(xy: FloatArray) -> FloatArray:
        return xy + np.outer(np.sign(xy[:, 0]) * np.isclose(abs(xy[:, 0]), 180), [_SEAM, 0])

    west, _, east, _ = shapely.bounds(parts).T
    is_cut = np.isclose(west, -180) | np.isclose(east, 180)
    moved = shapely.transform(parts, near_centre)
    parts = np.where(~is_cut & (shapely.length(moved) < shapely.length(parts) - 1), moved, parts)
    is_seam = is_cut & (shapely.get_dimensions(parts) == 2)
    return np.where(is_seam, shapely.transform(parts, overlapping), parts)


def area(parts: Any) -> Any:
    """Polygons as one shape, even if they overlap or cross themselves."""
    import shapely

    return shapely.union_all(shapely.make_valid(parts, method="structure"))
