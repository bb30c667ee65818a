"""Duplicates and first-degree kin within a population, from sums that can be merged.

The kinship of two people is 1/2 less their squared difference in genotype over twice their
heterozygotes (KING-robust). It is 1/2 for duplicates, 1/4 for siblings and 0 for strangers.
"""

import itertools as it
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.text import joined

Members = Mapping[str, Sequence[str]]

_PEOPLE = range(6, 101)  # fewer show no usual kinship, and among more a pair matters little
_THINNING = 7
_FEWEST_BLOCKS, _FEWEST_HETEROZYGOTES = 30, 200
_FIRST_DEGREE, _DUPLICATE = 2**-2.5, 2**-1.5
_MOST_TOLD = 5


def no_sums(members: Members) -> FloatArray:
    pairs = sum(len(x) * (len(x) - 1) // 2 for x in members.values() if len(x) in _PEOPLE)
    return np.zeros((pairs, 2))


def sums(
    members: Members, columns: Sequence[IntArray], positions: np.ndarray, alleles: IntArray
) -> FloatArray:
    """[pair, (squared difference, heterozygotes)], with each population's names sorted."""
    some, found = alleles[positions.astype(np.int64) % _THINNING == 0], [np.zeros((0, 2))]
    for names, own in zip(members.values(), columns):
        if len(names) in _PEOPLE:
            first, second = (some[:, 2 * own[np.argsort(names)] + copy] for copy in (0, 1))
            called = (np.minimum(first, second) >= 0).astype(np.float32)
            copies = called * (first + second)
            halves = copies.T**2 @ called - copies.T @ copies, (copies.T == 1) @ called
            upper = np.triu_indices(len(names), 1)
            found.append(np.transpose([(x + x.T)[upper] for x in halves]))
    return np.concatenate(found)


def warnings(members: Members, totals: FloatArray, blocks: int) -> list[str]:
    """In little of a genome chance looks like kinship, so a pair must also stand out."""
    if blocks < _FEWEST_BLOCKS or not (found := [*_kin(members, totals)]):
        return []
    told = found[:_MOST_TOLD] + [f"{len(found) - _MOST_TOLD} more"] * (len(found) > _MOST_TOLD)
    return [
        f"Some samples seem related: {joined(told)}. Relatives look like a recent decline in "
        "size, so leave one of each pair out of the sample table."
    ]


def _kin(members: Members, totals: FloatArray) -> Iterator[str]:
    for names in (x for x in members.values() if len(x) in _PEOPLE):
        pairs = list(it.combinations(sorted(names), 2))
        (differences, heterozygotes), totals = totals[: len(pairs)].T, totals[len(pairs) :]
        if (known := heterozygotes >= _FEWEST_HETEROZYGOTES).mean() < 0.5:
            continue
        kinship = 0.5 - differences[known] / heterozygotes[known] / 2
        spread = 1.48 * np.median(np.abs(kinship - np.median(kinship)))
        least = max(_FIRST_DEGREE, np.median(kinship) + 5 * spread)
        for (a, b), x in zip(it.compress(pairs, known), kinship):
            if x > least:
                yield f"{a} with {b} ({'a duplicate' if x > _DUPLICATE else 'close kin'})"
