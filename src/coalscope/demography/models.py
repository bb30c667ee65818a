"""Models by name, from a Demes file or from a function, and where their samples come from."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from coalscope.core.errors import InputError, check_parameters, listing
from coalscope.core.storage import FilePath
from coalscope.core.user_functions import function_of
from coalscope.demography import catalogue, graphs, templates, user_models
from coalscope.demography.timeline import Graph, Sample, identifier
from coalscope.inference.parameters import Space, Values

ParameterSource = FilePath | Mapping[str, Any] | None


class Model(Protocol):
    name: str
    space: Space

    def graph(self, values: Values) -> Graph:
        """Raises `Infeasible` where the values make no valid graph."""

    def document(self, values: Values) -> graphs.Document: ...


def built_in_name(model: Any) -> str | None:
    """The built-in model that `model` names, if it does. `epochs` counts as one."""
    if not isinstance(model, str):
        return None
    names, name = [*catalogue.MODELS, "epochs"], model.lower().replace("_", "-")
    if name not in names and re.fullmatch(r"[\w-]+", model) and not Path(model).exists():
        remedy = f"Choose from {listing(names)}; or give FILE.yaml or FILE.py:NAME."
        raise InputError(f"unknown model '{model}'.", remedy)
    return name if name in names else None


def deme_names(populations: Sequence[str]) -> list[str]:
    """The populations' own names, as far as Demes allows."""
    names = [*map(identifier, populations)]
    is_fine = len(set(names)) == len(names) and all(map(str.isidentifier, names))
    return names if is_fine else [f"pop{i}" for i in range(len(names))]


def load(
    model: Any,
    parameters: ParameterSource,
    populations: Sequence[str] | None,
    given: Values,
    scale: float = 1.0,
) -> Model:
    """`given` holds the values that the user has fixed, set or started."""
    found: Model
    if name := built_in_name(model):
        if name == "epochs":
            raise InputError("`epochs` takes its steps from data, so it can only be fitted.")
        names = deme_names(populations or [f"pop{i}" for i in range(catalogue.MODELS[name][0][0])])
        found = catalogue.built_in(name, names, scale=scale, selfing="selfing" in given)
    elif function := function_of(model):
        found = user_models.FunctionModel(*function, given)
    else:
        return templates.Template(model, {"parameters": []} if parameters is None else parameters)
    if parameters is not None:
        # These models name their own parameters, so the file only limits them.
        spec = templates.read_parameter_file(parameters)
        limits = {entry.name: (entry.lower_bound, entry.upper_bound) for entry in spec.parameters}
        known = found.space.parameters
        check_parameters(limits, known)
        limits = {k: (low, min(high, known[k].domain[1])) for k, (low, high) in limits.items()}
        adjusted = found.space.adjusted({}, {}, limits).parameters
        orders = [*found.space.orders, *templates.stated_orders(spec, adjusted)]
        found.space = Space(adjusted.values(), orders)
    return found


def build(
    model: Any, parameters: ParameterSource, values: Values, samples: Sequence[Sample] | None
) -> tuple[Graph, list[Sample]]:
    """A model's graph with some parameters set, and its samples: by default, all living demes."""
    if samples is not None and (isinstance(samples, str) or not len(samples)):
        raise InputError("samples must be a list of one or more demes.")
    names = list(dict.fromkeys(x if isinstance(x, str) else x[0] for x in samples or ()))
    found = load(model, parameters, names, values)
    space = found.space.adjusted(values, {}, {})
    graph = graphs.resolve(found.document({name: p.start for name, p in space.parameters.items()}))
    living = graph.metadata.get("populations") or [x.name for x in graph.demes if x.end_time == 0]
    if samples is None:
        return graph, list(living)
    demes = dict(zip(names, deme_names(names) if built_in_name(model) else names))
    return graph, [demes[x] if isinstance(x, str) else (demes[x[0]], x[1]) for x in samples]


def samples_of(
    graph: Graph, populations: Sequence[str], sampled: Mapping[str, Sample]
) -> list[Sample]:
    """Each population's deme: as `sampled` says, else by name, else in a `Builder`'s order."""
    if unknown := [name for name in sampled if name not in populations]:
        raise InputError(
            f"the data have no population {listing(unknown)}.", f"Try {listing(populations)}."
        )
    names, in_order = deme_names(populations), graph.metadata.get("populations", [])
    if len(in_order) == len(names) and not any(name in graph for name in names):
        names = in_order
    for population, name in zip(populations, names):
        if population not in sampled and name not in graph:
            raise InputError(
                f"the model has no deme {name}; it has {listing(x.name for x in graph.demes)}.",
                f"Rename a deme, or give --sampled '{population}=DEME'.",
            )
    return [sampled.get(population, name) for population, name in zip(populations, names)]
