"""A fit together with a spectrum from elsewhere, whose noise has to be simulated."""

from dataclasses import replace
from typing import Any

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import InputError, listing
from coalscope.demography import graphs
from coalscope.genome.spectrum_files import read_joint_spectrum
from coalscope.inference import sums
from coalscope.inference.engine import Settings
from coalscope.inference.parameters import Space, Values
from coalscope.ld import simulation
from coalscope.ld.data.statsfile import Stats
from coalscope.ld.fitting import corrections
from coalscope.ld.fitting.likelihood import MomentsProblem, Predictor
from coalscope.ld.fitting.observations import Blocks, Observations, Selection
from coalscope.ld.models import joint_spectrum

REGIONS = 250  # simulated for the weights, and by default as many again for the intervals


def read(source: Any, populations: list[str]) -> FloatArray:
    """The spectrum, with its axes in the order of the populations."""
    counts, names = read_joint_spectrum(source)
    if counts.ndim != len(populations) or (names and sorted(names) != sorted(populations)):
        cause = f"the spectrum is of {listing(names) or f'{counts.ndim} populations'}."
        raise InputError(cause, f"It must be of {listing(populations)}.")
    return counts.transpose([names.index(name) for name in populations]) if names else counts


class _Spectrum(MomentsProblem):
    """Its noise is simulated. `shared` is what each two-locus block adds to its own spectrum's."""

    def __init__(self, predict: Predictor, data: Observations, shared: FloatArray | None) -> None:
        super().__init__(predict, data)
        self._shared, self.units = shared, None if shared is None else "blocks"

    @property
    def interval_methods(self) -> tuple[str, ...]:
        return ("godambe", "simulation")

    def unit_scores(self, space: Space, point: FloatArray) -> FloatArray | None:
        return None if self._shared is None else self.scores(self._shared, space, point)


def together(
    two_locus: MomentsProblem,
    counts: FloatArray,
    stats: Stats | None,
    values: Values,
    settings: Settings,
) -> sums.Sum:
    """Adds the spectrum's likelihood, with a covariance from regions simulated at `values`."""
    predict, genomes = two_locus.predict, [n - 1 for n in counts.shape]
    graph, samples = graphs.resolve(predict.model.document(values)), predict.samples
    sizes = joint_spectrum.fitting_sizes(genomes, predict.model.plan(values, samples))
    density, count = _sites_per_morgan(stats) if stats else None, REGIONS + settings.replicates
    drawn = np.minimum(genomes, 4 * np.array(sizes))  # more would hardly change the projection
    with settings.workers():
        simulated = simulation.spectra(graph, samples, drawn, density, count, settings.seed)
    cells, regions = joint_spectrum.cells(counts, sizes), joint_spectrum.cells(simulated, sizes)
    selection = _alone(predict.selection, sizes, cells * regions[:REGIONS].any(axis=0))

    def by_unit(units: FloatArray) -> Blocks:
        flat = np.c_[np.zeros((len(units), selection.table_size + 1)), units, units.sum(axis=1)]
        return Blocks(flat[:, selection.top], flat[:, selection.bottom])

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
    spectrum = _Spectrum(replace(predict, selection=selection), data, shared)
    return sums.add(two_locus, spectrum)


def _alone(table: Selection, sizes: list[int], cells: FloatArray) -> Selection:
    """The spectrum's entries, without those of the table."""
    both, added = table.with_spectrum(sizes, cells), slice(len(table.top), None)
    entries = {name: getattr(both, name)[added] for name in ("top", "bottom", "run")}
    return replace(both, **entries, nuisance=None)


def _sites_per_morgan(stats: Stats) -> float:
    """The density of sites around a typical site."""
    return float(stats.pairs.sum() / stats.sites.sum() / (stats.bins[-1] - stats.bins[0]))
