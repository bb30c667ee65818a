"""Two-locus sums from each format, beside moments."""

import compileall
import gzip
import shutil
from functools import partial

import bed_reader
import cyvcf2
import moments.LD
import numpy as np
from bio2zarr import plink

import coalscope
from benchmarks import OUTSIDE, Timing, command, once, scaling, untuned, warm
from coalscope import ld
from coalscope.demography import graphs, models
from coalscope.ld.models.basis import DEFAULT_BINS
from verification import regions


def beside_moments(vcf, table, genetic_map, populations, bins):
    """moments' seconds, the pairs of sites, and its largest difference from our sums."""
    seconds, theirs = once(
        lambda: moments.LD.Parsing.compute_ld_statistics(
            str(vcf),
            rec_map_file=str(genetic_map),
            pop_file=str(table),
            pops=populations,
            r_bins=list(bins),
            report=False,
        )
    )
    options = {"populations": populations, "bins": bins, "screen": False}
    ours = ld.stats(vcf, samples=table, map=genetic_map, **options)
    sums = ours.sums.sum(axis=0)
    return seconds, ours.pairs.sum(), np.abs(sums - theirs["sums"][:-1]).max() / sums.max()


def as_matrices(vcf, folder):
    """A VCF without missing calls as PLINK's files and as VCF Zarr, by other projects' writers."""
    reader = cyvcf2.VCF(vcf)
    rows = [
        (x.CHROM, x.POS, x.ALT[0], x.REF, x.genotype.array()[:, :2].sum(axis=1, dtype=np.int8))
        for x in reader
    ]
    *columns, copies = zip(*rows)
    variants = dict(zip(("chromosome", "bp_position", "allele_1", "allele_2"), columns))
    bed, store = folder / "calls.bed", folder / "calls.vcz"
    bed_reader.to_bed(bed, np.array(copies).T, {"iid": reader.samples, **variants})
    shutil.rmtree(store, ignore_errors=True)
    plink.convert(folder / "calls", store)
    return {"PLINK": bed, "VCF Zarr": store}


def reading_alone(vcf):
    return warm(lambda: sum(len(record.genotype.array()) for record in cyvcf2.VCF(vcf)), 3)


def megabase(folder):
    vcf, table, genetic_map = (folder / name for name in ("mb.vcf", "pops.txt", "flat.map"))
    samples, truth = {"A": 10, "B": 10}, {"Na": 1e4, "T": 1500, "N0": 2000, "N1": 2e4, "m": 1e-4}
    region = regions.simulate(models.build("split-mig", None, truth, list(samples))[0], samples, 1)
    regions.write_vcf(vcf, [region], regions.sample_table(table, samples))
    genetic_map.write_text("Position(bp)\tMap(cM)\n0\t0\n1000001\t1.5000016\n")
    theirs, _, difference = beside_moments(vcf, table, genetic_map, list(samples), DEFAULT_BINS)
    ours = warm(lambda: ld.stats(vcf, samples=table, map=genetic_map))
    remark = f"sums differ by {difference:.0e}"
    return Timing("LD sums, 1 Mb, 2 x 10 diploids", ours, "700x", "moments", theirs, remark)


def thousand_genomes(folder):
    stem, populations = OUTSIDE / "kg_chr20" / "kg_chr20", ["FIN", "GBR", "IBS"]
    vcf, table, genetic_map = (f"{stem}.{end}" for end in ("vcf.gz", "pops.txt", "map.txt"))
    with gzip.open(vcf, "rt") as whole, (folder / "slice.vcf").open("w") as part:
        part.writelines(x for x in whole if x[0] == "#" or int(x.split("\t", 2)[1]) < 1_200_000)
    table = shutil.copy(table, folder)
    theirs, pairs, _ = beside_moments(
        folder / "slice.vcf", table, genetic_map, populations, DEFAULT_BINS
    )

    def sums(calls=vcf):
        return ld.stats(calls, samples=table, map=genetic_map, populations=populations, jobs=1)

    ours, job = warm(sums, 3), "LD sums, 3 Mb of 1000 Genomes, 3 x 100"
    scaled = theirs * sums().pairs[:, : len(DEFAULT_BINS) - 1].sum() / pairs
    yield Timing(job, ours, "3,000x", "moments", scaled, f"peer scaled up from {pairs:,} pairs")
    yield Timing("The same", ours, "0.67x", "cyvcf2's genotype.array() alone", reading_alone(vcf))
    for name, calls in as_matrices(vcf, folder).items():
        yield Timing(
            f"The same from {name}", warm(partial(sums, calls), 3), "10,000x", "moments", scaled
        )


def with_depths(folder):
    vcf, table = untuned.gatk_vcf(folder, "deep", 3, 100, 1, 15_000, 0.05)
    ours = warm(lambda: ld.stats(vcf, samples=table, rate=1e-8, jobs=1), 3)
    job = "LD sums, 3 Mb with AD, DP, GQ and PL, 3 x 100, 5% missing"
    return Timing(job, ours, "0.8x", "cyvcf2's genotype.array() alone", reading_alone(vcf))


def like_a_human(folder, megabases=6):
    """The quality check costs as much for any length, so only what each Mb adds is scaled up."""
    vcf, _, table = scaling.genotypes(folder, megabases, 5, 500, scaling.HUMAN_SITES_PER_MB)
    for name, calls in as_matrices(vcf, folder).items():
        sums = partial(ld.stats, calls, samples=table, rate=scaling.HUMAN_RATE, jobs=1)
        first, (seconds, _) = warm(partial(sums, region="1:1-1000000")), once(sums)
        hours = (seconds - first) * scaling.HUMAN_MB / (megabases - 1) / 3600
        job = f"LD sums, {megabases} Mb like a human's, 5 x 500, from {name}"
        yield Timing(job, seconds, "1 core-hour", remark=f"{hours:.1f} core-hours for a genome")


def fifty_megabases(folder):
    vcf, table, samples = folder / "long.vcf", folder / "long.txt", dict.fromkeys("ABC", 100)
    model = {
        "time_units": "generations",
        "defaults": {"epoch": {"start_size": 10_000}},
        "demes": [{"name": "A"}]
        + [{"name": x, "ancestors": ["A"], "start_time": 2000} for x in "BC"],
    }
    pieces = [regions.simulate(graphs.read_graph(model), samples, seed) for seed in range(1, 51)]
    positions = np.concatenate([x + i * regions.LENGTH for i, (x, _) in enumerate(pieces)])
    chromosome = positions, np.concatenate([haplotypes for _, haplotypes in pieces])
    regions.write_vcf(vcf, [chromosome], regions.sample_table(table, samples))
    arguments = ["--samples", table, "--rate", 1e-8, "-o", folder / "long.npz"]
    compileall.compile_dir(coalscope.__path__[0], quiet=1)  # as installing does
    runs = [
        [command("ld", "stats", vcf, *arguments, "--jobs", n) for n in (1, 2)] for _ in range(3)
    ]
    (one, gigabytes), (two, _) = map(min, zip(*runs))
    remark = f"{gigabytes:.2f} GB; {ld.Stats.load(folder / 'long.npz').describe()}"
    yield Timing("LD sums, 50 Mb, 3 x 100, command line", one, "12 s, 1 GB", remark=remark)
    yield Timing("The same with --jobs 2", two, "1.85x", "--jobs 1", one, "each the best of three")


def run(folder):
    yield megabase(folder)
    if OUTSIDE.is_dir():
        yield from thousand_genomes(folder)
    yield with_depths(folder)
    yield from like_a_human(folder)
    yield from fifty_megabases(folder)
