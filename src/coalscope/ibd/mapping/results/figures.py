"""The figures of a map."""

import itertools as it
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from coalscope import plotting
from coalscope.core.arrays import FloatArray
from coalscope.ibd.fitting.geography import EARTH_RADIUS_KM
from coalscope.ibd.mapping.results.contents import Cell, Contents
from coalscope.ibd.models.catalogue import SIGMA_UNIT
from coalscope.ibd.results.pooled import east_over_north
from coalscope.plotting import GREY, INK, SMALL
from coalscope.plotting.figures import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable

_TITLES = {"sigma": "Dispersal", "density": "Density"}
_SHADES = {
    "sigma": ["#8c3503", "#ec9a52", "#f7f4ec", "#74add6", "#084a82"],
    "density": ["#5b2a7a", "#b595c9", "#f7f4ec", "#7fbf86", "#125c2e"],
    "interval": ["#f7f4ec", "#c9b98f", "#8a7d66", "#3b3a40"],
}
_SEA, _UNKNOWN = "#eaf2f8", "#dcdee1"
_LEAST_RANGE = 1.6  # of the colours on each side of the average, so that noise stays pale
_KEY = " Dots are samples, placed on a grid. Grey land is out of their reach, and unknown."


def of_map(result: Contents) -> dict[str, Figure]:
    extent = np.ptp(_extent(result), axis=0) * [_shrink(result), 1]
    height = float(np.clip(3.75 * extent[1] / extent[0] + 0.85, 2.4, 6))
    meanings = {
        "sigma": "Sigma in each cell. Orange is below the average, as beside a barrier.",
        "density": f"Effective density some {result.age:,.0f} generations ago.",
    }
    found = {
        field: Figure(
            title, meanings[field] + _KEY, partial(_field, result, result.cells, field), height
        )
        for field, title in _TITLES.items()
    }
    for field, title in _TITLES.items():
        found[f"{field}-interval"] = Figure(
            f"Uncertainty in {title.lower()}",
            "The upper end of each cell's 95% interval over its lower end. Signs mark the cells "
            "whose interval lies wholly above or below the average.",
            partial(_intervals, result, field),
            height,
        )
    for (field, title), (name, period) in it.product(_TITLES.items(), result.periods.items()):
        low, high = period.lengths_cm
        lengths = f"{low:g} to {high:g} cM" if high < 1e9 else f"{low:g} cM or more"
        found[f"{field}-{name}"] = Figure(
            f"{title}, {name}",
            f"From the segments of {lengths}, whose median age is {period.age:,.0f} generations. "
            "Both periods have the same colours.",
            partial(_field, result, period.cells, field),
            height,
        )
    return found


def _scale(shades: str, low: float, high: float) -> "ScalarMappable":
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    return ScalarMappable(
        LogNorm(low, high), LinearSegmentedColormap.from_list("", _SHADES[shades])
    )


def _field(result: Contents, cells: Sequence[Cell], field: str, axes: "Axes") -> None:
    every = [*result.cells, *(x for period in result.periods.values() for x in period.cells)]
    average = result.averages[field].estimate
    ratios = np.log([getattr(x, field) / average for x in every])
    widest = max(np.exp(np.quantile(np.abs(ratios), 0.98)), _LEAST_RANGE)
    scale = _scale(field, average / widest, average * widest)
    _cells(result, axes, scale.to_rgba(np.array([getattr(x, field) for x in cells])))
    grid, middle = result.sample_grid, _extent(result)[:, 0].mean()
    widths = np.round(2 * np.clip(2 * np.sqrt(grid.counts), 2, 7)) / 2
    for width in np.unique(widths):
        places = grid.centres()[:, widths == width]
        places[0] += 360 * grid.geographic * np.round((middle - places[0]) / 360)
        dots = axes.plot(*places, "o", ms=width + 0.5, color=INK, mec="white", mew=0.35, zorder=5)
    dots[0] = type(dots[0])([], [], marker="o", ms=3, color=INK, ls="none")
    label = f"sigma ({SIGMA_UNIT})" if field == "sigma" else f"diploids {result.per_area}"
    _finish(result, axes, scale, label, {"samples": dots[0]})


def _intervals(result: Contents, field: str, axes: "Axes") -> None:
    low, high = np.array(
        [[getattr(x, f"{field}_{end}") for x in result.cells] for end in ("lower", "upper")]
    )
    scale = _scale("interval", 1, max(np.quantile(high / low, 0.95), 3))
    _cells(result, axes, scale.to_rgba(high / low))
    places, average = np.array([(x.x, x.y) for x in result.cells]), result.averages[field].estimate
    size, key = np.clip(65 / np.sqrt(len(places)), 1.5, 5), {}
    kinds = ("above average", "+", low > average), ("below average", "_", high < average)
    for (name, marker, own), shade in zip(kinds, plotting.COLOURS):
        if own.any():
            (key[name],) = axes.plot(
                *places[own].T, marker, ms=size, mew=1.1, color=shade, zorder=5
            )
    _finish(result, axes, scale, f"interval for {field}: upper over lower", key)


def _paths(texts: Sequence[str]) -> list[Any]:
    """matplotlib's path for each shape, with its holes and its separate parts."""
    import shapely
    from matplotlib.path import Path

    found = []
    for shape in shapely.orient_polygons(shapely.from_wkt(texts)):
        parts = shapely.get_parts(shapely.get_parts(shape))
        lines = [*shapely.get_rings(parts), *parts[shapely.get_dimensions(parts) == 1]]
        found.append(Path.make_compound_path(*(Path(shapely.get_coordinates(x)) for x in lines)))
    return found


def _draw(axes: "Axes", texts: Sequence[str], fill: Any = "none", **style: Any) -> None:
    from matplotlib.collections import PathCollection

    axes.add_collection(PathCollection(_paths(texts), facecolors=fill, **style), autolim=False)


def _cells(result: Contents, axes: "Axes", colours: FloatArray) -> None:
    shapes, coast = [x.shape for x in result.cells], [*filter(None, [result.coast])]
    if result.dimensions == 1:
        _draw(axes, coast, edgecolors=_UNKNOWN, linewidths=3, capstyle="round")
        _draw(axes, shapes, edgecolors=GREY, linewidths=7, capstyle="round")
        _draw(axes, shapes, edgecolors=colours, linewidths=6, capstyle="round")
        return
    axes.set_facecolor(_SEA if coast else _UNKNOWN)
    _draw(axes, coast, _UNKNOWN, linewidths=0)
    _draw(axes, shapes, colours, edgecolors=colours, linewidths=0.3)
    _draw(axes, coast, edgecolors=INK, linewidths=0.6)


def _extent(result: Contents) -> FloatArray:
    """[(low, high), (x, y)], with room below for the scale bar."""
    import shapely

    low, high = shapely.total_bounds(shapely.from_wkt([x.shape for x in result.cells])).reshape(
        2, 2
    )
    margin = 0.04 * ((high - low) * [_shrink(result), 1]).max() / np.array([_shrink(result), 1])
    return np.array([low - margin * [1, 2.6], high + margin])


def _shrink(result: Contents) -> float:
    """The length of a unit of x, over that of a unit of y."""
    return east_over_north([x.y for x in result.cells], result.sample_grid.geographic)


def _drawn(result: Contents, axes: "Axes") -> dict[str, Any]:
    """The user's barriers and regions. They are named in the key, where no names can pile up."""
    from matplotlib.lines import Line2D

    key, regions = {}, [x for x in result.regions if x.shape]
    shades = [INK, "#c2185b", "#00796b", "#f9a825", "#5e35b1", "#6d4c41"]
    kinds: Any = ("barrier", result.barriers, ("-", "-.")), ("region", regions, ("--", ":"))
    for kind, shapes, styles in kinds:
        for own, (style, shade) in zip(shapes, it.product(styles, shades)):
            width = 1.8 if kind == "barrier" else 1.1
            _draw(axes, [own.shape], edgecolors=shade, linewidths=width, linestyles=style, zorder=4)
            name = f"{kind} {own.name}" if own.name.isdigit() else plotting.literal(own.name, 16)
            key[name] = Line2D([], [], color=shade, linewidth=width, linestyle=style)
    return key


def _finish(
    result: Contents, axes: "Axes", scale: "ScalarMappable", label: str, key: dict[str, Any]
) -> None:
    from matplotlib.patches import Patch

    (west, south), (east, north) = _extent(result)
    is_degrees = result.sample_grid.geographic
    key |= _drawn(result, axes) | {"unknown": Patch(facecolor=_UNKNOWN, edgecolor=GREY, lw=0.4)}
    labels = ("longitude (°E)", "latitude (°N)") if is_degrees else ("x (km)", "y (km)")
    plotting.finish(
        axes, xlim=(west, east), ylim=(south, north), xlabel=labels[0], ylabel=labels[1]
    )
    axes.set_aspect(1 / _shrink(result))
    axes.spines[:].set(visible=True, linewidth=0.6)
    axes.locator_params(nbins=5)
    if is_degrees:
        axes.xaxis.set_major_formatter(plotting.longitude)
    _scale_bar(axes, np.radians(EARTH_RADIUS_KM) * np.cos(np.radians(south)) if is_degrees else 1)
    bar = plotting.colour_bar(axes, scale, label, cax=axes.inset_axes((1.03, 0, 0.035, 1)))
    plotting.log_ticks(bar.ax.yaxis)
    plotting.legend(axes, list(key.values()), list(key))


def _scale_bar(axes: "Axes", km_per_unit: float) -> None:
    """A round length, of about a fifth of the width."""
    from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

    most = np.ptp(axes.get_xlim()) * km_per_unit / 4
    km = max(x for x in 10 ** np.floor(np.log10(most)) * np.array([1, 2, 5]) if x <= most)
    style = {"frameon": False, "color": INK, "sep": 2, "pad": 0.2, "label_top": True}
    height = np.ptp(axes.get_xlim()) * axes.get_aspect() ** -1 / 200  # type: ignore[operator]
    bar = AnchoredSizeBar(
        axes.transData,
        km / km_per_unit,
        f"{km:,g} km",
        "lower left",
        size_vertical=height,
        fontproperties={"size": SMALL},
        **style,
    )
    axes.add_artist(bar)
