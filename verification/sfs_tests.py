"""How often does `sfs compare` reject a true null, and does `sfs power` foresee it?"""

import math

import msprime
import numpy as np

from coalscope import sfs
from verification import Check
from verification.sfs_coverage import on

REVIEW = {"null": "kingman", "fix": {"misorientation": 0}}
HISTORIES = {
    "constant": sfs.Kingman(),
    "growing": sfs.Kingman(growth=30),
    "a tenfold step": sfs.TwoEpoch(time=0.01, ancient_size=0.1),
    "a decline": sfs.TwoEpoch(time=0.2, ancient_size=10),
    "a bottleneck": sfs.ThreeEpoch(time=0.05, middle_size=0.01, middle_drift=0.8, ancient_size=1),
}


def rejections(data_sets, **options):
    """The share that each test rejects, and that which the best model is said not to fit."""
    found = [sfs.compare(x, seed=i, replicates=199, **options) for i, x in enumerate(data_sets)]
    tests = {"likelihood ratio": "test", "singleton-tail": "singleton_tail"}
    shares = {
        name: np.mean([getattr(x, field).p_value <= 0.05 for x in found])
        for name, field in tests.items()
        if getattr(found[0], field)
    }
    return shares | {"goodness of fit": np.mean([bool(x.warnings) for x in found])}


def at_most_seven_percent(label, data_sets, **options):
    for test, share in rejections(data_sets, **options).items():
        yield Check(f"{label}: {test} rejects ({len(data_sets)} data sets)", share, 0, 0.07)


def chromosomes(seed):
    """23 that recombine, and so are not the single genealogies that the tests simulate."""
    options = {"ploidy": 1, "sequence_length": 1, "discrete_genome": False, "random_seed": seed}
    trees = msprime.sim_ancestry(40, recombination_rate=10, num_replicates=23, **options)
    lengths = [x.allele_frequency_spectrum(mode="branch", polarised=True)[1:-1] for x in trees]
    return np.random.default_rng(seed).poisson(10 * np.array(lengths))


def run():
    for loci, n, sites, count in ((1, 100, 500, 300), (23, 20, 2000, 100)):
        design = {"sample_size": n, "loci": loci, "sites": sites, "replicates": count, "seed": 1}
        for name, model in HISTORIES.items():
            data = sfs.simulate(model, misorientation=0.02, **design)
            yield from at_most_seven_percent(f"{name}, {on(loci)}", data)
        for name in ("constant", "growing"):
            data = sfs.simulate(HISTORIES[name], **design)
            yield from at_most_seven_percent(
                f"the review's null, {name}, {on(loci)}", data, **REVIEW
            )
    design = {"sample_size": 30, "loci": 1000, "sites": 10**6, "replicates": 60, "seed": 1}
    data = sfs.simulate(HISTORIES["a bottleneck"], misorientation=0.02, **design)
    yield from at_most_seven_percent("a bottleneck, 1000 loci", data)
    data = [chromosomes(seed) for seed in range(1, 101)]
    yield from at_most_seven_percent("23 recombining chromosomes", data, **REVIEW)

    for loci, model, options in ((1, sfs.Dirac(psi=0.4), {}), (23, sfs.XiBeta(alpha=1.6), REVIEW)):
        design = {"sample_size": 30, "loci": loci, "sites": 500}
        foreseen = sfs.power(model=model, **design, **options)
        shares = rejections(sfs.simulate(model, replicates=120, seed=2, **design), **options)
        for test, powers in zip(shares, (foreseen.likelihood_ratio, foreseen.singleton_tail)):
            if powers:
                error = 3 * math.sqrt(powers[0] * (1 - powers[0]) * (1 / 120 + 1 / 1000))
                name = f"{on(loci)}: {test} rejects, where `power` gives {powers[0]}"
                yield Check(name, shares[test], powers[0] - error, powers[0] + error)

    for loci, sites in ((1, 500), (23, 2000)):
        for model, values in (("beta", {"alpha": [2, 1.5, 1]}), ("dirac", {"psi": [0, 0.1, 0.4]})):
            found = sfs.power(model=model, values=values, loci=loci, sites=sites, replicates=500)
            size, *powers = found.likelihood_ratio
            for truth, power in zip(found.truths[1:], powers):
                name = f"{found.varied} = {truth[found.varied]:g}, n = 100, {sites} sites"
                yield Check(f"default power, {model}, {name}, {on(loci)}", power, size, 1)
