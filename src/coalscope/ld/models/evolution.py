"""Carry a system of lineage equations, and its derivatives, through the steps of a history.

The two-locus statistics and the joint spectrum are both such systems, and differ only in `System`.
The numbers of a plan may be `Sloped`, along so many `directions`.
"""

import functools
import importlib
import math
from typing import Any, NamedTuple, Protocol

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.demography import slopes
from coalscope.demography.timeline import Descent, Interval, Plan, Shares
from coalscope.ld.models import basis


class System(Protocol):
    """States are y[panel, value or slope, state, lane], and each lane has its own r[panel, lane].

    The last state is 1.
    """

    @property
    def crowding(self) -> float:
        """The fastest rate at which drift leaves a state, in units of 1 / (2N)."""

    def terms(self, demes: int) -> IntArray:
        """As in `basis.Equations`."""

    def equilibrium(self, scaled: FloatArray, r: FloatArray) -> FloatArray:
        """Of one deme, from scaled[value or slope, (theta, rho / r)]."""

    def descend(self, y: FloatArray, demes: int, shares: list[Shares]) -> FloatArray: ...


class Rates(NamedTuple):
    """Those of an interval, in units of its length, as `_propagator.propagate` takes them."""

    steady: FloatArray
    growth: FloatArray
    drift: float  # the fastest deme's mean
    migration: float  # the mean over demes
    recombination: float  # for each Morgan, at the most


@functools.cache
def kernels() -> Any:
    """Imported when first needed. An import statement would cost a microsecond on every call."""
    return importlib.import_module("coalscope.ld.models._propagator")


def final_states(
    system: System,
    plan: Plan,
    r: FloatArray,
    mutation: float,
    stretch: float = 1.0,
    directions: int = 0,
) -> tuple[FloatArray, int]:
    """The states of the samples, and the number of samples. Every r is multiplied by `stretch`."""
    root = plan[0]
    assert isinstance(root, Interval)
    demes = len(root.sizes)
    if demes == 1 and (size := root.sizes[0]):
        scale = size.start * (4 / (1 + size.inbreeding))
        scaled = [scale * mutation, scale * (stretch * (1 - size.inbreeding))]
        y = system.equilibrium(slopes.stacked(scaled, directions), r)
    else:
        from coalscope.ld.models import stiff

        steady = _rates(root, 1.0, mutation, stretch, directions).steady
        y = stiff.equilibrium(system.terms(demes), demes, steady, r)
    for step in plan[1:]:
        if isinstance(step, Descent):
            y, demes = system.descend(y, demes, step.shares), len(step.shares)
            continue
        rates = _rates(step, step.generations, mutation, stretch, directions)
        states, terms = y.shape[2], system.terms(demes)
        # The number of terms in the series, against the cost of the alternative in those units.
        work = system.crowding * (rates.drift + rates.migration) + rates.recombination * r[-1, -1]
        if work < (1e7 / states + 100 * states if rates.growth.size else 4e5 / states + states**2):
            kernels().propagate(y, r, terms, rates.steady, demes, rates.growth, system.crowding)
        else:
            from coalscope.ld.models import stiff

            y = stiff.propagate(y, r, terms, rates.steady, demes, rates.growth)
    return y, demes


def _rates(step: Interval, span: float, mutation: float, stretch: float, directions: int) -> Rates:
    n = len(step.sizes)
    steady, growth, drift, migration = [0.0] * ((basis.MIGRATION + n) * n), [], 0.0, 0.0
    mutations, crossovers, half = span * mutation, span * stretch, span * 0.5
    for p, size in enumerate(step.sizes):
        if size is None:
            continue
        start, end, is_linear, inbreeding = size
        steady[basis.MUTATION * n + p] = mutations
        steady[basis.RECOMBINATION * n + p] = crossovers * (1 - inbreeding)
        first = half * (1 + inbreeding) / start
        mean = float(first)
        if start == end:
            steady[basis.DRIFT * n + p] = first
        else:
            ratio = end / start
            a, b = (1 / first, (ratio - 1) / first) if is_linear else _log_line(first, ratio)
            growth += [p, is_linear, a, b]
            if change := math.log(ratio):
                mean *= change / math.expm1(change) if is_linear else -math.expm1(-change) / change
        drift = max(drift, mean)
    for destination, source, rate in step.migrations:
        steady[(basis.MIGRATION + source) * n + destination] = moves = span * rate
        migration += float(moves) / n
    curves = slopes.stacked(growth, directions).reshape(1 + directions, -1, 4)
    fastest = 2 * float(crossovers)
    return Rates(slopes.stacked(steady, directions), curves, drift, migration, fastest)


def _log_line(first: float, ratio: float) -> tuple[float, float]:
    """The a and b of a rate exp(a + b t) that begins at `first`, and falls by `ratio`."""
    return slopes.log(first), 0 - slopes.log(ratio)
