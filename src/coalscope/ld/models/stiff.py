"""Lineage equations by matrix methods: equilibria, and intervals too long for a series.

A series takes more terms the more generations there are for each size. These methods do not.
Arrays are laid out as in `_propagator`.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import expm, lu_factor, lu_solve
from scipy.sparse.csgraph import connected_components

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.ld.models import basis

_STEP = 1e-5  # of the differences that give slopes across a stiff interval


def _operators(terms: IntArray, demes: int, rates: FloatArray) -> tuple[Any, Any]:
    """The sparse matrices A and R of dF/dt = (A + r R) F."""
    values, shape = terms[:, 3] * rates[terms[:, 2]], (terms[-1, 0] + 2,) * 2
    recombines = terms[:, 2] // demes == basis.RECOMBINATION
    steady, by_r = (
        sparse.coo_array((values[x], (terms[x, 0], terms[x, 1])), shape)
        for x in (~recombines & (values != 0), recombines & (values != 0))
    )
    return steady, by_r


def _by_lane(terms: IntArray, demes: int, rates: FloatArray, r: FloatArray) -> Any:
    steady, by_r = _operators(terms, demes, rates)
    return sparse.kron(sparse.eye_array(len(r)), steady) + sparse.kron(sparse.diags_array(r), by_r)


def equilibrium(terms: IntArray, demes: int, rates: FloatArray, r: FloatArray) -> FloatArray:
    """The states of demes that have always exchanged migrants.

    Recombination acts on only a third of the states. So A is factorised once, and each r then needs
    a system of that smaller size (Woodbury's identity).
    """
    _check_connected(rates[0, basis.MIGRATION * demes :].reshape(demes, demes).T > 0)
    steady, by_r = _operators(terms, demes, rates[0])
    matrix, linked, distances = steady.toarray(), np.unique(by_r.row), r.ravel()
    factors, breaking = lu_factor(matrix[:-1, :-1]), by_r.tocsr()[linked, :-1]
    spread = lu_solve(factors, 1.0 * (np.arange(len(matrix) - 1)[:, None] == linked))
    systems = np.eye(len(linked)) + distances[:, None, None] * (breaking @ spread)

    def balancing(sources: FloatArray) -> FloatArray:
        """The y[state, lane, column] for which (A + r R) y + sources = 0."""
        unlinked = -lu_solve(factors, sources.reshape(len(sources), -1))
        shape = (len(linked), *sources.shape[1:])
        flows = np.linalg.solve(systems, (breaking @ unlinked).reshape(shape).swapaxes(0, 1))
        removed = np.tensordot(spread, flows, (1, 1)) * distances[:, None]
        return unlinked.reshape(sources.shape) - removed

    y = np.zeros((len(matrix), r.size, len(rates)))
    y[:-1, :, :1], y[-1, :, 0] = balancing(np.tile(matrix[:-1, -1:, None], (r.size, 1))), 1
    if len(rates) > 1:
        states, changes = y[:, :, 0].copy(), (_operators(terms, demes, x) for x in rates[1:])
        sources = [a @ states + (b @ states) * distances for a, b in changes]
        y[:-1, :, 1:] = balancing(np.stack(sources, axis=-1)[:-1])
    return np.ascontiguousarray(y.reshape(len(y), *r.shape, -1).transpose(1, 3, 0, 2))


def _check_connected(moves: BoolArray) -> None:
    if (moves | np.eye(len(moves), dtype=bool)).all():
        return
    count, group = connected_components(moves, connection="strong")
    left = {group[p] for p, q in zip(*np.nonzero(moves)) if group[p] != group[q]}
    if count - len(left) > 1:
        remedy = "Give the demes one ancestor, or join the oldest by migration."
        raise InputError("some lineages in this model never share an ancestor.", remedy)


def propagate(
    y: FloatArray, r: FloatArray, terms: IntArray, rates: FloatArray, demes: int, growth: FloatArray
) -> FloatArray:
    """What `_propagator.propagate` computes, but with slopes from differences."""
    distinct, first, lane = np.unique(r.ravel(), return_index=True, return_inverse=True)
    starts = y.transpose(1, 0, 3, 2).reshape(len(rates), r.size, -1)[:, first]
    ends = np.empty_like(starts)
    for way in range(len(rates)):
        lanes, steady, curves = (x[0] + _STEP * bool(way) * x[way] for x in (starts, rates, growth))
        if len(curves):
            ends[way] = _integrate(lanes, distinct, terms, steady, demes, curves)
        else:
            a, b = (x.toarray() for x in _operators(terms, demes, steady))
            ends[way] = [expm(a + x * b) @ start for x, start in zip(distinct, lanes)]
    ends[1:] = (ends[1:] - ends[0]) / _STEP
    return np.ascontiguousarray(ends[:, lane.reshape(r.shape)].transpose(1, 0, 3, 2))


def _integrate(
    lanes: FloatArray,
    r: FloatArray,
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
        return [
            1 / (a + b * t) if is_linear else np.exp(a + b * t) for _, is_linear, a, b in growth
        ]

    def derivative(t: float, state: FloatArray) -> FloatArray:
        return sum((x * (drift @ state) for x, drift in zip(drift_rates(t), drifts)), fixed @ state)

    def jacobian(t: float, _: FloatArray) -> Any:
        return sum((x * drift for x, drift in zip(drift_rates(t), drifts)), fixed)

    solution = solve_ivp(
        derivative, (0, 1), lanes.ravel(), "Radau", [1], jac=jacobian, rtol=1e-7, atol=1e-18
    )
    if not solution.success:
        raise InputError(f"the model's equations could not be solved: {solution.message}")
    return solution.y.reshape(lanes.shape)
