"""Counting pairs of samples by distance and direction."""

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.compiling import inlined, kernel

SECTORS = 16  # of a half circle, where direction matters
OCTAVES = 44  # of squared distance; pairs closer than 2e-7 of the samples' span share a group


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


@kernel
def count_pairs(
    points: FloatArray,
    sizes: FloatArray,
    starts: IntArray,
    links: IntArray,
    every: int,
    sectors: int,
    floor: int,
    totals: FloatArray,
) -> None:
    """Add to totals[link, group] the pairs of samples between a link's two places, their squared
    distances, and with sectors their east² - north² and 2 east north.

    Place p has the points from starts[p], and a point holds sizes[point] samples. Of the first
    place, which is the second or lies before it, `every` so many points are taken.
    """
    squares, groups = np.empty(len(sizes), np.float32), np.empty(len(sizes), np.uint32)
    for link in range(len(links)):
        a, b, total = links[link, 0], links[link, 1], totals[link]
        for i in range(starts[a], starts[a + 1], every):
            first = max(starts[b], i + 1)
            groups_from(points, i, first, starts[b + 1], sectors, floor, squares, groups)
            size, others = sizes[i], sizes[first : starts[b + 1]]
            for j in range(len(others)):
                group, pairs, square = groups[j], size * others[j], squares[j]
                total[group, 0] += pairs
                total[group, 1] += pairs * square
            for j in range(len(others) if sectors > 1 else 0):
                east = points[0, first + j] - points[0, i]
                north = points[1, first + j] - points[1, i]
                total[groups[j], 2] += size * others[j] * (east * east - north * north)
                total[groups[j], 3] += size * others[j] * 2 * east * north
            if a == b:
                total[0, 0] += size * (size - 1) / 2


@kernel
def group_of(points: FloatArray, ends: IntArray, sectors: int, floor: int, out: IntArray) -> None:
    """The group that `count_pairs` gives each pair of points."""
    square, group = np.empty(1, np.float32), np.empty(1, np.uint32)
    for k in range(len(ends)):
        j = int(ends[k, 1])
        groups_from(points, int(ends[k, 0]), j, j + 1, sectors, floor, square, group)
        out[k] = group[0]
