"""Random histories of several populations, and 100 Mb of each from msprime.

They are written with Demes' own builder, so that nothing of the search's models makes the data.
"""

import itertools as it
from typing import NamedTuple

import demes
import msprime
import numpy as np

from coalscope import ld
from verification import regions
from verification import uneven_genomes as uneven

PEOPLE, MUTATION_RATE, REGIONS, DEPTH = 10, 1.25e-8, 100, 5
GENOMES = ("clean", "hotspots", "low depth")
UNSAMPLED = "unsampled"


class History(NamedTuple):
    graph: demes.Graph
    clades: set[str]  # each ancestor, named by its populations, as in "ABD"
    flow: tuple[str, str, str] | None  # its kind, source and destination
    genome: str


def history(populations, number, kind="admixture"):
    """Odd numbers have a pulse of 15 to 35% between two populations that are not sisters.

    Each branch has 2,000 to 8,000 diploids. The last split is 500 to 1,000 generations ago, and
    each before it 1.5 to 2 times as old. In half, one population grew or shrank threefold.
    With `kind` "one-way" or "secondary-contact", migration moves as much in place of the pulse.
    With "unsampled", the pulse comes from a population that split twice as long ago as any other.
    """
    rng, names = np.random.default_rng([populations, number]), "ABCDE"[:populations]
    live, time, ends, parents = [*names], rng.uniform(500, 1000), dict.fromkeys(names, 0), {}
    while len(live) > 1:
        pair = [live.pop(rng.integers(len(live))) for _ in range(2)]
        live.append(parent := "".join(sorted("".join(pair))))
        parents |= dict.fromkeys(pair, parent)
        ends[parent], time = time, time * rng.uniform(1.5, 2)
    builder, changed = demes.Builder(), rng.choice([*names]) if rng.random() < 0.5 else None
    for name in reversed(ends):
        size = 2000 * 4 ** rng.random()
        epochs = [{"start_size": size, "end_time": ends[name]}]
        if name == changed:
            epochs[0]["end_time"] = ends.get(parents.get(name), time) * rng.uniform(0.3, 0.6)
            epochs.append({"start_size": size * (3 if size < 4000 else 1 / 3), "end_time": 0})
        builder.add_deme(name, ancestors=[parents[name]] if name in parents else [], epochs=epochs)
    flow = None
    if number % 2:
        pairs = [(a, b) for a, b in it.permutations(names, 2) if parents[a] != parents[b]]
        pairs = pairs or [*it.permutations(names)]  # two populations can only be sisters
        source, dest = pairs[rng.integers(len(pairs))]
        share, span = rng.uniform(0.15, 0.35), min(ends[parents[x]] for x in (source, dest))
        time, flow = span * rng.uniform(0.1, 0.5), (kind, source, dest)
        if kind == "admixture":
            builder.add_pulse(sources=[source], dest=dest, proportions=[share], time=time)
        elif kind == "unsampled":
            life = {"start_time": 2 * ends[names], "epochs": [{"start_size": 4000}]}
            builder.add_deme(UNSAMPLED, ancestors=[names], **life)
            builder.add_pulse(sources=[UNSAMPLED], dest=dest, proportions=[share], time=time)
            flow = kind, names, dest
        elif kind == "one-way":
            builder.add_migration(source=source, dest=dest, rate=share / span)
        else:
            builder.add_migration(demes=[source, dest], rate=share / time / 2, start_time=time)
    return History(builder.resolve(), set(parents.values()), flow, GENOMES[number % 3])


def thinly_read(haplotypes, rng):
    """A call shows only the alleles that were read, and is missing without a read."""
    people = haplotypes.reshape(len(haplotypes), -1, 2)
    read = rng.poisson(DEPTH / 2, people.shape) > 0
    other = np.where(read[..., ::-1], people[..., ::-1], -1)
    return np.where(read, people, other).reshape(haplotypes.shape).astype(np.int8)


def stats(populations, number, kind="admixture"):
    """Under the default options, with --rate in place of a map."""
    path = regions.CACHE / f"random history {populations} {number} {kind}.npz"
    if not path.exists():
        truth = history(populations, number, kind)
        rng = np.random.default_rng([populations, number, 1])
        samples, found = dict.fromkeys("ABCDE"[:populations], PEOPLE), []
        demography = msprime.Demography.from_demes(truth.graph)
        for seed in rng.integers(1, 2**31, REGIONS):
            rates = (uneven.hotspots if truth.genome == "hotspots" else uneven.flat)(rng)
            trees = msprime.sim_ancestry(
                samples, demography=demography, recombination_rate=rates, random_seed=seed
            )
            trees = msprime.sim_mutations(trees, MUTATION_RATE, model="binary", random_seed=seed)
            calls = trees.genotype_matrix().astype(np.int8)
            calls = thinly_read(calls, rng) if truth.genome == "low depth" else calls
            found.append((trees.sites_position.astype(int) + 1, calls))
        path.parent.mkdir(exist_ok=True)
        regions.stats_of(found, samples, rate=uneven.RATE, bins=None).save(path)
    return ld.Stats.load(path)
