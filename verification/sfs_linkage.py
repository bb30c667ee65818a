"""False sweepstakes from selfing, and from a stretch that does not recombine.

The genomes are msprime's, of 30 unphased diploids at constant size or under a random history, and
they pass through `sfs stats` without its quality check. A selfer has 80 Mb at pi = 0.001. Half have
misoriented sites, false singletons and wrong calls, and are stated to be inbred, since they would
pass for low depth and not be tested. The other genomes have 30 Mb, and 5 Mb more of one genealogy.
The pairs are tested without the checks that can make a result undecided.
"""

import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import binom

from coalscope import sfs
from coalscope.sfs.pairs import contrasts
from verification import Check
from verification import linked_genomes as genomes

RATES = 0.3, 0.6, 0.85, 0.92
GENOMES, INVERSIONS = 4, 5  # the latter in each of the former
CONSTANT = {"samples": 30, "population_size": 1e4}


def tested(genome, calls=None):
    with tempfile.TemporaryDirectory() as folder:
        path = genomes.written(genome, Path(folder, "x.vcf"))
        stats = sfs.stats(path, calls=calls, screen=False, jobs=1)
    return contrasts.weigh(stats.pairs()).against_sizes


def checks(name, found):
    """Under the null, a z-score has a mean of 0 or less, and a standard deviation of about 1."""
    count, name = len(found), f"{name} ({len(found)} genomes)"
    rejected = np.mean([x.p_value <= 0.05 for x in found])
    yield Check(f"{name}: rejected", rejected, 0, binom.ppf(0.975, count, 0.05) / count)
    yield Check(f"{name}: mean z", np.mean([x.z for x in found]), -np.inf, 2 / count**0.5)
    yield Check(f"{name}: highest z", max(x.z for x in found), -np.inf, 3)


def run():
    selfers, inverted = [], []
    for i in range(GENOMES):
        rng = np.random.default_rng([29, i])
        history = genomes.random_history(rng, 30) if i % 2 else CONSTANT
        whole = genomes.genome(history, 800, 99_000, 0.001, 0.0003, 7000 + i)
        for j, rate in enumerate(RATES):
            genome = genomes.selfed(whole, rate, rng)
            troubles = genomes.misoriented, genomes.false_singletons, genomes.wrong_calls
            is_spoiled = (i // 2 + j) % 2
            for trouble in troubles * is_spoiled:
                genome = trouble(genome, rng)
            selfers.append(tested(genome, "inbred" if is_spoiled else None))
        for j in range(INVERSIONS):
            is_kept = np.isin(whole.chromosomes, rng.permutation(800)[:300])
            tree = genomes.genome(history, 1, 5e6, 0.001, 0, 7100 + 10 * i + j)
            inverted.append(
                tested(genomes.joined(genomes.Genome(*(x[is_kept] for x in whole)), tree))
            )
    yield from checks("selfing at rates from 0.3 to 0.92", selfers)
    yield from checks("a seventh of the genome does not recombine", inverted)
