"""The two-locus equations by matrix methods, for the intervals that a series is too slow to cross.

The series takes a number of terms in proportion to generations / size. These methods do not.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.integrate import solve_ivp
from scipy.linalg import expm

from coalscope.arrays import FloatArray
from coalscope.demography import size_at
from coalscope.errors import InputError
from coalscope.ld import basis


def _operator(demes: int, rates: FloatArray, r: FloatArray) -> list[Any]:
    """The equations' sparse matrix for each value of r."""
    rows, columns, rate, weights = basis.equations(demes).terms.T
    shape, values = (rows[-1] + 2,) * 2, weights * rates[rate]
    recombines = rate // demes == basis.RECOMBINATION
    return [
        sparse.csc_array((np.where(recombines, x, 1) * values, (rows, columns)), shape) for x in r
    ]


def equilibrium(demes: int, rates: FloatArray, r: FloatArray) -> FloatArray:
    """The states [state, lane] of demes that have always exchanged migrants."""
    y = []
    for operator in _operator(demes, rates, r):
        matrix = operator.toarray()
        with np.errstate(all="ignore"):
            try:
                y.append(np.append(np.linalg.solve(matrix[:-1, :-1], -matrix[:-1, -1]), 1))
            except np.linalg.LinAlgError:
                y.append(np.full(len(matrix), np.nan))
    if not (np.abs(y) < 1e20).all():
        remedy = "Give the demes one ancestor, or join the oldest by migration."
        raise InputError("some lineages in this model never share an ancestor.", remedy)
    return np.ascontiguousarray(np.transpose(y))


def propagate(
    y: FloatArray, r: FloatArray, span: float, rates: FloatArray, demes: int, growth: FloatArray
) -> FloatArray:
    """What `_propagator.propagate` computes."""
    steady = _operator(demes, rates, r)
    if not len(growth):
        lanes = [expm(span * operator.toarray()) @ start for operator, start in zip(steady, y.T)]
        return np.ascontiguousarray(np.transpose(lanes))
    fixed = sparse.block_diag(steady, format="csc")
    unit_rates = np.eye(len(rates))[basis.DRIFT * demes + growth[:, 0].astype(int)]
    drifts = [sparse.block_diag(_operator(demes, unit, r), format="csc") for unit in unit_rates]

    def drift_rates(t: float) -> list[float]:
        return [(1 + f) / (2 * size_at(a, b, linear, t / span)) for _, a, b, linear, f in growth]

    def derivative(t: float, state: FloatArray) -> FloatArray:
        return sum((x * (drift @ state) for x, drift in zip(drift_rates(t), drifts)), fixed @ state)

    def jacobian(t: float, _: FloatArray) -> Any:
        return sum((x * drift for x, drift in zip(drift_rates(t), drifts)), fixed)

    solution = solve_ivp(
        derivative, (0, span), y.T.ravel(), "Radau", [span], jac=jacobian, rtol=1e-8, atol=1e-20
    )
    if not solution.success:
        raise InputError(f"the model's equations could not be solved: {solution.message}")
    return np.ascontiguousarray(solution.y.reshape(len(r), -1).T)
