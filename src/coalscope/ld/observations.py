"""Normalised statistics and their covariance: from blocks, or imported from moments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Self

import msgspec
import numpy as np

from coalscope.arrays import BoolArray, FloatArray, IntArray
from coalscope.errors import InputError, listing
from coalscope.inference.uncertainty import TooFewUnits
from coalscope.io.tables import read_lines
from coalscope.ld import basis
from coalscope.ld.summaries import Stats
from coalscope.storage import FilePath

FEWEST_BLOCKS = 10
MOST_BLOCKS = 200  # more are pooled with their neighbours
SHRINKAGE = 0.03  # of a covariance toward its diagonal


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which entries of the table [statistic, bin] are fitted. H stands in bin 0."""

    populations: list[str]
    edges: FloatArray
    normaliser: int
    statistic: IntArray  # of each entry
    bin: IntArray
    divisor: IntArray  # the statistic that normalises it
    groups: list[slice]  # runs of entries whose covariance is used: each bin, and then H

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
        every, divisors = two_locus + one_locus, basis.normalisers(normaliser)
        if unknown := [name for name in wanted or () if name not in every]:
            raise InputError(f"no statistic is named {listing(unknown)}.", f"Try {listing(every)}.")
        parts = [(two_locus, b, divisors[0]) for b in usable_bins] + [(one_locus, 0, divisors[1])]
        entries: list[tuple[int, int, int]] = []
        groups = []
        for names, b, divisor in parts:
            # The divisor over itself is 1, with no variance.
            chosen = [n for n in names if n != divisor and (wanted is None or n in wanted)]
            if chosen:
                groups.append(slice(len(entries), len(entries) + len(chosen)))
                entries += [(every.index(name), b, every.index(divisor)) for name in chosen]
        if not entries:
            raise InputError("no statistic is left to fit.", "Choose others with --statistics.")
        statistic, bin, divided_by = np.transpose(entries)
        return cls(
            populations=populations,
            edges=edges,
            normaliser=normaliser,
            statistic=statistic,
            bin=bin,
            divisor=divided_by,
            groups=groups,
        )

    def take(self, table: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The entries and their divisors, from tables [..., statistic, bin]."""
        return table[..., self.statistic, self.bin], table[..., self.divisor, self.bin]


@dataclass(frozen=True, kw_only=True)
class Blocks:
    """Each entry is a ratio of sums over blocks."""

    numerators: FloatArray  # [block, entry]
    denominators: FloatArray

    def means(self, times: FloatArray) -> FloatArray:
        """The ratios [..., entry], with each block counted times[..., block]."""
        return (times @ self.numerators) / (times @ self.denominators)

    def influences(self, times: FloatArray, group: slice = slice(None)) -> FloatArray:
        """What each block adds to the error of the ratios [..., block, entry]: the delta method."""
        top, bottom = self.numerators[:, group], self.denominators[:, group]
        total = (times @ bottom)[..., None, :]
        errors = (top - (times @ top)[..., None, :] / total * bottom) / total
        return np.sqrt(times)[..., None] * errors

    def covariance(self, times: FloatArray, group: slice) -> FloatArray:
        errors = self.influences(times, group)
        taper = 1 - SHRINKAGE * (1 - np.eye(errors.shape[-1]))
        return np.swapaxes(errors, -1, -2) @ errors * taper


@dataclass(frozen=True, kw_only=True)
class Observations:
    selection: Selection
    description: str
    means: FloatArray  # [entry]
    covariances: list[FloatArray]  # for each group
    blocks: Blocks | None = None
    bootstrap_sets: FloatArray | None = None  # [set, entry]


def _index(populations: list[str], name: str | None) -> int | None:
    if name is not None and name not in populations:
        raise InputError(f"the data have no population {name}.", f"Try {listing(populations)}.")
    return None if name is None else populations.index(name)


def from_blocks(
    stats: Stats, wanted: Sequence[str] | None, normalise_by: str | None
) -> Observations:
    normaliser = _index(stats.populations, normalise_by) or 0
    heterozygosity = np.repeat(stats.heterozygosity[:, :, None], len(stats.bins) - 1, axis=2)
    table = np.concatenate([np.swapaxes(stats.sums, 1, 2), heterozygosity], axis=1)
    table = _pooled(table, stats.sites, stats.block_width)
    divisor = basis.names(len(stats.populations))[0].index(basis.normalisers(normaliser)[0])
    usable = np.flatnonzero((table[:, divisor] > 1e-9).sum(axis=0) >= FEWEST_BLOCKS)
    if not len(usable):
        raise InputError(
            f"in no bin does {stats.populations[normaliser]} vary in {FEWEST_BLOCKS} blocks.",
            "Use more of the genome, wider bins, or another population for --normalise-by.",
        )
    selection = Selection.of(stats.populations, stats.bins, normaliser, wanted, usable.tolist())
    numerators, denominators = selection.take(table)
    blocks, once = Blocks(numerators=numerators, denominators=denominators), np.ones(len(table))
    return Observations(
        selection=selection,
        description=stats.describe(),
        means=blocks.means(once),
        covariances=[blocks.covariance(once, group) for group in selection.groups],
        blocks=blocks,
    )


def _pooled(table: FloatArray, sites: IntArray, width: float) -> FloatArray:
    """Neighbouring blocks joined into units with about equal numbers of sites."""
    sizes = sites.astype(float)
    count = min(round(sizes.sum() ** 2 / (sizes @ sizes)), MOST_BLOCKS)
    unit = np.floor((np.cumsum(sizes) - sizes / 2) / sizes.sum() * count)
    firsts = np.unique(unit, return_index=True)[1]
    if len(firsts) < FEWEST_BLOCKS:
        raise TooFewUnits(
            f"the data fill {len(firsts)} blocks of {100 * width:g} cM, and a fit needs "
            f"{FEWEST_BLOCKS} to measure their noise.",
            "Use more of the genome, or end --bins at a shorter distance.",
        )
    return np.add.reduceat(table, firsts)


class _Imported(msgspec.Struct):
    pops: list[str]
    bins: list[tuple[float, float]]
    means: list[list[float]]  # for each bin, and then for H
    varcovs: list[list[list[float]]]
    ld_names: list[str] | None = None
    h_names: list[str] | None = None
    stats: tuple[list[str], list[str]] | None = None  # the two lists of names, as moments has them
    bootstrap_sets: list[list[list[float]]] = []


def from_means(
    source: FilePath | Mapping[str, Any], wanted: Sequence[str] | None, normalise_by: str | None
) -> Observations:
    """Means and covariances as `moments.LD.Parsing.bootstrap_data` gives them, or as JSON."""
    file = source if isinstance(source, str | PathLike) else None
    try:
        if file is None:
            plain = msgspec.to_builtins(source, enc_hook=lambda x: np.asarray(x).tolist())
            return _from_imported(msgspec.convert(plain, _Imported), wanted, normalise_by)
        data = msgspec.json.decode("".join(read_lines(file)), type=_Imported)
        return _from_imported(data, wanted, normalise_by)
    except InputError:
        raise
    except (ValueError, IndexError) as error:
        remedy = "Give a file from `ld stats`, or JSON with pops, bins, means and varcovs."
        raise InputError(f"not usable as LD means ({error}).", remedy, file=file) from error


def _from_imported(
    data: _Imported, wanted: Sequence[str] | None, normalise_by: str | None
) -> Observations:
    if not 0 < len(data.pops) <= basis.MOST_POPULATIONS:
        raise ValueError(f"there must be 1 to {basis.MOST_POPULATIONS} populations")
    standard = basis.names(len(data.pops))
    given = data.stats or (data.ld_names or standard[0], data.h_names or standard[1])
    edges = np.unique(data.bins)
    bins = np.searchsorted(edges, data.bins)
    if (np.diff(bins) != 1).any() or (np.diff(bins[:, 0]) <= 0).any():
        raise ValueError("bins must rise and not overlap")
    sizes = [len(given[0])] * len(bins) + [len(given[1])]
    tables: list[list[Any]] = [data.means, data.varcovs, *data.bootstrap_sets]
    for table in tables:
        if [len(row) for row in table] != sizes:
            raise ValueError("expected an entry for each statistic in each bin, and then for H")
    names = [*given[0], *given[1]]
    if absent := [name for name in wanted or () if name not in names]:
        raise InputError(f"the means lack {listing(absent)}.", f"They have {listing(names)}.")
    normaliser = _normaliser(data, given[0], normalise_by)
    selection = Selection.of(data.pops, edges, normaliser, wanted or names, bins[:, 0].tolist())
    every, offsets = [*standard[0], *standard[1]], np.cumsum([0, *sizes])
    covariances, positions = [], []
    for group in selection.groups:
        chosen = [every[i] for i in selection.statistic[group]]
        is_h = chosen[0] in standard[1]
        part = len(bins) if is_h else bins[:, 0].tolist().index(selection.bin[group.start])
        rows = [given[is_h].index(name) for name in chosen]
        covariances.append(np.array(data.varcovs[part])[np.ix_(rows, rows)])
        positions += (offsets[part] + rows).tolist()
    flat = np.array([[x for row in s for x in row] for s in (data.means, *data.bootstrap_sets)])
    if not all(np.isfinite(x).all() for x in (flat[:, positions], *covariances)):
        raise ValueError("some values are not finite")
    return Observations(
        selection=selection,
        description=f"imported means in {len(bins)} bins",
        means=flat[0, positions],
        covariances=covariances,
        bootstrap_sets=flat[1:, positions] if data.bootstrap_sets else None,
    )


def _normaliser(data: _Imported, names: list[str], normalise_by: str | None) -> int:
    """The population whose pi2 is 1 in every bin, or else whose pi2 has been removed."""
    divisors = [basis.normalisers(i)[0] for i in range(len(data.pops))]
    means = dict(zip(names, np.transpose(data.means[:-1])))
    is_one: BoolArray = np.array([np.allclose(means.get(name, 0), 1) for name in divisors])
    fits = np.flatnonzero(is_one if is_one.any() else [name not in means for name in divisors])
    stated = _index(data.pops, normalise_by)
    if not len(fits):
        raise ValueError("the means are not normalised by any population's pi2")
    if stated in fits or (stated is None and len(fits) == 1):
        return int(fits[0]) if stated is None else stated
    candidates = " or ".join(data.pops[i] for i in fits)
    raise InputError(f"the means are normalised by {candidates}.", "Say so with --normalise-by.")
