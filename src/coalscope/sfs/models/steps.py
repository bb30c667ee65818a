"""Kingman's spectrum under a history of many steps, with its slopes in their sizes."""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.sfs.models import moran


def spectrum(n: int, starts: FloatArray, sizes: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The generations of branches above 1..n-1 leaves, and their slopes [class, step] in log size.

    Step k has `sizes[k]` diploids from `starts[k]` generations ago, and the last has no end.
    """
    rates, weights = moran.kingman_modes(n)
    hazards = np.outer(np.diff(starts) / (2 * sizes[:-1]), rates)
    reached = np.exp(-np.cumulative_sum(hazards, axis=0, include_initial=True).clip(0, 300))
    # The time that each mode spends in each step, and what the step's own size does to it.
    spent = reached * 2 * sizes[:, None] / rates
    spent[:-1] *= -np.expm1(-hazards)
    later = np.cumsum(spent[:0:-1], axis=0)[::-1]
    slopes = spent.copy()
    slopes[:-1] += hazards * later - np.diff(starts)[:, None] * reached[1:]
    return spent.sum(axis=0) @ weights, (slopes @ weights).T
