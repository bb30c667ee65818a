"""`ld stats` on very many short loci, and on two cores. Genotypes are random."""

import numpy as np

from benchmarks import Timing, command
from coalscope import ld
from coalscope.genotypes.formats.vcf import write_vcf
from coalscope.genotypes.sites import Sites
from verification.regions import sample_table


def written(folder, populations, each, chromosomes):
    """A VCF with a neutral spectrum and 5% missing calls, from each chromosome's positions."""
    names = sample_table(folder / "pops.txt", dict.fromkeys("ABCDEF"[:populations], each))
    rng, genomes = np.random.default_rng(1), 2 * len(names)

    def sites(name, positions):
        copies = np.exp(rng.uniform(0, np.log(genomes), (len(positions), 1))).astype(int)
        alleles = rng.permuted(np.arange(genomes) < copies, axis=1).astype(np.int8)
        alleles[(rng.random((len(positions), len(names))) < 0.05).repeat(2, axis=1)] = -1
        return Sites(name, positions, alleles, None)

    with (folder / "x.vcf").open("wb") as file:
        write_vcf(file, names, {}, (sites(*x) for x in chromosomes.items()))
    return folder / "x.vcf", "--samples", folder / "pops.txt", "-o", folder / "x.npz"


def short_loci(folder, count=40_000):
    rng = np.random.default_rng(1)
    loci = {f"tag{i}": np.unique(rng.integers(1, 150, 1 + rng.poisson(3))) for i in range(count)}
    files = written(folder, 6, 20, loci)
    seconds, gigabytes = command("ld", "stats", *files, "--rate", 1e-8, "--jobs", 1)
    remark = f"{gigabytes:.2f} GB; a file of {files[-1].stat().st_size / 1e6:.0f} MB"
    return Timing(f"LD sums, {count:,} RAD loci, 6 x 20", seconds, "0.5 GB; 50 MB", remark=remark)


def two_cores(folder, sites):
    positions = np.sort(np.random.default_rng(1).choice(500_000, sites, replace=False)) + 1
    files = written(folder, 1, 25, {"1": positions})
    runs = [
        [command("ld", "stats", *files, "--rate", 1e-8, "--jobs", n)[0] for n in (1, 2)]
        for _ in range(3)
    ]
    one, two = map(min, zip(*runs))
    job = f"LD sums, one VCF of {sites:,} sites in 0.5 Mb, --jobs 2"
    size = files[0].stat().st_size / 1e6
    remark = f"each the best of three; {size:.0f} MB; {ld.Stats.load(files[-1]).describe()}"
    return Timing(job, two, "1.85x", "--jobs 1", one, remark)


def run(folder):
    short_loci(folder, 100)  # to compile
    yield short_loci(folder)
    yield two_cores(folder, 120_000)
    yield two_cores(folder, 240_000)
