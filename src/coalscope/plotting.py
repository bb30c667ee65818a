"""One look for every figure. matplotlib is imported only when something is drawn."""

import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart; the markers do so in print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX<>"
SIZE_INCHES = (6.4, 4.0)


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


def data_and_fit(axes: "Axes | None", curves: Iterable[Curve], **settings: object) -> "Axes":
    """Data as points and the fit as lines. `settings` are those of `Axes.set`."""
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(figsize=SIZE_INCHES, layout="constrained")[1]
    handles, labels = [], []
    for i, curve in enumerate(curves):
        colour, marker = COLOURS[i % len(COLOURS)], MARKERS[i % len(MARKERS)]
        (line,) = axes.plot(curve.x, curve.fitted, color=colour, linewidth=1.3)
        points = axes.errorbar(
            curve.x, curve.observed, curve.error, fmt=marker, color=colour, ms=4, elinewidth=0.8
        )
        handles.append((line, points[0]))
        labels.append(curve.label.replace("$", r"\$"))  # a name is never mathematics
    axes.set(**settings)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(handles, labels, frameon=False, title="points: data; lines: fit", title_fontsize=9)
    return axes


def new_axes() -> "Axes":
    """Axes on a figure that belongs to no window."""
    from matplotlib.figure import Figure

    return Figure(figsize=SIZE_INCHES, layout="constrained").add_subplot()


def to_svg(axes: "Axes") -> bytes:
    figure, file = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
