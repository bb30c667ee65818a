"""Pairs of samples, in rows of like distance, and by the places that they join."""

import itertools as it
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError

if TYPE_CHECKING:
    from coalscope.ibd.fitting._pair_counts import Cloud

EARTH_RADIUS_KM = 6371.0088
MOST_PLACES = 16
_CLUMPING = 125  # of n points, the cube root of n over this form a clump, which is fastest
_MOST_IMAGED = 500  # samples whose mirror images stand for those of all
_EXPOSURES = 4  # classes of link, by nearness to the coasts


@dataclass(frozen=True, kw_only=True)
class Geography:
    """A link is a pair of places, or a place paired with itself. Rows rise in distance."""

    distances_km: FloatArray  # [row]
    directions: FloatArray  # [row, (cos 2a, sin 2a)] for the angle a from east; 0 unless asked for
    # Squared distances, and counts [row, those].
    images: tuple[FloatArray, FloatArray] | None = None
    links: IntArray  # [link, 2]: its places
    pairs: FloatArray  # [link, row]: pairs of samples
    centres: FloatArray  # [place, axis], in km
    place_of: IntArray  # [sample]
    # What `locate` needs.
    cloud: "Cloud"
    point_of: IntArray
    sectors: int
    floor: int
    row_of: IntArray  # [link, the kernel's group]

    def locate(self, ends: IntArray) -> tuple[IntArray, IntArray]:
        """The link and the row of each pair of samples."""
        from coalscope.ibd.fitting import _pair_counts

        groups = np.empty(len(ends), np.int32)
        _pair_counts.group_of(self.cloud, self.point_of, ends, self.sectors, self.floor, groups)
        link_of = np.zeros((len(self.centres),) * 2, np.int32)
        link_of[tuple(self.links.T)] = link_of[tuple(self.links.T[::-1])] = range(len(self.links))
        links = link_of[self.place_of[ends[:, 0]], self.place_of[ends[:, 1]]]
        return links, self.row_of[links, groups]

    def without(self, ends: IntArray) -> Self:
        """Less these pairs of samples."""
        pairs = self.pairs.copy()
        np.subtract.at(pairs, self.locate(ends), 1)
        return replace(self, pairs=pairs)


def pairs_of(coordinates: FloatArray, geographic: bool, *, directional: bool = False) -> Geography:
    """Count all the pairs of samples."""
    from coalscope.ibd.fitting import _pair_counts

    flat = np.zeros(len(coordinates))
    located = _on_sphere(coordinates) if geographic else np.column_stack([coordinates, flat])
    points, inverse, sizes = np.unique(located, axis=0, return_inverse=True, return_counts=True)
    place, sectors = (
        clusters(points, sizes, MOST_PLACES),
        _pair_counts.SECTORS if directional else 1,
    )
    order, firsts = _clumps(points, place)
    cloud = _cloud(points[order], sizes[order], firsts)
    point_of, count = np.argsort(order)[inverse], place.max() + 1

    links = np.array(list(it.combinations_with_replacement(range(count), 2)))
    widest = np.float32((np.ptp(points, axis=0) ** 2).sum())
    floor = max((int(widest.view(np.uint32)) >> 23) + 2 - _pair_counts.OCTAVES, 0) << 23
    groups = _pair_counts.OCTAVES * (4 * sectors if directional else 16)
    counts, moments = np.zeros((len(links), groups)), np.zeros((groups, 3))
    places = place[order[firsts]].searchsorted(np.arange(count + 1))
    _pair_counts.count_pairs(cloud, places, links, sectors, floor, counts, moments)
    used = np.flatnonzero(pairs := counts.sum(axis=0))
    pairs, squares = pairs[used], moments[used, 0]
    rising = np.argsort(squares / pairs, kind="stable")
    distances = np.sqrt(squares / pairs)[rising]
    if geographic:  # from chords to great circles
        distances = 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(distances / 2 / EARTH_RADIUS_KM, 1))
    nearest = np.minimum(used.searchsorted(np.arange(groups)), len(used) - 1)
    row_of = np.argsort(rising).astype(np.int32)[nearest]
    return Geography(
        distances_km=distances,
        directions=(moments[used, 1:] / (squares[:, None] + 1e-300))[rising],
        links=links,
        pairs=counts[:, used[rising]],
        centres=np.column_stack([np.bincount(place, x) for x in points.T])
        / np.bincount(place)[:, None],
        place_of=place[inverse].astype(np.uint8),
        cloud=cloud,
        point_of=point_of,
        sectors=sectors,
        floor=floor,
        row_of=np.broadcast_to(row_of, counts.shape),
    )


def _on_sphere(degrees: FloatArray) -> FloatArray:
    """Positions in km, along the axes east, north and up at the samples' centre."""
    latitude, longitude = np.radians(degrees).T
    ring = np.cos(latitude)
    unit = np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
    x, y, z = unit.mean(axis=0)
    lon, lat = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
    east = np.array([-np.sin(lon), np.cos(lon), 0])
    up = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    north = np.array([-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)])
    # One sum for each axis, not a matrix product, so that equal positions stay exactly equal.
    return EARTH_RADIUS_KM * (unit[:, None] * [east, north, up]).sum(axis=2)


def clusters(points: FloatArray, sizes: IntArray, most: int) -> IntArray:
    """Each point's cluster. The most scattered one is cut across its widest axis, repeatedly."""
    place = np.arange(len(points))
    if len(points) <= most:
        return place

    def cut(members: IntArray) -> tuple[float, IntArray, IntArray]:
        offsets = points[members] - np.average(points[members], axis=0, weights=sizes[members])
        scatter = sizes[members] @ offsets**2
        beyond = offsets[:, scatter.argmax()] > 0
        return scatter.sum() * (0 < beyond.sum() < len(members)), members[~beyond], members[beyond]

    cuts = [cut(np.arange(len(points)))]
    while len(cuts) < most and max(scatter for scatter, *_ in cuts) > 0:
        cuts.sort(key=lambda found: found[0])
        cuts += map(cut, cuts.pop()[1:])
    for i, (_, *halves) in enumerate(cuts):
        place[np.concatenate(halves)] = i
    return place


def _clumps(points: FloatArray, place: IntArray) -> tuple[IntArray, IntArray]:
    """An order of the points by place and clump, and where in it each clump begins.

    A place is cut into strips from west to east, and those into clumps from south to north.
    """

    def ranks(*keys: np.ndarray) -> tuple[IntArray, IntArray]:
        order = np.lexsort(keys)
        return order, np.arange(len(order)) - keys[-1][order].searchsorted(keys[-1][order])

    size = max(int((len(points) / _CLUMPING) ** (1 / 3)), 1)
    in_strip = size * np.sqrt(np.bincount(place) / size).astype(int) + size
    order, rank = ranks(points[:, 0], place)
    northward, rank = ranks(points[order, 1], np.cumsum(rank % in_strip[place[order]] == 0))
    return order[northward], np.flatnonzero(rank % size == 0)


def _cloud(points: FloatArray, sizes: IntArray, firsts: IntArray) -> "Cloud":
    from coalscope.ibd.fitting._pair_counts import Cloud

    starts = np.append(firsts, len(points))
    clump = np.arange(len(firsts)).repeat(np.diff(starts))
    totals = np.bincount(clump, sizes)
    shares = sizes / totals[clump]
    centres = np.add.reduceat(shares[:, None] * points, firsts)
    spreads = np.bincount(clump, shares * ((points - centres[clump]) ** 2).sum(axis=1))
    return Cloud(
        points=np.vstack([points, centres]).T.copy(),
        sizes=np.append(sizes, totals),
        spreads=np.append(np.zeros(len(points)), spreads),
        clump_of=len(points) + clump,
        starts=starts,
    )


class Habitat(NamedTuple):
    """A rectangle, in km."""

    xy: FloatArray  # [sample, (east, north)], from its corner
    size: FloatArray


def in_habitat(coordinates: FloatArray, geographic: bool, habitat: Sequence[float]) -> Habitat:
    """`habitat` is (west, east, south, north), in the units of the coordinates."""
    west, east, south, north = habitat
    xy, size = coordinates - [west, south], np.array([east - west, north - south], float)
    if geographic:
        scale = np.radians(EARTH_RADIUS_KM) * np.array([np.cos(np.radians(south + north) / 2), 1])
        size[0] += 360 * (west > 0 > east)  # across the date line
        xy, size = (coordinates[:, ::-1] - [west, south]) % 360 * scale, size * scale
    if not ((size > 0).all() and np.isfinite(size).all() and ((xy >= 0) & (xy <= size)).all()):
        remedy = "Give it as WEST,EAST,SOUTH,NORTH, in the units of the samples' coordinates."
        raise InputError("the habitat does not hold all the samples.", remedy)
    return Habitat(xy, size)


def with_coasts(geography: Geography, xy: FloatArray, size: FloatArray) -> Geography:
    """Reflecting edges, by the method of images: a pair also shares as if with each mirror image.

    Rows are divided by how near their links lie to the coasts, and each gets the mean number of
    images at each distance.
    """
    nearness = (1 / (np.minimum(xy, size - xy) + 0.02 * size)).sum(axis=1)
    by_place = np.bincount(geography.place_of, nearness) / np.bincount(geography.place_of)
    rank = np.argsort(np.argsort(by_place[geography.links].sum(axis=1)))
    exposure, rows = rank * _EXPOSURES // len(rank), len(geography.distances_km)
    pairs = (geography.pairs[:, :, None] * np.eye(_EXPOSURES)[exposure][:, None]).reshape(
        len(rank), -1
    )
    used = pairs.any(axis=0)
    renumbered = (np.cumsum(used) - 1).reshape(rows, _EXPOSURES)
    divided = replace(
        geography,
        distances_km=geography.distances_km.repeat(_EXPOSURES)[used],
        directions=geography.directions.repeat(_EXPOSURES, axis=0)[used],
        pairs=pairs[:, used],
        row_of=renumbered[geography.row_of, exposure[:, None]],
    )

    chosen = np.random.default_rng(0).permutation(len(xy))[:_MOST_IMAGED]
    ends = chosen[np.transpose(np.triu_indices(len(chosen), 1))]
    row, (first, second) = divided.locate(ends)[1], xy[ends.T]
    shifts = 2 * size * np.array([0, -1, 1, -2, 2])[:, None, None]
    offsets = np.concatenate([first - second + shifts, first + second + shifts]) ** 2
    cells, smallest = 1400, 1e-7 * size.max() ** 2  # each 0.75% wide in distance
    counts, sums = np.zeros((used.sum(), cells)), np.zeros(cells)
    for east, north in it.islice(it.product(offsets[:, :, 0], offsets[:, :, 1]), 1, None):
        cell = np.minimum(np.log((east + north) / smallest + 1) / 0.015, cells - 1).astype(int)
        counts += np.bincount(row * cells + cell, None, counts.size).reshape(counts.shape)
        sums += np.bincount(cell, east + north, cells)
    # A row with few of the chosen pairs borrows from the rows near it in distance, of its class.
    classes, logs = np.tile(range(_EXPOSURES), rows)[used], np.log(divided.distances_km + 1e-9)
    borrowing = np.exp(-np.minimum(np.abs(logs[:, None] - logs) / 0.1, 500)) * (
        1e-6 + (classes[:, None] == classes)
    )
    mixing = np.eye(len(logs)) + (len(xy) > _MOST_IMAGED) * borrowing
    occurs = counts.any(axis=0)
    per_pair = mixing @ counts[:, occurs] / (mixing @ np.bincount(row, None, len(logs)))[:, None]
    return replace(divided, images=(sums[occurs] / counts.sum(axis=0)[occurs], per_pair))
