"""What `ld stats` sums, and how each statistic is made from the kernel's unbiased means."""

import functools
import itertools as it
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.ld import _pairs as kernels
from coalscope.ld import basis, joint

_Term = tuple[int, ...]  # a product of rows of the kernel's table

_BLOCK_IN_BINS = 4  # a block spans this many times the longest distance in a bin,
_SHORTEST_BLOCK = 2e-3  # and at least this many Morgans


@dataclass(frozen=True)
class Layout:
    """What is summed. It follows from the options alone, never from the genotypes."""

    people: tuple[int, ...]  # in each population
    edges: FloatArray
    phased: bool

    @property
    def block_width(self) -> float:
        return float(max(_BLOCK_IN_BINS * self.edges[-1], _SHORTEST_BLOCK))

    @functools.cached_property
    def fine_edges(self) -> FloatArray:
        """The bins, cut finely enough to show how the distances within each are spread."""
        cuts = self.edges[-1] * np.logspace(-6, 0, 60, endpoint=False)
        apart = np.abs(cuts[:, None] - self.edges).min(axis=1) > 0.01 * cuts
        return np.union1d(self.edges, cuts[apart & (cuts > self.edges[0])])

    @functools.cached_property
    def spectrum_sizes(self) -> list[int]:
        """The sample that the spectrum is projected to. It leaves room for missing calls."""
        most = joint.SAMPLE_SIZES.get(len(self.people))
        return [min(most, max(int(0.8 * n), 2)) for n in self.people] if most else []

    def no_blocks(self) -> dict[str, np.ndarray]:
        """The arrays of `Stats`, without any rows."""
        count, bins = len(self.people), len(self.edges) - 1
        two_locus, one_locus = map(len, basis.names(count))
        shapes = {
            "sites": (),
            "bases": (),
            "pairs": (bins,),
            "spacing": (count, len(self.fine_edges) - 1, 2),
            "sums": (bins, two_locus),
            "heterozygosity": (one_locus,),
            "between_people": (one_locus,),
            "within_people": (count,),
            "spectrum": [m + 1 for m in self.spectrum_sizes] or (0,),
        }
        return {
            x: np.zeros((0, *shapes[x]), int if x in ("sites", "pairs") else float) for x in shapes
        }

    @functools.cached_property
    def choose(self) -> FloatArray:
        n, k = np.arange(max(self.people) + 1.0)[:, None], np.arange(max([0, *self.spectrum_sizes]))
        return np.hstack([np.ones_like(n), np.cumprod(np.maximum(n - k, 0) / (k + 1), axis=1)])


class Recipe(NamedTuple):
    """Every term is the product of two rows of the kernel's table. Row 0 is 1 for each pair."""

    rows: int
    doubles: IntArray  # the last rows are themselves products of these two
    groups: IntArray  # a row, and the four that it multiplies; the very first term counts the pairs
    links: IntArray  # a term and a statistic,
    weights: FloatArray  # and how much of the one the other takes


@functools.cache
def recipe(ploidies: tuple[int, ...]) -> Recipe:
    expansions, first = _expansions(ploidies), 1 + len(ploidies) * kernels.PIECES
    doubles: dict[_Term, int] = {}

    def row(factors: _Term) -> int:
        return doubles.setdefault(factors, first + len(doubles)) if factors[1:] else sum(factors)

    @functools.cache
    def halves(term: _Term) -> frozenset[int]:
        """Many terms share their lone factors u and v, which sort first."""
        factors = tuple(sorted(term, key=lambda x: (x - 1) % kernels.PIECES))
        middle = (len(term) + 1) // 2
        return frozenset([row(factors[:middle]), row(factors[middle:])])

    groups = _in_fours({halves(term) for found in expansions for _, term in found})
    slots = (frozenset([shared, other]) for shared, *others in groups for other in others)
    place = {pair: i for i, pair in reversed([*enumerate(slots)])}
    weights: dict[tuple[int, int], float] = defaultdict(float)
    for i, expansion in enumerate(expansions):
        for weight, term in expansion:
            weights[place[halves(term)], i] += weight
    pairs = np.array([*doubles], np.int64).reshape(-1, 2)
    arrays = map(np.array, (groups, [*weights], [*weights.values()]))
    return Recipe(first + len(pairs), pairs, *arrays)


def _in_fours(pairs: set[frozenset[int]]) -> list[list[int]]:
    """The row that is in most pairs takes its partners first, so that few groups need padding."""
    partners: dict[int, set[int]] = defaultdict(set)
    for pair in pairs:
        partners[min(pair)].add(max(pair))
        partners[max(pair)].add(min(pair))
    groups = []
    for shared in sorted(partners, key=lambda x: (x > 0, -len(partners[x]), x)):
        others = sorted(partners[shared] & partners.keys())
        del partners[shared]
        groups += [[shared, *others[i : i + 4], 0, 0, 0][:5] for i in range(0, len(others), 4)]
    # Groups with the same partners follow one another, while those rows are in the fastest cache.
    return sorted(groups, key=lambda group: (group[0] > 0, group[1:]))


def _expansions(ploidies: tuple[int, ...]) -> list[list[tuple[float, _Term]]]:
    """Each two-locus statistic as a weighted sum of terms."""
    k = [ploidy / 4 for ploidy in ploidies]
    plain = {(1, 0): kernels.E10, (0, 1): kernels.E01, (2, 0): kernels.E20, (0, 2): kernels.E02}
    plain |= {(1, 1): kernels.E11, (2, 1): kernels.E21, (1, 2): kernels.E12, (2, 2): kernels.E22}
    with_d = {(0, 0): kernels.F00, (1, 0): kernels.F10, (0, 1): kernels.F01, (1, 1): kernels.F11}

    def row(a: int, piece: int) -> int:
        return 1 + a * kernels.PIECES + piece

    def product(left: Sequence[int], right: Sequence[int], *d: int) -> _Term:
        """A factor u from each population in `left`, v from each in `right`, and perhaps one D."""
        return tuple(
            row(a, (with_d if a in d else plain)[left.count(a), right.count(a)])
            for a in sorted({*left, *right, *d})
        )

    def expansion(kind: str, which: tuple[int, ...]) -> list[tuple[float, _Term]]:
        if kind == "DD":
            a, b = which
            both = (row(a, kernels.DD),) if a == b else product((), (), a) + product((), (), b)
            return [(k[a] * k[b], both)]
        if kind == "Dz":
            return [
                (k[which[0]] / 2, product([x], [y], which[0]))
                for x, y in it.permutations(which[1:])
            ]
        return [
            term
            for x, y in it.permutations((which[:2], which[2:]))
            for term in (
                (1 / 32, ()),
                (-1 / 32, product(x, ())),
                (-1 / 32, product((), y)),
                (1 / 32, product(x, y)),
            )
        ]

    return [expansion(*s) for s in basis.statistics(len(k)) if s[0] != "H"]
