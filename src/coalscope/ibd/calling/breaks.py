"""How a caller breaks segments into pieces, measured from the gaps between them. Lengths are in cM.

Two kinds of event fall at random along a true segment. A cut, such as a switch of phase, always
ends a call. A flaw, such as a wrong genotype, is bridged, but a stretch between two events is lost
unless it is `clean_cm` long. Renewal theory then gives the pieces of length L, for each cM of
genome, where recombination ends segments at the rate r:

    k (a + w (1 - exp(-a m)))^2 exp(-a L),    a = r + b

Here m is `clean_cm`, w solves w = flaws exp(-w m), k = exp(-w m) / (1 + w m), and pieces break at
the rate b = cuts + flaws - w. The formula is the limit for long pieces, and `among_short`
corrects it.

True segments of a pair lie closer together than chance too, since lineages that recombination
parts are still neighbours and may soon meet again. That happens at the rate of recombination, which
is half as high for segments twice as long, whereas a caller breaks all segments alike. So the gaps
are counted between calls over the shortest length, and again between calls over twice that.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Literal, NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray

Joining = Literal["none", "touching", "overlapping"]

# The first class of gaps is for cuts, where calls may overlap a little.
_GAPS_CM = np.array([-1, *np.arange(0.25, 4.01, 0.25)])
_MERGED_CM, _CLOSED = 0.6, 3  # the widest gap that is usually merged, and the classes up to it
_STEP_CM = 0.05
_CLEAN_CM = np.arange(0.5, 3.01, 0.25)
_STRETCHES = 10  # of the genome, for the jackknife and for the gaps that chance makes
_MOST_SEGMENTS = 200_000
_SEED_CM = 2.0  # a call needs one stretch this long without a flaw: hap-ibd's default
_UNLINKED_CM = 50
_KIN = 0.03  # pairs who share more of the genome than this are not used
# In true segments over T cM, of 13 simulated designs with neighbourhood sizes from 12 to 150, one
# touched the next at a rate of a / T per cM, and lay near it (1 + b T) times as often as by chance.
# These are the usual a and b, and the standard deviations of their logarithms.
_NATURAL, _NATURAL_SPREAD = np.array([0.05, 0.4]), np.array([0.7, 0.35])
_NOISE = 1.5  # of the counts of gaps, over Poisson's, since one flaw breaks many pairs' segments
_FEWEST_OVERLAPS = 10  # that chance would make; with fewer, true segments could pass for calls
_OVERLAPPING, _TOUCHING = 0.3, 0.05  # over that number; calls that show fewer were joined
_TOUCHING_CM, _NEAR_CM = 2e-4, 0.02
_FEWEST_PER_CM = 0.01  # fewer breaks cannot be told from that, and move sigma by under 2%


@dataclass(frozen=True)
class Breaks:
    cuts_per_cm: float
    flaws_per_cm: float
    clean_cm: float
    closed_cm: float = 0.0  # narrower gaps were merged away
    # Independent standard errors of the two rates together.
    doubts: tuple[tuple[float, float], ...] = ()

    def moved(self, by: FloatArray) -> "Breaks":
        """The rates, moved by these numbers of standard errors along each of the `doubts`."""
        rates = np.array([self.cuts_per_cm, self.flaws_per_cm]) + by @ np.array(self.doubts)
        cuts, flaws = rates.clip(0).tolist()
        return replace(self, cuts_per_cm=cuts, flaws_per_cm=flaws)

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
        gaps = self.flaws_per_cm - self._bridged
        closed = self._scale * self.flaws_per_cm**2 * min(self.closed_cm, self.clean_cm)
        return self.cuts_per_cm + max(gaps - closed, 0)

    def as_older(self, t: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Pieces of age t are distributed as a share of the whole segments of a greater age.

        Returns that age and that share.
        """
        rate = t / 50 + self.per_cm
        ends = 1 - self._bridged * np.expm1(-rate * self.clean_cm) / rate
        return 50 * rate, self._scale * ends**2

    def among_short(self, length_cm: FloatArray) -> FloatArray:
        """The exact number of pieces of these lengths, over the limit for long ones.

        A piece is a run of stretches, each over `clean_cm`, that are not all too short for a seed.
        """
        if self._bridged * self.clean_cm < 1e-6:
            return np.ones(length_cm.shape)
        runs = _runs_of_stretches(self.clean_cm, self._bridged)
        return np.interp(length_cm, _STEP_CM * np.arange(len(runs)), runs, right=1)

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
        return self._scale * self.among_short(middles) * (whole + parts * np.diff(edges_cm))

    def gaps(self, room_cm: FloatArray, shortest_cm: FloatArray, natural: FloatArray) -> FloatArray:
        """Pairs of pieces of one true segment, both over T = `shortest_cm`, in each class of gap.

        `room_cm` is the total by which all calls exceed 2 T + g, at fine steps of the gap g. It
        holds all that depends on the segments' ages, so no model of the population is needed.
        True segments that touch look like more cuts, at the rate `natural`. Rows are for each T.
        """
        cuts, flaws, m = self.cuts_per_cm + natural[:, None], self.flaws_per_cm, self.clean_cm
        g, events = _STEP_CM * (np.arange(room_cm.shape[-1]) + 0.5), cuts + flaws
        # A flaw borders a gap only if another event is near it, on the side of the gap.
        alone = np.exp(-events * m) * (g > m)
        both_alone = np.exp(-events * np.minimum(g, 2 * m)) * (g > m)
        borders = events**2 - 2 * events * flaws * alone + flaws**2 * both_alone
        fine = borders * np.exp((self.per_cm + natural[:, None]) * g) * room_cm * _STEP_CM
        fine[:, :1] += cuts * room_cm[:, :1]
        # Each piece's length beyond T is about exponential, and young segments hold most of them.
        beyond = -np.log(np.arange(0.025, 1, 0.05))[:, None] / (self.per_cm + 1 / shortest_cm)
        fine *= self.among_short(shortest_cm + beyond).mean(axis=0)[:, None] ** 2
        return self._scale * fine.reshape(len(fine), len(_GAPS_CM) - 1, -1).sum(axis=-1)


@lru_cache(maxsize=8)  # a fit of the gaps changes the flaws in few of its steps
def _runs_of_stretches(m: float, w: float) -> FloatArray:
    from scipy.linalg import solve_triangular, toeplitz

    last = int(12 / _STEP_CM)  # by which the limit holds
    ends = _STEP_CM * (np.arange(last + 1) + 0.5)
    # The density of one stretch is weighted so that the runs' density tends to a constant.
    runs = np.zeros(last + 1)
    for sign, longest in ((1, np.inf), (-1, max(m, _SEED_CM))):
        one = -np.diff(np.exp(w * (m - np.clip(np.append(0, ends), m, longest))))
        renewal = toeplitz(np.append(1 - one[0], -one[1:]))
        runs += sign * solve_triangular(renewal, one, lower=True, check_finite=False)
    return runs * (m + 1 / w) / _STEP_CM


class Line(NamedTuple):
    """Calls in order on one line, where each pair of samples has a genome of its own."""

    starts_cm: FloatArray
    length_cm: FloatArray
    stretch: IntArray  # of the genome
    # The pair's calls that are not linked to this one lie in rows [0] to [1], and [2] to [3].
    unlinked: IntArray
    unlinked_cm: FloatArray  # the genome that those lie in

    def elsewhere(self, values: FloatArray) -> FloatArray:
        """For each call, the total over the unlinked ones, per cM of genome."""
        sums = np.cumulative_sum(values, include_initial=True)[self.unlinked]
        return (sums[1] - sums[0] + sums[3] - sums[2]) / self.unlinked_cm


class _Gaps(NamedTuple):
    """Sums for each stretch of the genome."""

    seen: FloatArray  # [stretch, class of gap]
    by_chance: FloatArray  # [stretch, class of gap]
    room_cm: FloatArray  # [stretch, step]


def in_line(
    ends: IntArray,
    chromosome: IntArray,
    start_cm: FloatArray,
    length_cm: FloatArray,
    shortest_cm: float,
) -> Line | None:
    """The calls, which are complete from `shortest_cm` on. None if they lack positions."""
    every = len(ends) // _MOST_SEGMENTS + 1  # a large sample is thinned by pairs
    rows = np.flatnonzero((ends[:, 0] + ends[:, 1]) % every == 0)
    rows = rows[(length_cm[rows] >= shortest_cm) & (chromosome[rows] >= 0)]
    if not len(rows) or np.isnan(start_cm[rows]).any():
        return None
    pair = np.sort(ends[rows]) @ np.array([np.int64(ends.max()) + 1, 1])
    return _laid_out(pair, chromosome[rows], start_cm[rows].astype(float), length_cm[rows])


def measure(line: Line, shortest_cm: float, is_joined: bool = False) -> Breaks | None:
    """Estimate the rates of breaks; None if chance and true segments explain the gaps.

    A caller that joins segments also closes the narrowest gaps.
    """
    gaps, first = _count_gaps(line, shortest_cm), _CLOSED if is_joined else 0
    fit = partial(_fit, shortest_cm=np.array([1, 2]) * shortest_cm, first=first)
    excess, room_cm = (gaps.seen - gaps.by_chance)[:, first:].sum(), gaps.room_cm.sum(axis=0)
    if excess <= max(4 * np.sqrt(gaps.seen.sum()), _FEWEST_PER_CM * room_cm[0]) or not room_cm[0]:
        return None
    both = _Gaps._make(np.stack(x, axis=1) for x in zip(gaps, _count_gaps(line, 2 * shortest_cm)))
    whole = _Gaps._make(x.sum(axis=0) for x in both)
    if fit(Breaks(0.01, 0.05, 2), whole)[0].per_cm < 0.75 * _FEWEST_PER_CM:
        return None  # no other `clean_cm` would make much more of so few
    fits = [fit(Breaks(0.01, 0.2, x), whole) for x in _CLEAN_CM.tolist()]
    best = max(fits, key=lambda x: x[1])[0]
    without = [_Gaps._make(x - y[i] for x, y in zip(whole, both)) for i in range(_STRETCHES)]
    others = tuple(fit(best, x)[0] for x in without)
    error = np.sqrt(_STRETCHES - 1) * np.std([x.per_cm for x in others])
    if best.per_cm <= _FEWEST_PER_CM + 2 * error:
        return None
    rates = np.array([(x.cuts_per_cm, x.flaws_per_cm) for x in others])
    _, sizes, directions = np.linalg.svd(rates - rates.mean(axis=0), full_matrices=False)
    errors = np.sqrt(1 - 1 / _STRETCHES) * sizes[:, None] * directions
    return replace(best, doubts=tuple((a, b) for a, b in errors.tolist()))


def joining(line: Line) -> Joining:
    """Which segments the caller has joined, to judge by the neighbours that its calls lack.

    True segments of two haplotypes often touch, where the ancestor changes, and no caller can see
    that. Segments of two diploids also overlap, since three more pairs of haplotypes can share.
    """
    used, ends = _not_kin(line), line.starts_cm + line.length_cm
    due = 0.75 * line.elsewhere(np.ones(len(ends)))[used] @ line.length_cm[used]
    offsets = np.array([-_NEAR_CM, -_TOUCHING_CM, _TOUCHING_CM, _NEAR_CM])[:, None]
    later = line.starts_cm.searchsorted(ends[used] + offsets) - np.flatnonzero(used) - 1
    begun = later.sum(axis=1)  # the later calls that begin before each offset from a call's end
    before, touches, after = np.diff(begun)  # pieces at a switch of phase touch only roughly
    if due < _FEWEST_OVERLAPS or touches > max(_TOUCHING * due, before + after):
        return "none"
    return "overlapping" if begun[1] < _OVERLAPPING * due else "touching"


def _not_kin(line: Line) -> BoolArray:
    """Mark the calls that are not between close kin.

    Close kin share through one path, which cannot overlap itself. They are recognised by their
    unlinked calls, so that leaving them out does not select for breaks.
    """
    shared = line.elsewhere(line.length_cm)
    return shared <= max(_KIN, float(np.median(shared)))


def _laid_out(
    pair: IntArray, chromosome: IntArray, start_cm: FloatArray, length_cm: FloatArray
) -> Line:
    lengths = np.zeros(chromosome.max() + 1)
    np.maximum.at(lengths, chromosome, start_cm + length_cm)
    offsets = np.cumulative_sum(lengths + 2 * _UNLINKED_CM, include_initial=True)
    along = start_cm + offsets[chromosome] + _UNLINKED_CM
    stretch = np.quantile(along, np.arange(1, _STRETCHES) / _STRETCHES).searchsorted(along)
    origin = np.unique(pair, return_inverse=True)[1] * offsets[-1]
    # A homozygous sample's two copies of a call are one.
    order = np.unique(origin + along + 1j * length_cm, return_index=True)[1]
    starts = (origin + along)[order]
    bounds = (
        origin[order],
        starts - _UNLINKED_CM,
        starts + _UNLINKED_CM,
        origin[order] + offsets[-1],
    )
    linked = np.minimum([start_cm, lengths[chromosome] - start_cm], _UNLINKED_CM).sum(axis=0)
    unlinked_cm = np.maximum(lengths.sum() - linked[order], 1)
    return Line(starts, length_cm[order], stretch[order], starts.searchsorted(bounds), unlinked_cm)


def _count_gaps(line: Line, shortest_cm: float) -> _Gaps:
    """Count the gaps between a pair's calls, and the number expected by chance."""
    used = (is_long := line.length_cm >= shortest_cm) & _not_kin(line)
    starts, length_cm, stretch = line.starts_cm[is_long], line.length_cm[used], line.stretch[used]
    edges = np.maximum(_GAPS_CM, -shortest_cm / 2)
    stops = line.starts_cm[used] + length_cm
    following = np.diff(starts.searchsorted(stops + edges[:, None]), axis=0)
    # One flaw breaks every segment of the pair that crosses it, but each goes on only once.
    seen = np.array([np.bincount(stretch, x > 0, _STRETCHES) for x in following]).T
    per_cm = np.bincount(stretch, line.elsewhere(1.0 * is_long)[used], _STRETCHES)

    spans = 2 * shortest_cm + np.arange(_STEP_CM / 2, _GAPS_CM[-1], _STEP_CM)
    room_cm = np.array([_excess(length_cm[stretch == i], spans) for i in range(_STRETCHES)])
    return _Gaps(seen.astype(float), np.outer(per_cm, np.diff(edges)), room_cm)


def _excess(values: FloatArray, limits: FloatArray) -> FloatArray:
    """The total by which values exceed each limit."""
    rising = np.sort(values)
    over = len(rising) - rising.searchsorted(limits)
    return np.cumulative_sum(rising[::-1], include_initial=True)[over] - over * limits


def _fit(start: Breaks, gaps: _Gaps, shortest_cm: FloatArray, first: int) -> tuple[Breaks, float]:
    """The likeliest rates of cuts and flaws for this `clean_cm`, and their log-likelihood.

    The first axis of `gaps` is the shortest length, and not the stretch. The classes of gap
    before the `first` are not used.
    """
    from scipy.optimize import least_squares
    from scipy.special import kl_div

    near = gaps.by_chance * np.outer(shortest_cm, np.diff(_GAPS_CM).min() / np.diff(_GAPS_CM))

    def breaks_at(x: FloatArray) -> Breaks:
        return Breaks(0.0 if first else float(x[0]), float(x[1]), start.clean_cm)

    def deviations(x: FloatArray) -> FloatArray:
        touching, linked = _NATURAL * np.exp(x[2:] * _NATURAL_SPREAD)
        # Long pieces come from younger segments, which recombination ends less often.
        share = 1 / (1 + (breaks := breaks_at(x)).per_cm * shortest_cm)
        due = breaks.gaps(gaps.room_cm, shortest_cm, share * touching / shortest_cm)
        due += gaps.by_chance + linked * share[:, None] * near + 1e-3
        signed = np.sign(gaps.seen - due) * np.sqrt(2 * np.abs(kl_div(gaps.seen, due)))
        return np.append(signed[:, first:] / _NOISE, x[2:])

    rates = [start.cuts_per_cm + 1e-3, start.flaws_per_cm + 1e-3, 0, 0]
    bounds = [0, 0, -5, -5], [3, 3, 5, 5]
    found = least_squares(deviations, rates, bounds=bounds, x_scale=[0.01, 0.05, 1, 1], ftol=1e-4)
    return replace(breaks_at(found.x), closed_cm=_MERGED_CM if first else 0.0), -found.cost
