"""The screened data, the caller's errors and the habitat, as every model and map takes them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.ibd.calling import error_model
from coalscope.ibd.calling.runs import Runs
from coalscope.ibd.data.layouts import BY_SAMPLE
from coalscope.ibd.data.statsfile import Stats
from coalscope.ibd.fitting.habitats.outlines import Outline
from coalscope.ibd.fitting.preparation import Mend, Segments, prepare
from coalscope.ibd.fitting.rates import Lengths
from coalscope.ibd.fitting.starting_values import FirstFit, first_fit
from coalscope.ibd.models import theory
from coalscope.ibd.models.catalogue import MODELS

# The mating of neighbours raises F too, by about this share of 1 - F, but is slow to undo a
# crossover, and so does not act like selfing.
_FROM_NEIGHBOURS = 0.1


class Given(NamedTuple):
    """The arguments of `fit` and `map` that describe the data."""

    errors: Any
    shortest_true_cm: float
    selfing: float | None
    min_distance: float | str
    screen: bool
    generation_time: float | None

    def selfing_of(self, stats: Stats) -> float:
        """The rate that was given, or else the one that makes the samples' F, if that is high."""
        if self.selfing is not None:
            return self.selfing
        f = stats.inbreeding * stats.is_inbred
        return min(round(2 * f / (1 + f), 3), theory.MOST_SELFING)

    def warnings(self, stats: Stats, data: Segments) -> list[str]:
        """Those about the data, whatever is fitted to them."""
        found = data.left_out.warnings() + data.mended.warnings() + stats.warnings
        if stats.is_inbred and self.selfing is None:
            found.append(
                f"The samples are inbred (F = {stats.inbreeding:.2f}), which was taken as selfing "
                f"at a rate of {self.selfing_of(stats):.2f}. If you know the rate, give --selfing: "
                "the intervals are then narrower."
            )
        elif stats.is_inbred and not self.selfing:
            found.append(
                f"The samples are inbred (F = {stats.inbreeding:.2f}), but are taken as outbred, "
                "which misjudges how many segments they share."
            )
        return found


def posed(
    stats: Stats,
    outline: Outline,
    given: Given,
    is_directional: bool = False,
    resample: str = "places",
) -> FirstFit:
    caller, mend = calling(stats, given.errors, given.shortest_true_cm)
    f = theory.inbreeding(selfing := given.selfing_of(stats))
    data = prepare(
        stats,
        screen=given.screen,
        directional=is_directional,
        habitat=outline.habitat,
        mend=mend,
        ages=_before_youngest(stats.ages_in_generations(given.generation_time)),
    )
    # Calls between samples, not haplotypes, hold the two copies of a homozygous stretch as one.
    if isinstance(caller := caller or data.caller, Runs):
        caller = replace(caller, lineages=_distinct(caller.lineages, f))
    elif not caller and (stats.searched or BY_SAMPLE.intersection(stats.formats)):
        data = replace(data, ploidy=_distinct(data.ploidy, f))
    first = first_fit(data, caller, resample, given.min_distance, outline, f)
    return _doubting_selfing(first, selfing) if selfing and given.selfing is None else first


def calling(
    stats: Stats, errors: Any, shortest_true_cm: float
) -> tuple[error_model.Caller | None, Mend]:
    """The calling errors that are known, and those that the calls must show."""
    if isinstance(errors, str) and errors.lower() == "auto":
        if stats.searched:
            return Runs.own(stats.searched, stats.ploidy), "nothing"
        return None, "threshold and breaks"
    caller = error_model.caller(errors, shortest_true_cm, stats.lengths_cm.sum(), stats.ploidy)
    return caller, "threshold" if caller else "nothing"


def _before_youngest(ages: FloatArray | None) -> FloatArray | None:
    return None if ages is None or not np.ptp(ages) else ages - ages.min()


def _distinct(lineages: float, f: float) -> float:
    return 1 + (lineages - 1) * (1 - f)


def _doubting_selfing(first: FirstFit, s: float) -> FirstFit:
    """Add the error in a measured F to the doubts about the calls."""
    problem, space = first.problem, MODELS["power"].space(first.guess)
    sharing, values = problem.sharing, space.values(space.start)
    f = sharing.lengths.inbreeding
    # After j generations of selfing a sample has 1 - F = 2^-j, and j is geometric.
    among_samples = 4 * s * (1 - s) / ((4 - s) * (2 - s) ** 2)
    error = np.sqrt(among_samples / len(problem.data.samples) + (_FROM_NEIGHBOURS * (1 - f)) ** 2)
    # The logarithm of a rate is nearly linear in that of 1 - F.
    step = 0.1
    lower = replace(sharing, lengths=_with_inbreeding(sharing.lengths, f - step * (1 - f)))
    slopes = np.log(lower.at(values).rates / sharing.at(values).rates) / np.log1p(step)
    known = [] if problem.caller_doubts is None else [problem.caller_doubts]
    doubts = np.concatenate([*known, [slopes * error / (1 - f)]])
    return first._replace(problem=replace(problem, caller_doubts=doubts))


def _with_inbreeding(lengths: Lengths, f: float) -> Lengths:
    if isinstance(caller := lengths.caller, Runs):
        caller = replace(caller, lineages=_distinct(2, f))
    return replace(lengths, caller=caller, ploidy=_distinct(2, f), inbreeding=f)
