"""The fit to called genotypes, against the fit to the true segments of the same genealogies.

Each history has two data sets of ten chromosomes of 80 cM, for 144 diploids with 1% missing calls.
Density is compared at the median age of the true segments. Stops for sparseness are counted apart.
"""

import tempfile
from pathlib import Path

import numpy as np

from coalscope import ibd
from coalscope.core.errors import InputError
from verification import Check, coverage, covers
from verification import landscape_genotypes as landscape

CASES = [(20, 0), (20, 0.001), (20, 0.01), (50, 0.005), (150, 0), (150, 0.01), (2000, 0.01)]
MARKS = {"sigma": 0.05, "density": 0.12, "beta": 0.15}


def misses(found, true):
    age = true.diagnosis.ages["50"]
    a, b = ({name: x.estimate for name, x in fit.parameters.items()} for fit in (found, true))
    density = a["density"] / b["density"] * age ** (b["beta"] - a["beta"])
    return a["sigma"] / b["sigma"] - 1, density - 1, a["beta"] - b["beta"]


def compared(folder, history, seeds):
    """For each case, the misses and whether the intervals hold the true segments' estimates."""
    chromosomes = [landscape.chromosome(history, seed, folder) for seed in seeds]
    true = ibd.fit(landscape.true_stats(chromosomes), errors="none", jobs=1)
    for per_cm, errors in CASES:
        prefix = Path(folder) / "genotypes"
        bed = landscape.write_plink(
            prefix, chromosomes, per_cm=per_cm, errors=errors, seed=seeds[0]
        )
        try:
            found = ibd.fit(ibd.stats(bed, samples=landscape.SAMPLES, jobs=1), jobs=1)
        except InputError as error:
            if "too sparse" not in str(error):
                raise
            continue
        held = [covers(found, name, true.parameters[name].estimate) for name in MARKS]
        yield (per_cm, errors), misses(found, true), held


def run():
    with tempfile.TemporaryDirectory() as folder:
        sets = [(x, range(first, first + 10)) for x in landscape.HISTORIES for first in (1, 11)]
        rows = [row for history, seeds in sets for row in compared(folder, history, seeds)]
    for case in CASES:
        own = np.reshape([found for which, found, _ in rows if which == case], (-1, 3))
        label = f"{case[0]:,} SNPs per cM, {case[1]:.1%} errors, {len(own)} of {len(sets)} fitted"
        for (name, mark), column in zip(MARKS.items(), own.T if len(own) else ()):
            worst = column[np.argmax(abs(column))]
            yield Check(f"{label}: worst {name} (mean {column.mean():+.3f})", worst, -mark, mark)
    for name, held in zip(MARKS, np.transpose([held for *_, held in rows])):
        yield coverage(f"intervals of {name} hold the true segments' estimate", held, 0.9, 1)
