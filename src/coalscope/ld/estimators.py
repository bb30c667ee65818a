"""Sums of the statistics along one chromosome, block by block, holding one window of sites."""

import functools
import itertools as it
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.ld import _pairs as kernels
from coalscope.ld import basis


@dataclass
class Block:
    """The sites in one stretch of map, and the pairs whose left site is among them."""

    sites: int
    terms: FloatArray  # [bin, product of pieces]
    heterozygosity: FloatArray


@functools.cache
def recipe(populations: int, ploidy: int) -> tuple[IntArray, FloatArray]:
    """Products of the kernel's rows (padded with row 0), and the matrix from them to statistics.

    The first product is the empty one, which counts the pairs.
    """
    k = ploidy / 4
    plain = {(1, 0): kernels.E10, (0, 1): kernels.E01, (2, 0): kernels.E20, (0, 2): kernels.E02}
    plain |= {(1, 1): kernels.E11, (2, 1): kernels.E21, (1, 2): kernels.E12, (2, 2): kernels.E22}
    with_d = {(0, 0): kernels.F00, (1, 0): kernels.F10, (0, 1): kernels.F01, (1, 1): kernels.F11}

    def row(a: int, piece: int) -> int:
        return 1 + a * kernels.PIECES + piece

    def product(left: Sequence[int], right: Sequence[int], *d: int) -> tuple[int, ...]:
        """A factor u from each population in `left`, v from each in `right`, and perhaps one D."""
        return tuple(
            row(a, (with_d if a in d else plain)[left.count(a), right.count(a)])
            for a in sorted({*left, *right, *d})
        )

    def expansion(kind: str, which: tuple[int, ...]) -> list[tuple[float, tuple[int, ...]]]:
        if kind == "DD":
            a, b = which
            both = (row(a, kernels.DD),) if a == b else product((), (), a) + product((), (), b)
            return [(k * k, both)]
        if kind == "Dz":
            return [(k / 2, product([x], [y], which[0])) for x, y in it.permutations(which[1:])]
        return [
            term
            for x, y in it.permutations((which[:2], which[2:]))
            for term in (
                (1 / 32, ()),
                (-1 / 32, product(x, ())),
                (-1 / 32, product((), y)),
                (1 / 32, product(x, y)),
            )
        ]

    expansions = [expansion(*s) for s in basis.statistics(populations) if s[0] != "H"]
    terms = sorted({term for found in expansions for _, term in found}, key=lambda t: (len(t), t))
    position = {term: i for i, term in enumerate(terms)}
    weights = np.zeros((len(terms), len(expansions)))
    for i, found in enumerate(expansions):
        for weight, term in found:
            weights[position[term], i] += weight
    return np.array([(*term, 0, 0, 0, 0)[:4] for term in terms]), weights


def _on_cache_line(length: int, dtype: type) -> Any:
    raw: Any = np.zeros(length + 8, dtype)
    return raw[-raw.ctypes.data % 64 // 8 :][:length]


class Scanner:
    """Takes a chromosome's sites in order, and fills `blocks`, whose keys count from map zero."""

    def __init__(
        self, columns: Sequence[IntArray], phased: bool, edges: FloatArray, block_width: float
    ) -> None:
        """`columns` holds each population's samples, as their positions in the file."""
        pairs = [2 * samples[:, None] + [0, 1] for samples in columns]
        units = [np.repeat(p.reshape(-1, 1), 2, axis=1) for p in pairs] if phased else pairs
        self._units = np.concatenate(units)
        self._starts = np.cumsum([0, *map(len, units)])
        self._words = np.cumsum([0, *(-(-len(u) // 64) for u in units)])
        self._phased, self._width = phased, block_width
        self._edges = edges
        self._terms = recipe(len(columns), 1 if phased else 2)[0]
        self._counts = _on_cache_line(3 * len(columns) * kernels.ROW, np.int64)
        self._table = _on_cache_line((1 + len(columns) * kernels.PIECES) * kernels.TILE, float)
        self._left, self._right = np.triu_indices(len(columns))
        self._r = np.empty(0)
        self._planes = np.zeros((self._words[-1], 3, kernels.PAD), np.int64)
        self.blocks: dict[int, Block] = defaultdict(
            lambda: Block(
                0, np.zeros((len(edges) - 1, len(self._terms))), np.zeros(len(self._left))
            )
        )

    def add(self, r: FloatArray, alleles: IntArray) -> IntArray:
        """Add sites at map positions r. Returns the number of haploid calls at each."""
        planes = np.zeros((self._words[-1], 3, len(r) + kernels.PAD), np.int64)
        counts = np.empty((len(r), len(self._starts) - 1, 3), np.int64)
        kernels.pack(alleles, self._units, self._starts, planes, counts)
        heterozygosity = self._heterozygosity(counts // (2 if self._phased else 1))
        for block, run in self._runs(r):
            block.sites += run.stop - run.start
            block.heterozygosity += heterozygosity[run].sum(axis=0)
        self._planes = np.concatenate([self._planes[:, :, : len(self._r)], planes], axis=2)
        self._r = np.concatenate([self._r, r])
        # A site is done once the window holds a site beyond its last bin.
        self._pair_up(int(np.count_nonzero(r[-1] - self._r >= self._edges[-1])))
        return counts[:, :, kernels.HAPLOID].sum(axis=1)

    def finish(self) -> dict[int, Block]:
        self._pair_up(len(self._r))
        return dict(self.blocks)

    def _heterozygosity(self, counts: IntArray) -> FloatArray:
        n, k = counts[:, :, kernels.CALLED], counts[:, :, kernels.DERIVED]
        a, b = self._left, self._right
        differing = k[:, a] * (n - k)[:, b] + k[:, b] * (n - k)[:, a]
        usable = (n >= 2).all(axis=1, keepdims=True)
        return usable * differing / np.maximum(n[:, a] * (n[:, b] - (a == b)), 1)

    def _runs(self, r: FloatArray) -> list[tuple[Block, slice]]:
        keys, firsts = np.unique(np.floor(r / self._width), return_index=True)
        runs = it.starmap(slice, it.pairwise([*firsts.tolist(), len(r)]))
        return [(self.blocks[int(key)], run) for key, run in zip(keys, runs)]

    def _pair_up(self, done: int) -> None:
        bounds = np.empty((done, len(self._edges)), np.int64)
        kernels.windows(self._r, self._edges, bounds)
        scratch = self._terms, self._counts, self._table
        for block, run in self._runs(self._r[:done]):
            kernels.add_pairs(
                self._planes, self._words, bounds[run], run.start, *scratch, block.terms
            )
        self._r, self._planes = self._r[done:], self._planes[:, :, done:].copy()
