"""Parts of the genome with far too few segments, or far too many.

A mask is a row of chromosome, from and to in cM.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray

_SURELY_SEEN = 20  # where this many segments are expected, none is no accident
_STEP_CM = 0.5


def uncalled_chromosomes(chromosome: IntArray, room_cm: FloatArray) -> BoolArray:
    """`room_cm` is how much of each chromosome a segment could start in.

    Scaffolds too short to judge alone are judged together: all those up to the shortest that has a
    segment, since people search the scaffolds over some length.
    """
    unseen = np.bincount(chromosome, None, len(room_cm)) == 0
    due = room_cm * len(chromosome) / max(room_cm[~unseen].sum(), 1e-9)
    shortest = unseen & (room_cm > 0) & (room_cm <= room_cm[~unseen].min(initial=np.inf))
    return unseen & ((due > _SURELY_SEEN) | (shortest & (due[shortest].sum() > _SURELY_SEEN)))


def crowded_chromosomes(chromosome: IntArray, lengths_cm: FloatArray) -> FloatArray:
    """Masks for pile-ups among segments that have no positions."""
    counts = np.bincount(chromosome, None, len(lengths_cm))
    long = lengths_cm >= np.median(lengths_cm)
    usual = np.median(counts[long] / lengths_cm[long]) * lengths_cm
    crowded = np.flatnonzero((counts > 2 * usual + 10 * np.sqrt(usual + 1)) & (len(counts) > 2))
    return np.column_stack([crowded, 0 * crowded, lengths_cm[crowded]])


@dataclass(frozen=True)
class Depth:
    """Segments on one line of cells, where a spare cell follows each chromosome."""

    lengths_cm: FloatArray  # of the chromosomes
    chromosome: IntArray
    start_cm: FloatArray
    length_cm: FloatArray

    def gaps(self, masks: FloatArray) -> FloatArray:
        """Masks over stretches without a segment, where many would have fitted.

        Each takes two cells more, since a caller cuts short the segments that reach a gap.
        """
        is_open = self._open(masks)
        found = self._masks(is_open & (self._all == 0))
        covered_cm = _STEP_CM * np.count_nonzero(is_open & (self._all > 0))
        per_cm = len(self.length_cm) / max(covered_cm, 1)
        due = per_cm / 2 * (found[:, 2] - found[:, 1] - self._median_cm)
        return np.maximum(found[due > _SURELY_SEEN] + 2 * _STEP_CM * np.array([0, -1, 1]), 0)

    def pile_ups(self, masks: FloatArray, ends: IntArray, far: BoolArray) -> FloatArray:
        """Masks over regions with far more segments than the rest.

        False segments ignore distance, so a pile-up too small to see among all segments can still
        dominate the `far` tenth, and through them sigma. Both are examined.
        """
        is_open = self._open(masks)
        first, last = (x[far] for x in self._spans)
        distant = self._coverage(first, last, _independence(ends[far], first))
        piled = np.zeros(len(is_open), bool)
        for track, factor, deviations in ((self._all, 4.0, 8), (distant, 2.5, 6)):
            usual = np.median(track[is_open]) if is_open.any() else np.inf
            noise = np.sqrt(usual + 1)
            raised = track > max(1.5 * usual, usual + 3 * noise)
            run, peak = np.cumsum(~raised), max(factor * usual, usual + deviations * noise)
            piled |= raised & np.isin(run, run[track > peak])
        return self._masks(piled)

    @cached_property
    def _offsets(self) -> IntArray:
        cells = np.ceil(self.lengths_cm / _STEP_CM).astype(int) + 1
        return np.cumulative_sum(cells, dtype=np.int32, include_initial=True)

    @cached_property
    def _spans(self) -> tuple[IntArray, IntArray]:
        return self._cells(self.chromosome, self.start_cm, self.start_cm + self.length_cm)

    @cached_property
    def _all(self) -> FloatArray:
        return self._coverage(*self._spans)

    @cached_property
    def _median_cm(self) -> float:
        return float(np.median(self.length_cm))

    def _cells(self, owner: IntArray, *bounds_cm: FloatArray) -> tuple[IntArray, IntArray]:
        offsets = self._offsets[owner]
        most = (self.lengths_cm / _STEP_CM).astype(np.int32)[owner]
        first, last = (offsets + (cm / _STEP_CM).astype(np.int32).clip(0, most) for cm in bounds_cm)
        return first, last

    def _coverage(
        self, first: IntArray, last: IntArray, weights: FloatArray | None = None
    ) -> FloatArray:
        up, down = (np.bincount(x, weights, self._offsets[-1] + 1) for x in (first, last + 1))
        return np.cumsum(up - down)[:-1].astype(float)

    def _open(self, masks: FloatArray) -> BoolArray:
        """The cells that are not masked, on chromosomes long enough to hold usual segments."""
        masked = self._coverage(*self._cells(masks[:, 0].astype(int), masks[:, 1], masks[:, 2]))
        is_long = self.lengths_cm > 2 * self._median_cm
        return (masked == 0) & np.repeat(is_long, np.diff(self._offsets))

    def _masks(self, chosen: BoolArray) -> FloatArray:
        chosen[self._offsets[1:] - 1] = False
        runs = np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)
        owners = self._offsets.searchsorted(runs[:, 0], side="right") - 1
        return np.column_stack([owners, (runs - self._offsets[owners, None]) * _STEP_CM])


def _independence(ends: IntArray, cell: IntArray) -> FloatArray:
    """Weights under which a haplotype with many carriers counts little more than once."""
    keys = ends + (ends.max(initial=0) + 1) * (cell[:, None] // 20).astype(np.int64)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return 1 / counts[inverse].max(axis=1, initial=1)
