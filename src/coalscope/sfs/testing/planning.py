"""The power of the test on pairs of linked sites, in a genome that has not been sequenced yet.

The signal comes from theory. The noise between blocks comes from one simulated genome, and that
between populations from their histories of large families, which all chromosomes share.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from coalscope.core.arrays import FloatArray
from coalscope.core.errors import check_range, optional
from coalscope.sfs.models import moran
from coalscope.sfs.models.coalescents import Tractable
from coalscope.sfs.models.scaling import generations_per_unit
from coalscope.sfs.pairs import contrasts, counting, shapes, theory
from coalscope.sfs.pairs.blocks import BLOCKS
from coalscope.sfs.pairs.counting import EDGES, Pairs
from coalscope.sfs.simulation import shared_events

_LOCI = 2 * BLOCKS
_THETA = 25  # of each, unless that would make it shorter than _SHORTEST, or its rho larger
_SHORTEST = 1500  # bases
_POPULATION = 10_000


@dataclass(frozen=True, kw_only=True)
class Study:
    """Unphased diploids from one population. The two rates are per base."""

    people: int
    diversity: float
    recombination: float
    folded: bool

    def __post_init__(self) -> None:
        check_range("--sample-size", 2 * self.people, shapes.GENOMES, 2000)
        check_range("--diversity", self.diversity, 1e-5, 0.03)
        check_range("--recombination", self.recombination, 0, min(20 * self.diversity, 0.1))

    @property
    def locus_bases(self) -> int:
        return max(round(_THETA / max(self.diversity, self.recombination)), _SHORTEST)

    def pilot(self, seed: int) -> FloatArray:
        """Counts [block, class of distance, shape] in a genome under the test's rival."""
        msprime = optional("msprime", extra="sim", purpose="planning a study of genomes")
        per_pair = 2 * generations_per_unit(contrasts.RIVAL, _POPULATION)
        rng, counter = np.random.default_rng(seed), counting.Counter()
        loci = msprime.sim_ancestry(
            self.people,
            population_size=_POPULATION,
            model=msprime.BetaCoalescent(alpha=contrasts.RIVAL.alpha),
            sequence_length=self.locus_bases,
            recombination_rate=self.recombination / per_pair,
            num_replicates=_LOCI,
            random_seed=rng.integers(1, 2**32),
            record_provenance=False,
        )
        options = {"discrete_genome": False, "record_provenance": False}
        mutate = partial(msprime.sim_mutations, rate=self.diversity / per_pair, **options)
        for i, bare in enumerate(loci):
            trees = mutate(bare, random_seed=rng.integers(1, 2**32))
            alleles = trees.genotype_matrix().astype(np.int8)
            places = trees.sites_position.astype(np.uint64) + np.uint64(i << 32)
            genotypes, known = alleles[:, ::2] + alleles[:, 1::2], np.ones(len(places), bool)
            counter.add(counting.Linked.of(genotypes, 2, places, known))
        counter.finish([])
        return np.array([both[1] for both in counter.by_block.values()])

    def rhos(self, model: Tractable) -> FloatArray:
        """At the middle of each class of distance, in the model's units."""
        pair_time = moran.exact(model, 2)[0] / 2
        return self.recombination * np.convolve(EDGES, [0.5, 0.5], "valid") / pair_time

    def seen(self, counts: FloatArray) -> FloatArray:
        return counts @ shapes.folding().T if self.folded else counts


def powers(
    study: Study,
    pilot: FloatArray,
    model: Tractable,
    megabases: list[float],
    level: float,
    replicates: int,
    rng: np.random.Generator,
) -> list[float]:
    """The chance of rejecting every history of sizes, for each length of genome."""
    from scipy.special import ndtr, stdtrit

    rhos = study.rhos(model)
    shares = np.array([theory.expected(model, rho) for rho in rhos])
    means = shares * (pilot.mean(axis=0).sum(axis=1) / shares.sum(axis=1))[:, None]
    # Each fold of the test then sees the model's own mean, with the pilot's spread.
    folds, counts = contrasts.folds_of(len(pilot)), pilot.copy()
    for fold in np.unique(folds):
        counts[folds == fold] += means - pilot[folds == fold].mean(axis=0)
    counts, sizes, mergers = contrasts.chosen(Pairs(study.seen(counts), study.folded, "outbred"))
    pooled, end = counts.sum(axis=1), contrasts.NEAREST_CLASS + counts.shape[1]
    (weights,) = contrasts.held_out_weights(pooled, (sizes, mergers))
    total = contrasts.summed(pooled, weights)
    marks = total.value + _luck(study, model, rhos[end - 1], weights.mean(axis=0), replicates, rng)
    # The pilot's short loci lose the pairs that would span their ends.
    bases = _LOCI * study.locus_bases * max(1 - EDGES[end] / 2 / study.locus_bases, 0.3)
    errors = total.noise * np.sqrt(bases / (1e6 * np.array(megabases)))
    cutoffs = stdtrit(total.runs - 1, 1 - level) * np.hypot(errors, total.model_error)
    return ndtr((marks[:, None] - cutoffs) / errors).mean(axis=0).tolist()


def _luck(
    study: Study,
    model: Tractable,
    rho: float,
    weights: FloatArray,
    count: int,
    rng: np.random.Generator,
) -> FloatArray:
    """How far each simulated population's mark lies from the mean, given its large families."""
    if not model.shares_events or (histories := shared_events.draw(model, count, rng)) is None:
        return np.zeros(1)
    pairs = len(shapes.of())
    order = np.repeat([0, 1, 2], [1, shapes.GENOMES - 1, pairs])
    states = histories.evolve(lambda x: theory.Equations.of(x).matrix(rho)[::-1, ::-1].T, order)
    counts = states[:, : -pairs - 1 : -1]
    marks = study.seen(counts) @ weights / counts.sum(axis=1)
    return marks - np.average(marks, weights=counts.sum(axis=1))
