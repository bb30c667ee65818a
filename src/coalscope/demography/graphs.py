"""Demes graphs: reading them, and finding where a parameter's number lands in one."""

import copy
import math
from collections.abc import Iterator, Mapping
from os import PathLike
from typing import Any

from coalscope.core.documents import read_yaml
from coalscope.core.errors import InputError
from coalscope.demography.timeline import Graph
from coalscope.inference.parameters import Parameter

Document = dict[str, Any]

TIMES = ("start_time", "end_time", "time")
SIZES = ("start_size", "end_size")


def file_name(source: object) -> str | None:
    return str(source) if isinstance(source, str | PathLike) else None


def read_document(source: Any) -> Document:
    if isinstance(source, str | PathLike):
        return read_yaml(source)
    return (
        copy.deepcopy(dict(source)) if isinstance(source, Mapping) else source.asdict_simplified()
    )


def resolve(document: Document, file: str | None = None) -> Graph:
    import demes

    try:
        for part in (*document.get("demes", []), *document.get("migrations", [])):
            if part.get("start_time") == "Infinity":  # as Demes writes it in JSON
                part["start_time"] = math.inf
        return demes.Graph.fromdict(document)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"not a valid Demes model: {error.args[0] if error.args else error}"
        raise InputError(cause, "See the Demes specification.", file=file) from error


def read_graph(source: Any) -> Graph:
    """From a graph, a builder (ours or Demes' own), a file or a document."""
    if hasattr(source, "demes"):
        return source
    if isinstance(source, str | PathLike | Mapping):
        return resolve(read_document(source), file_name(source))
    if not hasattr(source, "graph") and not hasattr(source, "resolve"):
        raise InputError(f"a model must be a Demes graph, not {type(source).__name__}.")
    return source.graph() if hasattr(source, "graph") else source.resolve()


def tagged(name: str, value: float) -> float:
    number = Tagged(value)
    number.name = name
    return number


def tagged_places(graph: Graph) -> list[tuple[Any, Any, str]]:
    """Each (owner, attribute or index, parameter) where a tagged number has landed."""
    places = places_of(graph, (*TIMES, *SIZES, "selfing_rate", "rate"))
    found: list[tuple[Any, Any, float]] = [(*place, getattr(*place)) for place in places]
    for owner in (*graph.demes, *graph.pulses):
        found += [(owner.proportions, *item) for item in enumerate(owner.proportions)]
    return [(owner, key, x.name) for owner, key, x in found if isinstance(x, Tagged)]


class Tagged(float):
    """A number that remembers its parameter, so as to show where Demes' defaults carry it."""

    name: str


def places_of(graph: Graph, attributes: tuple[str, ...]) -> Iterator[tuple[Any, str]]:
    epochs = [epoch for deme in graph.demes for epoch in deme.epochs]
    for owner in (*graph.demes, *epochs, *graph.migrations, *graph.pulses):
        # A deme's end_time is its last epoch's, and no slot of its own.
        yield from ((owner, key) for key in attributes if key in type(owner).__slots__)


def kind_of_parameter(name: str, start: float, field: str | int, graph: Graph) -> Parameter:
    common: dict[str, Any] = {"name": name, "start": start}
    if field in SIZES:
        return Parameter(**common, lower=1, upper=1e9, unit="diploids")
    if field in TIMES:
        if start == 0:
            raise InputError(f"the time {name} starts at 0.", "Start it later than the present.")
        one = graph.generation_time or 1
        return Parameter(**common, lower=0.1 * one, upper=1e8 * one, unit=graph.time_units)
    if field == "rate":  # below the offset, migrants are too few to matter
        offset = 0.1 / graph.demes[0].epochs[0].start_size
        unit = "per generation"
        return Parameter(**common, lower=0, upper=1, log_offset=offset, unit=unit, domain=(0, 1))
    return Parameter(**common, lower=0, upper=1, log_offset=None, unit="fraction", domain=(0, 1))


def required_orders(graph: Graph) -> Iterator[tuple[float, float]]:
    """Pairs of times (later, earlier) whose order every valid graph keeps."""
    events = [(pulse.time, [pulse.dest, *pulse.sources]) for pulse in graph.pulses]
    for deme in graph.demes:
        yield from ((epoch.end_time, epoch.start_time) for epoch in deme.epochs)
        events.append((deme.start_time, deme.ancestors))
    for time, names in events:
        for name in names:
            yield from ((graph[name].end_time, time), (time, graph[name].start_time))
