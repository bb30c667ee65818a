"""The calls that coalscope's own search makes of a model's segments.

The ends of runs are a renewal process, measured on mosaic pairs, and a shared segment removes those
that it covers. Let C(y) be the number of segments expected to cover two points y apart. For Poisson
segments, the chance of an end at y, given one at 0, is the mosaics' times exp(C(y) - C(0)). That
one formula holds the overshoot, false calls, and the joining of segments that overlap or nearly do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.calling import searched
from coalscope.ibd.calling.error_model import Caller
from coalscope.ibd.calling.searched import PIECE_CM, STEP_CM, Stretch
from coalscope.ibd.models.theory import Genome

# The segments of older ancestors average under a step, and count as alike at all distances.
_OLDEST = 50 / STEP_CM
_ROUNDING = 1e-11  # calls per cM: well above the rounding errors of the renewal equation
_LEAST_SHARE = 0.05  # of the true segments: a floor, for a model that expects too much of mosaics


@dataclass(frozen=True, eq=False)
class OwnCalls(Caller):
    """As a `Caller`, it takes each segment alone. A fit uses `rates`, in which they can join."""

    stretches: Sequence[Stretch]
    shortest_true_cm: float
    ploidy: int
    # The share of the ends of runs that real pairs seem to lack, beyond mosaics and the model.
    lacking: float = 0.0

    @cached_property
    def _quality(self) -> dict[str, float]:
        return searched.quality(self.stretches)

    @cached_property
    def _runs(self) -> FloatArray:
        return searched.pooled_runs(self.stretches)

    @cached_property
    def _shift_cm(self) -> float:
        return self._quality["overshoot_cm"] - 2 * searched.mean_overshoot_cm(self._runs)

    def longer_than(self, x: FloatArray, y: FloatArray) -> FloatArray:
        one_end = -np.diff(searched.clear_of_mismatches(self._runs))
        beyond = 1 - np.cumsum(np.convolve(one_end, one_end))
        overshoots = self._shift_cm + STEP_CM * (np.arange(len(beyond)) + 1.5)
        return np.interp(y - x, overshoots, beyond.clip(0), 1, 0)

    def false_per_cm(self, y: FloatArray) -> FloatArray:
        pair_cm = self.ploidy**2 * sum(x.length_cm for x in self.stretches)
        lengths = STEP_CM * np.arange(len(self._runs))
        return np.interp(y, lengths, self._runs, right=0) / STEP_CM / pair_cm

    def covering(self, t: FloatArray, edges_cm: FloatArray) -> FloatArray:
        """C [t, step] of two samples, for each unit of their genomes' chance to coalesce at t."""
        steps = int((edges_cm[-1] + abs(self._shift_cm)) / STEP_CM) + 4
        lengths_cm = STEP_CM * np.arange(steps)
        return self.ploidy**2 * np.exp(-np.outer(t, lengths_cm) / 50 - (t[:, None] / _OLDEST) ** 2)

    def rates(
        self, covering: FloatArray, mean: FloatArray, edges_cm: FloatArray, genome: Genome
    ) -> FloatArray:
        """Calls [row, bin] of one pair, from C [row, step] and its `mean` over all the pairs."""
        from coalscope.ibd.calling import _renewal

        steps = covering.shape[1]
        lengths_cm = STEP_CM * np.arange(steps)
        unbroken = np.exp(-self._quality["breaks_per_cm"] * np.append(lengths_cm, steps * STEP_CM))
        runs = searched.pooled_runs(self.stretches, steps + 1)
        chance = searched.clear_of_mismatches(runs)[: steps + 1] / unbroken
        # The mosaics already hold the mean pair's segments, cut into pieces.
        added = covering - mean * np.maximum(1 - lengths_cm / PIECE_CM, 0)
        added[:, 0] += self.lacking
        clear = _renewal.clear_of_ends(chance, added) * unbroken
        called = _in_bins(clear, edges_cm - self._shift_cm, edges_cm, genome)
        least = _in_bins(_LEAST_SHARE * covering, edges_cm - STEP_CM, edges_cm, genome)
        least = np.maximum(least, 0) + _ROUNDING * genome.lengths_cm.sum()
        return (called + np.hypot(called, 2 * least)) / 2  # a smooth maximum


def _in_bins(
    clear: FloatArray, at_cm: FloatArray, edges_cm: FloatArray, genome: Genome
) -> FloatArray:
    """Runs [row, bin], from the chance V [row, step] that a length is clear of their ends.

    A stretch of length G with k ends has -(G - L) V'(L) + (k - 1) V(L) runs of length L or more, as
    in `theory.segments`. V is taken `at_cm`, for each of the edges.
    """
    count, ends, excess = genome.reaching(edges_cm)

    def at(table: FloatArray, steps: FloatArray) -> FloatArray:
        below = np.clip(steps.astype(int), 0, table.shape[1] - 2)
        return table[:, below] + (steps - below) * (table[:, below + 1] - table[:, below])

    slopes = at(-np.diff(clear) / STEP_CM, at_cm / STEP_CM - 0.5)
    return -np.diff(100 * excess * slopes + (ends - count) * at(clear, at_cm / STEP_CM))
