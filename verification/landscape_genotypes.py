"""Genotypes of a landscape by msprime, with their true segments, to be thinned and spoiled.

A torus of 20 by 20 demes lies 10 km apart, and was founded from one population. Positions are at
1 cM to the megabase. A chromosome takes about 7 s.
"""

import itertools as it
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msprime
import numpy as np
import pandas as pd

from coalscope import ibd
from verification import regions

SIDE, SAMPLED, LENGTH_CM = 20, 12, 80


class History(NamedTuple):
    diploids: Callable  # in a deme, t generations ago
    migration: float = 0.1  # to each neighbour; sigma is 10 km times the root of twice this
    founded: int = 300
    ancestors: int = 3000


HISTORIES = {
    "constant": History(lambda t: 20),
    "growing": History(lambda t: 100 * t**-0.5),
    "shrinking": History(lambda t: 6 * t**0.5),
    # These played no part in shaping the models of calling.
    "recovering": History(lambda t: 12 + 60 * np.exp(-t / 25), migration=0.12, founded=400),
    "halved": History(lambda t: 22 if t < 12 else 44, migration=0.07, ancestors=2000),
    "young": History(lambda t: 25, migration=0.14, founded=100, ancestors=5000),
}
CELLS = np.indices((SAMPLED, SAMPLED)).reshape(2, -1).T
SAMPLES = pd.DataFrame(
    {
        "id": [f"tsk_{i}" for i in range(len(CELLS))],
        "x_km": 10 * CELLS[:, 0],
        "y_km": 10 * CELLS[:, 1],
    }
)


class Chromosome(NamedTuple):
    positions: np.ndarray
    alleles: np.ndarray  # [site, haplotype], as packed bits
    true: np.ndarray  # [segment, (sample, sample, start, length)], from 2 cM


def _recent(history, seed):
    size = history.diploids
    demes = msprime.Demography.isolated_model([round(size(1))] * SIDE**2)
    for x, y, (dx, dy) in it.product(range(SIDE), range(SIDE), [(1, 0), (0, 1)]):
        demes.set_symmetric_migration_rate(
            [x * SIDE + y, (x + dx) % SIDE * SIDE + (y + dy) % SIDE], history.migration
        )
    for t in range(2, history.founded):
        if round(size(t)) != round(size(t - 1)):
            demes.add_population_parameters_change(t - 1, initial_size=round(size(t)))
    return msprime.sim_ancestry(
        dict.fromkeys((CELLS @ [SIDE, 1]).tolist(), 1),
        demography=demes,
        sequence_length=1e6 * LENGTH_CM,
        recombination_rate=1e-8,
        model="dtwf",
        end_time=history.founded,
        random_seed=seed,
    )


def _completed(recent, history, seed):
    tables = recent.dump_tables()
    tables.nodes.population = np.zeros_like(tables.nodes.population)
    tables.populations.truncate(1)
    return msprime.sim_ancestry(
        initial_state=tables,
        population_size=history.ancestors,
        recombination_rate=1e-8,
        model=msprime.SMCK(1),
        random_seed=seed,
    )


def chromosome(name, seed):
    path, history = regions.CACHE / f"landscape genotypes {name} {seed}.npz", HISTORIES[name]
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        recent = _recent(history, seed)
        true = ibd.stats(recent, samples=SAMPLES, rate=1e-8, lengths_cm="2:20", jobs=1)
        trees = msprime.sim_mutations(
            _completed(recent, history, seed),
            7.5e-5 / history.ancestors,
            model=msprime.BinaryMutationModel(),
            random_seed=seed,
        )
        np.savez(
            path,
            positions=trees.sites_position.astype(int) + 1,
            alleles=np.packbits(trees.genotype_matrix(), axis=1),
            true=np.column_stack([true.ends, true.start_cm, true.length_cm]),
        )
    with np.load(path) as kept:
        return Chromosome(**kept)


def typed(chromosomes, *, per_cm, errors, seed=1):
    """Positions and alleles of common SNPs at random. A share `errors` of genotypes is wrong."""
    rng = np.random.default_rng(seed)
    for positions, packed, _ in chromosomes:
        frequencies = np.bitwise_count(packed).sum(axis=1) / (2 * len(SAMPLES))
        usable = np.flatnonzero(abs(frequencies - 0.5) <= (0.45 if per_cm < 1000 else 0.5))
        rows = np.sort(rng.permutation(usable)[: per_cm * LENGTH_CM])
        alleles = np.unpackbits(packed[rows], axis=1)
        alleles.reshape(-1)[rng.choice(alleles.size, int(errors / 2 * alleles.size))] ^= 1
        yield positions[rows], alleles


def _ids(alleles):
    return [f"tsk_{i}" for i in range(alleles.shape[1] // 2)]


def write_plink(prefix, sites, missing=0.01, lost=0):
    """A share `missing` of all the calls is missing, and a share `lost` of each sample's."""
    rng, prefix = np.random.default_rng(0), Path(prefix)
    with prefix.with_suffix(".bed").open("wb") as bed, prefix.with_suffix(".bim").open("w") as bim:
        bed.write(b"\x6c\x1b\x01")
        for name, (positions, alleles) in enumerate(sites, 1):
            codes = np.uint8([3, 2, 0])[alleles[:, ::2] + alleles[:, 1::2]].reshape(-1)
            codes[rng.choice(codes.size, int(missing * codes.size))] = 1
            if np.any(lost):
                codes[(rng.random((len(positions), len(lost))) < lost).ravel()] = 1
            bed.write(sum(codes[i::4] << 2 * i for i in range(4)).tobytes())
            bim.writelines(
                f"{name}\t{name}_{x}\t{x / 1e6}\t{x}\tC\tA\n" for x in positions.tolist()
            )
    prefix.with_suffix(".fam").write_text("".join(f"{x} {x} 0 0 0 -9\n" for x in _ids(alleles)))
    return prefix.with_suffix(".bed")


def write_phased(prefix, sites):
    """A VCF with the true phase and no missing call, and its map in PLINK's layout."""
    prefix, calls = Path(prefix), np.frombuffer(b"\t0|0\t0|1\t1|0\t1|1", np.uint8).reshape(4, 4)
    columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"]
    columns += _ids(sites[0][1])
    with prefix.with_suffix(".vcf").open("wb") as vcf, prefix.with_suffix(".map").open("w") as cm:
        vcf.write(("##fileformat=VCFv4.2\n" + "\t".join(columns) + "\n").encode())
        for name, (positions, alleles) in enumerate(sites, 1):
            rows = zip(positions.tolist(), calls[2 * alleles[:, ::2] + alleles[:, 1::2]])
            line = b"%d\t%d\t.\tA\tC\t.\t.\t.\tGT%b\n"
            vcf.writelines(line % (name, at, row.tobytes()) for at, row in rows)
            cm.writelines(f"{name} . {x} {x * 10**6 + 1}\n" for x in (0, 10, 200))
    return prefix.with_suffix(".vcf"), prefix.with_suffix(".map")


def true_segments(chromosomes):
    tables = []
    for name, (*_, true) in enumerate(chromosomes, 1):
        first, second = SAMPLES.id.to_numpy()[true[:, :2].astype(int).T]
        start, end = (np.round(1e6 * x).astype(int) for x in (true[:, 2], true[:, 2:].sum(axis=1)))
        columns = {"id1": first, "id2": second, "chrom": name, "start": start + 1, "end": end}
        tables.append(pd.DataFrame(columns | {"length_cm": true[:, 3]}))
    return pd.concat(tables)


def stats_of(segments, chromosomes, **options):
    """Of true segments or another caller's, on so many `chromosomes`."""
    lengths = dict.fromkeys(range(1, chromosomes + 1), LENGTH_CM)
    return ibd.stats(segments, samples=SAMPLES, chromosomes=lengths, jobs=1, **options)
