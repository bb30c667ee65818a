"""Sums of the statistics along the genome, block by block, holding one window of sites."""

import itertools as it
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genome import projection
from coalscope.genotypes.counts import Counts, pairs_of
from coalscope.ld.data import _complete_pairs, _pairs, _sites, estimators
from coalscope.ld.data.block_sums import BlockName, Tables, add_rows, within_populations
from coalscope.ld.data.layout import THINNING, Layout, Placed

# With fewer pairs to a site or to a block, the kernel for complete calls is no faster.
_DENSE_SITE, _DENSE_BLOCK = 100, 20_000


class _Held(NamedTuple):
    """Sites whose pairs are still to be summed."""

    stretch: IntArray
    r: FloatArray
    slack: FloatArray
    h: FloatArray  # [site, population]


class Scanner:
    """Takes sites in order, and sums them by block in `tables`. A pair goes with its left site.

    `names` is the caller's list of each stretch's name, which grows as the sites come.
    """

    def __init__(self, layout: Layout, names: Sequence[str]) -> None:
        self.tables, self._layout = Tables(layout.no_blocks()), layout
        # A method here would make a cycle with the windows, and keep the tables after the task.
        self._blocks = partial(_blocks, layout, names)
        self._own = np.flatnonzero(np.equal(*pairs_of(len(layout.people))))  # each H_a_a
        self._ploidies = (1 if layout.phased else 2,) * len(layout.people)
        near, every = len(layout.near_edges) - 1, len(layout.edges) - 1
        self._windows = [
            _Window(layout, bins, self.tables, self._blocks)
            for bins in (slice(0, near), slice(near, every))
            if bins.start < bins.stop
        ]
        self._last = (-1, 0.0)  # the stretch and position of the last site added

    def add(self, sites: Placed, counts: Counts, ploidies: IntArray) -> None:
        """`ploidies` are those of each population's units."""
        self._ploidies = tuple(ploidies.tolist())
        moved_on = np.diff(sites.stretch, prepend=self._last[0])
        gaps = np.diff(sites.positions, prepend=self._last[1])
        self._last = sites.stretch[-1], sites.positions[-1]
        h, (runs, blocks) = counts.heterozygosity(), self._blocks(sites.stretch, sites.r)
        rows = self.tables.sums.rows(blocks)
        self.tables.decays.rows(blocks)  # so that it has the same blocks, with pairs or without
        by_site = {
            "sites": np.ones(len(h), int),
            "bases": np.where(moved_on, 1, gaps),
            "heterozygosity": h,
            "between_people": counts.between_people(),
            "within_people": counts.within_people(),
        }
        for name, values in by_site.items():
            np.add.at(self.tables.sums.arrays[name], rows, np.add.reduceat(values, runs[:-1]))
        self._add_spectra(counts, runs, rows)
        self._hold(sites, h, counts, are_partners=False)
        for window in self._windows:
            # Each call has a cost for every site that is held, so it waits for enough to be done.
            if 3 * (done := window.out_of_reach(sites.stretch[-1], sites.r[-1])) > window.own:
                window.pair_up(done, self._ploidies)

    def add_partners(self, sites: Placed, counts: Counts) -> None:
        """After the last `add`: sites that count only as the right one of a pair."""
        self._hold(sites, counts.heterozygosity(), counts, are_partners=True)

    @property
    def waiting(self) -> int:
        """About how many sites could still pair with later ones."""
        return self._windows[-1].own * (THINNING if self._layout.far_bins else 1)

    def reaches(self, r: float) -> bool:
        """Whether a site at r could pair with any that was added."""
        return any(x.out_of_reach(self._last[0], r) < x.own for x in self._windows)

    def finish(self) -> None:
        """Sum the pairs that are left."""
        for window in self._windows:
            window.pair_up(window.own, self._ploidies)

    def _add_spectra(self, counts: Counts, runs: IntArray, rows: IntArray) -> None:
        """Add, for each run of sites, the outer products of each population's projection."""
        if not (sizes := self._layout.spectrum_sizes):
            return
        left = right = np.ones((1, runs[-1]))
        for a, size in enumerate(sizes):
            left = (left[:, None] * right).reshape(-1, runs[-1])
            right = projection.of_people([x[:, a] for x in counts.genotypes], size).T.copy()
        out = self.tables.sums.arrays["spectrum"]
        for row, (i, j) in zip(rows.tolist(), it.pairwise(runs.tolist())):
            out[row] += (left[:, i:j] @ right[:, i:j].T).reshape(out.shape[1:])

    def _hold(self, sites: Placed, h: FloatArray, counts: Counts, *, are_partners: bool) -> None:
        planes = counts.planes(self._ploidies, phased=self._layout.phased)
        held = _Held(sites.stretch, sites.r, sites.slack, h.take(self._own, axis=1))
        near, *far = self._windows
        if not are_partners or near.out_of_reach(self._last[0], sites.r[0]) < near.own:
            near.hold(held, planes, are_partners)
        for window in far:
            kept = sites.for_far_bins()
            window.hold(_Held._make(x[kept] for x in held), planes.take(kept, 2), are_partners)


def _blocks(
    layout: Layout, names: Sequence[str], stretch: IntArray, r: FloatArray
) -> tuple[IntArray, list[BlockName]]:
    """Where each block's sites begin, and the last one's end; and the blocks' names."""
    block = layout.block_of(r)
    firsts = np.flatnonzero(np.append(True, np.diff(stretch) | np.diff(block)))
    own = [names[i] for i in stretch[firsts].tolist()]
    return np.append(firsts, len(r)), list(zip(own, block[firsts].tolist()))


class _Window:
    """The sites that can still pair with later ones, in some of the bins."""

    def __init__(
        self,
        layout: Layout,
        bins: slice,
        tables: Tables,
        blocks: Callable[[IntArray, FloatArray], tuple[IntArray, list[BlockName]]],
    ) -> None:
        self._table, self._decays = tables.sums, tables.decays
        self._blocks, self._bins = blocks, bins
        units = np.multiply(layout.people, 2 if layout.phased else 1)
        self._words = np.cumsum([0, *-(-units // 64)])
        at = layout.fine_edges.searchsorted(layout.edges[bins.start : bins.stop + 1])
        self._cells, self._at = slice(at[0], at[-1]), at - at[0]
        self._edges = layout.fine_edges[at[0] : at[-1] + 1]
        real = np.zeros(0)
        self._held = _Held(np.zeros(0, np.int64), real, real, np.zeros((0, len(units))))
        self._padding = np.zeros((self._words[-1], 3, _pairs.PAD), np.int64)
        self._planes: list[IntArray] = []  # each [word, plane, site]
        self.own = 0  # how many of the sites are not just partners

    def hold(self, more: _Held, planes: IntArray, are_partners: bool) -> None:
        self._planes.append(planes)
        self._held = _Held._make(map(np.concatenate, zip(self._held, more)))
        self.own += 0 if are_partners else len(more.r)

    def out_of_reach(self, stretch: int, r: float) -> int:
        """How many of the first sites could not pair with one at this place."""
        held = self._held
        is_near = (held.stretch == stretch) & (r - held.r < self._edges[-1] - held.slack)
        return int(np.count_nonzero(~is_near))

    def pair_up(self, done: int, ploidies: tuple[int, ...]) -> None:
        """Sum the pairs of the first sites, and let those go."""
        if not done:
            return
        held = self._held
        runs, blocks = self._blocks(held.stretch[:done], held.r[:done])
        rows, narrower = self._table.rows(blocks), self._decays.rows(blocks)
        fine = np.empty((done, len(self._edges)), np.int64)
        _pairs.windows(held.stretch, held.r, held.slack, self._edges, fine)
        # The kernels need contiguous arrays, so they fill new ones with a row for each run.
        views = [self._table.arrays[name][:, self._bins] for name in ("pairs", "sums")]
        views.append(self._table.arrays["spacing"][:, :, self._cells])
        pairs, sums, spacing = (np.zeros((len(rows), *x.shape[1:]), x.dtype) for x in views)
        planes = np.concatenate([*self._planes, self._padding], axis=2)
        self._add_pairs(planes, fine.take(self._at, axis=1), runs, ploidies, (pairs, sums))
        # Small numbers keep the running sums precise.
        r = held.r - held.r[held.stretch.searchsorted(held.stretch)]
        running = np.zeros((len(ploidies), len(r) + 1, 2))
        for i, weighted in enumerate((held.h.T, held.h.T * r)):
            weighted.cumsum(axis=1, out=running[:, 1:, i])
        by_site = np.arange(len(rows)).repeat(np.diff(runs))
        _sites.add_spacing(fine, by_site, r, held.h, running, spacing)
        for view, found in zip(views, (pairs, sums, spacing)):
            add_rows(view, rows, found)
        decays = within_populations(sums, len(ploidies))
        add_rows(self._decays.arrays["sums"][:, self._bins], narrower, decays)
        self._held, self.own = _Held._make(x[done:] for x in held), self.own - done
        self._planes = [planes[:, :, done : -_pairs.PAD]]

    def _add_pairs(
        self,
        planes: IntArray,
        bounds: IntArray,
        runs: IntArray,
        ploidies: tuple[int, ...],
        out: tuple[IntArray, FloatArray],
    ) -> None:
        rows = np.arange(len(runs) - 1)
        sites = planes, self._words, bounds, runs, rows
        called, pairs = planes[:, 0, : -_pairs.PAD], (bounds[:, -1] - bounds[:, 0]).sum()
        units = np.add.reduceat(
            np.bitwise_count(called[:, 0].view(np.uint64)), self._words[:-1], dtype=int
        )
        is_dense = pairs > max(_DENSE_SITE * len(bounds), _DENSE_BLOCK * len(rows))
        fits = _pairs.FEWEST_UNITS <= units.min() <= units.max() <= _complete_pairs.MOST_UNITS
        if not (is_dense and fits and (called == called[:, :1]).all()):
            _pairs.add_pairs(*sites, *estimators.recipe(ploidies), *out)
            return
        members = np.eye(len(units)).repeat(np.diff(self._words), axis=1)
        hom, neg = (members @ np.bitwise_count(planes[:, i].view(np.uint64)) for i in (1, 2))
        features = estimators.features(hom - 2 * neg, hom)
        running = np.zeros((features.shape[1] + 1, len(features)))
        features.T.cumsum(axis=0, out=running[1:])
        recipe = estimators.complete_recipe(ploidies, tuple(units.tolist()))
        _complete_pairs.add_pairs(*sites, features[: len(units) + 1], hom, running, *recipe, *out)
