"""`ld fit`: a Demes model from two-locus statistics."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np

from coalscope import plotting, provenance, storage
from coalscope.arrays import FloatArray
from coalscope.errors import InputError
from coalscope.inference import results
from coalscope.inference.engine import FitOptions, Settings, conclude
from coalscope.ld import basis, observations, theory
from coalscope.ld.likelihood import MomentsProblem, Predictor
from coalscope.ld.models import Model, ModelSource
from coalscope.ld.summaries import Stats
from coalscope.storage import FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(results.Result, frozen=True, kw_only=True):
    method: ClassVar[str] = "ld"

    populations: list[str]
    normalised_by: str

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """The decay of D² in each population."""
        return plotting.data_and_fit(
            axes,
            self.series,
            xlabel="distance between sites (Morgans)",
            ylabel="D² / π₂",
            xscale="log",
            yscale="log",
        )


def fit(
    stats: Stats | FilePath | Mapping[str, Any],
    *,
    model: ModelSource,
    parameters: FilePath | Mapping[str, Any] | None = None,
    statistics: Sequence[str] | None = None,
    normalise_by: str | None = None,
    **options: Unpack[FitOptions],
) -> Result:
    """Fit a Demes model to the output of `stats`, or to means and covariances from moments.

    `parameters` says which of the model's numbers to fit; the model holds their starting values.
    Each population is sampled from the deme of the same name, at that deme's end.
    """
    settings = Settings(**options)
    if parameters is None:
        raise InputError("a Demes model needs --parameters, the file that says what to fit.")
    data = _observations(stats, statistics, normalise_by)
    template, selection = Model(model, parameters), data.selection
    space = settings.apply(template.space)
    theory.make_plan(
        template.graph(template.space.values(template.space.start)), selection.populations
    )
    problem = MomentsProblem(Predictor(template, data), data)
    optimum = settings.optimise(problem, space)
    chosen = {"statistics": statistics, "normalise_by": normalise_by, **options}
    return Result(
        model=template.name,
        **conclude(problem, space, optimum, settings),
        data=data.description,
        data_hash=provenance.data_hash(data.means, *data.covariances),
        series=_series(data, problem.predict(space.values(optimum.point))),
        populations=selection.populations,
        normalised_by=selection.populations[selection.normaliser],
        provenance=provenance.record("ld.fit", [stats, model, parameters], chosen, settings.seed),
    )


def _observations(
    source: Any, statistics: Sequence[str] | None, normalise_by: str | None
) -> observations.Observations:
    wanted = statistics.split(",") if isinstance(statistics, str) else statistics
    if not isinstance(source, Stats | Mapping) and storage.kind_of(source):
        source = Stats.load(source)
    if isinstance(source, Stats):
        return observations.from_blocks(source, wanted, normalise_by)
    return observations.from_means(source, wanted, normalise_by)


def _series(data: observations.Observations, predicted: FloatArray) -> list[results.Series]:
    selection, series = data.selection, []
    errors = np.sqrt(np.concatenate([np.diag(c) for c in data.covariances]))
    middles = (selection.edges[1:] + selection.edges[:-1]) / 2
    names = basis.names(len(selection.populations))[0]
    for i, population in enumerate(selection.populations):
        if (entries := selection.statistic == names.index(f"DD_{i}_{i}")).any():
            found = results.Series(
                label=population,
                x=middles[selection.bin[entries]].tolist(),
                observed=data.means[entries].tolist(),
                error=errors[entries].tolist(),
                fitted=predicted[entries].tolist(),
            )
            series.append(found)
    return series
