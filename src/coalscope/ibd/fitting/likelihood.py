"""The Poisson likelihood of segment counts by distance and length, and its uncertainty."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.ibd.calling.error_model import Caller
from coalscope.ibd.fitting.preparation import Segments
from coalscope.ibd.models import theory
from coalscope.ibd.models.catalogue import Family
from coalscope.ibd.models.histories import History, PowerLaw
from coalscope.ibd.models.theory import Genome
from coalscope.inference import uncertainty
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Infeasible, Problem, Quadratic, Shifts, Spread, linearise

T = TypeVar("T")

RESAMPLED = ("places", "segments")

_FEWEST_PLACES = 5
_FEWEST_CHROMOSOMES = 3
_MOST_CHROMOSOME_GROUPS = 40  # a draft genome's scaffolds are pooled into this many
_MOST_RECENT = 5
_PERCENTILES = (5, 25, 50, 75, 95)
_TINY = 1e-200  # keeps the logarithm finite for a segment that the model cannot explain


class _Recent(dict[Hashable, Any]):
    """The last few things computed. The search and the diagnosis often ask again."""

    def recall(self, key: Hashable, compute: Callable[[], T]) -> T:
        found = self.pop(key, None)
        self[key] = found = compute() if found is None else found
        for old in list(self)[:-_MOST_RECENT]:
            self.pop(old, None)
        return found


@dataclass(frozen=True)
class Lengths:
    """The part of the expectation that knows nothing of space: recombination and the caller."""

    data: Segments
    caller: Caller | None
    youngest: float  # the age, in generations, at which the integral begins
    _recent: _Recent = field(default_factory=_Recent, init=False)

    def nodes(self, breaks: tuple[float, ...]) -> tuple[FloatArray, FloatArray]:
        shortest = self.caller.shortest_true_cm if self.caller else self.data.edges_cm[0]
        return self._recent.recall(
            ("t", breaks), lambda: theory.ages(self.youngest, 5000 / shortest, breaks, 1.0, 5)
        )

    def by_bin(self, breaks: tuple[float, ...]) -> FloatArray:
        """[t, bin], to multiply by the chance of coalescing. A last row has the false positives."""
        return self._recent.recall(
            ("bin", breaks), lambda: self._weights(breaks, self.data.edges_cm, self.data.genome)
        )

    def by_part(self, breaks: tuple[float, ...], parts: list[Genome]) -> FloatArray:
        """The same [t, part of the genome], summed over bins."""
        span = self.data.edges_cm[[0, -1]]
        return self._recent.recall(
            ("part", breaks), lambda: np.hstack([self._weights(breaks, span, x) for x in parts])
        )

    def _weights(
        self, breaks: tuple[float, ...], edges_cm: FloatArray, genome: Genome
    ) -> FloatArray:
        t, widths = self.nodes(breaks)
        weights = np.zeros((len(t) + 1, len(edges_cm) - 1))
        weights[:-1] = widths[:, None] * (self.caller.called if self.caller else theory.segments)(
            t, edges_cm, genome
        )
        if self.caller:
            weights[-1] = genome.lengths_cm.sum() * self.caller.false_positives(edges_cm)
        return self.data.ploidy**2 * np.where(weights > 1e-100, weights, 0)  # subnormals are slow


class ByLink(NamedTuple):
    """Each link that has pairs."""

    places: IntArray  # [link, 2]
    observed: FloatArray
    expected: FloatArray
    scores: FloatArray  # [link, parameter]
    informations: FloatArray

    def without_each_place(self) -> tuple[FloatArray, FloatArray]:
        """What each place adds to the score, and the information that is left without it."""
        touches = (np.unique(self.places)[:, None, None] == self.places).any(axis=2).astype(float)
        return touches @ self.scores, np.tensordot(1 - touches, self.informations, 1)


@dataclass(frozen=True, kw_only=True)
class SharingProblem(Problem):
    """The likelihood over rows `first` and beyond."""

    lengths: Lengths
    family: Family
    resample: str
    first: int = 0
    pairs: FloatArray  # [row]
    counts: FloatArray  # [row, bin]
    _recent: _Recent = field(default_factory=_Recent, init=False)

    @classmethod
    def of(
        cls,
        data: Segments,
        caller: Caller | None,
        family: Family,
        resample: str,
        *,
        over_sigma: bool = False,
    ) -> Self:
        """Pairs `over_sigma` apart do not meet within 0.015 generations, which saves work."""
        pairs, counts = data.totals(np.ones(len(data.geography.links)))
        return cls(
            lengths=Lengths(data, caller, 0.015 if over_sigma else 1e-4),
            family=family,
            resample=resample,
            pairs=pairs,
            counts=counts,
        )

    def beyond(self, first: int) -> Self:
        skip = first - self.first
        return replace(self, first=first, pairs=self.pairs[skip:], counts=self.counts[skip:])

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("godambe", "fisher", "jackknife", "bootstrap", "profile")

    @property
    def data(self) -> Segments:
        return self.lengths.data

    @property
    def distances_km(self) -> FloatArray:
        return self.data.geography.distances_km[self.first :]

    def chance(self, values: Values) -> tuple[History, FloatArray]:
        """The chance of coalescing [row, t], and a column of ones for the false positives."""
        try:
            history = self.family.history(values)
            t = self.lengths.nodes(history.breaks)[0]
            variance, density = history.variance_at(t), history.density_at(t)
        except InputError as error:
            raise Infeasible(str(error).splitlines()[0]) from error
        geography, squares = self.data.geography, self.distances_km**2
        if geography.sectors > 1:
            squares = squares * theory.stretch(history, geography.directions[self.first :])
        chance = np.ones((len(squares), len(t) + 1))
        chance[:, :-1] = theory.coalescence(squares, variance, density)
        if geography.images:
            mirrored, counts = geography.images
            chance[:, :-1] += counts[self.first :] @ (
                theory.coalescence(mirrored, variance, density) + 1e-150
            )
        chance[chance < 1e-100] = 0
        return history, chance

    def _sharing(self, values: Values) -> tuple[History, FloatArray, FloatArray]:
        """`chance`, and the rates that follow."""

        def compute() -> tuple[History, FloatArray, FloatArray]:
            history, chance = self.chance(values)
            return history, chance, chance @ self.lengths.by_bin(history.breaks) + _TINY

        return self._recent.recall(("rates", *values.items()), compute)

    def rates(self, values: Values) -> FloatArray:
        """Expected segments [row, bin] for one pair of samples."""
        return self._sharing(values)[2]

    def ages(self, values: Values) -> dict[str, float]:
        """Percentiles of the age of the fitted segments, in generations."""
        history, chance, _ = self._sharing(values)
        weights = ((self.pairs @ chance) * self.lengths.by_bin(history.breaks).sum(axis=1))[:-1]
        below = (np.cumsum(weights) - weights / 2) / weights.sum()
        logs = np.interp(_PERCENTILES, 100 * below, np.log(self.lengths.nodes(history.breaks)[0]))
        return dict(zip(map(str, _PERCENTILES), np.exp(logs).tolist()))

    def distance_holding(self, share: float) -> float:
        """Just past the distance within which `share` of the segments lie."""
        within = np.cumsum(self.counts.sum(axis=1))
        return self.distances_km[np.searchsorted(within, share * within[-1])] * (1 + 1e-9)

    def _relative_slopes(self, space: Space, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The rates [cell], and the derivatives [parameter, cell] of their logarithms."""
        values, geography = space.values(point), self.data.geography

        def compute() -> tuple[FloatArray, FloatArray]:
            history, chance, rates = self._sharing(values)
            is_plain = geography.sectors == 1 and not geography.images and not history.breaks
            if is_plain and isinstance(history, PowerLaw):
                slopes = self._power_law_slopes(history, chance, rates, space.names)
            else:
                slopes = linearise(lambda x: self.rates(x).ravel(), space, point)[1]
            slopes /= rates.ravel()
            return rates.ravel(), slopes

        return self._recent.recall(("slopes", *values.items(), *space.names), compute)

    def _power_law_slopes(
        self, history: PowerLaw, chance: FloatArray, rates: FloatArray, names: list[str]
    ) -> FloatArray:
        """By log sigma, log density and beta. Every fit begins with this model."""
        t, weights = self.lengths.nodes(())[0], self.lengths.by_bin(())
        chance, slopes = chance[:, :-1], np.empty((len(names), *rates.shape))
        for name, slope in zip(names, slopes):
            if name == "density":
                np.subtract(weights[-1] + _TINY, rates, out=slope)
            elif name == "beta":
                np.matmul(chance * np.log(t), weights[:-1], out=slope)
            else:
                spread = self.distances_km[:, None] ** 2 * (0.5 / history.sigma**2 / t)
                np.matmul(chance * (spread - 2), weights[:-1], out=slope)
        return slopes.reshape(len(names), rates.size)

    @cached_property
    def _seen(self) -> tuple[IntArray, FloatArray, float]:
        """The cells that hold segments, their counts, and the likelihood's constant."""
        from scipy.special import gammaln

        cells = np.flatnonzero(self.counts)
        counts = self.counts.ravel()[cells]
        pairs = self.pairs[cells // self.counts.shape[1]]
        return cells, counts, counts @ np.log(pairs) - gammaln(counts + 1).sum()

    def log_likelihood(self, values: Values) -> float:
        def compute() -> float:
            (cells, counts, constant), rates = self._seen, self.rates(values)
            return float(counts @ np.log(rates.take(cells)) - (self.pairs @ rates).sum() + constant)

        return self._recent.recall(("likelihood", *values.items()), compute)

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        rates, relative = self._relative_slopes(space, point)
        expected = (self.pairs[:, None] * rates.reshape(self.counts.shape)).ravel()
        return Quadratic(
            self.log_likelihood(space.values(point)),
            relative @ (self.counts.ravel() - expected),
            np.vecdot((relative * expected)[:, None], relative),  # a matrix product is slower
        )

    def resamples(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Self]:
        """Links, or segments, drawn anew, as in the paper's two bootstraps."""
        if self.resample == "segments":
            yield from (replace(self, counts=1.0 * rng.poisson(self.counts)) for _ in range(count))
            return
        links = self._used_links(_FEWEST_PLACES)
        for _ in range(count):
            drawn = np.bincount(rng.choice(links, len(links)), None, len(self.data.geography.links))
            pairs, counts = self.data.totals(drawn)
            yield replace(self, pairs=pairs[self.first :], counts=counts[self.first :])

    def _used_links(self, fewest_places: int) -> IntArray:
        geography = self.data.geography
        used = np.flatnonzero(geography.pairs[:, self.first :].any(axis=1))
        if (places := len(np.unique(geography.links[used]))) < fewest_places:
            raise uncertainty.TooFewUnits(
                f"{fewest_places} places are needed to measure how places differ, "
                f"and the samples come from {places}.",
                "--intervals jackknife allows for linkage alone.",
            )
        return used

    def _observed_scores(
        self, relative: FloatArray, unit: IntArray, cell: IntArray, count: Any, units: int
    ) -> FloatArray:
        """Each unit's sum [unit, parameter] of `relative` over its segments."""
        skipped = np.zeros(self.first * self.counts.shape[1])
        sums = [np.bincount(unit, count * np.append(skipped, x)[cell], units) for x in relative]
        return np.reshape(sums, (-1, units)).T.astype(float)

    def by_link(self, space: Space, point: FloatArray) -> ByLink:
        key = ("links", *space.values(point).items(), *space.names)
        return self._recent.recall(key, lambda: self._by_link(space, point))

    def _by_link(self, space: Space, point: FloatArray) -> ByLink:
        rates, relative = self._relative_slopes(space, point)
        used, pairs = self._used_links(0), self.data.geography.pairs[:, self.first :]
        with_total = np.vstack([np.ones(len(rates)), relative])
        observed = self._observed_scores(with_total, *self.data.tally, len(pairs))[used]
        table = with_total.reshape(-1, *self.counts.shape).transpose(1, 0, 2)
        products = np.tensordot(
            pairs[used], table * rates.reshape(len(table), 1, -1) @ table.transpose(0, 2, 1), 1
        )
        scores = observed[:, 1:] - products[:, 0, 1:]
        return ByLink(
            self.data.geography.links[used],
            observed[:, 0],
            products[:, 0, 0],
            scores,
            products[:, 1:, 1:],
        )

    def unit_scores(self, space: Space, point: FloatArray) -> FloatArray:
        return self.by_link(space, point).scores

    def shifts(self, space: Space, point: FloatArray) -> Shifts:
        """Over chromosomes."""
        data = self.data
        present, owner = np.unique(data.owners, return_inverse=True)
        if data.chromosome is None or len(present) < _FEWEST_CHROMOSOMES:
            raise uncertainty.TooFewUnits(
                f"the jackknife needs segments that name {_FEWEST_CHROMOSOMES} chromosomes or more."
            )
        unit_of = (
            np.argsort(np.argsort(np.bincount(owner, data.genome.lengths_cm)))
            % _MOST_CHROMOSOME_GROUPS
        )
        parts = [
            Genome._make(x[unit_of[owner] == unit] for x in data.genome)
            for unit in range(unit_of.max() + 1)
        ]

        def expected(values: Values) -> FloatArray:
            history, chance = self.chance(values)
            return self.pairs @ chance @ self.lengths.by_part(history.breaks, parts)

        relative = self._relative_slopes(space, point)[1]
        units = unit_of[np.minimum(present.searchsorted(data.chromosome), len(present) - 1)]
        totals, slopes = linearise(expected, space, point)
        scores = self._observed_scores(relative, units, data.cell, 1, len(parts)) - slopes.T
        information = self.quadratic(space, point).information
        kept = 1 - totals / totals.sum()
        return Shifts(uncertainty.leave_out(scores, kept[:, None, None] * information))

    def score_spread(self, space: Space, point: FloatArray) -> Spread:
        """Allows for dependence among links that share a place, and along the genome."""
        self._used_links(_FEWEST_PLACES)
        links = self.by_link(space, point)
        total, by_place = links.informations.sum(axis=0), links.without_each_place()
        if not by_place[1].any(axis=(1, 2)).all():
            remedy = "Check its coordinates."
            raise uncertainty.TooFewUnits("one place is in every pair that is fitted.", remedy)
        shifts = uncertainty.leave_out(links.scores, total - links.informations)
        places = uncertainty.jackknife(Shifts(uncertainty.leave_out(*by_place)))
        # Leaving out each place leaves out a link between two places twice.
        between = shifts[links.places[:, 0] != links.places[:, 1]]
        candidates = [places.covariance - between.T @ between, shifts.T @ shifts]
        with contextlib.suppress(uncertainty.TooFewUnits):
            candidates.append(uncertainty.jackknife(self.shifts(space, point)).covariance)
        covariance = uncertainty.widest(total, candidates)
        # Places near each other draw on the same ancestors, so a patch moves all their totals.
        level = np.array([name.startswith("density") for name in space.names], float)
        if level.any():
            levels = by_place[0] @ level / (by_place[1] @ level @ level)
            centres = self.data.geography.centres[np.unique(links.places)]
            covariance += uncertainty.among_neighbours(levels, centres) * np.outer(level, level)
        return Spread(total @ covariance @ total, places.degrees_of_freedom)
