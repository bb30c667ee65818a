"""Makes the data that `coalscope demo` ships with: python -m verification.demo_data"""

import gzip
import tempfile
from pathlib import Path

import msprime
import pandas as pd

from coalscope import api, demo, history, ibd, ld, sfs
from coalscope.demography import models
from verification import pedigrees

FOLDER = Path(demo.__file__).parent / "data"
DOCS = Path(__file__).parents[1] / "docs"


def write_gzip(name, text):
    (FOLDER / name).write_bytes(gzip.compress(text.encode(), mtime=0))


def segments():
    model, lengths = ibd.PowerLaw(**demo.TRUTH["ibd"]), [180, 160, 150, 140, 120, 100]
    tables = ibd.simulate(model, spacing=10, chromosomes_cm=lengths, seed=1).tables()
    found, samples, chromosomes = (
        pd.DataFrame(tables[f"{name}.tsv"].columns)
        for name in ("segments", "samples", "chromosomes")
    )
    write_gzip("segments.tsv.gz", found.to_csv(sep="\t", index=False))
    samples.to_csv(FOLDER / "locations.tsv", sep="\t", index=False)
    chromosomes.to_csv(FOLDER / "chromosomes.tsv", sep="\t", index=False)


def header(chromosomes, names):
    lines = ["##fileformat=VCFv4.2", '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">']
    lines += [f"##contig=<ID={x}>" for x in chromosomes]
    return [*lines, "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *names])]


def record(chromosome, position, alleles):
    calls = "\t".join("{}/{}".format(*sorted(x)) for x in alleles)
    return f"{chromosome}\t{position}\t.\tA\tG\t.\t.\t.\tGT\t{calls}"


def genotypes(regions=60, length=500_000):
    graph, _ = models.build(
        FOLDER / "model.yaml", FOLDER / "parameters.yaml", demo.TRUTH["ld"], None
    )
    demography = msprime.Demography.from_demes(graph)
    samples = {"north": 8, "south": 8}
    names = {f"{pop}{i + 1}": pop for pop, count in samples.items() for i in range(count)}
    lines = header(range(1, regions + 1), names)
    for region in range(1, regions + 1):
        trees = msprime.sim_ancestry(
            samples,
            demography=demography,
            sequence_length=length,
            recombination_rate=demo.RECOMBINATION_RATE,
            random_seed=region,
        )
        binary = msprime.BinaryMutationModel()
        trees = msprime.sim_mutations(trees, rate=5e-9, model=binary, random_seed=region)
        for site in trees.variants():
            lines.append(record(region, int(site.site.position) + 1, site.genotypes.reshape(-1, 2)))
    write_gzip("genotypes.vcf.gz", "\n".join(lines) + "\n")
    rows = "".join(f"{name}\t{pop}\n" for name, pop in names.items())
    (FOLDER / "pops.tsv").write_text("id\tpopulation\n" + rows)


def population(people=30):
    """Ten whole chromosomes with one pedigree, from a population that crashed."""
    (_, now), (_, before) = demo.HISTORY.items()
    crash = pedigrees.demography([(demo.CRASH, now), (demo.CRASH, before)])
    found = pedigrees.simulate(crash, people, seed=1, snps=15_000)
    names = [f"bird{i + 1}" for i in range(people)]
    lines = header(range(1, found.chromosomes.max() + 1), names)
    for chromosome, position, alleles in zip(*found):
        lines.append(record(chromosome, position, alleles))
    write_gzip("population.vcf.gz", "\n".join(lines) + "\n")


def first_block(tutorial):
    return (DOCS / "tutorials" / f"{tutorial}.md").read_text().split("```")[1].split("\n", 1)[1]


def pictures():
    """Those of the README and the tutorials."""
    found = history.fit(
        FOLDER / "population.vcf.gz", rate=demo.RECOMBINATION_RATE, generation_time=4
    )
    demo.beside_truth(found).save(DOCS / "history.svg")
    with tempfile.TemporaryDirectory() as folder:
        (land := Path(folder) / "land.geojson").write_text(first_block("map"))
        stats = ibd.simulate(landscape=land, samples=200, seed=1).stats()
        ibd.map(stats, habitat=land).figure("sigma").save(DOCS / "map.svg")
        (truth := Path(folder) / "truth.yaml").write_text(first_block("search"))
        made = ld.simulate(model=truth, chromosomes=60, seed=1, output=Path(folder) / "four")
        found = ld.search(ld.stats(made.vcf, samples=made.samples, map=made.map))
        found.figure("model-1").save(DOCS / "search.svg")
        design = {"sample_size": 60, "loci": 500, "theta": 10, "seed": 1}
        made = sfs.simulate_files(sfs.XiBeta(alpha=1.3), output=Path(folder) / "skewed", **design)
        sfs.compare(sfs.stats(made.vcf)).figure("pairs").save(DOCS / "pairs.svg")
        demo.run(out := Path(folder) / "demo")
        api.plot(out / "ibd.json", output=DOCS / "sharing.svg")


if __name__ == "__main__":
    segments()
    genotypes()
    population()
    pictures()
