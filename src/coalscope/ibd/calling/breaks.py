"""How a caller breaks segments into pieces, measured from the gaps between them. Lengths are in cM.

Two kinds of event fall at random along a true segment. A cut, such as a switch of phase, always
ends a call. A flaw, such as a wrong genotype, is bridged, but a stretch between two events is lost
unless it is `clean_cm` long. Renewal theory then gives the pieces of length L, for each cM of
genome, where recombination ends segments at the rate r:

    k (a + w (1 - exp(-a m)))^2 exp(-a L),    a = r + b

Here m is `clean_cm`, w solves w = flaws exp(-w m), k = exp(-w m) / (1 + w m), and pieces break at
the rate b = cuts + flaws - w. The formula is the limit for L well over m.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray

# The first class of gaps is for cuts, where calls may overlap a little.
_GAPS_CM = np.array([-1, *np.arange(0.25, 4.01, 0.25)])
_STEP_CM = 0.05
_CLEAN_CM = np.arange(0.5, 3.01, 0.25)
_STRETCHES = 10  # of the genome, for the jackknife and for the gaps that chance makes
_MOST_SEGMENTS = 200_000
# Lineages that recombination parts are still neighbours, and may soon meet again. In true segments
# that looks like up to this many breaks per cM (verification/ibd_callers.py).
NATURAL_PER_CM = 0.015


@dataclass(frozen=True)
class Breaks:
    cuts_per_cm: float
    flaws_per_cm: float
    clean_cm: float
    # The same, measured without each stretch of the genome.
    jackknife: tuple["Breaks", ...] = ()

    @cached_property
    def _bridged(self) -> float:
        from scipy.special import lambertw

        return float(lambertw(self.flaws_per_cm * self.clean_cm).real) / (self.clean_cm or 1)

    @property
    def _scale(self) -> float:
        return float(np.exp(-(x := self._bridged * self.clean_cm)) / (1 + x))

    @property
    def per_cm(self) -> float:
        """The rate at which a piece ends inside a true segment."""
        return self.cuts_per_cm + self.flaws_per_cm - self._bridged

    def as_older(self, t: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Pieces of age t are like whole segments of a greater age, times a share. Both."""
        rate = t / 50 + self.per_cm
        ends = 1 - self._bridged * np.expm1(-rate * self.clean_cm) / rate
        return 50 * rate, self._scale * ends**2

    def pieces(self, true_cm: FloatArray, edges_cm: FloatArray) -> FloatArray:
        """The pieces expected in each narrow bin of length, from segments of these lengths."""
        b, m, middles = self.per_cm, self.clean_cm, (edges_cm[1:] + edges_cm[:-1]) / 2
        start, later = b + self._bridged, self._bridged * np.exp(-b * m)
        parts = np.zeros(len(middles))
        for i, length in enumerate(middles):
            spare = true_cm[true_cm > length] - length
            at_an_end = 2 * (start - later * (spare > m))
            inside = [start**2, -2 * start * later, later**2] @ np.maximum(
                spare - m * np.arange(3)[:, None], 0
            )
            parts[i] = np.exp(-b * length) * (at_an_end + inside).sum()
        whole = np.histogram(true_cm, edges_cm, weights=np.exp(-b * true_cm))[0]
        return self._scale * (whole + parts * np.diff(edges_cm))

    def gaps(self, room_cm: FloatArray) -> FloatArray:
        """Pairs of pieces of one true segment, both longer than T, in each class of gap.

        `room_cm` is the total by which all calls exceed 2 T + g, at fine steps of the gap g. It
        holds all that depends on the segments' ages, so no model of the population is needed.
        """
        cuts, flaws, m = self.cuts_per_cm, self.flaws_per_cm, self.clean_cm
        g, events = _STEP_CM * (np.arange(len(room_cm)) + 0.5), cuts + flaws
        # A flaw borders a gap only if another event is near it, on the side of the gap.
        alone = np.exp(-events * m) * (g > m)
        both_alone = np.exp(-events * np.minimum(g, 2 * m)) * (g > m)
        borders = events**2 - 2 * events * flaws * alone + flaws**2 * both_alone
        fine = borders * np.exp(self.per_cm * g) * room_cm * _STEP_CM
        fine[0] += cuts * room_cm[0]
        return self._scale * fine.reshape(len(_GAPS_CM) - 1, -1).sum(axis=1)


class Pieces(NamedTuple):
    """Calls, on a line that holds the chromosomes end to end."""

    pair: IntArray  # one number for each pair of samples
    chromosome: IntArray
    start_cm: FloatArray
    length_cm: FloatArray


class _Gaps(NamedTuple):
    """Sums for each stretch of the genome."""

    seen: FloatArray  # [stretch, class of gap]
    by_chance: FloatArray  # [stretch, class of gap]
    room_cm: FloatArray  # [stretch, step]


def measure(
    ends: IntArray,
    chromosome: IntArray,
    start_cm: FloatArray,
    length_cm: FloatArray,
    shortest_cm: float,
) -> Breaks | None:
    """The breaks in these calls, which are complete from `shortest_cm` on.

    None if they are no more than chance or true segments would show, or if calls lack positions.
    """
    found = apparent(ends, chromosome, start_cm, length_cm, shortest_cm)
    return found if found and found.per_cm > NATURAL_PER_CM else None


def apparent(
    ends: IntArray,
    chromosome: IntArray,
    start_cm: FloatArray,
    length_cm: FloatArray,
    shortest_cm: float,
    least_per_cm: float = NATURAL_PER_CM / 2,
) -> Breaks | None:
    """Like `measure`, for all breaks over about `least_per_cm` that chance does not explain."""
    every = len(ends) // _MOST_SEGMENTS + 1  # a large sample is thinned by pairs
    rows = np.flatnonzero((ends[:, 0] + ends[:, 1]) % every == 0)
    rows = rows[(length_cm[rows] >= shortest_cm) & (chromosome[rows] >= 0)]
    if len(rows) < _STRETCHES or np.isnan(start_cm[rows]).any():
        return None
    pair = np.sort(ends[rows]) @ np.array([np.int64(ends.max()) + 1, 1])
    pieces = Pieces(pair, chromosome[rows], start_cm[rows].astype(float), length_cm[rows])
    gaps = _count_gaps(pieces, shortest_cm)
    seen, by_chance, room_cm = totals = [x.sum(axis=0) for x in gaps]
    excess = (seen - by_chance).sum()
    if excess <= max(4 * np.sqrt(seen.sum()), least_per_cm * room_cm[0]) or not room_cm[-1]:
        return None
    first = Breaks(0.01, 0.2, 1)
    best = max((_fit(replace(first, clean_cm=x), *totals) for x in _CLEAN_CM), key=lambda x: x[1])
    without = [[total - x[i] for total, x in zip(totals, gaps)] for i in range(_STRETCHES)]
    return replace(best[0], jackknife=tuple(_fit(best[0], *x)[0] for x in without))


def _count_gaps(pieces: Pieces, shortest_cm: float) -> _Gaps:
    pair, chromosome, start_cm, length_cm = pieces
    # Chromosomes lie apart on the line, and so do pairs, so that no gap leads out of either.
    reached = np.zeros(chromosome.max() + 1)
    np.maximum.at(reached, chromosome, start_cm + length_cm)
    along = start_cm + np.cumulative_sum(reached + 10, include_initial=True)[chromosome]
    bounds = np.quantile(along, np.arange(1, _STRETCHES) / _STRETCHES)
    stretch, pair = bounds.searchsorted(along), np.unique(pair, return_inverse=True)[1]
    along += pair * (reached + 10).sum()
    order = np.unique(along, return_index=True)[1]  # a homozygous sample's two copies are one
    starts, stretch, pair, length_cm = (x[order] for x in (along, stretch, pair, length_cm))
    overlap = min(-_GAPS_CM[0], shortest_cm / 2)
    edges = np.maximum(_GAPS_CM, -overlap)
    following = np.diff([starts.searchsorted(starts + length_cm + x) for x in edges], axis=0)
    seen = np.array([np.bincount(stretch, x, _STRETCHES) for x in following]).T

    # Kin share much. How often two of a pair's calls meet by chance shows in different stretches.
    counts = np.bincount(pair * _STRETCHES + stretch, None, (pair.max() + 1) * _STRETCHES)
    counts = counts.reshape(-1, _STRETCHES)
    elsewhere = (counts * (counts.sum(axis=1, keepdims=True) - counts)).sum(axis=0)
    per_cm = elsewhere / (reached.sum() * (1 - 1 / _STRETCHES))

    spans = 2 * shortest_cm + np.arange(_STEP_CM / 2, _GAPS_CM[-1], _STEP_CM)
    room_cm = [_excess(np.sort(length_cm[stretch == i]), spans) for i in range(_STRETCHES)]
    return _Gaps(seen, np.outer(per_cm, np.diff(edges)), np.array(room_cm))


def _excess(rising: FloatArray, limits: FloatArray) -> FloatArray:
    """The total by which values exceed each limit."""
    over = len(rising) - rising.searchsorted(limits)
    return np.cumulative_sum(rising[::-1], include_initial=True)[over] - over * limits


def _fit(
    start: Breaks, seen: FloatArray, by_chance: FloatArray, room_cm: FloatArray
) -> tuple[Breaks, float]:
    """The likeliest rates of cuts and flaws for this `clean_cm`, and their log-likelihood."""
    from scipy.optimize import least_squares
    from scipy.special import kl_div

    def deviations(rates: FloatArray) -> FloatArray:
        due = Breaks(*rates, start.clean_cm).gaps(room_cm) + by_chance + 1e-3
        return np.sign(seen - due) * np.sqrt(np.abs(kl_div(seen, due)))

    found = least_squares(deviations, [start.cuts_per_cm, start.flaws_per_cm], bounds=(0, 5))
    return Breaks(*found.x.tolist(), float(start.clean_cm)), -2 * found.cost
