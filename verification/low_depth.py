"""Do `ld` and `sfs` give the truth from calls spoiled by low depth, a threshold or a filter?

Each data set for `ld` is 40 Mb of its own, and each trouble spoils the same ones.
"""

import itertools as it
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coalscope import InputError, ld, sfs
from coalscope.demography import models
from verification import Check, coverage, haplotype_pools, regions, spoiled_calls
from verification.spoiled_calls import clean, gq_filter, low_depth, uneven_depth

REGIONS, PEOPLE = 40, 20
REPLICATES = {"decline": 40, "isolation": 20, "islands": 20}
HISTORIES = {
    "decline": ("two-epoch", {"Na": 7000, "T": 600, "N": 2000}, {"A": 12}),
    "isolation": (
        "split-mig",
        {"Na": 4000, "T": 2500, "N0": 6000, "N1": 2000, "m": 2.5e-4},
        {"A": 15, "B": 6},
    ),
    "islands": (
        "island",
        {"N0": 1000, "N1": 2500, "N2": 1500, "m": 2e-4},
        {"A": 6, "B": 7, "C": 9},
    ),
}


class Trouble(NamedTuple):
    spoil: object
    with_reads: bool = False
    selfing: float = 0.0

    def write(self, path, names, haplotypes, rng):
        inbreeding = 1 - 0.5 ** (rng.geometric(1 - self.selfing, len(names)) - 1.0)
        calls = (
            (at, self.spoil(spoiled_calls.selfed(x, rng, inbreeding), rng)) for at, x in haplotypes
        )
        return spoiled_calls.write(path, names, calls, with_reads=self.with_reads)


TWO_READS = partial(low_depth, depth=4, fewest=2)
TROUBLES = {
    "clean": Trouble(clean),
    "depth 8, calls only": Trouble(partial(low_depth, depth=8)),
    "depth 5, calls only": Trouble(partial(low_depth, depth=5)),
    "uneven depth 5, with AD": Trouble(partial(uneven_depth, depth=5), True),
    "two reads, with AD": Trouble(TWO_READS, True),
    "GQ filter, calls only": Trouble(partial(gq_filter, depth=10)),
    "selfing of 0.7 at depth 5, calls only": Trouble(partial(low_depth, depth=5), selfing=0.7),
}


def _under_selfing(truth, rate):
    """The history of a selfer whose haplotypes are like those of an outcrosser with `truth`."""
    f = rate / (2 - rate)
    factors = {"N": (1 + f) / (1 - f), "T": 1 / (1 - f), "m": 1 - f}
    return {name: x * factors[name[0]] for name, x in truth.items()}


def fits(history, replicates, folder, troubles=TROUBLES):
    """For each replicate and trouble: each parameter's estimate, and its truth."""
    model, truth, samples = HISTORIES[history]
    graph, _ = models.build(model, None, truth, list(samples))
    pool = regions.cached(history, graph, samples, REGIONS * replicates)
    names, rng = regions.sample_table(table := folder / "s.tsv", samples), np.random.default_rng(1)
    for _ in range(replicates):
        haplotypes = list(it.islice(pool, REGIONS))
        for label, trouble in troubles.items():
            path = trouble.write(folder / "in.vcf", names, haplotypes, rng)
            stats = ld.stats(path, samples=table, rate=regions.RATE, jobs=1)
            found = ld.fit(stats, model=model, jobs=1)
            yield label, {name: (found.parameters[name], x) for name, x in truth.items()}
            if trouble.selfing:
                own, census = found.causes[-1].parameters, _under_selfing(truth, trouble.selfing)
                yield f"{label}; under selfing", {x: (own[x], census[x]) for x in truth}


def _coverage(history, replicates, folder):
    held = {}
    for label, found in fits(history, replicates, folder):
        row = [x.lower is not None and x.lower <= truth <= x.upper for x, truth in found.values()]
        held.setdefault(label, []).append(row)
    for label, rows in held.items():
        worst = np.argmin(np.sum(rows, axis=0))
        name = f"{history}, {label}: worst parameter ({[*HISTORIES[history][1]][worst]})"
        yield coverage(name, [row[worst] for row in rows], 0.9, 0.98)


def _draws(pool, count, rng):
    for _ in range(count):
        chosen = rng.permutation(len(pool[0].packed))[: 2 * PEOPLE]
        yield [(x.positions, x.haplotypes(chosen)) for x in pool]


def spectra(history, folder, draws=3):
    """Each estimate less that from the same people's true calls, at the same sample size."""
    pool, options, name = {
        "growth": ((60, 1), {"model": "kingman", "growth": True}, "growth"),
        "sweepstakes": ((6, 1, 10_000_000), {"model": "beta"}, "alpha"),
    }[history]
    names, rng, ratios = [f"s{i}" for i in range(PEOPLE)], np.random.default_rng(1), {}

    def estimate(stats, size):
        return sfs.fit(stats, sample_size=size, intervals="none", jobs=1, **options).values[name]

    for haplotypes in _draws(haplotype_pools.pool(history, 150, *pool), draws, rng):
        write = partial(Trouble.write, path=folder / "in.vcf", names=names, haplotypes=haplotypes)
        true = sfs.stats(write(TROUBLES["clean"], rng=rng), jobs=1)
        for label, trouble in it.islice(TROUBLES.items(), 1, None):
            size = (stats := sfs.stats(write(trouble, rng=rng), jobs=1)).sample_size()
            ratios.setdefault(label, []).append(estimate(stats, size) / estimate(true, size))
    margin = 0.1 if name == "growth" else 0.02
    for label, found in ratios.items():
        yield Check(
            f"{name}, {label}: over the true calls'", np.mean(found), 1 - margin, 1 + margin
        )


def stops(folder, draws=10):
    rng, names = np.random.default_rng(1), [f"s{i}" for i in range(PEOPLE)]
    stopped = []
    for haplotypes in _draws(haplotype_pools.pool("decline", 150, 60, 1)[:20], draws, rng):
        try:
            sfs.stats(Trouble(TWO_READS).write(folder / "in.vcf", names, haplotypes, rng), jobs=1)
            stopped.append(False)
        except InputError as error:
            stopped.append("two reads" in str(error))
    yield Check("two reads, calls only: share that stop", np.mean(stopped), 1, 1)


def run():
    with tempfile.TemporaryDirectory() as name:
        for history in HISTORIES:
            yield from _coverage(history, REPLICATES[history], Path(name))
        for history in "growth", "sweepstakes":
            yield from spectra(history, Path(name))
        yield from stops(Path(name))
