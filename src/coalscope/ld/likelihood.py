"""The Gaussian likelihood of the normalised statistics, and its uncertainty."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coalscope.arrays import FloatArray
from coalscope.errors import InputError
from coalscope.inference import uncertainty
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Infeasible, Problem, Quadratic, Spread, linearise
from coalscope.ld import theory
from coalscope.ld.models import Model
from coalscope.ld.observations import Observations

_FEWEST_SETS = 20
_WORKSPACE = 4_000_000  # numbers held at once while leaving out blocks


class Predictor:
    """The model's value for each fitted entry."""

    def __init__(self, model: Model, data: Observations) -> None:
        self.model, self.selection = model, data.selection
        self._bins = theory.Bins(data.selection.edges)
        self._last: tuple[Values, FloatArray] | None = None

    def __call__(self, values: Values) -> FloatArray:
        # The optimiser asks for an accepted point a second time.
        if self._last is None or self._last[0] != values:
            try:
                plan = theory.make_plan(self.model.graph(values), self.selection.populations)
                entries, divisors = self.selection.take(self._bins.averages(plan))
            except InputError as error:
                raise Infeasible(str(error).splitlines()[0]) from error
            self._last = values, entries / divisors
        return self._last[1]


class MomentsProblem(Problem):
    """Least squares on residuals whitened within each group of entries."""

    def __init__(self, predict: Predictor, data: Observations) -> None:
        self.predict, self.data = predict, data
        self._groups = data.selection.groups
        try:
            self._whiteners = [np.linalg.inv(np.linalg.cholesky(c)) for c in data.covariances]
        except np.linalg.LinAlgError as error:
            raise InputError(
                "the statistics' covariance is singular: some do not vary, or regions are too few.",
                "Leave out a population without variation, or choose fewer --statistics.",
            ) from error

    @property
    def interval_methods(self) -> tuple[str, ...]:
        if self.data.blocks is not None:
            return ("jackknife", "fisher", "godambe", "bootstrap", "profile")
        return ("godambe", "fisher", "bootstrap", "profile")

    def _whiten(self, x: FloatArray) -> FloatArray:
        return np.concatenate([x[..., g] @ w.T for g, w in zip(self._groups, self._whiteners)], -1)

    def log_likelihood(self, values: Values) -> float:
        residuals = self._whiten(self.data.means - self.predict(values))
        return -0.5 * float(residuals @ residuals)

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        predicted, jacobian = linearise(self.predict, space, point)
        whitened = self._whiten(np.vstack([self.data.means - predicted, jacobian]))
        products = whitened @ whitened.T
        return Quadratic(-0.5 * products[0, 0], products[0, 1:], products[1:, 1:])

    def _bootstrap_sets(self) -> FloatArray:
        sets = self.data.bootstrap_sets
        if sets is None or len(sets) < _FEWEST_SETS:
            raise uncertainty.TooFewUnits(
                f"imported means need {_FEWEST_SETS} or more bootstrap_sets to show how the bins "
                "depend on each other.",
                "Add them, or start from `ld stats`.",
            )
        return sets

    def godambe(self, space: Space, point: FloatArray) -> Spread:
        if (blocks := self.data.blocks) is not None:
            errors = blocks.influences(np.ones(len(blocks.numerators)))
        else:
            sets = self._bootstrap_sets()
            errors = (sets - sets.mean(axis=0)) / np.sqrt(len(sets) - 1)
        jacobian = self._whiten(linearise(self.predict, space, point)[1])
        scores = self._whiten(errors) @ jacobian.T
        return Spread(
            uncertainty.sandwich(jacobian @ jacobian.T, scores.T @ scores), len(errors) - 1
        )

    def jackknife(self, space: Space, point: FloatArray) -> Spread:
        """Leave each block out of both the means and the weights, and take one Gauss-Newton step.

        The weights are estimated from the same blocks, and the sandwich misses their noise.
        """
        blocks = self.data.blocks
        assert blocks is not None
        predicted, jacobian = linearise(self.predict, space, point)
        count = len(blocks.numerators)
        others = 1 - np.eye(count)
        residuals = blocks.means(others) - predicted
        products = np.zeros((count, len(point), len(point) + 1))
        for group in self._groups:
            size, slopes = group.stop - group.start, jacobian[:, group]
            for rows in np.array_split(
                np.arange(count), 1 + count * size * max(count, size) // _WORKSPACE
            ):
                sides = np.dstack([residuals[rows, group], np.tile(slopes.T, (len(rows), 1, 1))])
                products[rows] += slopes @ np.linalg.solve(
                    blocks.covariance(others[rows], group), sides
                )
        return uncertainty.jackknife(uncertainty.leave_out(products[:, :, 0], products[:, :, 1:]))

    def resamples(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Problem]:
        if (blocks := self.data.blocks) is None:
            for means in self._bootstrap_sets()[:count]:
                yield MomentsProblem(self.predict, replace(self.data, means=means))
            return
        # Weights in place of whole counts: no draw can then empty a sparse bin.
        for times in rng.exponential(size=(count, len(blocks.numerators))):
            covariances = [blocks.covariance(times, group) for group in self._groups]
            drawn = replace(self.data, means=blocks.means(times), covariances=covariances)
            yield MomentsProblem(self.predict, drawn)
