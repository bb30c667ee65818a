"""False rejections by the test on pairs of linked sites, on unphased diploids from msprime.

The 200 random histories played no part in building the test. Each has 10 to 100 diploids, pi from
0.0002 to 0.02, rho from a fifth of pi to 3 times it, recurrent mutation, and as many sites as 20 to
50 Mb hold at pi = 0.0004. Each is tested as it is, and with one trouble or all seven. The pairs are
tested without the quality check, and without the checks that can make a result undecided.
"""

from functools import reduce

import numpy as np
from scipy.stats import binom

from coalscope.sfs.pairs import contrasts, shapes
from coalscope.sfs.pairs.counting import Pairs
from verification import Check
from verification import linked_genomes as genomes

HISTORIES = 200
FORMS = "unfolded", "folded"
TROUBLES = {name: [x] for name, x in genomes.TROUBLES.items()}
TROUBLES["all of those"] = [*genomes.TROUBLES.values()]


def p_values(counts):
    """[form, (against sizes, against mergers)]."""
    both = Pairs(counts, False, "outbred"), Pairs(counts @ shapes.folding().T, True, "outbred")
    found = map(contrasts.weigh, both)
    return [[x.against_sizes.p_value, x.against_mergers.p_value] for x in found]


def under_history(i):
    """Counts of pairs without a trouble, and with one."""
    rng = np.random.default_rng([23, i])
    pi, ratio, people = np.exp(rng.uniform(np.log([2e-4, 0.2, 10]), np.log([0.02, 3, 101])))
    bases = int(np.clip(25 / pi / max(ratio, 1), 1500, 99_000))
    count = round(rng.uniform(8000, 20_000) / pi / bases)
    history = genomes.random_history(rng, int(people))
    clean = genomes.genome(history, count, bases, pi, ratio * pi, 6000 + i)
    troubles = [*TROUBLES.values()][i % len(TROUBLES)]
    spoiled = reduce(lambda genome, trouble: trouble(genome, rng), troubles, clean)
    return [genomes.pairs_of(clean), genomes.pairs_of(spoiled)]


def run():
    found = np.array([[*map(p_values, under_history(i))] for i in range(HISTORIES)]) <= 0.05
    for f, form in enumerate(FORMS):
        clean, spoiled = found[:, 0, f], found[:, 1, f]
        yield Check(f"{HISTORIES} histories, {form}: rejected", clean[:, 0].mean(), 0, 0.07)
        yield Check(f"the same with troubles, {form}: rejected", spoiled[:, 0].mean(), 0, 0.07)
        by_trouble = spoiled[:, 0].reshape(-1, len(TROUBLES))
        worst, count = by_trouble.mean(axis=0).argmax(), len(by_trouble)
        name = f"the worst {count} of them, {form} ({[*TROUBLES][worst]})"
        most = binom.ppf(1 - 0.05 / len(TROUBLES), count, 0.05) / count
        yield Check(name, by_trouble[:, worst].mean(), 0, most)
        decided = (clean[:, 1] & ~clean[:, 0]).mean()
        yield Check(f"{HISTORIES} histories, {form}: concluded size-change", decided, 0.5, 1)
