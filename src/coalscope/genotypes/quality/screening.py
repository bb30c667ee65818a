"""The quality check that every command runs on genotypes. Importing it loads numba."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from coalscope.core.errors import InputError, listing
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.quality import (
    faults,
    outliers,
    paralogs,
    rare_alleles,
    relatives,
    sex_chromosomes,
    structure,
)
from coalscope.genotypes.quality.dosages import FEWEST_PEOPLE, Dosages
from coalscope.genotypes.quality.excerpts import Excerpt, Members, every_partition, read_excerpt
from coalscope.genotypes.quality.findings import (
    GROUPS,
    PARALOG,
    SNP_ARRAY,
    FrequencyFilter,
    Population,
    Screening,
    SiteRule,
)
from coalscope.genotypes.quality.overview import overview_of
from coalscope.genotypes.sites import SiteReader
from coalscope.genotypes.source import Source
from coalscope.genotypes.sources import SiteChoice

_ROUNDS = 4  # a gross outlier can hide a milder one
_COHORT_CALLS, _COHORT_RECORDS = 16_000_000, (3000, 30_000)


def screen(
    sources: Sequence[Source],
    members: Members,
    choice: SiteChoice,
    *,
    keep_all: bool = False,
    overview: bool = False,
    excerpt: Excerpt | None = None,
) -> Screening:
    """Find the samples and sites to leave out, and any fault that no method can allow for.

    `members` names each population's samples. With `keep_all`, nothing is left out and nothing is
    a fault, but inbreeding, structure and a lack of rare alleles are still measured. `overview`
    adds the data for figures. An `excerpt` that was already read is not read again.
    """
    excerpt = excerpt or read_excerpt(sources, members, choice, depths=overview)
    if not excerpt.batches:
        return Screening(is_whole=excerpt.is_whole)
    seen = Dosages.of(excerpt, members)
    has_others = len(sources[0].samples) > len(seen.samples)
    cohort = _whole_cohort(sources[0]) if has_others else None
    found, kept = (Screening(), seen) if keep_all else _cleaned(seen, cohort, excerpt.is_whole)
    if found.rule.paralog_p_value and not excerpt.is_whole:
        found = _with_all_stretches(found, sources, kept.members, choice)
    populations = {name: structure.population(kept, a) for a, name, _ in kept.populations(2)}
    # A frequency filter is hard to see in a subset of samples, so look at all those of the file.
    everyone = cohort if has_others or not found.samples_left_out else seen
    floor = None if everyone is None else rare_alleles.floor_in(everyone)
    constant_records = 0 if has_others else excerpt.dropped["not variable"]
    lack = (
        rare_alleles.in_tags(sources[0]) or floor or rare_alleles.in_calls(kept, constant_records)
    )
    warnings = [*found.warnings, *_about_structure(populations), *_about_rare_alleles(lack, kept)]
    if overview and not seen.has_many_genealogies:
        warnings.append("There is too little independent genome to tell if a sample is amiss.")
    return replace(
        found,
        warnings=[] if found.faults else warnings,
        populations=dict.fromkeys(members, Population()) | populations,
        frequency_filter=None if found.faults else lack,
        sites_seen=len(seen),
        is_whole=excerpt.is_whole,
        overview=overview_of(excerpt, seen, found) if overview else None,
    )


def for_segments(seen: Dosages, is_whole: bool) -> Screening:
    """The check before segments are called.

    Structure, relatives, arrays and pruning are normal there. What misleads is a sample that is too
    seldom the opposite homozygote of others, since it seems to share with everyone.
    """
    if fault := faults.without_reference_calls(seen):
        return Screening(faults=[fault])
    chromosomes, warnings = _odd_chromosomes(seen, is_whole)
    autosomes = seen.at(~seen.on_chromosomes(chromosomes))
    return Screening(
        samples_left_out=outliers.with_too_few_homozygotes(autosomes),
        rule=SiteRule(chromosomes),
        warnings=warnings,
        faults=[x for x in [faults.polyploid(autosomes)] if x],
        sites_seen=len(seen),
        is_whole=is_whole,
    )


def _cleaned(seen: Dosages, cohort: Dosages | None, is_whole: bool) -> tuple[Screening, Dosages]:
    """What to leave out, and the data that remain. Each step relies on those before it."""
    if fault := faults.without_reference_calls(seen):
        return Screening(faults=[fault]), seen
    chromosomes, warnings = _odd_chromosomes(seen, is_whole)
    reasons = np.array([chromosomes.get(chromosome_key(x), "") for x in seen.names])
    is_odd = seen.on_chromosomes(chromosomes)
    dropped, autosomes = Counter(reasons[seen.chromosomes[is_odd]].tolist()), seen.at(~is_odd)
    p_value, is_paralog = paralogs.find(autosomes)
    kept = autosomes.at(~is_paralog)  # a paralog's sites are close, and yet in no LD
    pruned = faults.pruned(kept) or (None if cohort is None else faults.pruned(cohort))
    if fault := faults.merged_cohorts(autosomes) or faults.polyploid(autosomes) or pruned:
        return Screening(faults=[fault]), seen

    samples, about_samples = _odd_samples(kept)
    if samples:  # the rule for paralogs will meet only the samples that are kept
        p_value, is_paralog = paralogs.find(autosomes := autosomes.without(samples))
        kept = autosomes.at(~is_paralog)
    rule = SiteRule(chromosomes, {}, p_value)
    if p_value and is_whole:
        rule = replace(rule, stretches=paralogs.stretches([autosomes], rule))
    dropped[PARALOG] = int((is_paralog | autosomes.in_stretches(rule)).sum())
    warnings += about_samples
    found = Screening(
        samples_left_out=samples, rule=rule, warnings=warnings, sites_left_out=dict(+dropped)
    )
    return found, kept


def _with_all_stretches(
    found: Screening, sources: Sequence[Source], kept: Members, choice: SiteChoice
) -> Screening:
    """In a small sample only a run of sites reveals a paralog, so read all sites to find those."""
    if sum(map(len, kept.values())) >= paralogs.ENOUGH_PEOPLE:
        return found
    pieces = (Dosages.of(x, kept) for x in every_partition(sources, kept, choice))
    return replace(
        found, rule=replace(found.rule, stretches=paralogs.stretches(pieces, found.rule))
    )


def _odd_chromosomes(seen: Dosages, is_whole: bool) -> tuple[dict[str, str], list[str]]:
    """Sex chromosomes and organelles, unless there is nothing else; and warnings."""
    names = {chromosome_key(name): name for name in seen.names}
    found = sex_chromosomes.by_calls(seen) | sex_chromosomes.by_name(names)
    if not (present := [name for key, name in names.items() if key in found]):
        return {} if is_whole else found, []
    if len(present) == len(names):
        warning = (
            f"All the sites are on {listing(present)}, which is no autosome. Sizes will be those "
            "of its own copies, and samples with one copy may seem inbred."
        )
        return {}, [warning]
    # An excerpt may miss a small chromosome, which is then known by its name alone.
    found = {key: why for key, why in found.items() if key in names or not is_whole}
    return found, [f"Left out {listing(present)}: not inherited as an autosome is."]


def _odd_samples(dosages: Dosages) -> tuple[dict[str, str], list[str]]:
    """The samples to leave out, each with its reason; and warnings."""
    if len(dosages.samples) < FEWEST_PEOPLE or not dosages.has_many_genealogies:
        return {}, []
    found, warnings = dict[str, str](), None
    for _ in range(_ROUNDS):
        before = len(found)
        found |= (gone := outliers.strangers(dosages))
        dosages = dosages.without(gone)
        if warnings is None:
            gone, warnings = relatives.relatives(dosages)
            found |= gone
            dosages = dosages.without(gone)
        for check in structure.migrants, outliers.with_too_many_singletons:
            found |= (gone := check(dosages))
            dosages = dosages.without(gone)
        if len(found) == before:
            break
    return found, warnings or []


def _whole_cohort(source: Source) -> Dosages | None:
    """Some sites of all a file's samples; or None, if its first batch is plainly unfiltered."""
    everyone, anywhere = {"all": source.samples}, SiteChoice(None, None, None)
    try:
        reader = SiteReader(source, None, None)
        if (sites := next(iter(reader), None)) is None:
            return None
        first = Dosages.of(Excerpt([sites], [reader.columns], [0], False, Counter()), everyone)
        if rare_alleles.has_many_singletons(first) and faults.has_complete_ld(first):
            return None
        records = int(np.clip(_COHORT_CALLS // len(source.samples), *_COHORT_RECORDS))
        excerpt = read_excerpt([source], everyone, anywhere, most_records=records)
    except InputError:  # about samples or sites that were not chosen
        return None
    if not excerpt.batches:
        return None
    found = Dosages.of(excerpt, everyone)
    return found.at(~paralogs.find(found)[1])


def _about_structure(populations: dict[str, Population]) -> Iterator[str]:
    for name, found in populations.items():
        if found.structure:
            yield (
                f"In population '{name}', the samples form {GROUPS} "
                f"(F_ST = {found.structure:.2f}), which a model of one population takes for a "
                "decline in size. The PCA on the page of `coalscope check -o PAGE.html` shows "
                "them. If they are populations, name them in --samples."
            )


def _about_rare_alleles(found: FrequencyFilter | None, kept: Dosages) -> Iterator[str]:
    if found and found.has_floor:
        yield (
            f"Alleles rarer than {found.frequency:.2g} are missing, as after a frequency filter "
            f"or on {SNP_ARRAY}."
        )
    elif found:
        yield f"Rare alleles are scarce, as on {SNP_ARRAY} or in samples from a filtered cohort."
    elif rare_alleles.is_like_array(kept):
        yield (
            "The sites are far apart and rare alleles are few. After a severe bottleneck that is "
            f"natural. If these are {SNP_ARRAY}'s sites, estimates that need rare alleles "
            "are wrong."
        )
