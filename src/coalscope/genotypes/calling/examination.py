"""Decides from an excerpt how all the calls should be treated. Importing this loads numba."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from coalscope.core.errors import listing
from coalscope.genotypes.calling import filters, homozygosity, thresholds
from coalscope.genotypes.calling.findings import Calling, CallRule, Homozygosity
from coalscope.genotypes.calling.jackknife import Measure
from coalscope.genotypes.quality.dosages import Dosages
from coalscope.genotypes.quality.excerpts import Excerpt, Members
from coalscope.genotypes.quality.findings import Fault, Screening

_LEAST_MISSING = 0.002  # a filter that drops fewer calls can do no harm
_LEAST_LEAN = 0.03
_LEANING = (
    "heterozygotes are called as one homozygote more often than as the other, as when a caller "
    "wants two reads of a new allele, or writes 0/0 without reads. Rare alleles are then lost."
)


@dataclass(frozen=True)
class _Trial:
    """The excerpt's usable sites, under one rule."""

    usable: Excerpt
    members: Members
    rule: CallRule

    @cached_property
    def excerpt(self) -> Excerpt:
        if self.rule == CallRule():
            return self.usable
        cuts = np.cumsum([*map(len, self.members.values())])[:-1]
        batches = [
            self.rule.applied(sites, np.split(columns, cuts), Counter())
            for sites, columns in zip(self.usable.batches, self.usable.columns)
        ]
        return replace(self.usable, batches=batches)

    @property
    def dosages(self) -> Dosages:
        return Dosages.of(self.excerpt, self.members)

    @property
    def diploids(self) -> list[tuple[int, str]]:
        """The number and the name of each diploid population that is large enough to measure."""
        samples, haploids = self.dosages.samples, self.dosages.haploids
        every = self.dosages.populations()
        return [(a, name) for a, name, own in every if haploids.isdisjoint(samples[own])]

    def leans(self, screening: Screening) -> bool:
        """Whether any population's heterozygotes are miscalled mostly as one homozygote."""
        for a, name in self.diploids:
            found = thresholds.lean(self.dosages, a)
            # Structure too costs more heterozygotes among common alleles than among rare ones.
            least = _LEAST_LEAN + screening.populations[name].structure
            is_clear = abs(found.value) > least and found.differs_from(0, len(self.members))
            if is_clear and not thresholds.is_from_false_heterozygotes(self.dosages, a, found):
                return True
        return False


def examine(
    excerpt: Excerpt,
    members: Members,
    screening: Screening,
    with_depths: Callable[[], Excerpt] | None,
    *,
    mend: bool,
) -> Calling:
    """Find how the calls should be corrected, once the quality check has run on this excerpt.

    `with_depths` reads the excerpt again with DP and AD, which is needed only if heterozygotes are
    lacking. Without `mend`, no call is changed or refused, but the lack is still explained.
    """
    lacks = any(x.inbreeding for x in screening.populations.values())
    is_structured = any(x.structure for x in screening.populations.values())
    may_be_filtered = mend and _missing_share(excerpt) > _LEAST_MISSING
    if not (lacks or is_structured or may_be_filtered):
        return Calling()
    usable = _usable(with_depths() if lacks and with_depths else excerpt, screening)
    trial, doubts = _Trial(usable, members, CallRule()), list[str]()
    if not usable.batches or not trial.dosages.has_many_genealogies:
        return Calling()
    has_reads = all(x.allele_depths is not None for x in usable.batches)
    if mend and lacks and has_reads:
        trial = _called_again(trial, screening)
    if may_be_filtered:
        trial, doubts = _balanced(trial, screening)
    if lacks and trial.leans(screening):
        if mend:
            return Calling(faults=[_leaning(has_reads)])
        doubts.append(f"The {_LEANING}")
    found = _explained(trial, screening) if lacks or is_structured else {}
    remarks = [*_remarks(trial, found)]
    return Calling(rule=trial.rule, homozygosity=found, remarks=remarks, doubts=doubts)


def _missing_share(excerpt: Excerpt) -> float:
    missing = sum(np.count_nonzero(x.alleles == -1) for x in excerpt.batches)
    return float(missing / max(sum(x.alleles.size for x in excerpt.batches), 1))


def _usable(excerpt: Excerpt, screening: Screening) -> Excerpt:
    batches = [screening.rule.among(x, Counter()) for x in excerpt.batches]
    if all(x is y for x, y in zip(batches, excerpt.batches)):
        return excerpt  # with the dosages that the quality check made of it
    kept = [i for i, x in enumerate(batches) if len(x.positions)]
    return replace(
        excerpt,
        batches=[batches[i] for i in kept],
        columns=[excerpt.columns[i] for i in kept],
        source_numbers=[excerpt.source_numbers[i] for i in kept],
    )


def _called_again(trial: _Trial, screening: Screening) -> _Trial:
    """Call again from AD, asking as many reads for both alleles as the caller asked for one.

    The mildest such rule is used. A site that the caller left out would not vary under that rule,
    so its loss causes no bias.
    """
    for fewest in range(thresholds.reads_wanted(trial.usable), thresholds.MOST_READS + 1):
        if fewest > 1:
            trial = replace(trial, rule=CallRule(fewest))
        if not trial.leans(screening):
            break
    return trial


def _balanced(trial: _Trial, screening: Screening) -> tuple[_Trial, list[str]]:
    """Drop calls to undo a filter, if Hardy-Weinberg proportions agree that there was one.

    That check is needed because calls may be missing more often at rare or at common alleles for
    other reasons.
    """
    if not (shares := filters.thinning(trial.dosages)):
        return trial, []
    thinned = replace(trial, rule=CallRule(trial.rule.fewest_reads, shares))

    def lack(dosages: Dosages, a: int, name: str) -> np.ndarray:
        own = screening.populations[name]
        found = homozygosity.parts(dosages, a) if own.inbreeding else None
        return (
            found.missed if found else homozygosity.apparent(dosages, a)
        ).by_block - own.structure

    changed = [(a, name) for a, name in enumerate(trial.members) if shares[a]]
    before, after = (
        np.mean([np.sign(shares[a]) * lack(x.dosages, a, name) for a, name in changed], axis=0)
        for x in (trial, thinned)
    )
    if abs(after.mean()) < abs((after - before).mean()) / 2 or not Measure(after).differs_from(0):
        return thinned, []
    doubt = (
        f"Calls are missing more often where the minor allele is "
        f"{'rare' if sum(shares) > 0 else 'common'}, and no filter on genotypes explains it. "
        "Leave out the sites with many missing calls, and see whether the result holds."
    )
    return trial, [doubt]


def _leaning(has_reads: bool) -> Fault:
    remedy = "Use the VCF with its AD and DP fields, from which the calls can be made again."
    if has_reads:
        remedy = "The reads themselves favour one allele. Use the samples with the most depth."
    return Fault(_LEANING, f"{remedy} To go on with the calls as they are, --no-screen.")


def _explained(trial: _Trial, screening: Screening) -> dict[str, Homozygosity]:
    dosages, rule, found = trial.dosages, trial.rule, {}
    by_depth = thresholds.missed_by_depth(trial.excerpt, dosages.starts.tolist(), rule.fewest_reads)
    for a, name in trial.diploids:
        if screening.populations[name].is_only_structured:
            found[name] = Homozygosity(by_depth[a] or 0.0, may_be_inbred=False)
        else:  # after a filter on quality, the depths no longer predict the missed heterozygotes
            found[name] = homozygosity.explained(dosages, a, None if rule.thinning else by_depth[a])
    return found


def _remarks(trial: _Trial, found: dict[str, Homozygosity]) -> Iterator[str]:
    if fewest := trial.rule.fewest_reads:
        yield (
            "The caller favoured the reference allele, so the calls were made again from AD: "
            f"either allele needs {fewest} reads."
        )
    for kind, sign in ("heterozygous", 1), ("homozygous", -1):
        each = zip(trial.members, trial.rule.thinning)
        if shares := [f"{sign * x:.1%} in {name}" for name, x in each if sign * x > 0]:
            yield (
                f"A filter such as one on GQ spared the {kind} calls more than the others, so "
                f"some were dropped at random to match: {listing(shares)}."
            )
    for name, x in found.items():
        if x.is_missed:
            yield (
                f"In {name}, {x.missed:.1%} of the heterozygotes are called as homozygotes, as at "
                "low depth. That is allowed for, and is not taken as inbreeding."
            )
