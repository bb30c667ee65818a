"""Segments shared between the demes of a grid, and their slopes, from one eigendecomposition.

A lineage leaves a deme along each edge at the edge's flow, over the deme's weight. Let U hold the
modes of that walk, scaled so that U' diag(weight) U = 1, and let C = U' diag(weight² / 2N) U. With
K(x) the sum over ages t of the segments that an ancestor leaves, times exp(-x t), demes i and j
share the sum over modes a and b of U[i, a] U[j, b] C[a, b] K(rate[a] + rate[b]).
"""

import itertools as it
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.mapping.model.grid import Grid
from coalscope.ibd.models.rivers import laplacian

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_DIGITS = 6  # of the slopes, relative to the largest


class Ages(NamedTuple):
    """The integral over the age of a segment's ancestor."""

    times: FloatArray
    segments: FloatArray  # [time, class of length], for each unit of the chance to coalesce

    def summed(self, first: FloatArray, second: FloatArray) -> FloatArray:
        """K [class, first, second] at the sums of two sets of rates."""
        a, b = (np.exp(np.maximum(-np.outer(x, self.times), -200)) for x in (first, second))
        return (a * self.segments.T[:, None]) @ b.T


class Walk(NamedTuple):
    """How lineages move and meet."""

    edges: IntArray
    flows: FloatArray  # [edge]
    weights: FloatArray  # [deme]: in proportion to the time that a lineage spends there
    diploids: FloatArray  # [deme]

    @classmethod
    def of(cls, grid: Grid, sigmas: FloatArray, densities: FloatArray, pull: float) -> Self:
        """`sigmas` are those of the edges. Lineages gather in proportion to density ** `pull`."""
        drawn = densities**pull
        flows = sigmas**2 / 2 * grid.couplings * np.sqrt(drawn[grid.edges].prod(axis=1))
        return cls(grid.edges, flows, grid.sizes * drawn, grid.sizes * densities)

    def modes(self) -> tuple[FloatArray, FloatArray]:
        """Their rates of decay, and U [deme, mode]."""
        roots = np.sqrt(self.weights)[:, None]
        rates, modes = np.linalg.eigh(
            laplacian(self.edges, self.flows, len(roots)) / roots / roots.T
        )
        return np.maximum(rates, 0), modes / roots


@dataclass(frozen=True, eq=False)
class Lattice:
    walk: Walk
    sampled: IntArray  # demes
    rates: FloatArray
    modes: FloatArray

    @classmethod
    def of(cls, walk: Walk, sampled: IntArray) -> Self:
        return cls(walk, sampled, *walk.modes())

    @property
    def _merging(self) -> FloatArray:
        return self.walk.weights**2 / (2 * self.walk.diploids)

    @cached_property
    def _meeting(self) -> FloatArray:
        """The matrix C of the module's formula."""
        roots = self.modes * np.sqrt(self._merging)[:, None]
        return roots.T @ roots

    def sharing(self, ages: Ages, ends: IntArray) -> FloatArray:
        """The expected segments [pair, class], for pairs of indices into `sampled`."""
        own = self.modes[self.sampled]
        return (own @ (self._meeting * ages.summed(self.rates, self.rates)) @ own.T)[:, *ends.T].T

    def slopes(
        self, ages: Ages, ends: IntArray, pull: float, chain: "csr_array", scale: FloatArray
    ) -> FloatArray:
        """Of `sharing` times `scale`, as [parameter, pair, class].

        `chain` has each parameter's effects on the logarithm of each edge's flow, and then on that
        of each deme's density while the flows stay.
        """
        from coalscope.ibd.mapping.model import _gather

        first, second = self._factors(ages, pull)
        demes, scale = first.shape[2], scale.astype(np.float32)
        found = np.empty((chain.shape[0], *scale.shape), np.float32)
        table = np.empty((demes, demes, scale.shape[1]), np.float32)
        for out, span in zip(found, it.starmap(slice, it.pairwise(chain.indptr))):
            own, effects = chain.indices[span], chain.data[span, None, None]
            left, right = (first[own] * effects).reshape(-1, demes), second[own]
            np.matmul(left.T, right.reshape(len(left), table[0].size), out=table.reshape(demes, -1))
            _gather.both_ways(table, ends, scale, out)
        return found

    def _factors(self, ages: Ages, pull: float) -> tuple[FloatArray, FloatArray]:
        """The slopes in each flow and then each density are the sums over r of
        first[:, r, i] second[:, r, j, class], and the same with the demes i and j exchanged.

        A slope is a sum over three modes. It is smooth in the rate of the first, so it is
        interpolated there, which leaves a few matrix products.
        """
        nodes, weights = _interpolation(self.rates, ages)
        own, (a, b) = self.modes[self.sampled], self.walk.edges.T
        at_nodes = ages.summed(nodes, self.rates)
        whole = own @ (self._meeting * ages.summed(self.rates, self.rates))
        shape = len(self.modes), len(nodes), len(own), len(whole)
        first = np.empty(shape[:3], np.float32)
        onward, meeting = np.empty(shape, np.float32), np.empty(shape, np.float32)
        modes = self.modes.astype(np.float32)

        def by_deme(x: FloatArray) -> FloatArray:
            return (x.astype(np.float32) @ modes.T).T

        for r, node in enumerate(nodes):
            first[:, r], kernel = by_deme(own * weights[:, r]), own * at_nodes[:, r, None]
            meeting[:, r] = by_deme(kernel)
            onward[:, r] = by_deme((kernel @ self._meeting - whole) / (self.rates - node))
        flows = self.walk.flows[:, None, None].astype(np.float32)
        second = np.empty((len(a) + len(onward), *shape[1:]), np.float32)
        for out, x, y in zip(second, a, b):
            np.subtract(onward[x], onward[y], out=out)
        # Density sets the chance to merge in a deme, and through `pull` the deme's weight.
        meeting *= ((pull - 0.5) * self._merging)[:, None, None, None]
        onward *= nodes[:, None, None]
        onward -= by_deme(whole)[:, None]
        onward *= (pull * self.walk.weights)[:, None, None, None]
        np.add(meeting, onward, out=second[len(a) :])
        return np.concatenate([flows * (first[b] - first[a]), first]), second


def _interpolation(rates: FloatArray, ages: Ages) -> tuple[FloatArray, FloatArray]:
    """Chebyshev nodes among the rates, and the weights [rate, node] of values at those nodes.

    K has its poles at minus twice the lengths. So it is smooth in log(rate + shift), within pi of
    the real line, if the shift is about 1 over the oldest class's mean age.
    """
    from numpy.polynomial.chebyshev import chebpts1, chebvander

    shift = (ages.segments.sum(axis=0) / (ages.times @ ages.segments)).min()
    logs = np.log1p(rates / shift)
    half = max(logs.max(), 0.1) / 2
    count = int(np.ceil(_DIGITS * np.log(10) / np.arcsinh(np.pi / half))) + 1
    nodes = chebpts1(count)
    weights = chebvander(logs / half - 1, count - 1) @ np.linalg.inv(chebvander(nodes, count - 1))
    return shift * np.expm1((nodes + 1) * half), weights
