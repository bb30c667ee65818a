"""The test of goodness of fit: the chance of so poor a fit, were the model right.

Linked data make a deviance far larger than its chi-square, so the noise is always measured: from
independent units of the data, or from data that are simulated under the fit.
"""

from collections.abc import Iterable

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Problem, Residuals, Simulable
from coalscope.inference.simulated import monte_carlo

POOR = 0.01  # a smaller p-value is a doubt
_FEWEST_UNITS = 5
_MOST_UNITS = 20  # more are pooled with their neighbours, since each pair costs a linear solve


def p_value(
    problem: Problem, space: Space, point: FloatArray, rng: np.random.Generator
) -> float | None:
    """The p-value of the fit. None if the noise cannot be measured, or the model is saturated."""
    if isinstance(problem, Simulable):
        return monte_carlo.goodness_of_fit(problem, space, point, rng)[0].p_value
    return of_several(problem.residuals(space, point))


def of_several(tables: Iterable[Residuals]) -> float | None:
    """By Bonferroni's bound, which holds however the tables depend on each other."""
    found = [p for p in map(of_residuals, tables) if p is not None]
    return min(len(found) * min(found), 1.0) if found else None


def doubts(p_value: float | None) -> list[str]:
    if p_value is None or p_value >= POOR:
        return []
    return [
        f"The model fits poorly (p = {p_value:.1g}), and the intervals do not allow for a wrong "
        "model."
    ]


def of_residuals(residuals: Residuals) -> float | None:
    """Test the part of the standardised residuals that no change of the parameters could remove."""
    if residuals.degrees_of_freedom is not None:
        return _against_covariance(residuals, residuals.degrees_of_freedom)
    return _between_units(residuals) if len(residuals.errors) >= _FEWEST_UNITS else None


def _between_units(residuals: Residuals) -> float | None:
    """Test whether the units' residuals are correlated.

    Under the model their products average zero. The sum of the products is compared with its
    distribution under random signs for the units, approximated by a chi-square with the same first
    three moments.
    """
    from scipy.special import chdtrc

    values, slopes, errors, _ = residuals
    runs = np.linspace(0, len(errors), min(len(errors), _MOST_UNITS), endpoint=False).astype(int)
    own = np.add.reduceat(errors - errors.mean(axis=0) + values / len(errors), runs)
    scale = np.linalg.norm(own, axis=0)
    own, slopes, scale = own[:, scale > 0], slopes[:, scale > 0], scale[scale > 0]
    if np.linalg.norm(left := _outside(own, slopes, scale)) < 1e-3:
        return None
    pairs = _weighted_products(left, own / scale)
    pairs /= np.linalg.norm(pairs)
    freedom = 1 / max(((pairs @ pairs) * pairs).sum(), 1e-3) ** 2
    return float(chdtrc(freedom, max(freedom + pairs.sum() * np.sqrt(freedom), 0)))


def _weighted_products(left: FloatArray, own: FloatArray) -> FloatArray:
    """The products [unit, unit] of the rows of `left`, with 0 on the diagonal.

    A pair is weighted by the covariance of the other units alone, so that skewed noise cannot bias
    its product. That covariance has the variances of `own`, and is shrunk toward them.
    """
    units, cells = left.shape
    a, b = np.triu_indices(units, 1)
    each, others = np.arange(len(a)), 1 - np.eye(units)[a] - np.eye(units)[b]
    squares = others @ own**2
    # Second moments about zero are more stable than variances when the noise is skewed. They are
    # capped only where the mean is about four standard deviations, which noise would not give.
    variances = np.minimum(squares, 16 * (squares - (others @ own) ** 2 / (units - 2)))
    products = np.tensordot(1 / np.maximum(variances, 1e-12), left[:, None] * left, (1, 2))
    among = products * others[:, None] * others[:, :, None] + cells / units * np.eye(units)
    explained = np.linalg.solve(among, (products[each, b] * others)[..., None])[..., 0]
    found = np.zeros((units, units))
    found[a, b] = products[each, a, b] - (products[each, a] * explained).sum(axis=1)  # Woodbury's
    return found + found.T


def _against_covariance(residuals: Residuals, freedom: float) -> float | None:
    """An F test on the sum of squares.

    There may be more cells than degrees of freedom, so their covariance is never inverted. Its
    effective number of dimensions stands in for the number of cells (Box's approximation).
    """
    from scipy.special import fdtrc

    values, slopes, errors, _ = residuals
    # Each cell's scale counts its own residual too. Without that, a cell whose noise happened to
    # be underestimated would weigh more, and with many cells the test would reject too often.
    scale = np.sqrt(np.einsum("uc,uc->c", errors, errors) + values**2 / freedom)
    left = _outside(np.vstack([values, errors]), slopes, scale)
    products = left[1:] @ left[1:].T
    if (noise := products.trace()) < 1e-6:
        return None
    # The trace of the squared covariance, without the bias that a Wishart estimate of it has.
    excess = (products**2).sum() - noise**2 / freedom
    squares = excess * freedom**2 / max((freedom - 1) * (freedom + 2), 1e-9)
    dimensions = np.clip(noise**2 / max(squares, 1e-300), 1, len(values))
    return float(fdtrc(dimensions, dimensions * freedom, left[0] @ left[0] / noise))


def _outside(rows: FloatArray, slopes: FloatArray, scale: FloatArray) -> FloatArray:
    """Divide the rows by each cell's `scale`, and remove their projections on the slopes."""
    rows, slopes = (np.divide(x, scale, out=0.0 * x, where=scale > 0) for x in (rows, slopes))
    if not len(slopes):
        return rows
    slopes = slopes / np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-300)
    _, lengths, directions = np.linalg.svd(slopes, full_matrices=False)
    directions = directions[lengths > 1e-5]  # the rest is the rounding of finite differences
    return rows - rows @ directions.T @ directions
