"""Everything that one kind of reproduction can give: a convex cone of expected counts.

Its generators are the counts under many histories of size and rates of recombination, with and
without the usual faults of data. A genome mixes mutation rates, recombination rates, distances
and, through background selection, histories. Any such mixture is in the cone too.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.sfs.models.coalescents import Tractable
from coalscope.sfs.pairs import shapes, tables
from coalscope.sfs.pairs.shapes import GENOMES
from coalscope.sfs.pairs.theory import Equations, recombination

HISTORIES = 1500
MOST_MISORIENTED = 0.1
MOST_MISCALLED = 0.003  # of the alleles called at variable sites
MOST_MISSED = 0.02  # of heterozygotes, called as homozygotes
MOST_INBREEDING = 0.08

_DRIFTS = 0.002 * 2.0 ** np.repeat(np.arange(10), 2)  # of the epochs, but for the oldest
_RHOS = np.r_[0, 2.0 ** np.arange(-7, 7)]
_WORKING_SET = 60  # generators added to a projection at a time
_MOST_ROUNDS = 200
_TOLERANCE = 0.01  # standard errors, by which a generator may lie on the wrong side of a contrast


class _Histories(NamedTuple):
    sizes: FloatArray  # [history, epoch]
    levels: IntArray  # [history, epoch]: indices of _RHOS, since rho is in proportion to size


@cache
def _histories() -> _Histories:
    """Random walks in the logarithm of size, with trends and jumps. Sizes are powers of two."""
    rng, shape = np.random.default_rng(0), (HISTORIES, len(_DRIFTS) + 1)
    jumps = rng.random(shape) < rng.choice([0.07, 0.15, 0.3, 0.6], (HISTORIES, 1))
    steps = jumps * rng.normal(size=shape) * rng.choice([0.7, 1.5, 3, 5], (HISTORIES, 1))
    logs = (steps + rng.normal(0, 0.3, (HISTORIES, 1))).cumsum(axis=1)
    logs = np.round(logs - logs[:, shape[1] // 2, None]).clip(-7, 10)
    logs[: HISTORIES // 50] = 0
    pair_times = 2**logs @ -np.diff(np.exp(-np.r_[0, _DRIFTS.cumsum(), np.inf]))
    scales = np.round(rng.uniform(-8, 3.5, HISTORIES) - np.log2(pair_times * _RHOS[1])) + 1
    levels = (logs + scales[:, None]).clip(0, len(_RHOS) - 1).astype(int)
    return _Histories(2**logs / pair_times[:, None], levels)


@lru_cache(4)
def _states(model: Tractable) -> FloatArray:
    """[history, state] today. Each epoch's propagator is a power of that of the shortest."""
    from scipy.linalg import expm

    (sizes, levels), equations = _histories(), Equations.of(model)
    steps = [np.array([expm(_DRIFTS[0] * equations.matrix(rho)).T for rho in _RHOS])]
    while len(steps) < len(_DRIFTS) // 2:
        steps.append(steps[-1] @ steps[-1])
    steady = np.array([equations.steady(rho) for rho in _RHOS])
    states = steady[levels[:, -1]] * equations.units(sizes[:, -1])
    for epoch in reversed(range(len(_DRIFTS))):
        states /= (units := equations.units(sizes[:, epoch]))
        for level, step in enumerate(steps[epoch // 2]):
            rows = levels[:, epoch] == level
            states[rows] = states[rows] @ step
        states *= units
    return states


def _faults(calls: str) -> list[FloatArray]:
    """Matrices [seen, true] for the worst calls of this kind that are allowed for."""
    from scipy.linalg import expm

    faults = [shapes.miscalled(MOST_MISCALLED)]
    if calls == "outbred":
        same = np.eye(len(shapes.of()))
        faults.append(same + MOST_INBREEDING * tables.homozygosity(at_both=True))
        faults.append(same + MOST_MISSED * tables.homozygosity(at_both=False))
    if calls == "inbred":  # a heterozygote's two sites are drawn apart, as if they had recombined
        faults += [expm(2 * x * recombination(GENOMES, 2 * x)) for x in (0.03, 0.1, 0.25, 0.5)]
    return faults


@lru_cache(8)
def generators(model: Tractable, calls: str, *, folded: bool) -> FloatArray:
    """[generator, shape], each adding up to 1."""
    pairs, singles = np.split(_states(model)[:, :-1], [len(shapes.of())], axis=1)
    faulty = [pairs[i % 2 :: 2] @ fault.T for i, fault in enumerate(_faults(calls))]
    false_singletons = shapes.unlinked(singles[::3], np.eye(GENOMES - 1)[0])
    found = np.r_[pairs, *faulty, false_singletons, shapes.unlinked(singles[::3], singles[::3])]
    if folded:
        found = found @ shapes.folding().T
    else:
        found = np.r_[found, found @ shapes.misoriented(MOST_MISORIENTED).T]
    return found / found.sum(axis=1, keepdims=True)


class Cone:
    """All sums of the generators [generator, shape] with weights that are not negative."""

    def __init__(self, generators: FloatArray) -> None:
        self._generators, self._rounded = generators, generators.astype(np.float32)
        self._used = np.zeros(0, int)  # by the last projection, from which the next one starts

    def nearest(self, whitening: FloatArray, point: FloatArray) -> FloatArray:
        """The nearest point, where distance is the length of `whitening` times a difference.

        Few generators matter. The most promising join a working set, until none would help.
        """
        from scipy.optimize import nnls

        target, found = whitening @ point, np.zeros_like(point)
        for _ in range(_MOST_ROUNDS):
            if len(self._used):
                rows = self._generators[self._used]
                weights = nnls(whitening @ rows.T, target, maxiter=50 * len(rows))[0]
                found, self._used = weights @ rows, self._used[weights > 0]
            gap = target - whitening @ found
            gains = self._rounded @ (gap @ whitening * point.sum()).astype(np.float32)
            if gains.max() <= _TOLERANCE * np.linalg.norm(gap) + 1e-6:
                break
            best = np.argpartition(-gains, _WORKING_SET)[:_WORKING_SET]
            self._used = np.union1d(self._used, best)
        return found
