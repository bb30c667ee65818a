"""`ibd call` from PLINK, beside IBIS if `ibis` is on PATH."""

import shutil
import subprocess

import numpy as np

from benchmarks import Timing, command, once
from coalscope import ibd
from coalscope.ibd.simulation.genotypes import Genotypes


def cohort(prefix, people, chromosomes, per_cm=150):
    """Chromosomes of 100 cM. A pair shares 0.1 segments over 4 cM in each 3,000 cM.

    Past 4,000 people it shares fewer, since so many random segments would join all the genomes.
    """
    rng, count = np.random.default_rng(1), people * min(people, 4000) * chromosomes // 600
    lengths = 4 + rng.exponential(2, count)
    starts = rng.uniform(0, np.maximum(100 - lengths, 0))
    owners = rng.integers([2 * people, 2 * people, chromosomes], size=(count, 3))
    segments = np.column_stack([owners, starts, starts + lengths])
    made = Genotypes(segments, np.full(chromosomes, 100), people, 2, per_cm, 1)
    with prefix.with_suffix(".bed").open("wb") as bed, prefix.with_suffix(".bim").open("w") as bim:
        bed.write(b"\x6c\x1b\x01")
        for name, (positions, alleles) in enumerate(made.chromosomes(), 1):
            alleles ^= rng.integers(1000, size=alleles.shape, dtype=np.int16) == 0
            codes = np.uint8([3, 2, 0])[alleles[:, ::2] + alleles[:, 1::2]].reshape(-1, 4)
            bed.write(sum(codes[:, i] << 2 * i for i in range(4)).tobytes())
            bim.writelines(f"{name} {name}_{x} {x / 1e6} {x} C A\n" for x in positions.tolist())
    prefix.with_suffix(".fam").write_text("".join(f"s{i} s{i} 0 0 0 -9\n" for i in range(people)))
    return prefix.with_suffix(".bed")


def run(folder):
    bed = cohort(folder / "some", 2000, 8)
    ibd.call(bed, region="1", jobs=1)  # to compile
    seconds, _ = command("ibd", "call", bed, "--jobs", 1, "-o", folder / "calls.tsv.gz")
    peer = None
    if shutil.which("ibis"):
        call = ["ibis", "-b", folder / "some", "-min_l", "4", "-f", folder / "ibis"]
        peer, _ = once(lambda: subprocess.run(call, check=True, capture_output=True))
    yield Timing("`ibd call`: 2,000 people, 120,000 SNPs", seconds, "2x", "IBIS", peer)

    bed = cohort(folder / "many", 20_000, 1)
    seconds, gigabytes = command("ibd", "call", bed, "--jobs", 1, "-o", folder / "calls.tsv.gz")
    yield Timing(
        "`ibd call`: 20,000 people, 500,000 SNPs",
        seconds * 500_000 / 15_000,
        "20 min, 4 GB",
        remark=f"extrapolated from one chromosome of 15,000 SNPs, which took {gigabytes:.1f} GB",
    )
