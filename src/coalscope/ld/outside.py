"""A fit together with a spectrum from elsewhere, whose noise has to be simulated."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from coalscope.arrays import FloatArray
from coalscope.demography import Graph, Sample
from coalscope.errors import InputError, listing
from coalscope.inference import uncertainty
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Problem, Quadratic, Spread
from coalscope.io.spectra import read_joint_spectrum
from coalscope.ld import joint, simulation, theory
from coalscope.ld.likelihood import MomentsProblem, Predictor
from coalscope.ld.observations import Observations

_REGIONS = 250  # for the weights, and as many again for the intervals


def read(source: Any, populations: list[str]) -> FloatArray:
    """The spectrum, with its axes in the order of the populations."""
    counts, names = read_joint_spectrum(source)
    if counts.ndim != len(populations) or (names and sorted(names) != sorted(populations)):
        cause = f"the spectrum is of {listing(names) or f'{counts.ndim} populations'}."
        raise InputError(cause, f"It must be of {listing(populations)}.")
    return counts.transpose([names.index(name) for name in populations]) if names else counts


def spectrum_problem(
    counts: FloatArray,
    predict: Predictor,
    values: Values,
    sites_per_morgan: float | None,
    seed: int,
) -> MomentsProblem:
    """The spectrum's likelihood, with a covariance from regions simulated at `values`."""
    graph: Graph = predict.model.graph(values)
    samples: Sequence[Sample] = predict.samples
    demes = theory.most_demes(theory.make_plan(graph, samples))
    sizes = joint.fitting_sizes(np.subtract(counts.shape, 1).tolist(), demes)
    cells = joint.folded_cells(joint.project(counts, sizes), len(sizes))
    simulated = simulation.spectra(
        graph, samples, np.subtract(counts.shape, 1), sizes, sites_per_morgan, 2 * _REGIONS, seed
    )
    regions = joint.folded_cells(simulated, len(sizes))

    table = predict.selection
    both = table.with_spectrum(
        sizes, cells * (np.reshape(regions, (2, _REGIONS, -1)).any(axis=1).all(axis=0))
    )
    added = slice(len(table.top), None)
    selection = replace(both, top=both.top[added], bottom=both.bottom[added], run=both.run[added])

    def flat(x: FloatArray) -> FloatArray:
        return np.hstack(
            [np.zeros((len(x), table.table_size + 1)), x, x.sum(axis=1, keepdims=True)]
        )

    # Regions that chose the weights would understate the noise under those weights.
    noise, fresh = (
        Observations.from_sums(selection, flat(x), "within-bins", "") for x in np.split(regions, 2)
    )
    assert fresh.blocks is not None
    scale, observed = regions.sum() / 2 / cells.sum(), flat(cells[None])[0]
    errors = fresh.blocks.influences(np.ones(_REGIONS)) * np.sqrt(scale)
    data = replace(
        noise,
        means=observed[selection.top] / observed[selection.bottom],
        covariances=[scale * covariance for covariance in noise.covariances],
        blocks=None,
        bootstrap_sets=errors * np.sqrt(_REGIONS - 1),
    )
    return MomentsProblem(predict.selecting(selection), data)


class Together(Problem):
    """The sum of two likelihoods, whose data may or may not come from the same genomes."""

    def __init__(self, *parts: MomentsProblem) -> None:
        self.parts = parts

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("simulation", "fisher")

    def log_likelihood(self, values: Values) -> float:
        return sum(part.log_likelihood(values) for part in self.parts)

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        columns = zip(*(part.quadratic(space, point) for part in self.parts))
        return Quadratic._make(np.sum(column, axis=0) for column in columns)

    def debiased(self, space: Space, point: FloatArray) -> "Together":
        return Together(*(part.debiased(space, point) or part for part in self.parts))

    def spread(self, method: str, space: Space, point: FloatArray) -> Spread:
        """Their correlation is unknown, so the two standard errors add, as they would at worst."""
        total, covariances = self.quadratic(space, point).information, []
        for part in self.parts:
            own = part.quadratic(space, point).information
            spread = part.spread(part.interval_methods[0], space, point)
            covariances.append(uncertainty.sandwich(total, own @ spread.covariance @ own))
        errors = np.sqrt(np.maximum([np.diag(x) for x in covariances], 0))
        widen = errors.sum(axis=0) / (np.linalg.norm(errors, axis=0) + 1e-300)
        return Spread(np.sum(covariances, axis=0) * np.outer(widen, widen))
