"""Lineage equations by matrix methods, for the intervals that a series is too slow to cross.

The series takes a number of terms in proportion to generations / size. These methods do not.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import expm
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.demography.timeline import size_at
from coalscope.ld.models import basis

_DENSE_STATES = 150


def _operators(terms: IntArray, demes: int, rates: FloatArray) -> tuple[Any, Any]:
    """The sparse matrices A and R of dF/dt = (A + r R) F."""
    rows, columns, rate, weights = terms.T
    shape, values = (rows[-1] + 2,) * 2, weights * rates[rate]
    recombines = rate // demes == basis.RECOMBINATION
    steady, by_r = (
        sparse.csc_array((values * x, (rows, columns)), shape) for x in (~recombines, recombines)
    )
    return steady, by_r


def _by_lane(terms: IntArray, demes: int, rates: FloatArray, r: FloatArray) -> Any:
    steady, by_r = _operators(terms, demes, rates)
    return sparse.kron(sparse.eye_array(len(r)), steady) + sparse.kron(sparse.diags_array(r), by_r)


def equilibrium(terms: IntArray, demes: int, rates: FloatArray, r: FloatArray) -> FloatArray:
    """The states [state, lane] of demes that have always exchanged migrants."""
    moves = rates[basis.MIGRATION * demes :].reshape(demes, demes).T > 0
    count, group = connected_components(moves, connection="strong")
    left = {group[p] for p, q in zip(*np.nonzero(moves)) if group[p] != group[q]}
    if count - len(left) > 1:
        remedy = "Give the demes one ancestor, or join the oldest by migration."
        raise InputError("some lineages in this model never share an ancestor.", remedy)
    steady, by_r = _operators(terms, demes, rates)
    distinct, lane = np.unique(r, return_inverse=True)
    if steady.shape[0] <= _DENSE_STATES:
        matrices = steady.toarray() + distinct[:, None, None] * by_r.toarray()
        y = np.linalg.solve(matrices[:, :-1, :-1], -matrices[:, :-1, -1:])[:, :, 0]
    else:
        source = -steady[:-1, [-1]].toarray()[:, 0]
        y = np.array([spsolve((steady + x * by_r)[:-1, :-1], source) for x in distinct])
    return np.vstack([y[lane].T, np.ones(len(r))]).copy()


def propagate(
    y: FloatArray,
    r: FloatArray,
    span: float,
    terms: IntArray,
    rates: FloatArray,
    demes: int,
    growth: FloatArray,
) -> FloatArray:
    """What `_propagator.propagate` computes."""
    r, first, lane = np.unique(r, return_index=True, return_inverse=True)
    if len(growth):
        lanes = _integrate(y.T[first], r, span, terms, rates, demes, growth)
    else:
        steady, by_r = (span * x.toarray() for x in _operators(terms, demes, rates))
        lanes = np.array([expm(steady + x * by_r) @ start for x, start in zip(r, y.T[first])])
    return np.ascontiguousarray(lanes[lane].T)


def _integrate(
    lanes: FloatArray,
    r: FloatArray,
    span: float,
    terms: IntArray,
    rates: FloatArray,
    demes: int,
    growth: FloatArray,
) -> FloatArray:
    from scipy.integrate import solve_ivp

    fixed = _by_lane(terms, demes, rates, r)
    unit_rates = np.eye(len(rates))[basis.DRIFT * demes + growth[:, 0].astype(int)]
    drifts = [_by_lane(terms, demes, unit, r) for unit in unit_rates]

    def drift_rates(t: float) -> list[float]:
        return [(1 + f) / (2 * size_at(a, b, linear, t / span)) for _, a, b, linear, f in growth]

    def derivative(t: float, state: FloatArray) -> FloatArray:
        return sum((x * (drift @ state) for x, drift in zip(drift_rates(t), drifts)), fixed @ state)

    def jacobian(t: float, _: FloatArray) -> Any:
        return sum((x * drift for x, drift in zip(drift_rates(t), drifts)), fixed)

    solution = solve_ivp(
        derivative, (0, span), lanes.ravel(), "Radau", [span], jac=jacobian, rtol=1e-7, atol=1e-18
    )
    if not solution.success:
        raise InputError(f"the model's equations could not be solved: {solution.message}")
    return solution.y.reshape(lanes.shape)
