"""`ibd fit`: dispersal and density from a table of segments."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from coalscope.core import provenance
from coalscope.core.errors import InputError, check_positive, choose
from coalscope.core.storage import FilePath
from coalscope.core.user_functions import file_of
from coalscope.ibd.calling import error_model
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting import pooling
from coalscope.ibd.fitting.diagnosis import Conditions, diagnose
from coalscope.ibd.fitting.geography import in_habitat
from coalscope.ibd.fitting.likelihood import RESAMPLED, SharingProblem
from coalscope.ibd.fitting.preparation import prepare
from coalscope.ibd.fitting.starting_values import fit_pilot
from coalscope.ibd.models import catalogue, histories
from coalscope.ibd.models.catalogue import Family, Guess
from coalscope.ibd.results import Result
from coalscope.inference.engine import FitOptions, Settings, conclude
from coalscope.inference.optimise import Optimum
from coalscope.inference.parameters import Space, Values
from coalscope.inference.results import given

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
    caller = error_model.caller(errors, shortest_true_cm, stats.lengths_cm.sum(), stats.ploidy)
    resampled = choose("unit to resample", resample, RESAMPLED)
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

    with settings.workers():
        data, left_out = prepare(
            stats, screen=screen, directional=dispersal == "directional", habitat=habitat
        )
        power = catalogue.family("power", Guess(), {})
        pilot = SharingProblem.of(data, caller, power, resampled, over_sigma=min_distance == "auto")
        pilot, values, cutoff = fit_pilot(pilot, min_distance)
        chosen, problem, space, optimum = _optimised(pilot, values, family, settings)
        segments, values = int(problem.counts.sum()), space.values(optimum.point)
        if closer := len(data.cell) - segments:
            log.info("Left out %d segments of pairs closer than %.4g km.", closer, cutoff)

        ages, history = problem.ages(values), chosen.history(values)
        derived = partial(catalogue.derived, chosen, ages["50"], generation_time)
        conditions = Conditions.of(
            problem.distances_km[-1],
            values["sigma"],
            derived(values)[1].start,
            None if habitat is None else in_habitat(stats.coordinates, stats.geographic, habitat),
        )
        few = f"Too few segments were fitted ({segments}) for the intervals to be trusted."
        warnings = left_out.warnings() + [few] * (segments < 30) + conditions.warnings()
        is_own = isinstance(history, histories.Custom)
        return Result(
            model=chosen.name,
            diagnosis=diagnose(
                stats, problem, space, optimum.point, conditions, ages, generation_time
            ),
            series=pooling.sharing_curves(problem, values),
            pooled=pooling.Pooled.of(problem, history),
            sample_grid=pooling.SampleGrid.of(stats.coordinates[data.samples], stats.geographic),
            own_density=pooling.Course.of(problem, values, space.names) if is_own else None,
            **conclude(problem, space, optimum, settings, warnings=warnings, derived=derived),
            data=f"{segments:,} segments among {len(data.samples):,} samples",
            data_hash=provenance.data_hash(problem.distances_km, problem.pairs, problem.counts),
            min_distance_km=float(cutoff),
            segments=segments,
            left_out=left_out,
            genome_cm=float(data.genome.lengths_cm.sum()),
            stats_provenance=stats.provenance,
            provenance=provenance.record("ibd.fit", inputs, request | options, settings.seed),
        )


def _optimised(
    pilot: SharingProblem, values: Values, family: Callable[[Guess], Family], settings: Settings
) -> tuple[Family, SharingProblem, Space, Optimum]:
    """The user's model, started from the pilot's `values`."""
    age = min(max(pilot.ages(values)["50"], 4), 500)
    density = values["density"] * age ** -values["beta"]
    chosen = family(Guess(sigma=values["sigma"], density=density, age=age))
    # The pilot has already computed much of what another power law needs.
    problem = pilot if chosen.make is pilot.family.make else replace(pilot, family=chosen)
    guessed = chosen.space.starting_at(values) if chosen.name == "power" else chosen.space
    space = settings.apply(guessed)
    optima = [settings.optimise(problem, space)]
    if "sigma" in settings.start:
        # Where sigma is far too small nothing is shared, and the likelihood is flat.
        optima.append(settings.optimise(problem, replace(settings, start={}).apply(guessed)))
    return chosen, problem, space, max(optima, key=lambda x: x.log_likelihood)
