"""A fit together with a spectrum from elsewhere, whose noise has to be simulated."""

import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, listing
from coalscope.genome.spectrum_files import read_joint_spectrum
from coalscope.inference import uncertainty
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Space, Values
from coalscope.inference.problem import Problem, Quadratic, Spread
from coalscope.ld import simulation
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting import corrections
from coalscope.ld.fitting.likelihood import MomentsProblem
from coalscope.ld.fitting.observations import Blocks, Observations, Selection
from coalscope.ld.models import joint_spectrum, theory

REGIONS = 250  # simulated for the weights, and by default as many again for the intervals
_CORRELATION = 0.5  # of the two parts' errors where no blocks show it; simulations gave 0 to this


def read(source: Any, populations: list[str]) -> FloatArray:
    """The spectrum, with its axes in the order of the populations."""
    counts, names = read_joint_spectrum(source)
    if counts.ndim != len(populations) or (names and sorted(names) != sorted(populations)):
        cause = f"the spectrum is of {listing(names) or f'{counts.ndim} populations'}."
        raise InputError(cause, f"It must be of {listing(populations)}.")
    return counts.transpose([names.index(name) for name in populations]) if names else counts


@dataclass(frozen=True)
class Together(Problem):
    """The sum of two likelihoods, whose data are taken to come from the same parts of the genome.

    `shared` is what each of the two-locus blocks adds to the error of a spectrum of its own.
    """

    two_locus: MomentsProblem
    spectrum: MomentsProblem
    shared: FloatArray | None

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("simulation", "fisher")

    def log_likelihood(self, values: Values) -> float:
        return self.two_locus.log_likelihood(values) + self.spectrum.log_likelihood(values)

    def quadratic(self, space: Space, point: FloatArray) -> Quadratic:
        parts = self.two_locus.quadratic(space, point), self.spectrum.quadratic(space, point)
        return Quadratic._make(map(operator.add, *parts))

    def debiased(self, space: Space, point: FloatArray) -> "Together | None":
        corrected = self.two_locus.debiased(space, point)
        return replace(self, two_locus=corrected) if corrected else None

    def spread(self, method: str, space: Space, point: FloatArray) -> Spread:
        total, covariances, freedom = self.quadratic(space, point).information, [], np.inf
        for part in (self.two_locus, self.spectrum):
            own = part.quadratic(space, point).information
            spread = part.spread(part.interval_methods[0], space, point)
            covariances.append(uncertainty.sandwich(total, own @ spread.covariance @ own))
            freedom = min(freedom, spread.degrees_of_freedom)
        a, b = np.maximum([np.diag(x) for x in covariances], 1e-150)
        widen = np.sqrt(1 + 2 * self._correlations(space, point, total) * np.sqrt(a * b) / (a + b))
        return Spread(np.sum(covariances, axis=0) * np.outer(widen, widen), freedom)

    def _correlations(self, space: Space, point: FloatArray, total: FloatArray) -> FloatArray:
        """Between the errors that the two parts give each parameter."""
        if self.shared is None:
            return np.full(len(point), _CORRELATION)
        scores = (
            self.two_locus.unit_scores(space, point),
            self.spectrum.scores(self.shared, space, point),
        )
        a, b = np.array(scores) @ uncertainty.invert(total)
        lengths = np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0)
        # A spectrum from other parts of the genome would have none, so less is never assumed.
        return np.maximum((a * b).sum(axis=0) / (lengths + 1e-300), 0)


def together(
    two_locus: MomentsProblem,
    counts: FloatArray,
    stats: Stats | None,
    values: Values,
    settings: Settings,
) -> Together:
    """Adds the spectrum's likelihood, with a covariance from regions simulated at `values`."""
    predict, genomes = two_locus.predict, [n - 1 for n in counts.shape]
    graph, samples = predict.model.graph(values), predict.samples
    sizes = joint_spectrum.fitting_sizes(genomes, theory.make_plan(graph, samples))
    density, count = _sites_per_morgan(stats) if stats else None, REGIONS + settings.replicates
    drawn = np.minimum(genomes, 4 * np.array(sizes))  # more would hardly change the projection
    with settings.workers():
        simulated = simulation.spectra(graph, samples, drawn, density, count, settings.seed)
    cells, regions = joint_spectrum.cells(counts, sizes), joint_spectrum.cells(simulated, sizes)
    selection = _alone(predict.selection, sizes, cells * regions[:REGIONS].any(axis=0))

    def by_unit(units: FloatArray) -> Blocks:
        sums = np.c_[np.zeros((len(units), selection.table_size + 1)), units, units.sum(axis=1)]
        return Blocks.of(selection, sums, between_bins=False)

    # Regions that chose the weights would understate the noise under those weights.
    first, fresh = np.split(regions, [REGIONS])
    covariance = by_unit(first).covariance(np.ones(REGIONS), slice(None))
    errors = by_unit(fresh).errors() * np.sqrt(fresh.sum() / cells.sum())
    data = Observations(
        selection=selection,
        description="a spectrum",
        means=by_unit(cells[None]).means(np.ones(1)),
        groups=selection.groups(),
        covariances=[covariance * first.sum() / cells.sum()],
        bootstrap_sets=errors * np.sqrt(len(errors) - 1),
    )
    shared = None
    if stats and stats.spectrum.size and np.greater(stats.spectrum.shape[1:], sizes).all():
        shared = by_unit(
            corrections.pooled(stats, joint_spectrum.cells(stats.spectrum, sizes))
        ).errors()
    return Together(two_locus, MomentsProblem(predict.selecting(selection), data), shared)


def _alone(table: Selection, sizes: list[int], cells: FloatArray) -> Selection:
    """The spectrum's entries, without those of the table."""
    both, added = table.with_spectrum(sizes, cells), slice(len(table.top), None)
    return replace(both, top=both.top[added], bottom=both.bottom[added], run=both.run[added])


def _sites_per_morgan(stats: Stats) -> float:
    """The density of sites around a typical site."""
    return float(stats.pairs.sum() / stats.sites.sum() / (stats.bins[-1] - stats.bins[0]))
