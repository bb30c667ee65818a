"""What `sfs fit` returns and stores, and its figures."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
import numpy as np

from coalscope import plotting
from coalscope.core import storage
from coalscope.core.arrays import FloatArray
from coalscope.core.frames import Columns, Tabular
from coalscope.core.text import aligned, number, power_of_ten, printable
from coalscope.genome.spectrum import fold
from coalscope.inference import goodness, results
from coalscope.plotting import BLUE, GREY, INK, ORANGE, PALE, literal
from coalscope.plotting.figures import Figure
from coalscope.sfs.models.catalogue import CHANGING_SIZE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BAND = "The band holds 95% of spectra simulated from the fit, at each point."
MANY_SITES = 10_000  # more than one genealogy is likely to hold
_WEAK_TEST = 0.05  # an error in the classes that models commonly differ by
_CHI_SQUARE = 1.92  # the fall in log-likelihood at the ends of a textbook 95% interval
_HIGHEST_SHARE = 0.99  # that is drawn, since 1 has no place on a logit axis
_LOGIT_TICKS = [*(10.0**-i for i in range(9, 0, -1)), 0.5, *(1 - 10.0**-i for i in range(1, 6))]


class Band(msgspec.Struct, frozen=True):
    """Where 95% of spectra simulated from the fit lie, at each point of its series.

    It is empty if the linkage is not known.
    """

    low: list[float]
    high: list[float]


class Result(results.Result, frozen=True, kw_only=True):
    """A fitted coalescent.

    Attributes:
        parameters: Each parameter's estimate and 95% interval.
        derived: The same for theta and, with a mutation rate, for times and the population's size.
        log_likelihood: At the estimate. It is the multinomial one, also for a weighted fit, unless
            another `likelihood` was chosen.
        fit_p_value: The chance of so poor a fit, were the model right.
        sample_size: The number of genomes.
        sites: The number of variable sites that were fitted.
        blocks: The number of blocks of genome between which the noise was measured, if it was.
        pairs: The number of pairs of linked sites, if the fit used them.
        series: The observed and the fitted sites in a class, with neighbouring classes averaged.
        band: Where 95% of the spectra simulated from the fit lie.

    Examples:
        >>> found = sfs.fit("spectrum.fs", model="beta", intervals="none")
        >>> found.free
        ['alpha', 'misorientation']
    """

    method: ClassVar[str] = "sfs"

    sample_size: int
    folded: bool
    sites: float
    likelihood: str
    loci: int
    blocks: int | None = None  # of the genome, if the noise was measured between them
    pairs: float | None = None  # of linked sites, if the fit used them
    # The relative error in the classes that the test of fit would miss as often as not.
    unseen_misfit: float | None = None
    callable_share: float  # the share of the searched bases whose sites the spectrum held
    masked_classes: list[int]
    band: Band

    @property
    def label(self) -> str:
        return self.model + " with growth" * ("growth" in self.free)

    def doubts(self) -> list[str]:
        found = super().doubts()
        if (self.unseen_misfit or 0) > _WEAK_TEST and (self.fit_p_value or 0) >= goodness.POOR:
            found.append(
                "The test of fit has little power here, so it does not show that the model is "
                f"right. It would often pass counts that are all {self.unseen_misfit:.0%} off."
            )
        if self.model not in CHANGING_SIZE:
            found.append(
                "A fit cannot show that multiple mergers occur, since changes of size give much "
                "the same spectrum. The command sfs compare tests one against the other."
            )
        is_by_loci = self.band.low and not self.blocks
        return found + (one_locus(self.loci, self.sites) if is_by_loci else [])

    def figures(self) -> dict[str, Figure]:
        band = f" {BAND}" * bool(self.band.low)
        found = {
            "spectrum": Figure(
                "The spectrum and the fit",
                "On logit axes, with neighbouring classes averaged." + band,
                partial(draw_spectrum, [self]),
            ),
            "residuals": Figure(
                "The spectrum over the fit",
                "Neighbouring classes share branches of a genealogy, so they stray together."
                + band,
                partial(draw_ratios, [self]),
            ),
        }
        for name in (x for x in self.profiles if self.parameters[x].identified):
            found["profile-" + re.sub("[^a-z0-9]+", "-", name.lower())] = Figure(
                f"Likelihood profile of {name}",
                "Other parameters are at their best at each value. The interval is shaded. It is "
                "far wider than the dashed chi-square cutoff would make it, where many sites are "
                "linked.",
                partial(_profile, self, name),
            )
        return found


class Results(dict[str, Result], Tabular):
    """Fits of one model to several spectra: a dictionary from each one's name to its `Result`.

    Attributes:
        columns: A method that gives all their estimates as one table, as `to_frame` does.

    Examples:
        >>> two = [sfs.Spectrum.of(x, 4) for x in ([60, 21, 12], [80, 20, 9])]
        >>> list(sfs.fit(two, model="beta", intervals="none"))
        ['spectrum-1', 'spectrum-2']
    """

    def columns(self) -> Columns:
        tables = [
            {"spectrum": [name] * len(x.columns()["parameter"]), **x.columns()}
            for name, x in self.items()
        ]
        return {key: [cell for table in tables for cell in table[key]] for key in tables[0]}

    def doubts(self) -> list[str]:
        return [f"{name}: {doubt}" for name, result in self.items() for doubt in result.doubts()]

    def summary(self) -> list[dict[str, Any]]:
        return [{"spectrum": name, **result.summary()} for name, result in self.items()]

    def save(self, folder: storage.FilePath) -> None:
        """Write each as NAME.json."""
        for path, result in zip(self.paths(folder, self), self.values()):
            result.save(path)

    @staticmethod
    def paths(folder: storage.FilePath, names: Iterable[str]) -> list[Path]:
        """Where `save` writes, once it is known that it can."""
        Path(folder).mkdir(exist_ok=True)
        paths = [Path(folder, f"{name}.json") for name in names]
        for path in paths:
            storage.check_output(path, storage.RESULT)
        return paths

    def __str__(self) -> str:
        first = next(iter(self.values()))
        names = list(dict.fromkeys(name for result in self.values() for name in result.free))
        rows = [
            (name, x.sample_size, f"{x.sites:,.0f}", *(with_interval(x, key) for key in names))
            for name, x in self.items()
        ]
        table = aligned([("spectrum", "genomes", "sites", *names), *rows])
        return f"sfs fits of {printable(first.label)}, with 95% intervals\n\n{table}"


def with_interval(result: Result, name: str) -> str:
    if (found := result.parameters.get(name)) is None:
        return "-"
    return number(found.estimate) + f" ({found.interval})" * (found.lower is not None)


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


def _frequencies(result: Result, axes: "Axes") -> FloatArray:
    x = np.array(result.series[0].x) / result.sample_size
    _logit_axis(axes, axes.xaxis, x)
    axes.set_xlabel(f"frequency of the {'minor' if result.folded else 'derived'} allele")
    return x


def draw_spectrum(
    results: Sequence[Result], axes: "Axes", others: Mapping[str, list[float]] | None = None
) -> None:
    """`others` are further curves, of the sites at each point of the series."""
    first = results[0]
    x, observed = _frequencies(first, axes), np.array(first.series[0].observed) / first.sites
    fits = np.array([result.series[0].fitted for result in results]) / first.sites
    seen = observed[observed > 0]
    highs = [
        max(result.band.high, default=seen.max() * first.sites) / first.sites for result in results
    ]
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
        low, high = within(np.array([result.band.low, result.band.high]) / first.sites)
        axes.fill_between(x[: len(low)], low, high, alpha=0.18, linewidth=0, **style)
    for i, (label, sites) in enumerate((others or {}).items(), len(results)):
        shares = within(np.array(sites) / first.sites)
        key.append((label, *axes.plot(x, shares, color=plotting.colour(i), ls=plotting.DASHES[i])))
    key.append(("constant size", *axes.plot(*_constant_size(first), color=GREY, lw=1, ls=":")))
    plotting.finish(axes, ylabel="share of sites in a class")
    plotting.legend(axes, [handle for _, handle in key], [label for label, _ in key])


def _constant_size(result: "Result") -> tuple[FloatArray, FloatArray]:
    """Frequencies and shares under Kingman's coalescent."""
    lengths: FloatArray = 1 / np.arange(1, result.sample_size)
    lengths = fold(lengths) if result.folded else lengths
    classes = np.setdiff1d(np.arange(1, len(lengths) + 1), result.masked_classes)
    return classes / result.sample_size, lengths[classes - 1] / lengths[classes - 1].sum()


def draw_ratios(results: Sequence[Result], axes: "Axes") -> None:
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
        if len(results) == 1 and result.band.low:
            low, high = result.band.low / fitted, result.band.high / fitted
            axes.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0)
    bottom, top = axes.get_ylim()
    # One model that is far off must not flatten the rest.
    top = min(top, max(2.5, 1.1 * highest) if len(results) == 1 else 5)
    plotting.finish(axes, ylabel="sites observed / expected", ylim=(max(bottom, -0.03 * top), top))
    plotting.legend(axes, lines, [literal(result.label) for result in results])


def _profile(result: Result, name: str, axes: "Axes") -> None:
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


def one_locus(loci: int, sites: float) -> list[str]:
    if loci > 1 or sites <= MANY_SITES:
        return []
    return [
        f"All {sites:,.0f} sites were taken to share one genealogy. If they span a genome, that is "
        "too cautious: give the number of unlinked --loci."
    ]
