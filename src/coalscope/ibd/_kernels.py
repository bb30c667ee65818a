"""Counting pairs of samples by distance."""

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.compiling import kernel

# A float32's exponent and first four bits of mantissa name its group, with no root or logarithm.
# Applied to squared distances, that makes groups 1.6 to 3.1% wide.
SHIFT = 19
GROUPS = 1 << (31 - SHIFT)


@kernel
def squared_distances(points: FloatArray, i: int, first: int, last: int, out: FloatArray) -> None:
    """From point i to points first..last, where points is [axis, point]."""
    x, y, z = points[0, first:last], points[1, first:last], points[2, first:last]
    x0, y0, z0 = points[0, i], points[1, i], points[2, i]
    for j in range(last - first):
        out[j] = (x[j] - x0) ** 2 + (y[j] - y0) ** 2 + (z[j] - z0) ** 2


@kernel
def count_pairs(
    points: FloatArray, sizes: FloatArray, left: IntArray, right: IntArray, totals: FloatArray
) -> None:
    """Add to totals[group] the pairs of samples, and their squared distances, between two ranges
    of points. A point holds sizes[point] samples, and `left` is `right` or lies wholly before it.
    """
    squares = np.empty(right[1] - right[0], np.float32)
    bits = squares.view(np.uint32)
    for i in range(left[0], left[1]):
        first = max(right[0], i + 1)
        squared_distances(points, i, first, right[1], squares)
        size, others = sizes[i], sizes[first : right[1]]
        for j in range(len(others)):
            group, pairs = bits[j] >> SHIFT, size * others[j]
            totals[group, 0] += pairs
            totals[group, 1] += pairs * squares[j]
        if left[0] == right[0]:
            totals[0, 0] += size * (size - 1) / 2


@kernel
def group_of(points: FloatArray, ends: IntArray, groups: IntArray) -> None:
    """The group that `count_pairs` gives each pair of points."""
    square = np.empty(1, np.float32)
    bits = square.view(np.uint32)
    for k in range(len(ends)):
        j = int(ends[k, 1])
        squared_distances(points, int(ends[k, 0]), j, j + 1, square)
        groups[k] = bits[0] >> SHIFT
