"""Counting pairs of samples by distance and direction."""

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.compiling import kernel

SECTORS = 16  # of a half circle, where direction matters


@kernel
def groups_from(
    points: FloatArray,
    i: int,
    first: int,
    last: int,
    sectors: int,
    squares: FloatArray,
    groups: IntArray,
) -> None:
    """The squared distance and group from point i to each of first..last of points[axis, point].

    A float32's exponent and first bits of mantissa name its group, with no root or logarithm. Four
    bits make groups of distance 1.6 to 3.1% wide. With sectors, two bits keep the groups few.
    """
    x, y, z = points[0, first:last], points[1, first:last], points[2, first:last]
    x0, y0, z0, bits = points[0, i], points[1, i], points[2, i], squares.view(np.uint32)
    for j in range(last - first):
        squares[j] = (x[j] - x0) ** 2 + (y[j] - y0) ** 2 + (z[j] - z0) ** 2
    shift = 19 if sectors == 1 else 21
    for j in range(last - first):
        groups[j] = bits[j] >> shift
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
    left: IntArray,
    right: IntArray,
    sectors: int,
    totals: FloatArray,
) -> None:
    """Add to totals[group] the pairs of samples between two ranges of points, their squared
    distances, and with sectors their east² - north² and 2 east north.

    A point holds sizes[point] samples, and `left`, which has a step, is `right` or lies before it.
    """
    squares, groups = (
        np.empty(right[1] - right[0], np.float32),
        np.empty(right[1] - right[0], np.uint32),
    )
    for i in range(left[0], left[1], left[2]):
        first = max(right[0], i + 1)
        groups_from(points, i, first, right[1], sectors, squares, groups)
        size, others = sizes[i], sizes[first : right[1]]
        for j in range(len(others)):
            group, pairs, square = groups[j], size * others[j], squares[j]
            totals[group, 0] += pairs
            totals[group, 1] += pairs * square
        for j in range(len(others) if sectors > 1 else 0):
            east, north = points[0, first + j] - points[0, i], points[1, first + j] - points[1, i]
            totals[groups[j], 2] += size * others[j] * (east * east - north * north)
            totals[groups[j], 3] += size * others[j] * 2 * east * north
        if left[0] == right[0]:
            totals[0, 0] += size * (size - 1) / 2


@kernel
def group_of(points: FloatArray, ends: IntArray, sectors: int, out: IntArray) -> None:
    """The group that `count_pairs` gives each pair of points."""
    square, group = np.empty(1, np.float32), np.empty(1, np.uint32)
    for k in range(len(ends)):
        j = int(ends[k, 1])
        groups_from(points, int(ends[k, 0]), j, j + 1, sectors, square, group)
        out[k] = group[0]
