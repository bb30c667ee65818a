"""The Poisson likelihood of segment counts by distance and length, and its uncertainty."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.ibd import theory
from coalscope.ibd.calling import Caller
from coalscope.ibd.geography import Geography
from coalscope.ibd.models import PowerLaw
from coalscope.inference import uncertainty
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Problem, Quadratic, Spread, linearise

_FEWEST_PLACES = 5
_FEWEST_CHROMOSOMES = 3
_MOST_CHROMOSOME_GROUPS = 40  # a draft genome's scaffolds are pooled into this many
_TINY = 1e-200  # keeps the logarithm finite for a segment that the model cannot explain


@dataclass(frozen=True, kw_only=True)
class Segments:
    """The data in the form that a fit needs, and all that does not depend on the parameters."""

    geography: Geography
    length_bin: IntArray
    chromosome: IntArray | None
    edges_cm: FloatArray
    chromosomes_cm: FloatArray
    ploidy: int
    caller: Caller

    @cached_property
    def t(self) -> FloatArray:
        return theory.log_grid(1e-4, 100 / (2 * self.caller.shortest_cm(self.edges_cm) / 100))

    def weights(self, edges_cm: FloatArray, chromosomes_cm: FloatArray) -> FloatArray:
        """[t, bin] to multiply by the chance of coalescing; a last row has the false positives."""
        true = theory.STEP * self.t[:, None] * self.caller.called(self.t, edges_cm, chromosomes_cm)
        false = chromosomes_cm.sum() * self.caller.false_positives(edges_cm)
        weights = self.ploidy**2 * np.vstack([true, false])
        return np.where(weights > 1e-100, weights, 0)  # subnormal products are slow

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.geography.distances_km), len(self.edges_cm) - 1

    @cached_property
    def cell(self) -> IntArray:
        """Each segment's index in the flattened table [distance group, length bin]."""
        return self.geography.group * self.shape[1] + self.length_bin

    @cached_property
    def tally(self) -> tuple[IntArray, IntArray, IntArray]:
        """The link, cell and count of each combination that occurs."""
        size = np.int64(np.prod(self.shape))
        keys, counts = np.unique(self.geography.link * size + self.cell, return_counts=True)
        return *np.divmod(keys, size), counts


@dataclass(frozen=True, kw_only=True)
class SharingProblem(Problem):
    """The likelihood over distance groups `first` and beyond."""

    data: Segments
    first: int
    weights: FloatArray
    pairs: FloatArray  # [group]
    counts: FloatArray  # [group, bin]

    @classmethod
    def of(cls, data: Segments) -> Self:
        weights = data.weights(data.edges_cm, data.chromosomes_cm)
        pairs, counts = _totals(data, np.ones(len(data.geography.links)))
        return cls(data=data, first=0, weights=weights, pairs=pairs, counts=counts)

    def beyond(self, first: int) -> Self:
        skip = first - self.first
        return replace(self, first=first, pairs=self.pairs[skip:], counts=self.counts[skip:])

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("godambe", "fisher", "jackknife", "bootstrap", "profile")

    @property
    def distances_km(self) -> FloatArray:
        return self.data.geography.distances_km[self.first :]

    def _history(self, values: Values) -> FloatArray:
        model = PowerLaw(**values)
        return np.log([model.variance_at(self.data.t), model.density_at(self.data.t)]).ravel()

    def _chance(self, history: FloatArray) -> FloatArray:
        """The chance of coalescing [group, t], and a column of ones for the false positives."""
        chance = np.ones((len(self.pairs), len(self.weights)))
        chance[:, :-1] = theory.coalescence(self.distances_km, *np.exp(history).reshape(2, -1))
        chance[chance < 1e-100] = 0
        return chance

    def rates(self, values: Values) -> FloatArray:
        """Expected segments [group, bin] for one pair of samples."""
        return self._chance(self._history(values)) @ self.weights + _TINY

    def _gradient(self, space: Space, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The rates, and the derivative [parameter, group, t] of the chance of coalescing."""
        history, jacobian = linearise(self._history, space, point)
        chance, times = self._chance(history), len(self.data.t)
        spread = np.outer(self.distances_km**2, 0.25 / np.exp(history[:times])) - 1
        slopes = chance[:, :-1] * (spread * jacobian[:, None, :times] - jacobian[:, None, times:])
        return chance @ self.weights + _TINY, slopes

    @cached_property
    def _seen(self) -> tuple[IntArray, FloatArray, float]:
        """The cells that hold segments, their counts, and the likelihood's constant."""
        from scipy.special import gammaln

        cells = np.flatnonzero(self.counts)
        counts = self.counts.ravel()[cells]
        pairs = self.pairs[cells // self.counts.shape[1]]
        return cells, counts, counts @ np.log(pairs) - gammaln(counts + 1).sum()

    def _log_likelihood(self, rates: FloatArray) -> float:
        cells, counts, constant = self._seen
        return float(counts @ np.log(rates.take(cells)) - (self.pairs @ rates).sum() + constant)

    def log_likelihood(self, values: Values) -> float:
        return self._log_likelihood(self.rates(values))

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        rates, slopes = self._gradient(space, point)
        slopes = (slopes @ self.weights[:-1]).reshape(len(point), rates.size)
        expected = (self.pairs[:, None] * rates).ravel()
        relative = slopes / rates.ravel()
        score = relative @ (self.counts.ravel() - expected)
        return Quadratic(self._log_likelihood(rates), score, (relative * expected) @ relative.T)

    def resamples(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Self]:
        """Links drawn with replacement, as in the paper's bootstrap over pairs of countries."""
        links = self._used_links()
        for _ in range(count):
            drawn = np.bincount(rng.choice(links, len(links)), None, len(self.data.geography.links))
            pairs, counts = _totals(self.data, drawn)
            yield replace(self, pairs=pairs[self.first :], counts=counts[self.first :])

    def _used_links(self) -> IntArray:
        geography = self.data.geography
        used = np.flatnonzero(geography.pairs[:, self.first :].any(axis=1))
        if (places := len(np.unique(geography.links[used]))) < _FEWEST_PLACES:
            raise uncertainty.TooFewUnits(
                f"the samples come from {places} places, and {_FEWEST_PLACES} are needed to "
                "measure how places differ.",
                "--intervals jackknife allows for linkage alone.",
            )
        return used

    def _by_cell(
        self, space: Space, point: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """A segment's score [parameter, cell], a pair's information [group, parameter, parameter],
        and the derivative of the chance of coalescing.
        """
        rates, slopes = self._gradient(space, point)
        relative = slopes @ self.weights[:-1] / rates
        information = np.einsum("igb,jgb->gij", relative * rates, relative)
        padded = np.pad(relative, ((0, 0), (self.first, 0), (0, 0)))
        return padded.reshape(len(point), -1), information, slopes

    def spread(self, method: str, space: Space, point: FloatArray) -> Spread:
        return (self._godambe if method == "godambe" else self._jackknife)(space, point)

    def unit_scores(self, space: Space, point: FloatArray) -> FloatArray:
        return self._by_link(space, point)[0]

    def _by_link(self, space: Space, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each link's score and information."""
        segment_scores, information, slopes = self._by_cell(space, point)
        link, cell, count = self.data.tally
        pairs = self.data.geography.pairs[:, self.first :]
        scores = np.array([np.bincount(link, count * s[cell], len(pairs)) for s in segment_scores])
        expected = slopes @ self.weights[:-1].sum(axis=1) @ pairs.T
        return (scores - expected).T, np.tensordot(pairs, information, 1)

    def _jackknife(self, space: Space, point: FloatArray) -> Spread:
        """Over chromosomes."""
        data = self.data
        if data.chromosome is None or len(data.chromosomes_cm) < _FEWEST_CHROMOSOMES:
            raise uncertainty.TooFewUnits(
                f"the jackknife needs segments that name {_FEWEST_CHROMOSOMES} chromosomes or more."
            )
        segment_scores, information, slopes = self._by_cell(space, point)
        unit_of = np.argsort(np.argsort(data.chromosomes_cm)) % _MOST_CHROMOSOME_GROUPS
        units = unit_of[data.chromosome]
        lengths = [data.chromosomes_cm[unit_of == unit] for unit in range(unit_of.max() + 1)]
        weights = np.hstack([data.weights(data.edges_cm[[0, -1]], cm)[:-1] for cm in lengths])
        scores = np.array([np.bincount(units, s[data.cell], len(lengths)) for s in segment_scores])
        errors = scores - self.pairs @ slopes @ weights
        kept = 1 - np.array([cm.sum() for cm in lengths]) / data.chromosomes_cm.sum()
        total = np.tensordot(self.pairs, information, 1)
        return uncertainty.jackknife(uncertainty.leave_out(errors.T, kept[:, None, None] * total))

    def _godambe(self, space: Space, point: FloatArray) -> Spread:
        """Allows for dependence among links that share a place, and along the genome."""
        geography, used = self.data.geography, self._used_links()
        scores, informations = (x[used] for x in self._by_link(space, point))
        total, links = informations.sum(axis=0), geography.links[used]
        touches = (np.unique(links)[:, None, None] == links).any(axis=2).astype(float)
        by_link = uncertainty.leave_out(scores, total - informations)
        by_place = touches @ scores, total - np.tensordot(touches, informations, 1)
        places = uncertainty.jackknife(uncertainty.leave_out(*by_place))
        # Leaving out each place leaves out a link between two places twice.
        between = by_link[links[:, 0] != links[:, 1]]
        candidates = [places.covariance - between.T @ between, by_link.T @ by_link]
        if (
            self.data.chromosome is not None
            and len(self.data.chromosomes_cm) >= _FEWEST_CHROMOSOMES
        ):
            candidates.append(self._jackknife(space, point).covariance)
        covariance = uncertainty.widest(total, candidates)
        if "density" in space.names:
            # Places near each other draw on the same ancestors, so a patch moves all their totals.
            d = space.names.index("density")
            levels = by_place[0][:, d] / by_place[1][:, d, d]
            covariance[d, d] += uncertainty.among_neighbours(
                levels, geography.centres[np.unique(links)]
            )
        return Spread(covariance, places.degrees_of_freedom)


def _totals(data: Segments, times: FloatArray | IntArray) -> tuple[FloatArray, FloatArray]:
    """Pairs [group] and segments [group, bin], with each link counted some number of `times`."""
    link, cell, count = data.tally
    counts = np.bincount(cell, count * times[link], int(np.prod(data.shape)))
    return times @ data.geography.pairs, counts.reshape(data.shape).astype(float)
