"""`ibd call` from PLINK, beside IBIS and hap-ibd where `ibis` and `hap-ibd` are on PATH.

hap-ibd reads the same genotypes as a VCF with the true phase, so its time leaves out phasing.
"""

import numpy as np

from benchmarks import Timing, command, once
from coalscope import ibd
from coalscope.ibd.simulation.genotypes import Genotypes
from verification import ibd_peers
from verification.landscape_genotypes import write_phased, write_plink


def cohort(people, chromosomes, per_cm=150):
    """Positions and alleles on chromosomes of 100 cM, with one allele in 1,000 wrong.

    A pair shares 0.1 segments over 4 cM in each 3,000 cM. Past 4,000 people it shares fewer, since
    so many random segments would join all the genomes.
    """
    rng, count = np.random.default_rng(1), people * min(people, 4000) * chromosomes // 600
    lengths = 4 + rng.exponential(2, count)
    starts = rng.uniform(0, np.maximum(100 - lengths, 0))
    owners = rng.integers([2 * people, 2 * people, chromosomes], size=(count, 3))
    segments = np.column_stack([owners, starts, starts + lengths])
    made = Genotypes(segments, np.full(chromosomes, 100), people, 2, per_cm, 1)
    for positions, alleles in made.chromosomes():
        yield positions, alleles ^ (rng.integers(1000, size=alleles.shape, dtype=np.int16) == 0)


def run(folder):
    sites = list(cohort(2000, 8))
    bed = write_plink(folder / "some", sites, missing=0)
    ibd.call(bed, region="1", jobs=1)  # to compile
    seconds, _ = command("ibd", "call", bed, "--jobs", 1, "-o", folder / "calls.tsv.gz")
    job, peers = "`ibd call`: 2,000 people, 120,000 SNPs", ibd_peers.installed()
    ibis = once(lambda: ibd_peers.ibis(bed))[0] if "ibis" in peers else None
    yield Timing(job, seconds, "2x", "IBIS", ibis)
    if "hap-ibd" in peers:
        phased = write_phased(folder / "phased", sites)
        yield Timing(job, seconds, "", "hap-ibd", once(lambda: ibd_peers.hap_ibd(*phased))[0])

    bed = write_plink(folder / "many", cohort(20_000, 1), missing=0)
    seconds, gigabytes = command("ibd", "call", bed, "--jobs", 1, "-o", folder / "calls.tsv.gz")
    yield Timing(
        "`ibd call`: 20,000 people, 500,000 SNPs",
        seconds * 500_000 / 15_000,
        "20 min, 4 GB",
        remark=f"extrapolated from one chromosome of 15,000 SNPs, which took {gigabytes:.1f} GB",
    )
