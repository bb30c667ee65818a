"""A Demes graph as the steps that a forward-in-time calculation takes, in generations."""

import itertools as it
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from coalscope.core.errors import InputError, listing

Graph = Any  # demes.Graph, which is slow to import
Sample = str | tuple[str, float]  # a deme at its end, or a deme and a time in the graph's units
Shares = dict[int, float]


class Size(NamedTuple):
    """One deme through one step."""

    start: float
    end: float
    is_linear: bool
    inbreeding: float  # F, from selfing


class Interval(NamedTuple):
    """A stretch of time without events. A sample that was already taken has no size."""

    generations: float
    sizes: list[Size | None]
    migrations: list[tuple[int, int, float]]  # destination, source, rate


class Descent(NamedTuple):
    """Splits, pulses, admixture and sampling at one instant: each new deme's shares of the old."""

    shares: list[Shares]


Plan = list[Interval | Descent]
Reader = Callable[[float], float]  # gives the value that a number of the graph stands for


def identifier(name: str) -> str:
    """Demes' names must be identifiers, so `North Sea` is the deme North_Sea."""
    return re.sub(r"\W|^(?=\d)", "_", str(name))


def check_samples(samples: Sequence[Sample]) -> None:
    if isinstance(samples, str) or not len(samples):
        raise InputError("samples must be a list of one or more demes.")


def sample_times(graph: Graph, samples: Sequence[Sample]) -> list[tuple[str, float]]:
    """Each sample's deme and time, once the graph is known to hold them."""
    check_samples(samples)
    found = []
    for sample in samples:
        name, time = (sample, None) if isinstance(sample, str) else sample
        if name not in graph and (name := identifier(name)) not in graph:
            remedy = f"Its demes are {listing(deme.name for deme in graph.demes)}."
            raise InputError(f"the model has no deme {name}.", remedy)
        deme = graph[name]
        if time is not None and not deme.end_time <= time < deme.start_time:
            span = f"from {deme.start_time:g} to {deme.end_time:g}"
            raise InputError(f"deme {name} lives {span}, so it has no sample at {time:g}.")
        found.append((name, deme.end_time if time is None else time))
    return found


def steps(graph: Graph, samples: Sequence[Sample], read: Reader = float) -> Plan:
    """First an endless interval, then the rest in order; after them deme i is sample i."""
    taken = sample_times(graph, samples)
    moments = {time for _, time in taken}
    last = min(moments)
    for deme in graph.demes:
        moments.add(deme.start_time)
        moments.update([epoch.end_time for epoch in deme.epochs])
    for migration in graph.migrations:
        moments.update((migration.start_time, migration.end_time))
    moments.update([pulse.time for pulse in graph.pulses])
    times = sorted([time for time in moments if time >= last], reverse=True)

    live: list[str | int] = [deme.name for deme in graph.demes if deme.start_time == math.inf]
    if len(live) > 1:
        related = _ancestry(graph, {name for name, _ in taken})
        live = [name for name in live if name in related]
    plan: Plan = []
    for start, end in it.pairwise(times):
        plan.append(_interval(graph, live, start, end, read))
        origins = _origins(graph, live, taken, end, read)
        if end == last:
            following: list[str | int] = list(range(len(taken)))
        else:
            following = [
                key for key in origins if isinstance(key, int) or graph[key].end_time < end
            ]
        shares = [origins[key] for key in following]
        if shares != [{i: 1.0} for i in range(len(live))]:
            plan.append(Descent(shares))
        live = following
    return plan


def _ancestry(graph: Graph, names: set[str]) -> set[str]:
    """These demes, and all from which their lineages can come."""
    more = {x for name in names for x in graph[name].ancestors}
    more |= {x.source for x in graph.migrations if x.dest in names}
    more |= {x for pulse in graph.pulses if pulse.dest in names for x in pulse.sources}
    return names if more <= names else _ancestry(graph, names | more)


def root_sizes(plan: Plan) -> list[float]:
    """Those of the oldest demes."""
    assert isinstance(plan[0], Interval)
    return [size.start for size in plan[0].sizes if size]


def deme_count(step: Interval | Descent) -> int:
    """How many demes a step leaves, counting the samples already taken."""
    return len(step.sizes if isinstance(step, Interval) else step.shares)


def most_demes(plan: Plan) -> int:
    return max(map(deme_count, plan))


def _interval(
    graph: Graph, live: list[str | int], start: float, end: float, read: Reader
) -> Interval:
    sizes = [None if isinstance(key, int) else _size(graph[key], start, end, read) for key in live]
    migrations = [
        (live.index(m.dest), live.index(m.source), read(m.rate))
        for m in graph.migrations
        if m.start_time >= start and m.end_time <= end and m.dest in live and m.source in live
    ]
    return Interval((read(start) - read(end)) / (graph.generation_time or 1), sizes, migrations)


def _size(deme: Any, start: float, end: float, read: Reader) -> Size:
    for epoch in deme.epochs:
        if epoch.end_time <= end:
            break
    if epoch.cloning_rate:
        raise InputError(f"deme {deme.name} has a cloning rate, and cloning is not modelled.")
    first, final, selfing = read(epoch.start_size), read(epoch.end_size), read(epoch.selfing_rate)
    if first == final:
        return Size(first, first, False, selfing / (2 - selfing))
    began, is_linear = read(epoch.start_time), epoch.size_function == "linear"
    span = began - read(epoch.end_time)
    a = size_at(first, final, is_linear, (began - read(start)) / span)
    b = size_at(first, final, is_linear, (began - read(end)) / span)
    return Size(a, b, is_linear, selfing / (2 - selfing))


def size_at(start: Any, end: Any, is_linear: bool, fraction: Any) -> Any:
    """For numbers or arrays."""
    return start + (end - start) * fraction if is_linear else start * (end / start) ** fraction


def _origins(
    graph: Graph, live: list[str | int], taken: list[tuple[str, float]], time: float, read: Reader
) -> dict[str | int, Shares]:
    """At one instant, in msprime's order: samples, admixed demes, pulses, and other new demes."""
    origins: dict[str | int, Shares] = {key: {i: 1.0} for i, key in enumerate(live)}

    def mix(name: str, sources: list[str], proportions: list[float]) -> None:
        if min(proportions) < -1e-12:
            raise InputError("proportions add up to more than 1.")
        shares: Shares = {}
        for source, proportion in zip(sources, proportions):
            if source not in origins:  # it has yet to begin, or is unrelated to the samples
                return
            for old, share in origins[source].items():
                shares[old] = shares.get(old, 0.0) + proportion * share
        origins[name] = shares

    for i, (name, sampled) in enumerate(taken):
        if sampled == time:
            origins[i] = origins[name]
    born = [deme for deme in graph.demes if deme.start_time == time]
    for deme in born:
        if len(deme.ancestors) > 1:
            mix(deme.name, deme.ancestors, [*map(read, deme.proportions)])
    for pulse in graph.pulses:
        if pulse.time == time:
            moved = [*map(read, pulse.proportions)]
            mix(pulse.dest, [pulse.dest, *pulse.sources], [1 - sum(moved), *moved])
    for deme in born:
        if len(deme.ancestors) == 1 and deme.ancestors[0] in origins:
            origins[deme.name] = origins[deme.ancestors[0]]
    return origins
