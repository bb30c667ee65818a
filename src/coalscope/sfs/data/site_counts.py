"""What `sfs stats` counts. Tallies add up over any division of the genome.

Sites are tallied as they were called, so the sample size, the ploidy and whether to fold can all be
settled afterward, from the whole of the data.
"""

import itertools as it
import math
import zlib
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from coalscope.core.arrays import FloatArray, IntArray
from coalscope.genotypes import accounts
from coalscope.sfs.pairs import blocks, counting, shapes

CALLS = ("outbred", "inbred", "haploid")  # both alleles; one at random; heterozygotes are missing
KINDS = (*CALLS, "low-depth")  # the last is counted as "inbred" is
MOST_LOCI = 500  # beyond this, loci are pooled into as many groups
MOST_POPULATIONS = 500
MOST_SAMPLES = 1_000_000
INBREEDING_BLOCKS = 64  # into which the evidence of inbreeding is divided, to judge its error
JOINT_BLOCKS = 64  # in which a joint spectrum is kept apart, for a bootstrap
MOST_BY_BLOCK = 30_000  # cells of such a spectrum


class Kinds(NamedTuple):
    """What sets one kind of site apart from another. They pack into one integer, the key."""

    population: IntArray
    calls: IntArray  # an index of CALLS
    polarised: IntArray
    locus: IntArray
    called: IntArray
    derived: IntArray  # the minor count, if not polarised

    def keys(self) -> IntArray:
        return np.ravel_multi_index(self, _RANGES)

    @classmethod
    def of(cls, keys: IntArray) -> "Kinds":
        return cls(*np.unravel_index(keys, _RANGES))

    @staticmethod
    def select(keys: IntArray, population: int, calls: int, *, only_polarised: bool) -> slice:
        """Where one population's kinds lie among sorted keys."""
        start, step = 2 * (population * len(CALLS) + calls), math.prod(_RANGES[3:])
        return slice(*keys.searchsorted([(start + only_polarised) * step, (start + 2) * step]))


_RANGES = MOST_POPULATIONS, len(CALLS), 2, MOST_LOCI, 2 * MOST_SAMPLES + 1, 2 * MOST_SAMPLES + 1


class Tables(msgspec.Struct, frozen=True, kw_only=True):
    """The joint and two-site spectra, whose sample sizes must be settled before counting."""

    sizes: list[int]
    calls: list[str]
    joint: bool
    pair_distance: int | None
    joint_blocks: int = 1

    def shapes(self) -> list[tuple[int, ...]]:
        """Of the joint spectrum, and then of each population's pairs; axis 0 is `polarised`.

        The joint spectrum's next axis is the block.
        """
        joint = (2, self.joint_blocks, *(n + 1 for n in self.sizes)) if self.joint else (0,)
        return [joint, *((2, n + 1, n + 1) for n in self.sizes if self.pair_distance)]

    @property
    def cells(self) -> int:
        return sum(map(math.prod, self.shapes()))

    def views(self, flat: FloatArray) -> list[FloatArray]:
        pieces = np.split(flat, np.cumsum([*map(math.prod, self.shapes())])[:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, self.shapes())]


PAIR_KEYS = MOST_POPULATIONS, len(CALLS), blocks.BLOCKS, 2  # the last: whether both are polarised
PAIR_ROW = len(counting.EDGES) - 1, len(shapes.of())
_nothing = partial(np.zeros, 0, np.int64)


class Tallies(accounts.Accounts, frozen=True, kw_only=True):
    loci: list[str]
    stretches: np.ndarray  # [stretch, (locus, source, first position, last position)]
    keys: np.ndarray  # see `Kinds`; only sites that vary within the population
    sites: np.ndarray  # [key]
    ancestry: np.ndarray  # sites whose ancestral allele is known, unknown, and a third one
    people: np.ndarray  # [population]: the most that were called at any site
    heterozygosity: np.ndarray  # [population, block, (within people, between people)]
    rare: np.ndarray  # [population, 4]: see `sampling.rare_alleles`
    cells: np.ndarray  # those of the joint and two-site spectra that hold anything: see `Tables`
    in_cells: np.ndarray
    # Files from before blocks and pairs were counted have none of the rest.
    block_keys: np.ndarray = msgspec.field(default_factory=_nothing)  # with blocks for loci
    block_sites: np.ndarray = msgspec.field(default_factory=_nothing)
    pair_keys: np.ndarray = msgspec.field(default_factory=_nothing)  # see PAIR_KEYS
    pair_counts: np.ndarray = msgspec.field(default_factory=partial(np.zeros, (0, *PAIR_ROW)))
    overlap: np.ndarray | None = None  # only in some earlier files: see `Counted._share_called`


def way_of(calls: str) -> int:
    """The index in CALLS of the way in which one of the KINDS, or "selfing", is counted."""
    return CALLS.index({"low-depth": "inbred", "selfing": "outbred"}.get(calls, calls))


def locus_rows(names: Sequence[str], among: dict[str, int]) -> IntArray:
    """Each locus's row. Pooling goes by name alone, so that it is the same in every part."""
    if len(among) <= MOST_LOCI:
        return np.array([among[name] for name in names], int)
    return np.array([zlib.crc32(name.encode()) % MOST_LOCI for name in names], int)


def summed(keys: IntArray, values: np.ndarray) -> tuple[IntArray, np.ndarray]:
    """Each key once, with the sum of its values."""
    unique, which = np.unique(keys, return_inverse=True)
    return unique, np.bincount(which, values, len(unique)).astype(values.dtype)


def _summed_rows(keys: IntArray, rows: FloatArray) -> tuple[IntArray, FloatArray]:
    unique, which = np.unique(keys, return_inverse=True)
    total = np.zeros((len(unique), *rows.shape[1:]))
    for i, row in zip(which.tolist(), rows):
        total[i] += row
    return unique, total


def add(many: Sequence[Tallies]) -> Tallies:
    loci = {name: i for i, name in enumerate(dict.fromkeys(it.chain(*(x.loci for x in many))))}
    keys, stretches = [], []
    for one in many:
        places = np.array([loci[name] for name in one.loci], int)[one.stretches[:, 0].astype(int)]
        stretches.append(np.column_stack([places, one.stretches[:, 1:]]))
        if len(one.loci) > MOST_LOCI:
            keys.append(one.keys)
        else:
            kinds = Kinds.of(one.keys)
            keys.append(kinds._replace(locus=locus_rows(one.loci, loci)[kinds.locus]).keys())
    unique, sites = summed(np.concatenate(keys), np.concatenate([x.sites for x in many]))

    def joined(*fields: str) -> list[np.ndarray]:
        return [np.concatenate([getattr(x, field) for x in many]) for field in fields]

    cells, in_cells = summed(*joined("cells", "in_cells"))
    block_keys, block_sites = summed(*joined("block_keys", "block_sites"))
    pair_keys, pair_counts = _summed_rows(*joined("pair_keys", "pair_counts"))
    overlaps = [x.overlap for x in many if x.overlap is not None]
    return Tallies(
        loci=list(loci),
        stretches=_united(np.concatenate(stretches)),
        keys=unique,
        sites=sites,
        ancestry=np.sum([x.ancestry for x in many], axis=0),
        people=np.max([x.people for x in many], axis=0),
        heterozygosity=np.sum([x.heterozygosity for x in many], axis=0),
        rare=np.sum([x.rare for x in many], axis=0),
        cells=cells,
        in_cells=in_cells,
        block_keys=block_keys,
        block_sites=block_sites,
        pair_keys=pair_keys,
        pair_counts=pair_counts,
        overlap=np.sum(overlaps, axis=0) if overlaps else None,
        **accounts.add(many),
    )


def _united(rows: np.ndarray) -> np.ndarray:
    """A stretch that takes up where the one before it ended becomes part of it."""
    is_new = np.ones(len(rows), bool)
    is_new[1:] = (rows[1:, :2] != rows[:-1, :2]).any(axis=1) | (rows[1:, 2] <= rows[:-1, 3])
    return np.column_stack([rows[is_new, :3], rows[np.roll(is_new, -1), 3]])
