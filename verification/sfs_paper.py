"""Birkner & Blath's figures, their population models' limits, and agreement with msprime."""

import msprime
import numpy as np

from coalscope import sfs
from verification import Check

REVIEW = {"null": "kingman", "fix": {"misorientation": 0}}


def figure_2_2():
    shares = sfs.expected(sfs.Beta(alpha=1.5), sample_size=1278, folded=True)
    for i, wanted in enumerate([0.4579, 0.1182, 0.0603]):
        name = f"Figure 2.2, folded class {i + 1}"
        yield Check(name, shares[i] / shares.sum(), wanted - 5e-5, wanted + 5e-5)


def powers_2_3(jobs=None):
    """At each of the figure's levels, over its 41 values of alpha."""
    design = {"sample_size": 500, "sites": 50, "values": {"alpha": np.linspace(1, 2, 41)}}
    options = {"alternative": "beta", "replicates": 4000, "jobs": jobs, **design, **REVIEW}
    return {x: sfs.power(level=x, **options).likelihood_ratio for x in (0.01, 0.05, 0.1)}


def figure_2_3():
    curves = powers_2_3()
    yield Check("Figure 2.3, power at alpha 1.5", curves[0.05][20], 0.66, 0.76)
    for level, powers in curves.items():
        yield Check(f"Figure 2.3, level {level}, at alpha 2", powers[-1], 0.6 * level, 1.4 * level)
        yield Check(
            f"Figure 2.3, level {level}, largest rise past 1.5", max(np.diff(powers[20:])), -1, 0.02
        )
    design = {"sample_size": 500, "sites": 50, "values": {"alpha": 1.5}, "replicates": 10_000}
    found = sfs.power(**design, **REVIEW).likelihood_ratio[0]
    yield Check("the same with the default alternative", found, 0.66, 0.76)


def singleton_tail(model, *, together=True):
    """As in the figure: 1,000 replicates for each of 10 to 50 expected sites at a locus."""
    length, points = sfs.expected_length(model, sample_size=100), []
    for sites in range(10, 51, 10):
        layout = {"replicates": 1000, "loci": 23} if together else {"replicates": 23_000}
        counts = sfs.simulate(
            model, sample_size=100, theta=2 * sites / length, seed=sites, **layout
        )
        counts = counts.reshape(1000, 23, -1)
        both = np.stack([counts[..., 0], counts[..., 14:].sum(axis=2)], axis=2)
        totals = counts.sum(axis=2, keepdims=True)
        points.append((both / np.maximum(totals, 1)).sum(axis=1) / (totals > 0).sum(axis=1))
    return np.concatenate(points)


def figure_3_3():
    from scipy.stats import gaussian_kde

    growing = [singleton_tail(sfs.Kingman(growth=g)) for g in (0, 1, 3, 10, 30, 100, 1000)]
    densities = [gaussian_kde(points.T) for points in growing]
    contours = [np.quantile(f(points[::5].T), 0.05) for f, points in zip(densities, growing)]
    for alpha in (1, 1.25, 1.5):
        points = singleton_tail(sfs.XiBeta(alpha=alpha)).T
        inside = np.any([f(points) > level for f, level in zip(densities, contours)], axis=0)
        yield Check(
            f"Figure 3.3, alpha {alpha}: within a 95% contour of growth", inside.mean(), 0, 0.1
        )
    shared, apart = (singleton_tail(sfs.XiBeta(alpha=1.5), together=x) for x in (True, False))
    ratio = (shared.std(axis=0) / apart.std(axis=0)).mean()
    yield Check("Figure 3.3, spread with shared events over that without", ratio, 1.4, 1.9)
    design = {"sample_size": 100, "loci": 23, "sites": 690, "replicates": 5000}
    found = sfs.power(values={"alpha": [1.5, 1.7]}, **design, **REVIEW).singleton_tail
    yield Check("singleton-tail power at alpha 1.5", found[0], 0.96, 1)
    yield Check("singleton-tail power at alpha 1.7", found[1], 0.77, 1)


def populations():
    """The distance of the mean spectrum of 10 genomes from its limit's, as a share of that."""
    cases = [
        (lambda size: sfs.Schweinsberg(size=size, alpha=1.3), sfs.Beta(alpha=1.3), 3000),
        (lambda size: sfs.Huillet(size=size, alpha=1.3), sfs.Beta(alpha=1.3), 3000),
        (lambda size: sfs.Moran(size=size), sfs.Kingman(), 100),
        (lambda size: sfs.EldonWakeleyMoran(size=size, psi=0.8), sfs.EldonWakeley(psi=0.8), 100),
        (lambda size: sfs.EldonWakeleyMoran(size=size, psi=0.4, gamma=1), sfs.Dirac(psi=0.4), 2000),
        (
            lambda size: sfs.DiploidSweepstakes(size=size, psi=0.8, c=20),
            sfs.FourFold(of=sfs.Lambda(atoms={0: 4, 0.8: 20 * 0.8**2})),
            200,
        ),
        (
            lambda size: sfs.DiploidMoran(
                size=size, offspring={1: 1, size // 4: 2e-4, size // 2: 2e-4}
            ),
            sfs.FourFold(of=sfs.Lambda(atoms={0: 4 / 300**2, 0.25: 2e-4 / 16, 0.5: 2e-4 / 4})),
            300,
        ),
    ]
    for population, limit, size in cases:
        lengths = sfs.simulate(population(size), sample_size=10, replicates=5000, seed=1)
        wanted = sfs.expected(limit, sample_size=10)
        distance = np.abs(lengths.mean(axis=0) - wanted).sum() / wanted.sum()
        yield Check(f"{population(size)}: distance from its limit", distance, 0, 0.04)
    population = sfs.DiploidSweepstakes(size=150, psi=0.8, c=20)
    options = {"sample_size": 4, "replicates": 6000, "loci": 2, "recombination": 1, "seed": 1}
    finite, limit = (
        np.corrcoef(sfs.simulate(x, **options).sum(axis=2).T)[0, 1]
        for x in (population, population.limit)
    )
    yield Check("Example 3.1: correlation of two linked loci", finite, limit - 0.04, limit + 0.04)


def against_msprime():
    """The largest difference in the mean lengths and root products, in standard errors."""
    size = 1e6
    cases = [
        (sfs.Beta(alpha=1.3), msprime.BetaCoalescent(alpha=1.3), 1),
        (sfs.XiBeta(alpha=1.5), msprime.BetaCoalescent(alpha=1.5), 2),
        (sfs.EldonWakeley(psi=0.6), msprime.DiracCoalescent(psi=0.6, c=0.5), 1),
        (
            sfs.FourFold(of=sfs.Lambda(atoms={0: 1, 0.6: 9})),
            msprime.DiracCoalescent(psi=0.6, c=100),
            2,
        ),
    ]
    for ours, theirs, ploidy in cases:
        options = {"ploidy": ploidy, "population_size": size, "num_replicates": 20_000}
        trees = msprime.sim_ancestry(12 // ploidy, model=theirs, random_seed=1, **options)
        a = np.array(
            [x.allele_frequency_spectrum(mode="branch", polarised=True)[1:-1] for x in trees]
        )
        b = sfs.simulate(ours, sample_size=12, replicates=200_000, seed=1)
        if hasattr(ours, "alpha"):
            a /= sfs.generations_per_unit(ours, size)
        else:  # only the shape, since its Dirac model has another time unit
            a, b = (x / x.sum(axis=1, keepdims=True) for x in (a, b))
        a, b = (np.sqrt(np.abs(x[:, :, None] * x[:, None, :3])) for x in (a, b))
        errors = np.sqrt(a.var(axis=0) / len(a) + b.var(axis=0) / len(b))
        worst = np.abs((a.mean(axis=0) - b.mean(axis=0)) / errors).max()
        yield Check(f"{ours} beside msprime", worst, 0, 4)


def run():
    for study in (figure_2_2, figure_2_3, figure_3_3, populations, against_msprime):
        yield from study()
