"""What every format of genotypes provides: samples, and records that can be read in ranges."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.genome.maps import GeneticMap
from coalscope.genome.samples import Samples

UNKNOWN, THIRD = -1, -2  # an ancestral allele that is not known, or is not one of the site's two

# An allele's code is BCF's: (its number + 1) << 1 | whether it is phased, and 0 if it is missing.
# In the place of a call's second allele, these two codes say that it has only one, or over two.
HAPLOID, POLYPLOID = -4, 127
LAST_ALLELE = 61  # it stands for all later ones too, and is never a single base
ANY_BASES = 2**63 - 1

FIELDS = ("DP", "AD", "PL", "FT", "PS")  # what is read of a call besides its genotype
NO_READS, FAILED = 1, 2  # why a call is in doubt
DEPTH, PHASE_SET, READS, DETAILS = 0, 1, 2, 6  # from READS on, those of the first four alleles

_LOOKED_AT = 2000  # records that show whether a source has all sites


class Records(NamedTuple):
    """Consecutive records of a source, with any number of alleles. Each array has one row each."""

    chromosomes: np.ndarray  # of strings
    positions: np.ndarray
    codes: IntArray  # int8 [record, 2 x sample]
    bases: IntArray  # bit i is set if allele i is one base, and one more bit marks the alleles' end
    stated: IntArray  # the allele that the source calls ancestral, or UNKNOWN or THIRD
    passed: BoolArray  # whether the record passed the source's own filters
    ends: np.ndarray  # the last position of a block of reference calls; otherwise its position
    doubts: IntArray | None = None  # int8 [record, sample]: 0, NO_READS or FAILED
    details: IntArray | None = None  # int32 [record, sample, DETAILS], negative where unknown

    @classmethod
    def plain(cls, chromosome: str, positions: np.ndarray, codes: IntArray, stated: int) -> Any:
        """Unfiltered records on one chromosome, all of whose alleles count as single bases."""
        bases, ancestral, passed = (np.full(len(positions), x) for x in (ANY_BASES, stated, True))
        names = np.full(len(positions), chromosome, object)
        return cls(names, positions, codes, bases, ancestral, passed, positions)

    @classmethod
    def joined(cls, many: Sequence["Records"]) -> "Records":
        arrays: Any = (None if x[0] is None else np.concatenate(x) for x in zip(*many))
        return many[0] if len(many) == 1 else cls(*arrays)

    def taking(self, rows: Any) -> "Records":
        arrays: Any = (None if x is None else x[rows] for x in self)
        return Records(*arrays)

    @property
    def lack_other_bases(self) -> BoolArray:
        """Whether each record has no single base in ALT."""
        return self.bases >> 1 & (self.bases >> 1) - 1 == 0


class Request(NamedTuple):
    """What to read of a source."""

    samples: list[str]  # in the source's order
    offsets: range | None = None  # None is the whole source
    batch_size: int = 1000  # a guide to the number of records to give at once
    ancestral: bool = False  # whether `Records.stated` is needed
    doubts: bool = False  # whether `Records.doubts` is needed, if the source has FIELDS
    details: bool = False  # likewise for `Records.details`
    codes: bool = True  # whether `Records.codes` is needed


class Place(NamedTuple):
    """Where a record begins. Offsets rise through a source, in a unit of its format's choice."""

    offset: int
    chromosome: str = ""
    position: float = 0


Chooser = Callable[[Iterator[Place]], Place]


class Source(ABC):
    """A file or an object that holds genotypes. It keeps no file open, and can be pickled."""

    locus: str | None = None  # its name, if the whole source is one locus
    chromosome: str | None = None  # that locus's name in regions and BED files
    is_alignment = False  # it has no genetic distances, and a sample that it lacks is missing
    is_sorted = False  # for certain, so that a region needs only some of it
    is_sequential = False  # reaching an offset costs as much as reading up to it
    is_from_plink = False  # if so, chromosome 0 gathers the sites that have no place
    partition_calls = 3_000_000  # how many calls are worth a task

    def __init__(self, given: Any, path: Path | None = None) -> None:
        """`path` is a copy to read in place of what the user has `given`."""
        self.given, self.is_copy = given, path is not None
        self.name = str(given) if isinstance(given, str | PathLike) else "tree sequence"
        self.path = path or Path(self.name).absolute()

    @cached_property
    @abstractmethod
    def samples(self) -> list[str]: ...

    @abstractmethod
    def records(self, request: Request) -> Iterator[Records]: ...

    @cached_property
    def estimated_records(self) -> int:
        return 0

    @cached_property
    def fields(self) -> frozenset[str]:
        """Those of FIELDS that this source's calls may have."""
        return frozenset()

    @cached_property
    def has_all_sites(self) -> bool:
        """Whether it has records for bases that do not vary, as an all-sites VCF or a gVCF does."""
        request = Request(self.samples[:1], batch_size=_LOOKED_AT, codes=False)
        batches = self.records(request) if self.samples else ()
        if (first := next((x for x in batches if len(x.positions)), None)) is None:
            return False
        is_adjacent = np.append(first.positions[1:] == first.ends[:-1] + 1, False)
        is_reference = first.lack_other_bases & (is_adjacent | (first.ends > first.positions))
        return bool(is_reference[:_LOOKED_AT].mean() > 0.25)

    @property
    def inputs(self) -> list[Any]:
        """What the user gave, and any files that belong with it."""
        return [self.given]

    def genetic_map(self) -> GeneticMap | None:
        """The map that the source itself records."""
        return None

    def offsets(self) -> range | None:
        """The range of offsets of all the records, or None if the source cannot be cut."""
        return None

    def places(self, offsets: Iterable[int], choose: Chooser) -> Iterator[Place]:
        """For each of these rising offsets, the chosen one among the records from about there."""
        raise NotImplementedError

    def populations(self) -> Samples | None:
        """The samples in the populations that the source itself records."""
        return None

    def cohort_counts(self, records: int) -> IntArray:
        """[record, (AC, AN)] that the first records state of their cohort, or -1 if they do not."""
        return np.empty((0, 2), int)

    def columns_of(self, samples: Sequence[str]) -> IntArray:
        index = {name: i for i, name in enumerate(self.samples)}
        return np.array([index[name] for name in samples], int)
