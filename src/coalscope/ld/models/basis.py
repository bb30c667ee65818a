"""The statistics of any number of populations, and their equations, generated from lineages.

Take two gene copies at each of two loci, and let F(state) be the chance that both pairs differ. A
state lists the lineages that carry the copies. Forward in time, dF(s)/dt sums, over the backward
events s -> s', their rate times F(s') - F(s). The statistics are fixed combinations of these F.
"""

import functools
import itertools as it
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from coalscope.core.arrays import FloatArray, IntArray, bin_edges
from coalscope.core.errors import InputError

MOST_POPULATIONS = 8
DEFAULT_BINS = (0, 1e-6, 2e-6, 5e-6, 1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3)
MOST_BINS = 200
LARGEST_R = 10.0

BOTH, LEFT, RIGHT = range(3)  # the loci that a lineage carries
Lineage = tuple[int, int]  # loci, population
State = tuple[Lineage, ...]
Statistic = tuple[str, tuple[int, ...]]

# A rate's index is kind x populations + population. Migration to q has the kind MIGRATION + q.
DRIFT, MUTATION, RECOMBINATION, MIGRATION = range(4)
_LOCI = {
    "DD": (BOTH, BOTH),
    "Dz": (BOTH, LEFT, RIGHT),
    "pi2": (LEFT, LEFT, RIGHT, RIGHT),
    "H": (LEFT, LEFT),
    "one": (),
}


def checked_edges(bins: ArrayLike) -> FloatArray:
    edges = bin_edges("--bins", bins, most_bins=MOST_BINS)
    if edges[-1] > LARGEST_R:
        remedy = "Give edges in Morgans, not in bases."
        raise InputError(f"bins cannot reach past {LARGEST_R:g} Morgans.", remedy)
    return edges


@functools.cache
def statistics(populations: int) -> list[Statistic]:
    """In moments' order: DD, Dz and pi2, then H."""
    pairs = list(it.combinations_with_replacement(range(populations), 2))
    return [
        *(("DD", pair) for pair in pairs),
        *(("Dz", (i, *pair)) for i in range(populations) for pair in pairs),
        *(("pi2", a + b) for a, b in it.combinations_with_replacement(pairs, 2)),
        *(("H", pair) for pair in pairs),
    ]


def all_names(populations: int) -> list[str]:
    return ["_".join([kind, *map(str, which)]) for kind, which in statistics(populations)]


@functools.cache
def names(populations: int) -> tuple[list[str], list[str]]:
    """The names of the two-locus statistics, and of the heterozygosities."""
    every = all_names(populations)
    return [n for n in every if n[0] != "H"], [n for n in every if n[0] == "H"]


def normalisers(population: int) -> tuple[str, str]:
    return "pi2" + f"_{population}" * 4, "H" + f"_{population}" * 2


class Equations(NamedTuple):
    """States follow the order of `statistics`, and end with one that is always 1."""

    # Terms of the equations, sorted by row: dF[row] += weight x rates[rate] x F[column].
    terms: IntArray  # [term, (row, column, rate, weight)]
    lineages: IntArray  # [state, (kind of statistic, four populations or -1)]
    lookup: IntArray  # the state for each such row; -1 wraps round to a spare last slot
    to_statistics: FloatArray  # [statistic, state]
    mutations: FloatArray  # [statistic, 1]: the power of the mutation rate that each goes as


def _canonical(lineages: Iterable[Lineage]) -> State:
    """A state equals its mirror image."""
    state = sorted(lineages)
    mirrored = sorted([((BOTH, RIGHT, LEFT)[loci], p) for loci, p in state])
    return tuple(min(state, mirrored))


def _events(state: State, n: int) -> Iterator[tuple[int, Iterable[Lineage], int]]:
    """Each term of a state's equation: the rate, the state that it multiplies, and a sign."""
    for x, (loci, p) in enumerate(state):
        others = state[:x] + state[x + 1 :]
        moves: list[tuple[int, State | None]] = [
            (MIGRATION + q, (*others, (loci, q))) for q in range(n) if q != p
        ]
        if loci == BOTH:
            moves.append((RECOMBINATION, (*others, (LEFT, p), (RIGHT, p))))
        for y, (other_loci, q) in enumerate(state[:x]):
            if q == p:  # copies of one locus that coalesce cannot differ
                joined = (*others[:y], *others[y + 1 :], (BOTH, p))
                moves.append((DRIFT, joined if {loci, other_loci} == {LEFT, RIGHT} else None))
        for kind, reached in moves:
            yield kind * n + p, state, -1
            if reached is not None:
                yield kind * n + p, reached, 1
        for locus, other in ((LEFT, RIGHT), (RIGHT, LEFT)):
            if loci in (BOTH, locus):  # a new mutation here, and a difference at the other locus
                yield MUTATION * n + p, [(LEFT, q) for k, q in state if k in (BOTH, other)], 1


@functools.cache
def equations(n: int) -> Equations:
    labels = [*statistics(n), ("one", ())]
    states = [_canonical(zip(_LOCI[kind], which)) for kind, which in labels]
    position = {state: i for i, state in enumerate(states)}
    weights: Counter[tuple[int, int, int]] = Counter()
    for row, state in enumerate(states):
        for rate, reached, sign in _events(state, n):
            weights[row, position[_canonical(reached)], rate] += sign

    def padded(kind: str, which: tuple[int, ...]) -> tuple[int, ...]:
        return (list(_LOCI).index(kind), *which, -1, -1, -1, -1)[:5]

    index = np.zeros((len(_LOCI), *[n + 1] * 4), np.int32)
    for kind, loci in _LOCI.items():
        for which in it.product(range(n), repeat=len(loci)):
            index[padded(kind, which)] = position[_canonical(zip(loci, which))]

    def unit(kind: str, *which: int) -> FloatArray:
        return np.eye(1, len(states), index[padded(kind, which)])[0]

    def combination(kind: str, *which: int) -> FloatArray:
        if kind == "DD":
            i, j = which
            return (unit("DD", i, j) - unit("pi2", i, j, i, j) - dz(i, j, j) - dz(j, i, i)) / 4
        return dz(*which) if kind == "Dz" else unit(kind, *which) / (4 if kind == "pi2" else 1)

    def dz(i: int, j: int, k: int) -> FloatArray:
        return unit("Dz", i, j, k) - unit("pi2", i, j, i, k)

    return Equations(
        terms=np.array([(*key, weight) for key, weight in weights.items()], np.int32),
        lineages=np.array([padded(*label) for label in labels], np.int32),
        lookup=index,
        to_statistics=np.array([combination(kind, *which) for kind, which in labels[:-1]]),
        mutations=np.array([[1.0 if kind == "H" else 2.0] for kind, _ in labels[:-1]]),
    )


def in_words(name: str, populations: list[str]) -> str:
    """DD_0_1 as DD(north, south). A statistic within one population names it once."""
    kind, *numbers = name.split("_")
    numbers = numbers[:1] if len(set(numbers)) == 1 else numbers
    return f"{kind}({', '.join(populations[int(i)] for i in numbers)})"
