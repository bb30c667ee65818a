"""The Poisson likelihood of segment counts by distance and length, and its scores by unit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.ibd.fitting import places, residuals
from coalscope.ibd.fitting.geography import Geography
from coalscope.ibd.fitting.preparation import Segments
from coalscope.ibd.fitting.rates import Sharing, kernel
from coalscope.ibd.models import theory
from coalscope.ibd.models.habitats import Tabled
from coalscope.ibd.results.diagnosis import is_uneven
from coalscope.inference import uncertainty
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Problem, Quadratic, Residuals, Shifts, Spread, linearise

RESAMPLED = ("places", "segments")

_FEWEST_CHROMOSOMES = 3
_MOST_CHROMOSOME_GROUPS = 40  # a draft genome's scaffolds are pooled into this many
_PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True, kw_only=True)
class SharingProblem(Problem):
    """The likelihood over the rows that `sharing` predicts."""

    data: Segments
    sharing: Sharing
    resample: str
    pairs: FloatArray  # [row]
    counts: FloatArray  # [row, bin]
    # What is not known of the habitat's edges: standard deviations [doubt, row] of the log gain.
    doubts: Tabled | None = None
    # And of the caller: standard deviations [doubt, row, bin] of the log rates.
    caller_doubts: FloatArray | None = None

    def on(self, geography: Geography) -> Self:
        """The same problem, with the same rows, in another habitat."""
        data = replace(self.data, geography=geography)
        return replace(self, data=data, sharing=replace(self.sharing, geography=geography))

    def beyond(self, first: int) -> Self:
        skip, sharing = first - self.sharing.first, replace(self.sharing, first=first)
        return replace(self, sharing=sharing, pairs=self.pairs[skip:], counts=self.counts[skip:])

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("godambe", "fisher", "jackknife", "bootstrap", "profile")

    def ages(self, values: Values) -> dict[str, float]:
        """Percentiles of the age of the fitted segments, in generations."""
        _, (t, _, by_bin), chance, _ = self.sharing.at(values)
        weights = ((self.pairs @ chance) * by_bin.sum(axis=1))[:-1]
        if (samples := self.data.geography.ages) is not None:
            t = (t + samples.means[self.sharing.first :, None]).ravel()
            weights = (self.pairs[:, None] * chance * by_bin.sum(axis=1))[:, :-1].ravel()
            t, weights = np.sort(t), weights[np.argsort(t)]
        found = theory.age_quantiles(t, weights, np.divide(_PERCENTILES, 100))
        return dict(zip(map(str, _PERCENTILES), found.tolist()))

    def distance_holding(self, share: float) -> float:
        """Just past the distance within which `share` of the segments lie."""
        within = np.cumsum(self.counts.sum(axis=1))
        return self.sharing.distances_km[np.searchsorted(within, share * within[-1])] * (1 + 1e-9)

    @cached_property
    def _seen(self) -> tuple[IntArray, FloatArray, float]:
        """The cells that hold segments, their counts, and the likelihood's constant."""
        from scipy.special import gammaln

        cells = np.flatnonzero(self.counts)
        counts = self.counts.ravel()[cells]
        pairs = self.pairs[cells // self.counts.shape[1]]
        return cells, counts, counts @ np.log(pairs) - gammaln(counts + 1).sum()

    def log_likelihood(self, values: Values) -> float:
        (cells, counts, constant), rates = self._seen, self.sharing.at(values).rates
        return float(counts @ np.log(rates.take(cells)) - (self.pairs @ rates).sum() + constant)

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        height = self.log_likelihood(values := space.values(point))
        expected = (self.pairs[:, None] * self.sharing.at(values).rates).ravel()
        slopes = self.sharing.log_slopes(space, point).reshape(-1, len(expected))
        return Quadratic(
            height,
            slopes @ (self.counts.ravel() - expected),
            np.vecdot((slopes * expected)[:, None], slopes),  # a matrix product is slower
        )

    def resamples(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Self]:
        """Links, or segments, drawn anew, as in the paper's two bootstraps."""
        if self.resample == "segments":
            yield from (replace(self, counts=1.0 * rng.poisson(self.counts)) for _ in range(count))
            return
        used, links, first = self.used_links, self.data.geography.links, self.sharing.first
        places.check_enough(links[used])
        for _ in range(count):
            drawn = np.bincount(rng.choice(used, len(used)), None, len(links))
            pairs, counts = self.data.totals(drawn)
            yield replace(self, pairs=pairs[first:], counts=counts[first:])

    @cached_property
    def used_links(self) -> IntArray:
        return np.flatnonzero(self.data.geography.pairs[:, self.sharing.first :].any(axis=1))

    def _sums(
        self, tables: FloatArray, unit: IntArray, cell: IntArray, count: Any, units: int
    ) -> FloatArray:
        """Each unit's sums [unit, table] of tables [row, bin], over the cells of its segments."""
        skipped = np.zeros(self.sharing.first * self.counts.shape[1])
        sums = [np.bincount(unit, count * np.append(skipped, x)[cell], units) for x in tables]
        return np.reshape(sums, (-1, units)).T.astype(float)

    def log_slopes(self, space: Space, point: FloatArray, changes: Tabled) -> FloatArray:
        """Of the rates [parameter and then change, row, bin], with `changes` in the log gains."""
        values = space.values(point)
        further = self._added(values, changes) / self.sharing.at(values).rates
        return np.concatenate([self.sharing.log_slopes(space, point), further])

    def among_chromosomes(self, table: FloatArray) -> float:
        """The variance of the sum of a table [row, bin] over the segments; 0 if it is unknown."""
        if self.data.chromosome is None:
            return 0.0
        unit, tables = self.data.chromosome, np.array([np.ones(table.shape), table])
        counts, sums = self._sums(tables, unit, self.data.cell, 1, unit.max() + 1).T
        if np.count_nonzero(counts) < _FEWEST_CHROMOSOMES:
            return 0.0
        shares = counts / counts.sum()
        return float(((sums - shares * sums.sum()) ** 2).sum() / (1 - shares @ shares))

    def by_link(
        self, space: Space, point: FloatArray, slopes: FloatArray | None = None
    ) -> places.ByLink:
        """`slopes` are those of the log rates; by default, in the free parameters."""
        geography, used = self.data.geography, self.used_links
        rates = self.sharing.at(space.values(point)).rates
        slopes = self.sharing.log_slopes(space, point) if slopes is None else slopes
        tables = np.concatenate([[np.ones(rates.shape)], slopes])
        observed = self._sums(tables, *self.data.tally, len(geography.links))[used]
        by_row = (tables * rates).transpose(1, 0, 2) @ tables.transpose(1, 2, 0)
        products = np.tensordot(geography.pairs[used, self.sharing.first :], by_row, 1)
        return places.ByLink(
            places=geography.links[used],
            observed=observed[:, 0],
            expected=products[:, 0, 0],
            scores=observed[:, 1:] - products[:, 0, 1:],
            informations=products[:, 1:, 1:],
        )

    def unit_scores(self, space: Space, point: FloatArray) -> FloatArray:
        return self.by_link(space, point).scores

    def unit_heights(self, values: Values) -> FloatArray:
        geography, used, rates = self.data.geography, self.used_links, self.sharing.at(values).rates
        logs = np.log(np.maximum(rates, 1e-300))[None]
        seen = self._sums(logs, *self.data.tally, len(geography.links))[used, 0]
        return seen - geography.pairs[used, self.sharing.first :] @ rates.sum(axis=1)

    def shifts(self, space: Space, point: FloatArray) -> Shifts:
        """The shifts in the estimates from leaving out each chromosome."""
        data, lengths = self.data, self.sharing.lengths
        present, owner = np.unique(data.owners, return_inverse=True)
        if data.chromosome is None or len(present) < _FEWEST_CHROMOSOMES:
            raise uncertainty.TooFewUnits(
                f"the jackknife needs segments that name {_FEWEST_CHROMOSOMES} chromosomes or more."
            )
        ranks = np.argsort(np.argsort(np.bincount(owner, data.genome.lengths_cm)))
        unit_of, span = ranks % _MOST_CHROMOSOME_GROUPS, data.edges_cm[[0, -1]]
        parts = [
            replace(lengths, edges_cm=span, genome=data.genome.where(unit_of[owner] == unit))
            for unit in range(unit_of.max() + 1)
        ]

        def expected(values: Values) -> FloatArray:
            history, whole, chance, rates = self.sharing.at(values)
            pairs = self.pairs * rates.sum(axis=1) / (chance @ whole.by_bin.sum(axis=1) + 1e-200)
            return pairs @ chance @ np.hstack([kernel(x, history.breaks).by_bin for x in parts])

        units = unit_of[np.minimum(present.searchsorted(data.chromosome), len(present) - 1)]
        observed = self._sums(
            self.sharing.log_slopes(space, point), units, data.cell, 1, len(parts)
        )
        totals, slopes = linearise(expected, space, point)
        kept = np.multiply.outer(
            1 - totals / totals.sum(), self.quadratic(space, point).information
        )
        return Shifts(uncertainty.leave_out(observed - slopes.T, kept))

    def score_spread(self, space: Space, point: FloatArray) -> Spread:
        """The score's covariance, allowing for places, chromosomes and unknown edges."""
        links = self.by_link(space, point)
        places.check_enough(links.places)
        try:
            along_genome = [uncertainty.jackknife(self.shifts(space, point)).covariance]
        except uncertainty.TooFewUnits:
            along_genome = []
        # Scaling density at all times scales the true segments, and leaves the false ones.
        _, weights, _, rates = self.sharing.at(space.values(point))
        true = self.pairs[:, None] * (rates - weights.by_bin[-1] * self.sharing.factors)
        of_scaling = np.tensordot(self.sharing.log_slopes(space, point), true)
        centres, p_value = self.data.geography.centres, self.uneven_p_value(space, point)
        cuts = links.without_cuts(centres) if is_uneven(p_value) else []
        spread = links.score_spread(centres, of_scaling, along_genome + cuts)
        covariance = spread.covariance + self.from_caller(space, point)
        if self.doubts is not None:
            pulls = self.pulls(space, point, self.doubts)
            covariance += pulls.T @ pulls
        return spread._replace(covariance=covariance)

    def from_caller(self, space: Space, point: FloatArray) -> FloatArray:
        """The score's covariance from not knowing the caller's errors exactly."""
        if self.caller_doubts is None:
            return np.zeros((len(point), len(point)))
        sharing, values = self.sharing, space.values(point)
        added = self.pairs[:, None] * sharing.at(values).rates * self.caller_doubts
        pulls = np.tensordot(added, sharing.log_slopes(space, point), ((1, 2), (1, 2)))
        return pulls.T @ pulls

    def pulls(self, space: Space, point: FloatArray, changes: Tabled) -> FloatArray:
        """How the score [change, parameter] would move with `changes` in the rows' log gains."""
        history, weights, chance, _ = (sharing := self.sharing).at(space.values(point))
        slopes = sharing.log_slopes(space, point) * (self.pairs[:, None] * sharing.factors)
        # The changes are many and the parameters few, so the bins and the ages are summed first.
        by_age = slopes @ weights.by_bin[:-1].T * chance[:, :-1]
        variance = sharing.variance(history, weights.times)
        return -changes.rows(slice(sharing.first, None)).summed(variance, by_age)

    def _added(self, values: Values, changes: Tabled) -> FloatArray:
        """What small `changes` in the rows' log gains add to the rates [change, row, bin]."""
        sharing = self.sharing
        history, weights, chance, _ = sharing.at(values)
        logs = changes.at(sharing.variance(history, weights.times))[:, sharing.first :]
        return (logs * chance[:, :-1]) @ weights.by_bin[:-1] * sharing.factors

    def residuals(self, space: Space, point: FloatArray) -> list[Residuals]:
        return [*self._tables(space, point).values()]

    def uneven_p_value(self, space: Space, point: FloatArray) -> float | None:
        """The chance of such differences among pairs of places, were the landscape even."""
        return residuals.uneven_p_value(self._tables(space, point))

    def _tables(self, space: Space, point: FloatArray) -> dict[str, Residuals]:
        if (key := (space, point.tobytes())) not in self._known_tables:
            rates = self.sharing.at(space.values(point)).rates
            slopes = rates * self.sharing.log_slopes(space, point)
            doubts: FloatArray = slopes[:0]
            if self.doubts and self.data.geography.gains:
                doubts = self._added(space.values(point), self.doubts)
            tables = residuals.of_fit(self.data, self.sharing.first, rates, slopes, doubts)
            self._known_tables[key] = tables
        return self._known_tables[key]

    @cached_property
    def _known_tables(self) -> dict[tuple[Space, bytes], dict[str, Residuals]]:
        """A cache, since the test of fit, the diagnosis and the intervals use the same tables."""
        return {}
