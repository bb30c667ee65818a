"""What every `stats` command that reads genotypes shares: sources, samples and choice of sites."""

import logging
import shutil
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from coalscope.core import parallel
from coalscope.core.errors import InputError
from coalscope.core.storage import listed
from coalscope.core.tables.reading import Frame, TableSource
from coalscope.genome.chromosomes import Region, chromosome_key
from coalscope.genome.maps import ChromosomeMap, GeneticMap
from coalscope.genome.masks import Intervals, read_bed
from coalscope.genome.samples import Samples, read_populations
from coalscope.genotypes import formats
from coalscope.genotypes.sites import Sites
from coalscope.genotypes.source import Source

log = logging.getLogger(__name__)

MASKED = "masked"
IDLE_MASK = "The mask names none of the data's chromosomes, so it removed nothing."


def open_sources(genotypes: Any) -> list[Source]:
    """One source of genotypes or several, in any format, as a list."""
    given = listed(genotypes)
    paths = [x for x in given if isinstance(x, str | PathLike)]
    for path, times in Counter(Path(x).resolve() for x in paths).items():
        if times > 1:
            raise InputError("this file is given twice.", "Give it once.", file=path)
    return [_spooled(x) if _is_pipe(x) else formats.source_of(x) for x in given]


def _is_pipe(given: Any) -> bool:
    if not isinstance(given, str | PathLike):
        return False
    return given == "-" or (
        (path := Path(given)).exists() and not (path.is_file() or path.is_dir())
    )


def _spooled(pipe: str | PathLike[str]) -> Source:
    """A pipe can be read only once, so it is copied to a file that lasts as long as its source."""
    folder = tempfile.TemporaryDirectory(prefix="coalscope-")
    with ExitStack() as stack:
        path = Path(stack.enter_context(folder)) / Path(pipe).name
        stream = sys.stdin.buffer if pipe == "-" else stack.enter_context(Path(pipe).open("rb"))
        try:
            with path.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
        except OSError as error:
            cause = f"it could not be copied to a temporary file: {error.strerror}."
            remedy = "Send it compressed, free some space, or set TMPDIR to another folder."
            raise InputError(cause, remedy, file=pipe) from error
        source = formats.source_of(pipe, path)
        weakref.finalize(source, stack.pop_all().close)
    return source


def workers(
    sources: Sequence[Source], jobs: int | None, scheduler: Any
) -> AbstractContextManager[None]:
    """`parallel.workers`, except that other machines cannot read a copy made on this one."""
    return parallel.workers(jobs, None if any(x.is_copy for x in sources) else scheduler)


def sample_table(
    sources: Sequence[Source], samples: TableSource | None, *, with_ages: bool = False
) -> Samples | None:
    """The table of populations; or without one, those that the first source records."""
    if samples is not None:
        return read_populations(_as_table(samples), with_ages=with_ages)
    return sources[0].populations() if sources else None


def own_map(sources: Sequence[Source]) -> GeneticMap | None:
    """The map that the sources themselves record, if all of them do."""
    named: dict[str, ChromosomeMap] = {}
    for source in sources:
        if (found := source.genetic_map()) is None:
            return None
        for key in named.keys() & found.named.keys():
            cause = f"chromosome {key} has a map in an earlier file too."
            raise InputError(cause, "Give one for all the files with --map.", file=source.name)
        named |= found.named
    return GeneticMap(named)


def _as_table(samples: Any) -> TableSource:
    """A dictionary or a series gives each sample's population, or each population's samples."""
    if hasattr(samples, "itertuples") or not hasattr(samples, "items"):
        return samples
    rows = [
        row
        for key, x in samples.items()
        for row in ([(name, key) for name in x] if np.ndim(x) else [(key, x)])
    ]
    return Frame(dict(zip(("id", "population"), np.array(rows, object).reshape(-1, 2).T)))


@dataclass(frozen=True)
class SiteChoice:
    """--region, --keep and --mask. Readers apply the region themselves."""

    region: Region | None
    keep: Intervals | None
    mask: Intervals | None

    @classmethod
    def read(cls, region: str | None, keep: TableSource | None, mask: TableSource | None) -> Self:
        beds = (None if bed is None else read_bed(bed) for bed in (keep, mask))
        return cls(Region.parse(str(region)) if region else None, *beds)

    def among(self, sites: Sites, dropped: Counter[str]) -> Sites:
        """The sites to use. The others are counted in `dropped`."""
        for bed, is_kept, why in (
            (self.keep, True, "outside --keep"),
            (self.mask, False, MASKED),
        ):
            if bed is not None:
                wanted = bed.holds(chromosome_key(sites.chromosome), sites.positions) == is_kept
                dropped[why] += int((~wanted).sum())
                sites = sites.where(wanted)
        return sites

    def check_mask(self, chromosome_keys: Collection[str]) -> None:
        if self.mask and chromosome_keys and self.mask.bounds.keys().isdisjoint(chromosome_keys):
            log.warning(IDLE_MASK)
