"""Pairs of samples, in rows of like distance, and by the places that they join."""

import itertools as it
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.models import sample_ages
from coalscope.ibd.models.habitats import Habitat, Loop, Tabled
from coalscope.ibd.models.sample_ages import PairAges

if TYPE_CHECKING:
    from coalscope.ibd.fitting._pair_counts import Cloud

EARTH_RADIUS_KM = 6371.0088
MOST_PLACES = 16
_CLUMPING = 125  # of n points, the cube root of n over this form a clump, which is fastest
_MOST_DATED = 2_000_000  # pairs whose ages stand for those of all


@dataclass(frozen=True, kw_only=True)
class Geography:
    """A link is a pair of places, or a place paired with itself. Rows rise in distance."""

    distances_km: FloatArray  # [row]
    directions: FloatArray  # [row, (cos 2a, sin 2a)] for the angle a from east; 0 unless asked for
    dimensions: int = 2  # or 1, along a line
    gains: Tabled | None = None  # [row], from the habitat's edges
    ages: PairAges | None = None  # where the samples' ages differ
    links: IntArray  # [link, 2]: its places
    pairs: FloatArray  # [link, row]: pairs of samples
    centres: FloatArray  # [place, axis], in km
    place_of: IntArray  # [sample]
    # What `locate` needs.
    cloud: "Cloud"
    point_of: IntArray
    sectors: int
    floor: int
    row_of: IntArray  # [link, the kernel's group, class of ages]
    age_class: Callable[[IntArray], IntArray] | None = None  # of pairs of samples

    def locate(self, ends: IntArray) -> tuple[IntArray, IntArray]:
        """The link and the row of each pair of samples."""
        from coalscope.ibd.fitting import _pair_counts

        # Each other layout of `ends` would compile the kernel again.
        ends, groups = np.ascontiguousarray(ends, np.int32), np.empty(len(ends), np.int32)
        _pair_counts.group_of(self.cloud, self.point_of, ends, self.sectors, self.floor, groups)
        link_of = np.zeros((len(self.centres),) * 2, np.int32)
        link_of[tuple(self.links.T)] = link_of[tuple(self.links.T[::-1])] = range(len(self.links))
        links = link_of[self.place_of[ends[:, 0]], self.place_of[ends[:, 1]]]
        return links, self.row_of[links, groups, self.age_class(ends) if self.age_class else 0]

    def without(self, ends: IntArray) -> Self:
        """The same table without these pairs of samples."""
        pairs = self.pairs.copy()
        np.subtract.at(pairs, self.locate(ends), 1)
        return replace(self, pairs=np.maximum(pairs, 0))

    def divided(self, parents: IntArray, pairs: FloatArray, row_of: IntArray) -> Self:
        """With finer rows, each of which is a part of its row in `parents`."""
        return replace(
            self,
            distances_km=self.distances_km[parents],
            directions=self.directions[parents],
            ages=self.ages and self.ages.rows(parents),
            pairs=pairs,
            row_of=row_of,
        )


def pairs_of(coordinates: FloatArray, geographic: bool, *, directional: bool = False) -> Geography:
    """Count all the pairs of samples."""
    from coalscope.ibd.fitting import _pair_counts

    flat = np.zeros(len(coordinates))
    located = on_sphere(coordinates) if geographic else np.column_stack([coordinates, flat])
    points, inverse, sizes = np.unique(located, axis=0, return_inverse=True, return_counts=True)
    place = clusters(points, sizes, MOST_PLACES)
    sectors = _pair_counts.SECTORS if directional else 1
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
        row_of=np.broadcast_to(row_of[:, None], (*counts.shape, 1)),
    )


def pairs_along(line: Habitat, samples: IntArray) -> Geography:
    """Count all the pairs of some samples, by their distance along a line.

    In a network the distance is direct, and the habitat's gains hold the rest.
    """
    if line.km.shape[1] == 2:
        return replace(pairs_of(line.km[samples], False), dimensions=1)
    km = np.column_stack([line.km[samples], 0 * samples])
    if not isinstance(line, Loop):
        return replace(pairs_of(km, False), dimensions=1)
    found = pairs_of(km[:, ::-1] * 360 / line.length_km, True)  # as if it were the equator
    scale = line.length_km / (2 * np.pi * EARTH_RADIUS_KM)
    return replace(found, distances_km=found.distances_km * scale, dimensions=1)


def by_ages(geography: Geography, ages: FloatArray) -> Geography:
    """Divide the rows by the ages of their pairs of samples."""
    from scipy.sparse import csr_array

    count, (links, rows) = len(ages), geography.pairs.shape
    if is_whole := count * (count - 1) / 2 <= _MOST_DATED:
        ends = np.transpose(np.triu_indices(count, 1))
    else:
        ends = np.random.default_rng(0).integers(count, size=(_MOST_DATED, 2))
        ends = ends[ends[:, 0] != ends[:, 1]]
    (link, row), both = geography.locate(ends), np.sort(ages[ends])
    middle = float(np.median(ages))
    kinds, kind, sizes = np.unique(sample_ages.kinds(both), return_inverse=True, return_counts=True)
    classes, class_of = np.unique(sample_ages.classes(kinds, middle), return_inverse=True)
    # Where only some pairs were drawn, each row also gets one pair with the ages of them all.
    spare, width = sizes / len(ends) * (not is_whole), len(classes)
    drawn = np.bincount((link * rows + row) * width + class_of[kind], None, links * rows * width)
    drawn = drawn.reshape(links, rows, width) + np.bincount(class_of, spare)
    pairs = drawn * (geography.pairs / np.maximum(drawn.sum(axis=2), 1))[:, :, None]
    used = pairs.any(axis=0)
    (parents, own), renumbered = np.nonzero(used), np.cumsum(used).reshape(used.shape) - 1
    mixed = np.bincount(row * len(kinds) + kind, None, rows * len(kinds)).reshape(rows, -1) + spare
    mixed = mixed[parents] * (own[:, None] == class_of)
    means = np.column_stack([np.bincount(kind, x) / sizes for x in both.T])

    def age_class(ends: IntArray) -> IntArray:
        found = sample_ages.classes(sample_ages.kinds(ages[ends]), middle)
        return np.minimum(classes.searchsorted(found), width - 1)

    return replace(
        geography.divided(parents, pairs[:, used], renumbered[geography.row_of[:, :, 0]]),
        ages=PairAges(means, csr_array(mixed / mixed.sum(axis=1, keepdims=True))),
        age_class=age_class,
    )


def _unit_vectors(degrees: FloatArray) -> FloatArray:
    latitude, longitude = np.radians(degrees).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def on_sphere(degrees: FloatArray, about: FloatArray | None = None) -> FloatArray:
    """Positions in km, along the axes east, north and up at their centre, or that of `about`."""
    unit = _unit_vectors(degrees)
    x, y, z = (unit if about is None else _unit_vectors(about)).mean(axis=0)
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
