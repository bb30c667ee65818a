"""Simulated data as the files that `sfs stats` reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from coalscope.core import storage
from coalscope.core.arguments import checked
from coalscope.core.errors import InputError, check_range
from coalscope.core.provenance import checked_seed
from coalscope.core.text import Facts
from coalscope.genotypes.formats.vcf import write_header
from coalscope.sfs.models.coalescents import Coalescent
from coalscope.sfs.models.populations import Population
from coalscope.sfs.simulation import trees

_SPACING = 100  # bases between sites


@dataclass(frozen=True)
class Simulated(Facts):
    """The files that `simulate_files` wrote."""

    vcf: Path
    trees: Path
    sites: int
    seed: int


@checked
def simulate_files(
    model: Coalescent | Population,
    *,
    output: storage.FilePath,
    sample_size: int,
    theta: float | None = None,
    sites: int | None = None,
    loci: int = 1,
    recombination: float | Sequence[float] | None = None,
    misorientation: float = 0.0,
    seed: int | None = None,
) -> Simulated:
    """Simulate haploid genomes, and write genotypes.vcf and genealogies.trees.

    Unlinked loci are the VCF's chromosomes, and linked ones share a chromosome.

    Args:
        model: A coalescent, such as `sfs.Beta(alpha=1.5)`. A finite population is refused.
        output: The folder to write into.
        sample_size: The number of genomes, n.
        theta: In place of `sites`: mutations fall at rate theta / 2 along each locus's branches.
        sites: The number of mutations, over all loci.
        loci: The number of loci. They share their multiple mergers.
        recombination: The rate between neighbouring loci, per lineage and time unit: one for all
            gaps, or one for each. By default the loci are unlinked.
        misorientation: The chance that a site's AA tag is wrong.
        seed: Makes the simulation repeatable.

    Returns:
        The files' paths, the number of sites and the seed.

    Examples:
        >>> made = sfs.simulate_files(sfs.Kingman(), output="one", sample_size=8, sites=50, seed=1)
        >>> made.sites
        50
    """
    if isinstance(model, Population):
        raise InputError("a finite population gives spectra alone.", "Leave out --genotypes.")
    if theta is None and sites is None:
        raise InputError("genotypes need mutations.", "Give --theta or --sites.")
    check_range("misorientation", misorientation, 0, 1)
    seed = checked_seed(seed)
    rng = np.random.default_rng(seed)
    options: Any = {"loci": loci, "recombination": recombination, "theta": theta, "sites": sites}
    sequence = trees.simulate_trees(model, sample_size=sample_size, seed=rng, **options)
    made = Simulated(
        Path(output, "genotypes.vcf"), Path(output, "genealogies.trees"), sequence.num_sites, seed
    )
    chromosomes = sequence.sites_position.astype(int) * (recombination is None)
    positions = _SPACING * (1 + np.arange(made.sites) - chromosomes.searchsorted(chromosomes))
    ancestral = np.where(rng.random(made.sites) < misorientation, "G", "A")
    genomes = [f"genome{i + 1}" for i in range(sample_size)]
    contigs = [f"locus{i + 1}" for i in np.unique(chromosomes)]
    calls = np.full((sample_size, 2), ord("\t"), np.uint8)
    with storage.Folder(Path(output), "sfs simulate", [made.vcf.name, made.trees.name]).writing():
        with storage.replacing(made.vcf, None) as file:
            write_header(file, genomes, contigs, has_ancestral=True)
            for variant, *site in zip(
                sequence.variants(copy=False), chromosomes + 1, positions, ancestral
            ):
                calls[:, 1] = variant.genotypes + ord("0")
                start = "locus{}\t{}\t.\tA\tG\t.\tPASS\tAA={}\tGT".format(*site)
                file.write(start.encode() + calls.tobytes() + b"\n")
        with storage.replacing(made.trees, None) as file:
            sequence.dump(file)
    return made
