"""Demes graphs: reading them, and finding where a parameter's number lands in one."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

from coalscope.core.arrays import builtins
from coalscope.core.documents import read_yaml
from coalscope.core.errors import InputError
from coalscope.core.tables.cells import heading
from coalscope.demography.timeline import Graph
from coalscope.inference.parameters import Parameter, Values

log = logging.getLogger(__name__)

Document = dict[str, Any]

TIMES = ("start_time", "end_time", "time")
SIZES = ("start_size", "end_size")
NUMBERS = (*TIMES, *SIZES, "selfing_rate", "rate", "proportions")


class Tagged(float):
    """A number that remembers its parameter, so as to show where Demes' defaults carry it."""

    name: str
    rest_of: Sequence[float]  # for a proportion that takes what is left, the others


def tagged(name: str, value: float, rest_of: Sequence[float] = ()) -> float:
    number = Tagged(value)
    number.name, number.rest_of = name, rest_of
    return number


def file_name(source: object) -> str | None:
    return str(source) if isinstance(source, str | PathLike) else None


def mapped(node: Any, change: Callable[[str, Any], Any], field: str = "") -> Any:
    """A copy of a document, with `change(field, value)` in place of each number or text."""
    if isinstance(node, Mapping):
        return {key: mapped(x, change, key) for key, x in node.items()}
    if isinstance(node, list | tuple):
        return [mapped(x, change, field) for x in node]
    return change(field, node)


def for_json(document: Document) -> Document:
    """The document in plain numbers, with infinity spelled out as Demes has it in JSON."""
    plain = mapped(document, lambda _, x: float(x) if isinstance(x, float) else x)
    return builtins(mapped(plain, lambda _, x: "Infinity" if x == math.inf else x))


def read_document(source: Any) -> Document:
    if isinstance(source, str | PathLike):
        source = read_yaml(source)
    return mapped(source if isinstance(source, Mapping) else source.asdict_simplified(), _as_meant)


def _as_meant(field: str, value: Any) -> Any:
    """Demes would take `Generations` for another unit, and divide by any generation time."""
    if field == "time_units" and heading(str(value)) in ("generation", "generations"):
        return "generations"
    return math.inf if field == "start_time" and value == "Infinity" else value


def resolve(document: Document, file: str | None = None) -> Graph:
    import demes

    try:
        graph = demes.Graph.fromdict(document)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        problem = str(error.args[0] if error.args else error).rstrip(".")
        cause = f"not a valid Demes model: {problem}."
        raise InputError(cause, "See the Demes specification.", file=file) from error
    for deme, time in ((graph[x.dest], x.time) for x in graph.pulses if file):
        if time == deme.start_time and len(deme.ancestors) == 1:
            log.warning("The pulse into %s as it begins has no effect, as in msprime.", deme.name)
    return graph


def read_graph(source: Any) -> Graph:
    """From a graph, a builder (ours or Demes' own), a file or a document."""
    if hasattr(source, "demes"):
        return source
    if isinstance(source, str | PathLike | Mapping):
        return resolve(read_document(source), file_name(source))
    if not hasattr(source, "graph") and not hasattr(source, "resolve"):
        raise InputError(f"a model must be a Demes graph, not {type(source).__name__}.")
    return source.graph() if hasattr(source, "graph") else source.resolve()


def numbers(graph: Graph) -> Iterator[tuple[str, float]]:
    """Every number of a graph that a parameter could set, with its field."""
    epochs = [epoch for deme in graph.demes for epoch in deme.epochs]
    for owner in (*graph.demes, *epochs, *graph.migrations, *graph.pulses):
        for field in (x for x in NUMBERS if hasattr(owner, x)):
            value = getattr(owner, field)
            yield from ((field, x) for x in (value if field == "proportions" else [value]))


def parameters_of(graph: Graph, starts: Values) -> list[Parameter]:
    """Each one's unit and range show in the field where its tagged number has landed."""
    fields = {x.name: field for field, x in numbers(graph) if isinstance(x, Tagged)}
    return [
        _parameter(name, x, fields[name], graph) if name in fields else Parameter.around(name, x)
        for name, x in starts.items()
    ]


def _parameter(name: str, start: float, field: str, graph: Graph) -> Parameter:
    common: dict[str, Any] = {"name": name, "start": start}
    if field in SIZES:
        return Parameter(**common, lower=min(1, start), upper=max(1e9, start), unit="diploids")
    if field in TIMES:
        if start == 0:
            raise InputError(f"the time {name} starts at 0.", "Start it later than the present.")
        one = graph.generation_time or 1
        lower, upper = min(0.1 * one, start), max(1e8 * one, start)
        return Parameter(**common, lower=lower, upper=upper, unit=graph.time_units)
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
