"""Models by name, from a Demes file or from a function, and where their samples come from."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from coalscope.core.errors import InputError, listing
from coalscope.core.text import counted
from coalscope.core.user_functions import defaults_of, function_of, starting_values
from coalscope.demography import catalogue, graphs, timeline
from coalscope.demography.parameter_files import ParameterFile, ParameterSource, tagged_document
from coalscope.demography.templates import Template
from coalscope.demography.timeline import Graph, Plan, Sample, identifier
from coalscope.inference.parameters import Values


class FunctionModel:
    """A user's function. Its arguments are the parameters, and their defaults the starting values.

    A function whose only argument is `params` gets a dictionary of whatever `given` names.
    """

    def __init__(
        self, function: Callable[..., Any], name: str, given: Values, limits: ParameterFile
    ) -> None:
        self.name, self._function = name, function
        defaults = defaults_of(function)
        self._takes_dictionary = list(defaults) in (["params"], ["parameters"])
        starts = starting_values(given if self._takes_dictionary else defaults, given, name)
        self._names = list(starts)
        self.first_graph = self._graph({key: graphs.tagged(key, x) for key, x in starts.items()})
        self.space = limits.space(graphs.parameters_of(self.first_graph, starts))

    def document(self, values: Values) -> graphs.Document:
        return self._graph(values).asdict_simplified()

    def plan(self, values: Values, samples: Sequence[Sample]) -> Plan:
        return timeline.steps(self._graph(values), samples)

    def has_slopes(self, values: Values, samples: Sequence[Sample]) -> bool:
        """A user's function takes only plain numbers, so its derivatives come from differences."""
        return False

    def _graph(self, values: Values) -> Graph:
        own = {key: values[key] for key in self._names}
        try:
            made = self._function(own) if self._takes_dictionary else self._function(**own)
            return graphs.read_graph(made)
        except Exception as error:
            at = listing(f"{key} = {x:g}" for key, x in own.items())
            raise InputError(
                f"{self.name} fails at {at}: {type(error).__name__}: {error}"
            ) from error


# Where values make no valid graph, `document` and `plan` raise `InputError`.
Model = Template | FunctionModel


def built_in_name(model: Any) -> str | None:
    """The built-in model that `model` names, if it does."""
    if not isinstance(model, str):
        return None
    names, name = catalogue.MODELS, model.lower().replace("_", "-")
    if name not in names and re.fullmatch(r"[\w-]+", model) and not Path(model).exists():
        remedy = f"Choose from {listing(names)}; or give FILE.yaml or FILE.py:NAME."
        raise InputError(f"unknown model '{model}'.", remedy)
    return name if name in names else None


def deme_names(populations: Sequence[str]) -> list[str]:
    """The populations' own names, as far as Demes allows."""
    names = [*map(identifier, populations)]
    is_fine = len(set(names)) == len(names) and all(map(str.isidentifier, names))
    return names if is_fine else [f"pop{i}" for i in range(len(names))]


def demes_of(samples: Sequence[Sample]) -> list[str]:
    """Each deme once, since several samples may share one."""
    return list(dict.fromkeys(x if isinstance(x, str) else x[0] for x in samples))


def load(
    model: Any,
    parameters: ParameterSource,
    populations: Sequence[str] | None,
    given: Values,
    scale: float = 1.0,
) -> Model:
    """`given` holds the values that the user has fixed, set or started."""
    limits = ParameterFile.read(parameters)
    if name := built_in_name(model):
        counts, sketch = catalogue.MODELS[name]
        names = deme_names(populations or [f"pop{i}" for i in range(counts[0])])
        if len(names) not in counts:
            wanted = f"{counts[0]} to " * (len(counts) > 1) + counted(counts[-1], "population")
            cause = f"the model {name} is for {wanted}, and there are {len(names)}."
            raise InputError(
                cause, "Choose them with `ld stats --populations`, or use another model."
            )
        return from_sketch(name, sketch(*names), limits, "selfing" in given, scale)
    if function := function_of(model):
        return FunctionModel(*function, given, limits)
    document, starts = tagged_document(model, limits, graphs.file_name(parameters))
    return Template(graphs.file_name(model) or "a Demes graph", document, starts, limits)


def from_sketch(
    name: str, sketch: catalogue.Sketch, limits: ParameterFile, selfs: bool, scale: float = 1.0
) -> Template:
    """Sizes and times start at `scale` times the sketch's, and rates of migration as much lower."""
    starts = sketch.starts | ({"selfing": 0.5} if selfs else {})
    factors = dict.fromkeys(graphs.SIZES + graphs.TIMES, scale) | {"rate": 1 / scale}
    scaled = dict(starts)

    def number(field: str, x: Any) -> Any:
        if field not in graphs.NUMBERS or not isinstance(x, str):
            return x
        scaled[x] = starts[x] * factors.get(field, 1)
        return graphs.tagged(x, scaled[x])

    extra = {"selfing_rate": "selfing"} if selfs else {}
    demes = [deme | {"epochs": [x | extra for x in deme["epochs"]]} for deme in sketch.demes]
    events = {"migrations": sketch.migrations, "pulses": sketch.pulses}
    document = graphs.mapped({"time_units": "generations", "demes": demes} | events, number)
    return Template(name, document, scaled, limits.ordering(sketch.orders))


def build(
    model: Any, parameters: ParameterSource, values: Values, samples: Sequence[Sample] | None
) -> tuple[Graph, list[Sample]]:
    """A model's graph with some parameters set, and its samples: by default, all living demes."""
    if samples is not None:
        timeline.check_samples(samples)
    if built_in_name(model) == "epochs":
        raise InputError("`epochs` takes its steps from data, so it can only be fitted.")
    names = demes_of(samples or ())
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
