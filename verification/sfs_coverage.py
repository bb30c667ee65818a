"""Do the default intervals hold the truth, on one locus and on many?"""

from dataclasses import replace

import numpy as np

from coalscope import sfs
from coalscope.sfs.data.site_counts import MOST_LOCI
from coalscope.sfs.models import catalogue
from verification import coverage, covers

BOTTLENECK = {"time": 0.05, "middle_size": 0.02, "middle_drift": 0.7, "ancient_size": 1}
DEEP = {"time": 0.16, "middle_size": 0.25, "middle_drift": 2.8, "ancient_size": 5}
CASES = [  # model, truth, genomes, sites, loci, fits; folded unless misorientation is given
    ("beta", {"alpha": 1.5, "misorientation": 0.05}, 100, 50, 1, 400),
    ("beta", {"alpha": 1.2, "misorientation": 0.02}, 100, 3000, 1, 400),
    ("beta", {"alpha": 1.7}, 40, 300, 1, 400),
    ("dirac", {"psi": 0.2, "misorientation": 0.05}, 60, 300, 1, 400),
    ("kingman", {"growth": 20, "misorientation": 0.05}, 100, 300, 1, 400),
    ("beta", {"alpha": 1.5, "growth": 5, "misorientation": 0.05}, 100, 1000, 1, 400),
    ("xi-beta", {"alpha": 1.3, "misorientation": 0.03}, 60, 500, 1, 400),
    ("poisson-dirichlet", {"concentration": 5}, 40, 300, 1, 300),
    ("two-epoch", {"time": 0.05, "ancient_size": 0.1, "misorientation": 0.03}, 100, 500, 1, 400),
    ("xi-beta", {"alpha": 1.5, "misorientation": 0.03}, 40, 2000, 23, 300),
    ("dirac", {"psi": 0.2}, 40, 2000, 23, 300),
    ("kingman", {"growth": 10, "misorientation": 0.03}, 40, 2000, 23, 300),
    ("two-epoch", {"time": 0.05, "ancient_size": 0.1}, 30, 100_000, 1000, 300),
    ("three-epoch", BOTTLENECK, 30, 20_000, 23, 150),
    ("three-epoch", DEEP, 40, 100_000, 1000, 100),
]


def on(loci):
    return f"{loci} loci" if loci > 1 else "one locus"


def run():
    for model, truth, n, sites, loci, replicates in CASES:
        own = {name: x for name, x in truth.items() if name != "misorientation"}
        folded = "misorientation" not in truth
        spectra = sfs.simulate(
            catalogue.build(model, own),
            sample_size=n,
            replicates=replicates,
            loci=loci,
            sites=sites,
            misorientation=truth.get("misorientation", 0),
            seed=1,
        )
        spectra = spectra.sum(axis=1) if loci > 500 else spectra
        options = {
            "loci": loci if loci > 500 else None,
            "model": model,
            "growth": "growth" in own,
            "sample_size": n,
            "folded": folded,
        }
        fits = [sfs.fit(x, seed=i, **options) for i, x in enumerate(spectra)]
        for name, value in truth.items():
            label = f"{model}, n = {n}, {sites} sites, {on(loci)}{', folded' * folded}"
            # A spectrum barely identifies three epochs, and the whole range always covers.
            covered, most = [covers(x, name, value) for x in fits], 1 if len(own) == 4 else 0.97
            yield coverage(f"{label}: {name} = {value}", covered, high=most)
    yield from tags()


def tags(count=5000, replicates=200):
    """Short loci, as RAD-seq gives, pooled into groups as a stats file pools them."""
    rng, model, fits = np.random.default_rng(1), sfs.Kingman(growth=3), []
    for i in range(replicates):
        loci = sfs.simulate(model, sample_size=20, loci=count, theta=1, seed=rng)[0]
        groups = np.zeros((MOST_LOCI, 19))
        np.add.at(groups, rng.integers(MOST_LOCI, size=count), loci)
        whole = sfs.Spectrum.of(groups.sum(axis=0), 20)
        spectrum = replace(whole, by_locus=groups, pooled_loci=count)
        fits.append(sfs.fit(spectrum, model="kingman", growth=True, folded=True, seed=i))
    label = f"kingman, n = 20, {count} pooled tags, folded: growth = 3"
    yield coverage(label, [covers(x, "growth", 3) for x in fits])
