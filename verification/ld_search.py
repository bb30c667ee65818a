"""Does `ld search` find random histories, from 100 Mb of 10 diploids in each population?

Half have a pulse of admixture, and half a change of size. A third have hotspots, and a third have a
depth of 5.

The true shape is the rooted tree and each flow of genes, with its kind and its direction;
"but for the kind" takes a pulse and one-way migration between the same pair as the same. Intervals
are those of the split times and today's sizes. None of these histories was used in development.
"""

from typing import NamedTuple

from coalscope import ld
from coalscope.demography import shapes
from coalscope.demography.shapes import Event, Shape
from verification import Check, coverage, random_histories

HISTORIES = {3: 48, 4: 30, 5: 18}  # by the number of populations
MIGRATIONS = 8  # of each kind, among three populations


class Outcome(NamedTuple):
    has_flow: bool
    is_supported: bool
    is_first: bool
    is_first_but_for_kind: bool
    claims_flow: bool  # the best model has some
    supported: int
    covered: list[bool]


def _ways(shape):
    alike = {shapes.ONE_WAY: shapes.PULSE, shapes.CONTACT: shapes.SYMMETRIC}
    return shape.branches, {x._replace(kind=alike.get(x.kind, x.kind)) for x in shape.flows}


def outcome(*case):
    def branch(names):
        return tuple(map("ABCDE".index, names))

    truth, found = random_histories.history(*case), ld.search(random_histories.stats(*case), jobs=1)
    flows = [Event.flow(x[0], branch(x[2]), branch(x[1])) for x in filter(None, [truth.flow])]
    shape = Shape.of((branch(x.name) for x in truth.graph.demes), flows)
    wanted = {
        "NT"[len(x.name) > 1] + shapes.label(branch(x.name)): x.end_time or x.epochs[-1].end_size
        for x in truth.graph.demes
    }
    spans = {name: found.estimates.get(name) for name in wanted}
    return Outcome(
        has_flow=bool(flows),
        is_supported=shape in [x.shape.outline for x in found.supported],
        is_first=shape == found.best.shape.outline,
        is_first_but_for_kind=_ways(shape) == _ways(found.best.shape),
        claims_flow=bool(found.best.shape.flows),
        supported=len(found.supported),
        covered=[bool(x and x.lower <= wanted[name] <= x.upper) for name, x in spans.items()],
    )


def checks(label, found):
    yield coverage(f"{label}: true shape supported", [x.is_supported for x in found], 0.95, 1)
    yield coverage(f"{label}: true shape first", [x.is_first for x in found], 0.85, 1)
    near = [x.is_first_but_for_kind for x in found]
    yield coverage(f"{label}: first, but for the kind", near, 0.85, 1)


def run():
    every = []
    for count, histories in HISTORIES.items():
        every += (found := [outcome(count, number) for number in range(histories)])
        yield from checks(f"{count} populations", found)
    yield from checks("all with a pulse", [x for x in every if x.has_flow])
    yield from checks("all", every)
    yield coverage(
        "no gene flow: some claimed", [x.claims_flow for x in every if not x.has_flow], 0, 0.1
    )
    yield coverage("intervals", [sum(x.covered) / len(x.covered) for x in every], 0.93, 1)
    yield Check("supported models, on average", sum(x.supported for x in every) / len(every), 1, 10)
    for kind in (shapes.ONE_WAY, shapes.CONTACT):
        found = [outcome(3, 2 * i + 1, kind) for i in range(MIGRATIONS)]
        yield from checks(f"{kind} in place of the pulse", found)
