"""Diffusion round a circle. A stretch between two edges is half of one, and a loop is all of it."""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.compiling import kernel

_NEGLIGIBLE = 18  # minus the logarithm of an image's weight


@kernel
def round_circle(offsets: FloatArray, period: float, variances: FloatArray) -> FloatArray:
    """[pair, variance]: Gaussians at the `offsets` [image, pair], summed round the circle, over one
    at the first offset. The offsets are at most half the `period`, and none is under the first.

    Three images serve until lineages have spread round the circle, and three terms of the cosine
    series after that. Both are then right to 1 part in 10,000.
    """
    count, pairs = offsets.shape
    found, k = np.empty((pairs, len(variances))), 2 * np.pi / period
    fading = np.empty(len(variances))
    for j in range(len(variances)):
        fading[j] = np.exp(-variances[j] * k**2)
    for i in range(pairs):
        apart, first, second, third = offsets[0, i], 0.0, 0.0, 0.0
        for image in range(count):
            cosine = np.cos(k * offsets[image, i])
            first += cosine
            second += 2 * cosine**2 - 1
            third += 4 * cosine**3 - 3 * cosine
        for j in range(len(variances)):
            scale, total = 0.25 / variances[j], 0.0
            if variances[j] < period**2 / 20:
                for image in range(count):
                    for turn in (0.0, -period, period):
                        excess = scale * ((offsets[image, i] + turn) ** 2 - apart**2)
                        if excess < _NEGLIGIBLE:
                            total += np.exp(-excess) if excess else 1.0
            else:
                total = count + 2 * (first * fading[j] + second * fading[j] ** 4)
                total += 2 * third * fading[j] ** 9
                total *= np.exp(scale * apart**2) * np.sqrt(np.pi / scale) / period
            found[i, j] = total
    return found
