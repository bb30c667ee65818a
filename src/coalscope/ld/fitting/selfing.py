"""The history under each cause of inbreeding, between which the genotypes cannot decide.

Inbreeding that began in the last few generations leaves the history as it is. Selfing all along
slows recombination by 1 - F and hastens drift by 1 + F, so the same LD means larger sizes and
longer times.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from coalscope.core.errors import InputError
from coalscope.core.text import joined
from coalscope.demography.models import Model
from coalscope.demography.timeline import Descent, Plan, Sample
from coalscope.inference.engine import Conclusion, conclude
from coalscope.inference.optimise import Optimum
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.problem import Infeasible
from coalscope.inference.results import Estimate
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting.likelihood import MomentsProblem
from coalscope.ld.fitting.posing import Posed
from coalscope.ld.results import RECENT, SELFING, Cause

log = logging.getLogger(__name__)

_SLIGHT = 0.05  # with a lower F, the two causes differ by under a tenth
_COMPLETE = 0.999  # an F from here up cannot be told from 1, at which nothing recombines
_Z = 1.959964


class Inbreeding(NamedTuple):
    """The F that some populations share, with its 95% interval."""

    populations: list[int]
    estimate: float
    lower: float
    upper: float

    @classmethod
    def of(cls, populations: list[int], f: float, error: float, people: int) -> Self:
        """A score interval, as Wilson's is for a proportion. `error` is that among the blocks.

        People differ far more than blocks do: one with t generations of selfing has 1 - F = 2^-t,
        and t is geometric (David et al. 2007).
        """
        tried, f = 1 - np.geomspace(1, 1 - _COMPLETE, 2000), min(f, _COMPLETE)
        rate = 2 * tried / (1 + tried)
        variance = ((1 - rate) / (1 - rate / 4) - (1 - tried) ** 2) / people + error**2
        held = np.append(tried[(tried - f) ** 2 <= _Z**2 * variance], f)
        return cls(populations, f, float(held.min()), float(held.max()))

    @property
    def may_be_complete(self) -> bool:
        return math.isclose(self.upper, _COMPLETE)

    def as_rate(self) -> Estimate:
        ends = self.estimate, self.lower, 1 if self.may_be_complete else self.upper
        rate, lower, upper = (2 * f / (1 + f) for f in ends)
        return Estimate(estimate=rate, lower=lower, upper=upper, unit="fraction")


@dataclass(frozen=True)
class _Selfing:
    """A model whose samples' demes self. An ancestor selfs as its most outcrossing heir does."""

    model: Model
    by_sample: Sequence[float]  # F

    def has_slopes(self, values: Values, samples: Sequence[Sample]) -> bool:
        return self.model.has_slopes(values, samples)

    def plan(self, values: Values, samples: Sequence[Sample]) -> Plan:
        plan, found = list(self.model.plan(values, samples)), dict(enumerate(self.by_sample))
        lowest = min(self.by_sample)  # for a deme without heirs
        for i, step in reversed([*enumerate(plan)]):
            if isinstance(step, Descent):
                heirs = sorted(
                    (share, -found.get(new, lowest), old)
                    for new, shares in enumerate(step.shares)
                    for old, share in shares.items()
                )
                found = {old: -f for _, f, old in heirs}  # those that take most of it come last
            else:
                each = enumerate(step.sizes)
                sizes = [x and x._replace(inbreeding=found.get(j, lowest)) for j, x in each]
                plan[i] = step._replace(sizes=sizes)
        return plan


def is_open(problem: MomentsProblem, space: Space) -> bool:
    """Whether the samples are inbred, and the model does not say how much they self."""
    epochs = [x for deme in problem.predict.model.first_graph.demes for x in deme.epochs]
    is_stated = any(x.selfing_rate for x in epochs) or "selfing" in space.parameters
    return max(problem.data.inbreeding, default=0) > _SLIGHT and bool(space.free) and not is_stated


def warning(problem: MomentsProblem) -> str:
    each = zip(problem.data.selection.populations, problem.data.inbreeding)
    inbred = joined(f"{name} (F = {f:.2f})" for name, f in each if f > _SLIGHT)
    return (
        f"The samples of {inbred} are inbred, and the cause decides the sizes and times. The main "
        "estimates hold if the inbreeding is recent, as in lines from a laboratory. If the "
        f"population selfs in nature, use those under {SELFING}; or, if field studies give the "
        "rate, put it in the model (in a built-in one, such as --fix selfing=0.97)."
    )


def causes(stats: Stats, posed: Posed, optimum: Optimum, found: Conclusion) -> list[Cause]:
    """The estimates that were `found`, and those with selfing."""
    groups = _groups(stats, posed.two_locus.data.inbreeding)
    recent = Cause(name=RECENT, parameters=found["parameters"], fit_p_value=found["fit_p_value"])
    try:
        return [recent, _selfing(groups, posed, posed.space.values(optimum.point))]
    except (InputError, Infeasible) as error:  # as where fixed times leave selfing no room
        log.warning("The model could not be fitted with selfing: %s", error)
        return [recent]


def _groups(stats: Stats, inbreeding: Sequence[float]) -> list[Inbreeding]:
    """One for all the populations, if their F could be the same; else one for each inbred one."""
    people = np.array([*map(len, stats.samples.values())])
    errors = np.array([np.linalg.norm(x) for _, x in stats.inbreeding()])
    own = [Inbreeding.of([a], *x) for a, x in enumerate(zip(inbreeding, errors, people))]
    shares = people / people.sum()
    mean = min(float(shares @ inbreeding), _COMPLETE)
    if all(x.lower <= mean <= x.upper + 1e-9 for x in own):
        error = float(np.linalg.norm(shares * errors))
        return [Inbreeding.of([*range(len(own))], mean, error, people.sum())]
    return [x for x in own if x.estimate]


def _selfing(groups: list[Inbreeding], posed: Posed, values: Values) -> Cause:
    """The fit with selfing, and refits at the ends of each F's interval to widen its intervals."""
    names, settings = posed.two_locus.data.selection.populations, posed.settings
    middle = np.zeros(len(names))
    for group in groups:
        middle[group.populations] = group.estimate
    problem, space = _posed(posed, values, middle.tolist())
    optimum = replace(settings, starts=1 if len(set(middle)) == 1 else 4).optimise(problem, space)
    found = conclude(problem, space, optimum, settings, is_quiet=True)
    peak, moves = space.values(optimum.point), list[Values]()
    for group in groups:
        for f in group.lower, group.upper:
            moved = middle.copy()
            moved[group.populations] = f
            other, own = _posed(posed, peak, moved.tolist(), middle.tolist())
            moves.append(own.values(replace(settings, starts=1).optimise(other, own).point))
    is_unlimited = any(group.may_be_complete for group in groups)
    estimates = {
        name: _widened(
            x, space.parameters[name], peak[name], [m[name] for m in moves], is_unlimited
        )
        for name, x in found["parameters"].items()
    }
    return Cause(
        name=SELFING,
        parameters=estimates,
        selfing={names[a]: group.as_rate() for group in groups for a in group.populations},
        fit_p_value=found["fit_p_value"],
    )


def _posed(
    posed: Posed, values: Values, inbreeding: list[float], before: Sequence[float] = (0.0,)
) -> tuple[MomentsProblem, Space]:
    """With this selfing, starting from the `values` that suited the F `before`, rescaled."""
    model = posed.two_locus.predict.model
    selfing: Any = _Selfing(model, inbreeding)
    problem = posed.two_locus.with_model(selfing)
    new, old = float(np.mean(inbreeding)), float(np.mean(before))
    slower = (1 - old) / (1 - new)
    factors = {
        "diploids": slower * (1 + new) / (1 + old),
        model.first_graph.time_units: slower,
        "per generation": 1 / slower,
    }

    def rescaled(p: Parameter) -> Parameter:
        if p.fixed:
            return p
        start = min(max(values[p.name] * factors.get(p.unit, 1), p.lower), p.upper)
        offset = p.log_offset and p.log_offset * (1 - new if p.unit == "per generation" else 1)
        return replace(p, start=start, log_offset=offset)

    space = Space(map(rescaled, posed.space.parameters.values()), posed.space.orders)
    is_in_order = space.allows(space.start, 1e-9)
    return problem, space if is_in_order else posed.space.starting_at(values)


def _widened(
    found: Estimate, p: Parameter, peak: float, moved: list[float], is_unlimited: bool
) -> Estimate:
    """Each side of the interval, added in squares to the shifts that the error of F can cause.

    If selfing may be complete, nothing limits how large sizes and times are, or how rare migrants.
    """
    if found.lower is None or found.upper is None or found.fixed:
        return found
    centre = p.to_coordinate(found.estimate)
    shifts = np.reshape([p.to_coordinate(x) - p.to_coordinate(peak) for x in moved], (-1, 2))
    down = math.hypot(p.to_coordinate(found.lower) - centre, *shifts.min(axis=1).clip(max=0))
    up = math.hypot(p.to_coordinate(found.upper) - centre, *shifts.max(axis=1).clip(min=0))
    lower, upper = p.to_value(centre - down), p.to_value(centre + up)
    if is_unlimited and p.unit in ("diploids", "generations", "years", "per generation"):
        lower, upper = (0, upper) if p.unit == "per generation" else (lower, p.upper)
    is_known = found.identified and not (is_unlimited and (lower == 0 or upper == p.upper))
    changes = {"lower": lower, "upper": upper, "standard_error": None, "identified": is_known}
    return msgspec.structs.replace(found, **changes)
