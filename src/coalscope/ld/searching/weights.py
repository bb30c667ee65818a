"""Weights that keep the precise contrasts between populations, which tell shapes apart.

A fit shrinks each bin's covariance toward its diagonal. Related populations' statistics are so
alike that this swamps their differences. Here the statistics are first turned into components that
are nearly uncorrelated in every bin, and each component is then weighted across the bins.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.ld.fitting.blocks import shrunk
from coalscope.ld.fitting.likelihood import MomentsProblem
from coalscope.ld.fitting.observations import Selection
from coalscope.ld.models import basis


@dataclass(frozen=True)
class Weights:
    """A linear map from the entries to values whose errors are nearly independent."""

    table: IntArray  # the entries of DD and Dz, [bin, statistic]
    to_components: FloatArray  # [bin, statistic, component]
    across_bins: FloatArray  # [component, bin, bin]
    others: list[tuple[IntArray, FloatArray]]  # the entries of H or of a spectrum, and a whitener

    @classmethod
    def of(cls, selection: Selection, errors: FloatArray) -> Self:
        """The weights, from each block's errors. pi2 is left out, since it repeats H."""
        kinds = np.array([kind for kind, _ in basis.statistics(len(selection.populations))] + [""])
        kinds = kinds[np.minimum(selection.top // (len(selection.edges) - 1), len(kinds) - 1)]
        groups = [np.arange(x.start, x.stop) for x in selection.groups()]
        table = np.array([x[kinds[x] != "pi2"] for x in groups if kinds[x[0]] == "DD"])
        to_components = _components(errors[:, table], kinds[table[0]] == "DD")
        components = np.einsum("ubs,bsc->cub", errors[:, table], to_components, optimize=True)
        others = [(x, _whitener(errors[:, x], 2)) for x in groups if kinds[x[0]] != "DD"]
        return cls(table, to_components, _whitener(components, 1), others)

    def whiten(self, rows: FloatArray) -> FloatArray:
        """From [row, entry]."""
        components = rows[:, self.table].transpose(1, 0, 2) @ self.to_components
        white = (components.T @ self.across_bins).transpose(1, 0, 2).reshape(len(rows), -1)
        return np.hstack([white, *(rows[:, x] @ whitener for x, whitener in self.others)])

    def weigh(self, row: FloatArray) -> FloatArray:
        """The inverse covariance times one row."""
        found = np.zeros(len(row))
        components = np.einsum("bs,bsc->cb", row[self.table], self.to_components)
        weighted = np.einsum("cb,cbk,cdk->dc", components, self.across_bins, self.across_bins)
        found[self.table] = np.einsum("bc,bsc->bs", weighted, self.to_components)
        for entries, whitener in self.others:
            found[entries] = whitener @ (row[entries] @ whitener)
        return found


def _whitener(errors: FloatArray, power: int) -> FloatArray:
    """From errors [..., block, entry]. `power` is as in `shrunk`."""
    n, p = errors.shape[-2:]
    covariance = shrunk(errors.mT @ errors, n, power) + 1e-30 * np.eye(p)
    return np.linalg.inv(np.linalg.cholesky(covariance)).mT


def _components(errors: FloatArray, is_dd: BoolArray) -> FloatArray:
    """The combinations that are uncorrelated both in the near bins and in the far ones.

    Each half of the bins is pooled, so there are many samples for each statistic. Within a bin,
    all of one kind are scaled alike, which keeps their contrasts.
    """
    variances, same_kind = (errors**2).sum(axis=0), is_dd == is_dd[:, None]
    scales = 1 / np.sqrt(variances @ same_kind / same_kind.sum(axis=0) + 1e-300)
    scaled = errors * scales
    whitener = _whitener(scaled.reshape(-1, len(is_dd)), 2)
    near = scaled[:, : (len(scales) + 1) // 2].reshape(-1, len(is_dd)) @ whitener
    return scales[:, :, None] * (whitener @ np.linalg.eigh(near.T @ near)[1])


class Contrasts(MomentsProblem):
    """A fit's problem under these weights, for any model of the same populations."""

    def __init__(self, problem: MomentsProblem) -> None:
        vars(self).update(vars(problem))
        blocks, selection = self.data.blocks, self.data.selection
        assert blocks is not None
        errors = blocks.errors()
        self._weights = Weights.of(selection, errors)
        # What each stretch adds to the weighted errors, under weights that it had no part in.
        self.held_out = np.array(
            [
                Weights.of(selection, errors[~held]).weigh(held @ errors) * np.mean(~held)
                for held in blocks.runs(blocks.stretches)
            ]
        )

    def whiten(self, x: FloatArray) -> FloatArray:
        return self._weights.whiten(np.atleast_2d(x)).reshape(*x.shape[:-1], -1)
