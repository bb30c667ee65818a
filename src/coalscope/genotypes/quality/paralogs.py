"""Collapsed paralogs: copies that were mapped to one place, so that everyone seems heterozygous."""

import math
from collections.abc import Iterable

import numpy as np

from coalscope.core.arrays import BoolArray, IntArray
from coalscope.genome.chromosomes import chromosome_key
from coalscope.genotypes.quality import _kernels
from coalscope.genotypes.quality.dosages import FALSE_ALARMS, Dosages, is_clear, spans_of
from coalscope.genotypes.quality.findings import SiteRule

_CUTOFFS = 0.05 * 0.5 ** np.arange(32)[::-1]
# A stretch has so many marked sites or more, each within so many sites and bases of a suspect one.
_FEWEST_MARKED, _GAP_SITES, _GAP_BP = 3, 5, 1000
_SUSPECT = 0.7  # the share of heterozygotes, which random mating keeps to about a half
# Among fewer, a site where one in ten is homozygous is often no evidence by itself.
ENOUGH_PEOPLE = 16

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


def stretches(pieces: Iterable[Dosages], rule: SiteRule) -> Stretches:
    """Runs of marked and suspect sites in consecutive pieces. The sites between them lie in the
    same paralog.
    """
    found, reached = Stretches(), dict[str, float]()
    for piece in pieces:
        keys = [*map(chromosome_key, piece.names)]
        for start, stop in spans_of(piece.chromosomes):
            if piece.positions[start] <= reached.get(key := keys[piece.chromosomes[start]], -1):
                return {}  # a position in one replicate says nothing of the others
            reached[key] = piece.positions[stop - 1]
        for first, last in _runs(piece, rule.marks(piece.pooled, len(piece.samples))):
            ends = math.floor(piece.positions[first]), math.ceil(piece.positions[last])
            found.setdefault(keys[piece.chromosomes[first]], []).append(ends)
    return found


def _runs(dosages: Dosages, is_marked: BoolArray) -> IntArray:
    """[run, (its first site, its last)]"""
    sites = np.flatnonzero(is_marked | (dosages.pooled[1] > _SUSPECT * len(dosages.samples)))
    if not len(sites):
        return np.empty((0, 2), int)
    is_break = (np.diff(sites) > _GAP_SITES) | (np.diff(dosages.positions[sites]) > _GAP_BP)
    runs = spans_of(np.r_[0, np.cumsum(is_break | (np.diff(dosages.chromosomes[sites]) != 0))])
    runs = runs[np.add.reduceat(is_marked[sites], runs[:, 0]) >= _FEWEST_MARKED]
    return sites[runs - np.arange(2)]
