"""`ibd fit`: dispersal and density from a table of segments."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from coalscope import provenance
from coalscope.errors import InputError, check_positive, check_range, choose
from coalscope.ibd import calling, catalogue, geography, models, pooling, results
from coalscope.ibd.catalogue import Guess
from coalscope.ibd.likelihood import RESAMPLED, SharingProblem
from coalscope.ibd.preparation import prepare
from coalscope.ibd.results import Result, distance_holding
from coalscope.ibd.statsfile import Stats
from coalscope.inference.engine import FitOptions, Settings, conclude
from coalscope.inference.optimise import climb
from coalscope.inference.parameters import Values
from coalscope.inference.results import given
from coalscope.io.functions import file_of
from coalscope.storage import FilePath

log = logging.getLogger(__name__)


def fit(
    stats: Stats | FilePath,
    *,
    model: Any = "power",
    epochs: int = 3,
    dispersal: str = "constant",
    habitat: Sequence[float] | None = None,
    errors: Any = "none",
    shortest_true_cm: float = 1.0,
    min_distance: float | str = "auto",
    screen: bool = True,
    resample: str = "places",
    generation_time: float | None = None,
    **options: Unpack[FitOptions],
) -> Result:
    """Fit dispersal and a history of density.

    `model` is "power", "constant", "power-sum", "exponential", "epochs", or a function of time and
    its own parameters. `dispersal` is "constant", "directional" or "changing". `habitat` is a
    rectangle with reflecting edges: west, east, south, north. `errors` is "none", "fastibd" or a
    table. Pairs closer than `min_distance` km are left out; "auto" is sigma, within which dispersal
    is not yet like diffusion. `screen` leaves out pile-ups, relatives and what was never searched.
    """
    source, stats = stats, stats if isinstance(stats, Stats) else Stats.load(stats)
    dispersal = choose("kind of dispersal", dispersal, catalogue.DISPERSALS)
    if habitat is not None and (len(habitat) != 4 or dispersal == "directional"):
        raise InputError(
            "a habitat is WEST,EAST,SOUTH,NORTH, and needs dispersal without direction."
        )
    check_positive("the generation time", 1 if generation_time is None else generation_time)
    own = {**options.get("start", {}), **options.get("fix", {})}
    family = partial(catalogue.family, model, given=own, dispersal=dispersal, epochs=epochs)
    # The power law's likelihood has one peak.
    has_one_peak = family(Guess()).name in ("power", "constant") and dispersal != "changing"
    settings = Settings(**{"starts": 1 if has_one_peak else 4, **options})  # type: ignore[arg-type]
    caller = calling.caller(errors, shortest_true_cm, stats.lengths_cm.sum(), stats.ploidy)

    data, left_out = prepare(
        stats, screen=screen, directional=dispersal == "directional", habitat=habitat
    )
    pilot = SharingProblem.of(
        data,
        caller,
        catalogue.family("power", Guess(), {}),
        choose("unit to resample", resample, RESAMPLED),
    )
    pilot, values, cutoff = _pilot(pilot, min_distance)
    chosen = family(_guess_from(pilot, values))
    # The pilot has already computed much of what another power law needs.
    problem = pilot if chosen.make is pilot.family.make else replace(pilot, family=chosen)
    space = chosen.space
    guessed = space.starting_at(values) if chosen.name == "power" else space
    space = settings.apply(guessed)
    optimum = settings.optimise(problem, space)
    if "sigma" in settings.start:
        # Where sigma is far too small nothing is shared, and the likelihood is flat.
        again = settings.optimise(problem, replace(settings, start={}).apply(guessed))
        optimum = max(optimum, again, key=lambda x: x.log_likelihood)

    values = space.values(optimum.point)
    ages, history = results.ages(problem, values), chosen.history(values)
    derived = partial(catalogue.derived, chosen, ages["50"], generation_time)
    rectangle = (
        None
        if habitat is None
        else geography.in_habitat(stats.coordinates, stats.geographic, habitat)
    )
    conditions = results.conditions(problem, values["sigma"], derived(values)[1].start, rectangle)
    places, links, overdispersion = results.places_and_links(stats, problem, space, optimum.point)
    segments = int(problem.counts.sum())
    if closer := len(data.cell) - segments:
        log.info("Left out %d segments of pairs closer than %.4g km.", closer, cutoff)
    request = {
        "stats": given(source),
        "model": given(model),
        "epochs": epochs,
        "dispersal": dispersal,
        "habitat": habitat,
        "errors": given(errors),
        "shortest_true_cm": shortest_true_cm,
        "min_distance": min_distance,
        "screen": screen,
        "resample": resample,
        "generation_time": generation_time,
    }
    inputs = [
        source,
        *(x for x in (file_of(model), errors) if isinstance(x, str | Path) and Path(x).is_file()),
    ]
    warnings = [*left_out.warnings(), *_doubts(conditions, rectangle is not None, segments)]
    return Result(
        model=chosen.name,
        **conclude(problem, space, optimum, settings, warnings=warnings, derived=derived),
        data=f"{segments:,} segments among {len(data.samples):,} samples",
        data_hash=provenance.data_hash(problem.distances_km, problem.pairs, problem.counts),
        series=results.sharing_curves(problem, values),
        min_distance_km=float(cutoff),
        segments=segments,
        left_out=left_out,
        diagnosis=results.Diagnosis(
            places=places,
            links=links,
            overdispersion=overdispersion,
            ages=ages,
            ages_years={k: x * generation_time for k, x in ages.items()}
            if generation_time
            else None,
            conditions=conditions,
        ),
        pooled=pooling.Pooled.of(problem, history),
        sample_grid=pooling.SampleGrid.of(stats.coordinates[data.samples], stats.geographic),
        own_density=results.own_density(problem, space, values)
        if isinstance(history, models.Custom)
        else None,
        genome_cm=float(data.genome.lengths_cm.sum()),
        stats_provenance=stats.provenance,
        provenance=provenance.record("ibd.fit", inputs, request | options, settings.seed),
    )


def _doubts(conditions: results.Conditions, has_habitat: bool, segments: int) -> list[str]:
    doubts = []
    if segments < 30:
        doubts.append(f"Too few segments were fitted ({segments}) for the intervals to be trusted.")
    if not conditions.neighbourhood_over_15:
        doubts.append(
            "The neighbourhood size is under 15, where callers join neighbouring segments, "
            "and sigma then comes out too high."
        )
    if not has_habitat and not conditions.habitat_over_10_sigma:
        doubts.append(
            "The samples span under 10 sigma. If the habitat is as small, its edges bias both "
            "estimates: give them with --habitat."
        )
    return doubts


def _pilot(
    problem: SharingProblem, min_distance: float | str
) -> tuple[SharingProblem, Values, float]:
    """The pairs to keep, a power law fitted to them, and the distance that they lie beyond.

    For "auto", pairs closer than sigma go and the power law is refitted, until none is left. Every
    model thus sees the same data, as a comparison needs.
    """
    is_auto = min_distance == "auto"
    cutoff = float(np.finfo(float).tiny) if is_auto else _kilometres(min_distance)
    problem = _beyond(problem, cutoff)
    space = catalogue.family("power", _first_guess(problem), {}).space
    point = space.start
    while True:
        point = climb(problem, space, point).point
        values = space.values(point)
        if is_auto:
            cutoff = max(cutoff, values["sigma"])
        if problem.distances_km[0] >= cutoff:
            return problem, values, cutoff
        # A poor first fit can put sigma far too high, so go a little of the way at a time.
        cutoff = min(cutoff, distance_holding(problem, 0.1))
        problem = _beyond(problem, cutoff)


def _kilometres(distance: float | str) -> float:
    try:
        kilometres = float(distance)
    except ValueError as error:
        raise InputError(f"--min-distance must be auto or a number, not '{distance}'.") from error
    check_range("--min-distance", kilometres, 0, 1e9)
    return kilometres


def _beyond(problem: SharingProblem, distance_km: float) -> SharingProblem:
    first = int(np.searchsorted(problem.data.geography.distances_km, distance_km))
    problem = problem.beyond(max(first, problem.first))
    if not problem.counts.any():
        apart = f"over {distance_km:.4g} km apart" if distance_km > 1e-9 else "in different places"
        raise InputError(
            f"no segment is shared by samples {apart}.",
            "Check the coordinates. Samples must span several times the dispersal distance; "
            "--min-distance 0 keeps every pair.",
        )
    return problem


def _first_guess(problem: SharingProblem) -> Guess:
    """Sigma from how far segments reach, and density from their number."""
    reach = distance_holding(problem, 0.5) or problem.distances_km[-1] or 1.0
    sigma = float(reach * np.sqrt(problem.data.edges_cm[0] / 100) / 2)
    true = problem.rates({"sigma": sigma, "density": 1.0}) - problem.lengths.by_bin(())[-1]
    return Guess(
        sigma=sigma, density=float(max((problem.pairs @ true).sum() / problem.counts.sum(), 1e-12))
    )


def _guess_from(pilot: SharingProblem, values: Values) -> Guess:
    age = float(np.clip(results.ages(pilot, values)["50"], 4, 500))
    return Guess(sigma=values["sigma"], density=values["density"] * age ** -values["beta"], age=age)
