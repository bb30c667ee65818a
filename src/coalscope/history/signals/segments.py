"""Shared segments by length, wherever the samples live, with `ibd`'s model of calling errors."""

import itertools as it
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from coalscope import ibd
from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import InputError
from coalscope.core.tables.reading import Sheet
from coalscope.genome.samples import Samples
from coalscope.history.signal import EDGES, WIDTHS, Prediction, Signal, require_one_age
from coalscope.ibd.calling.calls import Called, holds_calls
from coalscope.ibd.calling.error_model import Caller
from coalscope.ibd.calling.runs import Runs
from coalscope.ibd.data.layouts import FORMATS, find_layout
from coalscope.ibd.fitting.posing import calling
from coalscope.ibd.fitting.preparation import Segments, prepare
from coalscope.ibd.models import theory

NAME = "segments"
_WIDTH = 0.2  # of a class of lengths, in their logarithm
_FEWEST = 10  # segments in a class
_MOST_UNSEEN = 0.01  # the share of samples with one segment; about as many then have none
_AGES = EDGES[:-1] + (WIDTHS + 1) / 2
_STEP = 1e-7  # in a chance of coalescing, for the slopes of calls that can join

Rates = Callable[[FloatArray], FloatArray]  # from chances [row, cell] to a pair's calls [row, bin]


def read(sources: list[Any], table: Samples | None, **options: Any) -> ibd.Stats:
    """The `options` are those of `ibd.stats`. All samples stand at one made-up place."""
    import pandas

    ids = table.ids if table else _named(sources, options["format"])
    columns = {"id": ids, "x_km": 0, "y_km": 0}
    if table:
        optional = {"population": table.populations, "age_generations": table.ages}
        columns |= {name: x for name, x in optional.items() if x is not None}
    return ibd.stats(sources, samples=pandas.DataFrame(columns), **options)


def _named(sources: list[Any], format: str) -> list[str]:
    """The samples that the segments name. Anyone who shares nothing would be missed."""
    if holds_calls(first := sources[0]):
        return (first if isinstance(first, Called) else Called.load(first)).search.samples
    seen, remedy = Counter[str](), "List everyone who was searched with --samples."
    for source in sources:
        with Sheet(source) as sheet:
            kind, layout = find_layout(sheet, format)
            if "sample 1" not in layout.columns or FORMATS[kind].affix:
                raise InputError("these segments do not name their samples plainly.", remedy)
            for chunk in sheet.chunks(layout):
                seen.update(chunk.text("sample 1") + chunk.text("sample 2"))
    if sum(count == 1 for count in seen.values()) > _MOST_UNSEEN * len(seen):
        raise InputError("segments are so few that some samples may have none.", remedy)
    return sorted(seen)


def among(stats: ibd.Stats, chosen: BoolArray) -> ibd.Stats:
    """The segments that some of the samples share with each other."""
    kept = chosen[stats.ends].all(axis=1)
    return replace(
        stats,
        ids=[*it.compress(stats.ids, chosen)],
        populations=stats.populations and [*it.compress(stats.populations, chosen)],
        coordinates=stats.coordinates[chosen],
        ages=None if stats.ages is None else stats.ages[chosen],
        ends=(np.cumsum(chosen, dtype=np.int32) - 1)[stats.ends[kept]],
        **{name: getattr(stats, name)[kept] for name in ("chromosome", "length_cm", "start_cm")},
    )


def signal(stats: ibd.Stats, errors: Any, screen: bool) -> Signal:
    """Of all the samples of `stats`, as one population."""
    require_one_age(() if stats.ages is None else stats.ages)
    if stats.is_inbred:
        raise InputError(
            f"the samples are inbred (F = {stats.inbreeding:.2f}), and a history from segments "
            "needs outbred ones.",
            "Give the genotypes alone, in whose LD selfing is allowed for.",
        )
    caller, mend = calling(stats, errors, 1.0)
    together = replace(stats, coordinates=0 * stats.coordinates, geographic=False)
    data = prepare(together, screen=screen, directional=False, habitat=None, mend=mend)
    bins = data.cell % data.shape[1]
    firsts = _classes(np.bincount(bins, minlength=data.shape[1]), data.edges_cm)
    classes = firsts.searchsorted(bins, "right") - 1
    counts, pairs = np.bincount(classes, minlength=len(firsts)), data.geography.pairs.sum()
    rates = _rates(data, caller or data.caller)
    covariance = _dispersion(data, classes, data.edges_cm[firsts]) / 4

    def predict(sizes: FloatArray, _: FloatArray) -> Prediction:
        hazards = WIDTHS / (2 * sizes[:-1])
        survival = np.exp(-np.cumulative_sum(hazards, include_initial=True))
        chances = -np.diff(survival)
        tried = chances + _STEP * np.eye(len(chances) + 1, len(chances), -1)
        calls = pairs * np.add.reduceat(rates(tried), firsts, axis=1) + 1e-9
        roots = np.sqrt(calls[0])
        by_chance = (calls[1:] - calls[0]) / _STEP / (2 * roots)
        by_survival = np.diff(by_chance, axis=0, append=0) * survival[1:, None]
        by_size = hazards[:, None] * np.cumsum(by_survival[::-1], axis=0)[::-1]
        return Prediction(roots, np.pad(by_size.T, [(0, 0), (0, 1)]), by_size.T[:, :0], covariance)

    ends = np.append(data.edges_cm[firsts], data.edges_cm[-1])
    return Signal(
        name=NAME,
        data=f"{counts.sum():,} segments of {ends[0]:g} to {ends[-1]:g} cM among "
        f"{len(data.samples):,} samples",
        observed=np.sqrt(counts + covariance.diagonal()),
        predict=predict,
        x=np.sqrt(ends[:-1] * ends[1:]),
        labels=("length (cM)", "square root of segments"),
        doubts=stats.warnings + data.left_out.warnings() + data.mended.warnings(),
    )


def _classes(counts: IntArray, edges_cm: FloatArray) -> IntArray:
    """The first bin of each class of lengths."""
    firsts, below = [0], np.cumulative_sum(counts, include_initial=True)
    for i in range(1, len(counts)):
        is_full = min(below[i] - below[firsts[-1]], below[-1] - below[i]) >= _FEWEST
        if is_full and np.log(edges_cm[i] / edges_cm[firsts[-1]]) >= _WIDTH:
            firsts.append(i)
    return np.array(firsts)


def _rates(data: Segments, caller: Caller | None) -> Rates:
    edges, genome = data.edges_cm, data.genome
    seen = slice(_AGES.searchsorted(5000 / (caller.shortest_true_cm if caller else edges[0])))
    if isinstance(caller, Runs) and caller.copies == 1:
        covering = caller.covering(_AGES[seen], edges)

        def joined(chances: FloatArray) -> FloatArray:
            rows = chances[:, seen] @ covering
            return caller.rates(rows, rows, edges, genome)

        return joined
    by_age = (caller.called if caller else theory.segments)(_AGES[seen], edges, genome)
    false = genome.lengths_cm.sum() * caller.false_positives(edges) if caller else 0.0
    return lambda chances: data.ploidy**2 * (chances[:, seen] @ by_age + false)


def _dispersion(data: Segments, classes: IntArray, lengths_cm: FloatArray) -> FloatArray:
    """The counts' covariance in units of Poisson's.

    One haplotype gives segments to many pairs at one place, and one family gives them at many
    places. Each adds its measured excess.
    """
    count = len(lengths_cm)
    totals = np.bincount(classes, minlength=count)
    found = np.eye(count)
    for covariance in (
        _along_genome(data, classes, lengths_cm),
        _among_pairs(data, classes, count),
    ):
        if covariance is not None:
            values, vectors = np.linalg.eigh(covariance / np.sqrt(np.outer(totals, totals)))
            found += (vectors * np.maximum(values - 1, 0)) @ vectors.T
    return found


def _along_genome(data: Segments, classes: IntArray, lengths_cm: FloatArray) -> FloatArray | None:
    """The covariance among chromosomes, each of which expects segments by its usable length."""
    if data.chromosome is None or len(np.unique(data.owners)) < 3:
        return None
    units = max(data.owners.max(), data.chromosome.max()) + 1
    counts, room = np.zeros((2, units, len(lengths_cm)))
    np.add.at(counts, (data.chromosome, classes), 1)
    np.add.at(room, data.owners, np.maximum(data.genome.lengths_cm[:, None] - lengths_cm / 2, 0))
    shares = room / room.sum(axis=0)
    errors = (counts - shares * counts.sum(axis=0)) / np.sqrt(np.maximum(1 - shares, 0.1))
    return errors.T @ errors


def _among_pairs(data: Segments, classes: IntArray, count: int) -> FloatArray | None:
    """The covariance among pairs of samples. Any two with a sample in common may be dependent."""
    if data.ends is None or (n := len(data.samples)) < 4:
        return None
    keys = data.ends.min(axis=1).astype(np.int64) * n + data.ends.max(axis=1)
    pair = np.unique(keys, return_inverse=True)[1]
    by_pair = np.bincount(pair * count + classes, None, (pair.max() + 1) * count).reshape(-1, count)
    by_sample = np.bincount((data.ends * count + classes[:, None]).ravel(), None, n * count)
    totals = by_pair.sum(axis=0)
    centred = by_sample.reshape(n, count) - 2 * totals / n
    within = by_pair.T @ by_pair.astype(float) - np.outer(totals, totals) / (n * (n - 1) / 2)
    return n / (n - 2) * centred.T @ centred - within
