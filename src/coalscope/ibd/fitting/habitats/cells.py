"""The gain from a habitat's edges, for each link and ring of distance, and then for each row."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.fitting.geography import Geography
from coalscope.ibd.fitting.preparation import Segments
from coalscope.ibd.models.habitats import Habitat, Tabled

# The ratio between rings, and the pairs that a cell keeps. Coarse cells can reveal an edge, but
# would put it too far away.
COARSE, FINE = (1.5, 8), (1.05, 16)
_DRAWS = 6  # pairs drawn from a link, for each that it keeps in a range of distance of e-fold
_VARIANCES = np.geomspace(1e-3, 1e3, 21)  # at which gains are tabled, over the reach squared
_CLASS = 0.12  # the width, in the logarithm, of a class of gain
_LEAST_GAIN = 0.02  # lower ones, as across a bay, share a class


@dataclass(frozen=True, kw_only=True)
class Cells:
    """A cell holds the pairs of one link in one ring. A few of them, at random, stand for all."""

    link: IntArray  # [cell]
    ring: IntArray
    cell_of: IntArray  # [link, row]
    members: FloatArray  # [cell, row]: pairs of samples
    ends: IntArray  # [drawn pair, 2], as rows of the sample table, cell by cell
    firsts: IntArray  # [cell]: its first drawn pair
    drawn: IntArray  # [cell]: how many there are

    @classmethod
    def of(cls, data: Segments, ratio: float, most: int) -> Self:
        """Each ring is `ratio` times as far as the last, and each cell keeps `most` pairs."""
        geography, distances = data.geography, data.geography.distances_km
        logs = np.log(distances + 1e-4 * distances[-1] + 1e-300) / np.log(ratio)
        ring_of = (logs - logs[0]).astype(int)
        ends = _drawn(geography, round(_DRAWS * most / np.log(ratio)))
        (link, row), rings = geography.locate(ends), ring_of[-1] + 1
        order = np.argsort(keys := (link * rings + ring_of[row]).astype(np.int16), kind="stable")
        order = order[np.arange(len(order)) - keys[order].searchsorted(keys[order]) < most]
        keys, firsts, drawn = np.unique(keys[order], return_index=True, return_counts=True)
        # Pairs too few to be drawn join the nearest ring of their link.
        link, row = np.nonzero(geography.pairs)
        scores = keys // rings * 3 * rings + keys % rings
        cell_of = np.zeros(geography.pairs.shape, np.int32)
        middles = (scores[1:] + scores[:-1]) / 2
        cell_of[link, row] = middles.searchsorted(link * 3 * rings + ring_of[row])
        members = np.zeros((len(keys), len(distances)))
        np.add.at(members, (cell_of[link, row], row), geography.pairs[link, row])
        return cls(
            link=keys // rings,
            ring=keys % rings,
            cell_of=cell_of,
            members=members,
            ends=data.samples[ends[order]],
            firsts=firsts,
            drawn=drawn,
        )

    def gains(self, habitat: Habitat, variances: FloatArray) -> Tabled:
        """The mean in each cell."""
        sums = np.add.reduceat(habitat.gains(self.ends, variances), self.firsts, axis=1)
        return Tabled(variances, np.log(sums / self.drawn).T)

    def by_row(self, gains: Tabled) -> Tabled:
        return _means(self.members.T, gains)

    def changes_by_row(self, changes: Tabled) -> Tabled:
        """For small changes [change, cell] in the log gains."""
        shares = self.members / (self.members.sum(axis=0) + 1e-300)
        return Tabled(changes.variances, shares.T @ changes.logs)


def _drawn(geography: Geography, count: int) -> IntArray:
    """`count` pairs of samples from each link, or one where it joins two single locations."""
    sizes, rng = np.bincount(geography.place_of), np.random.default_rng(0)
    points = np.bincount(geography.place_of[np.unique(geography.point_of, return_index=True)[1]])
    is_small = points[geography.links].prod(axis=1) == 1
    places = geography.links.repeat(np.where(is_small, 1, count), axis=0)
    ranks = (rng.random(places.shape) * sizes[places]).astype(np.int32)
    is_within = places[:, 0] == places[:, 1]
    size = sizes[places[is_within, 0]]  # the second is any other sample of the place
    others = 1 + (rng.random(len(size)) * (size - 1)).astype(np.int32)
    ranks[is_within, 1] = (ranks[is_within, 0] + others) % size
    by_place = np.argsort(geography.place_of, kind="stable").astype(np.int32)
    ends = by_place[ranks + (np.cumsum(sizes) - sizes)[places]]
    return ends[ends[:, 0] != ends[:, 1]]


def _means(weights: Any, gains: Tabled) -> Tabled:
    totals = weights @ np.exp(gains.logs) + 1e-300
    return Tabled(gains.variances, np.log(totals / (weights.sum(axis=1)[:, None] + 1e-300)))


def within(data: Segments, habitat: Habitat, reach: float) -> tuple[Segments, IntArray]:
    """The data in a habitat, where sharing falls by a factor of e over about `reach` km.

    Rows are divided by their cells' gains, so that each link gets near its own expectation. The
    row that each new one was a part of is returned too.
    """
    from scipy.sparse import csr_array

    cells = Cells.of(data, *FINE)
    gains = cells.gains(habitat.near_samples(reach), reach**2 * _VARIANCES)
    geography, (rows, bins) = data.geography, data.shape
    link, row = np.nonzero(geography.pairs)
    cell, pairs = cells.cell_of[link, row], geography.pairs[link, row]
    # By when a segment's ancestor typically lived, which is longer ago for a distant pair.
    typical = gains.at(reach * (1.5 * reach + geography.distances_km / 2))[cell, row]
    classes = (np.maximum(typical - np.log(_LEAST_GAIN), 0) / _CLASS).astype(int)
    keys, new = np.unique(row * (span := classes.max() + 1) + classes, return_inverse=True)
    new_of = np.tile(keys.searchsorted(span * np.arange(rows)), (len(geography.links), 1))
    new_of[link, row] = new
    found = np.zeros((len(new_of), len(keys)))
    weights = csr_array((pairs, (new, cell)), (len(keys), len(cells.link)))
    found[link, new] = pairs
    links = np.arange(len(new_of))[:, None, None]
    row_of = np.minimum(new_of, len(keys) - 1)[links, geography.row_of]
    geography = replace(
        geography.divided(keys // span, found, row_of), gains=_means(weights, gains)
    )
    cell = new_of[data.link, data.cell // bins] * bins + data.cell % bins
    return replace(data, geography=geography, cell=cell), keys // span
