"""Sites and samples from a tskit tree sequence."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.core.errors import InputError, listing, optional
from coalscope.core.storage import existing
from coalscope.genome.chromosomes import chromosome_in
from coalscope.genome.samples import Samples
from coalscope.genotypes.formats.libraries import reading
from coalscope.genotypes.source import (
    HAPLOID,
    LAST_ALLELE,
    Chooser,
    Place,
    Records,
    Request,
    Source,
)


def is_trees(source: Any) -> bool:
    if isinstance(source, str | PathLike):
        return Path(source).suffix.lower() in (".trees", ".ts", ".tsz")
    return hasattr(source, "num_trees")


def load(source: Any) -> Any:
    if not isinstance(source, str | PathLike):
        return source
    import tskit

    try:
        if (path := existing(source)).suffix.lower() == ".tsz":
            return _unzipped(path)
        return tskit.load(path)
    except (tskit.TskitException, tskit.LibraryError, tskit.FileFormatError, EOFError) as error:
        raise InputError(
            f"not a tree sequence ({error}).", "Save it again.", file=source
        ) from error


def _unzipped(path: Path) -> Any:
    tszip = optional("tszip", extra="zarr", purpose=f"reading {path}")
    with reading(path, "a tree sequence from tszip"):
        return tszip.load(path)


def individuals_of(trees: Any) -> dict[str, list[int]]:
    """Sample nodes by individual, named as tskit names them in a VCF. A lone node is a haploid."""
    nodes, owners = trees.samples().tolist(), trees.nodes_individual[trees.samples()].tolist()
    found: dict[int, list[int]] = {}
    for node, owner in zip(nodes, range(len(nodes)) if -1 in owners else owners):
        found.setdefault(owner, []).append(node)
    return {f"tsk_{i}": found[i] for i in sorted(found)}


class Trees(Source):
    """One chromosome, named "1" as in tskit's VCFs, unless the file's name holds another.

    Offsets count sites. Simulators name alleles freely, so each counts as one base.
    """

    is_sorted = True

    def __init__(self, given: Any, path: Path | None = None) -> None:
        super().__init__(given, path)
        self.locus, self.chromosome = self.path.stem, chromosome_in(self.name) or "1"
        trees = self._load()
        self._individuals, self.estimated_records = individuals_of(trees), trees.num_sites
        # Each task loads the whole file.
        self.partition_calls = max(25_000_000, trees.num_sites * len(self._individuals) // 64)

    def _load(self) -> Any:
        return load(self.path if isinstance(self.given, str | PathLike) else self.given)

    @cached_property
    def samples(self) -> list[str]:
        return list(self._individuals)

    def populations(self) -> Samples:
        """Ancient samples are a population of their own, as `ld simulate` names it."""
        trees, names = self._load(), []
        for node, *_ in self._individuals.values():
            population, time = trees.nodes_population[node], trees.nodes_time[node]
            metadata = trees.population(population).metadata if population >= 0 else None
            known = isinstance(metadata, dict) and metadata.get("name")
            names.append(str(known or f"pop_{max(population, 0)}") + (f"_{time:g}" if time else ""))
        ages = trees.nodes_time[[nodes[0] for nodes in self._individuals.values()]]
        return Samples(ids=self.samples, populations=names, ages=ages)

    def offsets(self) -> range:
        return range(self.estimated_records)

    def places(self, offsets: Iterable[int], choose: Chooser) -> Iterator[Place]:
        name, positions = str(self.chromosome), self._load().sites_position
        for offset in offsets:
            yield choose(Place(i, name, positions[i]) for i in range(offset, len(positions)))

    def records(self, request: Request) -> Iterator[Records]:
        import tskit

        trees, nodes = self._load(), [self._individuals[name] for name in request.samples]
        if max(map(len, nodes)) > 2:
            raise InputError("only haploids and diploids can be used.", file=self.name)
        wanted = np.arange(trees.num_sites)
        if request.offsets is not None:
            wanted = wanted[request.offsets.start : request.offsets.stop]
        present = np.array([[True, len(x) == 2] for x in nodes]).ravel()
        variant = tskit.Variant(trees, samples=np.concatenate(nodes))
        for first in range(0, len(wanted), request.batch_size):
            batch = wanted[first : first + request.batch_size]
            genotypes = np.empty((len(batch), present.sum()), np.int32)
            for row, site in zip(genotypes, batch.tolist()):
                variant.decode(site)
                row[:] = variant.genotypes
            codes = np.full((len(batch), len(present)), HAPLOID, np.int8)
            codes[:, present] = (genotypes.clip(max=LAST_ALLELE) + 1) << 1 | 1
            # tskit numbers the ancestral state 0.
            yield Records.plain(str(self.chromosome), trees.sites_position[batch], codes, 0)


class Genealogies(NamedTuple):
    """What a tree sequence knows beyond its genotypes."""

    sequence: Any

    @property
    def length_bp(self) -> float:
        return float(self.sequence.sequence_length)

    def shared(self, ids: list[str], oldest: float) -> tuple[IntArray, FloatArray]:
        """The two samples and the span in bases of each run of genome with one common ancestor.

        tskit cuts a segment where its path changes, so neighbours with one ancestor are joined.
        """
        sequence = self.sequence
        if (units := sequence.time_units) not in ("generations", "unknown"):
            raise InputError(f"the trees' times are in {units}.", "Date them in generations.")
        people = individuals_of(sequence)
        if absent := [name for name in ids if name not in people]:
            cause = f"the trees have no individual {listing(absent)}."
            raise InputError(cause, f"They have {listing(people, 4)}.")
        row_of = {node: row for row, name in enumerate(ids) for node in people[name]}
        oldest += sequence.nodes_time[list(row_of)].max()  # ages count from the samples' own time
        shared = sequence.ibd_segments(within=list(row_of), max_time=oldest, store_segments=True)
        ends, spans = [np.empty((0, 2), np.int32)], [np.empty((0, 2))]
        for (a, b), pieces in shared.items():
            order = np.argsort(pieces.left)
            left, right, node = pieces.left[order], pieces.right[order], pieces.node[order]
            begins = np.append(True, (left[1:] != right[:-1]) | (node[1:] != node[:-1]))
            spans.append(np.column_stack([left[begins], right[np.roll(begins, -1)]]))
            ends.append(np.full(spans[-1].shape, (row_of[a], row_of[b]), np.int32))
        return np.concatenate(ends), np.concatenate(spans)
