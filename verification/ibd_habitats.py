"""Rivers, coasts, selfing and samples of different ages: do default intervals hold the truth?

The pedigree simulator makes the data, and msprime those of one river with samples of mixed ages.
"""

import json
import tempfile
from pathlib import Path

import msprime
import numpy as np
import pandas as pd

from coalscope import ibd
from verification import Check, coverage, covers

PLANE = {"sigma": 4.0, "density": 1.0, "beta": 0.0}
LINE = PLANE | {"density": 15.0}
DESIGN = {"samples": 100, "layout": "random", "chromosomes_cm": [150] * 8}
COAST = {"type": "Polygon", "coordinates": [[[0, 0], [60, 0], [60, 60], [0, 60], [0, 0]]]}
# name: the truth, the options of the simulation, and those of the fit
CASES = {
    "ages of 0 to 40": (PLANE, {"ages": np.arange(41)}, {}),
    "ages of 0, 30 and 150": (PLANE, {"ages": [0, 30, 150]}, {}),
    "a river, sampled to its ends": (
        LINE,
        {"habitat": "line", "width": 200, "extent": 200, "edges": "reflecting"},
        {"habitat": "line"},
    ),
    "selfing of 0.5": (PLANE, {"selfing": 0.5, "generations": 300}, {"selfing": 0.5}),
    "selfing of 0.9": (
        PLANE | {"density": 3.0},
        {"selfing": 0.9, "generations": 1000, "extent": 150, "width": 900},
        {"selfing": 0.9},
    ),
}


def river_by_msprime(seed):
    """40 demes of 40 diploids, 10 km apart: sigma is 5 km, and density 4 per km."""
    ages = np.random.default_rng(seed).integers(0, 30, 60)
    demes = 10 + np.arange(60) % 20
    sequences = [
        msprime.sim_ancestry(
            [msprime.SampleSet(1, int(k), float(age)) for k, age in zip(demes, ages)],
            demography=msprime.Demography.stepping_stone_model([40] * 40, 1 / 8, boundaries=True),
            sequence_length=1e8,
            recombination_rate=1e-8,
            model="dtwf",
            coalescing_segments_only=False,
            end_time=200,
            random_seed=100 * seed + i,
        )
        for i in range(4)
    ]
    table = {"id": [f"tsk_{i}" for i in range(60)], "x_km": 10 * demes, "y_km": 0}
    samples = pd.DataFrame(table).assign(age_generations=ages)
    return ibd.stats(sequences, samples=samples, rate=1e-8, jobs=1)


def checks(label, fits, truth):
    covered = [[covers(fit, name, truth[name]) for fit in fits] for name in truth]
    yield coverage(f"{label}: worst parameter", min(covered, key=sum), 0.92, 1)
    sigma, beta = (np.median([fit.values[name] for fit in fits]) for name in ("sigma", "beta"))
    density = np.median([fit.derived["density_at_median_age"].estimate for fit in fits])
    yield Check(f"{label}: sigma over the truth", sigma / truth["sigma"], 0.95, 1.05)
    yield Check(f"{label}: density over the truth", density / truth["density"], 0.88, 1.12)
    yield Check(f"{label}: beta", beta, -0.15, 0.15)


def run(replicates=40):
    def fits(truth, made, fitted, count):
        sets = (ibd.simulate(values=truth, seed=i, **DESIGN, **made) for i in range(count))
        return [ibd.fit(x.stats(jobs=1), jobs=1, **fitted) for x in sets]

    for label, (truth, made, fitted) in CASES.items():
        count = replicates // 4 if "selfing" in made else replicates
        yield from checks(label, fits(truth, made, fitted, count), truth)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "coast.geojson").write_text(json.dumps(COAST))
        made = {"width": 60, "spacing": 2, "edges": "reflecting"}
        yield from checks("a polygon", fits(PLANE, made, {"habitat": path}, replicates // 2), PLANE)
    found = [ibd.fit(river_by_msprime(i + 1), habitat="line") for i in range(replicates // 4)]
    yield from checks("msprime's river, with ages", found, {"sigma": 5, "density": 4, "beta": 0})
