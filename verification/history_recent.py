"""`history` over the last 100 generations. Unphased genotypes come from msprime's Wright-Fisher
model with one pedigree: 50 diploids unless a row says otherwise, 10 chromosomes of 100 cM and
57,000 SNPs. The error is the root mean square of log(estimate / truth) over generations 1 to 100.
The four cases are a crash, a bottleneck, an expansion and a constant size. GONE2's errors on other
seeds of them are a stated baseline: 0.29, 0.84, 0.37 and 0.04. The six other histories played no
part in choosing the prior. Coverage counts all the points of each curve.
"""

import tempfile
from pathlib import Path

import numpy as np

from coalscope import history
from coalscope.history import long_range
from coalscope.history.signals import short_range
from verification import OUTSIDE, Check, curves, oracle, pedigrees

SEEDS, OTHER_SEEDS = range(101, 104), range(101, 102)
GONE2 = {"crash": 0.29, "bottleneck": 0.84, "expansion": 0.37, "constant": 0.04}


def scored(name, seed, people=50, maf=0.0):
    genomes = pedigrees.of_history(name, max(people, 50), seed).of(slice(people), maf)
    return curves.score(curves.fitted(genomes), curves.truth_of(name))


def least_error(name, seed):
    with tempfile.TemporaryDirectory() as folder:
        bed = pedigrees.write_plink(pedigrees.of_history(name, 50, seed), Path(folder) / "calls")
        stats = history.stats(bed, jobs=1)
    far = long_range.signal(stats, *stats.populations)
    near = short_range.signal(stats.short_range, None, farthest=1e-3)
    return oracle.error([far, near], pedigrees.HISTORIES[name])


def arrays():
    """Real data have no truth, and these have no map: both programs are given 1 cM per Mb."""
    for name in "pigs", "salmon":
        curve = history.fit(OUTSIDE / "arrays" / f"{name}.ped", rate=1e-8, jobs=1).history
        peer = np.loadtxt(OUTSIDE / "arrays" / f"{name}.gone2.tsv", skiprows=1)[:100]
        inside = [curve.at(t).lower <= size <= curve.at(t).upper for t, size in peer]
        yield Check(f"{name} on an array: GONE2's sizes inside the band", np.mean(inside), 0.5, 1)


def run():
    four = {name: [scored(name, seed) for seed in SEEDS] for name in pedigrees.FOUR_CASES}
    for name, own in four.items():
        error = np.mean([x.error for x in own])
        yield Check(f"{name}: error, against GONE2's", error, 0, GONE2[name])
    every, peer = [x for own in four.values() for x in own], [*GONE2.values()]
    yield from curves.errors("four cases", every, np.mean(peer) / 2, max(peer))
    yield curves.beside_oracle(
        "four cases", every, [least_error(x, y) for x in four for y in SEEDS]
    )
    groups = {
        "MAF over 0.05": ([scored(x, seed, maf=0.05) for x in four for seed in SEEDS], 0.3),
        "other histories": ([scored(x, y) for x in pedigrees.FRESH for y in OTHER_SEEDS], 0.39),
        "10 diploids": ([scored(x, SEEDS[0], people=10) for x in pedigrees.HISTORIES], 0.7),
        "1,000 diploids": ([scored("expansion", SEEDS[0], people=1000)], 0.195),
    }
    for label, (scores, most) in groups.items():
        yield from curves.errors(label, scores, most, 2.5 * most)
        every += scores
    yield from curves.bands(every)
    yield Check("share that report admixture", np.mean([x.has_admixture for x in every]), 0, 0.05)
    if (OUTSIDE / "arrays").exists():
        yield from arrays()
