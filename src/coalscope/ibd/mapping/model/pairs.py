"""The segments of a fit, counted again by pair of demes, ring of distance and class of length."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.ibd.fitting.likelihood import SharingProblem
from coalscope.ibd.mapping.model.grid import Grid

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_SAMPLES = 5000  # every pair of samples is visited
_CLASSES = (0.5, 0.8)  # the shares of the segments that are shorter than each cut
_HELD = 0.995  # pairs beyond the distance that holds this share of the segments tell little
_RING = 0.8  # reaches, over which pairs of the same two demes are pooled


@dataclass(frozen=True, kw_only=True, eq=False)
class Pairs:
    """A group is the pairs of samples from two demes, in one ring."""

    sampled: IntArray  # demes
    ends: IntArray  # [group, 2], as indices into `sampled`
    rows: "csr_array"  # [group, row of the fit]: pairs of samples
    cuts: IntArray  # the classes of length, as indices into the fit's bin edges
    counts: FloatArray  # [group, class]
    samples: int  # those used
    # A source is a sample, or a population where segments name no samples.
    source_pairs: "csr_array"  # [source, group]: its share of the group's pairs
    source_counts: "csr_array"  # [source, group and class]
    chromosome_counts: "csr_array"  # [chromosome, group and class]

    @classmethod
    def of(cls, problem: SharingProblem, grid: Grid, sources: IntArray, reach_km: float) -> Self:
        """`grid` holds the fit's samples. `sources` numbers them."""
        data, distances = problem.data, problem.data.geography.distances_km
        _, firsts, sizes = np.unique(sources, return_index=True, return_counts=True)
        used = firsts[_thinned(grid.deme_of[firsts])].astype(np.int32)
        sampled, own = np.unique(grid.deme_of, return_inverse=True)
        ring = (distances // (_RING * reach_km)).astype(int)
        farthest = problem.distance_holding(_HELD)
        span, kin = ring[-1] + 1, np.sort(data.relatives) @ [len(own), 1]

        def located(ends: IntArray) -> tuple[BoolArray, IntArray, IntArray]:
            """Which pairs are fitted, with the keys of their groups, and their rows."""
            row = data.geography.locate(ends)[1]
            keep = (row >= problem.sharing.first) & (distances[row] <= farthest)
            keep &= np.equal(*grid.parts[grid.deme_of][ends.T]) & np.isin(ends, used).all(axis=1)
            keep &= np.not_equal(*ends.T) & ~np.isin(np.sort(ends) @ [len(own), 1], kin)
            keys = np.sort(own[ends[keep]]) @ [len(sampled), 1] * span + ring[row[keep]]
            return keep, keys, row[keep] - problem.sharing.first

        keep, keys, row = located(every := used[np.transpose(np.triu_indices(len(used), 1))])
        (keys, group), ends = np.unique(keys, return_inverse=True), sources[every[keep]]
        pairs = sizes[ends].prod(axis=1).astype(float)
        shares = (pairs / np.bincount(group, pairs)[group]).repeat(2)
        is_seen, seen, _ = located(data.between)
        cuts = _cuts(bins := data.cell[is_seen] % data.shape[1], data.shape[1])
        cell = keys.searchsorted(seen) * (len(cuts) - 1) + cuts.searchsorted(bins, "right") - 1
        cells, owners = len(keys) * (len(cuts) - 1), sources[data.between[is_seen]].ravel()
        chromosome = 0 * cell if data.chromosome is None else data.chromosome[is_seen]
        return cls(
            sampled=sampled,
            ends=np.column_stack(np.divmod(keys // span, len(sampled))),
            rows=_table(group, row, (len(keys), len(problem.pairs)), pairs),
            cuts=cuts,
            counts=np.bincount(cell, None, cells).reshape(len(keys), -1).astype(float),
            samples=int(sizes[sources[used]].sum()),
            source_pairs=_table(ends.ravel(), group.repeat(2), (len(sizes), len(keys)), shares),
            source_counts=_table(owners, cell.repeat(2), (len(sizes), cells)),
            chromosome_counts=_table(chromosome, cell, (chromosome.max(initial=0) + 1, cells)),
        )

    def of_class(self, index: int) -> Self:
        own = slice(index, None, len(self.cuts) - 1)
        return replace(
            self,
            cuts=self.cuts[index : index + 2],
            counts=self.counts[:, [index]],
            source_counts=self.source_counts[:, own],
            chromosome_counts=self.chromosome_counts[:, own],
        )


def _table(
    rows: IntArray, columns: IntArray, shape: tuple[int, int], values: FloatArray | None = None
) -> "csr_array":
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows)) if values is None else values, (rows, columns)), shape)


def _thinned(deme_of: IntArray) -> BoolArray:
    """At most `MOST_SAMPLES`. The rest are left out at random from the most crowded demes."""
    order = np.lexsort((np.random.default_rng(0).random(len(deme_of)), deme_of))
    ranks = np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - deme_of[order].searchsorted(deme_of[order])
    return np.isin(np.arange(len(order)), np.argsort(ranks, kind="stable")[:MOST_SAMPLES])


def _cuts(bins: IntArray, count: int) -> IntArray:
    below = np.cumulative_sum(np.bincount(bins, None, count), include_initial=True)
    inner = np.abs(below[:, None] - np.multiply(_CLASSES, len(bins))).argmin(axis=0)
    return np.unique([0, *inner[(below[inner] > 0) & (below[inner] < len(bins))], count])
