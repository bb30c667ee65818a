"""Does `sfs stats` tell selfers from outbred samples, and leave an unfiltered locus unmasked?"""

import msprime
import numpy as np

from coalscope import sfs
from verification import Check

MODELS = {"Kingman": None, "Beta(1.3)": msprime.BetaCoalescent(alpha=1.3)}


def _locus(people, seed, model=None, selfed=0.0):
    """2 Mb on one genealogy, with about 500 sites. A selfed person has one genome twice."""
    options = {"sequence_length": 2e6, "population_size": 1, "model": model, "random_seed": seed}
    trees = msprime.sim_ancestry(people, **options)
    rate = 500 / trees.segregating_sites(mode="branch", span_normalise=False)
    tables = msprime.sim_mutations(trees, rate, random_seed=seed).dump_tables()
    individuals, flags = tables.nodes.individual, tables.nodes.flags
    for person in np.flatnonzero(np.random.default_rng(seed).random(people) < selfed):
        first, second = 2 * person, 2 * person + 1
        individuals[second], flags[second] = -1, 0
        tables.nodes.individual, tables.nodes.flags = individuals, flags
        twin = tables.nodes.add_row(flags=1, time=-1e-9, population=0, individual=person)
        tables.edges.add_row(0, 2e6, first, twin)
        individuals, flags = tables.nodes.individual, tables.nodes.flags
    tables.sort()
    return tables.tree_sequence()


def run(replicates=200):
    seeds = range(1, replicates + 1)
    for name, model in MODELS.items():
        for people in (5, 25):
            found = [sfs.stats(_locus(people, seed, model)) for seed in seeds]
            label = f"{name}, one locus, {people} outbred"
            yield Check(
                f"{label}: taken as inbred",
                np.mean([x.calls() != "outbred" for x in found]),
                0,
                0.02,
            )
            yield Check(
                f"{label}: taken as filtered", np.mean([bool(x.filter) for x in found]), 0, 0.01
            )
    for people, f, loci in ((5, 1, 1), (25, 0.9, 1), (25, 0.2, 20)):
        found = [
            sfs.stats([_locus(people, loci * seed + i, selfed=f) for i in range(loci)]).calls()
            for seed in seeds[: replicates // 4]
        ]
        label = f"{people} selfers, F = {f}, {loci} loci: one allele is taken from each"
        yield Check(label, np.mean([x in ("inbred", "low-depth") for x in found]), 0.9, 1)
