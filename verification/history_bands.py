"""`history` from shared segments, and the coverage of its band. The segments are the true ones
of 100 diploids from msprime's Wright-Fisher model, with one pedigree and 10 chromosomes of 100 cM.
The error is the root mean square of log(estimate / truth) over generations 4 to 50, and coverage
counts all the points of each curve.
"""

import numpy as np
import pandas as pd

from coalscope import history
from verification import Check, pedigrees

SEEDS, PEOPLE, CHROMOSOMES = range(201, 205), 100, 10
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
    lengths = {str(i + 1): 100 for i in range(CHROMOSOMES)}
    return history.fit(table, samples=samples, chromosomes=lengths, jobs=1)


def error(curve, truth, times):
    """Past a curve's ends, its last values count."""
    found = [curve.at(t).estimate for t in times]
    return float(np.sqrt(np.mean(np.log(found / truth(times)) ** 2)))


def covered(curve, truth):
    true = truth(np.array(curve.generations))
    return float(np.mean((curve.lower <= true) & (true <= curve.upper)))


def run():
    errors, shares, p_values = [], {}, []
    for name, knots in pedigrees.HISTORIES.items():
        for seed in SEEDS:
            found = fitted(segments(knots, PEOPLE, seed), PEOPLE)

            def truth(times, knots=knots):
                return pedigrees.sizes(knots, times)

            errors.append(error(found.history, truth, np.arange(4, 51)))
            shares.setdefault(name, []).append(covered(found.history, truth))
            p_values.append(found.fit_p_value)
    by_history = [np.mean(x) for x in shares.values()]
    yield Check(f"error, mean of {len(errors)} fits", np.mean(errors), 0, 0.3)
    yield Check("error, worst fit", max(errors), 0, 0.8)
    yield Check("points covered", np.mean(by_history), 0.9, 0.98)
    yield Check("points covered, worst history", min(by_history), 0.8, 1)
    yield Check("share of fit_p_value under 0.05", np.mean(np.less(p_values, 0.05)), 0, 0.125)
