"""Hill and Robertson's two-locus moments in discrete generations, for any history of sizes.

With a = 1 / 2N, a recombination fraction c, s = 1 - c and a mutation rate of 1, a generation does

    DD  <- s^2 (DD + a (Dz - 3 DD)) + (s^2 + c^2) a pi2       Dz <- s (Dz + a (4 DD - 5 Dz))
    pi2 <- pi2 + a (Dz - 2 pi2) + H                           H  <- (1 - a) H + 2
"""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.history.signal import WIDTHS

DD, DZ, PI2, H, _ONE = range(5)


def recombination_fraction(morgans: FloatArray) -> FloatArray:
    """Haldane's map function."""
    return -np.expm1(-2 * morgans) / 2


def under_selfing(c: FloatArray, inbreeding: float) -> FloatArray:
    """The chance that two sites part in a generation, where selfing keeps F at `inbreeding`."""
    selfing = 2 * inbreeding / (1 + inbreeding)
    return (1 - selfing) * c / (1 - selfing * (1 - 2 * c) / 2)


def two_locus(sizes: FloatArray, c: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Today's (DD, Dz, pi2, H)[statistic, c], and their slopes[statistic, c, cell] in log size."""
    from coalscope.history.long_range import _generations

    fixed, drift = _generation(c)
    a = 0.5 / sizes[:-1, None, None, None]
    cells = np.empty((len(WIDTHS), 2, *fixed.shape))
    np.multiply(-a, drift, out=cells[:, 1])
    np.subtract(fixed, cells[:, 1], out=cells[:, 0])
    _generations.raise_to(cells, WIDTHS.astype(np.int64))

    state, changes = _equilibrium(0.5 / sizes[-1], c, drift)
    slopes = np.empty((len(sizes), 5, len(c)))
    slopes[-1] = changes
    for k in reversed(range(len(WIDTHS))):
        state, slopes[k] = np.einsum("mijc,jc->mic", cells[k], state)
    onward = cells[0, 0, :_ONE]  # carries a change from the end of a cell to the present
    for k in range(1, len(sizes)):
        slopes[k, :_ONE] = np.einsum("ijc,jc->ic", onward, slopes[k])
        if k < len(WIDTHS):
            onward = np.einsum("ijc,jkc->ikc", onward, cells[k, 0])
    return state[:_ONE], slopes[:, :_ONE].transpose(1, 2, 0)


def sigma_d2(
    sizes: FloatArray, c: FloatArray, genomes: float = np.inf
) -> tuple[FloatArray, FloatArray]:
    """DD / pi2, and its slopes[c, cell] in log size.

    Where pi2 is the product of two diversities in the same `genomes`, their errors add to it.
    """
    table, slopes = two_locus(sizes, c)
    terms = np.array([2 / genomes**2, 1 / genomes, 1, 0])
    divisor = terms @ table
    ratio = table[DD] / divisor
    return ratio, (slopes[DD] - ratio[:, None] * np.tensordot(terms, slopes, 1)) / divisor[:, None]


def _generation(c: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The matrix of one generation is fixed + a drift, each [row, column, c]."""
    s = 1 - c
    fixed, drift = np.zeros((2, 5, 5, len(c)))
    fixed[DD, DD], fixed[DZ, DZ], fixed[H, _ONE] = s**2, s, 2
    fixed[PI2, PI2] = fixed[PI2, H] = fixed[H, H] = fixed[_ONE, _ONE] = 1
    drift[DD, DD], drift[DD, DZ], drift[DD, PI2] = -3 * s**2, s**2, s**2 + c**2
    drift[DZ, DD], drift[DZ, DZ] = 4 * s, -5 * s
    drift[PI2, DZ], drift[PI2, PI2], drift[H, H] = 1, -2, -1
    return fixed, drift


def _equilibrium(a: float, c: FloatArray, drift: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The state[statistic, c] under a constant size, and its slope in log size."""
    loss = -a * drift[:_ONE, :_ONE]  # 1 - matrix, written so that nothing cancels
    loss[DD, DD] += c * (2 - c)
    loss[DZ, DZ] += c
    loss[PI2, H] -= 1
    inverse = np.linalg.inv(loss.T).T
    state, slope = np.ones((5, len(c))), np.zeros((5, len(c)))
    state[:_ONE] = 2 * inverse[:, H]
    slope[:_ONE] = -a * np.einsum("ijc,jkc,kc->ic", inverse, drift[:_ONE], state)
    return state, slope
