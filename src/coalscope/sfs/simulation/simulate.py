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
    """Branch lengths B[replicate, class], or with `sites` or `theta`, counts of sites.

    `model` is a coalescent, a finite population, or a model's name with its `values`.

    With `loci` the result is [replicate, locus, class]. Loci share their multiple mergers, and are
    unlinked unless `recombination` gives the rate between neighbours, per lineage and time unit.
    `sites` fixes the number of mutations over all loci; `theta` drops them at rate theta / 2 along
    each locus's branches. A site has its two alleles swapped with chance `misorientation`.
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
