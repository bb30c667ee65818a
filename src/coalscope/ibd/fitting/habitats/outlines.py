"""The habitat that the user describes, with the samples' positions in it."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, choose
from coalscope.core.storage import FilePath
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting.geography import EARTH_RADIUS_KM, on_sphere
from coalscope.ibd.fitting.habitats import drawings
from coalscope.ibd.fitting.habitats.drawings import Projection
from coalscope.ibd.models import rivers
from coalscope.ibd.models.habitats import Box, Habitat, Loop
from coalscope.ibd.models.polygons import Polygon

Described = FilePath | Sequence[float] | None

_WORDS = ("plane", "line")
_COLLINEAR = 0.05  # the samples' scatter across their main axis, over that along it
_STRAIGHT = 0.15  # the same, up to which distances along the axis are within 1% of direct ones
_OFF_LINE = 0.1  # a sample's distance from a line, over the length of line that is sampled
_OFFSHORE = 0.02  # its distance outside a polygon, over the samples' span
_TOUCHING = 0.002  # a gap between lines that is closed, over the samples' span
_MOST_BENT = 45  # degrees between a rectangle's west and east sides, beyond which it is a polygon
_THINNEST = 40  # its length over its width, beyond which the bend does not matter
_MOST_FOR_ANGLE = 500  # samples that orient the rectangle round them all


class Outline(NamedTuple):
    habitat: Habitat
    shape: str  # plane, line, loop, network, rectangle or polygon
    may_end: bool = False  # whether the data are to say where it ends
    bearing: float = 90.0  # of its first axis, in degrees east of north
    drawn: Any = None  # shapely's shape of the user's file, on the samples' `Projection`


def parsed(habitat: Described) -> str | list[float] | None:
    """A word, the name of a file, or four numbers. None leaves the edges to the data."""
    if isinstance(habitat, PathLike) or (isinstance(habitat, str) and Path(habitat).is_file()):
        return str(habitat)
    if isinstance(habitat, str) and "," not in habitat:
        is_file = "." in habitat or "/" in habitat
        return habitat if is_file else choose("habitat (or GeoJSON file)", habitat, _WORDS)
    if habitat is None:
        return None
    try:
        west, east, south, north = habitat.split(",") if isinstance(habitat, str) else habitat
        return [float(x) for x in (west, east, south, north)]
    except ValueError as error:
        cause = "a habitat is plane, line, WEST,EAST,SOUTH,NORTH or a GeoJSON file."
        raise InputError(cause) from error


def outline_of(stats: Stats, habitat: str | list[float] | None, is_directional: bool) -> Outline:
    """`habitat` is as `parsed` gives it."""
    if is_directional and habitat not in (None, "plane"):
        raise InputError("a habitat needs dispersal without direction.", "Drop one of the two.")
    if isinstance(habitat, list):
        return _rectangle(stats, habitat)
    if habitat and habitat not in _WORDS:
        return _from_file(stats, Path(habitat))
    km = on_sphere(stats.coordinates)[:, :2] if stats.geographic else stats.coordinates
    if habitat == "plane":
        return Outline(Box.endless(km), "plane")
    (across, along), axes = np.linalg.eigh(np.cov(km.T))
    if habitat == "line":
        if across > _STRAIGHT**2 * along:
            remedy = "Give the course of the river or shore: --habitat FILE.geojson."
            raise InputError("the samples do not lie along a straight line.", remedy)
        bearing = float(np.degrees(np.arctan2(*axes[:, 1])))
        return Outline(Box.endless((km * axes[:, 1]).sum(axis=1)[:, None]), "line", True, bearing)
    if across < _COLLINEAR**2 * along and len(np.unique(km, axis=0)) > 2:
        raise InputError(
            "the samples lie along a line. The data cannot tell a river or shore from a transect "
            "through a growing population.",
            "Give --habitat line if the population lives along it, or else --habitat plane.",
        )
    km, bearing = _squared_up(km)
    return Outline(Box.endless(km), "plane", not is_directional, bearing)


def as_network(outline: Outline, km: FloatArray) -> Outline:
    """With a single drawn line taken as a network, which ends where it is drawn to."""
    if outline.drawn is None or outline.shape not in ("line", "loop"):
        return outline
    return _network(outline.drawn, km)


def _network(lines: Any, km: FloatArray) -> Outline:
    import shapely

    on_it = shapely.get_coordinates(shapely.shortest_line(lines, shapely.points(km)))[::2]
    return Outline(rivers.Network(km=on_it, shape=lines), "network", drawn=lines)


def _squared_up(km: FloatArray) -> tuple[FloatArray, float]:
    """Positions along the sides of the smallest rectangle round them, and one side's bearing.

    Where samples reach a coast, one side of that rectangle tends to follow it.
    """
    turns, points = np.exp(-1j * np.radians(np.arange(-45, 45, 3))), km @ [1, 1j]
    turned = np.outer(turns, points[:: 1 + len(points) // _MOST_FOR_ANGLE])
    best = turns[np.argmin(np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1))]
    points = points * best
    return np.column_stack([points.real, points.imag]), 90 + float(np.angle(best, deg=True))


def _rectangle(stats: Stats, sides: Sequence[float]) -> Outline:
    """`sides` are west, east, south and north, in the units of the coordinates."""
    box = _box(stats.coordinates, stats.geographic, sides)
    if not stats.geographic:
        return Outline(box, "rectangle")
    west, east, south, north = sides
    east += 360 * (west > east)
    drawn = (projection := Projection.of(stats)).rectangle(west, east, south, north)
    is_bent = (east - west) * abs(np.sin(np.radians(south + north) / 2)) >= _MOST_BENT
    if drawn and is_bent and box.edges.max() < _THINNEST * box.width_km:
        return Outline(Polygon(km=projection.samples(stats), shape=drawn), "rectangle", drawn=drawn)
    return Outline(box, "rectangle", drawn=drawn)


def _box(coordinates: FloatArray, geographic: bool, sides: Sequence[float]) -> Box:
    west, east, south, north = sides
    xy, size = coordinates - [west, south], np.array([east - west, north - south], float)
    if geographic:
        scale = np.radians(EARTH_RADIUS_KM) * np.array([np.cos(np.radians(south + north) / 2), 1])
        size[0] += 360 * (west > east)  # across the date line
        xy, size = (coordinates[:, ::-1] - [west, south]) % 360 * scale, size * scale
    if not ((size > 0).all() and np.isfinite(size).all() and ((xy >= 0) & (xy <= size)).all()):
        remedy = "Give it as WEST,EAST,SOUTH,NORTH, in the units of the samples' coordinates."
        raise InputError("the habitat does not hold all the samples.", remedy)
    return Box(km=xy, edges=np.column_stack([0 * size, size]))


def _from_file(stats: Stats, path: Path) -> Outline:
    import shapely

    km = (projection := Projection.of(stats)).samples(stats)
    parts = np.concatenate([x.parts for x in drawings.read(path, projection)])
    if shapely.get_dimensions(parts[0]) == 2:
        return _polygon(stats, km, drawings.area(parts), path)
    return _lines(stats, km, parts, path)


def _polygon(stats: Stats, km: FloatArray, shape: Any, path: Path) -> Outline:
    import shapely

    if not shape.area:
        raise InputError("the polygon has no area.", "Check its corners.", file=path)
    off, outside = np.zeros(len(km)), ~shapely.contains_xy(shape, *km.T)
    off[outside] = shapely.distance(shape, shapely.points(km[outside]))
    if off.max() > _OFFSHORE * np.ptp(km, axis=0).max():
        raise _astray(stats, off, "outside the polygon", path)
    return Outline(Polygon(km=km, shape=shape), "polygon", drawn=shape)


def _lines(stats: Stats, km: FloatArray, parts: Any, path: Path) -> Outline:
    import shapely

    span, line = np.ptp(km, axis=0).max(), shapely.line_merge(shapely.multilinestrings(parts))
    if line.geom_type != "LineString":
        line = rivers.joined(parts, _TOUCHING * span)
    places, place_of = np.unique(km, axis=0, return_inverse=True)
    off = shapely.distance(line, shapely.points(places))[place_of]
    if line.geom_type != "LineString":
        if off.max() > _OFF_LINE * span:
            raise _astray(stats, off, "from the lines", path)
        return _network(line, km)
    along = shapely.line_locate_point(line, shapely.points(places))[place_of, None]
    if off.max() > _OFF_LINE * np.ptp(along):
        raise _astray(stats, off, "from the line", path)
    if line.is_closed:
        return Outline(Loop(km=along, length_km=line.length), "loop", drawn=line)
    return Outline(Box.endless(along), "line", True, np.nan, line)


def _astray(stats: Stats, off_km: FloatArray, where: str, path: Path) -> InputError:
    return InputError(
        f"sample {stats.ids[off_km.argmax()]} is {off_km.max():.4g} km {where}.",
        f"The file must be in the samples' own coordinates: {Projection.of(stats).units}.",
        file=path,
    )
