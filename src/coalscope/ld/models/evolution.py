"""Carry a system of lineage equations through the steps of a history.

The two-locus statistics and the joint spectrum are both such systems, and differ only in `System`.
"""

import functools
import importlib
import math
from typing import Any, Protocol

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.demography.timeline import Descent, Interval, Plan, Shares, Size
from coalscope.ld.models import basis

_NO_GROWTH = np.empty((0, 5))


class System(Protocol):
    """States are rows of y[state, lane], where each lane has its own r. The last state is 1."""

    @property
    def crowding(self) -> float:
        """The fastest rate at which drift leaves a state, in units of 1 / (2N)."""

    def terms(self, demes: int) -> IntArray:
        """As in `basis.Equations`."""

    def equilibrium(self, size: Size, mutation: float, r: FloatArray) -> FloatArray: ...

    def descend(self, y: FloatArray, demes: int, shares: list[Shares]) -> FloatArray: ...


@functools.cache
def kernels() -> Any:
    """Imported when first needed. An import statement would cost a microsecond on every call."""
    return importlib.import_module("coalscope.ld.models._propagator")


def final_states(
    system: System, plan: Plan, r: FloatArray, mutation: float
) -> tuple[FloatArray, int]:
    """The states of the samples, and the number of samples."""
    root = plan[0]
    assert isinstance(root, Interval)
    demes = len(root.sizes)
    if demes == 1 and (size := root.sizes[0]):
        y = system.equilibrium(size, mutation, r)
    else:
        from coalscope.ld.models import stiff

        y = stiff.equilibrium(system.terms(demes), demes, _rates(root, mutation)[0], r)
    for step in plan[1:]:
        if isinstance(step, Descent):
            y, demes = system.descend(y, demes, step.shares), len(step.shares)
            continue
        rates, growth, drift, migration = _rates(step, mutation)
        span, states, terms = float(step.generations), len(y), system.terms(demes)
        # The number of terms in the series, against the cost of the alternative in those units.
        budget = 1e7 / states + 100 * states if len(growth) else 1e5 / states + states**2
        if (system.crowding * (drift + migration) + 2 * r[-1]) * span < budget:
            kernels().propagate(y, r, span, terms, rates, demes, growth, system.crowding)
        else:
            from coalscope.ld.models import stiff

            y = stiff.propagate(y, r, span, terms, rates, demes, growth)
    return y, demes


def _rates(step: Interval, mutation: float) -> tuple[FloatArray, FloatArray, float, float]:
    """The steady rates, the demes whose size changes, and the fastest drift and migration."""
    n = len(step.sizes)
    rates, growth, drift, migration = [0.0] * ((basis.MIGRATION + n) * n), [], 0.0, 0.0
    for p, size in enumerate(step.sizes):
        if size is None:
            continue
        start, end, is_linear, inbreeding = size
        rates[basis.MUTATION * n + p] = mutation
        rates[basis.RECOMBINATION * n + p] = 1 - inbreeding
        if (change := math.log(end / start)) == 0:
            mean_inverse = 1 / start
            rates[basis.DRIFT * n + p] = (1 + inbreeding) / (2 * start)
        else:
            mean_inverse = change / (end - start) if is_linear else (1 / start - 1 / end) / change
            growth.append((p, *size))
        drift = max(drift, (1 + inbreeding) / 2 * mean_inverse)
    for destination, source, rate in step.migrations:
        rates[(basis.MIGRATION + source) * n + destination] = rate
        migration += rate / n
    return np.array(rates), np.array(growth, float) if growth else _NO_GROWTH, drift, migration
