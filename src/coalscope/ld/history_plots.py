"""The figures of a fitted history: its demes as tubes, and their sizes with bands."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from coalscope import plotting
from coalscope.core.arrays import FloatArray
from coalscope.demography import catalogue
from coalscope.demography.timeline import Graph, size_at
from coalscope.inference.results import Result
from coalscope.plotting import GREY, SMALL
from coalscope.plotting.figures import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DRAWS = 1000
_TUBES = (
    "A tube's width is its deme's size. Thin arrows are migration and dashed ones pulses, forward "
    "in time. Admixture is labelled with its proportion. These are the estimates alone."
)
_BANDS = "Each band is a 95% interval at that time, given the model."

Draws = Mapping[float, FloatArray]  # plausible values of each parameter, by its estimate


class _Deme(NamedTuple):
    label: str
    colour: str


def figures(
    result: Result,
    graph: Graph,
    labels: Mapping[str, str],
    populations: list[str],
    beside: Sequence[Graph] = (),
) -> dict[str, Figure]:
    """`labels` gives each deme's population, or else its own name.

    The tubes share their time axis with the graphs that are drawn `beside` this one.
    """
    demes = {
        name: _Deme(x, plotting.colour(populations.index(x)) if x in populations else "#8b949e")
        for name, x in labels.items()
    }
    draws = _draws(result)
    caption = "Effective size through time. " + (_BANDS if draws else "These are estimates alone.")
    draw = partial(_sizes, graph, demes, draws)
    if len(graph.demes) == 1:
        return {"history": Figure("Fitted history", caption, draw)}
    return {
        "history": Figure("Fitted history", _TUBES, partial(_tubes, graph, demes, beside), 4.3),
        "sizes": Figure("Sizes through time", caption, draw),
    }


def _draws(result: Result) -> Draws:
    """Sizes and times with the fit's correlations, whose 95% ranges are its intervals.

    There are none for a user's function, whose graph need not hold the parameters themselves.
    """
    is_sketch = result.model in catalogue.MODELS or result.provenance.options.get("parameters")
    if not (is_sketch and result.free) or (table := result.correlations()) is None:
        return {}
    table = np.where(np.eye(len(table)), 1, np.nan_to_num(table))
    rng = np.random.default_rng(1)
    normal = rng.multivariate_normal(np.zeros(len(table)), table, _DRAWS, "ignore").T
    return {
        x.estimate: x.estimate * (np.where(z > 0, x.upper, x.lower) / x.estimate) ** abs(z)
        for x, z in zip(
            map(result.parameters.__getitem__, result.free), normal / plotting.BAND_ERRORS
        )
        if x.lower and x.upper
    }


def sizes_at(deme: Any, times: FloatArray, draws: Draws) -> FloatArray:
    """A deme's size [draw, time]. Its first and last sizes hold beyond its ends."""

    def drawn(value: float) -> FloatArray:
        return draws.get(value, np.array([value]))[:, None]

    sizes = drawn(deme.epochs[0].start_size) + 0 * times
    for epoch in deme.epochs:
        start, first, last = map(drawn, (epoch.start_time, epoch.start_size, epoch.end_size))
        own = first
        if epoch.start_size != epoch.end_size:
            share = (start - times) / np.maximum(start - drawn(epoch.end_time), 1e-9)
            own = size_at(first, last, epoch.size_function == "linear", share.clip(0, 1))
        sizes = np.where(times < start, own, sizes)
    return sizes


def _event_times(graph: Graph) -> set[float]:
    spans = [*graph.migrations, *(epoch for deme in graph.demes for epoch in deme.epochs)]
    times = {t for x in spans for t in (x.start_time, x.end_time)} | {x.time for x in graph.pulses}
    return times - {0, np.inf}


def _sizes(graph: Graph, demes: Mapping[str, _Deme], draws: Draws, axes: "Axes") -> None:
    events = _event_times(graph) or {graph.demes[0].epochs[0].start_size * graph.generation_time}
    first, last = min(events) / 30, max(events) * 10
    lines, sizes = {}, []
    for deme in graph.demes:
        times = np.geomspace(max(deme.end_time, first), min(deme.start_time, last), 300)
        label, colour = demes[deme.name]
        sizes += [best := sizes_at(deme, times, {})[0]]
        lines[plotting.literal(label, 16)] = axes.plot(times, best, color=colour, lw=1.6)[0]
        if draws:
            low, high = np.quantile(sizes_at(deme, times, draws), [0.025, 0.975], axis=0)
            axes.fill_between(times, low, high, color=colour, alpha=0.2, linewidth=0)
    axes.set(xscale="log", yscale="log", xlim=(first, last))
    # The band of a size that is not identified would squeeze the rest flat.
    (bottom, top), least, most = axes.get_ylim(), np.min(sizes), np.max(sizes)
    axes.set_ylim(np.clip(bottom, least / 30, least / 2), np.clip(top, most * 2, most * 30))
    age = f"{plotting.literal(graph.time_units)} ago"
    plotting.finish(axes, xlabel=age, ylabel="effective size (diploids)")
    if len(lines) > 1:
        plotting.legend(axes, list(lines.values()), list(lines))


def _tubes(graph: Graph, demes: Mapping[str, _Deme], beside: Sequence[Graph], axes: "Axes") -> None:
    import demesdraw

    whole = graph.asdict()
    graph = graph.fromdict(
        whole | {"migrations": [x for x in whole["migrations"] if x["rate"] > 0]}
    )
    times = _event_times(graph).union(*map(_event_times, beside))
    is_log = bool(times) and min(times) > 3 and max(times) > 25 * min(times)
    colours = {k: x.colour for k, x in demes.items()}
    arrows = max(6 - len(graph.migrations) // 2, 1)
    top = max(times) * (4 if is_log else 1.25) if beside and times else None
    demesdraw.tubes(
        graph, axes, colours, log_time=is_log, seed=1, num_lines_per_migration=arrows, max_time=top
    )
    axes.set_ylim(bottom=max(min(times) / 8, 1) if is_log else 0)
    for line in axes.lines:  # migration is drawn too faintly for print
        line.set(linewidth=max(line.get_linewidth(), 0.6), markersize=3.5, alpha=0.8)
    names = {name: plotting.literal(x.label, 16) for name, x in demes.items()}
    living = [names[x.name] for x in graph.demes if x.end_time == 0]
    axes.set_xticklabels(living)
    if len(living) > 2 and max(map(len, living)) * len(living) > 30:
        axes.set_xticklabels(living, rotation=30, ha="right", rotation_mode="anchor")
    for text in (x for x in axes.texts if x.get_text() in names):
        text.set(text=names[text.get_text()], size=SMALL)
    plotting.finish(axes, ylabel=f"{plotting.literal(graph.time_units)} ago")
    _size_bar(axes, demesdraw.utils.size_max(graph))
    _label_admixture(graph, names, axes)
    if not is_log:
        axes.yaxis.set_major_formatter("{x:,.10g}")


def _label_admixture(graph: Graph, names: Mapping[str, str], axes: "Axes") -> None:
    """Beside the tubes, at the time of each event."""
    events = [(x.time, x.dest, x.sources, x.proportions) for x in graph.pulses]
    events += [
        (x.start_time, x.name, x.ancestors, x.proportions)
        for x in graph.demes
        if len(x.ancestors) > 1
    ]
    labels: dict[float, list[str]] = {}
    for time, dest, sources, shares in events:
        labels.setdefault(time, []).extend(
            f"{100 * share:.3g}% of {names[dest]}\nfrom {names[source]}"
            for source, share in zip(sources, shares)
        )
    for time, lines in labels.items():
        place = axes.get_yaxis_transform()
        axes.annotate("\n".join(lines), (1, time), None, place, va="center", size=SMALL, color=GREY)


def _size_bar(axes: "Axes", largest: float) -> None:
    size, left = float(f"{largest * 0.7:.1g}"), axes.get_xlim()[0]
    place: dict[str, Any] = {
        "transform": axes.get_xaxis_transform(),
        "clip_on": False,
        "color": plotting.INK,
    }
    axes.plot([left, left + size], [1.04, 1.04], "|-", lw=1, ms=5, scalex=False, **place)
    plotting.note(axes, f"{size:,.10g} diploids", left + size, 1.04)
