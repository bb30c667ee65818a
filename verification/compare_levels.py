"""How often does `compare` reject a constant size, where the larger model's times have no effect?

One more degree of freedom allows for the search over such times. These sizes, samples, amounts of
data and larger models played no part in choosing that allowance. "exact" is `--distances exact`.
"""

import demes
import numpy as np

from coalscope import api, ibd, ld
from verification import Check, coverage, regions

REPLICATES = 300


def level(label, p_values):
    kept = coverage(f"{label}: rejected at 5%", np.greater(p_values, 0.05), high=1)
    return Check(kept.name, 1 - kept.value, 0, 1 - kept.low)


def constant(size, diploids):
    builder, samples = demes.Builder(), {"A": diploids}
    builder.add_deme("A", epochs=[{"start_size": size}])
    simulated = regions.cached(f"constant-{size}-{diploids}", builder.resolve(), samples, 1500)
    return regions.stats_of(simulated, samples)


def p_values(fit, stats, null, larger):
    smaller, *others = (fit(stats, **options, jobs=1) for options in (null, *larger.values()))
    return [api.compare(smaller, other).p_value for other in others]


def run():
    rng = np.random.default_rng(11)
    larger = {name: {"model": name} for name in ("two-epoch", "growth", "bottlegrowth")}
    for size, diploids, count in ((2500, 25, 30), (1200, 6, 80)):
        pool = constant(size, diploids)
        for fit, kind, replicates in (ld.fit, "", 100), (regions.fit_exactly, " exact", REPLICATES):
            drawn = (regions.draw(pool, count, rng) for _ in range(replicates))
            found = [p_values(fit, stats, {"model": "snm"}, larger) for stats in drawn]
            for name, column in zip(larger, np.transpose(found)):
                yield level(f"ld{kind}, {diploids} diploids, {count} Mb, against {name}", column)

    larger = {"exponential": {"model": "exponential"}, "epochs": {"model": "epochs", "epochs": 2}}
    design = {"samples": 200, "extent": 100, "chromosomes_cm": [120] * 8}
    made = (
        ibd.simulate("constant", values={"sigma": 4, "density": 1}, seed=seed, **design)
        for seed in range(1000, 1000 + REPLICATES)
    )
    found = [p_values(ibd.fit, x.stats(), {"model": "constant"}, larger) for x in made]
    for name, column in zip(larger, np.transpose(found)):
        yield level(f"ibd, 200 diploids, against {name}", column)
