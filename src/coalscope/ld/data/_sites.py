"""What is counted one site at a time."""

from numba import uint64

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import kernel


@kernel
def add_spacing(
    bounds: IntArray,
    rows: IntArray,
    r: FloatArray,
    h: FloatArray,
    running: FloatArray,
    out: FloatArray,
) -> None:
    """Add to out[row, population, cell] each pair's product of h, and that times its distance.

    `bounds` are those of the left sites. running[population, t] sums h, and h r, over the sites
    before t.
    """
    for a in range(len(running)):
        sums = running[a]
        for s in range(len(bounds)):
            row = out[rows[s], a]
            for cell in range(len(row)):
                first, last = uint64(bounds[s, cell]), uint64(bounds[s, cell + 1])
                if first < last:
                    partners = sums[last, 0] - sums[first, 0]
                    row[cell, 0] += h[s, a] * partners
                    row[cell, 1] += h[s, a] * (sums[last, 1] - sums[first, 1] - r[s] * partners)
