"""What `sfs compare` concludes from a VCF of msprime's, under sweepstakes and with migrants.

Each VCF has 50 unphased diploids, with pi = rho = 0.0004, and goes through `sfs stats` and the
quality check. Where events are shared, all chromosomes take part in one drawn history of large
families. The migrants come from a second deme, and those data sets have 20 Mb.
"""

import math
import tempfile
from pathlib import Path

import numpy as np

from coalscope import sfs
from coalscope.sfs.fitting import Data
from coalscope.sfs.testing import linked
from verification import Check
from verification import linked_genomes as genomes

PI = 4e-4
FORMS = "unfolded", "folded"
POWER = [  # alpha, megabases, whether events are shared, data sets, least power in each form
    (1.5, 50, True, 30, (0.9, 0.8)),
    (1.5, 50, False, 15, (0.9, 0.8)),
    (1.8, 200, False, 8, (0.9, 0.5)),
]
MIGRANTS = [(0.2, 1), (0.5, 3), (2, 3), (5, 5), (1, 25), (0.2, 0), (2, 0)]  # 4 N m; those sampled
EACH = 4  # data sets


def stats_of(ancestry, chromosomes, bases, pi, rho, seed):
    genome = genomes.genome(ancestry, chromosomes, bases, pi, rho, seed)
    with tempfile.TemporaryDirectory() as folder:
        return sfs.stats(genomes.written(genome, Path(folder, "genotypes.vcf")), jobs=1)


def conclusions(ancestry, megabases, seed):
    """Those of `sfs compare` in each form, without its ranking of models."""
    stats = stats_of(ancestry, 10 * megabases, 99_999, PI, PI, seed)
    both = Data(stats), Data(stats, folded=True)
    tests = [linked.test(x.pairs(), x) for x in both]
    return [linked.outcome(x, folded=bool(f)).conclusion for f, x in enumerate(tests)]


def under_sweepstakes(alpha, megabases, is_shared, i):
    rng = np.random.default_rng([18, megabases, is_shared, i])
    model = genomes.shared_sweepstakes(alpha, rng) if is_shared else genomes.sweepstakes(alpha)
    return conclusions(model, megabases, int(rng.integers(1, 2**31)))


def power(alpha, megabases, is_shared, count, least):
    found = np.array([under_sweepstakes(alpha, megabases, is_shared, i) for i in range(count)])
    case = f"Beta({alpha}), {megabases} Mb{', shared events' * is_shared}, {count} data sets"
    shares = (found == "multiple-mergers").mean(axis=0)
    for f, form in enumerate(FORMS):
        yield Check(f"{case}, {form}: power", shares[f], least[f], 1)
    if is_shared:
        wrong = (found == "size-change").mean(axis=0).max()
        yield Check(f"{case}, the worse form: concluded size-change", wrong, 0, 0.07)
        plan = sfs.power(megabases=megabases, diversity=PI, values={"alpha": alpha}, jobs=1)
        foreseen = plan.genomes.powers[0][0]
        error = 2 * math.sqrt(foreseen * (1 - foreseen) / count)
        name = f"{case}, unfolded: power, where `sfs power` gives {foreseen:.2f}"
        yield Check(name, shares[0], foreseen - error, min(foreseen + error, 1))


def migrants():
    def with_migrants(i):
        rate, sampled = MIGRANTS[i // EACH]
        return conclusions(genomes.islands(rate, {0: 50 - sampled, 1: sampled}), 20, 500 + i)

    found = np.array([*map(with_migrants, range(EACH * len(MIGRANTS)))]) == "multiple-mergers"
    is_sampled = np.repeat([x > 0 for _, x in MIGRANTS], EACH)
    for name, rows in ("1 to 25 migrants", is_sampled), ("an unsampled deme", ~is_sampled):
        for f, form in enumerate(FORMS):
            case = f"{name}, {rows.sum()} data sets, {form}"
            yield Check(f"{case}: concluded multiple-mergers", found[rows, f].mean(), 0, 0.07)


def run():
    yield from migrants()
    for case in POWER:
        yield from power(*case)
