"""`ibd fit`: dispersal and density from a table of segments."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from coalscope.core import provenance
from coalscope.core.arguments import checked
from coalscope.core.errors import InputError, check_generation_time, choose
from coalscope.core.storage import FilePath
from coalscope.core.user_functions import file_of
from coalscope.ibd.calling import searched
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting import pooling
from coalscope.ibd.fitting.diagnosis import diagnose
from coalscope.ibd.fitting.habitats import outlines
from coalscope.ibd.fitting.likelihood import RESAMPLED, SharingProblem
from coalscope.ibd.fitting.posing import Given, posed
from coalscope.ibd.fitting.starting_values import FirstFit
from coalscope.ibd.models import catalogue
from coalscope.ibd.results import Result
from coalscope.ibd.results.doubts import of_landscape
from coalscope.ibd.results.pooled import SampleGrid
from coalscope.inference.engine import FitOptions, Settings, conclude
from coalscope.inference.optimise import Optimum
from coalscope.inference.parameters import Space

log = logging.getLogger(__name__)


class _Fitted(NamedTuple):
    model: catalogue.Model
    first: FirstFit
    space: Space
    optimum: Optimum


@checked
def fit(
    stats: Stats | FilePath,
    *,
    model: Any = "power",
    epochs: int = 3,
    dispersal: str = "constant",
    habitat: FilePath | Sequence[float] | None = None,
    selfing: float | None = None,
    errors: Any = "auto",
    shortest_true_cm: float = 1.0,
    min_distance: float | str = "auto",
    screen: bool = True,
    resample: str = "places",
    generation_time: float | None = None,
    **options: Unpack[FitOptions],
) -> Result:
    """Fit dispersal and a history of density.

    Args:
        stats: What `stats` returned, or its file.
        model: "power", "constant", "power-sum", "exponential", "epochs", or a function that gives
            the density from an array of times and its own parameters.
        epochs: The number of steps in the model "epochs".
        dispersal: "constant", "directional" or "changing".
        habitat: "plane", "line", a rectangle (west, east, south, north) or a GeoJSON file. By
            default the habitat is a plane, and the data say where it ends.
        selfing: The share of offspring that are selfed. By default 0, unless the genotypes show
            that the samples are inbred.
        errors: The calling errors: "auto" for those that the calls show, "none", "fastibd", or a
            table such as `errors` makes.
        shortest_true_cm: The shortest true segment that "fastibd" or a table can turn into a call.
        min_distance: Pairs closer than this many km are left out. "auto" is sigma, within which
            dispersal is not yet like diffusion.
        screen: Whether to leave out pile-ups, relatives, and whatever was never searched.
        resample: What a bootstrap draws: pairs of "places", or "segments".
        generation_time: In years. It adds years to the result, and converts ages given in years.
        **options: The keywords of every fit, such as `fix`, `intervals` and `seed`.

    Returns:
        The estimates with their intervals, a test of fit, and a diagnosis.

    Examples:
        >>> found = ibd.fit("ibd.npz", model="constant")
        >>> sigma = found.parameters["sigma"]
        >>> sigma.lower < 10 < sigma.upper
        True
    """
    call = provenance.Call.of("ibd.fit", locals(), by_name=["stats", "model", "errors"])
    named = file_of(model), errors, (described := outlines.parsed(habitat))
    files = [x for x in named if isinstance(x, str | Path) and Path(x).is_file()]
    source, stats = stats, stats if isinstance(stats, Stats) else Stats.load(stats)
    model = catalogue.model_of(model)
    if epochs != catalogue.Guess.epochs and model.name != "epochs":
        raise InputError(f"the model {model.name} has no epochs.", "Add --model epochs.")
    dispersal = choose("kind of dispersal", dispersal, catalogue.DISPERSALS)
    resample = choose("unit to resample", resample, RESAMPLED)
    check_generation_time(generation_time)
    starts = 1 if model.has_one_peak and dispersal != "changing" else 4
    settings = Settings(**{"starts": starts, **options})  # type: ignore[arg-type]
    outline = outlines.outline_of(stats, described, is_directional := dispersal == "directional")
    given = Given(errors, shortest_true_cm, selfing, min_distance, screen, generation_time)

    with settings.workers():
        problem = (first := posed(stats, outline, given, is_directional, resample)).problem
        problem = replace(problem, sharing=replace(problem.sharing, history=model.history))
        guess = replace(first.guess, epochs=epochs, given={**settings.start, **settings.fix})
        space, optimum = _optimised(problem, model.space(guess, dispersal), settings)
        taken = {"dispersal": dispersal, "habitat": described, "selfing": given.selfing_of(stats)}
        record = call.record([source, *files], settings.seed, **taken)
        fitted = _Fitted(model, first._replace(problem=problem), space, optimum)
        return _result(fitted, stats, settings, given, record)


def _optimised(
    problem: SharingProblem, guessed: Space, settings: Settings
) -> tuple[Space, Optimum]:
    space = settings.apply(guessed)
    optima = [settings.optimise(problem, space)]
    if "sigma" in settings.start:
        # Where sigma is far too small nothing is shared, and the likelihood is flat.
        optima.append(settings.optimise(problem, replace(settings, start={}).apply(guessed)))
    return space, max(optima, key=lambda x: x.log_likelihood)


def _result(
    fitted: _Fitted,
    stats: Stats,
    settings: Settings,
    given: Given,
    record: provenance.Provenance,
) -> Result:
    (model, first, space, optimum), generation_time = fitted, given.generation_time
    problem, min_distance_km = first.problem, first.min_distance_km
    data, values, segments = problem.data, space.values(optimum.point), int(problem.counts.sum())
    if closer := len(data.cell) - segments:
        log.info("Left out %d segments of pairs closer than %.4g km.", closer, min_distance_km)
    diagnosis = diagnose(stats, first, space, optimum.point, generation_time)
    few = f"Too few segments were fitted ({segments}) for the intervals to be trusted."
    warnings = given.warnings(stats, data) + [few] * (segments < 30)
    warnings += diagnosis.conditions.warnings() + diagnosis.setting.warnings()
    warnings += of_landscape(diagnosis.uneven_p_value, data.geography.sectors > 1)
    age, dimensions = diagnosis.ages["50"], data.geography.dimensions
    derived = partial(catalogue.derived, model, space, age, dimensions, generation_time)
    return Result(
        **conclude(problem, space, optimum, settings, warnings=warnings, derived=derived),
        model=model.name,
        diagnosis=diagnosis,
        series=pooling.sharing_curves(problem, values),
        pooled=pooling.pooled(problem, values),
        sample_grid=SampleGrid.of(stats.coordinates[data.samples], stats.geographic),
        own_density=pooling.own_density(problem, values, space.names),
        data=f"{segments:,} segments among {len(data.samples):,} samples",
        data_hash=provenance.data_hash(problem.sharing.distances_km, problem.pairs, problem.counts),
        min_distance_km=min_distance_km,
        segments=segments,
        left_out=data.left_out,
        mended=data.mended,
        genome_cm=float(data.genome.lengths_cm.sum()),
        calling=searched.quality(stats.searched) if stats.searched else None,
        stats_provenance=stats.provenance,
        provenance=record,
    )
