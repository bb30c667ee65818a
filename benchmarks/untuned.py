"""Every command and public function, on inputs that nothing was tuned to. A command is timed whole,
in a new process, beside its floor: starting Python and importing the method, and reading its input.
"""

import subprocess
import sys
from functools import partial

import cyvcf2
import numpy as np
import pysam

from benchmarks import Timing, command, once, warm
from benchmarks.scaling import segments
from coalscope import api, ibd, ld, sfs
from coalscope.demo import run as demo
from verification.regions import sample_table

GATK = "\t.\tA\tG\t812.5\tPASS\tAC=3;AF=0.05;AN=60;DP=900;FS=0.0;MQ=60.0;QD=12.1\tGT:AD:DP:GQ:PL\t"


def gatk_vcf(folder, name, populations, each, scaffolds, sites, missing):
    """Unphased calls with depths and likelihoods, a site to every 200 bases."""
    table, vcf = folder / f"{name}.txt", folder / f"{name}.vcf"
    people = sample_table(table, dict.fromkeys("ABCDEFGH"[:populations], each))
    rng = np.random.default_rng(1)
    calls = np.array(
        [
            "0/0:14,0:14:42:0,42,510",
            "0/1:7,8:15:99:230,0,190",
            "1/1:0,13:13:39:480,39,0",
            "./.:0,0:0:.:0,0,0",
        ]
    )
    genotypes = rng.binomial(2, (4.0 * len(people)) ** -rng.random((3000, 1)), (3000, len(people)))
    pool = [
        "\t".join(x) for x in calls[np.where(rng.random(genotypes.shape) < missing, 3, genotypes)]
    ]
    fields = {"GT": "1,Type=String", "AD": "R,Type=Integer", "PL": "G,Type=Integer"}
    fields |= dict.fromkeys(["DP", "GQ"], "1,Type=Integer")
    with vcf.open("w") as file:
        file.write("##fileformat=VCFv4.2\n")
        file.writelines(f'##FORMAT=<ID={k},Number={x},Description="">\n' for k, x in fields.items())
        for key in ("AC", "AF", "AN", "DP", "FS", "MQ", "QD"):
            file.write(f'##INFO=<ID={key},Number=1,Type=Float,Description="">\n')
        file.writelines(f"##contig=<ID=s{i}>\n" for i in range(scaffolds))
        file.write(
            "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(people) + "\n"
        )
        for i in range(scaffolds):
            picks = enumerate(rng.integers(len(pool), size=sites), 1)
            file.writelines(f"s{i}\t{200 * j}{GATK}{pool[k]}\n" for j, k in picks)
    pysam.tabix_compress(str(vcf), f"{vcf}.gz", force=True)
    return f"{vcf}.gz", table


def importing(module):
    return warm(partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True), 2)


def statistics(folder):
    cases = {
        "GATK's fields, 3 x 40 diploids, 40% missing": (3, 40, 2, 15_000, 0.4, {}),
        "8 populations of 7": (8, 7, 2, 3000, 0.05, {}),
        "bins out to 5 cM": (2, 15, 1, 20_000, 0.05, {"bins": [0, 1e-4, 1e-3, 1e-2, 5e-2]}),
        "5,000 scaffolds of 10 sites": (2, 15, 5000, 10, 0.05, {}),
    }
    for label, (*shape, options) in cases.items():
        vcf, table = gatk_vcf(folder, "calls", *shape)
        floor = warm(lambda vcf=vcf: sum(len(x.genotype.array()) for x in cyvcf2.VCF(vcf)))
        reading = {"goal": "", "peer": "cyvcf2, reading alone", "peer_seconds": floor}
        sums = partial(ld.stats, vcf, samples=table, rate=1e-8, jobs=1, **options)
        pairs = f"{sums().pairs.sum():,} pairs"
        yield Timing(f"`ld.stats`, {label}", once(sums)[0], **reading, remark=pairs)
        if not options:
            seconds = warm(partial(sfs.stats, vcf, samples=table, jobs=1))
            yield Timing(f"`sfs.stats`, {label}", seconds, **reading)
    file, _, samples, _, genome = segments(folder, 30, 3000)
    floor = warm(lambda: [line.split() for line in file.open()])
    seconds = warm(partial(ibd.stats, file, samples=samples, chromosomes=genome, jobs=1))
    yield Timing("`ibd.stats`, 900,000 segments", seconds, "", "splitting its lines", floor)


def calls(folder):
    """Functions without a peer, by what they are asked."""
    beta, xi = sfs.Beta(alpha=1.4, growth=3), sfs.XiBeta(alpha=1.4)
    spectra = {n: sfs.simulate(beta, sample_size=n, sites=10_000, seed=1)[0] for n in (8, 1000)}
    loci = sfs.simulate(xi, sample_size=60, loci=300, sites=10**5, seed=1)[0]
    land = ibd.simulate(ibd.PowerLaw(sigma=10, density=0.2), samples=900, layout="random", seed=1)
    land.save(folder / "land")
    files = [folder / "land" / f"{x}.tsv" for x in ("segments", "samples", "chromosomes")]
    sharing = ibd.stats(files[0], samples=files[1], chromosomes=files[2])
    history = {"model": "out-of-africa", "output": folder / "ooa", "length": 3e5, "seed": 1}
    made = ld.simulate(**history, chromosomes=40, sample_size=6)
    three = ld.stats(made.vcf, samples=made.samples, map=made.map)
    two = api.load(folder / "ld.npz")
    results = [folder / f"{x}.json" for x in ("ibd", "ld", "sfs")]
    wide = {"distances": np.arange(1, 1000), "length_edges_cm": np.arange(2, 50, 0.1)}
    return {
        "ibd.expected, 1,000 x 480": partial(
            ibd.expected, ibd.PowerLaw(sigma=9, density=1), chromosomes_cm=[80] * 40, **wide
        ),
        "ibd.simulate, 900 samples": partial(
            ibd.simulate, ibd.PowerLaw(sigma=10, density=0.2), samples=900, seed=1
        ),
        "ibd.simulate, 49 samples, detectable": partial(
            ibd.simulate, ibd.PowerLaw(sigma=10, density=0.2), samples=49, detectable=True, seed=1
        ),
        **{
            f"ibd.fit, 900 samples, {label}": partial(ibd.fit, sharing, jobs=1, **options)
            for label, options in {
                "power": {},
                "exponential": {"model": "exponential"},
                "epochs": {"model": "epochs"},
                "directional": {"dispersal": "directional"},
                "with coasts": {"habitat": [-2000, 2000, -2000, 2000]},
                "profile intervals": {"intervals": "profile"},
            }.items()
        },
        "ibd.map, 900 samples": partial(ibd.map, sharing),
        "ld.search, Out-of-Africa": partial(ld.search, three, jobs=1),
        "ld.expected, 200 bins": partial(
            ld.expected, "out-of-africa", bins=np.linspace(0, 0.01, 201)
        ),
        "ld.simulate, 40 x 0.3 Mb": partial(ld.simulate, **history, chromosomes=40, jobs=1),
        **{
            f"ld.fit, {label}": partial(ld.fit, stats, jobs=1, **options)
            for label, (stats, options) in {
                "two populations, DD alone": (
                    two,
                    {"model": "split-mig", "statistics": ["DD_0_0", "DD_0_1", "DD_1_1"]},
                ),
                "two populations, with the spectrum": (
                    two,
                    {"model": "split-mig", "with_sfs": True},
                ),
                "two populations, bootstrap": (
                    two,
                    {"model": "split-mig", "intervals": "bootstrap"},
                ),
                "two populations, profile": (two, {"model": "split-mig", "intervals": "profile"}),
                "Out-of-Africa": (three, {"model": "out-of-africa"}),
                "Out-of-Africa, with the spectrum": (
                    three,
                    {"model": "out-of-africa", "with_sfs": True},
                ),
            }.items()
        },
        "sfs.expected, growth, n = 3,000": partial(sfs.expected, beta, sample_size=3000),
        "sfs.expected, Poisson-Dirichlet, n = 500": partial(
            sfs.expected, sfs.PoissonDirichlet(concentration=20), sample_size=500
        ),
        "sfs.green_function, growth, n = 500": partial(sfs.green_function, beta, sample_size=500),
        "sfs.covariance, simulated, n = 300": partial(sfs.covariance, beta, sample_size=300),
        "sfs.expected_pairs, recombining, n = 40": partial(
            sfs.expected_pairs, xi, sample_size=40, recombination=1
        ),
        "sfs.simulate, 100 of n = 10,000": partial(
            sfs.simulate, beta, sample_size=10_000, replicates=100
        ),
        "sfs.simulate_trees, 100 loci, n = 200": partial(
            sfs.simulate_trees, xi, sample_size=200, loci=100
        ),
        **{
            f"sfs.fit, {label}": partial(sfs.fit, spectrum, jobs=1, **options)
            for label, (spectrum, options) in {
                "Beta with growth, n = 8": (spectra[8], {"model": "beta", "growth": True}),
                "Beta with growth, n = 1,000": (spectra[1000], {"model": "beta", "growth": True}),
                "Kingman with growth, n = 1,000": (
                    spectra[1000],
                    {"model": "kingman", "growth": True},
                ),
                "four-fold Dirac, n = 1,000": (spectra[1000], {"model": "xi-dirac"}),
                "three epochs, n = 1,000": (spectra[1000], {"model": "three-epoch"}),
                "four-fold Beta, 300 loci": (loci, {"model": "xi-beta"}),
                "Poisson-Dirichlet, 300 loci": (loci, {"model": "poisson-dirichlet"}),
                "Monte Carlo, n = 8": (spectra[8], {"model": "beta", "likelihood": "monte-carlo"}),
            }.items()
        },
        "sfs.compare, n = 1,000": partial(sfs.compare, spectra[1000], jobs=1),
        "sfs.compare, 300 loci": partial(sfs.compare, loci, jobs=1),
        "sfs.power, 50 Mb": partial(sfs.power, megabases=50, jobs=1),
        "sfs.power, 23 loci": partial(sfs.power, loci=23, jobs=1),
        "api.report, three results": partial(api.report, *results, output=folder / "all.html"),
        "api.plot, one PNG": partial(api.plot, results[0], output=folder / "one.png"),
    }


COMMANDS = [
    "ibd expected --set sigma=2 --set density=1 --distances 5,10 --chromosomes-cm 150",
    "ibd simulate --set sigma=10 --set density=0.2 --seed 1 -o {0}/simulated",
    "ld expected --model split-mig",
    "ld fit {0}/ld.npz --model split-mig -o {0}/free.json",
    "ld fit {0}/ld.npz --model split-mig --fix m=0 -o {0}/fixed.json",
    "compare {0}/fixed.json {0}/free.json",
    "sfs stats {0}/genotypes.vcf.gz --samples {0}/pops.tsv -o {0}/sfs.npz",
    "sfs expected --model xi-beta --set alpha=1.5 --sample-size 50",
    "sfs simulate --model beta --set alpha=1.5 --sample-size 50 --sites 100",
    "sfs compare {0}/spectrum.fs",
    "sfs compare {0}/sfs.npz --population north",
    "sfs export {0}/sfs.npz --population north --bootstrap 100 -o {0}/exported",
    "check {0}/genotypes.vcf.gz --samples {0}/pops.tsv",
    "history {0}/population.vcf.gz --rate 1e-8",
    "history {0}/spectrum.fs --mutation-rate 1e-8 --callable-length 1e6",
    "ibd call {0}/population.vcf.gz --rate 1e-8 -o {0}/calls.tsv.gz",
    "ibd map {0}/ibd.npz",
    "ld search {0}/ld.npz",
    "sfs power --null kingman",
    "merge {0}/ld.npz -o {0}/merged.npz",
    "show {0}/ld.npz",
    "show {0}/sfs.json",
    "plot {0}/ld.json -o {0}/decay.svg",
    "report {0}/ld.json -o {0}/ld.html",
]


def run(folder):
    demo(folder)
    floors = {x: importing(x) for x in ("numba, scipy.linalg", "matplotlib.figure")}
    for line in COMMANDS:
        words = [word.format(folder) for word in line.split()]
        floor = [*floors][words[0] in ("plot", "report")]
        seconds = warm(partial(command, *words), 0)
        yield Timing(
            f"`{line.replace('{0}/', '')}`", seconds, "", f"importing {floor}", floors[floor]
        )
    yield from statistics(folder)
    for label, call in calls(folder).items():
        name, _, rest = label.partition(",")
        yield Timing(f"`{name}`,{rest}", once(call)[0], "")
