"""What `sfs compare` returns and stores, and its figures."""

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import msgspec
import numpy as np

from coalscope import plotting
from coalscope.core import storage
from coalscope.core.arrays import FloatArray
from coalscope.core.frames import Columns, Tabular, by_column
from coalscope.core.provenance import Provenance
from coalscope.core.text import aligned, joined, power_of_ten, printable
from coalscope.plotting import BLUE, INK, ORANGE, literal
from coalscope.plotting.figures import Drawable, Figure
from coalscope.sfs.models.catalogue import CHANGING_SIZE
from coalscope.sfs.results.fits import (
    BAND,
    Result,
    draw_ratios,
    draw_spectrum,
    one_locus,
    with_interval,
)
from coalscope.sfs.results.pair_tests import PairTest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVEL = 0.05  # at which a verdict is given
NO_EVIDENCE = 1e-3  # a statistic up to this has a p-value of 1
ANY_HISTORY = "any history of sizes"  # the null of the test on pairs

Conclusion = Literal["multiple-mergers", "size-change", "undecided"]


class Outcome(NamedTuple):
    p_value: float
    conclusion: Conclusion
    verdict: str


class Contested(storage.ResultFile, Tabular, Drawable, frozen=True, kw_only=True):
    """Two hypotheses, and the study in which they are tested."""

    null: list[str]  # the models of each hypothesis
    alternative: list[str]
    sample_size: int
    folded: bool
    sites: float
    loci: int
    provenance: Provenance

    @property
    def _hypotheses(self) -> str:
        rows = [("null", ", ".join(self.null)), ("alternative", ", ".join(self.alternative))]
        return aligned(rows)


class Test(msgspec.Struct, frozen=True, kw_only=True):
    """A statistic that is large under the alternative, and its simulated null distribution.

    That is simulated under each of the null's fitted models. The p-value is the largest of theirs.
    """

    statistic: float
    p_value: float
    under: str  # the model that gave it
    simulated: list[float] = msgspec.field(default_factory=list)  # none, for a test on pairs

    @property
    def shown(self) -> float:
        """The statistic, where two equal fits leave 0 and not their rounding error."""
        return self.statistic if abs(self.statistic) > NO_EVIDENCE else 0.0


class Cloud(msgspec.Struct, frozen=True, kw_only=True):
    """Simulated shares of singletons and of the tail, under one model."""

    label: str
    singletons: list[float]
    tail: list[float]


class TailTest(Test, frozen=True, kw_only=True):
    tail_from: int  # the tail's first class
    singletons: float
    tail: float
    clouds: list[Cloud]  # under the likeliest null, and the likeliest alternative


class Comparison(Contested, frozen=True, kw_only=True):
    """A test of changing size against multiple mergers, and models ranked by their likelihood.

    Attributes:
        conclusion: "multiple-mergers"; "size-change", where sweepstakes of a stated strength are
            ruled out; or "undecided".
        p_value: Against the null. It is 1 where structure could explain any outcome.
        verdict: The conclusion in words, with what would decide an open case.
        pairs: The tests on pairs of linked sites, if they were made.
        why_no_pairs: The reason, if they were not.
        test: The main test's statistic: a z-score for pairs, or twice the log-likelihood ratio.
        singleton_tail: A second test on the spectrum, against a null without epochs.
        models: Fits to the spectrum, best first. Their order is no evidence against other sizes.
        goodness_of_fit: The test of the best model's deviance.
        smooth: The sites that a smooth history expects, at the points of the models' series.

    Examples:
        >>> found = sfs.compare([60, 21, 12, 8, 5, 4, 3], sample_size=8, replicates=50)
        >>> found.p_value, found.pairs
        (1.0, None)
    """

    method: ClassVar[str] = "sfs-compare"

    p_value: float
    conclusion: Conclusion = "undecided"
    verdict: str
    pairs: PairTest | None = None
    why_no_pairs: str | None = None
    test: Test
    singleton_tail: TailTest | None = None
    models: list[Result]
    goodness_of_fit: Test
    smooth: list[float] | None = None
    data: str
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"models": [model.summary() for model in self.models]}

    def doubts(self) -> list[str]:
        best, doubts = self.models[0], list(self.warnings)
        if self.pairs:
            return doubts + self._doubts_of_pairs(self.pairs)
        if self.why_no_pairs:
            doubts.append(f"Pairs of linked sites were not tested: {self.why_no_pairs}.")
        sizes = {x.model for x in self.models if x.label in self.null}
        if self.p_value > LEVEL:
            doubts.append(
                "Not rejecting the null is no evidence for it: this test often has little power. "
                "The command sfs power shows what a study of this size could detect."
            )
        elif not self.smooth and sizes <= set(CHANGING_SIZE):
            doubts.append(
                f"The null held only {joined(sorted(sizes))}. Another history of size might "
                "explain these data: the default null allows for that."
            )
        if self.p_value <= LEVEL and not self.folded and "misorientation" not in best.free:
            doubts.append("Wrong ancestral alleles imitate multiple mergers, and were not fitted.")
        if self.singleton_tail and (self.singleton_tail.p_value > LEVEL) != (self.p_value > LEVEL):
            doubts.append(
                f"The singleton-tail test disagrees (p = {self.singleton_tail.p_value:.2g}). It "
                "has one family on each side, and sees only two numbers."
            )
        return doubts + one_locus(self.loci, self.sites)

    def _doubts_of_pairs(self, pairs: PairTest) -> list[str]:
        if self.conclusion != "multiple-mergers":
            return [pairs.confounder] if pairs.confounder else []
        return [
            "Gene flow from a population that was not sampled can give the same result, and the "
            "quality check sees it only if some samples are recent migrants."
        ]

    def tests(self) -> list[tuple[str, str, float, float]]:
        """The name, null, statistic and p-value of each test that was made."""
        if pairs := self.pairs:
            mergers = f"sweepstakes with alpha = {pairs.stated_alpha:g}, and any sizes"
            return [
                ("pairs of sites", ANY_HISTORY, pairs.statistic, pairs.p_value),
                ("pairs of sites", mergers, pairs.mergers_statistic, pairs.mergers_p_value),
            ]
        found = {
            "likelihood ratio": self.test,
            "singleton-tail": self.singleton_tail,
            "fit of the best model": self.goodness_of_fit,
        }
        nulls = {"likelihood ratio": " or ".join(self.null)}
        return [(k, nulls.get(k, x.under), x.shown, x.p_value) for k, x in found.items() if x]

    def figures(self) -> dict[str, Figure]:
        return _figures(self)

    def caption(self) -> str:
        return "\n".join([self.verdict, *(f"Warning: {warning}" for warning in self.warnings)])

    def columns(self) -> Columns:
        rows = [
            (
                x.label,
                len(x.free),
                x.log_likelihood,
                self.models[0].log_likelihood - x.log_likelihood,
                ", ".join(f"{name} {with_interval(x, name)}" for name in x.free),
            )
            for x in self.models
        ]
        return by_column(("model", "parameters", "log_likelihood", "behind", "estimates"), rows)

    def __str__(self) -> str:
        header = ("model", "parameters", "log-likelihood", "behind", "estimates")
        rows = [
            (a, b, f"{c:.2f}", f"{d:z.2f}", e) for a, b, c, d, e in zip(*self.columns().values())
        ]
        outcomes = [(*x, f"{p_value:.2g}") for *x, p_value in self.tests()]
        pairs = f"Tested on {self.pairs.describe()}." if self.pairs else self._hypotheses
        reason = [f"Pairs of linked sites were not tested: {self.why_no_pairs}."]
        parts = [
            f"sfs comparison on {printable(self.data)}",
            aligned([header, *rows]),
            "This ranking is no test, and it leaves out the smooth histories of size.",
            pairs,
            aligned([("test", "of", "statistic", "p"), *outcomes]),
            *reason * bool(self.why_no_pairs),
            f"conclusion: {self.conclusion}\n{printable(self.verdict)}",
        ]
        return "\n\n".join(parts)


def _figures(comparison: Comparison) -> dict[str, Figure]:
    models, rivals = comparison.models, comparison.alternative
    sides = [x for x in models if x.label not in rivals], [x for x in models if x.label in rivals]
    best = [side[0] for side in sides if side]
    found = {"pairs": comparison.pairs.figure()} if comparison.pairs else {}
    found |= {
        "spectrum": Figure(
            "The best model of each hypothesis",
            "On logit axes, with neighbouring classes averaged. Each band holds 95% of spectra "
            "simulated from its model, at each point.",
            partial(_spectrum, best, comparison.smooth),
        ),
        "residuals": Figure(
            "The spectrum over each model",
            "A perfect model would lie along 1. The key lists the best first.",
            partial(draw_ratios, comparison.models),
        ),
    }
    if not comparison.pairs:
        found |= _distributions(comparison)
    for rank, model in enumerate(models, 1):
        found[f"model-{rank}"] = Figure(
            f"Model {rank}: {model.label}", BAND, partial(draw_spectrum, [model]), 3.2
        )
    return found


def _spectrum(best: list[Result], smooth: list[float] | None, axes: "Axes") -> None:
    draw_spectrum(best, axes, {"smooth history": smooth} if smooth else {})


def _distributions(comparison: Comparison) -> dict[str, Figure]:
    found = {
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
            "The best model's test of fit",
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
    return found


def _null(test: Test, quantity: str, axes: "Axes") -> None:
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


def _singleton_tail(test: TailTest, axes: "Axes") -> None:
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
