"""The Gaussian likelihood of the normalised statistics, and its uncertainty."""

import contextlib
import copy
import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray
from coalscope.core.errors import InputError
from coalscope.demography import slopes
from coalscope.demography.models import Model
from coalscope.demography.templates import Template
from coalscope.demography.timeline import Sample
from coalscope.inference import uncertainty
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import (
    STEP,
    Fold,
    Infeasible,
    Problem,
    Quadratic,
    Residuals,
    Shifts,
    Spread,
    differences,
    linearise,
)
from coalscope.inference.sums import Penalty
from coalscope.ld.fitting.blocks import Blocks, shrunk
from coalscope.ld.fitting.nuisance import absent, overlooked
from coalscope.ld.fitting.observations import FEWEST_SETS, Observations, Selection, Solved
from coalscope.ld.models import theory

RATE = "rate"  # the name of the recombination rate, where that is fitted

_SPARE_REGIONS = 10
_MOST_WITH_CHEAP_SLOPES = 2  # populations: with more, the equations take most of the time
_WORKSPACE = 1_000_000  # numbers held at once while leaving out blocks


@dataclass(frozen=True, eq=False)
class Predictor:
    """The model's value for each fitted entry.

    The last few answers are kept, since the engine asks for an accepted point a second time, and
    for the optimum many times.
    """

    model: Model
    samples: Sequence[Sample]
    selection: Selection
    assumed_rate: float | None  # distances are stretched by the parameter `rate` over this
    step: float  # of the differences that give derivatives; a rough model needs a long one

    def __call__(self, values: Values) -> FloatArray:
        return _entries(self, tuple(values.items()))

    def linearised(self, space: Space, point: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The entries, and their Jacobian [parameter, entry]."""
        return _linearised(self, space, tuple(point.tolist()))


@contextlib.contextmanager
def _feasible() -> Iterator[None]:
    """A search on strange data can reach sizes and times at which rounding spoils the equations."""
    try:
        with np.errstate(divide="raise", over="raise", invalid="raise"):
            yield
    except (InputError, ArithmeticError, np.linalg.LinAlgError) as error:
        raise Infeasible(str(error).splitlines()[0]) from error


@functools.lru_cache(4)
def _entries(predictor: Predictor, items: tuple[tuple[str, float], ...]) -> FloatArray:
    selection = predictor.selection
    nuisance = selection.nuisance.starts if selection.nuisance else {}
    with _feasible():
        solved = _solved(predictor, tuple(x for x in items if x[0] not in nuisance))
        return selection.expected(solved, nuisance | dict(items))


@functools.lru_cache(32)
def _solved(predictor: Predictor, items: tuple[tuple[str, float], ...]) -> Solved:
    """Cached, so that a change of the nuisance parameters needs no new solution."""
    return _solve(predictor, dict(items), 0)


def _solve(predictor: Predictor, values: Values, directions: int) -> Solved:
    stretch = values[RATE] / predictor.assumed_rate if predictor.assumed_rate else 1.0
    plan = theory.within_limit(predictor.model.plan(values, predictor.samples))
    return predictor.selection.solve(plan, stretch, directions)


@functools.lru_cache(32)
def _linearised(
    predictor: Predictor, space: Space, coordinates: tuple[float, ...]
) -> tuple[FloatArray, FloatArray]:
    """The equations give their own derivatives, wherever the model has them.

    What the observation then does to a solution is cheap, and is differenced along those.
    """
    point, selection = np.array(coordinates), predictor.selection
    history = [i for i, p in enumerate(space.free) if not p.is_nuisance]
    values = space.values(point)
    is_smooth = predictor.step == STEP and predictor.model.has_slopes(values, predictor.samples)
    if not (history and is_smooth):
        return linearise(predictor, space, point, predictor.step)
    starts = selection.nuisance.starts if selection.nuisance else {}
    jacobian = np.empty((len(point), len(selection.top)))
    with _feasible():
        solved = _solve(predictor, slopes.of_history(space, point), len(history))
        entries = selection.expected(solved.mapped(_stepped), starts | values)
        jacobian[history] = (entries[1:] - entries[0]) / STEP
        if others := [i for i, p in enumerate(space.free) if p.is_nuisance]:
            here = solved.mapped(operator.itemgetter(0))
            jacobian[others] = differences(
                lambda x: selection.expected(here, starts | space.values(x)),
                space,
                point,
                along=others,
            )[1]
    return entries[0], jacobian


def _stepped(values_and_slopes: FloatArray) -> FloatArray:
    """The values, and then the values a short step along each direction."""
    found = values_and_slopes[0] + STEP * values_and_slopes
    found[0] = values_and_slopes[0]
    return found


class MomentsProblem(Problem):
    """Least squares on residuals whitened within each group of entries.

    The priors of any nuisance parameters count as part of the log-likelihood.
    """

    def __init__(self, predict: Predictor, data: Observations) -> None:
        self.predict, self.data = predict, data
        self.units = None if data.blocks is None else "blocks"
        self._shifts: Shifts | None = None
        nuisance = predict.selection.nuisance
        self.prior = nuisance.prior if nuisance else Penalty((), np.zeros((0, 0)))
        self._whiteners = data.whiteners
        self.has_cheap_slopes = (
            not nuisance
            and isinstance(predict.model, Template)
            and len(data.selection.populations) <= _MOST_WITH_CHEAP_SLOPES
        )

    def with_model(self, model: Model) -> Self:
        changed = copy.copy(self)
        changed.predict = replace(self.predict, model=model)
        return changed

    def with_means(self, means: FloatArray) -> Self:
        changed = copy.copy(self)
        changed.data = replace(self.data, means=means)
        return changed

    @property
    def interval_methods(self) -> tuple[str, ...]:
        if self.data.blocks is not None:
            return ("jackknife", "fisher", "godambe", "bootstrap", "profile")
        return ("godambe", "fisher", "bootstrap", "profile")

    def whiten(self, x: FloatArray) -> FloatArray:
        parts = zip(self.data.groups, self._whiteners)
        return np.concatenate([x[..., group].dot(whitener) for group, whitener in parts], -1)

    def log_likelihood(self, values: Values) -> float:
        residuals = self.whiten(self.data.means - self.predict(values))
        starts = {p.name: p.start for p in self.prior.parameters}
        return self.prior.log_likelihood({**starts, **values}) - 0.5 * float(residuals @ residuals)

    def _prior_moved(self, by: FloatArray) -> Penalty:
        return replace(self.prior, centres=self.prior.centres + by)

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        predicted, jacobian = self.predict.linearised(space, point)
        whitened = self.whiten(np.vstack([self.data.means - predicted, jacobian]))
        products = whitened @ whitened.T
        own = Quadratic(-0.5 * float(products[0, 0]), products[0, 1:], products[1:, 1:])
        if not self.prior.parameters:
            return own
        return Quadratic._make(map(operator.add, own, self._prior_at(space, point)))

    def _prior_at(self, space: Space, point: FloatArray) -> Quadratic:
        """A space may lack the nuisance parameters, which then keep their usual values."""
        if not any(p.is_nuisance for p in space.parameters.values()):
            return Quadratic(0.0, 0 * point, np.diag(0 * point))
        return self.prior.quadratic(space, point)

    def unit_scores(self, space: Space, point: FloatArray) -> FloatArray | None:
        return None if (errors := self.data.errors()) is None else self.scores(errors, space, point)

    def unit_heights(self, values: Values) -> FloatArray | None:
        if (errors := self.data.errors()) is None:
            return None
        return self.whiten(errors) @ self.whiten(self.predict(values) - self.data.means)

    def scores(self, errors: FloatArray, space: Space, point: FloatArray) -> FloatArray:
        """What each row of errors in the entries adds to the score."""
        return self.whiten(errors) @ self.whiten(self.predict.linearised(space, point)[1]).T

    def shifts(self, space: Space, point: FloatArray) -> Shifts:
        return self._shifts or self._leave_out(space, point)[0]

    def score_spread(self, space: Space, point: FloatArray) -> Spread:
        if (errors := self.data.errors()) is None:
            raise _no_sets()
        scores = self.scores(errors, space, point)
        unseen = self._prior_at(space, point).information
        spread = Spread(scores.T @ scores + unseen, len(scores) - 1)
        if not (regions := self.data.regions):
            return spread
        return self._widened(spread, regions)._replace(bias=self._bias(space, point, regions))

    def residuals(self, space: Space, point: FloatArray) -> list[Residuals]:
        if (errors := self.data.errors()) is None:
            return []
        predicted, jacobian = self.predict.linearised(space, point)
        misfit, jacobian = self.data.means - predicted, jacobian[~absent(space, point)]
        if (blocks := self.data.blocks) is not None:
            return [Residuals(misfit, jacobian, blocks.runs(blocks.stretches) @ errors)]
        # The sets are few, and so were the regions from which they were drawn.
        freedom = 1 / sum(1 / (x - 1) for x in (len(errors), self.data.regions or np.inf))
        return [Residuals(misfit, jacobian, errors, freedom)]

    def folds(self, count: int) -> list[Fold]:
        """Each holds out a run of blocks."""
        if (blocks := self.data.blocks) is None:
            raise InputError("`epochs` needs blocks to cross-validate.", "Start from `ld stats`.")

        def fold(held: BoolArray) -> Fold:
            def error(values: Values) -> float:
                whitened = self.whiten(held @ blocks.residuals(self.predict(values)))
                return count * float(whitened @ whitened)

            return Fold(self.with_means(blocks.means(1.0 * ~held)), error)

        return [*map(fold, blocks.runs(count))]

    def _widened(self, spread: Spread, regions: int) -> Spread:
        """Allow for weights from the same regions as the means, where no jackknife can.

        Such weights overfit, so that errors are about R / (R - p + k) times the sandwich's, for R
        regions and a bin of p entries that measure k parameters. Simulation set the details.
        """
        entries = max(map(len, self.data.covariances))
        if regions < entries + _SPARE_REGIONS:
            raise uncertainty.TooFewUnits(
                f"weights for {entries} statistics need {entries + _SPARE_REGIONS} regions, and "
                f"these means seem to come from {regions}.",
                "If there were more, give their number as `regions`; else start from their sums.",
            )
        freedom = min(spread.degrees_of_freedom, (regions - entries) ** 2 / regions)
        return Spread(spread.covariance / (1 - 0.8 * entries / regions) ** 2, freedom)

    def _bias(self, space: Space, point: FloatArray, regions: int) -> FloatArray:
        """What imported weights add to the estimate, by favouring low values of a skewed statistic.

        It is measured against weights that depend less on the means' own noise: each error is in
        proportion to the fitted value, and correlations are shrunk as they are for blocks.
        """
        data, fitted = self.data, self.predict.linearised(space, point)[0]
        scales = np.hypot(fitted, data.standard_errors) / np.hypot(data.means, data.standard_errors)
        covariances = [
            shrunk(covariance, regions) * np.outer(scales[group], scales[group])
            for covariance, group in zip(data.covariances, data.groups)
        ]
        steadier = MomentsProblem(self.predict, replace(data, covariances=covariances))
        _, scores, informations = zip(*(x.quadratic(space, point) for x in (self, steadier)))
        own, other = uncertainty.leave_out(np.array(scores), np.array(informations))
        return own - other

    def debiased(self, space: Space, point: FloatArray) -> Self | None:
        """Weights from the same blocks as the means favour low values of a skewed statistic.

        Moving the means by that bias, rather than the estimates, keeps the corrected fit within
        its bounds and on any curved ridge.
        """
        if self.data.blocks is None:
            return None
        shifts, bias = self._leave_out(space, point)
        corrected = self.with_means(
            self.data.means - bias @ self.predict.linearised(space, point)[1]
        )
        own = dict(zip(space.names, bias))
        pull = np.array([-own.get(p.name, 0.0) for p in self.prior.parameters])
        corrected._shifts, corrected.prior = shifts, self._prior_moved(pull)
        return corrected

    def _leave_out(self, space: Space, point: FloatArray) -> tuple[Shifts, FloatArray]:
        """The shifts and the bias, from leaving each stretch out of both the means and the weights.

        One Gauss-Newton step stands in for each refit. A stretch's own residual, under weights
        that it had no part in, gives a step without bias (as in Angrist et al.'s JIVE, 1999).
        """
        blocks = self.data.blocks
        assert blocks is not None
        predicted, jacobian = self.predict.linearised(space, point)
        # A stretch is two halves in a row, so stretches overlap.
        halves = blocks.runs(2 * blocks.stretches)
        left_out = 1.0 * (halves | np.roll(halves, -1, axis=0))
        times = np.vstack([1 - left_out, np.ones(len(blocks))])  # the last row leaves out nothing
        weighted = _weighted(jacobian, blocks, self.data.groups, times)
        prior, held = self._prior_at(space, point), absent(space, point)
        information = jacobian @ weighted + prior.information
        inverses = uncertainty.invert(information * np.outer(~held, ~held))
        to_step = weighted @ inverses
        steps = np.einsum("ue,uep->up", blocks.means(times) - predicted, to_step)
        unbiased = np.einsum("ue,uep->p", left_out @ blocks.residuals(predicted), to_step[:-1]) / 2
        unseen = inverses[-1] @ prior.information @ inverses[-1]
        score = (blocks.means(times[-1]) - predicted) @ weighted[-1] + prior.score
        unseen += overlooked(held, score, information[-1])
        return Shifts((steps + inverses @ prior.score)[:-1], 2, unseen), steps[-1] - unbiased

    def given_resamples(self) -> list[Problem] | None:
        if self.data.blocks is not None:
            return None
        if self.data.errors() is None:
            raise _no_sets()
        assert self.data.bootstrap_sets is not None
        return [*map(self.with_means, self.data.bootstrap_sets)]

    def resamples(self, values: Values, count: int, rng: np.random.Generator) -> Iterator[Problem]:
        blocks = self.data.blocks
        assert blocks is not None
        shift = self.data.means - blocks.means(np.ones(len(blocks)))  # from `debiased`
        runs = blocks.runs(blocks.stretches)
        # Weights in place of whole counts: no draw can then empty a sparse bin. The covariance
        # has a draw of its own, or else it would bring the bias in again.
        for times, other in rng.exponential(size=(count, 2, len(runs))) @ runs:
            covariances = [blocks.covariance(other, group) for group in self.data.groups]
            drawn = replace(self.data, means=blocks.means(times) + shift, covariances=covariances)
            problem = MomentsProblem(self.predict, drawn)
            if nuisance := self.predict.selection.nuisance:
                problem.prior = self._prior_moved(rng.normal(0, nuisance.deviations))
            yield problem


def _weighted(
    jacobian: FloatArray, blocks: Blocks, groups: list[slice], times: FloatArray
) -> FloatArray:
    """The inverse covariance times the Jacobian [row, entry, parameter], for each row of counts."""
    weighted = np.empty((len(times), *jacobian.T.shape))
    for group in groups:
        size = group.stop - group.start
        batch = max(_WORKSPACE // (size * len(blocks)), 1)
        for rows in (slice(first, first + batch) for first in range(0, len(times), batch)):
            weighted[rows, group] = blocks.weighted(times[rows], group, jacobian.T[group])
    return weighted


def _no_sets() -> uncertainty.TooFewUnits:
    return uncertainty.TooFewUnits(
        f"imported means need {FEWEST_SETS} or more bootstrap_sets to show how the bins "
        "depend on each other.",
        "Add them, or start from `ld stats`.",
    )
