"""Parameter files in moments' layout: which numbers of a Demes model to fit, and their limits."""

import functools
import logging
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

import msgspec

from coalscope.core.errors import InputError, check_parameters, listing
from coalscope.core.storage import FilePath
from coalscope.demography import graphs
from coalscope.demography.catalogue import Sketch
from coalscope.demography.graphs import Document
from coalscope.demography.timeline import Graph
from coalscope.inference.parameters import Parameter, Space

log = logging.getLogger(__name__)

ParameterSource = FilePath | Mapping[str, Any] | None
Path = tuple[str | int, ...]

# These set moments' optimiser, and the scale of its spectra.
_MOMENTS_SETTINGS = ("uL", "verbose", "log", "method", "maxiter", "perturb")
_FIELDS = {
    "demes": ("start_time", "proportions"),
    "epochs": ("end_time", *graphs.SIZES, "selfing_rate"),
    "migrations": ("rate", "start_time", "end_time"),
    "pulses": ("time", "proportions"),
}


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    values: list[dict[Literal["demes", "migrations", "pulses"], dict[Any, Any]]] = []
    lower_bound: float = -math.inf
    upper_bound: float = math.inf
    description: Any = None

    def limiting(self, parameter: Parameter) -> Parameter:
        """Where the entry states no bound, or one that cannot be reached, the usual one holds."""
        low = max(self.lower_bound, parameter.domain[0])
        high = min(self.upper_bound, parameter.domain[1])
        low = low if low > -math.inf and parameter.slope(low) > 0 else parameter.lower
        return parameter.adjusted(None, None, (low, high if high < math.inf else parameter.upper))


class _Constraint(msgspec.Struct, forbid_unknown_fields=True):
    params: tuple[str, str]
    constraint: Literal["less_than", "greater_than"]
    description: Any = None


class ParameterFile(msgspec.Struct, forbid_unknown_fields=True):
    parameters: list[_Entry]
    constraints: list[_Constraint] = []
    description: Any = None

    @classmethod
    def read(cls, source: ParameterSource) -> Self:
        try:
            document = {"parameters": []} if source is None else graphs.read_document(source)
            if ignored := [key for key in _MOMENTS_SETTINGS if key in document]:
                log.warning(
                    "The parameter file's %s is for moments, and is not used.", listing(ignored)
                )
            own = {key: x for key, x in document.items() if key not in ignored}
            return msgspec.convert(own, cls, strict=False)
        except msgspec.ValidationError as error:
            remedy = "Each parameter has a name, values, and perhaps lower_bound and upper_bound."
            raise InputError(f"{error}.", remedy, file=graphs.file_name(source)) from error

    def ordering(self, pairs: Sequence[tuple[str, str]]) -> Self:
        """With the first of each pair held below the second, too."""
        more = [_Constraint(pair, "less_than") for pair in pairs]
        return msgspec.structs.replace(self, constraints=self.constraints + more)

    def space(self, parameters: Sequence[Parameter]) -> Space:
        """A model's parameters, within this file's bounds and constraints."""
        found = {p.name: p for p in parameters}
        check_parameters([entry.name for entry in self.parameters], found)
        found |= {entry.name: entry.limiting(found[entry.name]) for entry in self.parameters}
        orders = [
            c.params if c.constraint == "less_than" else c.params[::-1] for c in self.constraints
        ]
        for pair in orders:
            check_parameters(pair, found)
            if len({found[name].log_offset for name in pair}) > 1:
                raise InputError(f"a constraint compares {listing(pair)}, which differ in kind.")
        return Space(found.values(), orders)


def tagged_document(
    model: Any, spec: ParameterFile, file: str | None
) -> tuple[Document, dict[str, float]]:
    """The model with a tag on each number that `spec` sets, and the parameters' starting values."""
    document, starts = graphs.read_document(model), dict[str, float]()
    graph = graphs.resolve(document, graphs.file_name(model))
    if hasattr(model, "demes") and _needs_more_migrations(spec, document):
        document["migrations"] = [_one_way(graph, migration) for migration in graph.migrations]
    resolved = graph.asdict()
    try:
        for entry in spec.parameters:
            if entry.name in starts:
                raise InputError("two parameters have the same name.")
            paths = [_locate(document, entry.name, x) for x in _leaves(entry.values)]
            starts[entry.name] = _start(entry, [_value(document, resolved, x) for x in paths])
            for path in paths:
                _tag(document, path, entry.name, starts[entry.name])
    except InputError as error:
        raise InputError(str(error), file=file) from error
    return document, starts


def placed(limits: Document, sketch: Sketch) -> Document:
    """A parameter file that has only names and limits, with the places that each name sets."""
    parts = {
        "demes": {x["name"]: x for x in sketch.demes},
        "migrations": sketch.migrations,
        "pulses": sketch.pulses,
    }
    places: dict[str, list[Any]] = {}
    for *path, name in _numbered(parts):
        if {*path[-2:]} & {*graphs.NUMBERS}:
            nested = functools.reduce(lambda inner, key: {key: inner}, path[::-1])
            places.setdefault(name, []).append(nested)
    entries = [x | {"values": places[x["name"]]} for x in limits["parameters"]]
    return limits | {"parameters": entries}


def _numbered(node: Any) -> Iterator[Any]:
    """The path to each value of a document, and then the value."""
    if isinstance(node, Mapping | list | tuple):
        children = node.items() if isinstance(node, Mapping) else enumerate(node)
        yield from ((key, *rest) for key, child in children for rest in _numbered(child))
    else:
        yield (node,)


def _needs_more_migrations(spec: ParameterFile, document: Document) -> bool:
    """Simplifying a graph joins migrations of equal rate; the parameters may part them."""
    used = [str(i) for e in spec.parameters for v in e.values for i in v.get("migrations", {})]
    return any(i.isdecimal() and int(i) >= len(document.get("migrations", [])) for i in used)


def _one_way(graph: Graph, migration: Any) -> Document:
    """A migration, with its times only where they are not those that its two demes share."""
    a, b = graph[migration.source], graph[migration.dest]
    shared = {
        "start_time": min(a.start_time, b.start_time),
        "end_time": max(a.end_time, b.end_time),
    }
    times = {key: x for key, default in shared.items() if (x := getattr(migration, key)) != default}
    return {"source": a.name, "dest": b.name, "rate": migration.rate} | times


def _leaves(node: Any) -> Iterator[Path]:
    if isinstance(node, Mapping):
        yield from ((key, *rest) for key, child in node.items() for rest in _leaves(child))
    elif isinstance(node, list):
        yield from (path for child in node for path in _leaves(child))
    else:
        yield (node,)


def _locate(node: Any, name: str, given: Path) -> Path:
    """A path through the parameter file as a path through the model's document, `node`."""
    path, dotted = list[str | int](), ".".join(map(str, given))
    field = next((i for i, key in enumerate(given) if i % 2 == 0 and key not in _FIELDS), 0)
    if not field or given[field] not in _FIELDS[str(given[field - 2])]:
        allowed = "; ".join(f"{part}: {listing(keys)}" for part, keys in _FIELDS.items())
        raise InputError(f"{name} cannot set {dotted}.", f"It can set {allowed}.")
    for key in given:
        if isinstance(node, list):
            keys = [x["name"] for x in node] if path == ["demes"] else range(len(node))
            key = {str(k): i for i, k in enumerate(keys)}.get(str(key), -1)
        if key == -1 or not isinstance(node, list | dict):
            remedy = "Epochs, migrations, pulses and proportions are counted from 0."
            raise InputError(f"{name} sets {dotted}, which the model lacks.", remedy)
        path.append(key)
        node = node[int(key)] if isinstance(node, list) else node.get(key)
    if isinstance(node, list):
        raise InputError(f"{name} must say which proportion it sets, as in {{proportions: 0}}.")
    return tuple(path)


def _follow(node: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, node)


def _value(document: Document, resolved: Document, path: Path) -> float:
    """The model's number at this place, or NaN where it has none."""
    if path[0] == "demes":
        return _follow(resolved, path)
    # Demes renumbers migrations and pulses as it resolves them.
    defaults = document.get("defaults", {}).get(str(path[0]).removesuffix("s"), {})
    return _follow({path[2]: math.nan} | defaults | _follow(document, path[:2]), path[2:])


def _start(entry: _Entry, values: list[float]) -> float:
    if len(set(values)) != 1 or not math.isfinite(start := float(values[0])):
        has = listing({"none" if math.isnan(x) else x for x in values}) or "none"
        cause = f"{entry.name} needs one finite starting value; the model has {has}."
        raise InputError(cause, "Write the same number in each place that it sets.")
    if not (lower := max(entry.lower_bound, 0)) <= start <= (upper := entry.upper_bound):
        cause = f"{entry.name} starts at {start:g}, outside its bounds {lower:g}..{upper:g}."
        raise InputError(cause, "Change the model's value or the bounds.")
    return start


def _tag(document: Document, path: Path, name: str, start: float) -> None:
    owner, key = _follow(document, path[:-1]), path[-1]
    old = owner.get(key) if isinstance(owner, dict) else owner[key]
    if isinstance(old, graphs.Tagged) and old.name != name:
        raise InputError(f"{old.name} and {name} set the same value.", "Keep one.")
    owner[key] = graphs.tagged(name, start)
    if path[::2] == ("demes", "proportions") and all(isinstance(x, graphs.Tagged) for x in owner):
        raise InputError("a deme's proportions add up to 1, so leave one of them unset.")
