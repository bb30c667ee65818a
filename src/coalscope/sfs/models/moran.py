"""The exact expected spectrum of any coalescent with known rates.

A Moran population of exactly n, in which each merging group is overwritten by one of its members,
has the n-coalescent as its genealogy. So the expected branch lengths x solve x A = n e1, where A is
minus the generator of a mutant's count. Under growth g,

    x = integral over z of  n e1 (A + z)^-1 exp(-z / g) / g,

and the same solves serve every g.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.sfs.models.coalescents import LambdaCoalescent, Tractable
from coalscope.sfs.models.lambdas import Lambda
from coalscope.sfs.models.xi import COLOURS, Diploid, PoissonDirichlet

_STEP = 0.3  # of the trapezoid rule in log z, which is then exact to 1e-14
_SMALLEST_SHIFT = 1e-9
_MOST_ITERATIONS = 200  # the two generators' eigenvalues are within a factor of 4, and 70 suffice
_LARGEST_DIRECT = 300  # sample for which a four-fold A is quicker built than iterated
_LARGEST_UNSPLINED = 1000
_KNOT_STEP = 0.06  # in the logit of frequency


def exact(model: Tractable, n: int) -> FloatArray:
    """The expected length of the branches above 1..n-1 leaves."""
    return _exact(model, n).copy()


@functools.lru_cache(4)  # a fit's step in misorientation alone needs no new solve
def _exact(model: Tractable, n: int) -> FloatArray:
    return earlier(model, n, 0)


def earlier(model: Tractable, n: int, drift: float) -> FloatArray:
    """`exact`, for a sample that was taken so much drift ago."""
    if not model.epochs:
        size = 1 / (1 + model.growth * drift)
        return size * with_growth(model.without_growth(), n, [model.growth * size])[0]
    rates, weights = kingman_modes(n)
    drifts, sizes = np.transpose(model.epochs)
    drifts = np.clip(drifts.cumsum() - drift, 0, drifts) if drift else drifts
    reached = np.exp(-np.outer(np.r_[0, drifts.cumsum()], rates))
    reached[:-1] *= -np.expm1(-np.outer(drifts, rates))
    return np.maximum(np.r_[1, sizes] @ reached / rates @ weights, 0)


def height_of(lengths: FloatArray) -> float:
    """A branch above i of n leaves lies on the path from i / n of them to the root."""
    n = len(lengths) + 1
    return float(np.arange(1, n) @ lengths / n)


def with_growth(model: Tractable, n: int, growths: Sequence[float]) -> FloatArray:
    """The expected lengths [growth, class] of a model that has no growth of its own."""
    if not any(growths):
        return np.maximum(_at_constant_size(model, n), 0)[None].repeat(len(growths), axis=0)
    weights = growth_weights(growths)[1]
    return np.maximum(weights @ _resolvents(model, n, _decades(growths)), 0)


def growth_weights(growths: Sequence[float]) -> tuple[FloatArray, FloatArray]:
    """Shifts z, starting with 0, and their weights [growth, shift] in the integral."""
    shifts = _shifts(_decades(growths))
    with np.errstate(over="ignore"):
        scaled = np.minimum(shifts / np.maximum(growths, 1e-300)[:, None], 300)
    weights = _STEP * scaled * np.exp(-scaled)
    weights[:, 0] = 1 - weights.sum(axis=1)  # stands for all shifts below the smallest
    return shifts, weights


def _decades(growths: Sequence[float]) -> int:
    """Rounding the range up to a power of ten lets nearby rates share their solves."""
    return math.ceil(math.log10(max(*growths, 10)))


def _shifts(decades: int) -> FloatArray:
    logs = np.arange(math.log(_SMALLEST_SHIFT), math.log(45 * 10**decades), _STEP)
    return np.append(0, np.exp(logs))


def generator(model: Tractable, n: int) -> FloatArray:
    """A, for the counts 1..n-1."""
    upper = _generator(model, n)
    return np.vstack([upper, upper[: n - 1 - len(upper)][::-1, ::-1]])


def _generator(model: Tractable, n: int) -> FloatArray:
    """The upper half of the rows of A."""
    if isinstance(model, LambdaCoalescent):
        return _of_single_mergers(model.merger_rates(n))
    if isinstance(model, Diploid):
        return _of_four_parents(model, n)
    assert isinstance(model, PoissonDirichlet)
    return _of_ewens_partitions(model, n)


def _of_single_mergers(rates: FloatArray) -> FloatArray:
    from coalscope.sfs.models import _kernels

    matrix = np.zeros(((len(rates) + 1) // 2, len(rates)))
    _kernels.moran(rates, matrix)
    return matrix


def _four_fold_rates(model: Diploid, n: int) -> tuple[FloatArray, FloatArray]:
    """Two or three that take part make one merger at most: the rates of those mergers, and at k
    those of the events in which k >= 4 take part.
    """
    events, single = np.r_[0, 0, COLOURS * model.events.merger_rates(n), 0], np.zeros(n)
    single[:2] = events[2] / 4 + events[3] * 9 / 16, events[3] / 16
    events[:4] = 0
    return single[:-1], events[: n + 1]


def _of_four_parents(model: Diploid, n: int) -> FloatArray:
    from coalscope.sfs.models import _kernels

    (single, events), moves = _four_fold_rates(model, n), np.zeros((n // 2, n + 1))
    _kernels.four_parents(events, np.eye(n // 2, n + 1, 1), np.zeros((n + 1, n + 3)), moves)
    return _of_single_mergers(single) + _from_moves(moves)


def _of_ewens_partitions(model: PoissonDirichlet, n: int) -> FloatArray:
    """j given individuals fall into b groups and the rest into c others, whose parents are drawn
    from i mutants and n - i others.
    """
    groups = model.block_counts(n)
    most = np.flatnonzero(groups[n] > 1e-20)[-1] + 1
    j = np.arange(n)
    rising = np.r_[0, np.log((model.concentration + j) / (j + 1)).cumsum()]
    apart = np.exp((rising + rising[::-1] - rising[-1]) / 2)  # squared: the ways to keep j apart
    groups = np.where(groups > 1e-280, groups, 0)[:, :most] * apart[:, None]
    moves, b = np.empty((n // 2, n + 1)), np.arange(most - 1)
    for i, row in enumerate(moves, 1):
        mutants = np.r_[1, np.cumprod(np.maximum(i - b, 0) / (n - b))][: i + 1]
        drawn = np.arange(len(mutants))[:, None] + b
        others = np.cumprod(np.maximum(n - i - b, 0) / np.maximum(n - drawn, 1), axis=1)
        parents = mutants[:, None] * np.c_[np.ones(len(mutants)), others]
        row[:] = ((groups[:, : len(mutants)] @ parents) * groups[::-1]).sum(axis=1)
    return _from_moves((1 + model.concentration) * moves)


def _from_moves(moves: FloatArray) -> FloatArray:
    """The rows of A from the rates [i - 1, j] at which i mutants become j = 0..n."""
    i = np.arange(len(moves))
    moves[i, i + 1] = 0
    moves[i, i + 1] = -moves.sum(axis=1)
    return -moves[:, 1:-1]


@functools.lru_cache(2)
def kingman_modes(n: int) -> tuple[FloatArray, FloatArray]:
    """Kingman's A has the eigenvalues C(j, 2). Returns them, and weights [j, class] such that
    n e1 exp(-A s) is exp(-C(j, 2) s) @ weights: Polanski and Kimmel's recursion.
    """
    tilt, weights = n - 2.0 * np.arange(1, n), np.empty((n, n - 1))
    weights[0], weights[1] = 6 / (n + 1), 30 * tilt / ((n + 1) * (n + 2))
    for j in range(2, n - 1):
        back = (1 + j) * (n - j) / (2 * j - 1) * weights[j - 2]
        weights[j] = (3 + 2 * j) / (j * (n + j + 1)) * (tilt * weights[j - 1] - back)
    return np.arange(1.0, n).cumsum(), weights[:-1]


def _halves(rows: FloatArray) -> list[FloatArray]:
    """A is unchanged by the mirror i <-> n - i, so its upper rows give an even and an odd half."""
    halves, size = [], rows.shape[1]
    for combine, m in ((np.add, (size + 1) // 2), (np.subtract, size // 2)):
        half = combine(rows[:m, :m], rows[:m, ::-1][:, :m])
        if 2 * m > size:  # the middle class is its own mirror image
            half[:, -1] /= 2
        halves += [half] if m else []
    return halves


def _joined(parts: Iterable[FloatArray], size: int) -> FloatArray:
    """The sum of an even and an odd vector, each given by its first half."""
    parts = list(parts)
    whole = np.zeros((*parts[0].shape[:-1], size))
    for sign, part in zip((1, -1), parts):
        whole[..., : part.shape[-1]] += part
        whole[..., ::-1][..., : part.shape[-1]] += sign * part
    return whole


def _solver(rows: FloatArray) -> Callable[[FloatArray], FloatArray]:
    """From b to b A^-1."""
    from scipy.linalg import lapack

    factors = [lapack.dgetrf(half.T, overwrite_a=True)[:2] for half in _halves(rows)]

    def solve(b: FloatArray) -> FloatArray:
        sides = zip(factors, _halves(b[None]))
        return _joined((lapack.dgetrs(*lu, side[0] / 2)[0] for lu, side in sides), len(b))

    return solve


def _at_constant_size(model: Tractable, n: int) -> FloatArray:
    arrivals = n * np.eye(1, n - 1)[0]
    if isinstance(model, Diploid) and n > _LARGEST_DIRECT:
        return _by_iteration(model, arrivals)
    if isinstance(model, LambdaCoalescent) and model.is_smooth and n > _LARGEST_UNSPLINED:
        return _by_collocation(model, arrivals)
    return _solver(_generator(model, n))(arrivals)


def _by_collocation(model: LambdaCoalescent, arrivals: FloatArray) -> FloatArray:
    """A smooth spectrum is a spline through a few hundred classes, whose equations then fix it."""
    from coalscope.sfs.models import _kernels

    n = len(arrivals) + 1
    (chosen, splines), leaving = _splines(n), np.zeros(n - 1)
    rising = np.zeros((n - 1, len(chosen)))
    _kernels.moran_columns(model.merger_rates(n), chosen, rising, leaving)
    columns = -(rising + rising[::-1, ::-1])
    columns[chosen - 1, np.arange(len(chosen))] = (leaving + leaving[::-1])[chosen - 1]
    return splines @ np.linalg.solve(columns.T @ splines, arrivals[chosen - 1])


@functools.lru_cache(1)
def _splines(n: int) -> tuple[IntArray, FloatArray]:
    """Classes evenly spaced in the logit of frequency, and the splines [class, chosen] there."""
    from scipy.interpolate import make_interp_spline

    i = np.arange(1, n)
    logits, steps = np.log(i / (n - i)), np.arange(_KNOT_STEP / 2, math.log(n), _KNOT_STEP)
    lower = np.unique(np.round(n / (1 + np.exp(steps))).clip(1)).astype(int)
    chosen = np.r_[lower, n - lower[::-1]]
    return chosen, make_interp_spline(logits[chosen - 1], np.eye(len(chosen)), k=7)(logits)


def _by_iteration(model: Diploid, arrivals: FloatArray) -> FloatArray:
    """x A costs n² where A itself costs n^2.5. Were an event's four mergers to come at different
    times, A would be a Lambda-coalescent's, and that one is near enough to guide GMRES.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import LinearOperator, gmres

    from coalscope.sfs.models import _kernels

    n = len(arrivals) + 1
    (single, events), (x, weights) = _four_fold_rates(model, n), model.events.measure(n)
    guess = _solver(_generator(Lambda(atoms=[*zip(x / COLOURS, weights)]), n))
    upper, left = csr_array(_of_single_mergers(single)), np.zeros((n + 1, n + 3))

    def times(b: FloatArray) -> FloatArray:
        lengths, moved = guess(b), np.zeros((1, n + 1))
        _kernels.four_parents(events, np.r_[0, lengths, 0][None], left, moved)
        first, last = lengths[: n // 2], lengths[::-1][: n // 2] * (np.arange(n // 2) < n / 2 - 1)
        singly = first @ upper + (last @ upper)[::-1]  # a middle class counts once
        return singly + events.sum() * lengths - moved[0, 1:-1]

    operator = LinearOperator((n - 1, n - 1), times, dtype=float)
    return guess(gmres(operator, arrivals, rtol=1e-13, restart=_MOST_ITERATIONS, maxiter=1)[0])


@functools.lru_cache(64)  # samples of different dates need one for each date
def _resolvents(model: Tractable, n: int, decades: int) -> FloatArray:
    """n e1 (A + z)^-1 for each shift z."""
    from scipy.linalg import hessenberg

    from coalscope.sfs.models import _kernels

    def solve(half: FloatArray) -> FloatArray:
        # The reduction leaves e1 as it is, and each shift then costs m², not m³.
        reduced, rotation = hessenberg(half.T, calc_q=True, check_finite=False)
        part = np.empty((len(shifts), len(half)))
        _kernels.shifted_solves(np.ascontiguousarray(reduced.T), shifts, part)
        return part @ rotation.T

    shifts = _shifts(decades)
    return _joined(map(solve, _halves(_generator(model, n))), n - 1) * (n / 2 if n > 2 else 1)
