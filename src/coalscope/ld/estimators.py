"""Sums of the statistics along one chromosome, block by block, holding one window of sites."""

import functools
import itertools as it
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coalscope.arrays import FloatArray, IntArray
from coalscope.io.counts import Counts
from coalscope.io.sites import Sites
from coalscope.ld import _pairs as kernels
from coalscope.ld import _sites, basis, joint

Block = dict[str, Any]  # sums over one stretch of map, by name; a pair goes with its left site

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


@functools.cache
def recipe(ploidies: tuple[int, ...]) -> tuple[IntArray, FloatArray]:
    """Products of the kernel's rows (padded with row 0), and the matrix from them to statistics.

    The first product is the empty one, which counts the pairs.
    """
    k = [ploidy / 4 for ploidy in ploidies]
    plain = {(1, 0): kernels.E10, (0, 1): kernels.E01, (2, 0): kernels.E20, (0, 2): kernels.E02}
    plain |= {(1, 1): kernels.E11, (2, 1): kernels.E21, (1, 2): kernels.E12, (2, 2): kernels.E22}
    with_d = {(0, 0): kernels.F00, (1, 0): kernels.F10, (0, 1): kernels.F01, (1, 1): kernels.F11}

    def row(a: int, piece: int) -> int:
        return 1 + a * kernels.PIECES + piece

    def product(left: Sequence[int], right: Sequence[int], *d: int) -> tuple[int, ...]:
        """A factor u from each population in `left`, v from each in `right`, and perhaps one D."""
        return tuple(
            row(a, (with_d if a in d else plain)[left.count(a), right.count(a)])
            for a in sorted({*left, *right, *d})
        )

    def expansion(kind: str, which: tuple[int, ...]) -> list[tuple[float, tuple[int, ...]]]:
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

    expansions = [expansion(*s) for s in basis.statistics(len(k)) if s[0] != "H"]
    terms = sorted({term for found in expansions for _, term in found}, key=lambda t: (len(t), t))
    position = {term: i for i, term in enumerate(terms)}
    weights = np.zeros((len(terms), len(expansions)))
    for i, found in enumerate(expansions):
        for weight, term in found:
            weights[position[term], i] += weight
    return np.array([(*term, 0, 0, 0, 0)[:4] for term in terms]), weights


def _on_cache_line(length: int, dtype: type) -> Any:
    raw: Any = np.zeros(length + 8, dtype)
    return raw[-raw.ctypes.data % 64 // 8 :][:length]


class Scanner:
    """Takes a chromosome's sites in order, from `begin` to `finish`, and sums them by block,
    counting from map zero.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        units = np.multiply(layout.people, 2 if layout.phased else 1)
        self._starts, self._words = np.cumsum([0, *units]), np.cumsum([0, *-(-units // 64)])
        self._bins = layout.fine_edges.searchsorted(layout.edges)
        self._terms = recipe((1,) * len(units))[0]  # the products are the same at any ploidy
        self._counts = _on_cache_line(3 * len(units) * kernels.ROW, np.int64)
        self._table = _on_cache_line((1 + len(units) * kernels.PIECES) * kernels.TILE, float)
        self._own = np.flatnonzero(np.equal(*np.triu_indices(len(units))))  # each H_a_a

    def begin(self, *, is_uniform: bool) -> None:
        # Under a uniform rate many pairs lie exactly on an edge, and rounding must not pick a side.
        self._cuts = self._layout.fine_edges - 1e-14 * is_uniform
        self._r, self._h = np.empty(0), np.empty((0, len(self._own)))
        self._partners = 0
        self._last_position: float | None = None
        self._planes = np.zeros((self._words[-1], 3, kernels.PAD), np.int64)
        self._blocks: dict[int, Block] = defaultdict(lambda: defaultdict(int))

    def add(self, sites: Sites, r: FloatArray, counts: Counts, units: IntArray) -> None:
        """Add sites at map positions r. `units` is as in `_pairs.pack`."""
        positions, bases = sites.positions, np.ones(len(r))
        bases[1:] = positions[1:] - positions[:-1]
        if self._last_position is not None:
            bases[0] = positions[0] - self._last_position
        self._last_position = positions[-1]
        by_site = {
            "sites": np.ones(len(r), int),
            "bases": bases,
            "heterozygosity": counts.heterozygosity(),
            "between_people": counts.between_people(),
            "within_people": counts.within_people(),
        }
        projected = self._projected(counts)
        for block, run in self._runs(r):
            for name, values in by_site.items():
                block[name] += values[run].sum(axis=0)
            block["spectrum"] += _joint([x[run] for x in projected])
        self._hold(sites, r, by_site["heterozygosity"], units)
        # A site is done once the window holds a site beyond its last bin.
        if done := int(np.count_nonzero(r[-1] - self._r >= self._cuts[-1])):
            self._pair_up(done)

    def add_partners(self, sites: Sites, r: FloatArray, counts: Counts, units: IntArray) -> None:
        """After the last `add`: sites that count only as the right one of a pair."""
        self._hold(sites, r, counts.heterozygosity(), units)
        self._partners += len(r)

    def reaches(self, r: float) -> bool:
        """Whether a site at r could pair with the last one added."""
        return bool(r - self._r[-1 - self._partners] < self._cuts[-1])

    def finish(self) -> dict[int, Block]:
        self._pair_up(len(self._r) - self._partners)
        return dict(self._blocks)

    def _hold(self, sites: Sites, r: FloatArray, h: FloatArray, units: IntArray) -> None:
        planes = np.zeros((self._words[-1], 3, len(r) + kernels.PAD), np.int64)
        kernels.pack(sites.alleles, units, self._starts, planes)
        self._planes = np.concatenate([self._planes[:, :, : len(self._r)], planes], axis=2)
        self._r = np.concatenate([self._r, r])
        self._h = np.concatenate([self._h, h.take(self._own, axis=1)])

    def _projected(self, counts: Counts) -> list[FloatArray]:
        sites, sizes = len(counts.genotypes), self._layout.spectrum_sizes
        found: list[FloatArray] = [np.zeros((sites, m + 1)) for m in sizes]
        for a, out in enumerate(found):
            _sites.project(counts.genotypes[:, a].copy(), self._layout.choose, out)
        return found

    def _runs(self, r: FloatArray) -> list[tuple[Block, slice]]:
        keys = np.floor(r / self._layout.block_width)
        cuts = [0, *((keys[1:] != keys[:-1]).nonzero()[0] + 1).tolist(), len(r)]
        return [(self._blocks[int(keys[i])], slice(i, j)) for i, j in it.pairwise(cuts) if i < j]

    def _pair_up(self, done: int) -> None:
        fine = np.empty((done, len(self._cuts)), np.int64)
        kernels.windows(self._r, self._cuts, fine)
        bounds, scratch = fine.take(self._bins, axis=1), (self._terms, self._counts, self._table)
        r = self._r - self._r[:1]  # small numbers keep the running sums precise
        running = np.zeros((len(self._own), len(r) + 1, 2))
        for i, weighted in enumerate((self._h.T, self._h.T * r)):
            weighted.cumsum(axis=1, out=running[:, 1:, i])
        for block, run in self._runs(self._r[:done]):
            terms = np.zeros((len(self._bins) - 1, len(self._terms)))
            kernels.add_pairs(self._planes, self._words, bounds[run], run.start, *scratch, terms)
            block["terms"] += terms
            spacing = np.zeros((len(running), len(self._cuts) - 1, 2))
            _sites.add_spacing(fine[run], r[run], self._h[run], running, spacing)
            block["spacing"] += spacing
        self._r, self._h = self._r[done:], self._h[done:]
        self._planes = self._planes[:, :, done:].copy()


def _joint(projected: list[FloatArray]) -> FloatArray:
    """The sum over sites of the outer product of each population's chances [site, count]."""
    if not projected:
        return np.zeros(0)
    table = np.ones((len(projected[0]), 1))
    for chances in projected[:-1]:
        table = (table[:, :, None] * chances[:, None]).reshape(len(table), -1)
    return (table.T @ projected[-1]).reshape([x.shape[1] for x in projected])
