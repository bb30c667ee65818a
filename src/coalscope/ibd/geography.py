"""Pairs of samples, grouped by distance and by the places that they join."""

import itertools as it
from dataclasses import dataclass

import numpy as np

from coalscope.arrays import FloatArray, IntArray

EARTH_RADIUS_KM = 6371.0088
MOST_PLACES = 16


@dataclass(frozen=True, kw_only=True)
class Geography:
    """A link is a pair of places, or a place paired with itself."""

    distances_km: FloatArray  # of each group, rising
    centres: FloatArray  # [place, axis], in km
    links: IntArray  # [link, 2]: its places
    pairs: FloatArray  # [link, group]: pairs of samples
    link: IntArray  # of each segment
    group: IntArray  # of each segment


def survey(coordinates: FloatArray, geographic: bool, ends: IntArray) -> Geography:
    """Count all pairs of samples, and find where each segment's `ends` fall among them."""
    from coalscope.ibd import _kernels as kernels

    located = _on_sphere(coordinates) if geographic else np.pad(coordinates, ((0, 0), (0, 1)))
    points, point_of, sizes = np.unique(located, axis=0, return_inverse=True, return_counts=True)
    places = _places(points, sizes)
    order, centres = np.concatenate(places), np.array([points[x].mean(axis=0) for x in places])
    points, sizes = np.ascontiguousarray(points[order].T), sizes[order].astype(float)
    ends = np.argsort(order).astype(np.int32)[point_of][ends]
    starts = np.cumsum([0, *map(len, places)])

    links = np.array(list(it.combinations_with_replacement(range(len(places)), 2)))
    totals = np.zeros((len(links), kernels.GROUPS, 2))
    for (a, b), total in zip(links, totals):
        kernels.count_pairs(points, sizes, starts[a : a + 2], starts[b : b + 2], total)
    used = totals[:, :, 0].any(axis=0)
    pairs, squares = np.moveaxis(totals[:, used], 2, 0)
    distances = np.sqrt(squares.sum(axis=0) / pairs.sum(axis=0))
    if geographic:  # from chords to great circles
        distances = 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(distances / 2 / EARTH_RADIUS_KM, 1))

    groups = np.empty(len(ends), np.int32)
    kernels.group_of(points, ends, groups)
    place_of = np.repeat(np.arange(len(places), dtype=np.int32), np.diff(starts))
    link_of = np.zeros((len(places),) * 2, np.int32)
    link_of[links[:, 0], links[:, 1]] = link_of[links[:, 1], links[:, 0]] = range(len(links))
    return Geography(
        distances_km=distances,
        centres=centres,
        links=links,
        pairs=pairs,
        link=link_of[place_of[ends[:, 0]], place_of[ends[:, 1]]],
        group=(np.cumsum(used, dtype=np.int32) - 1)[groups],
    )


def _on_sphere(degrees: FloatArray) -> FloatArray:
    latitude, longitude = np.radians(degrees).T
    ring = np.cos(latitude)
    unit = np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
    return EARTH_RADIUS_KM * unit


def _places(points: FloatArray, sizes: IntArray) -> list[IntArray]:
    """Compact clusters of points, made by cutting the most scattered across its widest axis."""
    if len(points) <= MOST_PLACES:
        return list(np.arange(len(points))[:, None])

    def cut(members: IntArray) -> tuple[float, IntArray, IntArray]:
        offsets = points[members] - np.average(points[members], axis=0, weights=sizes[members])
        scatter = sizes[members] @ offsets**2
        beyond = offsets[:, scatter.argmax()] > 0
        return scatter.sum() * (0 < beyond.sum() < len(members)), members[~beyond], members[beyond]

    cuts = [cut(np.arange(len(points)))]
    while len(cuts) < MOST_PLACES and max(scatter for scatter, *_ in cuts) > 0:
        cuts.sort(key=lambda found: found[0])
        cuts += map(cut, cuts.pop()[1:])
    return [np.concatenate(halves) for _, *halves in cuts]
