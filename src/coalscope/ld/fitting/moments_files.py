"""Data that moments.LD has already summarised: sums by region, or means and covariances."""

import itertools as it
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray, IntArray, builtins
from coalscope.core.errors import InputError, listing
from coalscope.core.storage import FilePath
from coalscope.core.tables.files import read_text
from coalscope.genotypes.formats import holds_genotypes
from coalscope.ld.fitting import blocks, observations
from coalscope.ld.fitting.nuisance import USUAL_RATE, Nuisance
from coalscope.ld.fitting.observations import Observations, Selection, Spacing
from coalscope.ld.fitting.request import Request
from coalscope.ld.models import basis


class _Header(msgspec.Struct, kw_only=True):
    pops: list[str]
    bins: list[tuple[float, float]]
    ld_names: list[str] | None = None
    h_names: list[str] | None = None
    stats: tuple[list[str], list[str]] | None = None  # the two lists of names, as moments has them

    def names(self) -> tuple[list[str], list[str]]:
        if not 0 < len(self.pops) <= basis.MOST_POPULATIONS:
            raise ValueError(f"there must be 1 to {basis.MOST_POPULATIONS} populations")
        standard = basis.names(len(self.pops))
        return self.stats or (self.ld_names or standard[0], self.h_names or standard[1])

    def edges(self) -> tuple[FloatArray, IntArray]:
        """All the edges, and the index among them of each bin."""
        edges = basis.checked_edges(np.unique(self.bins))
        ends = np.searchsorted(edges, self.bins)
        if (np.diff(ends) != 1).any() or (np.diff(ends[:, 0]) <= 0).any():
            raise ValueError("bins must rise and not overlap")
        return edges, ends[:, 0]

    def flat(self, tables: Sequence[list[list[float]]]) -> FloatArray:
        """Flat vectors from tables with a row for each bin and then H; 0 where a name is absent."""
        (edges, bins), given, standard = self.edges(), self.names(), basis.names(len(self.pops))
        sizes = [len(given[0])] * len(bins) + [len(given[1])]
        if any([*map(len, table)] != sizes for table in tables):
            raise ValueError("expected an entry for each statistic in each bin, and then for H")
        numbers = np.concatenate([*it.chain(*tables)], dtype=float).reshape(len(tables), -1)
        by_bin, h = np.split(numbers, [sum(sizes[:-1])], axis=1)
        two_locus = np.zeros((len(tables), len(edges) - 1, len(standard[0])))
        one_locus = np.zeros((len(tables), len(standard[1])))
        columns = [[known.index(name) for name in names] for known, names in zip(standard, given)]
        two_locus[:, bins[:, None], columns[0]] = by_bin.reshape(len(tables), len(bins), -1)
        one_locus[:, columns[1]] = h
        return observations.flat(two_locus, one_locus)

    def chosen(self, request: Request) -> Sequence[str]:
        wanted, names = request.statistics, [*self.names()[0], *self.names()[1]]
        if absent := [name for name in wanted or () if name not in names]:
            raise InputError(f"the data lack {listing(absent)}.", f"They have {listing(names)}.")
        return wanted or names


class _Region(_Header, kw_only=True):
    sums: list[list[float]]


class _Means(_Header, kw_only=True):
    means: list[list[float]]
    varcovs: list[list[list[float]]]
    bootstrap_sets: list[list[list[float]]] = []
    regions: Annotated[int, msgspec.Meta(ge=2)] | None = None  # by default, as many as the sets


def read(source: FilePath | Mapping[Any, Any], request: Request) -> Observations:
    """From `compute_ld_statistics` by region, from `bootstrap_data`, or from the latter as JSON."""
    if holds_genotypes(source):
        remedy = "Run `coalscope ld stats` on them first, and give the .npz file that it writes."
        raise InputError("this holds genotypes.", remedy, file=str(source))
    if request.with_spectrum or request.mutations:
        cause = "moments' summaries hold no spectrum, and no lengths in bases."
        raise InputError(cause, "Start from `ld stats`, or give the spectrum with --sfs-file.")
    if request.calls not in ("auto", "outbred"):
        cause = f"moments' summaries cannot be corrected for {request.calls} calls."
        raise InputError(cause, "Start from `ld stats`, or leave out --calls.")
    data = _read(source, request)
    if request.is_exact:
        return data
    nuisance = Nuisance.of(USUAL_RATE, None, False, populations=data.selection.populations)
    spacing = Spacing.uniform(data.selection.edges)
    return replace(data, selection=replace(data.selection, spacing=spacing, nuisance=nuisance))


def _read(source: FilePath | Mapping[Any, Any], request: Request) -> Observations:
    try:
        if not isinstance(source, Mapping):
            return _from_means(msgspec.json.decode(read_text(source), type=_Means), request)
        if "means" in source:
            data = msgspec.convert(builtins({**source, "bootstrap_sets": []}), _Means)
            data.bootstrap_sets = list(source.get("bootstrap_sets", []))  # `flat` checks these
            return _from_means(data, request)
        each = [source] if "sums" in source else list(source.values())
        return _from_regions(msgspec.convert(builtins(each), list[_Region]), request)
    except InputError:
        raise
    except (ValueError, IndexError, TypeError) as error:
        remedy = "Give a file from `ld stats`, or JSON with pops, bins, means and varcovs."
        file = None if isinstance(source, Mapping) else source
        raise InputError(f"not usable as LD means ({error}).", remedy, file=file) from error


def _from_regions(regions: list[_Region], request: Request) -> Observations:
    first = regions[0]
    if any((x.pops, x.bins, x.names()) != (first.pops, first.bins, first.names()) for x in regions):
        raise ValueError("the regions differ in their populations, bins or statistics")
    edges, normaliser = first.edges()[0], request.normaliser(first.pops)
    sums = first.flat([region.sums for region in regions])
    if not np.isfinite(sums).all():
        raise ValueError("some sums are not finite")
    sums = blocks.pooled(sums, np.ones(len(sums)), "regions")
    usable = observations.varying_bins(sums, first.pops, len(edges) - 1, normaliser)
    selection = Selection.of(
        first.pops, edges, normaliser, first.chosen(request), request.bins(edges, usable)
    )
    description = f"sums over {len(regions)} regions"
    return Observations.from_sums(selection, sums, request.covariance, description)


def _from_means(data: _Means, request: Request) -> Observations:
    if request.covariance == "between-bins":
        raise InputError("imported means hold no covariance between bins.", "Use `ld stats`.")
    (edges, bins), tables = data.edges(), data.flat([data.means, *data.bootstrap_sets])
    normaliser = _normaliser(data, request)
    chosen = request.bins(edges, bins.tolist())
    selection = Selection.of(data.pops, edges, normaliser, data.chosen(request), chosen)
    parts = [*bins.searchsorted(chosen), len(bins)]  # of the means, for each run of entries
    every, covariances = basis.all_names(len(data.pops)), []
    if len(data.varcovs) != len(data.means):
        raise ValueError("expected a covariance for each bin, and then for H")
    for group in selection.groups():
        part = parts[selection.run[group.start]]
        names = data.names()[bool(part == len(bins))]
        rows = [names.index(every[i // (len(edges) - 1)]) for i in selection.top[group].tolist()]
        whole = np.array(data.varcovs[part]).reshape(len(names), len(names))
        covariances.append(whole.take(rows, 0).take(rows, 1))
    if not all(np.isfinite(x).all() for x in (tables[:, selection.top], *covariances)):
        raise ValueError("some values are not finite")
    return Observations(
        selection=selection,
        description=f"imported means in {len(chosen)} bins",
        means=tables[0, selection.top],
        groups=selection.groups(),
        covariances=covariances,
        bootstrap_sets=tables[1:, selection.top] if data.bootstrap_sets else None,
        regions=data.regions or len(data.bootstrap_sets),
    )


def _normaliser(data: _Means, request: Request) -> int:
    """The population whose pi2 is 1 in every bin, or else whose pi2 has been removed."""
    divisors = [basis.normalisers(i)[0] for i in range(len(data.pops))]
    means = dict(zip(data.names()[0], np.transpose(data.means[:-1])))
    is_one = [np.abs(means.get(name, 0) - 1).max() <= 1e-5 for name in divisors]
    fits = np.flatnonzero(is_one if any(is_one) else [name not in means for name in divisors])
    stated = None if request.normalise_by is None else request.normaliser(data.pops)
    if not len(fits):
        raise ValueError("the means are not normalised by any population's pi2")
    if stated in fits or (stated is None and (len(fits) == 1 or any(is_one))):
        return int(fits[0]) if stated is None else stated
    candidates = " or ".join(data.pops[i] for i in fits)
    raise InputError(f"the means are normalised by {candidates}.", "Say so with --normalise-by.")
