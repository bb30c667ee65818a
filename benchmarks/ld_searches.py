"""Whole searches, with the intervals of every model reported, on 100 Mb with admixture.

A whole run of GADMA takes too long. Its time is a baseline that `gadma_run` extrapolates.
"""

from functools import partial

from benchmarks import Timing, once
from coalscope import ld
from verification import random_histories

GOALS = {3: "20 s; 1,000x", 4: "2 min", 5: "10 min"}
GADMA_EVALUATIONS, GADMA_SECONDS_EACH = 11_292, 0.576  # of one run, for one given tree


def run(folder):
    ld.search(random_histories.stats(3, 0), jobs=1)
    for count, goal in GOALS.items():
        stats = random_histories.stats(count, 7)
        seconds, found = once(partial(ld.search, stats, jobs=1))
        remark = f"{found.screened} screened, {found.fitted} fitted, {len(found.models)} reported"
        peer = GADMA_EVALUATIONS * GADMA_SECONDS_EACH if count == 3 else None
        yield Timing(f"{count} populations", seconds, goal, "GADMA, extrapolated", peer, remark)
