"""The singleton-tail statistic of several loci: Birkner & Blath's (3.7) to (3.11).

A data set is reduced to two means over its loci: the share of singletons, and that of the tail.
Their density under each model of a grid is taken as normal, with a simulated mean and covariance.
A hypothesis's densities are averaged, which gives more power than the review's maximum.
"""

import itertools as it
from dataclasses import replace

import numpy as np

from coalscope.core import parallel
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.core.text import number
from coalscope.inference.parameters import Parameter
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.fitting.design import Design
from coalscope.sfs.models.catalogue import GROWTH, MISORIENTATION, Family
from coalscope.sfs.results.comparisons import Cloud
from coalscope.sfs.simulation import simulate

_REPLICATES = 300  # for each model
_MODELS, _SMOOTH_MODELS = 25, 11  # of each hypothesis; and where one smooth parameter is all
_MISORIENTATIONS = 7


def start_of_tail(classes: Classes, asked: int | None) -> int | None:
    """By default the class at 15% of the sample, and at most 15; None with too few classes."""
    possible = classes.firsts[2:]
    if asked is not None and asked not in possible:
        raise InputError(f"the tail cannot start at class {asked}.", "Choose another --tail-from.")
    wanted = asked or min(15, 0.15 * classes.sample_size)
    return int(possible[np.abs(possible - wanted).argmin()]) if len(possible) else None


class SingletonTail:
    """Where singletons are masked, the first class that is not stands for them."""

    def __init__(
        self, design: Design, tail_from: int, null: Family, alternative: Family, seed: int
    ) -> None:
        self.tail_from, self._in_tail = tail_from, design.classes.firsts >= tail_from
        thirds = design.classes.starting_at([design.classes.firsts[1], tail_from])
        self._design, self._seed = replace(design, classes=thirds), seed
        sides = [(family, values) for family in (null, alternative) for values in _grid(family)]
        found = parallel.map(self._clouds, sides, label="Singleton-tail densities", threads=True)
        self._labels = [label for clouds in found for label in clouds]
        self._points = np.array([points for clouds in found for points in clouds.values()])
        self._is_null = np.array(
            [x is null for (x, _), clouds in zip(sides, found) for _ in clouds]
        )
        self._means = self._points.mean(axis=1)
        spreads = np.array([np.cov(points.T) + 1e-12 * np.eye(2) for points in self._points])
        self._whitening = np.linalg.inv(np.linalg.cholesky(spreads))

    def summaries(self, counts: FloatArray) -> FloatArray:
        """[replicate, (singletons, tail)] from counts [replicate, locus, group]."""
        return _mean_shares(counts, self._in_tail)

    def statistic(self, counts: FloatArray) -> FloatArray:
        """Twice the log of the ratio of the two hypotheses' mean densities."""
        logs = self._log_densities(self.summaries(counts))
        null, alternative = (
            np.logaddexp.reduce(logs[side]) - np.log(side.sum())
            for side in (self._is_null, ~self._is_null)
        )
        return 2 * (alternative - null)

    def likeliest(self, counts: FloatArray) -> list[Cloud]:
        """For one data set, the best model of each hypothesis."""
        logs, clouds = self._log_densities(self.summaries(counts[None]))[:, 0], []
        for side in (self._is_null, ~self._is_null):
            best = np.where(side, logs, -np.inf).argmax()
            singletons, tail = self._points[best].T.round(5).tolist()
            clouds.append(Cloud(label=self._labels[best], singletons=singletons, tail=tail))
        return clouds

    def _log_densities(self, points: FloatArray) -> FloatArray:
        squares = ((self._whitening @ (points.T - self._means[:, :, None])) ** 2).sum(axis=1)
        scales = np.log(self._whitening[:, 0, 0] * self._whitening[:, 1, 1])
        return scales[:, None] - squares / 2

    def _clouds(self, task: tuple[Family, dict[str, float]]) -> dict[str, FloatArray]:
        """One set of genealogies serves every share of misoriented sites."""
        (family, values), design, rng = task, self._design, np.random.default_rng([self._seed, 3])
        lengths, clouds = design.lengths(family.at(values), _REPLICATES, rng), {}
        errors = family.space.parameters.get(MISORIENTATION.name)
        for error in _axis(errors, _MISORIENTATIONS) if errors else [0.0]:
            counts = simulate.scatter_sites(design.seen(lengths, error), design.sites, rng)
            named = values | {MISORIENTATION.name: error}
            free = [f"{name} {number(named[name])}" for name in family.space.names]
            clouds[", ".join([family.name, *free])] = _mean_shares(counts, np.arange(3) == 2)
        return clouds


def _mean_shares(counts: FloatArray, in_tail: np.ndarray) -> FloatArray:
    sites = counts.sum(axis=2, keepdims=True)
    both = np.stack([counts[..., 0], counts[..., in_tail].sum(axis=2)], axis=2)
    return (both / np.maximum(sites, 1e-300)).sum(axis=1) / (sites > 0).sum(axis=1)


def _axis(p: Parameter, count: int) -> list[float]:
    # Slow growth is the hardest to tell from multiple mergers, so the grid is finest there.
    ways = np.linspace(0, 1, count) ** (2 if p.name == GROWTH.name else 1)
    low, high = p.coordinate_bounds
    return [p.start] if p.fixed else [p.to_value(x) for x in (low + (high - low) * ways).tolist()]


def _grid(family: Family) -> list[dict[str, float]]:
    parameters = [p for p in family.space.parameters.values() if p.name != MISORIENTATION.name]
    count = round(_MODELS ** (1 / max(sum(not p.fixed for p in parameters), 1)))
    if any(p.is_smooth and not p.fixed for p in family.own):
        count = min(count, _SMOOTH_MODELS)
    names, axes = [p.name for p in parameters], [_axis(p, count) for p in parameters]
    return [dict(zip(names, values)) for values in it.product(*axes)]
