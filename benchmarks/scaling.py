"""Time and peak memory of each `stats` command on one core, as the job grows tenfold.

Genotypes and segments are random, since only their number matters here.
"""

import numpy as np
import pandas as pd
import pysam

from benchmarks import Timing, command
from coalscope.genotypes.formats.vcf import write_vcf
from coalscope.genotypes.sites import Sites
from verification.regions import sample_table

SITES_PER_MB = 7000  # held at every sample size, so that only the width of a record grows
HUMAN_SITES_PER_MB, HUMAN_MB, HUMAN_RATE = 28_000, 2900, 1.2e-8


def genotypes(folder, megabases, populations, each, density=SITES_PER_MB):
    """A VCF, and the options that name it and its sample table."""
    names = sample_table(folder / "pops.txt", dict.fromkeys("ABCDE"[:populations], each))
    rng, genomes = np.random.default_rng(1), 2 * len(names)
    shares = np.exp(rng.uniform(np.log(1 / genomes), 0, (2000, 1)))  # the neutral spectrum
    pool = (rng.random((2000, genomes), np.float32) < shares).astype(np.int8)
    pool[np.arange(2000), rng.integers(genomes, size=2000)] ^= 1
    pool = pool[pool.min(axis=1) < pool.max(axis=1)]
    positions = np.sort(rng.choice(megabases * 10**6, megabases * density, replace=False)) + 1
    batches = (
        Sites("1", x, pool[rng.integers(len(pool), size=len(x))], None)
        for x in np.array_split(positions, len(positions) // 1000)
    )
    with (folder / "x.vcf").open("wb") as file:
        write_vcf(file, names, {"1": megabases * 10**6}, batches)
    pysam.tabix_compress(str(folder / "x.vcf"), str(folder / "x.vcf.gz"), force=True)
    (folder / "x.vcf").unlink()
    return folder / "x.vcf.gz", "--samples", folder / "pops.txt"


def segments(folder, chromosomes, samples, per_sample=10):
    """A file in hap-ibd's layout, with so many segments for each sample and chromosome."""
    rng, ids = np.random.default_rng(1), np.char.add("S", np.arange(samples).astype(str))
    places = {"id": ids, "x_km": rng.random(samples), "y_km": rng.random(samples)}
    pd.DataFrame(places).to_csv(folder / "samples.csv", index=False)
    (folder / "genome.txt").write_text("".join(f"{i + 1} 160\n" for i in range(chromosomes)))
    with (folder / "x.ibd").open("w") as file:
        for chromosome in range(1, chromosomes + 1):
            first, second = ids[rng.integers(samples, size=(2, samples * per_sample))]
            length = (4 / (1 - 0.96 * rng.random(len(first))) ** 0.5).round(3)
            start = (rng.uniform(0, 160 - length) * 1e6).astype(int)
            columns = first, 1, second, 2, chromosome, start, start + (1e6 * length).astype(int)
            table = pd.DataFrame(dict(enumerate([*columns, length])))
            table.to_csv(file, sep="\t", header=False, index=False)
    tables = "--samples", folder / "samples.csv", "--chromosomes", folder / "genome.txt"
    return folder / "x.ibd", *tables


def timed(folder, method, job, *arguments):
    seconds, gigabytes = command(method, "stats", *arguments, "--jobs", 1, "-o", folder / "x.npz")
    return Timing(f"`{method} stats`, {job}", seconds, "", remark=f"{gigabytes:.2f} GB")


def both(folder, job, files, rate=1e-8):
    return [timed(folder, "ld", job, *files, "--rate", rate), timed(folder, "sfs", job, *files)]


def run(folder):
    both(folder, "to compile", genotypes(folder, 1, 3, 10))
    for megabases, each in ((10, 100), (100, 100), (10, 1000)):
        job = f"{megabases} Mb, 3 x {each:,} diploids"
        yield from both(folder, job, genotypes(folder, megabases, 3, each))
    for chromosomes, samples in ((4, 10_000), (40, 10_000), (4, 100_000)):
        job = f"{chromosomes} chromosomes, {samples:,} samples, "
        job += f"{chromosomes * samples * 10:,} segments"
        yield timed(folder, "ibd", job, *segments(folder, chromosomes, samples))
    job = f"4 Mb like a human's, {HUMAN_SITES_PER_MB:,} sites to the Mb, 5 x 500 diploids"
    for row in both(folder, job, genotypes(folder, 4, 5, 500, HUMAN_SITES_PER_MB), HUMAN_RATE):
        hours = row.seconds * HUMAN_MB / 4 / 3600
        yield row._replace(remark=f"{row.remark}; {hours:.1f} core-hours for {HUMAN_MB:,} Mb")
