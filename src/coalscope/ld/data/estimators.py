"""How each two-locus statistic is made from the kernel's unbiased means."""

import functools
import itertools as it
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.compiling import as_python
from coalscope.ld._vectors import WIDTH
from coalscope.ld.data import _complete_pairs as complete
from coalscope.ld.data import _pairs as kernels
from coalscope.ld.models import basis

_Term = tuple[int, ...]  # a product of rows of the kernel's table


class Recipe(NamedTuple):
    """Every term is the product of two rows of the kernel's table. Row 0 is 1 for each pair."""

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
    return Recipe(pairs, *arrays)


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


class _Polynomial(dict[tuple[tuple[str, int], ...], float]):
    """Coefficients by monomial, whose factors are sums such as ("m11", population), in order."""

    def __add__(self, other: "_Polynomial") -> "_Polynomial":
        return _Polynomial({x: self.get(x, 0) + other.get(x, 0) for x in self | other})

    def __sub__(self, other: "_Polynomial") -> "_Polynomial":
        return self + -1 * other

    def __mul__(self, other: "_Polynomial | float") -> "_Polynomial":
        factors = other if isinstance(other, _Polynomial) else {(): other}
        product = _Polynomial()
        for (x, a), (y, b) in it.product(self.items(), factors.items()):
            both = tuple(sorted(x + y))
            product[both] = product.get(both, 0) + a * b
        return product

    __rmul__ = __mul__


def features(u: FloatArray, squares: FloatArray) -> FloatArray:
    """[feature, site], from each population's sums of u and of u^2: as in `_feature_names`."""
    a, b = np.triu_indices(len(u))
    spare = np.zeros((-len(_feature_names(len(u))) % WIDTH, u.shape[1]))
    return np.vstack([np.ones(u.shape[1]), u, u[a] * u[b], squares, spare])


@functools.cache
def _feature_names(populations: int) -> dict[tuple[tuple[str, int], ...], int]:
    u = [("m10", a) for a in range(populations)]
    products = (x for k in range(3) for x in it.combinations_with_replacement(u, k))
    return {x: i for i, x in enumerate([*products, *((("m20", a),) for _, a in u)])}


@functools.lru_cache(8)
def complete_recipe(
    ploidies: tuple[int, ...], units: tuple[int, ...]
) -> tuple[IntArray, FloatArray]:
    """The links and weights of `_complete_pairs`, with so many units called in each population.

    They come from the formulas of the general kernel, applied to symbols in place of numbers.
    """
    rows, names = [_Polynomial({(): 1})], ("m10", "m01", "m20", "m02", "m11", "m12", "m21", "m22")
    means: Any = as_python(kernels.means)
    for a, n in enumerate(units):
        rows += means(1, n, *(_Polynomial({((x, a),): 1}) for x in names))
    place = functools.cache(functools.partial(_place, len(units)))
    weights: dict[tuple[int, int], float] = defaultdict(float)
    for i, expansion in enumerate(_expansions(ploidies)):
        for weight, term in expansion:
            for monomial, x in math.prod((rows[j] for j in term), start=rows[0]).items():
                weights[place(monomial), i] += weight * x
    return np.array([*weights]), np.array([*weights.values()])


def _place(populations: int, monomial: tuple[tuple[str, int], ...]) -> int:
    """Where `_complete_pairs` has the sum of a monomial over the pairs."""
    names, width = _feature_names(populations), as_python(complete.shared_width)(populations)
    left = names[tuple(x for x in monomial if x[0] in ("m10", "m20"))]
    right = names[tuple((f"m{x[2]}0", a) for x, a in monomial if x in ("m01", "m02"))]
    match [x for x in monomial if "0" not in x[0]]:
        case [(name, a)]:
            term = a, getattr(complete, name.upper()), right
        case [(_, a), (_, b)]:
            term = a, complete.M11_M11, b + 1
        case _:
            return (populations + 1) * width + left * (len(names) + -len(names) % WIDTH) + right
    return left * width + as_python(complete.shared_term)(populations, *term)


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
