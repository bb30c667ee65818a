"""What a study observes, and how to simulate one like it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import check_range
from coalscope.genome.spectrum import Spectrum
from coalscope.inference.parameters import Values
from coalscope.sfs.data.site_counts import MOST_LOCI
from coalscope.sfs.fitting.blocks import Blocks, Extent, Purpose
from coalscope.sfs.fitting.classes import Classes
from coalscope.sfs.fitting.pair_mark import PairMark
from coalscope.sfs.models.catalogue import MISORIENTATION, Family
from coalscope.sfs.models.coalescents import Tractable
from coalscope.sfs.models.observation import PLAIN, Observation
from coalscope.sfs.simulation import genealogies, shared_events
from coalscope.sfs.simulation import simulate as simulation

MOST_SIMULATED_LOCI = 50
_MOST_DRAWN = 2000


class Drawn(NamedTuple):
    """Simulated data sets, each with about the observed number of sites."""

    counts: FloatArray  # [replicate, locus seen, group]
    excess: FloatArray  # the log of the sites that each would have had, over their expectation


@dataclass(frozen=True, eq=False)
class Design:
    """A number of sites: on unlinked loci that have one genealogy each, or in a genome's blocks."""

    classes: Classes
    sites: int
    loci: int  # as many equal ones as would give the same noise, if they are too many to simulate
    weights: FloatArray  # the simulated loci's mutation rates, in any unit
    by_locus: bool  # whether each locus's own spectrum is seen
    unequal_loci: int | None = None  # how many there really are, where `loci` stands for them
    blocks: Blocks | None = None  # whose measured noise replaces that of simulated loci
    mark: PairMark | None = None  # with blocks, a last column of the data, after the groups

    @classmethod
    def equal(cls, classes: Classes, sites: float, loci: int, *, by_locus: bool) -> Self:
        check_range("loci", loci, 1, 1e9)
        check_range("sites", sites, 1, 1e15)
        weights = np.ones(min(loci, MOST_SIMULATED_LOCI))
        return cls(classes, max(round(sites), 1), loci, weights, by_locus and len(weights) == loci)

    @classmethod
    def of(
        cls, spectrum: Spectrum, classes: Classes, loci: int | None, extent: Extent | None = None
    ) -> Self:
        """With the number of `loci` given; or else with the spectrum's own blocks or loci."""
        if loci is not None:
            return cls.equal(classes, spectrum.sites, loci, by_locus=False)
        design, rows = cls._of_loci(spectrum, classes), spectrum.by_block
        are_many = (design.unequal_loci or design.loci) > MOST_SIMULATED_LOCI
        if rows is None and are_many:
            rows, extent = spectrum.by_locus, None
        # A few short loci show their noise less well than the model does.
        if rows is None or not (are_many or np.count_nonzero(rows.any(axis=1)) >= 2 * design.loci):
            return design
        extent = extent or Extent(np.ones(len(rows)), len(rows) / design.loci)
        blocks = Blocks.of(rows, classes, extent)
        return replace(design, blocks=blocks, by_locus=False) if blocks else design

    @classmethod
    def _of_loci(cls, spectrum: Spectrum, classes: Classes) -> Self:
        if spectrum.by_locus is None:
            return cls.equal(classes, spectrum.sites, 1, by_locus=False)
        sites = classes.add_up(spectrum.by_locus).sum(axis=1)
        sites = sites[sites > 0]
        if len(sites) <= MOST_SIMULATED_LOCI:
            return cls(classes, max(round(sites.sum()), 1), len(sites), sites, by_locus=True)
        total, squares, count = sites.sum(), sites @ sites, spectrum.pooled_loci or len(sites)
        if spectrum.pooled_loci:  # the variance among random groups is that sum over the loci
            squares = (squares - total**2 / MOST_LOCI) / (1 - 1 / MOST_LOCI)
        effective = total**2 / max(squares - total, 1)  # by pairs of sites on one locus
        equal = cls.equal(classes, total, int(np.clip(effective, 2, count)), by_locus=False)
        return replace(equal, unequal_loci=count)

    def drawn_for(self, purpose: Purpose) -> Self:
        return replace(self, blocks=self.blocks and replace(self.blocks, purpose=purpose))

    def observed(self, spectrum: Spectrum) -> FloatArray:
        """Counts [locus, group]; one row if the loci are not seen apart."""
        if not self.by_locus or spectrum.by_locus is None:
            return self.classes.add_up(spectrum.counts[None])
        counts = self.classes.add_up(spectrum.by_locus)
        return counts[counts.any(axis=1)]

    def lengths(
        self, model: Tractable, count: int, rng: np.random.Generator, how: Observation = PLAIN
    ) -> FloatArray:
        """Mutation rate times branch length [replicate, locus seen, cell]."""
        cells, simulated = self.classes.cells[0], len(self.weights)
        if self.loci > simulated:
            lengths = self._of_independent_loci(model, count, rng, how)
            if model.shares_events:
                n = self.classes.sample_size
                histories = shared_events.draw(model, count, rng)
                ratios = shared_events.spectrum_ratios(model, histories, n, count, rng)
                lengths *= self._in_cells(ratios) / np.bincount(cells)
            return lengths[:, None]
        lengths = genealogies.unlinked(model, cells, count, simulated, rng, how)
        if self.by_locus:
            return lengths * self.weights[:, None]
        return (self.weights @ lengths)[:, None]

    def _of_independent_loci(
        self, model: Tractable, count: int, rng: np.random.Generator, how: Observation
    ) -> FloatArray:
        """Means of draws from one pool of genealogies; past so many, with their noise shrunk."""
        cells, drawn = self.classes.cells[0], min(self.loci, _MOST_DRAWN)
        pool = genealogies.unlinked(model, cells, 10 * drawn + 3000, 1, rng, how)[:, 0]
        weights = np.full(drawn, 1 / drawn)
        draws = (pool.take(rng.integers(len(pool), size=drawn), axis=0) for _ in range(count))
        means = np.array([weights @ lengths for lengths in draws])
        if drawn == self.loci:
            return means
        centre = np.bincount(cells, how.expected(model, self.classes.sample_size))
        return centre + (means - centre) * np.sqrt(drawn / self.loci)

    def _in_cells(self, lengths: FloatArray) -> FloatArray:
        firsts = np.flatnonzero(np.diff(self.classes.cells[0], prepend=-1))
        return np.add.reduceat(lengths, firsts, axis=-1)

    def seen(self, lengths: FloatArray, misorientation: float) -> FloatArray:
        """From cells to groups. A genealogy can have all its length in masked classes."""
        swapped = simulation.misoriented(lengths, misorientation) if misorientation else lengths
        return self.classes.cells[1].observe(swapped) + 1e-300

    def expected(
        self, family: Family, values: Values, count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Sites [replicate, locus seen, group] expected on simulated genealogies, in any unit."""
        lengths = self.lengths(family.at(values), count, rng, family.observation(values))
        return self.seen(lengths, values.get(MISORIENTATION.name, 0.0))

    def simulate(
        self, family: Family, values: Values, count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Counts of sites on such genealogies."""
        return self.draw(family, values, count, rng).counts

    def draw(self, family: Family, values: Values, count: int, rng: np.random.Generator) -> Drawn:
        if self.blocks:
            return self._of_genome(self.blocks, family, values, count, rng)
        expected = self.expected(family, values, count, rng)
        counts = simulation.scatter_sites(expected, self.sites, rng).astype(float)
        totals = expected.sum(axis=(1, 2))
        sites = np.maximum(self.sites * totals / totals.mean(), 0.5)
        return Drawn(counts, np.log(sites / rng.gamma(self.sites + 0.5, size=count)))

    def _of_genome(
        self, blocks: Blocks, family: Family, values: Values, count: int, rng: np.random.Generator
    ) -> Drawn:
        """The model's mean, with the noise that blocks share and the noise between them."""
        model, n = family.at(values), self.classes.sample_size
        lengths = np.tile(family.observation(values).expected(model, n), (count, 1))
        histories = shared_events.draw(model, count, rng) if model.shares_events else None
        if model.shares_events:
            lengths *= shared_events.spectrum_ratios(model, histories, n, count, rng)
        means = self.seen(self._in_cells(lengths), values.get(MISORIENTATION.name, 0.0))
        totals = means.sum(axis=1, keepdims=True)
        noise = blocks.noise(self.classes, count, rng)
        counts = blocks.around(self.sites * means / totals, noise[:, :-1], self.classes, rng)
        if self.mark:
            histories = histories or shared_events.average(model.without_growth(), [model.growth])
            counts = np.c_[counts, self.mark.simulate(histories, count, rng)]
        return Drawn(counts[:, None], np.log(totals[:, 0] / totals.mean()) + noise[:, -1])

    def describe(self) -> str:
        if self.blocks:
            return f"{len(self.blocks.counts):,} blocks of the genome"
        count = self.unequal_loci or self.loci
        noise = f" (as noisy as {self.loci:,} equal ones)" * (self.loci < 0.9 * count)
        return "one locus" if count == 1 else f"{count:,} unlinked loci{noise}"
