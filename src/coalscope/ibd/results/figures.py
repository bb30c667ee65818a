"""The figures of an ibd result."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from coalscope import plotting
from coalscope.core.text import rounded
from coalscope.ibd.models.catalogue import SIGMA_UNIT, TIME_UNIT
from coalscope.ibd.results import likelihood_surface
from coalscope.ibd.results.contents import Contents
from coalscope.ibd.results.pooled import east_north, east_over_north
from coalscope.inference.uncertainty import LEVEL
from coalscope.plotting import BLUE, INK, ORANGE, PALE, SMALL
from coalscope.plotting.figures import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LINKS = 20  # on the map
_AGE = "generations ago"


def of_result(result: Contents) -> dict[str, Figure]:
    is_timed = any(result.parameters[name].unit == TIME_UNIT for name in result.free)
    found = {
        "sharing": Figure(
            "Sharing against distance",
            "Points are the data, where any segment is shared, with 95% bars for counting noise "
            "alone. Lines are the fit: sigma sets how fast they fall, and density their height.",
            partial(_sharing, result),
        ),
        "map": Figure(
            "Samples and places",
            "Numbers mark places, and grey dots any samples around them, on a grid. Lines join "
            "places that share more (orange, solid) or fewer (blue, dashed) segments than the fit "
            f"expects, by over two standard deviations; at most {_MOST_LINKS} are drawn.",
            partial(_map, result),
            4.3,
        ),
        "residuals": Figure(
            "Residuals between places",
            "Segments shared, less those expected. Counting noise alone keeps 95% between -2 and "
            "2; the rest are written out. A row of one colour is a place that the model does not "
            "suit. Pairs that were not fitted are blank.",
            partial(_residuals, result),
            4.3,
        ),
        "density": Figure(
            "Density through time",
            "The fitted history, with its 95% band where there is one. Nine in ten segments date "
            "from the unshaded period; outside it the curve rests on the model's form alone."
            + " The band does not show how far a fitted time could move."
            * is_timed,
            partial(_density, result),
        ),
        "ages": Figure(
            "Age of the segments",
            "When the ancestors of the fitted segments lived, according to the fit. The estimates "
            "speak of this period, and longer segments of its more recent part.",
            partial(_ages, result),
        ),
    }
    if likelihood_surface.exists(result):
        found["surface"] = Figure(
            "Likelihood surface",
            "The dashed contour would be the 95% region if segments were independent; the solid "
            "one goes with the intervals. Other parameters, bar times and directions, are at their "
            "best at each point. Counts are pooled, so far from the peak it is approximate.",
            partial(_surface, result),
        )
    return found


def _sharing(result: Contents, axes: "Axes") -> None:
    plotting.data_and_fit(
        axes,
        result.series,
        xlabel="distance between samples (km)",
        ylabel="segments shared by a pair",
        yscale="log",
    )
    axes.set_xlim(left=min(axes.get_xlim()[0], 0))


def _place_names(result: Contents) -> list[str]:
    """A cluster of samples goes by its number alone, which keeps their IDs off the map."""
    return ["" if x.is_cluster else plotting.literal(x.name, 18) for x in result.diagnosis.places]


def _map(result: Contents, axes: "Axes") -> None:
    grid, diagnosis = result.sample_grid, result.diagnosis
    cells, counts = grid.centres(), np.array(grid.counts)
    coordinates = np.array([place.coordinates for place in diagnosis.places])
    xy = east_north(coordinates, grid.geographic, near=cells[0].mean())
    shrink = east_over_north(xy[1], grid.geographic)
    if len(counts) > len(coordinates):
        sizes = 14 * counts / max(np.quantile(counts, 0.98), 1.5)
        widths = np.round(2 * np.sqrt(np.clip(sizes, 1, 60))) / 2
        for width in np.unique(widths):  # far smaller as SVG than dots of every size
            axes.plot(*cells[:, widths == width], "o", ms=width, mew=0, color="#b4bbc4")
    scale = plotting.residual_scale([link.residual for link in diagnosis.links])
    odd = [x for x in diagnosis.links if abs(x.residual) > 2 and x.places[0] != x.places[1]]
    for link in sorted(odd, key=lambda x: abs(x.residual))[-_MOST_LINKS:]:
        width = 3 * min(abs(link.residual) / scale.get_clim()[1], 1)
        shade, dashes = (ORANGE, "-") if link.residual > 0 else (BLUE, (0, (2.5, 1.2)))
        start, end = xy[:, link.places].T
        # A bow keeps a line clear of the places that lie between its ends.
        along = np.linspace(0, 1, 20)[:, None]
        bow = 0.4 * along * (1 - along) * ((end - start)[::-1] * [-1 / shrink, shrink])
        line = start + along * (end - start) + bow
        axes.plot(*line.T, color=shade, linewidth=width, linestyle=dashes, alpha=0.85)
    axes.plot(*xy, "o", markersize=13, color="white", markeredgecolor=INK, markeredgewidth=0.8)
    for i, (x, y) in enumerate(xy.T, 1):
        axes.text(x, y, str(i), ha="center", va="center_baseline", size=7.5, color=INK)
    key = "\n".join(
        f"{i:\N{FIGURE SPACE}>2}  {x}" for i, x in enumerate(_place_names(result), 1) if x
    )
    key = key or 3 * "\N{FIGURE SPACE}"  # leaves room for the last label of longitude
    axes.text(1.03, 1, key, transform=axes.transAxes, va="top", size=SMALL, linespacing=1.5)
    axes.margins(0.07)
    axes.set_aspect(1 / shrink, adjustable="datalim")
    if grid.geographic:
        axes.xaxis.set_major_formatter(plotting.longitude)
        plotting.finish(axes, xlabel="longitude (°E)", ylabel="latitude (°N)")
    else:
        plotting.finish(axes, xlabel="x (km)", ylabel="y (km)")
    axes.locator_params(nbins=5)


def _residuals(result: Contents, axes: "Axes") -> None:
    names = _place_names(result)
    table = np.full((len(names),) * 2, np.nan)
    for link in result.diagnosis.links:
        table[link.places] = table[link.places[::-1]] = link.residual
    scale, numbers = plotting.residual_scale(table), range(len(names))
    plotting.heat_map(axes, table, scale, marked=2)
    axes.set_xticks(numbers, [str(i + 1) for i in numbers], size=SMALL)
    axes.set_yticks(
        numbers, [f"{x}  {i + 1:\N{FIGURE SPACE}>2}" for i, x in enumerate(names)], size=SMALL
    )
    axes.set(xlabel="place", ylabel="" if any(names) else "place")
    plotting.colour_bar(axes, scale, "residual (standard deviations)")


def _density(result: Contents, axes: "Axes") -> None:
    from scipy.special import stdtrit

    ages, curvature = result.diagnosis.ages, result.curvature
    t = np.geomspace(min(max(ages["5"] / 4, 1), ages["5"] / 2), 3 * ages["95"], 400)
    logs = result.history_at(t).log_density
    density, seen = np.exp(logs[0]), (t >= ages["5"]) & (t <= ages["95"])
    handles: list[object] = [*axes.plot(t, density, color=BLUE, linewidth=1.8)]
    low, high, labels = density, density, ["fit"]
    if curvature.covariance is not None:
        variance = np.einsum("it,ij,jt->t", logs[1:], curvature.covariance, logs[1:])
        reach = stdtrit(curvature.degrees_of_freedom or 1e9, (1 + LEVEL) / 2) * np.sqrt(
            np.abs(variance)
        )
        # The covariance holds nothing of a parameter along which the likelihood is flat.
        lost = [result.parameters[name].standard_error is None for name in result.free]
        reach = np.where(logs[1:][lost].any(axis=0), 30, np.minimum(reach, 30))
        low, high = density * np.exp(-reach), density * np.exp(reach)
        handles.append(axes.fill_between(t, low, high, color=BLUE, alpha=0.18, linewidth=0))
        labels.append("95% band")
    for span in ((t[0], ages["5"]), (ages["95"], t[-1])):
        shaded = axes.axvspan(*span, color=PALE, alpha=0.7, linewidth=0, zorder=0)
    bottom = min(max(low[seen].min(), density[seen].min() / 100), density.min())
    top = max(min(high[seen].max(), density[seen].max() * 100), density.max())
    plotting.finish(
        axes,
        xscale="log",
        yscale="log",
        xlim=t[[0, -1]],
        ylim=(bottom / 1.6, top * 1.6),
        xlabel=_AGE,
        ylabel=f"density (diploids {result.diagnosis.setting.per_area})",
    )
    plotting.legend(axes, [*handles, shaded], [*labels, "few segments this old"])


def _ages(result: Contents, axes: "Axes") -> None:
    from scipy.interpolate import Akima1DInterpolator

    ages, nodes = result.diagnosis.ages, np.array(result.pooled.times)
    classes = result.pooled.ages(result.history_at(nodes))
    t = np.geomspace(max(ages["5"] / 8, nodes[0]), min(5 * ages["95"], nodes[-1]), 200)
    shares = Akima1DInterpolator(np.log(nodes), [*classes.values()], axis=1, method="makima")
    layers = axes.stackplot(
        t,
        np.maximum(shares(np.log(t)), 0)[::-1],
        colors=plotting.COLOURS[: len(classes)][::-1],
        alpha=0.85,
        edgecolor="white",
        linewidth=0.6,
    )
    axes.axvline(ages["50"], color=INK, linewidth=0.8, linestyle="--")
    years = result.diagnosis.ages_years
    median = f"median {rounded(ages['50'], 2)}"
    if years:
        median += f" ({rounded(years['50'], 2)} years)"
    plotting.note(axes, median, ages["50"], 0.97)
    axes.margins(y=0.12)
    plotting.finish(
        axes,
        xscale="log",
        xlim=t[[0, -1]],
        xlabel=_AGE,
        ylabel="share of segments, per tenfold of age",
    )
    plotting.legend(axes, layers[::-1], list(classes))


def _surface(result: Contents, axes: "Axes") -> None:
    from matplotlib import colormaps
    from matplotlib.lines import Line2D
    from scipy.interpolate import pchip_interpolate

    found = likelihood_surface.compute(result)
    x, y = np.log(found.sigma[0]), np.log(found.density[:, 0])
    fine_x, fine_y = (np.linspace(side[0], side[-1], 121) for side in (x, y))
    fall = np.minimum(found.fall, 1e12)
    # Monotone between the points, so that no peak is made up.
    fall = pchip_interpolate(y, pchip_interpolate(x, fall, fine_x, axis=1), fine_y)
    grid = np.exp(fine_x), np.exp(fine_y), fall
    highest = np.quantile(fall, 0.85)
    levels = [x for x in np.outer(10 ** np.arange(7), [1, 3]).ravel().tolist() if x < highest]
    levels = [0, *(levels[1 :: 1 + len(levels) // 9] or [3])]
    shades = colormaps["Blues"].resampled(256)(np.linspace(0.75, 0.02, len(levels)))
    filled = axes.contourf(*grid, levels, colors=shades, extend="max")
    axes.contour(*grid, [3], colors=INK, linewidths=0.9, linestyles="--")
    centre = result.values["sigma"], result.derived["density_at_median_age"].estimate
    key = {"estimate": axes.plot(*centre, "o", ms=4.5, color="white", mec=INK)[0]}
    if found.region is not None:
        (key["95% region"],) = axes.plot(*found.region, color=ORANGE, linewidth=1.8)
    key["if independent"] = Line2D([], [], color=INK, linewidth=0.9, linestyle="--")
    plotting.finish(
        axes,
        xscale="log",
        yscale="log",
        xlim=grid[0][[0, -1]],
        ylim=grid[1][[0, -1]],
        xlabel=f"sigma ({SIGMA_UNIT})",
        ylabel=f"density {result.diagnosis.ages['50']:,.0f} generations ago "
        f"({result.diagnosis.setting.per_area})",
    )
    plotting.colour_bar(axes, filled, "fall in log-likelihood", format="{x:,.0f}")
    plotting.legend(axes, list(key.values()), list(key))
