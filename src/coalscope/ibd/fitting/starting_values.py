"""The power law that every fit begins with, which chooses the pairs and gives starting values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, check_range
from coalscope.ibd.calling.error_model import Caller
from coalscope.ibd.calling.runs import Runs
from coalscope.ibd.fitting import caller_doubts
from coalscope.ibd.fitting.habitats import cells, edges
from coalscope.ibd.fitting.habitats.outlines import Outline
from coalscope.ibd.fitting.likelihood import SharingProblem
from coalscope.ibd.fitting.preparation import Segments
from coalscope.ibd.fitting.rates import Lengths, Sharing, kernel
from coalscope.ibd.models import theory
from coalscope.ibd.models.catalogue import MODELS, Guess
from coalscope.inference.optimise import climb
from coalscope.inference.parameters import Space

_POWER = MODELS["power"]
_SIGMAS = np.geomspace(0.7, 2, 7)  # over a guess from how far segments reach
_BETAS = np.linspace(-1, 2.5, 15)
# Close kin share few segments short enough to fit, but many pieces if a caller breaks them. It then
# matters that ancestors lived a whole number of generations ago.
_SUMMED = 6
_NEAR = 0.1  # the log-likelihood left to gain, in a fit that only sets the corrections


class FirstFit(NamedTuple):
    problem: SharingProblem  # over the pairs to keep, in the habitat
    guess: Guess
    min_distance_km: float
    outline: Outline  # with any edges that the data revealed
    chance_of_edge: float | None  # if they were asked


def first_fit(
    data: Segments,
    caller: Caller | None,
    resample: str,
    min_distance: float | str,
    outline: Outline,
    inbreeding: float = 0.0,
) -> FirstFit:
    """The pairs to keep, the habitat's edges, and what a power law makes of them.

    For "auto", pairs closer than sigma go and the power law is refitted, until none is left. Every
    model thus sees the same data in the same habitat, as a comparison needs.
    """
    is_auto, habitat, found = min_distance == "auto", outline.habitat, None
    closest = float(np.finfo(float).tiny) if is_auto else _kilometres(min_distance)
    # Pairs over sigma apart do not meet within 0.015 generations, which saves work. Samples of
    # different ages begin to meet abruptly, which takes finer steps.
    youngest, panel = 0.015 if is_auto else 1e-4, 0.4 if data.geography.ages else 1.0
    lengths = Lengths(data.edges_cm, data.genome, data.ploidy, caller, youngest, inbreeding, panel)
    if caller and caller.breaks and not data.geography.ages:
        lengths = replace(lengths, summed=_SUMMED)
    problem = _beyond(_whole(data, lengths, resample), closest)
    space = _POWER.space(_first_guess(problem))
    problem, point, cutoff = _settled(problem, space, space.start, closest, is_auto)
    if outline.may_end and (found := edges.search(problem, space, point, habitat)):
        habitat, point, problem = found.box, found.point, replace(problem, doubts=found.doubts)
    if habitat.has_edges:
        data, parents = cells.within(data, habitat, lengths.reach_km(space.values(point)["sigma"]))
        doubts = problem.doubts and problem.doubts.rows(parents)
        problem = _beyond(replace(_whole(data, lengths, resample), doubts=doubts), closest)
        problem, point, cutoff = _settled(problem, space, point, closest, is_auto)
    problem, point = caller_doubts.settled(problem, space, point)
    sigma, density, beta = (values := space.values(point)).values()
    age = min(max(problem.ages(values)["50"], 4), 500)
    guess = Guess(
        sigma=sigma, density=density * age**-beta, beta=beta, age=age, dimensions=habitat.dimensions
    )
    outline = outline._replace(habitat=habitat)
    return FirstFit(problem, guess, cutoff, outline, found.chance if found else None)


def _whole(data: Segments, lengths: Lengths, resample: str) -> SharingProblem:
    sharing = Sharing(data.geography, lengths, _POWER.history)
    pairs, counts = data.totals(np.ones(len(data.geography.links)))
    return SharingProblem(data=data, sharing=sharing, resample=resample, pairs=pairs, counts=counts)


def _settled(
    problem: SharingProblem, space: Space, point: FloatArray, cutoff: float, is_auto: bool
) -> tuple[SharingProblem, FloatArray, float]:
    """The optimum, once no pair is closer than the cutoff; if `is_auto`, that rises to sigma."""
    is_joined = isinstance(problem.sharing.lengths.caller, Runs)
    while True:
        for _ in range(2 if is_joined else 1):
            values = space.values(point := climb(problem, space, point, tolerance=_NEAR).point)
            problem = replace(problem, sharing=problem.sharing.meeting_once(values).joining(values))
        point = climb(problem, space, point).point
        cutoff = max(cutoff, space.values(point)["sigma"]) if is_auto else cutoff
        if problem.sharing.distances_km[0] >= cutoff:
            return problem, point, cutoff
        # A poor first fit can put sigma far too high, so go a little of the way at a time.
        cutoff = float(min(cutoff, problem.distance_holding(0.1)))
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
    problem = problem.beyond(max(first, problem.sharing.first))
    if not problem.counts.any():
        apart = f"over {distance_km:.4g} km apart" if distance_km > 1e-9 else "in different places"
        raise InputError(
            f"no segment is shared by samples {apart}.",
            "Check the coordinates. Samples must span several times the dispersal distance; "
            "--min-distance 0 keeps every pair.",
        )
    return problem


def _first_guess(problem: SharingProblem) -> Guess:
    """The best point of a grid, judged by the totals for each distance and each length."""
    distances = problem.sharing.distances_km
    reach = problem.distance_holding(0.5) or distances[-1] or 1.0
    sigmas = _SIGMAS * reach / problem.sharing.lengths.reach_km(np.sqrt(8))
    t, _, weights = kernel(problem.sharing.lengths, ())
    true, false, pairs = weights[:-1], weights[-1], problem.pairs
    chance = theory.coalescence(
        distances**2, sigmas[:, None, None] ** 2 * t, t**0, problem.data.geography.dimensions
    )
    powers = t ** _BETAS[:, None]
    # Both are [sigma, beta, row or bin], at a density of 1.
    by_row = (powers * true.sum(axis=1)) @ chance.mT * pairs
    by_bin = (pairs @ chance)[:, None] * powers @ true
    seen = np.append(problem.counts.sum(axis=1), problem.counts.sum(axis=0))
    real = max(seen.sum() / 2 - pairs.sum() * false.sum(), seen.sum() / 20)
    densities = np.maximum(by_row.sum(axis=2) / real, 1e-100)
    due = np.concatenate([by_row, by_bin], axis=2) / densities[:, :, None]
    due += np.append(pairs * false.sum(), pairs.sum() * false) + 1e-200
    i, j = np.unravel_index(np.argmax(np.log(due) @ seen - due.sum(axis=2)), densities.shape)
    guess = Guess(sigma=float(sigmas[i]), beta=float(_BETAS[j]))
    return replace(guess, density=float(densities[i, j]) * guess.age**-guess.beta)
