"""The figures of a history: curves with their bands, and each signal's data beside the fit."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from coalscope import plotting
from coalscope.history.curves import Curve
from coalscope.plotting.figures import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BAND = "A band is a 95% interval at each time. A curve ends where the data say no more."


class Shown(msgspec.Struct, frozen=True, kw_only=True):
    """A signal's data beside the fit."""

    labels: tuple[str, str]  # of the axes
    x: list[float]
    observed: list[float]
    fitted: list[float]
    error: list[float]  # one standard error of each observed value

    @property
    def label(self) -> str:
        return "data and fit"


def of_curve(curve: Curve, generation_time: float | None) -> Figure:
    draw = partial(_curves, {"": curve}, generation_time, None)
    return Figure("Size through time", _BAND, draw, width_inches=6)


def beside_truth(
    curve: Curve, generation_time: float | None, truth: Sequence[tuple[float, float]]
) -> Figure:
    """For simulated data. `truth` holds the corners of the true history, as (time, size)."""

    def draw(axes: "Axes") -> None:
        _curves({"": curve}, generation_time, None, axes)
        times, sizes = np.transpose(truth)
        fitted, times = axes.lines[0], times.clip(curve.generations[0], curve.generations[-1])
        (true,) = axes.plot(times, sizes, color=plotting.INK, lw=1, linestyle="--")
        plotting.legend(axes, [fitted, true], ["estimate, with its 95% band", "truth"])

    return Figure("Size through time", _BAND, draw, width_inches=6)


def of_signals(curve: Curve, alone: Mapping[str, Curve], generation_time: float | None) -> Figure:
    caption = f"What each signal says alone, beside the curve from them all. {_BAND}"
    draw = partial(_curves, alone, generation_time, curve)
    return Figure("Each signal's own curve", caption, draw, width_inches=6)


def of_populations(curves: Mapping[str, Curve], generation_time: float | None) -> Figure:
    draw = partial(_curves, curves, generation_time, None)
    return Figure("Sizes through time", _BAND, draw, width_inches=6)


def of_fit(name: str, shown: Shown) -> Figure:
    x, y = shown.labels
    draw = partial(plotting.data_and_fit, curves=[shown], xscale="log", yscale="log")
    caption = "Points are data, with 95% bars; neighbours share their noise. The line is the fit."
    return Figure(f"The fit: {name}", caption, partial(draw, xlabel=x, ylabel=y))


def _curves(
    curves: Mapping[str, Curve], years: float | None, joint: Curve | None, axes: "Axes"
) -> None:
    """With `years` to a generation, a second axis shows those."""
    handles: dict[str, Any] = {}
    for i, (name, x) in enumerate(curves.items()):
        shade, dashes = plotting.colour(i), plotting.DASHES[i % len(plotting.DASHES)]
        if len(x.size) == 1:
            axes.vlines(x.generations, x.lower, x.upper, color=shade)
        axes.fill_between(x.generations, x.lower, x.upper, color=shade, alpha=0.17, linewidth=0)
        style: dict[str, Any] = {"linestyle": dashes} if len(x.size) > 1 else {"marker": "o"}
        handles[name] = axes.plot(x.generations, x.size, color=shade, lw=1.6, **style)[0]
    if joint:
        handles["all together"] = axes.plot(joint.generations, joint.size, c=plotting.INK, lw=1)[0]
    axes.set(xscale="log", yscale="log")
    # A band that flares at an end must not squeeze the curves flat, nor noise look like a change.
    sizes = np.concatenate([x.size for x in curves.values()])
    low, high = np.clip(axes.get_ylim(), sizes.min() / 5, sizes.max() * 5)
    limits = min(low, sizes.min() / 2), max(high, sizes.max() * 2)
    plotting.finish(axes, xlabel="generations ago", ylabel="effective size (diploids)", ylim=limits)
    axes.grid(color=plotting.PALE, linewidth=0.6)
    axes.set_axisbelow(True)
    if years:
        both_ways = partial(np.multiply, years), partial(np.multiply, 1 / years)
        lower = axes.secondary_xaxis(-0.2, both_ways)
        lower.set_xlabel("years ago")
        lower.spines[:].set_color(plotting.GREY)
        lower.tick_params(color=plotting.GREY, labelsize=9)
        lower.set_xlim(*years * np.array(axes.get_xlim()))
        plotting.log_ticks(lower.xaxis)
    if any(handles):
        plotting.legend(axes, list(handles.values()), [*map(plotting.literal, handles)])
