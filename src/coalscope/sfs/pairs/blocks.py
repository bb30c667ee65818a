"""Blocks of the genome, whose spread measures the noise of any count.

The blocks lie on a ring. Each chromosome starts at a place that its name sets, and goes round in
windows, so neighbouring windows are neighbouring blocks and short contigs fall at random.
"""

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray

BLOCKS = 256
WINDOW_BASES = 100_000


def block_of(places: IntArray) -> IntArray:
    """A place is the hash of a chromosome's name times 2**32, plus a position."""
    name, position = np.divmod(places, np.uint64(2**32))
    return ((name + position // np.uint64(WINDOW_BASES)) % np.uint64(BLOCKS)).astype(np.int64)


def residuals(counts: FloatArray) -> FloatArray:
    """Each block's counts, less its share of the total."""
    return counts - np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()


def waves_of(errors: FloatArray) -> FloatArray:
    """Cosine waves along the blocks. Were those independent, each would vary as their sum does."""
    from scipy.fft import dct

    return dct(errors, axis=0, norm="ortho")[1:] * np.sqrt(len(errors))
