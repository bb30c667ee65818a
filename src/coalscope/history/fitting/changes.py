"""Histories drawn from the posterior under a prior of a few changes.

The log size is a level, plus some changes, plus a slight random walk. A change is a step, a stretch
of exponential growth, a power of time, or a pulse that ends where it began. It may also be
admixture, before which lineages lie in two sources and so coalesce as in a larger population.

Every signal is nearly linear in the chance that two lineages have not yet coalesced, and segments
and heterozygosity exactly so. The chain therefore runs on that linear form, and needs no theory.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.history.fitting.linear import MIDDLES, SPANS, Linear, wandering, whitener
from coalscope.history.signal import EDGES

_WALK = 0.06  # the deviation of the random walk over an e-fold of time
_CHANGES = 0.37  # expected for each e-fold of time; their number is geometric
_LEAST_SURVIVAL = 1e-3  # below it, the linear form is flattened, since it no longer holds
_UNMOVED = 0.003  # standard errors: a row that slight changes move by less is dropped
_MOVES = 20  # between two draws


class Draws(NamedTuple):
    logs: FloatArray  # [draw, cell], of the sizes
    changes: FloatArray  # the same, as changes to the reference whose linear effects are right
    centre: FloatArray  # [cell]: log sizes that fit as the draws do on average
    mixed: FloatArray  # [draw, cell]: the part of the log sizes that is due to admixture


@dataclass
class Chain:
    changes: FloatArray  # [change, (place, kind, breadth)]
    amounts: FloatArray  # the log size over `level`, and each change's amount
    count: int = 0


@dataclass(frozen=True, eq=False)
class Tangent:
    """Coordinates in which the signals are nearly linear, around a reference history.

    They are a pair's survival to the end of each cell but the last, and then the last's log size.
    """

    logs: FloatArray  # of the reference's sizes, in the cells that are fitted

    def hazards(self, logs: FloatArray) -> FloatArray:
        return SPANS[: len(self.logs) - 1] / 2 * np.exp(-logs[..., :-1])

    def coordinates(self, logs: FloatArray) -> FloatArray:
        return np.concatenate([np.exp(-self.hazards(logs).cumsum(axis=-1)), logs[..., -1:]], -1)

    def to_changes(self) -> FloatArray:
        """The matrix [cell, coordinate] from changes in the coordinates to those in log size."""
        count, survival = len(self.logs), self.coordinates(self.logs)[:-1]
        found, last = np.eye(count), slice(count - 1)
        steps = (np.eye(count - 1) - np.eye(count - 1, k=-1)) / np.maximum(
            survival, _LEAST_SURVIVAL
        )
        found[last, last] = steps / self.hazards(self.logs)[:, None]
        return found

    def linear_changes(self, draws: FloatArray) -> FloatArray:
        """The changes [draw, cell] in log size whose linear effects are those of the draws."""
        moved = self.coordinates(draws) - self.coordinates(self.logs)
        return extended(moved @ self.to_changes().T)

    def mean(self, draws: FloatArray) -> FloatArray:
        """The log sizes that have the draws' mean coordinates, and so fit as they do."""
        from scipy.special import logsumexp

        spent = np.log(len(draws)) - logsumexp(-self.hazards(draws).cumsum(axis=1), axis=0)
        logs = np.log(SPANS[: len(spent)] / 2 / np.maximum(np.diff(spent, prepend=0), 1e-12))
        return extended(np.append(logs, draws[:, -1].mean()))


def extended(logs: FloatArray) -> FloatArray:
    """Extend the log sizes over all the cells, holding the last value."""
    return logs[..., np.minimum(np.arange(len(EDGES)), logs.shape[-1] - 1)]


@dataclass(frozen=True, eq=False)
class Sampler:
    """Several chains, which go on from where they stood when the linear form is renewed."""

    cells: int  # the last of them stands for all that are older
    level: float  # the centre of the prior of the log size
    rng: np.random.Generator
    chains: Sequence[Chain]

    @classmethod
    def of(cls, logs: FloatArray, cells: int, chains: int, rng: np.random.Generator) -> Self:
        from coalscope.history.fitting._kernels import MOST

        made = [Chain(np.zeros((MOST, 3)), np.zeros(MOST + 1)) for _ in range(chains)]
        return cls(cells, float(logs[:cells].mean()), rng, made)

    def draws(self, linear: Linear, logs: FloatArray, count: int, skip: int = 0) -> Draws:
        """Draw histories, with the signals linearised at `logs`. The first `skip` are dropped."""
        tangent, slopes = Tangent(logs[: self.cells]), linear.slopes[:, : self.cells].copy()
        slopes[:, -1] = linear.slopes[:, self.cells - 1 :].sum(axis=1)
        walk = _WALK * wandering(self.cells)
        walk -= walk.mean(axis=0)
        # The walk is integrated out, as more noise. Rows that no history moves are dropped.
        slight = np.c_[np.full(self.cells, 0.1), walk]  # changes of the level, and of the shape
        directions, lengths, _ = np.linalg.svd(slopes @ slight, full_matrices=False)
        kept = directions[:, : max(np.count_nonzero(lengths > _UNMOVED), 1)].T
        reduced = Linear(kept @ linear.residuals, kept @ slopes)
        seen = reduced.slopes @ walk
        white = whitener(seen @ seen.T + np.eye(len(seen)))
        rows = reduced.slopes @ tangent.to_changes()
        target = reduced.residuals + rows @ tangent.coordinates(tangent.logs)
        run = self._run(white @ rows, white @ (target - rows[:, -1] * self.level), count)[skip:]
        found, mixed = self.level + run[:, 0], extended(run[:, 1])
        # Each draw then gets its walk, given what it leaves of the data.
        free = self.rng.normal(size=(len(found), len(walk.T))) @ walk.T
        left = target - tangent.coordinates(found) @ rows.T - free @ reduced.slopes.T
        left += self.rng.normal(size=left.shape)
        walks = extended(free + left @ reduced.gain(walk).T)
        changes = tangent.linear_changes(found) + walks
        centre = tangent.mean(found) + walks.mean(axis=0)
        return Draws(extended(found) + walks, changes, centre, mixed)

    def _run(self, rows: FloatArray, target: FloatArray, count: int) -> FloatArray:
        from coalscope.history.fitting import _kernels

        middles = MIDDLES[: self.cells]
        cells = np.array([middles, SPANS[: self.cells], np.log(middles + _kernels.OFFSET)])
        expected = _CHANGES * (cells[2, -1] - cells[2, 0])
        hazards, each = cells[1] / 2 * np.exp(-self.level), count // len(self.chains)
        model = rows.T.copy(), target, hazards, cells, expected / (1 + expected)
        draws = np.empty((len(self.chains), each, 2, self.cells))
        for chain, own in zip(self.chains, draws):
            uniforms = self.rng.random((each, _MOVES, 7))
            normals = self.rng.normal(size=(each, _kernels.NORMALS + len(target)))
            state = chain.changes, chain.amounts, chain.count
            chain.count = _kernels.run(*model, *state, uniforms, normals, own)
        return draws.swapaxes(0, 1).reshape(-1, 2, self.cells)
