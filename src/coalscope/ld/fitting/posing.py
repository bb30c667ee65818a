"""Posing a model as a problem: its starting scale, its samples and its parameters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from coalscope.core.errors import InputError
from coalscope.demography import catalogue, models, timeline
from coalscope.demography.models import Model
from coalscope.demography.timeline import Graph, Sample
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.problem import STEP, Infeasible
from coalscope.ld.fitting import epochs
from coalscope.ld.fitting.likelihood import RATE, MomentsProblem, Predictor
from coalscope.ld.fitting.observations import Observations
from coalscope.ld.models import theory
from coalscope.ld.models.evolution import Plan

_ROUGH_STEP = 0.02  # for derivatives, where the choice of optimiser says the model is not smooth
_SLIGHT_INBREEDING = 0.1  # calling errors and some structure give as much in many samples


@dataclass(frozen=True)
class Study:
    """The data and the user's choices, from which any model becomes a problem."""

    data: Observations
    settings: Settings
    sampled: Mapping[str, Sample]
    fit_rate: bool

    @property
    def given(self) -> Values:
        return {**self.settings.start, **self.settings.fix}

    def model(self, source: Any, parameters: models.ParameterSource) -> Model:
        """A built-in model starts at the scale that suits the data."""
        name = models.built_in_name(source)
        load = partial(
            models.load,
            "snm" if name == "epochs" else source,
            populations=self.demes,
            given=self.given,
        )
        scale = self._scale(load(parameters=None)) if name else 1.0
        if name == "epochs":
            return self._steps(catalogue.TYPICAL_SIZE * scale, parameters)
        found = load(parameters=parameters, scale=scale)
        if not found.space.parameters and parameters is None and not self.fit_rate:
            raise InputError(
                "the model has nothing to fit.",
                "A Demes file needs --parameters, and a function needs numbers as arguments.",
            )
        return found

    @property
    def demes(self) -> list[str]:
        """What a built-in model is to call its demes: several populations may share one."""
        samples = [self.sampled.get(name, name) for name in self.data.selection.populations]
        return list(dict.fromkeys(x if isinstance(x, str) else x[0] for x in samples))

    def _scale(self, model: Model) -> float:
        problem = MomentsProblem(replace(self, fit_rate=False).predictor(model), self.data)
        powers = {"diploids": 1, "generations": 1, "per generation": -1}
        starts = [(p.name, p.start, powers.get(p.unit, 0)) for p in model.space.free]

        def log_likelihood(scale: float) -> float:
            try:
                return problem.log_likelihood({name: x * scale**power for name, x, power in starts})
            except Infeasible:  # a deme would begin after its ancient sample
                return -math.inf

        # Climb from a typical size: the largest are slow to compute, and seldom needed.
        scale = next((x for x in 2.0 ** np.arange(14) if log_likelihood(x) > -math.inf), 1.0)
        best = log_likelihood(scale)
        for factor in (2, 0.5):
            while 2e-3 < scale * factor < 1e4 and (found := log_likelihood(scale * factor)) > best:
                scale, best = scale * factor, found
        return float(scale)

    def _steps(self, size: float, parameters: models.ParameterSource) -> Model:
        named = {*self.given, *self.settings.bounds} - {"selfing", RATE}
        if named or parameters is not None:
            raise InputError(
                "`epochs` chooses its own parameters, so they cannot be set or bounded."
            )
        deme = models.deme_names(self.demes)[0]
        steps = partial(catalogue.steps, deme, selfing="selfing" in self.given)
        return steps(*epochs.choose(lambda history: self.pose(steps(*history)), size))

    def samples(self, model: Model) -> list[Sample]:
        return models.samples_of(_first_graph(model), self.data.selection.populations, self.sampled)

    def plan(self, model: Model) -> Plan:
        return theory.make_plan(_first_graph(model), self.samples(model))

    def predictor(self, model: Model) -> Predictor:
        assumed = (self.data.rate or 1.0) if self.fit_rate else None
        step = STEP if self.settings.optimiser == "gauss-newton" else _ROUGH_STEP
        return Predictor(model, self.samples(model), self.data.selection, assumed, step)

    def pose(self, model: Model) -> tuple[MomentsProblem, Space]:
        try:
            self.plan(model)  # says what is wrong with the model, where a fit would only fail
        except Infeasible as error:
            raise InputError(f"the model is not valid at its starting values: {error}") from error
        parameters = list(model.space.parameters.values())
        if self.fit_rate:
            if RATE in model.space.parameters:
                raise InputError(f"--fit-rate needs the name '{RATE}'.", "Rename that parameter.")
            start, unit = self.data.rate or 1.0, "per base" if self.data.rate else "times the map"
            parameters.append(
                Parameter(name=RATE, start=start, lower=start / 1e3, upper=start * 1e3, unit=unit)
            )
        problem = MomentsProblem(self.predictor(model), self.data)
        return problem, self.settings.apply(Space(parameters, model.space.orders))

    def selfing_warnings(self, model: Model) -> list[str]:
        """Inbreeding may be the history's or the laboratory's, and the statistics cannot tell."""
        found = enumerate(zip(self.data.selection.populations, self.data.inbreeding))
        return [
            f"{name} is inbred (F = {f:.2f}), which is allowed for. If it selfs in nature, sizes "
            f"and times are effective ones: {(1 - f) / (1 + f):.2f} and {1 - f:.2f} of the true. "
            "For census values give the model its selfing_rate (in a built-in model, going by F, "
            f"--fix selfing={2 * f / (1 + f):.3f}). If the cause is the laboratory or the "
            "calling, --calls inbred ends this warning."
            for i, (name, f) in found
            if f > _SLIGHT_INBREEDING and not self._selfs(model, i)
        ]

    def _selfs(self, model: Model, population: int) -> bool:
        graph = _first_graph(model)
        deme, _ = timeline.sample_times(graph, self.samples(model))[population]
        return any(epoch.selfing_rate for epoch in graph[deme].epochs)


def _first_graph(model: Model) -> Graph:
    return model.graph(model.space.values(model.space.start))
