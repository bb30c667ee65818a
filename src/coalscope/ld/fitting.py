"""`ld fit`: a demographic model from two-locus statistics."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import msgspec
import numpy as np

from coalscope import demography, provenance, storage
from coalscope.demography import Sample
from coalscope.errors import InputError, check_positive, check_range, choose
from coalscope.inference.engine import FitOptions, Settings, conclude
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.problem import STEP, Infeasible, Problem
from coalscope.inference.results import given
from coalscope.io.functions import file_of
from coalscope.ld import catalogue, corrections, epochs, imports, joint, models, outside, theory
from coalscope.ld.calls import KINDS
from coalscope.ld.evolution import Plan
from coalscope.ld.likelihood import RATE, MomentsProblem, Predictor
from coalscope.ld.models import Model
from coalscope.ld.observations import COVARIANCES, Observations
from coalscope.ld.results import Design, Entries, Result
from coalscope.ld.summaries import Stats
from coalscope.storage import FilePath

log = logging.getLogger(__name__)

_ROUGH_STEP = 0.02  # for derivatives, where the choice of optimiser says the model is not smooth


def fit(
    stats: Stats | FilePath | Mapping[Any, Any],
    *,
    model: Any,
    parameters: models.ParameterSource = None,
    sampled: Mapping[str, Sample] | None = None,
    statistics: Sequence[str] | None = None,
    normalise_by: str | None = None,
    covariance: str = "auto",
    calls: str = "auto",
    allow_filtered: bool = False,
    with_sfs: bool = False,
    sfs_file: Any = None,
    mutation_rate: float | None = None,
    callable_length: float | None = None,
    fit_rate: bool = False,
    scaled: bool = False,
    **options: Unpack[FitOptions],
) -> Result:
    """Fit a model to the output of `stats`, or to moments' sums by region, or to its means.

    `model` is a built-in model's name, a Demes model with `parameters`, or a function that returns
    a Demes graph. Each population comes from the deme of its name, at that deme's end, unless
    `sampled` gives it a deme, or a deme and a time.

    `with_sfs` fits the joint spectrum too, and `sfs_file` one from elsewhere. `mutation_rate` and
    `callable_length` add absolute heterozygosity, which lets `fit_rate` fit recombination.
    `scaled` adds the estimates in moments' units.
    """
    settings, source = Settings(**options), stats
    if not isinstance(source, Stats | Mapping) and storage.kind_of(source):
        source = Stats.load(source)
    request: dict[str, Any] = {
        "statistics": statistics.split(",") if isinstance(statistics, str) else statistics,
        "normalise_by": normalise_by,
        "covariance": choose("covariance", covariance, COVARIANCES),
    }
    mutations = _mutations(mutation_rate, callable_length, fit_rate)
    with_blocks = with_sfs and sfs_file is None
    if isinstance(source, Stats):
        _check_stats(source, allow_filtered, with_blocks)
        kind = choose("kind of calls", calls, KINDS)
        observe = partial(
            corrections.from_stats, source, **request, calls=kind, mutations=mutations
        )
        data = observe(spectrum_sizes=())
    elif with_blocks or mutations:
        cause = "moments' summaries hold no spectrum, and no lengths in bases."
        raise InputError(cause, "Start from `ld stats`, or give the spectrum with --sfs-file.")
    else:
        data = imports.read(source, **request)

    for remark in data.remarks:
        log.info(remark)
    study = _Study(data, settings, sampled or {}, fit_rate)
    chosen = study.model(model, parameters)
    problem, space = study.pose(chosen)
    if with_sfs or sfs_file is not None:
        # A spectrum is far slower to compute, so the search from many starts goes without it.
        first = space.values(replace(settings, intervals="none").optimise(problem, space).point)
        space, settings = space.starting_at(first), replace(settings, starts=1)
    if isinstance(source, Stats) and with_blocks:
        demes = theory.most_demes(study.plan(chosen))
        sizes = joint.fitting_sizes([n - 1 for n in source.spectrum.shape[1:]], demes)
        study = replace(study, data=observe(spectrum_sizes=sizes))
        problem = study.pose(chosen)[0]
    whole: Problem = problem
    if sfs_file is not None:
        counts = outside.read(sfs_file, data.selection.populations)
        density = _sites_per_morgan(source) if isinstance(source, Stats) else None
        with settings.workers():
            extra = outside.spectrum_problem(
                counts, study.predictor(chosen), first, density, settings.seed
            )
        whole = outside.Together(problem, extra)
    optimum = settings.optimise(whole, space)
    found = conclude(
        whole,
        space,
        optimum,
        settings,
        warnings=[
            *study.selfing_warnings(chosen),
            *_doubts(problem, space.values(optimum.point), settings),
        ],
        derived=partial(_scaled, chosen, space) if scaled else lambda _: [],
    )
    values = {name: p.estimate for name, p in found["parameters"].items()}
    hashed = [study.data.means, *study.data.covariances, *([] if sfs_file is None else [counts])]
    request |= {
        "stats": given(stats),
        "model": given(model),
        "parameters": given(parameters),
        "sampled": sampled,
        "calls": calls,
        "allow_filtered": allow_filtered,
        "with_sfs": with_sfs,
        "sfs_file": given(sfs_file),
        "mutation_rate": mutation_rate,
        "callable_length": callable_length,
        "fit_rate": fit_rate,
        "scaled": scaled,
    }
    entries = Entries.of(study.data, problem.predict(values))
    inputs = [stats, None if models.built_in_name(model) else file_of(model), parameters, sfs_file]
    return Result(
        model=chosen.name,
        **found,
        data=data.description + (", with a spectrum" if with_sfs or sfs_file is not None else ""),
        data_hash=provenance.data_hash(*hashed),
        series=entries.decay_curves(data.selection.populations),
        entries=entries,
        design=_design(study.data, source),
        stats_provenance=source.provenance if isinstance(source, Stats) else None,
        populations=data.selection.populations,
        normalised_by=data.selection.populations[data.selection.normaliser],
        inbreeding=list(data.inbreeding),
        demes=_plain(chosen.document(values)),
        provenance=provenance.record("ld.fit", inputs, request | options, settings.seed),
    )


def _design(data: Observations, source: Any) -> Design:
    weights = partial(
        Design, between_bins=bool(data.blocks and data.blocks.between_bins), remarks=[*data.remarks]
    )
    if not isinstance(source, Stats):
        return weights()
    samples = [len(members) for members in source.samples.values()]
    return weights(samples=samples, phased=source.phased, rate=source.rate)


def _doubts(problem: MomentsProblem, values: Values, settings: Settings) -> list[str]:
    doubts, entries = [], len(problem.data.means)
    misfit = -2 * problem.log_likelihood(values) / entries
    if (blocks := problem.data.blocks) and len(blocks) < np.bincount(blocks.run).max():
        # With fewer blocks than statistics in a bin, the weights make much of plain noise.
        variances = np.concatenate([c.diagonal() for c in problem.data.covariances])
        misfit = float(np.mean((problem.data.means - problem.predict(values)) ** 2 / variances))
    if misfit > 3 + 20 / entries:
        doubts.append(
            f"The model fits poorly: its misfit is {misfit:.0f} times what noise would give, "
            "and the intervals do not allow for a wrong model."
        )
    if problem.data.blocks is not None and settings.intervals.lower() == "godambe":
        doubts.append("Godambe intervals miss the noise in the weights, so they are too narrow.")
    return doubts


def _mutations(rate: float | None, length: float | None, fit_rate: bool) -> float | None:
    if rate is None and length is None and not fit_rate:
        return None
    if rate is None or length is None:
        raise InputError(
            "absolute heterozygosity needs both --mutation-rate and --callable-length."
        )
    check_range("--mutation-rate, which is per base and generation,", rate, 1e-15, 1e-3)
    check_positive("--callable-length", length)
    return rate * length


def _check_stats(stats: Stats, allow_filtered: bool, with_spectrum: bool) -> None:
    if stats.frequency_filtered and not allow_filtered:
        raise InputError(
            "the calls lack rare alleles, as after a filter on allele frequency, "
            "and the theory cannot allow for that.",
            "Run `ld stats` on the unfiltered calls. If these are unfiltered, --allow-filtered.",
        )
    if with_spectrum and not stats.spectrum.size:
        raise InputError("--with-sfs is limited to 4 populations.", "Choose with --populations.")


def _sites_per_morgan(stats: Stats) -> float:
    """The density of sites around a typical site."""
    return float(stats.pairs.sum() / stats.sites.sum() / (stats.bins[-1] - stats.bins[0]))


def _plain(document: Any) -> Any:
    """A document as JSON can hold it. Demes spells infinity out there."""
    if isinstance(document, Mapping):
        return {str(key): _plain(x) for key, x in document.items()}
    if isinstance(document, list | tuple):
        return [_plain(x) for x in document]
    if isinstance(document, float):
        return "Infinity" if document == math.inf else float(document)
    return msgspec.to_builtins(document, enc_hook=lambda x: np.asarray(x).tolist())


def _scaled(model: Model, space: Space, values: Values) -> list[Parameter]:
    """Sizes over Ne, times over 2 Ne generations, and migration rates times 2 Ne."""
    graph = model.graph(values)
    size = graph.demes[0].epochs[0].start_size
    units = {
        "diploids": ("Ne", 1 / size),
        graph.time_units: ("2 Ne generations", 1 / (2 * size * (graph.generation_time or 1))),
        "per generation": ("per 2 Ne generations", 2 * size),
    }
    found = [Parameter(name="Ne", start=size, lower=1e-9, upper=1e15, unit="diploids")]
    for name, p in space.parameters.items():
        if p.unit in units and not (p.unit == "diploids" and values[name] is size):
            unit, factor = units[p.unit]
            offset = 0.2 if p.log_offset else 0.0
            start, lower = factor * values[name], 0 if offset else 1e-15
            found.append(
                Parameter(
                    name=f"{name}_scaled",
                    start=start,
                    lower=lower,
                    upper=1e15,
                    unit=unit,
                    log_offset=offset,
                )
            )
    return found


@dataclass(frozen=True)
class _Study:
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
        graph = model.graph(model.space.values(model.space.start))
        return models.samples_of(graph, self.data.selection.populations, self.sampled)

    def plan(self, model: Model) -> Plan:
        samples = self.samples(model)
        return theory.make_plan(model.graph(model.space.values(model.space.start)), samples)

    def predictor(self, model: Model) -> Predictor:
        assumed = (self.data.rate or 1.0) if self.fit_rate else None
        return Predictor(model, self.samples(model), self.data.selection, assumed)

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
        step = STEP if self.settings.optimiser == "gauss-newton" else _ROUGH_STEP
        problem = MomentsProblem(self.predictor(model), self.data, step)
        return problem, self.settings.apply(Space(parameters, model.space.orders))

    def selfing_warnings(self, model: Model) -> list[str]:
        """Inbreeding may be the history's or the laboratory's, and the statistics cannot tell."""
        samples = self.samples(model)
        graph = model.graph(model.space.values(model.space.start))
        demes = [graph[name] for name, _ in demography.sample_times(graph, samples)]
        return [
            f"{name} is inbred (F = {f:.2f}), which is allowed for. If it selfs in nature, sizes "
            f"and times are effective ones; for census values give the model a selfing_rate of "
            f"{2 * f / (1 + f):.3f} (in a built-in model, --fix selfing={2 * f / (1 + f):.3f})."
            for name, f, deme in zip(self.data.selection.populations, self.data.inbreeding, demes)
            if f > 0.1 and not any(epoch.selfing_rate for epoch in deme.epochs)
        ]
