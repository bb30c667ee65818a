"""Posing a model as a problem: the data, the model's starting scale, and its parameters."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from coalscope.core import storage
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.demography import catalogue, models
from coalscope.demography.models import Model
from coalscope.demography.parameter_files import ParameterFile, ParameterSource
from coalscope.demography.timeline import Interval, Sample
from coalscope.inference.engine import Settings
from coalscope.inference.optimise import climb
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.problem import STEP, Infeasible, Problem
from coalscope.inference.results import Starts
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting import corrections, epochs, moments_files, spectrum_file
from coalscope.ld.fitting.likelihood import RATE, MomentsProblem, Predictor
from coalscope.ld.fitting.observations import Observations, usable_cells
from coalscope.ld.fitting.request import Request
from coalscope.ld.models import joint_spectrum, theory

log = logging.getLogger(__name__)

# By unit, the power of the scale by which a parameter changes when all sizes and times do.
POWERS = {"diploids": 1, "generations": 1, "years": 1, "per generation": -1}
_NEAR = 0.5  # to a peak, in log-likelihood
_ROUGH_STEP = 0.02  # for derivatives, where the choice of optimiser says the model is not smooth


class Posed(NamedTuple):
    """What the engine is to solve."""

    problem: Problem
    space: Space
    settings: Settings
    two_locus: MomentsProblem  # the problem, without any spectrum from elsewhere
    starts: Starts | None = None  # how they ended, if the space starts at the best of several


def loaded(source: Any) -> Any:
    """A stats file is opened. Anything else is `Stats` already, or is moments' own."""
    is_file = not isinstance(source, Stats | Mapping) and storage.kind_of(source)
    return Stats.load(source) if is_file else source


@dataclass(frozen=True)
class Study:
    """The data and the user's choices, from which any model becomes a problem."""

    data: Observations
    stats: Stats | None  # None for moments' summaries
    spectrum: FloatArray | None  # one from elsewhere
    request: Request
    settings: Settings
    sampled: Mapping[str, Sample]
    fit_rate: bool

    @classmethod
    def of(
        cls,
        source: Any,
        request: Request,
        settings: Settings,
        sampled: Mapping[str, Sample],
        sfs_file: Any,
        fit_rate: bool,
    ) -> Self:
        stats = source if isinstance(source, Stats) else None
        if request.with_spectrum is None:
            request = replace(request, with_spectrum=_trusts_spectrum(stats, request))
        data = corrections.observe(stats, request) if stats else moments_files.read(source, request)
        for remark in data.remarks:
            log.info(remark)
        populations = data.selection.populations
        spectrum = None if sfs_file is None else spectrum_file.read(sfs_file, populations)
        return cls(data, stats, spectrum, request, settings, sampled, fit_rate)

    @property
    def given(self) -> Values:
        return {**self.settings.start, **self.settings.fix}

    @property
    def has_spectrum(self) -> bool:
        return bool(self.request.with_spectrum) or self.spectrum is not None

    def model(self, source: Any, parameters: ParameterSource) -> Model:
        """A built-in model starts at the scale that suits the data."""
        name, populations = models.built_in_name(source), self.data.selection.populations
        demes = models.demes_of([self.sampled.get(x, x) for x in populations])
        scale = self.scale(models.load(source, None, demes, self.given)) if name else 1.0
        found = models.load(source, parameters, demes, self.given, scale)
        if name == "epochs":
            return self._steps(found, parameters)
        if not found.space.parameters and parameters is None and not self.fit_rate:
            raise InputError(
                "the model has nothing to fit.",
                "A Demes file needs --parameters, and a function needs numbers as arguments.",
            )
        return found

    def scale(self, model: Model) -> float:
        """The power of two by which the starting sizes and times suit the data best."""
        problem = replace(self, fit_rate=False)._problem(model)
        # The user's fractions hold here too, since selfing changes the scale.
        own = {
            p.name: self.given.get(p.name, p.start)
            for p in model.space.free
            if p.unit not in POWERS
        }
        starts = [
            (p.name, p.start, POWERS.get(p.unit, 0)) for p in model.space.adjusted({}, own, {}).free
        ]

        def log_likelihood(scale: float) -> float:
            try:
                return problem.log_likelihood({k: x * scale**n for k, x, n in starts})
            except Infeasible:  # a deme would begin after its ancient sample
                return -math.inf

        # Climb from a typical size: the largest are slow to compute, and seldom needed. Far above a
        # very small population's size the likelihood can rise again, so some small ones are tried.
        usual = next((x for x in 2.0 ** np.arange(14) if log_likelihood(x) > -math.inf), 1.0)
        best, scale = max((log_likelihood(x), x) for x in (usual, 2.0**-4, 2.0**-8))
        for factor in (2, 0.5):
            while 2e-3 < scale * factor < 1e4 and (found := log_likelihood(scale * factor)) > best:
                scale, best = scale * factor, found
        return float(scale)

    def _steps(self, first: Model, parameters: ParameterSource) -> Model:
        if {*self.given, *self.settings.bounds} - {"selfing", RATE} or parameters is not None:
            raise InputError(
                "`epochs` chooses its own parameters, so they cannot be set or bounded."
            )

        def model(history: epochs.History) -> Model:
            sketch = catalogue.steps(first.first_graph.demes[0].name, *history)
            return models.from_sketch("epochs", sketch, ParameterFile([]), "selfing" in self.given)

        size = first.space.parameters["N0"].start
        return model(epochs.choose(lambda history: self.pose(model(history)), size))

    def _problem(self, model: Model) -> MomentsProblem:
        samples = models.samples_of(
            model.first_graph, self.data.selection.populations, self.sampled
        )
        assumed = (self.data.rate or 1.0) if self.fit_rate else None
        step = STEP if self.settings.optimiser == "gauss-newton" else _ROUGH_STEP
        predict = Predictor(model, samples, self.data.selection, assumed, step)
        return MomentsProblem(predict, self.data)

    def pose(self, model: Model) -> tuple[MomentsProblem, Space]:
        problem, parameters = self._problem(model), list(model.space.parameters.values())
        if self.fit_rate:
            if RATE in model.space.parameters:
                raise InputError(f"--fit-rate needs the name '{RATE}'.", "Rename that parameter.")
            start, unit = self.data.rate or 1.0, "per base" if self.data.rate else "times the map"
            parameters.append(
                Parameter(name=RATE, start=start, lower=start / 1e3, upper=start * 1e3, unit=unit)
            )
        space = self.settings.apply(Space(parameters, model.space.orders))
        # This raises an error that names the model's fault, where a fit would only fail.
        plan = theory.within_limit(model.plan(space.values(space.start), problem.predict.samples))
        sizes = [x for step in plan if isinstance(step, Interval) for x in step.sizes if x]
        if all(size.inbreeding == 1 for size in sizes):
            cause = "with a selfing rate of 1 nothing recombines, so LD cannot show sizes or times."
            raise InputError(cause, "Give a rate below 1, or leave it out for effective values.")
        if self.request.with_spectrum and self.stats:
            genomes = [n - 1 for n in self.stats.spectrum.shape[1:]]
            sample = joint_spectrum.fitting_sizes(genomes, plan)
            data = corrections.observe(self.stats, self.request, sample)
            problem = replace(self, data=data)._problem(model)
        if nuisance := problem.predict.selection.nuisance:
            space = Space([*space.parameters.values(), *nuisance.parameters], space.orders)
        return problem, space

    def pose_with_spectrum(self, model: Model) -> Posed:
        """Search from many starts without the slow parts, and add them in one final climb.

        The search holds the nuisance parameters at a first estimate. It keeps only the spectrum of
        one population, which is quick, and without which sizes and an uneven map look alike.
        """
        (two_locus, space), settings = self.pose(model), self.settings
        if not (self.has_spectrum or two_locus.predict.selection.nuisance):
            return Posed(two_locus, space, settings, two_locus)
        quick, once = two_locus, replace(settings, starts=1)
        if self.request.with_spectrum and len(self.data.selection.populations) > 1:
            quick = self._problem(model)
        history = _first_estimate(quick, space, once)
        best = replace(settings, intervals="none").optimise(quick, history)
        first = history.values(best.point)
        problem: Problem = two_locus
        if self.spectrum is not None:
            problem = spectrum_file.together(two_locus, self.spectrum, self.stats, first, settings)
        return Posed(problem, space.starting_at(first), once, two_locus, best.starts)


def _first_estimate(problem: MomentsProblem, space: Space, settings: Settings) -> Space:
    """The space near a peak, with the nuisance parameters held there.

    Held at zero on an uneven map, they could make the highest peak one that only imitates the map.
    """
    usual = {p.name: p.start for p in space.free if p.is_nuisance}
    if not usual:
        return space
    held = space.starting_at(usual, fixed=True)
    found = held.values(replace(settings, intervals="none").optimise(problem, held).point)
    free = space.starting_at(found)
    found = free.values(climb(problem, free, free.start, tolerance=_NEAR).point)
    return space.starting_at(found).starting_at({x: found[x] for x in usual}, fixed=True)


def _trusts_spectrum(stats: Stats | None, request: Request) -> bool:
    """Whether it joins the fit unasked. It tells an uneven map from a history of sizes."""
    if stats is None or request.is_exact or request.statistics or not stats.spectrum.size:
        return False
    if doubt := corrections.spectrum_doubt(stats):
        log.info(f"Fitting without the spectrum, since {doubt}.")
    cells = joint_spectrum.folded_cells(stats.spectrum.sum(axis=0), len(stats.samples))
    return doubt is None and len(usable_cells(cells)) > 0
