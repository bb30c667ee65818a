"""A user's Python function, from parameters to a Demes graph, as a model."""

import inspect
import math
import runpy
import traceback
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

from coalscope.demography import Graph
from coalscope.errors import InputError, listing
from coalscope.inference.parameters import Parameter, Space, Values
from coalscope.inference.problem import Infeasible
from coalscope.ld import templates
from coalscope.ld.builder import Builder
from coalscope.storage import existing


def load_function(reference: str) -> Callable[..., Any]:
    """Run FILE.py, and take its NAME."""
    path, _, name = reference.rpartition(":")
    file = str(existing(path))
    try:
        found = runpy.run_path(file)
    except Exception as error:
        frames = [x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == file]
        line = frames[-1] if frames else getattr(error, "lineno", None)
        cause = f"{type(error).__name__}: {error}"
        raise InputError(cause, "Mend the file.", file=path, line=line) from error
    if not callable(found.get(name)):
        defined = listing(key for key, x in found.items() if inspect.isfunction(x))
        raise InputError(f"no function named {name}.", f"It has {defined or 'none'}.", file=path)
    return found[name]


class FunctionModel:
    """Its arguments are the parameters, and their defaults the starting values.

    A function whose only argument is `params` gets a dictionary of whatever `given` names.
    """

    def __init__(self, function: Callable[..., Any], name: str, given: Values) -> None:
        self.name, self._function = name, function
        arguments = inspect.signature(function).parameters
        self._takes_dictionary = list(arguments) in (["params"], ["parameters"])
        defaults = {} if self._takes_dictionary else {k: x.default for k, x in arguments.items()}
        starts = defaults | {
            k: x for k, x in given.items() if k in defaults or self._takes_dictionary
        }
        if absent := [key for key, x in starts.items() if x is inspect.Parameter.empty]:
            cause = f"{listing(absent)} of {name} has no starting value."
            raise InputError(cause, f"Give it a default, or use --start {absent[0]}=VALUE.")
        self._starts = {
            key: float(x)
            for key, x in starts.items()
            if isinstance(x, Real) and not isinstance(x, bool)
        }
        try:
            graph = self.graph({key: templates.tagged(key, x) for key, x in self._starts.items()})
        except Infeasible as error:
            raise InputError(f"{name} fails at its starting values: {error}") from error
        fields = {key: field for _, field, key in templates.tagged_places(graph)}
        self.space = Space(_parameter(k, x, fields.get(k), graph) for k, x in self._starts.items())

    def graph(self, values: Values) -> Graph:
        own = {key: values[key] for key in self._starts}
        try:
            made = self._function(own) if self._takes_dictionary else self._function(**own)
            made = made.graph() if isinstance(made, Builder) else made
            made = made.resolve() if hasattr(made, "resolve") else made  # a demes.Builder
            if not (hasattr(made, "demes") or isinstance(made, dict)):
                raise TypeError(f"it must return a Demes graph, not {type(made).__name__}")
            return templates.read_graph(made)
        except Exception as error:
            raise Infeasible(f"{type(error).__name__}: {error}".splitlines()[0]) from error

    def document(self, values: Values) -> templates.Document:
        return self.graph(values).asdict_simplified()


def _parameter(name: str, start: float, field: str | int | None, graph: Graph) -> Parameter:
    """A parameter's kind shows in where it lands. One that is only calculated with has none."""
    if field is not None:
        found = templates.kind_of_parameter(name, start, field, graph)
        return replace(found, lower=min(found.lower, start), upper=max(found.upper, start))
    if start > 0:
        return Parameter(name=name, start=start, lower=start / 1e6, upper=start * 1e6)
    reach, anywhere = 10 * max(-start, 1), (-math.inf, math.inf)
    return Parameter(
        name=name, start=start, lower=-reach, upper=reach, log_offset=None, domain=anywhere
    )
