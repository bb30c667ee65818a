"""A spectrum from elsewhere, whose noise has to be simulated."""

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
from coalscope.ld.fitting.blocks import Blocks
from coalscope.ld.fitting.likelihood import MomentsProblem, Predictor
from coalscope.ld.fitting.observations import Observations, Selection
from coalscope.ld.models import joint_spectrum

REGIONS = 250  # simulated for the weights, and by default as many again for the intervals


def read(source: Any, populations: list[str]) -> FloatArray:
    """The spectrum, with its axes in the order of the populations."""
    counts, names = read_joint_spectrum(source)
    if counts.ndim != len(populations) or (names and sorted(names) != sorted(populations)):
        cause = f"the spectrum is of {listing(names) or f'{counts.ndim} populations'}."
        raise InputError(cause, f"It must be of {listing(populations)}.")
    return counts.transpose([names.index(name) for name in populations]) if names else counts


class Spectrum(MomentsProblem):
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
    predict, density = two_locus.predict, _sites_per_morgan(stats) if stats else None
    data = simulated(predict, counts, values, settings, density=density)
    shared, sizes = None, data.selection.spectrum_sizes
    if stats and stats.spectrum.size and np.greater(stats.spectrum.shape[1:], sizes).all():
        stats = stats.without_inversions()
        own = corrections.pooled(stats, joint_spectrum.cells(stats.spectrum, sizes))
        shared = _by_unit(data.selection, own).errors()
    return sums.add(two_locus, Spectrum(replace(predict, selection=data.selection), data, shared))


def simulated(
    predict: Predictor,
    counts: FloatArray,
    values: Values,
    settings: Settings,
    *,
    density: float | None = None,
    mutations: float | None = None,
) -> Observations:
    """The spectrum's shares, and with `mutations` its sites for each, with their noise."""
    genomes, samples = [n - 1 for n in counts.shape], predict.samples
    graph, count = graphs.resolve(predict.model.document(values)), REGIONS + settings.replicates
    sizes = joint_spectrum.fitting_sizes(genomes, predict.model.plan(values, samples))
    drawn = np.minimum(genomes, 4 * np.array(sizes))  # more would hardly change the projection
    with settings.workers():
        spectra = simulation.spectra(graph, samples, drawn, density, count, settings.seed)
    cells, regions = joint_spectrum.cells(counts, sizes), joint_spectrum.cells(spectra, sizes)
    selection = entries(predict.selection, sizes, cells * regions[:REGIONS].any(axis=0), mutations)
    # Regions that chose the weights would understate the noise under those weights.
    first, fresh = np.split(regions, [REGIONS])
    each = (mutations or 0) * regions.sum() / count / cells.sum()
    covariance = _by_unit(selection, first, each).covariance(np.ones(REGIONS), slice(None))
    errors = _by_unit(selection, fresh, each).errors() * np.sqrt(fresh.sum() / cells.sum())
    return replace(
        unlinked(selection, cells, mutations),
        covariances=[covariance * first.sum() / cells.sum()],
        bootstrap_sets=errors * np.sqrt(len(errors) - 1),
    )


def unlinked(selection: Selection, cells: FloatArray, mutations: float | None) -> Observations:
    """With the noise that independent sites would have."""
    whole = _by_unit(selection, cells[None], mutations or 0)
    means = whole.means(np.ones(1))
    return Observations(
        selection=selection,
        description="a spectrum",
        means=means,
        groups=selection.groups(),
        covariances=[np.diag(means / whole.denominators[0])],
    )


def _by_unit(selection: Selection, cells: FloatArray, mutations: float = 0) -> Blocks:
    """From cells [unit, cell], and the mutations expected in each unit."""
    table = np.zeros((len(cells), selection.table_size))
    flat = np.c_[table, np.full(len(cells), mutations), cells, cells.sum(axis=1)]
    return Blocks(flat[:, selection.top], flat[:, selection.bottom])


def entries(
    table: Selection, sizes: list[int], cells: FloatArray, mutations: float | None
) -> Selection:
    """The spectrum's entries, without those of the table."""
    both, added = table.with_spectrum(sizes, cells), slice(len(table.top), None)
    if mutations:
        both = both.adding([both.bottom[-1]], both.table_size, both.run[-1])
    kept = {name: getattr(both, name)[added] for name in ("top", "bottom", "run")}
    return replace(both, **kept, nuisance=None)


def _sites_per_morgan(stats: Stats) -> float:
    """The density of sites around a typical site, from the bins that hold every pair."""
    near = stats.near_bins
    return float(stats.pairs[:, :near].sum() / stats.sites.sum() / np.ptp(stats.bins[: near + 1]))
