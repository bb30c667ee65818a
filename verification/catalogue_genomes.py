"""Genomes from stdpopsim's models of one population, with each species' own rates."""

from functools import cache
from typing import NamedTuple

import msprime
import numpy as np

from coalscope import history
from verification import regions

PEOPLE, CHROMOSOMES = 25, 10
_MOST_BASES, _MOST_EVENTS = 1e8, 5e5  # the events are mutations and recombinations
_EXACT_GENERATIONS, _SMALL = 50, 5000  # a small population's recent pedigree is simulated

MODELS = {
    "Zigzag_1S14": "HomSap",
    "Africa_1T12": "HomSap",
    "Africa_1B08": "HomSap",
    "HolsteinFriesian_1M13": "BosTau",
    "Angus_1B16": "BosTau",
    "DomesticusEurope_1F22": "MusMus",
    "MusculusKorea_1F22": "MusMus",
    "SinglePopSMCpp_1W22": "PapAnu",
    "Vaquita2Epoch_1R22": "PhoSin",
    "GabonAg1000G_1A17": "AnoGam",
    "SouthMiddleAtlas_1D17": "AraTha",
    "African3Epoch_1S16": "DroMel",
}


class Case(NamedTuple):
    name: str
    demography: msprime.Demography
    mutation_rate: float
    rate: float
    chromosome_bp: int

    @property
    def bases(self):
        return CHROMOSOMES * self.chromosome_bp

    def sizes(self, generations):
        times = np.asarray(generations) - 0.5
        return self.demography.debug().population_size_trajectory(times)[:, 0]


@cache
def case(name):
    """The genome is 100 Mb, or shorter where that would hold too many events to simulate."""
    import stdpopsim

    species = stdpopsim.get_species(MODELS[name])
    model, genome = species.get_demographic_model(name), species.genome
    mutation_rate = model.mutation_rate or genome.mean_mutation_rate
    rate = model.recombination_rate or genome.mean_recombination_rate
    trees = msprime.sim_ancestry(PEOPLE, demography=model.model, num_replicates=100, random_seed=1)
    branches = np.mean([x.first().total_branch_length for x in trees])
    bases = min(_MOST_BASES, _MOST_EVENTS / (branches * (mutation_rate + rate)))
    return Case(name, model.model, mutation_rate, rate, int(float(f"{bases:.1g}") / CHROMOSOMES))


def simulate(case, seed):
    """The positions along the joined chromosomes, and the alleles [site, genome]."""
    ends = case.chromosome_bp * np.arange(1, CHROMOSOMES + 1)
    pedigree = [msprime.DiscreteTimeWrightFisher(duration=_EXACT_GENERATIONS)]
    trees = msprime.sim_ancestry(
        PEOPLE,
        demography=case.demography,
        recombination_rate=msprime.RateMap(
            position=[0, *np.c_[ends - 1, ends].ravel()], rate=[case.rate, np.log(2)] * CHROMOSOMES
        ),
        model=[*pedigree * bool(case.sizes([1])[0] < _SMALL), msprime.SMCK(1)],
        random_seed=seed,
    )
    trees = msprime.sim_mutations(trees, case.mutation_rate, random_seed=seed)
    alleles = np.array([x.genotypes.astype(np.int8) for x in trees.variants(copy=False)])
    is_snp = (alleles.max(axis=1) == 1) & (alleles.min(axis=1) == 0)
    return trees.sites_position.astype(int)[is_snp], alleles[is_snp]


def _path(case, seed, kind):
    (regions.CACHE / "catalogue").mkdir(parents=True, exist_ok=True)
    return regions.CACHE / "catalogue" / f"{case.name}.{seed}.{kind}"


def genomes(case, seed):
    if not (path := _path(case, seed, "genomes.npz")).exists():
        positions, alleles = simulate(case, seed)
        np.savez(path, positions=positions, alleles=np.packbits(alleles, axis=1))
    with np.load(path) as kept:
        return kept["positions"], np.unpackbits(kept["alleles"], axis=1, count=2 * PEOPLE)


def stats(case, seed):
    """From unphased calls in a PLINK file, with --rate in place of a map."""
    from verification import pedigrees

    if not (path := _path(case, seed, "stats.npz")).exists():
        positions, alleles = genomes(case, seed)
        chromosomes, places = np.divmod(positions, case.chromosome_bp)
        found = pedigrees.Genomes(chromosomes + 1, places + 1, alleles.reshape(-1, PEOPLE, 2))
        bed = pedigrees.write_plink(found, _path(case, seed, "calls"))
        history.stats(bed, rate=case.rate, jobs=1).save(path)
    return history.Stats.load(path)
