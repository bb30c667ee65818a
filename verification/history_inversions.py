"""Does `history` leave out inversions, and nothing else? The genomes are those of `history_recent`,
or 5 chromosomes from a constant 10,000 diploids. Within an inversion, a share of the sites differ
between its arrangements, which are inherited as one common allele there is. The error is as in
`history_recent`, less that on the same genome without inversions.
"""

import numpy as np

from verification import Check, curves, pedigrees

SEEDS, LARGE = range(103, 105), 10_000
CASES = {  # the Mb of each inversion, the share of its sites, and the chromosomes that have one
    "one of 10 Mb": (10, 0.3, [3]),
    "three of 10 Mb": (10, 0.3, [2, 3, 5]),
    "a young one of 30 Mb": (30, 0.1, [3]),
}


def inverted(genomes, megabases, share, chromosomes, seed):
    rng, alleles = np.random.default_rng(seed), genomes.alleles.copy()
    is_within = np.abs(genomes.positions - 5e7) < megabases * 5e5
    for chromosome in chromosomes:
        inside = np.flatnonzero(is_within & (genomes.chromosomes == chromosome))
        marker = inside[np.abs(alleles[inside].mean(axis=(1, 2)) - 0.35).argmin()]
        alleles[inside[rng.random(len(inside)) < share]] = genomes.alleles[marker]
    return genomes._replace(alleles=alleles)


def is_named(fit):
    return any("as in an inversion" in x for x in fit.warnings)


def genomes(seed):
    model = pedigrees.demography([(0, LARGE)])
    large = pedigrees.cached("large", model, 50, seed, chromosomes=5)
    yield "10,000 diploids", large, lambda times: np.full(len(times), LARGE)
    for name in "constant", "crash":
        yield name, pedigrees.of_history(name, 50, seed), curves.truth_of(name)


def run():
    excess, covered, plain = {}, [], []
    for seed in SEEDS:
        for history, own, truth in genomes(seed):
            plain.append(curves.fitted(own))
            for name, case in CASES.items():
                score = curves.score(curves.fitted(inverted(own, *case, seed)), truth)
                more = score.error - curves.score(plain[-1], truth).error
                excess.setdefault(f"{history}, {name}", []).append(more)
                covered.append(score.covered)
    for name, own in excess.items():
        yield Check(f"{name}: added error, worst of {len(own)}", max(own), -np.inf, 0.15)
    yield Check(f"points covered, mean of {len(covered)} fits", np.mean(covered), 0.9, 1)
    plain += [curves.fitted(pedigrees.of_history(x, 50, 101)) for x in pedigrees.FRESH]
    yield Check(f"false alarms in {len(plain)}", sum(map(is_named, plain)), 0, 0)
