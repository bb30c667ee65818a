"""Problems that add: several kinds of data about one history, and penalties on its parameters."""

import itertools as it
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.inference import uncertainty
from coalscope.inference.optimise import Optimum
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.problem import Fold, Problem, Quadratic, Residuals, Spread


@dataclass(frozen=True, eq=False)
class Penalty(Problem):
    """Minus half of `weight` times the summed squares of contrasts among parameters' coordinates.

    Intervals treat it as a normal prior, and so allow for the bias of smoothing as well as noise.
    """

    parameters: Sequence[Parameter]
    contrasts: FloatArray  # [contrast, parameter]
    weight: float = 1.0
    centres: FloatArray | float = 0.0  # the coordinates [parameter] from which contrasts are taken

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("godambe",)

    def _contrasts_at(self, values: Values) -> FloatArray:
        coordinates = np.array([p.to_coordinate(values[p.name]) for p in self.parameters])
        return self.contrasts @ (coordinates - self.centres)

    def _slopes(self, space: Space) -> FloatArray:
        """[free parameter, contrast]."""
        rows = {p.name: row for p, row in zip(self.parameters, self.contrasts.T)}
        idle = np.zeros(len(self.contrasts))
        return np.reshape([rows.get(x, idle) for x in space.names], (len(space.free), len(idle)))

    def penalty(self, values: Values) -> float:
        return self.weight / 2 * float((self._contrasts_at(values) ** 2).sum())

    def log_likelihood(self, values: Values) -> float:
        return -self.penalty(values)

    def gradient(self, space: Space, point: FloatArray) -> FloatArray:
        return -self.weight * (self._slopes(space) @ self._contrasts_at(space.values(point)))

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        height, slopes = self.log_likelihood(space.values(point)), self._slopes(space)
        return Quadratic(height, self.gradient(space, point), self.weight * slopes @ slopes.T)

    def score_spread(self, space: Space, point: FloatArray) -> Spread:
        return Spread(self.quadratic(space, point).information)

    def folds(self, count: int) -> list[Fold]:
        return [Fold(self, lambda _: 0.0)] * count


@dataclass(frozen=True, eq=False)
class Sum(Problem):
    """The sum of the parts' log-likelihoods. Each part ignores the parameters that it lacks.

    Two kinds of data from one genome have correlated errors. Where they share their `units`, the
    correlation is measured. Otherwise it is `overlap`: at worst 1, and 0 for independent data.
    """

    parts: Sequence[Problem]
    overlap: float = 1.0

    @property
    def interval_methods(self) -> tuple[str, ...]:
        simulates = any("simulation" in part.interval_methods for part in self.parts)
        return ("godambe", "fisher", "profile", *["simulation"] * simulates)

    @property
    def has_information(self) -> bool:
        return all(part.has_information for part in self.parts)

    def log_likelihood(self, values: Values) -> float:
        return sum(part.log_likelihood(values) for part in self.parts)

    def penalty(self, values: Values) -> float:
        return sum(part.penalty(values) for part in self.parts)

    def gradient(self, space: Space, point: FloatArray) -> FloatArray:
        return np.sum([part.gradient(space, point) for part in self.parts], axis=0)

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        return Quadratic._make(map(sum, zip(*(x.quadratic(space, point) for x in self.parts))))

    def debiased(self, space: Space, point: FloatArray) -> Self | None:
        corrected = [part.debiased(space, point) for part in self.parts]
        parts = [new or old for new, old in zip(corrected, self.parts)]
        return replace(self, parts=parts) if any(corrected) else None

    def residuals(self, space: Space, point: FloatArray) -> list[Residuals]:
        return [found for part in self.parts for found in part.residuals(space, point)]

    def folds(self, count: int) -> list[Fold]:
        def joined(folds: Sequence[Fold]) -> Fold:
            training = replace(self, parts=[fold.training for fold in folds])
            return Fold(training, lambda values: sum(fold.error(values) for fold in folds))

        return [*map(joined, zip(*(part.folds(count) for part in self.parts)))]

    def score_spread(self, space: Space, point: FloatArray) -> Spread:
        """Each part's own spread, with each parameter's widened for the parts' correlations."""
        optima = [Optimum(point, part.quadratic(space, point), []) for part in self.parts]
        spreads = [_score_spread(part, space, x) for part, x in zip(self.parts, optima)]
        information = np.sum([x.quadratic.information for x in optima], axis=0)
        inverse = uncertainty.invert(information)
        covariances = np.array([inverse @ x.covariance @ inverse for x in spreads])
        errors = np.sqrt(np.maximum(np.einsum("kii->ki", covariances), 1e-150))
        shared = sum(
            2 * errors[i] * errors[j] * self._correlations(a, b, space, point, inverse)
            for (i, a), (j, b) in it.combinations(enumerate(self.parts), 2)
        )
        widened = information * np.sqrt(1 + shared / (errors**2).sum(axis=0))
        freedom = min(x.degrees_of_freedom for x in spreads)
        return Spread(widened @ covariances.sum(axis=0) @ widened.T, freedom)

    def _correlations(
        self, first: Problem, second: Problem, space: Space, point: FloatArray, inverse: FloatArray
    ) -> FloatArray | float:
        """The correlation between the errors that two parts contribute to each parameter."""
        if isinstance(first, Penalty) or isinstance(second, Penalty):
            return 0.0
        if first.units is None or first.units != second.units:
            return self.overlap
        a, b = (
            np.array([first.unit_scores(space, point), second.unit_scores(space, point)]) @ inverse
        )
        lengths = np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0)
        # Data from separate parts of the genome would be uncorrelated, so 0 is the least assumed.
        return np.maximum((a * b).sum(axis=0) / (lengths + 1e-300), 0)


def add(*problems: Problem, overlap: float = 1.0) -> Sum:
    """The sum of problems, any of which may itself be a sum."""
    parts = [x for one in problems for x in (one.parts if isinstance(one, Sum) else [one])]
    return Sum(parts, overlap)


def _score_spread(part: Problem, space: Space, optimum: Optimum) -> Spread:
    """The covariance of a part's score, as its default intervals measure it."""
    if part.interval_methods[0] != "jackknife":
        return part.score_spread(space, optimum.point)
    own = uncertainty.spread("jackknife", part, space, optimum)
    information = optimum.quadratic.information
    return own._replace(covariance=information @ own.covariance @ information)
