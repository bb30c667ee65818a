"""The result of an ld fit."""

import math
from typing import Any, ClassVar, Self

import msgspec
import numpy as np

from coalscope.core.documents import write_model
from coalscope.core.storage import FilePath
from coalscope.core.text import aligned, joined, number, printable
from coalscope.demography import graphs, models
from coalscope.demography.features import features
from coalscope.demography.timeline import Graph, Plan, Sample, steps
from coalscope.inference import results
from coalscope.inference.results import Estimate, Series
from coalscope.ld import history_plots, plots
from coalscope.ld.models import basis
from coalscope.plotting.figures import Figure

_ENOUGH_BLOCKS = 30  # the fewest at which coverage has been measured
RECENT, SELFING = "recent inbreeding", "selfing"


class Entries(msgspec.Struct, frozen=True, kw_only=True):
    """Every two-locus statistic and heterozygosity that was fitted."""

    bins: list[float]  # edges, in Morgans
    cells: list[int]  # each entry's place in the flattened table [statistic, bin]
    observed: list[float]
    error: list[float]
    fitted: list[float]

    def series(self, statistic: int, label: str) -> Series:
        """One statistic, by its index among all; empty if it was not fitted."""
        bins, count = self.bins, len(self.bins) - 1
        own = {i: x % count for i, x in enumerate(self.cells) if x // count == statistic}
        return Series(
            label=label,
            x=[(bins[b] + bins[b + 1]) / 2 for b in own.values()],
            observed=[self.observed[i] for i in own],
            error=[self.error[i] for i in own],
            fitted=[self.fitted[i] for i in own],
        )

    def decay_curves(self, populations: list[str]) -> list[Series]:
        """D² in each population."""
        names = basis.names(len(populations))[0]
        found = (self.series(names.index(f"DD_{i}_{i}"), x) for i, x in enumerate(populations))
        return [series for series in found if series.x]


class Design(msgspec.Struct, frozen=True, kw_only=True):
    """What a methods paragraph needs. Imported summaries do not tell what is None."""

    between_bins: bool  # whether the weights held the covariance between bins
    remarks: list[str]
    samples: list[int] | None = None
    phased: bool | None = None
    rate: float | None = None  # per base, where it stood in for a map


class Cause(msgspec.Struct, frozen=True, kw_only=True):
    """The estimates under one cause of the samples' inbreeding."""

    name: str  # RECENT or SELFING
    parameters: dict[str, Estimate]
    selfing: dict[str, Estimate] = msgspec.field(default_factory=dict)  # the rate, by population
    fit_p_value: float | None = None

    def rows(self) -> dict[str, Estimate]:
        """The parameters that were fitted, and then the rates of selfing."""
        free = {name: x for name, x in self.parameters.items() if not x.fixed}
        return free | {f"selfing rate of {name}": x for name, x in self.selfing.items()}


def limit_of(found: Estimate) -> tuple[str, float] | None:
    """The one end of its interval that is known, where selfing may be complete."""
    if found.identified or found.lower is None or found.upper is None:
        return None
    return ("at least", found.lower) if found.lower else ("at most", found.upper)


def by_cause(causes: list[Cause]) -> list[str]:
    """A section for the terminal, if there is more than one cause."""
    if len(causes) < 2:
        return []
    header = "parameter", *(f"under {x.name}" for x in causes), "unit"
    rows = [
        (name, *(_cell(x.rows().get(name)) for x in causes), found.unit)
        for name, found in causes[-1].rows().items()
    ]
    return [f"By the cause of inbreeding, with 95% intervals:\n{aligned([header, *rows])}"]


def _cell(found: Estimate | None) -> str:
    if found is None:
        return "0"
    if limit := limit_of(found):
        return f"{limit[0]} {number(limit[1])}"
    return number(found.estimate) + f" ({found.interval})" * (found.lower is not None)


class Result(results.Result, frozen=True, kw_only=True):
    """A fitted demographic model.

    Attributes:
        parameters: Each parameter's estimate and 95% interval, in diploids and generations.
        nuisance: The same for the uneven map, gene conversion and errors in the calls.
        fit_p_value: The chance of so poor a fit, were the model right.
        populations: The populations, in the order in which the statistics number them.
        inbreeding: The F that was allowed for in each population.
        causes: For inbred samples, the estimates under recent inbreeding and under selfing.
        demes: The fitted model as a Demes dictionary. `graph` and `save_model` give other forms.
        entries: The observed and the fitted value of every statistic, with its standard error.

    Examples:
        >>> result = ld.Result.load("ld.json")
        >>> split = result.parameters["T"]
        >>> split.lower < split.estimate < split.upper
        True
        >>> result.save_model("fitted.yaml")
    """

    method: ClassVar[str] = "ld"

    populations: list[str]
    normalised_by: str
    inbreeding: list[float]  # what was allowed for
    demes: dict[str, Any]  # the fitted model
    entries: Entries
    design: Design
    causes: list[Cause] = msgspec.field(default_factory=list)  # of inbreeding, if they matter

    @property
    def _heading(self) -> str:
        """With the populations' numbers, which are in the names of parameters such as N0."""
        numbered = ", ".join(f"{i} {printable(x)}" for i, x in enumerate(self.populations))
        return super()._heading + f"\npopulations: {numbered}" * (len(self.populations) > 1)

    def __str__(self) -> str:
        return "\n\n".join([super().__str__(), *by_cause(self.causes)])

    def doubts(self) -> list[str]:
        return super().doubts() + _few_blocks(self) + _misses(self)

    def graph(self) -> Graph:
        """The fitted model, as a `demes.Graph`."""
        return graphs.read_graph(self.demes)

    def holds(self, other: Self) -> bool:
        """Whether this model has every branch, flow of genes and change of size of the other."""
        can_flow = any(self.parameters[name].estimate == 0 for name in self.free)
        return features(other._plan(), with_idle=False) <= features(self._plan(), can_flow)

    def _samples(self, graph: Graph) -> list[Sample]:
        sampled = self.provenance.options.get("sampled") or {}
        return models.samples_of(graph, self.populations, sampled)

    def _plan(self) -> Plan:
        return steps(graph := self.graph(), self._samples(graph))

    def save_model(self, path: FilePath) -> None:
        """Write the fitted model as Demes YAML."""
        write_model(self.graph().asdict_simplified(), path)

    def figures(self) -> dict[str, Figure]:
        if statistics := self.statistics():
            found = plots.of_fit(statistics, self.populations, self.normalised_by)
        else:
            found = plots.of_spectrum(self.series)
        found |= history_plots.figures(self, self.graph(), self.deme_labels(), self.populations)
        return found | plots.correlations(self)

    def statistics(self) -> dict[str, Series]:
        """The data and the fit for each statistic, by its name."""
        names = basis.all_names(len(self.populations))
        present = sorted({cell // (len(self.entries.bins) - 1) for cell in self.entries.cells})
        return {names[i]: self.entries.series(i, names[i]) for i in present}

    def deme_labels(self) -> dict[str, str]:
        """For each deme, the population that it is named after, or else its own name."""
        samples = self._samples(graph := self.graph())
        named = {x: name for x, name in zip(samples, self.populations) if isinstance(x, str)}
        return {deme.name: named.get(deme.name, deme.name) for deme in graph.demes}


def _few_blocks(result: Result) -> list[str]:
    if not 0 < (blocks := len(result.curvature.scores or ())) < _ENOUGH_BLOCKS:
        return []
    return [f"The noise was measured from only {blocks} parts of the data, so intervals are rough."]


def _misses(result: Result) -> list[str]:
    statistics = result.statistics()
    worst = {name: np.abs(x.residuals()).max() for name, x in statistics.items()}
    count = sum(len(x.x) for x in statistics.values())
    # Well past the largest that normal noise would give, since these errors have longer tails.
    limit = 1.5 * math.sqrt(2 * math.log(200 * max(count, 1)))
    if not (missed := sorted((x for x in worst if worst[x] > limit), key=lambda x: -worst[x])):
        return []
    named = [basis.in_words(name, result.populations) for name in missed[:3]]
    names = joined([*named, *[f"{len(missed) - 3} more"] * (len(missed) > 3)])
    return [
        f"The fit misses {names} by up to {worst[missed[0]]:.0f} standard errors: see the "
        "residuals. The model may lack something."
    ]
