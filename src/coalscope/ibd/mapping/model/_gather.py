"""Passes over a map's slopes, which are too large for numpy's temporary arrays."""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import kernel

_ROUNDING = np.float32(1e-12)  # keeps products clear of subnormal numbers, which are slow


@kernel
def both_ways(table: FloatArray, ends: IntArray, scale: FloatArray, out: FloatArray) -> None:
    """Set out[group, class] to table[i, j, class] plus table[j, i, class], times the `scale`."""
    for group in range(len(ends)):
        i, j = np.uint64(ends[group, 0]), np.uint64(ends[group, 1])
        for c in range(table.shape[2]):
            out[group, c] = (table[i, j, c] + table[j, i, c]) * scale[group, c]


@kernel
def weighted(slopes: FloatArray, groups: IntArray, weights: FloatArray) -> FloatArray:
    """[parameter, group and class]: the slopes of these `groups`, times their `weights`."""
    found = np.empty((len(slopes), *weights.shape), np.float32)
    for parameter in range(len(slopes)):
        own, out = slopes[parameter], found[parameter]
        for i in range(len(groups)):
            for c in range(weights.shape[1]):
                out[i, c] = own[np.uint64(groups[i]), c] * weights[i, c] + _ROUNDING
    return found.reshape(len(slopes), weights.size)
