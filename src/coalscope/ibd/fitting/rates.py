"""Segments expected for one pair of samples, in each row of distance and bin of length."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.ibd.calling.error_model import Caller
from coalscope.ibd.calling.runs import Runs
from coalscope.ibd.fitting.geography import Geography
from coalscope.ibd.models import sample_ages, theory
from coalscope.ibd.models.histories import History, PowerLaw
from coalscope.ibd.models.theory import Genome
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Infeasible, linearise

_FLOOR = 1e-9  # calls per cM of genome
_TINY = 1e-200  # keeps the logarithm finite for a segment that the model cannot explain


class Kernel(NamedTuple):
    """The integral over a segment's age: its nodes, and the segments that each would leave."""

    times: FloatArray
    widths: FloatArray
    by_bin: FloatArray  # [time, bin]; a last row has the false positives


@dataclass(frozen=True, eq=False)
class Lengths:
    """The part of the expectation that knows nothing of space: recombination and the caller."""

    edges_cm: FloatArray
    genome: Genome
    ploidy: float
    caller: Caller | None
    youngest: float  # the age, in generations, at which the integral begins
    inbreeding: float = 0.0  # Wright's F, from selfing
    panel: float = 1.0  # the width, in log age, of each five nodes of the integral
    summed: int = 0  # the first generations, which are summed one by one in place of the integral

    def reach_km(self, sigma: float) -> float:
        """The distance over which the sharing of the shortest segments falls by a factor of e."""
        return sigma / float(np.sqrt(2 * self.edges_cm[0] * (1 - self.inbreeding) / 100))


@lru_cache(maxsize=128)
def kernel(lengths: Lengths, breaks: tuple[float, ...]) -> Kernel:
    """The integral over age. It is cached, since it changes only with a history's breaks."""
    edges, genome, caller = lengths.edges_cm, lengths.genome, lengths.caller
    shortest_cm, f = caller.shortest_true_cm if caller else edges[0], lengths.inbreeding
    first = lengths.summed + 0.5 if lengths.summed else lengths.youngest
    t, widths = theory.ages(first, 5000 / shortest_cm / (1 - f), breaks, lengths.panel, 5)
    whole = np.arange(1.0, lengths.summed + 1)
    t, widths = np.append(whole, t), np.append(whole**0, widths)
    segments = (caller.called if caller else theory.segments)((1 - f) * t, edges, genome)
    by_bin = np.zeros((len(t) + 1, len(edges) - 1))
    by_bin[:-1] = (1 + f) * widths[:, None] * segments
    if caller:
        by_bin[-1] = genome.lengths_cm.sum() * caller.false_positives(edges)
    by_bin[by_bin < 1e-100] = 0  # subnormal numbers are slow
    pairs = caller.copies * caller.lineages**2 if isinstance(caller, Runs) else lengths.ploidy**2
    return Kernel(t, widths, pairs * by_bin)


@lru_cache(maxsize=1)  # so that its kernel is cached too
def _exact(lengths: Lengths) -> Lengths:
    return replace(lengths, caller=None)


class Prediction(NamedTuple):
    history: History
    kernel: Kernel
    chance: FloatArray  # as `Sharing.chance` gives it
    rates: FloatArray  # [row, bin]


@dataclass(frozen=True, eq=False)
class Sharing:
    """A model's rates, over the geography's rows from `first` on."""

    geography: Geography
    lengths: Lengths
    history: Callable[..., History]
    first: int = 0
    # Calls [row, bin] over those of segments taken alone, for all the rows. Joining depends on
    # ancestors older than any model speaks of, so it is found once, under the power law.
    joined: FloatArray | None = None
    # The share [row, bin] of meetings that are the two lineages' first. It is found once too.
    first_meetings: FloatArray | None = None

    @property
    def distances_km(self) -> FloatArray:
        return self.geography.distances_km[self.first :]

    def stretched_squares(self, history: History) -> FloatArray:
        """Each row's squared distance, on axes along which dispersal is alike."""
        if self.geography.sectors == 1:
            return self.distances_km**2
        directions = self.geography.directions[self.first :]
        return self.distances_km**2 * theory.stretch(history, directions)

    def chance(self, history: History, weights: Kernel, apart: float = 1.0) -> FloatArray:
        """Of coalescing, [row, time]; a last column of ones is for false positives.

        It is for lineages that begin so many times as far `apart` as the samples.
        """
        geography, rows, t = self.geography, slice(self.first, None), weights.times
        if geography.ages is None:
            variance, density = history.variance_at(t), history.density_at(t)
        else:
            found = geography.ages.history(history, t, weights.widths, self.lengths.youngest)
            variance, density = (x[rows] for x in found)
        squares = apart**2 * self.stretched_squares(history)
        chance = np.ones((len(squares), len(t) + 1))
        chance[:, :-1] = theory.coalescence(squares, variance, density, geography.dimensions)
        if geography.gains:
            chance[:, :-1] *= np.exp(geography.gains.rows(rows).at(self.variance(history, t)))
        chance[chance < 1e-100] = 0
        return chance

    def variance(self, history: History, t: FloatArray) -> FloatArray:
        """Of a lineage's position, for a pair of typical ages."""
        if (ages := self.geography.ages) is None:
            return history.variance_at(t)
        return sample_ages.variance(history, np.median(ages.ages, axis=0)[None], t)[0]

    def at(self, values: Values) -> Prediction:
        return _prediction(self, tuple(values.items()))

    def called_by(self, caller: Caller, values: Values) -> FloatArray:
        """The rates [row, bin] of all the rows under another caller, whose calls may join."""
        rows, lengths = replace(self, first=0, joined=None), self.lengths
        if not isinstance(caller, Runs):
            return replace(rows, lengths=replace(lengths, caller=caller)).at(values).rates
        history, pairs = self.history(**values), self.geography.pairs.sum(axis=0)
        weights, f = kernel(lengths, history.breaks), lengths.inbreeding
        chances = np.array([rows.chance(history, weights, x)[:, :-1] for x in (1, 0.5, 0)])
        # With selfing, lineages coalesce faster, and fewer crossovers end a segment.
        t, chances = (1 - f) * weights.times, (1 + f) * weights.widths * chances
        covering = caller.in_space(t, chances, pairs, lengths.edges_cm, self.geography.dimensions)
        mean = pairs @ covering / pairs.sum()
        rates = caller.rates(covering, mean, lengths.edges_cm, lengths.genome)
        return rates if self.first_meetings is None else rates * self.first_meetings

    def meeting_once(self, values: Values) -> "Sharing":
        """The model without the meetings that would follow an earlier one, at these values.

        Diffusion lets two lineages part after they meet, and meet again. Lineages that have
        coalesced cannot, so those later meetings leave no segment. A call takes the share of a true
        segment of its length.
        """
        geography, lengths = self.geography, self.lengths
        rows = Sharing(geography, _exact(lengths) if lengths.caller else lengths, self.history)
        history, (t, widths, by_bin), chance, rates = rows.at(values)
        variance, pairs = history.variance_at(t), geography.pairs.sum(axis=0)
        # Of meeting again after each time, at a density of 1. It takes at least a generation.
        again = theory.coalescence(np.zeros(1), variance, t**0, geography.dimensions)[0]
        again *= -np.expm1(-t) * widths * (1 + lengths.inbreeding)
        if geography.gains:
            gains = np.exp(geography.gains.at(variance))
            again *= np.average(gains, axis=0, weights=pairs * rates.sum(axis=1)).clip(1)
        # The sum of two times goes to the nearest node.
        node = np.sqrt(t[1:] * t[:-1]).searchsorted(t[:, None] + t)
        later = np.zeros(node.shape)
        np.add.at(later, (np.arange(len(t))[:, None], node), again)
        # Any model may use the result, so it rests on the density at a typical age, not its trend.
        by_age = pairs @ chance[:, :-1] * by_bin[:-1].sum(axis=1)
        age = np.exp(np.average(np.log(t), weights=by_age + _TINY))
        age += np.average(geography.ages.means, weights=pairs) if geography.ages else 0
        later *= widths[:, None] / widths / history.density_at(np.array([age]))
        repeated = chance[:, :-1] @ (later @ by_bin[:-1])
        return replace(self, first_meetings=rates / (rates + repeated))

    def joining(self, values: Values) -> "Sharing":
        """The model with calls that join as they would at these values, if the caller joins any."""
        if not isinstance(caller := self.lengths.caller, Runs):
            return self
        alone = replace(self, first=0, joined=None).at(values).rates
        floor = _FLOOR * self.lengths.genome.lengths_cm.sum()  # where both are rounding errors
        return replace(self, joined=(self.called_by(caller, values) + floor) / (alone + floor))

    @cached_property
    def factors(self) -> FloatArray | float:
        """`joined` times `first_meetings`, for the rows from `first` on."""
        known = [x[self.first :] for x in (self.joined, self.first_meetings) if x is not None]
        return math.prod(known, start=1.0)

    def log_slopes(self, space: Space, point: FloatArray) -> FloatArray:
        """The derivatives [parameter, row, bin] of the rates' logarithms."""
        return _log_slopes(self, space, tuple(point.tolist()))


# A search asks for the slopes where it has just tried the rates, and the intervals ask again.
@lru_cache(maxsize=5)
def _prediction(sharing: Sharing, values: tuple[tuple[str, float], ...]) -> Prediction:
    try:
        history = sharing.history(**dict(values))
        weights = kernel(sharing.lengths, history.breaks)
        chance = sharing.chance(history, weights)
    except InputError as error:
        raise Infeasible(str(error).splitlines()[0]) from error
    return Prediction(history, weights, chance, chance @ weights.by_bin * sharing.factors + _TINY)


@lru_cache(maxsize=1)
def _log_slopes(sharing: Sharing, space: Space, point: tuple[float, ...]) -> FloatArray:
    values = space.values(np.array(point))
    history, (t, _, by_bin), chance, rates = sharing.at(values)
    geography = sharing.geography
    is_plain = geography.sectors == 1 and geography.ages is None
    if not (sharing.history is PowerLaw and is_plain and not history.breaks):
        slopes = linearise(lambda x: sharing.at(x).rates.ravel(), space, np.array(point))[1]
        return slopes.reshape(-1, *rates.shape) / rates
    # Every fit begins with a power law, so the slopes of its log chance are worth writing out.
    variance = history.variance_at(t)
    widening = theory.widening(sharing.distances_km**2, variance, geography.dimensions)
    if geography.gains:
        widening += geography.gains.rows(slice(sharing.first, None)).slopes_at(variance)
    by_value = {
        "sigma": widening * (2 / history.sigma),
        "density": -1 / values["density"],
        "beta": np.log(t),
    }
    slopes = np.empty((len(point), *rates.shape))
    for name, scale, slope in zip(space.names, space.slopes(values), slopes):
        np.matmul(chance[:, :-1] * (scale * by_value[name]), by_bin[:-1], out=slope)
    return np.multiply(slopes, sharing.factors / rates, out=slopes)
