"""Segments shared between the demes of a grid, and their slopes, from one eigendecomposition.

A lineage leaves a deme along each edge at the edge's flow, over the deme's weight. Let U hold the
modes of that walk, scaled so that U' diag(weight) U = 1, and let C = U' diag(weight² / 2N) U. With
K(x) the sum over ages t of the segments that an ancestor leaves, times exp(-x t), demes i and j
share the sum over modes a and b of U[i, a] U[j, b] C[a, b] K(rate[a] + rate[b]).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.mapping.model.grid import Grid
from coalscope.ibd.models.rivers import laplacian

_DIGITS = 6  # of the slopes, relative to the largest
_BATCH = 400_000  # numbers that stay in a core's cache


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

    def slopes(self, ages: Ages, ends: IntArray, pull: float) -> Iterator[FloatArray]:
        """Of `sharing`, in batches [parameter, pair, class]: in the logarithm of each edge's
        flow, and then of each deme's density while the flows stay.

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
        size = max(_BATCH // (len(own) ** 2 * len(whole)), 1)
        for i in range(0, len(a), size):
            x, y = a[i : i + size], b[i : i + size]
            scale = -self.walk.flows[i : i + size, None, None].astype(np.float32)
            yield _products(scale * (first[x] - first[y]), onward[x] - onward[y], ends)
        # Density sets the chance to merge in a deme, and through `pull` the deme's weight.
        meeting *= ((pull - 0.5) * self._merging)[:, None, None, None]
        onward *= nodes[:, None, None]
        onward -= by_deme(whole)[:, None]
        onward *= (pull * self.walk.weights)[:, None, None, None]
        for part in (slice(i, i + size) for i in range(0, len(first), size)):
            yield _products(first[part], meeting[part] + onward[part], ends)


def _products(first: FloatArray, second: FloatArray, ends: IntArray) -> FloatArray:
    """The sums over r of first[:, r, i] second[:, r, j, class], and with i and j exchanged."""
    count, nodes, demes, classes = second.shape
    table = (first.mT @ second.reshape(count, nodes, -1)).reshape(count, demes**2, classes)
    found = table.take(demes * ends[:, 0] + ends[:, 1], axis=1)
    found += table.take(demes * ends[:, 1] + ends[:, 0], axis=1)
    return found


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
