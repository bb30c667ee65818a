"""Do the default intervals hold the truth, from unphased genotypes with missing calls?

Each data set is a random draw of 1 Mb regions from a pool of 2,500 that msprime simulated, or
10,000 for admixture. The draws share their pool's own error, which can move one parameter's
coverage by a point or two.
"""

import functools
import itertools as it

import demes
import numpy as np

from verification import Check, coverage, covers, regions

MISSING = 0.1


def epoch(deme, index, field):
    return [{"demes": {deme: {"epochs": {index: field}}}}]


SPLIT = """
time_units: generations
demes:
- {{name: anc, epochs: [{{start_size: {Na}, end_time: {T}}}]}}
- {{name: A, ancestors: [anc], epochs: [{{start_size: {N0}}}]}}
- {{name: B, ancestors: [anc], epochs: [{{start_size: {N1}}}]}}
"""
SPLIT_PARAMETERS = {
    "Na": epoch("anc", 0, "start_size"),
    "T": epoch("anc", 0, "end_time"),
    "N0": epoch("A", 0, "start_size"),
    "N1": epoch("B", 0, "start_size"),
}
# name: the model, its parameters, their true values, and the samples
STUDIES = {
    "growth": (
        "time_units: generations\ndemes:\n"
        "- {{name: A, epochs: [{{start_size: {Na}, end_time: {T}}}, {{end_size: {N}}}]}}",
        {
            "Na": epoch("A", 0, "start_size"),
            "T": epoch("A", 0, "end_time"),
            "N": epoch("A", 1, "end_size"),
        },
        {"Na": 5000, "T": 2000, "N": 30_000},
        {"A": 20},
    ),
    "split": (
        SPLIT + "migrations: [{{demes: [A, B], rate: {m}}}]",
        SPLIT_PARAMETERS | {"m": [{"migrations": {0: "rate"}}]},
        {"Na": 10_000, "T": 1500, "N0": 2000, "N1": 20_000, "m": 1e-4},
        {"A": 10, "B": 10},
    ),
    "admixture": (
        SPLIT + "pulses: [{{sources: [A], dest: B, proportions: [{f}], time: {Tp}}}]",
        SPLIT_PARAMETERS
        | {"f": [{"pulses": {0: {"proportions": 0}}}], "Tp": [{"pulses": {0: "time"}}]},
        {"Na": 8000, "T": 4000, "N0": 8000, "N1": 3000, "f": 0.2, "Tp": 300},
        {"A": 10, "B": 10},
    ),
    "three-way": (
        SPLIT + "- {{name: X, ancestors: [A, B], proportions: [{f}, 0.7], start_time: {Tx}, "
        "epochs: [{{start_size: {Nx}}}]}}",
        SPLIT_PARAMETERS
        | {
            "f": [{"demes": {"X": {"proportions": 0}}}],
            "Tx": [{"demes": {"X": "start_time"}}],
            "Nx": epoch("X", 0, "start_size"),
        },
        {"Na": 8000, "T": 4000, "N0": 8000, "N1": 4000, "f": 0.3, "Tx": 500, "Nx": 5000},
        {"A": 8, "B": 8, "X": 8},
    ),
}


def model_of(name):
    text, places, truth, _ = STUDIES[name]
    entries = [{"name": key, "values": values} for key, values in places.items()]
    return {
        "model": demes.loads_asdict(text.format(**truth)),
        "parameters": {"parameters": entries},
    }


def graph_of(name):
    return demes.Graph.fromdict(model_of(name)["model"])


def simulated(name):
    count = 10_000 if name == "admixture" else 2500
    return regions.cached(name, graph_of(name), STUDIES[name][3], count)


@functools.cache
def pool(name):
    rng = np.random.default_rng(1)

    def with_missing(positions, haplotypes):
        lost = rng.random((len(positions), haplotypes.shape[1] // 2)) < MISSING
        return positions, np.where(lost.repeat(2, axis=1), -1, haplotypes)

    return regions.stats_of(it.starmap(with_missing, simulated(name)), STUDIES[name][3])


def fits(name, count, replicates, **options):
    rng, options = np.random.default_rng(2), model_of(name) | {"starts": 1} | options
    return [
        regions.fit_exactly(regions.draw(pool(name), count, rng), **options)
        for _ in range(replicates)
    ]


def errors(found, truth):
    """Each parameter's root mean square error, on the scale of its logarithm."""
    ratios = [[fit.parameters[key].estimate / x for key, x in truth.items()] for fit in found]
    return np.sqrt(np.mean(np.log(np.maximum(ratios, 0.1)) ** 2, axis=0))


def coverages(label, found, truth, high=0.97):
    """All the parameters together, and then the one whose intervals miss most often."""
    covered = {key: [covers(fit, key, x) for fit in found] for key, x in truth.items()}
    yield coverage(label, np.mean(list(covered.values()), axis=0), high=high)
    worst = min(covered, key=lambda key: sum(covered[key]))
    yield coverage(f"{label}, worst parameter ({worst})", covered[worst], high=high)


def run():
    gains = []
    for name, (_, _, truth, samples) in STUDIES.items():
        replicates = 400 if len(samples) < 3 else 150
        for count in (100, 30):
            found = fits(name, count, replicates)
            yield from coverages(f"{name}, {count} regions", found, truth)
            if len(samples) > 2:  # there the default is within-bin weights
                continue
            plain = fits(name, count, replicates, covariance="within-bins", intervals="none")
            ratios = errors(found, truth) / errors(plain, truth)
            label = f"{name}, {count} regions: error over that of within-bin weights"
            yield Check(f"{label}, mean", ratios.mean(), 0, 1)
            yield Check(f"{label}, worst parameter", ratios.max(), 0, 1)
            gains += [ratios.mean()] * (count == 100)
    yield Check("all models, 100 regions: mean ratio of errors", np.mean(gains), 0, 0.85)
