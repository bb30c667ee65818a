"""Sites and samples from a tskit tree sequence."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from coalscope.core.errors import InputError
from coalscope.core.storage import existing
from coalscope.genome.chromosomes import Region, chromosome_in
from coalscope.genome.samples import Samples
from coalscope.genotypes.sites import SiteReader, Sites


def is_trees(source: Any) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() in (".trees", ".ts")
    return hasattr(source, "num_trees")


def load(source: Any) -> Any:
    if not isinstance(source, str | PathLike):
        return source
    import tskit

    try:
        return tskit.load(existing(source))
    except (tskit.TskitException, tskit.LibraryError, tskit.FileFormatError, EOFError) as error:
        raise InputError(
            f"not a tree sequence ({error}).", "Save it again.", file=source
        ) from error


def individuals_of(trees: Any) -> dict[str, list[int]]:
    """Sample nodes by individual, named as tskit names them in a VCF. A lone node is a haploid."""
    nodes, owners = trees.samples().tolist(), trees.nodes_individual[trees.samples()].tolist()
    found: dict[int, list[int]] = {}
    for node, owner in zip(nodes, range(len(nodes)) if -1 in owners else owners):
        found.setdefault(owner, []).append(node)
    return {f"tsk_{i}": found[i] for i in sorted(found)}


def own_samples(trees: Any) -> Samples:
    """The sampled individuals, in the populations that the tree sequence records."""

    def name(node: int) -> str:
        """Ancient samples are a population of their own, as `ld simulate` names it."""
        population, time = trees.nodes_population[node], trees.nodes_time[node]
        metadata = trees.population(population).metadata if population >= 0 else None
        known = isinstance(metadata, dict) and metadata.get("name")
        return str(known or f"pop_{max(population, 0)}") + (f"_{time:g}" if time else "")

    individuals = individuals_of(trees)
    return Samples(ids=list(individuals), populations=[name(x[0]) for x in individuals.values()])


class TreeReader(SiteReader):
    """One chromosome, named "1" as in tskit's VCFs, unless the file's name holds another."""

    def __init__(
        self,
        source: Any,
        samples: Sequence[str] | None,
        region: Region | None,
        outgroup: Sequence[str] | None = None,
        sites: range | None = None,
    ) -> None:
        name = str(source) if isinstance(source, str | PathLike) else "tree sequence"
        self._trees = load(source)
        self._sites = range(self._trees.num_sites) if sites is None else sites
        self._chromosome = chromosome_in(name) or "1"
        individuals = individuals_of(self._trees)
        super().__init__(name, list(individuals), samples, region, outgroup)
        self._nodes = [individuals[name] for name in self.loaded]
        if max(map(len, self._nodes)) > 2:
            raise InputError("only haploids and diploids can be used.", file=name)

    def _read(self) -> Iterator[Sites]:
        import tskit

        positions = self._trees.sites_position
        wanted = np.arange(self._sites.start, self._sites.stop)
        if self.region is not None:
            wanted = wanted[self.region.holds(self._chromosome, positions[wanted])]
        present = np.array([[True, len(nodes) == 2] for nodes in self._nodes]).ravel()
        variant = tskit.Variant(self._trees, samples=np.concatenate(self._nodes))
        for first in range(0, len(wanted), self.batch_size):
            batch = wanted[first : first + self.batch_size]
            genotypes = np.empty((len(batch), present.sum()), np.int32)
            for row, site in zip(genotypes, batch.tolist()):
                variant.decode(site)
                row[:] = variant.genotypes
            codes = np.full((len(batch), len(present)), -4, np.int32)
            codes[:, present] = (genotypes + 1) << 1 | 1
            # Simulators name alleles freely, so each counts as one base.
            bases = np.full(len(batch), 2**63 - 1)
            stated = np.zeros(len(batch), int)  # tskit numbers the ancestral state 0
            runs = [(self._chromosome, len(batch))]
            yield from self._biallelic(runs, positions[batch], bases, codes, stated)
