"""The figures of the quality check, legible from a few samples or scaffolds to thousands."""

import itertools as it
from collections.abc import Collection, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from coalscope import plotting
from coalscope.core.arrays import FloatArray
from coalscope.genotypes.quality.findings import AlongGenome, BySample, Overview
from coalscope.plotting import BLUE, INK, ORANGE, PALE, SMALL, literal
from coalscope.plotting.figures import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 32  # samples whose names fit along an axis
_MOST_IN_KEY = 18  # populations
_MOST_SHADED = 60  # chromosomes
_UNCLIPPED: dict[str, Any] = {"clip_on": False, "in_layout": False}  # for points on an axis


class _Measure(NamedTuple):
    title: str
    unit: str
    in_samples: str  # the captions
    in_windows: str


_MEASURES = {
    "heterozygosity": _Measure(
        "Heterozygosity",
        "share of calls",
        "At variable sites. Contamination raises it; inbreeding and low depth lower it.",
        "At variable sites. It peaks at collapsed paralogs, and may differ on a sex chromosome.",
    ),
    "singletons": _Measure(
        "Singletons",
        "share of sites",
        "Alleles that no other sample has. An outgroup, a migrant or a damaged sample has many, "
        "and a duplicate or a close relative has few.",
        "Sites with one carrier. A level near zero points to an array or a frequency filter.",
    ),
    "depth": _Measure(
        "Depth",
        "mean reads",
        "With few reads, heterozygotes are often called as homozygotes.",
        "It doubles where two copies of a sequence are mapped as one.",
    ),
    "missing": _Measure(
        "Missing calls",
        "share of calls",
        "A step between groups of samples may mark batches that were sequenced apart.",
        "Peaks mark repeats, and sequence that some samples lack.",
    ),
}


def _known(table: BySample | AlongGenome) -> dict[str, FloatArray]:
    columns = {name: np.array(getattr(table, name), float) for name in _MEASURES}
    return {name: values for name, values in columns.items() if np.isfinite(values).any()}


def by_sample(overview: Overview, left_out: Collection[str]) -> dict[str, Figure]:
    table, ringed = overview.by_sample, " Ringed samples are left out." * bool(left_out)
    caption = f"One population forms one cloud. Separate clouds are separate groups.{ringed}"
    if len(set(table.population)) > _MOST_IN_KEY:
        caption += " The colours are those of the populations, in order, in the next figures."
    draw = partial(_components, overview, left_out)
    figures = {"pca": Figure("Principal components", caption, draw, 3.4)}
    for name, values in _known(table).items():
        measure = _MEASURES[name]
        draw = partial(_samples, table, left_out, values, measure.unit)
        figures[name] = Figure(measure.title, measure.in_samples, draw, 3.4)
    return figures


def along_genome(windows: AlongGenome) -> dict[str, Figure]:
    figures, is_lost = dict[str, Figure](), max(windows.left_out) >= 0.5
    for name, values in _known(windows).items():
        measure, lost = _MEASURES[name], " Crosses are windows that are mostly left out." * is_lost
        draw = partial(_windows, windows, values, measure.unit)
        caption = measure.in_windows + lost * (not figures)
        figures[f"{name}-along"] = Figure(measure.title, caption, draw, 1.7, 10.5)
    if any(windows.left_out):
        draw = partial(_windows, windows, np.array(windows.left_out), "share of sites")
        figures["left-out-along"] = Figure("Sites left out", "", draw, 1.7, 10.5)
    return figures


def _runs(names: Sequence[str]) -> list[tuple[str, int, int]]:
    """Each stretch of equal names, with its start and its stop."""
    lengths = [(name, len(list(run))) for name, run in it.groupby(names)]
    stops = it.accumulate(length for _, length in lengths)
    return [(name, stop - length, stop) for (name, length), stop in zip(lengths, stops)]


def _scatter(axes: "Axes", table: BySample, x: FloatArray, y: FloatArray) -> list[Any]:
    """A colour and a marker for each population."""
    size = float(np.clip(40 / len(x) ** 0.4, 2.5, 6))
    style: dict[str, Any] = {"ls": "none", "ms": size, "mew": 0, "alpha": 0.8, **_UNCLIPPED}
    return [
        axes.plot(x[a:b], y[a:b], marker=plotting.marker(i), color=plotting.colour(i), **style)[0]
        for i, (_, a, b) in enumerate(_runs(table.population))
    ]


def _ring(
    axes: "Axes", table: BySample, left_out: Collection[str], x: FloatArray, y: FloatArray
) -> None:
    """Mark the samples that are left out, and name those whose names have room."""
    gone = [i for i, name in enumerate(table.sample) if name in left_out and np.isfinite(y[i])]
    axes.plot(x[gone], y[gone], "o", ms=10, mfc="none", mec=INK, mew=0.9, **_UNCLIPPED)
    (left, right), (low, high) = axes.get_xlim(), axes.get_ylim()
    places = np.column_stack([(x - left) / (right - left), (y - low) / (high - low)])
    for i in gone:
        side, name = 1 if places[i, 0] < 0.6 else -1, literal(table.sample[i], 14)
        across, up = (places - places[i]).T
        is_beneath = (abs(up) < 0.06) & (side * across > 0) & (abs(across) < 0.04 + len(name) / 55)
        if not is_beneath.any():
            align = "left" if side > 0 else "right"
            style: dict[str, Any] = {"ha": align, "va": "center", "size": SMALL}
            axes.annotate(name, (x[i], y[i]), (8 * side, 0), textcoords="offset points", **style)
            places = np.vstack([places, *(places[i] + [side * k / 20, 0] for k in range(1, 6))])


def _components(overview: Overview, left_out: Collection[str], axes: "Axes") -> None:
    table, (first, second) = overview.by_sample, overview.explained
    x, y = np.array(table.pc1), np.array(table.pc2)
    handles = _scatter(axes, table, x, y)
    plotting.finish(axes, xlabel=f"PC1, {first:.1%} of variance", ylabel=f"PC2, {second:.1%}")
    axes.locator_params(nbins=6)
    _ring(axes, table, left_out, x, y)
    if 1 < len(handles) <= _MOST_IN_KEY:
        names = [literal(name, 14) for name, _, _ in _runs(table.population)]
        plotting.legend(axes, handles, names, markerscale=6 / handles[0].get_markersize())


def _samples(
    table: BySample, left_out: Collection[str], values: FloatArray, unit: str, axes: "Axes"
) -> None:
    x, populations = np.arange(len(values)) + 0.5, _runs(table.population)
    _scatter(axes, table, x, values)
    plotting.finish(axes, ylabel=unit, xlim=(0, len(x)), ylim=_from_zero(values))
    if len(x) <= _MOST_NAMED:
        axes.set_xticks(x, [literal(name, 14) for name in table.sample], rotation=90, size=7.5)
    elif len(populations) > 1:
        _name_stretches(axes, populations, letters=58)
    else:
        axes.set_xlabel("samples, in order")
    _ring(axes, table, left_out, x, values)


def _from_zero(values: FloatArray) -> tuple[float, float]:
    """Start the axis at zero, so that noise does not look like a fault."""
    return 0, 1.12 * (float(np.nanmax(values)) or 0.01)


def _name_stretches(axes: "Axes", runs: Sequence[tuple[str, int, int]], letters: int) -> None:
    """Shade every other stretch, and name those that have room on an axis of so many letters."""
    for _, start, stop in runs[1::2] if len(runs) <= _MOST_SHADED else ():
        axes.axvspan(start, stop, color=PALE, alpha=0.6, lw=0, zorder=0)
    names, free_from, letter = {}, -np.inf, runs[-1][2] / letters
    for name, start, stop in runs:
        middle, reach = (start + stop) / 2, letter * (min(len(name), 14) + 1.5) / 2
        if middle - reach >= free_from:
            names[middle], free_from = literal(name, 14), middle + reach
    axes.set_xticks([*names], [*names.values()], size=SMALL)


def _windows(windows: AlongGenome, values: FloatArray, unit: str, axes: "Axes") -> None:
    chromosomes, x = _runs(windows.chromosome), np.arange(len(values)) + 0.5
    plotting.finish(axes, ylabel=unit, ylim=_from_zero(values))
    axes.yaxis.set_label_coords(-0.055, 0.5)  # so that the figures line up on the page
    if len(chromosomes) == 1 < len(x) and sorted(windows.first) == windows.first:
        x = np.add(windows.first, windows.last) / 2e6
        axes.set_xlabel(f"position on {literal(chromosomes[0][0])}, in Mb", size=9)
    else:
        _name_stretches(axes, chromosomes, letters=135)
        axes.set_xlim(0, len(x))
        axes.set_xlabel("chromosomes or scaffolds, by their shares of the sites", size=9)
    is_lost = np.array(windows.left_out) >= 0.5
    axes.plot(x[~is_lost], values[~is_lost], "o", ms=3.2, mew=0, color=BLUE, **_UNCLIPPED)
    axes.plot(x[is_lost], values[is_lost], "x", ms=4.5, color=ORANGE, **_UNCLIPPED)
