"""What follows from a fit: theta, and with a clock, times and the population's size.

Each depends on the parameters, and on how long the genealogies happened to be. Its interval spans
two ranges: that along the parameters' profiles, with the lengths straying as far as the rest of a
95% allowance lets them; and that of refits to simulated data, which also cross the ridges.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from msgspec.structs import replace

from coalscope.core.arrays import FloatArray
from coalscope.inference.parameters import Values
from coalscope.inference.results import Estimate
from coalscope.inference.uncertainty import LEVEL
from coalscope.sfs.fitting.likelihood import FixedS
from coalscope.sfs.models import theory
from coalscope.sfs.models.scaling import Clock
from coalscope.sfs.simulation import simulate

_REPLICATES = 400
_WAYS = np.array([1, 0.75, 0.5, 0.25])  # from the estimate to an end of a parameter's interval
_TAILS = (1 - LEVEL) / 2, (1 + LEVEL) / 2
_DATES = {  # under epochs, with the parameters that place each
    "height": (),
    "last_change": ("time",),
    "first_change": ("time", "middle_size", "middle_drift"),
}


def _sites(problem: FixedS) -> float:
    """Over all the bases searched, with those that lack calls or an ancestral allele."""
    return problem.spectrum.sites / problem.spectrum.callable_share


def estimates(problem: FixedS, values: Values, clock: Clock) -> dict[str, Estimate]:
    if not (length := float(problem.classes.observe(problem.lengths(values)).sum())):
        return {}
    height = theory.height_of(problem.lengths({**values, "misorientation": 0}))
    found = clock.read(problem.family.at(values), 2 * _sites(problem) / length, height)
    return {name: Estimate(estimate=x, unit=unit) for name, (x, unit) in found.items()}


@dataclass(frozen=True)
class Derived:
    """Arrays are [point, quantity], with NaN where a point's model lacks the quantity."""

    quantities: Mapping[str, Estimate]
    parameters: Mapping[str, Estimate]
    problem: FixedS
    clock: Clock
    rng: np.random.Generator

    def with_intervals(self) -> dict[str, Estimate]:
        """A quantity that some plausible model lacks, as Beta(1) lacks a size, is unidentified."""
        best = np.array([x.estimate for x in self.quantities.values()])
        points, spent = self._profiles()
        refits, excess = self._simulated(points[0])
        # A spectrum's shape tells part of its genealogies' excess length, and the rest is noise.
        errors = np.c_[np.ones(len(refits)), refits - points[0]]
        slopes = np.linalg.lstsq(errors, excess, rcond=1e-3)[0]
        told, normal = slopes[0] + (points[0] - points) @ slopes[1:], NormalDist()
        tails = np.array([*map(normal.cdf, normal.inv_cdf(_TAILS[0]) * np.sqrt(1 - spent))])
        noises = np.quantile(excess - errors @ slopes, [tails, 1 - tails])
        across = self._read(refits, excess)
        ranges = np.vstack(
            [
                best,
                *(self._read(points, -told - noise) for noise in noises),
                np.quantile(np.where(np.isnan(across), best, across), _TAILS, axis=0),
            ]
        )
        if self.problem.family.has_epochs and "height" in self.quantities:
            ranges = np.vstack([ranges, self._dates(points, best, ranges[:, 0])])
        ends = zip(ranges.min(axis=0).tolist(), ranges.max(axis=0).tolist())
        return {
            name: replace(x, lower=low, upper=high) if low <= high else replace(x, identified=False)
            for (name, x), (low, high) in zip(self.quantities.items(), ends)
        }

    def _read(self, points: FloatArray, excess: FloatArray | float) -> FloatArray:
        """As if the log of the number of sites were larger by `excess`."""
        family, (lengths, heights) = self.problem.family, self.problem.surface.extents(points)
        thetas, rows = 2 * _sites(self.problem) * np.exp(excess) / lengths, []
        for point, theta, height in zip(points, thetas.tolist(), heights.tolist()):
            found = self.clock.read(family.at(family.space.values(point)), theta, height)
            if "population_size" in found:
                found.setdefault("growth_rate", (0.0, ""))
            rows.append([found[name][0] if name in found else np.nan for name in self.quantities])
        return np.array(rows)

    def _simulated(self, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Fits to simulated spectra, and the log of each one's sites over the expected number."""
        design, values = self.problem.design, self.problem.family.space.values(point)
        lengths = design.lengths(self.problem.family.at(values), _REPLICATES, self.rng).sum(axis=1)
        seen = design.seen(lengths, values.get("misorientation", 0.0))
        counts = simulate.scatter_sites(seen, design.sites, self.rng).astype(float)
        refits = self.problem.peaks(counts, also_from=np.tile(point, (_REPLICATES, 1))).points
        sites = np.maximum(design.sites * seen.sum(axis=1) / seen.sum(axis=1).mean(), 0.5)
        return refits, np.log(sites / self.rng.gamma(design.sites + 0.5, size=_REPLICATES))

    def _profiles(self) -> tuple[FloatArray, FloatArray]:
        """The peak and points within the intervals; each one's fall as a share of its end's."""
        observed = self.problem.observed[None]
        top, centre = self.problem.peaks(observed)
        points, spent = [centre], [np.zeros(1)]
        for i, p in enumerate(self.problem.family.space.free):
            for end in (self.parameters[p.name].lower or 0.0, self.parameters[p.name].upper or 0.0):
                steps = centre[0, i] + _WAYS * (p.to_coordinate(end) - centre[0, i])
                path = [self.problem.peaks(observed, (i, x)) for x in steps]
                falls = np.maximum(top - np.concatenate([x.heights for x in path]), 0)
                is_cutoff = end not in (p.lower, p.upper) and falls[0] > 0
                points += [x.points for x in path]
                spent.append(np.minimum(falls / (falls[0] if is_cutoff else np.inf), 1))
        return np.concatenate(points), np.concatenate(spent)

    def _dates(self, points: FloatArray, best: FloatArray, thetas: FloatArray) -> FloatArray:
        """Epochs fit a few genealogies' deepest branches as a history with little noise. So their
        dates may also be off by the factors that the deepest plausible history gives, as far as
        the intervals of theta and the parameters allow.
        """
        family, own = self.problem.family, self.parameters
        lengths, heights = self.problem.surface.extents(points)
        deepest = points[np.argmax(heights / lengths)]
        factors = self._read(deepest[None], 0.0) / self._read(*self._simulated(deepest))
        least, most = (
            self.clock.read(
                family.at({k: getattr(x, end) or x.estimate for k, x in own.items()}), *rest
            )
            for end, *rest in (("lower", thetas.min(), 0), ("upper", thetas.max(), np.inf))
        )
        # With no upper end to the ancient size, a rare deep root could be any age.
        is_open = own["ancient_size"].upper == family.space.parameters["ancient_size"].upper
        ends = best * np.quantile(factors, _TAILS, axis=0)
        for i, name in enumerate(self.quantities):
            if (placing := _DATES.get(name.removesuffix("_years"))) is None:
                ends[:, i] = best[i]
            elif all(own[x].identified for x in placing) and (placing or not is_open):
                ends[:, i] = ends[:, i].clip(least[name][0], most[name][0])
            else:
                ends[:, i] = np.nan
        return ends
