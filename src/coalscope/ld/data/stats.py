"""`ld stats`: from genotypes to sums of the two-locus statistics in each block of the genome."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from coalscope.core import parallel, parts
from coalscope.core.arguments import checked
from coalscope.core.errors import InputError, check_range, listing
from coalscope.core.storage import FilePath, each_once
from coalscope.core.tables.reading import TableSource
from coalscope.core.text import counted, name_list
from coalscope.genome.maps import GeneticMap, genetic_map
from coalscope.genotypes.dataset import Dataset
from coalscope.genotypes.quality import calls
from coalscope.genotypes.quality.excerpts import Excerpt
from coalscope.genotypes.sources import own_map, workers
from coalscope.ld.data import block_sums
from coalscope.ld.data.block_sums import BlockSums
from coalscope.ld.data.cost import Cost
from coalscope.ld.data.layout import FAR_EDGES, Layout
from coalscope.ld.data.statsfile import INBRED, Stats
from coalscope.ld.data.tasks import SumPairs
from coalscope.ld.models import basis

log = logging.getLogger(__name__)

MOST_SAMPLES = 1_000_000  # in one population: the kernel packs three counts into 64 bits


@checked
def stats(
    genotypes: Any,
    *,
    samples: TableSource | None = None,
    map: TableSource | Sequence[TableSource] | None = None,
    rate: float | None = None,
    populations: Sequence[str] | None = None,
    bins: ArrayLike | None = None,
    phased: bool = False,
    region: str | None = None,
    keep: TableSource | None = None,
    mask: TableSource | None = None,
    screen: bool = True,
    part: str | tuple[int, int] | None = None,
    checkpoints: FilePath | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Stats:
    """Sum the unbiased statistics over the pairs of sites in each bin of genetic distance.

    Args:
        genotypes: One or more files of genotypes, in any format but FASTA, or a tree sequence.
        samples: A table of the samples to use, and their populations. By default all form one
            population, unless the source records its own.
        map: One or more genetic maps. Without this or `rate`, a PLINK file's own map is used.
        rate: A uniform rate of recombination, per base and generation, in place of a map.
        populations: Which of the table's populations to use, in order. By default, all.
        bins: Edges in Morgans. By default they hold every pair up to 0.1 cM and, with `screen`, a
            sample of the pairs up to 2 cM.
        phased: Whether to use haplotypes instead of genotypes.
        region: A chromosome, or part of one as `chr1:1-5000000`, 1-based and inclusive.
        keep: A BED file of the only sites to use.
        mask: A BED file of sites to leave out.
        screen: Whether the quality check leaves out samples, sites and calls that would mislead.
        part: One share of the work, as in "3/20". `api.merge` joins the parts.
        checkpoints: A folder where a long run keeps its finished work, so that it can resume.
        jobs: The cores to use. By default, all that are allowed.
        scheduler: A Dask scheduler's address, or a Client, to use instead of local cores.

    Returns:
        The sums for each block of the genome, which `fit` and `search` take.

    Examples:
        >>> stats = ld.stats("genotypes.vcf.gz", samples="pops.tsv", rate=1e-8)
        >>> stats.populations
        ['north', 'south']
    """
    maps, far = each_once(map), FAR_EDGES if bins is None and screen else ()
    edges = basis.checked_edges((*basis.DEFAULT_BINS, *far) if bins is None else bins)
    sites = region, keep, mask
    data = _checked(Dataset.of(genotypes, samples, name_list(populations), sites, with_ages=True))
    _check_sample_sizes(data, phased)
    if (distances := genetic_map(maps, rate) or own_map(data.sources)) is None:
        raise InputError("give genetic distances with either --map or --rate, as in --rate 1e-8.")
    data, excerpt = replace(data, genetic_map=distances).screened(screen, phase_sets=phased)
    assert excerpt is not None
    data = data.with_calls_mended(excerpt)
    phased = phased and _phase_holds(data, excerpt)
    _check_sample_sizes(data, phased)
    options = {"rate": rate, "region": region, "bins": None if far else edges, "phased": phased}
    run = data.run("ld.stats", options, part, checkpoints, maps)
    layout = Layout(tuple(len(x) for x in data.members.values()), edges, phased, len(far))
    with workers(data.sources, jobs, scheduler):
        sums = _summed(data, layout, distances, Cost.of(data, excerpt, layout, distances), run)
    return assembled(sums, data, excerpt, layout, run, rate)


def assembled(
    sums: BlockSums,
    data: Dataset,
    excerpt: Excerpt,
    layout: Layout,
    run: parts.Run,
    rate: float | None,
) -> Stats:
    """The stats of a run, or of a part, from the sum of its tasks."""
    distances = data.genetic_map
    assert distances is not None
    variation = np.full(len(data.members) + 1, sums.heterozygosity.sum())
    sums = data.with_missing_bases(sums, excerpt, variation)
    found = Stats(
        **structs.asdict(data.recorded(sums, run)),
        samples=data.members,
        phased=layout.phased,
        haploid=[],
        rate=rate,
        bins=layout.edges,
        far_bins=layout.far_bins,
        map_rate=distances.mean_rate(),
        map_resolution=distances.resolution_bp(),
        fine_bins=layout.fine_edges,
        block_width=layout.block_width,
        matches=calls.matches_in(excerpt, layout.people),
        frequency_filtered=data.screening.frequency_filter is not None,
        provenance=run.record(),
        ages={name: data.ages[name] for name in data.samples if name in data.ages},
    )
    return found.with_ploidy() if run.part else found.finished()


def _summed(
    data: Dataset, layout: Layout, distances: GeneticMap, cost: Cost, run: parts.Run
) -> BlockSums:
    plan = data.plan(run.count, cost.tasks, cost.shortest)
    job = SumPairs(data.holding_only(plan), layout, distances, plan)
    label = "Summing pairs of sites"
    threads = cost.suits_threads(parallel.capacity())
    tasks = run.share(job.tasks())
    found = run.map(job, tasks, BlockSums, label, add=block_sums.add, threads=threads)
    return found[0] if found else job.nothing()


def _phase_holds(data: Dataset, excerpt: Excerpt) -> bool:
    if calls.has_phase_breaks(excerpt):
        log.warning("Phase holds only within each phase set (PS): using genotypes.")
    elif any(x.inbreeding or x.structure for x in data.screening.populations.values()):
        log.warning(f"The {INBRED}: using genotypes.")
    else:
        return True
    return False


def _checked(data: Dataset) -> Dataset:
    if data.is_alignment:
        cause = "an alignment has no genetic distances."
        raise InputError(cause, "Use a VCF.", file=data.sources[0].name)
    if len(data.members) > basis.MOST_POPULATIONS:
        cause = f"there are {len(data.members)} populations; the limit is {basis.MOST_POPULATIONS}."
        raise InputError(cause, f"Choose among {listing(data.members)} with --populations.")
    return replace(data, is_fixed=True)  # every source must have the same samples


def _check_sample_sizes(data: Dataset, phased: bool) -> None:
    members = data.members
    after = " after the quality check" * bool(data.screening.samples_left_out)
    usable = [name for name, found in members.items() if len(found) >= (2 if phased else 4)]
    for name, found in members.items():
        if name not in usable:
            cause = (
                f"population {name} has {counted(len(found), 'sample')}{after}, and the estimators"
            )
            remedy = f"Leave it out with --populations {shlex.quote(','.join(usable))}."
            raise InputError(f"{cause} need 4, or 2 diploids with --phased.", remedy * bool(usable))
        check_range(f"the number of samples in population {name}", len(found), 2, MOST_SAMPLES)
