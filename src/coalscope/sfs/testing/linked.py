"""The test on pairs of linked sites: what could mislead it, and what its outcome supports."""

import math
import re

import numpy as np

from coalscope.core.text import counted
from coalscope.genotypes.quality.findings import Screening
from coalscope.sfs.fitting.data import Data
from coalscope.sfs.pairs import contrasts
from coalscope.sfs.pairs.contrasts import NEAREST_CLASS, STATED_ALPHA
from coalscope.sfs.pairs.counting import EDGES, Pairs
from coalscope.sfs.results.comparisons import LEVEL, Outcome
from coalscope.sfs.results.pair_tests import Mark, PairTest

_OF_OTHER_ANCESTRY = "migrant", "outgroup", "other ancestry"  # in the quality check's reasons
_DECISIVE = 3.29  # standard errors between the hypotheses, at which either wins 95% of the time


def test(pairs: Pairs, data: Data) -> PairTest:
    found = contrasts.weigh(pairs)
    edges = EDGES[NEAREST_CLASS:][: len(found.by_distance) + 1]

    def mark(total: contrasts.Sum, first: int, last: int) -> Mark:
        return Mark(nearest=first, furthest=last - 1, value=total.value, error=total.error)

    error = max(found.against_sizes.error, found.against_mergers.error)
    is_rejected = found.against_sizes.p_value <= LEVEL
    return PairTest(
        pairs=found.pairs,
        stretches=found.against_sizes.runs,
        mark=mark(found.against_sizes, edges[0], edges[-1]),
        by_distance=[mark(*x) for x in zip(found.by_distance, edges, edges[1:]) if x[0].noise],
        p_value=found.against_sizes.p_value,
        stated_alpha=STATED_ALPHA,
        rival_alpha=contrasts.RIVAL.alpha,
        mergers_statistic=found.against_mergers.z,
        mergers_p_value=found.against_mergers.p_value,
        genome_needed=(_DECISIVE * error) ** 2,
        confounder=_structure(data) or (_gene_flow(data) if is_rejected else None),
    )


def _screening(data: Data) -> tuple[Screening, str]:
    """What the quality check found, and the name of the population that is tested."""
    assert data.stats is not None
    return data.stats.screening or Screening(), data.population or data.stats.populations[0]


def _structure(data: Data) -> str | None:
    screening, name = _screening(data)
    if not ((own := screening.populations.get(name)) and own.structure):
        return None
    return (
        f"The samples form groups (F_ST {own.structure:.2g}), and structure can imitate or hide "
        "multiple mergers. Test one group at a time, with --samples."
    )


def _gene_flow(data: Data) -> str | None:
    """Signs that gene flow, and not multiple mergers, made the pairs reject changing size."""
    (screening, name), n = _screening(data), data.spectrum.sample_size
    own = re.compile(rf"({'|'.join(_OF_OTHER_ANCESTRY)}).* {re.escape(name)}$")
    if strangers := sum(bool(own.search(why)) for why in screening.samples_left_out.values()):
        return (
            "No history of sizes explains the pairs, but the quality check left out "
            f"{counted(strangers, 'sample')} of other ancestry. Earlier migrants will have left "
            "genes in the rest, which imitates multiple mergers. If they cannot interbreed with "
            "this population, leave them out with --samples or --outgroup, and test again."
        )
    # Multiple mergers add singletons. Gene flow marks pairs as they do, but adds none.
    constant = (1 + data.spectrum.folded / (n - 1)) / (1 / np.arange(1, n)).sum()
    if data.spectrum.counts[0] > constant * data.spectrum.sites:
        return None
    return (
        "No history of sizes explains the pairs, but singletons are not in excess, as multiple "
        "mergers would make them. Gene flow from an unsampled population explains both. Samples "
        "from the neighbouring populations would show it."
    )


def outcome(found: PairTest, *, folded: bool) -> Outcome:
    p_value, stated = f"p = {found.p_value:.2g}", f"alpha = {found.stated_alpha:g}"
    if found.confounder:  # the null then includes structure, which could explain any value
        return Outcome(1.0, "undecided", f"The test cannot decide. {found.confounder}")
    if found.p_value <= LEVEL:
        verdict = (
            f"Pairs of linked sites show multiple mergers: no history of sizes explains them "
            f"({p_value}). Sweepstakes reproduction is one cause; recurrent sweeps, and gene flow "
            "from an unsampled population, leave the same mark."
        )
        if found.mergers_p_value <= LEVEL:
            verdict += f" The mark is fainter than sweepstakes with {stated} would leave."
        return Outcome(found.p_value, "multiple-mergers", verdict)
    if found.mergers_p_value <= LEVEL:
        verdict = (
            f"Changes of size suffice: pairs of linked sites agree with them ({p_value}), and rule "
            f"out sweepstakes as strong as {stated} (p = {found.mergers_p_value:.2g}). Weaker "
            "sweepstakes remain possible."
        )
        return Outcome(found.p_value, "size-change", verdict)
    verdict = (
        f"The test cannot decide. Pairs of linked sites reject neither changing size ({p_value}) "
        f"nor sweepstakes with {stated} (p = {found.mergers_p_value:.2g}). "
        f"{_how_much(found.genome_needed)} would tell those apart"
        f"{', and ancestral alleles would help' * folded}."
    )
    return Outcome(found.p_value, "undecided", verdict)


def _how_much(times: float) -> str:
    if times > 100:
        return "Only over 100 times as much genome"
    return f"About {max(math.ceil(times), 2)} times as much genome"
