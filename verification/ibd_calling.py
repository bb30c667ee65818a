"""The fit to segments called from msprime's genotypes, against the fit to the true segments.

Each of four histories has 144 diploids and ten chromosomes of 80 cM. hap-ibd gets the true phase,
and the others get 1% of missing calls. Density is compared at the median age of the fitted
segments. Power is the share of true segments over 5 cM that calls over 4 cM half cover, and a call
is false if true segments over 2 cM cover under half of it. Where more calls are missing, each
sample lacks 0 to 60% at random, or those in the west lack 10% and those in the east 50%.

Sparse SNPs support only long calls, which are fewer. "Exact" is the worst departure of the true
segments themselves, over the lengths that the calls had: no caller could be expected to do better.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from coalscope import ibd
from coalscope.core.errors import InputError
from verification import Check, coverage, ibd_peers
from verification import landscape_genotypes as landscape
from verification.ibd_callers import MARKS, covered, departures

HISTORIES, SEEDS = ("constant", "growing", "shrinking", "young"), range(1, 11)
CASES = [(20, 0), (20, 0.01), (50, 0.005), (150, 0), (150, 0.002), (150, 0.01), (2000, 0.01)]
BESIDE_PEERS = (150, 0.002)
LOST = {
    "0 to 60% missing": np.random.default_rng(1).uniform(0, 0.6, len(landscape.CELLS)),
    "half missing in the east": np.where(2 * landscape.CELLS[:, 0] < landscape.SAMPLED, 0.1, 0.5),
}
CASES += [(150, 0.005, name) for name in LOST]


def called(folder, chromosomes, case):
    """Each caller's file of segments, unless the genotypes are too sparse."""
    sites = list(landscape.typed(chromosomes, per_cm=case[0], errors=case[1]))
    bed = landscape.write_plink(folder / "typed", sites, lost=LOST.get(case[-1], 0))
    peers = ibd_peers.installed()
    try:
        ibd.call(bed, jobs=1).save(files := folder / "calls.tsv")
    except InputError as error:
        if "too sparse" not in str(error):
            raise
        return
    yield "ibd call", files
    if case == BESIDE_PEERS and "ibis" in peers:
        yield "IBIS", ibd_peers.ibis(bed)
    if case == BESIDE_PEERS and "hap-ibd" in peers:
        yield "hap-ibd", ibd_peers.hap_ibd(*landscape.write_phased(folder / "phased", sites))


def compared(folder, history):
    """For each case and caller: the departures, whether intervals cover, and power and errors."""
    chromosomes = [landscape.chromosome(history, seed) for seed in SEEDS]
    true = landscape.true_segments(chromosomes)
    wanted = ibd.fit(landscape.stats_of(true, len(SEEDS)), errors="none", jobs=1)
    for case in CASES:
        for caller, path in called(folder, chromosomes, case):
            if caller == "ibd call":
                stats = ibd.stats(path, samples=landscape.SAMPLES, jobs=1)
            else:
                stats = landscape.stats_of(path, len(SEEDS))
            found = ibd.fit(stats, jobs=1)
            rates = case == BESIDE_PEERS and ibd_peers.power_and_false(ibd_peers.table(path), true)
            lengths = {"lengths_cm": f"{found.pooled.edges_cm[0]}:20"}
            exact = ibd.fit(landscape.stats_of(true, len(SEEDS), **lengths), errors="none", jobs=1)
            both = departures(found, wanted), departures(exact, wanted)
            yield (caller, case), (both, covered(found, wanted), rates)


def checks(rows):
    for (caller, (per_cm, errors, *lost)), own in sorted(rows.items(), key=lambda x: x[0][1]):
        data = f"{per_cm:,} SNPs per cM", f"{errors:.1%} errors", *lost
        label = ", ".join([caller, *data, f"{len(own)} fits"])
        for (name, mark), (column, exact) in zip(MARKS.items(), np.transpose([x[0] for x in own])):
            beside = f"mean {column.mean():+.3f}; exact {max(exact, key=abs):+.3f}"
            yield Check(f"{label}: worst {name} ({beside})", max(column, key=abs), -mark, mark)
    held = [x[1] for own in rows.values() for x in own]
    for name, column in zip(MARKS, np.transpose(held)):
        yield coverage(f"intervals of {name} hold the true segments' estimate", column, 0.9, 1)
    rates = {
        caller: np.mean([x[2] for x in own], axis=0)
        for (caller, case), own in rows.items()
        if case == BESIDE_PEERS
    }
    power, false = rates.pop("ibd call")
    beside = ["".join(f"; {name} {x[i]:.3f}" for name, x in rates.items()) for i in (0, 1)]
    yield Check(f"ibd call's power, at 150 SNPs per cM and 0.2% errors{beside[0]}", power, 0.95, 1)
    yield Check(f"ibd call's share of false calls there{beside[1]}", false, 0, 0.25)


def run():
    rows = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for history in HISTORIES:
            for key, row in compared(Path(folder), history):
                rows[key].append(row)
    yield from checks(rows)
