"""The experiments of Ringbauer, Coop & Barton (2017), and the simulator beside msprime. One end of
Table 1's intervals, model 3's density of 5.83, does not follow from the paper's own procedure,
which gives about 4.3. That end is compared only with the procedure redone.
"""

import numpy as np

from coalscope import ibd
from verification import OUTSIDE, Check, popres, stepping_stones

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
        yield from ratios(f"{label}, as a plane", sets, [sigma, (0, 0.95)], habitat="plane")
        yield from ratios(f"{label}, with --habitat", sets, unbiased, habitat=[0, 20, 0, 20])
    yield from ratios("clumped samples", runs(model, 10, layout="clumped", **options), unbiased)


def table_1():
    """The end of a bootstrap interval has an error of 0.27 standard errors from the paper's 100
    replicates, and of 0.085 from 1,000.
    """
    stats, rng = popres.stats(), np.random.default_rng(1)
    published = [
        ({"model": "constant"}, {"density": (0.038, 0.065), "sigma": (53.03, 81.5)}),
        ({"fix": {"beta": 1}}, {"density": (1.22, 2.87), "sigma": (42.2, 82.6)}),
        ({}, {"density": (1.16, np.nan), "sigma": (44.2, 82.4), "beta": (0.9, 1.25)}),
    ]

    def gap(found, theirs):
        ours = np.log([found.lower, found.upper])
        return np.nanmax(np.abs(ours - np.log(theirs))) / np.ptp(ours) * 3.92

    for row, (options, intervals) in enumerate(published, 1):
        found = ibd.fit(
            stats,
            errors="fastibd",
            shortest_true_cm=0.014,
            habitat="plane",
            intervals="bootstrap",
            **options,
        ).parameters
        for name, theirs in intervals.items():
            label = f"Table 1, model {row}, {name}: standard errors between bootstrap ends"
            yield Check(label, gap(found[name], theirs), 0, 3 * 0.27)
    redone = popres.bootstrap(stats, 1000, rng)
    for name, refits in redone.items():
        label = f"Table 1, model 3, {name}: the same, from the paper's procedure redone"
        ends = np.quantile(refits, [0.025, 0.975])
        yield Check(label, gap(found[name], ends), 0, 3 * np.hypot(0.085, 0.085).round(2))
    ends = np.quantile(rng.choice(redone["density"], (100_000, 100)), 0.975, axis=1)
    label = "Table 1, model 3, density: chance that this procedure gives the printed end of 5.83"
    yield Check(label, np.mean(ends >= 5.825), 0, 0.01)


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
