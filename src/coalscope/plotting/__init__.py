"""One look for every figure. matplotlib is imported only when something is drawn.

Nothing here is set as mathematics, so that a figure's text stays text in an editor or a browser.
"""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from coalscope.core.arrays import FloatArray
from coalscope.core.text import power_of_ten, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.cm import ScalarMappable
    from matplotlib.colorbar import Colorbar

# Okabe and Ito's colours, which colour-blind readers can tell apart; the markers do so in print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, ORANGE = COLOURS[:2]
INK, GREY, PALE = "#1c2430", "#6b7480", "#e3e7ec"
MARKERS = "os^DvPX<>"
DASHES = ("-", "--", "-.", ":")
SMALL = 8.5  # points
BAND_ERRORS = 1.96  # standard errors on each side of a 95% band
_STEPS = {2.9: (1,), 2.1: (1, 3), 0.9: (1, 2, 5)}  # ticks, by the tenfolds that an axis spans


class Curve(Protocol):
    @property
    def label(self) -> str: ...
    @property
    def x(self) -> Sequence[float]: ...
    @property
    def observed(self) -> Sequence[float]: ...
    @property
    def fitted(self) -> Sequence[float]: ...
    @property
    def error(self) -> Sequence[float] | None: ...


def colour(i: int) -> str:
    return COLOURS[i % len(COLOURS)]


def marker(i: int) -> str:
    return MARKERS[i % len(MARKERS)]


def shorten(name: str, longest: int = 22) -> str:
    name = printable(name)
    keep = longest // 2  # both ends, since names that share a start often differ in the end
    return name if len(name) <= longest else f"{name[:keep]}…{name[keep + 1 - longest :]}"


def literal(name: str, longest: int = 22) -> str:
    """Escape a user's name so that it is not set as mathematics, and shorten a very long one."""
    return shorten(name, longest).replace("$", r"\$")


def finish(axes: "Axes", **settings: Any) -> None:
    """Apply `settings`, which are those of `Axes.set`, and the shared look."""
    axes.set(**settings)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(GREY)
    axes.tick_params(which="both", color=GREY, labelsize=9)
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            log_ticks(axis)


def log_ticks(axis: "Axis") -> None:
    """Label a logarithmic axis with plain numbers, at enough values even in a short range."""
    from matplotlib import ticker

    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    steps = next((x for least, x in _STEPS.items() if decades > least), (1, 1.5, 2, 3, 5, 7))
    locator = ticker.LogLocator(subs=steps, numticks=8)
    axis.set_major_locator(locator if decades > 0.55 else ticker.MaxNLocator(5))
    is_plain = low > 1e-4 and high < 1e6
    axis.set_major_formatter(lambda x, _: f"{x:,g}" if is_plain else power_of_ten(x))
    axis.set_minor_locator(ticker.NullLocator())


def longitude(x: float, _: object = None) -> str:
    """A tick's label, on an axis that runs on across the date line."""
    return f"{round(180 - (180 - x) % 360, 6):g}".replace("-", "\N{MINUS SIGN}")


def legend(axes: "Axes", handles: Sequence[Any], labels: Sequence[str], **options: Any) -> None:
    """A key above the axes, where it can hide nothing. `labels` must be `literal` already."""
    widths = [len(label) + 5 for label in labels]  # in letters
    rows = next(
        rows
        for rows in range(1, len(labels) + 2)
        if sum(max(widths[i : i + rows]) for i in range(0, len(labels), rows)) <= 60
        or rows >= len(labels)
    )
    above: dict[str, Any] = {
        "loc": "lower left",
        "bbox_to_anchor": (0, 1),
        "ncols": math.ceil(len(labels) / rows),
        "handlelength": 1.4,
        "handletextpad": 0.5,
        "columnspacing": 0.9,
        "borderaxespad": 0.2,
        "borderpad": 0,
        "labelspacing": 0.3,
    }
    if labels:
        axes.legend(handles, labels, frameon=False, fontsize=SMALL, **above | options)


def note(axes: "Axes", text: str, x: float, height: float) -> None:
    """A few words just right of `x`, at a `height` that is 1 at the top of the axes."""
    place = axes.get_xaxis_transform()
    axes.annotate(text, (x, height), (5, 0), place, "offset points", va="center", size=SMALL)


def data_and_fit(
    axes: "Axes", curves: Iterable[Curve], *, bands: bool = False, **settings: Any
) -> None:
    """Data as points, with 95% bars or `bands`, and the fit as lines where there is one."""
    handles, labels, shown, curves = [], [], [], list(curves)
    alpha = min(0.18, 0.4 / max(len(curves), 1))
    for i, curve in enumerate(curves):
        x, y, shade = np.array(curve.x), np.array(curve.observed), colour(i)
        if curve.error is not None:
            reach = BAND_ERRORS * np.array(curve.error)
            if bands and len(x) > 1:
                axes.fill_between(x, y - reach, y + reach, color=shade, alpha=alpha, linewidth=0)
            else:
                axes.vlines(x, y - reach, y + reach, color=shade, linewidth=0.8, alpha=0.45)
        has_fit = len(curve.fitted) > 0
        style = "-" if len(x) > 1 else "_"
        lines = axes.plot(x, curve.fitted, style, color=shade, lw=1.4, ms=16) if has_fit else []
        points = axes.plot(
            x, y, marker=marker(i), color=shade, ms=4, ls="none" if has_fit else ":", lw=1
        )
        handles.append((*lines, *points))
        labels.append(literal(curve.label, 28))
        shown.append(y[y > 0])
    positive = np.concatenate([[], *shown])
    if settings.get("yscale") == "log" and len(positive):
        # A bar that reaches 0, or a fit far out in its tail, would squeeze the data flat.
        axes.set_yscale(settings.pop("yscale"))
        bottom, top = axes.get_ylim()
        highest = max([positive.max(), *(y for curve in curves for y in curve.fitted)])
        axes.set_ylim(max(bottom, positive.min() / 3), min(top, 2 * highest))
    else:
        settings.pop("yscale", None)
    finish(axes, **settings)
    legend(axes, handles, labels)


def diverging(limit: float) -> "ScalarMappable":
    """Blue below 0 and orange above."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import LinearSegmentedColormap, Normalize

    shades = ["#08508a", "#7db4dc", "#f9f9f9", "#f0a46b", "#a63c00"]
    return ScalarMappable(Normalize(-limit, limit), LinearSegmentedColormap.from_list("", shades))


def residual_scale(residuals: ArrayLike) -> "ScalarMappable":
    """A colour scale on which noise is pale, and which one outlier cannot stretch."""
    sizes = np.abs(np.asarray(residuals, float))
    return diverging(math.ceil(max(4, np.quantile(sizes[np.isfinite(sizes)], 0.97))))


def colour_bar(axes: "Axes", scale: "ScalarMappable", label: str, **options: Any) -> "Colorbar":
    bar = axes.figure.colorbar(scale, ax=axes, **{"aspect": 28, "pad": 0.03, **options})
    bar.set_label(label, size=9)
    bar.ax.tick_params(labelsize=SMALL, color=GREY)
    bar.ax.spines[:].set_visible(False)
    return bar


def heat_map(
    axes: "Axes",
    table: FloatArray,
    scale: "ScalarMappable",
    *,
    edges: FloatArray | None = None,
    marked: float,
    digits: int = 0,
) -> None:
    """A table, first row on top. Values past `marked` are written out, so that grey print keeps
    their sign. Cell [i, j] is centred on (j, i), unless the columns have `edges` on a log axis.
    """
    rows, columns = table.shape
    across = np.arange(columns + 1) - 0.5 if edges is None else edges
    centres = np.arange(columns) if edges is None else np.sqrt(edges[1:] * edges[:-1])
    down = np.arange(rows + 1) - 0.5
    width = 0.6 if columns <= 30 else 0
    low, high = scale.get_clim()
    axes.pcolormesh(across, down, table, cmap=scale.cmap, vmin=low, vmax=high, ec="white", lw=width)
    size = float(np.clip(105 / max(columns * (1 + 0.2 * digits), 0.7 * rows), 5.5, 9))
    for i, j in np.argwhere(np.abs(table) > marked) if columns <= 20 else ():
        shade = "white" if abs(table[i, j]) > 0.66 * high else INK
        text = f"{table[i, j]:.{digits}f}".replace("-", "\N{MINUS SIGN}")
        axes.text(centres[j], i, text, ha="center", va="center_baseline", size=size, color=shade)
    axes.set(xlim=across[[0, -1]], ylim=down[[-1, 0]])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
