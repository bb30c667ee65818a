"""Sums of the statistics along the genome, block by block, holding one window of sites."""

import itertools as it
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genome import projection
from coalscope.genotypes.counts import Counts, pairs_of
from coalscope.ld.data import _pairs as kernels
from coalscope.ld.data import _sites
from coalscope.ld.data.block_sums import Arrays
from coalscope.ld.data.estimators import recipe
from coalscope.ld.data.layout import Layout, Placed


class _Window(NamedTuple):
    """The sites whose pairs are still to be summed."""

    stretch: IntArray
    r: FloatArray
    slack: FloatArray
    block: IntArray
    h: FloatArray  # [site, population]


class Scanner:
    """Takes sites in order, and sums them by block. A pair goes with its left site."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        units = np.multiply(layout.people, 2 if layout.phased else 1)
        self._words = np.cumsum([0, *-(-units // 64)])
        self._bins = layout.fine_edges.searchsorted(layout.edges)
        self._own = np.flatnonzero(np.equal(*pairs_of(len(units))))  # each H_a_a
        self._ploidies = (1 if layout.phased else 2,) * len(units)
        self._counts = _on_cache_line(3 * len(units) * kernels.ROW, np.int64)
        self._table = _on_cache_line(recipe(self._ploidies).rows * kernels.TILE, float)
        whole, real = np.zeros(0, np.int64), np.zeros(0)
        self._window = _Window(whole, real, real, whole, np.zeros((0, len(units))))
        self._planes = np.zeros((self._words[-1], 3, kernels.PAD), np.int64)
        self._partners = 0
        self._last = (-1, 0, 0.0)  # the stretch, map block and position of the last site added
        self._blocks: list[tuple[int, int]] = []
        self._sums = layout.no_blocks()

    def add(self, sites: Placed, counts: Counts, ploidies: IntArray) -> None:
        """`ploidies` are those of each population's units."""
        self._ploidies = tuple(ploidies.tolist())
        keys = np.floor(sites.r / self._layout.block_width).astype(np.int64)
        columns = sites.stretch, keys, sites.positions
        moved_on, crossed, gaps = (np.diff(x, prepend=y) for x, y in zip(columns, self._last))
        self._last = sites.stretch[-1], keys[-1], sites.positions[-1]
        begins = (moved_on != 0) | (crossed != 0)
        block = len(self._blocks) - 1 + begins.cumsum()
        self._blocks += zip(sites.stretch[begins].tolist(), keys[begins].tolist())
        self._make_room()
        h, bounds = counts.heterozygosity(), _runs(block)
        by_site = {
            "sites": np.ones(len(keys), int),
            "bases": np.where(moved_on, 1, gaps),
            "heterozygosity": h,
            "between_people": counts.between_people(),
            "within_people": counts.within_people(),
        }
        for name, values in by_site.items():
            self._sums[name][block[0] : block[-1] + 1] += np.add.reduceat(values, bounds[:-1])
        self._add_spectra(counts, bounds, self._sums["spectrum"][block[0] :])
        self._hold(sites, block, h, counts)
        self._pair_up(int(np.count_nonzero(~self._reach(sites.stretch[-1], sites.r[-1]))))

    def add_partners(self, sites: Placed, counts: Counts) -> None:
        """After the last `add`: sites that count only as the right one of a pair."""
        self._hold(sites, np.full(len(sites.r), -1), counts.heterozygosity(), counts)
        self._partners += len(sites.r)

    def reaches(self, r: float) -> bool:
        """Whether a site at r could pair with the last one added."""
        return bool(self._reach(self._last[0], r)[-1 - self._partners])

    def finish(self) -> tuple[list[tuple[int, int]], Arrays]:
        """Each block's stretch and map position in block widths, and the blocks' sums."""
        self._pair_up(len(self._window.r) - self._partners)
        return self._blocks, {name: x[: len(self._blocks)] for name, x in self._sums.items()}

    def _reach(self, stretch: int, r: float) -> Any:
        """Which of the window's sites could pair with one at this place."""
        held = self._window
        return (held.stretch == stretch) & (r - held.r < self._layout.edges[-1] - held.slack)

    def _make_room(self) -> None:
        if len(self._blocks) > len(self._sums["sites"]):
            for name, old in self._sums.items():
                self._sums[name] = np.zeros((2 * len(self._blocks), *old.shape[1:]), old.dtype)
                self._sums[name][: len(old)] = old

    def _add_spectra(self, counts: Counts, bounds: IntArray, out: FloatArray) -> None:
        """Add, for each run of sites, the outer products of each population's projection."""
        if not (sizes := self._layout.spectrum_sizes):
            return
        left = right = np.ones((bounds[-1], 1))
        for a, size in enumerate(sizes):
            left = (left[:, :, None] * right[:, None]).reshape(len(left), -1)
            right = projection.of_people([x[:, a] for x in counts.genotypes], size)
        for row, (i, j) in zip(out, it.pairwise(bounds.tolist())):
            row += (left[i:j].T @ right[i:j]).reshape(row.shape)

    def _hold(self, sites: Placed, block: IntArray, h: FloatArray, counts: Counts) -> None:
        planes = counts.planes(self._ploidies, phased=self._layout.phased)
        held, padding = np.split(self._planes, [-kernels.PAD], axis=2)
        self._planes = np.concatenate([held, planes, padding], axis=2)
        more = sites.stretch, sites.r, sites.slack, block, h.take(self._own, axis=1)
        self._window = _Window._make(map(np.concatenate, zip(self._window, more)))

    def _pair_up(self, done: int) -> None:
        """Sum the pairs of the window's first sites, and let those go."""
        if not done:
            return
        held, sums = self._window, self._sums
        fine = np.empty((done, len(self._layout.fine_edges)), np.int64)
        kernels.windows(held.stretch, held.r, held.slack, self._layout.fine_edges, fine)
        kernels.add_pairs(
            self._planes,
            self._words,
            fine.take(self._bins, axis=1),
            _runs(held.block[:done]),
            *recipe(self._ploidies)[1:],
            self._counts,
            self._table,
            sums["pairs"][held.block[0] :],
            sums["sums"][held.block[0] :],
        )
        # Small numbers keep the running sums precise.
        r = held.r - held.r[held.stretch.searchsorted(held.stretch)]
        running = np.zeros((len(self._own), len(r) + 1, 2))
        for i, weighted in enumerate((held.h.T, held.h.T * r)):
            weighted.cumsum(axis=1, out=running[:, 1:, i])
        _sites.add_spacing(fine, held.block, r, held.h, running, sums["spacing"])
        self._window = _Window._make(x[done:] for x in held)
        self._planes = self._planes[:, :, done:].copy()


def _runs(block: IntArray) -> IntArray:
    """Where each block's sites begin, and where the last one's end."""
    return block.searchsorted(np.arange(block[0], block[-1] + 2))


def _on_cache_line(length: int, dtype: type) -> Any:
    raw: Any = np.zeros(length + 8, dtype)
    return raw[-raw.ctypes.data % 64 // 8 :][:length]
