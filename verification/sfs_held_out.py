"""Do the intervals of epochs, and the search for an interval's ends, hold on other cases?

The sample sizes, loci, histories and seeds here played no part in building them, and the
genealogies are msprime's.
"""

import numpy as np

from coalscope import sfs
from coalscope.inference.engine import Settings
from coalscope.inference.simulated.monte_carlo import evidence
from coalscope.sfs.fitting import Data
from coalscope.sfs.fitting.likelihood import FixedS
from coalscope.sfs.models import catalogue
from verification import Check, coverage, covers
from verification.sfs_coverage import on
from verification.sfs_genealogies import described, spectra

CLOCK = {"mutation_rate": 2e-8, "callable_length": 5e4}
CRASH = sfs.ThreeEpoch(time=0.15, middle_size=0.04, middle_drift=1.5, ancient_size=0.5)
FITS = [  # model, truth, genomes, expected sites, loci, misorientation or None if folded, fits
    ("beta", sfs.Beta(alpha=1.65), 26, 180, 1, 0.08, 200),
    ("two-epoch", sfs.TwoEpoch(time=0.12, ancient_size=0.03), 64, 250, 1, None, 200),
    ("two-epoch", sfs.TwoEpoch(time=0.4, ancient_size=6), 18, 1200, 4, 0.015, 200),
    ("two-epoch", sfs.TwoEpoch(time=0.02, ancient_size=0.3), 34, 6000, 14, None, 150),
    ("three-epoch", CRASH, 22, 2500, 6, None, 80),
]


def intervals():
    """Of the parameters, whose test is divided by the deviance, and of theta and the dates."""
    for seed, (name, truth, n, sites, loci, error, count) in enumerate(FITS, 201):
        options = {"model": name, "loci": loci, "jobs": 1, **CLOCK}
        data = spectra(truth, n, sites, loci, error, count, seed)
        fits = [sfs.fit(x, seed=1000 + i, **options) for i, x in enumerate(data)]
        label = f"{name}, {described(truth)}, n = {n}, {on(loci)}"
        # A spectrum barely identifies three epochs, and the whole range always covers.
        most = 1 if truth is CRASH else 0.97
        for key in fits[0].free:
            covered = [covers(x, key, getattr(truth, key, error)) for x in fits]
            yield coverage(f"{label}: {key}", covered, high=most)
        real = sfs.real_time(truth, sample_size=n, sites=sites, **CLOCK)
        for key in ("theta", "height", "last_change"):
            found = [x.derived[key] for x in fits if key in real and x.derived[key].identified]
            if len(found) >= 30:
                covered = [x.lower <= real[key][0] <= x.upper for x in found]
                yield coverage(f"{label}: {key}", covered, high=1)


def search(replicates=4000):
    """At an interval's end, a new and larger simulation should give a p-value of 0.05."""
    rng, p_values = np.random.default_rng(221), []
    for seed, (name, truth, n, sites, loci, error, _) in enumerate(FITS[:3], 221):
        for spectrum in spectra(truth, n, sites, loci, error, 12, seed):
            fit = sfs.fit(spectrum, model=name, loci=loci, seed=seed, jobs=1)
            family = catalogue.family(name, n, Settings(), growth=False, folded=spectrum.folded)
            problem, space = FixedS.of(family, Data(spectrum, loci=loci), seed), family.space
            for i, p in enumerate(space.free):
                found = fit.parameters[p.name]
                for end in {found.lower, found.upper} - {p.lower, p.upper, found.estimate}:
                    held = {i: p.to_coordinate(end)}
                    seen = evidence(problem, problem.observed[None], held)
                    data = problem.simulate(space.values(seen.nulls[0]), replicates, rng)
                    roots = evidence(problem, data, held, seen.nulls).roots
                    p_values.append(np.mean(roots >= seen.roots[0]))
    # With 400 to 1,000 replicates, a cutoff's own error is 0.007 to 0.011.
    yield Check(f"median p-value at {len(p_values)} ends", np.median(p_values), 0.04, 0.06)
    yield Check(
        "share of ends with a p-value over 0.08", np.mean(np.array(p_values) > 0.08), 0, 0.1
    )


def run():
    yield from search()
    yield from intervals()
