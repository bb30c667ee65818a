"""The figures of ld stats and results."""

import itertools as it
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from coalscope import plotting
from coalscope.core.arrays import FloatArray
from coalscope.inference.results import Result, Series
from coalscope.ld.models import basis
from coalscope.plotting import GREY, SMALL, shorten
from coalscope.plotting.figures import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DISTANCE = "distance between sites (Morgans)"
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
    worst = f" These are the {_MOST_ROWS} of {len(curves)} statistics that fit worst."
    residuals = Figure(
        "Residuals",
        "Z scores: data less fit, in standard errors. Under the model 95% lie between -2 and "
        "2; the rest are written out. Neighbouring bins share their noise, so runs of one "
        f"colour are usual.{worst * (len(curves) > _MOST_ROWS)}",
        partial(_residuals, curves, populations),
        float(np.clip(1.2 + 0.18 * len(curves), 2.4, 4.3)),
    )
    return _decays(curves, populations, normaliser, marks) | {"residuals": residuals}


def of_spectrum(series: list[Series]) -> dict[str, Figure]:
    labels: dict[str, Any] = {
        "xlabel": "cell, in order of its fitted share",
        "ylabel": "share of the sites",
    }
    figure = Figure(
        "The joint spectrum",
        "Points and 95% bars are the data, folded and projected, and the line is the fit. The "
        "largest cell, which the others imply, and those under 20 sites are left out.",
        lambda axes: plotting.data_and_fit(axes, series, yscale="log", **labels),
    )
    return {"spectrum": figure}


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


def _residuals(curves: Mapping[str, Series], populations: list[str], axes: "Axes") -> None:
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
    short = [plotting.literal(name, 8) for name in populations]
    axes.set_yticks(range(len(rows)), [basis.in_words(names[i], short) for i in rows], size=SMALL)
    axes.tick_params("x", length=3)
    axes.xaxis.set_visible(not names[0].startswith("H"))  # H comes last, and has no distance
    plotting.colour_bar(axes, scale, "Z score", aspect=8 + len(rows))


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
