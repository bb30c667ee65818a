"""A Demes model whose numbers are set by named parameters, in the layout that moments uses."""

import bisect
import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import msgspec

from coalscope.core.errors import InputError, check_parameters, listing
from coalscope.core.storage import FilePath
from coalscope.demography import graphs
from coalscope.demography.graphs import Document
from coalscope.demography.timeline import Graph
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.problem import Infeasible

ModelSource = Graph | FilePath | Mapping[str, Any]
Path = tuple[str | int, ...]

_FIELDS = {
    "demes": ("start_time", "proportions"),
    "epochs": ("end_time", *graphs.SIZES, "selfing_rate"),
    "migrations": ("rate", "start_time", "end_time"),
    "pulses": ("time", "proportions"),
}


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    values: list[dict[Literal["demes", "migrations", "pulses"], dict[Any, Any]]] = []
    lower_bound: float = 0.0
    upper_bound: float = math.inf
    description: Any = None


class _Constraint(msgspec.Struct, forbid_unknown_fields=True):
    params: tuple[str, str]
    constraint: Literal["less_than", "greater_than"]
    description: Any = None


class ParameterFile(msgspec.Struct, forbid_unknown_fields=True):
    parameters: list[_Entry]
    constraints: list[_Constraint] = []
    description: Any = None


def read_parameter_file(source: FilePath | Mapping[str, Any]) -> ParameterFile:
    try:
        return msgspec.convert(graphs.read_document(source), ParameterFile, strict=False)
    except msgspec.ValidationError as error:
        remedy = "Each parameter has a name, values, and perhaps lower_bound and upper_bound."
        raise InputError(f"{error}.", remedy, file=graphs.file_name(source)) from error


def stated_orders(
    spec: ParameterFile, parameters: Mapping[str, Parameter]
) -> list[tuple[str, str]]:
    """The file's constraints, as (smaller, larger)."""
    orders = [c.params if c.constraint == "less_than" else c.params[::-1] for c in spec.constraints]
    for pair in orders:
        check_parameters(pair, parameters)
        if len({parameters[name].log_offset for name in pair}) > 1:
            raise InputError(f"a constraint compares {listing(pair)}, which differ in kind.")
    return orders


class _Bound(NamedTuple):
    """A resolved graph, and each place in it (owner, attribute or index) that a parameter sets."""

    graph: Graph
    places: list[tuple[Any, Any, str]]


class Template:
    """A graph for any values of the parameters.

    Demes takes longer to resolve a graph than the equations take to solve it. So a graph is
    resolved once for each order of its events, and after that only its numbers are replaced.
    """

    def __init__(self, model: ModelSource, parameters: FilePath | Mapping[str, Any]) -> None:
        self.name, self._file = (
            graphs.file_name(model) or "a Demes graph",
            graphs.file_name(parameters),
        )
        self._document = graphs.read_document(model)
        graph = graphs.resolve(self._document, graphs.file_name(model))
        spec = read_parameter_file(parameters)
        if hasattr(model, "demes"):
            self._unmerge_migrations(graph, spec)
        self._paths: dict[Path, str] = {}
        found = [self._parameter(entry, graph) for entry in spec.parameters]
        if len(starts := {p.name: p.start for p in found}) < len(found):
            raise self._error("two parameters have the same name.")
        self._remainders = list(self._find_remainders())
        self._times = list({name for path, name in self._paths.items() if path[-1] in graphs.TIMES})
        first = self._bind(starts, graphs.file_name(model))
        times = (getattr(*place) for place in graphs.places_of(first.graph, graphs.TIMES))
        self._fixed_times = list({time for time in times if not isinstance(time, graphs.Tagged)})
        self._graphs = {self._order(starts): first}
        self.space = self._space(found, spec, first.graph)

    def _error(self, cause: str, remedy: str = "") -> InputError:
        return InputError(cause, remedy, file=self._file)

    def _unmerge_migrations(self, graph: Graph, spec: ParameterFile) -> None:
        """Simplifying a graph joins migrations of equal rate; the parameters may part them."""
        used = [str(i) for e in spec.parameters for v in e.values for i in v.get("migrations", {})]
        merged = len(self._document.get("migrations", []))
        if any(i.isdecimal() and int(i) >= merged for i in used):
            self._document["migrations"] = [
                {"source": m.source, "dest": m.dest, "rate": m.rate} | _own_times(graph, m)
                for m in graph.migrations
            ]

    def _parameter(self, entry: _Entry, graph: Graph) -> Parameter:
        paths = [self._locate(entry.name, p) for value in entry.values for p in _leaves(value)]
        for path in paths:
            if (owner := self._paths.setdefault(path, entry.name)) != entry.name:
                raise self._error(f"{owner} and {entry.name} set the same value.", "Keep one.")
        starts = {self._start(entry.name, path, graph) for path in paths}
        if len(starts) != 1 or not math.isfinite(start := float(min(starts))):
            cause = (
                f"{entry.name} needs one finite starting value; the model has {listing(starts)}."
            )
            raise self._error(cause, "Make the values that it sets equal in the model.")
        parameter = graphs.kind_of_parameter(entry.name, start, paths[0][-1], graph)
        lower, upper = max(entry.lower_bound, 0), min(entry.upper_bound, parameter.domain[1])
        if not lower <= start <= upper:
            cause = f"{entry.name} starts at {start:g}, outside its bounds {lower:g}..{upper:g}."
            raise self._error(cause, "Change the model's value or the bounds.")
        lower = lower or min(parameter.lower, start)
        upper = upper if upper < math.inf else max(parameter.upper, start)
        return replace(parameter, lower=lower, upper=upper)

    def _locate(self, name: str, given: Path) -> Path:
        """A path through the parameter file as a path through the model's document."""
        node: Any = self._document
        path: list[str | int] = []
        field = next((i for i, key in enumerate(given) if i % 2 == 0 and key not in _FIELDS), 0)
        if not field or given[field] not in _FIELDS[str(given[field - 2])]:
            allowed = "; ".join(f"{part}: {listing(keys)}" for part, keys in _FIELDS.items())
            raise self._error(f"{name} cannot set {_dotted(given)}.", f"It can set {allowed}.")
        for key in given:
            if isinstance(node, list):
                keys = [x["name"] for x in node] if path == ["demes"] else range(len(node))
                key = {str(k): i for i, k in enumerate(keys)}.get(str(key), -1)
            if key == -1 or not isinstance(node, list | dict):
                remedy = "Epochs, migrations, pulses and proportions are counted from 0."
                raise self._error(f"{name} sets {_dotted(given)}, which the model lacks.", remedy)
            path.append(key)
            node = node[int(key)] if isinstance(node, list) else node.get(key)
        if isinstance(node, list):
            raise self._error(
                f"{name} must say which proportion it sets, as in {{proportions: 0}}."
            )
        return tuple(path)

    def _find_remainders(self) -> Iterator[Path]:
        """A deme's proportions add up to 1: the last that no parameter sets takes what is left."""
        for owner in {path[:-1] for path in self._paths if path[::2] == ("demes", "proportions")}:
            every = [(*owner, i) for i in range(len(_follow(self._document, owner)))]
            if not (unset := [path for path in every if path not in self._paths]):
                raise self._error("a deme's proportions add up to 1, so leave one of them unset.")
            yield unset[-1]

    def _start(self, name: str, path: Path, graph: Graph) -> float:
        node = graph
        if path[0] == "migrations":  # Demes renumbers these, and pulses, as it resolves them
            defaults = self._document.get("defaults", {}).get("migration", {})
            if (value := (defaults | _follow(self._document, path[:2])).get(path[2])) is None:
                raise self._error(f"the model gives {name} no starting value.", "Write one in.")
            return value
        if path[0] == "pulses":
            return _follow(self._document, path)
        for key in path:
            node = node[key] if isinstance(key, int) else getattr(node, key)
        return node

    def _space(self, found: list[Parameter], spec: ParameterFile, graph: Graph) -> Space:
        """The parameters, held to the order that the file states and that Demes requires."""
        parameters = {p.name: p for p in found}
        orders = stated_orders(spec, parameters)
        for later, earlier in graphs.required_orders(graph):
            if not later < earlier:
                continue
            if isinstance(later, graphs.Tagged) and isinstance(earlier, graphs.Tagged):
                orders.append((later.name, earlier.name))
            elif isinstance(later, graphs.Tagged):
                p = parameters[later.name]
                parameters[p.name] = replace(p, upper=min(p.upper, earlier * (1 - 1e-5)))
            elif isinstance(earlier, graphs.Tagged):
                p = parameters[earlier.name]
                parameters[p.name] = replace(p, lower=max(p.lower, later * (1 + 1e-5)))
        return Space(parameters.values(), dict.fromkeys(orders))

    def document(self, values: Values) -> Document:
        """The model as the user wrote it, with these values."""
        document = copy.deepcopy(self._document)
        for path, name in self._paths.items():
            _follow(document, path[:-1])[path[-1]] = values[name]
        for path in self._remainders:
            _balance(_follow(document, path[:-1]), path[-1])
        return document

    def _order(self, values: Values) -> tuple[int, ...]:
        """The rank of each time, which tied times share."""
        own = [values[name] for name in self._times]
        times = sorted(self._fixed_times + own)
        return tuple([bisect.bisect(times, time) for time in own + self._fixed_times])

    def _bind(self, values: Values, file: str | None = None) -> _Bound:
        # Sizes that happen to be equal would make Demes call an epoch constant.
        sizes = {name for path, name in self._paths.items() if path[-1] in graphs.SIZES}
        numbers = {
            name: graphs.tagged(name, value * (1 + 1e-9 * i * (name in sizes)))
            for i, (name, value) in enumerate(values.items(), 1)
        }
        graph = graphs.resolve(self.document(numbers), file)
        return _Bound(graph, graphs.tagged_places(graph))

    def graph(self, values: Values) -> Graph:
        """The graph with these values. It is valid until the next call."""
        if (order := self._order(values)) not in self._graphs:
            try:
                self._graphs[order] = self._bind(values)
            except InputError as error:
                raise Infeasible(str(error).splitlines()[0]) from error
        graph, places = self._graphs[order]
        for owner, key, name in places:
            if isinstance(key, str):
                setattr(owner, key, values[name])
            else:
                owner[key] = values[name]
        left = [_balance(graph.demes[path[1]].proportions, path[3]) for path in self._remainders]
        left += [1 - sum(pulse.proportions) for pulse in graph.pulses]
        if left and min(left) < -1e-12:
            raise Infeasible("proportions add up to more than 1.")
        return graph


def _balance(proportions: list[float], remainder: Any) -> float:
    proportions[remainder] = 1 - sum(x for i, x in enumerate(proportions) if i != remainder)
    return proportions[remainder]


def _own_times(graph: Graph, migration: Any) -> dict[str, float]:
    """A migration's times, where they are not simply those that its two demes share."""
    pair = graph[migration.source], graph[migration.dest]
    shared = {
        "start_time": min(d.start_time for d in pair),
        "end_time": max(d.end_time for d in pair),
    }
    return {key: x for key, default in shared.items() if (x := getattr(migration, key)) != default}


def _leaves(node: Any) -> Iterator[Path]:
    if isinstance(node, Mapping):
        yield from ((key, *rest) for key, child in node.items() for rest in _leaves(child))
    elif isinstance(node, list):
        yield from (path for child in node for path in _leaves(child))
    else:
        yield (node,)


def _follow(node: Any, path: Path) -> Any:
    for key in path:
        node = node[key]
    return node


def _dotted(path: Path) -> str:
    return ".".join(map(str, path))
