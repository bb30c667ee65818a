"""`ld stats`: from genotypes to sums of the two-locus statistics in each block of the genome."""

import logging
import shlex
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from coalscope.core import parts
from coalscope.core.errors import InputError, check_range, listing
from coalscope.core.storage import FilePath, each_once
from coalscope.core.tables.reading import TableSource
from coalscope.core.text import counted, name_list
from coalscope.genome.maps import genetic_map
from coalscope.genotypes import partitions
from coalscope.genotypes.source import Source
from coalscope.genotypes.sources import SiteChoice, open_sources, sample_table, workers
from coalscope.ld.data.block_sums import Tally
from coalscope.ld.data.layout import Layout
from coalscope.ld.data.statsfile import INBRED, Stats, Unfinished
from coalscope.ld.data.tasks import Survey
from coalscope.ld.models import basis

log = logging.getLogger(__name__)

MOST_SAMPLES = 1_000_000  # in one population: the kernel packs three counts into 64 bits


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
    sources, maps, edges = open_sources(genotypes), each_once(map), basis.checked_edges(bins)
    members = _members(sources, samples, populations, phased)
    if (distances := genetic_map(maps, rate)) is None:
        raise InputError("give genetic distances with either --map or --rate.")
    choice = SiteChoice.read(region, keep, mask)
    inputs = [*(x.given for x in sources), samples, *maps, keep, mask]
    options = {"rate": rate, "region": region, "populations": list(members), "bins": edges}
    unfinished = Unfinished(
        stretches=[],
        calls=[],
        carriers=[],
        mapped=[],
        masked=[] if choice.mask else None,
        map_names=list(distances.named),
        map_is_for_one=distances.unnamed is not None and not distances.unnamed.is_uniform,
    )

    def survey(phased: bool) -> Stats:
        run = parts.Run(
            "ld.stats", inputs, options | {"phased": phased}, part=part, checkpoints=checkpoints
        )
        layout = Layout(tuple(len(x) for x in members.values()), edges, phased)
        plan = partitions.plan(sources, choice.region, run.count)
        job = Survey(
            members=members,
            layout=layout,
            choice=choice,
            genetic_map=distances,
            pieces=plan,
            glanced=partitions.plan(sources, choice.region) if run.index == 1 < run.count else plan,
        )
        found = run.map(job, run.share(job.tasks()), Tally, "Summing pairs of sites")
        tally = Tally.total([Tally.empty(members, layout.no_blocks()), *found])
        blank = Stats(
            samples=members,
            phased=phased,
            haploid=[],
            rate=rate,
            bins=edges,
            fine_bins=layout.fine_edges,
            block_width=layout.block_width,
            blocks=[],
            **layout.no_blocks(),  # type: ignore[arg-type]
            matches=tally.matches,
            frequency_filtered=False,
            dropped={},
            provenance=run.record(),
            part=run.part,
            unfinished=unfinished,
        )
        return blank.holding(tally) if run.part else blank.finished(tally)

    with workers(sources, jobs, scheduler):
        found = survey(phased)
        if found.part:
            return found
        if found.has_false_phase():
            log.warning(f"The {INBRED}: using genotypes.")
            found = survey(False)
    return found.vetted()


def _members(
    sources: list[Source],
    samples: TableSource | None,
    populations: Sequence[str] | None,
    phased: bool,
) -> dict[str, list[str]]:
    if not sources:
        raise InputError("give a VCF, a BCF or a tree sequence.")
    for source in (x.name for x in sources if x.is_alignment):
        raise InputError("an alignment has no genetic distances.", "Use a VCF.", file=source)
    if (table := sample_table(sources, samples)) is None:
        raise InputError("give --samples, the table of each sample's population.")
    members = table.members(name_list(populations))
    if len(members) > basis.MOST_POPULATIONS:
        cause = f"there are {len(members)} populations; the limit is {basis.MOST_POPULATIONS}."
        raise InputError(cause, f"Choose among {listing(members)} with --populations.")
    usable = [name for name, found in members.items() if len(found) >= (2 if phased else 4)]
    for name, found in members.items():
        if name not in usable:
            cause = (
                f"population {name} has {counted(len(found), 'sample')}, and the estimators need"
            )
            remedy = f"Leave it out with --populations {shlex.quote(','.join(usable))}." * bool(
                usable
            )
            raise InputError(f"{cause} 4, or 2 diploids with --phased.", remedy)
        check_range(f"the number of samples in population {name}", len(found), 2, MOST_SAMPLES)
    return members
