"""`ibd call`: shared segments from unphased genotypes."""

import itertools as it
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from coalscope.core import parts
from coalscope.core.arguments import checked
from coalscope.core.arrays import IntArray
from coalscope.core.errors import InputError, check_range, listing
from coalscope.core.storage import FilePath, each_once
from coalscope.core.tables.reading import TableSource
from coalscope.genome.maps import genetic_map
from coalscope.genome.samples import read_locations
from coalscope.genotypes import accounts, partitions
from coalscope.genotypes.dataset import EVERYONE, Dataset
from coalscope.genotypes.partitions import Chromosomes
from coalscope.genotypes.quality.excerpts import read_excerpt
from coalscope.genotypes.sites import SiteReader, Sites
from coalscope.genotypes.sources import own_map, workers
from coalscope.ibd.calling import searched
from coalscope.ibd.calling.calls import Called, Found, Search, each_stretch_once

log = logging.getLogger(__name__)

_CHECKED_RECORDS = 6000


class _Outcome(msgspec.Struct, frozen=True):
    """What one task returns."""

    found: list[Found]
    dropped: dict[str, int]
    chromosomes: list[str]  # all that it met


class _Screened(NamedTuple):
    data: Dataset  # what the quality check leaves
    ploidy: int
    inbreeding: float
    duplicates: IntArray  # the numbers of the samples that repeat an earlier one


@checked
def call(
    genotypes: Any,
    *,
    map: TableSource | Sequence[TableSource] | None = None,
    rate: float | None = None,
    samples: TableSource | None = None,
    shortest_cm: float = 4.0,
    region: str | None = None,
    mask: TableSource | None = None,
    screen: bool = True,
    part: str | tuple[int, int] | None = None,
    checkpoints: FilePath | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Called:
    """Find shared segments in unphased genotypes, and measure the errors of those calls.

    Args:
        genotypes: One or more files of genotypes, in any format.
        map: A genetic map, or one for each chromosome. A PLINK file's own map is the default.
        rate: The recombination rate per base and generation, in place of a map.
        samples: A table of locations, whose located samples are searched. By default, everyone is.
        shortest_cm: The shortest call. It is raised to the length that the data support.
        region: A chromosome, or part of one as `chr1:1-5000000`.
        mask: A BED file of sites to leave out.
        screen: Whether to leave out sex chromosomes, and samples with too few homozygous calls.
        part: One share of the work, as in "3/20". Give all the parts to `stats`.
        checkpoints: A folder where a long run keeps its finished work, and resumes from.
        jobs: The number of cores. By default, all that are allowed.
        scheduler: A Dask scheduler or client, which then does the work.

    Returns:
        The segments, with their measured power, overshoot and false calls. `stats` takes them.

    Raises:
        InputError: If the genotypes are too sparse to tell shared segments from chance.

    Examples:
        >>> made = ibd.simulate(
        ...     ibd.PowerLaw(sigma=5, density=0.3),
        ...     samples=36, chromosomes_cm=[100], snps_per_cm=100, seed=1, output="calling",
        ... )
        >>> calls = ibd.call("calling/genotypes.vcf.gz", rate=1e-8)
        >>> calls.summary()["calling"]["power"] > 0.9
        True
    """
    check_range("the shortest length in cM", shortest_cm, *searched.LENGTHS_CM[[0, -1]])
    maps = each_once(map)
    data = _dataset(genotypes, samples, region, mask, maps, rate)
    data, ploidy, inbreeding, duplicates = _screened(data, screen)
    options = {"rate": rate, "region": region, "shortest_cm": shortest_cm}
    run = data.run("ibd.call", options, part, checkpoints, maps)
    tasks = run.share(partitions.by_chromosome(data.sources, data.choice.region))
    with workers(data.sources, jobs, scheduler):
        search_one = partial(_searched, data, shortest_cm, duplicates)
        outcomes = run.map(search_one, tasks, _Outcome, "Calling segments", threads=True)
    _check_names(data, [name for x in outcomes for name in x.chromosomes])
    search = Search(
        samples=data.samples,
        ploidy=ploidy,
        inbreeding=inbreeding,
        least_cm=shortest_cm,
        samples_left_out=data.screening.samples_left_out,
        sites_left_out=parts.all_dropped(x.dropped for x in outcomes),
        warnings=data.screening.warnings,
        provenance=run.record(),
        part=run.part,
    )
    return Called(search, each_stretch_once([y for x in outcomes for y in x.found])).supported()


def _dataset(
    genotypes: Any,
    samples: TableSource | None,
    region: str | None,
    mask: TableSource | None,
    maps: list[TableSource],
    rate: float | None,
) -> Dataset:
    """The genotypes as one population, with the samples in the order of the first file."""
    data = Dataset.of(genotypes, None, [], (region, None, mask))
    if data.is_alignment:
        raise InputError("alignments have no genetic distances.", "Give a VCF or PLINK files.")
    if (distances := genetic_map(maps, rate) or own_map(data.sources)) is None:
        raise InputError("give genetic distances with either --map or --rate, as in --rate 1e-8.")
    wanted = data.sources[0].samples if samples is None else read_locations(samples).ids
    names, *others = (SiteReader(source, wanted).kept for source in data.sources)
    if any(x != names for x in others):
        remedy = "Put them in one order, as with `bcftools view --samples-file`."
        raise InputError("the files list their samples in different orders.", remedy)
    check_range("the number of samples", len(names), 4, 10**6)
    return replace(
        data,
        members={EVERYONE: names},
        is_fixed=True,
        tables=[samples, mask],
        genetic_map=distances,
    )


def _screened(data: Dataset, screen: bool) -> _Screened:
    """Run the quality check, and learn what kind of samples these are."""
    from coalscope.genotypes.quality import relatives, screening
    from coalscope.genotypes.quality.dosages import Dosages
    from coalscope.ibd.calling import batches, heterozygotes

    data = replace(data, screens_calls=screen)
    excerpt = read_excerpt(data.sources, data.members, data.choice, most_records=_CHECKED_RECORDS)
    if not excerpt.batches:
        cause = "there are no variable sites to search."
        raise InputError(cause, "Check the file, and any --region or --mask.")
    seen = Dosages.of(excerpt, data.members)
    if screen:
        found = screening.for_segments(seen, excerpt.is_whole)
        found.stop_at_fault()
        accounts.report(found)
        data = replace(data, members=found.kept(data.members), screening=found)
    haploids = [x for x in data.samples if x in seen.haploids]
    if 0 < len(haploids) < len(data.samples):
        cause = f"some samples are haploid ({listing(haploids, 3)}), and others diploid."
        raise InputError(cause, "List only one kind in --samples.")
    kept = seen.at(~seen.on_chromosomes(data.screening.rule.chromosomes))
    kept = kept.without(data.screening.samples_left_out)
    if screen:
        batches.require_common_sites(kept)
    if haploids:
        return _Screened(data, 1, 0.0, np.zeros(0, int))
    repeated = relatives.repeated(kept)
    duplicates = np.flatnonzero([x in repeated for x in data.samples])
    return _Screened(data, 2, heterozygotes.inbreeding(kept, screen), duplicates)


def _searched(
    data: Dataset, shortest_cm: float, duplicates: IntArray, task: Chromosomes
) -> _Outcome:
    from coalscope.ibd.calling import homozygotes, search

    assert data.genetic_map is not None
    found, dropped, names = [], Counter[str](), []
    for name, batches in it.groupby(_chosen(data, task, dropped), lambda x: x.chromosome):
        names.append(name)
        if not data.genetic_map.has(name):
            dropped["not on the map"] += sum(len(x.positions) for x in batches)
            continue
        own = data.genetic_map.of(name, is_first=True)
        if (whole := homozygotes.packed(name, batches, own, dropped)) is None:
            continue
        pieces = whole.stretches(2 * shortest_cm)
        stretches = (search.search(x, shortest_cm, duplicates) for x in pieces)
        found += (usable := [x for x in stretches if x])
        unused = len(whole.positions_bp) - sum(x.stretch.sites for x in usable)
        dropped["on stretches too short or too sparse"] += unused
    return _Outcome(found, dict(+dropped), names)


def _chosen(data: Dataset, task: Chromosomes, dropped: Counter[str]) -> Iterator[Sites]:
    for sites in task.sites(data.samples, screen=data.screens_calls):
        sites = data.screening.rule.among(data.choice.among(sites, dropped), dropped)
        if len(sites.positions):
            yield sites


def _check_names(data: Dataset, chromosomes: list[str]) -> None:
    """The map must fit the chromosomes that were met."""
    assert data.genetic_map is not None
    known = [*dict.fromkeys(x for x in chromosomes if data.genetic_map.has(x))]
    for i, name in enumerate(known or chromosomes):
        data.genetic_map.of(name, is_first=i == 0)
    if others := [x for x in chromosomes if x not in known]:
        log.warning("Left out %s, which the map lacks.", listing(others, 6))
