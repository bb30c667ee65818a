"""How far all sizes and times can move together, where no mutation rate holds them.

That changes nothing but LD. The linear form of the signals holds for only a short way in that
direction, so where LD says little, as within RAD loci, it would give a narrow band anywhere.
"""

import itertools as it
from collections.abc import Iterator

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.history.fitting.linear import MIDDLES
from coalscope.history.fitting.smooth import State

_SHIFTS = np.array([1, 1.5, 2, 2.5, 3, 4, 5, 6])  # in the logarithm; the band covers smaller ones
_REJECTED = 3.84  # a rise in chi-square


def scaled(logs: FloatArray, shift: float) -> FloatArray:
    """The history whose sizes and times are all exp(shift) times as large."""
    times = np.log(MIDDLES)
    return np.interp(times - shift, times, logs) + shift


def open_shifts(state: State) -> Iterator[float]:
    """Those that the signals allow, up to the first on each side that they reject."""
    is_free = [
        np.array([p.is_scale and p.deviation > 1 for p in x.signal.nuisance], bool)
        for x in state.signals
    ]
    if not any(x.any() for x in is_free):
        return

    def misfit(shift: float) -> float:
        values = [x.values - shift * free for x, free in zip(state.signals, is_free)]
        moved = state.moved(scaled(state.logs, shift), values) if shift else state
        return sum(float(np.sum(x.linear().residuals ** 2)) for x in moved.signals)

    limit = misfit(0) + _REJECTED
    for shifts in _SHIFTS, -_SHIFTS:
        for shift, following in it.pairwise(shifts):
            if misfit(shift) > limit:
                break
            yield from (shift, following)
