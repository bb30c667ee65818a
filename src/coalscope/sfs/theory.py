"""The exact expected spectrum.

A Moran population of exactly n, in which a random set of k is overwritten by one of its members at
the rate of k-mergers, has the n-coalescent as its genealogy. So the expected branch lengths x
solve x A = n e1, where A is minus the generator of a mutant's count. Under growth g,

    x = integral over z of  n e1 (A + z)^-1 exp(-z / g) / g,

and the same solves serve every g.
"""

import functools
import math

import numpy as np

from coalscope.arrays import FloatArray
from coalscope.errors import InputError, check_range
from coalscope.io.spectra import LARGEST_SAMPLE
from coalscope.sfs.models import Coalescent
from coalscope.spectrum import fold

LARGEST_GROWING_SAMPLE = 4000
_STEP = 0.3  # of the trapezoid rule in log z, which is then exact to 1e-14
_SMALLEST_SHIFT = 1e-9


def expected(model: Coalescent, *, sample_size: int, folded: bool = False) -> FloatArray:
    """E[B_1..B_n-1], where B_i is the length of the branches above i leaves.

    The expected number of sites in class i is theta / 2 times E[B_i].
    """
    check_model(model)
    check_sample_size(sample_size, growing=model.growth > 0)
    lengths = with_growth(model.without_growth(), sample_size, [model.growth])[0]
    return fold(lengths) if folded else lengths


def check_model(model: object) -> None:
    if not isinstance(model, Coalescent):
        raise InputError(f"{model!r} is not a coalescent.", "Use one such as sfs.Beta(alpha=1.5).")


def check_sample_size(sample_size: int, *, growing: bool) -> None:
    if not isinstance(sample_size, int | np.integer):
        raise InputError(f"the sample size must be a whole number, not {sample_size!r}.")
    largest = LARGEST_GROWING_SAMPLE if growing else LARGEST_SAMPLE
    check_range("the sample size" + growing * " under growth", sample_size, 2, largest)


def with_growth(model: Coalescent, n: int, growths: list[float]) -> FloatArray:
    """The expected lengths [growth, class] of a model that has no growth of its own."""
    if not any(growths):
        return np.maximum(_solve(model, n, None), 0).repeat(len(growths), axis=0)
    # Rounding the range up to a power of ten lets nearby rates share their solves.
    shifts, solved = _resolvents(model, n, max(math.ceil(math.log10(max(growths))), 1))
    with np.errstate(over="ignore"):
        scaled = np.minimum(shifts[1:] / np.maximum(growths, 1e-300)[:, None], 300)
    weights = _STEP * scaled * np.exp(-scaled)
    at_zero = 1 - weights.sum(axis=1, keepdims=True)  # stands for all shifts below the smallest
    return np.maximum(at_zero * solved[0] + weights @ solved[1:], 0)


def _generator(model: Coalescent, n: int) -> FloatArray:
    from coalscope.sfs import _kernels

    matrix = np.zeros((n - 1, n - 1))
    _kernels.moran(model.merger_rates(n), matrix)
    return matrix


def _halves(matrix: FloatArray) -> list[tuple[int, FloatArray]]:
    """A is unchanged by the mirror i <-> n - i, so it splits into an even and an odd half."""
    halves = []
    for sign, m in ((1, (len(matrix) + 1) // 2), (-1, len(matrix) // 2)):
        half = (np.add if sign > 0 else np.subtract)(matrix[:m, :m], matrix[:m, ::-1][:, :m])
        if 2 * m > len(matrix):  # the middle class is its own mirror image
            half[:, -1] /= 2
        halves += [(sign, half)] if m else []
    return halves


@functools.lru_cache(4)
def _resolvents(model: Coalescent, n: int, decades: int) -> tuple[FloatArray, FloatArray]:
    """Shifts z, starting with 0, and n e1 (A + z)^-1 for each."""
    logs = np.arange(math.log(_SMALLEST_SHIFT), math.log(45 * 10**decades), _STEP)
    shifts = np.append(0, np.exp(logs))
    return shifts, _solve(model, n, shifts)


def _solve(model: Coalescent, n: int, shifts: FloatArray | None) -> FloatArray:
    """n e1 (A + z)^-1 for each shift z, or for z = 0 alone."""
    from scipy.linalg import hessenberg, lapack

    from coalscope.sfs import _kernels

    solved = np.zeros((1 if shifts is None else len(shifts), n - 1))
    for sign, half in _halves(_generator(model, n)):
        m = len(half)
        if shifts is None:
            part = lapack.dgesv(half.T, np.eye(1, m)[0], overwrite_a=True)[2]
        else:
            # The reduction leaves e1 as it is, and each shift then costs m², not m³.
            reduced, rotation = hessenberg(half.T, calc_q=True, check_finite=False)
            part = np.empty((len(shifts), m))
            _kernels.shifted_solves(np.ascontiguousarray(reduced.T), shifts, part)
            part = part @ rotation.T
        solved[:, :m] += part
        solved[:, ::-1][:, :m] += sign * part
    return solved * (n / 2 if n > 2 else 1)
