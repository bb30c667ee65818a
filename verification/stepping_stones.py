"""One landscape, by msprime and by `ibd.simulate`: a torus of demes 10 km apart, and sigma 5 km."""

import itertools as it

import msprime
import numpy as np
import pandas as pd

from coalscope import ibd


def by_msprime(lengths_cm, *, side, sampled, diploids, seed):
    """A tree sequence for each chromosome, at 1 cM to the megabase, and the sample table."""
    history = msprime.Demography.isolated_model([diploids] * side**2)
    for x, y, (dx, dy) in it.product(range(side), range(side), [(1, 0), (0, 1)]):
        history.set_symmetric_migration_rate(
            [x * side + y, (x + dx) % side * side + (y + dy) % side], 1 / 8
        )
    cells = np.indices((sampled, sampled)).reshape(2, -1).T
    sequences = [
        msprime.sim_ancestry(
            dict.fromkeys((cells @ [side, 1]).tolist(), 1),
            demography=history,
            sequence_length=1e6 * cm,
            recombination_rate=1e-8,
            model="dtwf",
            coalescing_segments_only=False,
            end_time=250,
            random_seed=100 * seed + i,
        )
        for i, cm in enumerate(lengths_cm)
    ]
    table = {
        "id": [f"tsk_{i}" for i in range(len(cells))],
        "x_km": 10 * cells[:, 0],
        "y_km": 10 * cells[:, 1],
    }
    return sequences, pd.DataFrame(table)


def by_coalscope(lengths_cm, *, side, sampled, diploids, seed):
    return ibd.simulate(
        ibd.PowerLaw(sigma=5, density=diploids / 100),
        samples=10 * np.indices((sampled, sampled)).reshape(2, -1).T + 5,
        kernel="stepping-stone",
        width=10 * side,
        spacing=10,
        chromosomes_cm=lengths_cm,
        generations=250,
        seed=seed,
    )


def counts(stats):
    """Segments by distance (to 25 km, and beyond) and length (to 7 cM, and beyond)."""
    distances = np.linalg.norm(np.subtract(*stats.coordinates[stats.ends.T]), axis=1)
    return np.histogram2d(distances, stats.length_cm, [[0, 25, 1e3], [4, 7, 1e3]])[0].ravel()


def ratios(lengths_cm, replicates, **design):
    """Our counts over msprime's."""
    theirs = [by_msprime(lengths_cm, **design, seed=i + 1) for i in range(replicates)]
    theirs = [counts(ibd.stats(trees, samples=table, rate=1e-8)) for trees, table in theirs]
    ours = [
        counts(by_coalscope(lengths_cm, **design, seed=i).stats()) for i in range(4 * replicates)
    ]
    return np.mean(ours, axis=0) / np.mean(theirs, axis=0)
