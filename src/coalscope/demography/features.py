"""What a history is made of, apart from its numbers, so as to tell whether one holds another."""

import itertools as it
from collections import defaultdict
from collections.abc import Hashable, Iterator

from coalscope.demography.timeline import Interval, Plan, Size, deme_count

Lineage = frozenset[int]  # the samples whose main line of ancestry runs through a deme


def features(plan: Plan, with_idle: bool) -> set[Hashable]:
    """Its branches, gene flow and changes of size, named by the samples and not by the demes.

    `with_idle` counts migration and admixture that stand at zero.
    """
    found, intervals = set[Hashable](), list[tuple[list[Lineage], Interval]]()
    lineages = [Lineage([i]) for i in range(deme_count(plan[-1]))]
    for before, step in reversed([*zip([plan[0], *plan], plan)]):
        if isinstance(step, Interval):
            intervals.append((lineages, step))
            continue
        older = [Lineage()] * deme_count(before)
        mains = [max(shares, key=shares.__getitem__) for shares in step.shares]
        for own, main in zip(lineages, mains):
            older[main] |= own
        for own, main, shares in zip(lineages, mains, step.shares):
            sources = (x for x, share in shares.items() if x != main and (share or with_idle))
            found.update(("pulse", own, older[x]) for x in sources)
        lineages = older
    found.add(("oldest", frozenset(lineages)))
    return found | {*_migration(intervals, with_idle), *_sizes(intervals)}


def _migration(
    intervals: list[tuple[list[Lineage], Interval]], with_idle: bool
) -> Iterator[Hashable]:
    """Each way that migrants go, whether they ever pause, and how many rates there are."""
    flows = [
        {(own[a], own[b]): rate for a, b, rate in step.migrations if rate or with_idle}
        for own, step in intervals
    ]
    for pair in set(it.chain(*flows)):
        yield "migration", pair
        if any({*pair} <= {*own} and pair not in x for (own, _), x in zip(intervals, flows)):
            yield "pause", pair
    rates = [rate for x in flows for rate in x.values()]
    yield from (("rate", i) for i in range(len({*filter(None, rates)}) + rates.count(0)))


def _sizes(intervals: list[tuple[list[Lineage], Interval]]) -> Iterator[Hashable]:
    histories = defaultdict[Lineage, list[Size]](list)
    for own, step in intervals:
        for lineage, size in zip(own, step.sizes):
            histories[lineage] += filter(None, [size])
    for lineage, sizes in histories.items():
        yield "branch", lineage
        yield from (("growth", lineage) for x in sizes if x.start != x.end)
        steps = sum(abs(late.start / early.end - 1) > 1e-9 for late, early in it.pairwise(sizes))
        yield from (("step", lineage, i) for i in range(steps))
