"""`ld fit`: a demographic model from two-locus statistics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from coalscope.core import provenance
from coalscope.core.arguments import checked
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import (
    check_generation_time,
    choose,
    listing,
)
from coalscope.core.provenance import Provenance
from coalscope.core.storage import FilePath
from coalscope.core.text import name_list
from coalscope.core.user_functions import file_of
from coalscope.demography import graphs, models, timeline
from coalscope.demography.parameter_files import ParameterSource
from coalscope.demography.timeline import Sample
from coalscope.genotypes.quality.calls import KINDS
from coalscope.inference.engine import FitOptions, Settings, conclude
from coalscope.inference.parameters import Parameter, Values
from coalscope.inference.results import Series
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting import selfing, spectrum_alone, spectrum_file
from coalscope.ld.fitting.likelihood import MomentsProblem
from coalscope.ld.fitting.observations import Observations
from coalscope.ld.fitting.posing import Posed, Study, loaded
from coalscope.ld.fitting.request import COVARIANCES, Request, is_exact, mutations
from coalscope.ld.results import Design, Entries, Result


@checked
def fit(
    stats: Stats | FilePath | Mapping[Any, Any] | np.ndarray,
    *,
    model: Any,
    parameters: ParameterSource = None,
    sampled: Mapping[str, Sample] | None = None,
    statistics: Sequence[str] | None = None,
    normalise_by: str | None = None,
    covariance: str = "auto",
    calls: str = "auto",
    allow_filtered: bool = False,
    distances: str | None = None,
    bins_from: float | None = None,
    bins_to: float | None = None,
    with_sfs: bool | None = None,
    sfs_file: Any = None,
    mutation_rate: float | None = None,
    callable_length: float | None = None,
    fit_rate: bool = False,
    scaled: bool = False,
    generation_time: float | None = None,
    **options: Unpack[FitOptions],
) -> Result:
    """Fit a demographic model to two-locus statistics, with 95% intervals and a test of fit.

    Args:
        stats: The output of `stats` or its file; moments' sums by region, or its means; or a joint
            spectrum alone, as an array or a file.
        model: A built-in model's name, a Demes graph or file, or a function that returns a graph.
        parameters: Which numbers of a Demes model to fit, as a file or a dictionary in moments'
            layout. For other models it gives only bounds and constraints.
        sampled: For any population, its deme, or its deme and a time. By default, the
            deme of its name, at that deme's end.
        statistics: The names of the only statistics to fit, such as "DD_0_0".
        normalise_by: The population whose pi2 and H divide the rest. By default, the first.
        covariance: Whether the weights hold the covariance "between-bins", or only "within-bins".
        calls: "outbred", "inbred", "haploid" or "pseudo-haploid". By default the data decide.
        allow_filtered: Whether to go on although the calls seem filtered on allele frequency.
        distances: "auto" also fits recombination that the map does not show, gene conversion and
            errors in the calls. "exact" takes the map and the calls at their word, and is the
            default only for moments' summaries.
        bins_from: The shortest distance to fit, in Morgans.
        bins_to: The longest distance to fit, in Morgans.
        with_sfs: Whether to fit the stats' joint spectrum too. By default, where it can be trusted.
        sfs_file: A joint spectrum from elsewhere, to fit instead of the stats' own.
        mutation_rate: Per base and generation. With it, absolute heterozygosity is fitted too.
        callable_length: The bases at which a site could have been seen. By default, the stats' own.
        fit_rate: Whether to fit the rate of recombination. That needs `mutation_rate`.
        scaled: Whether to add the estimates in moments' units.
        generation_time: In years. With it, each time is given in years too.
        **options: Those that every fit takes, such as `fix`, `starts` and `intervals`.

    Returns:
        The estimates with their intervals, the fitted Demes model, and any reasons for doubt.

    Examples:
        >>> result = ld.fit("ld.npz", model="split-mig", generation_time=4)
        >>> result.free
        ['Na', 'T', 'N0', 'N1', 'm']
        >>> result.derived["T_years"].unit
        'years'
    """
    call = provenance.Call.of(
        "ld.fit", locals(), by_name=["stats", "model", "parameters", "sfs_file"]
    )
    check_generation_time(generation_time)
    is_spectrum = spectrum_alone.is_spectrum(stats)
    source = stats if is_spectrum else loaded(stats)
    if mutation_rate is not None and callable_length is None and isinstance(source, Stats):
        callable_length = source.callable_length
    request = Request(
        statistics=None if statistics is None else name_list(statistics),
        normalise_by=normalise_by,
        covariance=choose("covariance", covariance, COVARIANCES),
        calls=choose("kind of calls", calls, KINDS),
        allow_filtered=allow_filtered,
        is_exact=is_exact(distances, source),
        bins_from=bins_from,
        bins_to=bins_to,
        with_spectrum=with_sfs if sfs_file is None else False,
        mutations=mutations(mutation_rate, callable_length, fit_rate),
    )
    settings = Settings(**options)
    if (is_spectrum or sfs_file is not None) and "replicates" not in options:
        settings = replace(settings, replicates=spectrum_file.REGIONS)
    inputs = [stats, None if models.built_in_name(model) else file_of(model), parameters, sfs_file]
    record = call.record(
        inputs, settings.seed, statistics=request.statistics, callable_length=callable_length
    )
    with settings.workers():
        if is_spectrum:
            choices = request, settings, sampled or {}, fit_rate
            study, posed = spectrum_alone.pose(source, model, parameters, *choices)
        else:
            study = Study.of(source, request, settings, sampled or {}, sfs_file, fit_rate)
            posed = study.pose_with_spectrum(study.model(model, parameters))
        return solve(study, posed, partial(derived, posed, scaled, generation_time), record)


def solve(
    study: Study,
    posed: Posed,
    derived: Callable[[Values], list[Parameter]],
    record: Provenance,
    is_quiet: bool = False,
) -> Result:
    problem, space, settings, two_locus, starts = posed
    data, model, stats = two_locus.data, two_locus.predict.model, study.stats
    optimum = settings.optimise(problem, space)
    optimum = replace(optimum, starts=starts or optimum.starts)
    is_open = selfing.is_open(two_locus, space) and study.request.calls == "auto"
    warnings = ([selfing.warning(two_locus)] if is_open else []) + (stats.warnings if stats else [])
    if stats:
        warnings += stats.length_doubts * bool(study.request.mutations)
        warnings += _age_warnings(stats, two_locus)
    warnings += _interval_warnings(data, settings.intervals) if problem is two_locus else []
    warnings += [spectrum_alone.LINKAGE] * isinstance(problem, spectrum_file.Spectrum)
    if nuisance := data.selection.nuisance:
        warnings += nuisance.doubts(space.values(optimum.point))
    found = conclude(
        problem, space, optimum, settings, warnings=warnings, derived=derived, is_quiet=is_quiet
    )
    values = {name: p.estimate for name, p in found["parameters"].items()}
    fitted = two_locus.predict(values | {name: p.estimate for name, p in found["nuisance"].items()})
    entries, populations = _entries(data, fitted), data.selection.populations
    outside = [] if study.spectrum is None else [study.spectrum]
    return Result(
        model=model.name,
        **found,
        data=data.description + ", with their spectrum" * study.has_spectrum,
        data_hash=provenance.data_hash(data.means, *data.covariances, *outside),
        series=entries.decay_curves(populations) if entries.cells else _cells(two_locus, values),
        entries=entries,
        design=_design(data, stats),
        stats_provenance=stats.provenance if stats else None,
        samples_left_out=stats.samples_left_out if stats else {},
        sites_left_out=stats.sites_left_out if stats else {},
        populations=populations,
        normalised_by=populations[data.selection.normaliser],
        inbreeding=list(data.inbreeding),
        causes=selfing.causes(stats, posed, optimum, found) if stats and is_open else [],
        demes=graphs.for_json(model.document(values)),
        provenance=record,
    )


def _entries(data: Observations, predicted: FloatArray) -> Entries:
    selection = data.selection
    kept = selection.top < selection.table_size
    return Entries(
        bins=selection.edges.tolist(),
        cells=selection.top[kept].tolist(),
        observed=data.means[kept].tolist(),
        error=data.standard_errors[kept].tolist(),
        fitted=predicted[kept].tolist(),
    )


def _cells(problem: MomentsProblem, values: Values) -> list[Series]:
    """The shares of a spectrum that was fitted alone, from the least to the greatest."""
    data, fitted = problem.data, problem.predict(values)
    shares = np.flatnonzero(data.selection.bottom > data.selection.table_size)
    order = shares[np.argsort(fitted[shares])]
    columns = {"observed": data.means, "fitted": fitted, "error": data.standard_errors}
    lists = {name: x[order].tolist() for name, x in columns.items()}
    return [Series(label="spectrum", x=[*map(float, range(1, len(order) + 1))], **lists)]


def _design(data: Observations, stats: Stats | None) -> Design:
    return Design(
        between_bins=data.blocks is not None and len(data.groups) == 1,
        remarks=[*data.remarks],
        samples=[*map(len, stats.samples.values())] if stats else None,
        phased=stats.phased if stats else None,
        rate=data.rate,
    )


def _age_warnings(stats: Stats, problem: MomentsProblem) -> list[str]:
    """The table's ages may be in years, so they can only be held against the model, not used."""
    ages, graph = (
        {x: stats.ages_in(x) for x in stats.populations},
        problem.predict.model.first_graph,
    )
    found = []
    if mixed := [name for name, own in ages.items() if len(set(own)) > 1]:
        found.append(
            f"The samples of {listing(mixed)} differ in age, and are taken as of one time. Any "
            "drift between their times makes sizes too large: make each time a population, and "
            "place it with --sampled."
        )
    times = {graph[x].end_time if isinstance(x, str) else x[1] for x in problem.predict.samples}
    spans = [(min(own), max(own)) for own in ages.values() if own]
    if len(times) == 1 and any(a[1] < b[0] for a in spans for b in spans):
        found.append(
            "The populations differ in age, but the model samples them at one time. Give `ld fit` "
            "the time of each older one, as in --sampled old=old@500."
        )
    return found


def _interval_warnings(data: Observations, method: str) -> list[str]:
    is_narrow = method == "bootstrap" or (method == "godambe" and data.blocks is not None)
    cause = "miss the fit of the weights to these data's own noise"
    return [f"{method.title()} intervals {cause}, so they are too narrow."] * is_narrow


def derived(posed: Posed, scaled: bool, years: float | None, values: Values) -> list[Parameter]:
    """`years` is the generation time."""
    found = _scaled(posed, values) if scaled else []
    for name, p in posed.space.parameters.items():
        if years and p.unit == "generations":
            in_years = Parameter.around(f"{name}_years", years * values[name])
            found.append(replace(in_years, unit="years"))
    return found


def _scaled(posed: Posed, values: Values) -> list[Parameter]:
    """Sizes over Ne, times over 2 Ne generations, and migration rates times 2 Ne."""
    model, samples = posed.two_locus.predict.model, posed.two_locus.predict.samples
    size, graph = timeline.root_sizes(model.plan(values, samples))[0], model.first_graph
    units = {
        "diploids": ("Ne", 1 / size),
        graph.time_units: ("2 Ne generations", 1 / (2 * size * (graph.generation_time or 1))),
        "per generation": ("per 2 Ne generations", 2 * size),
    }
    quantity = partial(Parameter, lower=1e-15, upper=1e15)
    found = [quantity(name="Ne", start=size, unit="diploids")]
    for name, p in posed.space.parameters.items():
        if p.unit in units and name != getattr(graph.demes[0].epochs[0].start_size, "name", None):
            unit, factor = units[p.unit]
            own = quantity(name=f"{name}_scaled", start=factor * values[name], unit=unit)
            found.append(replace(own, lower=0, log_offset=0.2) if p.log_offset else own)
    return found
