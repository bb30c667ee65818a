"""What independent genotyping errors do to the expected statistics.

An error that changes an allele with chance q keeps the mean of every call but for a factor of
1 - 2q. So D and each site's h shrink alike, by its square, and then h gains about 2q.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genotypes.counts import pairs_of
from coalscope.ld.models import basis


class CallErrors(NamedTuple):
    wrong_alleles: float  # their share, at variable sites
    false_sites: FloatArray  # [population]: the heterozygosity that errors add elsewhere, over h

    def change(self, table: FloatArray, h: FloatArray, cells: FloatArray) -> None:
        """Change table[..., statistic, cell], given the mean H [..., 1] and the spectrum."""
        rows, left, right = _products(len(self.false_sites))
        a, b = pairs_of(len(self.false_sites))
        false = (self.false_sites[a] + self.false_sites[b]) / 2
        first, kept = rows[-1] + 1, (1 - 2 * self.wrong_alleles) ** 2
        added = (false * h + (1 - kept) / 2 * cells.sum(-1, keepdims=True)) / kept
        gains = 1 + added / table[..., first:, 0]
        # pi2 is the product of two h.
        table[..., rows, :] *= (gains[..., left] * gains[..., right])[..., None]
        table[..., first:, :] = kept * (table[..., first:, :] + added[..., None])

    def spectrum(self, cells: FloatArray, sizes: Sequence[int], h: FloatArray) -> FloatArray:
        """To second order in the wrong alleles."""
        changes, singletons = _changes(tuple(sizes))
        time = -math.log1p(-2 * self.wrong_alleles) / 2
        first = time * (cells @ changes[1:])
        change = first + time / 2 * (first @ changes) + h / 2 * (self.false_sites @ singletons)
        return cells + change[..., 1:]


@functools.cache
def _products(populations: int) -> IntArray:
    """The row of each pi2, and the numbers among the H of its left and right sites'."""
    every = basis.statistics(populations)
    h = [x for kind, x in every if kind == "H"]
    found = [(i, h.index(x[:2]), h.index(x[2:])) for i, (k, x) in enumerate(every) if k == "pi2"]
    return np.transpose(found)


@functools.cache
def _changes(sizes: tuple[int, ...]) -> tuple[FloatArray, FloatArray]:
    """The rates [from, to] among folded cells as each allele changes. The fixed cell is first.

    With them come the rates [population, to] from the fixed cell, as one population's change.
    """
    each = []
    for a, n in enumerate(sizes):
        own = np.diag(np.arange(n, 0, -1), 1) + np.diag(np.arange(1, n + 1), -1) - n * np.eye(n + 1)
        before, after = (np.eye(math.prod(m + 1 for m in x)) for x in (sizes[:a], sizes[a + 1 :]))
        each.append(np.kron(np.kron(before, own), after))
    rates = np.array(each)
    half = ((cells := rates.shape[1]) + 1) // 2
    folded = (rates + rates[..., ::-1])[:, :half, :half]
    folded[:, -1] /= 1 + cells % 2  # a cell that is its own mirror image is counted twice
    return folded.sum(axis=0), folded[:, 0]
