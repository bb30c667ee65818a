"""The test of goodness of fit: the chance of so poor a fit, were the model right.

Linked data make a deviance far larger than its chi-square, so the noise is always measured: from
independent units of the data, or from data that are simulated under the fit.
"""

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Space
from coalscope.inference.problem import Problem, Residuals, Simulable
from coalscope.inference.simulated import monte_carlo

POOR = 0.01  # a smaller p-value is a doubt
_FEWEST_UNITS = 5


def p_value(
    problem: Problem, space: Space, point: FloatArray, rng: np.random.Generator
) -> float | None:
    """None where the data cannot show their noise, or the model has a parameter for every cell."""
    if isinstance(problem, Simulable):
        return monte_carlo.goodness_of_fit(problem, space, point, rng)[0].p_value
    found = [p for p in map(of_residuals, problem.residuals(space, point)) if p is not None]
    # Bonferroni's bound holds however the kinds of data depend on each other.
    return min(len(found) * min(found), 1.0) if found else None


def doubts(p_value: float | None) -> list[str]:
    if p_value is None or p_value >= POOR:
        return []
    return [
        f"The model fits poorly (p = {p_value:.1g}), and the intervals do not allow for a wrong "
        "model."
    ]


def of_residuals(residuals: Residuals) -> float | None:
    """An F test on the squares of the residuals, in standard errors, that no fit could remove.

    There may be more cells than units, so their covariance is never inverted. Its effective number
    of dimensions is the degrees of freedom (Box's approximation).
    """
    from scipy.special import fdtrc

    values, slopes, errors, freedom = residuals
    if freedom is None:
        if len(errors) < _FEWEST_UNITS:
            return None
        errors = (errors - errors.mean(axis=0)) * np.sqrt(len(errors) / (len(errors) - 1))
    # Each cell's scale counts its own residual too. Without that, a cell whose noise happened to
    # be underestimated would weigh more, and with many cells the test would reject too often.
    known = len(errors) - 1 if freedom is None else freedom
    scale = np.sqrt(np.einsum("uc,uc->c", errors, errors) + values**2 / known)
    scale = np.divide(1, scale, out=np.zeros(len(scale)), where=scale > 0)
    left = _outside(np.vstack([values, errors]) * scale, slopes * scale)
    products = left[1:] @ left[1:].T
    if (noise := products.trace()) < 1e-6:
        return None
    squares = _trace_of_square(products, freedom)
    dimensions = np.clip(noise**2 / max(squares, 1e-300), 1, len(values))
    return float(fdtrc(dimensions, dimensions * known, left[0] @ left[0] / noise))


def _outside(rows: FloatArray, slopes: FloatArray) -> FloatArray:
    """The rows, less their parts along the slopes."""
    if not len(slopes):
        return rows
    slopes = slopes / np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-300)
    _, lengths, directions = np.linalg.svd(slopes, full_matrices=False)
    directions = directions[lengths > 1e-5]  # the rest is the rounding of finite differences
    return rows - rows @ directions.T @ directions


def _trace_of_square(products: FloatArray, freedom: float | None) -> float:
    """An unbiased estimate of the trace of the squared covariance, from the rows' products."""
    if freedom is not None:  # the estimate of the covariance is taken as Wishart's
        excess = (products**2).sum() - products.trace() ** 2 / freedom
        return float(excess * freedom**2 / max((freedom - 1) * (freedom + 2), 1e-9))
    # Products of distinct units need no such assumption (Székely & Rizzo's U-centring).
    n, apart = len(products), products - np.diag(np.diag(products))
    sums = apart.sum(axis=0)
    centred = apart - (sums + sums[:, None]) / (n - 2) + sums.sum() / ((n - 1) * (n - 2))
    np.fill_diagonal(centred, 0)
    return float((centred**2).sum() * (n - 1) ** 2 / (n * (n - 3)))
