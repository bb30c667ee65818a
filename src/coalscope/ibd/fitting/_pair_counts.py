"""Counting pairs of samples by distance and direction.

Neighbouring points form clumps. All the pairs between two clumps that are far apart for their
size go into one group at once, so a biobank's pairs are not visited one by one.
"""

from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import inlined, kernel

SECTORS = 16  # of a half circle, where direction matters
OCTAVES = 44  # of squared distance; pairs closer than 2e-7 of the samples' span share a group
_FAR = 800  # a squared distance over two clumps' spreads; their pairs' distances then vary by 2.5%


class Cloud(NamedTuple):
    """Points, clump by clump, and after them each clump's centre."""

    points: FloatArray  # [axis, point]
    sizes: FloatArray  # [point]: samples
    spreads: FloatArray  # [point]: its samples' mean squared distance from it
    clump_of: IntArray  # [point that is no centre]: the index of its centre
    starts: IntArray  # [clump]: its first point; then the first centre


@inlined
def groups_from(
    points: FloatArray,
    i: int,
    first: int,
    last: int,
    sectors: int,
    floor: int,
    squares: FloatArray,
    groups: IntArray,
) -> None:
    """The squared distance and group from point i to each of first..last of points[axis, point].

    A float32's exponent and first bits of mantissa name its group, with no root or logarithm. Four
    bits make groups of distance 1.6 to 3.1% wide. With sectors, two bits keep the groups few.
    Groups count from the float whose bits are `floor`, and group 0 is distance 0.
    """
    x, y, z = points[0, first:last], points[1, first:last], points[2, first:last]
    x0, y0, z0, bits = points[0, i], points[1, i], points[2, i], squares.view(np.uint32)
    for j in range(last - first):
        squares[j] = (x[j] - x0) ** 2 + (y[j] - y0) ** 2 + (z[j] - z0) ** 2
    shift = 19 if sectors == 1 else 21
    for j in range(last - first):
        groups[j] = max(np.int32(bits[j] - floor) >> shift, np.int32(bits[j] > 0))
    if sectors > 1:
        for j in range(last - first):
            # Sectors are centred on the axes and the diagonals, where a grid puts its pairs.
            east, north = (x[j] - x0, y[j] - y0) if x[j] >= x0 else (x0 - x[j], y0 - y[j])
            turn = np.arctan2(north, east) / np.pi + 1
            groups[j] = groups[j] * sectors + int(turn * sectors + 0.5) % sectors


@inlined
def _is_far(spreads: FloatArray, i: int, j: int, square: float) -> bool:
    return bool(square > _FAR * (spreads[i] + spreads[j]))


@kernel
def count_pairs(
    cloud: Cloud,
    places: IntArray,
    links: IntArray,
    sectors: int,
    floor: int,
    pairs: FloatArray,
    moments: FloatArray,
) -> None:
    """Add to pairs[link, group] the pairs of samples between a link's two places, and to
    moments[group] their squared distances and, with sectors, east² - north² and 2 east north.

    Place p has the clumps from places[p]. A link's first place is the second, or lies before it.
    """
    points, sizes, spreads, _, starts = cloud
    squares, groups = np.empty(len(sizes), np.float32), np.empty(len(sizes), np.uint32)
    centres = starts[-1]
    for link in range(len(links)):
        a, b, counts = links[link, 0], links[link, 1], pairs[link]
        for i in range(places[a], places[a + 1]):
            first, last = centres + max(places[b], i), centres + places[b + 1]
            groups_from(
                points, centres + i, first, last, sectors, floor, squares[first:], groups[first:]
            )
            near = first  # where the run of clumps that are not far began
            for j in range(first, last + 1):
                if j < last and not _is_far(spreads, centres + i, j, squares[j]):
                    continue
                for k in range(starts[i], starts[i + 1] if near < j else 0):
                    low, high = max(starts[near - centres], k + 1), starts[j - centres]
                    groups_from(points, k, low, high, sectors, floor, squares[low:], groups[low:])
                    for other in range(low, high):
                        square, group = squares[other], groups[other]
                        _add(points, sizes, k, other, square, group, sectors, counts, moments)
                if j < last:
                    square = squares[j] + spreads[centres + i] + spreads[j]
                    _add(points, sizes, centres + i, j, square, groups[j], sectors, counts, moments)
                near = j + 1
            for k in range(starts[i], starts[i + 1] if a == b else 0):
                counts[0] += sizes[k] * (sizes[k] - 1) / 2


@inlined
def _add(
    points: FloatArray,
    sizes: FloatArray,
    i: int,
    j: int,
    square: float,
    group: int,
    sectors: int,
    counts: FloatArray,
    moments: FloatArray,
) -> None:
    pairs = sizes[i] * sizes[j]
    counts[group] += pairs
    moments[group, 0] += pairs * square
    if sectors > 1:
        east, north = points[0, j] - points[0, i], points[1, j] - points[1, i]
        moments[group, 1] += pairs * (east * east - north * north)
        moments[group, 2] += pairs * 2 * east * north


@kernel
def group_of(
    cloud: Cloud, point_of: IntArray, ends: IntArray, sectors: int, floor: int, out: IntArray
) -> None:
    """The group that `count_pairs` gives each pair of samples."""
    points, _, spreads, clump_of, _ = cloud
    square, group = np.empty(1, np.float32), np.empty(1, np.uint32)
    for k in range(len(ends)):
        a, b = point_of[ends[k, 0]], point_of[ends[k, 1]]
        for i, j in ((clump_of[a], clump_of[b]), (a, b)):
            groups_from(points, i, j, j + 1, sectors, floor, square, group)
            if _is_far(spreads, i, j, square[0]):
                break
        out[k] = group[0]
