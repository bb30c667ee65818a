"""Histories of size and recombination, drawn at random, and the counts that each would give.

Time is in units of drift. Sizes are powers of two and epochs have a few fixed lengths, so that all
histories share the same few propagators.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.sfs.models.coalescents import Tractable
from coalscope.sfs.pairs.theory import Equations

HISTORIES = 2000

_DRIFTS = 0.002 * 2.0 ** np.arange(10)  # the lengths that an epoch can have
_RHOS = np.r_[0, 2.0 ** np.arange(-7, 11)]
_BOOMS = 2  # in a history, at most


class Histories(NamedTuple):
    """Each array is [history, epoch], from today back. The oldest epoch has no end."""

    lengths: IntArray  # indices of _DRIFTS
    logs: FloatArray  # of the sizes, to base 2
    levels: FloatArray  # indices of _RHOS, before clipping: rho is in proportion to size

    def at(self, rows: IntArray) -> "Histories":
        return Histories(self.lengths[rows], self.logs[rows], self.levels[rows])

    def joined(self, others: "Histories") -> "Histories":
        return Histories(*(np.r_[own, more] for own, more in zip(self, others)))

    def varied(self, rng: np.random.Generator) -> "Histories":
        """Each with a run of epochs larger or smaller, and perhaps other lengths or another rho."""
        count, epochs = self.logs.shape
        first = rng.integers(-2, epochs, (count, 1))
        run = np.arange(epochs) - first
        is_changed = (run >= 0) & (run < rng.choice([1, 2, 4, epochs], (count, 1)))
        change = is_changed * rng.choice([-3, -2, -1, -1, 1, 1, 2, 3], (count, 1))
        longer = rng.choice([-1, 0, 1], self.logs.shape, p=[0.04, 0.92, 0.04])
        faster = rng.choice([-1, 0, 0, 1], (count, 1))
        lengths = (self.lengths + longer).clip(0, len(_DRIFTS) - 1)
        return Histories(lengths, self.logs + change, self.levels + change + faster)

    def states(self, model: Tractable) -> FloatArray:
        """[history, state] today."""
        (steps, steady), equations = _propagators(model), Equations.of(model)
        sizes, levels = 2**self.logs, self.levels.clip(0, len(_RHOS) - 1).astype(int)
        states = steady[levels[:, -1]] * equations.units(sizes[:, -1])
        for epoch in reversed(range(sizes.shape[1] - 1)):
            kinds = self.lengths[:, epoch] * len(_RHOS) + levels[:, epoch]
            order, units = kinds.argsort(), equations.units(sizes[:, epoch])
            own, firsts = np.unique(kinds[order], return_index=True)
            rows = (states / units).astype(np.float32)[order]
            for kind, part in zip(own, np.split(rows, firsts[1:])):
                part @= steps[kind]
            states[order] = rows * units[order]
        return states


@cache
def scattered() -> Histories:
    """Random walks in the logarithm of size, with trends and jumps.

    Half also have booms: epochs of so great a size that they hold many mutations and next to no
    drift. Their mutations all fall on the lineages of one moment, which no gradual history mimics.
    """
    rng, usual = np.random.default_rng(0), np.arange(2 * len(_DRIFTS) + 1) // 2
    shape = HISTORIES, len(usual)
    jumps = rng.random(shape) < rng.choice([0.07, 0.15, 0.3, 0.6], (HISTORIES, 1))
    steps = jumps * rng.normal(size=shape) * rng.choice([0.7, 1.5, 3, 5], (HISTORIES, 1))
    logs = (steps + rng.normal(0, 0.3, (HISTORIES, 1))).cumsum(axis=1)
    logs = np.round(logs - logs[:, shape[1] // 2, None]).clip(-7, 10)
    logs[: HISTORIES // 50] = 0
    lengths = (usual - (rng.random(shape) < 0.3)).clip(0, len(_DRIFTS) - 1)
    for share in 0.5 ** np.arange(1, _BOOMS + 1):
        rows = np.arange(round(HISTORIES * (1 - share)), HISTORIES)
        epoch, weight = rng.integers(4, shape[1] - 1, len(rows)), rng.uniform(-2, 5, len(rows))
        times = 2 ** logs[rows] * _coalescing(lengths[rows])
        lengths[rows, epoch] = 0
        reached = _coalescing(lengths[rows])[np.arange(len(rows)), epoch]
        logs[rows, epoch] = np.round(weight + np.log2(times.sum(axis=1) / reached))
    pair_times = (2**logs * _coalescing(lengths)).sum(axis=1)
    scales = np.round(rng.uniform(-8, 3.5, HISTORIES) - np.log2(pair_times * _RHOS[1])) + 1
    return Histories(lengths, logs, logs + scales[:, None])


def _coalescing(lengths: IntArray) -> FloatArray:
    """The chance [history, epoch] that two lineages meet in an epoch."""
    return -np.diff(np.exp(-_DRIFTS[lengths[:, :-1]].cumsum(axis=1)), prepend=1, append=0)


@lru_cache(2)
def _propagators(model: Tractable) -> tuple[list[FloatArray], FloatArray]:
    """For each length and level, a power of that of the shortest; and each level's steady state."""
    from scipy.linalg import expm

    equations = Equations.of(model)
    steps = [expm(_DRIFTS[0] * equations.matrix(rho)).T for rho in _RHOS]
    while len(steps) < len(_DRIFTS) * len(_RHOS):
        steps.append(steps[-len(_RHOS)] @ steps[-len(_RHOS)])
    steady = np.array([equations.steady(rho) for rho in _RHOS])
    # Raising the tiniest entries keeps products clear of subnormal numbers, which are slow.
    return [(x + 1e-20).astype(np.float32) for x in steps], steady
