"""Pools of regions from msprime whose recombination and calls are as untidy as real ones.

Every map has a mean of RATE. Only `hotspots` is close to the form that `ld fit` assumes.
"""

import pickle
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec
import msprime
import numpy as np

from coalscope import ld
from coalscope.demography import models
from coalscope.demography.graphs import read_graph
from verification import regions

RATE, MB = 1e-8, 1_000_000


class History(NamedTuple):
    model: str
    truth: dict
    samples: dict
    mutation_rate: float


HISTORIES = {
    "decline": History("two-epoch", {"Na": 10_000, "T": 800, "N": 3000}, {"A": 20}, 1.25e-8),
    "split": History(
        "split-mig",
        {"Na": 10_000, "T": 2000, "N0": 15_000, "N1": 3000, "m": 1e-4},
        {"A": 10, "B": 10},
        1.25e-8,
    ),
    "growth": History("two-epoch", {"Na": 3000, "T": 1200, "N": 9000}, {"A": 16}, 2.5e-8),
    "small split": History(
        "split-mig",
        {"Na": 4000, "T": 1500, "N0": 6000, "N1": 2000, "m": 2e-4},
        {"A": 12, "B": 8},
        2.5e-8,
    ),
    "islands": History(
        "island",
        {"N0": 1000, "N1": 2500, "N2": 1500, "m": 2e-4},
        {"A": 8, "B": 8, "C": 8},
        1.5e-8,
    ),
}


def flat(_):
    return msprime.RateMap.uniform(MB, RATE)


def hotspots(rng):
    """Sixteen of 2 kb in a megabase, of lognormal heat, carry 70% of the crossovers."""
    starts = np.sort(rng.choice(np.arange(1, 249), 16, replace=False)) * 4000
    rate = np.full(33, 0.3 * RATE)
    rate[1::2] += rng.lognormal(-0.5, 1, 16) * 0.7 * RATE * MB / 32_000
    return msprime.RateMap(position=np.r_[0, np.c_[starts, starts + 2000].ravel(), MB], rate=rate)


def _cascade(rng, kb, octaves):
    kb = kb + rng.integers(2**13)
    return np.exp(sum(rng.normal(-(0.35**2) / 2, 0.35, 2**14)[kb >> x] for x in octaves))


def every_scale(rng):
    """4 Mb of a lognormal cascade, with a factor of standard deviation 0.35 in each of 14 octaves
    from 1 kb to 8 Mb. Whole regions thus differ too."""
    rate = RATE * _cascade(rng, np.arange(4000), range(14))
    return msprime.RateMap(position=1000 * np.arange(4001), rate=rate)


def human(path, has_regions=False):
    """The map in a file of positions and centimorgans, scaled to a mean of RATE.

    With `has_regions` it is more like a whole genome's. Each copy is rotated by a random distance,
    and multiplied by the four longest octaves of `every_scale`.
    """
    position, cm = np.loadtxt(path, skiprows=1, usecols=(0, -1)).T
    rate = np.diff(cm) / np.diff(position) * RATE * np.ptp(position) / np.ptp(cm)
    widths = np.diff(position)

    def draw(rng):
        if not has_regions:
            return msprime.RateMap(position=np.r_[0, widths.cumsum()], rate=rate)
        cut = np.searchsorted(widths.cumsum(), rng.uniform(0, widths.sum()))
        ends = np.r_[0, np.roll(widths, -cut).cumsum()]
        factors = _cascade(rng, ends[:-1].astype(int) // 1000, range(10, 14))
        return msprime.RateMap(position=ends, rate=np.roll(rate, -cut) * factors)

    return draw


def simulated(name, history, draw_map, count, conversion=0.0):
    """Each region's positions, haplotypes and map. `conversion` is per crossover."""
    path = regions.CACHE / f"uneven {name} {count}.pickle"
    if not path.exists():
        model, truth, samples, mutation_rate = history
        graph = read_graph(models.build(model, None, truth, list(samples))[0])
        options = {"demography": msprime.Demography.from_demes(graph)}
        if conversion:
            options |= {"gene_conversion_rate": conversion * RATE}
            options |= {"gene_conversion_tract_length": 300}
        rng, found = np.random.default_rng(list(name.encode())), []
        for seed in rng.integers(1, 2**31, count):
            rates = draw_map(rng)
            trees = msprime.sim_ancestry(
                samples, recombination_rate=rates, random_seed=seed, **options
            )
            trees = msprime.sim_mutations(trees, mutation_rate, model="binary", random_seed=seed)
            sites = trees.sites_position.astype(int) + 1, trees.genotype_matrix().astype(np.int8)
            found.append((*sites, rates))
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(pickle.dumps(found))
    return pickle.loads(path.read_bytes())


def errors(positions, haplotypes, rng):
    """1% of calls are wrong: a homozygote becomes a heterozygote, or the reverse."""
    people = haplotypes.reshape(len(positions), -1, 2).copy()
    site, person = np.nonzero(rng.random(people.shape[:2]) < 0.01)
    people[site, person, rng.integers(2, size=len(site))] ^= 1
    return positions, people.reshape(len(positions), -1)


def false_sites(positions, haplotypes, rng):
    """In the second half of the samples, singletons at new sites add a tenth to heterozygosity."""
    half = haplotypes.shape[1] // 2
    count = (haplotypes[:, half::2] != haplotypes[:, half + 1 :: 2]).sum() // 10
    singletons = np.eye(2 * half, dtype=np.int8)[rng.integers(half, 2 * half, count)]
    positions = np.r_[positions, rng.integers(1, positions[-1], count)]
    positions, kept = np.unique(positions, return_index=True)
    return positions, np.r_[haplotypes, singletons][kept]


def multinucleotide(positions, haplotypes, rng):
    """1% of mutations also change another base within 20."""
    twice = np.flatnonzero(rng.random(len(positions)) < 0.01)
    positions = np.r_[positions, positions[twice] + rng.integers(1, 21, len(twice))]
    positions, kept = np.unique(positions, return_index=True)
    return positions, np.r_[haplotypes, haplotypes[twice]][kept]


def _write_map(path, found, step):
    """Each region's true map, with a point every `step` bases."""
    with path.open("w") as file:
        print("chromosome\tposition\tcM", file=file)
        for name, (*_, rates) in enumerate(found, 1):
            at = np.r_[0 : rates.right[-1] : step, rates.right[-1]]
            for position, morgans in zip(at, rates.get_cumulative_mass(at)):
                print(f"{name}\t{position:.0f}\t{100 * morgans:.8f}", file=file)


def pool(name, history, found, troubles=(), map_step=None):
    """The stats of every region under the default options, with --rate unless a map has a step.

    The regions go to `ld stats` in lots, so that it pools none of their blocks.
    """
    path, rng = regions.CACHE / f"uneven {name} {len(found)}.npz", np.random.default_rng(1)
    if path.exists():
        return ld.Stats.load(path)
    lots, size = [], int(200 * MB / found[0][2].right[-1])
    for first in range(0, len(found), size):
        lot = found[first : first + size]
        sites = [x[:2] for x in lot]
        for trouble in troubles:
            sites = [trouble(*x, rng) for x in sites]
        with tempfile.TemporaryDirectory() as folder:
            options = {"rate": RATE}
            if map_step:
                _write_map(table := Path(folder) / "map.tsv", lot, map_step)
                options = {"rate": None, "map": table}
            lots.append(regions.stats_of(sites, history.samples, bins=None, jobs=1, **options))
    blocks = [(str(i * size + int(c)), at) for i, x in enumerate(lots) for c, at in x.blocks]
    arrays = {key: np.concatenate([getattr(x, key) for x in lots]) for key in regions.BY_BLOCK}
    (whole := msgspec.structs.replace(lots[0], blocks=blocks, **arrays)).save(path)
    return whole
