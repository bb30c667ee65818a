"""The renewal equation of `runs`."""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.compiling import kernel


@kernel
def clear_of_ends(chance: FloatArray, covering: FloatArray) -> FloatArray:
    """The chance [row, steps] that so many steps hold no end of a run, as `chance` is without the
    segments. `covering` [row, step] is C, and has one step fewer.
    """
    rows, steps = covering.shape
    share = 1 - chance[1]  # of the steps that hold an end
    gaps = (chance[:-2] - 2 * chance[1:-1] + chance[2:]) / share  # of 1 step, and so on
    again = np.ones(steps)  # the chance of an end, so many steps after one
    for j in range(1, steps):
        again[j] = 0
        for i in range(j):
            again[j] += gaps[j - 1 - i] * again[i]
    # Rows are the inner axis from here on, so that the loops vectorise.
    own = np.exp(np.minimum(covering.T - covering[:, 0], 50)) * again.reshape(-1, 1)
    own, first = np.ascontiguousarray(own), np.empty((steps, rows))
    clear = np.ones((steps + 1, rows))
    waiting = share * np.exp(np.minimum(-covering[:, 0], 50))
    shares = waiting.copy()
    clear[1] -= waiting
    for j in range(1, steps):
        left = own[j].copy()
        for i in range(1, j):
            for row in range(rows):
                left[row] -= first[i, row] * own[j - i, row]
        first[j] = left
        waiting -= shares * left
        clear[j + 1] = clear[j] - waiting
    return clear.T
