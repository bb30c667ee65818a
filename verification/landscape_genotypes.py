"""Genotypes of a landscape by msprime, with their true segments, to be thinned and spoiled.

A torus of 20 by 20 demes lies 10 km apart, with sigma 4.47 km. Before 300 generations ago there is
one population of 3,000. Positions are at 1 cM to the megabase.
"""

import itertools as it
from pathlib import Path

import msprime
import numpy as np
import pandas as pd

from coalscope import ibd

SIDE, SAMPLED, RECENT, LENGTH_CM = 20, 12, 300, 80
# Diploids in a deme, t generations ago.
HISTORIES = {
    "constant": lambda t: 20,
    "growing": lambda t: 100 * t**-0.5,
    "denser": lambda t: 250 * t**-0.5,
    "shrinking": lambda t: 6 * t**0.5,
}
CELLS = np.indices((SAMPLED, SAMPLED)).reshape(2, -1).T
SAMPLES = pd.DataFrame(
    {
        "id": [f"tsk_{i}" for i in range(len(CELLS))],
        "x_km": 10 * CELLS[:, 0],
        "y_km": 10 * CELLS[:, 1],
    }
)


def _recent(history, seed):
    size = HISTORIES[history]
    demes = msprime.Demography.isolated_model([round(size(1))] * SIDE**2)
    for x, y, (dx, dy) in it.product(range(SIDE), range(SIDE), [(1, 0), (0, 1)]):
        demes.set_symmetric_migration_rate(
            [x * SIDE + y, (x + dx) % SIDE * SIDE + (y + dy) % SIDE], 0.1
        )
    for t in range(2, RECENT):
        if round(size(t)) != round(size(t - 1)):
            demes.add_population_parameters_change(t - 1, initial_size=round(size(t)))
    return msprime.sim_ancestry(
        dict.fromkeys((CELLS @ [SIDE, 1]).tolist(), 1),
        demography=demes,
        sequence_length=1e6 * LENGTH_CM,
        recombination_rate=1e-8,
        model="dtwf",
        end_time=RECENT,
        random_seed=seed,
    )


def _completed(recent, seed):
    tables = recent.dump_tables()
    tables.nodes.population = np.zeros_like(tables.nodes.population)
    tables.populations.truncate(1)
    return msprime.sim_ancestry(
        initial_state=tables,
        population_size=3000,
        recombination_rate=1e-8,
        model=msprime.SMCK(1),
        random_seed=seed,
    )


def chromosome(history, seed, folder):
    """Positions, copies [site, sample] of the derived allele, and the true segments. It is kept."""
    path = Path(folder) / f"{history}-{seed}.npz"
    if not path.exists():
        recent = _recent(history, seed)
        true = ibd.stats(recent, samples=SAMPLES, rate=1e-8, lengths_cm="2:20", jobs=1)
        model = msprime.BinaryMutationModel()
        trees = msprime.sim_mutations(_completed(recent, seed), 3e-8, model=model, random_seed=seed)
        alleles = trees.genotype_matrix().astype(np.int8)
        np.savez_compressed(
            path,
            positions=trees.sites_position.astype(int) + 1,
            copies=alleles[:, ::2] + alleles[:, 1::2],
            true=np.column_stack([true.ends, true.start_cm, true.length_cm]),
        )
    with np.load(path) as kept:
        return kept["positions"], kept["copies"], kept["true"]


def write_plink(prefix, chromosomes, *, per_cm, errors, missing=0.01, seed=1):
    """Common SNPs at random, of which a share `errors` of the calls is off by one allele."""
    rng, prefix = np.random.default_rng(seed), Path(prefix)
    with prefix.with_suffix(".bed").open("wb") as bed, prefix.with_suffix(".bim").open("w") as bim:
        bed.write(b"\x6c\x1b\x01")
        for name, (positions, copies, _) in enumerate(chromosomes, 1):
            usable = np.flatnonzero(abs(copies.mean(axis=1) - 1) <= (0.9 if per_cm < 1000 else 1))
            rows = np.sort(rng.permutation(usable)[: per_cm * LENGTH_CM])
            calls = copies[rows]
            flat = calls.reshape(-1)
            wrong, lost = (rng.choice(calls.size, int(x * calls.size)) for x in (errors, missing))
            flat[wrong] = np.where(flat[wrong] == 1, 2 * rng.integers(2, size=len(wrong)), 1)
            codes = np.array([3, 2, 0], np.uint8)[calls]
            codes.reshape(-1)[lost] = 1
            bed.write((codes.reshape(-1, 4) @ np.array([1, 4, 16, 64], np.uint8)).tobytes())
            bim.writelines(
                f"{name}\t{name}_{x}\t{x / 1e6}\t{x}\tC\tA\n" for x in positions[rows].tolist()
            )
    names = SAMPLES.id if calls.shape[1] == len(SAMPLES) else range(calls.shape[1])
    prefix.with_suffix(".fam").write_text("".join(f"{x} {x} 0 0 0 -9\n" for x in names))
    return prefix.with_suffix(".bed")


def true_segments(chromosomes):
    tables = []
    for name, (*_, true) in enumerate(chromosomes, 1):
        first, second = SAMPLES.id.to_numpy()[true[:, :2].astype(int).T]
        start, end = (np.round(1e6 * x).astype(int) for x in (true[:, 2], true[:, 2:].sum(axis=1)))
        columns = {"id1": first, "id2": second, "chrom": name, "start": start + 1, "end": end}
        tables.append(pd.DataFrame(columns | {"length_cm": true[:, 3]}))
    return pd.concat(tables)


def true_stats(chromosomes):
    lengths = dict.fromkeys(range(1, len(chromosomes) + 1), LENGTH_CM)
    return ibd.stats(true_segments(chromosomes), samples=SAMPLES, chromosomes=lengths, jobs=1)
