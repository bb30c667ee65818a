"""The test on pairs of sites from a whole genome, and a fit to a very large sample."""

from functools import partial

import cyvcf2

from benchmarks import Timing, once
from coalscope import sfs
from verification import linked_genomes as genomes


def run(folder):
    sweepstakes = genomes.sweepstakes(1.5)
    small, large = (genomes.genome(sweepstakes, x, 99_999, 4e-4, 4e-4, 1) for x in (50, 5000))
    sfs.compare(sfs.stats(genomes.written(small, folder / "small.vcf"), jobs=1), jobs=1)
    vcf = genomes.written(large, folder / "large.vcf")
    reading = once(lambda: sum(len(x.genotype.array()) for x in cyvcf2.VCF(vcf)))[0]
    counting, stats = once(partial(sfs.stats, vcf, jobs=1))
    testing = once(partial(sfs.compare, stats, jobs=1))[0]
    yield Timing(
        "`sfs stats` and `sfs compare`, 500 Mb of 50 diploids",
        counting + testing,
        "0.5x",
        "cyvcf2, reading alone",
        reading,
        f"{len(large.positions):,} sites; {counting:.1f} s to count, and {testing:.1f} s to test",
    )
    counts = sfs.simulate(sfs.Beta(alpha=1.5), sample_size=10_000, sites=10_000, seed=1)[0]
    seconds = once(partial(sfs.fit, counts, model="beta", sample_size=10_000, jobs=1))[0]
    yield Timing("`sfs fit --model beta`, 10,000 genomes", seconds, "10 s")
