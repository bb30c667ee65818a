"""The experiments of Ringbauer, Coop & Barton (2017), and the simulator beside msprime."""

import numpy as np

from coalscope import ibd
from verification import OUTSIDE, Check, stepping_stones

PAPER = {
    "ploidy": 1,
    "chromosomes_cm": [150],
    "width": 180,
    "spacing": 1,
    "kernel": "laplace",
    "generations": 200,
}
EVEN = ibd.PowerLaw(sigma=2, density=1)
# Figure 4's caption swaps growth and decline: time runs backward, so n(t) = t is beta = -1.
SCENARIOS = [
    ibd.PowerLaw(sigma=1, density=x, beta=beta) for x, beta in ((10, 0), (1, -1), (200, 1))
]


def runs(model, count, samples=625, step=2, **options):
    options = PAPER | {"samples": samples, "extent": step * np.ceil(samples**0.5)} | options
    return [ibd.simulate(model, seed=seed, **options).stats() for seed in range(count)]


def sharing(label, model, sets):
    """Observed over expected sharing, 2 to 12 sigma apart, in four classes."""
    points, edges = sets[0].coordinates, [4, 8, 20]
    every = np.linalg.norm(np.subtract(*points[np.array(np.triu_indices(len(points), 1))]), axis=1)
    distances, pairs = np.unique(every.round(6), return_counts=True)
    expected = ibd.expected(model, distances=distances, length_edges_cm=edges, chromosomes_cm=[150])
    rings = model.sigma * np.array([1.99, 6.01, 12.01])
    due = np.transpose([np.histogram(distances, rings, weights=pairs * x)[0] for x in expected.T])
    seen = [
        np.histogram2d(
            np.linalg.norm(np.subtract(*points[x.ends.T]), axis=1), x.length_cm, [rings, edges]
        )[0]
        for x in sets
    ]
    worst = np.abs(np.mean(seen, axis=0) / due - 1).max()
    return Check(f"{label}: largest departure from theory", worst, 0, 0.15)


def estimates(sets, model="constant", **options):
    fits = [ibd.fit(x, model=model, intervals="none", **options).parameters for x in sets]
    return {name: np.array([fit[name].estimate for fit in fits]) for name in fits[0]}


def figures_3_to_6():
    for kernel in ("gaussian", "laplace", "uniform", "stepping-stone", "fleming-viot"):
        spaced = {"spacing": 4, "step": 4} if kernel == "stepping-stone" else {}
        yield sharing(f"Figure 3, {kernel}", EVEN, runs(EVEN, 20, kernel=kernel, **spaced))
    spreads = []
    for samples in (100, 270, 440, 625):
        found = estimates(runs(EVEN, 100, samples, layout="random", extent=50))
        spreads.append(found["sigma"].std())
        yield Check(f"Figure 5, {samples} samples: mean sigma", found["sigma"].mean(), 1.9, 2.1)
        yield Check(
            f"Figure 5, {samples} samples: mean density", found["density"].mean(), 0.95, 1.15
        )
    yield Check(
        "Figure 5: the spread of sigma with 625 samples, over 100", spreads[-1] / spreads[0], 0, 0.4
    )
    for model in SCENARIOS:
        sets = runs(model, 40, step=4)
        yield sharing(f"Figure 4, beta = {model.beta}", model, sets)
        found = estimates(sets, "power")
        yield Check(f"Figure 6, beta = {model.beta}: mean sigma", found["sigma"].mean(), 0.93, 1.07)
        yield Check(
            f"Figure 6, beta = {model.beta}: mean beta",
            found["beta"].mean(),
            model.beta - 0.2,
            model.beta + 0.2,
        )


def figure_7():
    options = {"kernel": "fleming-viot", "width": 90, "generations": 1000, "detectable": True}
    for size, low, high in ((86, 0.9, 1.15), (12.6, 1.05, 1.5)):
        model = ibd.PowerLaw(sigma=1, density=size / 4 / np.pi)
        found = estimates(runs(model, 4, 225, step=3, **options))
        yield Check(
            f"Figure 7, neighbourhood size {size}: mean sigma", found["sigma"].mean(), low, high
        )


def sampling():
    model = ibd.PowerLaw(sigma=2, density=5)

    def ratios(label, sets, marks, **options):
        for (name, found), mark in zip(estimates(sets, **options).items(), marks):
            yield Check(
                f"{label}: {name} over the truth", found.mean() / getattr(model, name), *mark
            )

    unbiased, options = [(0.9, 1.1)] * 2, {"ploidy": 2, "samples": 400, "edges": "reflecting"}
    # The paper found both estimates too low in a small habitat. Samples on the coast raise sigma.
    for label, extent, sigma in (("inland", 10, (0, 0.95)), ("up to the coast", 20, (1.05, 2))):
        sets, label = runs(model, 10, width=20, extent=extent, **options), f"10 sigma wide, {label}"
        yield from ratios(label, sets, [sigma, (0, 0.95)])
        yield from ratios(f"{label}, with --habitat", sets, unbiased, habitat=[0, 20, 0, 20])
    yield from ratios("clumped samples", runs(model, 10, layout="clumped", **options), unbiased)


def table_1():
    """The paper drew 100 replicates, so each of its ends has an error of 0.27 standard errors."""
    files = [OUTSIDE / "popres" / x for x in ("segments.tsv.gz", "samples.tsv", "chromosomes.tsv")]
    stats = ibd.stats(files[0], samples=files[1], chromosomes=files[2])
    published = [
        ({"model": "constant"}, {"density": (0.038, 0.065), "sigma": (53.03, 81.5)}),
        ({"fix": {"beta": 1}}, {"density": (1.22, 2.87), "sigma": (42.2, 82.6)}),
        ({}, {"density": (1.16, 5.83), "sigma": (44.2, 82.4), "beta": (0.9, 1.25)}),
    ]
    for row, (options, intervals) in enumerate(published, 1):
        found = ibd.fit(
            stats, errors="fastibd", shortest_true_cm=0.014, intervals="bootstrap", **options
        ).parameters
        for name, theirs in intervals.items():
            ours = np.log([found[name].lower, found[name].upper])
            worst = np.abs((ours - np.log(theirs)) / np.diff(ours) * 3.92).max()
            label = f"Table 1, model {row}, {name}: standard errors between bootstrap ends"
            yield Check(label, worst, 0, 3 * 0.27)


def run():
    ratios = stepping_stones.ratios([100] * 4, 10, side=10, sampled=6, diploids=20)
    yield Check(
        "the simulator beside msprime: largest difference", np.abs(ratios - 1).max(), 0, 0.05
    )
    if OUTSIDE.is_dir():
        yield from table_1()
    yield from sampling()
    yield from figures_3_to_6()
    yield from figure_7()
