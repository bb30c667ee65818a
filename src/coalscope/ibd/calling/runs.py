"""Calls that are made for a pair of samples, and not of haplotypes, so that segments can join.

These are coalscope's own calls, those of IBIS, and merged ones. The ends of runs are a renewal
process, and a shared segment removes those that it covers. Let C(y) be the number of segments
expected to cover two points y apart. For Poisson segments, the chance of an end at y, given one at
0, is that of pairs who share nothing times exp(C(y) - C(0)). That one formula holds the overshoot,
false calls, and the joining of segments that overlap or nearly do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.calling import searched
from coalscope.ibd.calling.breaks import Breaks
from coalscope.ibd.calling.error_model import Caller
from coalscope.ibd.calling.searched import PIECE_CM, STEP_CM, Stretch
from coalscope.ibd.models.theory import Genome

# The segments of older ancestors average under a step, and count as alike at all distances.
_OLDEST = 50 / STEP_CM
_JOINED_STEPS, _LONGEST_CM = 400, 400  # longer calls fall off as the segments do
_ROUNDING = 1e-11  # calls per cM: well above the rounding errors of the renewal equation
_LEAST_SHARE = 0.05  # of the true segments: a floor, for a model that expects too much of mosaics
_UNSEEN = 70  # generations; few older segments are called alone, so the model only guesses at them
_SHORTEST_CALL_CM = 2.0  # of the calls that were merged: hap-ibd's default


class _Ends(NamedTuple):
    """How exact another caller's ends are taken to be."""

    spread_cm: float  # of one end, from call to call
    sd: float  # of the mean error in length, over the shortest call


_UNPHASED, _PHASED = _Ends(0.2, 0.06), _Ends(0.05, 0.03)


class Departures(NamedTuple):
    """What the model may have wrong, each in standard deviations of its prior."""

    false: float = 0.0  # the logarithm of the number of false calls
    older: float = 0.0  # beta, before the ages that the segments show
    mixed: float = 0.0  # how far old coalescence is alike at all distances, as in a finite habitat
    longer: float = 0.0  # the length of every call
    errors: float = 0.0  # the rate at which genotyping errors end a run


_FALSE_SD, _OLDER_SD, _MIXED_SD = 0.5, 0.5, 0.5
_OWN_SD = 0.1  # of the mean error in length, over the overshoot that was measured
_JUNCTIONS_PER_CM = 0.003  # between neighbouring segments, which pass for errors where measured


@dataclass(frozen=True, eq=False, kw_only=True)
class Runs(Caller):
    """As a `Caller`, it takes each segment alone. A fit uses `rates`, in which they can join."""

    shortest_true_cm: float = 1.0
    lineages: float  # of each sample, whose segments can join
    copies: int = 1  # pairs of such sets in a pair of samples
    chance_runs: FloatArray  # in each cM of a pair who share nothing, by length in steps
    piece_cm: float  # they hold the mean pair's segments, cut into pieces this long
    shift_cm: float  # a call's overshoot, less what `chance_runs` implies
    shift_sd_cm: float
    errors_per_cm: float = 0.0  # which end any run, and are among the ends of `chance_runs`
    errors_sd_per_cm: float = 0.0
    breaks: Breaks | None = None  # which cut each segment before it joins any
    joinable_cm: float = 0.0  # shorter segments were never called, and so were not merged
    departures: Departures = field(default_factory=Departures)

    @classmethod
    def own(cls, stretches: Sequence[Stretch], lineages: float) -> Self:
        """The model of coalscope's own calls, from the errors measured on mosaic pairs."""
        quality, runs = searched.quality(stretches), searched.pooled_runs(stretches)
        return cls(
            lineages=lineages,
            chance_runs=runs / sum(x.length_cm for x in stretches),
            piece_cm=PIECE_CM,
            shift_cm=quality["overshoot_cm"] - 2 * searched.mean_overshoot_cm(runs),
            shift_sd_cm=_OWN_SD * abs(quality["overshoot_cm"]),
            errors_per_cm=quality["breaks_per_cm"],
            errors_sd_per_cm=float(np.hypot(searched.breaks_error(stretches), _JUNCTIONS_PER_CM)),
        )

    @classmethod
    def unphased(cls, shortest_cm: float, breaks: Breaks | None) -> Self:
        """The model of an unphased caller.

        A priori, its calls are as often too short as too long.
        """
        return cls._unmeasured(_UNPHASED, shortest_cm, lineages=2, breaks=breaks)

    @classmethod
    def phased(
        cls, shortest_cm: float, breaks: Breaks | None, ploidy: int, *, is_merged: bool
    ) -> Self:
        """The model of a caller for phased data, whose calls may then have been merged."""
        if is_merged:
            options = {"lineages": ploidy, "joinable_cm": _SHORTEST_CALL_CM}
        else:
            options = {"lineages": 1, "copies": ploidy**2}
        return cls._unmeasured(_PHASED, shortest_cm, breaks=breaks, **options)

    @classmethod
    def _unmeasured(cls, ends: _Ends, shortest_cm: float, **rest: Any) -> Self:
        goes_on = np.exp(-STEP_CM / ends.spread_cm)
        runs = np.append(0, (1 - goes_on) ** 2 / STEP_CM * goes_on ** np.arange(80))
        shift_cm, sd_cm = -2 * searched.mean_overshoot_cm(runs), ends.sd * shortest_cm
        return cls(chance_runs=runs, piece_cm=0, shift_cm=shift_cm, shift_sd_cm=sd_cm, **rest)

    @property
    def doubts(self) -> int:
        return len(self.departures) + (len(self.breaks.doubts) if self.breaks else 0)

    def moved(self, by: FloatArray) -> Self:
        own, rest = np.split(by, [len(self.departures)])
        departures = Departures(*(self.departures + own).tolist())
        return replace(self, departures=departures, breaks=self.breaks and self.breaks.moved(rest))

    @property
    def _shift_cm(self) -> float:
        return self.shift_cm + self.shift_sd_cm * self.departures.longer

    @cached_property
    def _clear(self) -> FloatArray:
        return searched.clear_of_mismatches(self.chance_runs)

    @cached_property
    def _beyond(self) -> FloatArray:
        """The chance that two ends overshoot by more than each number of steps."""
        one_end = -np.diff(self._clear)
        return (1 - np.cumsum(np.convolve(one_end, one_end))).clip(0)

    def _pieces(self, t: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self.breaks.as_older(t) if self.breaks else (t, np.ones(len(t)))

    def longer_than(self, x: FloatArray, y: FloatArray) -> FloatArray:
        overshoots = self._shift_cm + STEP_CM * (np.arange(len(self._beyond)) + 1.5)
        return np.interp(y - x, overshoots, self._beyond, 1, 0)

    def called(self, t: FloatArray, edges_cm: FloatArray, genome: Genome) -> FloatArray:
        older, share = self._pieces(t)
        shares = np.outer(share, self._among_short(edges_cm))
        return shares * super().called(older, edges_cm, genome)

    def _among_short(self, edges_cm: FloatArray) -> FloatArray:
        middles = np.sqrt(edges_cm[:-1] * edges_cm[1:])
        return self.breaks.among_short(middles) if self.breaks else np.ones(len(middles))

    def false_per_cm(self, y: FloatArray) -> FloatArray:
        lengths = STEP_CM * np.arange(len(self.chance_runs))
        return np.interp(y, lengths, self.chance_runs, right=0) / STEP_CM / self.lineages**2

    def covering(self, t: FloatArray, edges_cm: FloatArray) -> FloatArray:
        """C [t, step] of two samples, for each unit of their genomes' chance to coalesce at t."""
        return self._counted(t)[:, None] * self._fading(t, edges_cm)

    def _counted(self, t: FloatArray) -> FloatArray:
        trend = (1 + (t / _UNSEEN) ** 2) ** (_OLDER_SD * self.departures.older / 2)
        return self.lineages**2 * self._pieces(t)[1] * trend * np.exp(-((t / _OLDEST) ** 4))

    def _fading(self, t: FloatArray, edges_cm: FloatArray) -> FloatArray:
        steps = int(min(edges_cm[-1] + abs(self._shift_cm), _LONGEST_CM) / STEP_CM) + 4
        rate, y = self._pieces(t)[0][:, None] / 50, STEP_CM * np.arange(steps)
        least = np.maximum(y, self.joinable_cm)
        # Subnormal numbers are slow.
        return np.exp(-np.minimum(rate * least, 200)) * (1 + rate * (least - y))

    def in_space(
        self, t: FloatArray, chance: FloatArray, pairs: FloatArray, edges_cm: FloatArray, axes: int
    ) -> FloatArray:
        """C [row, step], from the `chance` to coalesce [distance, row, t], at all of the pair's
        distance, half of it, and none.

        The habitat has so many `axes`, and each row so many `pairs`.
        """
        # Once a sample's two lineages have coalesced, their segments are one call.
        lasting = (t > 0.5) * np.exp(-t * edges_cm[0] / 100)
        one = -np.expm1(-np.cumsum(chance[2, 0] * lasting)) * (1 - 1 / self.lineages)
        apart, nearer = chance[:2] * self._counted(t) * (1 - one) ** 2
        mixed = _MIXED_SD * self.departures.mixed * np.exp(-((_UNSEEN / t) ** 2))
        found = apart + mixed * (pairs @ apart / pairs.sum() - apart)
        return (found + self._clustered(t, apart, nearer, axes)) @ self._fading(t, edges_cm)

    def _clustered(
        self, t: FloatArray, apart: FloatArray, nearer: FloatArray, axes: int
    ) -> FloatArray:
        """What the segments' dependence adds to their weights [row, t] in C, to first order.

        The lineages of a segment have met, so each is near the other sample's other lineage, and
        near whatever recombination parts from itself. An older segment is therefore as likely
        beside it as at half the distance. docs/methods/ibd.md has the formula.
        """
        from scipy.special import gammaincc

        count, rate = len(t), self._pieces(t)[0] / 50
        # Each table is [younger, older]. A node's pairs with itself go to the next node.
        is_older = np.triu(np.ones((count, count)), 1) + np.eye(count, k=1) / 2
        can_join = gammaincc(3, rate * self.joinable_cm)  # the share of the lengths added
        ratio = np.minimum(t[:, None] / t, 1 - 1e-9)
        parted = (-np.log1p(-ratio) / ratio) ** (axes / 2)
        others = 2 * (self.lineages - 1)
        closer = others * (4 / (4 - ratio)) ** (axes / 2)
        bridged = 1 + rate * searched.mean_overshoot_cm(self.chance_runs)
        lengthen = is_older * 2 * rate[:, None] / (rate - rate[:, None] + np.eye(count)) * bridged
        found = np.zeros(apart.shape)
        # A quarter of the overlapping segments end at the same crossover as the younger one.
        for near, touch, overlap in (
            (nearer, parted - closer / 4, closer),
            (apart, others / 4, -1 - others),
        ):
            joined = lengthen * (touch + overlap)
            found += apart * ((can_join * near) @ joined.T)
            found -= near * ((can_join * apart) @ (joined + 2 * is_older * overlap))
        # The lineages can coalesce only once.
        return found / (self.lineages**2 + nearer.sum(axis=1, keepdims=True))

    def rates(
        self, covering: FloatArray, mean: FloatArray, edges_cm: FloatArray, genome: Genome
    ) -> FloatArray:
        """Calls [row, bin] of one pair, from C [row, step] and its `mean` over all the pairs."""
        from coalscope.ibd.calling import _renewal

        steps = covering.shape[1]
        lengths_cm = STEP_CM * np.arange(steps + 1)
        errors_per_cm = self.errors_per_cm + self.errors_sd_per_cm * self.departures.errors
        unbroken = np.exp(-errors_per_cm * lengths_cm)
        by_chance = np.pad(self._clear, (0, steps))[: steps + 1]
        held = mean * np.maximum(1 - lengths_cm[:-1] / self.piece_cm, 0) if self.piece_cm else 0
        near = min(steps, _JOINED_STEPS)
        clear = _renewal.clear_of_ends(
            (by_chance / unbroken)[: near + 1], (covering - held)[:, :near]
        )
        beyond = covering[:, near:] / (covering[:, near - 1, None] + 1e-100)
        clear = np.hstack([clear, clear[:, -1:] * beyond]) * unbroken
        clear += np.expm1(_FALSE_SD * self.departures.false) * by_chance
        called = _in_bins(clear, edges_cm - self._shift_cm, edges_cm, genome)
        called *= self._among_short(edges_cm)
        least = _in_bins(_LEAST_SHARE * covering, edges_cm - STEP_CM, edges_cm, genome)
        least = np.maximum(least, 0) + _ROUNDING * genome.lengths_cm.sum()
        return self.copies * (called + np.hypot(called, 2 * least)) / 2  # a smooth maximum


def _in_bins(
    clear: FloatArray, at_cm: FloatArray, edges_cm: FloatArray, genome: Genome
) -> FloatArray:
    """Runs [row, bin], from the chance V [row, step] that a length is clear of their ends.

    A stretch of length G with k ends has -(G - L) V'(L) + (k - 1) V(L) runs of length L or more, as
    in `theory.segments`. V is taken `at_cm`, for each of the edges.
    """
    count, ends, excess = genome.reaching(edges_cm)

    def at(table: FloatArray, steps: FloatArray) -> FloatArray:
        steps = np.minimum(steps, table.shape[1] - 1)
        below = np.clip(steps.astype(int), 0, table.shape[1] - 2)
        return table[:, below] + (steps - below) * (table[:, below + 1] - table[:, below])

    slopes = at(-np.diff(clear) / STEP_CM, at_cm / STEP_CM - 0.5)
    return -np.diff(100 * excess * slopes + (ends - count) * at(clear, at_cm / STEP_CM))
