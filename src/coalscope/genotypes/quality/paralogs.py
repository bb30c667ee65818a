"""Collapsed paralogs: copies that were mapped to one place, so that everyone seems heterozygous."""

import math

import numpy as np

from coalscope.core.arrays import BoolArray
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.quality import _kernels
from coalscope.genotypes.quality.dosages import FALSE_ALARMS, Dosages, is_clear, spans_of

_CUTOFFS = 0.05 * 0.5 ** np.arange(32)[::-1]
# A stretch has so many marked sites or more, each within so many sites and bases of a suspect one.
_FEWEST_MARKED, _GAP_SITES, _GAP_BP = 3, 5, 1000
_SUSPECT = 0.7  # the share of heterozygotes, which random mating keeps to about a half

Stretches = dict[str, list[tuple[int, int]]]


def find(dosages: Dosages) -> tuple[float, BoolArray]:
    """The P-value at or under which a site is a paralog, or 0 if none is; and those sites.

    At that cutoff a site is as likely to be a paralog as not. It is used only if such sites are
    clearly too many, or turn up in more blocks than chance would put them in.
    """
    counts = _kernels.completed(dosages.pooled, people := len(dosages.samples))
    p_values, copies = _kernels.excess_p_values(counts), counts[1] + 2 * counts[2]
    levels = _kernels.attained_levels(people, _CUTOFFS)
    expected = np.bincount(copies, minlength=len(levels)) @ levels
    seen = np.sort(p_values[p_values < 1]).searchsorted(_CUTOFFS, "right")
    best = np.argmax(seen - 2 * expected)
    is_marked = p_values <= _CUTOFFS[best]

    # Linked sites err together, so each block counts once, and one genealogy is one block.
    lowest = np.sort(np.minimum.reduceat(p_values, dosages.blocks[:, 0]))
    hits = lowest[: None if dosages.has_many_genealogies else 1].searchsorted(_CUTOFFS, "right")
    chance = min(mean**k / math.factorial(k) for mean, k in zip(expected, hits))
    excesses = (
        dosages.by_block((p_values <= _CUTOFFS[k]) - 2 * levels[copies, k])
        for k in np.flatnonzero(seen > 2 * expected)
    )
    is_found = chance < FALSE_ALARMS / len(_CUTOFFS) or (
        dosages.has_many_genealogies and any(is_clear(x, len(_CUTOFFS)) for x in excesses)
    )
    return float(_CUTOFFS[best] * is_found), is_marked & is_found


def stretches(dosages: Dosages, is_marked: BoolArray) -> Stretches:
    """Runs of marked and suspect sites. The sites between them lie in the same paralog."""
    is_suspect = is_marked | (dosages.pooled[1] > _SUSPECT * len(dosages.samples))
    sites, found = np.flatnonzero(is_suspect), Stretches()
    positions, chromosomes = dosages.positions[sites], dosages.chromosomes[sites]
    is_break = (np.diff(sites) > _GAP_SITES) | (np.diff(positions) > _GAP_BP)
    runs = spans_of(np.r_[0, np.cumsum(is_break | (np.diff(chromosomes) != 0))])
    keys = [*map(chromosome_key, dosages.names)]
    if len(set(keys)) < len(keys):  # a position in one replicate says nothing of the others
        return found
    for start, stop in runs[np.add.reduceat(is_marked[sites], runs[:, 0]) >= _FEWEST_MARKED]:
        ends = int(np.floor(positions[start])), int(np.ceil(positions[stop - 1]))
        found.setdefault(keys[chromosomes[start]], []).append(ends)
    return found
