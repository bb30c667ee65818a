"""`sfs fit`: a coalescent from a frequency spectrum."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from coalscope.core import parallel, provenance, storage, user_functions
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, choose
from coalscope.genome.spectrum import Spectrum
from coalscope.genome.spectrum_files import read_spectrum
from coalscope.genotypes.formats import holds_genotypes, source_of
from coalscope.inference import results
from coalscope.inference.engine import FitOptions, Settings, conclude
from coalscope.inference.optimise import Optimum
from coalscope.inference.parameters import Parameter, Values
from coalscope.sfs.data import stats
from coalscope.sfs.data.statsfile import Stats
from coalscope.sfs.fitting import derived
from coalscope.sfs.fitting.classes import Classes, masking
from coalscope.sfs.fitting.design import Design
from coalscope.sfs.fitting.interpolation import LEAST_SHARE
from coalscope.sfs.fitting.likelihood import LIKELIHOODS, FixedS, MonteCarlo
from coalscope.sfs.models import catalogue
from coalscope.sfs.models.catalogue import Family
from coalscope.sfs.models.scaling import Clock
from coalscope.sfs.results import Band, Profile, Result, Results

log = logging.getLogger(__name__)

REPLICATES_OF_LOCI = 400  # each costs more than one of a single locus, and has lighter tails
_BAND_REPLICATES = 200
_NO_CLOCK = Clock()


class DataOptions(TypedDict, total=False):
    """How `fit` and `compare` read a spectrum. `Data` has the meanings and defaults."""

    folded: bool | None
    sample_size: int | None
    format: str
    rows: str | None
    population: str | None
    loci: int | None
    lump: int | None
    mask_classes: Sequence[int] | None


class Options(DataOptions, FitOptions, total=False):
    pass


class Data:
    """A spectrum, the classes of it that count, and the linkage among its sites.

    `folded` folds it. `population` chooses from a stats file. `loci` is how many unlinked loci the
    sites lie on; by default those of a stats file, or else one. Classes from `lump` up are added
    together. `mask_classes` are left out; by default, any that a frequency filter emptied.
    """

    def __init__(
        self,
        source: Any,
        *,
        folded: bool | None = None,
        sample_size: int | None = None,
        format: str = "auto",
        rows: str | None = None,
        population: str | None = None,
        loci: int | None = None,
        lump: int | None = None,
        mask_classes: Sequence[int] | None = None,
    ) -> None:
        self.lump, self.stats_provenance, self._of_kin = lump, None, list[str]()
        file = source if isinstance(source, str | PathLike) else None
        if holds_genotypes(source):
            if source_of(source).populations() is None:
                raise InputError("this holds genotypes.", "Count them with `sfs stats`.", file=file)
            source = stats.stats(source)
        elif file is not None and storage.kind_of(file) == storage.STATS:
            source = Stats.load(file)
        if isinstance(source, Stats):
            self.stats_provenance, self._of_kin = source.provenance, source.kin_warnings()
            source = source.spectrum(population, sample_size=sample_size, folded=folded)
        elif population is not None:
            raise InputError(
                "--population chooses from a stats file, and this is not one.", file=file
            )
        read = read_spectrum(
            source, format=format, sample_size=sample_size, folded=folded, rows=rows
        )
        self.spectrum = masking(read, mask_classes, loci)
        self.is_filtered = mask_classes is None and self.spectrum.masked[0] > read.masked[0]
        self.classes = Classes.of(self.spectrum, lump)
        if self.spectrum.sites < 1 or len(self.classes) < 2:
            cause = "a fit needs variable sites, and two classes or more to compare."
            raise InputError(cause, file=file)
        self.design = Design.of(self.spectrum, self.classes.pooled(), loci)

    def describe(self) -> str:
        return f"the {self.spectrum.describe()} on {self.design.describe()}"

    @property
    def warnings(self) -> list[str]:
        first = self.classes.firsts[0]
        return self._of_kin + bool(self.is_filtered) * [
            f"The classes below {first} are left out, since a frequency filter seems to have "
            "emptied them. To choose for yourself, give --mask-classes."
        ]


def split(options: Options) -> tuple[DataOptions, FitOptions]:
    reading: Any = {k: x for k, x in options.items() if k in DataOptions.__annotations__}
    return reading, {k: x for k, x in options.items() if k not in reading}  # type: ignore[return-value]


def fit(
    spectrum: Any,
    *,
    model: Any,
    growth: bool = False,
    likelihood: str = "fixed-s",
    mutation_rate: float | None = None,
    callable_length: float | None = None,
    generation_time: float | None = None,
    **options: Unpack[Options],
) -> Any:
    """Fit a model to a spectrum: a file, stats, or the counts in classes 1..n-1. Gives a `Result`.

    A list of files or spectra gives `Results`. `model` is a name, a coalescent, or a function that
    returns one; `growth` fits exponential growth too. On an unfolded spectrum the share of sites
    with the wrong ancestral allele is fitted as well. `likelihood` is "fixed-s", "poisson",
    "monte-carlo" or "distance". With a `mutation_rate` per base and generation and a
    `callable_length`, times are given in generations, and with a `generation_time` in years.
    """
    reading, fitting = split(options)
    likelihood = choose("likelihood", likelihood, LIKELIHOODS)
    real = {
        "mutation_rate": mutation_rate,
        "callable_length": callable_length,
        "generation_time": generation_time,
    }
    spectrum = storage.listed(spectrum) if isinstance(spectrum, Iterator | set) else spectrum
    clock, several = Clock(**real), names_of(spectrum)
    chosen = {"model": results.given(model), "growth": growth, "likelihood": likelihood}
    jobs = []
    for source in spectrum if several else [spectrum]:  # every file is checked before any is fitted
        data = Data(source, **reading)
        replicates = 1000 if data.design.loci == 1 else REPLICATES_OF_LOCI
        settings = Settings(**{"starts": 1, "replicates": replicates, **fitting})  # type: ignore[arg-type]
        n, folded = data.spectrum.sample_size, data.spectrum.folded
        family = catalogue.family(model, n, settings, growth=growth, folded=folded)
        inputs = [source, user_functions.file_of(model) if str(model).count(".py:") else None]
        record = provenance.record("sfs.fit", inputs, chosen | real | options, settings.seed)
        jobs.append((data, family, settings, record))

    def run(i: int) -> Result:
        data, family, settings, record = jobs[i]
        result = fitted(data, family, settings, record, likelihood, clock)
        for warning in result.warnings:
            log.warning(f"{several[i]}: {warning}" if several else warning)
        return result

    with jobs[0][2].workers():
        if not several:
            return run(0)
        return Results(zip(several, parallel.map(run, range(len(jobs)), label="Fitting")))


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
    return [x if times[x.lower()] == 1 else f"{x}-{i}" for i, x in enumerate(stems, 1)]


def fitted(
    data: Data,
    family: Family,
    settings: Settings,
    record: provenance.Provenance,
    likelihood: str = "fixed-s",
    clock: Clock = _NO_CLOCK,
) -> Result:
    space, spectrum, warnings = family.space, data.spectrum, data.warnings
    problem = LIKELIHOODS[likelihood](family, spectrum, data.classes, data.design)
    settings.interval_method(problem)
    if isinstance(problem, MonteCarlo):
        classes = data.classes if data.lump else data.classes.pooled(2, width=1.2)
        problem = replace(problem, classes=classes, seed=settings.seed)
        point = problem.smoothed_peak() if space.free else space.start
        optimum = Optimum(point, problem.quadratic(space, point), [])
        if (count := problem.effective_genealogies(space.values(point))) < 5:
            warnings.append(
                f"The Monte Carlo likelihood rests on {count:.1f} genealogies in effect, so its "
                "peak is unreliable. Use --lump, or the default likelihood."
            )
    else:
        start = space.values(problem.best_start()) | dict(settings.start)
        optimum = settings.optimise(problem, space.starting_at(start))
    values = space.values(optimum.point)
    if impossible := problem.counts[problem.shares(values) < 2 * LEAST_SHARE].sum():
        warnings.append(
            f"The model cannot give {impossible:,.0f} of the sites, so it does not fit."
        )
    common = conclude(problem, space, optimum, settings, warnings=warnings, is_quiet=True)
    common["derived"] = following = derived.estimates(problem, values, clock)
    if following and common["interval_method"] == "simulation":
        rng = np.random.default_rng([settings.seed, 7])
        common["derived"] = derived.Derived(
            following, common["parameters"], problem, clock, rng
        ).with_intervals()
    series, band = _beside_fit(problem, values, settings.seed)
    return Result(
        model=family.name,
        **common,
        data=data.describe(),
        data_hash=provenance.data_hash(spectrum.counts, spectrum.masked),
        series=[series],
        band=band,
        profiles=_profiles(problem, common["parameters"]),
        sample_size=spectrum.sample_size,
        folded=spectrum.folded,
        sites=spectrum.sites,
        likelihood=likelihood,
        loci=data.design.unequal_loci or data.design.loci,
        callable_share=spectrum.callable_share,
        masked_classes=(np.flatnonzero(spectrum.masked) + 1).tolist(),
        provenance=record,
        stats_provenance=data.stats_provenance,
    )


def _beside_fit(problem: FixedS, values: Values, seed: int) -> tuple[results.Series, Band]:
    pooled, sites = problem.design.classes, problem.spectrum.sites
    widths = pooled.add_up(np.ones(len(pooled.group)))
    expected = pooled.observe(problem.lengths(values)) + 1e-300
    simulated = problem.simulate(values, _BAND_REPLICATES, np.random.default_rng([seed, 2]))
    x, observed, fitted, low, high = (
        (totals / widths).tolist()
        for totals in (
            pooled.add_up(np.arange(1.0, len(pooled.group) + 1)),
            problem.observed,
            sites * expected / expected.sum(),
            *np.quantile(simulated, [0.025, 0.975], axis=0),
        )
    )
    label = problem.family.label
    return results.Series(label=label, x=x, observed=observed, fitted=fitted), Band(low, high)


def _profiles(problem: FixedS, estimates: dict[str, results.Estimate]) -> dict[str, Profile]:
    """Over twice each interval, where there is one."""

    def profile(i: int, p: Parameter, ends: FloatArray) -> Profile:
        reach = np.clip(ends + np.diff(ends) * [-0.5, 0.5], *p.coordinate_bounds)
        axis = np.union1d(
            np.linspace(reach[0], reach[1], 24), p.to_coordinate(estimates[p.name].estimate)
        )
        heights = np.concatenate([problem.peaks(problem.observed[None], (i, x))[0] for x in axis])
        return Profile([*map(p.to_value, axis.tolist())], (heights.max() - heights).tolist())

    ends = {name: (x.lower, x.upper) for name, x in estimates.items() if x.lower is not None}
    return {
        p.name: profile(i, p, np.array([*map(p.to_coordinate, ends[p.name])]))  # type: ignore[arg-type]
        for i, p in enumerate(problem.family.space.free)
        if p.name in ends
    }
