"""The result of an ld fit."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from coalscope import plotting
from coalscope.arrays import FloatArray
from coalscope.demography import Graph
from coalscope.inference import results
from coalscope.io.documents import write_model
from coalscope.ld import basis, templates
from coalscope.ld.observations import Observations
from coalscope.storage import FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(results.Result, frozen=True, kw_only=True):
    method: ClassVar[str] = "ld"

    populations: list[str]
    normalised_by: str
    inbreeding: list[float]  # what was allowed for
    demes: dict[str, Any]  # the fitted model

    def graph(self) -> Graph:
        """The fitted model, as a `demes.Graph`."""
        return templates.read_graph(self.demes)

    def save_model(self, path: FilePath) -> None:
        """Write the fitted model as Demes YAML."""
        write_model(self.graph().asdict_simplified(), path)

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


def decay_curves(data: Observations, predicted: FloatArray) -> list[results.Series]:
    selection, series = data.selection, []
    errors = np.sqrt(np.concatenate([np.diag(c) for c in data.covariances]))
    middles = (selection.edges[1:] + selection.edges[:-1]) / 2
    statistic, bins = np.divmod(selection.top, len(middles))
    names = basis.names(len(selection.populations))[0]
    for i, population in enumerate(selection.populations):
        if (entries := statistic == names.index(f"DD_{i}_{i}")).any():
            found = results.Series(
                label=population,
                x=middles[bins[entries]].tolist(),
                observed=data.means[entries].tolist(),
                error=errors[entries].tolist(),
                fitted=predicted[entries].tolist(),
            )
            series.append(found)
    return series
