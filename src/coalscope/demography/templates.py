"""A Demes document as a model: some of its numbers are tagged with the parameters that set them."""

import bisect
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from coalscope.demography import graphs, timeline
from coalscope.demography.graphs import Document, Tagged
from coalscope.demography.parameter_files import ParameterFile
from coalscope.demography.timeline import Graph, Plan, Sample
from coalscope.inference.parameters import Space, Values


class Template:
    """Demes takes longer to resolve a graph than the equations take to solve it.

    So a graph is resolved once for each order of its events. It then gives the plan for any values
    that keep this order, since each of its tagged numbers is read as that parameter's value.
    """

    def __init__(
        self, name: str, document: Document, starts: Values, limits: ParameterFile
    ) -> None:
        self.name, self._starts, self._limits = name, starts, limits
        self._document = document | {"demes": [*map(_with_remainder, document["demes"])]}
        self.first_graph = graph = self._resolved(starts)
        times = [x for field, x in graphs.numbers(graph) if field in graphs.TIMES]
        self._times = list({x.name for x in times if isinstance(x, Tagged)})
        self._fixed_times = list({x for x in times if not isinstance(x, Tagged)})
        self._graphs = {self._order(starts, []): graph}

    @cached_property
    def space(self) -> Space:
        parameters = graphs.parameters_of(self.first_graph, self._starts)
        return _in_order(self._limits.space(parameters), self.first_graph)

    def document(self, values: Values) -> Document:
        """The model as the user wrote it, with these values."""
        return graphs.mapped(self._document, lambda _, x: _read(values, x))

    def plan(self, values: Values, samples: Sequence[Sample]) -> Plan:
        order = self._order(values, [x[1] for x in samples if not isinstance(x, str)])
        if order not in self._graphs:
            self._graphs[order] = self._resolved(values)
        return timeline.steps(self._graphs[order], samples, partial(_read, values))

    def has_slopes(self, values: Values, samples: Sequence[Sample]) -> bool:
        """Whether no parameter's time ties with another time, so that `plan` is smooth here."""
        others = {*self._fixed_times, *[x[1] for x in samples if not isinstance(x, str)]}
        distinct = others | {values[name] for name in self._times}
        return len(distinct) == len(others) + len(self._times)

    def _order(self, values: Values, sample_times: list[float]) -> tuple[float, ...]:
        """The times of sampling, and then the rank of each time, which tied times share."""
        times = [values[name] for name in self._times] + self._fixed_times + sample_times
        rising = sorted(times)
        return (*sample_times, *[bisect.bisect(rising, time) for time in times])

    def _resolved(self, values: Values) -> Graph:
        def retagged(field: str, x: Any) -> Any:
            if not isinstance(x, Tagged):
                return x
            # Sizes that happen to be equal would make Demes call an epoch constant.
            apart = 1e-9 * (1 + [*values].index(x.name)) if field in graphs.SIZES else 0
            return graphs.tagged(x.name, (1 + apart) * float(_read(values, x)), x.rest_of)

        return graphs.resolve(graphs.mapped(self._document, retagged))


def _read(values: Values, number: Any) -> Any:
    if type(number) is not Tagged:
        return number
    if number.rest_of:
        return 1 - sum(_read(values, x) for x in number.rest_of)
    return values[number.name]


def _with_remainder(deme: Document) -> Document:
    """A deme's proportions add up to 1: the last that no parameter sets takes what is left."""
    shares = deme.get("proportions", [])
    if not any(isinstance(x, Tagged) for x in shares):
        return deme
    last = max(i for i, x in enumerate(shares) if not isinstance(x, Tagged))
    before, after = shares[:last], shares[last + 1 :]
    return deme | {
        "proportions": [*before, graphs.tagged("", shares[last], before + after), *after]
    }


def _in_order(space: Space, graph: Graph) -> Space:
    """The parameters, held also to the order of times that Demes requires."""
    parameters, orders = dict(space.parameters), [*space.orders]
    for later, earlier in (pair for pair in graphs.required_orders(graph) if pair[0] < pair[1]):
        if isinstance(later, Tagged) and isinstance(earlier, Tagged):
            orders.append((later.name, earlier.name))
        elif isinstance(later, Tagged):
            p = parameters[later.name]
            parameters[p.name] = replace(p, upper=min(p.upper, earlier * (1 - 1e-5)))
        elif isinstance(earlier, Tagged):
            p = parameters[earlier.name]
            parameters[p.name] = replace(p, lower=max(p.lower, later * (1 + 1e-5)))
    return Space(parameters.values(), dict.fromkeys(orders))
