"""Do the default intervals hold the truth, from unphased genotypes with missing calls?

Each data set is a random draw of 1 Mb regions from a large pool that msprime simulated.
"""

import tempfile
from pathlib import Path

import demes
import msgspec
import numpy as np

from coalscope import ld
from coalscope.ld.models import Model
from verification import coverage, covers, regions

POOL, MISSING = 2500, 0.1


def epoch(deme, index, field):
    return [{"demes": {deme: {"epochs": {index: field}}}}]


SPLIT = """
time_units: generations
demes:
- {{name: anc, epochs: [{{start_size: {Na}, end_time: {T}}}]}}
- {{name: A, ancestors: [anc], epochs: [{{start_size: {N0}}}]}}
- {{name: B, ancestors: [anc], epochs: [{{start_size: {N1}}}]}}
"""
SPLIT_PARAMETERS = {
    "Na": epoch("anc", 0, "start_size"),
    "T": epoch("anc", 0, "end_time"),
    "N0": epoch("A", 0, "start_size"),
    "N1": epoch("B", 0, "start_size"),
}
# name: the model, its parameters, their true values, and the samples
STUDIES = {
    "growth": (
        "time_units: generations\ndemes:\n"
        "- {{name: A, epochs: [{{start_size: {Na}, end_time: {T}}}, {{end_size: {N}}}]}}",
        {
            "Na": epoch("A", 0, "start_size"),
            "T": epoch("A", 0, "end_time"),
            "N": epoch("A", 1, "end_size"),
        },
        {"Na": 5000, "T": 2000, "N": 30_000},
        {"A": 20},
    ),
    "split": (
        SPLIT + "migrations: [{{demes: [A, B], rate: {m}}}]",
        SPLIT_PARAMETERS | {"m": [{"migrations": {0: "rate"}}]},
        {"Na": 10_000, "T": 1500, "N0": 2000, "N1": 20_000, "m": 1e-4},
        {"A": 10, "B": 10},
    ),
    "admixture": (
        SPLIT + "pulses: [{{sources: [A], dest: B, proportions: [{f}], time: {Tp}}}]",
        SPLIT_PARAMETERS
        | {"f": [{"pulses": {0: {"proportions": 0}}}], "Tp": [{"pulses": {0: "time"}}]},
        {"Na": 8000, "T": 4000, "N0": 8000, "N1": 3000, "f": 0.2, "Tp": 300},
        {"A": 10, "B": 10},
    ),
}


def model_of(name):
    text, places, truth, _ = STUDIES[name]
    entries = [{"name": key, "values": values} for key, values in places.items()]
    return {
        "model": demes.loads_asdict(text.format(**truth)),
        "parameters": {"parameters": entries},
    }


def pool(name):
    truth, samples = STUDIES[name][2:]
    graph, rng = Model(**model_of(name)).graph(truth), np.random.default_rng(1)

    def with_missing(positions, haplotypes):
        lost = rng.random((len(positions), haplotypes.shape[1] // 2)) < MISSING
        return positions, np.where(lost.repeat(2, axis=1), -1, haplotypes)

    with tempfile.TemporaryDirectory() as folder:
        vcf, table = Path(folder) / "pool.vcf", Path(folder) / "samples.tsv"
        simulated = (with_missing(*region) for region in regions.cached(name, graph, samples, POOL))
        regions.write_vcf(vcf, simulated, regions.sample_table(table, samples))
        return ld.stats(vcf, samples=table, rate=regions.RATE)


def draw(stats, count, rng):
    chosen = np.isin([int(name) for name, _ in stats.blocks], 1 + rng.choice(POOL, count, False))
    fields = msgspec.structs.asdict(stats)
    arrays = {
        k: x[chosen] for k, x in fields.items() if np.shape(x)[:1] == chosen.shape and k != "blocks"
    }
    return msgspec.structs.replace(
        stats, blocks=[b for b, c in zip(stats.blocks, chosen) if c], **arrays
    )


def run(replicates=400):
    for name, (_, _, truth, _) in STUDIES.items():
        stats, rng = pool(name), np.random.default_rng(2)
        for count in (100, 30):
            fits = [ld.fit(draw(stats, count, rng), **model_of(name)) for _ in range(replicates)]
            for key, value in truth.items():
                yield coverage(
                    f"{name}, {count} regions: {key}", [covers(f, key, value) for f in fits]
                )
