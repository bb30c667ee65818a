"""Does `ld fit` hold the truth, by default, where maps are uneven and calls are imperfect?

Each data set is 100 Mb drawn from a pool of 1,000 Mb, or of 3,000 for islands with a fine map and
for the map that varies at every scale. The draws share their pool's own error, which can move one
parameter's coverage by several points; with that map and a pool of 1,000 Mb, by twenty.
The human map with regions played no part in shaping the model or its priors; the other maps did.
"""

import functools

import numpy as np

from coalscope import ld
from verification import OUTSIDE, Check, coverage, coverages, regions
from verification import uneven_genomes as uneven

KG = OUTSIDE / "kg_chr20"
POOL_MB, DRAW_MB = 1000, 100
GENOMES = {  # the map, its length in Mb, and the conversions for each crossover
    "flat": (lambda: uneven.flat, 1, 0),
    "hotspots": (lambda: uneven.hotspots, 1, 0),
    "conversion": (lambda: uneven.flat, 1, 2),
    "hotspots and conversion": (lambda: uneven.hotspots, 1, 2),
    "every scale": (lambda: uneven.every_scale, 4, 0),
    "human map": (lambda: uneven.human(KG / "kg_chr20.map.txt"), 3, 0),
    "human map with regions": (lambda: uneven.human(KG / "kg_chr20.map.txt", True), 3, 0),
}
CALLS = {
    "errors": uneven.errors,
    "multinucleotide": uneven.multinucleotide,
    "one batch with false sites": uneven.false_sites,
}
DISTANCES = {"--rate": None, "1 Mb map": uneven.MB, "fine map": 1000}


@functools.cache
def pool(history, genome, distances="--rate", *troubles):
    (make_map, mb, conversion), known = GENOMES[genome], uneven.HISTORIES[history]
    is_noisy = genome == "every scale" or (history, distances) == ("islands", "fine map")
    count = POOL_MB * (3 if is_noisy else 1) // mb
    found = uneven.simulated(f"{history}, {genome}", known, make_map(), count, conversion)
    name = ", ".join([history, genome, distances, *troubles])
    return uneven.pool(name, known, found, [CALLS[x] for x in troubles], DISTANCES[distances])


def fits(case, replicates, **options):
    rng, count = np.random.default_rng(3), DRAW_MB // GENOMES[case[1]][1]
    options |= {"model": uneven.HISTORIES[case[0]].model, "jobs": 1}
    return [ld.fit(regions.draw(pool(*case), count, rng), **options) for _ in range(replicates)]


CASES = [  # the history, the genome, where distances come from, and troubles in the calls
    ("decline", "hotspots", "fine map"),
    ("split", "hotspots", "fine map"),
    ("islands", "hotspots", "fine map"),
    ("decline", "flat", "--rate"),
    ("split", "flat", "--rate"),
    ("decline", "hotspots", "--rate"),
    ("split", "hotspots", "--rate"),
    ("growth", "every scale", "--rate"),
    ("small split", "every scale", "--rate"),
    ("decline", "human map", "--rate"),
    ("small split", "human map", "--rate"),
    ("growth", "human map with regions", "--rate"),
    ("split", "human map with regions", "--rate"),
    ("small split", "conversion", "--rate"),
    ("decline", "flat", "--rate", "errors"),
    ("split", "flat", "--rate", "errors"),
    ("decline", "flat", "--rate", "multinucleotide"),
    ("split", "flat", "--rate", "one batch with false sites"),
    ("growth", "hotspots and conversion", "1 Mb map", "errors", "multinucleotide"),
    ("islands", "hotspots and conversion", "--rate", "errors"),
]
REPLICATES = {1: 60, 2: 36, 3: 20}  # by the number of populations


def standard_errors(found, names):
    """The median for each parameter, on the scale of its logarithm."""
    each = [[fit.parameters[name] for name in names] for fit in found]
    return np.median([[(p.standard_error or np.inf) / p.estimate for p in x] for x in each], axis=0)


def checks(case):
    """Gives back the p-values of the test of fit."""
    history, label, is_clean = uneven.HISTORIES[case[0]], ", ".join(case), case[2] == "fine map"
    found = fits(case, REPLICATES[len(history.samples)])
    yield from coverages(label, found, history.truth, *((0.93, 0.97) if is_clean else (0.9, 0.98)))
    names = [name for name in history.truth if is_clean or name != "m"]
    errors = standard_errors(found, names)
    if is_clean:
        ratios = errors / standard_errors(fits(case, len(found), distances="exact"), names)
        yield Check(
            f"{label}: most width over exact ({names[ratios.argmax()]})", max(ratios), 0, 1.3
        )
    elif "flat" not in case and "conversion" not in case:
        yield Check(f"{label}: most error ({names[errors.argmax()]})", max(errors), 0, 0.25)
    pool.cache_clear()
    return [fit.fit_p_value for fit in found]


def real_people():
    files = {"samples": KG / "kg_chr20.pops.txt", "jobs": 1}
    for name in "FIN", "GBR":
        stats = functools.partial(ld.stats, KG / "kg_chr20.vcf.gz", populations=[name], **files)
        mapped = stats(map=KG / "kg_chr20.map.txt")
        wanted = ld.fit(mapped, model="snm").values["N"]
        size = ld.fit(stats(rate=mapped.map_rate), model="snm").parameters["N"]
        yield Check(
            f"{name}: N by the map, in the interval by --rate", wanted, size.lower, size.upper
        )


def run():
    p_values = []
    for case in CASES:
        if "human" not in case[1] or KG.exists():
            p_values += yield from checks(case)
    yield coverage("all cases: fit rejected at 5%", np.less(p_values, 0.05), 0.03, 0.08)
    if KG.exists():
        yield from real_people()
