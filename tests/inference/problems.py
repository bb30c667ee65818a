"""Small problems whose right answers are known."""

from dataclasses import dataclass, replace

import numpy as np

from coalscope.inference import uncertainty
from coalscope.inference.engine import Settings, conclude
from coalscope.inference.parameters import Parameter, Space
from coalscope.inference.problem import Fold, Problem, Quadratic, Residuals, Shifts, linearise


@dataclass(frozen=True)
class LeastSquares(Problem):
    predict: object
    y: np.ndarray
    interval_methods = ("fisher", "godambe", "jackknife", "bootstrap", "profile")

    def log_likelihood(self, values):
        return -0.5 * np.sum((self.y - self.predict(**values)) ** 2)

    def quadratic(self, space, point):
        mean, slopes = linearise(lambda v: self.predict(**v) + 0 * self.y, space, point)
        residuals = self.y - mean
        return Quadratic(-0.5 * residuals @ residuals, slopes @ residuals, slopes @ slopes.T)

    def unit_scores(self, space, point):
        mean, slopes = linearise(lambda v: self.predict(**v) + 0 * self.y, space, point)
        return (slopes * (self.y - mean)).T

    def shifts(self, space, point):
        informations = np.full((len(self.y), 1, 1), len(self.y) - 1.0)
        return Shifts(uncertainty.leave_out(self.unit_scores(space, point), informations))

    def resamples(self, values, count, rng):
        return (replace(self, y=rng.choice(self.y, len(self.y))) for _ in range(count))


@dataclass(frozen=True)
class Linear(Problem):
    """Each block [block, cell] measures design @ parameters. It brings only its gradient."""

    design: np.ndarray
    blocks: np.ndarray
    units: str | None = "blocks"
    interval_methods = ("godambe",)

    def misses(self, values):
        return self.blocks - self.design @ list(values.values())

    def log_likelihood(self, values):
        return -0.5 * len(self.blocks) * np.sum(self.misses(values).mean(axis=0) ** 2)

    def gradient(self, space, point):
        return self.unit_scores(space, point).sum(axis=0)

    def unit_scores(self, space, point):
        return self.misses(space.values(point)) @ self.design

    def residuals(self, space, point):
        misses = self.misses(space.values(point))
        return [Residuals(misses.mean(axis=0), self.design.T, misses / len(misses))]

    def folds(self, count):
        def fold(held):
            training = replace(self, blocks=self.blocks[~held])
            return Fold(training, lambda values: np.sum(self.misses(values)[held] ** 2))

        return [fold(np.arange(len(self.blocks)) % count == i) for i in range(count)]


def plain(name, start=0.0, lower=-10.0, upper=10.0):
    wide = (-np.inf, np.inf)
    return Parameter(name=name, start=start, lower=lower, upper=upper, log_offset=None, domain=wide)


def positive(name, start=1.0):
    return Parameter(name=name, start=start, lower=1e-3, upper=1e3)


def fit(problem, parameters, orders=(), **options):
    settings = Settings(**options)
    space = settings.apply(Space(parameters, orders))
    return conclude(problem, space, settings.optimise(problem, space), settings)
