"""One population's sums over all pairs of sites, which add up over chromosomes.

Each site has a U-centred matrix with an entry for each pair of people. The inner product of two
sites' matrices is the unbiased estimate of their squared covariance, times the number of entries
that are free. So matrices are added up in windows, and no pair of sites is ever visited.
"""

import itertools as it
from collections.abc import Sequence
from functools import cache
from typing import Self

import msgspec
import numpy as np

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.history.wrong_calls import FLANKS, WrongCalls, in_runs

FINEST = 2.5e-4  # Morgans in the narrowest window; each level's are twice as wide as the last's
LEVELS, NEAR = 11, 4  # lags under NEAR, which only the finest windows have, measure the noise
_LEVEL = np.concatenate([[0] * NEAR, np.arange(LEVELS).repeat(NEAR)])  # of each bin
_LAG = np.concatenate([np.arange(NEAR), np.tile(np.arange(NEAR, 2 * NEAR), LEVELS)])
WINDOWS: FloatArray = FINEST * 2.0**_LEVEL  # [bin], in Morgans
DISTANCES: FloatArray = WINDOWS * _LAG

# LD at 0.1 to 1.6 cM is also summed in each stretch of a chromosome, to show an uneven map.
_PER_STRETCH, LOCAL_LEVELS = 128, 4
STRETCH = FINEST * _PER_STRETCH

# Triples of sites show admixture. They are summed at the widest levels, from windows of 0.4 cM.
TRIPLE_WINDOWS: FloatArray = FINEST * 2.0 ** np.arange(4, LEVELS)
_FEWEST_FOR_TRIPLES = 6  # people

# Only pairs of people in one group are summed. LD at under 6 cM needs fewer pairs than LD beyond.
_FINE_LEVELS, _FINE_GROUP, _COARSE_GROUP = 6, 100, 500
_MOST_GENOMES = 400  # in the spectrum
_MOST_FOR_OVERLAP = 1000  # sites of a chromosome

PRODUCTS, WEIGHT, DISTANCE = range(3)
CALLED, HAPLOID, HETEROZYGOUS = range(3)


class Sums(msgspec.Struct, frozen=True, kw_only=True, eq=False):
    """People are in the order of their names. A site's weight is about p (1 - p)."""

    linked: np.ndarray  # [chromosome, bin, 4]: products; weight; its two moments of distance
    lengths: np.ndarray  # [chromosome], in Morgans; those too short for any bin have no row
    stretches: np.ndarray  # [stretch, level, 2]: products and weight, chromosome by chromosome
    kinship: np.ndarray  # [power - 1, pair of people]: chromosomes' matrices, and their squares
    weights: np.ndarray  # [power - 1, group]: likewise for the chromosomes' weights
    calls: np.ndarray  # [person, 3]: the weight of its CALLED, HAPLOID and HETEROZYGOUS sites
    spectrum: np.ndarray  # the weight at each frequency, from 0 to 1
    # [chromosome, width, 3]: the products of triples of sites, their weight, and their squares
    triples: np.ndarray = msgspec.field(default_factory=lambda: _stacked([]))
    # [pair of people in the first group]: the weight of the sites at which both are called
    together: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    # [chromosome that has any, flank, 4]: the calls in runs of homozygosity, from `in_runs`
    runs: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, len(FLANKS), 4)))
    names: list[str] = msgspec.field(default_factory=list)  # [chromosome]; earlier files lack them

    @classmethod
    def nothing(cls, people: int) -> Self:
        each = groups(people)
        return cls(
            linked=np.zeros((0, len(DISTANCES), 4)),
            lengths=np.zeros(0),
            stretches=np.zeros((0, LOCAL_LEVELS, 2)),
            kinship=np.zeros((2, sum(len(x) * (len(x) - 1) // 2 for x in each))),
            weights=np.zeros((2, len(each))),
            calls=np.zeros((people, 3)),
            spectrum=np.zeros(min(2 * people, _MOST_GENOMES) + 1),
            together=np.zeros(len(each[0]) * (len(each[0]) - 1) // 2),
        )

    @classmethod
    def added(cls, many: Sequence[Self]) -> Self:
        joined = "linked", "lengths", "stretches", "triples", "runs"
        rows = {x: np.concatenate([getattr(y, x) for y in many]) for x in joined}
        if not all(len(y.together) for y in many):
            rows["together"] = np.zeros(0)
        names = [name for y in many for name in y.names]
        rest = [x for x in cls.__struct_fields__ if x not in (*rows, "names")]
        rows |= {x: np.sum([getattr(y, x) for y in many], axis=0) for x in rest}
        return cls(**rows, names=names if len(names) == len(rows["lengths"]) else [])

    def only(self, kept: BoolArray) -> Self:
        """With the linked pairs and triples of these chromosomes alone."""
        return msgspec.structs.replace(
            self,
            linked=self.linked[kept],
            lengths=self.lengths[kept],
            stretches=self.stretches[kept[self.rows_of_stretches()]],
            triples=self.triples[kept] if len(self.triples) == len(kept) else self.triples,
            names=[*it.compress(self.names, kept)],
        )

    def rows_of_stretches(self) -> IntArray:
        """The chromosome of each stretch."""
        return np.arange(len(self.lengths)).repeat([*map(stretches_in, self.lengths)])

    @property
    def people(self) -> int:
        return len(self.calls)

    def overlap(self) -> float:
        """The pairs of people that two sites both have, over those that the weights expect.

        The weights allow for each site's missing calls, but not for their being the same people's,
        as with poor samples or with batches that saw different loci.
        """
        called = self.calls[:, CALLED]
        both = self.together if self.together.any() else np.outer(called, called)
        return float(np.mean(both**2) / both.mean() ** 2)

    def wrong_calls(self) -> WrongCalls:
        return WrongCalls.of(self.runs.sum(axis=0), self.spectrum)

    def group_sizes(self) -> IntArray:
        """[bin]: how many people are summed together."""
        counts = [len(groups(self.people, x)) for x in (_FINE_GROUP, _COARSE_GROUP)]
        return self.people // np.where(_LEVEL < _FINE_LEVELS, *counts)

    def unlinked(self) -> tuple[FloatArray, float]:
        """Over pairs of sites on different chromosomes: products[pair of people], and weight."""
        sizes = np.array([*map(len, groups(self.people))])
        weight = (self.weights[0] ** 2 - self.weights[1]) / 2 @ (sizes * (sizes - 3) / 2)
        return (self.kinship[0] ** 2 - self.kinship[1]) / 2, float(weight)


@cache
def groups(people: int, largest: int = _COARSE_GROUP) -> list[IntArray]:
    """At random, since neighbours in a list are often kin; and the same with any numpy."""
    order = np.random.RandomState(0).permutation(people)
    return [np.sort(x) for x in np.array_split(order, -(-people // largest))]


def _stacked(triples: list[FloatArray]) -> FloatArray:
    return np.reshape(triples, (-1, len(TRIPLE_WINDOWS), 3))


def _called_together(dosages: IntArray, diversity: FloatArray, people: IntArray) -> FloatArray:
    """For each pair of these people, the weight of the sites that have both."""
    step = -(-len(dosages) // _MOST_FOR_OVERLAP)
    called = (dosages[::step, people] >= 0).astype(float)
    count = called.sum(axis=1)
    free = (count - 3).clip(0) / (count - 1).clip(1)  # the share of pairs that centring leaves
    called *= np.sqrt(step * diversity[::step] * free)[:, None]
    return (called.T @ called)[np.tri(len(people), k=-1, dtype=bool)]


def stretches_in(morgans: float) -> int:
    return int(morgans / FINEST) // _PER_STRETCH + 1


class Adder:
    """Sums one population, a chromosome at a time."""

    def __init__(self, people: int) -> None:
        self._sums, self._name = Sums.nothing(people), ""
        self._linked, self._lengths = list[FloatArray](), list[float]()
        self._stretches, self._triples = [self._sums.stretches], list[FloatArray]()
        self._runs = [self._sums.runs]
        self._waiting: list[tuple[IntArray, FloatArray, FloatArray]] = []

    def begin_chromosome(self, name: str) -> None:
        self._end_chromosome()
        self._name = name

    def add(self, alleles: IntArray, columns: IntArray, morgans: FloatArray) -> None:
        """The next sites of the present chromosome. `columns` are this population's people."""
        from coalscope.history.long_range import _windows

        dosages = np.empty((len(alleles), len(columns)), np.int8)
        sites = np.empty((len(alleles), 2))
        _windows.tally(np.ascontiguousarray(alleles), columns, dosages, sites, self._sums.calls)
        if (varies := sites[:, 1] > 0).any():
            self._waiting.append((dosages[varies], sites[varies], morgans[varies]))

    def _end_chromosome(self) -> None:
        from coalscope.history.long_range import _windows

        if not self._waiting:
            return
        dosages, sites, morgans = map(np.concatenate, zip(*self._waiting))
        self._waiting, total, (frequency, diversity) = [], self._sums, sites.T.copy()
        morgans -= morgans[0]
        steps = len(total.spectrum) - 1
        np.add.at(
            total.spectrum, (frequency * steps).round().clip(1, steps - 1).astype(int), diversity
        )
        total.together[:] += _called_together(dosages, diversity, groups(total.people)[0])
        if (runs := in_runs(dosages[:, groups(total.people, _FINE_GROUP)[0]], frequency)).any():
            self._runs.append(runs[None])
        lags = np.zeros((LEVELS, 2 * NEAR, 4))
        stretches = np.zeros((stretches_in(morgans[-1]), LOCAL_LEVELS, 2))

        triples = np.zeros((len(TRIPLE_WINDOWS), 3))

        def summed(people: IntArray, level: int, out: FloatArray) -> tuple[FloatArray, float]:
            matrix = np.zeros(len(people) * (len(people) - 1) // 2, np.float32)
            own = dosages.take(people, axis=1), diversity, morgans, FINEST * 2**level
            local = np.zeros((0, 0, 2)) if level else stretches
            threes = triples[:0] if level or len(people) < _FEWEST_FOR_TRIPLES else triples
            return matrix, _windows.add_chromosome(*own, out, local, _PER_STRETCH, threes, matrix)

        first = _FINE_LEVELS if total.people > _FINE_GROUP else 0
        matrices, weights = zip(*(summed(x, first, lags[first:]) for x in groups(total.people)))
        for people in groups(total.people, _FINE_GROUP) if first and morgans[-1] else ():
            summed(people, 0, fine := np.zeros_like(lags))
            lags[:first] += fine[:first]
        for sums, own in (total.kinship, np.concatenate(matrices)), (total.weights, weights):
            sums[0] += own
            sums[1] += np.square(own, dtype=float)
        if morgans[-1] >= DISTANCES[NEAR]:
            self._linked.append(lags[_LEVEL, _LAG])
            self._lengths.append(morgans[-1])
            total.names.append(self._name)
            self._stretches.append(stretches)
            self._triples.append(triples)

    def result(self) -> Sums:
        self._end_chromosome()
        linked = np.reshape(self._linked, (-1, len(DISTANCES), 4))
        lengths, stretches = np.array(self._lengths), np.concatenate(self._stretches)
        rows = {"triples": _stacked(self._triples), "runs": np.concatenate(self._runs)}
        return msgspec.structs.replace(
            self._sums, linked=linked, lengths=lengths, stretches=stretches, **rows
        )
