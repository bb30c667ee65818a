"""`sfs simulate`: spectra with a known truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coalscope.core import parallel
from coalscope.core.arguments import checked
from coalscope.core.arrays import FloatArray
from coalscope.core.errors import check_range
from coalscope.genome.spectrum import fold
from coalscope.inference.parameters import Values
from coalscope.sfs.models import catalogue, coalescents
from coalscope.sfs.models.coalescents import LambdaCoalescent
from coalscope.sfs.models.populations import Population
from coalscope.sfs.simulation import genealogies, trees

MOST_ENTRIES = 200_000_000  # replicates x loci x classes
_BATCH = 1_000_000  # entries for one worker at a time


@checked
def simulate(
    model: Any,
    *,
    values: Values | None = None,
    sample_size: int,
    replicates: int = 1,
    loci: int | None = None,
    recombination: float | Sequence[float] | None = None,
    sites: int | None = None,
    theta: float | None = None,
    misorientation: float = 0.0,
    folded: bool = False,
    seed: int | np.random.Generator | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> FloatArray:
    """Simulate the branch lengths of genealogies, or the spectra that mutations on them give.

    Args:
        model: A coalescent, a finite population, or the name of a model.
        values: The named model's parameters.
        sample_size: The number of genomes, n.
        replicates: The number of independent data sets.
        loci: The number of loci. They share their multiple mergers.
        recombination: The rate between neighbouring loci, per lineage and time unit: one for all
            gaps, or one for each. By default the loci are unlinked.
        sites: The number of mutations, over all loci.
        theta: In place of `sites`: mutations fall at rate theta / 2 along each locus's branches.
        misorientation: The chance that a site has its two alleles swapped.
        folded: Whether to add class n - i to class i.
        seed: Makes the simulation repeatable.
        jobs: The number of cores to use. By default, all that are allowed.
        scheduler: A Dask scheduler to use in place of those cores.

    Returns:
        An array [replicate, class], or with `loci`, [replicate, locus, class]. It holds branch
        lengths, or with `sites` or `theta`, counts of sites.

    Examples:
        >>> counts = sfs.simulate(sfs.Beta(alpha=1.5), sample_size=20, sites=100, seed=1)
        >>> counts.shape, int(counts.sum())
        ((1, 19), 100)
    """
    model = catalogue.build(model, values or {})
    coalescents.check_sample_size(sample_size, LambdaCoalescent.largest_sample)
    n, count = sample_size, 1 if loci is None else loci
    check_range("loci", count, 1, MOST_ENTRIES // n)
    check_range("replicates", replicates, 1, MOST_ENTRIES // (n * count))
    check_range("misorientation", misorientation, 0, 1)
    trees.check_mutations(theta, sites)
    places = None if recombination is None else trees.places(recombination, count)
    if isinstance(model, Population):
        model.check_work(n, replicates, count)

    def batch(task: tuple[int, np.random.Generator]) -> FloatArray:
        size, rng = task
        if isinstance(model, Population):
            lengths = model.lengths(n, size, count, places, rng)
        elif places is None:
            lengths = genealogies.unlinked(model, np.arange(n - 1), size, count, rng)
        else:
            lengths = trees.linked_lengths(model, n, size, places, rng)
        lengths = misoriented(lengths, misorientation) if misorientation else lengths
        lengths = fold(lengths) if folded else lengths
        if theta is not None:
            return rng.poisson(theta / 2 * lengths)  # type: ignore[return-value]
        return lengths if sites is None else scatter_sites(lengths, sites, rng)

    # A batch builds tables of n² entries, which a few hundred genealogies repay.
    is_slow = isinstance(model, Population) or places is not None
    sizes = parallel.batches(replicates, 250 if is_slow else max(_BATCH // n, 500) // count + 1)
    tasks = list(zip(sizes, trees.generator(seed).spawn(len(sizes))))
    with parallel.workers(jobs, scheduler):
        parts = parallel.map(batch, tasks, label="Simulating", threads=places is None)
    found = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return found[:, 0] if loci is None else found


def misoriented(spectra: FloatArray, chance: float | FloatArray) -> FloatArray:
    return spectra + chance * (spectra[..., ::-1] - spectra)


def scatter_sites(lengths: FloatArray, sites: int, rng: np.random.Generator) -> FloatArray:
    """Counts of a fixed number of sites in each replicate, placed at random along its branches."""
    check_range("sites", sites, 1, 1e15)
    flat = lengths.reshape(len(lengths), -1)
    counts = rng.multinomial(sites, flat / flat.sum(axis=1, keepdims=True))
    return counts.reshape(lengths.shape)  # type: ignore[return-value]
