"""A fit to a joint spectrum, without any two-locus statistics."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from coalscope.core import storage
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError
from coalscope.demography import models
from coalscope.demography.models import Model
from coalscope.demography.parameter_files import ParameterSource
from coalscope.demography.timeline import Sample
from coalscope.genome.spectrum_files import is_named_spectrum, read_joint_spectrum
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Space, Values
from coalscope.ld.fitting import spectrum_file
from coalscope.ld.fitting.observations import Selection
from coalscope.ld.fitting.posing import POWERS, Posed, Study
from coalscope.ld.fitting.request import Request
from coalscope.ld.models import basis, joint_spectrum

LINKAGE = (
    "A spectrum does not show how its sites are linked, so the intervals and the test of fit take "
    "recombination to be as fast as mutation. If it is slower, they are too confident. `ld stats` "
    "on the genotypes would measure the noise."
)


def is_spectrum(source: Any) -> bool:
    if not isinstance(source, str | PathLike):
        return isinstance(source, np.ndarray)
    kind = storage.kind_of(source)
    if kind == storage.STATS and storage.method_of(source, kind) == "sfs":
        remedy = "Write its joint spectrum with `coalscope sfs export`, and fit that."
        raise InputError("this file belongs to the sfs method, not to ld.", remedy, file=source)
    return is_named_spectrum(source)


def pose(
    source: Any,
    model: Any,
    parameters: ParameterSource,
    request: Request,
    settings: Settings,
    sampled: Mapping[str, Sample],
    fit_rate: bool,
) -> tuple[Study, Posed]:
    """The starts take the sites as unlinked, and one climb then uses their simulated noise."""
    if fit_rate or request != Request(is_exact=True, mutations=request.mutations):
        cause = "a spectrum has no statistics, bins, distances or calls to choose among."
        raise InputError(cause, "Leave out those options.")
    counts, names = read_joint_spectrum(source)
    if counts.ndim > basis.MOST_POPULATIONS:
        raise InputError(f"a spectrum can have at most {basis.MOST_POPULATIONS} populations.")
    populations = names or [f"pop{i}" for i in range(counts.ndim)]
    demes = models.demes_of([sampled.get(x, x) for x in populations])
    usual = models.load(model, parameters, demes, given := {**settings.start, **settings.fix})
    starts = {name: p.start for name, p in usual.space.parameters.items()}
    plan = usual.plan(starts, models.samples_of(usual.first_graph, populations, sampled))
    sizes = joint_spectrum.fitting_sizes([n - 1 for n in counts.shape], plan)
    table = Selection.of(populations, np.array([0, 1e-9]), 0, None, [0])
    cells = joint_spectrum.cells(counts, sizes)
    selection = spectrum_file.entries(table, sizes, cells, request.mutations)
    data = spectrum_file.unlinked(selection, cells, request.mutations)
    study = Study(data, None, None, request, settings, sampled, False)
    if request.mutations or not models.built_in_name(model):
        found = study.model(model, parameters)
    else:
        found = models.load(model, parameters, demes, given, _scale(usual, settings))
    problem, space = study.pose(found)
    best = replace(settings, intervals="none").optimise(problem, space)
    if not request.mutations:
        _check_scale(space, best.quadratic.information, space.values(best.point))
    values = space.values(best.point)
    data = spectrum_file.simulated(
        problem.predict, counts, values, settings, mutations=request.mutations
    )
    total = counts.ravel()[1:-1].sum()
    data = replace(data, description=f"a spectrum of {total:,.0f} sites", remarks=[_used(sizes)])
    linked = spectrum_file.Spectrum(replace(problem.predict, selection=data.selection), data, None)
    once = replace(settings, starts=1)
    return study, Posed(linked, space.starting_at(values), once, linked, best.starts)


def _used(sizes: list[int]) -> str:
    return f"The spectrum was folded, and projected to {' by '.join(map(str, sizes))} genomes."


def _scale(model: Model, settings: Settings) -> float:
    """The scale that is set by the first size or time which the user fixed."""
    known = model.space.parameters
    fixed = [x for x in settings.fix if x in known and POWERS.get(known[x].unit) == 1]
    return settings.fix[fixed[0]] / known[fixed[0]].start if fixed else 1.0


def _check_scale(space: Space, information: FloatArray, values: Values) -> None:
    """Refuse a fit that stays the same when every size and time is multiplied alike."""
    way = np.array([POWERS.get(p.unit, 0) * values[p.name] for p in space.free])
    way = way / space.slopes(values)
    if way.any() and way @ information @ way < 1e-9 * information.trace():
        raise InputError(
            "a spectrum shows only the ratios of sizes and times.",
            "Give --mutation-rate and --callable-length, or --fix one size or time.",
        )
