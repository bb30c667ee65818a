"""Does `ld fit` hold the truth, by default, where maps are uneven and calls are imperfect?

Each data set is 100 Mb drawn from a pool of 1,500 Mb. The draws share their pool's own error, which
can move one parameter's coverage by a few points.
"""

import functools

import numpy as np

from coalscope import ld
from verification import OUTSIDE, regions
from verification import uneven_genomes as uneven

KG = OUTSIDE / "kg_chr20"
POOL_MB, DRAW_MB = 1500, 100
GENOMES = {  # the map, its length in Mb, and the conversions for each crossover
    "flat": (lambda: uneven.flat, 1, 0),
    "hotspots": (lambda: uneven.hotspots, 1, 0),
    "conversion": (lambda: uneven.flat, 1, 2),
    "hotspots and conversion": (lambda: uneven.hotspots, 1, 2),
    "every scale": (lambda: uneven.every_scale, 4, 0),
    "human map": (lambda: uneven.human(KG / "kg_chr20.map.txt"), 3, 0),
}
CALLS = {"errors": uneven.errors, "multinucleotide": uneven.multinucleotide}
DISTANCES = {"--rate": None, "1 Mb map": uneven.MB, "fine map": 1000}


@functools.cache
def pool(history, genome, distances="--rate", *troubles):
    (make_map, mb, conversion), known = GENOMES[genome], uneven.HISTORIES[history]
    count = (800 if genome == "hotspots and conversion" else POOL_MB) // mb  # those are slow
    found = uneven.simulated(f"{history}, {genome}", known, make_map(), count, conversion)
    name = ", ".join([history, genome, distances, *troubles])
    return uneven.pool(name, known, found, [CALLS[x] for x in troubles], DISTANCES[distances])


def fits(case, replicates, **options):
    rng, count = np.random.default_rng(2), DRAW_MB // GENOMES[case[1]][1]
    options |= {"model": uneven.HISTORIES[case[0]].model, "jobs": 1}
    return [ld.fit(regions.draw(pool(*case), count, rng), **options) for _ in range(replicates)]
