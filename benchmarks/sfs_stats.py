"""`sfs stats` beside the mere reading of its input, and its memory on awkward genomes."""

import cyvcf2
import numpy as np

from benchmarks import OUTSIDE, Timing, command, warm
from coalscope import sfs
from coalscope.genotypes.formats.vcf import write_vcf
from coalscope.genotypes.sites import Sites


def _alleles(rng, sites, genomes):
    return (rng.random((sites, genomes)) < genomes ** -rng.random((sites, 1))).astype(np.int8)


def _vcf(path, people, loci, sites, missing):
    rng, names = np.random.default_rng(1), [f"scaffold_{i}" for i in range(loci)]

    def batches():
        for name in names:
            gaps = (rng.random((sites, people)) < missing).repeat(2, axis=1)
            alleles = np.where(gaps, -1, _alleles(rng, sites, 2 * people))
            yield Sites(name, 50 * np.arange(1, sites + 1), alleles, None)

    with path.open("wb") as file:
        write_vcf(file, [f"s{i}" for i in range(people)], dict.fromkeys(names, 10**7), batches())
    return path


def _alignments(folder, count, genomes, length):
    rng = np.random.default_rng(1)
    for i in range(count):
        letters = np.full((genomes, length), ord("A"), np.uint8)
        letters[:, ::20] += 2 * _alleles(rng, length // 20, genomes).T.astype(np.uint8)
        records = (b">s%d\n%s\n" % (j, row.tobytes()) for j, row in enumerate(letters))
        (folder / f"{i}.fasta").write_bytes(b"".join(records))
    return sorted(folder.glob("*.fasta"))


def _beside_reading(job, path, **options):
    def read():
        for record in cyvcf2.VCF(path):
            record.genotype.array()

    seconds = warm(lambda: sfs.stats(path, jobs=1, **options))
    return Timing(job, seconds, "near the reading", "cyvcf2, reading alone", warm(read))


def _whole_command(job, inputs, *options):
    output = inputs[0].with_name("out.npz")
    seconds, gigabytes = command("sfs", "stats", *inputs, "--jobs", 1, "-o", output, *options)
    return Timing(job, seconds, "under 1 GB", remark=f"{gigabytes:.2f} GB, as a command")


def run(folder):
    if (real := OUTSIDE / "kg_chr20").is_dir():
        path, table = real / "kg_chr20.vcf.gz", real / "kg_chr20.pops.txt"
        yield _beside_reading("Spectra of kg_chr20", path, samples=table)
    path = _vcf(folder / "wide.vcf", 2500, 10, 2000, 0.05)
    yield _beside_reading("Spectrum, 2,500 diploids, 20,000 sites, 5% missing", path)
    yield _whole_command("The same", [path])
    yield _whole_command(
        "The same with pairs, 200 genomes", [path], "--sample-size", 200, "--pair-distance", 1000
    )
    path = _vcf(folder / "draft.vcf", 50, 100_000, 3, 0.05)
    yield _whole_command("Spectrum, 50 diploids, 100,000 scaffolds", [path])
    yield _whole_command(
        "Spectrum, 2,000 alignments of 100 x 1 kb", _alignments(folder, 2000, 100, 1000)
    )
