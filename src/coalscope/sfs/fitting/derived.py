"""What follows from a fit: theta, and with a clock, times and the population's size."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Values
from coalscope.inference.results import Estimate
from coalscope.inference.simulated.profiles import TAILS, Quantities
from coalscope.sfs.fitting.likelihood import FixedS
from coalscope.sfs.models import moran
from coalscope.sfs.models.scaling import CHANGES, Clock

_REPLICATES = 400


class RealTime(Quantities):
    """Each quantity depends on the parameters, and on how long the genealogies happened to be."""

    def __init__(self, problem: FixedS, values: Values, clock: Clock) -> None:
        self._problem, self._clock, self._family = problem, clock, problem.family
        # Over all the bases searched, with those that lack calls or an ancestral allele:
        self._sites = problem.spectrum.sites / problem.spectrum.callable_share
        length = float(problem.classes.observe(problem.lengths(values)).sum())
        model = self._family.at(values)
        height = moran.height_of(moran.exact(model, problem.spectrum.sample_size))
        found = clock.read(model, 2 * self._sites / length, height) if length else {}
        self.estimates = {k: Estimate(estimate=x, unit=unit) for k, (x, unit) in found.items()}

    def read(self, points: FloatArray, excess: FloatArray) -> FloatArray:
        family, (lengths, heights) = self._family, self._problem.spectra.extents(points)
        thetas, rows = 2 * self._sites * np.exp(excess) / lengths, []
        for point, theta, height in zip(points, thetas.tolist(), heights.tolist()):
            found = self._clock.read(family.at(family.space.values(point)), theta, height)
            if "population_size" in found:
                found.setdefault("growth_rate", (0.0, ""))
            rows.append([found[name][0] if name in found else np.nan for name in self.estimates])
        return np.array(rows)

    def refits(self, point: FloatArray, rng: np.random.Generator) -> tuple[FloatArray, FloatArray]:
        design = replace(self._problem.design, by_locus=False)
        counts, excess = design.draw(
            self._family, self._family.space.values(point), _REPLICATES, rng
        )
        return self._problem.peaks(counts[:, 0], also_from=point[None]).points, excess

    def widened(
        self,
        ranges: FloatArray,
        points: FloatArray,
        parameters: Mapping[str, Estimate],
        rng: np.random.Generator,
    ) -> FloatArray:
        """Epochs fit a few genealogies' deepest branches as a history with little noise. So their
        dates may also be off by the factors that the deepest plausible history gives, as far as
        the intervals of theta and the parameters allow.
        """
        family, best, thetas = self._family, ranges[0], ranges[:, 0]
        if self._problem.is_noise_known or self._clock.mutation_rate is None:
            return ranges
        lengths, heights = self._problem.spectra.extents(points)
        deepest = points[np.argmax(heights / lengths)]
        factors = self.read(deepest[None], np.zeros(1)) / self.read(*self.refits(deepest, rng))
        lowest = family.at({k: x.lower or x.estimate for k, x in parameters.items()})
        highest = family.at({k: x.upper or x.estimate for k, x in parameters.items()})
        least = self._clock.read(lowest, thetas.min(), 0)
        most = self._clock.read(highest, thetas.max(), np.inf)
        # A change is placed by the parameters before its size. A rare deep root could be any age,
        # unless the ancient size has an upper end.
        known, ancient = [parameters[p.name].identified for p in family.own], family.own[-1]
        is_placed = {name: all(known[: 2 * i + 1]) for i, name in enumerate(CHANGES)}
        is_placed["height"] = parameters[ancient.name].upper != ancient.upper
        ends = np.tile(best, (2, 1))
        for i, name in enumerate(self.estimates):
            if (date := name.removesuffix("_years")) in is_placed:
                wide = best[i] * np.quantile(factors[:, i], TAILS)
                ends[:, i] = wide.clip(least[name][0], most[name][0]) if is_placed[date] else np.nan
        return np.vstack([ranges, ends])
