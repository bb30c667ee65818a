"""What a fit compares with its model: ratios of statistics, and their covariance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError, listing
from coalscope.demography.timeline import Plan
from coalscope.inference.parameters import Values
from coalscope.ld.fitting.blocks import FEWEST_BLOCKS, Blocks
from coalscope.ld.fitting.nuisance import Nuisance
from coalscope.ld.models import basis, distances, joint_spectrum, theory

FEWEST_SETS = 20
# By default, weights span the bins only up to here: with three populations some estimates were no
# sharper, and with more entries the jackknife takes many seconds.
MOST_JOINT_POPULATIONS, MOST_JOINT_ENTRIES = 2, 500


class Spacing(NamedTuple):
    """How the pairs within each bin are spread, in terms of the product of their two sites' H."""

    ends: FloatArray  # [(low, high), cell]
    shares: FloatArray  # [cell, bin]
    product: FloatArray | None  # its expectation, as weights on the two-locus statistics

    @classmethod
    def uniform(cls, edges: FloatArray) -> Self:
        """A uniform spread, for data that do not show the real one."""
        cuts = np.linspace(edges[:-1], edges[1:], 7, axis=1)
        shares = np.eye(len(cuts)).repeat(6, axis=0) / 6
        return cls(np.array([cuts[:, :-1].ravel(), cuts[:, 1:].ravel()]), shares, None)

    def pool(self, table: FloatArray) -> FloatArray:
        """From [..., statistic, cell] to bins, but for a factor that normalising removes."""
        if self.product is not None:
            two_locus = table[..., : len(self.product), :]
            two_locus /= (self.product @ two_locus)[..., None, :]
        return table @ self.shares


class Solved(NamedTuple):
    """What a history gives, before it is observed."""

    table: FloatArray | distances.Curves  # [statistic, cell], where distances are exact
    spectrum: FloatArray  # its cells, if it is fitted

    def mapped(self, function: Callable[[FloatArray], FloatArray]) -> "Solved":
        """With the same function applied to the table and to the spectrum."""
        table, cells = self
        if isinstance(table, distances.Curves):
            return Solved(table._replace(table=function(table.table)), function(cells))
        return Solved(function(table), function(cells))


@dataclass(frozen=True)
class Selection:
    """Which ratios are fitted, as positions in a flat vector of quantities.

    The vector holds the table [statistic, bin], with H in every bin. Then come the mutations
    expected in a generation, and last the cells of a folded spectrum and their sum.
    """

    populations: list[str]
    edges: FloatArray
    normaliser: int
    top: IntArray  # of each entry
    bottom: IntArray
    run: IntArray  # entries of one bin share a number, as do those of H and of the spectrum
    spacing: Spacing | None = None  # without it, r is taken as uniform within a bin
    spectrum_sizes: Sequence[int] = ()
    nuisance: Nuisance | None = None  # without it, distances and calls are exact

    @classmethod
    def of(
        cls,
        populations: list[str],
        edges: FloatArray,
        normaliser: int,
        wanted: Sequence[str] | None,
        usable_bins: Sequence[int],
    ) -> Self:
        two_locus, one_locus = basis.names(len(populations))
        every, divisors, bins = two_locus + one_locus, basis.normalisers(normaliser), len(edges) - 1
        if unknown := [name for name in wanted or () if name not in every]:
            raise InputError(f"no statistic is named {listing(unknown)}.", f"Try {listing(every)}.")
        index = {name: i * bins for i, name in enumerate(every)}
        parts = [(two_locus, b, divisors[0]) for b in usable_bins] + [(one_locus, 0, divisors[1])]
        entries = [
            (index[name] + b, index[divisor] + b, run)
            for run, (names, b, divisor) in enumerate(parts)
            for name in names
            if name != divisor and (wanted is None or name in wanted)  # 1 has no variance
        ]
        if not entries:
            raise InputError("no statistic is left to fit.", "Choose others with --statistics.")
        top, bottom, run = np.transpose(entries)
        return cls(populations, edges, normaliser, top, bottom, run)

    @property
    def table_size(self) -> int:
        return len(basis.statistics(len(self.populations))) * (len(self.edges) - 1)

    def adding(self, top: Sequence[int], bottom: int, run: int) -> Self:
        return replace(
            self,
            top=np.append(self.top, top),
            bottom=np.append(self.bottom, [bottom] * len(top)),
            run=np.append(self.run, [run] * len(top)),
        )

    def with_absolute_heterozygosity(self) -> Self:
        every = basis.all_names(len(self.populations))
        h = every.index(basis.normalisers(self.normaliser)[1]) * (len(self.edges) - 1)
        has_h = self.bottom[-1] == h
        return self.adding([h], self.table_size, self.run[-1] + (not has_h))

    def with_spectrum(self, sizes: Sequence[int], cells: FloatArray) -> Self:
        """Each cell's share of the sites, but for the largest's, which the rest imply."""
        usable = usable_cells(cells)
        if not len(usable):
            raise InputError("the spectrum has too few sites.", "Fit without it.")
        first = self.table_size + 1
        added = self.adding((first + usable).tolist(), first + len(cells), self.run[-1] + 1)
        return replace(added, spectrum_sizes=sizes)

    @cached_property
    def _cells(self) -> theory.Bins | distances.Cells:
        if not self.spacing:
            return theory.uniform_bins(tuple(self.edges.tolist()))
        return (distances.Cells if self.nuisance else theory.Bins)(*self.spacing.ends)

    def solve(self, plan: Plan, stretch: float, directions: int = 0) -> Solved:
        """The slow part of `expected`. `theory.solve` explains the arguments."""
        cells, sizes = self._cells, self.spectrum_sizes
        solve = cells.averages if isinstance(cells, theory.Bins) else cells.curves
        none = np.zeros((1 + directions, 0) if directions else 0)
        spectrum = joint_spectrum.expected(plan, sizes, directions) if sizes else none
        return Solved(solve(plan, stretch, directions), spectrum)

    def curves_at(self, offset: float) -> tuple[distances.Curves, FloatArray]:
        """For a table from other theory: `Curves` without one, and the r that it needs."""
        assert isinstance(self._cells, distances.Cells)
        return self._cells.blank(offset)

    def expected(self, solved: Solved, values: Values) -> FloatArray:
        """[..., entry], given the `values` of any nuisance parameters."""
        table, cells = self._observed(solved, values)
        table = self.spacing.pool(table) if self.spacing else table
        total = cells.sum(axis=-1, keepdims=True)
        parts = [table.reshape(*cells.shape[:-1], -1), total * 0 + 1, cells, total]
        quantities = np.concatenate(parts, axis=-1)
        return quantities.take(self.top, -1) / quantities.take(self.bottom, -1)

    def _observed(self, solved: Solved, values: Values) -> tuple[FloatArray, FloatArray]:
        """The table [statistic, cell], and the cells of the spectrum."""
        curves, cells = solved
        if not isinstance(curves, distances.Curves):
            return curves.copy(), cells
        assert self.nuisance and isinstance(self._cells, distances.Cells)
        table = self._cells.averages(curves, self.nuisance.unevenness(values))
        count = len(self.populations)
        errors = self.nuisance.errors(values, self.populations)
        h = table[..., -count * (count + 1) // 2 :, 0].mean(-1, keepdims=True)
        errors.change(table, h, cells)
        return table, errors.spectrum(cells, self.spectrum_sizes, h) if cells.size else cells

    def groups(self) -> list[slice]:
        firsts = np.flatnonzero(np.diff(self.run, prepend=-1)).tolist()
        return list(map(slice, firsts, [*firsts[1:], len(self.run)]))


@dataclass(frozen=True, kw_only=True)
class Observations:
    selection: Selection
    description: str
    means: FloatArray  # [entry]
    groups: list[slice]  # entries whose covariance is used
    covariances: Sequence[FloatArray]
    blocks: Blocks | None = None
    bootstrap_sets: FloatArray | None = None  # [set, entry]
    regions: int | None = None  # behind imported means, and so behind their weights too
    inbreeding: Sequence[float] = ()  # what was allowed for, in each population
    remarks: Sequence[str] = ()
    rate: float | None = None  # per base, where it stood in for a map

    @classmethod
    def from_sums(
        cls, selection: Selection, sums: FloatArray, covariance: str, description: str
    ) -> Self:
        """From each block's flat vector of quantities."""
        is_small = (
            len(selection.populations) <= MOST_JOINT_POPULATIONS
            and len(selection.run) <= MOST_JOINT_ENTRIES
        )
        between_bins = covariance == "between-bins" or (covariance == "auto" and is_small)
        blocks = Blocks(sums[:, selection.top], sums[:, selection.bottom])
        groups = [slice(0, len(selection.run))] if between_bins else selection.groups()
        return cls(
            selection=selection,
            description=description,
            means=blocks.means(np.ones(len(sums))),
            groups=groups,
            covariances=[blocks.covariance(np.ones(len(sums)), group) for group in groups],
            blocks=blocks,
        )

    @cached_property
    def standard_errors(self) -> FloatArray:
        return np.sqrt(np.concatenate([x.diagonal() for x in self.covariances]))

    @cached_property
    def whiteners(self) -> list[FloatArray]:
        """For each group, the matrix that turns rows of its errors into independent ones."""
        return [*map(_whitener, self.covariances)]

    def errors(self) -> FloatArray | None:
        """Rows whose outer products add up to the covariance of all the entries."""
        if self.blocks is not None:
            return self.blocks.errors()
        if (sets := self.bootstrap_sets) is None or len(sets) < FEWEST_SETS:
            return None
        return (sets - sets.mean(axis=0)) / np.sqrt(len(sets) - 1)


def _whitener(covariance: FloatArray) -> FloatArray:
    from scipy.linalg.lapack import dpotrf, dtrtri

    root, has_failed = dpotrf(covariance.T)
    if has_failed:
        raise InputError(
            "the statistics' covariance is singular: some do not vary, or regions are too few.",
            "Leave out a population without variation, or choose fewer --statistics.",
        )
    return dtrtri(root)[0]


def varying_bins(sums: FloatArray, populations: list[str], bins: int, normaliser: int) -> list[int]:
    """The bins in which the normalising statistic is above zero in enough blocks."""
    first = basis.names(len(populations))[0].index(basis.normalisers(normaliser)[0]) * bins
    usable = np.flatnonzero((sums[:, first : first + bins] > 1e-9).sum(axis=0) >= FEWEST_BLOCKS)
    if not len(usable):
        raise InputError(
            f"in no bin does {populations[normaliser]} vary in {FEWEST_BLOCKS} blocks.",
            "Use more of the genome, wider bins, or another population for --normalise-by.",
        )
    return usable.tolist()


def usable_cells(cells: FloatArray) -> IntArray:
    """Those of a spectrum with enough sites for normal noise, less the largest."""
    return np.flatnonzero((cells >= 20) & (np.arange(len(cells)) != cells.argmax()))


def flat(two_locus: FloatArray, one_locus: FloatArray) -> FloatArray:
    """The table's part of the flat vector, from [block, bin, statistic] and [block, H]."""
    h = np.repeat(one_locus[:, :, None], two_locus.shape[1], axis=2)
    return np.concatenate([np.swapaxes(two_locus, 1, 2), h], axis=1).reshape(len(h), -1)
