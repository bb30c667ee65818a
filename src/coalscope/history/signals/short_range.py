"""The statistics of `ld`: close pairs of sites, the spectrum and heterozygosity, from one set of
blocks, and with `ld`'s own model of an uneven map, gene conversion and errors.
"""

import dataclasses
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from coalscope import ld
from coalscope.core.arrays import FloatArray
from coalscope.history.inbreeding import Inbreeding
from coalscope.history.long_range import theory
from coalscope.history.signal import EDGES, Nuisance, Prediction, Signal
from coalscope.history.signals import spectrum
from coalscope.history.wrong_calls import WrongCalls
from coalscope.inference.parameters import Parameter, Values
from coalscope.ld.fitting import corrections
from coalscope.ld.fitting.nuisance import Nuisance as Priors
from coalscope.ld.fitting.observations import Selection, Solved, usable_cells
from coalscope.ld.fitting.request import Request
from coalscope.ld.models import basis, joint_spectrum
from coalscope.sfs.models import steps

NAME = "short-range LD"
_STEP = 1e-5  # of the differences that give slopes


def signal(
    stats: ld.Stats,
    mutations: float | None,
    farthest: float | None,
    calls: str = "auto",
    wrong: WrongCalls | None = None,
    inbred: Inbreeding | None = None,
) -> Signal:
    """Of one population. With `farthest`, in Morgans, long-range LD takes the further bins, and
    states any doubt about inbreeding. The `wrong` calls that were measured centre their priors.
    These stats do not show how the people differ in inbreeding, as `inbred` does.
    """
    doubt, genomes = corrections.spectrum_doubt(stats), stats.spectrum.shape[-1] - 1
    has_spectrum = doubt is None and stats.spectrum.size > 0
    if has_spectrum:
        has_spectrum = len(usable_cells(joint_spectrum.folded_cells(stats.spectrum.sum(0), 1))) > 0
    request = Request(bins_to=farthest, mutations=1.0, calls=calls)
    data = corrections.observe(stats, request, [genomes] * has_spectrum)
    selection, priors = data.selection, data.selection.nuisance
    assert priors is not None and data.blocks is not None
    if wrong and wrong.rate:
        priors = _knowing(priors, wrong, stats)
    entries, blocks = len(data.means), len(data.blocks)
    # `ld` shrinks the correlations by this factor, which would hide noise that the bins share.
    covariance = data.covariances[0] * (blocks + entries) / blocks
    (f,) = data.inbreeding
    inbred = inbred if inbred and f else Inbreeding(f)
    model = _Model(selection, priors.parameters, covariance, inbred.lasting)
    total = model.total
    bins = selection.top[:total] % (len(selection.edges) - 1)
    is_dd = selection.top[:total] < len(selection.edges) - 1
    x = np.full(entries, np.nan)
    x[:total][is_dd] = 50 * (selection.edges[bins] + selection.edges[bins + 1])[is_dd]
    nuisance = [
        Nuisance(p.name, p.to_coordinate(p.start), sd, *p.coordinate_bounds, p.to_value)
        for p, sd in zip(priors.parameters, priors.deviations)
    ]
    known = 1 + priors.starts["false sites"]
    return Signal(
        name=NAME,
        data=f"{stats.pairs.sum():,} close pairs of {stats.sites.sum():,} sites"
        + f", and their spectrum, projected to {genomes} genomes" * has_spectrum,
        observed=model.logged(data.means),
        predict=model.given(data.means).predict,
        x=x,
        labels=("distance (cM)", "D² over π₂"),
        nuisance=[spectrum.scale(mutations), *nuisance],
        doubts=stats.warnings
        + stats.length_doubts * bool(mutations)
        + inbred.doubts() * (farthest is None),
        shifts=inbred.shifts,
        parts={NAME: slice(total), spectrum.NAME: slice(total, None)} if has_spectrum else {},
        judge=lambda values: priors.doubts(model.values(values)),
        ld_lost=lambda values: 1 - (known / (1 + model.values(values)["false sites"])) ** 2,
    )


def _knowing(priors: Priors, wrong: WrongCalls, stats: ld.Stats) -> Priors:
    """`ld` counts errors as false sites wherever the genomes of its spectrum do not vary."""
    has_spectrum = "wrong alleles" in priors.starts
    varying = stats.spectrum[..., 1:-1].sum() / stats.sites.sum() if has_spectrum else 0
    known = {
        "wrong alleles": wrong.rate / 2,
        "false sites": max(1 - varying, 0) * wrong.share / (1 - wrong.share),
    }
    parameters, deviations = [], []
    for p, deviation in zip(priors.parameters, priors.deviations):
        parameters.append(dataclasses.replace(p, start=min(known.get(p.name, p.start), p.upper)))
        if p.name == "wrong alleles":
            q = known[p.name]
            deviation = p.to_coordinate(q * (1 + wrong.error)) - p.to_coordinate(q)
        deviations.append(deviation)
    return dataclasses.replace(priors, parameters=tuple(parameters), deviations=tuple(deviations))


@dataclasses.dataclass(frozen=True, eq=False)
class _Model:
    selection: Selection
    parameters: Sequence[Parameter]
    covariance: FloatArray
    inbreeding: float  # from selfing

    @cached_property
    def total(self) -> int:
        """The entry that is absolute heterozygosity. The pairs come before it."""
        return int(np.flatnonzero(self.selection.bottom == self.selection.table_size)[0])

    def logged(self, entries: FloatArray) -> FloatArray:
        """With heterozygosity as its logarithm, to which that of the mutations then adds."""
        found = entries.copy()
        found[..., self.total] = np.log(found[..., self.total])
        return found

    def given(self, means: FloatArray) -> "_Model":
        slopes = np.where(np.arange(len(means)) == self.total, 1 / means[self.total], 1)
        return dataclasses.replace(self, covariance=self.covariance * np.outer(slopes, slopes))

    def values(self, coordinates: FloatArray) -> Values:
        return {p.name: p.to_value(x) for p, x in zip(self.parameters, coordinates[1:])}

    def predict(self, sizes: FloatArray, coordinates: FloatArray) -> Prediction:
        # The statistics are smooth in log(r + 1 / depth), for old genealogies of that depth.
        reached = np.cumsum(np.diff(EDGES) / (2 * sizes[:-1]))
        depth = max(4 * EDGES[min(int(reached.searchsorted(2.0)) + 1, len(reached))], 1000)
        offset = 2.0 ** -round(np.log2(depth * (1 - self.inbreeding)))
        curves, r = self.selection.curves_at(offset)
        parting = theory.under_selfing(theory.recombination_fraction(r), self.inbreeding)
        table, by_table = theory.two_locus(sizes, parting)
        tables = table + _STEP * np.concatenate([[0 * table], np.moveaxis(by_table, -1, 0)])
        cells: FloatArray = np.zeros((len(tables), 0))
        if genomes := sum(self.selection.spectrum_sizes):
            lengths, slopes = steps.spectrum(genomes, EDGES, sizes)
            stepped = lengths + _STEP * np.vstack([0 * lengths, slopes.T])
            cells = joint_spectrum.folded_cells(np.pad(stepped, [(0, 0), (1, 1)]), 1)

        def entries(rows: slice | int, at: FloatArray) -> FloatArray:
            solved = Solved(curves._replace(table=tables[rows]), cells[rows])
            found = self.logged(self.selection.expected(solved, self.values(at)))
            found[..., self.total] += at[0]
            return found

        centre, *by_size = entries(slice(None), coordinates)
        by_nuisance = [entries(0, coordinates + x) for x in _STEP * np.eye(len(coordinates))]
        history, others = ((np.array(x) - centre).T / _STEP for x in (by_size, by_nuisance))
        return Prediction(centre, history, others, self.covariance)


def one_population(stats: ld.Stats, name: str) -> ld.Stats:
    """The stats as if they had been summed for this population alone."""
    a, count = stats.populations.index(name), len(stats.samples)
    own = [(kind, set(where) == {a}) for kind, where in basis.statistics(count)]
    two_locus, h = ([x for kind, x in own if (kind == "H") == is_h] for is_h in (False, True))
    others = tuple(1 + b for b in range(count) if b != a)
    # Its H still lacks the sites at which any of the other populations has no calls.
    lost = [
        sums[:, h].sum(axis=0) * (1 / stats.shared_bases(is_between) - 1)
        for is_between, sums in ((False, stats.heterozygosity), (True, stats.between_people))
    ]
    return replace(
        stats,
        samples={name: stats.samples[name]},
        haploid=[stats.haploid[a]],
        matches=stats.matches[[a]],
        spacing=stats.spacing[:, [a]],
        sums=stats.sums[..., two_locus],
        heterozygosity=stats.heterozygosity[:, h],
        between_people=stats.between_people[:, h],
        within_people=stats.within_people[:, [a]],
        unshared=np.array(lost),
        spectrum=stats.spectrum.sum(axis=others) if stats.spectrum.size else stats.spectrum,
    )
