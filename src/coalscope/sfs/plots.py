"""The figures of sfs fits, comparisons and power curves."""

import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from coalscope import plotting
from coalscope.core.arrays import FloatArray
from coalscope.core.text import power_of_ten
from coalscope.genome.spectrum import fold
from coalscope.plotting import BLUE, GREY, INK, ORANGE, PALE, literal
from coalscope.plotting.figures import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from coalscope.sfs.results import Comparison, Power, Result, TailTest, Test

_BAND = "The band holds 95% of spectra simulated from the fit, at each point."
_CHI_SQUARE = 1.92  # the fall in log-likelihood at the ends of a textbook 95% interval
NO_EVIDENCE = 1e-3  # a statistic up to this has a p-value of 1
_HIGHEST_SHARE = 0.99  # that is drawn, since 1 has no place on a logit axis
_LOGIT_TICKS = [*(10.0**-i for i in range(9, 0, -1)), 0.5, *(1 - 10.0**-i for i in range(1, 6))]


def of_result(result: "Result") -> dict[str, Figure]:
    found = {
        "spectrum": Figure(
            "The spectrum and the fit",
            "On logit axes, with neighbouring classes averaged. " + _BAND * bool(result.band),
            partial(_spectrum, [result]),
        ),
        "residuals": Figure(
            "The spectrum over the fit",
            "Neighbouring classes share branches of a genealogy, so they stray together. "
            + _BAND * bool(result.band),
            partial(_ratios, [result]),
        ),
    }
    for name in (x for x in result.profiles if result.parameters[x].identified):
        found["profile-" + re.sub("[^a-z0-9]+", "-", name.lower())] = Figure(
            f"Likelihood profile of {name}",
            "Other parameters are at their best at each value. The interval is shaded. It is far "
            "wider than the dashed chi-square cutoff would make it, where many sites are linked.",
            partial(_profile, result, name),
        )
    return found


def of_comparison(comparison: "Comparison") -> dict[str, Figure]:
    best = [
        next(x for x in comparison.models if x.label in side)
        for side in (comparison.null, comparison.alternative)
    ]
    found = {
        "spectrum": Figure(
            "The best model of each hypothesis",
            "On logit axes, with neighbouring classes averaged. Each band holds 95% of spectra "
            "simulated from its model, at each point.",
            partial(_spectrum, best),
        ),
        "residuals": Figure(
            "The spectrum over each model",
            "A perfect model would lie along 1. The key lists the best first.",
            partial(_ratios, comparison.models),
        ),
        "null": Figure(
            "The test's null distribution",
            f"The likelihood ratio in data simulated under {comparison.test.under}. "
            + (
                "The share at or beyond the observed value is the p-value."
                if comparison.test.statistic > NO_EVIDENCE
                else "The null fits the data best, so the p-value is 1 wherever they fall."
            ),
            partial(_null, comparison.test, "twice the log-likelihood ratio"),
        ),
        "goodness": Figure(
            "Whether the best model fits",
            f"The deviance in data simulated under {comparison.goodness_of_fit.under}. An observed "
            "value far to the right means that even the best model is wrong.",
            partial(_null, comparison.goodness_of_fit, "deviance"),
        ),
    }
    if comparison.singleton_tail:
        found["singleton-tail"] = Figure(
            "Singletons against the tail",
            "Means over loci. Contours hold 50% and 95% of data sets simulated under the model of "
            "each side that makes the observed point likeliest.",
            partial(_singleton_tail, comparison.singleton_tail),
            4.0,
        )
    for rank, model in enumerate(comparison.models, 1):
        found[f"model-{rank}"] = Figure(
            f"Model {rank}: {model.label}", _BAND, partial(_spectrum, [model]), 3.2
        )
    return found


def of_power(power: "Power") -> dict[str, Figure]:
    caption = (
        f"The share of {power.replicates:,} simulated studies in which each test rejects the null, "
        "with 95% limits for the simulation's own noise."
    )
    return {"power": Figure("Power", caption, partial(_power, power))}


def _logit_axis(axes: "Axes", axis: Any, values: FloatArray) -> None:
    """A logit scale round these values, with plain numbers."""
    from scipy.special import expit, logit

    ends = logit(np.clip([values.min(), values.max()], 1e-12, 1 - 1e-6))
    low, high = expit(ends + np.array([-1, 1]) * max(0.05 * np.ptp(ends), 0.15))
    ticks = [x for x in _LOGIT_TICKS if low <= x <= high]
    if len(ticks) < 3:
        between = np.outer(10.0 ** np.arange(-9, 0), [1, 2, 5]).ravel().tolist()
        ticks = [x for x in (*between, 0.7, 0.9) if low <= x <= high]
    name = axis.axis_name
    axes.set(**{f"{name}scale": "logit"})
    axis.set_ticks(ticks, [f"{x:g}" if x >= 1e-4 else power_of_ten(x) for x in ticks])
    axis.set_ticks([], minor=True)
    axes.set(**{f"{name}lim": (low, high)})


def _frequencies(result: "Result", axes: "Axes") -> FloatArray:
    x = np.array(result.series[0].x) / result.sample_size
    _logit_axis(axes, axes.xaxis, x)
    axes.set_xlabel(f"frequency of the {'minor' if result.folded else 'derived'} allele")
    return x


def _spectrum(results: Sequence["Result"], axes: "Axes") -> None:
    first = results[0]
    x, observed = _frequencies(first, axes), np.array(first.series[0].observed) / first.sites
    fits = np.array([result.series[0].fitted for result in results]) / first.sites
    seen = observed[observed > 0]
    highs = [max(result.band.high) / first.sites for result in results if result.band]
    shown = np.concatenate(
        [seen, np.maximum(fits.ravel(), seen.min() / 10), [seen.min() / 2], highs]
    )
    _logit_axis(axes, axes.yaxis, np.minimum(shown, _HIGHEST_SHARE))
    within = partial(np.clip, a_min=1e-15, a_max=_HIGHEST_SHARE)
    key: list[tuple[Any, ...]] = [
        ("data", *axes.plot(x[observed > 0], within(seen), "o", color=INK, ms=3.5, zorder=3))
    ]
    if len(empty := x[observed == 0]):
        floor = np.full(len(empty), axes.get_ylim()[0])
        key.append(("no site", *axes.plot(empty, floor, "v", color=INK, ms=4, clip_on=False)))
    for i, (result, fitted) in enumerate(zip(results, fits)):
        style: dict[str, Any] = {"color": plotting.colour(i)}
        (line,) = axes.plot(x, within(fitted), lw=1.5, ls=plotting.DASHES[i], **style)
        key.append((literal(result.label), line))
        if result.band:
            low, high = within(np.array([result.band.low, result.band.high]) / first.sites)
            axes.fill_between(x, low, high, alpha=0.18, linewidth=0, **style)
    if first.band:
        line = axes.plot(*_constant_size(first), color=GREY, lw=1, ls=":")[0]
        key.append(("constant size", line))
    plotting.finish(axes, ylabel="share of sites in a class")
    plotting.legend(axes, [handle for _, handle in key], [label for label, _ in key])


def _constant_size(result: "Result") -> tuple[FloatArray, FloatArray]:
    """Frequencies and shares under Kingman's coalescent."""
    lengths: FloatArray = 1 / np.arange(1, result.sample_size)
    lengths = fold(lengths) if result.folded else lengths
    classes = np.setdiff1d(np.arange(1, len(lengths) + 1), result.masked_classes)
    return classes / result.sample_size, lengths[classes - 1] / lengths[classes - 1].sum()


def _ratios(results: Sequence["Result"], axes: "Axes") -> None:
    x, lines = _frequencies(results[0], axes), list[Any]()
    axes.axhline(1, color=GREY, linewidth=0.8)
    highest = 1.1
    for i, result in enumerate(results):
        fitted = np.array(result.series[0].fitted) + 1e-300
        ratios = result.series[0].observed / fitted
        lines += axes.plot(
            x, ratios, color=plotting.colour(i), marker=plotting.marker(i), ms=3, lw=1
        )
        highest = max(highest, ratios.max())
        if len(results) == 1 and result.band:
            low, high = result.band.low / fitted, result.band.high / fitted
            axes.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0)
    bottom, top = axes.get_ylim()
    # One model that is far off must not flatten the rest.
    top = min(top, max(2.5, 1.1 * highest) if len(results) == 1 else 5)
    plotting.finish(axes, ylabel="sites observed / expected", ylim=(max(bottom, -0.03 * top), top))
    plotting.legend(axes, lines, [literal(result.label) for result in results])


def _profile(result: "Result", name: str, axes: "Axes") -> None:
    profile, found = result.profiles[name], result.parameters[name]
    values, heights = np.array(profile.values), -np.array(profile.falls)
    axes.plot(values, heights, color=BLUE, linewidth=1.8)
    height = np.interp(found.estimate, values, heights)
    key: dict[str, Any] = {"estimate": axes.plot(found.estimate, height, "o", color=INK, ms=5)[0]}
    if found.lower is not None and found.upper is not None:
        key["95% interval"] = axes.axvspan(found.lower, found.upper, color=PALE, lw=0, zorder=0)
    key["chi-square cutoff"] = axes.axhline(-_CHI_SQUARE, color=ORANGE, lw=1, ls="--")
    plotting.finish(
        axes,
        xscale="log" if values[0] > 0 and values[-1] > 50 * values[0] else "linear",
        xlabel=literal(name) + f" ({found.unit})" * bool(found.unit),
        ylabel="log-likelihood, less its peak",
    )
    axes.yaxis.set_major_formatter(lambda y, _: f"{y:,.8g}".replace("-", "\N{MINUS SIGN}"))
    axes.locator_params("both" if axes.get_xscale() == "linear" else "y", nbins=6)
    plotting.legend(axes, list(key.values()), list(key))


def _null(test: "Test", quantity: str, axes: "Axes") -> None:
    """Tails are long, so the axis is linear near 0 and logarithmic beyond the typical size."""
    simulated = np.array(test.simulated)
    width = 10.0 ** np.floor(np.log10(max(np.quantile(np.abs(simulated), 0.5), 1)))
    points, observed = np.arcsinh(simulated / width), np.arcsinh(test.statistic / width)
    low, high = min(points.min(), observed), max(points.max(), observed)
    step = (high - low) / 40 or 0.1
    # One edge is the observed value, so that no bar lies on both sides of it.
    steps = np.arange(np.floor((low - observed) / step), (high - observed) / step + 1.5)
    edges = observed + step * steps
    is_beyond = (simulated >= round(test.statistic, 3)) & (test.statistic > NO_EVIDENCE)
    parts = [points[~is_beyond], np.maximum(points[is_beyond], observed)]
    bars = [
        axes.hist(x, edges, color=shade, rwidth=0.9)[2] for x, shade in zip(parts, (BLUE, ORANGE))
    ]
    line = axes.axvline(observed, color=INK, linewidth=1.3)
    ticks = _spread_ticks(width, edges[0], edges[-1])
    labels = [f"{x:,g}" if abs(x) < 1e4 else power_of_ten(x) for x in ticks]
    axes.set_xticks(np.arcsinh(ticks / width), [x.replace("-", "\N{MINUS SIGN}") for x in labels])
    plotting.finish(axes, xlabel=f"{quantity} (asinh scale)", ylabel="simulated data sets")
    axes.locator_params("y", integer=True, nbins=6)
    key: dict[str, Any] = {f"observed: p = {test.p_value:.2g}": line}
    for label, x, drawn in zip(("simulated", "at or beyond it"), parts, bars):
        key |= {label: drawn} if len(x) else {}
    plotting.legend(axes, list(key.values()), list(key))


def _spread_ticks(width: float, low: float, high: float) -> FloatArray:
    """Round values, the roundest first, that lie well apart on an axis of asinh(x / width)."""
    sizes = np.outer([1, 5, 2, 3, 1.5, 7], width * 10.0 ** np.arange(12, -2, -1)).ravel()
    chosen: dict[float, float] = {}
    for x in [0, *np.outer(sizes, [1, -1]).ravel()]:
        at = np.arcsinh(x / width)
        if low <= at <= high and all(abs(at - y) > (high - low) / 6.5 for y in chosen.values()):
            chosen[x] = at
    return np.array(list(chosen))


def _singleton_tail(test: "TailTest", axes: "Axes") -> None:
    from scipy.stats import gaussian_kde

    handles = []
    for i, cloud in enumerate(test.clouds):
        points, shade = np.array([cloud.singletons, cloud.tail]), plotting.colour(i)
        axes.plot(*points, plotting.marker(i), color=shade, ms=2.5, mew=0, alpha=0.45)
        handles += axes.plot([], [], color=shade, linestyle=plotting.DASHES[i])
        if np.linalg.eigvalsh(np.cov(points))[0] < 1e-12:  # as with a tail that is always empty
            continue
        density = gaussian_kde(points, 0.55)
        reach = points.std(axis=1)
        sides = np.linspace(points.min(axis=1) - reach, points.max(axis=1) + reach, 70).T
        grid = np.array(np.meshgrid(*np.clip(sides, 0, 1)))
        heights = density(grid.reshape(2, -1)).reshape(grid.shape[1:])
        levels = np.quantile(density(points), [0.05, 0.5])
        axes.contour(
            *grid, heights, levels, colors=shade, linewidths=[1, 1.8], linestyles=plotting.DASHES[i]
        )
    handles += axes.plot(
        test.singletons, test.tail, "*", color=INK, mec="white", ms=15, zorder=4, clip_on=False
    )
    plotting.finish(
        axes,
        xlabel="share of sites that are singletons",
        ylabel=f"share with {test.tail_from} copies or more",
    )
    labels = [*(literal(cloud.label, 54) for cloud in test.clouds), "observed"]
    plotting.legend(axes, handles, labels)


def _power(power: "Power", axes: "Axes") -> None:
    x = np.array([truth[power.varied] if power.varied else 0 for truth in power.truths])
    only = ", ".join([power.model, *(f"{k} {x:g}" for k, x in power.truths[0].items())])
    order, key = np.argsort(x), dict[str, Any]()
    tests = {"likelihood ratio": power.likelihood_ratio, "singleton-tail": power.singleton_tail}
    for i, (name, shares) in enumerate((name, y) for name, y in tests.items() if y):
        y = np.array(shares)[order]
        reach = plotting.BAND_ERRORS * np.sqrt(y * (1 - y) / power.replicates)
        style: dict[str, Any] = {"color": plotting.colour(i), "marker": plotting.marker(i)}
        key[name] = axes.errorbar(x[order], y, reach, ms=4.5, elinewidth=0.8, **style)[0]
    key[f"{100 * power.level:g}% level"] = axes.axhline(power.level, color=GREY, lw=1, ls="--")
    plotting.finish(
        axes,
        xscale="log" if x.min() > 0 and x.max() > 50 * x.min() else "linear",
        xlabel=f"true {literal(power.varied)}" if power.varied else literal(only, 50),
        ylabel="chance of rejecting the null",
        ylim=(0, 1.03),
    )
    if not power.varied:
        axes.set_xticks([])
    plotting.legend(axes, list(key.values()), list(key))
