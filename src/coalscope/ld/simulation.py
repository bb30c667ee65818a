"""`ld simulate`: genotypes with a known history, through msprime."""

import itertools as it
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from coalscope.core import parallel, storage
from coalscope.core.arguments import checked
from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.documents import write_model
from coalscope.core.errors import InputError, check_range, optional
from coalscope.core.provenance import checked_seed
from coalscope.core.text import Facts
from coalscope.demography import graphs, models, timeline
from coalscope.demography.parameter_files import ParameterSource
from coalscope.demography.timeline import Graph, Sample
from coalscope.genotypes.formats.vcf import write_vcf
from coalscope.genotypes.sites import Sites
from coalscope.inference.parameters import Values

_LINEAR_PIECES = 40  # msprime has no linear change, so that many exponential ones stand in

_Chromosome = tuple[IntArray, np.ndarray]  # positions, and alleles [site, haplotype] packed in bits


@dataclass(frozen=True)
class Simulated(Facts):
    """The files that `simulate` wrote."""

    vcf: Path
    map: Path
    samples: Path
    model: Path
    seed: int

    @classmethod
    def at(cls, folder: Path, seed: int) -> Self:
        names = "genotypes.vcf", "genetic.map", "samples.tsv", "truth.yaml"
        vcf, map, samples, model = (folder / name for name in names)
        return cls(vcf, map, samples, model, seed)


@checked
def simulate(
    model: Any,
    *,
    output: storage.FilePath,
    parameters: ParameterSource = None,
    values: Values | None = None,
    populations: Sequence[Sample] | None = None,
    sample_size: int = 10,
    chromosomes: int = 20,
    length: float = 1e6,
    rate: float = 1e-8,
    mutation_rate: float = 1e-8,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Simulated:
    """Simulate genotypes with msprime, and write a VCF, a map, a sample table and the true model.

    Args:
        model: Any model that `fit` takes.
        output: The folder to write into.
        parameters: For a Demes model, which of its numbers are parameters, as in `fit`.
        values: Values for the model's parameters, in place of their starts.
        populations: Each a deme, or a deme and a time. By default, every living deme.
        sample_size: The diploids to take from each population.
        chromosomes: The number of unlinked chromosomes.
        length: Each one's length, in bases.
        rate: Of recombination, per base and generation.
        mutation_rate: Per base and generation.
        seed: By default one is drawn, and returned.
        jobs: The cores to use. By default, all that are allowed.
        scheduler: A Dask scheduler's address, or a Client, to use instead of local cores.

    Returns:
        The paths of the files, as `vcf`, `map`, `samples` and `model`, and the `seed`.

    Examples:
        >>> made = ld.simulate("snm", output="sim", values={"N": 500}, chromosomes=2, jobs=1)
        >>> made.vcf.name
        'genotypes.vcf'
    """
    check_range("the sample size", sample_size, 1, 100_000)
    check_range("the number of chromosomes", chromosomes, 1, 100_000)
    check_range("the length", length, 10, 2e9)
    check_range("the recombination rate", rate, 1e-15, 1e-3)
    check_range("the mutation rate", mutation_rate, 1e-15, 1e-3)
    graph, samples = models.build(model, parameters, values or {}, populations)
    history, made = _History(graph, samples), Simulated.at(Path(output), checked_seed(seed))
    labels = [x if isinstance(x, str) else f"{x[0]}_{x[1]:g}" for x in populations or samples]
    if len(set(labels)) < len(labels):
        raise InputError("a population is given twice.")
    people = {f"{label}_{i}": label for label in labels for i in range(1, sample_size + 1)}
    names = [x.name for x in (made.vcf, made.map, made.samples, made.model)]
    inputs = [x for x in (model, parameters) if isinstance(x, str | Path)]
    (folder := storage.Folder(Path(output), "ld simulate", names, inputs)).claim()
    chromosome = partial(history.sites, sample_size, int(length), rate, mutation_rate)
    rngs = np.random.default_rng(made.seed).spawn(chromosomes)
    with parallel.workers(jobs, scheduler):
        found = parallel.map(chromosome, rngs, label="Simulating chromosomes")
    with folder.writing():
        _write_genomes(made, people, found, int(length), rate)
        write_model(graph.asdict_simplified(), made.model)
    return made


def _write_genomes(
    made: Simulated,
    people: dict[str, str],
    chromosomes: list[_Chromosome],
    length: int,
    rate: float,
) -> None:
    """`people` gives each sample's population."""
    lengths = {str(i): length for i in range(1, len(chromosomes) + 1)}
    sites = (
        Sites(name, x, np.unpackbits(bits, axis=1, count=2 * len(people)), np.zeros(len(x), bool))
        for name, (x, bits) in zip(lengths, chromosomes)
    )
    with storage.replacing(made.vcf, None) as file:
        write_vcf(file, list(people), lengths, sites)
    points = [f"{name}\t{x}\t{100 * rate * x:.12g}" for name in lengths for x in (0, length)]
    tables = {
        made.map: ["Chromosome\tPosition(bp)\tMap(cM)", *points],
        made.samples: ["sample\tpop", *map("\t".join, people.items())],
    }
    for path, lines in tables.items():
        with storage.replacing(path, None) as file:
            file.write("\n".join([*lines, ""]).encode())


def spectra(
    graph: Graph,
    samples: Sequence[Sample],
    genomes: IntArray,
    sites_per_morgan: float | None,
    regions: int,
    seed: int,
) -> FloatArray:
    """Joint spectra [region, ...] of so many `genomes`.

    Without `sites_per_morgan`, mutation is as fast as recombination.
    """
    history, rng = _History(graph, samples), np.random.default_rng([seed, 2])
    root_size = max(deme.epochs[0].start_size for deme in graph.demes if not deme.ancestors)
    morgans = 200 / (4 * root_size)
    members = np.split(np.arange(genomes.sum()), np.cumsum(genomes)[:-1])

    def branches(task: tuple[int, np.random.Generator]) -> list[FloatArray]:
        count, rng = task
        trees = (history.ancestry(genomes, 1, 10**6, morgans / 1e6, rng) for _ in range(count))
        return [x.allele_frequency_spectrum(members, mode="branch", polarised=True) for x in trees]

    counts = parallel.batches(regions, 25)
    tasks = list(zip(counts, rng.spawn(len(counts))))
    lengths = np.concatenate(parallel.map(branches, tasks, label="Simulating spectra"))
    mean_length = lengths.reshape(regions, -1).sum(axis=1).mean()
    density = sites_per_morgan / mean_length if sites_per_morgan else 1
    return rng.poisson(density * morgans * lengths).astype(float)


class _History:
    """A Demes graph as msprime can run it.

    Under selfing at rate s, with F = s / (2 - s), haplotypes from different people behave as in an
    outcrosser whose sizes are divided by 1 + F and whose recombination is multiplied by 1 - F.
    """

    def __init__(self, graph: Graph, samples: Sequence[Sample]) -> None:
        msprime = optional("msprime", extra="sim", purpose="simulating genotypes")
        timeline.steps(graph, samples)  # refuses what the theory refuses
        unit = graph.generation_time or 1
        self._samples = [
            (name, time / unit) for name, time in timeline.sample_times(graph, samples)
        ]
        document = graph.in_generations().asdict()
        rates = {epoch["selfing_rate"] for deme in document["demes"] for epoch in deme["epochs"]}
        if len(rates) > 1:
            raise InputError("selfing can be simulated only where every epoch has the same rate.")
        self._selfing = rates.pop()
        self._inbreeding = self._selfing / (2 - self._selfing)
        demes = [deme | {"epochs": list(self._epochs(deme))} for deme in document["demes"]]
        self._demography = msprime.Demography.from_demes(
            graphs.resolve(document | {"demes": demes})
        )

    def _epochs(self, deme: graphs.Document) -> Iterator[graphs.Document]:
        start = deme["start_time"]
        for epoch in deme["epochs"]:
            pieces = _LINEAR_PIECES if epoch["size_function"] == "linear" else 1
            end = epoch["end_time"]
            first, last = epoch["start_size"], epoch["end_size"]
            sizes = np.geomspace(first, last, pieces + 1) if first != last else [first, last]
            for a, b in it.pairwise(map(float, sizes)):
                time = end if b == last else start + (end - start) * (b - first) / (last - first)
                scale = 1 + self._inbreeding
                yield {"start_size": a / scale, "end_size": b / scale, "end_time": time}
            start = end

    def ancestry(
        self, counts: Any, ploidy: int, length: int, rate: float, rng: np.random.Generator
    ) -> Any:
        import msprime

        sets = [
            msprime.SampleSet(int(count), population=name, time=time, ploidy=ploidy)
            for count, (name, time) in zip(counts, self._samples)
        ]
        return msprime.sim_ancestry(
            sets,
            demography=self._demography,
            sequence_length=length,
            recombination_rate=rate * (1 - self._inbreeding),
            random_seed=rng.integers(1, 2**32),
        )

    def sites(
        self, people: int, length: int, rate: float, mutation_rate: float, rng: np.random.Generator
    ) -> _Chromosome:
        import msprime

        trees = msprime.sim_mutations(
            self.ancestry([people] * len(self._samples), 2, length, rate, rng),
            rate=mutation_rate,
            model="binary",
            random_seed=rng.integers(1, 2**32),
        )
        positions, alleles = trees.sites_position.astype(int) + 1, trees.genotype_matrix()
        for first in range(0, alleles.shape[1], 2):
            pair = alleles[:, first : first + 2]
            for _ in range(60):  # generations of selfing since the last outcrossing
                if rng.random() >= self._selfing:
                    break
                crossovers = [
                    np.sort(rng.random(rng.poisson(rate * length))) * length for _ in range(2)
                ]
                strands = [(x.searchsorted(positions) + rng.integers(2)) % 2 for x in crossovers]
                pair[:] = np.take_along_axis(pair, np.transpose(strands), axis=1)
        return positions, np.packbits(alleles, axis=1)
