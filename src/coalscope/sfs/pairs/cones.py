"""Everything that one kind of reproduction can give: a convex cone of expected counts.

Its generators are the counts under many histories of size and rates of recombination, with and
without the usual faults of data. A genome mixes mutation rates, recombination rates, distances
and, through background selection, histories. Any such mixture is in the cone too.
"""

from functools import cache, lru_cache

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.sfs.models.coalescents import Tractable
from coalscope.sfs.pairs import histories, shapes, tables
from coalscope.sfs.pairs.shapes import GENOMES
from coalscope.sfs.pairs.theory import recombination

MOST_MISORIENTED = 0.1
MOST_MISCALLED = 0.003  # of the alleles called at variable sites
MOST_MISSED = 0.02  # of heterozygotes, called as homozygotes
MOST_INBREEDING = 0.08
_INBRED = range(GENOMES // 2 + 1)  # of the diploids that give a shape
_REDRAWN = 0.05, 0.1, 0.16, 0.24  # as rho, which is about 1 - F: see `counting.NEARLY_HOMOZYGOUS`

_GENERATIONS, _VARIANTS = 6, 300  # of the search for histories near the data
_WORKING_SET = 60  # generators added to a projection at a time
_MOST_ROUNDS = 200
_TOLERANCE = 0.01  # standard errors, by which a generator may lie on the wrong side of a contrast


@cache
def inbreeding(calls: str) -> list[FloatArray]:
    """Matrices [seen, true] for what inbreeding does to such calls. The data mix them."""
    from scipy.linalg import expm

    if calls == "selfing":
        return [*map(tables.from_diploids, _INBRED)]
    # A heterozygote's two sites are drawn apart, as if they had recombined.
    rates = _REDRAWN if calls == "inbred" else ()
    return [np.eye(len(shapes.of())), *(expm(x * recombination(GENOMES, x)) for x in rates)]


@cache
def _faults(calls: str) -> list[FloatArray]:
    """Matrices [seen, true] for the worst calls of this kind that are allowed for."""
    miscalled, same = shapes.miscalled(MOST_MISCALLED), np.eye(len(shapes.of()))
    if calls == "outbred":
        inbred = same + MOST_INBREEDING * GENOMES / 2 * (tables.from_diploids(1) - same)
        return [miscalled, inbred, tables.from_diploids(0, missed=MOST_MISSED)]
    if calls == "selfing":
        worst = [tables.from_diploids(k, miscalled=MOST_MISCALLED) for k in _INBRED]
        return [*inbreeding(calls)[1:], *worst]
    return [miscalled, *inbreeding(calls)[1:]]


@cache
def _misorientations() -> tuple[FloatArray, FloatArray]:
    """The counts are quadratic in the share of misoriented sites. So at any allowed share they lie
    in a triangle, whose corners are no misorientation and these two control points of the parabola.
    """
    none, half, most = (shapes.misoriented(MOST_MISORIENTED * x) for x in (0, 0.5, 1))
    return 2 * half - (none + most) / 2, most


def _with_faults(states: FloatArray, calls: str, folded: bool) -> tuple[FloatArray, IntArray]:
    """Generators [generator, shape], each adding up to 1, and the state that each came from."""
    pairs, singles = np.split(states[:, :-1], [len(shapes.of())], axis=1)
    each, some = np.arange(len(states)), singles[::3]
    parts = [(pairs, each), (shapes.unlinked(some, some), each[::3])]
    parts.append((shapes.unlinked(some, np.eye(GENOMES - 1)[0]), each[::3]))  # false singletons
    parts += [(pairs[i % 2 :: 2] @ x.T, each[i % 2 :: 2]) for i, x in enumerate(_faults(calls))]
    if calls == "selfing":
        beside = tables.beside_false_singleton()
        parts.append((beside, each[: len(beside)]))
    found, owners = map(np.concatenate, zip(*parts))
    if folded:
        found = found @ shapes.folding().T
    else:
        found = np.concatenate([found, *(found @ x.T for x in _misorientations())])
    return found / found.sum(axis=1, keepdims=True), np.resize(owners, len(found))


@lru_cache(4)
def _scattered_states(model: Tractable) -> FloatArray:
    return histories.scattered().states(model)


@lru_cache(8)
def _scattered(model: Tractable, calls: str, folded: bool) -> tuple[FloatArray, IntArray]:
    return _with_faults(_scattered_states(model), calls, folded)


def generators(model: Tractable, calls: str, *, folded: bool) -> FloatArray:
    """The generators [generator, shape] from the fixed, scattered histories."""
    return _scattered(model, calls, folded)[0]


def around(
    model: Tractable, calls: str, point: FloatArray, whitening: FloatArray, *, folded: bool
) -> "Cone":
    """The cone, filled in near these counts.

    A million pairs can show the gaps between any fixed set of histories. So those that come nearest
    to the counts are varied at random, the variants join the cone, and that is repeated.
    """
    known, (found, owners) = histories.scattered(), _scattered(model, calls, folded)
    every, rng = [found], np.random.default_rng(0)
    for _ in range(_GENERATIONS):
        (cone := Cone(found)).nearest(whitening, point)
        parents = known.at(owners[cone.used])
        variants = parents.at(rng.integers(len(cone.used), size=_VARIANTS)).varied(rng)
        more, theirs = _with_faults(variants.states(model), calls, folded)
        known, found = parents.joined(variants), np.r_[found[cone.used], more]
        owners = np.r_[: len(cone.used), theirs + len(cone.used)]
        every.append(more)
    return Cone(np.concatenate(every))


class Cone:
    """All sums of the generators [generator, shape] with weights that are not negative."""

    def __init__(self, generators: FloatArray) -> None:
        self._generators, self._rounded = generators, generators.astype(np.float32)
        self.used = np.zeros(0, int)  # by the last projection, from which the next one starts

    def nearest(self, whitening: FloatArray, point: FloatArray) -> FloatArray:
        """The nearest point, where distance is the length of `whitening` times a difference.

        Few generators matter. The most promising join a working set, until none would help.
        """
        from scipy.optimize import nnls

        target, found = whitening @ point, np.zeros_like(point)
        for _ in range(_MOST_ROUNDS):
            if len(self.used):
                rows = self._generators[self.used]
                weights = nnls(whitening @ rows.T, target, maxiter=50 * len(rows))[0]
                found, self.used = weights @ rows, self.used[weights > 0]
            gap = target - whitening @ found
            gains = self._rounded @ (gap @ whitening * point.sum()).astype(np.float32)
            if gains.max() <= _TOLERANCE * np.linalg.norm(gap) + 1e-6:
                break
            best = np.argpartition(-gains, _WORKING_SET)[:_WORKING_SET]
            self.used = np.union1d(self.used, best)
        return found
