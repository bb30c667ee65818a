"""`ld stats`: from genotypes to sums of the two-locus statistics in each block of the genome."""

import logging
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs
from numpy.typing import ArrayLike

from coalscope.core.arguments import checked
from coalscope.core.errors import InputError, check_range, listing
from coalscope.core.storage import FilePath, each_once
from coalscope.core.tables.reading import TableSource
from coalscope.core.text import counted, name_list
from coalscope.genome.maps import genetic_map
from coalscope.genotypes.dataset import Dataset
from coalscope.genotypes.quality import calls
from coalscope.genotypes.quality.frequency_filters import find_filter
from coalscope.genotypes.sources import workers
from coalscope.ld.data import block_sums
from coalscope.ld.data.block_sums import BlockSums
from coalscope.ld.data.layout import Layout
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
    bins: ArrayLike = basis.DEFAULT_BINS,
    phased: bool = False,
    region: str | None = None,
    keep: TableSource | None = None,
    mask: TableSource | None = None,
    part: str | tuple[int, int] | None = None,
    checkpoints: FilePath | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Stats:
    """Sum the unbiased statistics over the pairs of sites in each bin of genetic distance.

    `genotypes` is a VCF, a BCF or a tree sequence, or a list of them; a tree sequence needs no
    `samples`. Distances come from a genetic `map`, or from a uniform `rate` per base and
    generation. `bins` are edges in Morgans. `region` is CHROM or CHROM:FROM-TO, 1-based and
    inclusive; `keep` and `mask` are BED files.

    `part`, as in "3/20", does one share of the work, for `coalscope.merge`. A long run keeps its
    finished work in the folder `checkpoints`, and resumes from there. It uses `jobs` cores, by
    default all that are allowed, or else the Dask `scheduler`.
    """
    maps, edges = each_once(map), basis.checked_edges(bins)
    data = _checked(Dataset.of(genotypes, samples, name_list(populations), (region, keep, mask)))
    _check_sample_sizes(data.members, phased)
    if (distances := genetic_map(maps, rate)) is None:
        raise InputError("give genetic distances with either --map or --rate.")
    look = calls.look(data, wants_inbreeding=phased)
    if phased and look.is_inbred:
        log.warning(f"The {INBRED}: using genotypes.")
        _check_sample_sizes(data.members, phased := False)
    options = {"rate": rate, "region": region, "bins": edges, "phased": phased}
    run = data.run("ld.stats", options, part, checkpoints, maps)
    layout = Layout(tuple(len(x) for x in data.members.values()), edges, phased)
    task = SumPairs(data, layout, distances, data.plan(run.count))
    with workers(data.sources, jobs, scheduler):
        sums = run.map(task, run.share(task.tasks()), BlockSums, "Summing pairs of sites")
    found = Stats(
        **structs.asdict(structs.replace(block_sums.add([task.nothing(), *sums]), part=run.part)),
        samples=data.members,
        phased=phased,
        haploid=[],
        rate=rate,
        bins=edges,
        fine_bins=layout.fine_edges,
        block_width=layout.block_width,
        matches=look.matches,
        frequency_filtered=find_filter(data.sources[0]) is not None,
        provenance=run.record(),
    )
    return found.with_ploidy() if run.part else found.finished()


def _checked(data: Dataset) -> Dataset:
    if data.is_alignment:
        cause = "an alignment has no genetic distances."
        raise InputError(cause, "Use a VCF.", file=data.sources[0].name)
    if len(data.members) > basis.MOST_POPULATIONS:
        cause = f"there are {len(data.members)} populations; the limit is {basis.MOST_POPULATIONS}."
        raise InputError(cause, f"Choose among {listing(data.members)} with --populations.")
    return replace(data, has_table=True)  # every source must have the same samples


def _check_sample_sizes(members: dict[str, list[str]], phased: bool) -> None:
    usable = [name for name, found in members.items() if len(found) >= (2 if phased else 4)]
    for name, found in members.items():
        if name not in usable:
            cause = f"population {name} has {counted(len(found), 'sample')}, and the estimators"
            remedy = f"Leave it out with --populations {shlex.quote(','.join(usable))}."
            raise InputError(f"{cause} need 4, or 2 diploids with --phased.", remedy * bool(usable))
        check_range(f"the number of samples in population {name}", len(found), 2, MOST_SAMPLES)
