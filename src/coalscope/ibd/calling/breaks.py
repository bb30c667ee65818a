"""How a caller breaks segments into pieces, measured from the gaps between them. Lengths are in cM.

Two kinds of event fall at random along a true segment. A cut, such as a switch of phase, always
ends a call. A flaw, such as a wrong genotype, is bridged, but a stretch between two events is lost
unless it is `clean_cm` long. Renewal theory then gives the pieces of length L, for each cM of
genome, where recombination ends segments at the rate r:

    k (a + w (1 - exp(-a m)))^2 exp(-a L),    a = r + b

Here m is `clean_cm`, w solves w = flaws exp(-w m), k = exp(-w m) / (1 + w m), and pieces break at
the rate b = cuts + flaws - w. The formula is the limit for L well over m.

True segments of a pair lie closer together than chance too, since lineages that recombination
parts are still neighbours and may soon meet again. That happens at the rate of recombination, which
is half as high for segments twice as long, whereas a caller breaks all segments alike. So the gaps
are counted between calls over the shortest length, and again between calls over twice that.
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
# Both are from true segments, down to a neighbourhood size of 12 (verification/ibd_callers.py).
_MOST_NATURAL = 0.1  # the rate at which they follow each other, times the shortest length
_FEWEST_PER_CM = 0.01  # fewer breaks cannot be told from that, and move sigma by under 2%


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
        g, events = _STEP_CM * (np.arange(room_cm.shape[-1]) + 0.5), cuts + flaws
        # A flaw borders a gap only if another event is near it, on the side of the gap.
        alone = np.exp(-events * m) * (g > m)
        both_alone = np.exp(-events * np.minimum(g, 2 * m)) * (g > m)
        borders = events**2 - 2 * events * flaws * alone + flaws**2 * both_alone
        fine = borders * np.exp(self.per_cm * g) * room_cm * _STEP_CM
        fine[..., 0] += cuts * room_cm[..., 0]
        return self._scale * fine.reshape(*fine.shape[:-1], len(_GAPS_CM) - 1, -1).sum(axis=-1)


class Pieces(NamedTuple):
    pair: IntArray  # one number for each pair of samples
    chromosome: IntArray
    start_cm: FloatArray
    length_cm: FloatArray


class _Gaps(NamedTuple):
    """Sums for each stretch of the genome."""

    seen: FloatArray  # [stretch, class of gap]
    by_chance: FloatArray  # [stretch, class of gap]
    room_cm: FloatArray  # [stretch, step]
    natural: FloatArray  # [stretch, touching or near, class of gap], at a rate of 1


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
    every = len(ends) // _MOST_SEGMENTS + 1  # a large sample is thinned by pairs
    rows = np.flatnonzero((ends[:, 0] + ends[:, 1]) % every == 0)
    rows = rows[(length_cm[rows] >= shortest_cm) & (chromosome[rows] >= 0)]
    if not len(rows) or np.isnan(start_cm[rows]).any():
        return None
    pair = np.sort(ends[rows]) @ np.array([np.int64(ends.max()) + 1, 1])
    pieces = Pieces(pair, chromosome[rows], start_cm[rows].astype(float), length_cm[rows])
    gaps = _count_gaps(pieces, shortest_cm)
    excess, room_cm = (gaps.seen - gaps.by_chance).sum(), gaps.room_cm.sum(axis=0)
    if excess <= max(4 * np.sqrt(gaps.seen.sum()), _FEWEST_PER_CM * room_cm[0]) or not room_cm[-1]:
        return None
    both = _Gaps._make(np.stack(x, axis=1) for x in zip(gaps, _count_gaps(pieces, 2 * shortest_cm)))
    whole = _Gaps._make(x.sum(axis=0) for x in both)
    fits = [_fit(Breaks(0.01, 0.2, x), whole) for x in _CLEAN_CM.tolist()]
    best = max(fits, key=lambda x: x[1])[0]
    if best.per_cm < _FEWEST_PER_CM:
        return None
    without = [_Gaps._make(x - y[i] for x, y in zip(whole, both)) for i in range(_STRETCHES)]
    others = tuple(_fit(best, x)[0] for x in without)
    error = np.sqrt(_STRETCHES - 1) * np.std([x.per_cm for x in others])
    return replace(best, jackknife=others) if best.per_cm > _FEWEST_PER_CM + 2 * error else None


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
    order = order[length_cm[order] >= shortest_cm]
    starts, length_cm, stretch, pair = along[order], length_cm[order], stretch[order], pair[order]
    overlap = min(-_GAPS_CM[0], shortest_cm / 2)
    edges = np.maximum(_GAPS_CM, -overlap)
    following = np.diff([starts.searchsorted(starts + length_cm + x) for x in edges], axis=0)
    seen = np.array([np.bincount(stretch, x, _STRETCHES) for x in following]).T

    # Kin share much. How often two of a pair's calls meet by chance shows in different stretches.
    counts = np.bincount(pair * _STRETCHES + stretch, None, (pair.max(initial=0) + 1) * _STRETCHES)
    counts = counts.reshape(-1, _STRETCHES)
    elsewhere = (counts * (counts.sum(axis=1, keepdims=True) - counts)).sum(axis=0)
    per_cm = elsewhere / (reached.sum() * (1 - 1 / _STRETCHES))

    spans = 2 * shortest_cm + np.arange(_STEP_CM / 2, _GAPS_CM[-1], _STEP_CM)
    room_cm = np.array([_excess(length_cm[stretch == i], spans) for i in range(_STRETCHES)])
    near = -np.diff(np.exp(-np.maximum(edges, 0) / shortest_cm))
    natural = np.multiply.outer(room_cm[:, 0] / shortest_cm, [edges[:-1] < 0, near])
    return _Gaps(seen.astype(float), np.outer(per_cm, np.diff(edges)), room_cm, natural)


def _excess(values: FloatArray, limits: FloatArray) -> FloatArray:
    """The total by which values exceed each limit."""
    rising = np.sort(values)
    over = len(rising) - rising.searchsorted(limits)
    return np.cumulative_sum(rising[::-1], include_initial=True)[over] - over * limits


def _fit(start: Breaks, gaps: _Gaps) -> tuple[Breaks, float]:
    """The likeliest rates of cuts and flaws for this `clean_cm`, and their log-likelihood.

    The first axis of `gaps` is the shortest length, and not the stretch.
    """
    from scipy.optimize import least_squares
    from scipy.special import kl_div

    def deviations(rates: FloatArray) -> FloatArray:
        due = Breaks(rates[0], rates[1], start.clean_cm).gaps(gaps.room_cm)
        due += gaps.by_chance + rates[2:] @ gaps.natural + 1e-3
        return (np.sign(gaps.seen - due) * np.sqrt(np.abs(kl_div(gaps.seen, due)))).ravel()

    first = [start.cuts_per_cm + 1e-3, start.flaws_per_cm + 1e-3, *[_MOST_NATURAL / 4] * 2]
    highest = [np.inf, np.inf, _MOST_NATURAL, _MOST_NATURAL]
    found = least_squares(deviations, first, bounds=(0, highest), ftol=1e-5)
    return Breaks(float(found.x[0]), float(found.x[1]), start.clean_cm), -found.cost
