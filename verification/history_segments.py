"""`history` from shared segments, and the coverage of its band. The segments are the true ones
of 100 diploids from msprime's Wright-Fisher model, with one pedigree and 10 chromosomes of 100 cM.
The error is the root mean square of log(estimate / truth) over generations 4 to 50, and coverage
counts all the points of each curve. The last rows are of hap-ibd's calls in 144 diploids from a
population that grew tenfold in 30 generations.
"""

from functools import partial

import numpy as np
import pandas as pd

from coalscope import history, ibd
from coalscope.history.signals.segments import signal
from verification import OUTSIDE, Check, curves, oracle, pedigrees

SEEDS, PEOPLE, CHROMOSOMES = range(201, 203), 100, 10
_LENGTHS = {str(i + 1): 100 for i in range(CHROMOSOMES)}
_TIMES = np.arange(4, 51)
_IBDNE = {4: 10_600, 10: 10_700, 20: 3690, 30: 2270, 50: 1900}  # a stated baseline
_OLDEST = 200  # generations: no segment of 4 cM is older


def segments(knots, people, seed):
    """A table of the segments of 4 cM or more."""
    import msprime

    length = pedigrees.CHROMOSOME_BP
    ends = length * np.arange(1, CHROMOSOMES + 1)
    trees = msprime.sim_ancestry(
        people,
        demography=pedigrees.demography(knots),
        recombination_rate=msprime.RateMap(
            position=[0, *np.c_[ends - 1, ends].ravel()],
            rate=[pedigrees.RATE, np.log(2)] * CHROMOSOMES,
        ),
        model="dtwf",
        end_time=_OLDEST,
        coalescing_segments_only=False,  # or tskit would cut segments where others join their path
        additional_nodes=msprime.NodeType.COMMON_ANCESTOR,
        random_seed=seed,
    )
    rows = []
    shared = trees.ibd_segments(min_span=4e6, max_time=_OLDEST - 1, store_segments=True)
    for (a, b), found in shared.items():
        for left, right in zip(found.left, found.right) if a // 2 != b // 2 else ():
            for i in range(int(left // length), int((right - 1) // length) + 1):
                start, end = max(left - i * length, 0), min(right - i * length, length)
                rows.append((f"s{a // 2}", f"s{b // 2}", i + 1, start, end, (end - start) / 1e6))
    table = pd.DataFrame(rows, columns=["id1", "id2", "chrom", "start", "end", "length_cm"])
    return table[table.length_cm >= 4]


def fitted(table, people):
    samples = pd.DataFrame({"id": [f"s{i}" for i in range(people)]})
    return history.fit(table, samples=samples, chromosomes=_LENGTHS, jobs=1)


def least_error(table, knots):
    samples = pd.DataFrame({"id": [f"s{i}" for i in range(PEOPLE)], "x_km": 0, "y_km": 0})
    stats = ibd.stats(table, samples=samples, chromosomes=_LENGTHS, jobs=1)
    return oracle.error([signal(stats, "auto", screen=True)], knots, _TIMES)


def run():
    scores, least = [], []
    for name, knots in pedigrees.HISTORIES.items():
        for table in (segments(knots, PEOPLE, seed) for seed in SEEDS):
            scores.append(curves.score(fitted(table, PEOPLE), curves.truth_of(name), _TIMES))
            least.append(least_error(table, knots))
    yield from curves.errors("ten histories", scores, 0.3, 0.8)
    yield curves.beside_oracle("ten histories", scores, least)
    yield from curves.bands(scores)
    if (folder := OUTSIDE.parent / "troubles" / "ibd" / "landscapes" / "single").exists():
        tables = {x: folder / f"{x}.tsv" for x in ("samples", "chromosomes")}
        found = history.fit(folder / "segments.ibd.gz", **tables)
        times, truth = np.array([*_IBDNE]), partial(pedigrees.sizes, [(0, 20_000), (30, 2000)])
        ours, peer = (
            curves.score(found, truth, times),
            curves.error([*_IBDNE.values()], truth(times)),
        )
        yield Check("hap-ibd's calls: error at five times, against IBDNe's", ours.error, 0, peer)
        yield Check("hap-ibd's calls: points covered", ours.covered, 0.9, 1)
