"""Unlinked regions of genome from msprime, kept in verification/cache/ between runs."""

from pathlib import Path

import msprime
import numpy as np

CACHE = Path(__file__).parent / "cache"
LENGTH, RATE = 1_000_000, 1.5e-8


def simulate(model, samples, seed, *, length=LENGTH, mutation_rate=RATE):
    """Positions, and haplotypes [site, 2 x sample]."""
    trees = msprime.sim_ancestry(
        samples,
        demography=msprime.Demography.from_demes(model),
        sequence_length=length,
        recombination_rate=RATE,
        random_seed=seed,
    )
    binary = msprime.BinaryMutationModel()
    trees = msprime.sim_mutations(trees, rate=mutation_rate, model=binary, random_seed=seed)
    return trees.sites_position.astype(int) + 1, trees.genotype_matrix().astype(np.int8)


def cached(name, model, samples, count):
    (CACHE / name).mkdir(parents=True, exist_ok=True)
    for seed in range(1, count + 1):
        path = CACHE / name / f"{seed}.npz"
        if not path.exists():
            np.savez_compressed(path, *simulate(model, samples, seed))
        with np.load(path) as stored:
            yield stored["arr_0"], stored["arr_1"]


def write_vcf(path, regions, names, *, phased=False):
    """One chromosome for each region. An allele of -1 is missing."""
    with Path(path).open("wb") as file:
        file.write(b'##fileformat=VCFv4.2\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n')
        file.write(
            "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *names]).encode()
        )
        file.write(b"\n")
        for chromosome, (positions, haplotypes) in enumerate(regions, 1):
            calls = np.tile(
                np.frombuffer(b"\t0|0" if phased else b"\t0/0", np.uint8),
                (len(positions), len(names)),
            )
            calls[:, 1::2] = np.frombuffer(b"01.", np.uint8)[haplotypes]
            for position, row in zip(positions.tolist(), calls):
                file.write(
                    b"%d\t%d\t.\tA\tG\t.\t.\t.\tGT%s\n" % (chromosome, position, row.tobytes())
                )


def sample_table(path, samples):
    """Write the table for `samples`, a count by population, and return the names."""
    names = {f"{pop}_{i}": pop for pop, count in samples.items() for i in range(count)}
    Path(path).write_text("sample\tpop\n" + "".join(f"{k}\t{v}\n" for k, v in names.items()))
    return list(names)
