"""`ld fit`: a demographic model from two-locus statistics."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from coalscope.core import provenance, storage
from coalscope.core.arrays import builtins
from coalscope.core.errors import InputError, check_positive, check_range, choose
from coalscope.core.storage import FilePath
from coalscope.core.text import name_list
from coalscope.core.user_functions import file_of
from coalscope.demography import models
from coalscope.demography.models import Model
from coalscope.demography.timeline import Sample
from coalscope.genotypes.quality.calls import KINDS
from coalscope.inference.engine import FitOptions, Settings, conclude
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.results import given
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting import corrections, moments_files, spectrum_file
from coalscope.ld.fitting.likelihood import MomentsProblem
from coalscope.ld.fitting.observations import COVARIANCES, Observations
from coalscope.ld.fitting.posing import Study
from coalscope.ld.models import joint_spectrum
from coalscope.ld.results import Design, Entries, Result

log = logging.getLogger(__name__)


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
    if sfs_file is not None and "replicates" not in options:
        settings = replace(settings, replicates=spectrum_file.REGIONS)
    if not isinstance(source, Stats | Mapping) and storage.kind_of(source):
        source = Stats.load(source)
    request: dict[str, Any] = {
        "statistics": None if statistics is None else name_list(statistics),
        "normalise_by": normalise_by,
        "covariance": choose("covariance", covariance, COVARIANCES),
    }
    own = source if isinstance(source, Stats) else None
    mutations = _mutations(mutation_rate, callable_length, fit_rate)
    with_blocks, calls = with_sfs and sfs_file is None, choose("kind of calls", calls, KINDS)
    if isinstance(source, Stats):
        _check_stats(source, allow_filtered, with_blocks)
        observe = partial(
            corrections.from_stats, source, **request, calls=calls, mutations=mutations
        )
        data = observe(spectrum_sizes=())
    elif with_blocks or mutations:
        cause = "moments' summaries hold no spectrum, and no lengths in bases."
        raise InputError(cause, "Start from `ld stats`, or give the spectrum with --sfs-file.")
    else:
        data = moments_files.read(source, **request)
    counts = None if sfs_file is None else spectrum_file.read(sfs_file, data.selection.populations)
    for remark in data.remarks:
        log.info(remark)

    study = Study(data, settings, sampled or {}, fit_rate)
    chosen = study.model(model, parameters)
    problem, space = study.pose(chosen)
    warnings = study.selfing_warnings(chosen) if calls == "auto" else []
    warnings += own.kin_warnings() if own else []
    if with_spectrum := with_sfs or counts is not None:
        # A spectrum is slower to compute, so the search from many starts goes without it.
        first = space.values(replace(settings, intervals="none").optimise(problem, space).point)
        space, settings = space.starting_at(first), replace(settings, starts=1)
    if own and with_blocks:
        sizes = joint_spectrum.fitting_sizes(
            [n - 1 for n in own.spectrum.shape[1:]], study.plan(chosen)
        )
        study = replace(study, data=observe(spectrum_sizes=sizes))
        problem = study.pose(chosen)[0]
    whole = (
        problem if counts is None else spectrum_file.together(problem, counts, own, first, settings)
    )
    optimum = settings.optimise(whole, space)
    found = conclude(
        whole,
        space,
        optimum,
        settings,
        warnings=warnings + _doubts(problem, settings) * (counts is None),
        derived=partial(_scaled, chosen, space) if scaled else lambda _: [],
    )
    values = {name: p.estimate for name, p in found["parameters"].items()}
    hashed = [study.data.means, *study.data.covariances, *([] if counts is None else [counts])]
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
        data=data.description + ", with a spectrum" * with_spectrum,
        data_hash=provenance.data_hash(*hashed),
        series=entries.decay_curves(data.selection.populations),
        entries=entries,
        design=_design(study.data, own),
        stats_provenance=own.provenance if own else None,
        populations=data.selection.populations,
        normalised_by=data.selection.populations[data.selection.normaliser],
        inbreeding=list(data.inbreeding),
        demes=_plain(chosen.document(values)),
        provenance=provenance.record("ld.fit", inputs, request | options, settings.seed),
    )


def _design(data: Observations, stats: Stats | None) -> Design:
    weights = partial(
        Design, between_bins=bool(data.blocks and data.blocks.between_bins), remarks=[*data.remarks]
    )
    if stats is None:
        return weights()
    samples = [len(members) for members in stats.samples.values()]
    return weights(samples=samples, phased=stats.phased, rate=stats.rate)


def _doubts(problem: MomentsProblem, settings: Settings) -> list[str]:
    doubts = []
    if problem.data.blocks is not None and settings.intervals.lower() == "godambe":
        doubts.append("Godambe intervals miss the noise in the weights, so they are too narrow.")
    if problem.data.blocks is None and settings.intervals.lower() == "bootstrap":
        doubts.append("Refits to given sets miss the noise in the weights, so they are too narrow.")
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


def _plain(document: Any) -> Any:
    """A document as JSON can hold it. Demes spells infinity out there."""
    if isinstance(document, Mapping):
        return {str(key): _plain(x) for key, x in document.items()}
    if isinstance(document, list | tuple):
        return [_plain(x) for x in document]
    if isinstance(document, float):
        return "Infinity" if document == math.inf else float(document)
    return builtins(document)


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
