"""`sfs fit`: a coalescent from a frequency spectrum."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from coalscope.core import parallel, provenance, storage, user_functions
from coalscope.core.arguments import checked
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import choose
from coalscope.genome.spectrum import Spectrum
from coalscope.inference.engine import Settings, conclude
from coalscope.inference.parameters import Values
from coalscope.inference.results import Series
from coalscope.inference.simulated.monte_carlo import FitTest, goodness_of_fit
from coalscope.sfs.data.statsfile import Stats
from coalscope.sfs.fitting.data import Data, Options, split
from coalscope.sfs.fitting.derived import RealTime
from coalscope.sfs.fitting.likelihood import Distance, FixedS, MonteCarlo, Poisson
from coalscope.sfs.fitting.weighted import Weighted
from coalscope.sfs.models import catalogue
from coalscope.sfs.models.scaling import Clock
from coalscope.sfs.results.fits import Band, Result, Results

log = logging.getLogger(__name__)

LIKELIHOODS = {kind.name: kind for kind in (FixedS, Weighted, Poisson, MonteCarlo, Distance)}
REPLICATES_OF_LOCI = 400  # each costs more than one of a single locus, and has lighter tails


@checked
def fit(
    spectrum: Any,
    *,
    model: Any,
    growth: bool = False,
    recurrent_mutation: bool | None = None,
    ages: Mapping[float, int] | None = None,
    likelihood: str = "auto",
    mutation_rate: float | None = None,
    callable_length: float | None = None,
    generation_time: float | None = None,
    **options: Unpack[Options],
) -> Any:
    """Fit a coalescent to a frequency spectrum.

    On an unfolded spectrum, the share of sites with the wrong ancestral allele is fitted too.

    Args:
        spectrum: Stats from `stats`, a `Spectrum`, a file of either, or an array of counts with
            perhaps a row for each locus. A list of files or spectra fits each in turn.
        model: A name such as "beta", a coalescent, or a function that returns one.
        growth: Whether to fit exponential growth too.
        recurrent_mutation: Whether a site may mutate more than once. By default it may if an
            alignment has sites with a third allele.
        ages: The number of genomes sampled at each age, in any unit, such as `{0: 40, 900: 12}`.
            By default, what the sample table gave to `stats`.
        likelihood: "fixed-s", "weighted", "poisson", "monte-carlo" or "distance". The default is
            "weighted" for multiple mergers on a recombining genome, and otherwise "fixed-s".
        mutation_rate: Per base and generation. With it, times are given in generations.
        callable_length: The bases searched. By default, what the stats hold.
        generation_time: In years. With it, times are given in years too.
        **options: Those of every fit, and these. `folded` folds the spectrum. `sample_size`, in
            genomes, projects stats, and says which classes a bare row or array holds. `format`
            names a file's layout, and `rows` says whether its rows are "blocks", "loci" or
            "replicates". `population` chooses from stats. `loci` is the number of unlinked loci
            that hold the sites, where the data do not show it. `lump` is the first of the classes
            to add together. `mask_classes` lists classes to leave out; by default, any that a
            frequency filter emptied.

    Returns:
        A `Result`; or for a list of spectra, `Results`.

    Examples:
        >>> found = sfs.fit("spectrum.fs", model="beta", replicates=100)
        >>> alpha = found.parameters["alpha"]
        >>> alpha.lower < 1.4 < alpha.upper
        True
    """
    call = provenance.Call.of("sfs.fit", locals(), by_name=["model"], without=["spectrum"])
    likelihood = choose("likelihood", likelihood, ["auto", *LIKELIHOODS])
    reading, fitting = split(options)
    spectrum = storage.listed(spectrum) if isinstance(spectrum, Iterator | set) else spectrum

    def prepare(source: Any) -> Job:
        data = Data(source, ages=ages, **reading)
        is_implied = mutation_rate is not None and callable_length is None
        length = data.callable_length if is_implied else callable_length
        clock = Clock(mutation_rate, length, generation_time)
        data.warnings += data.stats.length_doubts if data.stats and length else []
        n, folded = data.spectrum.sample_size, data.spectrum.folded
        recurrent = data.shows_recurrence if recurrent_mutation is None else recurrent_mutation
        settings = Settings(**{"starts": 1, **fitting})
        family = catalogue.family(
            model, n, settings, growth=growth, folded=folded, dates=data.dates, recurrent=recurrent
        )
        kind = LIKELIHOODS.get(likelihood, Weighted if Weighted.suits(family, data) else FixedS)
        settings = _suited(settings, data, kind, fitting.get("replicates"))
        inputs = [source, user_functions.file_of(model) if str(model).count(".py:") else None]
        chosen = {"likelihood": kind.name, "replicates": settings.replicates}
        record = call.record(inputs, settings.seed, callable_length=length, **chosen)
        return Job(kind.of(family, data, settings.seed), data, settings, record, clock)

    def run(name: str) -> Result:
        result = jobs[name].run()[0]
        for warning in result.warnings:
            log.warning(f"{name}: {warning}" if name else warning)
        return result

    names = names_of(spectrum)  # every file is checked before any is fitted
    jobs = dict(zip(names, map(prepare, spectrum))) if names else {"": prepare(spectrum)}
    with next(iter(jobs.values())).settings.workers():
        return Results(zip(names, parallel.map(run, names, label="Fitting"))) if names else run("")


def _suited(settings: Settings, data: Data, kind: type[FixedS], replicates: int | None) -> Settings:
    """With as many replicates as the data need, and no intervals if their linkage is unknown."""
    is_costly = kind is Weighted or not (data.design.loci == 1 or data.design.blocks)
    if is_costly and replicates is None:
        settings = replace(settings, replicates=REPLICATES_OF_LOCI)
    if not data.lacks_linkage or settings.intervals == "none":
        return settings
    if settings.intervals != "auto":
        data.require_linkage()
    question = " ".join(data.linkage_question())
    data.warnings.append(f"There are no intervals and no test of fit: {question}")
    return replace(settings, intervals="none")


def names_of(spectra: Any) -> list[str]:
    """What to call each of several spectra; nothing if there is just the one."""
    kinds = str, PathLike, Spectrum, Stats
    if not (isinstance(spectra, list | tuple) and spectra and isinstance(spectra[0], kinds)):
        return []
    stems = [
        Path(Path(x).name.removesuffix(".gz")).stem if isinstance(x, str | PathLike) else "spectrum"
        for x in storage.each_once(spectra)
    ]
    times = Counter(stem.lower() for stem in stems)
    numbered = [f"{x}-{i}" for i, x in enumerate(stems, 1)]
    names = [x if times[x.lower()] == 1 else y for x, y in zip(stems, numbered)]
    return names if len({x.lower() for x in names}) == len(names) else numbered


@dataclass(frozen=True)
class Job:
    """One model, to be fitted to one spectrum."""

    problem: FixedS
    data: Data
    settings: Settings
    record: provenance.Provenance
    clock: Clock

    def run(self) -> tuple[Result, FitTest]:
        problem, data, settings = self.problem, self.data, self.settings
        space, spectrum = problem.family.space, data.spectrum
        start = space.values(problem.best_start()) | dict(settings.start)
        optimum = settings.optimise(problem, space.starting_at(start))
        values = space.values(optimum.point)
        rng = np.random.default_rng([settings.seed, 2])
        test, simulated = goodness_of_fit(problem.for_test_of_fit(), space, optimum.point, rng)
        conclusion = conclude(
            problem,
            space,
            optimum,
            settings,
            warnings=data.warnings + problem.doubts(values),
            quantities=RealTime(problem, values, self.clock),
            p_value=test.p_value,
            is_quiet=True,
        )
        if isinstance(problem, Weighted):  # its chi-square has other weights in every model
            plain = FixedS.of(problem.family, data, settings.seed)
            conclusion["log_likelihood"] = plain.log_likelihood(values)
        series, band = _beside_fit(problem, values, simulated)
        if data.lacks_linkage:  # one locus is only the noisiest case
            conclusion["fit_p_value"], band = None, Band([], [])
        result = Result(
            model=problem.family.name,
            **conclusion,
            data=data.describe(),
            data_hash=provenance.data_hash(spectrum.counts, spectrum.masked),
            series=[series],
            band=band,
            sample_size=spectrum.sample_size,
            folded=spectrum.folded,
            sites=spectrum.sites,
            likelihood=problem.name,
            loci=data.design.unequal_loci or data.design.loci,
            blocks=len(data.design.blocks.counts) if data.design.blocks else None,
            unseen_misfit=None if data.lacks_linkage else test.unseen_misfit(problem.sensitivity),
            pairs=problem.design.mark.pairs if problem.design.mark else None,
            callable_share=spectrum.callable_share,
            masked_classes=(np.flatnonzero(spectrum.masked) + 1).tolist(),
            provenance=self.record,
            stats_provenance=data.stats_provenance,
            samples_left_out=data.samples_left_out,
            sites_left_out=data.sites_left_out,
        )
        return result, test


def _beside_fit(problem: FixedS, values: Values, simulated: FloatArray) -> tuple[Series, Band]:
    pooled, sites = problem.design.classes, problem.spectrum.sites
    widths = pooled.add_up(np.ones(len(pooled.group)))
    expected = pooled.observe(problem.lengths(values)) + 1e-300
    x, observed, fitted, low, high = (
        (totals[: len(widths)] / widths).tolist()
        for totals in (
            pooled.add_up(np.arange(1.0, len(pooled.group) + 1)),
            problem.observed,
            sites * expected / expected.sum(),
            *np.quantile(simulated, [0.025, 0.975], axis=0),
        )
    )
    series = Series(label=problem.family.label, x=x, observed=observed, fitted=fitted)
    return series, Band(low, high)
