"""A user's Python function, from parameters to a Demes graph, as a model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from coalscope.core.errors import InputError
from coalscope.core.user_functions import defaults_of, starting_values
from coalscope.demography import graphs
from coalscope.demography.timeline import Graph
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.problem import Infeasible


class FunctionModel:
    """Its arguments are the parameters, and their defaults the starting values.

    A function whose only argument is `params` gets a dictionary of whatever `given` names.
    """

    def __init__(self, function: Callable[..., Any], name: str, given: Values) -> None:
        self.name, self._function = name, function
        defaults = defaults_of(function)
        self._takes_dictionary = list(defaults) in (["params"], ["parameters"])
        self._starts = starting_values(given if self._takes_dictionary else defaults, given, name)
        try:
            graph = self.graph({key: graphs.tagged(key, x) for key, x in self._starts.items()})
        except Infeasible as error:
            raise InputError(f"{name} fails at its starting values: {error}") from error
        fields = {key: field for _, field, key in graphs.tagged_places(graph)}
        self.space = Space(_parameter(k, x, fields.get(k), graph) for k, x in self._starts.items())

    def graph(self, values: Values) -> Graph:
        own = {key: values[key] for key in self._starts}
        try:
            made = self._function(own) if self._takes_dictionary else self._function(**own)
            return graphs.read_graph(made)
        except Exception as error:
            raise Infeasible(f"{type(error).__name__}: {error}".splitlines()[0]) from error

    def document(self, values: Values) -> graphs.Document:
        return self.graph(values).asdict_simplified()


def _parameter(name: str, start: float, field: str | int | None, graph: Graph) -> Parameter:
    """A parameter's kind shows in where it lands. One that is only calculated with has none."""
    if field is not None:
        found = graphs.kind_of_parameter(name, start, field, graph)
        return replace(found, lower=min(found.lower, start), upper=max(found.upper, start))
    return Parameter.around(name, start)
