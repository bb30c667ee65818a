"""The figures of ld stats and results."""

import itertools as it
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from coalscope import plotting
from coalscope.core.arrays import FloatArray
from coalscope.demography.timeline import Graph
from coalscope.inference.results import Result, Series
from coalscope.ld.models import basis
from coalscope.plotting import GREY, SMALL, shorten
from coalscope.plotting.figures import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DISTANCE = "distance between sites (Morgans)"
_TUBES = (
    "A tube's width is its deme's size. Thin arrows are migration and dashed ones pulses, "
    "forward in time."
)
_FEWEST_BLOCKS = 10  # for bands
_MOST_PAIRS = 6
_MOST_ROWS = 20


def of_sums(sums: FloatArray, edges: FloatArray, populations: list[str]) -> dict[str, Figure]:
    """Sums [block, bin, statistic] as `show` prints them, before any correction or fit."""
    names = basis.names(len(populations))[0]
    divisors = sums[:, :, names.index(basis.normalisers(0)[0])]
    used = divisors.sum(axis=0) > 0
    middles, bottom, curves = (edges[1:] + edges[:-1])[used] / 2, divisors[:, used], {}
    for i, name in enumerate(names if used.any() else ()):
        means = sums[:, used, i].sum(axis=0) / bottom.sum(axis=0)
        errors = np.linalg.norm(sums[:, used, i] - means * bottom, axis=0) / bottom.sum(axis=0)
        error = errors.tolist() if len(sums) >= _FEWEST_BLOCKS else None
        curves[name] = Series(
            label=name, x=middles.tolist(), observed=means.tolist(), fitted=[], error=error
        )
    marks = "Bands are 95%, from the variation among blocks, where there are enough."
    return _decays(curves, populations, populations[0], marks)


def of_fit(curves: dict[str, Series], populations: list[str], normaliser: str) -> dict[str, Figure]:
    """From the data and the fit for each statistic."""
    marks = "Points and 95% bands are the data, and lines the fit."
    key = ", ".join(f"{i} is {shorten(name)}" for i, name in enumerate(populations))
    worst = f" These are the {_MOST_ROWS} of {len(curves)} statistics that fit worst."
    residuals = Figure(
        "Residuals",
        "Data less fit. Under the model 95% lie between -2 and 2; the rest are written out. "
        "Neighbouring bins share their noise, so runs of one colour are usual."
        f"{worst * (len(curves) > _MOST_ROWS)} In the names, {key}.",
        partial(_residuals, curves),
        float(np.clip(1.2 + 0.18 * len(curves), 2.4, 4.3)),
    )
    return _decays(curves, populations, normaliser, marks) | {"residuals": residuals}


def history(graph: Graph, labels: Mapping[str, str], populations: list[str]) -> Figure:
    """`labels` gives each deme's population, or else its own name."""
    is_alone = len(graph.demes) == 1
    return Figure(
        "Fitted history",
        ("Effective size through time." if is_alone else _TUBES)
        + " These are the estimates alone, without their uncertainty.",
        partial(_history, graph, labels, populations),
        3.7 if is_alone else 4.3,
    )


def correlations(result: Result) -> dict[str, Figure]:
    if len(result.free) < 2 or (table := result.correlations()) is None:
        return {}
    figure = Figure(
        "Correlations of the estimates",
        "Near 1 or -1, the data fix a combination of two parameters far better than either "
        "alone. A parameter that is not identified is blank.",
        partial(_correlations, result.free, table),
        3.7 if len(result.free) < 8 else 4.3,
    )
    return {"correlations": figure}


def _decays(
    curves: Mapping[str, Series], populations: Sequence[str], normaliser: str, marks: str
) -> dict[str, Figure]:
    named = list(enumerate(populations))
    kinds = {
        "decay": (
            "Decay of D²",
            "In each population. It is higher, and reaches farther, where the size has been small.",
            "D² / π₂",
            {f"DD_{i}_{i}": name for i, name in named},
        ),
        "dz": (
            "Decay of Dz",
            "In each population. Dz weighs rare alleles, and rises with contraction or admixture.",
            "Dz / π₂",
            {f"Dz_{i}_{i}_{i}": name for i, name in named},
        ),
        "between": (
            "D shared between populations",
            "The product of D in two populations, which fades with the time since they parted.",
            "DᵢDⱼ / π₂",
            {
                f"DD_{i}_{j}": f"{shorten(a, 11)}, {shorten(b, 11)}"
                for (i, a), (j, b) in it.combinations(named, 2)
            },
        ),
    }
    found = {}
    for key, (title, meaning, quantity, labels) in kinds.items():
        chosen = [
            msgspec.structs.replace(curves[x], label=labels[x]) for x in labels if x in curves
        ]
        cut, half = "", _MOST_PAIRS // 2
        if key == "between" and len(chosen) > _MOST_PAIRS:
            cut = f" Of {len(chosen)} pairs, the {half} highest and the {half} lowest are drawn."
            chosen.sort(key=lambda x: -sum(x.observed))
            chosen[half:-half] = []
        whose = f" π₂ is that of {shorten(normaliser)}." * (len(populations) > 1)
        if chosen:
            found[key] = Figure(
                title,
                f"{meaning} {marks}{whose}{cut}",
                partial(_decay, chosen, quantity, key == "decay"),
            )
    return found


def _decay(curves: list[Series], quantity: str, is_log: bool, axes: "Axes") -> None:
    if not is_log:
        axes.axhline(0, color=GREY, linewidth=0.6)
    plotting.data_and_fit(
        axes,
        curves,
        bands=True,
        xlabel=_DISTANCE,
        ylabel=quantity,
        xscale="log",
        yscale="log" if is_log else "linear",
    )


def _residuals(curves: Mapping[str, Series], axes: "Axes") -> None:
    middles = np.array(max((x.x for x in curves.values()), key=len) or [1.0])
    table = np.array([np.resize(x.residuals(), len(middles)) for x in curves.values()])
    rows = np.sort(np.argsort(-(table**2).mean(axis=1), kind="stable")[:_MOST_ROWS])
    logs = np.log(middles)
    halves = np.diff(logs) / 2 if len(logs) > 1 else np.array([0.5])
    edges = np.exp([logs[0] - halves[0], *(logs[:-1] + halves), logs[-1] + halves[-1]])
    scale, names = plotting.residual_scale(table), list(curves)
    axes.set_xscale("log")
    plotting.heat_map(axes, table[rows], scale, edges=edges, marked=2)
    plotting.finish(axes, xlabel=_DISTANCE)
    axes.set_yticks(range(len(rows)), [names[i] for i in rows], size=SMALL)
    axes.tick_params("x", length=3)
    axes.xaxis.set_visible(not names[0].startswith("H"))  # H comes last, and has no distance
    plotting.colour_bar(axes, scale, "residual (standard errors)", aspect=8 + len(rows))


def _history(graph: Graph, names: Mapping[str, str], populations: list[str], axes: "Axes") -> None:
    import demesdraw

    whole = graph.asdict()
    graph = graph.fromdict(
        whole | {"migrations": [x for x in whole["migrations"] if x["rate"] > 0]}
    )
    colours = {deme.name: "#8b949e" for deme in graph.demes} | {
        deme: plotting.colour(populations.index(name))
        for deme, name in names.items()
        if name in populations
    }
    spans = [*graph.migrations, *(epoch for deme in graph.demes for epoch in deme.epochs)]
    times = {t for x in spans for t in (x.start_time, x.end_time)} | {x.time for x in graph.pulses}
    times -= {0, np.inf}
    is_log = bool(times) and min(times) > 3 and max(times) > 25 * min(times)
    recent = max(min(times) / 8, 1) if is_log else 0
    age = f"{plotting.literal(graph.time_units)} ago"
    if len(graph.demes) == 1:
        demesdraw.size_history(graph, axes, colours, log_time=is_log, inf_ratio=0.3)
        axes.set_xlim(left=recent)
        axes.set_ylim(0, 1.08 * demesdraw.utils.size_max(graph))
        axes.yaxis.label.set(rotation=90, ha="center", va="bottom")
        plotting.finish(axes, xlabel=age, ylabel="effective size (diploids)")
        axes.locator_params("y" if is_log else "both", nbins=6)
    else:
        options: dict[str, Any] = {
            "num_lines_per_migration": max(6 - len(graph.migrations) // 2, 1)
        }
        demesdraw.tubes(graph, axes, colours, log_time=is_log, seed=1, **options)
        axes.set_ylim(bottom=recent)
        for line in axes.lines:  # migration is drawn too faintly for print
            line.set(linewidth=max(line.get_linewidth(), 0.6), markersize=3.5, alpha=0.8)
        living = [plotting.literal(names[x.name], 16) for x in graph.demes if x.end_time == 0]
        axes.set_xticklabels(living)
        if len(living) > 2 and max(map(len, living)) * len(living) > 30:
            axes.set_xticklabels(living, rotation=30, ha="right", rotation_mode="anchor")
        for text in (x for x in axes.texts if x.get_text() in names):
            text.set(text=plotting.literal(names[text.get_text()], 16), size=SMALL)
        plotting.finish(axes, ylabel=age)
        _size_bar(axes, demesdraw.utils.size_max(graph))
    for axis in (axes.xaxis, axes.yaxis)[len(graph.demes) > 1 :]:
        if axis.get_scale() == "linear":
            axis.set_major_formatter("{x:,.10g}")


def _size_bar(axes: "Axes", largest: float) -> None:
    size, left = float(f"{largest * 0.7:.1g}"), axes.get_xlim()[0]
    place: dict[str, Any] = {
        "transform": axes.get_xaxis_transform(),
        "clip_on": False,
        "color": plotting.INK,
    }
    axes.plot([left, left + size], [1.04, 1.04], "|-", lw=1, ms=5, scalex=False, **place)
    plotting.note(axes, f"{size:,.10g} diploids", left + size, 1.04)


def _correlations(free: list[str], table: FloatArray, axes: "Axes") -> None:
    names = [plotting.literal(name, 14) for name in free]
    table = np.where(np.tri(len(names), k=-1), table, np.nan)[1:, :-1]
    scale, ticks = plotting.diverging(1), range(len(table))
    plotting.heat_map(
        axes, table, scale, marked=-1 if len(names) < 10 else 0.5, digits=2 - (len(names) > 9)
    )
    is_crowded = max(map(len, names)) * len(table) > 36
    axes.set_xticks(ticks, names[:-1], size=9, rotation=90 * is_crowded)
    axes.set_yticks(ticks, names[1:], size=9)
    plotting.colour_bar(axes, scale, "correlation", ticks=[-1, -0.5, 0, 0.5, 1])
