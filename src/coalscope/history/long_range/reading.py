"""`history.stats`: from genotypes to the sums of long- and short-range LD, in one pass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import structs

from coalscope.core import parts
from coalscope.core.arguments import checked
from coalscope.core.errors import InputError
from coalscope.core.storage import FilePath, each_once
from coalscope.core.tables.reading import TableSource
from coalscope.core.text import counted, name_list
from coalscope.genome.maps import genetic_map
from coalscope.genotypes import accounts, partitions
from coalscope.genotypes.dataset import Dataset
from coalscope.genotypes.partitions import Chromosomes
from coalscope.genotypes.quality import calls
from coalscope.genotypes.quality.excerpts import Excerpt
from coalscope.genotypes.quality.findings import CLOSE_KIN, GROUPS, SNP_ARRAY, Screening
from coalscope.genotypes.sources import own_map, workers
from coalscope.history.long_range.statsfile import Stats
from coalscope.history.long_range.tasks import SumChromosomes, Summed
from coalscope.history.signal import require_one_age
from coalscope.ld.data import stats as short_range
from coalscope.ld.data.cost import Cost
from coalscope.ld.data.layout import Layout
from coalscope.ld.data.tasks import SumPairs
from coalscope.ld.models import basis

FEWEST_PEOPLE = 4
_FEWEST_CLOSE_PAIRS = 1000  # for short-range LD


@checked
def stats(
    genotypes: Any,
    *,
    samples: TableSource | None = None,
    map: TableSource | Sequence[TableSource] | None = None,
    rate: float | None = None,
    populations: Sequence[str] | None = None,
    region: str | None = None,
    keep: TableSource | None = None,
    mask: TableSource | None = None,
    screen: bool = True,
    part: str | tuple[int, int] | None = None,
    checkpoints: FilePath | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Stats:
    """Sum LD over all pairs of sites, on one chromosome or on two, for `history.fit`.

    Args:
        genotypes: A file of genotypes in any format, a tree sequence, or a list of them. Each
            chromosome must lie in one file.
        samples: The table of samples and populations. Without it, all are one population.
        map: A genetic map, or one for each chromosome. By default, a PLINK file's own.
        rate: A uniform recombination rate per base and generation, in place of a map. With
            neither, only pairs on different chromosomes are summed.
        populations: Those to use. Each is summed on its own.
        region: CHROM or CHROM:FROM-TO, 1-based and inclusive.
        keep: A BED file of the sites to use.
        mask: A BED file of the sites to leave out.
        screen: Whether the quality check leaves out samples, sites and calls that would mislead.
            Close relatives stay in the long-range sums, but duplicates do not.
        part: One share of the work, as in "3/20", for `coalscope.merge`.
        checkpoints: A folder where a long run keeps its finished work, and resumes from.
        jobs: How many cores to use; by default, all that are allowed.
        scheduler: A Dask client, or a scheduler's address, to use in their place.

    Returns:
        The sums, which can be saved, merged and fitted.

    Examples:
        >>> history.stats("genotypes.vcf.gz", samples="pops.tsv", rate=1e-8).has_distances
        True
    """
    maps = each_once(map)
    sites = region, keep, mask
    given = Dataset.of(genotypes, samples, name_list(populations), sites, with_ages=True)
    _check(given)
    distances = genetic_map(maps, rate) or own_map(given.sources)
    data, unrelated, excerpt = _checked(
        replace(given, is_fixed=True, genetic_map=distances), screen
    )
    _check(data)
    is_filtered = _lacks_rare_alleles(unrelated, excerpt)
    run = data.run("history.stats", {"rate": rate, "region": region}, part, checkpoints, maps)
    layout = None if is_filtered else _short_range_layout(unrelated, excerpt)
    with workers(data.sources, jobs, scheduler):
        summed = _summed(data, unrelated, layout, run)
    near = None
    if layout and summed.near is not None:
        near = short_range.assembled(summed.near, unrelated, excerpt, layout, run, rate)
    serves_any = distances is None or (distances.unnamed and distances.unnamed.is_uniform)
    found = Stats(
        **structs.asdict(data.recorded(summed.far, run)),
        samples=data.members,
        has_distances=distances is not None,
        rate=rate,
        map_names=None if serves_any or distances is None else list(distances.named),
        is_filtered=is_filtered,
        matches=calls.matches_in(excerpt, [len(x) for x in unrelated.members.values()]),
        short_range=near,
        provenance=run.record(),
    )
    return found if run.part else found.finished()


def _check(data: Dataset) -> None:
    if data.is_alignment:
        cause = "an alignment has no genotypes of individuals on chromosomes."
        raise InputError(cause, "Use a VCF.", file=data.sources[0].name)
    after = " after the quality check" * bool(data.screening.samples_left_out)
    for name, found in data.members.items():
        require_one_age(data.ages[x] for x in found if x in data.ages)
        if len(found) < FEWEST_PEOPLE:
            cause = f"population {name} has {counted(len(found), 'sample')}{after}, and LD needs 4."
            raise InputError(cause, "Choose another with --population." * (len(data.members) > 1))


def _for_history(found: Screening) -> Screening:
    """The check's findings, less what this method allows for. Relatives show a small size."""
    gone = {x: why for x, why in found.samples_left_out.items() if not why.startswith(CLOSE_KIN)}
    warnings = [x for x in found.warnings if GROUPS not in x and SNP_ARRAY not in x]
    return structs.replace(found, samples_left_out=gone, warnings=warnings)


def _checked(given: Dataset, screen: bool) -> tuple[Dataset, Dataset, Excerpt]:
    """The data for long-range LD; and without close relatives, for short-range LD."""
    unrelated, excerpt = given.screened(screen, report=lambda x: accounts.report(_for_history(x)))
    assert excerpt is not None
    found = _for_history(unrelated.screening)
    unrelated = replace(
        unrelated.with_calls_mended(excerpt),
        screening=structs.replace(unrelated.screening, warnings=found.warnings),
    )
    if found == unrelated.screening:
        return unrelated, unrelated, excerpt
    data = replace(unrelated, members=found.kept(given.members), screening=found, held={})
    return data, unrelated, excerpt


def _lacks_rare_alleles(data: Dataset, excerpt: Excerpt) -> bool:
    """Whether sites seem chosen by frequency. Allowing for that wrongly costs little."""
    from coalscope.genotypes.quality.dosages import Dosages
    from coalscope.genotypes.quality.rare_alleles import is_like_array

    if data.screening.frequency_filter is not None:
        return True
    return bool(excerpt.batches and is_like_array(Dosages.of(excerpt, data.members)))


def _short_range_layout(data: Dataset, excerpt: Excerpt) -> Layout | None:
    """That of `ld`'s default bins, if it would find enough pairs in them."""
    people = tuple(len(x) for x in data.members.values())
    if not data.genetic_map or len(people) > basis.MOST_POPULATIONS or min(people) < FEWEST_PEOPLE:
        return None
    layout = Layout(people, basis.checked_edges(basis.DEFAULT_BINS), False, 0)
    cost = Cost.of(data, excerpt, layout, data.genetic_map)
    return layout if cost.sites * cost.partners >= _FEWEST_CLOSE_PAIRS else None


def _summed(data: Dataset, unrelated: Dataset, layout: Layout | None, run: parts.Run) -> Summed:
    whole = data.whole_sources()
    if run.count == 1 and all(repr(x) in data.held for x in whole):
        pieces = [Chromosomes(x) for x in whole]
    else:
        pieces = partitions.by_chromosome(data.sources, data.choice.region)
    bodies, near = [x.body for x in pieces], None
    if layout and data.genetic_map:
        near = SumPairs(replace(unrelated, held={}), layout, data.genetic_map, bodies)
    job = SumChromosomes(data.holding_only(bodies), pieces, near)
    found = run.map(job, run.share(job.tasks()), Summed, "Summing pairs of sites", add=Summed.added)
    return found[0] if found else job.nothing()
