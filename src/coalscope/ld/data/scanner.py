"""Sums of the statistics along the genome, block by block, holding one window of sites."""

import itertools as it
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genome import projection
from coalscope.genotypes.counts import Counts, pairs_of
from coalscope.ld.data import _complete_pairs, _pairs, _sites, estimators
from coalscope.ld.data.block_sums import Table
from coalscope.ld.data.layout import Layout, Placed

# With fewer pairs to a site or to a block, the kernel for complete calls is no faster.
_DENSE_SITE, _DENSE_BLOCK = 100, 20_000


class _Window(NamedTuple):
    """The sites whose pairs are still to be summed."""

    stretch: IntArray
    r: FloatArray
    slack: FloatArray
    h: FloatArray  # [site, population]


class Scanner:
    """Takes sites in order, and sums them by block in `table`. A pair goes with its left site.

    `names` is the caller's list of each stretch's name, which grows as the sites come.
    """

    def __init__(self, layout: Layout, names: Sequence[str]) -> None:
        self.table, self._layout, self._names = Table(layout.no_blocks()), layout, names
        units = np.multiply(layout.people, 2 if layout.phased else 1)
        self._words = np.cumsum([0, *-(-units // 64)])
        self._bins = layout.fine_edges.searchsorted(layout.edges)
        self._own = np.flatnonzero(np.equal(*pairs_of(len(units))))  # each H_a_a
        self._ploidies = (1 if layout.phased else 2,) * len(units)
        real = np.zeros(0)
        self._window = _Window(np.zeros(0, np.int64), real, real, np.zeros((0, len(units))))
        self._planes = np.zeros((self._words[-1], 3, _pairs.PAD), np.int64)
        self._partners = 0
        self._last = (-1, 0.0)  # the stretch and position of the last site added

    def add(self, sites: Placed, counts: Counts, ploidies: IntArray) -> None:
        """`ploidies` are those of each population's units."""
        self._ploidies = tuple(ploidies.tolist())
        moved_on = np.diff(sites.stretch, prepend=self._last[0])
        gaps = np.diff(sites.positions, prepend=self._last[1])
        self._last = sites.stretch[-1], sites.positions[-1]
        h, (runs, rows) = counts.heterozygosity(), self._blocks(sites.stretch, sites.r)
        by_site = {
            "sites": np.ones(len(h), int),
            "bases": np.where(moved_on, 1, gaps),
            "heterozygosity": h,
            "between_people": counts.between_people(),
            "within_people": counts.within_people(),
        }
        for name, values in by_site.items():
            np.add.at(self.table.arrays[name], rows, np.add.reduceat(values, runs[:-1]))
        self._add_spectra(counts, runs, rows)
        self._hold(sites, h, counts)
        self._pair_up(int(np.count_nonzero(~self._reach(sites.stretch[-1], sites.r[-1]))))

    def add_partners(self, sites: Placed, counts: Counts) -> None:
        """After the last `add`: sites that count only as the right one of a pair."""
        self._hold(sites, counts.heterozygosity(), counts)
        self._partners += len(sites.r)

    @property
    def waiting(self) -> int:
        """How many sites could still pair with later ones."""
        return len(self._window.r)

    def reaches(self, r: float) -> bool:
        """Whether a site at r could pair with the last one added."""
        return bool(self._reach(self._last[0], r)[-1 - self._partners])

    def finish(self) -> None:
        """Sum the pairs that are left."""
        self._pair_up(len(self._window.r) - self._partners)

    def _reach(self, stretch: int, r: float) -> Any:
        """Which of the window's sites could pair with one at this place."""
        held = self._window
        return (held.stretch == stretch) & (r - held.r < self._layout.edges[-1] - held.slack)

    def _blocks(self, stretch: IntArray, r: FloatArray) -> tuple[IntArray, IntArray]:
        """Where each block's sites begin, and the last one's end; and the blocks' rows."""
        block = self._layout.block_of(r)
        firsts = np.flatnonzero(np.append(True, np.diff(stretch) | np.diff(block)))
        names = [self._names[i] for i in stretch[firsts].tolist()]
        return np.append(firsts, len(r)), self.table.rows(zip(names, block[firsts].tolist()))

    def _add_spectra(self, counts: Counts, runs: IntArray, rows: IntArray) -> None:
        """Add, for each run of sites, the outer products of each population's projection."""
        if not (sizes := self._layout.spectrum_sizes):
            return
        left = right = np.ones((1, runs[-1]))
        for a, size in enumerate(sizes):
            left = (left[:, None] * right).reshape(-1, runs[-1])
            right = projection.of_people([x[:, a] for x in counts.genotypes], size).T.copy()
        out = self.table.arrays["spectrum"]
        for row, (i, j) in zip(rows.tolist(), it.pairwise(runs.tolist())):
            out[row] += (left[:, i:j] @ right[:, i:j].T).reshape(out.shape[1:])

    def _hold(self, sites: Placed, h: FloatArray, counts: Counts) -> None:
        planes = counts.planes(self._ploidies, phased=self._layout.phased)
        held, padding = self._planes[:, :, : -_pairs.PAD], self._planes[:, :, -_pairs.PAD :]
        self._planes = np.concatenate([held, planes, padding], axis=2)
        more = sites.stretch, sites.r, sites.slack, h.take(self._own, axis=1)
        self._window = _Window._make(map(np.concatenate, zip(self._window, more)))

    def _pair_up(self, done: int) -> None:
        """Sum the pairs of the window's first sites, and let those go."""
        if not done:
            return
        held = self._window
        runs, rows = self._blocks(held.stretch[:done], held.r[:done])
        fine = np.empty((done, len(self._layout.fine_edges)), np.int64)
        _pairs.windows(held.stretch, held.r, held.slack, self._layout.fine_edges, fine)
        self._add_pairs(fine.take(self._bins, axis=1), runs, rows)
        # Small numbers keep the running sums precise.
        r = held.r - held.r[held.stretch.searchsorted(held.stretch)]
        running = np.zeros((len(self._own), len(r) + 1, 2))
        for i, weighted in enumerate((held.h.T, held.h.T * r)):
            weighted.cumsum(axis=1, out=running[:, 1:, i])
        by_site = rows.repeat(np.diff(runs))
        _sites.add_spacing(fine, by_site, r, held.h, running, self.table.arrays["spacing"])
        self._window = _Window._make(x[done:] for x in held)
        self._planes = self._planes[:, :, done:].copy()

    def _add_pairs(self, bounds: IntArray, runs: IntArray, rows: IntArray) -> None:
        sites = self._planes, self._words, bounds, runs, rows
        out = self.table.arrays["pairs"], self.table.arrays["sums"]
        called, pairs = self._planes[:, 0, : -_pairs.PAD], (bounds[:, -1] - bounds[:, 0]).sum()
        units = np.add.reduceat(
            np.bitwise_count(called[:, 0].view(np.uint64)), self._words[:-1], dtype=int
        )
        is_dense = pairs > max(_DENSE_SITE * len(bounds), _DENSE_BLOCK * len(rows))
        if not (
            is_dense and units.min() >= _pairs.FEWEST_UNITS and (called == called[:, :1]).all()
        ):
            _pairs.add_pairs(*sites, *estimators.recipe(self._ploidies), *out)
            return
        members = np.eye(len(units)).repeat(np.diff(self._words), axis=1)
        hom, neg = (members @ np.bitwise_count(self._planes[:, i].view(np.uint64)) for i in (1, 2))
        features = estimators.features(hom - 2 * neg, hom)
        running = np.zeros((features.shape[1] + 1, len(features)))
        features.T.cumsum(axis=0, out=running[1:])
        recipe = estimators.complete_recipe(self._ploidies, tuple(units.tolist()))
        _complete_pairs.add_pairs(*sites, features[: len(units) + 1], running, *recipe, *out)
