"""What the test on pairs of linked sites found, and its figure."""

from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from coalscope import plotting
from coalscope.plotting import BLUE, INK, ORANGE, PALE
from coalscope.plotting.figures import Figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Mark(msgspec.Struct, frozen=True, kw_only=True):
    """The mark of multiple mergers on the pairs that lie so many bases apart.

    It is 0 or less under every history of sizes, and about 1 under the rival coalescent.
    """

    nearest: int
    furthest: int
    value: float
    error: float


class PairTest(msgspec.Struct, frozen=True, kw_only=True):
    """Two tests: of every history of sizes, and of sweepstakes with every history of sizes."""

    pairs: float  # that vary at both sites in 12 genomes
    stretches: int  # of the genome, whose spread gave the errors
    mark: Mark
    by_distance: list[Mark]
    p_value: float  # against changing size in one population
    stated_alpha: float  # sweepstakes this strong are ruled out if `mergers_p_value` is small
    rival_alpha: float  # of the four-fold Beta coalescent whose mean mark is 1
    mergers_statistic: float
    mergers_p_value: float
    genome_needed: float  # to decide 95% of the time, as a multiple of this one
    confounder: str | None  # why neither test can be trusted

    @property
    def statistic(self) -> float:
        return self.mark.value / self.mark.error

    def describe(self) -> str:
        apart = f"{self.mark.nearest} to {self.mark.furthest:,} bases apart"
        return f"{self.pairs:,.0f} pairs of sites {apart}"

    def figure(self) -> Figure:
        caption = (
            "A weighted count of pairs of sites, by the genomes that carry their two alleles, with "
            "95% intervals. No history of sizes makes it positive at any distance. Sweepstakes "
            f"with alpha = {self.rival_alpha:g} give about 1, and stronger ones more."
        )
        return Figure("The evidence from pairs of linked sites", caption, partial(_marks, self))


def _marks(test: PairTest, axes: "Axes") -> None:
    marks = [*test.by_distance, test.mark]
    x = np.arange(len(marks)) + 0.4 * (np.arange(len(marks)) == len(marks) - 1)
    y, reach = np.array([(mark.value, plotting.BAND_ERRORS * mark.error) for mark in marks]).T
    low, high = min((y - reach).min(), -0.4), max((y + reach).max(), 1.2)
    low, high = low - 0.08 * (high - low), high + 0.08 * (high - low)
    parts = axes.errorbar(x[:-1], y[:-1], reach[:-1], fmt="o", color=BLUE, ms=4.5, elinewidth=1)
    whole = axes.errorbar(x[-1], y[-1], reach[-1], fmt="D", color=INK, ms=6, elinewidth=1.8)
    key: dict[str, Any] = {"by distance": parts[0], f"all: p = {test.p_value:.2g}": whole[0]}
    key["any history of sizes"] = axes.axhspan(low, 0, color=PALE, lw=0, zorder=0)
    key[f"sweepstakes, alpha {test.rival_alpha:g}"] = axes.axhline(1, color=ORANGE, lw=1.2, ls="--")
    plotting.finish(
        axes,
        xlabel="bases between the two sites",
        ylabel="mark of multiple mergers",
        xlim=(-0.6, x[-1] + 0.6),
        ylim=(low, high),
    )
    labels = [f"{mark.nearest}\N{EN DASH}{mark.furthest:,}" for mark in test.by_distance]
    axes.set_xticks(x, [*labels, "all"])
    plotting.legend(axes, list(key.values()), list(key))
