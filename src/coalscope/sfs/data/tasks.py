"""The tasks of `sfs stats`: each reads some partitions of the genotypes, and counts their sites."""

import dataclasses
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from coalscope.core.arrays import BoolArray, FloatArray, IntArray
from coalscope.core.errors import check_range
from coalscope.genome import projection
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes import accounts
from coalscope.genotypes.accounts import Accounts
from coalscope.genotypes.counts import Counts, between_people, within_people
from coalscope.genotypes.dataset import Dataset, Reading
from coalscope.genotypes.partitions import Partition
from coalscope.genotypes.sites import Sites
from coalscope.genotypes.source import THIRD, UNKNOWN
from coalscope.genotypes.streams import bundled
from coalscope.sfs.data import sampling, site_counts
from coalscope.sfs.data.site_counts import CALLS, INBREEDING_BLOCKS, Kinds, Tables, Tallies
from coalscope.sfs.pairs import counting
from coalscope.sfs.pairs.blocks import block_of

_BY_SITE = "locus", "positions", "seeds", "ancestral", "alleles"  # of a batch's fields
_PARTNER_BATCH = 64  # sites read at a time beyond a partition's end
_ALLELES = "copies", "firsts", "homozygous"  # of `Counts`, for each of CALLS


class _Batch(NamedTuple):
    """Sites from one source, perhaps of many small loci, with the people in their populations."""

    loci: list[str]
    locus: IntArray  # an index of `loci`
    positions: FloatArray
    seeds: IntArray
    ancestral: IntArray
    alleles: IntArray  # see `_counting.arrange`; 1 is derived, where that is known
    starts: IntArray  # each population's first person, and then the number of people

    @property
    def people(self) -> list[IntArray]:
        return np.split(np.arange(self.starts[-1]), self.starts[1:-1])

    @property
    def polarised(self) -> BoolArray:
        return self.ancestral >= 0


@dataclasses.dataclass(frozen=True)
class CountSites:
    """The function that each task calls."""

    data: Dataset
    calls: str | None  # without it, alleles are counted in every way that may be wanted
    tables: Tables | None
    paired: Mapping[int, str]  # the populations whose pairs are counted, with their kind of calls

    def __call__(self, partitions: Sequence[Partition]) -> Tallies:
        flat, found, waiting = np.zeros(self.tables.cells if self.tables else 0), [], 0
        read = [Accounts(**self.data.nothing_read())]
        counters = {a: counting.Counter() for a in self.paired}
        for partition in partitions:
            window, reading = _Window(), self.data.read(partition)
            last = None
            for batch in _batches(reading, self.data.loci[partition.number]):
                last = batch.seeds[-1]
                for a, counter in counters.items():
                    counter.add(self._linked(batch, a))
                counts = Counts(batch.alleles, batch.people)
                found.append(self._tally(batch, counts, partition.number))
                if self.tables:
                    _fill(self.tables, flat, batch, counts, window)
                # Adding up only when the new outweigh the old keeps the cost linear.
                waiting += len(found[-1].keys) + found[-1].heterozygosity.size
                if waiting > max(len(found[0].keys), 100_000):
                    found, waiting = [site_counts.add(found)], 0
            read.append(Accounts(**reading.accounts()))
            beyond = [*self._beyond(partition, last)] if counters and last is not None else []
            for a, counter in counters.items():
                counter.finish([self._linked(batch, a) for batch in beyond])
        cells = np.flatnonzero(flat)
        total = site_counts.add([self._pairs(counters), *found])
        return replace(total, cells=cells, in_cells=flat[cells], **accounts.add(read))

    def _linked(self, batch: _Batch, a: int) -> counting.Linked:
        own = batch.alleles[:, 2 * batch.starts[a] : 2 * batch.starts[a + 1]]
        if site_counts.way_of(self.paired[a]):
            genomes = _genomes(own, self.paired[a])
            return counting.Linked.of(genomes, 1, batch.seeds, batch.polarised)
        first, second = own[:, ::2], own[:, 1::2]
        genotypes = (first + second) | ((first | second) >> 7)  # -1 if either is missing
        return counting.Linked.of(genotypes, 2, batch.seeds, batch.polarised)

    def _beyond(self, partition: Partition, last: int) -> Iterator[_Batch]:
        """The sites after a partition's end, as far as they can pair with its `last` place."""
        share, every = partition.share, partition.source.offsets() if partition.share else None
        if not (share and every and share.stop < every.stop):
            return
        rest = dataclasses.replace(partition, share=range(share.stop, 2**62), region=None)
        reading, region = self.data.read(rest, _PARTNER_BATCH), partition.region
        for batch in _batches(reading, self.data.loci[partition.number]):
            is_near = batch.seeds - last < counting.REACH
            is_near &= batch.positions <= (region.last if region else np.inf)
            fields = {k: x[is_near] for k, x in batch._asdict().items() if k in _BY_SITE}
            yield batch._replace(**fields)
            if not is_near.all():
                return

    def _pairs(self, counters: Mapping[int, counting.Counter]) -> Tallies:
        rows = {
            (a, site_counts.way_of(self.paired[a]), block, polarised): counts
            for a, counter in counters.items()
            for block, both in counter.by_block.items()
            for polarised, counts in enumerate(both)
            if counts.any()
        }
        keys = np.ravel_multi_index(np.array([*rows], int).reshape(-1, 4).T, site_counts.PAIR_KEYS)
        counts = np.reshape([*rows.values()], (-1, *site_counts.PAIR_ROW))
        return replace(self._nothing(), pair_keys=keys, pair_counts=counts)

    def _nothing(self) -> Tallies:
        populations, none = len(self.data.members), np.zeros(0, np.int64)
        return Tallies(
            loci=[],
            stretches=np.zeros((0, 4)),
            keys=none,
            sites=none,
            ancestry=np.zeros(3, np.int64),
            people=np.zeros(populations, np.int64),
            heterozygosity=np.zeros((populations, INBREEDING_BLOCKS, 2)),
            rare=np.zeros((populations, 4)),
            cells=none,
            in_cells=np.zeros(0),
            dropped={},
        )

    def _tally(self, batch: _Batch, counts: Counts, source: int) -> Tallies:
        rows = site_counts.locus_rows(batch.loci, {name: i for i, name in enumerate(batch.loci)})
        keys, block_keys, in_block = [], [], block_of(batch.seeds)
        for calls in [self.calls] if self.calls else CALLS[: 2 + self.data.is_alignment]:
            called, derived = _sample(counts, calls)
            site, population = np.nonzero((derived > 0) & (derived < called))
            n, d, known = called[site, population], derived[site, population], batch.polarised[site]
            d, way = np.where(known, d, np.minimum(d, n - d)), np.array(site_counts.way_of(calls))
            kind = Kinds(population, way, known * 1, rows[batch.locus[site]], n, d)
            keys.append(kind.keys())
            block_keys.append(kind._replace(locus=in_block[site]).keys())
        unique, sites = np.unique(np.concatenate(keys), return_counts=True)
        by_block_keys, block_sites = np.unique(np.concatenate(block_keys), return_counts=True)

        blocks = in_block % INBREEDING_BLOCKS
        by_site = np.stack([h(*counts.diploids) for h in (within_people, between_people)], axis=-1)
        by_block = [
            np.bincount(blocks, x, INBREEDING_BLOCKS) for x in by_site.reshape(len(blocks), -1).T
        ]
        firsts = np.flatnonzero(np.diff(batch.locus, prepend=-1))
        ends = batch.positions[firsts], batch.positions[np.append(firsts[1:], 0) - 1]
        kinds = batch.polarised, batch.ancestral == UNKNOWN, batch.ancestral == THIRD
        return replace(
            self._nothing(),
            loci=batch.loci,
            stretches=np.column_stack([batch.locus[firsts], np.full(len(firsts), source), *ends]),
            keys=unique,
            sites=sites,
            block_keys=by_block_keys,
            block_sites=block_sites,
            ancestry=np.sum(kinds, axis=1),
            people=_sample(counts, "inbred")[0].max(axis=0),
            heterozygosity=np.reshape(by_block, (-1, 2, INBREEDING_BLOCKS)).transpose(0, 2, 1),
            rare=sampling.rare_alleles(*counts.diploids),
        )


def _batches(reading: Reading, locus: str | None) -> Iterator[_Batch]:
    check_range("the number of samples", len(reading.reader.kept), 1, site_counts.MOST_SAMPLES)
    # Pairs take runs of people, which must not follow an order that the table may have.
    columns = np.concatenate([*map(np.random.default_rng(0).permutation, reading.columns)])
    starts, size = np.cumsum([0, *map(len, reading.columns)]), reading.reader.batch_size // 2
    for many in bundled(map(reading.chosen, reading), size, lambda sites: len(sites.positions)):
        yield _batch(many, locus, columns, starts)


def _batch(many: list[Sites], name: str | None, columns: IntArray, starts: IntArray) -> _Batch:
    from coalscope.sfs.data import _counting

    def joined(field: str) -> np.ndarray:
        return np.concatenate([getattr(sites, field) for sites in many])

    names = [name or chromosome_key(sites.chromosome) for sites in many]
    loci = {name: i for i, name in enumerate(dict.fromkeys(names))}
    locus = np.repeat([loci[name] for name in names], [len(sites.positions) for sites in many])
    positions, ancestral = joined("positions").astype(float), joined("ancestral")
    hashes = np.array([zlib.crc32(name.encode()) << 32 for name in loci], np.uint64)
    seeds = hashes[locus] + positions.astype(np.uint64)
    alleles = joined("alleles").view(np.int16).take(columns, axis=1).view(np.int8)
    _counting.arrange(alleles, ancestral == 1, joined("unphased"), seeds)
    return _Batch(list(loci), locus, positions, seeds, ancestral, alleles, starts)


def _sample(counts: Counts, calls: str) -> tuple[IntArray, IntArray]:
    """The genomes called, and those with allele 1."""
    zeros, ones = getattr(counts, _ALLELES[site_counts.way_of(calls)])
    return (zeros + ones).astype(np.int64), ones.astype(np.int64)


def _genomes(alleles: IntArray, calls: str) -> IntArray:
    """[site, genome], negative where missing."""
    if calls == "outbred":
        return alleles
    first, second = alleles[:, ::2], alleles[:, 1::2]
    return np.where((first + second == 1) & (calls == "haploid"), np.int8(-1), first)


class _Window:
    """The last sites of a locus, which may pair with those of the next batch."""

    def __init__(self) -> None:
        self._locus = ""
        self._kept: list[np.ndarray] = []

    def advance(self, batch: _Batch, distance: int) -> tuple[IntArray, list[np.ndarray]]:
        """Each site's earliest partner; and the sites' positions, alleles, polarity and seeds."""
        arrays: list[Any] = [batch.positions, batch.alleles, batch.polarised, batch.seeds]
        if self._locus == batch.loci[0]:
            arrays = [np.concatenate(pair) for pair in zip(self._kept, arrays)]
        old = len(arrays[0]) - len(batch.positions)
        # Complex numbers sort by their real part first: the locus, and then the position.
        places = np.pad(batch.locus, (old, 0)) + 1j * arrays[0]
        earliest = places.searchsorted(places - 1j * distance)
        self._locus, self._kept = batch.loci[-1], [x[earliest[-1] :] for x in arrays]
        earliest[:old] = np.arange(old)
        return earliest, arrays


def _fill(tables: Tables, flat: FloatArray, batch: _Batch, counts: Counts, window: _Window) -> None:
    from coalscope.sfs.data import _counting

    joint, *pairs = tables.views(flat)
    if tables.joint:
        each = [[x[:, a] for x in _sample(counts, calls)] for a, calls in enumerate(tables.calls)]
        called, derived = np.transpose(each, (1, 2, 0))
        blocks = tables.joint_blocks
        rows = batch.polarised * blocks + block_of(batch.seeds) % blocks
        projection.add_sites(rows, called, derived, 1, tables.sizes, joint.reshape(2 * blocks, -1))
    if not tables.pair_distance:
        return
    earliest, (_, alleles, polarised, seeds) = window.advance(batch, tables.pair_distance)
    for own, calls, out in zip(np.split(alleles, 2 * batch.starts[1:-1], 1), tables.calls, pairs):
        genomes = np.ascontiguousarray(_genomes(own, calls))
        is_whole = (genomes >= 0).all(axis=1) & (genomes.shape[1] == out.shape[1] - 1)
        derived = np.where(is_whole, genomes.sum(axis=1), -1)
        _counting.pair(genomes, derived, polarised, seeds, earliest, out)
