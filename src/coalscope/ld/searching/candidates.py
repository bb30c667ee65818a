"""Fitting one shape to the data, and foreseeing what one more event would gain."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from coalscope.core import parallel
from coalscope.core.errors import InputError
from coalscope.demography import models, shapes
from coalscope.demography.parameter_files import ParameterFile
from coalscope.demography.shapes import Branch, Event, Shape
from coalscope.demography.templates import Template
from coalscope.inference import uncertainty
from coalscope.inference.optimise import climb
from coalscope.inference.parameters import Parameter, Space
from coalscope.inference.problem import Infeasible
from coalscope.inference.rivals import Rival
from coalscope.ld.fitting.posing import Study
from coalscope.ld.searching import moves
from coalscope.ld.searching.moves import Start
from coalscope.ld.searching.weights import Contrasts

_TOLERANCE = 0.05  # the log-likelihood left to gain, which is far less than decides anything
_USUAL_SIZE = 1e4


class Fit(NamedTuple):
    shape: Shape
    values: dict[str, float]  # with the nuisance parameters'
    rival: Rival
    held_out: float  # the log-likelihood of held-out blocks, with the events' times taken as given


class Prospect(NamedTuple):
    start: Start
    gain: float  # in log-likelihood, to first order
    noise: float  # twice the gain that noise alone would bring, on average


@dataclass(frozen=True)
class Fitter:
    """The problem that `ld fit` poses, for any shape."""

    problem: Contrasts
    nuisance: list[Parameter]
    demes: list[str]
    size: float  # a typical one, from which the bounds follow

    @classmethod
    def of(cls, study: Study) -> Self:
        populations = study.data.selection.populations
        tree, demes = shapes.trees(len(populations))[0], models.deme_names(populations)
        start = moves.tree_start(tree, heterozygosities(study), _USUAL_SIZE)
        model = _template(start, demes, _USUAL_SIZE)
        problem, space = study.pose(model)
        nuisance = [p for p in space.free if p.is_nuisance]
        return cls(Contrasts(problem), nuisance, demes, _USUAL_SIZE * study.scale(model))

    def model(self, start: Start) -> Template:
        return _template(start, self.demes, self.size)

    def _posed(self, start: Start) -> tuple[Contrasts, Space]:
        model = self.model(start)
        space = Space([*model.space.parameters.values(), *self.nuisance], model.space.orders)
        known = {p.name: start.values.get(p.name, p.start) for p in self.nuisance}
        return self.problem.with_model(model), space.starting_at(known)

    def fit(self, start: Start, floor: float = -math.inf) -> Fit | None:
        """Fit one shape; None if it is not defined at its start.

        Stop if `floor` is out of reach.
        """
        try:
            problem, space = self._posed(start)
            optimum = climb(problem, space, space.start, tolerance=_TOLERANCE, floor=floor)
        except (InputError, Infeasible):
            return None
        predicted, jacobian = problem.predict.linearised(space, optimum.point)
        heights, scores = problem.held_out @ predicted, problem.held_out @ jacobian.T
        height, _, information = optimum.quadratic
        rival = Rival.of(height, heights, scores, information)
        # The likelihood is far from quadratic in a time, so the search charges for those itself.
        rest = ~np.isin(space.names, [x for event in start.shape.events for x in event.times])
        held_out = Rival.of(height, heights, scores[:, rest], information[rest][:, rest]).held_out
        return Fit(start.shape, space.values(optimum.point), rival, held_out)

    def prospects(self, fit: Fit, trials: list[tuple[Event, Start]]) -> list[Prospect]:
        """A score test of each trial's event, which costs one evaluation of the model."""
        problem, space = self._posed(Start(fit.shape, fit.values))
        inverse = uncertainty.invert(problem.quadratic(space, space.start).information)
        predicted, jacobian = problem.predict.linearised(space, space.start)
        misfit, slopes = problem.whiten(problem.data.means - predicted), problem.whiten(jacobian)

        def prospect(trial: tuple[Event, Start]) -> Prospect | None:
            event, start = trial
            try:
                model = _template(start, self.demes, None)
                change = problem.with_model(model).predict(start.values) - predicted
            except (InputError, Infeasible):
                return None
            white = problem.whiten(change)
            shared = inverse @ (slopes @ white)
            information = max(float(white @ white - shared @ (slopes @ white)), 1e-9)
            factor = float(white @ misfit / information)
            factor = max(factor, 0) if event.kind in shapes.FLOWS else factor
            noise = np.sum((problem.held_out @ (change - shared @ jacobian)) ** 2) / information
            gain = factor**2 * information / 2
            return Prospect(moves.scaled(event, start, factor), float(gain), float(noise))

        return [*filter(None, parallel.map(prospect, trials, label="Screening events"))]


def heterozygosities(study: Study) -> dict[Branch, float]:
    """By pair of populations."""
    assert study.stats is not None
    count, sums = len(study.stats.samples), study.stats.between_people.sum(axis=0)
    return dict(zip(zip(*(x.tolist() for x in np.triu_indices(count))), sums.tolist()))


def limits(shape: Shape, demes: list[str], size: float) -> dict[str, Any]:
    """A parameter file without places. The tree follows the greater share of any admixture."""
    bounds = {"N": (size / 1000, size * 1000), "T": (0.5, 200 * size), "S": (0.5, 200 * size)}
    bounds |= dict.fromkeys("Mmc", (0, min(25 / size, 0.2))) | dict.fromkeys("fu", (0, 0.5))
    return {
        "parameters": [
            {"name": name, "description": meaning}
            | {key: float(f"{x:.2g}") for key, x in zip(("lower_bound", "upper_bound"), ends)}
            for name, meaning in shape.meanings(demes).items()
            for ends in [bounds[name[0]]]
        ],
        "constraints": [{"params": [*x], "constraint": "less_than"} for x in shape.orders()],
    }


def _template(start: Start, demes: list[str], size: float | None) -> Template:
    """Without a typical `size` it has no bounds, which only a fit needs."""
    within = ParameterFile.read(limits(start.shape, demes, size) if size else None)
    return models.from_sketch("a shape", start.shape.sketch(demes, start.values), within, False)
