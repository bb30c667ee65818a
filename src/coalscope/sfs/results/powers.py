"""What `sfs power` returns and stores, and its figure."""

import re
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec
import numpy as np

from coalscope import plotting
from coalscope.core.frames import Columns
from coalscope.core.text import aligned, printable
from coalscope.plotting import GREY, literal
from coalscope.plotting.figures import Figure
from coalscope.sfs.results.comparisons import Contested

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Genomes(msgspec.Struct, frozen=True, kw_only=True):
    """The power of the test on pairs of linked sites."""

    megabases: list[float]
    diversity: float  # pi, per base
    recombination: float  # rho, per base
    powers: list[list[float]]  # [length of genome][truth]


class Power(Contested, frozen=True, kw_only=True):
    """How often each test of `sfs compare` rejects the null, under each of several truths.

    Attributes:
        truths: The parameters of `model` under each truth. They differ in the one that is `varied`.
        genomes: For a study in megabases, its design and the `powers` at each length.
        likelihood_ratio: For a bare spectrum, the main test's power under each truth.
        singleton_tail: Likewise, if that test was made.

    Examples:
        >>> found = sfs.power(sample_size=20, null="kingman", values={"alpha": 1}, replicates=50)
        >>> list(found.tests)
        ['likelihood ratio']
    """

    method: ClassVar[str] = "sfs-power"

    model: str
    varied: str | None  # the parameter in which the truths differ
    truths: list[dict[str, float]]
    level: float
    replicates: int
    genomes: Genomes | None = None
    likelihood_ratio: list[float] | None = None
    singleton_tail: list[float] | None = None

    @property
    def tests(self) -> dict[str, list[float]]:
        """The power under each truth: of each test, or with each length of genome."""
        if self.genomes:
            return {f"{x:g} Mb": y for x, y in zip(self.genomes.megabases, self.genomes.powers)}
        found = {"likelihood ratio": self.likelihood_ratio, "singleton-tail": self.singleton_tail}
        return {name: powers for name, powers in found.items() if powers is not None}

    @property
    def study(self) -> str:
        """The data that are planned, in words."""
        if found := self.genomes:
            rates = f"pi = {found.diversity:g} and rho = {found.recombination:g}"
            return f"{self.sample_size // 2:,} unphased diploids with {rates}"
        loci = "one locus" if self.loci == 1 else f"{self.loci:,} loci"
        return f"{self.sample_size:,} genomes and {self.sites:,.0f} variable sites on {loci}"

    def doubts(self) -> list[str]:
        noise = 100 / self.replicates**0.5
        rough = f"With {self.replicates} replicates, a chance can be off by {noise:.0f} points."
        return [rough] if self.replicates < 400 else []

    def figures(self) -> dict[str, Figure]:
        caption = (
            f"The chance of rejecting the null, over {self.replicates:,} simulated studies, with "
            "95% limits for the simulation's own noise."
        )
        return {"power": Figure("Power", caption, partial(_power, self))}

    def caption(self) -> str:
        return (
            f"Power at the {100 * self.level:g}% level under {printable(self.model)}: {self.study}"
        )

    def columns(self) -> Columns:
        truths = {name: [truth[name] for truth in self.truths] for name in self.truths[0]}
        return truths | {re.sub("[ -]", "_", name): x for name, x in self.tests.items()}

    def __str__(self) -> str:
        table = aligned([[*self.columns()], *zip(*self.columns().values())])
        return f"{self.caption()}\n\n{self._hypotheses}\n\n{table}"


def _power(power: Power, axes: "Axes") -> None:
    x = np.array([truth[power.varied] if power.varied else 0 for truth in power.truths])
    only = ", ".join([power.model, *(f"{k} {x:g}" for k, x in power.truths[0].items())])
    order, key = np.argsort(x), dict[str, Any]()
    for i, (name, shares) in enumerate(power.tests.items()):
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
